"""The kernels against plain oracles."""

from dataclasses import replace

import numpy as np
import pytest

from casewise.retrieval.engine import Engine, in_order
from casewise.retrieval.index import UNIT
from casewise.retrieval.novelty import Gauge, strangeness
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.sieve import sieve_of
from casewise.retrieval.terms import largest
from casewise.retrieval.tiers import Cases
from casewise.retrieval.vote import Ballots, Vote, tally
from casewise.similarity.deltas import MISSING, Measures, pack
from casewise.similarity.space import Axis, Space


class World:
    """Random cases with numbers, gaps, categories, a table, and weights of their own."""

    def __init__(self, seed, count, width=9):
        self.random = random = np.random.default_rng(seed)
        self.width = width
        table = random.random((5, 5))
        self.table = ((table + table.T) / 2 * (1 - np.eye(5))).astype(np.float32)
        self.stand_in, self.penalty = random.random(width), random.random(width) / 2
        self.measures = Measures(
            pack([self.table] + [None] * (width - 1), self.stand_in, self.penalty)
        )
        profiles = random.random((12, width)) ** 3 * (random.random((12, width)) < 0.8) + 1e-9
        self.profiles = profiles / profiles.sum(axis=1, keepdims=True)
        self.cases = self.more(count)

    def records(self, count):
        values = self.random.random((count, self.width)) * 1.4 - 0.2
        values[:, :2] = self.random.integers(0, 7, (count, 2))
        values[:, 2] = values[:, 2].round(1)
        values[:, 3:5][self.random.random((count, 2)) < 0.2] = MISSING
        return values.astype(np.float32)

    def more(self, count):
        label, profile = self.random.integers(0, 4, count), self.random.integers(0, 12, count)
        years = np.where(
            self.random.random(count) < 0.1, np.nan, self.random.uniform(2000, 2020, count)
        )
        return Cases.of(self.records(count), label, np.ones(count), profile, years)

    def oracle(self, engine, record, year=np.nan):
        cases = engine.cases.coordinates.astype(np.float64)
        here, there = record == MISSING, cases == MISSING
        gaps = np.abs(np.where(here, self.stand_in, record) - np.where(there, self.stand_in, cases))
        gaps = np.minimum(gaps + self.penalty * (here != there), 1)
        if record[0] < 5:
            gaps[:, 0] = np.append(self.table[int(record[0])], [1, 1])[cases[:, 0].astype(int)]
        weights = engine.profiles[engine.cases.profile]
        if len(engine.rates):
            weights = weights * (
                1 + engine.rates * np.nan_to_num(abs(year - engine.cases.year))[:, None]
            )
        return (gaps * weights).sum(axis=1) / weights.sum(axis=1)

    def check(self, engine, k=7, allowed=None, queries=None, **limits):
        queries = queries or Queries.of(self.records(40))._replace(years=self.more(40).year)
        keys = []
        for sieve in (sieve_of(engine.tiers[0].cases.coordinates), None):
            engine.tiers[0].choice[:] = [sieve]
            keys.append(engine.nearest(queries, k, **limits))
        np.testing.assert_array_equal(*keys)
        ids, distances = unpack(keys[0])
        for row, record in enumerate(queries.coordinates):
            truth = self.oracle(engine, record, queries.years[row])
            eligible = engine.cases.live & (True if allowed is None else allowed(row))
            best = np.sort(truth[eligible])[:k]
            found = ids[row][ids[row] >= 0]
            assert len(set(found)) == len(best) and eligible[found].all()
            np.testing.assert_allclose(truth[found], best, atol=1e-6)
            np.testing.assert_allclose(distances[row, : len(best)], best, atol=1e-6)
        assert (engine.terms(queries, ids[:, 0]).sum(axis=1) == distances[:, 0] * UNIT).all()

    def engine(self):
        return replace(Engine.of(self.measures, self.cases, self.profiles), label_count=4)


@pytest.mark.parametrize(("seed", "count"), list(enumerate([1, 5, 32, 33, 700, 5000])))
def test_search_equals_brute_force(seed, count):
    world = World(seed, count)
    world.check(world.engine())


@pytest.mark.parametrize("seed", range(3))
def test_new_weights_cases_and_retirements_need_no_new_tree(seed):
    world = World(seed, 2000)
    first = world.engine()
    engine = first.extended(world.more(1)).extended(world.more(90))
    engine = engine.changed(world.profiles[::-1].copy(), live=world.random.random(2091) < 0.5)
    assert engine.tiers[0].tree is first.tiers[0].tree
    for each in (first, engine, engine.merged()):
        world.check(each)


