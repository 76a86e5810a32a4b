"""Alerts as EVE JSON, for EveBox and SIEMs."""

import base64
import hashlib
import json
import struct
import zlib
from collections.abc import Iterable
from ipaddress import ip_address
from typing import IO, Any

import polars as pl

from casewise.errors import CasewiseError
from casewise.traffic.flows import ICMP_PAIRS, PROTOCOLS, are_flows, moments

FIRST_SID = 9_000_000
_NUMBERS = {name: number for number, name in PROTOCOLS.items()}
_SHOWN = (
    "row verdict confidence novel score finding case_id similarity reasons unusual rule revision"
)


def community_id(source: str, port: int, target: str, target_port: int, proto: str) -> str | None:
    """Version 1, seed 0, of Corelight's flow hash. None for what is no IP flow."""
    try:
        one, other = (ip_address(source).packed, port), (ip_address(target).packed, target_port)
        number = 58 if proto == "icmp" and len(one[0]) == 16 else _NUMBERS.get(proto) or int(proto)
        if proto != "icmp" or port in ICMP_PAIRS:
            one, other = sorted([one, other])
        has_ports = proto in ("tcp", "udp", "sctp", "icmp")
        ports = struct.pack("!HH", one[1], other[1]) if has_ports else b""
        content = b"\0\0" + one[0] + other[0] + bytes([number, 0]) + ports
    except (ValueError, TypeError, struct.error):
        return None
    return "1:" + base64.b64encode(hashlib.sha1(content, usedforsecurity=False).digest()).decode()


def events(found: pl.DataFrame) -> bytes:
    """A line for each alert, from `detect` output with all its columns."""
    if not are_flows(found.columns) or "alert" not in found:
        raise CasewiseError("EVE output needs flows, and a case base that has a normal label.")
    alerts = found.filter("alert")
    stamps = moments(alerts["ts"]).dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")
    rows = alerts.with_columns(ts=stamps).iter_rows(named=True)
    return "".join(f"{json.dumps(_event(row), separators=(',', ':'))}\n" for row in rows).encode()


def write_events(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    file.writelines(map(events, frames))


def _event(row: dict[str, Any]) -> dict[str, Any]:
    proto, finding = str(row["proto"]).lower(), row["finding"]
    is_novel = "unlike" in finding
    name = row["rule"] if "rule" in finding else "unlike normal" if is_novel else row["verdict"]
    ends = (row["src_ip"], row["src_port"], row["dst_ip"], row["dst_port"])
    event = {
        "timestamp": row["ts"],
        "flow_id": row.get("flow_id"),
        "event_type": "alert",
        **dict(zip(("src_ip", "src_port", "dest_ip", "dest_port"), ends, strict=True)),
        "proto": proto.upper(),
        "app_proto": row["service"],
        "community_id": row.get("community_id") or community_id(*ends, proto),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": FIRST_SID + zlib.crc32(str(name).encode()) % 1_000_000,
            "rev": 1,
            "signature": f"CASEWISE {name}",
            "category": finding.capitalize(),
            "severity": 3 if is_novel else 1,
        },
        "flow": {
            "pkts_toserver": row["src_packets"],
            "pkts_toclient": row["dst_packets"],
            "bytes_toserver": row["src_bytes"],
            "bytes_toclient": row["dst_bytes"],
            "start": row["ts"],
        },
        "casewise": {key: row[key] for key in _SHOWN.split() if row.get(key) is not None},
    }
    return {key: value for key, value in event.items() if value is not None}
