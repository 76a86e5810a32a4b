"""A feature, and how its cells become values: a number, or the code of a category."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, quoted
from casewise.measures import Date, Measure, SetOverlap
from casewise.measures.kinds import WordMeasure
from casewise.names import numbering, value_key
from casewise.similarity.fine import Fine
from casewise.similarity.lexicon import Lexicon
from casewise.tables.frames import as_column, distinct_cells
from casewise.tables.times import as_seconds, looks_like_times
from casewise.tables.values import as_numbers

NUMBER, CATEGORY, TIME = "number", "category", "time"

FIRST_UNSEEN = 1 << 22
"""Codes from here up belong to categories that were not in the training table."""

_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str = NUMBER
    categories: tuple[str, ...] = ()
    """Their keys in the order of their codes. The empty key is a missing value.

    The commonest are first or, under a measure of words, the empty key and then its own order.
    """
    keep_case: bool = False
    measure: Measure | None = None
    """None if it is learned."""

    @cached_property
    def lexicon(self) -> Lexicon | None:
        is_words = isinstance(self.measure, WordMeasure)
        return Lexicon(self.measure, self.categories) if is_words else None  # type: ignore[arg-type]

    @property
    def declared(self) -> "Feature":
        """As the schema gave it."""
        fine = self.measure
        return (
            Feature(self.name, fine.kind, measure=fine.measure) if isinstance(fine, Fine) else self
        )

    @cached_property
    def _code(self) -> Callable[[str], int | None]:
        return numbering((key, code) for code, key in enumerate(self.categories))

    def code(self, cell: object) -> int:
        """An unseen category's code comes from its text, so that it still equals itself."""
        key = value_key(cell, self.keep_case)
        if (code := self._code(key)) is not None:
            return code
        return FIRST_UNSEEN + zlib.crc32(key.encode(errors="replace")) % (3 * FIRST_UNSEEN)

    def value(self, cell: object) -> float:
        """One of `values`, with no column made unless the cell needs reading."""
        if self.kind == NUMBER and (type(cell) is float or type(cell) is int):
            return cell
        if self.kind == CATEGORY and self.measure is None and type(cell) in (str, int):
            return self.code(cell)
        return self.values(as_column(self.name, [cell]))[0]

    @cached_property
    def _word_codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.categories)}

    def new_words(self, column: pl.Series) -> list[str]:
        """The words that are not among the `categories`. `values` numbers them on from those."""
        return self._worded(column)[1]

    def _worded(self, column: pl.Series) -> tuple[Array, list[str]]:
        measure, known = self.measure, self._word_codes
        assert isinstance(measure, WordMeasure)
        if isinstance(measure, Fine):
            numbers = Feature(self.name, measure.kind).values(column)
            column = pl.Series(numbers + 0.0, dtype=pl.Float64, nan_to_null=True)
        if column.dtype.is_nested():
            if not isinstance(measure, SetOverlap):
                raise CasewiseError(
                    f"{quoted(self.name)} holds lists, which only set-overlap takes."
                )
            cells, inverse = column.to_list(), np.arange(len(column))
        else:
            cells, inverse = distinct_cells(column.cast(pl.String))
        words = []
        for at, cell in enumerate(cells):
            try:
                is_given = isinstance(cell, list) or value_key(cell)
                words.append(measure.word(cell) if is_given else "")
            except CasewiseError as error:
                problem = f"{quoted(self.name)} holds {quoted(cell)}, which {error}."
                raise RowError(int(np.argmax(inverse == at)), problem) from None
        new = sorted({word for word in words if word not in known}, key=measure.position)
        _check_count(self.name, len(known) + len(new))
        codes = {word: code for code, word in enumerate(new, len(known))}
        found = [known[word] if word in known else codes[word] for word in words]
        return np.array(found, np.float64)[inverse], new

    def values(self, column: pl.Series) -> Array:
        """Numbers, with NaN for a missing one, or category codes."""
        dtype = column.dtype
        if self.kind == NUMBER and dtype in _READY:
            return column.to_numpy()
        if self.lexicon:
            return self._worded(column)[0]
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise CasewiseError(f"{quoted(self.name)} holds {dtype} values, not a {self.kind}.")
        if self.kind == CATEGORY:
            cells, inverse = distinct_cells(column)
            return np.array([self.code(cell) for cell in cells], np.float64)[inverse]
        if self.kind == TIME:
            return as_seconds(column).to_numpy()
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null, pl.Duration, pl.Time):
            return _quantity(column).cast(pl.Float64).to_numpy()
        text = column.cast(pl.String)
        numbers, wrong = as_numbers(text.str.to_lowercase().replace(_TRUTHS))
        for row in wrong.arg_true().head(1):
            problem = f"holds {quoted(text[row])}, but the case base expects a number"
            raise RowError(row, f"{quoted(self.name)} {problem}.")
        return numbers.to_numpy()


