"""The sheets on which experts score features: writing them, and reading them back."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.errors import CasewiseError, RowError, quoted, unknown
from casewise.names import name_key, value_key
from casewise.similarity.schema import Schema
from casewise.tables import Batch, ReadOptions, gather, scan
from casewise.tables.frames import beside
from casewise.tables.values import as_numbers
from casewise.weights.experts import Panel

_Path = str | os.PathLike[str]
Sheets = _Path | Sequence[_Path] | Mapping[Any, float | Batch | None]
"""Filled-in questionnaires. As a mapping, each file with its expert's authority, or each
expert's name with a sheet that has been read."""

_OURS = ("expert", "authority", "label", "case_id", "remarks")
_DISPUTED = 0.1
"""A μ of 0.1 is a standard deviation of about 1.6 points."""


def sheet(schema: Schema, heads: dict[str, Any], scores: Array) -> pl.DataFrame:
    """Rows of scores [row, feature], after the `heads` that say whose and what they are."""
    ours = [pl.Series(name, heads.get(name, [None] * len(scores))) for name in _OURS]
    theirs = [
        pl.Series(schema.names[j], scores[:, j], nan_to_null=True) for j in schema.table_order
    ]
    return beside(ours[:-1], theirs, ours[-1:], "feature_")


def next_round(schema: Schema, panel: Panel, labels: Sequence[str]) -> pl.DataFrame:
    """Everyone's scores again, with the panel's mean on each disputed feature beside them."""
    expert, row = np.nonzero(~np.isnan(panel.scores).all(axis=2))
    mean, disputed = panel.mean, panel.dispute >= _DISPUTED
    remarks = [
        "; ".join(
            f"{schema.names[j]}: panel {mean[i, j]:.1f}"
            for j in schema.table_order
            if disputed[i, j]
        )
        for i in range(len(mean))
    ]
    heads = {
        "expert": [panel.experts[k] for k in expert],
        "authority": panel.authority[expert],
        "label": [labels[label] for label in panel.label[row]],
        "case_id": [None if case < 0 else case for case in panel.case[row].tolist()],
        "remarks": [remarks[i] or None for i in row],
    }
    return sheet(schema, heads, panel.scores[expert, row])


def disputes(schema: Schema, panel: Panel, labels: Sequence[str]) -> pl.DataFrame:
    """The scores that the experts disagree on, the most disputed first."""
    row, feature = np.nonzero(panel.dispute >= _DISPUTED)
    scores = panel.scores[:, row, feature]
    frame = pl.DataFrame(
        {
            "label": pl.Series(labels).gather(panel.label[row]),
            "case_id": pl.Series(panel.case[row]).replace(-1, None),
            "feature": pl.Series(schema.names).gather(feature),
            "dispute": panel.dispute[row, feature],
            "mean": panel.mean[row, feature],
            "lowest": np.fmin.reduce(scores),
            "highest": np.fmax.reduce(scores),
        }
    )
    return frame.sort("dispute", "label", "feature", descending=[True, False, False])


