"""Corrections, the log, and undo."""

import time
from datetime import timedelta

import polars as pl
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError, evaluate
from casewise.traffic.simulation import simulate

RECORD = {"size": 8.0, "colour": "red", "noise": 0.5}
NEW = fruit(200, seed=1)


def verdict(base, record=RECORD):
    return base.detect(record)["verdict", "alert"].row(0)


def test_a_lesson_beats_ten_thousand_equal_cases_and_the_newest_wins():
    base = CaseBase.build(pl.concat([fruit(), pl.DataFrame([RECORD | {"label": "big"}] * 10_000)]))
    assert verdict(base) == ("big", True)
    result = base.teach(RECORD, "normal")
    assert verdict(base) == ("normal", False)
    assert result.corrected == 1 and (300, "big", "normal", 10_000) in result.flips.rows()
    assert base.teach(RECORD, "melon").new_labels == ["melon"]
    assert verdict(base) == ("melon", True)
    base.undo()
    assert verdict(base) == ("normal", False)


def test_a_lesson_carries_over_to_look_alikes_and_moves_no_threshold(base):
    strange, threshold = RECORD | {"size": 2.0, "noise": 500.0}, base.info()["threshold"]
    assert verdict(base, strange) == ("normal", True)
    base.teach(strange, "normal")
    assert verdict(base, strange | {"noise": 501.0}) == ("normal", False)
    assert base.info()["threshold"] == threshold


def test_a_new_label_can_be_a_normal_one(base):
    base.teach(RECORD, "harvest", normal=True)
    assert verdict(base) == ("harvest", False)
    with pytest.raises(CasewiseError, match="not as normal"):
        base.teach(RECORD, "big", normal=True)


def test_a_dry_run_changes_nothing(base, path):
    stored, found = path.read_bytes(), base.detect(NEW)
    close = fruit(300).with_columns(pl.col("size") + 0.001)[:40]
    dry = base.teach(close, "odd", dry_run=True)
    assert dry.change is None and path.read_bytes() == stored
    assert_frame_equal(base.detect(NEW), found)
    assert dry.flips.height
    assert_frame_equal(base.teach(close, "odd").flips, dry.flips)


def test_normal_applies_to_the_source_host_unless_widened(flows):
    base = CaseBase.build(flows)
    flow = simulate({"guessing": 1}, seed=5)
    hosts = pl.concat(
        flow.with_columns(src_ip=pl.lit(ip))
        for ip in ["198.51.100.7", "198.51.100.8", "10.9.9.9"] * 30
    )
    for scope, alerts in {
        None: [False, True, True],
        "198.51.100.0/24": [False, False, True],
        "host=198.51.100.0/24, port=22": [False, False, True],
        "all": [False, False, False],
    }.items():
        base.teach(flow, "normal", scope=scope)
        assert base.detect(hosts)["alert"].to_list() == alerts * 30
        assert base.detect(hosts[:3])["alert"].to_list() == alerts
        base.undo()
    for scope, message in {
        "port=80": "outside the scope",
        "port>3": "Cannot read",
        "hots=1": "no column",
    }.items():
        with pytest.raises(CasewiseError, match=message):
            base.teach(flow, "normal", scope=scope)


def test_a_lesson_expires(base, path, monkeypatch):
    base.teach(RECORD, "normal", expires=timedelta(hours=1))
    base.teach(RECORD | {"noise": 0.6}, "odd", expires="2d")
    assert verdict(base) == ("normal", False)
    later = time.time() + 4000
    monkeypatch.setattr(time, "time", lambda: later)
    for each in (base, CaseBase.open(path)):
        assert len(each) == 301 and verdict(each)[0] != "normal"
    with pytest.raises(CasewiseError, match="future"):
        base.teach(RECORD, "odd", expires="2001-01-01")


def test_a_row_with_no_label_stops_the_whole_lesson(base):
    with pytest.raises(CasewiseError, match="row 1: its label is empty"):
        base.teach([RECORD | {"label": "odd"}, RECORD | {"label": None}])
    assert len(base) == 300 and base.log().height == 1


def test_undo_appends_and_can_itself_be_undone(base):
    before = base.detect(NEW).drop("revision")
    first = base.teach(NEW[:30], "odd", note="a slip", who="tester")
    after = base.detect(NEW).drop("revision")
    undone = base.undo(note="mended")
    assert_frame_equal(base.detect(NEW).drop("revision"), before)
    assert base.log()["who", "note", "undone_by"].row(1) == ("tester", "a slip", undone.id)
    for change, message in {
        first.change: "undone already",
        1: "the build",
        9: "no change 9",
    }.items():
        with pytest.raises(CasewiseError, match=message):
            base.undo(change)
    base.undo(undone.id)
    assert_frame_equal(base.detect(NEW).drop("revision"), after)
    assert base.teach(RECORD, "odd").case_ids == range(330, 331)


def test_undo_refuses_when_a_later_change_builds_on_it(base):
    taught = base.teach(RECORD, "odd")
    first = base.weights.set({"noise": 0.5}, case=taught.case_ids[0]).change
    second = base.weights.set({"size": 0.5}).change
    for change, later in ((taught.change, first), (first, second)):
        with pytest.raises(CasewiseError, match=f"change {later} came after"):
            base.undo(change)
    redo = base.undo().id
    base.undo()
    with pytest.raises(CasewiseError, match="came after"):
        base.undo(redo)


def test_merging_and_reopening_change_no_result(base, path, monkeypatch):
    monkeypatch.setattr("casewise.casebase.loading._LEAST_MERGED", 20)
    watcher = CaseBase.open(path)
    for part in fruit(70, seed=2).iter_slices(7):
        base.teach(part)
        assert_frame_equal(watcher.detect(NEW), base.detect(NEW))
    assert 300 < base.state.engine.settled < 370
    assert_frame_equal(CaseBase.open(path).detect(NEW), base.detect(NEW))


def test_export_gives_back_the_cases_in_use(base):
    base.teach(RECORD | {"colour": "Red", "size": 8}, "odd", note="why")
    base.teach(RECORD, "big")
    base.undo()
    cases = base.cases(history=True)
    assert_frame_equal(cases[:300].select(fruit().columns), fruit())
    assert cases[300:].rows() == [(300, 8.0, "Red", 0.5, "odd", 2, "why", "all", None)]


def test_undo_forgets_a_label_and_whether_it_was_normal(base, path):
    watcher = CaseBase.open(path)
    for is_normal in (True, False, True):
        assert base.teach(RECORD, "harvest", normal=is_normal).new_labels == ["harvest"]
        assert verdict(base) == verdict(watcher) == ("harvest", not is_normal)
        base.undo()
        assert base.info()["normal"] == watcher.info()["normal"] == ["normal"]


def test_truth_values_match_ones_and_zeros_but_codes_stay_apart():
    base = CaseBase.build(fruit().with_columns(label=pl.col("size") > 6), weights="gain")
    assert evaluate(base, NEW.with_columns(label=(pl.col("size") > 6) * 1))["accuracy"] > 0.95
    assert base.teach(RECORD, 0).new_labels == [] and base.detect(RECORD)["verdict"][0] is False
    coded = fruit().with_columns(
        pl.col("label").replace({"big": "01", "odd": "001", "normal": "1"})
    )
    assert set(CaseBase.build(coded, weights="equal").info()["labels"]) == {"1", "01", "001"}
