"""Incidents, following, drift and EVE output."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError, read
from casewise.casebase.incidents import incidents
from casewise.progress import Notice
from casewise.tables import ReadOptions
from casewise.traffic import zeek
from casewise.traffic.eve import community_id
from casewise.traffic.simulation import simulate
from casewise.traffic.tail import Position, Tail

DAY = simulate({"web": 900, "dns": 700, "scan": 60, "tunnel": 40}, seed=1, day=1)
LINES = zeek.as_log(DAY).splitlines(keepends=True)
HEAD, LINES = "".join(LINES[:4]), LINES[4:]


def test_incidents_put_known_attacks_first_and_never_hide_one(office):
    judged = office.detect(
        simulate({"web": 900, "dns": 700, "guessing": 50}, seed=2), all_columns=True
    )
    lone = judged.filter(label="guessing")[-1]
    day = pl.concat([office.detect(DAY, all_columns=True), lone])
    hosts = office.incidents(day, budget=1)
    assert hosts.filter("shown")["host", "kind"].rows() == [
        ("10.0.0.66", "known attack"),
        ("198.51.100.7", "known attack"),
        ("10.0.0.23", "novel"),
    ]
    assert hosts["alerts"].sum() == day["alert"].sum()
    assert hosts["verdicts", "examples", "first"].row(1) == ("guessing ×1", "1700", lone["ts"][0])
    assert office.incidents(day, budget=0)["shown"].sum() == 2


@pytest.mark.parametrize("ranking", ["alerts", "cells"])
def test_incidents_do_not_depend_on_the_batches(office, ranking):
    parts = map(office.stream().judge, DAY.iter_slices(130))
    assert_frame_equal(incidents(parts, 5, ranking), office.incidents(DAY, ranking=ranking))
    assert office.incidents(DAY.clear()).is_empty()


def wait_for(path, rows):
    deadline = time.monotonic() + 60
    while not path.exists() or path.read_bytes().count(b"\n") <= rows:
        assert time.monotonic() < deadline, "the follower has stalled"
        time.sleep(0.01)


def append(path, *lines):
    with path.open("a") as file:
        file.write("".join(lines))


@contextmanager
def following(base, log, output):
    stop = threading.Event()
    thread = threading.Thread(target=base.follow, args=(log, output), kwargs={"stop": stop})
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def assert_as_one_batch(base, output):
    names = ["row", "verdict", "alert", "case_id", "similarity"]
    assert_frame_equal(read(output)[names], base.detect(DAY)[names])


def test_following_through_half_lines_rotation_and_truncation(office, tmp_path):
    log, output = tmp_path / "conn.log", tmp_path / "out.csv"
    append(log, HEAD, *LINES[:300], LINES[300][:30])
    with following(office, log, output):
        wait_for(output, 300)
        append(log, LINES[300][30:], *LINES[301:600], "#close\tnow\n")
        log.rename(tmp_path / "conn.1.log")
        append(log, HEAD, *LINES[600:900])
        wait_for(output, 900)
        log.write_text(HEAD + "".join(LINES[900:1300]))
        wait_for(output, 1300)
        with pytest.raises(CasewiseError, match="another follower"):
            office.follow(log, output)
    append(log, *LINES[1300:1500])
    log.rename(tmp_path / "conn.2.log")
    append(log, HEAD, *LINES[1500:])
    with following(office, log, output):
        wait_for(output, 1700)
    assert_as_one_batch(office, output)


def test_a_follower_skips_a_bad_line_and_learns_from_others(office, tmp_path):
    log, output = tmp_path / "conn.log", tmp_path / "out.csv"
    append(log, HEAD, LINES[0], "garbage\n", LINES[1])
    with pytest.warns(Notice, match='skipped the line "garbage"'), following(office, log, output):
        wait_for(output, 2)
        with CaseBase.open(tmp_path / "office.cases") as other:
            other.teach(DAY[2], "fresh")
        append(log, LINES[2])
        wait_for(output, 3)
    assert read(output)["verdict"].to_list() == ["normal", "normal", "fresh"]
    with pytest.raises(CasewiseError, match="no follower wrote it"):
        office.follow(log, shutil.copy(output, tmp_path / "mine.csv"))


def test_kills_neither_lose_nor_double_a_result(office, tmp_path):
    log, output = tmp_path / "conn.log", tmp_path / "out.csv"
    append(log, HEAD)
    call = [
        sys.executable,
        "-m",
        "casewise",
        "detect",
        "office.cases",
        log,
        "--follow",
        "-o",
        output,
    ]
    for start in range(0, 1700, 425):
        with subprocess.Popen(call, cwd=tmp_path) as follower:
            append(log, *LINES[start : start + 400])
            wait_for(output, start + 400)
            append(log, *LINES[start + 400 : start + 425])
            time.sleep(start / 10_000)
            follower.kill()
        append(output, "9999,a half-written res")
    with following(office, log, output):
        time.sleep(0.3)
        wait_for(output, 1700)
    assert_as_one_batch(office, output)


def test_drift_is_reported_and_recalibration_restores_the_budget(office, tmp_path):
    slower = simulate({"web": 3500, "dns": 3000}, seed=4).with_columns(
        pl.col("duration", "src_bytes") * 3000
    )
    log, output = tmp_path / "conn.log", tmp_path / "out.csv"
    append(log, zeek.as_log(slower))
    with pytest.warns(Notice, match="drifted"), following(office, log, output):
        wait_for(output, 6500)
    result = office.recalibrate(slower)
    assert result.before > 0.1 and result.after <= 0.01
    assert office.detect(slower).filter(verdict="normal")["alert"].mean() == pytest.approx(
        result.after
    )


def test_alerts_come_as_eve(office, run, tmp_path):
    append(tmp_path / "conn.log", HEAD, *LINES)
    events = list(map(json.loads, run("detect", "office.cases", "conn.log", "--eve").splitlines()))
    assert [e["casewise"]["row"] for e in events] == office.detect(DAY).filter("alert")[
        "row"
    ].to_list()
    scan = next(event for event in events if event["alert"]["signature"] == "CASEWISE scan")
    back = (scan["dest_ip"], scan["dest_port"], scan["src_ip"], scan["src_port"])
    assert (scan["event_type"], scan["community_id"]) == ("alert", community_id(*back, "tcp"))


@pytest.mark.parametrize("first", [0, 200])
def test_a_restart_finds_the_very_log_and_remembers_its_header(office, tmp_path, first):
    log, output = tmp_path / "conn.log", tmp_path / "out.csv"
    append(log, HEAD * bool(first), *LINES[:first])
    with following(office, log, output):
        wait_for(output, first or -1)
    shutil.copy(log, tmp_path / "conn.bak")
    append(log, HEAD * (not first), *LINES[first:500])
    log.rename(tmp_path / "conn.log.1")
    append(log, HEAD, *LINES[500:900])
    with following(office, log, output):
        wait_for(output, 900)
    shutil.copy(log, tmp_path / "conn.log.2")
    log.write_text("junk\n" * 30 + "".join(LINES[900:]))
    with pytest.warns(Notice, match="skipped"), following(office, log, output):
        wait_for(output, 1700)
    assert_as_one_batch(office, output)


def test_a_log_rotated_twice_meanwhile_is_read_in_order(tmp_path):
    log = tmp_path / "t.log"
    log.write_text("1,1\n")
    with closing(Tail(log, ReadOptions(), Position())) as tail:
        assert tail.read() == b"1,1\n"
    log.rename(tmp_path / "t.log.2")
    for age, (name, text) in enumerate(
        [("t.log.3", "0,0\n"), ("t.log.2", "1,1\n2,2\n"), ("t.log.1", "3,3\n"), ("t.log", "4,4\n")]
    ):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (age, age))
    with closing(Tail(log, ReadOptions(), tail.position)) as tail:
        assert b"".join(iter(tail.read, b"")) == b"2,2\n3,3\n4,4\n"


def test_a_lesson_does_not_decide_a_flow_to_another_host_at_the_same_moment(office):
    ping = DAY[5].with_columns(dst_ip=pl.lit("10.9.9.9"))
    office.teach(ping, "sweep")
    other = ping.with_columns(dst_ip=pl.lit("10.9.9.8"))
    found = office.detect(pl.concat([DAY[:300], ping, other]))["finding"]
    assert found[-2] == "taught" != found[-1]
