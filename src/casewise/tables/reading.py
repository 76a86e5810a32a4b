"""Files into tables. A format is recognised by its content, not its name."""

import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from casewise import progress
from casewise.errors import CasewiseError, listed, quoted
from casewise.names import distinct, name_key
from casewise.tables import arff, delimited, excel, jsonlines, libsvm, parquet, zeek
from casewise.tables.frames import stack
from casewise.tables.source import Batch, ReadOptions, Source, open_source

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_FORMATS: list[tuple[Callable[[Source], bool], Callable[[Source], Iterator[Batch]]]] = [
    (parquet.recognises, parquet.read),
    (excel.recognises, excel.read),
    (arff.recognises, arff.read),
    (zeek.recognises, zeek.read),
    (jsonlines.recognises, jsonlines.read),
    (libsvm.recognises, libsvm.read),
]


def read(
    paths: Paths,
    *more: str | os.PathLike[str],
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read one or several files, or "-" for standard input, as one table.

    The options are for what a file cannot say about itself: an `encoding` other than Unicode,
    whether it has a `header`, its `decimal` mark, and which `sheet` of a workbook to use.
    """
    options = ReadOptions(encoding, header, decimal, sheet)
    return gather(scan([*_each(paths), *more], options)).frame


def _each(paths: Paths) -> Sequence[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def scan(paths: Paths, options: ReadOptions) -> Iterator[Batch]:
    """Batches of bounded size, at least one for each file."""
    try:
        "".encode(options.encoding or "utf-8")
    except LookupError:
        raise CasewiseError(f"There is no text encoding {quoted(options.encoding)}.") from None
    for path in _each(paths):
        yield from _scan_file(os.fspath(path), options)


def _scan_file(path: str, options: ReadOptions) -> Iterator[Batch]:
    rows, empty = 0, True
    try:
        with open_source(Path(path).expanduser(), options) as source:
            reader = next((read for fits, read in _FORMATS if fits(source)), delimited.read)
            for batch in reader(source):
                rows += batch.frame.height
                progress.report(f"Reading {source.name}: {rows:,} rows")
                if batch.frame.width:
                    empty = False
                    yield batch
    except UnicodeError:
        codec = codecs.lookup(options.encoding or "utf-8").name
        raise CasewiseError(
            f"{path} is not {codec.upper()} text. "
            "Name its encoding with --encoding, such as cp1252 or gb18030."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise CasewiseError(f"{path} is a damaged or cut-off gzip file.") from None
    except OSError as error:
        raise CasewiseError(f"Cannot read {path}: {error.strerror or error}.") from None
    if empty:
        raise CasewiseError(f"{source.name} is empty.")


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
    spelling: dict[str, str] = {}
    frames = []
    for part in parts:
        keys = distinct(map(name_key, part.frame.columns))
        if spelling and 2 * len(spelling.keys() & keys) < min(len(spelling), len(keys)):
            raise CasewiseError(
                f"{part.places[0][0].rpartition(',')[0]} has other columns than the files before "
                f"it: {listed(part.frame.columns, 4)}."
            )
        names = map(spelling.setdefault, keys, part.frame.columns)
        frames.append(pl.DataFrame(list(map(pl.Series.alias, part.frame, names))))
    frame = stack(frames)
    if all(part.sparse for part in parts):
        frame = frame.with_columns(pl.col(r"^f\d+$").fill_null(0.0))
    return Batch(frame, [place for part in parts for place in part.places], parts[0].sparse)
