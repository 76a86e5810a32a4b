"""Weights put to the test: held-out examples, searched among the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from casewise.compiling import Array, in_slices
from casewise.retrieval.engine import Engine, in_order
from casewise.retrieval.judge import ballots_of
from casewise.retrieval.search import Queries
from casewise.retrieval.tiers import Cases
from casewise.retrieval.vote import Ballots, Vote, tally
from casewise.similarity.space import Space
from casewise.weights.examples import FOLDS, Examples
from casewise.weights.profiles import Weights

USUAL_PRECEDENTS, MOST_PRECEDENTS = 40, 135
_KS = (5, 8, 12, 18, 27, USUAL_PRECEDENTS, 60, 90, MOST_PRECEDENTS)
_POWERS = (1.0, 2.0, 3.0, 4.5, 7.0, 10.0, 15.0)
_SLACK = 0.005
_MOST_CELLS = 1_000_000


def queries_of(examples: Examples, space: Space) -> Queries:
    return Queries.of(space.encode(examples.values))._replace(years=examples.year)


def engine_of(examples: Examples, space: Space, weights: Weights) -> Engine:
    """An engine whose case ids are the examples' positions."""
    profiles, profile_of = weights.laid_out(examples.label, examples.case)
    coordinates = space.encode(examples.values)
    cases = Cases.of(coordinates, examples.label, examples.mass, profile_of, examples.year)
    cases.isolation[:] = examples.isolation
    engine = Engine.of(space.measures, cases, profiles)
    return replace(engine, label_count=examples.label_count, rates=weights.rates)


def neighbours(engine: Engine, queries: Queries, k: int) -> Array:
    return in_order(engine, queries, lambda part: (engine.nearest(part, k),))[0]


def others(
    engine: Engine, examples: Examples, probes: Array, queries: Queries, k: int
) -> tuple[Array, Ballots]:
    """About `k` neighbours for some of the engine's own examples. Equal ones have no mass.

    With groups, they come from other folds, or the weights would learn to recognise groups.
    """
    if examples.group.any() and np.ptp(examples.fold):
        engine = engine.changed(scope=examples.fold + 1)
        folds = (examples.fold[probes, None] + np.arange(1, FOLDS, dtype=np.int32)) % FOLDS
        queries = queries._replace(scopes=folds + 1)
    ids, ballots = ballots_of(engine, neighbours(engine, queries, min(k + 1, len(examples))))
    ballots.mass[examples.site[ids] == examples.site[probes, None]] = 0
    return ids, ballots


@dataclass(frozen=True)
class Trial:
    space: Space
    known: Examples
    held: Examples
    engine: Engine
    queries: Queries

    @classmethod
    def of(cls, known: Examples, held: Examples, space: Space, weights: Weights) -> "Trial":
        return cls(space, known, held, engine_of(known, space, weights), queries_of(held, space))

    def reweighted(self, weights: Weights) -> "Trial":
        profiles, profile_of = weights.laid_out(self.known.label, self.known.case)
        engine = replace(self.engine.changed(profiles, profile=profile_of), rates=weights.rates)
        return replace(self, engine=engine)


@dataclass(frozen=True)
class Poll:
    """Held-out examples' precedents and true labels, over all the trials."""

    ballots: Ballots
    label: Array
    influence: Array
    mass: Array
    together: Array
    label_count: int

    @classmethod
    def of(cls, trials: Sequence[Trial], k: int = USUAL_PRECEDENTS) -> "Poll":
        parts = [ballots_of(t.engine, neighbours(t.engine, t.queries, k))[1] for t in trials]
        held = [(t.held.label, t.held.influence, t.held.mass, t.held.together) for t in trials]
        ballots = Ballots(*map(np.concatenate, zip(*parts, strict=True)))
        label, influence, mass, together = map(np.concatenate, zip(*held, strict=True))
        return cls(ballots, label, influence, mass, together, trials[0].held.label_count)

    def take(self, rows: Array | slice) -> "Poll":
        ballots = Ballots(*(column[rows] for column in self.ballots))
        columns = (self.label, self.influence, self.mass, self.together)
        label, influence, mass, together = (column[rows] for column in columns)
        return Poll(ballots, label, influence, mass, together, self.label_count)

    def shares(self, vote: Vote) -> Array:
        return tally(self.ballots, vote, self.label_count)

    @property
    def affordable(self) -> int:
        """How many examples to tally at a time. Each takes a share for every label."""
        return max(300, _MOST_CELLS // self.label_count)

    def right(self, vote: Vote) -> Array:
        def verdicts(rows: slice) -> Array:
            return self.take(rows).shares(vote).argmax(axis=1)

        return np.concatenate(in_slices(verdicts, len(self.label), self.affordable)) == self.label

    def accuracy(self, vote: Vote) -> float:
        return float(np.average(self.right(vote), weights=self.influence))

    def brier(self, vote: Vote) -> float:
        """The squared error, at the best of a few sharpnesses, as calibration will choose one.

        Otherwise many precedents would lose to few only because their shares are too mild.
        """
        shares, errors = self.shares(vote), []
        own = (np.arange(len(shares)), self.label)
        for _ in range(3):
            squares, total = shares * shares, np.einsum("ij->i", shares)
            error = np.einsum("ij->i", squares) / total**2 - 2 * shares[own] / total + 1
            errors.append(float((error * self.influence).sum() / self.influence.sum()))
            shares = squares
        return min(errors)

    def best_vote(self) -> tuple[float, Vote]:
        """The vote with the least squared error, and that error. Fewer precedents win near-ties."""
        sample = self.take(slice(self.affordable))
        doubtful = sample._doubtful()
        share = doubtful.influence.sum() / sample.influence.sum()
        offset = max(float(np.median(self.ballots.distance[:, 0])), 1e-6)
        votes = [
            Vote(k, power, offset * scale, doubt=1e-6)
            for k, power, scale in product(_KS, _POWERS, (0.1, 1.0))
            if k <= self.ballots.mass.shape[1]
        ]
        errors = np.array([doubtful.brier(vote) for vote in votes]) * share
        good = errors <= errors.min() * (1 + _SLACK) + 1e-4
        best = min(np.flatnonzero(good), key=lambda at: (votes[at].k, errors[at]))
        return float(errors.min()), votes[best]

    def _doubtful(self) -> "Poll":
        """Leave out the examples that every precedent gets right, as no vote errs on them."""
        mixed = (self.ballots.label != self.label[:, None]).any(axis=1)
        mixed[0] = True
        return self.take(mixed)
