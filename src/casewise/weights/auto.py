"""The default weights: a boosted teacher's axes and weights, refined by gradient descent."""

from dataclasses import replace

import numpy as np

from casewise.similarity.space import Axis, Categories, Space, is_declared
from casewise.weights.categories import value_differences, with_stand_in
from casewise.weights.descent import descend
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised
from casewise.weights.teacher import Splits, find_splits, warped

_FLOOR = 0.04
"""The share of the weight that all features get alike, so that none is invisible."""


def equal(examples: Examples, plain: Space) -> list[Learned]:
    return [Learned(plain, Profiles(np.full(len(plain.scales), 1 / len(plain.scales))))]


def taught(examples: Examples, plain: Space, splits: Splits) -> Learned:
    scales: list[Axis | Categories] = []
    for j, (scale, values) in enumerate(zip(plain.scales, examples.values, strict=True)):
        if is_declared(scale):
            scales.append(scale)
        elif isinstance(scale, Categories):
            scales.append(value_differences(scale, values, examples))
        else:
            own = splits.feature == j
            axis = warped(scale, splits.segment[own], splits.credit[own])
            scales.append(with_stand_in(axis, values, examples))
    credit = normalised(np.bincount(splits.feature, splits.credit, len(scales)))
    space = replace(plain, scales=tuple(scales))
    return Learned(space, Profiles((1 - _FLOOR) * credit + _FLOOR / len(scales)))


def learn(examples: Examples, plain: Space) -> list[Learned]:
    """The teacher's weights, then refined ones with none, half and all of each label's own."""
    first = taught(examples, plain, find_splits(examples, plain))
    refined = descend(examples, first)
    overall, by_label = refined.profiles.overall, refined.profiles.by_label
    halfway = {label: (overall + own) / 2 for label, own in by_label.items()}
    shrunk = [Learned(refined.space, Profiles(overall, layer)) for layer in ({}, halfway)]
    return [first, *shrunk, refined]
