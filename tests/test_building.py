"""What `build` makes of a table, and what `detect` makes of records."""

import numba
import numpy as np
import polars as pl
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError

NEW = fruit(700, seed=1)


def test_detect_gives_every_column_in_order(base):
    found = base.detect(NEW.with_row_index("id", 5))
    assert found.columns[:4] == ["row", "id", "verdict", "confidence"]
    assert {"novel", "score", "alert", "case_id", "similarity", "reasons", "revision"} < set(
        found.columns
    )
    assert found["row"].to_list() == list(range(700)) and found["id"][0] == 5
    assert (found["verdict"] == NEW["label"]).mean() > 0.98
    assert fruit()["label"].gather(found["case_id"]).to_list() == found["verdict"].to_list()
    assert found.filter(verdict="big")["reasons"].str.starts_with("size").mean() > 0.9
    assert base.detect(NEW.clear()).schema == base.detect(NEW).schema


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_dicts,
        pl.DataFrame.to_numpy,
        lambda frame: frame.drop("label").to_numpy(),
        lambda frame: frame.select(reversed(frame.columns)).rename(lambda name: f" {name.upper()}"),
        lambda frame: frame.with_columns(colour=" " + pl.col("colour").str.to_titlecase()),
        lambda frame: frame.cast(pl.String),
    ],
)
def test_the_form_of_the_records_changes_nothing(base, convert):
    assert_frame_equal(base.detect(convert(NEW)), base.detect(NEW))


def test_batches_threads_and_column_order_change_nothing(monkeypatch):
    table = fruit(6000)
    expected = CaseBase.build(table).detect(NEW).drop("row")
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    other = CaseBase.build(table.select("noise", "label", "colour", "size"))
    parts = [other.detect(part) for part in (NEW[:1], NEW[1:20], NEW[20:])]
    assert_frame_equal(pl.concat(parts).drop("row"), expected, check_exact=True)


def test_ids_times_addresses_and_second_labels_are_set_aside(flows):
    table = flows.with_row_index("id").with_columns(is_attack=pl.col("label") != "normal")
    base = CaseBase.build(table, weights="equal", ignore="Dst_Packets", use=["src_port"])
    assert set(base.info()["set_aside"]) == {
        "id",
        "ts",
        "src_ip",
        "dst_ip",
        "is_attack",
        "dst_packets",
    }
    assert_frame_equal(base.cases().select(table.columns), table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (fruit().rename({"colour": "attack_cat"}), {}, '"attack_cat", "label".*--label'),
        (fruit(), {"label": "lable"}, 'Did you mean "label"'),
        (fruit(), {"normal": "fine"}, 'normal label "fine"'),
        (
            fruit().with_columns(pl.col("label").replace("odd", "Benign")),
            {},
            "which label is normal",
        ),
        (fruit(), {"weights": "gian"}, 'Did you mean "gain"'),
        (fruit(), {"weights": "composite"}, "--experts"),
        (fruit(), {"false_alarms": 5}, "between 0 and 1"),
        (fruit().rename({"label": "result", "noise": "y"}), {}, "Cannot tell which column"),
        (fruit(), {"label": 2}, "name of a column"),
        (fruit().filter(label="big"), {"baseline": True}, "No row is normal"),
        (fruit().clear(), {}, "no rows"),
        (fruit(), {"ignore": ["size", "colour", "noise"]}, "No column is left"),
        (fruit(), {"families": {"big": "a", "BIG": "b"}}, "two different families"),
    ],
)
def test_a_doubtful_build_is_refused(table, options, message):
    with pytest.raises(CasewiseError, match=message):
        CaseBase.build(table, **options)


def test_bad_records_are_named(base):
    with pytest.raises(CasewiseError, match='lack the feature "size"'):
        base.detect(NEW.drop("size"))
    with pytest.raises(CasewiseError, match='row 1: "size" holds "12 s"'):
        base.detect([NEW.row(0, named=True), NEW.row(1, named=True) | {"size": "12 s"}])


def test_labels_keep_their_type_and_lose_their_misspellings():
    numbered = fruit().with_columns(label=(pl.col("size") > 6).cast(pl.Int64) * 10)
    assert set(CaseBase.build(numbered, weights="gain").detect(NEW)["verdict"]) == {0, 10}
    spelled = fruit().with_columns(fruit()["label"].scatter([0, 1, 2], [" BIG", "Normal.", None]))
    info = CaseBase.build(spelled, weights="equal").info()
    assert set(info["labels"]) == {"normal", "big", "odd"}
    assert (info["cases"], info["left_out"]) == (299, {"": 1})


def test_families_map_by_name_and_by_pattern():
    base = CaseBase.build(fruit(), families={"B*": "fault", "odd": None}, weights="equal")
    assert set(base.info()["labels"]) == {"normal", "fault"}
    assert base.info()["left_out"] == {"odd": fruit().filter(label="odd").height}
    assert set(base.cases()["label", "family"].rows()) == {("normal", "normal"), ("big", "fault")}


