"""The paths that large bases take, with the sizes at which they begin made small."""

import mmap
import shutil

import numpy as np
import polars as pl
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

import casewise
from casewise import CaseBase, CasewiseError
from casewise.measures import EditDistance
from casewise.traffic.simulation import KNOWN_ATTACKS, OFFICE, simulate


@pytest.fixture
def small_is_large(monkeypatch):
    for name, size in {"sampling.LARGE": 2000, "sampling.SAMPLE": 1000, "bulk._ROWS": 700}.items():
        monkeypatch.setattr(f"casewise.casebase.{name}", size)
    monkeypatch.setattr("casewise.casebase.sampling._FEWEST", 30)


def test_a_build_from_a_sample_keeps_every_row_and_its_budget(small_is_large, tmp_path):
    table = fruit(20_000).with_columns(name=pl.int_range(20_000).mod(3000).cast(pl.String) + "x")
    table[19_990, "label"], table[5, "label"], table[19_000, "colour"] = "rare", None, "pink"
    table = pl.concat([table, table[:100]])
    schema = {"name": {"measure": EditDistance(), "weight": 0.01}}
    CaseBase.build(table, path=tmp_path / "b", false_alarms=0.05, schema=schema).close()
    base, new = CaseBase.open(tmp_path / "b"), fruit(4000, 1).with_columns(name=pl.lit("1x"))
    assert_frame_equal(base.cases().drop("case_id"), table.drop_nulls("label"))
    assert base.info()["left_out"] == {"": 2} and base.info()["labels"]["rare"] == 1
    assert base.retrieve(table[19_000], 1).row(0)[2:] == (18_999, table["label"][19_000], 1)
    assert base.explain(table[0]).precedents[0].rows == 2
    assert sorted(file.name for file in tmp_path.iterdir()) == ["b"]
    new = new.with_columns(name=table["name"][:4000])
    for _ in range(2):
        figures = casewise.evaluate(base, new)
        assert figures["accuracy"] > 0.99 and 0.01 < figures["alerts"]["false_alarm_rate"] < 0.12
        base.weights.learn(force=True)


@pytest.mark.parametrize("baseline", [False, True])
def test_flows_from_several_files_get_the_same_rows_either_way(flows, baseline, request, tmp_path):
    whole = CaseBase.build(flows, baseline=baseline)
    flows[:1500].write_csv(tmp_path / "a.csv")
    flows[1500:].write_parquet(tmp_path / "b.parquet")
    request.getfixturevalue("small_is_large")
    batches = casewise.traffic.scan([tmp_path / "a.csv", tmp_path / "b.parquet"])
    base = CaseBase.build(batches, baseline=baseline)
    assert_frame_equal(base.cases(), whole.cases())
    assert base.info()["left_out"] == whole.info()["left_out"]
    assert base.state.engine.cases.isolation.any() == baseline
    new = simulate({kind: count // 4 for kind, count in (OFFICE | KNOWN_ATTACKS).items()}, 1, 1)
    alerts, is_normal = base.detect(new)["alert"], new["label"] == "normal"
    assert alerts.filter(is_normal).mean() < 0.05 and alerts.filter(~is_normal).mean() > 0.8


def test_a_bad_cell_outside_the_sample_is_located(small_is_large, tmp_path):
    table = fruit(9000).with_columns(pl.col("size").cast(pl.String))
    table[8000, "size"] = "big"
    table.write_csv(tmp_path / "t.csv")
    with pytest.raises(CasewiseError, match=r't.csv, line 8002: "size" holds "big"'):
        CaseBase.build(casewise.traffic.scan(tmp_path / "t.csv"))


def test_a_mapped_base_answers_as_a_loaded_one_through_every_change(path, monkeypatch):
    monkeypatch.setattr("casewise.casebase.image.FEWEST", 10)
    index, new = path.with_name("fruit.cases.index"), fruit(99, 1)
    CaseBase.open(path).teach(fruit(2, 2), "new", scope="all")
    changes = [
        lambda base: base.teach(fruit(1, 3), "newer", scope=f"colour={fruit(1, 3)['colour'][0]}"),
        lambda base: base.retire([1, 2]),
        lambda base: base.weights.set({"noise": 0.5}, case=7),
        lambda base: base.edit(4, {"size": 1}),
        lambda base: base.undo(2),
        lambda base: base.weights.learn(force=True),
    ]
    for change in changes:
        assert len(CaseBase.open(path)) and index.exists()
        mapped = CaseBase.open(path)
        assert isinstance(mapped.state.engine.tiers[0].boxes.low.base.base, mmap.mmap)
        change(mapped)
        mapped.save(path.with_name("plain"), force=True)
        truth = CaseBase.open(path.with_name("plain"))
        for each in (mapped, CaseBase.open(path)):
            assert_frame_equal(each.detect(new), truth.detect(new))
            assert each.info() == truth.info()
    index.write_bytes(index.read_bytes()[:40_000])
    assert_frame_equal(CaseBase.open(path).detect(new), truth.detect(new))
    CaseBase.open(path).purge(9)
    assert not index.exists()


def test_a_copy_that_went_another_way_does_not_use_the_others_index(path, monkeypatch):
    twin, index = shutil.copy(path, path.with_name("twin")), path.with_name("fruit.cases.index")
    CaseBase.open(path).retire(0)
    CaseBase.open(twin).retire(1)
    monkeypatch.setattr("casewise.casebase.image.FEWEST", 10)
    assert len(CaseBase.open(path)) and index.exists()
    shutil.copy(twin, path)
    assert np.array_equal(CaseBase.open(path).cases()["case_id"][:2], [0, 2])
