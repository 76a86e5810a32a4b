"""A tree filled in for searching: its boxes, its weights, and which of its cases count.

The three are separate so that new weights, a filter or a retired case leave the boxes alone.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel
from casewise.retrieval.tree import Tree
from casewise.similarity.lanes import LANES
from casewise.similarity.measures import MISSING

UNIT = 1 << 29
"""A distance of 1. Distances are sums of whole numbers, so no order of adding changes them."""

MIXED = -1
"""The label of a node whose cases have several."""


class Boxes(NamedTuple):
    """A tree's coordinates. Here and in `Scales`, features stand in the tree's `order`."""

    members: Array
    order: Array
    low: Array
    """[node, feature, lane]: a child's smallest coordinate or, in a leaf, the case's own."""
    high: Array
    """[inner node, feature, lane]"""
    gaps: Array
    """[feature]: whether any case lacks it."""
    depth: int


class Scales(NamedTuple):
    """Weights in `UNIT`s. Nodes whose cases all have one profile share one block."""

    blocks: Array
    """[block, feature, lane]: a case's weight, or the smallest among a child's cases."""
    block_of: Array


class Presence(NamedTuple):
    """[node, lane] facts about the cases that a search may return."""

    handicap: Array
    """0, or more than any distance where there is no such case."""
    first: Array
    """The smallest case id, which breaks ties."""
    label: Array


def _aligned(*shape: int) -> Array:
    """Zeros that start on a cache line, so no SIMD load straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + size].reshape(shape)


def fill_boxes(tree: Tree, coordinates: Array) -> Boxes:
    low = _aligned(len(tree.members), coordinates.shape[1], LANES)
    high = _aligned(tree.inner, coordinates.shape[1], LANES)
    _fill_boxes(tree.members, tree.order, coordinates, low, high)
    return Boxes(tree.members, tree.order, low, high, (low[0] == MISSING).any(axis=1), tree.depth)


@kernel
def _fill_boxes(members: Array, order: Array, coordinates: Array, low: Array, high: Array) -> None:
    for node in range(len(members) - 1, -1, -1):
        for lane in range(LANES):
            # Empty lanes repeat the first, so they never widen a box.
            member = members[node, lane if members[node, lane] >= 0 else 0]
            if member < 0:
                break
            if node >= len(high):
                for j in range(low.shape[1]):
                    low[node, j, lane] = coordinates[member, order[j]]
                continue
            tops = high if member < len(high) else low
            for j in range(low.shape[1]):
                least, most = low[member, j, 0], tops[member, j, 0]
                for other in range(LANES):
                    least = min(least, low[member, j, other])
                    most = max(most, tops[member, j, other])
                low[node, j, lane], high[node, j, lane] = least, most


def in_units(weights: Array) -> Array:
    """Weights as the search multiplies them: float32, in `UNIT`s, and never rounded up."""
    exact = weights * UNIT
    rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, np.float32(0)), rounded)


def fill_scales(tree: Tree, profiles: Array, profile_of: Array) -> Scales:
    """Lay out `profiles[profile_of[case]]`. Each profile's weights sum to 1."""
    if len(profiles) == 1:
        only = Scales(_aligned(1, profiles.shape[1], LANES), np.zeros(len(tree.members), np.int64))
        only.blocks[0] = in_units(profiles[0, tree.order])[:, None]
        return only
    everyone = np.ones(len(profile_of), np.bool_)
    lane_profiles = fill_presence(tree, profile_of, everyone, 0).label
    lane_profiles = np.where(tree.members < 0, lane_profiles[:, :1], lane_profiles)
    shared = (lane_profiles == lane_profiles[:, :1]).all(axis=1) & (lane_profiles[:, 0] != MIXED)
    kinds = np.where(shared, lane_profiles[:, 0], len(profiles) + np.arange(len(shared)))
    # One node stands for each block: of those that share it, the last, as children come last.
    _, from_end, block_of = np.unique(kinds[::-1], return_index=True, return_inverse=True)
    nodes = np.sort(len(kinds) - 1 - from_end)[::-1].copy()
    scales = Scales(_aligned(len(nodes), profiles.shape[1], LANES), block_of[::-1].copy())
    _fill_scales(tree.members, lane_profiles, in_units(profiles.take(tree.order, 1)), nodes, scales)
    return scales


@kernel
def _fill_scales(
    members: Array, lane_profiles: Array, profiles: Array, nodes: Array, scales: Scales
) -> None:
    blocks, block_of = scales
    for node in nodes:
        for lane in range(LANES):
            profile = lane_profiles[node, lane]
            child = members[node, lane if members[node, lane] >= 0 else 0]
            if child < 0:
                break
            for j in range(blocks.shape[1]):
                weight = np.float32(UNIT)
                if profile != MIXED:
                    weight = profiles[profile, j]
                else:
                    for other in range(LANES):
                        weight = min(weight, blocks[block_of[child], j, other])
                blocks[block_of[node], j, lane] = weight


def fill_presence(tree: Tree, labels: Array, included: Array, first_id: int) -> Presence:
    """Let searches return the `included` cases, numbered from `first_id`."""
    shape = tree.members.shape
    presence = Presence(
        np.full(shape, UNIT + 1, np.int32),
        np.zeros(shape, np.int32),
        np.full(shape, MIXED, np.int32),
    )
    _fill_presence(tree.members, tree.inner, labels.astype(np.int32), included, first_id, presence)
    return presence


@kernel
def _fill_presence(
    members: Array, inner: int, labels: Array, included: Array, first_id: int, presence: Presence
) -> None:
    handicap, first, label = presence
    for node in range(len(members) - 1, -1, -1):
        for lane in range(LANES):
            member = members[node, lane]
            if member < 0:
                break
            if node >= inner:
                if included[member]:
                    handicap[node, lane] = 0
                    first[node, lane], label[node, lane] = first_id + member, labels[member]
                continue
            for other in range(LANES):
                if handicap[member, other]:
                    continue
                if handicap[node, lane]:
                    handicap[node, lane] = 0
                    first[node, lane] = first[member, other]
                    label[node, lane] = label[member, other]
                first[node, lane] = min(first[node, lane], first[member, other])
                if label[node, lane] != label[member, other]:
                    label[node, lane] = MIXED
