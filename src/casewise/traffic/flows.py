"""The one flow schema, and the derivations that several sensors need to fill it.

Bytes are IP bytes, headers included. `state` is Zeek's conn_state. For ICMP the ports are Zeek's
too: the type, and then the reply's type or, if it has no reply, the code.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from ipaddress import ip_address

import polars as pl

from casewise.errors import RowError, quoted
from casewise.names import name_key
from casewise.tables.times import as_seconds

SCHEMA: dict[str, pl.DataType] = {
    "ts": pl.Datetime("us"),
    "src_ip": pl.String(),
    "src_port": pl.Int64(),
    "dst_ip": pl.String(),
    "dst_port": pl.Int64(),
    "proto": pl.String(),
    "service": pl.String(),
    "duration": pl.Float64(),
    "src_bytes": pl.Int64(),
    "dst_bytes": pl.Int64(),
    "src_packets": pl.Int64(),
    "dst_packets": pl.Int64(),
    "state": pl.String(),
}
FIN, SYN, RST = 1, 2, 4
ETHERNET_HEADER = 14
PROTOCOLS = {1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 132: "sctp"}
ICMP_REPLIES = {8: 0, 13: 14, 15: 16, 10: 9, 17: 18, 128: 129, 133: 134, 135: 136, 130: 131}
ICMP_PAIRS = ICMP_REPLIES | {reply: request for request, reply in ICMP_REPLIES.items()}

_SPELLINGS = {str(number): name for number, name in PROTOCOLS.items()}
_SPELLINGS |= dict.fromkeys(["58", "ipv6-icmp", "icmp6", "icmpv6"], "icmp")
_SERVICES = {21: "ftp", 22: "ssh", 25: "smtp", 53: "dns", 67: "dhcp", 80: "http", 123: "ntp"}
_SERVICES |= {137: "dns", 161: "snmp", 443: "ssl", 445: "smb", 587: "smtp", 993: "ssl"}
_SERVICES |= {3389: "rdp", 5353: "dns", 5355: "dns", 6667: "irc", 8080: "http"}


def are_flows(columns: Collection[str]) -> bool:
    return set(map(name_key, SCHEMA)) <= set(map(name_key, columns))


def respelled(frame: pl.DataFrame) -> pl.DataFrame:
    """With the schema's columns in the schema's spelling."""
    ours = {name_key(name): name for name in SCHEMA if name not in frame}
    return frame.rename(lambda name: ours.pop(name_key(name), name))


def protocol(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.String).str.strip_chars().str.to_lowercase().replace(_SPELLINGS)


def moments(column: pl.Series) -> pl.Series:
    """Times in UTC, from their spellings or from seconds since 1970."""
    if column.dtype == pl.Datetime("us"):
        return column
    seconds = as_seconds(column)
    for row in (~seconds.is_between(0, 1e11)).arg_true().head(1):
        raise RowError(row, f"{quoted(column.name)} holds {quoted(column[row])}, not a time.")
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))


def assembled(frame: pl.DataFrame, fields: Mapping[str, str | pl.Expr | pl.Series]) -> pl.DataFrame:
    """The schema's columns, then the frame's others. A name in `fields` is a column to rename."""
    renamed = {field for field in fields.values() if isinstance(field, str)}
    made = frame.with_columns(**fields).drop(renamed - set(fields))
    columns = []
    for name, dtype in SCHEMA.items():
        given = made[name]
        columns.append(moments(given) if name == "ts" else given.cast(dtype, strict=False))
        if columns[-1].null_count() > given.null_count():
            row = (columns[-1].is_null() & given.is_not_null()).arg_true()[0]
            raise RowError(row, f"{quoted(name)} holds {quoted(given[row])}, not a number.")
    return pl.DataFrame([*columns, *(column for column in made if column.name not in SCHEMA)])


def flag_bits(letters: pl.Expr) -> pl.Expr:
    """TCP flags, from letters such as "FSPA"."""
    named = {"F": FIN, "S": SYN, "R": RST}
    return pl.sum_horizontal(
        letters.cast(pl.String).str.contains(letter, literal=True) * bit
        for letter, bit in named.items()
    )


def with_state(flows: pl.DataFrame, sent: pl.Series, received: pl.Series) -> pl.DataFrame:
    """Fill in `state` from the TCP flags that each side sent."""
    fin, syn, rst = ((pl.lit(sent).fill_null(0) & bit) > 0 for bit in (FIN, SYN, RST))
    fin_back, syn_back, rst_back = (
        (pl.lit(received).fill_null(0) & bit) > 0 for bit in (FIN, SYN, RST)
    )
    is_udp, unanswered = pl.col("proto") == "udp", pl.col("dst_packets") == 0
    first_match = [
        (is_udp & unanswered, "S0"),
        (is_udp & (pl.col("src_packets") == 0), "SHR"),
        (is_udp, "SF"),
        (pl.col("proto") != "tcp", "OTH"),
        (syn & ~syn_back & rst_back, "REJ"),
        (syn & ~syn_back & rst, "RSTOS0"),
        (syn & ~syn_back & fin, "SH"),
        (syn & unanswered, "S0"),
        (fin & fin_back & ~(rst | rst_back), "SF"),
        (~syn & rst_back & (syn_back | (pl.col("src_packets") == 0)), "RSTRH"),
        (~syn & syn_back & fin_back, "SHR"),
        (fin & fin_back, "SF"),
        (rst, "RSTO"),
        (rst_back, "RSTR"),
        (~syn, "OTH"),
        (fin, "S2"),
        (fin_back, "S3"),
    ]
    states = (pl.when(condition).then(pl.lit(state)) for condition, state in first_match)
    return flows.with_columns(state=pl.coalesce(*states, pl.lit("S1")))


def with_usual_service(flows: pl.DataFrame) -> pl.DataFrame:
    """For sensors that read no payload: the port's usual service, if there was any payload."""
    has_payload = (pl.col("proto") == "udp") | (
        (pl.col("proto") == "tcp")
        & (
            pl.col("src_bytes") + pl.col("dst_bytes")
            > 72 * (pl.col("src_packets") + pl.col("dst_packets"))
        )
    )
    usual = pl.col("dst_port").replace_strict(_SERVICES, default=None, return_dtype=pl.String)
    return flows.with_columns(service=pl.when(has_payload).then(usual))


def with_icmp_ports(flows: pl.DataFrame, kind: pl.Series, code: pl.Series) -> pl.DataFrame:
    is_icmp = pl.col("proto") == "icmp"
    counterpart = pl.lit(kind).replace_strict(
        ICMP_PAIRS, default=pl.lit(code), return_dtype=pl.Int64
    )
    return flows.with_columns(
        src_port=pl.when(is_icmp).then(kind.cast(pl.Int64)).otherwise("src_port").fill_null(0),
        dst_port=pl.when(is_icmp).then(counterpart).otherwise("dst_port").fill_null(0),
    )


def shortened(addresses: pl.Series) -> pl.Series:
    """IPv6 addresses in their one short spelling."""

    def short(address: str) -> str:
        with suppress(ValueError):
            return str(ip_address(address))
        return address

    long = addresses.filter(addresses.str.contains(":", literal=True)).unique()
    return addresses.replace(long, list(map(short, long))) if len(long) else addresses
