"""Encoded cases with their weights, ready to search.

An engine never changes: each change gives a new one that shares the rest, so readers need no lock.
New cases go into a small second tree, and `merged` folds that into the first.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from casewise.compiling import Array, kernel
from casewise.retrieval.index import (
    MIXED,
    Boxes,
    Presence,
    Scales,
    fill_boxes,
    fill_presence,
    fill_scales,
)
from casewise.retrieval.search import NOBODY, Limits, search
from casewise.retrieval.tree import Tree, grow
from casewise.similarity.measures import Measures

_ROOM = 4096


class Cases(NamedTuple):
    """One entry for each case, by id."""

    coordinates: Array
    label: Array
    mass: Array
    """The rows that it votes for. The first of equal cases votes for all, and the others have 0."""
    profile: Array
    scope: Array
    live: Array

    @classmethod
    def of(cls, coordinates: Array, label: Array, mass: Array, profile: Array) -> "Cases":
        count = len(label)
        return cls(
            coordinates,
            label.astype(np.int32),
            mass.astype(np.float64),
            profile.astype(np.int32),
            np.zeros(count, np.int32),
            np.ones(count, np.bool_),
        )


def with_room(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """An uninitialised array that can take more rows without being copied."""
    return np.empty((shape[0] + _ROOM + shape[0] // 16, *shape[1:]), dtype)[: shape[0]]


def _appended(array: Array, more: Array) -> Array:
    """Older engines see only their own first rows, so a shared buffer can grow in place."""
    total, buffer = len(array) + len(more), array.base
    if (
        not isinstance(buffer, np.ndarray)
        or buffer.shape[1:] != array.shape[1:]
        or len(buffer) < total
    ):
        buffer = with_room((total, *array.shape[1:]), array.dtype)
        buffer[: len(array)] = array
    buffer[len(array) : total] = more
    return buffer[:total]


@dataclass(frozen=True)
class Tier:
    """A tree over consecutive cases, and what is laid out on it when first needed."""

    tree: Tree
    first: int
    cases: Cases
    profiles: Array
    boxes: Boxes

    @classmethod
    def of(cls, cases: Cases, first: int, profiles: Array, tree: Tree) -> "Tier":
        return cls(tree, first, cases, profiles, fill_boxes(tree, cases.coordinates))

    @cached_property
    def scales(self) -> Scales:
        return fill_scales(self.tree, self.profiles, self.cases.profile)

    @cached_property
    def everyone(self) -> Presence:
        return fill_presence(self.tree, self.cases.label, self.cases.live, self.first)

    @cached_property
    def voters(self) -> Presence:
        voting = self.cases.live & (self.cases.mass > 0)
        return fill_presence(self.tree, self.cases.label, voting, self.first)

    @cached_property
    def scope_of(self) -> Array:
        return self.cases.scope if self.cases.scope.any() else self.cases.scope[:0]


def _slice(cases: Cases, start: int, stop: int | None = None) -> Cases:
    return Cases(*(column[start:stop] for column in cases))


@dataclass(frozen=True)
class Engine:
    measures: Measures
    cases: Cases
    profiles: Array
    """[profile, feature]: weights that sum to 1. Profile 0 is the global one."""
    label_count: int
    tiers: tuple[Tier, ...]

    @classmethod
    def of(
        cls, measures: Measures, cases: Cases, profiles: Array, tree: Tree | None = None
    ) -> Self:
        tree = tree or grow(cases.coordinates, cases.label, measures, profiles[0])
        tier = Tier.of(cases, 0, profiles, tree)
        return cls(measures, cases, profiles, int(cases.label.max()) + 1, (tier,))

    @property
    def settled(self) -> int:
        """The number of cases in the first tree."""
        return len(self.tiers[0].cases.label)

    def extended(self, more: Cases) -> Self:
        """Add cases. Only the newest engine may be extended, as they share their buffers."""
        cases = Cases(*map(_appended, self.cases, more))
        recent = _slice(cases, self.settled)
        tree = grow(recent.coordinates, recent.label, self.measures, self.profiles[0])
        tiers = (self.tiers[0], Tier.of(recent, self.settled, self.profiles, tree))
        labels = max(self.label_count, int(more.label.max()) + 1)
        return replace(self, cases=cases, label_count=labels, tiers=tiers)

    def merged(self) -> Self:
        return self.of(self.measures, self.cases, self.profiles)

    def changed(self, profiles: Array | None = None, **columns: Array) -> Self:
        """The same trees with other weights, or other `mass`, `profile` or `live` for each case."""
        cases = self.cases._replace(**columns)
        profiles = self.profiles if profiles is None else profiles
        tiers = tuple(
            replace(
                tier,
                cases=_slice(cases, tier.first, tier.first + len(tier.cases.label)),
                profiles=profiles,
            )
            for tier in self.tiers
        )
        return replace(self, cases=cases, profiles=profiles, tiers=tiers)

    def nearest(
        self,
        records: Array,
        k: int,
        *,
        voters: bool = True,
        labels: Array | None = None,
        barred: Array | None = None,
        scopes: Array | None = None,
    ) -> Array:
        """[record, k] result keys, nearest first. See `Limits` for the filters."""
        count = len(records)
        limits = Limits(
            np.ones(self.label_count, np.bool_) if labels is None else labels,
            np.full(count, MIXED, np.int32) if barred is None else barred.astype(np.int32),
            np.zeros((count, 0), np.int32) if scopes is None else scopes,
        )
        keys = np.full((count, k), NOBODY)
        for tier in self.tiers:
            presence = tier.voters if voters else tier.everyone
            search(
                tier.boxes,
                tier.scales,
                presence,
                tier.scope_of,
                self.measures,
                records,
                limits,
                keys,
            )
        return keys

    def visiting_order(self, records: Array) -> Array:
        """An order in which like records follow one another, and so find their leaves in cache."""
        return np.argsort(_signatures(records, self.tiers[0].tree.order))


@kernel
def _signatures(records: Array, order: Array) -> Array:
    """The heaviest features' first bits, then their second bits, and so on."""
    signatures = np.zeros(len(records), np.int64)
    heaviest = order[:15]
    for row in range(len(records)):
        signature = 0
        for rank, feature in enumerate(heaviest):
            value = max(records[row, feature], np.float32(0))
            cell = int(value * 15.99) if value <= 1 else int(value) & 15
            for bit in range(4):
                signature |= (cell >> bit & 1) << (15 * bit + 14 - rank)
        signatures[row] = signature
    return signatures
