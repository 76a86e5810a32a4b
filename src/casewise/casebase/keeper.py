"""An open store and its newest state, shared safely between threads."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from casewise.casebase import image
from casewise.casebase.database import Database, drafting, refuse_to_overwrite
from casewise.casebase.loading import caught_up
from casewise.casebase.state import State
from casewise.casebase.store import Change, Store


class Keeper:
    def __init__(self, database: Database, state: State | None = None) -> None:
        """`state`, if given, is that of some revision of this very file."""
        database.check()
        self.store = Store(database)
        self._lock = threading.RLock()
        self._state, self._version = state, (database.openings, -1)
        self._is_held = False

    @classmethod
    def at(cls, path: str | os.PathLike[str], state: State | None = None) -> Self:
        return cls(Database(Path(path).expanduser().absolute(), str(path)), state)

    @classmethod
    def made(
        cls, path: str | os.PathLike[str] | None, force: bool, fill: Callable[[Database], State]
    ) -> Self:
        """A new base, at `path` or in memory."""
        if path is None:
            state = fill(database := Database(None))
            return cls(database, state)
        if not force:
            refuse_to_overwrite(path)
        with drafting(path, force) as draft:
            state = fill(draft)
        with (keeper := cls.at(path, state)).reading() as state:
            image.keep(keeper.store, state)
        return keeper

    def state(self) -> State:
        """The newest committed state. It does not wait for a thread that has the file locked."""
        if not self._lock.acquire(blocking=False):
            if self._is_held and (state := self._state) and time.time() < state.valid_until:
                return state
            self._lock.acquire()
        try:
            return self._newest()
        finally:
            self._lock.release()

    def _newest(self) -> State:
        database, state = self.store.database, self._state
        version = database.version()
        if state is None or version != self._version or time.time() >= state.valid_until:
            with database.transaction():
                is_same_file = version[0] == self._version[0]
                state = (
                    caught_up(state, self.store)
                    if state and is_same_file
                    else image.opened(self.store)
                )
            self._state, self._version = state, version
        return state

    def shrink(self) -> None:
        """Give free pages back, if there is room to. They hold zeros either way."""
        with self._lock, suppress(sqlite3.OperationalError):
            self.store.database.connection.execute("VACUUM")

    @contextmanager
    def reading(self) -> Iterator[State]:
        """Use the store, which stays as `state` knows it."""
        with self._lock:
            self._newest()
            with self.store.database.transaction(), self._held() as state:
                yield state

    @contextmanager
    def _held(self) -> Iterator[State]:
        """Within a transaction, no other process can change the file."""
        was_held, state = self._is_held, self._newest()
        self._is_held = True
        try:
            yield state
        finally:
            self._is_held = was_held

    @contextmanager
    def writing(self) -> Iterator[list[State]]:
        """Change the store. Append the new state to the list, or it is loaded when next needed."""
        with self._lock:
            with self.store.database.transaction(writing=True), self._held() as state:
                yield (states := [state])
            self._state = states[-1]
            if len(states) == 1:
                self._version = (self._version[0], -1)

    def change(self, how: Callable[..., State], *arguments: Any) -> Change:
        """Write with `how(store, state, *arguments)`, which logs what it does."""
        with self.writing() as states:
            states.append(how(self.store, states[0], *arguments))
            return self.store.changes(states[0].revision)[0]
