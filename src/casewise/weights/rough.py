"""Objective weights from similarity rough sets (Huang, Wang, Zhang and He, 2011; restored).

On feature a, sim_a = 1 - |x_a - y_a| / range_a, or equality for categories. Two cases of different
labels have the discernibility entry m = {a : sim_a < t}. The core is the features that stand alone
in an entry, and a reduct is a minimal set that meets every entry. With the entries restricted to
the reduct, β_a ∝ Σ 1/|m| over the entries that hold a.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel
from casewise.retrieval.engine import Engine, in_order
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.tiers import Cases
from casewise.similarity.deltas import MISSING, Measures, pack
from casewise.similarity.equality import fingerprints
from casewise.similarity.features import CATEGORY
from casewise.similarity.space import Space
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised

THRESHOLDS = (0.75, 0.9, 0.98)
"""Validation chooses among them, if there are rows enough for that to mean anything."""

_ENOUGH_TO_CHOOSE = 100
_MOST_PAIRS, _MOST_CELLS = 2_000_000, 400_000_000
_SAMPLED_PAIRS, _NEAREST = 300_000, 2


class Reduction(NamedTuple):
    """[feature]"""

    core: Array
    reduct: Array
    unreduced: Array
    """β before the entries are restricted to the reduct."""
    weights: Array


def learn(examples: Examples, plain: Space) -> list[Learned]:
    return [
        Learned(plain, Profiles(found.weights), {"core": found.core, "reduct": found.reduct})
        for found in reductions(examples)
    ]


def reductions(examples: Examples) -> list[Reduction]:
    """One for each of `THRESHOLDS`."""
    scaled = _scaled(examples)
    first, second, counts = _pairs(examples, scaled)
    limits = THRESHOLDS if len(examples) >= _ENOUGH_TO_CHOOSE else THRESHOLDS[:1] * len(THRESHOLDS)
    return [reduce(_entries(scaled, first, second, t), counts, scaled.shape[1]) for t in limits]


def _scaled(examples: Examples) -> Array:
    """[example, feature]: numbers from 0 to 1, and category codes."""
    scaled = examples.values.T.copy()
    for column, feature in zip(scaled.T, examples.features, strict=True):
        finite = column[np.isfinite(column)] / 2
        if feature.kind != CATEGORY and len(finite):
            column[:] = np.clip((column / 2 - finite.min()) / (np.ptp(finite) or 1), 0, 1)
    return scaled


def _pairs(examples: Examples, scaled: Array) -> tuple[Array, Array, Array]:
    """Pairs of different labels, and how many pairs of rows each stands for.

    All pairs if they are few. Otherwise a sample stands for them, joined by each example's nearest
    ones of other labels, whose small entries decide the core.
    """
    (count, width), label, mass = scaled.shape, examples.label, examples.mass
    if count * (count - 1) // 2 <= min(2 * _MOST_PAIRS, _MOST_CELLS // width):
        first, second = np.nonzero(label[:, None] < label)
        return first, second, mass[first] * mass[second]
    drawn = min(_SAMPLED_PAIRS, _MOST_CELLS // width)
    first, second = np.random.default_rng(0).choice(count, (2, drawn), p=mass / mass.sum())
    differ = label[first] != label[second]

    coordinates = np.nan_to_num(scaled, nan=float(MISSING)).astype(np.float32)
    cases = Cases.of(coordinates, label, mass, np.zeros(count), examples.year)
    measures = Measures(pack([None] * width, [0.5] * width, [0] * width))
    engine = Engine.of(measures, cases, np.full((1, width), 1 / width))
    anchors = examples.thinned(min(_MOST_PAIRS, _MOST_CELLS // width) // _NEAREST)[0]

    def nearest(queries: Queries, own: Array) -> tuple[Array]:
        return (engine.nearest(queries, _NEAREST, barred=own),)

    [keys] = in_order(engine, Queries.of(coordinates[anchors]), nearest, label[anchors])
    rows, places = np.nonzero((near := unpack(keys)[0]) >= 0)
    return (
        np.append(first[differ], anchors[rows]),
        np.append(second[differ], near[rows, places]),
        np.append(np.full(differ.sum(), mass.sum() ** 2 / 2 / drawn), np.ones(len(rows))),
    )


@kernel
def _entries(scaled: Array, first: Array, second: Array, threshold: float) -> Array:
    """[pair, word]: a bit for each feature that tells the pair apart. A missing value does not."""
    entries = np.zeros((len(first), (scaled.shape[1] + 63) // 64), np.uint64)
    for pair in range(len(first)):
        for j in range(scaled.shape[1]):
            differs = 1 - abs(scaled[first[pair], j] - scaled[second[pair], j]) < threshold - 1e-12
            entries[pair, j >> 6] |= np.uint64(differs) << np.uint64(j & 63)
    return entries


@kernel
def _sums(entries: Array, amounts: Array, width: int) -> Array:
    """[feature]: the sum of the amounts of the entries that hold it."""
    sums = np.zeros(width)
    for entry in range(len(entries)):
        for j in range(width):
            sums[j] += amounts[entry] * (entries[entry, j >> 6] >> np.uint64(j & 63) & np.uint64(1))
    return sums


def reduce(entries: Array, counts: Array, width: int) -> Reduction:
    _, kept, same = np.unique(fingerprints(entries), return_index=True, return_inverse=True)
    filled = entries[kept].any(axis=1)
    entries, counts = entries[kept][filled], np.bincount(same, counts, len(kept))[filled]

    def within(features: Array) -> Array:
        padded = np.pad(features, (0, -width % 64))
        return entries & np.packbits(padded, bitorder="little").view("<u8")

    def sizes(some: Array) -> Array:
        return np.bitwise_count(some).sum(axis=1)

    core = _sums(entries, (sizes(entries) == 1).astype(np.float64), width) > 0
    reduct, added = core.copy(), []
    while (unmet := ~within(reduct).any(axis=1)).any():
        added.append(_sums(entries[unmet], counts[unmet], width).argmax())
        reduct[added[-1]] = True
    for feature in reversed(added):
        reduct[feature] = False
        reduct[feature] = not within(reduct).any(axis=1).all()
    unreduced, weights = (_sums(m, counts / sizes(m), width) for m in (entries, within(reduct)))
    return Reduction(core, reduct, normalised(unreduced), normalised(weights))
