"""The tables of a case base.

`changes`, `documents`, `labels` and `cases` are the truth, and only ever gain rows. `coordinates`
and `tree` follow from them, and are rewritten in the same transaction as whatever outdates them.
"""

import getpass
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from casewise.casebase import documents
from casewise.casebase.database import Database
from casewise.casebase.labels import Labels
from casewise.compiling import Array
from casewise.retrieval.tree import Tree

_TABLES = """
changes (id INTEGER PRIMARY KEY, time TEXT NOT NULL, who TEXT NOT NULL, kind TEXT NOT NULL,
    summary TEXT NOT NULL, note TEXT, undoes INTEGER REFERENCES changes);
documents (name TEXT NOT NULL, change INTEGER NOT NULL REFERENCES changes, content BLOB NOT NULL,
    PRIMARY KEY (name, change));
labels (number INTEGER PRIMARY KEY, name TEXT NOT NULL, normal INTEGER NOT NULL);
cases (first INTEGER PRIMARY KEY, count INTEGER NOT NULL,
    change INTEGER NOT NULL REFERENCES changes, expires REAL, scopes TEXT,
    facts BLOB NOT NULL, rows BLOB NOT NULL);
coordinates (first INTEGER PRIMARY KEY, years BLOB NOT NULL, data BLOB NOT NULL);
tree (change INTEGER NOT NULL, content BLOB NOT NULL)
"""

FACTS = np.dtype(
    [
        ("label", "<i4"),
        ("twin", "<i4"),
        ("weight", "<f4"),
        ("isolation", "<f4"),
        ("identity", "<u8"),
    ]
)
"""`twin` is the id of the first equal case that was built with this one, or its own."""

_CHUNK_CELLS = 250_000


class Change(NamedTuple):
    id: int
    time: str
    who: str
    kind: str
    summary: str
    note: str | None
    undoes: int | None


@dataclass(frozen=True)
class Chunk:
    """Cases with consecutive ids that one change added."""

    first: int
    change: int
    facts: Array
    coordinates: Array
    years: Array
    scopes: Sequence[str] | None = None
    """Each case's scope if they were taught, else None."""
    expires: float | None = None

    @property
    def ids(self) -> Array:
        return np.arange(self.first, self.first + len(self.facts))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


