"""The two kinds of measure: a curve over the gap between numbers, and a comparison of words."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from casewise.compiling import Array
from casewise.errors import CasewiseError

RAMP, STEP, POWER, DECAY, LOGISTIC = 1, 2, 3, 4, 5
"""How δ rises with x = (gap - start) / width."""


class Curve(NamedTuple):
    shape: int
    width: float
    start: float = 0.0
    power: float = 1.0
    side: int = 0
    """1 if only a case above the record counts as apart from it, and -1 if only one below."""
    period: float = 0.0


class NumberMeasure(ABC):
    @abstractmethod
    def curve(self, span: float) -> Curve:
        """`span` is the range of the cases' values."""


Comparer = Callable[[str], Array]
"""From a record's word to its similarity to each of some cases' words."""


class WordMeasure(ABC):
    """A word is any cell as text. Missing cells never reach a measure."""

    def word(self, cell: Any) -> str:
        """The cell's one spelling. A `CasewiseError` says what it is not."""
        return str(cell).strip()

    def position(self, word: str) -> Any:
        """A sort key that puts like words together, which lets a search rule out more."""
        return word

    @abstractmethod
    def against(self, words: Sequence[str]) -> Comparer: ...


Measure = NumberMeasure | WordMeasure


def require(measure: Measure, name: str, least: float = 0, inclusive: bool = False) -> None:
    """Check a setting, unless it was left open."""
    value = getattr(measure, name)
    if value is None:
        return
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if not is_number or value < least or (value == least and not inclusive):
        limit = f"from {least:g} up" if inclusive else f"above {least:g}"
        raise CasewiseError(f'"{name}" must be a number {limit}, not {value}.')
