"""Zeek's conn.log, whether it came as TSV, as JSON or as a table made from either."""

from collections.abc import Iterable, Iterator

import polars as pl

from casewise.tables import Batch
from casewise.tables.frames import with_exactly
from casewise.traffic.flows import assembled, protocol

_FIELDS = {
    "src_ip": "id.orig_h",
    "src_port": "id.orig_p",
    "dst_ip": "id.resp_h",
    "dst_port": "id.resp_p",
    "src_bytes": "orig_ip_bytes",
    "dst_bytes": "resp_ip_bytes",
    "src_packets": "orig_pkts",
    "dst_packets": "resp_pkts",
    "state": "conn_state",
}
MARKS = ("ts", "proto", *_FIELDS.values())
_SOMETIMES = "service duration orig_bytes resp_bytes local_orig local_resp missed_bytes history"
_USUAL = (*MARKS, "uid", *_SOMETIMES.split(), "tunnel_parents")


def convert(batches: Iterable[Batch], is_tabular: bool = True) -> Iterator[Batch]:
    for batch in batches:
        with batch.locating() as frame:
            # JSON leaves out what is unset.
            frame = with_exactly(
                frame,
                list(
                    dict.fromkeys(
                        [*frame.columns, *MARKS, "service", "duration"]
                        if is_tabular
                        else [*_USUAL, *frame.columns]
                    )
                ),
            )
            fields = {
                "proto": protocol(pl.col("proto")),
                "service": pl.col("service").cast(pl.String).replace("-", None),
                "duration": pl.col("duration").cast(pl.String).replace("-", "0").fill_null("0")
                if not frame["duration"].dtype.is_numeric()
                else pl.col("duration").fill_null(0),
            }
            if "label" in frame and "detailed-label" in frame:
                # IoT-23 gives its benign flows no detailed label.
                detailed = pl.col("detailed-label").cast(pl.String).replace("-", None)
                fields["detailed-label"] = detailed.fill_null(pl.col("label"))
            yield Batch(assembled(frame, _FIELDS | fields), batch.places)


def as_log(flows: pl.DataFrame) -> str:
    """Flows as the text of a conn.log. Other columns follow as strings."""
    log = flows.with_columns(ts=pl.col("ts").dt.epoch("us") / 1e6).rename(_FIELDS)
    kinds: dict[pl.DataType, str] = {pl.Float64(): "double", pl.Int64(): "count"}
    types = [kinds.get(dtype, "string") for dtype in log.dtypes]
    head = [["#separator \\x09"], ["#path", "conn"], ["#fields", *log.columns], ["#types", *types]]
    body = log.write_csv(separator="\t", include_header=False, null_value="-", float_precision=6)
    return "".join("\t".join(line) + "\n" for line in head) + body
