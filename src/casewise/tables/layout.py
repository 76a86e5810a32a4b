"""Where a table starts in a sheet of text cells, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from casewise.names import name_key, value_key
from casewise.tables import kdd
from casewise.tables.source import Batch
from casewise.tables.values import CURRENCY, NO_NUMBER

SAMPLE_ROWS = 200
_DIGITS = re.compile(
    rf"[-+−({CURRENCY}]*[.,]?\d[-+\d.,:/\s\u00a0TZe)%{CURRENCY}]*|[-+]?inf(inity)?", re.IGNORECASE
)
_ONLY_IN_HEADERS = {"label", "labels", "class", "target", "outcome", "标签", "类别"}
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|合计|总计):?")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first: int
    """The first row of data."""
    header: list[str] | None
    """The header row as written, if there is one."""


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The number of fields that most of the text is laid out in."""
    votes: Counter[int] = Counter()
    for row in rows:
        if _filled(row) and not is_comment(row):
            votes[len(row)] += min(len(row), 8)
    return max(votes, key=lambda width: (votes[width], width), default=0)


def is_comment(row: Sequence[str]) -> bool:
    return bool(row) and row[0].startswith(("#", "```"))


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_figure(cell: str) -> bool:
    return _DIGITS.fullmatch(cell.strip()) is not None


def _is_word(cell: str) -> bool:
    return not _is_figure(cell) and cell.strip().casefold() not in NO_NUMBER


def find_layout(rows: Sequence[Sequence[str]], has_header: bool | None) -> Layout:
    """Skip titles and comments, and decide whether the first row of the table names its columns."""
    width = usual_width(rows) or max(map(len, rows), default=0)
    table = [at for at, row in enumerate(rows) if len(row) == width and _filled(row)]
    if not table:
        return Layout([], len(rows), None)
    body = [rows[at] for at in table[len(table) // 2 :]][:40]
    figures = [
        column
        for column in range(min(width, 500))
        if sum(_is_figure(row[column]) for row in body) > sum(_is_word(row[column]) for row in body)
    ]

    start = table[0] if has_header is False else _after_titles(rows, table, figures)
    top = [cell.strip() for cell in rows[start]]
    if has_header is None:
        has_header = _names_columns(top, [rows[at] for at in table if at > start], figures)
    if has_header:
        below = next((at for at in table if at > start), start)
        has_units = below > start and _gives_units(rows[below], figures)
        return Layout(top, (below if has_units else start) + 1, top)
    # A ragged row of figures above the first whole row is broken data, and must be reported.
    while start and 2 * sum(map(_is_figure, rows[start - 1])) >= max(len(figures), 3):
        start -= 1
    names = kdd.column_names(top) or _names_in_comments(rows[:start], width)
    return Layout(names or [""] * width, start, None)


def _gives_units(row: Sequence[str], figures: list[int]) -> bool:
    """Whether a row has something like "kg" or "-" over the figures, and nothing elsewhere."""
    cells = [cell.strip() for cell in row[:500]]
    units = [cells[column] for column in figures]
    others = [cell for column, cell in enumerate(cells) if column not in figures]
    return (
        not any(re.match(r"\W*\d", unit) and not unit.startswith("1/") for unit in units)
        and 2 * sum(_is_word(unit) or unit == "-" for unit in units) > len(units)
        and all(re.fullmatch(r"-?|\(.*\)|\[.*\]", cell) for cell in others)
    )


def _after_titles(rows: Sequence[Sequence[str]], table: list[int], figures: list[int]) -> int:
    """Spreadsheets pad a title to the table's width. It is a sparse row above a fuller header."""
    start = table[0]
    for at in table[1:20]:
        above = rows[start]
        if _filled(above) == len(above) and len(set(above)) > len(above) / 2:
            break
        labels = sum(_is_word(rows[at][column]) for column in figures)
        if len(set(rows[at]) - {""}) > len(set(above) - {""}) and (
            2 * labels > len(figures) if figures else _filled(above) <= len(above) / 2
        ):
            start = at
    if _filled(rows[start]) == 1 and not figures and len(rows[start]) > 2 and len(table) > 1:
        return table[table.index(start) + 1] if start != table[-1] else start
    return start


def _names_columns(top: list[str], below: list[Sequence[str]], figures: list[int]) -> bool:
    if not below:
        return 2 * sum(map(_is_figure, top)) < len(top) and not kdd.column_names(top)
    counting = [str(number) for number in range(len(top) - 1)]
    if len(top) > 3 and counting in (top[:-1], top[1:]):
        return True  # pandas numbers the columns that have no names.
    ends = (0, len(top) - 1)
    if any(name_key(top[c]) in _ONLY_IN_HEADERS - {name_key(r[c]) for r in below} for c in ends):
        return True
    words = sum(_is_word(top[column]) for column in figures)
    recurring = novel = 0
    for column in set(range(min(len(top), 500))) - set(figures):
        values = {value_key(row[column]) for row in below} - {""}
        recurring += value_key(top[column]) in values
        novel += value_key(top[column]) not in values and len(values) * 4 <= len(below)
    if figures and not words:
        # Years can name columns of figures. Then the other names give it away.
        return novel > recurring and all(re.fullmatch(r"(19|20)\d\d", top[c]) for c in figures)
    return 2 * words >= len(figures) > 0 or words + novel >= recurring


def _names_in_comments(rows: Sequence[Sequence[str]], width: int) -> list[str] | None:
    """Names such as `# Attributes are: a, b, c`."""
    for row in reversed(rows):
        if is_comment(row):
            names = re.split(r"\s*[,;\t]\s*", ",".join(row).lstrip("# ").split(":")[-1].strip())
            if len(names) == width > 1:
                return names
    return None


def tidy(batches: Iterable[Batch], layout: Layout) -> Iterator[Batch]:
    """Drop blank rows, repeats of the header, and a spreadsheet's closing row of totals."""
    held = None
    for batch in batches:
        if held is not None:
            yield held
        held = _without_filler(batch, layout)
    if held is not None:
        ends_in_totals = held.frame.height > 1 and _is_totals(held.frame.tail(2).rows())
        yield held.take(np.arange(held.frame.height - 1)) if ends_in_totals else held


def _without_filler(batch: Batch, layout: Layout) -> Batch:
    frame = batch.frame
    if not frame.width:
        return batch
    header = layout.header or [""] * frame.width
    # The first cell rules out nearly every row, and spares a look at the others.
    suspects = frame.to_series().fill_null("").str.strip_chars().is_in(["", header[0]]).arg_true()
    if suspects.is_empty():
        return batch
    cells = [pl.col(name).fill_null("").str.strip_chars() for name in frame[:0].columns]
    blank = pl.all_horizontal(cell == "" for cell in cells)
    repeat = pl.all_horizontal(cell == name for cell, name in zip(cells, header, strict=True))
    filler = suspects.filter(frame[suspects].select(blank | repeat).to_series())
    return batch.take(np.delete(np.arange(frame.height), filler.to_numpy()))


def _is_totals(rows: list[tuple[str | None, ...]]) -> bool:
    above, last = ([cell or "" for cell in row] for row in rows)
    words = [name_key(cell) for cell in last if _is_word(cell)]
    return (
        len(words) == 1
        and _TOTAL.fullmatch(words[0]) is not None
        and (_filled(last) < _filled(above) or not any(map(_is_word, above)))
    )
