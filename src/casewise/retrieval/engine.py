"""Encoded cases with their weights, ready to search.

An engine never changes: each change gives a new one that shares the rest, so readers need no lock.
New cases go into a small second tree, and `merged` folds that into the first.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from casewise.compiling import Array, in_slices, kernel
from casewise.retrieval.index import (
    MIXED,
    UNIT,
    Boxes,
    fill_boxes,
    in_units,
)
from casewise.retrieval.search import NOBODY, Limits, Queries, search
from casewise.retrieval.sieve import Sieve, scan, sieve_of
from casewise.retrieval.terms import Weighted, terms
from casewise.retrieval.tiers import Cases, Tier, appended
from casewise.retrieval.tree import Tree, arranged, grow
from casewise.similarity.deltas import EUCLIDEAN, MAXIMUM, MINIMUM, Measures, Packed

Arrays = tuple[Array, ...]

_FEWEST_SCANNED, _PROBES = 2000, 8
_SCAN_SECONDS = 3e-11
"""For each coordinate. No scan is faster, so a tree that is needs no trial."""
_MOST_TABLE_CELLS = 1 << 22
_BEYOND_CACHE = 1_000_000
"""With more cases, a better order of the records is worth five times the sorting."""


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
                sieve = None if len(stretch) or tier is not self.tiers[0] else self._sieve(voters)
                self._search(tier, sieve, voters, measures, records, limits, keys[run])
        return keys

    def _search(
        self, tier: Tier, sieve: Sieve | None, voters: bool, measures: Packed, *rest: Any
    ) -> None:
        if sieve is None:
            search(tier.boxes, tier.scales, tier.presence(voters), self.weighted, measures, *rest)
        else:
            cases, least = self.weighted, self._least
            scan(sieve, tier.included(voters), self.cases.label, cases, least, measures, *rest)

    @cached_property
    def _least(self) -> Array:
        return self.weighted.units.min(axis=0)

    def _sieve(self, voters: bool) -> Sieve | None:
        tier = self.tiers[0]
        if not tier.choice:
            is_possible = (
                tier.tree.size >= _FEWEST_SCANNED and self.measures.packed.aggregate < MINIMUM
            )
            tier.choice.append(self._trial(tier, voters) if is_possible else None)
        return tier.choice[0]

    def _trial(self, tier: Tier, voters: bool) -> Sieve | None:
        probes = tier.cases.coordinates[:: tier.tree.size // _PROBES][:_PROBES].copy()
        measures, records = self.measures.toward_all(probes, {})
        queries, barred = Queries.of(records), np.full(_PROBES, MIXED, np.int32)
        labels, nothing = np.ones(self.label_count, np.bool_), np.zeros(0)
        limits = Limits(labels, barred, barred[:0], queries.scopes, queries.years, nothing)

        def seconds(sieve: Sieve | None) -> float:
            for count in (0, _PROBES):  # The first round only loads the kernel.
                start, keys = time.thread_time(), np.full((count, 8), NOBODY)
                self._search(tier, sieve, voters, measures, records[:count], limits, keys)
            return (time.thread_time() - start) / _PROBES

        if (by_tree := seconds(None)) < 2e-5 + _SCAN_SECONDS * tier.cases.coordinates.size:
            return None
        sieve = sieve_of(tier.cases.coordinates)
        return sieve if 1.3 * seconds(sieve) < by_tree else None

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
        records, weights = queries.coordinates, self.profiles[0]
        if self.settled > _BEYOND_CACHE:
            return arranged(records, self.measures.packed, weights)
        spread = np.clip(records[:: len(records) // 256 + 1], 0, 1).std(axis=0)
        worth = np.outer(weights * spread, 0.5 ** np.arange(8))
        return np.argsort(_signatures(records, *np.divmod(np.argsort(-worth.ravel())[:48], 8)))


@kernel
def _signatures(records: Array, features: Array, bits: Array) -> Array:
    """Some of the first eight bits of some features, strung together."""
    signatures = np.zeros(len(records), np.int64)
    for row in range(len(records)):
        for at, feature in enumerate(features):
            value = max(records[row, feature], np.float32(0))
            cell = int(value * 255.9) if value <= 1 else int(value) << 4
            signatures[row] = 2 * signatures[row] + (cell >> (7 - bits[at]) & 1)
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
