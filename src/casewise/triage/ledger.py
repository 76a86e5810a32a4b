"""The file that keeps alerts, decisions and a follower's place across restarts."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from casewise.casebase.database import explaining
from casewise.casebase.store import packed, unpacked
from casewise.compiling import Array
from casewise.errors import CasewiseError

_FORMAT = 1
_TABLES = f"""
PRAGMA user_version = {_FORMAT};
CREATE TABLE IF NOT EXISTS records (first INTEGER PRIMARY KEY, rows BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS summaries (first INTEGER PRIMARY KEY, received REAL NOT NULL,
    judge TEXT NOT NULL, rows BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS decisions (id INTEGER PRIMARY KEY, content TEXT NOT NULL,
    alerts BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, content TEXT NOT NULL);
"""


class Run(NamedTuple):
    """Alerts with consecutive ids."""

    first: int
    received: float
    judge: str
    """Which state of the base they were last judged by."""
    summary: pl.DataFrame

    @property
    def stop(self) -> int:
        return self.first + self.summary.height


class Decision(NamedTuple):
    id: int
    time: float
    who: str
    status: str
    label: str | None
    note: str | None
    count: int  # type: ignore[assignment]
    change: int | None = None
    """The correction that went with it. If that is undone, so is this."""
    token: str | None = None
    """The change's, which tells it from one of the same number in a base that was built anew."""
    muted: dict[str, Any] | None = None
    """What the alerts of a muted group have in common."""
    undone: bool = False


class Ledger:
    """One process holds the file. Its methods are for one thread at a time."""

    def __init__(self, path: Path | None, like: Path | None = None) -> None:
        """A new file is as private as the one that it is `like`."""
        self._name = str(path or "The inbox")
        try:
            if path and not path.exists():
                path.touch(like.stat().st_mode & 0o666 | 0o600 if like else 0o600)
            self.connection = sqlite3.connect(path or ":memory:", 0, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise CasewiseError(f"Cannot keep alerts in {path}: {error}.") from None
        try:
            if self.connection.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                raise sqlite3.DataError("a newer casewise wrote it")
            self.connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = ON;"
                f"BEGIN EXCLUSIVE; {_TABLES} COMMIT;"
            )
        except sqlite3.Error as error:
            self.connection.close()
            problem = "another server is using it" if "locked" in str(error) else error
            raise CasewiseError(f"Cannot keep alerts in {path}: {problem}.") from None

    @contextmanager
    def changing(self) -> Iterator[None]:
        with explaining(self._name), self.connection:
            yield

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with explaining(self._name):
            return self.connection.execute(statement, values).fetchall()

    def runs(self) -> list[Run]:
        with explaining(self._name):
            found = self._run("SELECT * FROM summaries ORDER BY first")
            return [Run(first, at, judge, unpacked(rows)) for first, at, judge, rows in found]

    def put(self, run: Run, records: pl.DataFrame | None = None) -> None:
        rows = packed(run.summary.drop("group"))
        self._run("REPLACE INTO summaries VALUES (?, ?, ?, ?)", *run[:3], rows)
        if records is not None:
            self._run("REPLACE INTO records VALUES (?, ?)", run.first, packed(records))

    def records(self, first: int) -> pl.DataFrame:
        with explaining(self._name):
            return unpacked(self._run("SELECT rows FROM records WHERE first = ?", first)[0][0])

    def drop_before(self, first: int) -> None:
        for table in ("records", "summaries"):
            self._run(f"DELETE FROM {table} WHERE first < ?", first)

    def decisions(self) -> list[tuple[Decision, Array]]:
        return [
            (Decision(*json.loads(content)), np.frombuffer(alerts, "<i8"))
            for content, alerts in self._run("SELECT content, alerts FROM decisions ORDER BY id")
        ]

    def put_decision(self, decision: Decision, alerts: Array) -> None:
        values = decision.id, json.dumps(decision), alerts.astype("<i8").tobytes()
        self._run("REPLACE INTO decisions VALUES (?, ?, ?)", *values)

    def mark(self, name: str, default: Any = None) -> Any:
        found = self._run("SELECT content FROM marks WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def put_mark(self, name: str, value: Any) -> None:
        self._run("REPLACE INTO marks VALUES (?, ?)", name, json.dumps(value))
