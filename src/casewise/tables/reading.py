"""Files into tables. A format is recognised by its content, not its name."""

import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from casewise import progress
from casewise.errors import CasewiseError, listed, quoted
from casewise.names import distinct, name_key
from casewise.tables import arff, delimited, excel, jsonlines, libsvm, parquet, xml, zeek
from casewise.tables.frames import Records, as_frame, stack
from casewise.tables.source import Batch, ReadOptions, Source, open_source

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_FORMATS: list[tuple[Callable[[Source], bool], Callable[[Source], Iterator[Batch]]]] = [
    (parquet.recognises, parquet.read),
    (excel.recognises, excel.read),
    (xml.recognises, xml.read),
    (arff.recognises, arff.read),
    (zeek.recognises, zeek.read),
    (jsonlines.recognises, jsonlines.read),
    (libsvm.recognises, libsvm.read),
]


def read(path: str | os.PathLike[str], header: bool | None = None) -> pl.DataFrame:
    """A small table, such as a sheet of settings."""
    return gather(scan(path, ReadOptions(header=header, has_no_options=True))).frame


def each(paths: Paths) -> Sequence[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def batches_of(source: Source) -> Iterator[Batch]:
    return next((read for fits, read in _FORMATS if fits(source)), delimited.read)(source)


def scan(
    paths: Paths, options: ReadOptions, reader: Callable[[Source], Iterator[Batch]] = batches_of
) -> Iterator[Batch]:
    """Batches of bounded size, at least one for each file."""
    for path in each(paths):
        with opened(os.fspath(path), options) as source:
            yield from filled(source, reader)


def filled(source: Source, reader: Callable[[Source], Iterator[Batch]]) -> Iterator[Batch]:
    rows, is_empty = 0, True
    for batch in reader(source):
        rows += batch.frame.height
        progress.report(f"Reading {source.name}: {rows:,} rows")
        if batch.frame.width:
            is_empty = False
            yield batch
    if is_empty:
        raise CasewiseError(f"{source.name} is empty.")


@contextmanager
def opened(path: str, options: ReadOptions) -> Iterator[Source]:
    with explaining(path, options), open_source(Path(path).expanduser(), options) as source:
        yield source


@contextmanager
def explaining(name: str, options: ReadOptions) -> Iterator[None]:
    """Turn what can go wrong with a file's bytes into a message."""
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise CasewiseError(f"There is no text encoding {quoted(options.encoding)}.") from None
    try:
        yield
    except UnicodeError:
        codec = codecs.lookup(options.encoding or "utf-8").name
        advice = "Name its encoding with --encoding, such as cp1252 or gb18030."
        advice = 'Save it as UTF-8: in Excel, "CSV UTF-8".' if options.has_no_options else advice
        raise CasewiseError(f"{name} is not {codec.upper()} text. {advice}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise CasewiseError(f"{name} is a damaged or cut-off gzip file.") from None
    except OSError as error:
        raise CasewiseError(f"Cannot read {name}: {error.strerror or error}.") from None


def as_batches(records: Records) -> Iterator[Batch]:
    """Records, or the batches that `scan` gives, as batches."""
    return records if isinstance(records, Generator) else iter([Batch(as_frame(records), [])])


def picked(batches: Iterable[Batch], rows: Sequence[int]) -> Batch:
    """Some rows, counted from 0 across the batches. Reading stops at the last of them."""
    wanted, parts, start = np.unique(rows), [], 0
    for batch in batches:
        stop = start + batch.frame.height
        if len(here := wanted[(start <= wanted) & (wanted < stop)]):
            parts.append(batch.take(here - start))
        if (start := stop) > wanted[-1]:
            return gather(parts)
    raise CasewiseError(
        f"There is no row {wanted[-1]}: rows count from 0, and there are {start:,}."
    )


def gather(batches: Iterable[Batch]) -> Batch:
    """Join batches into one. Columns are matched by name, whatever their order or case."""
    parts = list(batches)
    if not parts:
        raise CasewiseError("Name at least one file.")
    if len(parts) == 1:
        return parts[0]
    _compare_files(parts)
    spelling: dict[str, str] = {}
    frames = []
    for part in parts:
        keys = distinct(map(name_key, part.frame.columns))
        names = map(spelling.setdefault, keys, part.frame.columns)
        frames.append(pl.DataFrame(list(map(pl.Series.alias, part.frame, names))))
    frame = stack(frames)
    if all(part.sparse for part in parts):
        frame = frame.with_columns(pl.col(r"^f\d+$").fill_null(0.0))
    return Batch(
        frame,
        [place for part in parts for place in part.places],
        parts[0].sparse,
        is_log=parts[0].is_log,
    )


def _compare_files(parts: list[Batch]) -> None:
    """One file may have more columns than another. If each has its own, one was renamed."""
    files: dict[str, dict[str, str]] = {}
    for part in parts if not all(part.sparse or part.is_log for part in parts) else ():
        files.setdefault(part.file, {}).update({name_key(c): c for c in part.frame.columns})
    for (one, first), (other, second) in pairwise(files.items()):
        extra, lacking = (
            [a[key] for key in a if key not in b] for a, b in ((first, second), (second, first))
        )
        if extra and lacking:
            raise CasewiseError(
                f"{other} has the columns {listed(lacking, 4)} where {one} has "
                f"{listed(extra, 4)}. Give them the same names."
            )
        if extra or lacking:
            name = other if extra else one
            progress.notice(f"{name} lacks {listed(extra or lacking, 4)}, so there it is missing.")
