"""Weights on a case base."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError, read

NEW = fruit(300, seed=1)
HEADER = "expert,authority,label,case_id,size,colour,noise\n"
SCORES = HEADER + "a,3,big,,10,0,1\na,3,odd,,4,9,1\nb,1,big,,9,,9\nb,1,,5,1,1,8\n"


def accuracy(base, table=NEW):
    return (base.detect(table)["verdict"] == table["label"]).mean()


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "scores.csv").write_text(SCORES)
    return tmp_path / "scores.csv"


@pytest.mark.parametrize("method", ["auto", "equal", "gain", "rough", "pull-push", "genetic"])
def test_every_method_builds_stores_and_undoes(method, base, path):
    assert accuracy(CaseBase.build(fruit(), weights=method)) > 0.9
    before = base.detect(NEW).drop("revision")
    assert base.weights.learn(method, force=True).change == 2
    assert sum(base.weights.of("big").values()) == pytest.approx(1)
    assert_frame_equal(CaseBase.open(path).detect(NEW), base.detect(NEW))
    base.undo()
    assert_frame_equal(CaseBase.open(path).detect(NEW).drop("revision"), before)


def test_setting_weights_reports_the_change_in_accuracy(base):
    dry = base.weights.set({"Noise": 0.99}, dry_run=True)
    assert dry.change is None and base.log().height == 1
    result = base.weights.set({"noise": "99%"})
    assert (result.before, result.after) == (dry.before, dry.after)
    assert result.after < result.before - 0.03 and result.after == pytest.approx(
        accuracy(base), abs=0.08
    )
    assert base.weights.set(None).after == pytest.approx(result.before)


def test_manual_weights_reach_the_search_at_every_level(base):
    base.weights.set({"noise": 0.3})
    base.weights.set({"size": 1, "colour": 3, "noise": 0}, label="BIG")
    base.weights.set({"size": 0, "colour": 1, "noise": 0}, case=7)
    assert base.weights.of("odd")["noise"] == pytest.approx(0.3)
    assert base.weights.of("big") == pytest.approx({"size": 0.25, "colour": 0.75, "noise": 0})
    record = {"size": 99, "colour": fruit()["colour"][7], "noise": 99}
    assert base.retrieve(record, 1)["case_id", "similarity"].row(0) == (7, 1.0)
    taught = base.teach(record, "big").case_ids[0]
    assert base.weights.of(case=taught) == base.weights.of("big")
    base.weights.set(None)
    assert not any(base.weights.describe()["manual"].values())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"sise": 0.1}, 'Did you mean "size"'),
        ({"size": -1}, "from 0 up"),
        ({"size": float("nan")}, "from 0 up"),
        ({"size": 0.8, "noise": 0.8}, "add up to 1.6"),
        ({"size": 0, "noise": 0, "colour": 0}, "above 0"),
    ],
)
def test_bad_weights_are_refused(base, weights, message):
    with pytest.raises(CasewiseError, match=message):
        base.weights.set(weights)


def test_learning_keeps_manual_weights_and_only_a_better_result(base):
    assert base.weights.learn().change is None
    assert base.weights.learn("equal").change is None and base.log().height == 1
    base.weights.set({"colour": 0.2})
    more = fruit(600, seed=3)
    base.teach(more.filter(pl.col("noise") > 1), "loud")
    base.teach(more.filter(pl.col("noise") < 1))
    noise, result = base.weights.of()["noise"], base.weights.learn()
    assert result.change and result.after > result.before
    assert base.weights.of()["noise"] > noise and base.weights.of("loud")[
        "colour"
    ] == pytest.approx(0.2)


def test_corrections_push_the_cases_that_misled():
    base = CaseBase.build(fruit(), weights="equal")
    mistakes = NEW.filter(base.retrieve(NEW, 1)["label"] != NEW["label"])
    base.teach(mistakes)
    base.weights.learn(corrections=True, force=True)
    assert 0 < len(base.weights.describe()["cases"]) <= 3 * mistakes.height


def test_a_questionnaire_goes_out_and_comes_back(base, tmp_path):
    blank = base.weights.questionnaire(tmp_path / "blank.xlsx")
    assert set(read(tmp_path / "blank.xlsx")["label"]) == {"normal", "big", "odd"}
    with pytest.raises(CasewiseError, match="exists already"):
        base.weights.questionnaire(tmp_path / "blank.xlsx")
    blank.with_columns(size=8, colour=2, noise=0).write_excel(tmp_path / "one.xlsx")
    blank.with_columns(size=2, colour=8, noise=0).write_csv(tmp_path / "two.csv", separator=";")
    base.weights.learn("expert", {tmp_path / "one.xlsx": 3, tmp_path / "two.csv": 1}, force=True)
    assert base.weights.of("odd") == pytest.approx({"size": 2 / 3, "colour": 1 / 3, "noise": 0})
    assert set(base.weights.disputes()["feature"]) == {"size", "colour"}
    again = base.weights.questionnaire(tmp_path / "again.csv", next_round=True)
    assert again["remarks"][0] == "size: panel 6.5; colour: panel 3.5"
    before = base.weights.of("odd")
    base.weights.learn("expert", tmp_path / "again.csv", force=True)
    assert base.weights.of("odd") == pytest.approx(before)


def test_experts_select_composite_weights_which_show_their_steps(sheet):
    base = CaseBase.build(fruit(), experts=sheet)
    assert base.info()["weights"] == "composite" and list(base.weights.describe()["cases"]) == [5]
    for whose in ({"label": "big"}, {"case": 5}):
        steps = base.weights.table(**whose)
        assert steps.columns == ["feature", "subjective", "objective", "closeness", "weight"]
        product = steps["subjective"] * steps["closeness"]
        np.testing.assert_allclose(steps["weight"], product / product.sum())
    assert base.weights.learn(force=True).change and base.weights.disputes().height == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SCORES.replace("4,9", "4,11"), 'line 3: "colour" holds "11", but scores run from 0 to 10'),
        (SCORES.replace("4,9", "high,9"), 'line 3: "size" holds "high"'),
        (SCORES.replace("noise", "nose"), 'header: There is no feature "nose"'),
        (SCORES.replace("odd", "old"), 'line 3: There is no label "old"'),
        (SCORES.replace(",5,", ",500,"), "line 5.*no such case"),
        (SCORES.replace("odd", "big"), "line 3.*already"),
        (SCORES.replace("b,1", "b,"), '"b" has no authority'),
        (HEADER + "a,1,big,,,,\n", "no scores"),
    ],
)
def test_a_bad_cell_is_named(base, sheet, content, message):
    sheet.write_text(content)
    with pytest.raises(CasewiseError, match=message):
        base.weights.learn(experts=sheet)


def test_the_library_retains_applies_and_travels(base, tmp_path):
    library = base.weights.library
    library.save("sized", {"size": 8, "colour": 1, "noise": 1}, "Size first")
    edited = library.save("mixed", {"size": 0.4}, start="sized")
    assert edited.weights == pytest.approx({"size": 0.4, "colour": 0.3, "noise": 0.3})
    with pytest.raises(CasewiseError, match="never overwritten"):
        library.save("SIZED")
    assert library.suggest({"size": 0.7}).entry.note == "Size first"
    library.export(tmp_path / "library.csv")
    other = CaseBase.build(fruit().drop("noise"), weights="equal")
    assert len(other.weights.library.load(tmp_path / "library.csv")) == 2
    assert other.weights.library.load(tmp_path / "library.csv") == []
    other.weights.apply("sized", label="big")
    assert other.weights.of("big") == pytest.approx({"size": 8 / 9, "colour": 1 / 9})
    base.undo()
    assert [entry.name for entry in library.entries()] == ["sized"]


def test_time_sensitive_weights_follow_the_formula(tmp_path):
    dated = fruit().with_columns(date=datetime(2020, 1, 1))
    base = CaseBase.build(dated, weights="equal", path=tmp_path / "dated.cases")
    base.weights.set_time({"size": 0.5}, rate=2)
    record = NEW[0].with_columns(date=datetime(2024, 1, 1))
    for each in (base, CaseBase.open(tmp_path / "dated.cases")):
        case = each.explain(record).precedents[0]
        assert case.weights == pytest.approx(
            {"size": 5 / 7, "colour": 1 / 7, "noise": 1 / 7}, abs=1e-6
        )
        assert case.similarity == each.retrieve(record, 1)["similarity"][0]
    with pytest.raises(CasewiseError, match='lack "date"'):
        base.detect(NEW)
    base.weights.set_time(None)
    assert base.explain(NEW).precedents[0].weights["size"] == pytest.approx(1 / 3)


def test_splitting_by_group_exposes_a_leak():
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 8)
    x = random.random(60)[patient] + random.normal(0, 1e-4, 480)
    table = pl.DataFrame({"patient": patient, "x": x, "label": random.integers(0, 2, 60)[patient]})
    assert CaseBase.build(table, ignore="patient").info()["held_out_accuracy"] > 0.9
    assert CaseBase.build(table, group_by="patient").info()["held_out_accuracy"] < 0.7


def test_the_heat_map_shows_labels_as_text(base, tmp_path):
    base.teach(NEW[0], "$\\oops{$")
    base.weights.plot(tmp_path / "map.svg")
    assert all(name in (tmp_path / "map.svg").read_text() for name in ("colour", "$\\oops{$"))


def test_a_methods_name_means_the_same_however_it_is_typed(base):
    base.weights.learn(" Pull_Push", force=True)
    assert base.info()["weights"] == "auto" and "pull-push" in base.log()["summary"][-1]
