"""PAMP, danger and safe signals from a table's features (Yang, Dong, Tan and Zhou; restored).

Automatic signals: scale; optionally project on the uncentred SVD's leading components and scale
again; rank by the information gain of the best single split. With z the top one, less that split
and turned to rise with anomalies, PAMP = max(z, 0) and safe = max(-z, 0). Danger is the others'
mean distance from their means in the normal class. Centring z on its mean instead would put the
boundary inside the larger class.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from casewise.compiling import Array
from casewise.errors import CasewiseError, quoted, unknown
from casewise.similarity.features import CATEGORY
from casewise.similarity.roles import find_columns
from casewise.similarity.schema import Schema

KINDS = ("pamp", "danger", "safe")
_ENERGY = 0.9
_BINS = 1024


@dataclass(frozen=True)
class Scaling:
    """To 0..1 over the training range, by row of [feature, record]. A missing value is the mean."""

    low: Array
    span: Array
    usual: Array

    @classmethod
    def of(cls, values: Array) -> "Scaling":
        finite = np.isfinite(values)
        low = values.min(axis=1, keepdims=True, where=finite, initial=np.inf)
        high = values.max(axis=1, keepdims=True, where=finite, initial=-np.inf)
        total = values.sum(axis=1, keepdims=True, where=finite)
        usual = total / np.maximum(finite.sum(axis=1, keepdims=True), 1)
        return cls(np.minimum(low, usual), np.where(high > low, high - low, 1), usual)

    def __call__(self, values: Array) -> Array:
        scaled = np.where(np.isnan(values), self.usual, values)
        scaled -= self.low
        scaled /= self.span
        return np.clip(scaled, 0, 1, out=scaled)


def best_split(scaled: Array, anomalous: Array) -> tuple[float, float]:
    """The information gain, in bits, of the best of `_BINS` even cuts, and where it falls."""
    bins = (scaled * (_BINS - 1)).astype(np.int64)
    below = np.bincount(2 * bins + anomalous, minlength=2 * _BINS).reshape(-1, 2).cumsum(axis=0)

    def bits(counts: Array) -> Array:
        shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        return -(counts * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)

    left = bits(below) + bits(below[-1] - below)
    best = np.flatnonzero(left == left.min())
    return float(bits(below[-1]) - left.min()) / len(scaled), (best[len(best) // 2] + 1) / (
        _BINS - 1
    )


@dataclass(frozen=True)
class Automatic:
    scaling: Scaling
    projection: tuple[Array, Scaling] | None
    top: int
    centre: float
    sign: float
    normal_means: Array

    @classmethod
    def of(cls, values: Array, anomalous: Array, use_svd: bool) -> "Automatic":
        scaling, projection = Scaling.of(values), None
        parts = scaling(values)
        if use_svd:
            if len(parts) <= parts.shape[1]:
                energy, basis = (side[..., ::-1] for side in np.linalg.eigh(parts @ parts.T))
            else:
                basis, singular, _ = np.linalg.svd(parts, full_matrices=False)
                energy = singular**2
            kept = max(2, int(np.searchsorted(energy.cumsum(), _ENERGY * energy.sum())) + 1)
            basis = np.ascontiguousarray(basis[:, :kept].T)
            projection = (basis, Scaling.of(parts := basis @ parts))
            parts = projection[1](parts)
        gains, cuts = np.array([best_split(part, anomalous) for part in parts]).T
        top, normal_means = int(gains.argmax()), parts[:, ~anomalous].mean(axis=1, keepdims=True)
        centre, sign = cuts[top], 1.0 if normal_means[top] <= parts[top].mean() else -1.0
        return cls(scaling, projection, top, float(centre), sign, normal_means)

    def __call__(self, values: Array) -> Array:
        """[record, signal]"""
        parts = self.scaling(values)
        if self.projection is not None:
            parts = self.projection[1](self.projection[0] @ parts)
        z, gaps = self.sign * (parts[self.top] - self.centre), np.abs(parts - self.normal_means)
        danger = (gaps.sum(axis=0) - gaps[self.top]) / max(len(parts) - 1, 1)
        return np.column_stack([np.maximum(z, 0), danger, np.maximum(-z, 0)])


@dataclass(frozen=True)
class Manual:
    """Each signal is the mean of some scaled features. "-name" turns one upside down."""

    scaling: Scaling
    mix: Array
    """[signal, feature]"""

    @classmethod
    def of(
        cls, values: Array, schema: Schema, given: Mapping[str, Sequence[str] | str]
    ) -> "Manual":
        mix = np.zeros((len(KINDS), len(values)))
        for kind, chosen in given.items():
            if kind not in KINDS:
                raise unknown("signal", kind, KINDS)
            names = [chosen] if isinstance(chosen, str) else chosen
            for name in names:
                [found] = find_columns([name.removeprefix("-")], schema.names, "feature")
                at = schema.names.index(found)
                if schema.features[at].kind == CATEGORY:
                    raise CasewiseError(
                        f"{quoted(found)} holds categories, and a signal needs numbers."
                    )
                mix[KINDS.index(kind), at] = (-1 if name.startswith("-") else 1) / len(names)
        return cls(Scaling.of(values), mix)

    def __call__(self, values: Array) -> Array:
        return (self.mix @ self.scaling(values)).T - np.minimum(self.mix, 0).sum(axis=1)
