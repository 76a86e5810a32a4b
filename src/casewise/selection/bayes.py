"""Kernel-density naive Bayes, as Weka has it.

Numbers are rounded to a precision p = range / (distinct values - 1). Each label's density is a sum
of Gaussian kernels of width h = max(its range / √n, p / 6). Priors and categories get Laplace's
correction, and a missing value is skipped.
"""

from collections.abc import Sequence
from math import erfc
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from casewise.compiling import Array, kernel
from casewise.selection.problem import Problem, Subset
from casewise.similarity.features import CATEGORY
from casewise.similarity.intake import TableEstimator

_MOST_STEPS = 4096
"""Finer steps than this would cost time, and be far narrower than any kernel."""
_FLOOR, _REACH = 1e-75, 18.5


def precision(values: Array) -> float:
    finite = np.sort(values[np.isfinite(values)] / 2)
    steps = min(np.count_nonzero(finite[1:] != finite[:-1]), _MOST_STEPS)
    return float((finite[-1] - finite[0]) / steps * 2) if steps else 1.0


@kernel
def _on_grid(values: Array, step: float) -> tuple[Array, Array]:
    """The distinct rounded values, in steps, and which of them each row has, or -1."""
    rounded = np.rint(values / step)
    low, high = np.inf, -np.inf
    for value in rounded:
        if np.isfinite(value):
            low, high = min(low, value), max(high, value)
    index = np.full(len(values), -1, np.int32)
    if low > high:
        return np.zeros(0), index
    slots = np.zeros(int(high - low) + 1, np.int32)
    for row, value in enumerate(rounded):
        if value == value:
            index[row] = int(min(max(value, low), high) - low)
            slots[index[row]] = 1
    grid, places = np.flatnonzero(slots), np.cumsum(slots) - 1
    for row in range(len(index)):
        index[row] = places[index[row]] if index[row] >= 0 else -1
    return grid + low, index


@kernel
def _counts(
    index: Array, size: int, label: Array, weight: Array, rows: Array, labels: int
) -> Array:
    counts = np.zeros((labels, size))
    for row in rows:
        if index[row] >= 0:
            counts[label[row], index[row]] += weight[row]
    return counts


@kernel
def log_likelihoods(grid: Array, counts: Array, points: Array, is_category: bool) -> Array:
    """[point, label], with a last row of zeros for a missing value. All are in sorted steps."""
    result = np.zeros((len(points) + 1, len(counts)), np.float32)
    for c in range(len(counts) if len(grid) else 0):
        used = np.flatnonzero(counts[c])
        centres, masses, total = grid[used], counts[c][used], counts[c].sum()
        width = 1 / 6
        if len(used) and not is_category:
            width = max((centres[-1] - centres[0]) / np.sqrt(total), width)
        span = max(points[-1], grid[-1]) - min(points[0], grid[0]) if len(points) else 0
        reach = 0 if is_category else int(min(_REACH * width + 1, span))
        bell, above = np.ones(reach + 1), erfc(-0.5 / width / np.sqrt(2))
        for gap in range(0 if is_category else reach + 1):
            beyond = erfc((gap + 0.5) / width / np.sqrt(2))
            bell[gap], above = (above - beyond) / 2, beyond
        start = 0
        for at, point in enumerate(points):
            while start < len(used) and centres[start] < point - reach:
                start += 1
            density = 0.0
            for i in range(start, len(used)):
                if centres[i] > point + reach:
                    break
                density += masses[i] * bell[int(abs(centres[i] - point))]
            chance = (
                (density + 1) / (total + len(grid)) if is_category else density / max(total, 1e-300)
            )
            result[at, c] = np.log(max(chance, _FLOOR))
    return result


def _log_priors(label: Array, weight: Array, labels: int) -> Array:
    return np.log(np.bincount(label, weight, labels) + 1)


