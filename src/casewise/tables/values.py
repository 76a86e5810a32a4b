"""Text cells into numbers and truth values, however they are spelled."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from casewise.errors import CasewiseError, RowError, quoted
from casewise.names import distinct
from casewise.tables.source import Batch
from casewise.tables.times import as_times

NO_NUMBER = frozenset(
    {"", "?", "-", "na", "n/a", "nan", "none", "null"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
"""What a column of numbers may hold in place of one."""

FORMULA = r"'*(?:[=+\-@].|[\t\r])"
"""How a cell starts if a spreadsheet would run it. Writers add an apostrophe; readers drop it."""

CURRENCY = "$€£¥₹"
_FIGURE = re.compile(
    rf"\s*([-+−(\s{CURRENCY}]*[\d.,][\d.,\s'’]*(e[-+]?\d+)?[-)%\s{CURRENCY}]*"
    r"|[-+]?(inf(inity)?|∞))\s*",
    re.IGNORECASE,
)
_GROUPED = {
    ".": r"^[-+]?[1-9]\d{0,2}(?:[, '’]\d{3})+(?:\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(?:[. '’]\d{3})+(?:,\d*)?$",
}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_ADDRESS = r"^\d{1,3}(?:\.\d{1,3}){3}$"


def positional(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]


def column_names(written: Sequence[str]) -> list[str]:
    """Names without padding, blanks or repeats."""
    spare = positional(len(written))
    return distinct(name.strip() or spare[at] for at, name in enumerate(written))


def as_numbers(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Text as Float64, and a mask of the cells that hold something other than a number."""
    if (plain := _plain_numbers(text)) is not None:
        return plain.cast(pl.Float64), pl.repeat(False, len(text), eager=True)
    digits = _digits(text)
    mark = _decimal_mark(digits)
    numbers = _with_point(digits, mark or ".").cast(pl.Float64, strict=False)
    if mark is None:
        numbers = numbers.set(_unsure(digits), None)
    return numbers.fill_nan(None), numbers.is_null() & digits.is_not_null()


