"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Iterator

import numpy as np
import polars as pl

from casewise.errors import CasewiseError, listed, unknown
from casewise.tables.layout import SAMPLE_ROWS, find_layout, tidy
from casewise.tables.source import Batch, Source
from casewise.tables.values import Typist, positional

LARGEST_WORKBOOK = 1 << 31
"""Bytes, unpacked. A workbook is read whole."""


def recognises(source: Source) -> bool:
    return source.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read(source: Source) -> Iterator[Batch]:
    cells = _cells(source)
    rows = [[cell or "" for cell in row] for row in cells.head(SAMPLE_ROWS).rows()]
    layout = find_layout(rows, source.options.header)
    batch = source.batch(cells[layout.first :], np.arange(layout.first, cells.height) + 1, "row")
    for rest in tidy([batch] if layout.names else [], layout):
        yield Typist(source.options.decimal).convert(rest, layout.names)


def _cells(source: Source) -> pl.DataFrame:
    """The one sheet that holds a table, or the one asked for, as text."""
    import fastexcel

    content = source.stream.read(LARGEST_WORKBOOK)
    try:
        if content.startswith(b"PK"):
            parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
            if sum(part.file_size for part in parts) > LARGEST_WORKBOOK:
                raise CasewiseError(f"{source.name} unpacks to over 2 GiB. Save it as CSV.")
        book = fastexcel.read_excel(content)
        wanted = source.options.sheet
        if wanted is not None and wanted not in book.sheet_names:
            raise unknown(f"sheet in {source.name} called", wanted, book.sheet_names)
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([wanted] if wanted else book.sheet_names)
        ]
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise CasewiseError(
            f"{source.name} is not a readable workbook. If it is a zip archive, unpack it first."
        ) from None
    filled = [sheet for sheet in sheets if sheet.height and (wanted or sheet.visible == "visible")]
    tables = [sheet for sheet in filled if sheet.width > 1 and sheet.height > 1] or filled
    if len(tables) > 1:
        names = listed(sheet.name for sheet in tables)
        raise CasewiseError(f"{source.name} has several sheets: {names}. Choose one with --sheet.")
    if not tables:
        return pl.DataFrame()
    numbers = book.load_sheet(tables[0].name, header_row=None, skip_rows=0, dtypes="float")
    columns = map(_unrounded, tables[0].to_polars(), numbers.to_polars())
    return pl.DataFrame(list(map(pl.Series.alias, columns, positional(tables[0].width))))


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, a number has been rounded to nine places."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text)