@pytest.mark.parametrize("label", ["label", None])
@pytest.mark.parametrize(
    "odd", [{"noise": 1e6}, {"noise": np.inf}, {"colour": "pink"}, {"fixed": 2}]
)
def test_novelty_sees_what_the_weights_do_not(label, odd):
    base = CaseBase.build(fruit(1000).with_columns(fixed=1), label)
    usual = {"size": 3.0, "colour": "red", "noise": 0.1, "fixed": 1}
    found = base.detect([usual, usual | odd])
    assert found["novel"].to_list() == [False, True]
    assert found["unusual"][1].split("; ")[0] in odd
    if label and "colour" not in odd:
        assert found["finding"].to_list() == [None, "closest to normal, but unlike it"]


def test_the_score_keeps_growing_outside_the_training_range(base):
    scores = base.detect([{"size": 3, "colour": "red", "noise": 10.0**n} for n in range(1, 9)])[
        "score"
    ]
    assert (scores.diff().drop_nulls() > 0).all()


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_false_alarms_meet_the_budget(budget):
    base = CaseBase.build(fruit(30_000), false_alarms=budget)
    normal = fruit(20_000, 1).filter(label="normal")
    assert budget / 2 < base.detect(normal)["alert"].mean() < budget * 1.5


def test_equal_cases_count_by_their_number():
    rows = (
        [(1, "rare")]
        + [(1, "usual")] * 90
        + [(n, "rare") for n in range(2, 40)]
        + [(1, "other")] * 9
    )
    base = CaseBase.build(pl.DataFrame(rows, ["x", "label"], orient="row"))
    verdict, confidence = base.detect({"x": 1})["verdict", "confidence"].row(0)
    assert verdict == "usual" and confidence == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "table",
    [
        fruit(1),
        fruit(3),
        fruit().with_columns(label=pl.lit("normal")),
        fruit().with_columns(size=1, colour=pl.lit("red"), noise=0),
        fruit().select("colour", "label"),
        fruit().with_columns(pl.col("noise") * 1e307),
        fruit().with_columns(pl.when(pl.col("noise") > 0).then(pl.col("size", "colour"))),
    ],
)
def test_odd_tables_build_and_judge(table):
    base = CaseBase.build(table)
    found = base.detect(table)
    assert (found["similarity"] == 1).all() and found["confidence"].is_between(0, 1).all()
    assert base.explain(table).precedents[0].similarity == 1


def test_retrieve_ranks_cases(base):
    found = base.retrieve(fruit()[[4, 9]], k=3)
    assert found.columns == ["row", "rank", "case_id", "label", "similarity"]
    assert found.filter(rank=1)["row", "case_id", "similarity"].rows() == [(0, 4, 1.0), (1, 9, 1.0)]
    assert found.filter(row=0)["similarity"].is_sorted(descending=True)
    assert base.retrieve(NEW[0], k=10**9).height == 300


def test_contributions_sum_exactly_to_the_similarity(base):
    found = base.detect(NEW)
    for row in range(30):
        explained = base.explain(NEW, row)
        first = explained.precedents[0]
        assert explained.result == found.row(row, named=True)
        assert (first.case_id, first.similarity) == found["case_id", "similarity"].row(row)
        assert first.values == fruit().row(first.case_id, named=True)
        assert explained.rival.label != first.label
        assert explained.table()["feature"][0] == found["reasons"][row].split("; ")[0]
        for case in (*explained.precedents, explained.rival):
            assert sum(case.contributions.values()) == case.similarity
            assert sum(case.weights.values()) == 1


def test_costs_move_the_verdict():
    random = np.random.default_rng(0)
    x = random.random(1500)
    table = pl.DataFrame({"x": x, "label": np.where(random.random(1500) < x, "ill", "well")})
    base = CaseBase.build(table, costs={"ill": {"well": 9}, "well": {"ill": 1}})
    found = base.detect({"x": np.linspace(0.3, 0.45, 50)})
    assert (found["verdict"] == "ill").mean() > 0.9 and found["confidence"].mean() < 0.5
    assert set(table["label"].gather(found.filter(verdict="ill")["case_id"])) == {"ill"}


@pytest.mark.parametrize(
    "text",
    [
        "big,large\nod*,rare",
        "Family;Label\nlarge;big\nrare;od*",
        "label,why,family\nbig,a,large\nod*,,rare",
    ],
)
def test_families_columns_are_found_by_their_names(text, tmp_path):
    (tmp_path / "f").write_text(text)
    base = CaseBase.build(fruit(), families=tmp_path / "f", weights="equal")
    assert base.state.labels.names == ("large", "normal", "rare") and len(base) == 300


def test_costs_may_have_their_true_labels_last(tmp_path):
    (tmp_path / "c").write_text("odd,normal,big,actual\n2,1,0,big\n4,0,3,normal\n0,6,5,odd\n")
    base = CaseBase.build(fruit(), costs=tmp_path / "c", weights="equal")
    assert base.state.model.tuning.costs.tolist() == [[0, 1, 2], [3, 0, 4], [5, 6, 0]]


def test_a_baseline_leaves_out_what_is_called_not_normal():
    labels = ["Normal", "not normal", "non-benign", "unknown attack", "Background-UDP"] * 60
    assert len(CaseBase.build(fruit().with_columns(label=pl.Series(labels)), baseline=True)) == 120