def like(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """One cell in a column's type or, for a fraction or a time of day, one that has room for it.

    >>> like(pl.Series(["1 200"]), pl.Int64()).item(), like(pl.Series([1.5]), pl.Int64()).item()
    (1200, 1.5)
    """
    cell, name = column.to_list()[0], column.name
    if cell is None or (isinstance(cell, str) and cell.strip() in ("", "?")):
        return pl.Series(name, [None], dtype)
    if dtype in (column.dtype, pl.Null) or (dtype.is_nested() and column.dtype.is_nested()):
        return column
    with suppress(pl.exceptions.PolarsError, ValueError, TypeError, RecursionError):
        if dtype == pl.String:
            return column.cast(pl.String)
        if dtype.is_nested():
            return pl.Series(name, [json.loads(cell)], dtype)
        if dtype == pl.Boolean:
            return pl.Series(name, [("false", "true", "0", "1").index(str(cell).lower()) % 2 == 1])
        if column.dtype == pl.String and dtype.is_numeric():
            numbers, wrong = as_numbers(column)
            plain = _plain_numbers(column)
            column = column if wrong.any() else numbers if plain is None else plain
        elif column.dtype == pl.String and (times := as_times(column)) is not None:
            column = times.alias(name)
        if column.dtype.is_numeric() and dtype.is_numeric():
            cast = column.cast(dtype, strict=False)
            return cast if dtype.is_float() or cast.to_list() == column.to_list() else column
        if column.dtype.is_temporal() and dtype.is_temporal():
            is_whole = (cast := column.cast(dtype)).cast(column.dtype).equals(column)
            return cast if is_whole else column
    raise RowError(0, f"{quoted(name)} holds {dtype} values, and {quoted(cell)} is not one.")


def _digits(text: pl.Series) -> pl.Series:
    """Undo typography and accountancy, and blank what stands for no number."""
    cell = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    cell = cell.str.replace_many({"−": "-", "∞": "inf"})
    cell = cell.str.replace(rf"^([-+(]?)[{CURRENCY}] ?([-\d])|(\d) ?[{CURRENCY}]$", "${1}${2}${3}")
    cell = cell.str.replace(r"(\d) ?%$", "${1}e-2")
    cell = cell.str.replace(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$", "-${1}${2}")
    return text.to_frame().select(pl.when(~cell.is_in(NO_NUMBER)).then(cell)).to_series()


def _with_point(digits: pl.Series, mark: str) -> pl.Series:
    """Rewrite numbers with a decimal point and no grouping."""
    cell = pl.first()
    grouped = cell.str.contains(_GROUPED[mark]) & ~cell.str.contains(_ADDRESS)
    bare = cell.str.replace_all("[, '’]" if mark == "." else "[. '’]", "")
    rewritten = pl.when(grouped).then(bare).otherwise(cell).str.replace(mark, ".", literal=True)
    return digits.to_frame().select(rewritten).to_series()


def _decimal_mark(digits: pl.Series) -> str | None:
    """The decimal mark, if any cell can be read only one way."""
    telling = digits.filter(~digits.str.contains(_EITHER))
    points = telling.str.contains(r"^[-+]?[\d, '’]*\.\d+(e.*)?$|^[-+]?\d+(,\d{3}){2,}$").sum()
    commas = telling.str.contains(r"^[-+]?[\d. '’]*,\d+(e.*)?$|^[-+]?\d+(\.\d{3}){2}$").sum()
    return None if points == commas == 0 else "." if points >= commas else ","


def _unsure(digits: pl.Series) -> pl.Series:
    return (digits.str.contains(_EITHER) & digits.str.contains(",")).fill_null(False)


def _plain_numbers(text: pl.Series) -> pl.Series | None:
    """The column, if it holds only blanks and numbers in a program's spelling."""
    whole = not any("." in cell for cell in text.head(4).to_list() if cell)
    for dtype in (pl.Int64, pl.Float64) if whole else (pl.Float64,):
        numbers = text.cast(dtype, strict=False)
        if not numbers.has_nulls() or not text.filter(numbers.is_null()).str.len_bytes().sum():
            return numbers.fill_nan(None) if dtype is pl.Float64 else numbers
    return None


def _are_codes(cells: list[str]) -> bool:
    """Whether these digits would not survive as numbers, like 007."""
    return all(map(str.isdecimal, cells)) and any(
        (cell[0] == "0" and len(cell) > 1) or len(cell) > 19 for cell in cells
    )


class Typist:
    """Gives each text column of a file the type that all its cells fit.

    A column whose numbers, like 1,234, can be read two ways takes the decimal mark of the file's
    other numbers. If none shows it, the file is refused.
    """

    def __init__(self, decimal: str | None, points_may_group: bool = False) -> None:
        """Only where commas are free to be decimal marks can a plain 1.234 mean 1234."""
        self._points_may_group = points_may_group or decimal == ","
        if decimal not in (None, ".", ","):
            raise CasewiseError(f'The decimal mark must be "." or ",", not {quoted(decimal)}.')
        self._given = self._decimal = decimal

    def convert(self, batch: Batch, names: Sequence[str]) -> Batch:
        """Name the columns and type them. Empty, nameless ones at the end are dropped."""
        with batch.locating() as frame:
            named = map(pl.Series.alias, frame, column_names(names))
            columns = self._columns(list(named))
        while columns and not names[len(columns) - 1].strip() and columns[-1].is_null().all():
            columns.pop()
        return Batch(pl.DataFrame(columns), batch.places)

    def _columns(self, columns: list[pl.Series]) -> list[pl.Series]:
        typed, spelled, pointed = list(columns), {}, []
        for at, text in enumerate(columns):
            if text.dtype != pl.String:
                continue
            cells = [
                cell for cell in text.head(64).to_list()
                if cell and (cell[-1].isdigit() or cell.strip().lower() not in NO_NUMBER)
            ]  # fmt: skip
            if _are_codes(cells) or not all(map(_FIGURE.fullmatch, cells[:8])):
                typed[at] = _not_numbers(text)
            elif (numbers := _plain_numbers(text)) is None:
                spelled[at] = _digits(text)
            else:
                typed[at] = numbers
                pointed += [at] if numbers.dtype == pl.Float64 else []

        marks = {at: self._given or _decimal_mark(digits) for at, digits in spelled.items()}
        if self._decimal is None and spelled:
            shown = set(marks.values()) - {None}
            if any(_decimal_mark(columns[at]) for at in pointed):
                shown.add(".")
            self._decimal = shown.pop() if len(shown) == 1 else None
        if self._decimal == "," and self._points_may_group:
            spelled |= {at: columns[at] for at in pointed if not _decimal_mark(columns[at])}
        for at, digits in spelled.items():
            mark = marks.get(at) or self._decimal
            numbers = _plain_numbers(_with_point(digits, mark or "."))
            if numbers is not None and mark is None and len(rows := _unsure(digits).arg_true()):
                raise RowError(
                    rows[0],
                    f"{quoted(digits.name)} holds {quoted(digits[rows[0]])}, and nothing shows "
                    'whether its comma is a decimal mark. Pass --decimal "," or --decimal ".".',
                )
            blank = digits.is_null().all()
            typed[at] = _not_numbers(columns[at]) if numbers is None or blank else numbers
        return typed


def _not_numbers(text: pl.Series) -> pl.Series:
    cell = pl.first().str.strip_chars()
    cell = pl.when(~cell.is_in(["", "?"])).then(cell)
    text = text.to_frame().select(cell).to_series()
    if text.str.starts_with("'").any():
        text = text.str.replace(f"^'({FORMULA})", "${1}")
    first = text.drop_nulls().first()
    if str(first).lower() in ("true", "false"):
        lower = text.str.to_lowercase()
        if lower.drop_nulls().is_in(["true", "false"]).all():
            return lower == "true"
    times = as_times(text)
    return text if times is None else times
