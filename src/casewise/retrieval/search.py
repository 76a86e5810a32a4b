"""The exact nearest-case search.

The distance from a record to a case is Σ_j w(case, j) · δ_j. A node is opened only if the least
distance that any case in its box could have would earn a place among the results.
"""

from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel
from casewise.retrieval.index import MIXED, UNIT, Boxes, Presence, Scales
from casewise.retrieval.terms import Weighted, term
from casewise.similarity.deltas import (
    MAXIMUM,
    MEAN,
    MINIMUM,
    PLAIN,
    NewWords,
    Packed,
    bent,
    delta,
    formula,
    pair_delta,
)
from casewise.similarity.lanes import (
    LANES,
    add,
    extreme,
    first_bit,
    lane_of,
    load,
    lowest,
    store,
    times,
    truncate,
    unequal,
)

NOBODY = (UNIT << 32) | 0x7FFFFFFF
"""An empty place in the results. A result is one key: its distance, then its case id."""

_TAKEN = 0x7FFFFFFF


class Queries(NamedTuple):
    """Encoded records."""

    coordinates: Array
    scopes: Array
    """[record, any]: the scopes that the record falls in. Scope 0 holds every record."""
    years: Array
    identities: Array
    """A hash that a flow keeps in whatever context it is seen. 0 for other records."""
    words: NewWords = MappingProxyType({})

    @classmethod
    def of(cls, coordinates: Array) -> "Queries":
        count = len(coordinates)
        scopes, identities = np.zeros((count, 0), np.int32), np.zeros(count, np.uint64)
        return cls(coordinates, scopes, np.full(count, np.nan), identities)

    def take(self, rows: Array) -> "Queries":
        coordinates, scopes, years, identities = (column.take(rows, 0) for column in self[:4])
        return Queries(coordinates, scopes, years, identities, self.words)


class Limits(NamedTuple):
    """Which cases each record may be given."""

    labels: Array
    """[label]: whether its cases are wanted."""
    barred: Array
    """[record]: one more label that is not wanted, or `MIXED`."""
    scope_of: Array
    """[case], or empty if no case has a scope."""
    scopes: Array
    years: Array
    """These two are the records' own."""
    stretch: Array
    """[record]: the most that time can divide a distance by. Empty if it plays no part."""


def unpack(keys: Array) -> tuple[Array, Array]:
    """Case ids and distances. An empty place has id -1."""
    return np.where(keys == NOBODY, -1, keys & 0xFFFFFFFF), (keys >> 32) / UNIT


@kernel
def search(
    boxes: Boxes,
    scales: Scales,
    presence: Presence,
    cases: Weighted,
    measures: Packed,
    records: Array,
    limits: Limits,
    keys: Array,
) -> None:
    """Improve each record's sorted row of `keys` with the cases of one tree."""
    frames = np.empty((boxes.depth, LANES), np.int32)
    path = np.empty(boxes.depth, np.int64)
    kinds = np.empty(len(boxes.order), np.int8)
    record = np.empty(len(boxes.order), np.float32)
    # The values from which a node's constant is no distance away, so that it need not be read.
    idle = np.full(boxes.constants.shape[1], np.nan, np.float32)
    for row in range(len(keys)):
        for j, feature in enumerate(boxes.order):
            record[j] = records[row, feature]
            kinds[j] = formula(measures, feature, record[j], boxes.gaps[j])
            is_idle = kinds[j] == PLAIN or pair_delta(measures, feature, record[j], record[j]) == 0
            idle[j] = record[j] if is_idle and measures.aggregate != MAXIMUM else np.nan
        _descend(
            boxes, scales, presence, cases, measures, limits, keys,
            row, record, idle, kinds, frames, path,
        )  # fmt: skip


@inlined
def _descend(
    boxes: Boxes,
    scales: Scales,
    presence: Presence,
    cases: Weighted,
    measures: Packed,
    limits: Limits,
    keys: Array,
    row: int,
    record: Array,
    idle: Array,
    kinds: Array,
    frames: Array,
    path: Array,
) -> None:
    """Walk depth first, nearest member first. `frames` holds the unvisited members' distances."""
    inner, last = len(boxes.high), keys.shape[1] - 1
    depth, opening = -1, 0
    while True:
        reach = keys[row, last]
        if len(limits.stretch):
            stretched = ((reach >> 32) + len(record)) * limits.stretch[row]
            reach = (np.int64(min(stretched, UNIT)) << 32) | _TAKEN
        limit = reach >> 32
        if opening >= 0:
            depth += 1
            path[depth] = opening
            sums = load(presence.handicap, opening)
            if opening < inner:
                sums = _measure(
                    boxes, scales, measures, record, idle, kinds, opening, sums, limit, True
                )
            else:
                sums = _measure(
                    boxes, scales, measures, record, idle, kinds, opening, sums, limit, False
                )
            store(frames, depth, sums)
            opening = -1
        distances = load(frames, depth)
        distance = lowest(distances)
        if distance > limit:
            depth -= 1
            if depth < 0:
                return
            continue
        node, lane = path[depth], lane_of(distances, distance)
        frames[depth, lane] = _TAKEN
        case, label = presence.first[node, lane], presence.label[node, lane]
        key = (np.int64(distance) << 32) | case
        unwanted = label != MIXED and (label == limits.barred[row] or not limits.labels[label])
        if key >= reach or unwanted:
            continue
        if node < inner:
            opening = boxes.members[node, lane]
        elif len(limits.scope_of) == 0 or in_scope(limits.scope_of[case], limits.scopes[row]):
            if len(limits.stretch):
                key = np.int64(case)
                for j, feature in enumerate(boxes.order):
                    aged = term(cases, measures, case, feature, record[j], limits.years[row])
                    key += np.int64(aged) << 32
            take_place(keys, row, key)


@inlined
def take_place(keys: Array, row: int, key: Any) -> None:
    place = keys.shape[1] - 1
    while place > 0 and keys[row, place - 1] > key:
        keys[row, place] = keys[row, place - 1]
        place -= 1
    keys[row, place] = min(key, keys[row, place])


@inlined
def _measure(
    boxes: Boxes,
    scales: Scales,
    measures: Packed,
    record: Array,
    idle: Array,
    kinds: Array,
    node: int,
    total: Any,
    limit: int,
    is_box: bool,
) -> Any:
    """Join the distances to a node's members to `total`, giving up once all pass `limit`."""
    width, how, handicap = len(record), measures.aggregate, total
    cell, scale = node * width, scales.block_of[node] * width
    count, groups = 0, len(scales.used)
    for group in range(groups):
        telling = scales.used[group] & unequal(
            load(boxes.constants, node * groups + group), load(idle, group)
        )
        while telling:
            j, telling = group * LANES + first_bit(telling), telling & (telling - 1)
            low = load(boxes.low, cell + j)
            high = load(boxes.high, cell + j) if is_box else low
            gap = delta(measures, boxes.order[j], kinds[j], record[j], low, high, is_box)
            if how == MEAN:
                total = add(total, truncate(times(gap, load(scales.blocks, scale + j))))
            elif how < MINIMUM:
                total = add(total, truncate(times(bent(how, gap), load(scales.blocks, scale + j))))
            else:
                own = add(handicap, truncate(times(gap, UNIT)))
                total = extreme(total, own, how == MINIMUM or count == 0)
            count += 1
            if count & 7 == 0 and how != MAXIMUM and lowest(total) > limit:
                return total
    return total


@inlined
def in_scope(scope: int, scopes: Array) -> bool:
    found = scope == 0
    for candidate in scopes:
        found |= candidate == scope
    return found
