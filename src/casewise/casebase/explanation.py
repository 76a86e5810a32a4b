"""One record beside its precedents and its best rival."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase import rows, verdicts
from casewise.casebase.state import State
from casewise.casebase.store import Store
from casewise.casebase.stream import Judged
from casewise.errors import whole
from casewise.retrieval.index import UNIT
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.terms import weights
from casewise.similarity.deltas import MEAN
from casewise.traffic.matching import Resemblance, resemblances
from casewise.traffic.rules import Rule


@dataclass(frozen=True)
class Comparison:
    """A case beside the record. The dicts are by feature, in the table's order."""

    case_id: int
    label: Any
    similarity: float
    rows: float
    """How many equal cases it votes for."""
    values: dict[str, Any]
    """Every column of the case, as it was given."""
    weights: dict[str, float]
    contributions: dict[str, float]
    """Weight × (1 - δ). Under the weighted mean, they sum to `similarity` exactly."""
    similarities: dict[str, float]
    """1 - δ"""


@dataclass(frozen=True)
class Explanation:
    summary: str
    result: dict[str, Any]
    """The record's row from `detect`."""
    record: dict[str, Any]
    precedents: list[Comparison]
    """The closest one that supports the verdict, then the other voters, nearest first."""
    rival: Comparison | None
    closest_normal: Comparison | None
    rules: list[Resemblance] = field(default_factory=list)
    """The active rules whose conditions it meets, and those that it misses by one."""
    signature: Rule | None = None
    """The imported rule whose sid the sensor gave it."""

    def table(self) -> pl.DataFrame:
        """A row for each feature, those that most favour the precedent over the rival first."""
        precedent, names = self.precedents[0], list(self.precedents[0].weights)

        def text(values: dict[str, Any]) -> pl.Series:
            cells = [None if values[name] is None else str(values[name]) for name in names]
            return pl.Series(cells, dtype=pl.String)

        frame = pl.DataFrame({"feature": names, "record": text(self.record)})
        for side, case in (("precedent", precedent), ("rival", self.rival)):
            if case is not None:
                frame = frame.with_columns(
                    text(case.values).alias(side),
                    pl.Series(f"{side}_weight", list(case.weights.values())),
                    pl.Series(f"{side}_contribution", list(case.contributions.values())),
                )
        lost = pl.col("precedent_weight") - pl.col("precedent_contribution")
        if self.rival is not None:
            lost = pl.col("rival_weight") - pl.col("rival_contribution") - lost
        return frame.with_columns(edge=lost).sort("edge", descending=True, maintain_order=True)


def explain(store: Store, judged: Judged, k: int) -> Explanation:
    """`judged` holds the one record."""
    whole(k, "k", 1)
    state, frame, found = judged.state, judged.frame, judged.found
    result, record = judged.table().row(0, named=True), frame.row(0, named=True)
    rules = resemblances(state.model.rules, frame) if state.model.rules else []
    by_rule = (
        f"Alert: it matches the rule {result['rule']}. "
        if result.get("finding") == verdicts.RULE
        else ""
    )
    if not state.next_id:
        return Explanation(
            by_rule.strip() or "No rule alerts on it.", result, record, [], None, None, rules
        )
    queries = state.queries(frame)
    voters = unpack(state.engine.nearest(queries, min(k, state.next_id))[0])[0]
    first, rival, normal = (int(ids[0]) for ids in (found.case, found.rival, found.closest_normal))
    ids = [first, *(int(case) for case in voters if case not in (first, -1))][:k]
    wanted = [case for case in dict.fromkeys([*ids, rival, normal]) if case >= 0]
    stored = rows.by_id(store, state, np.array(wanted)).to_dicts()
    cases = {c: _compare(state, queries, c, v) for c, v in zip(wanted, stored, strict=True)}
    summary = by_rule + _summary(
        result | {"alert": result.get("alert") and not by_rule},
        cases[first],
        cases.get(rival),
        bool(found.taught[0]),
    )
    precedents = [cases[case] for case in ids]
    return Explanation(
        summary, result, record, precedents, cases.get(rival), cases.get(normal), rules
    )


def _compare(state: State, queries: Queries, case: int, values: dict[str, Any]) -> Comparison:
    engine, schema = state.engine, state.schema
    units = np.floor(weights(engine.weighted, case, queries.years[0]))
    # What rounding down has lost goes to the heaviest feature, so that the weights sum to 1.
    units[units.argmax()] += UNIT - units.sum()
    terms = engine.terms(queries, ids := np.array([case]))
    alike = engine.similarities(queries, ids)[0]
    kept = units - terms[0] if engine.measures.packed.aggregate == MEAN else units * alike
    return Comparison(
        case,
        state.label_values[int(engine.cases.label[case])],
        float(engine.similarity(engine.distances(terms))[0]),
        float(engine.cases.mass[case]),
        values,
        {schema.names[j]: float(units[j] / UNIT) for j in schema.table_order},
        {schema.names[j]: float(kept[j] / UNIT) for j in schema.table_order},
        {schema.names[j]: float(alike[j]) for j in schema.table_order},
    )


def _summary(
    result: dict[str, Any], precedent: Comparison, rival: Comparison | None, taught: bool
) -> str:
    def features(column: str) -> str:
        first, _, last = result[column].replace("; ", ", ").rpartition(", ")
        return f"{first} and {last}" if first else last

    verdict = result["verdict"]
    like = f"case {precedent.case_id} ({precedent.similarity:.1%} similar)"
    if taught:
        return f"Taught as {verdict}: it equals case {precedent.case_id}."
    if is_unlike := result.get("finding") in (verdicts.UNLIKE, verdicts.STRANGE):
        text = f"Alert: closest to {verdict}, but unlike it. Its nearest precedent is {like}"
    elif verdict is None:
        text = f"It is most like {like}"
    else:
        text = f"{'Alert: it' if result.get('alert') else 'It'} looks like {verdict}, as in {like}"
    if rival is not None and result["reasons"] and not is_unlike:
        text += f", and differs from the nearest {rival.label} case in {features('reasons')}"
    if result["unusual"]:
        opening = "It resembles nothing known, and is" if result["novel"] else "It is"
        text += f". {opening} unusual in {features('unusual')}"
    return f"{text}."