def test_filters_apply_inside_the_search():
    world = World(0, 3000)
    scope = world.random.integers(0, 4, 3000).astype(np.int32)
    engine, barred = world.engine().changed(scope=scope), world.random.integers(0, 4, 40)
    queries = Queries.of(world.records(40))._replace(scopes=barred[::-1, None].astype(np.int32))
    label, wanted = engine.cases.label, np.array([True, False, True, True])

    def allowed(row):
        return wanted[label] & (label != barred[row]) & np.isin(scope, [0, barred[39 - row]])

    world.check(engine, 7, allowed, queries, labels=wanted, barred=barred)


@pytest.mark.parametrize("seed", range(3))
def test_time_sensitive_weights_stay_exact(seed):
    world = World(seed, 3000)
    rates = world.random.random(9) * (world.random.random(9) < 0.5)
    world.check(replace(world.engine().extended(world.more(50)), rates=rates))


def test_ties_go_to_the_oldest_case_whatever_the_batch():
    world = World(0, 50)
    copies = Cases(*(np.concatenate([column] * 40) for column in world.cases))
    engine = Engine.of(world.measures, copies, world.profiles)
    queries = Queries.of(world.records(900))
    [keys] = in_order(engine, queries, lambda part: (engine.nearest(part, 3),))
    ids = unpack(keys)[0]
    assert (ids[:, 0] < 50).all() and (np.diff(ids) > 0).all()
    assert (keys[17] == engine.nearest(queries.take(np.array([17])), 3)[0]).all()


@pytest.mark.parametrize("seed", range(5))
def test_tally_follows_its_formula(seed):
    random = np.random.default_rng(seed)
    distance = np.sort(random.random((30, 6)) * (random.random((30, 6)) < 0.85), axis=1)
    ballots = Ballots(
        distance, random.integers(0, 4, (30, 6)).astype(np.int32), random.uniform(1, 9, (30, 6))
    )
    vote = Vote(6, 3.0, 0.02, 1.4, 0.05, 0.5, 2.0)
    for d, label, mass, shares in zip(*ballots, tally(ballots, vote, 4), strict=True):
        votes = np.bincount(label, np.sqrt(mass) * (d + 0.02) ** -3 * (d > 0), 4)
        soft = (votes / votes.sum() + 0.05 * (100 * (d[d > 0][0] + 0.02)) ** 0.5 / 4) ** 1.4
        blend = np.bincount(label, mass * (d == 0), 4) + 2 * soft / soft.sum()
        np.testing.assert_allclose(shares, blend / blend.sum(), rtol=1e-6)


def test_a_tied_vote_does_not_favour_the_lowest_label():
    ballots = Ballots(np.full((2, 2), 0.1), np.array([[1, 0], [0, 1]], np.int32), np.ones((2, 2)))
    assert tally(ballots, Vote(), 2).argmax(axis=1).tolist() == [1, 0]


def test_largest_picks_positive_amounts_in_order():
    amounts = np.random.default_rng(0).integers(-9, 4, (200, 8)).astype(np.int32)
    order = np.argsort(-amounts, axis=1, kind="stable")[:, :3]
    expected = np.where(np.take_along_axis(amounts, order, 1) > 0, order, -1)
    assert (largest(amounts, np.arange(8)) == expected).all()


def test_strangeness_follows_its_formula():
    world = World(0, 60)
    widest = np.array([1, 1] + [np.inf] * 7, np.float32)
    tops = np.array([5, np.inf] + [1] * 7, np.float32)
    gauge = Gauge(world.profiles[0].astype(np.float32), widest, np.zeros(9, np.float32), tops)
    records, cases = world.records(60), world.cases.coordinates
    one_gap = (records == MISSING) != (cases == MISSING)
    gaps = np.where(one_gap, 0.5, np.minimum(abs(records - cases), widest))
    strays = np.minimum(gaps, np.maximum(records - tops, -records)) * ~one_gap
    expected = gaps @ gauge.weights + strays.max(axis=1).clip(0) / 2
    found = strangeness(gauge, cases, records, np.arange(60)[:, None])[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_an_axis_interpolates_and_keeps_growing_outside():
    random = np.random.default_rng(0)
    knots, positions = np.sort(random.normal(size=20)), np.linspace(0, 1, 20) ** 2
    space = Space((Axis(knots, positions, 0.5, 0.2),))
    inside = random.uniform(knots[0], knots[-1], 500)
    np.testing.assert_allclose(
        space.encode(inside[None])[:, 0], np.interp(inside, knots, positions), atol=1e-6
    )
    outside = space.encode(np.array([[-np.inf, -1e9, -50, 50, 1e9, np.inf, np.nan]]))[:, 0]
    assert (
        (np.diff(outside[:-1]) > 0).all() and np.isfinite(outside).all() and outside[-1] == MISSING
    )
