"""Encoded cases with their weights, ready to search.

An engine never changes: each change gives a new one that shares the rest, so readers need no lock.
New cases go into a small second tree, and `merged` folds that into the first.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from casewise.compiling import Array, in_slices, kernel
from casewise.retrieval.index import (
    MIXED,
    UNIT,
    Boxes,
    Presence,
    Scales,
    Sharing,
    fill_boxes,
    fill_presence,
    fill_scales,
    in_units,
    share_blocks,
)
from casewise.retrieval.search import NOBODY, Limits, Queries, search
from casewise.retrieval.terms import Weighted, terms
from casewise.retrieval.tree import Tree, grow
from casewise.similarity.deltas import EUCLIDEAN, MAXIMUM, MINIMUM, Measures

Arrays = tuple[Array, ...]

_ROOM = 4096
_MOST_TABLE_CELLS = 1 << 22


class Cases(NamedTuple):
    """One entry for each case, by id."""

    coordinates: Array
    label: Array
    mass: Array
    """The rows that it votes for. The first of equal cases votes for all, and the others have 0."""
    profile: Array
    year: Array
    scope: Array
    live: Array
    isolation: Array
    """Added to the strangeness of any record beside it."""

    @classmethod
    def of(
        cls, coordinates: Array, label: Array, mass: Array, profile: Array, year: Array
    ) -> "Cases":
        count = len(label)
        return cls(
            coordinates,
            label.astype(np.int32),
            mass.astype(np.float64),
            profile.astype(np.int32),
            year.astype(np.float64),
            np.zeros(count, np.int32),
            np.ones(count, np.bool_),
            np.zeros(count, np.float32),
        )

    def run(self, start: int, stop: int | None = None) -> "Cases":
        return Cases(*(column[start:stop] for column in self))


def with_room(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """An uninitialised array that can take more rows without being copied."""
    return np.empty((shape[0] + _ROOM + shape[0] // 16, *shape[1:]), dtype)[: shape[0]]


def appended(array: Array, more: Array) -> Array:
    """Older engines see only their own first rows, so a shared buffer can grow in place."""
    total, buffer = len(array) + len(more), array.base
    fits = isinstance(buffer, np.ndarray) and buffer.shape[1:] == array.shape[1:]
    if buffer is None or not fits or len(buffer) < total:
        buffer = with_room((total, *array.shape[1:]), array.dtype).base
        assert buffer is not None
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

    def changed(self, cases: Cases, profiles: Array, columns: Collection[str]) -> "Tier":
        """What does not depend on the changed `columns` is kept."""
        own = cases.run(self.first, self.first + self.tree.size)
        tier = replace(self, cases=own, profiles=profiles)
        if "profile" not in columns:
            vars(tier)["sharing"] = self.sharing
        if "scope" not in columns:
            vars(tier)["has_scopes"] = self.has_scopes
        if not {"live", "mass", "label"} & set(columns):
            vars(tier)["_presences"] = self._presences
        return tier

    @cached_property
    def sharing(self) -> Sharing:
        return share_blocks(self.tree, self.cases.profile)

    @cached_property
    def scales(self) -> Scales:
        return fill_scales(self.tree, self.sharing, self.profiles)

    @cached_property
    def _presences(self) -> dict[bool, Presence]:
        return {}

    def presence(self, voters: bool) -> Presence:
        if voters not in self._presences:
            cases = self.cases
            included = cases.live & (cases.mass > 0) if voters else cases.live
            self._presences[voters] = fill_presence(self.tree, cases.label, included, self.first)
        return self._presences[voters]

    @cached_property
    def has_scopes(self) -> bool:
        return bool(self.cases.scope.any())

    @cached_property
    def years(self) -> tuple[float, float]:
        return np.fmin.reduce(self.cases.year), np.fmax.reduce(self.cases.year)


@dataclass(frozen=True)
class Engine:
    measures: Measures
    cases: Cases
    profiles: Array
    """[profile, feature]: weights that sum to 1. Profile 0 is the global one."""
    label_count: int
    tiers: tuple[Tier, ...]
    rates: Array = field(default_factory=lambda: np.zeros(0))
    """See `Weighted`."""

    @classmethod
    def of(
        cls,
        measures: Measures,
        cases: Cases,
        profiles: Array,
        tree: Tree | None = None,
        boxes: Boxes | None = None,
    ) -> Self:
        """The `tree`, if there is one already, may cover just the first cases."""
        if tree is None or cases.live[tree.absent].any():
            tree = grow(cases.coordinates, cases.label, cases.live, measures.packed, profiles[0])
            boxes = None
        own = cases.run(0, tree.size)
        tier = Tier(tree, 0, own, profiles, boxes or fill_boxes(tree, own.coordinates))
        labels = int(cases.label.max(initial=0)) + 1
        return cls(measures, cases, profiles, labels, (tier,))._with_recent()

    @property
    def settled(self) -> int:
        """The number of cases in the first tree."""
        return len(self.tiers[0].cases.label)

    @cached_property
    def weighted(self) -> Weighted:
        cases, profiles = self.cases, self.profiles
        exposure = (profiles * self.rates).sum(axis=1) if len(self.rates) else self.rates
        units = in_units(profiles)
        return Weighted(cases.coordinates, cases.profile, cases.year, units, self.rates, exposure)

    def extended(self, more: Cases) -> Self:
        """Add cases. Only the newest engine may be extended, as they share their buffers."""
        cases = Cases(*map(appended, self.cases, more))
        labels = max(self.label_count, int(more.label.max()) + 1)
        return replace(self, cases=cases, label_count=labels)._with_recent()

    def _with_recent(self) -> Self:
        recent = self.cases.run(self.settled)
        if not len(recent.label):
            return self
        everyone, measures = np.ones_like(recent.live), self.measures.packed
        tree = grow(recent.coordinates, recent.label, everyone, measures, self.profiles[0])
        tier = Tier.of(recent, self.settled, self.profiles, tree)
        return replace(self, tiers=(self.tiers[0], tier))

    def merged(self) -> Self:
        merged = self.of(self.measures, self.cases, self.profiles)
        return replace(merged, label_count=self.label_count, rates=self.rates)

    def changed(self, profiles: Array | None = None, **columns: Array) -> Self:
        """The same trees with other weights, or other `mass`, `profile` or `live` for each case.

        A case that the first tree left out is not brought back by this.
        """
        cases = self.cases._replace(**columns)
        profiles = self.profiles if profiles is None else profiles
        tiers = [tier.changed(cases, profiles, columns) for tier in self.tiers]
        return replace(self, cases=cases, profiles=profiles, tiers=tuple(tiers))

    def nearest(
        self,
        queries: Queries,
        k: int,
        *,
        voters: bool = True,
        labels: Array | None = None,
        barred: Array | None = None,
    ) -> Array:
        """[record, k] result keys, nearest first. See `Limits` for the filters."""
        count = len(queries.years)
        labels = np.ones(self.label_count, np.bool_) if labels is None else labels
        barred = np.full(count, MIXED, np.int32) if barred is None else barred.astype(np.int32)
        keys = np.full((count, k), NOBODY)
        words = sum(len(lexicon.words) for lexicon in self.measures.lexicons.values())
        step = max(1, _MOST_TABLE_CELLS // words if words else count)
        for run in (slice(start, start + step) for start in range(0, count, step)):
            measures, records = self.measures.toward_all(queries.coordinates[run], queries.words)
            scopes, years = queries.scopes[run], queries.years[run]
            for tier in self.tiers:
                scope_of = self.cases.scope[: None if tier.has_scopes else 0]
                stretch = self._stretch(tier, years)
                limits = Limits(labels, barred[run], scope_of, scopes, years, stretch)
                index = (tier.boxes, tier.scales, tier.presence(voters))
                search(*index, self.weighted, measures, records, limits, keys[run])
        return keys

    def _stretch(self, tier: Tier, years: Array) -> Array:
        if not len(self.rates) or self.measures.packed.aggregate >= MINIMUM:
            return self.rates[:0]
        earliest, latest = tier.years
        gap = np.nan_to_num(np.maximum(years - earliest, latest - years))
        return (1 + self.weighted.exposure.max() * gap) * (1 + 1e-5)

    def terms(self, queries: Queries, ids: Array) -> Array:
        """[record, feature]: the parts, in `UNIT`s, of each record's distance to one case."""
        measures, records = self.measures.packed, queries.coordinates
        if self.measures.lexicons:
            cases = self.cases.coordinates[ids]
            measures, records = self.measures.toward(records, cases, queries.words)
        return terms(self.weighted, measures, records, queries.years, ids)

    def distances(self, parts: Array) -> Array:
        """What the search makes of each row of `terms`."""
        if (aggregate := self.measures.packed.aggregate) < MINIMUM:
            return parts.sum(axis=1, dtype=np.int32) / UNIT
        parts = parts[:, self.profiles.any(axis=0)]
        return (parts.min(axis=1) if aggregate == MAXIMUM else parts.max(axis=1)) / UNIT

    def similarity(self, distances: Array) -> Array:
        is_squared = self.measures.packed.aggregate == EUCLIDEAN
        return np.sqrt(1 - distances) if is_squared else 1 - distances

    def similarities(self, queries: Queries, ids: Array) -> Array:
        """[record, feature]: 1 - δ, to the case in the same row of `ids`."""
        cases = self.cases.coordinates[ids]
        return 1 - self.measures.deltas(queries.coordinates, cases, queries.words).astype(float)

    def visiting_order(self, queries: Queries) -> Array:
        """An order in which like records follow one another, and so find their leaves in cache."""
        return np.argsort(_signatures(queries.coordinates, self.tiers[0].tree.order))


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


def in_order(
    engine: Engine, queries: Queries, work: Callable[..., Arrays], *along: Array
) -> Arrays:
    """Run `work` on all threads, like records together, and give its arrays in the given order.

    It gets some of the queries, and the same rows of each array `along`.
    """
    count = len(queries.years)
    if count <= 256:
        return work(queries, *along)
    order = engine.visiting_order(queries)
    most = max(
        16, min(2048, (1 << 21) // max(len(engine.profiles[0]), min(engine.label_count, 10_000)))
    )

    def on(run: slice) -> Arrays:
        return work(queries.take(order[run]), *(array[order[run]] for array in along))

    parts = in_slices(on, count, most)
    back = np.empty_like(order)
    back[order] = np.arange(count)
    return tuple(np.concatenate(column).take(back, 0) for column in zip(*parts, strict=True))
