"""A labelled table with its folds, and what it takes to score subsets of its features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.similarity.equality import fingerprints
from casewise.similarity.features import Feature
from casewise.weights.examples import FOLDS, Examples

Subset = tuple[int, ...]
"""Features by number, in rising order."""

Split = tuple[Array, Array]
"""The rows to train on, and those to score."""


@dataclass(frozen=True)
class Problem:
    features: tuple[Feature, ...]
    values: Array
    """[feature, row]"""
    label: Array
    weight: Array
    splits: Sequence[Split]
    label_count: int
    normal: int
    """The label that a one-class model learns."""

    @classmethod
    def of(cls, examples: Examples, normal: int = 0, most: int | None = None) -> "Problem":
        """Up to `most` distinct rows, in folds that keep equal rows and groups together."""
        if most is not None and len(examples) > most:
            examples = examples.take(np.arange(most))
        masks = [mask for fold in range(FOLDS) if 0 < (mask := examples.fold == fold).mean() < 1]
        if not masks:
            raise CasewiseError("Selecting features takes more than 1 sample that is distinct.")
        splits = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]
        table = (examples.features, examples.values, examples.label, examples.influence)
        return cls(*table, splits, examples.label_count, normal)

    def only(self, split: Split) -> "Problem":
        return replace(self, splits=[split])

    def every(self, stride: int) -> "Problem":
        splits = [
            (a[a % stride == 0] // stride, b[b % stride == 0] // stride) for a, b in self.splits
        ]
        return replace(
            self,
            values=np.ascontiguousarray(self.values[:, ::stride]),
            label=self.label[::stride].copy(),
            weight=self.weight[::stride].copy(),
            splits=splits,
        )

    @cached_property
    def _bits(self) -> Array:
        return np.where(np.isnan(self.values), np.nan, self.values + 0.0).view(np.uint64)

    def kinds(self, subset: Subset, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """One of `rows` for each kind that the subset and label tell apart, and their kinds."""
        hashes = fingerprints(self._bits[list(subset)][:, rows].T) + self.label[rows].astype(
            np.uint64
        )
        order = np.argsort(hashes)
        starts = np.append(True, hashes[order[1:]] != hashes[order[:-1]])
        kind = np.empty(len(order), np.int64)
        kind[order] = np.cumsum(starts) - 1
        return order[starts], kind


class Evaluator(Protocol):
    is_costly: bool
    """Whether a fold costs so much that weak candidates are worth dropping after each."""
    can_glance: bool
    """Whether a first look, with a share of the rows, saves time."""

    def scores(self, subsets: Sequence[Subset], folds: Sequence[int], share: float = 1.0) -> Array:
        """[subset, fold], higher is better. `share` is for a glance."""
        ...
