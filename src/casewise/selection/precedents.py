"""Scoring subsets with casewise's own engine, on plain axes and equal weights."""

from collections.abc import Sequence

import numpy as np

from casewise.compiling import Array, in_threads_if_slow, kernel
from casewise.retrieval.engine import Engine
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.tiers import Cases
from casewise.retrieval.vote import Ballots, Vote, tally
from casewise.selection.problem import Problem, Subset
from casewise.similarity.space import plain_space
from casewise.weights.trials import neighbours

_VOTE = Vote(k=7, power=2.0)


class CaseEvaluator:
    """Rows that a subset cannot tell apart are one case, and one search serves every fold.

    In each fold, a neighbour votes only for those of its rows that are there to train on.
    """

    is_costly, can_glance = False, True

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._smaller: CaseEvaluator | None = None
        space = plain_space(problem.features, problem.values, np.ones(len(problem.label)))
        self._measures, self._coordinates = space.measures, space.encode(problem.values)

    def scores(self, subsets: Sequence[Subset], folds: Sequence[int], share: float = 1.0) -> Array:
        if share < 1:
            self._smaller = self._smaller or CaseEvaluator(self._problem.every(round(1 / share)))
            return self._smaller.scores(subsets, folds)
        return np.array(in_threads_if_slow(lambda subset: self._score(subset, folds), subsets))

    def _score(self, subset: Subset, folds: Sequence[int]) -> list[float]:
        p, columns = self._problem, list(subset)
        first, kind = p.kinds(subset)
        points = self._coordinates[first].take(columns, 1)
        label = p.label[first]
        blank = np.zeros(len(first))
        measures = self._measures.on(columns)
        cases = Cases.of(points, label, blank + 1, blank, blank)
        engine = Engine.of(measures, cases, np.full((1, len(subset)), 1 / len(subset)))
        vote = _VOTE._replace(k=_VOTE.k + min(p.label_count, 32) - 2)
        ids, distances = unpack(neighbours(engine, Queries.of(points), vote.k))
        return [
            _accuracy(
                ids, distances, cases.label, kind, p.weight, *p.splits[fold], vote, p.label_count
            )
            for fold in folds
        ]


@kernel
def _accuracy(
    ids: Array,
    distances: Array,
    label: Array,
    kind: Array,
    weight: Array,
    train: Array,
    test: Array,
    vote: Vote,
    labels: int,
) -> float:
    known, asked = np.zeros(len(label) + 1), np.zeros(len(label))
    for row in train:
        known[kind[row]] += weight[row]
    for row in test:
        asked[kind[row]] += weight[row]
    rows, k = np.flatnonzero(asked), ids.shape[1]
    ballots = Ballots(
        np.empty((len(rows), k)), np.empty((len(rows), k), np.int32), np.empty((len(rows), k))
    )
    for at, row in enumerate(rows):
        for i, case in enumerate(ids[row]):
            ballots.distance[at, i], ballots.label[at, i] = distances[row, i], label[case]
            ballots.mass[at, i] = known[case]
    shares, right = tally(ballots, vote, labels), 0.0
    for at, row in enumerate(rows):
        right += asked[row] * (shares[at].argmax() == label[row])
    return right / asked.sum()
