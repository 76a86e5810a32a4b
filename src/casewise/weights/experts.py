"""Subjective and composite weights (Huang, Wang, Zhang and He, 2011).

Expert k, with authority λ_k, scores each row i of a questionnaire on each feature j from 0 to 10.
docs/methods.md gives the places where the printed formulas break, and what is used instead.
"""

from dataclasses import dataclass

import numpy as np

from casewise.compiling import Array
from casewise.similarity.space import Space
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised
from casewise.weights.rough import reductions

_LOWEST_SCORE = 0.1
_WIDEST_VARIANCE = 25


@dataclass(frozen=True)
class Panel:
    experts: tuple[str, ...]
    authority: Array
    """[expert]"""
    label: Array
    """[row]: the label that it scores, or that of its case."""
    case: Array
    """[row]: the case that it scores, or -1."""
    scores: Array
    """[expert, row, feature]. NaN is an abstention."""

    def _mean(self, values: Array) -> Array:
        """The λ-weighted mean over the experts who gave a score. NaN if none did."""
        shares = self.authority[:, None, None] * ~np.isnan(self.scores)
        total = np.where(shares.sum(axis=0) > 0, shares.sum(axis=0), np.nan)
        return (shares * np.nan_to_num(values)).sum(axis=0) / total

    @property
    def mean(self) -> Array:
        """[row, feature]: b_ij"""
        return self._mean(self.scores)

    @property
    def consensus(self) -> Array:
        """a_ij: the λ-weighted geometric mean, which is 0 only if all say so.

        A feature that nobody scored gets its row's average.
        """
        scores = np.exp(self._mean(np.log(np.maximum(self.scores, _LOWEST_SCORE))))
        scores[self.mean == 0] = 0
        return np.where(np.isnan(scores), np.nanmean(scores, axis=1, keepdims=True), scores)

    @property
    def dispute(self) -> Array:
        """μ_ij: the feature's share of its row's squared deviations, times their size."""
        squares = (self.scores - self.mean) ** 2
        size = np.nansum(self._mean(squares), axis=1, keepdims=True) / _WIDEST_VARIANCE
        return np.minimum(normalised(np.nansum(squares, axis=0)) * size, 1)

    @property
    def weights(self) -> Array:
        """ω_ij = ω′_ij (1 - μ_ij), renormalised."""
        return normalised(normalised(self.consensus) * (1 - self.dispute))

    def profiles(self, weights: Array) -> Profiles:
        """Hand out weights [row, feature]. Labels that have no row get their mean."""
        rows = list(zip(self.label.tolist(), self.case.tolist(), weights, strict=True))
        by_label = {label: row for label, case, row in rows if case < 0}
        by_case = {case: row for _, case, row in rows if case >= 0}
        return Profiles(weights.mean(axis=0), by_label, by_case)


def closeness(agreement: Array) -> Array:
    """τ_j = d⁰² / (d⁰² + d*²), from s [row, feature]: d⁰² = Σ_i s², and d*² = Σ_i (1 - s)²."""
    from_none, from_full = (agreement**2).sum(axis=0), ((1 - agreement) ** 2).sum(axis=0)
    return from_none / (from_none + from_full)


def composite(subjective: Array, objective: Array) -> tuple[Array, Array]:
    """ω*_ij = ω_ij τ_j renormalised, or β where that is all zero; and τ."""
    larger = np.maximum(subjective, objective)
    tau = closeness(np.minimum(subjective, objective) / np.where(larger > 0, larger, 1))
    product = subjective * tau
    return normalised(np.where(product.any(axis=1, keepdims=True), product, objective)), tau


def learn_subjective(examples: Examples, plain: Space, panel: Panel) -> list[Learned]:
    return [Learned(plain, panel.profiles(panel.weights))]


def learn_composite(examples: Examples, plain: Space, panel: Panel) -> list[Learned]:
    candidates = []
    for found in reductions(examples):
        # β is 0 outside the reduct, which would veto every expert.
        objective = (found.weights + found.unreduced) / 2
        weights, tau = composite(panel.weights, objective)
        workings = {"objective": objective, "closeness": tau}
        candidates.append(Learned(plain, panel.profiles(weights), workings))
    return candidates
