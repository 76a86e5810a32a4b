"""The tables of a case base.

`coordinates` and `tree` follow from the others, and are rewritten in the same transaction as
whatever outdates them. An edit keeps the row that it replaced. Only a purge loses anything.
"""

import getpass
import io
import json
import secrets
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from casewise.casebase import documents
from casewise.casebase.database import Database
from casewise.casebase.labels import Labels
from casewise.compiling import Array
from casewise.retrieval.tree import Tree
from casewise.similarity.deltas import NewWords

_TABLES = """
changes (id INTEGER PRIMARY KEY, time TEXT NOT NULL, who TEXT NOT NULL, kind TEXT NOT NULL,
    summary TEXT NOT NULL, note TEXT, undoes INTEGER REFERENCES changes, token TEXT NOT NULL);
documents (name TEXT NOT NULL, change INTEGER NOT NULL REFERENCES changes, content BLOB NOT NULL,
    PRIMARY KEY (name, change));
labels (number INTEGER PRIMARY KEY, name TEXT NOT NULL, normal INTEGER NOT NULL);
words (feature INTEGER NOT NULL, word TEXT NOT NULL);
additions (first INTEGER PRIMARY KEY, count INTEGER NOT NULL,
    change INTEGER NOT NULL REFERENCES changes, expires REAL, scopes TEXT);
cases (first INTEGER PRIMARY KEY, count INTEGER NOT NULL, facts BLOB NOT NULL, rows BLOB NOT NULL);
edits (change INTEGER PRIMARY KEY REFERENCES changes, id INTEGER NOT NULL,
    facts BLOB NOT NULL, rows BLOB NOT NULL);
retirements (change INTEGER PRIMARY KEY REFERENCES changes, content BLOB NOT NULL);
coordinates (first INTEGER PRIMARY KEY, years BLOB NOT NULL, data BLOB NOT NULL);
tree (content BLOB NOT NULL);
snapshot (token TEXT NOT NULL)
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
"""`twin` is the id of the first equal case that was built with this one, or its own; after an
edit it is -1. A purged case has no `weight`."""

RETIREMENT = np.dtype([("id", "<i4"), ("weight", "<f4")])
"""A weight of 0 retires the case. Any other is the rows that it now stands for."""

_CHUNK_CELLS = 131_072
_SMALL = 64


class Change(NamedTuple):
    id: int
    time: str
    who: str
    kind: str
    summary: str
    note: str | None
    undoes: int | None


class Addition(NamedTuple):
    """Cases with consecutive ids that one change added."""

    first: int
    size: int
    change: int
    expires: float | None = None
    scopes: Sequence[str] | None = None
    """Each case's scope if they were taught, else None."""

    @property
    def run(self) -> slice:
        return slice(self.first, self.first + self.size)


@dataclass(frozen=True)
class Chunk:
    """Cases with consecutive ids."""

    first: int
    facts: Array
    coordinates: Array
    years: Array

    @property
    def ids(self) -> Array:
        return np.arange(self.first, self.first + len(self.facts))


def packed(frame: pl.DataFrame) -> bytes:
    """zlib's level 0 does not compress, but adds a checksum."""
    content, is_small = io.BytesIO(), frame.height <= _SMALL
    compression: Any = "uncompressed" if is_small else "zstd"
    frame.write_ipc(content, compression=compression, compat_level=pl.CompatLevel.oldest())
    return zlib.compress(content.getvalue(), int(is_small))


@lru_cache(maxsize=64)
def unpacked(content: bytes) -> pl.DataFrame:
    return pl.read_ipc(zlib.decompress(content))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