class KernelNaiveBayes(ClassifierMixin, TableEstimator):
    """Naive Bayes with a kernel density for each number and label."""

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._frame(X, reset=True)
        self.classes_, label = self._classes(y, frame)
        values, weight = self._values(frame, label), np.ones(len(label))
        self._priors, self._densities = _log_priors(label, weight, len(self.classes_)), []
        for feature, column in zip(self._schema.features, values, strict=True):
            step = 1.0 if feature.kind == CATEGORY else precision(column)
            grid, index = _on_grid(column, step)
            counts = _counts(
                index, len(grid), label, weight, np.arange(len(label)), len(self.classes_)
            )
            self._densities.append((step, grid, counts, feature.kind == CATEGORY))
        return self

    def predict_proba(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        sums = np.tile(self._priors, (frame.height, 1))
        for (step, grid, counts, is_category), column in zip(
            self._densities, self._schema.values(frame), strict=True
        ):
            if len(grid):
                present, far = ~np.isnan(column), 100 * (grid[-1] - grid[0] + 1)
                rounded = np.rint(
                    np.clip(column[present], (grid[0] - far) * step, (grid[-1] + far) * step) / step
                )
                points, index = np.unique(rounded, return_inverse=True)
                sums[present] += log_likelihoods(grid, counts, points, is_category)[index]
        return softmax(sums, axis=1)

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


@kernel
def _add(sums: Array, table: Array, index: Array, rows: Array, sign: float) -> None:
    for at, row in enumerate(rows):
        for c in range(sums.shape[1]):
            sums[at, c] += sign * table[index[row], c]


@kernel
def _accuracy(
    sums: Array, table: Array, index: Array, rows: Array, sign: float, label: Array, weight: Array
) -> float:
    """With one more feature's log-likelihoods added, or taken away."""
    right = total = 0.0
    for at, row in enumerate(rows):
        best, top = 0, -np.inf
        for c in range(sums.shape[1]):
            value = sums[at, c] + sign * table[index[row], c]
            best, top = c if value > top else best, max(value, top)
        right, total = right + weight[row] * (best == label[row]), total + weight[row]
    return right / total


class BayesEvaluator:
    """Log-likelihoods add up, so a subset near the last one costs an addition for each row."""

    is_costly = can_glance = False

    def __init__(self, problem: Problem) -> None:
        self._problem, self._tables = problem, dict[int, tuple[Array, list[Array]]]()
        label, weight, labels = problem.label, problem.weight, problem.label_count
        self._held: set[int] = set()
        self._sums = [
            np.tile(_log_priors(label[train], weight[train], labels), (len(test), 1))
            for train, test in problem.splits
        ]

    def _of(self, feature: int) -> tuple[Array, list[Array]]:
        """Each row's place in the feature's tables, and a table for each fold."""
        if feature not in self._tables:
            p, is_category = self._problem, self._problem.features[feature].kind == CATEGORY
            grid, index = _on_grid(
                p.values[feature], 1.0 if is_category else precision(p.values[feature])
            )
            counts = (
                _counts(index, len(grid), p.label, p.weight, train, p.label_count)
                for train, _ in p.splits
            )
            self._tables[feature] = (
                index,
                [log_likelihoods(grid, each, grid, is_category) for each in counts],
            )
        return self._tables[feature]

    def _hold(self, wanted: set[int]) -> None:
        for feature in sorted(self._held ^ wanted):
            (index, tables), sign = self._of(feature), 1.0 if feature in wanted else -1.0
            for sums, table, (_, test) in zip(
                self._sums, tables, self._problem.splits, strict=True
            ):
                _add(sums, table, index, test, sign)
        self._held = wanted

    def scores(self, subsets: Sequence[Subset], folds: Sequence[int], share: float = 1.0) -> Array:
        p, found = self._problem, np.empty((len(subsets), len(folds)))
        sets = list(map(set, subsets))
        for common in (set.intersection(*sets), set.union(*sets)):
            if all(len(subset ^ common) == 1 for subset in sets):
                self._hold(common)
        for at, subset in enumerate(sets):
            feature = max(subset ^ self._held or subset)
            self._hold(subset ^ {feature})
            (index, tables), sign = self._of(feature), 1.0 if feature in subset else -1.0
            found[at] = [
                _accuracy(self._sums[f], tables[f], index, p.splits[f][1], sign, p.label, p.weight)
                for f in folds
            ]
        return found
