"""The vote and the alarm levels, set on held-out examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from casewise.compiling import Array
from casewise.retrieval.judge import Evidence, Judge
from casewise.retrieval.novelty import Alarm, Gauge, suspicion
from casewise.retrieval.vote import Vote
from casewise.weights.examples import Examples
from casewise.weights.trials import Poll, Trial

_PRIORS = (0.5, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


@dataclass(frozen=True)
class Calibration:
    vote: Vote
    alarm: Alarm
    held_out: int = 0
    """How many distinct rows it rests on."""
    accuracy: float | None = None


def calibrated_vote(poll: Poll, vote: Vote, examples: Examples) -> Vote:
    """Fit the confidence by maximum likelihood. No verdict on a new record changes."""
    from scipy.optimize import minimize

    # Every label that equal cases have must fit among the precedents, with one to spare.
    vote = vote._replace(k=max(vote.k, int(np.bincount(examples.site).max()) + 1))
    sample = poll.take(slice(poll.affordable))
    rows = np.arange(len(sample.label))

    def with_settings(x: Array) -> Vote:
        sharpness, doubt, growth = float(np.exp(x[0])), float(np.exp(x[1])), float(x[2])
        return vote._replace(sharpness=sharpness, doubt=doubt, doubt_growth=growth)

    def loss(x: Array) -> float:
        likelihood = sample.shares(with_settings(x))[rows, sample.label]
        # A few rows cannot justify certainty, so a weak prior holds the settings back.
        restraint = x[0] ** 2 + 0.05 * (x[1] + 4) ** 2 + x[2] ** 2
        return float(restraint - sample.influence @ np.log(likelihood + 1e-12)) / len(rows)

    bounds = [(-1.5, 2), (-12, 1), (0, 2)]
    best = minimize(loss, [0, -4, 0.3], bounds=bounds, options={"maxfun": 60, "ftol": 1e-5})
    vote = with_settings(best.x.round(3))
    return vote._replace(prior=_prior(poll, vote))


def _prior(poll: Poll, vote: Vote) -> float:
    """What the others' vote is worth beside equal cases, leaving out one repeat at a time."""
    repeated = np.flatnonzero(poll.together >= 2)[: poll.affordable]
    mass, together = poll.mass[repeated], poll.together[repeated]
    share = poll.take(repeated).shares(vote)[np.arange(len(mass)), poll.label[repeated]]

    def likelihood(prior: float) -> float:
        chance = (np.maximum(mass - 1, 0) + prior * share) / (together - 1 + prior)
        return (
            float(poll.influence[repeated] @ np.log(chance + 1e-12)) - 0.1 * np.log(2 * prior) ** 2
        )

    return max(_PRIORS, key=likelihood)


@dataclass(frozen=True)
class Readings:
    """What the alarm sees of held-out examples."""

    evidence: Evidence
    is_normal: Array
    mass: Array
    together: Array

    @classmethod
    def of(cls, trials: Sequence[Trial], vote: Vote, normal: Array) -> "Readings":
        parts = [
            Judge(t.engine, Gauge.of(t.space, t.engine.profiles[0]), vote, normal).evidence(
                t.queries
            )
            for t in trials
        ]
        return cls(
            Evidence(*map(np.concatenate, zip(*parts, strict=True))),
            np.concatenate([normal[trial.held.label] for trial in trials]),
            np.concatenate([trial.held.mass for trial in trials]),
            np.concatenate([trial.held.together for trial in trials]),
        )

    def normal_scores(self, far: float) -> Array:
        seen = self.evidence
        return suspicion(seen.to_normal, seen.to_attack, seen.attack_share, far)[self.is_normal]

    def alarm(self, false_alarms: float, novelties: float) -> Alarm:
        """Levels that these shares of new normal records, and of all new records, will pass."""
        novel = _level(self.evidence.strangeness, novelties)
        if not self.is_normal.any():
            return Alarm(novel)
        far = max(_level(self.evidence.to_normal[self.is_normal], 0.01) * 1.5, 1e-4)
        threshold = _level(self.normal_scores(far), false_alarms)
        return Alarm(novel, far, max(threshold, self._disputed_level(false_alarms)))

    def _disputed_level(self, false_alarms: float) -> float:
        """A normal record that equals attacks as well scores their share of its equals."""
        scores = (1 - self.mass / self.together)[self.is_normal]
        order = np.argsort(-scores)
        passing = np.cumsum(self.mass[self.is_normal][order])
        return float(scores[order][np.argmax(passing > false_alarms * passing[-1])])

    def rates(self, alarm: Alarm) -> tuple[float, float]:
        """The shares that `alarm` would give back these levels for."""
        scores, strange = self.normal_scores(alarm.far), self.evidence.strangeness
        return (
            (np.sum(scores > alarm.threshold) + 1.5) / (len(scores) + 1),
            (np.sum(strange > alarm.novel) + 1.5) / (len(strange) + 1),
        )


def _level(values: Array, rate: float) -> float:
    """The conformal quantile: at most `rate` of new values pass it, if there are enough values."""
    passing = max(int(rate * (len(values) + 1)) - 1, 0)
    return float(np.sort(values)[max(len(values) - 1 - passing, 0)])


def carried_over(
    calibration: Calibration, before: Sequence[Trial], after: Sequence[Trial], normal: Array
) -> Calibration:
    """The calibration for adjusted weights.

    Learned weights may have seen these rows, which flatters both sides alike. So the new levels are
    those that as many rows pass as passed the old ones, and the accuracy moves by the difference.
    """
    if not before:
        return calibration
    vote = calibration.vote
    old, new = (Poll.of(trials, vote.k).accuracy(vote) for trials in (before, after))
    rates = Readings.of(before, vote, normal).rates(calibration.alarm)
    alarm = Readings.of(after, vote, normal).alarm(*rates)
    accuracy = calibration.accuracy
    if accuracy is not None:
        accuracy = min(max(accuracy + new - old, 0.0), 1.0)
    return replace(calibration, alarm=alarm, accuracy=accuracy)
