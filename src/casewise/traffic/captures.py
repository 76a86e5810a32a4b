"""Packet captures (pcap and pcapng) into flows. dpkt decodes the packets."""

import socket
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from casewise import progress
from casewise.errors import CasewiseError, counted, needing
from casewise.tables.source import Batch, Source
from casewise.traffic import flows
from casewise.traffic.flows import FIN, ICMP_PAIRS, ICMP_REPLIES, RST, SYN

_PCAPNG = b"\n\r\r\n"
_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d")
_ACK = 16
_IDLE_TCP, _IDLE_OTHER = 300, 60
_SWEEP_PACKETS, _MOST_OPEN = 100_000, 1_000_000

_End = tuple[bytes, int]


@dataclass(slots=True)
class _Flow:
    """The lists hold the originator's figure, then the responder's."""

    packet: int
    start: float
    last: float
    protocol: int
    source: _End
    target: _End
    packets: list[int] = field(default_factory=lambda: [0, 0])
    sizes: list[int] = field(default_factory=lambda: [0, 0])
    flags: list[int] = field(default_factory=lambda: [0, 0])

    def is_idle(self, now: float) -> bool:
        is_open = self.protocol == 6 and not self.is_closed
        return now - self.last > (_IDLE_TCP if is_open else _IDLE_OTHER)

    @property
    def is_closed(self) -> bool:
        sent, received = self.flags
        return bool((sent | received) & RST or sent & received & FIN)


def recognises(source: Source) -> bool:
    start = source.head[:4]
    return start == _PCAPNG or start in _MAGICS or start[::-1] in _MAGICS


def read(source: Source) -> Iterator[Batch]:
    """Flows come out as they end, and those that end together in the order that they began."""
    table: dict[tuple[int, _End, _End], _Flow] = {}
    ended: list[_Flow] = []
    fragments: dict[Any, tuple[int, int]] = {}
    for count, (number, now, ip) in enumerate(_ip_packets(source), 1):
        protocol, size, one, other, flags, is_reply = _summary(ip, fragments)
        key = (protocol, one, other) if one < other else (protocol, other, one)
        flow = table.get(key)
        if flow is None or flow.is_idle(now) or (flags & (SYN | _ACK) == SYN and flow.is_closed):
            ended += [table.pop(key)] if flow else []
            ends = (other, one) if is_reply else (one, other)
            flow = table[key] = _Flow(number, now, now, protocol, *ends)
        side = one != flow.source
        flow.last = max(now, flow.last)
        flow.packets[side] += 1
        flow.sizes[side] += size
        flow.flags[side] |= flags
        if count % _SWEEP_PACKETS == 0:
            excess = len(table) - _MOST_OPEN
            over = [k for at, (k, f) in enumerate(table.items()) if at < excess or f.is_idle(now)]
            yield _batch(source, ended + [table.pop(key) for key in over])
            ended, fragments = [], dict(list(fragments.items())[-1000:])
    yield _batch(source, [*ended, *table.values()])


def _summary(
    ip: Any, fragments: dict[Any, tuple[int, int]]
) -> tuple[int, int, _End, _End, int, bool]:
    """Protocol, IP bytes, both ends, TCP flags, and whether the packet answers another."""
    protocol, inner = getattr(ip, "p", 59), ip.data
    size = (ip.len or len(ip)) if ip.v == 4 else 40 + ip.plen
    flags, is_reply = 0, False
    if protocol in (1, 58) and hasattr(inner, "type"):
        ports = (inner.type, ICMP_PAIRS.get(inner.type, inner.code))
        is_reply = inner.type in ICMP_REPLIES.values()
    else:
        ports = (getattr(inner, "sport", 0), getattr(inner, "dport", 0))
    if protocol == 6:
        flags = getattr(inner, "flags", 0)
        # A capture may begin mid-connection, with a packet from the server.
        is_reply = bool(flags & _ACK if flags & SYN else 0 < ports[0] < 1024 <= ports[1])
    piece = ip if ip.v == 4 else ip.extension_hdrs.get(44)
    if piece is not None:
        # Only the first fragment has the ports.
        later, more = (ip.offset, ip.mf) if ip.v == 4 else (piece.frag_off, piece.m_flag)
        if later:
            ports = fragments.get((ip.src, ip.dst, piece.id), (0, 0))
        elif more:
            fragments[ip.src, ip.dst, piece.id] = ports
    return protocol, size, (ip.src, ports[0]), (ip.dst, ports[1]), flags, is_reply


def _decoder(dpkt: Any, name: str, link_type: int) -> Callable[[bytes], Any]:
    def raw(packet: bytes) -> Any:
        return dpkt.ip6.IP6(packet) if packet[0] >> 4 == 6 else dpkt.ip.IP(packet)

    decoders: dict[int, Callable[[bytes], Any]] = {
        1: dpkt.ethernet.Ethernet,
        113: dpkt.sll.SLL,
        276: dpkt.sll2.SLL2,
        **dict.fromkeys((0, 108), lambda packet: raw(packet[4:])),
        **dict.fromkeys((12, 14, 101, 228, 229), raw),
    }
    if link_type not in decoders:
        raise CasewiseError(
            f"{name} has link type {link_type}. casewise reads Ethernet, Linux cooked, loopback "
            "and raw IP captures."
        )
    return decoders[link_type]


def _ip_packets(source: Source) -> Iterator[tuple[int, float, Any]]:
    with needing("captures"):
        import dpkt
    from casewise.traffic.packets import packets

    decoders: dict[int, Callable[[bytes], Any]] = {}
    number = broken = found = 0
    for number, (now, link_type, data) in enumerate(packets(source), 1):
        if link_type not in decoders:
            decoders[link_type] = _decoder(dpkt, source.name, link_type)
        try:
            layer = decoders[link_type](data)
        except (dpkt.Error, struct.error, LookupError, AttributeError, RecursionError):
            broken += 1
            continue
        while isinstance(layer, dpkt.Packet) and not isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6):
            layer = layer.data
        if isinstance(layer, dpkt.Packet) and layer.v in (4, 6):
            found += 1
            yield number, now, layer
    if number and not found:
        raise CasewiseError(f"{source.name} has {counted(number, 'packet')}, but none is IP.")
    if broken:
        progress.notice(f"{source.name}: {counted(broken, 'packet')} could not be decoded.")


def _batch(source: Source, ended: list[_Flow]) -> Batch:
    def address(packed: bytes) -> str:
        return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)

    ended = sorted(ended, key=lambda flow: flow.packet)
    rows = [
        (
            *(f.start, address(f.source[0]), f.source[1], address(f.target[0]), f.target[1]),
            *(str(f.protocol), None, round(f.last - f.start, 6), *f.sizes, *f.packets, None),
        )
        for f in ended
    ]
    frame = pl.DataFrame(rows, flows.SCHEMA | {"ts": pl.Float64()}, orient="row")
    flags = np.array([flow.flags for flow in ended], np.int64).reshape(-1, 2).T
    batch = source.batch(frame, [flow.packet for flow in ended], "packet")
    with batch.locating():
        made = flows.assembled(frame, {"proto": flows.protocol(pl.col("proto"))})
    made = flows.with_usual_service(flows.with_state(made, *map(pl.Series, flags)))
    return Batch(made, batch.places)
