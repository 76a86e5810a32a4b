"""Figures for one case base. Records are only counted, so there can be any number of them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from casewise.casebase import CaseBase
from casewise.casebase.labels import Families, FamilySource, spelled
from casewise.compiling import Array
from casewise.errors import CasewiseError, listed
from casewise.evaluation.truths import Terms
from casewise.retrieval.judge import Findings
from casewise.tables import Records, as_batches
from casewise.weights.costs import CostSource, cost_matrix
from casewise.weights.fitting import Fitted
from casewise.weights.trials import queries_of

_BINS, _LEVELS = 15, 2000


class _Kind(NamedTuple):
    """Records that no figure tells apart."""

    given: str
    truth: str
    verdict: str
    alert: bool
    novel: bool
    confidence_bin: int


def evaluate(
    base: CaseBase,
    records: Records,
    families: FamilySource | None = None,
    *,
    label: str | None = None,
    costs: CostSource | None = None,
) -> dict[str, Any]:
    """Accuracy, figures for each label, alert rates, and results on labels absent from training.

    `families` maps true labels and verdicts to coarser ones. `label` names the column of true
    labels, if it is not the base's. `costs` adds the mean cost of a verdict.
    """
    terms = Terms(base.state, Families.of(families), label)
    results = base.stream().judge_batches(as_batches(records))
    return _figures(((*spelled(terms.column(r.frame)), r.found) for r in results), terms, costs)


def held_out(base: CaseBase) -> dict[str, Any]:
    """Like `evaluate`, on distinct cases that are each judged without their fold."""
    state, examples = base.state, base.examples()
    if state.schema.label is None or not (masks := examples.held_out()):
        raise CasewiseError("That takes a case base with labels, and more than a few cases.")
    tuning, names = state.model.tuning, list(state.labels.names)
    fitted = Fitted(state.model.encoding.space, tuning.weights, tuning.calibration)

    def judged(mask: Array) -> tuple[list[str], Array, Findings]:
        judge = fitted.judge(examples.take(~mask), state.labels.is_normal)
        held = examples.take(mask)
        return names, held.label, judge.findings(queries_of(held, fitted.space))

    return _figures(map(judged, masks), Terms(state, Families()), None)


def _figures(
    results: Iterable[tuple[list[str], Array, Findings]], terms: Terms, costs: CostSource | None
) -> dict[str, Any]:
    """Each result has labels, which of them each record has, and the findings."""
    state, scores = terms.state, np.zeros((2, _LEVELS + 1))
    counts: Counter[_Kind] = Counter()
    left_out: Counter[str] = Counter()
    confidences = np.zeros(_BINS)
    for names, numbers, found in results:
        sides = [1 - terms.is_normal(name) if terms.truth(name) else -1 for name in names]
        side = np.array([*sides, -1])[numbers]
        levels = (found.score * _LEVELS).astype(np.int64)
        np.add.at(scores, (side[side >= 0], levels[side >= 0]), 1)
        bins = np.minimum(found.confidence * _BINS, _BINS - 1).astype(np.int64)
        kinds = pl.DataFrame([numbers, found.verdict, found.alert, found.novel, bins], orient="col")
        sums = (
            kinds.with_columns(sum=found.confidence)
            .group_by(kinds.columns)
            .agg(pl.len(), pl.sum("sum"))
        )
        for number, verdict, alert, novel, place, count, confidence in sorted(sums.rows()):
            name = terms.spelling(names[number]) if number >= 0 else ""
            if truth := name and terms.truth(name):
                counts[_Kind(name, truth, terms.verdict(verdict), alert, novel, place)] += count
                confidences[place] += confidence
            else:
                left_out[name] += count
    if not counts:
        others = f" The families match none of {listed(left_out)}." if set(left_out) - {""} else ""
        raise CasewiseError(f"No record has a label to evaluate against.{others}")

    pairs: Counter[tuple[str, str]] = Counter()
    right = np.zeros(_BINS)
    for kind, count in counts.items():
        pairs[kind.truth, kind.verdict] += count
        right[kind.confidence_bin] += count * (kind.truth == kind.verdict)
    figures = classification(pairs)
    # A confidence is in the base's own label, so it says nothing of a coarser one.
    is_own = all(terms.verdict(at) == name for at, name in enumerate(state.labels.names))
    error = float(np.abs(right - confidences).sum() / counts.total()) if is_own else None
    return figures | {
        "calibration_error": error,
        "mean_cost": mean_cost(pairs, terms, costs),
        "alerts": _alerts(counts, terms) | {"curve": _curve(scores)}
        if any(state.labels.normal)
        else None,
        "unseen": _unseen(counts, terms),
        "left_out": dict(left_out),
        "revision": state.revision,
    }


def classification(pairs: Mapping[tuple[str, str], int]) -> dict[str, Any]:
    """From the count of each (truth, verdict). Macro F1 is over every label that is either."""
    truths: Counter[str] = Counter()
    verdicts: Counter[str] = Counter()
    confusion: dict[str, dict[str, int]] = {}
    for (truth, verdict), count in sorted(pairs.items()):
        truths[truth] += count
        verdicts[verdict] += count
        confusion.setdefault(truth, {})[verdict] = count
    classes = {}
    for name in sorted(truths | verdicts, key=lambda name: (-truths[name], name)):
        right = pairs.get((name, name), 0)
        classes[name] = {
            "rows": truths[name],
            "precision": _share(right, verdicts[name]),
            "recall": _share(right, truths[name]),
            "f1": 2 * right / (truths[name] + verdicts[name]),
        }
    return {
        "rows": truths.total(),
        "accuracy": sum(pairs.get((name, name), 0) for name in truths) / truths.total(),
        "macro_f1": sum(row["f1"] or 0 for row in classes.values()) / len(classes),
        "classes": classes,
        "confusion": {name: confusion[name] for name in classes if name in confusion},
    }


def mean_cost(
    pairs: Mapping[tuple[str, str], int], terms: Terms, costs: CostSource | None
) -> float | None:
    """Under the `costs` given or, if they cover every label met, the base's own."""
    truths, verdicts = (sorted(set(side)) for side in zip(*pairs, strict=True))
    if costs is None:
        own, names = terms.state.judge.costs, terms.state.labels.names
        if own is None or not {*truths, *verdicts} <= set(names):
            return None
        costs = {name: dict(zip(names, own[at], strict=True)) for at, name in enumerate(names)}
    matrix = cost_matrix(costs, truths, verdicts)
    total = sum(matrix[truths.index(t), verdicts.index(v)] * n for (t, v), n in pairs.items())
    return float(total / sum(pairs.values()))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _alerts(counts: Counter[_Kind], terms: Terms) -> dict[str, Any]:
    is_attack = {name: not terms.is_normal(name) for name in {kind.given for kind in counts}}
    cells: Counter[tuple[bool, bool]] = Counter()
    for kind, count in counts.items():
        cells[is_attack[kind.given], kind.alert] += count
    caught, missed = cells[True, True], cells[True, False]
    false, quiet = cells[False, True], cells[False, False]
    return {
        "accuracy": (caught + quiet) / cells.total(),
        "detection_rate": _share(caught, caught + missed),
        "false_alarm_rate": _share(false, false + quiet),
        "precision": _share(caught, caught + false),
        "budget": terms.state.model.layout.false_alarms,
    }


