"""Tables into files. The format follows the extension."""

import gzip
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from casewise.errors import CasewiseError, listed
from casewise.tables.frames import common_types
from casewise.tables.values import FORMULA

Writer = Callable[[Iterable[pl.DataFrame], IO[bytes]], None]


def write(
    frames: Iterable[pl.DataFrame], path: str | Path | None, writer: Writer | None = None
) -> None:
    """Write frames with the same columns to a file, or as CSV to standard output.

    The file appears whole or not at all, and only one frame is held at a time.
    """
    if path is None or str(path) == "-":
        (writer or WRITERS[".csv"])(frames, sys.stdout.buffer)
        return
    name, writer = Path(path).name.lower(), writer or writer_for(path)
    with replacing(path) as draft, draft.open("wb") as file:
        if name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file) as zipped:
                writer(frames, cast(IO[bytes], zipped))
        else:
            writer(frames, file)


def writer_for(path: str | Path) -> Writer:
    suffix = ".csv" if path == "-" else Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix not in WRITERS:
        raise CasewiseError(f"Cannot tell the format of {path}. End it in {listed(WRITERS)}.")
    return WRITERS[suffix]


@contextmanager
def replacing(
    path: str | Path, publish: Callable[[Path, Path], None] = os.replace
) -> Iterator[Path]:
    """Give a draft file, and put it in place of `path` if all goes well."""
    target = Path(path).expanduser().resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            publish(draft, target)
    except OSError as error:
        raise CasewiseError(f"Cannot write {path}: {error.strerror or error}.") from None


def _as_text(text: pl.Expr) -> pl.Expr:
    """Keep a spreadsheet from running a cell as a formula."""
    runs = text.str.contains(f"^(?s:{FORMULA})") & ~text.str.contains(r"^[-+][\d.]+$")
    return pl.when(runs).then("'" + text).otherwise(text).name.keep()


def _delimited(separator: str) -> Writer:
    def writer(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
        for number, frame in enumerate(frames):
            if number == 0:
                names = pl.DataFrame({"name": frame.columns}).select(_as_text(pl.first()))
                header = names.transpose().write_csv(separator=separator, include_header=False)
                file.write(header.encode())
            text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
            frame = _unnested(frame).with_columns(_as_text(text.cast(pl.String)))
            file.write(frame.write_csv(separator=separator, include_header=False).encode())

    return writer


def _unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """CSV has no lists or objects, so they go in as JSON."""
    return frame.with_columns(
        pl.struct(pl.nth(at).alias("v")).struct.json_encode().str.slice(5).str.head(-1).alias(name)
        for at, (name, dtype) in enumerate(frame.schema.items())
        if dtype.is_nested()
    )


def _json_lines(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        # JSON has no infinity, and null would mean missing.
        endless = [c.name for c in frame if c.dtype.is_float() and c.is_infinite().any()]
        frame = frame.with_columns(frame[name].cast(pl.String) for name in endless)
        file.write(frame.write_ndjson().encode())


def _parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """A later frame may need a wider type than the first, so frames wait on disk."""
    from pyarrow.parquet import ParquetWriter

    with tempfile.TemporaryDirectory() as folder:
        schemas = []
        for number, frame in enumerate(frames):
            frame.write_ipc(Path(folder, str(number)), compression="lz4")
            schemas.append(frame.schema)
        types = common_types(schemas)
        with ParquetWriter(file, pl.DataFrame(schema=types).to_arrow().schema) as parquet:
            for number in range(len(schemas)):
                frame = pl.read_ipc(Path(folder, str(number)).read_bytes())
                parquet.write_table(frame.cast(pl.Schema(types)).to_arrow())


def _workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    options = {"strings_to_formulas": False, "strings_to_urls": False, "remove_timezone": True}
    with Workbook(file, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 1)
        for frame in frames:
            for cells in [
                *([] if row else [frame.columns]),
                *_unnested(frame).fill_nan(None).rows(),
            ]:
                for column, cell in enumerate(cells):
                    as_text = isinstance(cell, str) or cell in (float("inf"), -float("inf"))
                    put = sheet.write_string if as_text else sheet.write
                    if put(row, column, str(cell) if as_text else cell):
                        raise CasewiseError("The table does not fit in a workbook. Use .csv.")
                row += 1


WRITERS: dict[str, Writer] = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".parquet": _parquet,
    ".jsonl": _json_lines,
    ".xlsx": _workbook,
}
