"""An open store and its newest state, shared safely between threads."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from casewise.casebase.database import Database
from casewise.casebase.loading import caught_up
from casewise.casebase.state import State
from casewise.casebase.store import Store


class Keeper:
    def __init__(self, database: Database, state: State | None = None) -> None:
        """`state`, if given, is that of some revision of this very file."""
        database.check()
        self.store = Store(database)
        self._lock = threading.RLock()
        self._state, self._version = state, (database.openings, -1)
        self._is_writing = False

    def state(self) -> State:
        """The newest committed state. It does not wait for a writer in this process."""
        if not self._lock.acquire(blocking=False):
            if self._is_writing and (state := self._state) and time.time() < state.valid_until:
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
                state = caught_up(state if is_same_file else None, self.store)
            self._state, self._version = state, version
        return state

    def shrink(self) -> None:
        """Give free pages back, if there is room to. They hold zeros either way."""
        with self._lock, suppress(sqlite3.OperationalError):
            self.store.database.connection.execute("VACUUM")

    @contextmanager
    def reading(self) -> Iterator[State]:
        """Use the store. Rows that `state` knows of are there, and never change."""
        with self._lock:
            state = self._newest()
            with self.store.database.transaction():
                yield state

    @contextmanager
    def writing(self) -> Iterator[list[State]]:
        """Change the store. Append the new state to the list, or it is loaded when next needed."""
        with self._lock:
            try:
                with self.store.database.transaction(writing=True):
                    states = [self._newest()]
                    self._is_writing = True
                    yield states
                self._state = states[-1]
                if len(states) == 1:
                    self._version = (self._version[0], -1)
            finally:
                self._is_writing = False
