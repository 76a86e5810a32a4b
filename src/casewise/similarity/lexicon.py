"""The words that the cases have in one feature, and how far a record's word is from each."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from casewise.compiling import Array
from casewise.measures.kinds import Comparer, WordMeasure

ERASED = "\0"
"""What a purged word or category starts with."""

_CACHED_CELLS = 1 << 22
_FEW = 256


class Lexicon:
    """Code 0 is a missing value, which is like no other. Later codes than its own are `new`."""

    def __init__(self, measure: WordMeasure, words: Sequence[str]) -> None:
        # No case in use has an erased word, so any word that the measure takes will do for it.
        stand_in = next((word for word in words[1:] if not word.startswith(ERASED)), "")
        self.measure = measure
        self.words = [stand_in if word.startswith(ERASED) else word for word in words]

    def __reduce__(self) -> tuple[type, tuple[WordMeasure, Sequence[str]]]:
        return Lexicon, (self.measure, self.words)

    @cached_property
    def _everyone(self) -> Comparer:
        compare = self.measure.against(self.words[1:])
        remembering = lru_cache(max(1, _CACHED_CELLS // len(self.words)))
        return remembering(lambda word: _with_missing(word, compare, len(self.words)))

    def _word(self, code: float, new: Sequence[str]) -> str:
        return self.words[int(code)] if code < len(self.words) else new[int(code) - len(self.words)]

    def table(self, codes: Array, new: Sequence[str]) -> Array:
        """δ [record's code, case's code]"""
        return np.array([self._everyone(self._word(code, new)) for code in codes.tolist()])

    def between(self, records: Array, cases: Array, new: Sequence[str]) -> Array:
        """δ between each record's code and the case's in the same row."""
        kinds, kind = np.unique(records, return_inverse=True)
        cases = cases.astype(np.int64)
        if len(self.words) <= _FEW and len(records):
            return self.table(kinds, new)[kind, cases]
        found, order = np.empty(len(records), np.float32), np.argsort(kind)
        for code, rows in zip(kinds, np.split(order, np.bincount(kind).cumsum()), strict=False):
            others, at = np.unique(np.append(0, cases[rows]), return_inverse=True)
            compare = self.measure.against([self.words[other] for other in others[1:]])
            found[rows] = _with_missing(self._word(code, new), compare, len(others))[at[1:]]
        return found


def _with_missing(word: str, compare: Comparer, count: int) -> Array:
    deltas = np.ones(count, np.float32)
    if not word:
        deltas[0] = 0
    elif count > 1:
        deltas[1:] = 1 - compare(word)
    return deltas
