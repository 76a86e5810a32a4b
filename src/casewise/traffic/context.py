"""Context features: what else was going on when a flow was logged.

Each depends on the flow and on the `MEMORY` flows that arrived before it, and on nothing else.
So cutting the input changes nothing, memory is bounded, and a restart needs only those flows.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from casewise.compiling import Array, in_slices, inlined, kernel
from casewise.tables.times import as_seconds

MEMORY = 1 << 16
SECONDS, LAST = 2.0, 100
"""KDD's two windows: by time, and by number of flows."""

_MOST = 255
_PATIENCE = 16
"""Logs are not quite in time order, so a window ends only after this many misses in a row."""
_SOURCE_FLOWS, _SOURCE_SECONDS, _BEATS = 64, 60.0, 8

_RATES = "serror_rate rerror_rate same_srv_rate diff_srv_rate"
_SERVICE_RATES = "srv_serror_rate srv_rerror_rate srv_diff_host_rate"
_KDD = f"count {_RATES} srv_count {_SERVICE_RATES}".split()
WINDOW_NAMES = [f"ctx_{prefix}{name}" for prefix in ("", "dst_host_") for name in _KDD]
WINDOW_NAMES.append("ctx_dst_host_same_src_port_rate")
_SOURCE = "src_count src_hosts src_ports src_failure_rate src_same_srv_rate"
SOURCE_NAMES = [f"ctx_{name}" for name in f"{_SOURCE} pair_count pair_gap pair_jitter".split()]
NAMES = WINDOW_NAMES + SOURCE_NAMES

KEYS = np.dtype(
    [(name, "<u8") for name in ("source", "target", "service", "port")]
    + [("time", "<f8"), ("trouble", "<u8")]
)
"""What must be remembered of a flow."""

_SYN_ERROR, _REJECTED, _FAILED = 1, 2, 4
_TROUBLE = {
    "S0": 5,
    "S1": 1,
    "S2": 1,
    "S3": 1,
    "SH": 5,
    "REJ": 6,
    "RSTOS0": 6,
    "RSTO": 2,
    "RSTR": 2,
}


class _Links(NamedTuple):
    """[flow]: the latest earlier flow that has the same of these, or -1."""

    target: Array
    service: Array
    source: Array
    source_target: Array
    source_service: Array
    pair: Array


def keys_of(flows: pl.DataFrame) -> Array:
    def text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String).str.strip_chars().str.to_lowercase()

    def port(name: str) -> pl.Expr:
        return (
            pl.col(name)
            .cast(pl.Float64, strict=False)
            .fill_null(0)
            .cast(pl.UInt64, strict=False)
            .fill_null(0)
        )

    lower = {state.lower(): bits for state, bits in _TROUBLE.items()}
    trouble = text("state").replace_strict(lower, default=0, return_dtype=pl.UInt64)
    found = flows.select(
        source=text("src_ip").hash(),
        target=text("dst_ip").hash(),
        service=text("proto").hash().xor(port("dst_port")),
        port=port("src_port"),
        # To KDD only TCP has errors, but unanswered UDP is a failure all the same.
        trouble=pl.when(text("proto") == "tcp").then(trouble).otherwise(trouble & _FAILED),
    )
    keys = np.empty(flows.height, KEYS)
    keys["time"] = as_seconds(flows["ts"]).to_numpy()
    for column in found:
        keys[column.name] = column.to_numpy()
    return keys


class Window:
    """The flows seen lately."""

    def __init__(self, recent: Array | None = None) -> None:
        self.recent = np.empty(0, KEYS) if recent is None else recent[-MEMORY:]

    def remember(self, flows: pl.DataFrame) -> Array:
        """The keys of those that it had, and of these."""
        keys = np.concatenate([self.recent, keys_of(flows)])
        self.recent = keys[-MEMORY:]
        return keys

    def extended(self, flows: pl.DataFrame) -> pl.DataFrame:
        """The flows with their context. Context columns that they have already are kept."""
        seen, keys = len(self.recent), self.remember(flows)
        given_all = set(NAMES) <= set(flows.columns)
        if given_all and not any(flows[name].has_nulls() for name in NAMES):
            return flows
        mix = np.uint64(0x9E3779B97F4A7C15)
        source, target, service = (keys[name].copy() for name in ("source", "target", "service"))
        joint = (
            source * mix ^ target,
            source * mix ^ service,
            (source * mix ^ target) * mix ^ service,
        )
        links = _Links(*map(_previous, (target, service, source, *joint)))
        values = np.empty((len(NAMES), flows.height))
        in_slices(
            lambda run: _measure(keys, links, seen, run.start, run.stop, values), flows.height
        )
        made = list(map(pl.Series, NAMES, values))
        if given_all:
            made = [flows[column.name].cast(pl.Float64).fill_null(column) for column in made]
        return flows.with_columns(made)


