"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from casewise.errors import CasewiseError
from casewise.tables import kdd
from casewise.tables.layout import SAMPLE_ROWS, find_layout, is_comment, tidy, usual_width
from casewise.tables.source import LONGEST_LINE, Batch, Source
from casewise.tables.values import Typist, positional

# On a tie the earlier one wins, as commas and spaces also turn up inside values.
_SEPARATORS = "\t;,| "
_SAMPLE_CHARACTERS = 1 << 20


def read(source: Source) -> Iterator[Batch]:
    commas = "".join(source.first_lines[:1]).count(",")
    chunks = source.chunks(True, lambda line: line.count(",") >= commas)
    _, text = next(chunks, (1, ""))
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    if "\0\0\0" in sample[:64]:
        raise CasewiseError(f"{source.name} is not text, nor a format that casewise reads.")
    separator = _separator(source, sample)
    rows, ends = _sample(source, sample, separator)
    layout = find_layout(rows, source.options.header)
    source.check_width(len(layout.names))
    skipped = ends[layout.first - 1] if layout.first else 0
    rest = (skipped + 1, "".join(text.split("\n", skipped)[skipped:]))
    cells = (
        parse(source, line, chunk, separator, len(layout.names))
        for line, chunk in chain([rest], chunks)
        if layout.names
    )
    typist = Typist(source.options.decimal, points_may_group=separator != ",")
    for batch in tidy(cells, layout):
        typed = typist.convert(batch, layout.names)
        if layout.header is None and layout.names[:42] == [*kdd.FEATURES, "label"]:
            # KDD Cup 99 ends each line with a full stop, which is not part of the label.
            label = pl.col("label").cast(pl.String).str.strip_chars_end(".")
            typed = Batch(typed.frame.with_columns(label), typed.places)
        yield typed


def _sample(source: Source, text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line that each ends on."""
    if separator == " ":
        text = _single_spaced(text)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        numbered = [(row, reader.line_num) for row in islice(reader, SAMPLE_ROWS)]
    except csv.Error as error:
        raise source.error(reader.line_num, f"this is not CSV ({error}).") from None
    rows = [[] if row and row[0].lower().startswith("sep=") else row for row, _ in numbered]
    return rows, [end for _, end in numbered]


def _separator(source: Source, text: str) -> str:
    """The separator that cuts the most rows into the same number of fields."""

    def fit(separator: str) -> tuple[float, bool]:
        if separator not in text:
            return 0.0, False
        rows = [row for row in _sample(source, text, separator)[0] if row and not is_comment(row)]
        width = usual_width(rows)
        share = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0.0
        return share * (0.5 if separator == " " else 1.0), width > 2

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] >= (0.45 if best == " " else 1e-9) else ","


def _single_spaced(text: str) -> str:
    return re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))


def parse(
    source: Source, first_line: int, text: str, separator: str, width: int, quote: str = '"'
) -> Batch:
    """Cut lines into `width` columns of text. A row of another width is an error."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    if separator == " ":
        text = _single_spaced(text)
    elif quote and f"{separator} {quote}" in text:
        quoted = rf"(?:^|(?<={re.escape(separator)})) *({quote}(?:[^{quote}]|{quote * 2})*{quote})"
        text = re.sub(quoted, r"\1", text, flags=re.MULTILINE)
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(f" \t{separator}") and not is_comment([row.text]):
            ragged.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    # An empty last row comes back only if every quotation mark before it was closed.
    data = f"{text}{separator * (width - 1)}\n".encode()
    names = positional(width)
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(
                delimiter=separator,
                quote_char=quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise CasewiseError(f"{source.name} is not CSV: {error}") from None
        [row] = ragged
        line = first_line + text.count("\n", 0, f"\n{text}".find(f"\n{row.text}\n"))
        if quote and row.text.count(quote) % 2:
            raise source.error(line, "a quotation mark is never closed.") from None
        raise source.error(
            line,
            f"this row has {row.actual_columns} fields, but the table has {width}. "
            "Complete or remove it, and put quotes round any value that holds the separator.",
        ) from None

    frame = pl.DataFrame(table)
    numbers = first_line + np.delete(np.arange(frame.height + len(skipped)), skipped)
    if frame.height + len(skipped) != text.count("\n") + 1:
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series()
        numbers += (breaks.cum_sum() - breaks).to_numpy()
    if frame.is_empty() or any(frame.row(-1)):
        raise source.error(numbers[-1] if len(numbers) else 1, "a quotation mark is never closed.")
    return source.batch(frame[:-1], numbers[:-1])
