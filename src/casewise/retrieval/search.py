"""The exact nearest-case search.

The distance from a record to a case is Σ_j w(case, j) · δ_j. A node is opened only if the least
distance that any case in its box could have would earn a place among the results.
"""

from typing import Any, NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel
from casewise.retrieval.index import MIXED, UNIT, Boxes, Presence, Scales
from casewise.similarity.lanes import LANES, add, lane_of, load, lowest, store, times, truncate
from casewise.similarity.measures import Measures, delta, formula

NOBODY = (UNIT << 32) | 0x7FFFFFFF
"""An empty place in the results. A result is one key: its distance, then its case id."""

_TAKEN = 0x7FFFFFFF


class Limits(NamedTuple):
    """Which cases each record may be given."""

    labels: Array
    """[label]: whether its cases are wanted."""
    barred: Array
    """[record]: one more label that is not wanted, or `MIXED`."""
    scopes: Array
    """[record, any]: the scopes that the record falls in. Scope 0 holds every record."""


def unpack(keys: Array) -> tuple[Array, Array]:
    """Case ids and distances. An empty place has id -1."""
    return np.where(keys == NOBODY, -1, keys & 0xFFFFFFFF), (keys >> 32) / UNIT


@kernel
def search(
    boxes: Boxes,
    scales: Scales,
    presence: Presence,
    scope_of: Array,
    measures: Measures,
    records: Array,
    limits: Limits,
    keys: Array,
) -> None:
    """Improve each record's sorted row of `keys` with the cases of one index."""
    frames = np.empty((boxes.depth, LANES), np.int32)
    path = np.empty(boxes.depth, np.int64)
    kinds = np.empty(records.shape[1], np.int8)
    record = np.empty(records.shape[1], np.float32)
    for row in range(len(records)):
        for j, feature in enumerate(boxes.order):
            record[j] = records[row, feature]
            kinds[j] = formula(measures, feature, record[j], boxes.gaps[j])
        _descend(
            boxes, scales, presence, scope_of, measures, record, limits, keys,
            row, kinds, frames, path,
        )  # fmt: skip


@inlined
def _descend(
    boxes: Boxes,
    scales: Scales,
    presence: Presence,
    scope_of: Array,
    measures: Measures,
    record: Array,
    limits: Limits,
    keys: Array,
    row: int,
    kinds: Array,
    frames: Array,
    path: Array,
) -> None:
    """Walk depth first, nearest member first. `frames` holds the unvisited members' distances."""
    inner, last = len(boxes.high), keys.shape[1] - 1
    depth, opening = -1, 0
    while True:
        worst = keys[row, last]
        if opening >= 0:
            depth += 1
            path[depth] = opening
            start, limit = load(presence.handicap, opening), worst >> 32
            if opening < inner:
                found = _measure(
                    boxes, scales, measures, record, kinds, opening, start, limit, True
                )
            else:
                found = _measure(
                    boxes, scales, measures, record, kinds, opening, start, limit, False
                )
            store(frames, depth, found)
            opening = -1
        distances = load(frames, depth)
        distance = lowest(distances)
        if distance > worst >> 32:
            depth -= 1
            if depth < 0:
                return
            continue
        node, lane = path[depth], lane_of(distances, distance)
        frames[depth, lane] = _TAKEN
        key = (np.int64(distance) << 32) | presence.first[node, lane]
        label = presence.label[node, lane]
        unwanted = label != MIXED and (label == limits.barred[row] or not limits.labels[label])
        if key >= worst or unwanted:
            continue
        member = boxes.members[node, lane]
        if node < inner:
            opening = member
        elif len(scope_of) == 0 or _in_scope(scope_of[member], limits.scopes[row]):
            place = last
            while place > 0 and keys[row, place - 1] > key:
                keys[row, place] = keys[row, place - 1]
                place -= 1
            keys[row, place] = key


@inlined
def _measure(
    boxes: Boxes,
    scales: Scales,
    measures: Measures,
    record: Array,
    kinds: Array,
    node: int,
    total: Any,
    limit: int,
    is_box: bool,
) -> Any:
    """Add the distances to a node's members to `total`, giving up once all pass `limit`."""
    width = len(record)
    cell, scale = node * width, scales.block_of[node] * width
    for j in range(width):
        low = load(boxes.low, cell + j)
        high = load(boxes.high, cell + j) if is_box else low
        gap = delta(measures, boxes.order[j], kinds[j], record[j], low, high, is_box)
        total = add(total, truncate(times(gap, load(scales.blocks, scale + j))))
        if j & 7 == 7 and lowest(total) > limit:
            break
    return total


@inlined
def _in_scope(scope: int, scopes: Array) -> bool:
    found = scope == 0
    for candidate in scopes:
        found |= candidate == scope
    return found
