"""The inbox as groups, hosts and a timeline."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from casewise.triage.inbox import OPEN
from casewise.triage.summaries import ALIKE, DOUBTFUL, KNOWN, NOVEL, RULE

_SEARCHED = ("host", "target", "verdict", "rule", "trait", "reasons")
_BARS = 72


@dataclass(frozen=True)
class Filter:
    status: str | None = OPEN
    kinds: tuple[str, ...] = ()
    text: str = ""
    """Words that must all occur."""
    host: str | None = None
    group: int | None = None
    start: float | None = None
    stop: float | None = None

    def on(self, table: pl.DataFrame) -> pl.LazyFrame:
        exact = {"status": self.status, "host": self.host, "group": self.group}
        tests = [pl.col(name) == value for name, value in exact.items() if value is not None]
        tests += [pl.col("kind").is_in(list(self.kinds))] * bool(self.kinds)
        tests += [] if self.start is None else [pl.col("time") >= self.start]
        tests += [] if self.stop is None else [pl.col("time") < self.stop]
        for word in self.text.split():
            pattern = f"(?i){pl.escape_regex(word)}"
            tests.append(reduce(or_, (pl.col(name).str.contains(pattern) for name in _SEARCHED)))
        return table.lazy().filter(*tests or [pl.lit(True)])


def overview(
    table: pl.DataFrame, wanted: Filter, order: str, lessons: pl.DataFrame | None, rows: slice
) -> dict[str, Any]:
    """`order` is "rank", "newest", "hosts", or "teach" with the `lessons` of `questions`."""
    key = "host" if order == "hosts" else "group"
    passing = wanted.on(table).select(key, "id", "kind", "time", "score").collect()
    totals = [pl.len().alias("alerts"), pl.min("time").alias("first"), pl.max("time").alias("last")]
    if order == "hosts":
        each = [
            (pl.col("kind") == kind).sum().alias(kind) for kind in (RULE, KNOWN, NOVEL, DOUBTFUL)
        ]
        found = passing.drop_nulls("host").group_by("host").agg(*totals, *each)
        keys: list[Any] = [pl.col(RULE) + pl.col(KNOWN), NOVEL, "alerts", "host"]
    else:
        found = passing.group_by("group").agg(*totals, pl.max("score", "id"), pl.first("kind"))
        urgency = pl.col("kind").is_in([RULE, KNOWN]).cast(pl.Int8) - (pl.col("kind") == DOUBTFUL)
        keys = ["last", "id"] if order == "newest" else [urgency, "alerts", "id"]
    if lessons is not None:
        asked = lessons.join(passing.select("id", "group"), "id", maintain_order="left")
        best = asked.unique("group", keep="first").rename({"id": "asked"})
        found = found.join(best, "group", "left").with_columns(id=pl.coalesce("asked", "id"))
        keys = [pl.col("gain").fill_null(-1), *keys]
    page = found.top_k(rows.stop, by=keys).sort(keys, descending=True)[rows]
    if order != "hosts" and page.height:
        own = table[(page["id"] - table["id"][0]).to_numpy()]
        page = page.drop("asked", "gain", strict=False).with_columns(
            own[[*ALIKE, "target", "reasons", "status"]]
        )
    return {
        "total": found.height,
        "alerts": passing.height,
        "kinds": dict(passing["kind"].value_counts().rows()),
        "rows": page.to_dicts(),
        "timeline": _timeline(passing),
    }


def _timeline(passing: pl.DataFrame) -> dict[str, Any] | None:
    if passing.is_empty():
        return None
    times, kinds = passing["time"].to_numpy(), passing["kind"].to_physical().to_numpy()
    start = float(np.floor(times.min()))
    step = float(np.floor((times.max() - start) / _BARS) + 1)
    cells = ((times - start) / step).astype(np.int64) + kinds.astype(np.int64) * _BARS
    counts = np.bincount(cells, minlength=5 * _BARS).reshape(5, _BARS).tolist()
    names = passing.schema["kind"].categories  # type: ignore[attr-defined]
    return {"start": start, "step": step, "counts": dict(zip(names, counts, strict=True))}
