"""The selectors, as scikit-learn transformers."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv

from casewise import progress
from casewise.compiling import Array, limited_to
from casewise.errors import CasewiseError, listed, unknown
from casewise.selection import searches, svms
from casewise.selection.bayes import BayesEvaluator
from casewise.selection.families import natural_groups
from casewise.selection.precedents import CaseEvaluator
from casewise.selection.problem import Evaluator, Problem, Subset
from casewise.selection.race import OutOfTime, Race
from casewise.selection.wrapping import WrapperEvaluator
from casewise.similarity.intake import TableEstimator
from casewise.similarity.roles import find_columns, find_normal
from casewise.weights.examples import Examples
from casewise.weights.gain import information_gains

EVALUATORS = ("cases", "bayes", *svms.KINDS)


@dataclass(frozen=True)
class Outcome:
    chosen: Subset
    score: float
    """On the folds that chose it, so it flatters."""
    path: list[tuple[Subset, float]]
    stopped_by: str | None
    """"time" or "interrupt", if the search did not run its course."""


class Selector(SelectorMixin, TableEstimator):
    """After `fit`: `selected_` (names), `support_`, `score_`, `path_` and `stopped_by_`."""

    n_features: int | None
    forced: Sequence[str | int]
    cv: Any
    _classes_given: Array | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def evaluator_for(self, problem: Problem) -> Evaluator:
        return BayesEvaluator(problem)

    @abstractmethod
    def _search(self, problem: Problem, race: Race, plan: searches.Plan) -> None: ...

    def _numbers(self, problem: Problem, given: Sequence[str | int]) -> Subset:
        names = [feature.name for feature in problem.features]
        if wrong := [at for at in given if not isinstance(at, str) and not 0 <= at < len(names)]:
            raise CasewiseError(f"There is no feature at position {wrong[0]}.")
        named = find_columns(
            [at if isinstance(at, str) else names[at] for at in given], names, "feature"
        )
        return tuple(sorted(set(map(names.index, named))))

    def _plan(self, problem: Problem) -> searches.Plan:
        forced, width = self._numbers(problem, self.forced), len(problem.features)
        if self.n_features is not None and not max(len(forced), 1) <= self.n_features <= width:
            raise CasewiseError(
                f"The number of features to keep must be from {max(len(forced), 1)} to "
                f"n_features={width}, not {self.n_features}."
            )
        return searches.Plan(
            [(at,) for at in range(width) if at not in forced], forced, self.n_features
        )

    def run(self, problem: Problem) -> Outcome:
        """An interrupt, or the end of the time budget, gives the best subset so far."""
        race = Race(self.evaluator_for(problem), len(problem.splits))
        plan = self._plan(problem)
        stopped_by = None
        try:
            self._search(problem, race, plan)
        except (OutOfTime, KeyboardInterrupt) as stop:
            if not race.known:
                raise
            stopped_by = "time" if isinstance(stop, OutOfTime) else "interrupt"
            progress.notice(
                f"The search was stopped by {stopped_by}. This is its best subset so far."
            )
        chosen = searches.choose(race, plan)
        return Outcome(
            chosen, race.score(chosen), [(s, race.score(s)) for s in race.path], stopped_by
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` are passed to a `cv` that takes them."""
        frame = self._frame(X, reset=True)
        self._classes_given, label = self._classes(y, frame)
        values, order = self._values(frame, label), self._schema.table_order
        features, weight = tuple(self._schema.features[j] for j in order), np.ones(len(label))
        names, normal = list(map(str, self._classes_given)), int(np.bincount(label).argmax())
        with suppress(CasewiseError, IndexError):
            normal = names.index(find_normal(names, None)[0])
        if self.cv is None:
            problem = Problem.of(
                Examples.of_rows(features, values[order], label, weight).merged(), normal
            )
        else:
            splits = list(check_cv(self.cv, label, classifier=True).split(label, label, groups))
            problem = Problem(
                features, values[order], label.astype(np.int32), weight, splits, len(names), normal
            )
        outcome = self.run(problem)
        self.support_ = np.isin(np.arange(len(features)), outcome.chosen)
        self.selected_ = [features[at].name for at in outcome.chosen]
        self.path_ = [
            ([features[at].name for at in subset], score) for subset, score in outcome.path
        ]
        self.score_, self.stopped_by_ = outcome.score, outcome.stopped_by
        return self

    def _get_support_mask(self) -> Array:
        self._check_fitted()
        return self.support_

    def transform(self, X: Any) -> Any:
        """A frame stays a frame, with its types, and needs only the selected columns."""
        mask = self._get_support_mask()
        if hasattr(self, "feature_names_in_") and hasattr(X, "columns"):
            names = list(self.feature_names_in_[mask])
            if set(names) <= set(X.columns):
                return X[names]
        frame = self._frame(X, reset=False)
        if hasattr(X, "iloc"):
            return X.iloc[:, mask]
        return frame[self.selected_] if hasattr(X, "columns") else np.asarray(X)[:, mask]


