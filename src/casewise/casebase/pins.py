"""Weights as people give them: by feature name, for a label or a case."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from casewise.casebase.state import State
from casewise.compiling import Array
from casewise.errors import CasewiseError, listed, quoted
from casewise.similarity.roles import find_columns
from casewise.similarity.schema import Schema
from casewise.weights.profiles import Profiles, Weights, overlaid


def target(state: State, label: object, case: int | None) -> tuple[int | None, int | None]:
    """The label's number and the case's id that choose a profile."""
    if case is None:
        return (None if label is None else state.labels.number(label)), None
    if label is not None:
        raise CasewiseError("Choose a label or a case, not both.")
    if not 0 <= case < state.next_id or not state.engine.cases.live[case]:
        raise CasewiseError(f"There is no case {case} in use.")
    return int(state.engine.cases.label[case]), int(case)


def by_name(schema: Schema, weights: Array) -> dict[str, float]:
    return {
        schema.names[j]: float(weights[j]) for j in schema.table_order if not np.isnan(weights[j])
    }


def in_force(state: State, label: object, case: int | None) -> dict[str, float]:
    return by_name(state.schema, state.model.tuning.weights.of(*target(state, label, case)))


def number(name: str, value: object, most: float = np.inf) -> float:
    text = str(value).strip().replace(",", ".")
    try:
        weight = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        weight = np.nan
    if not 0 <= weight <= most or weight == np.inf:
        limit = "up" if most == np.inf else f"to {most:g}"
        raise CasewiseError(f"{quoted(name)} needs a number from 0 {limit}, not {quoted(value)}.")
    return weight


def positions(schema: Schema, given: Mapping[str, object]) -> list[int]:
    where = {name: at for at, name in enumerate(schema.names)}
    found = [where[name] for name in find_columns(given, schema.names, "feature")]
    if len(set(found)) < len(found):
        raise CasewiseError(f"A feature is named twice among {listed(given)}.")
    return found


def pinned(
    state: State, given: Mapping[str, object] | None, label: object, case: int | None
) -> tuple[Weights, str]:
    """The weights with a person's on top, and a line for the log."""
    schema, weights = state.schema, state.model.tuning.weights
    if given is None and label is None and case is None:
        return replace(
            weights, manual=Profiles.unset(len(schema.names))
        ), "Cleared all manual weights"
    manual, (owner, case) = weights.manual, target(state, label, case)
    layer, key = (dict(manual.by_label), owner) if case is None else (dict(manual.by_case), case)
    blank = np.full(len(schema.names), np.nan)
    row = (
        blank
        if given is None
        else (manual.overall if key is None else layer.get(key, blank)).copy()
    )
    row = _written(schema, row, given or {}, weights.of(owner, case))

    if key is None:
        manual, whose = replace(manual, overall=row), "all cases"
    else:
        layer = {k: v for k, v in (layer | {key: row}).items() if not np.isnan(v).all()}
        manual = replace(manual, by_label=layer) if case is None else replace(manual, by_case=layer)
        whose = quoted(state.labels.names[key]) if case is None else f"case {case}"
    what = f"Set the weight of {listed(given, 4)}" if given else "Cleared the manual weights"
    return replace(weights, manual=manual), f"{what} for {whose}"


def edited(
    schema: Schema, weights: dict[str, float], edits: Mapping[str, object]
) -> dict[str, float]:
    """A whole vector with some shares changed, and the others making room."""
    now = np.array([weights.get(name, 0.0) for name in schema.names])
    return by_name(schema, overlaid(now, [_written(schema, np.full(len(now), np.nan), edits, now)]))


def _written(schema: Schema, row: Array, given: Mapping[str, object], now: Array) -> Array:
    places = positions(schema, given)
    for at, (name, value) in zip(places, given.items(), strict=True):
        if isinstance(value, str) and value.casefold().endswith("x"):
            row[at] = min(now[at] * number(name, value[:-1]), 1)
        else:
            row[at] = np.nan if value is None else number(name, value)
    return _as_shares(row, places)


def _as_shares(row: Array, fresh: list[int]) -> Array:
    """Check manual weights. If none is left to learning, the older ones make room for the fresh."""
    total, older = row[fresh][~np.isnan(row[fresh])].sum(), ~np.isnan(row)
    older[fresh] = False
    is_whole = not np.isnan(row).any()
    if is_whole and not row.any():
        raise CasewiseError("At least one weight must be above 0.")
    if is_whole and not older.any():
        return row / total
    if is_whole and total <= 1 and row[older].any():
        row[older] *= (1 - total) / row[older].sum()
    if np.nansum(row) > 1 + 1e-9:
        raise CasewiseError(
            f"Manual weights are shares of 1, and these would add up to {np.nansum(row):g}. "
            'Give smaller ones. "0.5x" is half the weight in force.'
        )
    return row


def aged(
    state: State, sensitivity: Mapping[str, object] | None, rate: float
) -> tuple[Weights, str]:
    schema, weights = state.schema, state.model.tuning.weights
    if not sensitivity:
        return replace(weights, rates=np.zeros(0)), "Turned time-sensitive weights off"
    rates = np.zeros(len(schema.names))
    rates[positions(schema, sensitivity)] = [number(n, v, 1) for n, v in sensitivity.items()]
    rates *= number("rate", rate, 1e6)
    return replace(weights, rates=rates), f"Made {listed(sensitivity, 4)} sensitive to time"