def _curve(scores: Array) -> list[list[float]]:
    """(false-alarm rate, detection rate) as the threshold falls, from [(normal, attack), level]."""
    if not scores.sum(axis=1).all():
        return []
    rates = scores[:, ::-1].cumsum(axis=1) / scores.sum(axis=1, keepdims=True)
    steps = np.floor([30 * np.log10(rates[0] + 1e-6), 100 * rates[1]])
    return rates.T[np.append(np.diff(steps).any(axis=0), True)].round(6).tolist()


def _unseen(counts: Counter[_Kind], terms: Terms) -> dict[str, Any] | None:
    sums: dict[str, np.ndarray] = {}
    for kind, count in counts.items():
        if terms.is_unseen(kind.given):
            outcomes = np.array([1, kind.alert, kind.novel, kind.truth == kind.verdict])
            sums[kind.given] = sums.get(kind.given, 0) + count * outcomes

    def rates(outcomes: np.ndarray) -> dict[str, Any]:
        rows, alerted, novel, right = outcomes.tolist()
        caught = alerted / rows if any(terms.state.labels.normal) else None
        return {"rows": rows, "alerted": caught, "novel": novel / rows, "accuracy": right / rows}

    if not sums:
        return None
    largest_first = sorted(sums, key=lambda name: (-sums[name][0], name))
    total = np.sum(list(sums.values()), axis=0)
    return rates(total) | {"labels": {name: rates(sums[name]) for name in largest_first}}
