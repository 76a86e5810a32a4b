"""Choosing the few cases that judge like the many.

Condensed nearest neighbour (Hart) adds the cases that those kept so far get wrong. Alone it leaves
wide gaps, in which a new attack looks no stranger than a known record does. So the rest of the
budget goes to cases drawn in proportion to their strangeness beside those kept.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from casewise import progress
from casewise.compiling import Array, in_slices
from casewise.retrieval.search import Queries
from casewise.retrieval.vote import tally
from casewise.weights.calibration import Calibration, carried_over
from casewise.weights.examples import Examples
from casewise.weights.fitting import Fitted
from casewise.weights.trials import Poll, Trial, engine_of, others, queries_of

_SHARES = (0.1, 0.2, 0.4, 0.7)
_BEARABLE = 0.001
_RARE, _RARE_SHARE = 20, 0.001
_FILLS = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1.0)
"""How much of the budget is spent after each round."""
_LEAST_LOOK = 150_000
_SURE = 0.9


class Goal(NamedTuple):
    cases: int
    """The number that shares are of."""
    elsewhere: int
    """Cases that stay, and are not among the examples."""
    fixed: Array
    """[example]: those that must stay."""
    share: float | None
    """None is the smallest share that costs no accuracy to speak of."""


@dataclass(frozen=True)
class Condensed:
    kept: Array
    """[example]"""
    calibration: Calibration
    before: float | None = None
    after: float | None = None


def suspects(examples: Examples, fitted: Fitted) -> tuple[Array, Array, Array]:
    """The examples that others are sure have another label, that label, and how sure they are."""
    engine, vote = engine_of(examples, fitted.space, fitted.weights), fitted.calibration.vote
    order = engine.visiting_order(Queries.of(engine.cases.coordinates))
    alone = np.bincount(examples.label)[examples.label] == 1

    def doubted(run: slice) -> tuple[Array, Array, Array]:
        probes = order[run]
        queries = Queries.of(engine.cases.coordinates[probes])
        ids, ballots = others(engine, examples, probes, queries, vote.k)
        equals = (examples.site[ids] == examples.site[probes, None]) & (ids != probes[:, None])
        ballots.mass[equals] = (examples.mass[ids] * (ids >= 0))[equals]
        shares = tally(ballots, vote._replace(k=vote.k + 1), examples.label_count)
        verdict, confidence = shares.argmax(axis=1), shares.max(axis=1)
        odd = (verdict != examples.label[probes]) & (confidence >= _SURE) & ~alone[probes]
        return probes[odd], verdict[odd], confidence[odd]

    most = max(256, 2_000_000 // examples.label_count)
    parts = in_slices(doubted, len(examples), len(examples) if examples.group.any() else most)
    found, verdict, confidence = map(np.concatenate, zip(*parts, strict=True))
    surest = np.lexsort((found, -confidence))
    return found[surest], verdict[surest], confidence[surest]


def condense(examples: Examples, fitted: Fitted, normal: Array, goal: Goal) -> Condensed:
    sizes = np.bincount(examples.label)
    is_rare = sizes <= max(_RARE, _RARE_SHARE * len(examples))
    fixed = goal.fixed | is_rare[examples.label] | (examples.rank_in_label < _RARE // 4)
    everything = Condensed(np.ones(len(examples), np.bool_), fitted.calibration)
    if not (masks := examples.held_out()):
        return everything
    held, vote = masks[0], fitted.calibration.vote

    def trial(known: Array) -> list[Trial]:
        return [Trial.of(examples.take(known), examples.take(held), fitted.space, fitted.weights)]

    whole = trial(~held)
    before = Poll.of(whole, vote.k).accuracy(vote)
    for share in [goal.share] if goal.share else _SHARES:
        progress.report(f"Condensing to {share:.0%} of the cases")
        budget = int(share * goal.cases) - goal.elsewhere
        if budget >= len(examples):
            break
        # The held-out examples get their own part of the budget afterwards.
        first = budget - max(int(budget * held.mean() / 2), int((fixed & held).sum()))
        start = (fixed | (np.arange(len(held)) == held.argmin())) & ~held
        kept = _grown(examples, fitted, normal, start, ~held, first, _FILLS)
        after = Poll.of(part := trial(kept), vote.k).accuracy(vote)
        if goal.share or before - after <= max(_BEARABLE, 1 / held.sum()):
            calibration = carried_over(fitted.calibration, whole, part, normal)
            kept = _grown(examples, fitted, normal, kept | fixed, held, budget, (0.5, 1.0))
            result = Condensed(kept, calibration)
            return replace(result, before=before, after=after) if len(sizes) > 1 else result
    return everything


def _grown(
    examples: Examples,
    fitted: Fitted,
    normal: Array,
    kept: Array,
    pool: Array,
    budget: int,
    fills: tuple[float, ...],
) -> Array:
    random, start, kept = np.random.default_rng(0), int(kept.sum()), kept.copy()
    for fill in fills:
        wanted, open_ones = int(start + fill * (budget - start) - kept.sum()), pool & ~kept
        if wanted <= 0 or not open_ones.any():
            continue
        rows = random.permutation(np.flatnonzero(open_ones))[: max(_LEAST_LOOK, 8 * wanted)]
        judge = fitted.judge(examples.take(kept), normal)
        seen = judge.evidence(queries_of(examples.take(rows), fitted.space))
        # Dividing by an exponential draw, and taking the largest, samples in proportion.
        urgency = seen.strangeness / random.exponential(size=len(rows))
        wrong = np.flatnonzero(seen.verdict != examples.label[rows])
        urgency[wrong[: wanted - wanted // 4]] = np.inf
        kept[rows[np.argsort(-urgency, kind="stable")[:wanted]]] = True
    return kept
