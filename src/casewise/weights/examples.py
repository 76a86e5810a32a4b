"""Training rows with their repeats merged, and splits of them that leak nothing."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from casewise.compiling import Array
from casewise.similarity.equality import places, twins
from casewise.similarity.features import Feature

FEW = 4000
"""Below this many distinct rows, every row is held out in turn."""

FOLDS = 5
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 800, 20_000
_MOST_COMPARISONS = 50_000_000
"""A declared measure of words compares each held-out word with all the others."""


@dataclass(frozen=True)
class Examples:
    """Distinct (values, label) pairs, in an order that looks random and ignores the table's."""

    features: tuple[Feature, ...]
    label_count: int
    in_time: bool
    """Whether `group` holds times."""
    values: Array
    """[feature, example]"""
    label: Array
    mass: Array
    """How many rows each stands for."""
    place: Array
    """A hash of the values. Examples that differ only in label share it, and are adjacent."""
    case: Array
    """The id of the first case that each stands for."""
    year: Array
    group: Array
    """What validation must keep together: a hash, or a time. All 0 if there is nothing."""
    isolation: Array

    @classmethod
    def of_rows(
        cls, features: tuple[Feature, ...], values: Array, labels: Array, weights: Array
    ) -> "Examples":
        """One for each row, with no dates or groups, to be `merged`."""
        count, label_count = len(labels), int(labels.max()) + 1
        columns = (values, labels.astype(np.int32), weights, places(values), np.arange(count))
        return cls(
            features, label_count, False, *columns, np.full(count, np.nan), *np.zeros((2, count))
        )

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: Array) -> "Examples":
        columns = [getattr(self, column.name)[..., rows] for column in fields(self)[3:]]
        columns[0] = np.ascontiguousarray(columns[0])
        return Examples(self.features, self.label_count, self.in_time, *columns)

    def merged(self) -> "Examples":
        """Rows in any order, as examples."""
        first = twins(self.place, self.label)
        kept = np.flatnonzero(first == np.arange(len(first)))
        kept = kept[np.lexsort((self.label[kept], self.place[kept]))]
        return replace(self, mass=np.bincount(first, self.mass, len(self))).take(kept)

    @cached_property
    def site(self) -> Array:
        """The places, numbered from 0."""
        return np.append(0, np.cumsum(self.place[1:] != self.place[:-1]))

    @cached_property
    def together(self) -> Array:
        """How many rows have each one's values, whatever their label."""
        return np.bincount(self.site, self.mass)[self.site]

    @cached_property
    def influence(self) -> Array:
        """How much each counts in learning. Repeats count less than distinct rows would."""
        influence = self.mass / np.sqrt(self.together)
        return influence / influence.mean()

    @cached_property
    def rank_in_label(self) -> Array:
        order = np.argsort(self.label, kind="stable")
        ranks = np.empty(len(self), np.int64)
        ranks[order] = np.arange(len(self)) - np.searchsorted(self.label[order], self.label[order])
        return ranks

    def thinned(self, most: int) -> tuple[Array, Array]:
        """The rows of about `most` examples, mostly sparing small labels, and what each counts."""
        sizes = np.bincount(self.label)
        # Keeping the same multiple of √size thins a label of 100 times the size 10 times as much.
        low, high = 0.0, float(most)
        for _ in range(40):
            middle = (low + high) / 2
            fits = np.minimum(sizes, middle * np.sqrt(sizes)).sum() <= most
            low, high = (middle, high) if fits else (low, middle)
        kept = np.minimum(sizes, np.ceil(low * np.sqrt(sizes)))
        rows = np.flatnonzero(self.rank_in_label < kept[self.label])
        counts = self.influence[rows] * (sizes / np.maximum(kept, 1))[self.label[rows]]
        return rows, counts / counts.mean()

    @cached_property
    def position(self) -> Array:
        """From 0 to 1, such that cutting anywhere parts neither equal rows nor a group."""
        if self.group.any():
            _, group, sizes = np.unique(self.group, return_inverse=True, return_counts=True)
            position = ((np.cumsum(sizes) - sizes / 2) / len(self))[group]
        else:
            sizes = np.bincount(self.label)[self.label]
            position = (self.rank_in_label + self.label * 0.618 % 1) / sizes
        return position[np.searchsorted(self.site, self.site)]

    @cached_property
    def fold(self) -> Array:
        return (self.position * FOLDS).astype(np.int32)

    def held_out(self) -> list[Array]:
        """Masks of the examples to hold out in turn: five for a small table, else one.

        With times, the latest rows are held out.
        """
        masks = [self.fold == fold for fold in range(FOLDS)]
        masks = [mask for mask in masks if 0 < mask.sum() < len(self)]
        if len(self) < FEW and not self.in_time:
            return masks
        words = sum(len(each.categories) for each in self.features if each.lexicon)
        most = np.clip(_MOST_COMPARISONS / (words + 1), _FEWEST_HELD_OUT, _MOST_HELD_OUT)
        last = self.position >= 1 - min(1 / FOLDS, most / len(self))
        return [last] if 0 < last.sum() < len(self) else masks[-1:]
