"""Long work in the background, with its progress."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from starlette.exceptions import HTTPException

from casewise import progress
from casewise.errors import CasewiseError

_AT_ONCE, _MOST_WAITING, _REMEMBERED = 2, 16, 200


@dataclass
class Job:
    id: int
    title: str
    who: str
    state: Literal["running", "done", "failed"] = "running"
    step: str = "Waiting"
    notices: list[str] = field(default_factory=list)
    result: Any = None
    error: str | None = None


class Jobs:
    def __init__(self) -> None:
        self._jobs: deque[Job] = deque(maxlen=_REMEMBERED)
        self._lock, self._turns = threading.Lock(), threading.Semaphore(_AT_ONCE)

    def running(self) -> list[Job]:
        return [job for job in list(self._jobs) if job.state == "running"]

    def get(self, number: int) -> Job:
        for job in list(self._jobs):
            if job.id == number:
                return job
        raise HTTPException(404, f"There is no job {number}.")

    def start(self, title: str, who: str, work: Callable[[], Any]) -> Job:
        with self._lock:
            if len(self.running()) >= _MOST_WAITING:
                raise HTTPException(429, f"{_MOST_WAITING} jobs are waiting. Try again later.")
            self._jobs.append(job := Job(self._jobs[-1].id + 1 if self._jobs else 1, title, who))
        threading.Thread(target=self._run, args=(job, work), daemon=True).start()
        return job

    def _run(self, job: Job, work: Callable[[], Any]) -> None:
        def report(step: str) -> None:
            job.step = step

        with self._turns, progress.listening(report), progress.noticing(job.notices.append):
            report(job.title)
            try:
                job.result = work()
            except Exception as error:
                job.error = explained(error)
        job.state = "failed" if job.error else "done"


def explained(error: Exception) -> str:
    """Work in the background has no caller to raise to."""
    if isinstance(error, CasewiseError | HTTPException | OSError | MemoryError):
        return getattr(error, "detail", None) or str(error) or "There is not enough memory."
    logging.getLogger("casewise").exception("Unexpected error")
    return "This failed unexpectedly. The server's output has the details."
