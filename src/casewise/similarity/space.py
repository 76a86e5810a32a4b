"""The space that cases are compared in: an axis for each number, and a table for each category."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel
from casewise.similarity.features import CATEGORY, FIRST_UNSEEN, Feature
from casewise.similarity.measures import MISSING, Measures, pack

MOST_KNOTS = 128
_HUGE = 1e300
_RARELY = 0.002


@dataclass(frozen=True)
class Axis:
    """A rising, piecewise-linear map from a number to its coordinate.

    The training range maps to 0..1. Beyond it the coordinate keeps growing, with the logarithm
    of the overshoot. A missing number counts as `stand_in`, and costs `penalty` on top.
    """

    knots: Array
    positions: Array
    stand_in: float
    penalty: float


@dataclass(frozen=True)
class Categories:
    """Distances between a feature's commonest categories. Any other two are 1 apart."""

    closed: bool
    """Whether new categories were rare in training, so that one is a surprise."""
    positions: Array = field(default_factory=lambda: np.zeros(0))
    """[code]: its row of `table`. Like categories are neighbours there, which keeps boxes tight."""
    table: Array | None = None


class _Packed(NamedTuple):
    starts: Array
    knots: Array
    positions: Array
    is_axis: Array


@dataclass(frozen=True)
class Space:
    scales: tuple[Axis | Categories, ...]

    @cached_property
    def measures(self) -> Measures:
        return pack(
            [None if isinstance(s, Axis) else s.table for s in self.scales],
            [s.stand_in if isinstance(s, Axis) else 0 for s in self.scales],
            [s.penalty if isinstance(s, Axis) else 0 for s in self.scales],
        )

    @cached_property
    def known_range(self) -> Array:
        """[feature]: the coordinate above which a value is unlike anything in training."""
        tops = [
            s.positions[-1] if isinstance(s, Axis) else FIRST_UNSEEN - 1 if s.closed else np.inf
            for s in self.scales
        ]
        return np.array(tops, np.float32)

    @cached_property
    def _packed(self) -> _Packed:
        return _Packed(
            np.cumsum([0, *(len(scale.positions) for scale in self.scales)]),
            np.concatenate([s.knots if isinstance(s, Axis) else s.positions for s in self.scales]),
            np.concatenate([scale.positions for scale in self.scales]).astype(np.float64),
            np.array([isinstance(scale, Axis) for scale in self.scales]),
        )

    def encode(self, values: Array) -> Array:
        """Coordinates [record, feature] for values [feature, record]."""
        return _encode(np.ascontiguousarray(values), self._packed)


@kernel
def _encode(values: Array, packed: _Packed) -> Array:
    width, count = values.shape
    coordinates = np.empty((count, width), np.float32)
    for first in range(0, count, 256):
        for j in range(width):
            start, stop = packed.starts[j], packed.starts[j + 1]
            previous, position = np.nan, 0.0
            for row in range(first, min(first + 256, count)):
                value = values[j, row]
                if value != previous:
                    previous = value
                    if packed.is_axis[j]:
                        position = _on_axis(value, packed.knots, packed.positions, start, stop - 1)
                    else:
                        known = value < stop - start
                        position = packed.positions[start + int(value)] if known else value
                coordinates[row, j] = position
    return coordinates


@inlined
def _on_axis(value: float, knots: Array, positions: Array, first: int, last: int) -> float:
    if knots[first] <= value < knots[last]:
        span = last - first
        while span > 1:
            half = span >> 1
            first += half * (knots[first + half] <= value)
            span -= half
        share = (value - knots[first]) / (knots[first + 1] - knots[first])
        return positions[first] + share * (positions[first + 1] - positions[first])
    if value != value:
        return float(MISSING)
    if value == knots[last]:
        return positions[last]
    end, sign = (last, 1.0) if value > knots[last] else (first, -1.0)
    excess = abs(value - knots[end])
    if first == last:
        return sign * (1 + np.log1p(min(excess, _HUGE)))
    return positions[end] + sign * np.log1p(min(excess / (knots[last] - knots[first]), _HUGE)) / 2


def plain_space(features: Sequence[Feature], values: Array, copies: Array) -> Space:
    """The space that needs no labels. Row i of the table stands for `copies[i]` equal ones."""
    return Space(
        tuple(
            _plain_categories(row, copies) if feature.kind == CATEGORY else _plain_axis(row)
            for feature, row in zip(features, values, strict=True)
        )
    )


def _plain_categories(codes: Array, copies: Array) -> Categories:
    """By Good and Turing, new categories come about as often as those seen once."""
    seen_once = np.count_nonzero(np.bincount(codes.astype(np.int64), copies) == 1)
    return Categories(closed=bool(seen_once <= _RARELY * copies.sum()))


def _plain_axis(values: Array) -> Axis:
    """Half rank and half logarithm, so that neither outliers nor crowds flatten the rest."""
    finite = np.sort(np.clip(values[np.isfinite(values)], -_HUGE, _HUGE))
    if not len(finite) or finite[0] == finite[-1]:
        return Axis(finite[:1] if len(finite) else np.zeros(1), np.zeros(1), 0.0, 0.5)
    knots = finite[np.append(True, finite[1:] != finite[:-1])]
    above = finite[np.searchsorted(finite, knots[0], "right") :]
    typical = max(above[len(above) // 2] - knots[0], (knots[-1] - knots[0]) / _HUGE)
    ranks = np.searchsorted(finite, knots) + np.searchsorted(finite, knots, "right")
    logs = np.log1p((knots - knots[0]) / typical)
    positions = ((ranks - ranks[0]) / (ranks[-1] - ranks[0]) + logs / logs[-1]) / 2
    middle = float(positions[np.searchsorted(knots, finite[len(finite) // 2])])
    if len(knots) > MOST_KNOTS:
        # Both ends of each step are kept, so a value that stands out keeps a knot of its own.
        after = np.searchsorted(positions, np.linspace(0, 1, MOST_KNOTS // 2 + 1)[1:-1])
        kept = np.unique(np.concatenate([[0, len(knots) - 1], after - 1, after]))
        between = np.searchsorted(positions, np.linspace(0, 1, MOST_KNOTS - len(kept) + 2)[1:-1])
        kept = np.union1d(kept, between)
        knots, positions = knots[kept], positions[kept]
    return Axis(knots, positions, middle, 0.25)
