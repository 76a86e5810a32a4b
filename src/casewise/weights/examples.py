"""Training rows with their repeats merged, and splits of them that leak nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from casewise.compiling import Array, kernel
from casewise.similarity.features import Feature

_FEW = 4000
_MOST_HELD_OUT = 20_000


@kernel
def fingerprints(bits: Array) -> Array:
    """A 64-bit hash of each row of unsigned integers."""
    hashes = np.empty(len(bits), np.uint64)
    for row in range(len(bits)):
        state = np.uint64(0x9E3779B97F4A7C15)
        for j in range(bits.shape[1]):
            state = (state ^ np.uint64(bits[row, j])) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(29)
        hashes[row] = state
    return hashes


def merge(weights: Array, *keys: Array) -> tuple[Array, Array]:
    """The first row of each distinct combination of keys, in key order, and their summed weights."""
    order = np.lexsort(keys[::-1])
    starts = np.zeros(len(order), np.bool_)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[order[1:]] != key[order[:-1]]
    return order[starts], np.add.reduceat(weights[order], np.flatnonzero(starts))


@dataclass(frozen=True)
class Examples:
    """Distinct (values, label) pairs, in an order that looks random and ignores the table's."""

    features: tuple[Feature, ...]
    values: Array
    """[feature, example]"""
    label: Array
    mass: Array
    """How many rows each stands for."""
    place: Array
    """A hash of the values. Examples that differ only in label share it, and are adjacent."""
    case: Array
    """The first row that each stands for."""
    label_count: int

    @classmethod
    def of(
        cls, features: tuple[Feature, ...], values: Array, labels: Array, weights: Array
    ) -> "Examples":
        canonical = np.where(np.isnan(values), np.nan, values + 0.0)
        places = fingerprints(canonical.view(np.uint64).T)
        first, mass = merge(weights, places, labels)
        count = int(labels.max()) + 1
        return cls(
            features, values.take(first, 1), labels[first], mass, places[first], first, count
        )

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: Array) -> "Examples":
        columns = (self.label, self.mass, self.place, self.case)
        label, mass, place, case = (column[rows] for column in columns)
        values = np.ascontiguousarray(self.values[:, rows])
        return Examples(self.features, values, label, mass, place, case, self.label_count)

    @cached_property
    def site(self) -> Array:
        """The places, numbered from 0."""
        return np.append(0, np.cumsum(self.place[1:] != self.place[:-1]))

    @cached_property
    def influence(self) -> Array:
        """How much each counts in learning. Repeats count less than distinct rows would."""
        together = np.bincount(self.site, self.mass)[self.site]
        influence = self.mass / np.sqrt(together)
        return influence / influence.mean()

    @cached_property
    def rank_in_label(self) -> Array:
        order = np.argsort(self.label, kind="stable")
        ranks = np.empty(len(self), np.int64)
        ranks[order] = np.arange(len(self)) - np.searchsorted(self.label[order], self.label[order])
        return ranks

    def sample(self, most: int) -> tuple["Examples", Array]:
        """About `most` examples, thinning the largest labels only, and how many each replaces."""
        sizes = np.bincount(self.label)
        if len(self) <= most:
            return self, np.ones(len(self))
        # Keeping the same multiple of √size thins a label of 100 times the size 10 times as much.
        low, high = 0.0, float(most)
        for _ in range(40):
            middle = (low + high) / 2
            fits = np.minimum(sizes, middle * np.sqrt(sizes)).sum() <= most
            low, high = (middle, high) if fits else (low, middle)
        kept = np.minimum(sizes, np.ceil(low * np.sqrt(sizes)))
        rows = np.flatnonzero(self.rank_in_label < kept[self.label])
        return self.take(rows), (sizes / np.maximum(kept, 1))[self.label[rows]]


def held_out(
    examples: Examples, groups: Array | None = None, times: Array | None = None
) -> list[Array]:
    """Masks of the examples to hold out in turn: one for a large table, and five for a small one.

    Equal rows are one example or share a place, so they are never on both sides. Nor are rows of
    one group. With `times`, the latest rows are held out.
    """
    count = len(examples)
    share = min(0.2, _MOST_HELD_OUT / count)
    if times is not None:
        shares = [times > np.quantile(times, 1 - share)]
    else:
        if groups is None:
            sizes = np.bincount(examples.label)[examples.label]
            offset = examples.label * 0.618 % 1
            position = (examples.rank_in_label + offset) / sizes
        else:
            _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            position = ((np.cumsum(sizes) - sizes / 2) / count)[group]
        edges = (
            np.linspace(0, 1, 6) if count < _FEW or groups is not None else np.array([1 - share, 1])
        )
        shares = [
            (low <= position) & (position < high)
            for low, high in zip(edges, edges[1:], strict=False)
        ]
    leader = np.searchsorted(examples.site, examples.site)
    masks = [mask[leader] for mask in shares]
    masks = [mask for mask in masks if 0 < mask.sum() < count]
    if count >= _FEW and masks:
        return [min(masks, key=lambda mask: abs(mask.mean() - share))]
    return masks
