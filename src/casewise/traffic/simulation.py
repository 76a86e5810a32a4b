"""Simulated flows from an invented office network, for the demo and the tests.

The addresses are private or reserved for documentation. Nothing here was ever on a wire.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

START = datetime(2026, 3, 2, 9)


class _Kind(NamedTuple):
    """Sizes are medians, and vary log-normally by `spread`."""

    label: str
    source: str | None
    """None is any office machine."""
    targets: str
    """A {} is filled with 1 to 60."""
    port: int | None
    proto: str
    service: str | None
    states: tuple[str, ...]
    seconds: float
    sent: float
    received: float
    spread: float
    minutes: int = 480
    """How long a spell of it lasts."""


_FINE, _SERVERS, _WEB = ("SF",) * 19 + ("RSTO",), "10.0.1.{}", "203.0.113.{}"
KINDS = {
    "web": _Kind("normal", None, _WEB, 443, "tcp", "ssl", _FINE, 1.5, 1400, 22_000, 1.1),
    "plain web": _Kind("normal", None, _WEB, 80, "tcp", "http", _FINE, 0.4, 450, 6000, 0.9),
    "dns": _Kind("normal", None, "10.0.1.53", 53, "udp", "dns", ("SF",), 0.02, 40, 110, 0.3),
    "shell": _Kind("normal", None, _SERVERS, 22, "tcp", "ssh", _FINE, 200, 9000, 40_000, 1.0),
    "mail": _Kind("normal", None, "10.0.1.25", 25, "tcp", "smtp", _FINE, 0.8, 15_000, 500, 0.8),
    "scan": _Kind(
        "scan", "10.0.0.66", _SERVERS, None, "tcp", None, ("S0", "REJ"), 0.001, 0, 0, 0.5, 2
    ),
    "guessing": _Kind(
        "guessing", "198.51.100.7", "10.0.1.22", 22, "tcp", "ssh", _FINE, 3, 1300, 1900, 0.15, 15
    ),
    "flood": _Kind("flood", "198.51.100.9", "10.0.1.80", 80, "tcp", None, ("S0",), 3, 0, 0, 0.3, 1),
    "tunnel": _Kind(
        "tunnel", "10.0.0.23", "198.51.100.53", 53, "udp", "dns", ("SF",), 6, 9000, 2500, 0.3, 120
    ),
    "backup": _Kind(
        "normal", "10.0.0.9", "10.0.1.87", 873, "tcp", None, ("SF",), 90, 8e7, 9000, 0.02, 60
    ),
}

OFFICE = {"web": 5000, "plain web": 1500, "dns": 4000, "shell": 300, "mail": 400}
KNOWN_ATTACKS = {"scan": 300, "guessing": 200, "flood": 400}


def simulate(counts: Mapping[str, int], seed: int = 0, day: int = 0) -> pl.DataFrame:
    """Eight hours of flows in time order, so many of each of the `KINDS`, with their labels."""
    random = np.random.default_rng(seed)
    flows = pl.concat(_flows(KINDS[name], count, random) for name, count in counts.items())
    start = START + timedelta(days=day)
    return flows.with_columns(ts=start + pl.duration(milliseconds="ts")).sort(
        "ts", maintain_order=True
    )


def _flows(kind: _Kind, count: int, random: np.random.Generator) -> pl.DataFrame:
    def hosts(pattern: str) -> list[str]:
        return [pattern.format(number) for number in random.integers(1, 61, count)]

    size = random.normal(0, kind.spread, count)

    def around(median: float) -> np.ndarray:
        return median * np.exp(0.7 * size + random.normal(0, 0.7 * kind.spread, count))

    sent, received = (around(median).astype(np.int64) for median in (kind.sent, kind.received))
    start = random.integers(0, (480 - kind.minutes) * 60_000 + 1)
    handshake = 4 * (kind.proto == "tcp" and kind.sent > 0)
    out = 1 + handshake + sent // 1200 + received // 4000
    back = (received > 0) + handshake + received // 1200 + sent // 4000
    return pl.DataFrame(
        {
            "ts": start + random.integers(0, kind.minutes * 60_000, count),
            "src_ip": hosts(kind.source or "10.0.0.{}"),
            "src_port": random.integers(32768, 61000, count),
            "dst_ip": hosts(kind.targets),
            "dst_port": np.full(count, kind.port) if kind.port else random.integers(1, 1024, count),
            "proto": [kind.proto] * count,
            "service": pl.Series([kind.service] * count, dtype=pl.String),
            "duration": around(kind.seconds).round(6),
            "src_bytes": sent + 40 * out,
            "dst_bytes": received + 40 * back,
            "src_packets": out,
            "dst_packets": back,
            "state": random.choice(kind.states, count),
            "label": [kind.label] * count,
        }
    )
