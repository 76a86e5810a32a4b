"""Any table as a matrix of numbers, for models that need one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casewise.compiling import Array
from casewise.similarity.features import CATEGORY, Feature

_MOST_CATEGORIES = 100
_HUGE = 1e30


@dataclass(frozen=True)
class Column:
    """How one feature becomes numbers, as settled on the training rows alone."""

    categories: Array | None
    low: float = -np.inf
    high: float = np.inf
    stand_in: float = np.nan
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(
        cls, feature: Feature, values: Array, is_scaled: bool, keeps_gaps: bool = False
    ) -> "Column":
        if feature.kind == CATEGORY:
            return cls(np.unique(values)[:_MOST_CATEGORIES])
        finite = np.clip(values[np.isfinite(values)], -_HUGE, _HUGE)
        if not len(finite):
            return cls(None, 0, 0, 0)
        stand_in = (
            np.nan if keeps_gaps else np.partition(finite, len(finite) // 2)[len(finite) // 2]
        )
        scale = (finite.mean(), finite.std() or 1.0) if is_scaled else (0.0, 1.0)
        return cls(None, finite.min(), finite.max(), stand_in, *scale)

    def __call__(self, values: Array) -> Array:
        """[row, one or more]. A missing number is the median, and an infinite one the extreme."""
        if self.categories is not None:
            return (values[:, None] == self.categories).astype(np.float64)
        filled = np.nan_to_num(values, nan=self.stand_in, neginf=self.low, posinf=self.high)
        return ((np.clip(filled, -_HUGE, _HUGE) - self.centre) / self.spread)[:, None]


def as_matrix(columns: Sequence[Column], values: Array) -> Array:
    return np.hstack([column(row) for column, row in zip(columns, values, strict=True)])
