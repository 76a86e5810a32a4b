"""Each weighting method against its paper, or an oracle."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from casewise.similarity.features import Feature
from casewise.similarity.space import Axis, plain_space
from casewise.weights import descent, experts, gain, genetic, library, methods, pull_push, rough
from casewise.weights.examples import Examples
from casewise.weights.profiles import Profiles, Weights
from casewise.weights.teacher import warped

NAN = np.nan


def examples_of(rows, labels):
    values = np.array(rows, np.float64).T
    features = tuple(Feature(f"f{j}") for j in range(len(values)))
    return Examples.of_rows(features, values, np.array(labels), np.ones(len(labels))).merged()


def noisy(count=400, seed=0):
    rows = np.random.default_rng(seed).random((count, 6))
    return examples_of(rows, (rows[:, 0] > 0.5).astype(int))


def equal(examples):
    return methods.get("equal")(
        examples, plain_space(examples.features, examples.values, examples.mass)
    )[0]


def test_rough_sets_reproduce_the_worked_example():
    rows = [(0, 0, 0, 5), (0.1, 0.9, 0.1, 5), (0.9, 0.1, 0.8, 5), (0.2, 0.5, 0.2, 5), (1, 1, 1, 5)]
    found = rough.reductions(examples_of(rows, [0, 0, 1, 1, 1]))[0]
    assert found.core.tolist() == [False, True, False, False]
    assert np.flatnonzero(found.reduct).tolist() in ([0, 1], [1, 2])
    np.testing.assert_allclose(found.unreduced, np.array([5, 8, 5, 0]) / 18)
    np.testing.assert_allclose(found.weights, found.reduct / 2)


@pytest.mark.parametrize(("seed", "width"), [(0, 5), (1, 9), (2, 70)])
def test_rough_sets_equal_the_plain_matrix(seed, width):
    random = np.random.default_rng(seed)
    rows, labels = random.integers(0, 6, (40, width)) ** 2, random.integers(0, 3, 40)
    rows, labels = np.vstack([rows, rows[:5]]), np.append(labels, labels[:5])
    pairs = [(a, b) for a, b in combinations(range(45), 2) if labels[a] != labels[b]]
    entries = np.array([1 - abs(rows[a] - rows[b]) / np.ptp(rows, axis=0) < 0.75 for a, b in pairs])
    entries = entries[entries.any(axis=1)]
    found = rough.reductions(examples_of(rows, labels))[0]
    assert (found.core == entries[entries.sum(axis=1) == 1].any(axis=0)).all()
    kept = entries & found.reduct
    assert kept.any(axis=1).all()
    assert (kept[kept.sum(axis=1) == 1].any(axis=0) == found.reduct).all(), "the reduct is minimal"
    np.testing.assert_allclose(found.weights, (kept / kept.sum(axis=1, keepdims=True)).mean(axis=0))


def test_sampled_rough_sets_find_a_rare_core_feature(monkeypatch):
    rows = np.random.default_rng(0).integers(0, 2, (900, 12)).astype(float)
    labels = rows[:, 0].astype(int)
    rows[:, 11] = 0
    rows[1], labels[1] = np.append(rows[0, :11], 1), 2
    exact = rough.reductions(examples_of(rows, labels))[0]
    monkeypatch.setattr(rough, "_MOST_PAIRS", 2000)
    sampled = rough.reductions(examples_of(rows, labels))[0]
    assert sampled.core[11] and (sampled.core == exact.core).all()
    np.testing.assert_allclose(sampled.unreduced, exact.unreduced, atol=0.01)


def test_closeness_reproduces_the_worked_example():
    column = np.array([[0.7022, 0.7731, 0.6703, 0.6919, 0.6408, 0.7996]]).T
    assert experts.closeness(column)[0] == pytest.approx(0.8568, abs=5e-5)
    column[0] = 0.7002
    assert experts.closeness(column)[0] == pytest.approx(0.8564, abs=5e-5)


def test_composite_damps_what_the_data_does_not_bear_out():
    weights, tau = experts.composite(np.array([[0.5, 0.5, 0], [0, 0, 1]]), np.array([0.8, 0.2, 0]))
    expected = np.array([s**2 / (s**2 + (1 - s) ** 2 + 1) for s in (0.625, 0.4, 0)])
    np.testing.assert_allclose(tau, expected)
    np.testing.assert_allclose(weights, [expected / expected.sum(), [0.8, 0.2, 0]])


def panel(scores, authority):
    names = tuple(map(str, range(len(scores))))
    scores = np.array(scores, np.float64)[:, None]
    return experts.Panel(names, np.array(authority), np.array([0]), np.array([-1]), scores)


def test_experts_are_combined_by_authority_and_none_has_a_veto():
    found = panel([[8, 0, 0, NAN, NAN], [2, 10, 0, 3, NAN]], [0.75, 0.25]).consensus[0]
    scored = [8**0.75 * 2**0.25, 0.1**0.75 * 10**0.25, 0, 3]
    np.testing.assert_allclose(found, [*scored, np.mean(scored)])


def test_a_dispute_damps_by_its_size():
    assert panel([[6, 2], [6, 2]], [0.5, 0.5]).weights[0] == pytest.approx([0.75, 0.25])
    disputed = panel([[4, 2], [4, 8]], [0.5, 0.5])
    assert disputed.dispute[0] == pytest.approx([0, 9 / 25])
    assert disputed.weights[0] == pytest.approx(np.array([25, 16]) / 41)


def plain_cuts(values, labels):
    def entropy(part):
        shares = np.unique(part, return_counts=True)[1] / len(part)
        return -(shares * np.log2(shares)).sum()

    places, n = np.flatnonzero(np.diff(values)) + 1, len(values)
    if not len(places):
        return []
    after = [(at * entropy(labels[:at]) + (n - at) * entropy(labels[at:])) / n for at in places]
    at = places[np.argmin(np.round(after, 11))]
    whole, left, right = (
        len(set(part)) * entropy(part) for part in (labels, labels[:at], labels[at:])
    )
    cost = np.log2(len(places)) + np.log2(3 ** len(set(labels)) - 2) - (whole - left - right)
    if entropy(labels) - min(after) <= cost / n:
        return []
    return [
        *plain_cuts(values[:at], labels[:at]),
        values[at],
        *plain_cuts(values[at:], labels[at:]),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_cuts_equal_the_plain_recursion(seed):
    random = np.random.default_rng(seed)
    values = np.sort(random.integers(0, 60, 300)).astype(float)
    labels = ((values + random.normal(0, 5, 300)) // 15 % 3).astype(np.int32)
    assert gain.cuts(values, labels, np.ones(300), 3).tolist() == plain_cuts(values, labels) != []


def test_the_gradient_equals_finite_differences():
    random = np.random.default_rng(0)
    label = random.integers(0, 3, (20, 6)).astype(np.int32)
    gaps, votes = random.random((20, 6, 4)).astype(np.float32), random.random((20, 6))
    pairs = descent.Pairs(gaps, label, votes, label == label[:, :1], random.random(20), 0.05)
    weights = random.random((3, 4)).astype(np.float32)
    slopes = descent.gradient(pairs, weights)[1]
    for place, slope in np.ndenumerate(slopes):
        step = np.zeros_like(weights)
        step[place] = 0.002
        up, down = (descent.gradient(pairs, weights + sign * step)[0] for sign in (1, -1))
        assert (up - down) / 0.004 == pytest.approx(slope, abs=0.02)


def test_an_axis_stretches_where_the_splits_fall():
    plain = Axis(np.arange(11.0), np.linspace(0, 1, 11), 0.5, 0.25)
    steps = np.diff(warped(plain, np.array([7]), np.array([1.0])).positions)
    assert steps.argmax() == 7 and steps.min() > 0 and steps.sum() == pytest.approx(1)


def test_genetic_search_finds_the_feature_and_repeats_by_seed():
    examples = noisy()
    runs = [genetic.adjust(examples, equal(examples), seed).profiles.overall for seed in (1, 1, 2)]
    assert (runs[0] == runs[1]).all() and (runs[0] != runs[2]).any()
    assert all(weights.argmax() == 0 and weights[0] > 0.4 for weights in runs)


def test_push_raises_the_feature_that_would_have_told_a_misleading_case_apart():
    examples = noisy()
    by_case = pull_push.adjust(examples, equal(examples)).profiles.by_case
    weights = np.array(list(by_case.values()))
    assert 0 < len(by_case) < 200 and weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert weights.mean(axis=0).argmax() == 0


def test_the_library_retrieves_and_then_corrects_itself():
    vectors = {
        "near": (0.30, 0.22, 0.24, 0.24),
        "far": (0.1, 0.2, 0.7, 0),
        "kin": (0.25, 0.2, 0.3, 0.25),
    }
    entries = [
        library.Entry(name, dict(zip("abcd", row, strict=True))) for name, row in vectors.items()
    ]
    plain, corrected = (
        library.suggest(entries, {"a": 0.3, "b": 0.2}, s, 0.01) for s in (False, True)
    )
    assert plain.entry.name == "near" and plain.similarity == pytest.approx((1 + np.exp(-0.02)) / 2)
    assert (corrected.entry.name, corrected.groups) == ("kin", {"b": ["far", "kin"]})
    assert library.suggest(entries, {"a": 0.3, "b": 0.25}, True, 0.01).entry.name == "near"


def test_the_specific_beats_the_general_and_manual_beats_learned():
    learned = Profiles(
        np.array([0.2, 0.2, 0.6]), {1: np.array([0.6, 0.3, 0.1])}, {7: np.array([0, 0.5, 0.5])}
    )
    plain = Weights(learned, Profiles.unset(3))
    assert [plain.of(*whose)[0] for whose in ((0,), (1,), (1, 7))] == [0.2, 0.6, 0]
    weights = Weights(learned, Profiles(np.array([0.5, NAN, NAN]), {1: np.array([NAN, 0.1, NAN])}))
    assert weights.of(0) == pytest.approx([0.5, 0.125, 0.375])
    assert weights.of(1, 7) == pytest.approx([0.5, 0.1, 0.4])


@pytest.mark.parametrize("count", [50, 9000])
@pytest.mark.parametrize("split", ["rows", "groups", "time"])
def test_validation_parts_neither_equal_rows_nor_groups(count, split):
    random = np.random.default_rng(0)
    rows = np.tile(random.random((count, 2)), (3, 1))
    examples = examples_of(rows, random.integers(0, 2, 3 * count))
    if split != "rows":
        examples = replace(examples, group=1 + examples.values[0] // 0.04, in_time=split == "time")
    masks = examples.held_out()
    assert len(masks) == (5 if count == 50 and split != "time" else 1)
    for mask in masks:
        assert not set(examples.values[0, mask]) & set(examples.values[0, ~mask])
        assert split == "rows" or not set(examples.group[mask]) & set(examples.group[~mask])
        assert split != "time" or examples.group[mask].min() > examples.group[~mask].max()
