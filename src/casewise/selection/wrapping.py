"""Scoring subsets by fitting any scikit-learn estimator."""

import copy
import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring, roc_auc_score
from sklearn.svm import SVC, NuSVC, OneClassSVM
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from casewise.compiling import Array, in_threads_if_slow
from casewise.selection.numeric import Column
from casewise.selection.problem import Problem, Subset

_LIBSVM = (SVC, NuSVC, OneClassSVM)
_FEWEST_ROWS = 300


class WrapperEvaluator:
    """Categories are one-hot, and numbers are filled in, and scaled if asked, inside each fold.

    With `merges`, rows that are equal on the subset become one row with a sample weight. On the
    few features of a forward search, that is most rows.
    """

    is_costly = can_glance = True

    def __init__(
        self,
        problem: Problem,
        model: Any,
        scoring: Any,
        classes: Array,
        is_scaled: bool,
        merges: bool,
    ) -> None:
        self._problem, self._model, self._is_scaled = problem, clone(model), is_scaled
        self._targets = classes[problem.label]
        self._takes_weights = has_fit_parameter(model, "sample_weight")
        # These settings count rows, so merging would change their meaning.
        counts_rows = getattr(model, "class_weight", None) == "balanced" or isinstance(model, NuSVC)
        self._merges = merges and not counts_rows
        self._keeps_gaps = get_tags(model).input_tags.allow_nan
        self._is_one_class = isinstance(model, OneClassSVM)
        is_plain = self._is_one_class or (scoring in (None, "accuracy") and is_classifier(model))
        self._scorer = None if is_plain else check_scoring(model, scoring)
        self._blocks: dict[tuple[int, int], Array] = {}

    def scores(self, subsets: Sequence[Subset], folds: Sequence[int], share: float = 1.0) -> Array:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = in_threads_if_slow(
                lambda job: self._score(*job, share), list(product(subsets, folds))
            )
        return np.reshape(found, (len(subsets), len(folds)))

    def _block(self, feature: int, fold: int) -> Array:
        if (feature, fold) not in self._blocks:
            p = self._problem
            known = p.values[feature, p.splits[fold][0]]
            column = Column.of(p.features[feature], known, self._is_scaled, self._keeps_gaps)
            self._blocks[feature, fold] = column(p.values[feature])
        return self._blocks[feature, fold]

    def _merged(self, subset: Subset, rows: Array) -> tuple[Array, Array]:
        if not self._merges:
            return rows, self._problem.weight[rows]
        first, kind = self._problem.kinds(subset, rows)
        order = np.argsort(first)
        return rows[first[order]], np.bincount(kind, self._problem.weight[rows])[order]

    def _score(self, subset: Subset, fold: int, share: float) -> float:
        p, (train, test) = self._problem, self._problem.splits[fold]
        rows = np.hstack([self._block(feature, fold) for feature in subset])
        if self._is_one_class and (p.label[train] == p.normal).any():
            train = train[p.label[train] == p.normal]
        model = copy.copy(self._model) if type(self._model) in _LIBSVM else clone(self._model)
        if isinstance(model, _LIBSVM) and model.gamma == "scale":
            model.gamma = 1 / (rows.shape[1] * rows[train].var() or 1)
        stride = max(1, min(round(1 / share), len(train) // _FEWEST_ROWS))
        train, weight = train[::stride], p.weight[train[::stride]]
        if self._takes_weights:
            train, weight = self._merged(subset, train)
        if not self._is_one_class and not np.ptp(p.label[train]):
            return float(np.average(p.label[test] == p.label[train[0]], weights=p.weight[test]))
        extra = {"sample_weight": weight} if self._takes_weights and (weight != 1).any() else {}
        with config_context(
            assume_finite=True, skip_parameter_validation=isinstance(model, _LIBSVM)
        ):
            model.fit(rows[train], self._targets[train], **extra)
            if self._scorer is not None:
                return float(self._scorer(model, rows[test], self._targets[test]))
            test, weight = self._merged(subset, test)
            if not self._is_one_class:
                return float(
                    weight @ (model.predict(rows[test]) == self._targets[test]) / weight.sum()
                )
            is_normal, margins = p.label[test] == p.normal, model.decision_function(rows[test])
        return (
            roc_auc_score(is_normal, margins, sample_weight=weight)
            if np.ptp(is_normal * 1)
            else 0.5
        )
