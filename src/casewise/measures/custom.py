"""A user's own function. A case base stores its name, never its code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from casewise.errors import CasewiseError, quoted
from casewise.measures.kinds import Comparer, WordMeasure

Function = Callable[[Any, Any], float]

_ENTRY_POINTS = "casewise.measures"
_registered: dict[str, Function] = {}


def register(name: str, function: Function) -> None:
    """Name `function(record's value, case's value)`, which gives a similarity from 0 to 1."""
    _registered[name] = function


def _function(name: str) -> Function:
    if name not in _registered:
        from importlib.metadata import entry_points

        for point in entry_points(group=_ENTRY_POINTS, name=name):
            register(name, point.load())
    if name not in _registered:
        raise CasewiseError(
            f"No measure is registered as {quoted(name)}. Call casewise.measures.register first, "
            f"or install a package that has it among its {quoted(_ENTRY_POINTS)} entry points."
        )
    return _registered[name]


@dataclass(frozen=True)
class Custom(WordMeasure):
    """The function that was registered as `name`. It gets text or, with `numbers`, floats."""

    name: str
    numbers: bool = False

    def word(self, cell: Any) -> str:
        try:
            return repr(float(cell)) if self.numbers else str(cell).strip()
        except ValueError:
            raise CasewiseError("is not a number") from None

    def position(self, word: str) -> Any:
        return float(word) if self.numbers else word

    def against(self, words: Sequence[str]) -> Comparer:
        function, values = _function(self.name), list(map(self.position, words))

        def compare(word: str) -> Any:
            own = self.position(word)
            found = np.array([function(own, value) for value in values], np.float64)
            for at in np.flatnonzero(~((found >= 0) & (found <= 1)))[:1]:
                raise CasewiseError(
                    f"The measure {quoted(self.name)} gave {found[at]} for {quoted(word)} and "
                    f"{quoted(words[at])}. A similarity is from 0 to 1."
                )
            return found

        return compare
