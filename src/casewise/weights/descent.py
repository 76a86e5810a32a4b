"""Weights by gradient descent, so that each example's neighbours vote for its label.

This is neighbourhood components analysis (Goldberger et al.) with the product's own distance and
vote. It tunes the global weights, and each label's departure from them.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, summing
from casewise.retrieval.engine import Engine
from casewise.retrieval.search import Queries
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised
from casewise.weights.trials import engine_of, others, queries_of

_ANCHORS, _NEIGHBOURS, _MOST_CELLS = 5000, 32, 8_000_000
_ROUNDS, _STEPS = 3, 16
_POWER = 4
_FORGIVEN = 0.05
"""Added to the right label's share, so that no hopeless example dominates the loss."""


class Pairs(NamedTuple):
    """[anchor, neighbour]"""

    gaps: Array
    """[anchor, neighbour, feature]"""
    label: Array
    votes: Array
    agrees: Array
    counts: Array
    """[anchor]"""
    offset: float


class _Adam:
    def __init__(self, shape: tuple[int, ...], rate: float, hold: float) -> None:
        self.value, self._mean, self._square = np.zeros((3, *shape))
        self._rate, self._hold, self._steps = rate, hold, 0

    def step(self, gradient: Array, pace: float) -> None:
        """Move against the gradient, and against a pull back to zero."""
        gradient = gradient + self._hold * self.value
        self._steps += 1
        self._mean += 0.3 * (gradient - self._mean)
        self._square += 0.05 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.95**self._steps)) + 0.05
        self.value -= pace * self._rate * self._mean / (1 - 0.7**self._steps) / size


def descend(examples: Examples, start: Learned) -> Learned:
    """Neighbours are found afresh in each round, and the round that does best on them is kept."""
    base, width = start.profiles.overall, len(examples.features)
    anchors, counts = examples.thinned(min(_ANCHORS, max(50, _MOST_CELLS // (_NEIGHBOURS * width))))
    engine = engine_of(examples, start.space, start.weights)
    queries = queries_of(examples.take(anchors), start.space)
    shared, own = _Adam((width,), 0.25, 3.0), _Adam((examples.label_count, width), 0.12, 8.0)
    least, best, offset = np.inf, start.profiles, None
    for remaining in range(_ROUNDS, -1, -1):
        overall = normalised(base * np.exp(shared.value))
        weights = normalised(overall * np.exp(own.value))
        engine = engine.changed(np.vstack([overall, weights]), profile=examples.label + 1)
        pairs = _pair_up(engine, examples, anchors, queries, counts)
        pairs = pairs._replace(offset=(offset := offset or pairs.offset))
        loss, slopes = gradient(pairs, weights.astype(np.float32))
        if loss < least:
            least, best = loss, Profiles(overall, dict(enumerate(weights)))
        for step in range(_STEPS if remaining and slopes.any() else 0):
            slopes = weights * (slopes - (slopes * weights).sum(axis=1, keepdims=True))
            shared.step(slopes.sum(axis=0), 1 - step / _STEPS)
            own.step(slopes, 1 - step / _STEPS)
            weights = normalised(base * np.exp(shared.value + own.value))
            slopes = gradient(pairs, weights.astype(np.float32))[1]
    return Learned(start.space, best)


def _pair_up(
    engine: Engine, examples: Examples, anchors: Array, queries: Queries, counts: Array
) -> Pairs:
    ids, ballots = others(engine, examples, anchors, queries, _NEIGHBOURS)
    here = np.repeat(queries.coordinates, ids.shape[1], axis=0)
    gaps = engine.measures.deltas(here, engine.cases.coordinates[ids.ravel()])
    closest = np.where(ballots.mass > 0, ballots.distance, 1).min(axis=1)
    return Pairs(
        gaps.reshape(*ids.shape, -1),
        ballots.label,
        np.sqrt(ballots.mass),
        ballots.label == examples.label[anchors, None],
        counts,
        max(float(np.median(closest)) / 2, 1e-5),
    )


@summing
def gradient(pairs: Pairs, weights: Array) -> tuple[float, Array]:
    """-Σ log(the right label's share of the vote), and its slopes by weights [label, feature]."""
    count, m, width = pairs.gaps.shape
    loss, slopes = 0.0, np.zeros(weights.shape)
    distances, votes = np.empty(m), np.empty(m)
    for row in range(count):
        total = right = 0.0
        for i in range(m):
            distance, label = np.float32(pairs.offset), pairs.label[row, i]
            for j in range(width):
                distance += weights[label, j] * pairs.gaps[row, i, j]
            distances[i] = distance
            votes[i] = pairs.votes[row, i] / distances[i] ** _POWER
            total += votes[i]
            right += votes[i] * pairs.agrees[row, i]
        loss -= pairs.counts[row] * np.log(_FORGIVEN + (right / total if total else 0))
        if not 0 < right < total:
            continue
        pull = pairs.counts[row] * _POWER / (right + _FORGIVEN * total)
        for i in range(m):
            slope = pull * votes[i] / distances[i] * (pairs.agrees[row, i] - right / total)
            label = pairs.label[row, i]
            for j in range(width):
                slopes[label, j] += slope * pairs.gaps[row, i, j]
    return loss, slopes
