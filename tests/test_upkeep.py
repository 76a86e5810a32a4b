"""Adding, editing, retiring, capping, pruning, purging, and exchanging cases."""

import gzip
import sqlite3
import zlib
from contextlib import closing, suppress
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

import casewise
from casewise import CaseBase, CasewiseError
from casewise.measures import EditDistance


def judged(base, records=None):
    return base.detect(fruit(200, 7) if records is None else records).drop("revision")


def test_an_edit_keeps_the_id_and_the_types_and_can_be_undone(base, path):
    other, before, cases = CaseBase.open(path), judged(base), base.cases()
    assert len(other) == 300
    first = base.edit(5, {"Size": "50", "label": "huge"})
    assert other.cases([5]).row(0) == (5, 50.0, *cases.row(5)[2:4], "huge")
    assert other.cases().schema == cases.schema and other.find({"size": 50})["case_id"][0] == 5
    base.edit(5, {"colour": "pink"})
    with pytest.raises(CasewiseError, match="Undo change 3 first"):
        base.undo(first.id)
    base.undo()
    undone = base.undo()
    assert_frame_equal(other.cases(), cases)
    assert_frame_equal(judged(other), before)
    base.undo(undone.id)
    assert other.cases([5])["label"][0] == "huge"
    with pytest.raises(CasewiseError, match="is not one"):
        base.edit(5, {"size": "big"})


def test_equal_cases_part_ways_when_one_is_edited_or_retired():
    table = pl.DataFrame({"x": [1, 1, 1, 1, 9], "label": list("aaaab")})
    base = CaseBase.build(table, weights="equal")
    base.edit(0, {"x": 5})
    base.retire(2)
    shown = base.explain({"x": 1}).precedents
    assert [(case.case_id, case.rows) for case in shown] == [(1, 2), (0, 1), (4, 1)]


def test_retiring(base, path):
    record = fruit()[3]
    base.retire([3, 4])
    assert len(CaseBase.open(path)) == 298 and base.retrieve(record)["case_id"][0] != 3
    for ids, message in (
        (3, "not in use"),
        (999, "no case"),
        (10**30, "no case"),
        ([], "at least"),
        ([False, True], "whole number"),
    ):
        with pytest.raises(CasewiseError, match=message):
            base.retire(ids)
    with pytest.raises(CasewiseError, match="leave no case"):
        base.retire(base.cases()["case_id"])
    base.weights.learn(force=True)
    base.undo(2)
    assert CaseBase.open(path).retrieve(record)["case_id"][0] == 3


def test_a_cap_retires_old_common_cases_and_never_taught_ones(base, path):
    other, taught = CaseBase.open(path), base.teach(fruit(5, 1), "normal")
    base.cap(100)
    assert len(other) == 99 and sorted(other.info()["labels"].values()) == [31, 32, 31 + 5]
    ids = base.add(fruit(30, 2))
    kept = set(other.cases()["case_id"])
    assert len(kept) <= 100 and {*taught.case_ids, *ids} <= kept and 0 not in kept
    base.undo()
    base.undo()
    assert len(other) == 305 and other.info()["most_cases"] is None


def test_many_corrections_are_stored_together_and_keep_their_history(path, monkeypatch):
    monkeypatch.setattr("casewise.casebase.loading._LEAST_MERGED", 10)
    base, other, new = CaseBase.open(path), CaseBase.open(path), fruit(25, 3)
    for row in range(25):
        base.teach(new[row], note=f"note {row}")
        assert other.find({}, 999, where="case_id >= 300 and size > 0").height == row + 1
    base.undo(4)
    later = other.cases(history=True)[300:]
    assert later["note"].to_list() == [f"note {row}" for row in range(25) if row != 2]
    assert_frame_equal(later[new.columns], new.filter(pl.int_range(25) != 2))
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT count(*) FROM cases").fetchone()[0] < 8


@pytest.fixture(scope="module")
def crowd():
    table = fruit(6000)
    wrong = table.filter(pl.col("size") > 8)[0]
    rare = fruit(3, 5).with_columns(size=pl.col("size") + 50)
    odd = [
        wrong.with_columns(label=pl.lit("odd"), noise=0.0),
        rare.with_columns(label=pl.lit("rare")),
    ]
    return pl.concat([table, *odd, table[:500]])


def test_prune(crowd, tmp_path):
    base, new = CaseBase.build(crowd, path=tmp_path / "b"), fruit(3000, 9)
    taught = base.teach(fruit(4, 8))
    before, dry = judged(base, new), base.prune(dry_run=True)
    assert (
        dry.change is None and len(base) == 6508 and dry.suspects.row(0)[:3] == (6000, "odd", "big")
    )
    result = base.prune()
    assert (result.kept, result.after) == (dry.kept, dry.after) and result.duplicates >= 500
    assert len(CaseBase.open(tmp_path / "b")) == result.kept <= 1302
    assert {6001, 6002, 6003, *taught.case_ids} <= set(base.cases()["case_id"])
    after = judged(base, new)
    assert (after["verdict"] == new["label"]).mean() > 0.99
    assert after.filter(new["label"] == "normal")["alert"].mean() < 0.03
    base.undo()
    assert_frame_equal(judged(CaseBase.open(tmp_path / "b"), new), before)