def read_panel(
    sheets: Sheets,
    schema: Schema,
    labels: Sequence[str],
    label_of: Array,
    earlier: Panel | None = None,
) -> Panel:
    """`label_of` gives the label of each case id. `earlier` scores stay, unless given anew."""
    paths = [sheets] if isinstance(sheets, str | os.PathLike) else sheets
    given = paths if isinstance(paths, Mapping) else dict.fromkeys(paths)
    authority: dict[str, float] = {}
    answers: dict[tuple[str, int, int], Array] = {}
    stems = [Path(path).stem for path in given]
    for (path, override), stem in zip(given.items(), stems, strict=True):
        batch, override = (override, None) if isinstance(override, Batch) else (None, override)
        if override is not None and not 0 < override < np.inf:
            raise CasewiseError(f"The authority for {path} must be above 0, not {override}.")
        unnamed = stem if stems.count(stem) == 1 and not batch else str(path)
        with (
            batch or gather(scan(path, ReadOptions(header=True, has_no_options=True)))
        ).locating() as frame:
            for row, (named, stated, label, case, scores) in enumerate(
                _rows(str(path), frame, schema, labels, label_of)
            ):
                expert, weight = named or unnamed, override or stated
                if weight is not None and authority.setdefault(expert, weight) != weight:
                    raise RowError(
                        row, f"{quoted(expert)} has another authority in an earlier row."
                    )
                if np.isnan(scores).all():
                    continue
                if answers.setdefault((expert, label, case), scores) is not scores:
                    raise RowError(row, f"{quoted(expert)} has scored this label or case already.")
    if not answers:
        raise CasewiseError("The questionnaires hold no scores.")
    if earlier is not None:
        for k, i in zip(*np.nonzero(~np.isnan(earlier.scores).all(axis=2)), strict=True):
            key = earlier.experts[k], int(earlier.label[i]), int(earlier.case[i])
            answers.setdefault(key, earlier.scores[k, i])
        usual = np.mean(list(authority.values()) or 1)
        known = dict(zip(earlier.experts, earlier.authority * len(earlier.experts), strict=True))
        authority = {name: usual * known.get(name, 1) for name, _, _ in answers} | authority
    experts = list(dict.fromkeys(expert for expert, _, _ in answers))
    if authority and (lacking := [expert for expert in experts if expert not in authority]):
        raise CasewiseError(f"{quoted(lacking[0])} has no authority. Give one to all, or to none.")
    rows = {row: at for at, row in enumerate(sorted({key[1:] for key in answers}))}
    table = np.full((len(experts), len(rows), len(schema.names)), np.nan)
    for (expert, label, case), scores in answers.items():
        table[experts.index(expert), rows[label, case]] = scores
    shares = np.array([authority.get(expert, 1.0) for expert in experts])
    row_labels, row_cases = np.array(list(rows)).T
    return Panel(tuple(experts), shares / shares.sum(), row_labels, row_cases, table)


def _rows(
    name: str, frame: pl.DataFrame, schema: Schema, labels: Sequence[str], label_of: Array
) -> Iterator[tuple[str, float | None, int, int, Array]]:
    """Each row's expert, authority, label, case and scores."""
    written = sheet(schema, {}, np.zeros((0, len(schema.names)))).columns[len(_OURS) - 1 : -1]
    features = dict(zip(map(name_key, written), schema.table_order, strict=True))
    heads = dict.fromkeys(_OURS, pl.Series([None] * frame.height))
    ours = {name_key(schema.label or ""): "label"} | {name_key(name): name for name in _OURS}
    scores = np.full((frame.height, len(features)), np.nan)
    for column in frame:
        key = name_key(column.name)
        if key in ours:
            heads[ours[key]] = column
        elif key in features:
            scores[:, features[key]] = _numbers(column, 0, 10, "scores run from 0 to 10")
        else:
            raise CasewiseError(f"{name}, header: {unknown('feature', column.name, written)}")
    stated = _numbers(heads["authority"], 1e-12, 1e12, "an authority is a number above 0")
    cases = _numbers(heads["case_id"], 0, len(label_of) - 1, "there is no such case")
    numbers = {value_key(label): number for number, label in enumerate(labels)}
    for row, (expert, label) in enumerate(zip(heads["expert"], heads["label"], strict=True)):
        case = -1 if np.isnan(cases[row]) else int(cases[row])
        number = int(label_of[case]) if case >= 0 else numbers.get(value_key(label))
        if number is None:
            raise RowError(row, str(unknown("label", label or "", labels)))
        if value_key(label) and numbers.get(value_key(label)) != number:
            raise RowError(row, f"case {case} is {quoted(labels[number])}, not {quoted(label)}.")
        weight = None if np.isnan(stated[row]) else float(stated[row])
        yield str(expert or "").strip(), weight, number, case, scores[row]


def _numbers(column: pl.Series, least: float, most: float, rule: str) -> Array:
    numbers, wrong = as_numbers(column.cast(pl.String))
    for row in (wrong | ~numbers.is_between(least, most)).arg_true().head(1):
        raise RowError(row, f"{quoted(column.name)} holds {quoted(column[row])}, but {rule}.")
    return numbers.to_numpy()
