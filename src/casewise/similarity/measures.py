"""δ: how far apart a record and a case are on one feature, from 0 to 1.

Every value is one float32 coordinate. Numbers lie on an axis on which the training range is 0 to
1, and categories are whole-number codes, so min(|a - b|, 1) serves both. Two things refine that:
a table of distances between categories, and the cost of a missing number.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel
from casewise.similarity.lanes import apart, if_below, look_up, maximum, minimum, plus

MISSING = np.float32(-1e9)
"""The coordinate of a missing number."""

PLAIN, GAPPY, TABLE = 0, 1, 2
"""The formulas for δ. PLAIN is the fast one, and holds when no value is missing."""

_RULE = np.dtype(
    [("start", np.int64), ("size", np.int64), ("stand_in", np.float32), ("penalty", np.float32)]
)


class Measures(NamedTuple):
    """All features' measures, packed for kernels."""

    rules: Array
    tables: Array


def pack(
    tables: Sequence[Array | None], stand_ins: Sequence[float], penalties: Sequence[float]
) -> Measures:
    """Pack each feature's category table, and where and at what cost its missing numbers count.

    A table gains a last column of ones for the codes that it lacks. After it comes its envelope:
    for a code q, the least distance to any code from c outwards, which bounds a range of codes.
    """
    rules = np.zeros(len(tables), _RULE)
    rules["stand_in"], rules["penalty"] = stand_ins, penalties
    packed, start = [np.zeros(0)], 0
    for feature, table in enumerate(tables):
        if table is None:
            continue
        size = len(table)
        exact = np.hstack([table, np.ones((size, 1))])
        leftwards = np.minimum.accumulate(exact, axis=1)
        rightwards = np.minimum.accumulate(exact[:, ::-1], axis=1)[:, ::-1]
        envelope = np.where(np.tri(size, size + 1, dtype=bool), leftwards, rightwards)
        packed += [exact.ravel(), envelope.ravel()]
        rules["start"][feature], rules["size"][feature] = start, size
        start += 2 * exact.size
    return Measures(rules, np.concatenate(packed).astype(np.float32))


@inlined
def formula(measures: Measures, feature: int, value: float, cases_have_gaps: bool) -> int:
    """Which formula a record's value needs."""
    if 0 <= value < measures.rules[feature].size:
        return TABLE
    return GAPPY if cases_have_gaps or value == MISSING else PLAIN


@inlined
def delta(
    measures: Measures, feature: int, kind: int, value: float, low: Any, high: Any, is_box: bool
) -> Any:
    """δ from a value to a case (low = high), or its lower bound over a box from low to high."""
    if kind == PLAIN:
        return minimum(apart(value, _clamp(value, low, high, is_box)), 1)
    rule = measures.rules[feature]
    if kind == TABLE:
        row = int(value) + (rule.size if is_box else 0)
        column = minimum(_clamp(value, low, high, is_box), rule.size)
        return look_up(measures.tables, rule.start + row * (rule.size + 1), column)
    missing = value == MISSING
    position = rule.stand_in if missing else value
    to_number = apart(position, _clamp(position, low, high, is_box))
    to_number = minimum(plus(to_number, rule.penalty if missing else 0), 1)
    to_missing = 0 if missing else plus(apart(value, rule.stand_in), rule.penalty)
    return if_below(MISSING, low, to_number, minimum(to_number, to_missing))


@inlined
def _clamp(value: float, low: Any, high: Any, is_box: bool) -> Any:
    return minimum(maximum(value, low), high) if is_box else low


@inlined
def pair_delta(measures: Measures, feature: int, value: float, other: float) -> float:
    """δ between two single values."""
    kind = formula(measures, feature, value, other == MISSING)
    return delta(measures, feature, kind, value, other, other, False)


@kernel
def deltas(measures: Measures, records: Array, cases: Array) -> Array:
    """δ on every feature, between each record and the case in the same row."""
    result = np.empty(records.shape, np.float32)
    for row in range(len(records)):
        for j in range(records.shape[1]):
            result[row, j] = pair_delta(measures, j, records[row, j], cases[row, j])
    return result