def test_merging_duplicates_changes_no_verdict():
    base = CaseBase.build(pl.concat([fruit(100), fruit(100)[:40]]), weights="equal")
    before = judged(base)
    assert base.prune(1).kept == 100
    assert_frame_equal(judged(base), before)


def test_with_no_labels_only_whole_duplicates_go():
    table = pl.DataFrame({"id": [1, 2, 3], "x": [1, 1, 1], "fix": ["a", "b", "a"]})
    base = CaseBase.build(table, None, ignore="fix")
    assert base.prune().kept == 2 and base.cases()["fix"].to_list() == ["a", "b"]


def everything_in(path):
    """The file's bytes, and those of each blob unpacked."""
    found = [path.read_bytes()]
    with closing(sqlite3.connect(path)) as connection:
        for [table] in connection.execute(
            "SELECT name FROM sqlite_schema WHERE type = 'table'"
        ).fetchall():
            for cell in (
                cell for row in connection.execute(f"SELECT * FROM {table}") for cell in row
            ):
                with suppress(TypeError, zlib.error, pl.exceptions.PolarsError, OSError):
                    found.append(zlib.decompress(cell))
                    found.append(repr(pl.read_ipc(found[-1]).rows()).encode())
    return b"".join(found).lower()


@pytest.mark.parametrize("count", [20, 200])
def test_purge_leaves_no_trace(tmp_path, count):
    path = tmp_path / "b"
    table = fruit(count).with_columns(name=pl.lit("x"), src_ip=pl.lit("10.0.0.1"))
    table[3, "colour"], table[3, "name"] = "secret-colour-of-case-three", "secret-name"
    base = CaseBase.build(table, path=path, schema={"name": EditDistance()}, weights="equal")
    record = table.row(0, named=True) | {"name": "secret-two", "src_ip": "secret-host"}
    taught = base.teach(record, "normal", "secret-note")
    base.edit(3, {"name": "secret-three"}, "secret-reason")
    base.undo(taught.change)
    assert everything_in(path).count(b"secret") >= 7
    base.purge(3, retired=True)
    assert b"secret" not in everything_in(path)
    base = CaseBase.open(path)
    assert_frame_equal(base.cases().drop("case_id"), table.filter(pl.int_range(count) != 3))
    assert base.add(record) == range(count + 1, count + 2)
    assert base.find({"name": "secret-two"})["similarity"][0] == 1
    for attempt in (lambda: base.cases([3]), lambda: base.undo(5), lambda: base.undo(3)):
        with pytest.raises(CasewiseError, match="purge"):
            attempt()


def test_xml_gives_back_cases_ids_weights_and_verdicts(flows, tmp_path):
    base, new = CaseBase.build(pl.concat([flows[::2], flows[:50]])), flows[1::2]
    base.teach(base.detect(new, all_columns=True)[-9:], "normal", expires="9d")
    base.weights.set({"duration": 0.3}, label="normal")
    base.weights.library.save("mine")
    base.prune(0.5)
    base.export(tmp_path / "b.xml.gz")
    back = CaseBase.restore(tmp_path / "b.xml.gz", tmp_path / "b")
    for each in (back, CaseBase.open(tmp_path / "b")):
        assert_frame_equal(*(b.cases(history=True).drop("change", "note") for b in (each, base)))
        assert_frame_equal(judged(each, new), judged(base, new))
        assert each.weights.describe() == base.weights.describe()
    assert back.weights.library.entries() == base.weights.library.entries()
    assert back.add(flows[:1]) == base.add(flows[:1])


def test_xml_keeps_every_type_and_character(tmp_path):
    table = pl.DataFrame(
        {
            'a <"&> b': [" x\r\n]]>&amp;", "\x01\\n", "", None],
            "code": ["007", "1", "2", "3"],
            "small": pl.Series([1, None, -3, 4], dtype=pl.Int8),
            "float": [0.1 + 0.2, np.inf, np.nan, -1e-300],
            "truth": [True, False, None, True],
            "day": [date(2024, 2, 29)] * 4,
            "when": [datetime(2024, 1, 1, 2, 3, 4, 5, UTC)] * 4,
            "clock": [time(1, 2, 3, 4)] * 4,
            "span": [timedelta(1, 2)] * 4,
            "list": [["a", "b"], [], None, ["c"]],
        }
    )
    base = CaseBase.build(table, None)
    base.export(tmp_path / "b.xml")
    assert_frame_equal(CaseBase.restore(tmp_path / "b.xml").cases(), base.cases())
    assert_frame_equal(casewise.read(tmp_path / "b.xml"), base.cases())


