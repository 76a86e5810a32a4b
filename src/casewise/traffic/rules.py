"""Snort 2, Snort 3 and Suricata rules, read into conditions on flows.

A rule is active only if flows can decide all of it. One that needs payload never fires on its
header alone, as it would then match all traffic to its ports.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from casewise.errors import CasewiseError, quoted, unknown
from casewise.tables.reading import opened
from casewise.tables.source import ReadOptions
from casewise.traffic import ranges
from casewise.traffic.classes import label_of
from casewise.traffic.flows import PROTOCOLS
from casewise.traffic.ranges import EVERYTHING, Ranges

ACTIVE, PAYLOAD, PACKET, DISABLED = "active", "needs payload", "needs packet headers", "disabled"

_ACTIONS = "alert|drop|reject\\w*|block|sdrop|log|pass|react|rewrite"
_RULE = re.compile(rf"(#\s*)?({_ACTIONS})\s+([\w-]+)\s*([^()]*)\((.*)\)")
_OPTION = re.compile(r'\s*([\w.-]+)\s*(?::((?:"(?:\\.|[^"\\])*+"|\\.|[^;\\])*+))?(?:;|$)')
_VARIABLE = re.compile(r"(?:ip|port)?var\s+(\w+)\s+(.+)")
_CLASS = re.compile(r"config\s+classification:\s*([^,]+),([^,]+),")
_DESCRIPTIVE = {"msg", "sid", "gid", "rev", "classtype", "priority", "reference", "metadata", "rem"}
_DESCRIPTIVE |= {"target", "tag", "service", "logto"}
_DECIDABLE = {"flow", "flags", "itype", "icode", "ip_proto", "threshold", "detection_filter"}
_OF_PACKETS = _DECIDABLE | {"dsize", "ttl", "tos", "id", "ipopts", "fragbits", "fragoffset", "seq"}
_OF_PACKETS |= {"ack", "window", "icmp_id", "icmp_seq", "sameip", "stream_size"}
_DIRECTIONS = {"to_server": "forward", "from_client": "forward"}
_DIRECTIONS |= {"to_client": "back", "from_server": "back"}
_OPENED = ("S1", "S2", "S3", "SF", "RSTO", "RSTR")
_UNOPENED = ("S0", "REJ", "RSTOS0", "SH")


@dataclass(frozen=True)
class Condition:
    feature: str
    written: str
    allowed: Ranges | tuple[str, ...]
    """Names for `proto` and `state`, and otherwise numbers."""


@dataclass(frozen=True)
class Threshold:
    kind: str
    """Suricata's "limit", "threshold" or "both", or "filter" for a detection_filter."""
    track: tuple[str, ...]
    count: int
    seconds: float


@dataclass(frozen=True)
class Rule:
    sid: int
    message: str
    label: str | None
    """Its class, or None for a policy or informational notice."""
    kind: str
    text: str
    conditions: tuple[Condition, ...] = ()
    """On the packets that it looks at. Each has an equal weight, and other features have none."""
    direction: str = "either"
    """Which packets of a flow it looks at: "forward", "back" or "either"."""
    is_mutual: bool = False
    threshold: Threshold | None = None


def read_rules(
    paths: Sequence[str | os.PathLike[str]], variables: Mapping[str, str] | None = None
) -> list[Rule]:
    """The files may also hold `var` lines and classification.config's, in any order."""
    lines = [line for path in paths for line in _statements(os.fspath(path))]
    declared = {found[1]: found[2] for _, text in lines if (found := _VARIABLE.fullmatch(text))}
    given = {name.lstrip("$"): value for name, value in (variables or {}).items()}
    classes = {f[1].strip(): f[2].strip() for _, text in lines if (f := _CLASS.match(text))}
    mentioned = {name for _, text in lines for name in re.findall(r"\$(\w+)", text)}
    for name in given.keys() - mentioned - ranges.VARIABLES.keys():
        raise unknown("variable", name, sorted(mentioned | ranges.VARIABLES.keys()))
    known, rules = ranges.VARIABLES | declared | given, []
    for place, text in lines:
        found = _RULE.fullmatch(text)
        try:
            if found and (not found[1] or re.search(r"\bsid\s*:\s*\d", text)):
                rules.append(_rule(found, known, classes))
            elif not re.match(r"#|config\s|include\s", text) and not _VARIABLE.fullmatch(text):
                raise CasewiseError(f"{quoted(text)} is not a rule")
        except CasewiseError as error:
            raise CasewiseError(f"{place}: {str(error).rstrip('.')}.") from None
    if not rules:
        raise CasewiseError("The files hold no rules.")
    return rules


