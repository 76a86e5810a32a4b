"""What a case base holds and how it was set up, as plain data."""

from typing import Any

import numpy as np

from casewise.casebase.database import FORMAT
from casewise.casebase.showing import labels_in_use
from casewise.casebase.state import State
from casewise.similarity.declaration import IGNORE, entry_of
from casewise.similarity.deltas import AGGREGATES


def describe(state: State) -> dict[str, Any]:
    layout, tuning, schema = state.model.layout, state.model.tuning, state.schema
    cases, calibration = state.engine.cases, tuning.calibration
    counts = np.bincount(cases.label[cases.live], minlength=len(state.labels.names))
    overall = state.engine.profiles[0]
    return {
        "format": FORMAT,
        "revision": state.revision,
        "cases": int(cases.live.sum()),
        "taught": len(np.unique(state.lessons.ids)),
        "label": schema.label,
        "labels": {state.labels.names[at]: int(counts[at]) for at in labels_in_use(state)},
        "normal": state.labels.normal_names,
        "features": [
            {
                "name": schema.names[j],
                "kind": schema.features[j].declared.kind,
                "weight": float(overall[j]),
            }
            | {
                "measure": schema.features[j].measure
                and entry_of(schema.features[j].declared)["measure"]
            }
            for j in schema.table_order
            if state.next_id
        ],
        "set_aside": {
            name: "it splits the validation" if name in (layout.group_by, layout.time_by) else why
            for name, why in schema.aside.items()
        },
        "left_out": layout.left_out,
        "aggregate": AGGREGATES[state.model.encoding.space.aggregate],
        "most_cases": state.model.most_cases,
        "active_rules": len(state.model.rules),
        "weights": tuning.method,
        "precedents": calibration.vote.k,
        "held_out_rows": calibration.held_out,
        "held_out_accuracy": calibration.accuracy,
        "false_alarms": layout.false_alarms,
        "threshold": calibration.alarm.threshold if any(state.labels.normal) else None,
    }


def declaration(state: State) -> dict[str, Any]:
    """The schema that would build this base again. Learned weights are left to be learned."""
    state.require_cases()
    schema, pinned = state.schema, state.model.tuning.weights.manual.overall
    # In a schema, a feature with no weight counts as 1.
    free = np.isnan(pinned).sum()
    unit = (1 - np.nansum(pinned)) / free if free else pinned[pinned > 0].min()
    entries: dict[str, Any] = dict.fromkeys(schema.aside, IGNORE)
    for feature, share in zip(schema.features, pinned, strict=True):
        weight = {} if np.isnan(share) else {"weight": float(f"{share / max(unit, 1e-9):.6g}")}
        entry = entry_of(feature.declared) | weight
        entries[feature.name] = entry if len(entry) > 1 else entry["measure"]
    return {
        "aggregate": AGGREGATES[state.model.encoding.space.aggregate],
        "features": {name: entries[name] for name in schema.columns if name in entries},
    }
