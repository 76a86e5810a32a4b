"""Declared measures against their formulas, through the whole engine."""

import json
import math
from datetime import date, timedelta
from ipaddress import ip_address

import numpy as np
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError, measures
from casewise.retrieval.sieve import sieve_of

TREE = {
    "name": "all",
    "children": [{"name": "x", "children": ["x1", {"name": "y", "children": ["y1", "y2"]}]}, "z"],
}
PATHS = {"x": "x", "x1": "x1", "y": "xy", "y1": "xy1", "y2": "xy2", "z": "z"}
ORDER = ["low", "middle", "high", "top"]
measures.register("halving", lambda a, b: 0.5 ** abs(len(a) - len(b)) * (1 if a <= b else 0.9))


def shared_start(a, b):
    return next(
        (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


def common_letters(a, b):
    if not a or not b:
        return 0
    if a[0] == b[0]:
        return 1 + common_letters(a[1:], b[1:])
    return max(common_letters(a[1:], b), common_letters(a, b[1:]))


def jaccard(a, b):
    return len(set(a) & set(b)) / len(set(a) | set(b))


def number(random):
    return round(random.uniform(-50, 200), 1)


def among(values):
    return lambda random: str(random.choice(list(values)))


def letters(joint):
    return lambda random: joint.join(random.choice(list("abcde"), random.integers(1, 5)))


def address(random):
    return f"10.{random.integers(2)}.{random.integers(9)}.{random.integers(99)}"


def bits(text):
    return f"{int(ip_address(text)):032b}"


FEATURES = {
    "linear": (measures.Linear(90, 10), number, lambda q, c: 1 - (abs(q - c) - 10) / 80),
    "threshold": (measures.Threshold(30), number, lambda q, c: round(abs(q - c), 6) <= 30),
    "exponential": (measures.Exponential(0.03), number, lambda q, c: math.exp(-0.03 * abs(q - c))),
    "sigmoid": (
        measures.Sigmoid(9, 40),
        number,
        lambda q, c: 1 / (1 + math.exp((abs(q - c) - 40) / 9)),
    ),
    "polynomial": (measures.Polynomial(150, 3), number, lambda q, c: (1 - abs(q - c) / 150) ** 3),
    "less": (measures.LessIsBetter(100), number, lambda q, c: 1 - (c - q) / 100),
    "more": (measures.MoreIsBetter(100), number, lambda q, c: 1 - (q - c) / 100),
    "cyclic": (measures.Cyclic(24), number, lambda q, c: abs((q - c) % 24 - 12) / 12),
    "day": (
        measures.Date(100),
        lambda random: date(2024, 1, 1) + timedelta(int(random.integers(300))),
        lambda q, c: 1 - abs((q - c).days) / 100,
    ),
    "ordinal": (
        measures.Ordinal(ORDER),
        among(ORDER),
        lambda q, c: 1 - abs(ORDER.index(q) - ORDER.index(c)) / 3,
    ),
    "table": (
        measures.Table({"a": {"b": 0.8}}, symmetric=False, default=0.1),
        among("abc"),
        lambda q, c: 1 if q == c else 0.8 if q + c == "ab" else 0.1,
    ),
    "taxonomy": (
        measures.Taxonomy(TREE),
        among(PATHS),
        lambda q, c: 2 * shared_start(PATHS[q], PATHS[c]) / len(PATHS[q] + PATHS[c]),
    ),
    "host": (measures.IPPrefix(), address, lambda q, c: shared_start(bits(q), bits(c)) / 32),
    "set": (measures.SetOverlap(), letters(";"), lambda q, c: jaccard(q.split(";"), c.split(";"))),
    "words": (measures.WordOverlap(), letters(" "), lambda q, c: jaccard(q.split(), c.split())),
    "edit": (
        measures.EditDistance(),
        letters(""),
        lambda q, c: 2 * common_letters(q, c) / len(q + c),
    ),
    "own": (
        measures.Custom("halving"),
        letters(""),
        lambda q, c: 0.5 ** abs(len(q) - len(c)) * (1 if q <= c else 0.9),
    ),
}
AGGREGATES = {
    "mean": lambda s, w: s @ w,
    "euclidean": lambda s, w: np.sqrt(s**2 @ w),
    "minimum": lambda s, w: s.min(axis=1),
    "maximum": lambda s, w: s.max(axis=1),
}


def records(names, count, seed, gaps=0.05):
    random = np.random.default_rng(seed)
    return [
        {name: None if random.random() < gaps else FEATURES[name][1](random) for name in names}
        for _ in range(count)
    ]


def oracle(query, cases):
    def one(name, q, c):
        return q is c if q is None or c is None else np.clip(float(FEATURES[name][2](q, c)), 0, 1)

    return np.array(
        [[one(name, q, case[name]) for name, q in query.items()] for case in cases], float
    )


def check(base, cases, queries, weights, aggregate="mean"):
    found, tier = base.retrieve(queries, 6), base.state.engine.tiers[0]
    if aggregate in ("mean", "euclidean"):
        tier.choice[:] = [sieve_of(tier.cases.coordinates)]
        assert_frame_equal(base.retrieve(queries, 6), found, check_exact=True)
    for row, query in enumerate(queries):
        truth, mine = AGGREGATES[aggregate](oracle(query, cases), weights), found.filter(row=row)
        np.testing.assert_allclose(mine["similarity"], np.sort(truth)[::-1][:6], atol=3e-6)
        np.testing.assert_allclose(mine["similarity"], truth[mine["case_id"]], atol=3e-6)


@pytest.mark.parametrize("name", FEATURES)
def test_each_measure_is_its_formula_and_its_bound_loses_no_case(name):
    names = [name, "linear" if name != "linear" else "less"]
    cases = records(names, 1200, 0)
    base = CaseBase.build(cases, None, schema={each: FEATURES[each][0] for each in names})
    check(base, cases, records(names, 12, 1, 0.15), np.array([0.5, 0.5]))


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_all_measures_together_with_later_cases_and_after_opening(aggregate, tmp_path):
    names = list(FEATURES) if aggregate in ("mean", "euclidean") else ["sigmoid", "host", "cyclic"]
    cases, weights = records(names, 300, 0), np.arange(1.0, len(names) + 1)
    features = {
        n: {"measure": FEATURES[n][0], "weight": w} for n, w in zip(names, weights, strict=True)
    }
    schema = {"features": features, "aggregate": aggregate}
    base = CaseBase.build(cases[:60], None, path=tmp_path / "b", schema=schema)
    other, queries = CaseBase.open(tmp_path / "b"), records(names, 5, 1)
    assert len(other) == 60
    base.add(cases[60:200])
    assert other.add(cases[200:]) == range(200, 300)
    base.export(tmp_path / "b.xml")
    again = CaseBase.build(cases, None, schema=json.loads(json.dumps(base.schema())))
    for each in (
        base,
        other,
        CaseBase.open(tmp_path / "b"),
        CaseBase.restore(tmp_path / "b.xml"),
        again,
    ):
        check(each, cases, queries, weights / weights.sum(), aggregate)
    query = records(names, 1, 2, 0)[0]
    found = base.find(query, 3)
    parts = found["similarities"].struct.unnest().to_numpy()
    np.testing.assert_allclose(parts, oracle(query, cases)[found["case_id"]], atol=1e-5)
    shown = base.explain(query).precedents[0]
    assert list(shown.similarities.values()) == pytest.approx(
        oracle(query, cases)[shown.case_id], abs=1e-5
    )


@pytest.mark.parametrize("method", ["auto", "gain", "rough", "pull-push"])
def test_declared_and_learned_measures_mix(method):
    schema = {"colour": measures.EditDistance(), "noise": {"measure": "linear", "max": 9}}
    base = CaseBase.build(fruit(), schema=schema, weights=method)
    new = fruit(200, 1)
    assert (base.detect(new)["verdict"] == new["label"]).mean() > 0.9
    base.weights.learn(force=True)
    record = {"size": 2, "colour": "bluee", "noise": 0.0}
    first = base.explain(record).precedents[0]
    assert first.label == "odd" and first.similarities["colour"] == pytest.approx(8 / 9)
    assert first.similarities["noise"] == pytest.approx(1 - abs(first.values["noise"]) / 9)
    base.teach(record, "big")
    assert (
        base.detect([record, record | {"colour": "bluex"}])["finding"].to_list().count("taught")
        == 1
    )


CLEAN = """features:
  size: {measure: linear, max: 4, weight: 3}
  colour: edit-distance
  noise: ignore
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("  ", "\t").encode(),
        CLEAN.upper().replace("EDIT-DISTANCE", "Edit_Distance").encode(),
        CLEAN.replace("features:\n", "# Fruit\n\n").replace("  ", "").encode(),
        b'{"others": "ignore", "features": {"Size": {"measure": "linear", "max": "4", "weight": 3},'
        b' "colour": "edit distance"}}',
    ],
)
def test_a_schema_file_as_people_save_it(content, tmp_path):
    found = []
    for text in (CLEAN.encode(), content):
        (tmp_path / "s.yaml").write_bytes(text)
        base = CaseBase.build(fruit(40), schema=tmp_path / "s.yaml", weights="equal")
        found.append(base.retrieve(fruit(5, 1)))
    assert_frame_equal(*found)
    assert base.weights.of() == {"size": 0.75, "colour": 0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sise: linear", 'Did you mean "size"'),
        ("size: liner", 'Did you mean "linear"'),
        ("size: {measure: linear, mx: 3}", 'Did you mean "max"'),
        ("size: {measure: linear, max: far}", "valid number"),
        ("size: {weight: -1}", "from 0 up"),
        ("size: threshold", 'needs "max"'),
        ("size: linear\nsize: cyclic", "given twice"),
        ("colour: linear", "expects a number"),
        ("colour: {measure: ordinal, values: [red, green]}", '"blue", which is not among'),
        ("colour: {measure: custom, name: os.system}", "No measure is registered"),
        ("size: [", "not YAML"),
        ("size: " + "[" * 500, "nesting"),
        ("a: &a [*a, *a]", "limit"),
        ("- size", "features:"),
        ("", "empty"),
    ],
)
def test_a_bad_schema_names_the_cause(text, message, tmp_path):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(CasewiseError, match=message):
        CaseBase.build(fruit(40), schema=tmp_path / "s.yaml", weights="equal")


def test_info_writes_a_schema_that_builds_again(run, path, tmp_path):
    run("info", path, "--schema", "s.yaml")
    assert "exists already" in run("info", path, "--schema", "s.yaml", fails=True)
    text = (tmp_path / "s.yaml").read_text()
    (tmp_path / "s.yaml").write_text(text.replace("size: number", "size: less-is-better"))
    fruit(60).write_csv(tmp_path / "f.csv")
    assert "size (less-is-better)" in run(
        "build", "f.csv", "-o", "b", "--schema", "s.yaml", "--weights", "equal"
    )


@pytest.mark.parametrize(
    ("measure", "values", "similarities"),
    [
        (measures.Threshold(0), [1, 2, 3, 20_000_001, 20_000_002, 20_000_003], [1, 0, 0]),
        (measures.Threshold(0.01), [0.01, 0.02, 0.03, 3e5, 4e5, 5e5, 6e5], [1, 1, 1]),
        (measures.Linear(0.02), [0.01, 0.02, 0.03, 3e5, 4e5, 5e5, 6e5], [1, 0.5, 0.5]),
    ],
)
def test_a_fine_measure_on_a_wide_range_stays_exact(measure, values, similarities, tmp_path):
    CaseBase.build({"x": values}, None, path=tmp_path / "b", schema={"x": measure})
    base = CaseBase.open(tmp_path / "b")
    assert base.find({"x": values[1]}, 3)["similarity"].to_list() == pytest.approx(
        similarities, abs=1e-6
    )
    assert (
        base.info()["features"][0]["kind"] == "number" and "max" in base.schema()["features"]["x"]
    )
