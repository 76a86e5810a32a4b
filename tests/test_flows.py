"""Sensors' logs as flows, and the flows' context."""

import gzip
import json
import socket
import struct

import dpkt
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError, read
from casewise.progress import Notice
from casewise.tables import source
from casewise.traffic import context, nfdump, zeek
from casewise.traffic.flows import SCHEMA
from casewise.traffic.simulation import simulate

COUNTS = ["src_packets", "dst_packets", "src_bytes", "dst_bytes", "state"]


def tcp(source, target, ports, flags, payload=b""):
    segment = dpkt.tcp.TCP(sport=ports[0], dport=ports[1], flags=flags, data=payload)
    ip = dpkt.ip.IP(src=socket.inet_aton(source), dst=socket.inet_aton(target), p=6, data=segment)
    return bytes(dpkt.ethernet.Ethernet(data=ip))


def pcap(packets, link_type=1):
    head = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
    return head + b"".join(
        struct.pack("<4I", 100 + n, 0, len(p), len(p)) + p for n, p in enumerate(packets)
    )


ASK, ANSWER = ("10.0.0.1", "10.0.0.2", (5000, 80)), ("10.0.0.2", "10.0.0.1", (80, 5000))
TALK = [
    tcp(*ASK, 2),
    tcp(*ANSWER, 20),
    tcp(*ASK, 2),
    tcp(*ANSWER, 18),
    tcp(*ASK, 17, b"hi"),
    tcp(*ANSWER, 17),
]


def test_a_capture_becomes_flows(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(pcap(TALK)))
    assert read(tmp_path / "a")[COUNTS].rows() == [(1, 1, 40, 40, "REJ"), (2, 2, 82, 80, "SF")]
    (tmp_path / "a").write_bytes(pcap(TALK)[:-5])
    with pytest.warns(Notice, match="cut off"):
        assert read(tmp_path / "a")["state"].to_list() == ["REJ", "S2"]
    (tmp_path / "a").write_bytes(pcap(TALK, link_type=127))
    with pytest.raises(CasewiseError, match="link type 127"):
        read(tmp_path / "a")


def test_zeek_logs_read_alike_as_tsv_and_json(flows, tmp_path):
    (tmp_path / "tsv").write_text(zeek.as_log(flows))
    assert_frame_equal(read(tmp_path / "tsv"), flows)
    fields = zeek.as_log(flows).splitlines()[2].split()[1:]
    records = flows.with_columns(pl.col("ts").dt.epoch("us") / 1e6).rows()
    lines = (
        json.dumps({k: v for k, v in zip(fields, row, strict=True) if v is not None})
        for row in records
    )
    (tmp_path / "json").write_text("\n".join(lines))
    assert_frame_equal(read(tmp_path / "json")[flows.columns], flows)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_off_log_loses_only_its_last_record(flows, tmp_path, pack):
    (tmp_path / "log").write_bytes(pack(zeek.as_log(flows).encode())[:-30])
    with pytest.warns(Notice, match="cut off"):
        found = read(tmp_path / "log")
    assert flows.height - 3 <= found.height < flows.height
    assert_frame_equal(found, flows[: found.height])


def test_a_bad_line_within_a_log_is_named(flows, tmp_path):
    lines = zeek.as_log(flows[:9]).splitlines(keepends=True)
    lines[6] = lines[6][:40] + "\n"
    (tmp_path / "log").write_text("".join(lines))
    with pytest.raises(CasewiseError, match="line 7: this row has"):
        read(tmp_path / "log")


def eve(number, **more):
    time = "2026-01-01T10:00:00.000000+0100"
    flow = {
        "pkts_toserver": 2,
        "pkts_toclient": 1,
        "bytes_toserver": 228,
        "bytes_toclient": 54,
        "start": time,
        "end": time,
    }
    ends = {
        "src_ip": "2001:0db8:0000:0000:0000:0000:0000:0001",
        "src_port": 9,
        "dest_ip": "::2",
        "dest_port": 80,
    }
    event = {
        "timestamp": time,
        "flow_id": number,
        "event_type": "flow",
        "proto": "TCP",
        "flow": flow,
    }
    return (
        json.dumps(event | ends | {"tcp": {"tcp_flags_ts": "02", "tcp_flags_tc": "14"}} | more)
        + "\n"
    )


