"""Similarities that are written out pair by pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casewise.errors import CasewiseError, quoted
from casewise.measures.kinds import Comparer, WordMeasure
from casewise.names import value_key


@dataclass(frozen=True)
class Table(WordMeasure):
    """`similarities[record's value][case's value]`.

    A pair given one way only holds both ways, if `symmetric`. Other pairs get `default`, and a
    value is 1 beside itself.

    >>> Table({"car": {"coach": 0.5}}).against(["car", "coach", "plane"])("coach").tolist()
    [0.5, 1.0, 0.0]
    """

    similarities: Mapping[str, Mapping[str, float]]
    symmetric: bool = True
    default: float = 0.0

    def __post_init__(self) -> None:
        rows = {str(a): {str(b): s for b, s in row.items()} for a, row in self.similarities.items()}
        object.__setattr__(self, "similarities", rows)
        given = [(f"{quoted(a)} and {quoted(b)}", s) for a in rows for b, s in rows[a].items()]
        for what, similarity in [*given, ("other pairs", self.default)]:
            if not isinstance(similarity, int | float) or not 0 <= similarity <= 1:
                raise CasewiseError(f"The similarity of {what} is {similarity}, not from 0 to 1.")

    @cached_property
    def _pairs(self) -> dict[tuple[str, str], float]:
        rows = self.similarities
        given = {(value_key(a), value_key(b)): s for a in rows for b, s in rows[a].items()}
        return {(b, a): s for (a, b), s in given.items() if self.symmetric} | given

    def word(self, cell: Any) -> str:
        return value_key(cell)

    def against(self, words: Sequence[str]) -> Comparer:
        return lambda word: np.array(
            [self._pairs.get((word, other), (word == other) or self.default) for other in words],
            np.float64,
        )
