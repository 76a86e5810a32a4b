"""Axes and weights from the splits of a boosted model, which detection then has no need of.

A feature's weight is the sum of the square roots of its splits' gains. Its axis is stretched
where those splits fall, so two numbers are far apart if many good splits lie between them.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from casewise.compiling import Array
from casewise.similarity.space import Axis, Categories, Space
from casewise.weights.examples import Examples

_MOST_ROWS, _MOST_TREES, _ROUNDS = 30_000, 500, 70
_PLAIN_SHARE = 0.3
_BLUR = 0.06
_MOST_LABELS = 32
_MOST_CATEGORIES = 250


class Splits(NamedTuple):
    feature: Array
    segment: Array
    """The stretch between two knots that a split on a number falls in."""
    credit: Array


def find_splits(examples: Examples, space: Space, numbers: Array | None = None) -> Splits:
    """To predict the labels or, if they are given, `numbers` for each example."""
    import lightgbm

    rows, counts = examples.thinned(_MOST_ROWS)
    sample = examples.take(rows)
    commonest_first = np.argsort(-np.bincount(sample.label), kind="stable")
    target = np.minimum(np.argsort(commonest_first), _MOST_LABELS - 1)[sample.label]
    classes = int(target.max()) + 1
    if classes < 2:
        return Splits(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    settings = {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "learning_rate": 0.1,
        "num_leaves": 24,
        "feature_fraction_bynode": 0.5,
        "feature_fraction": min(1.0, max(0.05, 1000 / len(space.scales))),
        "bagging_fraction": 0.8 if len(sample) > 20 else 1.0,
        "bagging_freq": 1,
        "min_data_in_leaf": min(5, 1 + len(sample) // 20),
        "min_data_in_bin": 1,
        "min_data_per_group": 10,
        "lambda_l2": 1.0,
        "max_delta_step": 10,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        # OpenMP's threads spin while they wait, which on a busy machine costs twenty times over.
        "num_threads": 1,
        "verbosity": -1,
    }
    if numbers is not None:
        target, classes = numbers[rows], 1
        settings |= {"objective": "regression", "num_class": 1}
    coded = [j for j, scale in enumerate(space.scales) if isinstance(scale, Categories)]
    bins = np.array(list(map(_bins, space.scales, sample.values)), np.float32).T
    table = lightgbm.Dataset(bins, target, weight=counts, categorical_feature=coded)
    rounds = min(_ROUNDS, max(20, _MOST_TREES // classes))
    model = lightgbm.train(settings, table, rounds, keep_training_booster=True).model_to_string()

    def column(name: str) -> Array:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", model)).split(), np.float64)

    segment = np.clip(column("threshold"), 0, 1e6).astype(np.int64)
    return Splits(column("split_feature").astype(np.int64), segment, np.sqrt(column("split_gain")))


def _bins(scale: Axis | Categories, values: Array) -> Array:
    if isinstance(scale, Categories):
        return np.minimum(values, _MOST_CATEGORIES)
    return np.where(np.isnan(values), np.nan, np.searchsorted(scale.knots, values))


def warped(axis: Axis, segments: Array, credits: Array) -> Axis:
    """Stretch an axis where splits fall. A split past the last knot parts off missing values."""
    inside = segments < len(axis.knots) - 1
    if not credits[inside].sum():
        return replace(axis, penalty=1.0) if credits.sum() else axis
    steps = np.diff(axis.positions)
    credit = np.bincount(segments[inside], credits[inside], len(steps))
    # A split's exact place is partly luck, so its credit spreads a little.
    middles = axis.positions[:-1] + steps / 2
    spread = steps * np.exp(-np.abs(middles[:, None] - middles) / _BLUR) + 1e-300
    credit = (credit[:, None] * spread / spread.sum(axis=1, keepdims=True)).sum(axis=0)
    steps = (1 - _PLAIN_SHARE) * credit / credit.sum() + _PLAIN_SHARE * steps
    positions = np.append(0, np.cumsum(steps)) / steps.sum()
    stand_in = float(np.interp(axis.stand_in, axis.positions, positions))
    return Axis(axis.knots, positions, stand_in, axis.penalty)
