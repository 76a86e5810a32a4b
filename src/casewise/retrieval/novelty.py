"""How unlike its precedents a record is, and how suspicious that makes it.

Novelty has its own distance, because weights learned on known attacks can hide the features in
which a new one differs. Every feature has a floor under its weight, gaps have no upper limit, and
the worst stray from anything seen in training is added on top.
"""

from typing import Any, NamedTuple

import numpy as np

from casewise.compiling import Array, inlined, kernel, summing
from casewise.similarity.deltas import MISSING
from casewise.similarity.space import Axis, Space

_FLOOR = 0.5
"""The share of the weight that all features get alike."""
_STRAY = np.float32(0.5)
_GAP_TO_MISSING = np.float32(0.5)


class Gauge(NamedTuple):
    """[feature]"""

    weights: Array
    widest: Array
    """The largest gap: 1 between categories, and none on an axis."""
    bottoms: Array
    tops: Array

    @classmethod
    def of(cls, space: Space, weights: Array) -> "Gauge":
        floored = (1 - _FLOOR) * weights + _FLOOR / len(weights)
        widest = [np.inf if isinstance(scale, Axis) else 1 for scale in space.scales]
        return cls(floored.astype(np.float32), np.array(widest, np.float32), *space.known_range)


class Alarm(NamedTuple):
    """Levels set on held-out records."""

    novel: float = 1.0
    """The strangeness above which a record is novel."""
    far: float = 1.0
    """A distance that normal records rarely are from the nearest normal case."""
    threshold: float = 0.5


def suspicion(to_normal: Array, to_attack: Array, attack_share: Array, far: float) -> Array:
    """From 0 to 1. It passes 0.5 where an attack is closer than normal is, or normal is `far`."""
    both = to_normal + np.minimum(to_attack, far)
    return np.divide(to_normal, both, out=attack_share.copy(), where=both > 0)


@inlined
def _gap(gauge: Gauge, j: int, value: float, other: float) -> tuple[Any, Any]:
    """The gap between two values, and how much of it lies outside the training range."""
    gap = min(abs(value - other), gauge.widest[j])
    overshoot = max(value - gauge.tops[j], gauge.bottoms[j] - value)
    if (value == MISSING) != (other == MISSING):
        return _GAP_TO_MISSING, np.float32(0)
    return gap, min(gap, overshoot)


@summing
def strangeness(gauge: Gauge, coordinates: Array, records: Array, ids: Array) -> Array:
    """The novelty distance from each record to each case in its row of `ids`. Infinite for -1."""
    result = np.full(ids.shape, np.inf)
    for row in range(len(ids)):
        record, strays = records[row], False
        for j in range(len(record)):
            is_below = (record[j] < gauge.bottoms[j]) & (record[j] != MISSING)
            strays |= (record[j] > gauge.tops[j]) | is_below
        for i in range(ids.shape[1]):
            if ids[row, i] < 0:
                continue
            case, total, worst = coordinates[ids[row, i]], np.float32(0), np.float32(0)
            for j in range(len(record)):
                total += gauge.weights[j] * _gap(gauge, j, record[j], case[j])[0]
            for j in range(len(record) if strays else 0):
                worst = max(worst, _gap(gauge, j, record[j], case[j])[1])
            result[row, i] = total + _STRAY * worst
    return result


@kernel
def differences(gauge: Gauge, records: Array, cases: Array) -> Array:
    """[record, feature]: each feature's part in the strangeness of a record beside a case."""
    result = np.empty(records.shape, np.float32)
    for row in range(len(records)):
        for j in range(records.shape[1]):
            gap, stray = _gap(gauge, j, records[row, j], cases[row, j])
            result[row, j] = gauge.weights[j] * gap + _STRAY * max(stray, 0)
    return result
