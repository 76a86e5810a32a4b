"""What a case base holds and how it was set up, as plain data."""

from typing import Any

import numpy as np

from casewise.casebase.database import FORMAT
from casewise.casebase.state import State


def describe(state: State) -> dict[str, Any]:
    layout, tuning, schema = state.model.layout, state.model.tuning, state.schema
    cases, calibration = state.engine.cases, tuning.calibration
    counts = np.bincount(cases.label[cases.live], minlength=len(state.labels.names))
    commonest = [at for at in np.argsort(-counts, kind="stable") if counts[at] and schema.label]
    overall = state.engine.profiles[0]
    return {
        "format": FORMAT,
        "revision": state.revision,
        "cases": int(cases.live.sum()),
        "taught": len(np.unique(state.lessons.ids)),
        "label": schema.label,
        "labels": {state.labels.names[at]: int(counts[at]) for at in commonest},
        "normal": state.labels.normal_names,
        "features": [
            {"name": schema.names[j], "kind": schema.features[j].kind, "weight": float(overall[j])}
            for j in schema.table_order
            if state.next_id
        ],
        "set_aside": schema.aside,
        "left_out": layout.left_out,
        "active_rules": len(state.model.rules),
        "weights": tuning.method,
        "precedents": calibration.vote.k,
        "held_out_rows": calibration.held_out,
        "held_out_accuracy": calibration.accuracy,
        "false_alarms": layout.false_alarms,
        "threshold": calibration.alarm.threshold if any(state.labels.normal) else None,
    }