class GainBayesSelector(Selector):
    """Go down the information gain ranking, keeping what helps kernel Bayes (Wang and Dai).

    Parameters
    ----------
    n_features : the most to keep
    patience : how many features in a row may fail to help before it stops
    tolerance : how much accuracy a feature must add; it must also gain more than one row
    agreement : the paper stops once the folds' errors agree within 0.01. On a large table they do
        so at the first feature, so by default that is off
    forced : names or positions of features to keep regardless
    cv : as in scikit-learn; by default five folds that keep equal rows together
    """

    def __init__(
        self,
        n_features: int | None = None,
        *,
        patience: int = 40,
        tolerance: float = 0.001,
        agreement: float = 0.0,
        forced: Sequence[str | int] = (),
        cv: Any = None,
    ) -> None:
        self.n_features = n_features
        self.patience = patience
        self.tolerance = tolerance
        self.agreement = agreement
        self.forced = forced
        self.cv = cv

    def _plan(self, problem: Problem) -> searches.Plan:
        tolerance = max(self.tolerance, 1.5 / len(problem.label))
        return replace(super()._plan(problem), patience=self.patience, tolerance=tolerance)

    def _search(self, problem: Problem, race: Race, plan: searches.Plan) -> None:
        rows = Examples.of_rows(problem.features, problem.values, problem.label, problem.weight)
        gains = information_gains(rows)
        ranked = sorted(plan.units, key=lambda unit: -gains[unit[0]])
        searches.down_the_ranking(race, replace(plan, units=ranked), self.agreement)


class SequentialSelector(Selector):
    """Any search with any evaluator.

    Parameters
    ----------
    search : "forward", "backward", "plus-minus", "floating", "grouped", "genetic" or "exhaustive"
    evaluator : "cases", "bayes", an SVM by name, or any scikit-learn estimator
    n_features : how many to keep; by default the fewest within `tolerance` of the best score
    cv : as in scikit-learn; by default five folds that keep equal rows together
    scoring : a scikit-learn scorer, for an estimator or an SVM; by default accuracy
    forced : names or positions of features to keep regardless
    groups : lists of features that come and go together
    most_groups : the most groups that the grouped search adds
    plus, minus : steps of the plus-minus search; the larger gives its direction
    tolerance, patience : without `n_features`, stop after so many steps that gain no more than this
    kernel : for an SVM by name: "rbf", "linear", "poly" or "sigmoid"
    shortcuts : merge equal rows into sample weights, and drop weak candidates early
    seconds : a time budget
    n_jobs : threads; by default all cores
    """

    def __init__(
        self,
        search: str = "forward",
        evaluator: Any = "cases",
        n_features: int | None = None,
        cv: Any = None,
        *,
        scoring: Any = None,
        forced: Sequence[str | int] = (),
        groups: Sequence[Sequence[str | int]] | None = None,
        most_groups: int | None = None,
        plus: int = 2,
        minus: int = 1,
        tolerance: float = 0.001,
        patience: int = 3,
        kernel: str = "rbf",
        shortcuts: bool = True,
        seconds: float | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.search = search
        self.evaluator = evaluator
        self.n_features = n_features
        self.cv = cv
        self.scoring = scoring
        self.forced = forced
        self.groups = groups
        self.most_groups = most_groups
        self.plus = plus
        self.minus = minus
        self.tolerance = tolerance
        self.patience = patience
        self.kernel = kernel
        self.shortcuts = shortcuts
        self.seconds = seconds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def evaluator_for(self, problem: Problem) -> Evaluator:
        model, is_named = self.evaluator, isinstance(self.evaluator, str)
        if is_named and model not in EVALUATORS:
            raise unknown("evaluator", model, EVALUATORS)
        if is_named and model not in svms.KINDS:
            if self.scoring not in (None, "accuracy"):
                raise CasewiseError(
                    f'"{model}" scores by accuracy. For another scorer, pass an estimator such as '
                    "KernelNaiveBayes() or CaseClassifier()."
                )
            return (CaseEvaluator if model == "cases" else BayesEvaluator)(problem)
        model = svms.svm(model, self.kernel, problem.label) if is_named else model
        classes = (
            np.arange(problem.label_count) if self._classes_given is None else self._classes_given
        )
        return WrapperEvaluator(problem, model, self.scoring, classes, is_named, self.shortcuts)

    def _plan(self, problem: Problem) -> searches.Plan:
        if self.search not in searches.SEARCHES:
            raise unknown("search", self.search, searches.SEARCHES)
        plan = super()._plan(problem)
        groups = [self._numbers(problem, group) for group in self.groups or ()]
        members = [feature for group in groups for feature in group]
        if twice := [problem.features[j].name for j in set(members) if members.count(j) > 1]:
            raise CasewiseError(f"{listed(twice)} cannot be in two groups.")
        if self.search == "grouped" and not groups:
            groups = natural_groups(problem)
        free = [tuple(j for j in group if j not in plan.forced) for group in groups]
        taken = {feature for group in groups for feature in group}
        units = sorted(
            [*filter(None, free), *(unit for unit in plan.units if unit[0] not in taken)]
        )
        steps = (self.tolerance, self.patience, self.plus, self.minus, self.most_groups)
        return searches.Plan(units, plan.forced, plan.size, *steps, self.random_state)

    def _search(self, problem: Problem, race: Race, plan: searches.Plan) -> None:
        race.drops_early, race.has_rows_to_spare = self.shortcuts, len(problem.label) >= 1000
        race.deadline = np.inf if self.seconds is None else time.monotonic() + self.seconds
        with limited_to(self.n_jobs):
            searches.SEARCHES[self.search if plan.units else "forward"](race, plan)


def rank_features(X: Any, y: Any) -> pl.DataFrame:
    """Each feature's information gain in bits, the highest first."""
    intake = TableEstimator()
    frame = intake._frame(X, reset=True)
    label = intake._classes(y, frame)[1]
    values, schema = intake._values(frame, label), intake._schema
    gains = information_gains(
        Examples.of_rows(schema.features, values, label, np.ones(len(label))).merged()
    )
    ranking = pl.DataFrame({"feature": schema.names, "gain": gains})[schema.table_order]
    return ranking.sort("gain", descending=True, maintain_order=True)