def test_exported_cases_may_be_edited_but_not_the_model(run, path, tmp_path):
    run("export", path, "-o", "b.xml")
    text = (tmp_path / "b.xml").read_text()
    more = '<case><value name="size">70</value><value name="label">huge</value></case></cases>'
    (tmp_path / "c.xml").write_text(
        text.replace("</cases>", more).replace("<casebase", "<!-- a\nb\nc -->\n<casebase")
    )
    assert "huge 1" in run("build", "c.xml", "-o", "c")
    assert CaseBase.open(tmp_path / "c").weights.of() == CaseBase.open(path).weights.of()
    for old, new, message in [
        ("normal&quot;", "x&quot;", "<model>"),
        ('id="7"', 'id="8"', "two cases"),
        ('id="7"', 'id="2000000000"', "far beyond"),
        ('"size">', '"size">x', "not a Float64"),
        ('value name="size"', 'value name="sise"', "Did you mean"),
    ]:
        (tmp_path / "c.xml").write_text(text.replace(old, new, 1))
        with pytest.raises(CasewiseError, match=message):
            CaseBase.restore(tmp_path / "c.xml")


@pytest.mark.parametrize(
    "content",
    [
        "<rows><row><a>1</a><b>é</b></row>\n<row><a>2</a></row></rows>".encode("utf-16"),
        '<?xml version="1.0" encoding="ISO-8859-1"?><r><x a="1" b="é"/><x a="2"/></r>'.encode(
            "latin-1"
        ),
        gzip.compress(
            '<Base><Title>t</Title><Cases><Case><f name="a" value="1"/><f name="b"> é </f></Case>'
            '<Case><f name="a">2</f></Case></Cases></Base>'.encode()
        ),
    ],
)
def test_other_xml_is_a_table(content, tmp_path):
    (tmp_path / "t.xml").write_bytes(content)
    assert casewise.read(tmp_path / "t.xml").to_dict(as_series=False) == {
        "a": [1, 2],
        "b": ["é", None],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><r><x><a>&b;</a></x></r>', "DOCTYPE"),
        ("<r>" * 200, "nesting"),
        ("<r><x><a>1</a></x>", "not sound XML"),
        ("<r><x><a>1</a><a>2</a></x></r>", "twice"),
        ('<?xml version="1.0" encoding="gb2312"?><r><x a="1"/></r>', "--encoding"),
    ],
)
def test_unsafe_or_broken_xml_is_refused(text, message, tmp_path):
    (tmp_path / "t.xml").write_text(text)
    with pytest.raises(CasewiseError, match=message):
        casewise.read(tmp_path / "t.xml")


def test_the_commands(run, path, tmp_path):
    fruit(2, 1).write_csv(tmp_path / "new.csv")
    assert "300 to 301" in run("add", path, "new.csv")
    assert "case 300" in run("edit", path, 300, "colour=a=b")
    assert "Retired 2" in run("retire", path, 1, 2) and "Purged 2" in run(
        "purge", path, "--retired"
    )
    assert "Would keep" in run("prune", path, "--keep", 0.5, "--dry-run")
    assert "198 cases in use" in run("cap", path, 200)
    assert CaseBase.open(path).cases([300])["colour"][0] == "a=b"


def test_an_edit_leaves_the_other_cases_and_their_types_alone():
    noon = pl.Series([datetime(2024, 1, 1, 12)] * 3).dt.replace_time_zone("Europe/Paris")
    table = pl.DataFrame(
        {
            "x": [1, 2, 3],
            "id": [2**60 + 1, 2**60 + 2, 5],
            "date": noon,
            "ok": [True] * 3,
            "tags": [["a"]] * 3,
        }
    )
    base = CaseBase.build(table, None)
    base.edit(1, {"id": "1.5", "date": "2024-06-01 10:00", "ok": "False", "tags": '["b"]'})
    assert base.cases([1]).row(0)[2:] == (1.5, datetime(2024, 6, 1, 10, tzinfo=UTC), False, ["b"])
    assert_frame_equal(base.cases([0, 2]).drop("case_id"), table[[0, 2]])
    base.undo()
    assert_frame_equal(base.cases().drop("case_id"), table)
    for wrong in (
        {"id": "1O"},
        {"ok": "perhaps"},
        {"tags": "a;b"},
        {"date": "soon"},
        {"x": 1, "X": 2},
    ):
        with pytest.raises(CasewiseError):
            base.edit(0, wrong)


def test_undo_keeps_to_the_cap_and_says_when_a_purge_is_in_its_way(base):
    base.retire(range(100))
    base.cap(200)
    base.undo(2)
    assert len(base) <= 200
    retired = base.retire(299)
    base.purge(299)
    with pytest.raises(CasewiseError, match="were purged"):
        base.undo(retired.id)
