"""Finding the best of some subsets, within a time budget, and remembering the way."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from casewise import progress
from casewise.compiling import Array, thread_count, workers
from casewise.selection.problem import Evaluator, Subset

_FINALISTS, _CULL = 3, 4
_FIRST_SHARE, _WORTH_A_GLANCE = 0.25, 24


class OutOfTime(Exception):
    pass


@dataclass
class Race:
    evaluator: Evaluator
    folds: int
    has_rows_to_spare: bool = False
    """Whether a first look at each candidate may train on a share of the rows."""
    drops_early: bool = True
    deadline: float = np.inf
    known: dict[Subset, Array] = field(default_factory=dict)
    """Every subset that has been scored on all the folds."""
    path: list[Subset] = field(default_factory=list)

    @cached_property
    def _work(self) -> Callable[[Any], Array]:
        evaluator = self.evaluator
        return lambda job: evaluator.scores(*job)

    def score(self, subset: Subset) -> float:
        return float(self.known[subset].sum() / self.folds)

    def _scores(self, subsets: Sequence[Subset], folds: Sequence[int], share: float = 1.0) -> Array:
        """In portions, so that a budget or an interrupt is not kept waiting."""
        cluster, parts = workers(), []
        size = 16 * thread_count() if self.evaluator.is_costly else 64
        size = 32 * cluster.count if cluster else size
        # Costly subsets differ much in cost, so workers take a few at a time.
        portions = 12 if self.evaluator.is_costly else 2
        for start in range(0, len(subsets), size):
            if self.known and time.monotonic() > self.deadline:
                raise OutOfTime
            some = subsets[start : start + size]
            step = -(-len(some) // (portions * cluster.count)) if cluster else size
            jobs = [(some[at : at + step], folds, share) for at in range(0, len(some), step)]
            scores = cluster.map(self._work, jobs) if cluster else list(map(self._work, jobs))
            parts.append(np.nan_to_num(np.vstack(scores), nan=-np.inf))
            if len(folds) == self.folds and share == 1:
                self.known.update(zip(some, parts[-1], strict=True))
        return np.vstack(parts) if parts else np.zeros((0, len(folds)))

    def measure(self, subsets: Sequence[Subset]) -> None:
        self._scores([s for s in dict.fromkeys(subsets) if s not in self.known], range(self.folds))

    def best(self, candidates: Sequence[Subset]) -> Subset:
        """The first of those with the highest score. Weak ones may be dropped after a fold."""
        alive = [subset for subset in candidates if subset not in self.known]
        if self.deadline < np.inf and not self.known:
            self.measure(alive[:1])  # So that there is an answer when time runs out.
        is_costly = self.evaluator.is_costly
        glances = self.evaluator.can_glance and self.has_rows_to_spare
        if self.drops_early and glances and len(alive) >= _WORTH_A_GLANCE:
            glance = self._scores(alive, range(1 if is_costly else self.folds), _FIRST_SHARE)
            alive = [alive[at] for at in _leaders(glance.sum(axis=1))]
        if self.drops_early and is_costly and len(alive) > _FINALISTS:
            scores = np.zeros((len(alive), 0))
            for fold in range(self.folds):
                scores = np.hstack([scores, self._scores(alive, [fold])])
                kept = _leaders(scores.sum(axis=1))
                alive, scores = [alive[at] for at in kept], scores[kept]
            self.known.update(zip(alive, scores, strict=True))
        self.measure(alive)
        return max((subset for subset in candidates if subset in self.known), key=self.score)

    def step(self, subset: Subset) -> Subset:
        self.measure([subset])
        self.path.append(subset)
        progress.report(f"Selecting: {len(subset):,} features score {self.score(subset):.4f}")
        return subset


def _leaders(scores: Array) -> Array:
    count = max(_FINALISTS, -(-len(scores) // _CULL))
    return np.sort(np.argsort(-scores, kind="stable")[:count])
