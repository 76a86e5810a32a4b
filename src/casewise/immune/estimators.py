"""The three algorithms. By default each judges a row on its own.

Cells smooth over time. With a `lifespan` above 0 a row's verdict depends on the rows around it,
which helps only if neighbours are alike, or an `antigen` really recurs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin

from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.immune import cells
from casewise.immune.signals import Automatic, Manual
from casewise.immune.streams import Presentations
from casewise.names import value_key
from casewise.similarity.intake import TableEstimator
from casewise.similarity.roles import find_columns, find_normal
from casewise.tables.frames import distinct_cells


class DCA(ClassifierMixin, TableEstimator):
    """The dendritic cell algorithm, for two classes: normal and anomalous.

    Parameters
    ----------
    signals : {"pamp": columns, "danger": columns, "safe": columns}, or None to derive them
    antigen : a column, such as a host, whose rows are judged together
    lifespan : the median csm at which a cell migrates, in mean training rows
    cells, copies : the population, and how many cells sample each row
    weights : csm, semi-mature and mature, each on (PAMP, danger, safe)
    inflammation : amplifies all outputs
    normal : the normal label; by default "normal" or "benign", else the first class
    """

    _uses_svd = _is_deterministic = False

    def __init__(
        self,
        signals: Mapping[str, Sequence[str] | str] | None = None,
        *,
        antigen: str | None = None,
        lifespan: float = 0.0,
        cells: int = 100,
        copies: int = 10,
        weights: Sequence[Sequence[float]] = cells.WEIGHTS,
        inflammation: float = 0.0,
        normal: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.signals = signals
        self.antigen = antigen
        self.lifespan = lifespan
        self.cells = cells
        self.copies = copies
        self.weights = weights
        self.inflammation = inflammation
        self.normal = normal
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.poor_score = False, True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        frame = self._frame(X, reset=True)
        self.classes_, labels = self._classes(y, frame)
        if len(self.classes_) != 2:
            raise CasewiseError(
                "Only binary classification is supported. The labels must be normal and "
                f"anomalous, and y holds {len(self.classes_)} class(es)."
            )
        if (
            not 1 <= (1 if self._is_deterministic else self.copies) <= self.cells
            or self.lifespan < 0
            or list(map(len, self.weights)) != [3, 3, 3]
        ):
            raise CasewiseError("Give 1 ≤ copies ≤ cells, lifespan ≥ 0, and 3 × 3 weights.")
        names = list(map(str, self.classes_))
        normal = find_normal(names, None if self.normal is None else [self.normal])
        self._normal = names.index(normal[0]) if normal else 0
        anomalous = labels != self._normal
        self._antigen = self.antigen and find_columns([self.antigen], frame.columns)[0]
        values = self._values(frame.drop(self._antigen or []), labels)
        self._signals: Automatic | Manual = (
            Automatic.of(values, anomalous, self._uses_svd)
            if self.signals is None
            else Manual.of(values, self._schema, self.signals)
        )
        csm, context = self._outputs(self._signals(values))
        self._mean_csm = float(csm.mean())
        self.threshold_ = self._threshold(csm, context, anomalous)
        return self

    def _outputs(self, signals: Array) -> tuple[Array, Array]:
        return cells.outputs(signals, np.array(self.weights, np.float64), self.inflammation)

    def _threshold(self, csm: Array, context: Array, anomalous: Array) -> float:
        """MCAV is cut at the training share of anomalies."""
        return float(anomalous.mean())

    def _lifespans(self, random: np.random.Generator) -> Array:
        return self.lifespan * self._mean_csm * random.uniform(0.5, 1.5, self.cells)

    def _margins(self, mcav: Array, context: Array) -> Array:
        # The mean context only orders the rows that have one MCAV.
        return mcav - self.threshold_ + 1e-9 * np.tanh(context)

    def signals_of(self, X: Any) -> Array:
        """[row, (PAMP, danger, safe)]"""
        frame = self._frame(X, reset=False)
        return self._signals(self._schema.values(frame))

    def stream(self) -> "CellStream":
        """Cells that keep their state from one batch of rows to the next."""
        return CellStream(self)

    def decision_function(self, X: Any) -> Array:
        """Above 0 for `classes_[1]`: the distance of the row's antigen from `threshold_`."""
        margins = self.stream().update(X)
        return -margins if self._normal else margins

    def predict(self, X: Any) -> Array:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.int64)]


class SIDCA(DCA):
    """`DCA` with signals from the SVD of the features (Yang, Dong, Tan and Zhou)."""

    _uses_svd = True


class DeterministicDCA(DCA):
    """The deterministic algorithm: csm = D + S and k = D - 2S, where D is PAMP plus danger.

    Lifespans are spread evenly up to twice `lifespan`, rows go to the cells in turn, and every cell
    hears every row. `copies`, `weights`, `inflammation` and `random_state` play no part.
    """

    _is_deterministic = True

    def _outputs(self, signals: Array) -> tuple[Array, Array]:
        danger, safe = signals[:, 0] + signals[:, 1], signals[:, 2]
        return danger + safe, danger - 2 * safe

    def _lifespans(self, random: np.random.Generator | None = None) -> Array:
        return 2 * self.lifespan * self._mean_csm * np.arange(1, self.cells + 1) / self.cells

    def _threshold(self, csm: Array, context: Array, anomalous: Array) -> float:
        """T_K: the mean k of a row, times the mean number of rows in a cell's life."""
        totals = np.cumsum(csm)
        starts = np.arange(0, len(csm), max(1, len(csm) // 1000))
        ends = np.searchsorted(totals, (totals - csm)[starts, None] + self._lifespans())
        return float(context.mean() * np.maximum(ends - starts[:, None] + 1, 1).mean())

    def _margins(self, mcav: Array, context: Array) -> Array:
        return context - self.threshold_


class CellStream:
    """Feeding rows in any batches gives the scores that one batch of them all would."""

    def __init__(self, model: DCA) -> None:
        model._check_fitted()
        random = np.random.default_rng(model.random_state)
        self._model, self._numbers, self._rows = model, dict[str, int](), 0
        lifespans = model._lifespans(random)
        self._cells = Presentations(lifespans, model.copies, model._is_deterministic, random)

    def update(self, X: Any) -> Array:
        """Take more rows, and give their antigens' margins so far. Above 0 is anomalous."""
        model = self._model
        frame = model._frame(X, reset=False)
        antigens = self._rows + np.arange(frame.height)
        if model._antigen:
            names, inverse = distinct_cells(frame[model._antigen])
            used = np.unique(inverse)
            numbers = np.zeros(len(names), np.int64)
            numbers[used] = [
                self._numbers.setdefault(value_key(names[at]), len(self._numbers)) for at in used
            ]
            antigens = numbers[inverse]
        self._rows += frame.height
        self._cells.add(antigens, *model._outputs(model._signals(model._schema.values(frame))))
        return model._margins(*self._cells.scores())[antigens]

    def scores(self) -> pl.DataFrame:
        """Every antigen so far, with its MCAV and K_α. Without an antigen column, every row."""
        mcav, context = self._cells.scores()
        antigens = list(self._numbers) if self._model._antigen else range(self._rows)
        anomalous = self._model._margins(mcav, context) > 0
        return pl.DataFrame(
            {"antigen": antigens, "mcav": mcav, "k_alpha": context, "anomalous": anomalous}
        )
