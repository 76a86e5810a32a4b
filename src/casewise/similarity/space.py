"""The space that cases are compared in: an axis for each number, and a table for each category."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, in_threads, inlined, kernel
from casewise.measures.kinds import Curve, NumberMeasure
from casewise.similarity.deltas import MEAN, MISSING, Measures, pack
from casewise.similarity.features import CATEGORY, FIRST_UNSEEN, Feature
from casewise.similarity.lexicon import Lexicon

MOST_KNOTS = 128
_HUGE, _FARTHEST = 1e300, 1e8
_RARELY = 0.002


class Ruler(NamedTuple):
    """coordinate = (number - origin) · scale. A power of two as the scale keeps gaps exact."""

    origin: float
    scale: float
    curve: Curve
    """Over coordinates."""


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
    ruler: Ruler | None = None
    """Under a declared measure, the axis is straight, and nothing learned may bend it."""


@dataclass(frozen=True)
class Categories:
    """Distances between a feature's commonest categories. Any other two are 1 apart."""

    closed: bool
    """Whether new categories were rare in training, so that one is a surprise."""
    positions: Array = field(default_factory=lambda: np.zeros(0))
    """[code]: its row of `table`. Like categories are neighbours there, which keeps boxes tight."""
    table: Array | None = None
    declared: int = 0
    """Under a declared measure, the number of words that it was built with."""


class _Packed(NamedTuple):
    starts: Array
    knots: Array
    positions: Array
    is_axis: Array
    rulers: Array
    """[feature, (origin, scale, period)], or zeros."""


@dataclass(frozen=True)
class Space:
    scales: tuple[Axis | Categories, ...]
    aggregate: int = MEAN
    lexicons: Mapping[int, Lexicon] = field(default_factory=dict, compare=False)
    """They follow from the features, and are not stored."""

    def worded_by(self, features: Sequence[Feature]) -> "Space":
        lexicons = {j: each.lexicon for j, each in enumerate(features) if each.lexicon}
        return replace(self, lexicons=lexicons) if lexicons else self

    @cached_property
    def _rulers(self) -> dict[int, Ruler]:
        return {j: s.ruler for j, s in enumerate(self.scales) if isinstance(s, Axis) and s.ruler}

    @cached_property
    def measures(self) -> Measures:
        packed = pack(
            [None if isinstance(s, Axis) else s.table for s in self.scales],
            [s.stand_in if isinstance(s, Axis) else 0 for s in self.scales],
            [s.penalty if isinstance(s, Axis) else 0 for s in self.scales],
            {j: ruler.curve for j, ruler in self._rulers.items()},
            self.aggregate,
        )
        return Measures(packed, self.lexicons)

    @cached_property
    def known_range(self) -> Array:
        """[(lowest, highest), feature]: beyond these a value is unlike anything in training."""

        def ends(scale: Axis | Categories) -> tuple[float, float]:
            if isinstance(scale, Axis):
                return scale.positions[0], scale.positions[-1]
            return 0, (scale.declared or FIRST_UNSEEN) - 1 if scale.closed else np.inf

        return np.array(list(map(ends, self.scales)), np.float32).T.copy()

    @cached_property
    def _packed(self) -> _Packed:
        rulers = np.zeros((len(self.scales), 3))
        for j, ruler in self._rulers.items():
            rulers[j] = ruler.origin, ruler.scale, ruler.curve.period
        return _Packed(
            np.cumsum([0, *(len(scale.positions) for scale in self.scales)]),
            np.concatenate([s.knots if isinstance(s, Axis) else s.positions for s in self.scales]),
            np.concatenate([scale.positions for scale in self.scales]).astype(np.float64),
            np.array([isinstance(scale, Axis) for scale in self.scales]),
            rulers,
        )

    def encode(self, values: Array) -> Array:
        """Coordinates [record, feature] for values [feature, record]."""
        values, packed, count = np.ascontiguousarray(values), self._packed, values.shape[1]
        coordinates = np.empty((count, len(values)), np.float32)
        starts = range(0, count, step := max(4096, count // 16))
        in_threads(
            lambda at: _encode(values, packed, at, min(at + step, count), coordinates), starts
        )
        return coordinates


@kernel
def _encode(values: Array, packed: _Packed, begin: int, end: int, coordinates: Array) -> None:
    for first in range(begin, end, 256):
        for j in range(len(values)):
            start, stop = packed.starts[j], packed.starts[j + 1]
            previous, position = np.nan, 0.0
            for row in range(first, min(first + 256, end)):
                value = values[j, row]
                if value != previous:
                    previous = value
                    if packed.rulers[j, 1]:
                        position = _on_ruler(value, packed.rulers, j)
                    elif packed.is_axis[j]:
                        position = _on_axis(value, packed.knots, packed.positions, start, stop - 1)
                    else:
                        known = value < stop - start
                        position = packed.positions[start + int(value)] if known else value
                coordinates[row, j] = position


@inlined
def _on_ruler(value: float, rulers: Array, j: int) -> float:
    position = min(max((value - rulers[j, 0]) * rulers[j, 1], -_FARTHEST), _FARTHEST)
    if value != value:
        return float(MISSING)
    return position % rulers[j, 2] if rulers[j, 2] else position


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


def plain_space(
    features: Sequence[Feature], values: Array, copies: Array, aggregate: int = MEAN
) -> Space:
    """The space that needs no labels. Row i of the table stands for `copies[i]` equal ones."""

    def scale(feature: Feature, row: Array) -> Axis | Categories:
        if feature.kind == CATEGORY:
            return _plain_categories(feature, row, copies)
        axis, measure = _plain_axis(row), feature.measure
        return _straight(axis, measure) if isinstance(measure, NumberMeasure) else axis

    return Space(tuple(map(scale, features, values)), aggregate).worded_by(features)


def is_declared(scale: Axis | Categories) -> bool:
    return bool(scale.ruler if isinstance(scale, Axis) else scale.declared)


def _plain_categories(feature: Feature, codes: Array, copies: Array) -> Categories:
    """By Good and Turing, new categories come about as often as those seen once."""
    seen_once = np.count_nonzero(np.bincount(codes.astype(np.int64), copies) == 1)
    declared = len(feature.categories) if feature.lexicon else 0
    return Categories(bool(seen_once <= _RARELY * copies.sum()), declared=declared)


def _straight(axis: Axis, measure: NumberMeasure) -> Axis:
    """Coordinates are finest near the origin, so that is a middling value."""
    span = float(axis.knots[-1] - axis.knots[0])
    curve = measure.curve(span)
    reach = curve.period or span or curve.width or 1
    origin = 0 if curve.period else axis.knots[np.abs(axis.positions - axis.stand_in).argmin()]
    scale = float(2 ** -np.ceil(np.log2(reach)))
    curve = curve._replace(
        width=curve.width * scale, start=curve.start * scale, period=curve.period * scale
    )
    positions = (axis.knots - origin) * scale
    if curve.period:
        positions = np.linspace(0, curve.period, len(positions))
    return Axis(axis.knots, positions, 0.0, 1.0, Ruler(float(origin), scale, curve))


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
