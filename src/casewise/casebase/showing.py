"""Weights for people to look at: as data, a table and a questionnaire."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase.pins import by_name, target
from casewise.casebase.state import State
from casewise.errors import CasewiseError
from casewise.weights import questionnaires
from casewise.weights.experts import Panel


def labels_in_use(state: State) -> list[int]:
    """The commonest first."""
    cases = state.engine.cases
    counts = np.bincount(cases.label[cases.live])
    ranking = np.argsort(-counts, kind="stable").tolist()
    return [label for label in ranking if counts[label] and state.schema.label is not None]


def describe(state: State) -> dict[str, Any]:
    schema, tuning, names = state.schema, state.model.tuning, state.labels.names
    weights, cases = tuning.weights, state.engine.cases
    manual = weights.manual
    return {
        "method": tuning.method,
        "held_out_accuracy": tuning.calibration.accuracy,
        "global": by_name(schema, weights.of()),
        "labels": {names[at]: by_name(schema, weights.of(at)) for at in labels_in_use(state)},
        "cases": {
            case: by_name(schema, state.engine.profiles[cases.profile[case]])
            for case in weights.own
            if cases.live[case]
        },
        "manual": {
            "global": by_name(schema, manual.overall),
            "labels": {names[at]: by_name(schema, row) for at, row in manual.by_label.items()},
            "cases": {case: by_name(schema, row) for case, row in manual.by_case.items()},
        },
        "time_rates": by_name(schema, weights.rates) if len(weights.rates) else None,
        "dated_by": state.model.encoding.dated_by,
    }


def workings(state: State, label: object, case: int | None) -> pl.DataFrame:
    tuning, chosen = state.model.tuning, target(state, label, case)
    weights, columns = tuning.weights, dict(tuning.weights.workings)
    if tuning.panel is not None and "closeness" in columns:
        subjective = tuning.panel.profiles(tuning.panel.weights).layers(*chosen)[0]
        columns = {"subjective": subjective} | columns
    pins = np.full(len(state.schema.names), np.nan)
    for layer in weights.manual.layers(*chosen):
        pins = np.where(np.isnan(pins), layer, pins)
    if not np.isnan(pins).all():
        columns |= {"learned": weights.learned.layers(*chosen)[0], "manual": pins}
    if len(weights.rates):
        columns["time_rate"] = weights.rates
    frame = pl.DataFrame(
        {"feature": state.schema.names} | columns | {"weight": weights.of(*chosen)}
    )
    return (
        frame[state.schema.table_order]
        .fill_nan(None)
        .sort("weight", descending=True, maintain_order=True)
    )


def panel_of(state: State) -> Panel:
    if state.model.tuning.panel is None:
        raise CasewiseError(
            "No experts' scores are stored. Add them with `weights learn --experts FILE --force`."
        )
    return state.model.tuning.panel


def questionnaire(state: State, cases: Sequence[int], next_round: bool) -> pl.DataFrame:
    schema, names = state.schema, state.labels.names
    if schema.label is None:
        raise CasewiseError("A questionnaire needs a case base with labels.")
    if next_round:
        return questionnaires.next_round(schema, panel_of(state), names)
    labels = [target(state, None, case)[0] or 0 for case in cases] or labels_in_use(state)
    heads: dict[str, Any] = {"label": [names[label] for label in labels]}
    heads |= {"case_id": list(cases)} if cases else {}
    return questionnaires.sheet(schema, heads, np.full((len(labels), len(schema.names)), np.nan))
