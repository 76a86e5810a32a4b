"""The packets of a pcap or pcapng file, each with its time and link type.

dpkt's own readers take every packet for the first interface's, and cannot tell a cut-off one.
"""

import struct
from collections.abc import Iterator

from casewise.errors import CasewiseError
from casewise.tables.source import Source

LARGEST_BLOCK = 1 << 24

_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_OLDER_PACKETS = (2, 3)
_RESOLUTION = 9

Packet = tuple[float, int, bytes]


def packets(source: Source) -> Iterator[Packet]:
    source.may_be_cut = True
    try:
        yield from _pcapng(source) if source.head.startswith(b"\n") else _pcap(source)
    except EOFError:
        source.report_cut()
    except (struct.error, IndexError):
        raise CasewiseError(f"{source.name} is a damaged capture.") from None


def _take(source: Source, size: int, may_end: bool = False) -> bytes:
    if not 0 <= size <= LARGEST_BLOCK:
        raise struct.error
    data = source.stream.read(size)
    if len(data) < size and (data or not may_end or source.is_cut()):
        raise EOFError
    return data


def _pcap(source: Source) -> Iterator[Packet]:
    header = _take(source, 24)
    order = ">" if header[0] == 0xA1 else "<"
    magic, link_type = struct.unpack(f"{order}I16xI", header)
    ticks = 1e6 if magic == 0xA1B2C3D4 else 1e9
    while record := _take(source, 16, may_end=True):
        seconds, fraction, size, _ = struct.unpack(f"{order}4I", record)
        yield seconds + fraction / ticks, link_type & 0xFFFF, _take(source, size)


def _pcapng(source: Source) -> Iterator[Packet]:
    order, interfaces = "<", list[tuple[int, float]]()
    while start := _take(source, 12, may_end=True):
        if int.from_bytes(start[:4]) == _SECTION:
            order, interfaces = ">" if start[8] == 0x1A else "<", []
        kind, size = struct.unpack_from(f"{order}II", start)
        body = start[8:] + _take(source, size - 12)
        if kind == _INTERFACE:
            interfaces.append((struct.unpack_from(f"{order}H", body)[0], _ticks(body, order)))
        elif kind == _PACKET:
            interface, high, low, length = struct.unpack_from(f"{order}4I", body)
            link_type, ticks = interfaces[interface]
            yield ((high << 32) + low) / ticks, link_type, body[20 : 20 + length]
        elif kind in _OLDER_PACKETS:
            raise CasewiseError(f"{source.name} has packet blocks of an old kind. Save it as pcap.")


def _ticks(interface: bytes, order: str) -> int:
    """Time units in a second."""
    at = 8
    while at + 8 <= len(interface):
        code, size = struct.unpack_from(f"{order}HH", interface, at)
        if code == _RESOLUTION:
            exponent = interface[at + 4]
            return 2 ** (exponent & 127) if exponent & 128 else 10**exponent
        at += 4 + size + -size % 4
    return 10**6
