"""Dendritic cells."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from casewise.immune import DCA, SIDCA, DeterministicDCA, cells
from casewise.immune.streams import Presentations

KINDS = [DCA, DeterministicDCA, SIDCA]


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def traffic(seed, count=1200):
    """Hosts 0 to 4 are bad, though a single row says so only faintly."""
    random = np.random.default_rng(seed)
    host = random.integers(0, 10, count)
    noise = random.normal(size=(count, 3)) + 1.2 * (host < 5)[:, None]
    return pl.DataFrame(noise, list("abc")).with_columns(host=host), np.where(
        host < 5, "bad", "normal"
    )


@pytest.mark.parametrize("is_broadcast", [False, True])
def test_cells_equal_a_plain_simulation(is_broadcast):
    random = np.random.default_rng(0)
    lifespans, antigens = random.uniform(1, 4, 6), random.integers(0, 9, 300)
    csm, context = random.random(300), random.normal(size=300)
    held, sums, shown = [[] for _ in range(6)], np.zeros((6, 2)), [[] for _ in range(9)]
    for row in range(300):
        for cell in [row % 6] if is_broadcast else range(6):
            held[cell].append(antigens[row])
        sums += csm[row], context[row]
        for cell in np.flatnonzero((sums[:, 0] >= lifespans) | (row == 299)):
            for antigen in held[cell]:
                shown[antigen].append(sums[cell, 1])
            held[cell], sums[cell] = [], 0
    found = Presentations(lifespans, 6, is_broadcast, random)
    for rows in np.array_split(np.arange(300), 7):
        found.add(antigens[rows], csm[rows], context[rows])
    expected = [[np.mean(np.array(each) > 0) for each in shown], list(map(np.mean, shown))]
    np.testing.assert_allclose(found.scores(), expected)


def test_outputs_follow_the_weight_matrix():
    csm, context = cells.outputs(np.array([[1.0, 2, 3]]), np.array(cells.WEIGHTS), inflammation=1)
    assert (csm[0], context[0]) == pytest.approx((2 * 10 / 5, 2 * (-5 / 6 - 3)))


def test_a_lone_cell_keeps_only_its_mature_lives():
    state = np.zeros((2, 3))
    cells.mature_alone(
        state, np.array([0, 1, 0, 0, 0, 0]), np.ones(6), np.array([1, 7, 2, -9, 1, 4.0]), 2
    )
    assert state.tolist() == [[1, 4, 3], [1, 7, 0]]


@pytest.mark.parametrize("kind", KINDS)
def test_an_antigen_that_recurs_is_judged_better_than_its_rows(kind):
    (rows, labels), (new, truth) = traffic(0), traffic(1)
    alone = kind().fit(rows.drop("host"), labels).score(new.drop("host"), truth)
    assert 0.65 < alone < 0.9 <= kind(antigen="host").fit(rows, labels).score(new, truth)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_equals_one_batch(kind):
    rows, labels = traffic(0)
    model = kind(antigen="host", lifespan=3).fit(rows, labels)
    whole, pieces = model.stream(), model.stream()
    whole.update(rows)
    for part in rows.iter_slices(97):
        pieces.update(part)
    assert_frame_equal(pieces.scores().sort("antigen"), whole.scores().sort("antigen"))


def test_manual_signals_are_means_of_scaled_columns():
    rows = pl.DataFrame({"a": [0, 5, 10], "b": [1, 1, 3]})
    model = DCA({"pamp": ["a", "b"], "safe": "-a"}).fit(rows, [0, 0, 1])
    assert model.signals_of(rows).tolist() == [[0, 0, 1], [0.25, 0, 0.5], [1, 0, 0]]
    assert model.predict(rows).tolist() == [0, 0, 1]
