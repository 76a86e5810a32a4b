"""How far a follower has got, kept beside its output so that a restart repeats nothing."""

import json
import os
import sqlite3
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase.database import explaining
from casewise.casebase.stream import Stream
from casewise.errors import CasewiseError
from casewise.traffic.context import KEYS, MEMORY, Window
from casewise.traffic.tail import Position


class Place:
    """A place in a log and all that a stream remembers there, in two tables of some database."""

    def __init__(self, connection: sqlite3.Connection, log: Path, stream: Stream) -> None:
        self._connection, self._log, self._stream = connection, str(log.absolute()), stream
        connection.execute("CREATE TABLE IF NOT EXISTS places (log TEXT PRIMARY KEY, content TEXT)")
        connection.execute(
            "CREATE TABLE IF NOT EXISTS flows (log TEXT, until INT, keys BLOB, UNIQUE (log, until))"
        )
        places = dict(connection.execute("SELECT * FROM places"))
        self.saved: dict[str, Any] = json.loads(places.pop(self._log, "{}"))
        self.others = list(places)
        """The other logs that have a place here."""

    def resume(self) -> Position:
        stream, saved = self._stream, self.saved
        if not saved:
            return Position()
        stream.rows, stream.columns = saved["rows"], saved["columns"]
        stream.counts = dict(saved["counts"])
        # Hosts are remembered by their hashes, which another Polars may compute differently.
        if saved["polars"] == pl.__version__:
            parts = self._connection.execute(
                "SELECT keys FROM flows WHERE log = ? ORDER BY until", [self._log]
            )
            stream.window = Window(np.frombuffer(b"".join(keys for (keys,) in parts), KEYS))
        return Position(*saved["position"])

    def save(self, position: Position, **more: Any) -> None:
        stream, run = self._stream, self._connection.execute
        if fresh := stream.rows - self.saved.get("rows", 0):
            keys = stream.window.recent[-fresh:].tobytes()
            run("INSERT INTO flows VALUES (?, ?, ?)", [self._log, stream.rows, keys])
            run("DELETE FROM flows WHERE log = ? AND until < ?", [self._log, stream.rows - MEMORY])
        memory = {"rows": stream.rows, "columns": stream.columns, "counts": dict(stream.counts)}
        self.amend(position=position, polars=pl.__version__, **memory, **more)

    def amend(self, **facts: Any) -> None:
        self._connection.execute(
            "REPLACE INTO places VALUES (?, ?)", [self._log, json.dumps(self.saved | facts)]
        )
        self.saved |= facts


class Bookmark:
    """Results go to disk first, and then the place that they reach. A restart cuts off the rest."""

    def __init__(self, output: Path, log: Path, stream: Stream) -> None:
        self._output, self._path = output, output.with_name(f"{output.name}.follow")
        if output.exists() and output.stat().st_size and not self._path.exists():
            raise CasewiseError(f"{output} exists already, and no follower wrote it. Name another.")
        try:
            self._connection = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
            self._connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT"
            )
            self._place = Place(self._connection, log, stream)
        except sqlite3.Error as error:
            problem = "another follower is using it" if "locked" in str(error) else error
            raise CasewiseError(f"Cannot write {output}: {problem}.") from None
        if self._place.others:
            self.close()
            raise CasewiseError(f"{output} follows {self._place.others[0]}. Name another output.")
        self.position = self._place.resume()
        inode, size = self._place.saved.get("end", (None, 0))
        if output.exists() and output.stat().st_ino == inode and output.stat().st_size > size:
            os.truncate(output, size)

    def close(self) -> None:
        self._connection.close()

    @property
    def is_at_start(self) -> bool:
        return not self._output.exists() or not self._output.stat().st_size

    def append(self, content: bytes, position: Position) -> None:
        """The output is opened afresh each time, so that it can be rotated too."""
        with explaining(str(self._path)), self._output.open("ab") as file:
            found = os.fstat(file.fileno())
            if self._place.saved and [found.st_ino, found.st_size] != self._place.saved["end"]:
                with self._connection:
                    self._place.amend(end=[found.st_ino, found.st_size])
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            with self._connection:
                self._place.save(position, end=[found.st_ino, found.st_size + len(content)])
