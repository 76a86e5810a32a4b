"""The scikit-learn interface."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length

from casewise.compiling import Array
from casewise.errors import CasewiseError, unknown
from casewise.retrieval.search import Queries
from casewise.similarity.features import CATEGORY, Feature
from casewise.similarity.intake import TableEstimator
from casewise.similarity.schema import infer
from casewise.tables.frames import as_column
from casewise.weights import methods
from casewise.weights.costs import cost_matrix
from casewise.weights.examples import Examples
from casewise.weights.fitting import fit
from casewise.weights.regression import ADAPTATIONS, blended, regress


class CaseClassifier(ClassifierMixin, TableEstimator):
    """Classify by precedent, with learned axes and weights.

    Every column is a feature. Numbers, text, dates and missing values need no preparation.

    Parameters
    ----------
    weights : "auto", "equal", "gain", "rough", "pull-push" or "genetic"
    categorical : names or positions of the columns whose numbers are codes
    costs : costs[true label][verdict]; `predict` then gives the verdict expected to cost least
    random_state : the seed of the genetic search; the other methods use no chance

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn
    feature_importances_ : the global weights, which sum to 1
    held_out_accuracy_ : from the validation that chose the vote; None if there was too little
    """

    def __init__(
        self,
        weights: str = "auto",
        *,
        categorical: Any = None,
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.weights = weights
        self.categorical = categorical
        self.costs = costs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """A weight of 2 is the row given twice. Validation keeps each of the `groups` together."""
        method = methods.chosen(self.weights, has_experts=False)
        frame = self._frame(X, reset=True)
        self.classes_, labels = self._classes(y, frame)
        mass = (
            np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        )
        mass = np.full(len(labels), mass) if mass.ndim == 0 else mass
        check_consistent_length(frame, mass, groups)
        if mass.ndim != 1 or not np.isfinite(mass).all() or (mass < 0).any() or not mass.any():
            raise CasewiseError(
                "sample_weight needs a number from 0 up for each row, not all zero."
            )

        kept = np.flatnonzero(mass)
        coded = _named(self.categorical, frame.columns)
        # Weights that are shares would make equal cases count for less than the prior.
        frame, labels, mass = frame[kept], labels[kept], mass[kept] / min(mass[kept].mean(), 1)
        self._schema, values = infer(frame, None, labels, mass, (), frame.columns, coded)
        rows = Examples.of_rows(self._schema.features, values, labels, mass)
        rows = replace(rows, label_count=len(self.classes_))
        if groups is not None:
            group = Feature("groups", CATEGORY).values(as_column("groups", list(groups)))
            rows = replace(rows, group=group[kept])
        examples, normal = rows.merged(), np.zeros(len(self.classes_), np.bool_)
        learn = methods.get(method, seed=self.random_state or 0)
        self._fitted = fit(examples, learn, normal, None)
        self._judge = self._fitted.judge(examples, normal)
        if self.costs is not None:
            names = list(map(str, self.classes_))
            self._judge = replace(self._judge, costs=cost_matrix(self.costs, names, names))
        self.feature_importances_ = self._fitted.weights.of()[self._schema.table_order]
        self.held_out_accuracy_ = self._fitted.calibration.accuracy
        return self

    def _queries(self, X: Any) -> Queries:
        frame = self._frame(X, reset=False)
        return Queries.of(self._fitted.space.encode(self._schema.values(frame)))

    def predict_proba(self, X: Any) -> Array:
        queries = self._queries(X)
        return self._judge.shares(queries)

    def predict(self, X: Any) -> Array:
        queries = self._queries(X)
        return self.classes_[self._judge.verdicts(queries)]


class CaseRegressor(RegressorMixin, TableEstimator):
    """Estimate one or several numbers from precedents, each adapted to the record.

    Parameters
    ----------
    weights : "auto" or "equal"
    adaptation : "none" averages the precedents' own targets. "differences" and "ratios" first
        correct each for how it differs from the record. "auto" lets validation choose.
    categorical : names or positions of the columns whose numbers are codes

    Attributes
    ----------
    n_features_in_, feature_names_in_ : as in scikit-learn
    feature_importances_ : the weights, which sum to 1
    adaptation_ : the one in use
    """

    def __init__(
        self, weights: str = "auto", *, adaptation: str = "auto", categorical: Any = None
    ) -> None:
        self.weights = weights
        self.adaptation = adaptation
        self.categorical = categorical

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        if self.weights not in ("auto", "equal"):
            raise unknown("weighting method for numbers", self.weights, ("auto", "equal"))
        if self.adaptation not in ("auto", *ADAPTATIONS):
            raise unknown("adaptation", self.adaptation, ("auto", *ADAPTATIONS))
        frame = self._frame(X, reset=True)
        if y is None:
            raise ValueError("CaseRegressor requires y to be passed, but the target y is None.")
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(frame, y)
        self._shape, targets = y.shape[1:], y.reshape(len(y), -1)
        possible = [name for name in ADAPTATIONS if name != "ratios" or (y > 0).all()]
        if not (chosen := [name for name in possible if self.adaptation in (name, "auto")]):
            raise CasewiseError("Adapting by ratios needs every target to be above 0.")
        zeros, ones = np.zeros(len(y), np.int32), np.ones(len(y))
        coded = _named(self.categorical, frame.columns)
        self._schema, values = infer(frame, None, zeros, ones, (), frame.columns, coded)
        rows = Examples.of_rows(self._schema.features, values, zeros, ones)
        self._model = regress(rows, targets, chosen, self.weights == "auto")
        self.adaptation_ = self._model.blend.adaptation
        self.feature_importances_ = self._model.memory.engine.profiles[0][self._schema.table_order]
        return self

    def _precedents(self, X: Any) -> tuple[Array, Array, Array, Array]:
        frame = self._frame(X, reset=False)
        return self._model.precedents(self._schema.values(frame))

    def _given(self, scaled: Array) -> Array:
        return self._model.blend.unscaled(scaled).reshape(len(scaled), *self._shape)

    def predict(self, X: Any) -> Array:
        return self._given(blended(*self._precedents(X)[2:]))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper bounds that held this share of held-out targets."""
        estimate, errors = blended(*self._precedents(X)[2:]), np.abs(self._model.errors)
        if not 0 < coverage < 1:
            raise CasewiseError(f"coverage is a share between 0 and 1, not {coverage}.")
        rank = int(np.ceil(coverage * (len(errors) + 1)))
        reach = np.sort(errors, axis=0)[rank - 1] if rank <= len(errors) else np.inf
        return self._given(estimate - reach), self._given(estimate + reach)

    def precedents(self, X: Any) -> pl.DataFrame:
        """Each record's precedents: their training row, share of the say, and adapted target."""
        ids, distances, shares, adapted = self._precedents(X)
        memory, (rows, ranks) = self._model.memory, np.nonzero(ids >= 0)
        found = ids[rows, ranks]
        return pl.DataFrame(
            {
                "row": rows,
                "rank": ranks + 1,
                "case_id": memory.known.case[found],
                "similarity": 1 - distances[rows, ranks],
                "share": shares[rows, ranks],
                "target": memory.targets[found].reshape(-1, *self._shape),
                "adapted": self._given(adapted[rows, ranks]),
            }
        )


def _named(given: Any, columns: list[str]) -> list[str]:
    """Columns from a name, or from names, positions or a mask."""
    items: list[Any] = [] if given is None else [given] if isinstance(given, str) else list(given)
    if items and np.asarray(items).dtype == np.bool_ and len(items) == len(columns):
        items = np.flatnonzero(items).tolist()
    for item in items:
        if not isinstance(item, str) and (
            isinstance(item, bool) or not -len(columns) <= item < len(columns)
        ):
            raise CasewiseError(f"categorical has {item}, and there are {len(columns)} columns.")
    return [item if isinstance(item, str) else columns[item] for item in items]
