"""Changes to weights that are in use, and what each does to held-out accuracy."""

from dataclasses import replace

import numpy as np

from casewise import progress
from casewise.compiling import Array, in_threads
from casewise.weights.calibration import Readings, carried_over
from casewise.weights.examples import FEW, Examples
from casewise.weights.fitting import Fitted
from casewise.weights.methods import Adjuster
from casewise.weights.profiles import Learned, Weights
from casewise.weights.trials import Poll, Trial


def _trials(examples: Examples, fitted: Fitted) -> list[Trial]:
    progress.report("Validating on held-out rows")
    return [
        Trial.of(examples.take(~mask), examples.take(mask), fitted.space, fitted.weights)
        for mask in examples.held_out()
    ]


def reweighted(examples: Examples, old: Fitted, weights: Weights, normal: Array) -> Fitted:
    """Other weights on the same axes, with the alarm levels moved to match."""
    before = _trials(examples, old)
    after = [trial.reweighted(weights) for trial in before]
    return Fitted(old.space, weights, carried_over(old.calibration, before, after, normal))


def adjusted(examples: Examples, old: Fitted, adjust: Adjuster, normal: Array) -> Fitted:
    """Like `fit`, for a method that starts from the weights in use."""
    before = _trials(examples, old)
    parts = [trial.known for trial in before]
    if len(examples) < FEW or not before:
        parts.append(examples)
    start = Learned(old.space, old.weights.learned)
    results = in_threads(lambda part: adjust(part, start), parts)
    weights = [replace(old.weights, learned=result.profiles, workings={}) for result in results]
    after = [trial.reweighted(new) for trial, new in zip(before, weights, strict=False)]
    return Fitted(old.space, weights[-1], carried_over(old.calibration, before, after, normal))


def accuracy_now(examples: Examples, old: Fitted, learned_from: int) -> float | None:
    """What weights learned on the cases before `learned_from` score on today's held-out rows.

    On a small table they have seen those cases, so the accuracy recorded then stands in for them.
    """
    trials, vote = _trials(examples, old), old.calibration.vote
    if not trials:
        return None
    poll = Poll.of(trials, vote.k)
    right = poll.right(vote).astype(np.float64)
    if len(examples) < FEW and old.calibration.accuracy is not None:
        seen = np.concatenate([trial.held.case for trial in trials]) < learned_from
        right[seen] = old.calibration.accuracy
    return float(np.average(right, weights=poll.influence))


def alarm_rate(sample: Examples, old: Fitted, normal: Array) -> float:
    """A sample is sparser than its base, so the base's budget is a larger share here."""
    readings = Readings.of(_trials(sample, old), old.calibration.vote, normal)
    return readings.rates(old.calibration.alarm)[0 if normal.any() else 1]
