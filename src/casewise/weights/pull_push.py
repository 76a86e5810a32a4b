"""Pull and push: each case's weights follow how its retrievals went (after Wang and Wu; restored).

After a right retrieval, the case's matching features gain weight and the others lose it. After a
wrong one, the reverse. The step is Δ · F/K, where F counts its wrong retrievals and K, from 1, its
right ones. So a case that never misleads keeps its label's weights.
"""

from dataclasses import replace

import numpy as np

from casewise.compiling import Array
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised
from casewise.weights.trials import engine_of, others, queries_of

_PASSES = 3
_STEP = 0.25
"""Δ, as a share of the mean weight."""
_MOST_CELLS = 4_000_000


def adjust(examples: Examples, start: Learned, since: int = 0) -> Learned:
    """Retrieve a case for each example whose case id is `since` or more."""
    width = len(examples.features)
    probes = np.flatnonzero(examples.case >= since)[: max(500, _MOST_CELLS // width)]
    queries = queries_of(examples.take(probes), start.space)
    wrong, right = np.zeros(len(examples)), np.ones(len(examples))
    engine, by_case = engine_of(examples, start.space, start.weights), dict(start.profiles.by_case)
    for _ in range(_PASSES if len(probes) else 0):
        ids, ballots = others(engine, examples, probes, queries, 1)
        found = np.flatnonzero(ballots.mass.any(axis=1))
        case = ids[found, (ballots.mass[found] > 0).argmax(axis=1)]
        is_right = examples.label[case] == examples.label[probes[found]]
        np.add.at(right, case, is_right)
        np.add.at(wrong, case, ~is_right)
        weights = engine.profiles[engine.cases.profile[case]]
        gaps = engine.measures.deltas(queries.coordinates[found], engine.cases.coordinates[case])
        changed, first, slot = np.unique(case, return_index=True, return_inverse=True)
        moves = np.zeros((len(changed), width))
        np.add.at(moves, slot, directions(gaps, weights, is_right))
        steps = _STEP / width * wrong[changed] / right[changed]
        moved = normalised(np.maximum(weights[first] + steps[:, None] * moves, 0))
        by_case.update(
            zip(examples.case[changed][steps > 0].tolist(), moved[steps > 0], strict=True)
        )
        start = replace(
            start, profiles=Profiles(start.profiles.overall, start.profiles.by_label, dict(by_case))
        )
        profiles, profile_of = start.weights.laid_out(examples.label, examples.case)
        engine = engine.changed(profiles, profile=profile_of)
    return start


def directions(gaps: Array, weights: Array, is_right: Array) -> Array:
    """+1 or -1 [retrieval, feature]. A feature matches if it is no further off than the whole."""
    matches = gaps <= (gaps * weights).sum(axis=1, keepdims=True)
    return np.where(matches == is_right[:, None], 1.0, -1.0)
