"""From many alerts to a few hosts.

Each source host is an antigen with a dendritic cell of its own. A flow's closeness to an attack is
its PAMP signal, its novelty the danger signal, and its closeness to normal the safe one.
"""

from collections import Counter
from collections.abc import Iterable
from math import ceil

import numpy as np
import polars as pl

from casewise.casebase import verdicts
from casewise.casebase.scopes import source_column
from casewise.casebase.stream import Judged
from casewise.casebase.verdicts import CANNOT_ALERT
from casewise.compiling import Array
from casewise.errors import CasewiseError, unknown
from casewise.immune import cells
from casewise.similarity import roles
from casewise.tables.frames import distinct_cells
from casewise.tables.times import as_seconds

RANKINGS = ("alerts", "cells")
KNOWN, NOVEL = "known attack", "novel"

_SURE = 0.9
_EXAMPLES = 3
_LIFESPAN = 4.0
_ALERTS = {"host": pl.Int64, "what": pl.String, "is_known": pl.Boolean, "alerts": pl.Int64}
_ALERTS |= {"first": pl.Float64, "last": pl.Float64}
_SAMPLES = {"host": pl.Int64, "row": pl.Int64, "rank": pl.Float64, "reasons": pl.String}


def signals(result: Judged) -> Array:
    """[flow, (PAMP, danger, safe)]"""
    found, threshold = result.found, max(result.state.judge.alarm.threshold, 1e-9)
    is_attack = found.alert & (found.resembles | (result.rule >= 0))
    danger = (found.alert & ~is_attack) * found.score
    safe = ~found.alert * np.maximum(1 - found.score / threshold, 0)
    return np.column_stack([is_attack * found.score, danger, safe])


class Hosts:
    """What has been seen of each host. Memory grows with the hosts, not with their flows."""

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._cells, self._flows = np.zeros((0, 3)), np.zeros(0, np.int64)
        self._alerts, self._samples = pl.DataFrame(schema=_ALERTS), pl.DataFrame(schema=_SAMPLES)
        self._hours: set[float] = set()

    def add(self, result: Judged) -> None:
        frame, state = result.frame, result.state
        if not state.can_alert:
            raise CasewiseError(CANNOT_ALERT)
        if (source := source_column(frame.columns)) is None:
            raise CasewiseError("Incidents are by host, and the records have no source address.")
        names, inverse = distinct_cells(frame[source].cast(pl.String))
        numbers = self._numbers
        host = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)[
            inverse
        ]
        if (more := len(numbers) - len(self._flows)) > 0:
            more = max(more, len(self._flows))
            self._flows = np.pad(self._flows, (0, more))
            self._cells = np.pad(self._cells, ((0, more), (0, 0)))
        np.add.at(self._flows, host, 1)
        csm, context = cells.outputs(signals(result), np.array(cells.WEIGHTS))
        cells.mature_alone(self._cells, host, csm, context, _LIFESPAN)

        clocks = [name for name in frame.columns if roles.named_role(name) == roles.TIME]
        times = (
            as_seconds(frame[clocks[0]])
            if clocks
            else pl.Series([None] * frame.height, dtype=pl.Float64)
        )
        self._hours.update((times // 3600).drop_nulls().unique())
        self._note_alerts(result, host, times)

    def _note_alerts(self, result: Judged, host: Array, times: pl.Series) -> None:
        found = result.found
        is_sure = found.resembles & (found.confidence >= _SURE)
        table = result.table().with_columns(host=host, first=times, last=times, is_sure=is_sure)
        finding = pl.col("finding")
        by_rule = finding == verdicts.RULE
        is_attack = finding.is_in([verdicts.KNOWN, verdicts.TAUGHT])
        rule = pl.col("rule") if "rule" in table else pl.lit(None)
        alerts = table.filter("alert").with_columns(
            what=pl.when(by_rule)
            .then(rule)
            .when(is_attack)
            .then(pl.col("verdict").cast(pl.String))
            .otherwise(pl.lit("unlike normal")),
            is_known=by_rule | pl.col("is_sure"),
            alerts=pl.lit(1, pl.Int64),
            reasons=pl.when(is_attack).then("reasons").otherwise(pl.coalesce("unusual", "reasons")),
        )
        merged = pl.concat([self._alerts, alerts.select(list(_ALERTS))]).group_by(
            "host", "what", "is_known"
        )
        self._alerts = merged.agg(pl.sum("alerts"), pl.min("first"), pl.max("last"))
        ranked = alerts.with_columns(rank=pl.col("score") + pl.col("is_known")).select(
            list(_SAMPLES)
        )
        best_first = pl.concat([self._samples, ranked]).sort(
            "rank", "row", descending=[True, False]
        )
        self._samples = best_first.group_by("host", maintain_order=True).head(_EXAMPLES)

    def ranked(self, budget: int | None, ranking: str) -> pl.DataFrame:
        """Known attacks, then novel hosts, with `shown` false for those beyond the budget."""
        kinds = self._alerts.sort("is_known", "alerts", "what", descending=[True, True, False])
        hosts = kinds.group_by("host").agg(
            pl.sum("alerts"),
            pl.min("first"),
            pl.max("last"),
            known=pl.col("alerts").filter("is_known").sum(),
            what=pl.col("what"),
            counts=pl.col("alerts"),
        )
        samples = self._samples.group_by("host").agg(
            pl.first("reasons"), examples=pl.col("row").cast(pl.String).str.join(" ")
        )
        hosts = hosts.join(samples, "host")
        number = hosts["host"].to_numpy()
        _, context, mature = self._cells[number].T
        hosts = hosts.with_columns(
            host=pl.Series(list(self._numbers), dtype=pl.String).gather(number),
            kind=pl.when(pl.col("known") > 0).then(pl.lit(KNOWN)).otherwise(pl.lit(NOVEL)),
            flows=self._flows[number],
            evidence=mature + np.maximum(context, 0),
            verdicts=pl.Series(
                list(map(_tallied, hosts["what"].to_list(), hosts["counts"].to_list())),
                dtype=pl.String,
            ),
            first=(pl.col("first") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")),
            last=(pl.col("last") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")),
        )
        keys = ["known", *(["evidence"] * (ranking == "cells")), "alerts", "host"]
        hosts = hosts.sort(keys, descending=[key != "host" for key in keys]).with_row_index(
            "rank", 1
        )
        allowed = np.inf if budget is None else budget * max(1, ceil((len(self._hours) - 1) / 24))
        is_novel = pl.col("kind") == NOVEL
        columns = "host kind first last flows alerts evidence verdicts reasons examples"
        return hosts.select(
            pl.col("rank").cast(pl.Int64),
            *columns.split(),
            shown=~is_novel | (is_novel.cum_sum() <= allowed),
        )


def _tallied(names: list[str], counts: list[int]) -> str:
    totals: Counter[str] = Counter()
    for name, count in zip(names, counts, strict=True):
        totals[name] += count
    return "; ".join(f"{name} ×{count}" for name, count in totals.items())


def incidents(results: Iterable[Judged], budget: int | None, ranking: str) -> pl.DataFrame:
    if ranking not in RANKINGS:
        raise unknown("ranking", ranking, RANKINGS)
    hosts = Hosts()
    for result in results:
        hosts.add(result)
    return hosts.ranked(budget, ranking)