class Store:
    """Every method must be called within a transaction of `database`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def _run(self, statement: str, *values: Any) -> Any:
        return self.database.connection.execute(statement, values)

    def create(self) -> None:
        self.database.stamp()
        for table in _TABLES.split(";"):
            self._run(f"CREATE TABLE {table}")

    def log(
        self, kind: str, summary: str, note: str | None, who: str | None, undoes: int | None = None
    ) -> int:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        values = (now, who or _user(), kind, summary, note, undoes)
        return self._run("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values).lastrowid

    def changes(self, after: int = 0) -> list[Change]:
        rows = self._run("SELECT * FROM changes WHERE id > ? ORDER BY id", after)
        return [Change(*row) for row in rows]

    def undone(self) -> dict[int, int]:
        """The changes that are not in effect, each with the change that undid it."""
        undone: dict[int, int] = {}
        for change, target in self._run(
            "SELECT id, undoes FROM changes WHERE undoes IS NOT NULL ORDER BY id DESC"
        ):
            if change not in undone:
                undone[target] = change
        return undone

    def put_document(self, change: int, name: str, value: object) -> None:
        content = zlib.compress(documents.dumps(value), 1)
        self._run("INSERT INTO documents VALUES (?, ?, ?)", name, change, content)

    def editions(self) -> list[tuple[str, int]]:
        """Every document's name and change, oldest first."""
        return self._run("SELECT name, change FROM documents ORDER BY change").fetchall()

    def current_editions(self) -> dict[str, int]:
        undone = self.undone()
        return {name: change for name, change in self.editions() if change not in undone}

    def document(self, name: str, change: int) -> Any:
        query = "SELECT content FROM documents WHERE name = ? AND change = ?"
        return documents.loads(zlib.decompress(self._run(query, name, change).fetchone()[0]))

    def current_list(self, name: str) -> list[Any]:
        """A document that holds a list, as it now stands. Empty if none is in effect."""
        edition = self.current_editions().get(name)
        return list(self.document(name, edition)) if edition else []

    def put_labels(self, labels: Labels, start: int = 0) -> None:
        for number in range(start, len(labels.names)):
            row = (number, labels.names[number], labels.normal[number])
            self._run("INSERT INTO labels VALUES (?, ?, ?)", *row)

    def labels(self) -> Labels:
        rows = self._run("SELECT name, normal FROM labels ORDER BY number").fetchall()
        return Labels(tuple(name for name, _ in rows), tuple(bool(normal) for _, normal in rows))

    def add_cases(self, chunk: Chunk, frame: pl.DataFrame) -> None:
        step = max(256, _CHUNK_CELLS // frame.width)
        for start in range(0, frame.height, step):
            part, rows = slice(start, start + step), io.BytesIO()
            frame[part].write_ipc(
                rows,
                compression="zstd" if frame.height > 64 else "uncompressed",
                compat_level=pl.CompatLevel.oldest(),
            )
            self._run(
                "INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(chunk.first + start, len(chunk.facts[part]), chunk.change, chunk.expires),
                None if chunk.scopes is None else json.dumps(chunk.scopes[part]),
                zlib.compress(chunk.facts[part].tobytes(), 1),
                zlib.compress(rows.getvalue(), 1),
            )
            self.put_coordinates(chunk.first + start, chunk.coordinates[part], chunk.years[part])

    def put_coordinates(self, first: int, coordinates: Array, years: Array) -> None:
        dated = b"" if np.isnan(years).all() else years.astype("<f8").tobytes()
        # Level 0 does not compress, but adds a checksum.
        data = zlib.compress(coordinates.astype("<f4").tobytes(), 0)
        self._run("INSERT OR REPLACE INTO coordinates VALUES (?, ?, ?)", first, dated, data)

    def next_id(self) -> int:
        last = self._run("SELECT first + count FROM cases ORDER BY first DESC").fetchone()
        return last[0] if last else 0

    def added_by(self, change: int) -> range:
        query = "SELECT min(first), max(first + count) FROM cases WHERE change = ?"
        first, stop = self._run(query, change).fetchone()
        return range(first or 0, stop or 0)

    def chunk(self, first: int) -> Chunk:
        [chunk] = self.chunks(int(first), int(first))
        return chunk

    def chunks(self, start: int = 0, last: int = 1 << 62) -> Iterator[Chunk]:
        for first, count, change, expires, scopes, facts, years, data in self._run(
            "SELECT first, count, change, expires, scopes, facts, years, data "
            "FROM cases JOIN coordinates USING (first) WHERE first BETWEEN ? AND ? ORDER BY first",
            start,
            last,
        ):
            yield Chunk(
                first,
                change,
                np.frombuffer(zlib.decompress(facts), FACTS),
                np.frombuffer(zlib.decompress(data, bufsize=len(data)), "<f4").reshape(count, -1),
                np.frombuffer(years, "<f8") if years else np.full(count, np.nan),
                scopes and json.loads(scopes),
                expires,
            )

    def firsts(self) -> Array:
        return np.ravel(self._run("SELECT first FROM cases ORDER BY first").fetchall())

    def rows(self, first: int) -> pl.DataFrame:
        """The cases of the chunk that starts at `first`, as they were given."""
        [rows] = self._run("SELECT rows FROM cases WHERE first = ?", int(first)).fetchone()
        return pl.read_ipc(zlib.decompress(rows))

    def put_tree(self, change: int, tree: Tree) -> None:
        self._run("DELETE FROM tree")
        self._run("INSERT INTO tree VALUES (?, ?)", change, zlib.compress(documents.dumps(tree), 0))

    def tree_change(self) -> int:
        return self._run("SELECT change FROM tree").fetchone()[0]

    def tree(self) -> Tree:
        return documents.loads(zlib.decompress(self._run("SELECT content FROM tree").fetchone()[0]))
