"""Distances that follow from labels: between categories, and from a number to a missing one.

Two categories are near if their rows have like labels (Stanfill and Waltz's value difference).
"""

from dataclasses import replace

import numpy as np

from casewise.compiling import Array
from casewise.similarity.space import Axis, Categories
from casewise.weights.examples import Examples

_PRIOR_ROWS = 3
_LEAST_DISTANCE = 0.25
_LARGEST_TABLE = 128
_MOST_LABELS = 64
_STRETCHES = 8


def _label_shares(codes: Array, size: int, examples: Examples) -> Array:
    """[code, label], drawn toward the overall shares where a code has few rows."""
    width = min(examples.label_count, _MOST_LABELS)
    cells = codes * width + examples.label % width
    counts = np.bincount(cells, examples.influence, size * width).reshape(size, width)
    counts += _PRIOR_ROWS * counts.sum(axis=0) / counts.sum()
    return counts / counts.sum(axis=1, keepdims=True)


def value_differences(plain: Categories, values: Array, examples: Examples) -> Categories:
    size = int(min(values.max() + 1, _LARGEST_TABLE))
    codes = np.minimum(values, size).astype(np.int64)
    if len(np.unique(codes)) < 3:
        return plain
    shares = np.sqrt(_label_shares(codes, size + 1, examples)[:size])
    gaps = np.sqrt(((shares[:, None] - shares) ** 2).sum(axis=2))
    if gaps.max() < 1e-9:
        return plain
    table = (1 - _LEAST_DISTANCE) * gaps / gaps.max() + _LEAST_DISTANCE * (1 - np.eye(size))
    order = _chain(table)
    return Categories(plain.closed, np.argsort(order), table[np.ix_(order, order)])


def _chain(table: Array) -> list[int]:
    """An order that starts at one extreme and always steps to the nearest category left."""
    order = [int(table.max(axis=1).argmax())]
    left = np.ones(len(table), np.bool_)
    for _ in range(len(table) - 1):
        left[order[-1]] = False
        order.append(int(np.where(left, table[order[-1]], np.inf).argmin()))
    return order


def with_stand_in(axis: Axis, values: Array, examples: Examples) -> Axis:
    """Let a missing number count as the stretch of the axis whose labels are most like its own."""
    missing = np.isnan(values)
    if missing.sum() < 3 or missing.all() or len(axis.knots) < 2:
        return axis
    positions = np.interp(np.where(missing, axis.knots[0], values), axis.knots, axis.positions)
    stretch = np.where(missing, _STRETCHES, positions * (_STRETCHES - 1e-6)).astype(np.int64)
    shares = np.sqrt(_label_shares(stretch, _STRETCHES + 1, examples))
    filled = np.unique(stretch[~missing])
    gaps = np.linalg.norm(shares[filled] - shares[-1], axis=1)
    span = np.linalg.norm(shares[filled, None] - shares[filled], axis=2).max()
    likeness = np.bincount(stretch)[filled] * np.exp(-4 * gaps / (span + gaps.min() + 1e-9))
    centres = np.bincount(stretch, positions)[filled] / np.bincount(stretch)[filled]
    penalty = np.clip(gaps.min() / (span + 1e-9), 0.1, 1)
    return replace(
        axis, stand_in=float(np.average(centres, weights=likeness)), penalty=float(penalty)
    )