def test_suricatas_alerts_label_their_flows_and_notices_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK", 300)
    alerts = [
        (1, "ET POLICY x", "Misc activity"),
        (1, "x", "Trojan"),
        (2, "ET INFO y", "Bad"),
        (3, "ET SCAN z", "Misc activity"),
    ]
    lines = [
        eve(
            flow,
            event_type="alert",
            alert={"signature_id": sid, "signature": text, "category": kind},
        )
        for sid, (flow, text, kind) in enumerate(alerts)
    ]
    (tmp_path / "eve").write_text("".join([*lines, *map(eve, (1, 2, 3, 4))]))
    found = read(tmp_path / "eve")
    assert found["label", "sid"].rows() == [
        ("Trojan", 1),
        ("normal", 2),
        ("scan", 3),
        ("normal", None),
    ]
    assert found[COUNTS].row(0) == (2, 1, 200, 40, "REJ")
    assert (found["src_ip"][0], found["ts"][0].hour) == ("2001:db8::1", 9)


def test_argus_counts_frames_and_writes_hex(tmp_path):
    (tmp_path / "a").write_text(
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes\n"
        "2011/08/16 10:01:46.9,1.5,tcp,1.1.1.1,5000,  ->,2.2.2.2,80,S_RA,2,120,66\n"
        "2011/08/16 10:01:47.0,0,icmp,1.1.1.1,0x0103,  ->,2.2.2.2,0x5e00,URH,1,70,70\n"
    )
    assert read(tmp_path / "a")[["src_port", "dst_port", *COUNTS]].rows() == [
        (5000, 80, 1, 1, 52, 40, "REJ"),
        (3, 1, 1, 0, 56, 0, "OTH"),
    ]


def test_nfdump_flows_are_joined_across_batches(tmp_path, monkeypatch):
    asks = [
        f"2026-01-01 10:00:00,1,10.0.0.1,10.0.0.2,{5000 + n},80,TCP,.AP.SF,3,{200 + n}"
        for n in range(99)
    ]
    answers = [
        f"2026-01-01 10:00:00,1,10.0.0.2,10.0.0.1,80,{5000 + n},TCP,.AP.SF,2,{900 + n}"
        for n in range(99)
    ]
    lines = [line for n in range(0, 99, 3) for line in answers[n : n + 3] + asks[n : n + 3]]
    (tmp_path / "a").write_text(
        "\n".join(["ts,td,sa,da,sp,dp,pr,flg,ipkt,ibyt", *lines, "Summary", "flows,bytes", "1,2\n"])
    )
    monkeypatch.setattr(source, "CHUNK", 700)
    monkeypatch.setattr(nfdump, "REACH", 7)
    assert read(tmp_path / "a")[COUNTS].rows() == [
        (3, 2, 200 + n, 900 + n, "SF") for n in range(99)
    ]


def busy(seed, count=500):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "ts": random.exponential(0.2, count).cumsum(),
            **{
                name: random.integers(0, 4, count)
                for name in ("src_ip", "dst_ip", "src_port", "dst_port")
            },
            "proto": random.choice(["tcp", "udp"], count, p=[0.8, 0.2]),
            "state": random.choice(["SF", "S0", "REJ"], count),
        }
    )


def plain_context(rows):
    *_, flow = rows

    def same(some, *names):
        return [row for row in some if all(row[name] == flow[name] for name in names)]

    def share(some, state):
        return np.mean([(row["proto"], row["state"]) == ("tcp", state) for row in some])

    values = []
    for window in ([row for row in rows if flow["ts"] - row["ts"] <= 2], rows[-100:]):
        host, service = same(window, "dst_ip"), same(window, "proto", "dst_port")
        both = len(same(host, "proto", "dst_port"))
        values += [
            len(host),
            share(host, "S0"),
            share(host, "REJ"),
            both / len(host),
            1 - both / len(host),
        ]
        values += [
            len(service),
            share(service, "S0"),
            share(service, "REJ"),
            1 - both / len(service),
        ]
    own = same(rows, "src_ip")[-64:]
    values += [
        len(same(host, "src_port")) / len(host),
        sum(flow["ts"] - r["ts"] <= 60 for r in own),
    ]
    values += [len({r["dst_ip"] for r in own}), len({(r["proto"], r["dst_port"]) for r in own})]
    values += [
        np.mean([r["state"] != "SF" for r in own]),
        len(same(own, "proto", "dst_port")) / len(own),
    ]
    gaps = np.diff([r["ts"] for r in same(rows, "src_ip", "dst_ip", "proto", "dst_port")[-9:]])
    jitter = np.abs(gaps - gaps.mean()).mean() / gaps.mean() if len(gaps) >= 3 else 2
    return [*values, len(gaps) + 1, gaps.sum() / max(len(gaps), 1), jitter]