class Store:
    """Every method must be called within a transaction of `database`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.columns: dict[str, tuple[str | None, pl.DataFrame]] = {}
        """Those that were read whole, each with the `snapshot` of the time."""

    def _run(self, statement: str, *values: Any) -> Any:
        return self.database.connection.execute(statement, values)

    def create(self) -> None:
        self.database.stamp()
        for table in _TABLES.split(";"):
            self._run(f"CREATE TABLE {table}")
        self._run("CREATE INDEX undoing ON changes (id, undoes) WHERE undoes IS NOT NULL")
        self._run("INSERT INTO snapshot VALUES ('')")

    def log(
        self, kind: str, summary: str, note: str | None, who: str | None, undoes: int | None = None
    ) -> int:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        values = (now, who or _user(), kind, summary, note, undoes, secrets.token_hex(8))
        return self._run(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *values
        ).lastrowid

    def changes(self, after: int = 0) -> list[Change]:
        rows = self._run("SELECT * FROM changes WHERE id > ? ORDER BY id", after)
        return [Change(*row[:-1]) for row in rows]

    def change(self, number: int) -> Change | None:
        is_possible = 0 < number <= self.revision()
        query = "SELECT * FROM changes WHERE id = ?"
        return Change(*self._run(query, number).fetchone()[:-1]) if is_possible else None

    def fingerprint(self, revision: int) -> str | None:
        """What a copy of the base shares with it if both have had the same changes up to there."""
        found = self._run("SELECT token FROM changes WHERE id = ?", revision).fetchone()
        return found and found[0]

    def revision(self) -> int:
        return self._run("SELECT max(id) FROM changes").fetchone()[0]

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
        self._run("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", name, change, content)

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

    def put_words(self, words: NewWords) -> None:
        rows = [(feature, word) for feature, new in words.items() for word in new]
        self.database.connection.executemany("INSERT INTO words VALUES (?, ?)", rows)

    def words(self, skipping: int = 0) -> NewWords:
        """Those that cases have brought since the build."""
        words: dict[int, list[str]] = {}
        query = "SELECT * FROM words WHERE rowid > ? ORDER BY rowid"
        for feature, word in self._run(query, skipping):
            words.setdefault(feature, []).append(word)
        return words

    def put_addition(self, addition: Addition) -> None:
        scopes = None if addition.scopes is None else json.dumps(addition.scopes)
        self._run("INSERT OR REPLACE INTO additions VALUES (?, ?, ?, ?, ?)", *addition[:4], scopes)

    def additions(self, start: int = 0, stop: int = 1 << 62) -> list[Addition]:
        """Those that hold any of these ids."""
        query = (
            "SELECT * FROM additions WHERE first < ?2 AND first + count > ?1 AND "
            "first >= (SELECT max(first) FROM additions WHERE first <= ?1) ORDER BY first"
        )
        rows, parsed = self._run(query, int(start), int(stop)), lru_cache(json.loads)
        return [Addition(a, b, c, d, scopes and parsed(scopes)) for a, b, c, d, scopes in rows]

    def put_retirement(self, change: int, ids: Array, weights: Array | float = 0) -> None:
        entries = np.empty(len(ids), RETIREMENT)
        entries["id"], entries["weight"] = ids, weights
        content = zlib.compress(entries.tobytes(), 1)
        self._run("INSERT INTO retirements VALUES (?, ?)", change, content)

    def retirements(self, after: int = 0) -> Iterator[tuple[int, Array]]:
        query = "SELECT * FROM retirements WHERE change > ? ORDER BY change"
        for change, content in self._run(query, after).fetchall():
            yield change, np.frombuffer(zlib.decompress(content), RETIREMENT)

    def put_edit(self, change: int, case: int, facts: Array, row: pl.DataFrame) -> None:
        """Keep the form of a case that is not in effect: the old one or, once undone, the new."""
        statement = "INSERT OR REPLACE INTO edits VALUES (?, ?, ?, ?)"
        self._run(statement, change, case, facts.tobytes(), packed(row))

    def edits(self) -> dict[int, int]:
        """Each edit's case, by change."""
        return dict(self._run("SELECT change, id FROM edits ORDER BY change"))

    def edit(self, change: int) -> tuple[Array, pl.DataFrame]:
        query = "SELECT facts, rows FROM edits WHERE change = ?"
        facts, row = self._run(query, change).fetchone()
        return np.frombuffer(facts, FACTS), unpacked(row)

    def put_cases(self, chunk: Chunk, frame: pl.DataFrame) -> None:
        """Add cases, or replace whole chunks of them."""
        step, stop = max(256, _CHUNK_CELLS // frame.width), chunk.first + frame.height
        if chunk.first < self.next_id():
            for table in ("cases", "coordinates"):
                self._run(f"DELETE FROM {table} WHERE first >= ? AND first < ?", chunk.first, stop)
            self.renew()
        for start in range(0, frame.height, step):
            part = slice(start, start + step)
            facts = zlib.compress(chunk.facts[part].tobytes(), 1)
            values = (chunk.first + start, len(chunk.facts[part]), facts, packed(frame[part]))
            self._run("INSERT INTO cases VALUES (?, ?, ?, ?)", *values)
            self.put_coordinates(chunk.first + start, chunk.coordinates[part], chunk.years[part])

    def put_coordinates(self, first: int, coordinates: Array, years: Array) -> None:
        dated = b"" if np.isnan(years).all() else years.astype("<f8").tobytes()
        data = zlib.compress(coordinates.astype("<f4").tobytes(), 0)
        self._run("INSERT OR REPLACE INTO coordinates VALUES (?, ?, ?)", first, dated, data)

    def next_id(self) -> int:
        last = self._run("SELECT first + count FROM cases ORDER BY first DESC").fetchone()
        return last[0] if last else 0

    def added_by(self, change: int) -> range:
        query = "SELECT min(first), max(first + count) FROM additions WHERE change = ?"
        first, stop = self._run(query, change).fetchone()
        return range(first or 0, stop or 0)

    def chunk(self, first: int) -> Chunk:
        [chunk] = self.chunks(int(first), int(first))
        return chunk

    def chunks(self, start: int = 0, last: int = 1 << 62) -> Iterator[Chunk]:
        for first, count, facts, years, data in self._run(
            "SELECT first, count, facts, years, data "
            "FROM cases JOIN coordinates USING (first) WHERE first BETWEEN ? AND ? ORDER BY first",
            start,
            last,
        ):
            yield Chunk(
                first,
                np.frombuffer(zlib.decompress(facts), FACTS),
                np.frombuffer(zlib.decompress(data, bufsize=len(data)), "<f4").reshape(count, -1),
                np.frombuffer(years, "<f8") if years else np.full(count, np.nan),
            )

    def home(self, case: int) -> range:
        """The ids of the chunk that holds a case."""
        query = "SELECT first, first + count FROM cases WHERE first <= ? ORDER BY first DESC"
        return range(*self._run(query, int(case)).fetchone())

    def small_chunks(self) -> list[range]:
        query = "SELECT first, first + count FROM cases WHERE count <= ? ORDER BY first"
        return [range(*ends) for ends in self._run(query, _SMALL)]

    def rows(self, first: int) -> pl.DataFrame:
        """The cases of the chunk that starts at `first`, as they were given."""
        return unpacked(self._run("SELECT rows FROM cases WHERE first = ?", first).fetchone()[0])

    def column(self, first: int, name: str) -> pl.DataFrame:
        """One column of `rows`, with no other unpacked."""
        count, rows = self._run("SELECT count, rows FROM cases WHERE first = ?", first).fetchone()
        try:
            return pl.read_ipc(zlib.decompress(rows, bufsize=len(rows)), columns=[name])
        except pl.exceptions.ColumnNotFoundError:
            return pl.DataFrame({name: [None] * count})

    def put_tree(self, tree: Tree) -> None:
        self._run("DELETE FROM tree")
        self._run("INSERT INTO tree VALUES (?)", zlib.compress(documents.dumps(tree), 0))
        self.renew()

    def tree(self) -> Tree:
        return documents.loads(zlib.decompress(self._run("SELECT content FROM tree").fetchone()[0]))

    def renew(self) -> None:
        self._run("UPDATE snapshot SET token = ?", secrets.token_hex(12))

    def snapshot(self) -> str:
        """A token that stays the same as long as the tree does, and cases are only added."""
        return self._run("SELECT token FROM snapshot").fetchone()[0]

    def forget(self, edits: Sequence[int], summaries: dict[int, str]) -> None:
        """Erase some edits' rows, some changes' own words, and the table of `words`."""
        run = self.database.connection.executemany
        run("DELETE FROM edits WHERE change = ?", [(change,) for change in edits])
        run("UPDATE changes SET summary = ?2, note = NULL WHERE id = ?1", summaries.items())
        self._run("DELETE FROM words")