def _statements(path: str) -> Iterator[tuple[str, str]]:
    """Lines, joined where one ends in a backslash or, in Snort 3, leaves a rule open."""
    parts: list[str] = []
    with opened(path, ReadOptions()) as source:
        for number, line in (row for lines in source.lines() for row in lines.rows()):
            line = line.strip()
            if not parts:
                place, is_rule = f"{path}, line {number}", re.match(rf"({_ACTIONS})\s", line)
            elif line.startswith("#"):
                continue
            parts.append(line.removesuffix("\\"))
            is_open = is_rule and not re.search(r"\)\s*(#[^;\"]*)?$", line)
            if not is_open and (line.startswith("#") or not line.endswith("\\")):
                yield place, re.sub(r"(?<=\))\s*#[^;\"]*$", "", " ".join(parts))
                parts = []
    if parts:
        raise CasewiseError(f"{place}: this rule never ends.")


def _rule(found: re.Match[str], variables: Mapping[str, str], classes: Mapping[str, str]) -> Rule:
    is_off, action, proto, header, body = found.groups()
    pairs = [(name, value.strip()) for name, value in _OPTION.findall(body)]
    options = dict(pairs)
    if not options.get("sid", "").isdecimal() or (
        not is_off and sum(n == "sid" for n, _ in pairs) > 1
    ):
        raise CasewiseError("a rule needs one sid, and ends with a bracket")
    message = re.sub(r"\\(.)", r"\1", options.get("msg", "").removeprefix('"').removesuffix('"'))
    category = options.get("classtype", "")
    label = label_of(category, message, "signature_severity Informational" in body)
    rule = Rule(
        int(options["sid"]),
        message,
        label and classes.get(label, label),
        PAYLOAD,
        found[0].lstrip("# "),
    )
    tests = options.keys() - _DESCRIPTIVE
    if is_off or action == "pass":
        return replace(rule, kind=DISABLED)
    if proto not in ("ip", "tcp", "udp", "icmp") or not tests <= _OF_PACKETS or not header.strip():
        return rule
    if tests <= _DECIDABLE and len(tests) == sum(name in tests for name, _ in pairs):
        # Whatever these options ask for that flows cannot show leaves the rule inactive.
        with suppress(LookupError):
            return _active(rule, proto, header, options, variables)
    return replace(rule, kind=PACKET)


def _active(
    rule: Rule, proto: str, header: str, options: dict[str, str], variables: Mapping[str, str]
) -> Rule:
    fields = re.sub(r"\s*,\s*", ",", re.sub(r"(?<=[\[!])\s+|\s+(?=\])", "", header)).split()
    if len(fields) != 5 or fields[2] not in ("->", "<>", "=>"):
        raise CasewiseError(f"cannot read the header {quoted(header.strip())}")
    conditions = [] if proto == "ip" else [Condition("proto", proto, (proto,))]
    for feature, text in zip(
        ("src_ip", "src_port", None, "dst_ip", "dst_port"), fields, strict=True
    ):
        if feature and (feature.endswith("ip") or proto != "icmp"):
            allowed = ranges.parse(
                text, ranges.addresses if "_ip" in feature else ranges.ports, variables
            )
            if not allowed:
                raise CasewiseError(
                    f"{text} holds nothing. If HOME_NET is any, set EXTERNAL_NET too"
                )
            conditions += [Condition(feature, text, allowed)] * (allowed != EVERYTHING)
    direction = "either"
    for word in filter(None, re.split(r"[\s,]+", options.get("flow", ""))):
        if word in ("established", "not_established"):
            conditions.append(
                Condition("state", word, _OPENED if word == "established" else _UNOPENED)
            )
        elif word != "stateless":
            direction = _DIRECTIONS[word]
    if "flags" in options:
        # A lone SYN opens every flow that began in view, and flows tell of no other flags.
        direction = {("S", "either"): "forward", ("S", "forward"): "forward"}[
            options["flags"].split(",")[0].strip(), direction
        ]
        conditions.append(Condition("state", "flags:S", _OPENED + _UNOPENED))
    if "ip_proto" in options:
        name = options["ip_proto"]
        conditions.append(
            Condition("proto", name, ({str(n): p for n, p in PROTOCOLS.items()}[name],))
        )
    try:
        for feature, option in (("icmp_type", "itype"), ("icmp_code", "icode")):
            if option in options:
                conditions.append(
                    Condition(feature, options[option], ranges.compared(options[option]))
                )
        threshold = _threshold(options)
    except ValueError:
        raise CasewiseError("cannot read the numbers in this rule") from None
    return replace(
        rule,
        kind=ACTIVE,
        conditions=tuple(conditions),
        direction=direction,
        is_mutual=fields[2] == "<>",
        threshold=threshold,
    )


def _threshold(options: dict[str, str]) -> Threshold | None:
    text = options.get("detection_filter") or options.get("threshold")
    if text is None:
        return None
    parts = dict(re.findall(r"(\w+)\s+(\w+)", text))
    kinds = {kind: kind for kind in ("limit", "threshold", "both")}
    tracks = {
        "by_src": ("src_ip",),
        "by_dst": ("dst_ip",),
        "by_both": ("src_ip", "dst_ip"),
        "by_rule": (),
    }
    kind = "filter" if "detection_filter" in options else kinds[parts["type"]]
    return Threshold(
        kind, tracks[parts["track"]], max(int(parts["count"]), 1), float(parts["seconds"])
    )
