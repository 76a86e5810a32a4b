"""Sets of ports and addresses as rules write them: lists, ranges, negation and variables."""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import cache
from ipaddress import ip_address, ip_network

from casewise.errors import CasewiseError, quoted

Ranges = tuple[int, ...]
"""Sorted edges. A number is in the set if an odd count of them is at or below it."""

EVERYTHING: Ranges = (0,)
DEEPEST = 16
_IPV4 = 0xFFFF << 32
_SERVERS = "HTTP SMTP SQL DNS TELNET SSH FTP SIP DC"

VARIABLES = {
    "HOME_NET": "[10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7]",
    "EXTERNAL_NET": "!$HOME_NET",
    **{f"{kind}_SERVERS": "$HOME_NET" for kind in _SERVERS.split()},
    "HTTP_PORTS": "[80,8000,8080]",
    "FILE_DATA_PORTS": "[$HTTP_PORTS,110,143]",
    "FTP_PORTS": "21",
    "SSH_PORTS": "22",
    "SIP_PORTS": "[5060,5061]",
    "ORACLE_PORTS": "1521",
    "SHELLCODE_PORTS": "!80",
}


def holds(ranges: Ranges, number: int) -> bool:
    return bisect_right(ranges, number) % 2 == 1


def without(ranges: Ranges) -> Ranges:
    return ranges[1:] if ranges[:1] == (0,) else (0, *ranges)


def union(sets: list[Ranges]) -> Ranges:
    steps = sorted((edge, at % 2) for ranges in sets for at, edge in enumerate(ranges))
    edges, depth = [], 0
    for edge, closes in steps:
        depth += -1 if closes else 1
        if depth == (0 if closes else 1):
            edges.append(edge)
    return tuple(edges)


def address_number(text: str | None) -> int:
    """IPv4 takes its place within IPv6. What is no address is -1, which no set holds."""
    try:
        address = ip_address(str(text).strip())
    except ValueError:
        return -1
    return int(address) + _IPV4 * (address.version == 4)


def addresses(text: str) -> Ranges:
    if "-" in text:
        low, high = (address_number(str(ip_address(end))) for end in text.split("-"))
        return low, high + 1
    network = ip_network(text, strict=False)
    first = address_number(str(network.network_address))
    return first, first + network.num_addresses


def ports(text: str) -> Ranges:
    low, colon, high = text.partition(":")
    first, last = int(low or 0), int((high or 65535) if colon else low)
    if not 0 <= first <= last <= 65535:
        raise ValueError(text)
    return first, last + 1


def compared(text: str) -> Ranges:
    """A test such as "8", ">2", "<=5", "!3" or "1<>9"."""
    if both := re.fullmatch(r"(\d+)\s*<(=?)>\s*(\d+)", text):
        return int(both[1]) + (not both[2]), int(both[3]) + bool(both[2])
    sign = text.rstrip("0123456789 ")
    n = int(text[len(sign) :])
    tests = {
        "": (n, n + 1),
        "=": (n, n + 1),
        ">": (n + 1,),
        ">=": (n,),
        "<": (0, n),
        "<=": (0, n + 1),
    }
    return without((n, n + 1)) if sign in ("!", "!=") else tests[sign]


def parse(text: str, single: Callable[[str], Ranges], variables: Mapping[str, str]) -> Ranges:
    """A list holds what any of its members holds, less what any negated member names."""

    @cache  # Or variables that repeat one another would take exponential time.
    def read(text: str, depth: int) -> Ranges:
        text = text.strip()
        if depth > DEEPEST:
            raise CasewiseError(f"lists and variables may nest {DEEPEST} deep at most")
        if text.casefold() == "any":
            return EVERYTHING
        if text.startswith("!"):
            return without(read(text[1:], depth + 1))
        if text.startswith("$"):
            if text[1:] not in variables:
                raise CasewiseError(f"{text} is not defined. Pass --var {text[1:]}=...")
            return read(variables[text[1:]], depth + 1)
        members = _members(text[1:-1] if text.startswith("[") and text.endswith("]") else text)
        if members == [text]:
            try:
                return single(text)
            except ValueError:
                raise CasewiseError(f"cannot read {quoted(text)}") from None
        sets = [(m.startswith("!"), read(m.removeprefix("!"), depth + 1)) for m in members]
        wanted = [ranges for is_negated, ranges in sets if not is_negated] or [EVERYTHING]
        return without(union([without(union(wanted)), *(r for negated, r in sets if negated)]))

    return read(text, 0)


def _members(text: str) -> list[str]:
    cuts, level = [-1], 0
    for mark in re.finditer(r"[\[\],]", text):
        level += {"[": 1, "]": -1, ",": 0}[mark[0]]
        cuts += [mark.start()] * (mark[0] == "," and level == 0)
    return [text[a + 1 : b].strip() for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True)]
