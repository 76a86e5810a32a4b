"""An exact scan, for cases so evenly spread that a tree rules few of them out.

Each coordinate is kept as one of 16 cells. A record's least distance to each cell makes a small
table, the tables' entries add up to a bound for 32 cases at a time, and only the cases whose bound
could earn a place are measured.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel
from casewise.retrieval.index import UNIT
from casewise.retrieval.search import Limits, in_scope, take_place
from casewise.retrieval.terms import Weighted, term
from casewise.similarity.deltas import MISSING, Packed, bent, delta, formula
from casewise.similarity.lanes import (
    CELLS,
    LANES,
    load,
    lowest,
    store,
    sum_of_entries,
    times,
    truncate,
)

_SAMPLE = 2048


class Sieve(NamedTuple):
    cells: Array
    """[block of cases, feature, lane]"""
    low: Array
    high: Array
    """[feature, cell]: the extremes among its cases, padded to `LANES`."""


def sieve_of(coordinates: Array) -> Sieve:
    count, width = coordinates.shape
    edges = np.full((width, CELLS), np.inf, np.float32)
    for j, sample in enumerate(np.sort(coordinates[:: max(1, count // _SAMPLE)].T)):
        if len(tops := np.unique(sample)) > CELLS:
            tops = np.unique(sample[np.arange(1, CELLS + 1) * len(sample) // CELLS - 1])
        edges[j, : len(tops) - 1] = tops[:-1]
    low, high = (np.full((width, LANES), end, np.float32) for end in (1e30, -1e30))
    sieve = Sieve(np.zeros((-(-count // LANES), width, LANES), np.uint8), low, high)
    _fill(sieve, coordinates, edges)
    is_empty = low > high
    low[is_empty] = high[is_empty] = 0
    return sieve


@kernel
def _fill(sieve: Sieve, coordinates: Array, edges: Array) -> None:
    for case in range(len(coordinates)):
        for j in range(coordinates.shape[1]):
            value, cell = coordinates[case, j], 0
            for edge in range(CELLS):
                cell += value > edges[j, edge]
            sieve.cells[case // LANES, j, case % LANES] = cell
            sieve.low[j, cell] = min(sieve.low[j, cell], value)
            sieve.high[j, cell] = max(sieve.high[j, cell], value)


@kernel
def scan(
    sieve: Sieve,
    included: Array,
    label: Array,
    cases: Weighted,
    least: Array,
    measures: Packed,
    records: Array,
    limits: Limits,
    keys: Array,
) -> None:
    """Like `search`, over the first cases. `least` is each feature's smallest weight."""
    used: Array = np.flatnonzero(least)
    width = records.shape[1]
    step = int(max(least.max() / 255, UNIT / 32767)) + 1
    tables, lanes = np.empty((len(used), CELLS), np.uint8), np.empty(LANES, np.int32)
    for row, record in enumerate(records):
        for at, j in enumerate(used):
            kind = formula(measures, j, record[j], sieve.low[j, 0] == MISSING)
            gap = delta(measures, j, kind, record[j], load(sieve.low, j), load(sieve.high, j), True)
            store(lanes, 0, truncate(times(bent(measures.aggregate, gap), least[j])))
            for cell in range(CELLS):
                tables[at, cell] = lanes[cell] // step
        limit = (keys[row, -1] >> 32) // step
        for block in range(len(sieve.cells)):
            bounds = sum_of_entries(tables, sieve.cells, block * width, used)
            if lowest(bounds) > limit:
                continue
            store(lanes, 0, bounds)
            for case in range(block * LANES, min((block + 1) * LANES, len(included))):
                if lanes[case % LANES] > limit or not included[case]:
                    continue
                if label[case] == limits.barred[row] or not limits.labels[label[case]]:
                    continue
                if len(limits.scope_of) and not in_scope(limits.scope_of[case], limits.scopes[row]):
                    continue
                key = np.int64(case)
                for j in range(width):
                    key += np.int64(term(cases, measures, case, j, record[j], np.nan)) << 32
                take_place(keys, row, key)
                limit = (keys[row, -1] >> 32) // step
