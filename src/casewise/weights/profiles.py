"""Weight profiles, and which one each case gets.

Every method gives `Profiles`. A case's own profile beats its label's, which beats the global one.
Weights that a person set lie over the learned ones, feature by feature.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from casewise.compiling import Array
from casewise.similarity.space import Space


def normalised(weights: Array) -> Array:
    """Rows that sum to 1. A row of zeros becomes equal weights."""
    weights = np.where(weights.sum(axis=-1, keepdims=True) > 0, weights, 1.0)
    return weights / weights.sum(axis=-1, keepdims=True)


def overlaid(weights: Array, layers: list[Array]) -> Array:
    """Each layer in turn fixes the shares that it gives, as far as there is room.

    The features that none gives share the rest, in the proportions of `weights`.
    """
    pinned = np.full(len(weights), np.nan)
    for pins in layers:
        fresh = np.isnan(pinned) & ~np.isnan(pins)
        room, wanted = max(0.0, 1 - np.nansum(pinned)), pins[fresh].sum()
        is_last = fresh.any() and not np.isnan(pinned[~fresh]).any()
        pinned[fresh] = normalised(pins[fresh]) * room if wanted > room or is_last else pins[fresh]
    if (free := np.isnan(pinned)).any():
        pinned[free] = normalised(weights[free]) * max(0.0, 1 - np.nansum(pinned))
    return normalised(pinned)


@dataclass(frozen=True)
class Profiles:
    """Weights by feature. In manual profiles, NaN marks a feature that was left alone."""

    overall: Array
    by_label: dict[int, Array] = field(default_factory=dict)
    by_case: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def unset(cls, width: int) -> "Profiles":
        return cls(np.full(width, np.nan))

    def layers(self, label: int | None, case: int | None) -> list[Array]:
        """The profiles that apply, the most specific first."""
        own = self.by_case.get(-1 if case is None else case)
        shared = self.by_label.get(-1 if label is None else label)
        return [layer for layer in (own, shared, self.overall) if layer is not None]


@dataclass(frozen=True)
class Learned:
    """What a weighting method gives."""

    space: Space
    profiles: Profiles
    workings: dict[str, Array] = field(default_factory=dict)
    """The method's intermediate results by feature, for people to see."""

    @property
    def weights(self) -> "Weights":
        return Weights(
            self.profiles, Profiles.unset(len(self.space.scales)), workings=self.workings
        )


@dataclass(frozen=True)
class Weights:
    learned: Profiles
    manual: Profiles
    rates: Array = field(default_factory=lambda: np.zeros(0))
    """[feature]: how fast its weight grows with the years between a record and a case."""
    workings: dict[str, Array] = field(default_factory=dict)

    def of(self, label: int | None = None, case: int | None = None) -> Array:
        """The weights in force: each one set by hand, and the learned ones sharing the rest."""
        learned = self.learned.layers(label, case)[0]
        manual = self.manual.layers(label, case)
        return overlaid(learned, manual) if len(manual) > 1 or self._has_global_pins else learned

    @cached_property
    def _has_global_pins(self) -> bool:
        return not np.isnan(self.manual.overall).all()

    @property
    def own(self) -> list[int]:
        """The cases that have a profile of their own."""
        return sorted(self.learned.by_case.keys() | self.manual.by_case.keys())

    def label_profiles(self, labels: Array) -> Array:
        """The number that `laid_out` gives to the profile of a case that has none of its own."""
        shared = sorted(self.learned.by_label.keys() | self.manual.by_label.keys())
        numbers = np.zeros(max([int(labels.max(initial=0)), *shared]) + 1, np.int32)
        numbers[shared] = np.arange(1, len(shared) + 1)
        return numbers[labels]

    def laid_out(self, labels: Array, ids: Array) -> tuple[Array, Array]:
        """[profile, feature] with the global one first, and the profile of each of these cases."""
        shared = sorted(self.learned.by_label.keys() | self.manual.by_label.keys())
        rows = np.flatnonzero(np.isin(ids, self.own))
        profile_of = self.label_profiles(labels)
        profile_of[rows] = 1 + len(shared) + np.arange(len(rows))
        own = [self.of(int(labels[row]), int(ids[row])) for row in rows]
        return np.array([self.of(), *map(self.of, shared), *own]), profile_of
