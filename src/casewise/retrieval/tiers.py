"""Encoded cases, and a tree over some of them with all that is laid out on it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from casewise.compiling import Array
from casewise.retrieval.index import (
    Boxes,
    Presence,
    Scales,
    Sharing,
    fill_boxes,
    fill_presence,
    fill_scales,
    share_blocks,
)
from casewise.retrieval.sieve import Sieve
from casewise.retrieval.tree import Tree

_ROOM = 4096


class Cases(NamedTuple):
    """One entry for each case, by id."""

    coordinates: Array
    label: Array
    mass: Array
    """The rows that it votes for. The first of equal cases votes for all, and the others have 0."""
    profile: Array
    year: Array
    scope: Array
    live: Array
    isolation: Array
    """Added to the strangeness of any record beside it."""

    @classmethod
    def of(
        cls, coordinates: Array, label: Array, mass: Array, profile: Array, year: Array
    ) -> "Cases":
        count = len(label)
        return cls(
            coordinates,
            label.astype(np.int32),
            mass.astype(np.float64),
            profile.astype(np.int32),
            year.astype(np.float64),
            np.zeros(count, np.int32),
            np.ones(count, np.bool_),
            np.zeros(count, np.float32),
        )

    def run(self, start: int, stop: int | None = None) -> "Cases":
        return Cases(*(column[start:stop] for column in self))


def room_for(rows: int) -> int:
    return rows + _ROOM + rows // 16


def with_room(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """An uninitialised array that can take more rows without being copied."""
    return np.empty((room_for(shape[0]), *shape[1:]), dtype)[: shape[0]]


def appended(array: Array, more: Array) -> Array:
    """Older engines see only their own first rows, so a shared buffer can grow in place."""
    total, buffer = len(array) + len(more), array.base
    fits = isinstance(buffer, np.ndarray) and buffer.shape[1:] == array.shape[1:]
    if buffer is None or not fits or len(buffer) < total:
        buffer = with_room((total, *array.shape[1:]), array.dtype).base
        assert buffer is not None
        buffer[: len(array)] = array
    buffer[len(array) : total] = more
    return buffer[:total]


@dataclass(frozen=True)
class Tier:
    """A tree over consecutive cases, and what is laid out on it when first needed."""

    tree: Tree
    first: int
    cases: Cases
    profiles: Array
    boxes: Boxes
    choice: list[Sieve | None] = field(default_factory=list)
    """Once it has been tried: a sieve if that is faster than the tree. The results are the same."""

    @classmethod
    def of(cls, cases: Cases, first: int, profiles: Array, tree: Tree) -> "Tier":
        return cls(tree, first, cases, profiles, fill_boxes(tree, cases.coordinates))

    def changed(self, cases: Cases, profiles: Array, columns: Collection[str]) -> "Tier":
        """What does not depend on the changed `columns` is kept."""
        own = cases.run(self.first, self.first + self.tree.size)
        tier = replace(self, cases=own, profiles=profiles)
        if "profile" not in columns:
            vars(tier)["sharing"] = self.sharing
        if "scope" not in columns:
            vars(tier)["has_scopes"] = self.has_scopes
        if not {"live", "mass", "label"} & set(columns):
            vars(tier)["_presences"] = self._presences
        return tier

    def prime(self, sharing: Sharing, voters: Presence) -> None:
        """Take what was laid out before."""
        vars(self)["sharing"], self._presences[True] = sharing, voters

    @cached_property
    def sharing(self) -> Sharing:
        return share_blocks(self.tree, self.cases.profile)

    @cached_property
    def scales(self) -> Scales:
        return fill_scales(self.tree, self.sharing, self.profiles)

    @cached_property
    def _presences(self) -> dict[bool, Presence]:
        return {}

    def presence(self, voters: bool) -> Presence:
        if not voters and voters not in self._presences and (self._voters == self.cases.live).all():
            self._presences[False] = self.presence(True)
        if voters not in self._presences:
            included = self.included(voters)
            self._presences[voters] = fill_presence(
                self.tree, self.cases.label, included, self.first
            )
        return self._presences[voters]

    def included(self, voters: bool) -> Array:
        return self._voters if voters else self.cases.live

    @cached_property
    def _voters(self) -> Array:
        return self.cases.live & (self.cases.mass > 0)

    @cached_property
    def has_scopes(self) -> bool:
        return bool(self.cases.scope.any())

    @cached_property
    def years(self) -> tuple[float, float]:
        return np.fmin.reduce(self.cases.year), np.fmax.reduce(self.cases.year)
