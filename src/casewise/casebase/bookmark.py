"""How far a follower has got, kept beside its output so that a restart repeats nothing."""

import json
import os
import sqlite3
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase.stream import Stream
from casewise.errors import CasewiseError
from casewise.traffic.context import KEYS, MEMORY, Window
from casewise.traffic.tail import Position


class Bookmark:
    """Results go to disk first, and then the place that they reach. A restart cuts off the rest."""

    def __init__(self, output: Path, log: Path, stream: Stream) -> None:
        self._output, self._log, self._stream = output, str(log.resolve()), stream
        self._path = output.with_name(f"{output.name}.follow")
        if output.exists() and output.stat().st_size and not self._path.exists():
            raise CasewiseError(f"{output} exists already, and no follower wrote it. Name another.")
        try:
            self._connection = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
            weakref.finalize(self, self._connection.close)
            self._connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS place (id INTEGER PRIMARY KEY, content TEXT);"
                "CREATE TABLE IF NOT EXISTS flows (until INTEGER PRIMARY KEY, keys BLOB); COMMIT;"
            )
            saved = self._connection.execute("SELECT content FROM place").fetchone()
        except sqlite3.Error as error:
            problem = "another follower is using it" if "locked" in str(error) else error
            raise CasewiseError(f"Cannot write {output}: {problem}.") from None
        self.position = Position()
        self._place: dict[str, Any] = json.loads(saved[0]) if saved else {}
        if saved:
            self._resume(self._place)

    def close(self) -> None:
        self._connection.close()

    def _resume(self, place: dict[str, Any]) -> None:
        if place["log"] != self._log:
            self.close()
            raise CasewiseError(f"{self._output} follows {place['log']}. Name another output.")
        stream, self.position = self._stream, Position(*place["position"])
        stream.rows, stream.columns = place["rows"], place["columns"]
        stream.counts = dict(place["counts"])
        # Hosts are remembered by their hashes, which another Polars may compute differently.
        if place["polars"] == pl.__version__:
            parts = self._connection.execute("SELECT keys FROM flows ORDER BY until")
            stream.window = Window(np.frombuffer(b"".join(keys for (keys,) in parts), KEYS))
        found = self._output.stat() if self._output.exists() else None
        inode, size = place["end"]
        if found and found.st_ino == inode and found.st_size > size:
            os.truncate(self._output, size)

    @property
    def is_at_start(self) -> bool:
        return not self._output.exists() or not self._output.stat().st_size

    def append(self, content: bytes, position: Position) -> None:
        """The output is opened afresh each time, so that it can be rotated too."""
        stream = self._stream
        with self._output.open("ab") as file:
            found = os.fstat(file.fileno())
            if self._place and [found.st_ino, found.st_size] != self._place["end"]:
                self._save(self._place | {"end": [found.st_ino, found.st_size]})
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        place: dict[str, Any] = {
            "log": self._log,
            "position": position,
            "end": [found.st_ino, found.st_size + len(content)],
        }
        place |= {"rows": stream.rows, "columns": stream.columns, "counts": dict(stream.counts)}
        fresh = stream.rows - self._place.get("rows", 0)
        self._save(
            place | {"polars": pl.__version__},
            stream.window.recent[-fresh:].tobytes() * bool(fresh),
        )

    def _save(self, place: dict[str, Any], keys: bytes = b"") -> None:
        try:
            with self._connection as connection:
                connection.execute("REPLACE INTO place VALUES (1, ?)", [json.dumps(place)])
                if keys:
                    connection.execute("INSERT INTO flows VALUES (?, ?)", [place["rows"], keys])
                    connection.execute(
                        "DELETE FROM flows WHERE until < ?", [place["rows"] - MEMORY]
                    )
        except sqlite3.Error as error:
            raise CasewiseError(f"Cannot write {self._path}: {error}.") from None
        self._place = place
