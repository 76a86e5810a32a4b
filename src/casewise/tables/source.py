"""An open input, the batches that readers make of it, and the limits on both."""

import gzip
import io
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from casewise import progress
from casewise.errors import CasewiseError, ColumnsError, RowError

CHUNK = 1 << 22
"""Characters read at a time, which bounds the memory that a stream needs."""
LONGEST_LINE = 1 << 24
MOST_COLUMNS = 100_000
_HEAD = 1 << 16
_FREELY_UNPACKED, _MOST_SWELLING = 1 << 28, 500


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot always say about itself. None means "work it out"."""

    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    has_no_options: bool = False
    """Whether it is a file that --encoding does not reach, such as a schema."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, and where they came from."""

    frame: pl.DataFrame
    places: Sequence[tuple[str, np.ndarray]]
    """For each run of rows: words such as "flows.csv, line", and each row's number there."""
    sparse: bool = False
    """Whether a feature that has no column here is 0, as in LIBSVM files."""
    first: int = 0
    """For records that came from no file, the position of the first among them."""
    is_log: bool = False
    """Whether it is a sensor's, and so joins another sensor's whatever else each has."""

    @property
    def file(self) -> str:
        return self.places[0][0].rpartition(",")[0] if self.places else ""

    def where(self, row: int) -> str:
        for place, numbers in self.places:
            if row < len(numbers):
                return f"{place} {numbers[row]}"
            row -= len(numbers)
        raise IndexError(row)

    def take(self, rows: np.ndarray) -> "Batch":
        """Some rows, in rising order."""
        places: list[tuple[str, np.ndarray]] = []
        start = 0
        for place, numbers in self.places:
            here = rows[slice(*np.searchsorted(rows, [start, start + len(numbers)]))]
            places += [(place, numbers[here - start])] * bool(len(here) or not places)
            start += len(numbers)
        return Batch(
            self.frame[rows],
            places,
            self.sparse,
            self.first + int(rows[0]) if len(rows) else 0,
            self.is_log,
        )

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
                raise RowError(self.first + error.row, error.problem) from None
            raise CasewiseError(f"{self.where(error.row)}: {error.problem}") from None
        except ColumnsError as error:
            raise ColumnsError(f"{self.file}: {error}" if self.file else str(error)) from None


@dataclass
class Source:
    name: str
    stream: IO[bytes]
    head: bytes
    options: ReadOptions
    is_cut: Callable[[], bool] = bool
    """Whether the stream has ended in the middle of its compressed data."""
    may_be_cut: bool = False
    """Whether it is a log, whose writer may have been stopped in mid-record."""
    memory: dict[Any, Any] | None = None
    """For a growing log: what its reader keeps from one piece to the next."""
    trailer: str | None = None
    """The first line of a closing summary, which is not part of the table."""

    def report_cut(self) -> None:
        progress.notice(f"{self.name} is cut off. All its whole records were read.")

    @cached_property
    def encoding(self) -> str:
        """The encoding that the user named, else the Unicode form that the first bytes mark."""
        return self.options.encoding or json.detect_encoding(self.head)

    @cached_property
    def first_lines(self) -> list[str]:
        """The first lines that hold anything, for recognising the format."""
        text = self.head.decode(self.encoding, errors="replace").lstrip("\ufeff")
        return [line.strip() for line in text.splitlines() if line.strip()]

    def chunks(
        self, quoting: bool = False, is_whole: Callable[[str], bool] | None = None
    ) -> Iterator[tuple[int, str]]:
        """Whole lines of text, each run with the number of its first line.

        With `quoting`, a run does not end inside a quoted field. In a log, `is_whole` says whether
        a last line that has no line end is a whole record.
        """
        with io.TextIOWrapper(self.stream, encoding=self.encoding) as text:
            line, is_cut = 1, False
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
                if self.trailer and (end := re.search(rf"(?m)^[,;\t\"]*{self.trailer}\b", chunk)):
                    yield line, chunk[: end.start()] or "\n"
                    return
                start = chunk.rfind("\n") + 1
                last = chunk[start:]
                if last and (
                    self.is_cut() or (self.may_be_cut and is_whole and not is_whole(last))
                ):
                    chunk, is_cut = chunk[:start], True
                yield line, chunk if chunk.endswith("\n") else chunk + "\n"
                line += chunk.count("\n")
        if self.may_be_cut and (is_cut or self.is_cut()):
            self.report_cut()

    def lines(self, is_whole: Callable[[str], bool] | None = None) -> Iterator[pl.DataFrame]:
        """Frames of `number` and `text`, without the blank lines."""
        for first, chunk in self.chunks(is_whole=is_whole):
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
        self.given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._head.readinto(buffer) or cast(io.BufferedIOBase, self._rest).readinto(buffer)
        self.given += count
        return count


class _Unzipped(io.RawIOBase):
    """Gzip that gives all it can of a cut-off file, and remembers that it was one."""

    def __init__(self, name: str, packed: IO[bytes]) -> None:
        self._name, self._packed, self.is_cut = name, _Replayed(b"", packed), False
        self._zipped, self._given = gzip.GzipFile(fileobj=io.BufferedReader(self._packed)), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._zipped.readinto1(buffer)
        except EOFError:
            self.is_cut = True
            return 0
        self._given += count
        if self._given > max(_FREELY_UNPACKED, _MOST_SWELLING * self._packed.given):
            raise CasewiseError(
                f"{self._name} unpacks to over {_MOST_SWELLING} times its size, which is the "
                "limit. If it really is a table, unpack it first."
            )
        return count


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
        source = Source("standard input" if piped else str(path), content, head, options)
        if head.startswith(b"\x1f\x8b"):
            unzipped = _Unzipped(source.name, content)
            source.head, source.stream = _peek(io.BufferedReader(unzipped, _HEAD), seekable=False)
            source.is_cut = lambda: unzipped.is_cut
        try:
            yield source
        except CasewiseError:
            if source.may_be_cut or not source.is_cut():
                raise
        if source.is_cut() and not source.may_be_cut:
            raise EOFError
