"""The SVM family. LIBSVM, through scikit-learn, has all but the least-squares and reduced ones."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy.linalg import lstsq, solve
from scipy.optimize import minimize_scalar
from sklearn.base import ClassifierMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, NuSVC, OneClassSVM

from casewise.compiling import Array
from casewise.errors import CasewiseError, unknown
from casewise.selection.numeric import Column, as_matrix
from casewise.similarity.intake import TableEstimator

KINDS = ("svm", "nu-svm", "weighted-svm", "one-class-svm", "ls-svm", "reduced-svm")
KERNELS = ("rbf", "linear", "poly", "sigmoid")

_MOST_ROWS = 15_000
_BLOCK, _MOST_NEWTON_STEPS = 2000, 100
_MOST_STEPS = 1_000_000
"""LIBSVM can take for ever on a linear or polynomial kernel where the classes overlap."""


def svm(kind: str, kernel: str, label: Array) -> Any:
    """One of the `KINDS`, for standardised rows with these labels."""
    if kernel not in KERNELS:
        raise unknown("kernel", kernel, KERNELS)
    sizes = np.unique(label, return_counts=True)[1]
    shared = {"kernel": kernel, "max_iter": _MOST_STEPS}
    # ν is infeasible above twice the smaller label's share of any pair, in any fold.
    nu = min(0.1, sizes.min() / (sizes.min() + sizes.max()))
    return {
        "svm": SVC(C=10, **shared),
        "nu-svm": NuSVC(nu=nu, **shared),
        "weighted-svm": SVC(C=10, class_weight="balanced", **shared),
        "one-class-svm": OneClassSVM(nu=0.05, **shared),
        "ls-svm": LeastSquaresSVM(kernel=kernel),
        "reduced-svm": ReducedSVM(kernel=kernel),
    }[kind]


class _KernelMachine(ClassifierMixin, TableEstimator, ABC):
    """f(x) = Σ_i α_i K(x, x_i) + b for each label against the rest, on standardised features."""

    C: float
    kernel: str
    gamma: float | None

    @abstractmethod
    def _solve(self, rows: Array, label: Array) -> tuple[Array, Array, Array]:
        """The x_i, α [i, output] and b. Two labels have one output."""

    def _kernel(self, rows: Array, centres: Array) -> Array:
        settings = {"gamma": self._gamma, "coef0": float(self.kernel == "poly")}
        return pairwise_kernels(rows, centres, self.kernel, filter_params=True, **settings)

    def fit(self, X: Any, y: Any) -> Self:
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        frame = self._frame(X, reset=True)
        self.classes_, label = self._classes(y, frame)
        if len(self.classes_) < 2 or not self.C > 0:
            raise CasewiseError("An SVM needs more than one class, and a C above 0.")
        values = self._values(frame, label)
        self._numbers = [
            Column.of(*pair, True) for pair in zip(self._schema.features, values, strict=True)
        ]
        rows = as_matrix(self._numbers, values)
        self._gamma = self.gamma or 1 / (rows.var(axis=0).sum() or 1)
        self.support_vectors_, self.dual_coef_, self.intercept_ = self._solve(rows, label)
        return self

    def decision_function(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        rows = as_matrix(self._numbers, self._schema.values(frame))
        blocks = np.array_split(rows, len(rows) // _BLOCK + 1)
        found = np.vstack(
            [self._kernel(block, self.support_vectors_) @ self.dual_coef_ for block in blocks]
        )
        return found[:, 0] + self.intercept_ if len(self.classes_) == 2 else found + self.intercept_

    def predict(self, X: Any) -> Array:
        margins = self.decision_function(X)
        return self.classes_[margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0) * 1]


class LeastSquaresSVM(_KernelMachine):
    """Suykens and Vandewalle's SVM: squared errors make training one linear system.

    [0, 1ᵀ; 1, K + I/C] [b; α] = [0; y]. It takes memory in the square of the distinct rows.
    """

    def __init__(self, C: float = 10.0, kernel: str = "rbf", gamma: float | None = None) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma

    def _solve(self, rows: Array, label: Array) -> tuple[Array, Array, Array]:
        centres, kind, copies = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        if len(centres) > _MOST_ROWS:
            raise CasewiseError(
                f"A least-squares SVM takes up to {_MOST_ROWS:,} distinct rows. Try ReducedSVM."
            )
        shares = np.zeros((len(centres), len(self.classes_)))
        np.add.at(shares, (kind, label), 1 / copies[kind])
        targets = (2 * shares - 1)[:, len(self.classes_) == 2 :]
        system = self._kernel(centres, centres)
        system[np.diag_indices_from(system)] += 1 / (self.C * copies)
        sides = np.column_stack([np.ones(len(centres)), targets])
        # Only the sigmoid kernel is not positive definite.
        found = (
            lstsq(system, sides)[0]
            if self.kernel == "sigmoid"
            else solve(system, sides, assume_a="pos")
        )
        intercept = found[:, 1:].sum(axis=0) / found[:, 0].sum()
        return centres, found[:, 1:] - found[:, :1] * intercept, intercept


class ReducedSVM(_KernelMachine):
    """Lee and Mangasarian's SVM: every row trains it, but only a random few are kernel centres.

    By default those are a tenth of the distinct rows, from 50 to 500.
    """

    def __init__(
        self,
        C: float = 10.0,
        kernel: str = "rbf",
        gamma: float | None = None,
        n_centres: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.n_centres = n_centres
        self.random_state = random_state

    def _solve(self, rows: Array, label: Array) -> tuple[Array, Array, Array]:
        distinct = np.random.default_rng(self.random_state).permutation(np.unique(rows, axis=0))
        centres = distinct[: self.n_centres or min(max(len(distinct) // 10, 50), 500)]
        table = np.ones((len(rows), len(centres) + 1))
        for start in range(0, len(rows), _BLOCK):
            table[start : start + _BLOCK, :-1] = self._kernel(rows[start : start + _BLOCK], centres)
        gram, wanted = table.T @ table, range(len(self.classes_) == 2, len(self.classes_))
        found = np.column_stack(
            [_newton(table, gram, 2.0 * (label == c) - 1, self.C) for c in wanted]
        )
        return centres, found[:-1], found[-1]


def _newton(table: Array, gram: Array, sign: Array, C: float) -> Array:
    """The w that minimises ½|w|² + C Σ max(0, 1 - sign · row · w)². `gram` is tableᵀ table."""
    weights, margins = np.zeros(len(gram)), np.zeros(len(table))
    short, ridge = margins < 1, np.eye(len(gram)) / (2 * C)

    def cost(step: float) -> float:
        lacking = np.maximum(1 - margins - step * shift, 0)
        return float(np.sum((weights + step * move) ** 2) / 2 + C * lacking @ lacking)

    for _ in range(_MOST_NEWTON_STEPS):
        move = np.linalg.solve(gram + ridge, (sign * short) @ table) - weights
        shift = sign * (table @ move)
        best = minimize_scalar(cost, bounds=(0, 2), method="bounded")
        is_settled = best.fun > cost(0) * (1 - 1e-7)
        weights, margins = weights + best.x * move, margins + best.x * shift
        if is_settled:
            break
        # Only the rows that have crossed their margin change the system.
        joining, leaving = table[~short & (margins < 1)], table[short & (margins >= 1)]
        gram, short = gram + joining.T @ joining - leaving.T @ leaving, margins < 1
    return weights
