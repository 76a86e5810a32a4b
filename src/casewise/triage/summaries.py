"""What the inbox keeps at hand of each alert, and which alerts are alike."""

import time
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase import verdicts
from casewise.casebase.scopes import source_column
from casewise.casebase.state import State
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.retrieval.judge import Findings
from casewise.similarity import roles
from casewise.similarity.features import CATEGORY
from casewise.tables.times import as_seconds

RULE, KNOWN, NOVEL, DOUBTFUL, CLEAR = "rule", "known", "novel", "doubtful", "clear"
KINDS = pl.Enum([RULE, KNOWN, NOVEL, DOUBTFUL, CLEAR])
"""A doubtful record does not alert, but is worth a question. A clear one is neither."""

ALIKE = ["kind", "verdict", "rule", "host", "trait"]
FIXED: dict[str, Any] = {
    "time": pl.Float64,
    "host": pl.String,
    "target": pl.String,
    "rule": pl.String,
}
JUDGED: dict[str, Any] = {
    "kind": KINDS,
    "verdict": pl.String,
    "trait": pl.String,
    "reasons": pl.String,
}
JUDGED |= {"score": pl.Float32, "confidence": pl.Float32, "distance": pl.Float32}

_SURE = 0.9


def kinds(state: State, found: Findings, by_rule: Array) -> Array:
    """[record]: a position in `KINDS`."""
    is_unsure = (found.confidence < _SURE) & (state.schema.label is not None)
    return np.select(
        [
            by_rule & ~found.taught,
            found.alert & (found.resembles | found.taught),
            found.alert if state.can_alert else found.novel,
            (found.novel | is_unsure) & ~found.taught & bool(state.next_id),
        ],
        range(4),
        4,
    )


def fixed(frame: pl.DataFrame, rule: pl.Series) -> pl.DataFrame:
    """The part that no judging changes. A record with no time has that of its arrival."""
    nothing = pl.Series([None] * frame.height, dtype=pl.String)
    source = source_column(frame.columns)
    times = nothing.cast(pl.Float64)
    for name in [name for name in frame.columns if roles.named_role(name) == roles.TIME][:1]:
        try:
            times = as_seconds(frame[name]).fill_nan(None).clip(0, 2e11)
        except CasewiseError:
            continue
    target = nothing
    if "dst_ip" in frame and "dst_port" in frame:
        target = frame["dst_ip"].cast(pl.String) + (
            ":" + frame["dst_port"].cast(pl.String)
        ).fill_null("")
    host = frame[source].cast(pl.String) if source else nothing
    return pl.DataFrame([times.fill_null(time.time()), host, target, rule], FIXED)


def judged(state: State, frame: pl.DataFrame, found: Findings, by_rule: Array) -> pl.DataFrame:
    table = verdicts.table(state, found, np.full(frame.height, -1), [])
    kind = pl.Series(KINDS.categories, dtype=KINDS).gather(kinds(state, found, by_rule))
    odd = pl.when(kind == NOVEL).then(pl.coalesce("unusual", "reasons")).otherwise("reasons")
    table = table.with_columns(kind=kind, reasons=odd, distance=1 - pl.col("similarity"))
    table = table.with_columns(score=np.where(kind == RULE, 1, found.score))
    return (
        table.with_columns(trait=_trait(state, frame, table))
        .select(list(JUDGED))
        .cast(pl.Schema(JUDGED))
    )


def _trait(state: State, frame: pl.DataFrame, table: pl.DataFrame) -> pl.Expr:
    """For a flow, its service. Otherwise its heaviest category and, if it is novel, its oddity."""
    if state.model.layout.are_flows:
        return pl.concat_str(frame["proto"], frame["service"], separator="/", ignore_nulls=True)
    features = [state.schema.features[j] for j in np.argsort(-state.engine.profiles[0])]
    coded = [f.name for f in features if f.kind == CATEGORY and not frame[f.name].dtype.is_nested()]
    parts = [pl.lit(f"{name} ") + frame[name].cast(pl.String) for name in coded[:1]]
    oddity = "odd in " + table["reasons"].str.split(";").list.first()
    parts.append(pl.when(table["kind"] == NOVEL).then(oddity))
    return pl.concat_str(parts, separator=", ", ignore_nulls=True)


def group_of(summary: pl.DataFrame) -> pl.Series:
    """A number that like alerts share, small enough for JavaScript."""
    return (summary.select(pl.col(ALIKE).cast(pl.String)).hash_rows() // (1 << 12)).cast(pl.Int64)