@kernel
def _previous(keys: Array) -> Array:
    size = 1 << int(np.log2(len(keys) + 1) + 2)
    latest, previous = np.full(size, -1, np.int32), np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        slot = np.int64((key * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)) & (size - 1)
        while latest[slot] >= 0 and keys[latest[slot]] != key:
            slot = (slot + 1) & (size - 1)
        previous[i], latest[slot] = latest[slot], i
    return previous


@kernel
def _measure(keys: Array, links: _Links, seen: int, start: int, stop: int, out: Array) -> None:
    gaps = np.empty(_BEATS)
    for row in range(start, stop):
        i = seen + row
        oldest = max(0, i - MEMORY)
        for at, first, span in ((0, oldest, SECONDS), (9, max(0, i - LAST + 1), np.inf)):
            count, syn, rejected, same, port = _walk(keys, links.target, i, first, span)
            out[at, row], out[at + 1, row], out[at + 2, row] = count, syn / count, rejected / count
            out[at + 3, row], out[at + 4, row] = same / count, (count - same) / count
            out[18, row] = port / count
            count, syn, rejected, same, _ = _walk(keys, links.service, i, first, span)
            out[at + 5, row], out[at + 6, row] = count, syn / count
            out[at + 7, row], out[at + 8, row] = rejected / count, (count - same) / count
        _of_source(keys, links, i, oldest, out, row)
        _of_pair(keys, links.pair, i, oldest, gaps, out, row)


@inlined
def _walk(
    keys: Array, previous: Array, i: int, first: int, span: float
) -> tuple[int, int, int, int, int]:
    """Count a chain's flows in a window: all, SYN errors, rejections, same target and service,
    and same source port."""
    count = syn = rejected = same = port = misses = 0
    j, flow = i, keys[i]
    for _ in range(_MOST):
        if j < first or misses == _PATIENCE:
            break
        other = keys[j]
        if abs(flow.time - other.time) > span:
            misses += 1
        else:
            count, misses = count + 1, 0
            syn += np.int64(other.trouble) & _SYN_ERROR != 0
            rejected += np.int64(other.trouble) & _REJECTED != 0
            same += other.target == flow.target and other.service == flow.service
            port += other.port == flow.port
        j = previous[j]
    return count, syn, rejected, same, port


@inlined
def _of_source(keys: Array, links: _Links, i: int, oldest: int, out: Array, row: int) -> None:
    """Over the source's latest flows: its pace, fan-out and failures."""
    first, count = i, 1
    while count < _SOURCE_FLOWS and links.source[first] >= oldest:
        first, count = links.source[first], count + 1
    lately = hosts = ports = failed = same = 0
    j = i
    while j >= first:
        lately += not abs(keys[i].time - keys[j].time) > _SOURCE_SECONDS
        hosts += links.source_target[j] < first
        ports += links.source_service[j] < first
        failed += np.int64(keys[j].trouble) & _FAILED != 0
        same += keys[j].service == keys[i].service
        j = links.source[j]
    out[19, row], out[20, row], out[21, row] = lately, hosts, ports
    out[22, row], out[23, row] = failed / count, same / count


@inlined
def _of_pair(
    keys: Array, previous: Array, i: int, oldest: int, gaps: Array, out: Array, row: int
) -> None:
    """Over the latest flows from this source to this target and service: how like a beacon.

    Jitter is the gaps' mean deviation over their mean: 0 for a clock, and 2 with too few to tell.
    """
    count, total, deviation = 0, 0.0, 0.0
    while count < _BEATS and previous[i] >= oldest:
        gap = abs(keys[i].time - keys[previous[i]].time)
        gaps[count] = gap if gap > 0 else 0
        i, total, count = previous[i], total + gaps[count], count + 1
    for n in range(count):
        deviation += abs(gaps[n] - total / count)
    out[24, row], out[25, row] = count + 1, round(total / max(count, 1), 3)
    out[26, row] = round(deviation / total, 3) if count >= 3 and total > 0 else 2
