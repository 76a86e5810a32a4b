"""The shape of a box tree: which cases share a leaf, and which nodes share a parent.

Every node has up to `LANES` members, so one pass of SIMD arithmetic measures them all. The shape
decides only how fast a search is. Any shape gives exact results under any weights.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel
from casewise.similarity.deltas import MISSING, Packed, pair_delta
from casewise.similarity.lanes import LANES

_SAMPLE, _PACKED = 48, 32
_MOST_LABEL_SPLITS = 64


class Tree(NamedTuple):
    """Inner nodes come first, each before its members, and the root is node 0."""

    members: Array
    """[node, lane]: an inner node's child or a leaf's case, or -1."""
    order: Array
    """The features, heaviest first: the order in which a search reads them."""
    inner: int
    depth: int
    size: int
    """It is over the cases from 0 to this."""
    absent: Array
    """Those of them that it leaves out."""


def grow(coordinates: Array, labels: Array, live: Array, measures: Packed, weights: Array) -> Tree:
    """Keep labels apart, then halve the feature with the largest weighted spread at its mean."""
    ranks = np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1
    groups = ranks[labels] * (ranks.max(initial=0) < _MOST_LABEL_SPLITS)
    order = np.argsort(groups.astype(np.int8), kind="stable").astype(np.int32)
    order = order[live[order]]
    nodes = _divide(coordinates, groups, measures, weights.astype(np.float32), order)
    starts, stops, parents, lanes, depths = nodes.T
    is_leaf = stops - starts <= LANES
    numbers = np.empty(len(nodes), np.int32)
    numbers[np.argsort(is_leaf, kind="stable")] = np.arange(len(nodes))
    members = np.full((len(nodes), LANES), -1, np.int32)
    members[numbers[parents[1:]], lanes[1:]] = numbers[1:]
    leaves = np.flatnonzero(is_leaf)
    for lane in range(LANES):
        leaves = leaves[starts[leaves] + lane < stops[leaves]]
        members[numbers[leaves], lane] = order[starts[leaves] + lane]
    heaviest = np.argsort(-weights, kind="stable")
    inner, depth = int((~is_leaf).sum()), int(depths.max()) + 1
    return Tree(members, heaviest, inner, depth, len(labels), np.flatnonzero(~live))


def arranged(coordinates: Array, measures: Packed, weights: Array) -> Array:
    """The rows in the order of a tree's leaves."""
    order = np.arange(len(coordinates), dtype=np.int32)
    _divide(coordinates, np.zeros_like(order), measures, weights.astype(np.float32), order)
    return order


@kernel
def _divide(
    coordinates: Array, groups: Array, measures: Packed, weights: Array, order: Array
) -> Array:
    """Reorder `order` so each node is a run of it. Rows: start, stop, parent, lane, depth."""
    nodes = [(0, len(order), -1, 0, 0)]
    scratch = np.empty_like(order)
    edges = np.empty(LANES + 1, np.int64)
    node = 0
    while node < len(nodes):
        start, stop, _, _, depth = nodes[node]
        edges[0], edges[1], parts = start, stop, 1
        # A part that fits in one node of leaves is left whole, so that such nodes are well filled.
        enough = LANES * LANES if stop - start > LANES * LANES else LANES
        while parts < LANES:
            widest, priority = -1, 0
            for part in range(parts):
                size = edges[part + 1] - edges[part]
                mixed = (
                    size > 1 and groups[order[edges[part]]] != groups[order[edges[part + 1] - 1]]
                )
                if size > (LANES if mixed else enough) and size + mixed * len(order) > priority:
                    widest, priority = part, size + mixed * len(order)
            if widest < 0:
                break
            run = order[edges[widest] : edges[widest + 1]]
            cut = _split(coordinates, groups, measures, weights, run, scratch)
            for part in range(parts, widest, -1):
                edges[part + 1] = edges[part]
            edges[widest + 1] = edges[widest] + cut
            parts += 1
        if parts > 1:
            for part in range(parts):
                nodes.append((edges[part], edges[part + 1], node, part, depth + 1))
        node += 1
    result = np.empty((len(nodes), 5), np.int64)
    for node in range(len(nodes)):
        for field in range(5):
            result[node, field] = nodes[node][field]
    return result


@kernel
def _split(
    coordinates: Array,
    groups: Array,
    measures: Packed,
    weights: Array,
    run: Array,
    scratch: Array,
) -> int:
    """Put a run of cases into two sides, and return the size of the first."""
    count = len(run)
    if groups[run[0]] != groups[run[-1]]:
        middle = (groups[run[0]] + groups[run[-1]]) // 2
        cut = 0
        while groups[run[cut]] <= middle:
            cut += 1
        return cut

    half = count // 2
    step = max(1, half // _SAMPLE)
    spreads = np.zeros(len(weights), np.float32)
    for i in range(0, half, step):
        first, second = run[i], run[i + half]
        for j in range(len(weights)):
            spreads[j] += pair_delta(measures, j, coordinates[first, j], coordinates[second, j])
    feature = 0
    for j in range(len(weights)):
        if spreads[j] * weights[j] > spreads[feature] * weights[feature]:
            feature = j

    total, numbers, missing = 0.0, 0, 0
    for i in range(0, half, step):
        for case in (run[i], run[i + half]):
            value = coordinates[case, feature]
            missing += value == MISSING
            numbers += value != MISSING
            total += value if value != MISSING else 0.0
    pivot = MISSING if missing else total / numbers
    cut = 0
    for i in range(count):
        if coordinates[run[i], feature] <= pivot:
            run[cut] = run[i]
            cut += 1
        else:
            scratch[i - cut] = run[i]
    for i in range(cut, count):
        run[i] = scratch[i - cut]
    if not 0 < cut < count:
        return -(-half // LANES) * LANES
    leaves = -(-count // LANES)
    if leaves > _PACKED or -(-cut // LANES) - (-(count - cut) // LANES) == leaves:
        return cut
    # Move the cut just so far that it costs no further leaf.
    keys = np.empty(count, np.float32)
    for i in range(count):
        scratch[i], keys[i] = run[i], coordinates[run[i], feature]
    for i, at in enumerate(np.argsort(keys, kind="mergesort")):
        run[i] = scratch[at]
    down, spare = cut // LANES * LANES, leaves * LANES - count
    up = down + LANES - spare
    return up if down == 0 or (up - cut < cut - down and up < count) else down
