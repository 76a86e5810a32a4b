"""What all the scikit-learn estimators share: they take any table as it is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils import validation
from sklearn.utils.multiclass import check_classification_targets

from casewise.compiling import Array
from casewise.similarity.schema import infer
from casewise.tables import as_frame


class TableEstimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_fitted(self) -> None:
        validation.check_is_fitted(self)

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        """The records with the columns of `fit`, matched by name if they have names."""
        if not reset:
            self._check_fitted()
        X = [X] if type(X) is dict and not any(map(np.ndim, X.values())) else X
        are_dicts = isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)
        if not hasattr(X, "columns") and not are_dicts:
            kind = object if isinstance(X, list | tuple) else None
            X = validation.check_array(X, dtype=kind, ensure_all_finite=False, estimator=self)
        frame, known = as_frame(X), list(getattr(self, "feature_names_in_", ()))
        if not reset and known and set(known) <= set(frame.columns):
            return frame[known]
        checked = X if hasattr(X, "iloc") or isinstance(X, np.ndarray) else frame
        validation.validate_data(self, checked, reset=reset, skip_check_array=True)
        if reset:
            self._columns = frame.columns
        return frame.rename(dict(zip(frame.columns, self._columns, strict=True)))

    def _classes(self, y: Any, frame: pl.DataFrame) -> tuple[Array, Array]:
        """The classes, and each row's by number."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        y = validation.check_array(y, ensure_2d=False, dtype=None, input_name="y")
        y = validation.column_or_1d(y, warn=True)
        check_classification_targets(y)
        validation.check_consistent_length(frame, y)
        return np.unique(y, return_inverse=True)

    def _values(self, frame: pl.DataFrame, labels: Array) -> Array:
        """Settle the schema, with every column a feature, and give the values under it."""
        self._schema, values = infer(frame, None, labels, np.ones(len(labels)), use=frame.columns)
        return values
