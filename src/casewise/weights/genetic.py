"""Genetic search from the current weights, for leave-one-out accuracy (after Wang and Wu).

A genome is one factor for each feature, which scales that feature in every profile.
"""

from dataclasses import replace

import numpy as np

from casewise import progress
from casewise.compiling import Array, in_threads, workers
from casewise.retrieval.vote import Vote, tally
from casewise.weights.examples import Examples
from casewise.weights.profiles import Learned, Profiles, normalised
from casewise.weights.trials import engine_of, others, queries_of

_POPULATION, _GENERATIONS, _ELITE = 20, 15, 2
_MOST_PROBES, _MOST_CELLS = 3000, 100_000
_MUTATION = 0.7
_VOTE = Vote()


def adjust(examples: Examples, start: Learned, seed: int = 0) -> Learned:
    width, random = len(examples.features), np.random.default_rng(seed)
    probes, counts = examples.thinned(min(_MOST_PROBES, max(100, _MOST_CELLS // width)))
    engine = engine_of(examples, start.space, start.weights)
    queries, truth = queries_of(examples.take(probes), start.space), examples.label[probes]

    def fitness(genome: Array) -> float:
        trial = engine.changed(normalised(engine.profiles * np.exp(genome)))
        ballots = others(trial, examples, probes, queries, _VOTE.k)[1]
        shares = tally(ballots, _VOTE._replace(k=ballots.mass.shape[1]), examples.label_count)
        # The right label's share only settles ties in accuracy.
        margin = shares[np.arange(len(truth)), truth] / len(truth)
        return float(counts @ ((shares.argmax(axis=1) == truth) + margin))

    def mutations(count: int, chance: float) -> Array:
        return random.normal(0, _MUTATION, (count, width)) * (
            random.random((count, width)) < chance
        )

    each = cluster.map if (cluster := workers()) else in_threads
    genomes = np.vstack([np.zeros(width), mutations(_POPULATION - 1, 0.5)])
    scores, births = np.array(each(fitness, list(genomes))), _POPULATION - _ELITE
    for generation in range(_GENERATIONS):
        progress.report(f"Genetic search: generation {generation + 1} of {_GENERATIONS}")
        ranking = np.argsort(-scores, kind="stable")
        mothers, fathers = genomes[
            ranking[random.integers(_POPULATION, size=(3, 2, births)).min(0)]
        ]
        children = np.where(random.random(mothers.shape) < 0.5, mothers, fathers)
        children += mutations(births, max(0.1, 1 / width))
        genomes = np.vstack([genomes[ranking[:_ELITE]], children])
        scores = np.append(scores[ranking[:_ELITE]], each(fitness, list(children)))

    factors, old = np.exp(genomes[scores.argmax()]), start.profiles
    by_label, by_case = (
        {key: normalised(row * factors) for key, row in layer.items()}
        for layer in (old.by_label, old.by_case)
    )
    return replace(start, profiles=Profiles(normalised(old.overall * factors), by_label, by_case))
