"""A measure of numbers that is too fine for float32, such as cents among millions.

Its numbers are kept as words, so that each gap is taken at full precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casewise.compiling import Array
from casewise.measures.kinds import STEP, Comparer, NumberMeasure, WordMeasure
from casewise.similarity.deltas import Measures, pack

_ROUNDING, _BEARABLE = 2.0**-23, 1e-4


@dataclass(frozen=True)
class Fine(WordMeasure):
    measure: NumberMeasure
    span: float
    kind: str
    """Of the feature that it would be: a number or a time."""

    @classmethod
    def if_needed(cls, measure: NumberMeasure, kind: str, values: Array) -> "Fine | None":
        known = np.unique(values[np.isfinite(values)])
        if len(known) < 2:
            return None
        curve = measure.curve(span := float(known[-1] - known[0]))
        reach, blur = curve.start if curve.shape == STEP else curve.width, span * _ROUNDING
        is_blurred = blur > _BEARABLE * reach and not curve.period
        are_exact = (known % 1 == 0).all() and blur < 0.25
        return cls(measure, span, kind) if is_blurred and not are_exact else None

    def position(self, word: str) -> float:
        return float(word)

    def against(self, words: Sequence[str]) -> Comparer:
        numbers, curve = np.array(words, np.float64)[:, None], self.measure.curve(self.span)
        measures = Measures(pack([None], [0], [1], {0: curve}))
        origin = np.zeros_like(numbers, "f4")

        def compare(word: str) -> Array:
            gaps = np.subtract(
                numbers, float(word), out=origin.astype("f8"), where=numbers != float(word)
            )
            if curve.shape == STEP:  # What lies at the threshold is within it, however it rounds.
                return np.abs(gaps[:, 0]) <= curve.start + 1e-15 * abs(float(word)) * bool(
                    curve.start
                )
            return 1 - measures.deltas(origin, gaps.clip(-9e8, 9e8).astype("f4"))[:, 0]

        return compare
