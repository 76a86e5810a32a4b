"""A distance feature by feature: the terms w(case, j) · δ_j that a search adds up.

Weights may be sensitive to time (Wang and Wu): w′_j = w_j (1 + rate_j · |ΔT|), renormalised, where
ΔT is the years between the record and the case.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel
from casewise.retrieval.index import UNIT
from casewise.similarity.deltas import MINIMUM, Packed, bent, pair_delta


class Weighted(NamedTuple):
    """Cases by id, with their weights."""

    coordinates: Array
    profile: Array
    year: Array
    units: Array
    """[profile, feature]: weights in `UNIT`s."""
    rates: Array
    """[feature]: how fast its weight grows with a year's gap. Empty if none does."""
    exposure: Array
    """[profile]: Σ_j w_j · rate_j"""


@inlined
def weight(cases: Weighted, case: int, feature: int, year: float) -> np.float32:
    profile = cases.profile[case]
    gap = abs(year - cases.year[case]) if len(cases.rates) else 0.0
    if gap > 0:
        growth = (1 + cases.rates[feature] * gap) / (1 + cases.exposure[profile] * gap)
        # Rounding must not lift the sum of the weights above 1.
        return np.float32(cases.units[profile, feature] * growth * (1 - 2.0**-23))
    return cases.units[profile, feature]


@inlined
def term(
    cases: Weighted, measures: Packed, case: int, feature: int, value: float, year: float
) -> np.int32:
    gap = pair_delta(measures, feature, value, cases.coordinates[case, feature])
    if measures.aggregate >= MINIMUM:
        return np.int32(gap * np.float32(UNIT))
    return np.int32(bent(measures.aggregate, gap) * weight(cases, case, feature, year))


@kernel
def terms(cases: Weighted, measures: Packed, records: Array, years: Array, ids: Array) -> Array:
    """[record, feature] in `UNIT`s, to the case in the same row of `ids`. Zeros for id -1."""
    result = np.zeros(records.shape, np.int32)
    for row, case in enumerate(ids):
        for j in range(records.shape[1] if case >= 0 else 0):
            result[row, j] = term(cases, measures, case, j, records[row, j], years[row])
    return result


@kernel
def weights(cases: Weighted, case: int, year: float) -> Array:
    """[feature]: a case's weights in `UNIT`s, as a record of that year meets them."""
    result = np.empty(cases.units.shape[1])
    for j in range(len(result)):
        result[j] = weight(cases, case, j, year)
    return result


@kernel
def largest(amounts: Array, ranks: Array) -> Array:
    """Each row's three largest positive features, -1 where it has fewer. `ranks` breaks ties."""
    best = np.full((len(amounts), 3), -1, np.int64)
    for row in range(len(amounts)):
        first = second = third = 0.0
        for j in ranks:
            amount = amounts[row, j]
            if amount <= third:
                continue
            third, best[row, 2] = amount, j
            if third > second:
                second, third = third, second
                best[row, 1], best[row, 2] = j, best[row, 1]
            if second > first:
                first, second = second, first
                best[row, 0], best[row, 1] = j, best[row, 0]
    return best