_READY = frozenset({pl.Int64(), pl.Float64()})


def _quantity(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column.to_physical() / 1e9 if column.dtype == pl.Time else column


def _check_count(name: str, categories: int) -> None:
    if categories > FIRST_UNSEEN:
        raise CasewiseError(
            f"{quoted(name)} has over {FIRST_UNSEEN:,} categories. Pass it to --ignore."
        )


def describe(column: pl.Series, weights: Array, declared: Measure | str | None = None) -> Feature:
    """The feature that a training column is. A person may have `declared` its kind or measure."""
    dtype = column.dtype
    if isinstance(declared, WordMeasure):
        blank = Feature(column.name, CATEGORY, ("",), measure=declared)
        return replace(blank, categories=("", *blank.new_words(column)))
    if isinstance(declared, Measure):
        is_time = isinstance(declared, Date) or dtype in (pl.Date, pl.Datetime)
        feature = Feature(column.name, TIME if is_time else NUMBER, measure=declared)
        fine = Fine.if_needed(declared, feature.kind, feature.values(column))
        return describe(column, weights, fine) if fine else feature
    if declared in (NUMBER, TIME):
        return Feature(column.name, declared)
    if declared != CATEGORY:
        if dtype in (pl.Date, pl.Datetime) or (dtype == pl.String and looks_like_times(column)):
            return Feature(column.name, TIME)
        if (
            dtype.is_numeric()
            or dtype.is_temporal()
            or (dtype == pl.String and _is_figures(column))
        ):
            return Feature(column.name, NUMBER)
    cells, inverse = distinct_cells(column)
    keep_case = _case_matters(cells)
    shares: dict[str, float] = defaultdict(float, {"": 0.0})
    for cell, share in zip(cells, np.bincount(inverse, weights, len(cells)), strict=True):
        shares[value_key(cell, keep_case)] += share
    _check_count(column.name, len(shares))
    categories = sorted(shares, key=lambda key: (-shares[key], key))
    return Feature(column.name, CATEGORY, tuple(categories), keep_case)


def _is_figures(text: pl.Series) -> bool:
    """Whether text is numbers. Numbers with a few words among them are refused, not guessed at."""
    sample = text.gather_every(max(1, len(text) // 500)).drop_nulls()
    if 2 * sample.str.contains(r"^\W*\d[\d\W]*([eE][-+]?\d+)?\s*$").sum() <= len(sample) / 2:
        return False
    numbers, wrong = as_numbers(text)
    count = numbers.count()
    codes = text.str.contains(r"^0[\dx]").any()
    if not count or codes or wrong.sum() > max(0.05 * count, count >= 3):
        return False
    if wrong.any() and numbers.n_unique() < min(count, 8) and wrong.sum() > 1:
        return False
    for row in wrong.arg_true().head(1):
        raise RowError(
            row,
            f"{quoted(text.name)} holds {quoted(text[row])} among its numbers. "
            "Correct the cell, or pass the column to --categorical.",
        )
    return True


def _case_matters(cells: list[object]) -> bool:
    """Whether two values differ only by capitals that no typist would vary, like ShAD and ShAd."""
    odd: dict[str, set[str]] = defaultdict(set)
    for cell in cells:
        if isinstance(cell, str) and re.search("[a-z][A-Z]", cell):
            odd[value_key(cell)].add(value_key(cell, True))
    return any(len(spellings) > 1 for spellings in odd.values())
