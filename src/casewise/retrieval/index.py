"""A tree filled in for searching: its boxes, its weights, and which of its cases count.

The three are separate so that new weights, a filter or a retired case leave the boxes alone.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel
from casewise.retrieval.tree import Tree
from casewise.similarity.deltas import MISSING
from casewise.similarity.lanes import LANES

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
    constants: Array
    """[node, feature], padded to whole lanes: the value that all its cases share, or NaN."""
    gaps: Array
    """[feature]: whether any case lacks it."""
    depth: int


class Scales(NamedTuple):
    """Weights in `UNIT`s. Nodes whose cases all have one profile share one block."""

    blocks: Array
    """[block, feature, lane]: a case's weight, or the smallest among a child's cases."""
    block_of: Array
    used: Array
    """A bit for each feature that has any weight, `LANES` to a number."""


class Sharing(NamedTuple):
    """Which nodes share a block of weights, whatever the weights are."""

    block_of: Array
    nodes: Array
    """One node for each block, children before their parents."""
    profiles: Array
    """[one of `nodes`, lane], or `MIXED`."""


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
    constants = _aligned(len(tree.members), -(-coordinates.shape[1] // LANES) * LANES)
    _fill_boxes(tree.members, tree.order, coordinates, low, high, constants)
    gaps = (low[0] == MISSING).any(axis=1)
    return Boxes(tree.members, tree.order, low, high, constants, gaps, tree.depth)


@kernel
def _fill_boxes(
    members: Array, order: Array, coordinates: Array, low: Array, high: Array, constants: Array
) -> None:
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
        tops = high if node < len(high) else low
        for j in range(low.shape[1]):
            value, is_shared = low[node, j, 0], True
            for lane in range(LANES):
                is_shared &= (low[node, j, lane] == value) & (tops[node, j, lane] == value)
            constants[node, j] = value if is_shared else np.nan


def in_units(weights: Array) -> Array:
    """Weights as the search multiplies them: float32, in `UNIT`s, and never rounded up."""
    exact = weights * UNIT
    rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, np.float32(0)), rounded)


def share_blocks(tree: Tree, profile_of: Array) -> Sharing:
    if not profile_of.any():
        blocks, root = np.zeros(len(tree.members), np.int64), np.zeros(1, np.int64)
        return Sharing(blocks, root, np.zeros((1, LANES), np.int32))
    lane_profiles, shared = _lane_profiles(tree.members, tree.inner, profile_of)
    kinds = np.where(shared != MIXED, shared, profile_of.max() + 1 + np.arange(len(shared)))
    # One node stands for each block: of those that share it, the last, as children come last.
    _, from_end, block_of = np.unique(kinds[::-1], return_index=True, return_inverse=True)
    nodes = np.sort(len(kinds) - 1 - from_end)[::-1].copy()
    return Sharing(block_of[::-1].copy(), nodes, lane_profiles[nodes])


@kernel
def _lane_profiles(members: Array, inner: int, profile_of: Array) -> tuple[Array, Array]:
    """The one profile under each lane and each node, or `MIXED`. Empty lanes repeat the first."""
    lanes, shared = np.zeros(members.shape, np.int32), np.zeros(len(members), np.int32)
    for node in range(len(members) - 1, -1, -1):
        for lane in range(LANES if members[node, 0] >= 0 else 0):
            member = members[node, lane if members[node, lane] >= 0 else 0]
            lanes[node, lane] = profile = shared[member] if node < inner else profile_of[member]
            shared[node] = profile if lane == 0 or profile == shared[node] else MIXED
    return lanes, shared


def fill_scales(tree: Tree, sharing: Sharing, profiles: Array) -> Scales:
    """Each profile's weights sum to 1."""
    units = in_units(profiles.take(tree.order, 1))
    blocks = _aligned(len(sharing.nodes), profiles.shape[1], LANES)
    _fill_scales(tree.members, sharing, units, blocks)
    used = np.flatnonzero(units.any(axis=0))
    bits = np.bincount(used // LANES, 1 << used % LANES, -(-units.shape[1] // LANES))
    return Scales(blocks, sharing.block_of, bits.astype(np.int64))


@kernel
def _fill_scales(members: Array, sharing: Sharing, profiles: Array, blocks: Array) -> None:
    block_of = sharing.block_of
    for at, node in enumerate(sharing.nodes):
        for lane in range(LANES):
            profile = sharing.profiles[at, lane]
            child = members[node, lane if members[node, lane] >= 0 else 0]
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
