"""`find` and `solve`."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from conftest import fruit

from casewise import CaseBase, CasewiseError
from casewise.measures import Linear
from casewise.progress import Notice

TRIPS = pl.DataFrame(
    {
        "kind": ["City", "City", "Beach", "Beach", "Ski and spa", "City"],
        "people": [1, 2, 2, 4, None, 3],
        "total price": [100, 220, 500, 1000, 900, None],
        "host": ["10.0.0.1", "10.0.1.1", "10.0.0.9", "::1", None, "8.8.8.8"],
        "date": [date(2024, month, 1) for month in range(1, 7)],
    }
)


@pytest.fixture(scope="module")
def trips():
    return CaseBase.build(TRIPS, None, schema={"people": Linear(4)})


def test_a_partial_query_counts_only_what_it_gives(trips):
    found = trips.find({"PEOPLE": "2", "kind": "city", "total_price": None}, 9)
    assert found["case_id"].to_list() == [1, 0, 5, 2, 3, 4]
    assert found["similarity"].to_list() == pytest.approx([1, 0.875, 0.875, 0.5, 0.25, 0])
    assert found["similarities"][1] == {"people": 0.75, "kind": 1}
    weighted = trips.find({"people": 2, "kind": "City"}, 9, weights={"people": 9}, floor=0.7)
    assert weighted["similarity"].to_list() == pytest.approx([1, 0.9, 0.775, 0.775])


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("total price < 500", [0, 1]),
        (
            "people>=2 AND Kind == 'beach' or kind='Ski and spa'",
            [2, 3, 4],
        ),
        ("kind in (city, beach), not (people = 2.0 or people = 4)", [0, 5]),
        ("kind not in (City) and kind != Beach", [4]),
        ("kind contains SPA", [4]),
        ("host in 10.0.0.0/24", [0, 2]),
        ("date > 2024-04-15", [4, 5]),
        ("people = ?", [4]),
        ("kind in [Beach] & people = 4 | kind = “Ski and spa”", [3, 4]),
        ("case_id >= 5", [5]),
        ('kind = "x\'); DROP TABLE cases; --"', []),
    ],
)
def test_filters(trips, where, ids):
    assert sorted(trips.find({"people": 2}, 9, where=where)["case_id"]) == ids


def test_k_matches_give_k_results(base):
    wanted = fruit().with_row_index().filter(pl.col("size") > 8.8)["index"].to_list()
    found = base.find({"size": 1}, len(wanted), where="size > 8.8")
    assert sorted(found["case_id"]) == wanted


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ({"peple": 1}, {}, 'Did you mean "people"'),
        ({"people": "many"}, {}, "expects a number"),
        ({"host": "::1"}, {}, "--where"),
        ({}, {}, "at least one feature"),
        ({"people": 1}, {"weights": {"peple": 1}}, "Did you mean"),
        ({"people": 1}, {"weights": {"people": -1}}, "from 0"),
        ({"people": 1}, {"weights": {"kind": 1}}, "no value"),
        ({"people": 1}, {"where": "people <"}, "at its end"),
        ({"people": 1}, {"where": "kind > 3"}, "a number on both sides"),
        ({"people": 1}, {"where": "(" * 99}, "nesting"),
    ],
)
def test_a_bad_search_names_the_cause(trips, query, options, message):
    with pytest.raises(CasewiseError, match=message):
        trips.find(query, **options)


def test_a_misspelt_category_is_pointed_out(trips):
    with pytest.warns(Notice, match='Did you mean "beach"'):
        trips.find({"kind": "baech"})


def test_diverse_results_differ_more_and_keep_the_best(base):
    plain, diverse = (base.find({"size": 3}, 3, diverse=wanted) for wanted in (False, True))
    assert diverse["case_id"][0] == plain["case_id"][0] and diverse["colour"].n_unique() == 3
    assert np.ptp(diverse["size"].to_numpy()) < 1


def test_one_dict_is_retrieved_as_a_frame_would_be(base):
    for record in ({"size": "3,5", "colour": " RED", "noise": None}, fruit().row(0, named=True)):
        assert base.retrieve(record).equals(base.retrieve(pl.DataFrame([record])))


def test_solutions_by_vote_mean_proportion_and_function(trips):
    query, city = {"people": 6}, "kind = city"
    per = trips.solve(query, {"total price": "per people", "kind": None}, where=city)
    assert per.precedents["adapted_total price"].to_list() == [600, 660]
    assert per.values == {"total price": pytest.approx(630), "kind": "City"}
    assert per.intervals == {"total price": (600, 660)} and per.support == {"kind": 1}
    assert trips.solve(query, "total price", where=city).values["total price"] == pytest.approx(160)
    near = trips.solve(
        {"people": 2}, {"total price": lambda q, c: c["total price"] + q["people"]}, where=city
    )
    assert 221 < near.values["total price"] < 222
    with pytest.raises(CasewiseError, match="both given and asked"):
        trips.solve(query, "people")


def test_the_commands(run, path):
    found = json.loads(
        run("find", path, "size=2", "colour=blue", "-k", 2, "--where", "noise>0", "--json")
    )
    assert [(case["label"], case["noise"] > 0) for case in found] == [("odd", True)] * 2
    assert found[0]["similarity"] >= found[1]["similarity"] and type(found[0]["case_id"]) is int
    assert "label: big, with 100%" in run("solve", path, "size=8", "--for", "label")


def test_a_vote_counts_merged_cases_and_ignores_spelling():
    table = pl.DataFrame(
        {"x": [1] * 6, "fix": ["swap", "swap", "Reboot", "reboot", "reboot", "reboot"]}
    )
    base = CaseBase.build(table, None, ignore="fix")
    for _ in range(2):
        found = base.solve({"x": 1}, "fix")
        assert (found.values, found.support) == ({"fix": "Reboot"}, {"fix": pytest.approx(2 / 3)})
        base.prune()
    assert len(base) == 3
