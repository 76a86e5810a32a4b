"""Which of Snort's and Suricata's classes are attacks, and what to call them."""

import re

_NOTICES = {
    "not-suspicious": "Not Suspicious Traffic",
    "unknown": "Unknown Traffic",
    "policy-violation": "Potential Corporate Privacy Violation",
    "misc-activity": "Misc activity",
    "protocol-command-decode": "Generic Protocol Command Decode",
    "icmp-event": "Generic ICMP event",
    "tcp-connection": "A TCP connection was detected",
    "inappropriate-content": "Inappropriate Content was Detected",
    "external-ip-check": "Device Retrieving External IP Address Detected",
}
_NOTICE_NAMES = {name.casefold() for pair in _NOTICES.items() for name in pair}
_NOTICE = re.compile(
    r"((ET|ETPRO|GPL) )?(POLICY|INFO|ICMP_INFO|GAMES|CHAT|P2P|HUNTING)\b|SURICATA "
)
_HOSTILE = re.compile(r"((ET|ETPRO|GPL) )?(MALWARE|TROJAN|EXPLOIT|SCAN|DOS|WORM|INDICATOR)\b")


def label_of(category: str, message: str, is_informational: bool = False) -> str | None:
    """The label for a rule's hits: its class. None for policy and informational notices.

    Rule sets file some real attacks under a vague class, and say so only in the message.
    """
    if hostile := _HOSTILE.match(message):
        return hostile[3].lower() if category.casefold() in _NOTICE_NAMES | {""} else category
    if is_informational or _NOTICE.match(message) or category.casefold() in _NOTICE_NAMES:
        return None
    return category or "unclassified"