@pytest.mark.parametrize("seed", range(2))
def test_context_equals_the_plain_definitions(seed):
    rows = busy(seed)
    expected = [plain_context(rows[: n + 1].to_dicts()) for n in range(0, 500, 7)]
    np.testing.assert_allclose(
        context.Window().extended(rows)[::7][context.NAMES], expected, atol=6e-4
    )


def test_context_is_the_same_however_the_input_is_cut():
    rows = busy(0, 150_000).with_columns(
        src_ip=np.random.default_rng(0).integers(0, 30_000, 150_000),
        ts=pl.col("ts").shuffle(1) / 50,
    )
    window = context.Window()
    parts = [
        window.extended(rows[a:b])
        for a, b in ((0, 1), (1, 70_000), (70_000, 70_003), (70_003, 150_000))
    ]
    assert_frame_equal(pl.concat(parts), context.Window().extended(rows), check_exact=True)
    assert len(window.recent) == context.MEMORY


@pytest.fixture(scope="module")
def office(flows):
    return CaseBase.build(flows.with_columns(history=pl.lit("ShAD")))


def test_a_stream_equals_one_batch_and_detect_keeps_no_state(office, flows):
    whole, stream = office.detect(flows), office.stream()
    assert_frame_equal(pl.concat(map(stream.detect, flows.iter_slices(700))), whole)
    assert_frame_equal(office.detect(flows), whole)
    assert office.explain(flows, 2000).result == whole.row(2000, named=True)
    assert office.info()["set_aside"]["history"] == "not in the flow schema"
    assert office.detect(flows.clear()).columns == whole.columns
    with pytest.raises(CasewiseError, match='lack "state"'):
        office.detect(flows.drop("state"))


def test_a_flow_is_taught_with_the_context_it_was_judged_in(office):
    day = simulate({"web": 300, "scan": 80}, seed=3)
    judged, row = office.detect(day, all_columns=True), (day["label"] == "scan").arg_true()[-1]
    case = office.teach(judged[row], "audit").case_ids[0]
    assert office.cases([case])["ctx_src_count"][0] == judged["ctx_src_count"][row] > 10
    assert office.detect(day)["verdict", "similarity"].row(row) == ("audit", 1)
    office.undo()
    office.teach(day[row], "audit")
    assert office.detect(day)["verdict"][row] == "audit", "even if it is taught alone"
    office.undo()


def test_a_baseline_resists_a_host_that_was_infected_already():
    quiet = {"web": 2000, "dns": 2000, "tunnel": 30}
    base = CaseBase.build(simulate(quiet).drop("label"), baseline=True)
    hosts = base.incidents(simulate(quiet, seed=1))
    assert hosts["host", "kind"].row(0) == ("10.0.0.23", "novel")
    assert base.info()["labels"] == {"normal": 4030}


def test_a_baseline_leaves_out_what_is_labelled_an_attack(flows):
    info = CaseBase.build(flows, baseline=True).info()
    assert info["left_out"] == {"flood": 100, "guessing": 50, "scan": 75} and info["cases"] == 2800


def test_the_schema_comes_first(flows, run, tmp_path):
    (tmp_path / "conn.log").write_text(zeek.as_log(flows))
    run("flows", "conn.log", "--context", "-o", "out.parquet")
    assert read(tmp_path / "out.parquet").columns == [*SCHEMA, "label", *context.NAMES]
