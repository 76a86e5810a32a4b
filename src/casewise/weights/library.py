"""The weight library: past weight vectors as cases in their own right (Wang and Wu).

The similarity of two vectors is the mean of exp(-|x_j - y_j|) over the given entries (restored).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp

TOLERANCE = 0.01
"""How far apart two weights may be and still agree."""


@dataclass(frozen=True)
class Entry:
    name: str
    weights: dict[str, float]
    note: str | None = None


@dataclass(frozen=True)
class Suggestion:
    entry: Entry
    """The one to use: `retrieved`, or what self-correction put in its place."""
    similarity: float
    """Of `entry` to the given weights."""
    retrieved: Entry
    groups: dict[str, list[str]]
    """For each given feature on which `retrieved` differs, the entries that agree on it."""


def similarity(given: Mapping[str, float], entry: Entry) -> float:
    gaps = [abs(weight - entry.weights.get(name, 0.0)) for name, weight in given.items()]
    return sum(exp(-gap) for gap in gaps) / len(gaps)


def suggest(
    entries: Sequence[Entry], given: Mapping[str, float], self_correct: bool, tolerance: float
) -> Suggestion:
    """The entry most like the `given` part of a vector. Among equals, the newest.

    Self-correction looks among the entries that agree with `given` where that one does not, and
    takes the one most like it over all features.
    """

    def agrees(entry: Entry, name: str) -> bool:
        return abs(entry.weights.get(name, 0.0) - given[name]) <= tolerance + 1e-12

    best = chosen = max(reversed(entries), key=lambda entry: similarity(given, entry))
    groups = {
        name: [entry.name for entry in entries if agrees(entry, name)]
        for name in given
        if not agrees(best, name)
    }
    union = [entry for entry in entries if any(entry.name in group for group in groups.values())]
    if self_correct and union:
        chosen = max(reversed(union), key=lambda entry: similarity(best.weights, entry))
    return Suggestion(chosen, similarity(given, chosen), best, groups)
