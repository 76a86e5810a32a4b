"""Text, by its letters or its words, and sets."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from casewise.errors import CasewiseError
from casewise.measures.kinds import Comparer, WordMeasure
from casewise.names import value_key

LONGEST = 10_000
"""Edit distance takes time with the product of two lengths."""

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


@dataclass(frozen=True)
class EditDistance(WordMeasure):
    """1 - (insertions + deletions) / (the two lengths together), like cbrkit's `levenshtein`.

    >>> EditDistance().against(["golf", "gulf"])("golf").tolist()
    [1.0, 0.75]
    """

    case_sensitive: bool = False

    def word(self, cell: Any) -> str:
        if len(text := str(cell).strip()) > LONGEST:
            raise CasewiseError(f"is over the limit of {LONGEST:,} characters for edit distance")
        return text if self.case_sensitive else text.casefold()

    def against(self, words: Sequence[str]) -> Comparer:
        from rapidfuzz import distance, process

        scorer = distance.Indel.normalized_similarity
        return lambda word: process.cdist([word], words, scorer=scorer, dtype=np.float64)[0]


def _jaccard(words: Sequence[str], members: Callable[[str], list[str]]) -> Comparer:
    """Through an index from each member to the sets that hold it."""
    holders, sizes = defaultdict(list), np.zeros(len(words))
    for at, word in enumerate(words):
        sizes[at] = len(own := members(word))
        for member in own:
            holders[member].append(at)
    index = {member: np.array(places) for member, places in holders.items()}

    def compare(word: str) -> Any:
        shared, own = np.zeros(len(words)), members(word)
        for member in index.keys() & own:
            shared[index[member]] += 1
        either = sizes + len(own) - shared
        return np.divide(shared, either, out=np.ones(len(words)), where=either > 0)

    return compare


@dataclass(frozen=True)
class WordOverlap(WordMeasure):
    """The share of their words that two texts both have. A Chinese character counts as a word.

    >>> measure = WordOverlap()
    >>> measure.against([measure.word("Hotel Victoria, Cairo")])(measure.word("cairo hotel bar"))
    array([0.5])
    """

    def word(self, cell: Any) -> str:
        text = value_key(cell)
        return " ".join(sorted(set(_WORD.findall(text)))) or text

    def against(self, words: Sequence[str]) -> Comparer:
        return _jaccard(words, str.split)


@dataclass(frozen=True)
class SetOverlap(WordMeasure):
    """The share of their members that two sets both have.

    A cell is a list, or text with commas, semicolons or bars between the members.

    >>> SetOverlap().word("Pool; bar") == SetOverlap().word(["bar", "pool", "bar"])
    True
    """

    def word(self, cell: Any) -> str:
        if isinstance(cell, str) and cell.lstrip().startswith("["):
            with suppress(ValueError, RecursionError):
                cell = json.loads(cell)
        if not isinstance(cell, list | tuple):
            cell = [part.strip(" '\"") for part in re.split("[,;|]", str(cell).strip("[]{}() "))]
        return json.dumps(sorted({value_key(str(member)) for member in cell} - {""}))

    def against(self, words: Sequence[str]) -> Comparer:
        return _jaccard(words, json.loads)
