"""Feature selection, and its classifiers."""

import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from conftest import fruit
from mlxtend.feature_selection import SequentialFeatureSelector
from scipy.stats import norm
from sklearn.datasets import make_classification
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from casewise import CaseBase, CasewiseError, read, selection
from casewise.progress import Notice
from casewise.selection import (
    GainBayesSelector,
    KernelNaiveBayes,
    LeastSquaresSVM,
    ReducedSVM,
    SequentialSelector,
    searches,
    svms,
)
from casewise.selection.problem import Problem
from casewise.selection.race import Race
from casewise.selection.svms import _newton
from casewise.similarity.features import Feature

X, Y = make_classification(150, 7, n_informative=4, random_state=0)


def padded(count=300, seed=0):
    """Fruit with more noise, some of it words, and some of it missing."""
    random = np.random.default_rng(seed + 9)
    table = fruit(count, seed).with_columns(
        word=random.choice(["x", "y", "z"], count), gappy=random.random(count)
    )
    return table.with_columns(gappy=pl.when(pl.col("gappy") > 0.3).then("gappy"))


FEATURES, LABELS = padded().drop("label"), padded()["label"]


@parametrize_with_checks(
    [
        GainBayesSelector(),
        SequentialSelector(n_features=1),
        KernelNaiveBayes(),
        LeastSquaresSVM(),
        ReducedSVM(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("is_forward", [True, False])
@pytest.mark.parametrize(("model", "scoring"), [(SVC(C=10), "accuracy"), (GaussianNB(), "roc_auc")])
def test_without_short_cuts_the_searches_match_mlxtend(is_forward, model, scoring, monkeypatch):
    # mlxtend 0.25 compares versions as text, and so takes scikit-learn 1.10 for an old one.
    monkeypatch.setattr("mlxtend.feature_selection.utilities.sklearn_version", "1.9", raising=False)
    theirs = SequentialFeatureSelector(model, 3, forward=is_forward, scoring=scoring, cv=5).fit(
        X, Y
    )
    search = "forward" if is_forward else "backward"
    ours = SequentialSelector(search, model, 3, 5, scoring=scoring, shortcuts=False).fit(X, Y)
    assert tuple(ours.get_support(indices=True)) == theirs.k_feature_idx_
    assert ours.score_ == pytest.approx(theirs.k_score_)


@pytest.mark.parametrize("search", searches.SEARCHES)
@pytest.mark.parametrize("evaluator", ["cases", "bayes", "svm"])
@pytest.mark.parametrize("size", [2, None])
def test_every_search_finds_the_features_that_matter(search, evaluator, size):
    found = SequentialSelector(search, evaluator, size, tolerance=0.01).fit(FEATURES, LABELS)
    assert found.selected_ == ["size", "colour"]


@pytest.mark.parametrize("kind", svms.KINDS)
@pytest.mark.parametrize("kernel", svms.KERNELS)
def test_every_svm_is_an_evaluator(kind, kernel):
    random = np.random.default_rng(0)
    labels = np.array(["normal", "attack"])[np.arange(120) % 3 // 2]
    rows = random.normal(size=(120, 3)) * [1, 1, 1000] + np.outer(labels == "attack", [0, 5, 0])
    found = SequentialSelector(evaluator=kind, kernel=kernel, n_features=1).fit(rows, labels)
    # An unbounded kernel gives a one-class model no notion of "far from normal".
    assert found.support_[1] or (kind == "one-class-svm" and kernel != "rbf")


def test_forced_features_stay_and_groups_move_together():
    groups = [["colour", "word"]]
    found = SequentialSelector(forced=["Noise"], groups=groups, n_features=4).fit(FEATURES, LABELS)
    assert found.selected_ == ["size", "colour", "noise", "word"]
    assert all(
        "noise" in names and ("word" in names) == ("colour" in names) for names, _ in found.path_
    )


class Lookup:
    """Feature 0 is the best alone, but 1, 2 and 3 are better without it."""

    is_costly = can_glance = False

    def scores(self, subsets, folds, share=1.0):
        def score(subset):
            return (
                0.3 * (0 in subset)
                + 0.1 * len(set(subset) & {1, 2, 3})
                + 0.4 * ({1, 2} <= set(subset))
                - 0.35 * ({0, 1, 2} <= set(subset))
            )

        return np.array([[score(subset)] for subset in subsets])


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("forward", (0, 1, 2)),
        ("floating", (1, 2, 3)),
        ("exhaustive", (1, 2, 3)),
        ("backward", (1, 2, 3)),
    ],
)
def test_searches_differ_on_a_trap(search, expected):
    race = Race(Lookup(), 1)
    plan = searches.Plan([(at,) for at in range(6)], size=3 + (search == "floating"))
    searches.SEARCHES[search](race, plan)
    assert max((subset for subset in race.path if len(subset) == 3), key=race.score) == expected


def test_a_time_budget_or_an_interrupt_gives_the_best_so_far():
    with pytest.warns(Notice, match="stopped by time"):
        assert len(SequentialSelector(seconds=0, n_features=4).fit(FEATURES, LABELS).selected_) == 1

    def impatient(model, rows, labels):
        if rows.shape[1] == 3:
            raise KeyboardInterrupt
        return model.score(rows, labels)

    with pytest.warns(Notice, match="interrupt"):
        found = SequentialSelector("forward", GaussianNB(), 5, scoring=impatient).fit(X, Y)
    assert (len(found.selected_), found.stopped_by_) == (2, "interrupt")


def test_kernel_bayes_follows_its_formula():
    values, labels, new = X[:, 0], Y, np.linspace(-3, 3, 25)
    step, joint = np.ptp(values) / 149, []
    for label in (0, 1):
        own = np.rint(values[labels == label] / step)
        width = max(np.ptp(own) / np.sqrt(len(own)), 1 / 6)
        gaps = np.abs(np.rint(new / step)[:, None] - own)
        joint.append(
            (len(own) + 1)
            * (norm.sf((gaps - 0.5) / width) - norm.sf((gaps + 0.5) / width)).mean(axis=1)
        )
    found = KernelNaiveBayes().fit(values[:, None], labels).predict_proba(new[:, None])
    np.testing.assert_allclose(found[:, 1], joint[1] / np.sum(joint, axis=0), atol=1e-5)


def test_incremental_bayes_equals_refitting():
    rows = np.tile(np.arange(10.0), (4, 30)).T
    rows = np.random.default_rng(0).permuted(rows, axis=0)
    labels = (rows[:, 0] + rows[:, 1] > 9).astype(np.int32)
    splits = list(ShuffleSplit(3, random_state=0).split(rows))
    problem = Problem(
        tuple(Feature(str(j)) for j in range(4)), rows.T.copy(), labels, np.ones(300), splits, 2, 0
    )
    subsets = [subset for size in (1, 3, 2, 4) for subset in combinations(range(4), size)]
    expected = [
        cross_val_score(KernelNaiveBayes(), rows[:, subset], labels, cv=splits)
        for subset in subsets
    ]
    np.testing.assert_allclose(
        GainBayesSelector().evaluator_for(problem).scores(subsets, range(3)), expected
    )


def test_merging_rows_leaves_an_svms_scores_alone():
    rows = X.round()
    scores = [
        SequentialSelector("exhaustive", SVC(C=10), 2, 5, shortcuts=s).fit(rows[:, :2], Y).score_
        for s in (True, False)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


def test_the_least_squares_svm_solves_its_system():
    rows = (X - X.mean(axis=0)) / X.std(axis=0)
    rows, labels = np.vstack([rows, rows]), np.append(Y, Y)
    system = np.block(
        [
            [np.zeros((1, 1)), np.ones((1, 300))],
            [np.ones((300, 1)), rows @ rows.T + np.eye(300) / 3],
        ]
    )
    b, *alpha = np.linalg.solve(system, np.append(0, 2 * labels - 1))
    found = LeastSquaresSVM(C=3, kernel="linear").fit(rows, labels).decision_function(rows)
    np.testing.assert_allclose(found, rows @ rows.T @ alpha + b, atol=1e-6)


@pytest.mark.parametrize("model", [KernelNaiveBayes(), LeastSquaresSVM(), ReducedSVM()])
def test_pipelines_take_mixed_frames_and_set_output(model):
    pipeline = make_pipeline(GainBayesSelector(tolerance=0.01), model).set_output(
        transform="pandas"
    )
    pipeline.fit(FEATURES.to_pandas(), LABELS)
    new = padded(seed=1)
    assert list(pipeline[0].transform(new.to_pandas()).columns) == ["size", "colour"]
    assert pipeline.score(new.drop("label").to_pandas(), new["label"]) > 0.9


def test_ranking_puts_the_informative_first():
    assert selection.rank_features(FEATURES, LABELS)["feature"][:2].to_list() == ["size", "colour"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"search": "forwards"}, 'Did you mean "forward"'),
        ({"evaluator": "base"}, "no evaluator"),
        ({"n_features": 9}, "from 1 to"),
        ({"groups": [["size"], ["size", "word"]]}, "two groups"),
        ({"search": "plus-minus", "plus": 1}, "must differ"),
        ({"scoring": "f1"}, "by accuracy"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(CasewiseError, match=message):
        SequentialSelector(**options).fit(FEATURES, LABELS)


def test_a_selected_base_needs_only_its_features():
    base, new = CaseBase.build(padded(), select="forward"), padded(seed=1)
    assert base.info()["set_aside"] == dict.fromkeys(["noise", "word", "gappy"], "not selected")
    assert "word" not in CaseBase.build(padded(), select="forward", use="word").info()["set_aside"]
    assert (base.detect(new["size", "colour"])["verdict"] == new["label"]).mean() > 0.97


def test_the_command_gives_an_honest_score(run, tmp_path):
    random = np.random.default_rng(0)
    noise = pl.DataFrame(random.random((80, 150))).with_columns(
        id=np.arange(80), label=random.integers(0, 2, 80)
    )
    noise.write_csv(tmp_path / "noise.csv")
    found = json.loads(
        run(
            "select",
            "noise.csv",
            "--evaluator",
            "bayes",
            "--json",
            "-o",
            "few.csv",
            "--plot",
            "path.png",
        )
    )
    assert found["search_score"] > 0.75 > 0.65 > found["nested_score"] and found["folds"] == 5
    assert read(tmp_path / "few.csv").columns == [*found["features"], "id", "label"]
    assert (tmp_path / "path.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("seed", range(8))
def test_newton_finds_what_liblinear_does(seed):
    random = np.random.default_rng(seed)
    table = np.exp(-((random.normal(size=(400, 1)) - random.normal(size=12)) ** 2))
    sign = np.sign(table[:, 0] - table[:, 1] + random.normal(0, seed / 10, 400))
    oracle = LinearSVC(C=10, dual=False, fit_intercept=False, tol=1e-10).fit(table, sign)
    assert _newton(table, table.T @ table, sign, 10) == pytest.approx(oracle.coef_[0], abs=0.01)
