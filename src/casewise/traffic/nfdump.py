"""nfdump's CSV. Its flows are one-way, so each is joined with its reply."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from casewise.tables import Batch, gather
from casewise.traffic import flows

MARKS = ("ts", "td", "sa", "da", "sp", "dp", "pr", "flg", "ipkt", "ibyt")

REACH = 20_000
"""How many records later a reply may come."""

_SLACK_SECONDS = 60


def convert(batches: Iterable[Batch]) -> Iterator[Batch]:
    waiting: list[Batch] = []
    for batch in batches:
        with batch.locating() as frame:
            waiting.append(Batch(_one_way(frame), batch.places))
        if sum(part.frame.height for part in waiting) > 2 * REACH:
            done, rest = _joined(gather(waiting), REACH)
            waiting = [rest]
            yield done
    yield _joined(gather(waiting), 0)[0]


def _one_way(frame: pl.DataFrame) -> pl.DataFrame:
    fields = {"src_ip": "sa", "dst_ip": "da", "src_port": "sp", "duration": "td"}
    fields |= {"src_bytes": "ibyt", "src_packets": "ipkt"}
    back = {"dst_bytes": "obyt", "dst_packets": "opkt"}
    derived = {ours: theirs if theirs in frame else pl.lit(0) for ours, theirs in back.items()}
    derived |= {
        "proto": flows.protocol(pl.col("pr")),
        "service": pl.lit(None),
        "state": pl.lit(None),
    }
    made = flows.assembled(frame, fields | derived | {"dst_port": "dp"}).drop("pr")
    return flows.with_icmp_ports(made, made["dst_port"] // 256, made["dst_port"] % 256)


def _partners(frame: pl.DataFrame, stop: int) -> np.ndarray:
    """For each record before `stop`, in turn, the next free one that answers it; else itself."""
    ends = [
        frame["proto", f"{a}_ip", f"{a}_port", f"{b}_ip", f"{b}_port"]
        for a, b in (("src", "dst"), ("dst", "src"))
    ]
    forward, backward = (end.hash_rows().to_list() for end in ends)
    start = (frame["ts"].dt.epoch("us") / 1e6).fill_null(0).to_list()
    length = frame["duration"].fill_null(0).to_list()
    partner, open_ones = np.arange(frame.height), dict[int, int]()
    for at, (key, reverse) in enumerate(zip(forward, backward, strict=True)):
        other = open_ones.pop(reverse, None)
        if (
            other is not None
            and at - other <= REACH
            and start[at] <= start[other] + length[other] + _SLACK_SECONDS
            and start[other] <= start[at] + length[at] + _SLACK_SECONDS
        ):
            partner[at], partner[other] = other, at
        elif at < stop:
            open_ones[key] = at
        else:
            open_ones.pop(key, None)
    return partner


def _joined(batch: Batch, kept: int) -> tuple[Batch, Batch]:
    """Two-way flows, and those of the last `kept` records that must wait for later ones."""
    frame, stop = batch.frame, batch.frame.height - kept
    partner, rows = _partners(frame, stop), np.arange(batch.frame.height)
    first = np.flatnonzero((rows < stop) & (partner >= rows))
    one, other = frame[first], frame[partner[first]]
    # Times are often whole seconds. Then the client is the side with the higher port.
    is_reply = (one["ts"] > other["ts"]) | (
        (one["ts"] == other["ts"]) & (one["src_port"] < other["src_port"])
    )
    flip = is_reply.fill_null(False).to_numpy()
    asking = frame[np.where(flip, partner[first], first)]
    answer = frame[np.where(flip, first, partner[first])]
    paired = pl.Series(partner[first] != first)
    later = (answer["ts"] - asking["ts"]).dt.total_microseconds() / 1e6 + answer["duration"]
    made = asking.with_columns(
        duration=pl.max_horizontal("duration", later),
        dst_bytes=pl.col("dst_bytes") + answer["src_bytes"] * paired,
        dst_packets=pl.col("dst_packets") + answer["src_packets"] * paired,
    )
    sent, received = (
        side.select(flows.flag_bits(pl.col("flg"))).to_series() for side in (asking, answer)
    )
    # A record that counts both ways has both sides' flags in one field.
    made = flows.with_usual_service(
        flows.with_state(made, sent, received * (made["dst_packets"] > 0))
    )
    return Batch(made, batch.take(first).places), batch.take(
        np.flatnonzero((rows >= stop) & (partner == rows))
    )
