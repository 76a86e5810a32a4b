"""The scikit-learn interface."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.retrieval.search import Queries
from casewise.similarity.features import CATEGORY, Feature
from casewise.similarity.schema import infer
from casewise.tables import as_frame
from casewise.tables.frames import as_column
from casewise.weights import methods
from casewise.weights.costs import cost_matrix
from casewise.weights.examples import Examples
from casewise.weights.fitting import fit


class CaseClassifier(ClassifierMixin, BaseEstimator):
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        if not hasattr(X, "columns") and not _are_dicts(X):
            kind = object if isinstance(X, list | tuple) else None
            X = check_array(X, dtype=kind, ensure_all_finite=False, estimator=self)
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_frame(X)
        else:
            frame = as_frame(X)
            named = X if hasattr(X, "iloc") else frame
            known = list(getattr(self, "feature_names_in_", ()))
            if not reset and known and set(known) <= set(frame.columns):
                return frame[known]
            validate_data(self, named, reset=reset, skip_check_array=True)
        return (
            frame if reset else frame.rename(dict(zip(frame.columns, self._columns, strict=True)))
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """A weight of 2 is the row given twice. Validation keeps each of the `groups` together."""
        method = methods.chosen(self.weights, has_experts=False)
        frame = self._frame(X, reset=True)
        if y is None:
            raise ValueError("CaseClassifier requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        mass = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        mass = np.full(len(y), mass) if mass.ndim == 0 else mass
        check_consistent_length(frame, y, mass, groups)
        if mass.ndim != 1 or not np.isfinite(mass).all() or (mass < 0).any() or not mass.any():
            raise CasewiseError(
                "sample_weight needs a number from 0 up for each row, not all zero."
            )

        self.classes_, labels = np.unique(y, return_inverse=True)
        kept, self._columns = np.flatnonzero(mass), frame.columns
        given = () if self.categorical is None else self.categorical
        coded = [name if isinstance(name, str) else frame.columns[name] for name in given]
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
        check_is_fitted(self)
        return Queries.of(self._fitted.space.encode(self._schema.values(self._frame(X, False))))

    def predict_proba(self, X: Any) -> Array:
        queries = self._queries(X)
        return self._judge.shares(queries)

    def predict(self, X: Any) -> Array:
        queries = self._queries(X)
        return self.classes_[self._judge.verdicts(queries)]


def _are_dicts(records: Any) -> bool:
    return isinstance(records, list | tuple) and bool(records) and isinstance(records[0], Mapping)
