"""δ: how far apart a record and a case are on one feature, from 0 to 1.

Every value is one float32 coordinate. Numbers lie on an axis on which the training range is 0 to
1, and categories are whole-number codes, so min(|a - b|, 1) serves both. Three things refine that:
the cost of a missing number, a declared curve over the gap, and a table of distances between
categories. A declared measure of words gets a table with a row for each of the records' words.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel
from casewise.measures.kinds import DECAY, POWER, RAMP, STEP, Curve
from casewise.similarity.lanes import (
    apart,
    exp,
    if_below,
    look_up,
    maximum,
    minimum,
    minus,
    over,
    plus,
    raised,
    times,
)
from casewise.similarity.lexicon import Lexicon

MISSING = np.float32(-1e9)
"""The coordinate of a missing number."""

PLAIN, GAPPY, TABLE, CURVED = 0, 1, 2, 3
"""The formulas for δ. PLAIN is the fast one, and holds when no value is missing."""

AGGREGATES = ("mean", "euclidean", "minimum", "maximum")
MEAN, EUCLIDEAN, MINIMUM, MAXIMUM = range(4)

NewWords = Mapping[int, Sequence[str]]
"""By feature: the words of some records that no case has, in the order of their codes."""

_GIVEN = -1
"""A shape that says that the record's coordinate is δ itself."""

_RULE = np.dtype(
    [(name, np.int64) for name in ("first", "rows", "size")]
    + [(name, np.float32) for name in ("stand_in", "penalty", "start", "slope", "power", "period")]
    + [(name, np.int32) for name in ("shape", "side")]
)


class Packed(NamedTuple):
    """All features' measures, for kernels."""

    rules: Array
    tables: Array
    aggregate: int


@dataclass(frozen=True)
class Measures:
    packed: Packed
    """Here, words are just equal or not."""
    lexicons: Mapping[int, Lexicon] = field(default_factory=dict)

    def toward_all(self, records: Array, new: NewWords) -> tuple[Packed, Array]:
        """What measures these records against any case, and their coordinates under it."""
        if not self.lexicons:
            return self.packed, records
        records, tables = records.copy(), {}
        for j, lexicon in self.lexicons.items():
            codes, records[:, j] = np.unique(records[:, j], return_inverse=True)
            tables[j] = lexicon.table(codes, new.get(j, ()))
        return _with_tables(self.packed, tables), records

    def toward(self, records: Array, cases: Array, new: NewWords) -> tuple[Packed, Array]:
        """The same, for just the case in each record's row."""
        rules, records = self.packed.rules.copy(), records.copy()
        for j, lexicon in self.lexicons.items():
            rules["shape"][j] = _GIVEN
            records[:, j] = lexicon.between(records[:, j], cases[:, j], new.get(j, ()))
        return self.packed._replace(rules=rules), records

    def deltas(self, records: Array, cases: Array, new: NewWords | None = None) -> Array:
        """δ on every feature, between each record and the case in the same row."""
        if not self.lexicons:
            return _deltas(self.packed, records, cases)
        return _deltas(*self.toward(records, cases, new or {}), cases)

    def on(self, features: Sequence[int]) -> "Measures":
        lexicons = {at: self.lexicons[j] for at, j in enumerate(features) if j in self.lexicons}
        return Measures(self.packed._replace(rules=self.packed.rules[list(features)]), lexicons)


def pack(
    tables: Sequence[Array | None],
    stand_ins: Sequence[float],
    penalties: Sequence[float],
    curves: Mapping[int, Curve] | None = None,
    aggregate: int = MEAN,
) -> Packed:
    """Each feature's category table, where and at what cost its missing numbers count, or its
    curve over coordinates."""
    rules = np.zeros(len(tables), _RULE)
    rules["stand_in"], rules["penalty"] = stand_ins, penalties
    for j, curve in (curves or {}).items():
        rules["slope"][j] = 1 / max(curve.width, 1e-30)
        for name in ("shape", "start", "power", "side", "period"):
            rules[name][j] = getattr(curve, name)
    given = {j: table for j, table in enumerate(tables) if table is not None}
    return _with_tables(Packed(rules, np.zeros(0, np.float32), aggregate), given)


def _with_tables(packed: Packed, tables: Mapping[int, Array]) -> Packed:
    """A table [record's code, case's code] gains a last column of ones for the codes it lacks.

    After it come its envelope and each row's pivot, the nearest code. The envelope is the least
    distance from a code outwards, away from the pivot, and so bounds any range of codes.
    """
    rules, parts = packed.rules.copy(), [packed.tables]
    for j, table in tables.items():
        rules[["first", "rows", "size"]][j] = (sum(map(len, parts)), *table.shape)
        parts.append(_with_envelope(np.ascontiguousarray(table, np.float32)))
    return Packed(rules, np.concatenate(parts), packed.aggregate)


