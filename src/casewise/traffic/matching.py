"""Which flows the active rules match, and by how little they miss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from casewise.compiling import Array
from casewise.tables.frames import distinct_cells
from casewise.tables.times import as_seconds
from casewise.traffic import ranges
from casewise.traffic.flows import ICMP_PAIRS
from casewise.traffic.rules import Condition, Rule

Counts = dict[str, list[list[float]]]
"""For each rule and tracked host, its latest windows: the first time, the last, and the count.

Logs are not in the order that flows began, so several windows are open at once.
"""

_MOST_WINDOWS = 32
_MOST_TRACKED = 200_000
_OTHER_END = {
    "src_ip": "dst_ip",
    "dst_ip": "src_ip",
    "src_port": "dst_port",
    "dst_port": "src_port",
}


@dataclass(frozen=True)
class Resemblance:
    """A rule beside one flow."""

    rule: Rule
    similarity: float
    """The share of its conditions that the flow meets."""
    failed: list[tuple[str, str, Any]]
    """For each unmet condition: the feature, what the rule wants, and what the flow has."""


class _Side:
    """The packets that went one way in each flow."""

    def __init__(self, flows: pl.DataFrame, is_back: bool) -> None:
        self._flows, self._is_back = flows, is_back
        self._known: dict[Condition, Array] = {}
        self._columns: dict[str, Any] = {}
        self.spoke = self._numbers("dst_packets" if is_back else "src_packets") != 0

    def _numbers(self, name: str) -> Array:
        return self._flows[name].cast(pl.Float64, strict=False).to_numpy()

    def column(self, feature: str) -> Any:
        if feature not in self._columns:
            self._columns[feature] = self._column(feature)
        return self._columns[feature]

    def _column(self, feature: str) -> Any:
        if feature.startswith("icmp"):
            kind = self.column("src_port")
            has_reply = np.isin(kind, list(ICMP_PAIRS))
            return (
                kind if feature == "icmp_type" else np.where(has_reply, 0, self.column("dst_port"))
            )
        name = _OTHER_END.get(feature, feature) if self._is_back else feature
        if feature.endswith("port"):
            return self._numbers(name)
        text = self._flows[name].cast(pl.String).str.strip_chars()
        return text.str.to_uppercase() if feature == "state" else text.str.to_lowercase()

    def meets(self, condition: Condition, rows: Array, is_swapped: bool) -> Array:
        feature = (
            _OTHER_END.get(condition.feature, condition.feature)
            if is_swapped
            else condition.feature
        )
        column, allowed = self.column(feature), condition.allowed
        if feature.endswith("ip"):
            cells, inverse = distinct_cells(column.gather(rows))
            inside = [ranges.holds(allowed, ranges.address_number(str(cell))) for cell in cells]  # type: ignore[arg-type]
            return np.array(inside, np.bool_)[inverse]
        key = Condition(feature, "", allowed)
        if key not in self._known:
            if isinstance(column, pl.Series):
                self._known[key] = column.is_in(allowed).fill_null(False).to_numpy()
            else:
                self._known[key] = (
                    np.searchsorted(allowed, np.nan_to_num(column, nan=-1), "right") % 2 == 1
                )
        return self._known[key][rows]


def _views(rule: Rule, sides: tuple[_Side, _Side]) -> Iterator[tuple[_Side, bool]]:
    for side, direction in zip(sides, ("forward", "back"), strict=True):
        if rule.direction in (direction, "either"):
            yield from ((side, is_swapped) for is_swapped in (False, True)[: 1 + rule.is_mutual])


def hits(rules: Sequence[Rule], flows: pl.DataFrame, counts: Counts) -> Array:
    """[flow]: the first rule that fires on it, or -1. Thresholds count flows, in `counts`."""
    found, sides = np.full(flows.height, -1), (_Side(flows, False), _Side(flows, True))
    for number, rule in reversed(list(enumerate(rules))):
        matched: dict[int, _Side] = {}
        for side, is_swapped in _views(rule, sides):
            rows = np.flatnonzero(side.spoke)
            # Addresses are the slow test, so they get what is left.
            for condition in sorted(rule.conditions, key=lambda c: c.feature.endswith("ip")):
                rows = rows[side.meets(condition, rows, is_swapped)] if len(rows) else rows
            matched = dict.fromkeys(rows.tolist(), side) | matched
        found[_passing(rule, matched, flows, counts) if rule.threshold else list(matched)] = number
    return found


def _passing(
    rule: Rule, matched: dict[int, _Side], flows: pl.DataFrame, counts: Counts
) -> list[int]:
    limit, rows, passing = rule.threshold, sorted(matched), []
    assert limit is not None
    for row, now in zip(rows, as_seconds(flows["ts"].gather(rows)).fill_null(0), strict=True):
        key = " ".join(
            [str(rule.sid), *(str(matched[row].column(end)[row]) for end in limit.track)]
        )
        windows = counts.pop(key, [])
        fitting = (w for w in reversed(windows) if max(w[1], now) - min(w[0], now) < limit.seconds)
        first, last, count = window = next(fitting, [now, now, 0])
        count += 1
        others = [other for other in windows[-_MOST_WINDOWS:] if other is not window]
        counts[key] = [*others, [min(first, now), max(last, now), count]]
        fires = {
            "limit": count <= limit.count,
            "threshold": count % limit.count == 0,
            "both": count == limit.count,
            "filter": count > limit.count,
        }
        passing += [row] * fires[limit.kind]
        if len(counts) > _MOST_TRACKED:
            for stale in list(counts)[: _MOST_TRACKED // 2]:
                del counts[stale]
    return passing


def resemblances(rules: Sequence[Rule], flow: pl.DataFrame, most: int = 3) -> list[Resemblance]:
    """The rules that one flow matches, then those of its protocol that it misses by one test."""
    sides, only, found = (_Side(flow, False), _Side(flow, True)), np.zeros(1, np.int64), []
    for rule in rules:
        misses = [
            [
                (
                    c.feature,
                    c.written,
                    side.column(_OTHER_END.get(c.feature, c.feature) if swap else c.feature)[0],
                )
                for c in rule.conditions
                if not side.meets(c, only, swap)[0]
            ]
            for side, swap in _views(rule, sides)
            if side.spoke[0]
        ]
        failed, size = min(misses, key=len, default=None), max(len(rule.conditions), 1)
        if failed is not None and (
            not failed or (len(failed) == 1 < size and failed[0][0] != "proto")
        ):
            shown = [(f, w, int(v) if isinstance(v, float) and v == v else v) for f, w, v in failed]
            found.append(Resemblance(rule, 1 - len(failed) / size, shown))
    return sorted(found, key=lambda one: (-one.similarity, one.rule.label is None))[:most]
