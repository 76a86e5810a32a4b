"""All that a running server holds, and the threads that keep it current."""

import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from casewise import progress
from casewise.casebase import CaseBase
from casewise.server.jobs import Jobs, explained
from casewise.tables import ReadOptions
from casewise.triage import Inbox, feeding, questions

_AT_ONCE = 30_000
"""Up to this many alerts are judged again before a change is answered. More are done behind it."""
_PAUSE, _INTEREST = 0.5, 60


class Desk:
    def __init__(self, base: CaseBase, days: float = 30) -> None:
        self.base, self.jobs = base, Jobs()
        alerts = base.path and base.path.with_name(f"{base.path.name}.alerts")
        self.inbox = Inbox(base, alerts, days)
        self.notices: deque[str] = deque(maxlen=5)
        self.problems: dict[str, str] = {}
        """Why a thread cannot do its work, by what that is."""
        self.log: str | None = None
        self.detected = 0
        self._stop, self._threads = threading.Event(), list[threading.Thread]()
        self._lessons: tuple[int, pl.DataFrame] | None = None
        self._asked = 0.0
        self._keep_doing("Judging again", self._tidy, _PAUSE)

    def follow(self, log: Path, options: ReadOptions) -> None:
        self.log = log.name
        self._keep_doing(
            "Following", lambda: feeding.follow(self.inbox, log, options, self._stop), 5
        )

    def _keep_doing(self, what: str, work: Callable[[], None], pause: float) -> None:
        def loop() -> None:
            with progress.noticing(self.notices.append):
                while not self._stop.is_set():
                    try:
                        work()
                        self.problems.pop(what, None)
                    except Exception as error:
                        self.problems[what] = explained(error)
                    if not self._stop.wait(pause) and what == "Following":
                        self.problems.pop(what, None)

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self.inbox.close()

    def _tidy(self) -> None:
        self.inbox.expire()
        self.inbox.judge_again(lambda: not self._stop.is_set())
        if time.monotonic() < self._asked + _INTEREST:
            self._rank()

    def changed(self, result: Any) -> Any:
        """Pass on the result of a change to the base, with a small inbox already judged again."""
        if self.inbox.table().height <= _AT_ONCE:
            self.inbox.judge_again()
        return result

    def _rank(self) -> pl.DataFrame:
        version = self.inbox.version
        if self._lessons is None or self._lessons[0] != version:
            self._lessons = version, questions.lessons(self.inbox)
        return self._lessons[1]

    def lessons(self) -> tuple[pl.DataFrame | None, bool]:
        """What to ask next, and whether that is current. A large inbox is ranked behind."""
        self._asked = time.monotonic()
        if self.inbox.table().height <= _AT_ONCE:
            return self._rank(), True
        version, found = self._lessons or (0, None)
        return found, version == self.inbox.version
