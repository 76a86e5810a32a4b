"""Numbers by precedent: each precedent's solution is adapted to the record, and they are averaged.

To adapt is to add what an additive model says of the differences between the two, either to the
solution itself or to its logarithm, which makes it a ratio. Validation chooses, and its errors give
the intervals.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from casewise.compiling import Array, in_threads
from casewise.retrieval.engine import Engine
from casewise.retrieval.search import Queries, unpack
from casewise.similarity.space import Axis, Space, plain_space
from casewise.weights import auto
from casewise.weights.examples import FEW, Examples
from casewise.weights.profiles import Learned, Profiles
from casewise.weights.teacher import Splits, find_splits
from casewise.weights.trials import engine_of, neighbours, queries_of

ADAPTATIONS = ("none", "differences", "ratios")

_KS, _POWERS, _SHRINKS = (3, 6, 12, 24, 48), (0, 1, 2, 4), (0.3, 3.0, 30.0)
_BANDS, _KNOTS, _MOST_CATEGORIES, _MOST_ROWS = 8, 8, 256, 100_000


class Blend(NamedTuple):
    adaptation: str = "none"
    shrink: float = 1.0
    k: int = 3
    power: float = 2
    offset: float = 1e-3

    def scaled(self, targets: Array) -> Array:
        return np.log(targets) if self.adaptation == "ratios" else targets

    def unscaled(self, targets: Array) -> Array:
        return np.exp(targets) if self.adaptation == "ratios" else targets

    def shares(self, ids: Array, distances: Array) -> Array:
        shifted = distances[:, : self.k] + self.offset
        say = (shifted[:, :1] / shifted) ** self.power * (ids[:, : self.k] >= 0)
        return say / say.sum(axis=1, keepdims=True)


def _terms(plain: Space, values: Array) -> Any:
    """[record, term], sparse: a broken line for each number, and a level for each category."""
    from scipy.sparse import csr_array

    places, amounts, start = [], [], 0
    for scale, row, position in zip(plain.scales, values, plain.encode(values).T, strict=True):
        if isinstance(scale, Axis):
            low, high = scale.positions[0], scale.positions[-1]
            at = np.clip((position - low) / (high - low or 1), 0, 1) * (_KNOTS - 1)
            left = np.where(np.isnan(row), _KNOTS, np.minimum(at, _KNOTS - 2).astype(np.int64))
            over = np.where(np.isnan(row), 0, at - left)
            places += [start + left, start + left + 1]
            amounts += [1 - over, over]
            start += _KNOTS + 2
        else:
            places.append(start + np.minimum(row, _MOST_CATEGORIES).astype(np.int64))
            amounts.append(1.0 * (row < _MOST_CATEGORIES))
            start += _MOST_CATEGORIES + 1
    count, each = values.shape[1], len(places)
    cells = np.ravel(amounts, "F"), np.ravel(places, "F"), np.arange(count + 1) * each
    return csr_array(cells, shape=(count, start))


@dataclass(frozen=True)
class Memory:
    """Cases with their solutions, [case, output]."""

    known: Examples
    targets: Array
    plain: Space
    space: Space
    engine: Engine

    @classmethod
    def of(cls, known: Examples, targets: Array, learns: bool) -> "Memory":
        plain = plain_space(known.features, known.values, known.mass)
        splits = [find_splits(known, plain, _evened(each)) for each in targets.T if learns]
        if learns:
            learned = auto.taught(
                known, plain, Splits(*map(np.concatenate, zip(*splits, strict=True)))
            )
        else:
            [learned] = auto.equal(known, plain)
        return cls(
            known, targets, plain, learned.space, _engine(known, learned.space, learned.weights)
        )

    def effects(self, blend: Blend) -> Array:
        """[term, output], by ridge regression."""
        from scipy.sparse.linalg import lsqr

        terms = _terms(self.plain, self.known.values[:, :_MOST_ROWS])
        if blend.adaptation == "none":
            return np.zeros((terms.shape[1], self.targets.shape[1]))
        scaled = blend.scaled(self.targets[:_MOST_ROWS])
        fits = (
            lsqr(terms, each - each.mean(), blend.shrink**0.5, iter_lim=200) for each in scaled.T
        )
        return np.column_stack([fit[0] for fit in fits])


def _engine(known: Examples, space: Space, weights: Any) -> Engine:
    return engine_of(
        replace(known, label=np.zeros_like(known.label), label_count=1), space, weights
    )


def _evened(target: Array) -> Array:
    """So that a few huge values do not decide every split."""
    target = np.log(target) if (target > 0).all() else target
    return (target - target.mean()) / (target.std() or 1)


@dataclass(frozen=True)
class Regression:
    memory: Memory
    blend: Blend
    effects: Array
    rests: Array
    """[case, output]: what the additive model leaves of each scaled solution."""
    errors: Array
    """[held-out record, output]: the scaled truth less the scaled estimate."""

    @classmethod
    def of(cls, memory: Memory, blend: Blend, errors: Array) -> "Regression":
        effects = memory.effects(blend)
        rests = blend.scaled(memory.targets) - _terms(memory.plain, memory.known.values) @ effects
        return cls(memory, blend, effects, rests, errors)

    def precedents(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """[record, precedent]: ids, distances, shares, and scaled adapted solutions by output."""
        queries = Queries.of(self.memory.space.encode(values))
        ids, distances = unpack(neighbours(self.memory.engine, queries, self.blend.k))
        return ids, distances, self.blend.shares(ids, distances), self.adapted(values, ids)

    def adapted(self, values: Array, ids: Array) -> Array:
        return self.rests[ids] + (_terms(self.memory.plain, values) @ self.effects)[:, None]


def blended(shares: Array, adapted: Array) -> Array:
    return np.einsum("rp,rpo->ro", shares, adapted[:, : shares.shape[1]])


def regress(rows: Examples, targets: Array, adaptations: list[str], learns: bool) -> Regression:
    """`rows` has one for each row of `targets`, and its labels are not used."""
    first = targets[:, 0]
    bands = np.searchsorted(np.unique(np.quantile(first, np.arange(1, _BANDS) / _BANDS)), first)
    rows = replace(rows, label=bands.astype(np.int32), label_count=_BANDS)
    rows = rows.take(np.lexsort((first, rows.place)))
    targets, masks = targets[rows.case], rows.held_out()
    parts = [~mask for mask in masks] + [np.ones(len(rows), np.bool_)] * (
        len(rows) < FEW or not masks
    )
    memories = in_threads(lambda part: Memory.of(rows.take(part), targets[part], learns), parts)
    final = memories[-1]
    if len(final.known) < len(rows):
        weights = Learned(final.space, Profiles(final.engine.profiles[0])).weights
        final = replace(
            final, known=rows, targets=targets, engine=_engine(rows, final.space, weights)
        )
    nothing = np.zeros((0, targets.shape[1]))
    if not masks:
        return Regression.of(final, Blend(adaptations[0]), nothing)

    held = [rows.take(mask) for mask in masks]
    truth = np.concatenate([targets[mask] for mask in masks])
    found = [
        unpack(neighbours(memory.engine, queries_of(some, memory.space), max(_KS)))
        for memory, some in zip(memories, held, strict=False)
    ]
    ids, distances = map(np.concatenate, zip(*found, strict=True))
    offset, spread = max(float(np.median(distances[:, 0])) / 2, 1e-6), targets.std(axis=0) + 1e-300
    least, best, errors = np.inf, Blend(), nothing
    for adaptation in adaptations:
        for shrink in _SHRINKS[: 1 if adaptation == "none" else None]:
            start = Blend(adaptation, shrink, offset=offset)
            adapted = np.concatenate(
                [
                    Regression.of(memory, start, nothing).adapted(some.values, near)
                    for memory, some, (near, _) in zip(memories, held, found, strict=False)
                ]
            )
            for k, power in product(_KS, _POWERS):
                blend = start._replace(k=k, power=power)
                estimate = blended(blend.shares(ids, distances), adapted)
                error = np.mean(np.abs(blend.unscaled(estimate) - truth) / spread)
                if error < least:
                    least, best, errors = error, blend, blend.scaled(truth) - estimate
    return Regression.of(final, best, errors)
