"""Learn weights by some method, choose among its candidates, and calibrate the choice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from casewise import progress
from casewise.compiling import Array, in_threads
from casewise.retrieval.judge import Judge
from casewise.retrieval.novelty import Alarm, Gauge
from casewise.retrieval.vote import Vote
from casewise.similarity.deltas import MEAN
from casewise.similarity.space import Space, plain_space
from casewise.weights.calibration import Calibration, Readings, calibrated_vote
from casewise.weights.examples import FEW, Examples
from casewise.weights.profiles import Learned, Weights
from casewise.weights.trials import MOST_PRECEDENTS, USUAL_PRECEDENTS, Poll, Trial, engine_of

Method = Callable[[Examples, Space], list[Learned]]
"""From examples and their plain space to one or more candidates, the simplest first."""

_WORTH_IT = 0.003
"""The share of the error that a less simple candidate must save."""


@dataclass(frozen=True)
class Fitted:
    space: Space
    weights: Weights
    calibration: Calibration

    def judge(self, examples: Examples, normal: Array) -> Judge:
        engine, calibration = engine_of(examples, self.space, self.weights), self.calibration
        gauge = Gauge.of(self.space, engine.profiles[0])
        return Judge(engine, gauge, calibration.vote, normal, calibration.alarm)


def fit(
    examples: Examples,
    method: Method,
    normal: Array,
    false_alarms: float | None,
    kept: Weights | None = None,
    aggregate: int = MEAN,
) -> Fitted:
    """What a person set in `kept` stays. Without `false_alarms`, no alarm levels are set.

    A small table is learned once for each fold and once whole. A large one is learned once, and
    its held-out part then joins the cases without having shaped the weights.
    """
    masks = examples.held_out()
    parts = [examples.take(~mask) for mask in masks]
    if len(examples) < FEW or not masks:
        parts.append(examples)
    progress.report("Learning weights")
    attempts = in_threads(
        lambda part: method(part, plain_space(part.features, part.values, part.mass, aggregate)),
        parts,
    )

    def weights_of(learned: Learned) -> Weights:
        if kept is None:
            return learned.weights
        return Weights(learned.profiles, kept.manual, kept.rates, learned.workings)

    if not masks:
        only = attempts[0][0]
        return Fitted(only.space, weights_of(only), Calibration(Vote(k=len(examples) + 1), Alarm()))

    progress.report("Validating on held-out rows")
    held = [examples.take(mask) for mask in masks]
    least = np.inf
    for candidates in zip(*attempts, strict=True):
        tried = [
            Trial.of(known, rest, learned.space, weights_of(learned))
            for known, rest, learned in zip(parts, held, candidates, strict=False)
        ]
        polled = Poll.of(tried)
        error, best_vote = polled.best_vote()
        if error < least * (1 - _WORTH_IT):
            least, vote, poll, trials, chosen = error, best_vote, polled, tried, candidates[-1]

    progress.report("Calibrating")
    if vote.k == USUAL_PRECEDENTS:
        poll = Poll.of(trials, MOST_PRECEDENTS)
        vote = poll.best_vote()[1]
    vote, alarm = calibrated_vote(poll, vote, examples), Alarm()
    if false_alarms is not None:
        alarm = Readings.of(trials, vote, normal).alarm(false_alarms, false_alarms)
    accuracy = poll.accuracy(vote) if examples.label_count > 1 else None
    calibration = Calibration(vote, alarm, len(poll.label), accuracy)
    return Fitted(chosen.space, weights_of(chosen), calibration)