@kernel
def _with_envelope(table: Array) -> Array:
    rows, size = table.shape
    flat = np.ones(rows * (2 * size + 3), np.float32)
    for row in range(rows):
        exact, envelope, pivot = row * (size + 1), (rows + row) * (size + 1), 0
        for code in range(size):
            flat[exact + code] = table[row, code]
            pivot = code if table[row, code] < table[row, pivot] else pivot
        least = np.float32(1)
        for code in range(pivot):
            least = flat[envelope + code] = min(least, table[row, code])
        least = np.float32(1)
        for code in range(size - 1, pivot - 1, -1):
            least = flat[envelope + code] = min(least, table[row, code])
        flat[2 * rows * (size + 1) + row] = pivot
    return flat


@inlined
def formula(measures: Packed, feature: int, value: float, cases_have_gaps: bool) -> int:
    """Which formula a record's value needs."""
    if 0 <= value < measures.rules[feature].rows:
        return TABLE
    if measures.rules[feature].shape:
        return CURVED
    return GAPPY if cases_have_gaps or value == MISSING else PLAIN


@inlined
def delta(
    measures: Packed, feature: int, kind: int, value: float, low: Any, high: Any, is_box: bool
) -> Any:
    """δ from a value to a case (low = high), or its lower bound over a box from low to high."""
    if kind == PLAIN:
        return minimum(apart(value, _clamp(value, low, high, is_box)), 1)
    rule = measures.rules[feature]
    if kind == TABLE:
        row, step = int(value), rule.size + 1
        pivot = measures.tables[rule.first + 2 * rule.rows * step + row]
        column = minimum(_clamp(pivot, low, high, is_box), rule.size)
        return look_up(measures.tables, rule.first + (row + is_box * rule.rows) * step, column)
    if kind == CURVED:
        return _curved(rule, value, low, high, is_box)
    missing = value == MISSING
    position = rule.stand_in if missing else value
    to_number = apart(position, _clamp(position, low, high, is_box))
    to_number = minimum(plus(to_number, rule.penalty if missing else 0), 1)
    to_missing = 0 if missing else plus(apart(value, rule.stand_in), rule.penalty)
    return if_below(MISSING, low, to_number, minimum(to_number, to_missing))


@inlined
def _curved(rule: Any, value: float, low: Any, high: Any, is_box: bool) -> Any:
    """A missing number is like another missing one, and unlike all else."""
    if value == MISSING:
        return if_below(MISSING, low, 1, 0)
    near = _clamp(value, low, high, is_box)
    gap = times(minus(near, value), rule.side) if rule.side else apart(near, value)
    if rule.period:
        gap = minimum(gap, minus(rule.period, maximum(apart(value, low), apart(value, high))))
    x = times(minus(gap, rule.start), rule.slope)
    if rule.shape == RAMP:
        found = x
    elif rule.shape == STEP:
        # A gap that is at the threshold must stay so, however its ends were rounded.
        found = if_below(rule.start + (abs(value) + 2 * rule.start) * 2.0**-23, gap, 1, 0)
    elif rule.shape == POWER:
        found = minus(1, raised(maximum(minus(1, x), 0), rule.power))
    else:
        falling = exp(minimum(times(x, -1), 80))
        found = minus(1, falling) if rule.shape == DECAY else over(1, plus(falling, 1))
    return if_below(MISSING, high, minimum(maximum(found, 0), 1), 1)


@inlined
def _clamp(value: float, low: Any, high: Any, is_box: bool) -> Any:
    return minimum(maximum(value, low), high) if is_box else low


@inlined
def bent(aggregate: int, gap: Any) -> Any:
    """The Euclidean aggregate adds up 1 - similarity²."""
    return times(gap, minus(2, gap)) if aggregate == EUCLIDEAN else gap


@inlined
def pair_delta(measures: Packed, feature: int, value: float, other: float) -> float:
    """δ between two single values."""
    if measures.rules[feature].shape == _GIVEN:
        return value
    kind = formula(measures, feature, value, other == MISSING)
    return delta(measures, feature, kind, value, other, other, False)


@kernel
def _deltas(measures: Packed, records: Array, cases: Array) -> Array:
    result = np.empty(records.shape, np.float32)
    for row in range(len(records)):
        for j in range(records.shape[1]):
            result[row, j] = pair_delta(measures, j, records[row, j], cases[row, j])
    return result
