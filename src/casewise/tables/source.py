"""An open input, the batches that readers make of it, and the limits on both."""

import gzip
import io
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from casewise.errors import CasewiseError, RowError

CHUNK = 1 << 22
"""Characters read at a time, which bounds the memory that a stream needs."""
LONGEST_LINE = 1 << 24
MOST_COLUMNS = 100_000
_HEAD = 1 << 16


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot always say about itself. None means "work it out"."""

    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, and where they came from."""

    frame: pl.DataFrame
    places: Sequence[tuple[str, np.ndarray]]
    """For each run of rows: words such as "flows.csv, line", and each row's number there."""
    sparse: bool = False
    """Whether a feature that has no column here is 0, as in LIBSVM files."""

    def where(self, row: int) -> str:
        for place, numbers in self.places:
            if row < len(numbers):
                return f"{place} {numbers[row]}"
            row -= len(numbers)
        raise IndexError(row)

    def take(self, rows: np.ndarray) -> "Batch":
        """Some rows of a batch that came from one file."""
        [(place, numbers)] = self.places
        return Batch(self.frame[rows], [(place, numbers[rows])], self.sparse)

    def with_zeros(self, features: Sequence[str]) -> "Batch":
        """Give a sparse batch the features that none of its rows mentions."""
        if not self.sparse:
            return self
        absent = set(filter(re.compile(r"f\d+").fullmatch, features)) - set(self.frame.columns)
        zeros = (pl.lit(0.0).alias(name) for name in sorted(absent))
        return Batch(self.frame.with_columns(zeros), self.places, self.sparse)

    @contextmanager
    def locating(self) -> Iterator[pl.DataFrame]:
        """Give the frame, and turn an error about one of its rows into one about a file's line."""
        try:
            yield self.frame
        except RowError as error:
            if not self.places:
                raise
            raise CasewiseError(f"{self.where(error.row)}: {error.problem}") from None


@dataclass
class Source:
    name: str
    stream: IO[bytes]
    head: bytes
    options: ReadOptions

    @cached_property
    def encoding(self) -> str:
        """The encoding that the user named, else the Unicode form that the first bytes mark."""
        return self.options.encoding or json.detect_encoding(self.head)

    @cached_property
    def first_lines(self) -> list[str]:
        """The first lines that hold anything, for recognising the format."""
        text = self.head.decode(self.encoding, errors="replace").lstrip("\ufeff")
        return [line.strip() for line in text.splitlines() if line.strip()]

    def chunks(self, quoting: bool = False) -> Iterator[tuple[int, str]]:
        """Whole lines of text, each run with the number of its first line.

        With `quoting`, a run does not end inside a quoted field.
        """
        with io.TextIOWrapper(self.stream, encoding=self.encoding) as text:
            line = 1
            while chunk := text.read(CHUNK):
                parts = [chunk, text.readline(LONGEST_LINE)]
                if len(parts[1]) == LONGEST_LINE:
                    raise CasewiseError(
                        f"{self.name}: a line is longer than the limit of "
                        f"{LONGEST_LINE:,} characters. Is this a table?"
                    )
                quotes, extra = sum(part.count('"') for part in parts) if quoting else 0, 0
                # A lone inch mark never closes, so stop looking after a while.
                while quotes % 2 and extra < CHUNK and (more := text.readline(LONGEST_LINE)):
                    parts.append(more)
                    quotes, extra = quotes + more.count('"'), extra + len(more)
                chunk = "".join(parts).removeprefix("\ufeff")
                yield line, chunk if chunk.endswith("\n") else chunk + "\n"
                line += chunk.count("\n")

    def lines(self) -> Iterator[pl.DataFrame]:
        """Frames of `number` and `text`, without the blank lines."""
        for first, chunk in self.chunks():
            lines = pl.DataFrame({"text": chunk.split("\n")}).with_row_index("number", first)
            yield lines.filter(pl.col("text").str.contains(r"\S"))

    def batch(
        self, frame: pl.DataFrame, numbers: Any, unit: str = "line", sparse: bool = False
    ) -> Batch:
        return Batch(frame, [(f"{self.name}, {unit}", np.asarray(numbers))], sparse)

    def error(self, line: int, problem: str) -> CasewiseError:
        return CasewiseError(f"{self.name}, line {line}: {problem}")

    def check_width(self, columns: int) -> None:
        if columns > MOST_COLUMNS:
            raise CasewiseError(
                f"{self.name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}."
            )


class _Replayed(io.RawIOBase):
    """A pipe with the bytes already taken from it put back in front."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or cast(io.BufferedIOBase, self._rest).readinto(buffer)


def _peek(stream: IO[bytes], seekable: bool) -> tuple[bytes, IO[bytes]]:
    head = stream.read(_HEAD)
    if seekable:
        stream.seek(-len(head), io.SEEK_CUR)
        return head, stream
    return head, io.BufferedReader(_Replayed(head, stream))


@contextmanager
def open_source(path: str | Path, options: ReadOptions) -> Iterator[Source]:
    """Open a file, or standard input for "-", and undo gzip."""
    with ExitStack() as stack:
        piped = str(path) == "-"
        stream = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
        head, content = _peek(stream, not piped and stream.seekable())
        if head.startswith(b"\x1f\x8b"):
            unzipped = stack.enter_context(gzip.GzipFile(fileobj=content))
            head, content = _peek(cast(IO[bytes], unzipped), seekable=False)
        yield Source("standard input" if piped else str(path), content, head, options)
