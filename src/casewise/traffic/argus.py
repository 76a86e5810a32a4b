"""Argus flows, as `ra` prints them and as CTU-13's binetflow files have them."""

from collections.abc import Iterable, Iterator

import polars as pl

from casewise.tables import Batch
from casewise.traffic import flows

MARKS = (
    "StartTime",
    "Dur",
    "Proto",
    "SrcAddr",
    "Sport",
    "DstAddr",
    "Dport",
    "State",
    "TotPkts",
    "TotBytes",
    "SrcBytes",
)
COMMAND = "`ra -n -u -Zb -c, -s +dur +sbytes +spkts`"


def _port(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    hexadecimal = text.str.slice(2).str.to_integer(base=16, strict=False)
    return pl.when(text.str.starts_with("0x")).then(hexadecimal.cast(pl.String)).otherwise(text)


def convert(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        # Argus reports on itself in records of the protocol "man".
        is_flow = batch.frame["Proto"].cast(pl.String).ne_missing("man")
        batch = batch if is_flow.all() else batch.take(is_flow.arg_true().to_numpy())
        with batch.locating() as frame:
            yield Batch(_flows(frame), batch.places)


def _flows(frame: pl.DataFrame) -> pl.DataFrame:
    fields = {"ts": "StartTime", "src_ip": "SrcAddr", "dst_ip": "DstAddr", "duration": "Dur"}
    counts = {"src_bytes": "SrcBytes", "dst_bytes": "TotBytes", "dst_packets": "TotPkts"}
    derived = {
        "src_port": _port("Sport"),
        "dst_port": _port("Dport"),
        "proto": flows.protocol(pl.col("Proto")),
        "src_packets": pl.col("SrcPkts") if "SrcPkts" in frame else pl.lit(None),
        "service": pl.lit(None),
        "state": pl.lit(None),
    }
    made = flows.assembled(frame, fields | counts | derived).rename({"State": "argus_state"})
    total, sent = pl.col("dst_packets"), pl.col("src_bytes")
    received = pl.col("dst_bytes") - sent
    # The usual columns give only the total of packets, so each side that spoke gets half.
    half = pl.when(received == 0).then(total).when(sent == 0).then(0).otherwise((total + 1) // 2)
    packets = pl.col("src_packets").fill_null(half)
    made = made.drop("Sport", "Dport", "Proto").with_columns(
        src_packets=packets,
        dst_packets=total - packets,
        src_bytes=(sent - flows.ETHERNET_HEADER * packets).clip(0),
        dst_bytes=(received - flows.ETHERNET_HEADER * (total - packets)).clip(0),
    )
    sides = pl.col("argus_state").cast(pl.String).str.split_exact("_", 1).struct
    has_flags = sides[1].is_not_null()
    # Without `ra -Z b`, the state is one word.
    words = {"REQ": "S_", "ACC": "S_S", "CON": "S_S", "EST": "S_S", "RST": "SR_S"}
    words |= {"FIN": "SF_SF", "CLO": "SF_SF"}
    guessed = (
        pl.col("argus_state")
        .cast(pl.String)
        .replace_strict(words, default="_")
        .str.split_exact("_", 1)
        .struct
    )
    flags = [
        flows.flag_bits(pl.when(has_flags).then(sides[at]).otherwise(guessed[at])).alias(str(at))
        for at in (0, 1)
    ]
    made = flows.with_state(made, *made.select(flags))
    return flows.with_usual_service(
        flows.with_icmp_ports(made, made["src_port"] % 256, made["src_port"] // 256)
    )
