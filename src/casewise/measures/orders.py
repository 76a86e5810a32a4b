"""Categories that have an order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casewise.errors import CasewiseError, listed
from casewise.measures.kinds import Comparer, WordMeasure
from casewise.names import numbering, value_key


@dataclass(frozen=True)
class Ordinal(WordMeasure):
    """Falling evenly with the steps between two `values`. In a `cyclic` order the ends meet.

    >>> Ordinal(["low", "middle", "high"]).against(["low", "middle", "high"])("high").tolist()
    [0.0, 0.5, 1.0]
    """

    values: Sequence[str]
    cyclic: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.values, str) or len(keys := list(map(value_key, self.values))) < 2:
            raise CasewiseError('"values" must be a list of two or more.')
        if len(set(keys) - {""}) < len(keys):
            raise CasewiseError('"values" holds a blank, or one value twice.')
        object.__setattr__(self, "values", tuple(map(str, self.values)))

    @cached_property
    def _step(self) -> Callable[[str], int | None]:
        return numbering((value_key(value), at) for at, value in enumerate(self.values))

    def position(self, word: str) -> int:
        if (step := self._step(value_key(word))) is None:
            raise CasewiseError(f"is not among {listed(self.values)}")
        return step

    def word(self, cell: Any) -> str:
        return self.values[self.position(cell)]

    def against(self, words: Sequence[str]) -> Comparer:
        steps, count = np.array(list(map(self.position, words))), len(self.values)

        def compare(word: str) -> Any:
            gap = np.abs(steps - self.position(word))
            if self.cyclic:
                return 1 - np.minimum(gap, count - gap) / (count // 2)
            return 1 - gap / (count - 1)

        return compare
