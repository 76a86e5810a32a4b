"""Suricata's EVE log. Its flow events are the flows, and its alerts label them."""

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from casewise import progress
from casewise.errors import CasewiseError, counted
from casewise.tables.jsonlines import is_whole
from casewise.tables.source import Batch, Source
from casewise.traffic import flows
from casewise.traffic.classes import label_of

_TEXTS = ["src_ip", "dest_ip", "proto", "app_proto", "community_id", "in_iface"]
_COUNTS = ["pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient"]
_EVENT: dict[str, Any] = {
    **dict.fromkeys(["flow_id", "src_port", "dest_port", "icmp_type", "icmp_code"], pl.Int64),
    **dict.fromkeys(_TEXTS, pl.String),
    "vlan": pl.List(pl.Int64),
    "flow": pl.Struct(
        dict.fromkeys(_COUNTS, pl.Int64) | dict.fromkeys(["start", "end", "reason"], pl.String)
    ),
    "tcp": pl.Struct(dict.fromkeys(["tcp_flags_ts", "tcp_flags_tc"], pl.String)),
}
_SERVICES = {"tls": "ssl", "failed": None, "unknown": None, "krb5": "krb", "http2": "http"}
_MOST_WAITING = 1_000_000

_Mark = tuple[bool, int, str, int, str]
"""Whether an alert is only a notice, its severity, and its label, sid and signature."""


def recognises(source: Source) -> bool:
    first = source.first_lines[:1]
    return any(
        line.startswith("{") and '"event_type"' in line and '"timestamp"' in line for line in first
    )


def read(source: Source) -> Iterator[Batch]:
    """A flow is logged when it ends, so its alerts have come before it."""
    waiting: dict[int, _Mark] = {} if source.memory is None else source.memory
    source.may_be_cut, count = True, 0
    for lines in source.lines(is_whole):
        whole = pl.col("text").str.contains(r"^\s*\{.*\}\s*$")
        for number in lines.filter(~whole)["number"].head(1):
            raise source.error(number, "this is not a whole EVE event.")
        kind = lines["text"].str.extract(r'"event_type"\s*:\s*"(\w+)"')
        for number, text in lines.filter(kind == "alert").rows():
            flow, mark = _alert(source, number, text)
            waiting[flow] = min(mark, waiting.get(flow, mark))
        events = lines.filter(kind == "flow")
        count += events.height
        batch = source.batch(_events(source, events), events["number"])
        with batch.locating() as frame:
            yield Batch(_labelled(_flows(frame), waiting), batch.places)
        if len(waiting) > _MOST_WAITING:
            for flow in list(waiting)[: _MOST_WAITING // 2]:
                del waiting[flow]
    if source.memory is not None:
        return
    if not count:
        raise CasewiseError(f"{source.name} has no flow events. Have Suricata log the type flow.")
    if lost := sum(not mark[0] for mark in waiting.values()):
        progress.notice(
            f"{source.name}: {counted(lost, 'alerted flow')} never got a flow event, and so are "
            "left out. Suricata must log the type flow, and logs each one only when it ends."
        )


def _alert(source: Source, number: int, text: str) -> tuple[int, _Mark]:
    try:
        event = json.loads(text)
        alert = event["alert"]
        levels = alert.get("metadata", {}).get("signature_severity", [])
        signature = str(alert.get("signature", ""))
        label = label_of(str(alert.get("category", "")), signature, "Informational" in levels)
        mark = (
            not label,
            int(alert.get("severity", 3)),
            label or "normal",
            int(alert["signature_id"]),
            signature,
        )
        return int(event.get("flow_id", 0)), mark
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise source.error(number, "this is not an alert as Suricata writes them.") from None


def _events(source: Source, lines: pl.DataFrame) -> pl.DataFrame:
    if lines.is_empty():
        return pl.DataFrame(schema=_EVENT)
    try:
        return pl.read_ndjson(
            io.BytesIO(lines["text"].str.join("\n").item().encode()), schema=_EVENT
        )
    except pl.exceptions.PolarsError:
        if lines.height == 1:
            raise source.error(
                lines["number"][0], "this is not a flow as Suricata writes them."
            ) from None
        half = lines.height // 2
        return pl.concat([_events(source, lines[:half]), _events(source, lines[half:])])


def _flows(events: pl.DataFrame) -> pl.DataFrame:
    frame = events.unnest("flow", "tcp")
    start, end = flows.moments(frame["start"]), flows.moments(frame["end"])
    framing = flows.ETHERNET_HEADER + 4 * pl.col("vlan").list.len().fill_null(0).cast(pl.Int64)
    made = flows.assembled(
        frame,
        {
            "ts": start,
            "dst_ip": "dest_ip",
            "dst_port": "dest_port",
            "proto": flows.protocol(pl.col("proto")),
            "service": pl.col("app_proto").replace(_SERVICES),
            "duration": (end - start).dt.total_microseconds() / 1e6,
            "src_bytes": (pl.col("bytes_toserver") - framing * pl.col("pkts_toserver")).clip(0),
            "dst_bytes": (pl.col("bytes_toclient") - framing * pl.col("pkts_toclient")).clip(0),
            "src_packets": "pkts_toserver",
            "dst_packets": "pkts_toclient",
            "state": pl.lit(None),
            "vlan": pl.col("vlan").list.first(),
        },
    )
    flags = (
        frame[f"tcp_flags_{side}"].str.to_integer(base=16, strict=False) for side in ("ts", "tc")
    )
    made = flows.with_icmp_ports(
        flows.with_state(made, *flags), frame["icmp_type"], frame["icmp_code"]
    )
    made = made.with_columns(flows.shortened(made[name]) for name in ("src_ip", "dst_ip"))
    return made.drop("start", "end", "icmp_type", "icmp_code")


def _labelled(made: pl.DataFrame, waiting: dict[int, _Mark]) -> pl.DataFrame:
    ids = made["flow_id"].filter(made["flow_id"].is_in(list(waiting))).unique()
    schema = {"flow_id": pl.Int64, "label": pl.String, "sid": pl.Int64, "signature": pl.String}
    marks = pl.DataFrame([(flow, *waiting.pop(flow)[2:]) for flow in ids], schema, orient="row")
    joined = made.join(marks, "flow_id", "left", maintain_order="left")
    return joined.with_columns(pl.col("label").fill_null("normal"))
