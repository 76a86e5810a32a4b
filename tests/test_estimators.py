import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import fruit
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from casewise import CaseClassifier, CaseRegressor


@parametrize_with_checks([CaseClassifier(), CaseClassifier("gain"), CaseRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_mixed_frames_need_no_preparation():
    table = fruit().to_pandas()
    labels = table.pop("label")
    table["colour"] = table["colour"].astype("category")
    table["when"] = pd.date_range("2024-01-01", periods=300)
    table["count"] = pd.array([1, None, 3] * 100, "Int64")
    table["word"] = ["a", None, 7] * 100
    assert cross_val_score(CaseClassifier(), table, labels, cv=2).mean() > 0.95
    model = pickle.loads(pickle.dumps(CaseClassifier().fit(table, labels)))
    assert (model.predict(table[table.columns[::-1]]) == labels).all()
    assert set(model.feature_names_in_[np.argsort(model.feature_importances_)[-2:]]) == {
        "size",
        "colour",
    }


def test_a_weight_is_the_row_repeated():
    table, weights = fruit(120), np.random.default_rng(0).integers(0, 4, 120)
    repeated, new = table[np.repeat(np.arange(120), weights)], fruit(50, 1).drop("label")
    weighted = CaseClassifier().fit(table.drop("label"), table["label"], weights)
    plain = CaseClassifier().fit(repeated.drop("label"), repeated["label"])
    np.testing.assert_allclose(weighted.predict_proba(new), plain.predict_proba(new))


def test_a_class_of_one_row_is_recognised():
    table = fruit()
    labels = np.append("lone", table["label"][1:])
    model = CaseClassifier().fit(table.drop("label"), labels)
    assert model.predict(table.drop("label")[:2]).tolist() == labels[:2].tolist()
    assert model.predict_proba(fruit(9, 1).drop("label")).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("categorical", ["code", ["code"], [1], [False, True, False, False, False]])
def test_odd_pandas_types_and_every_way_to_name_categories(categorical):
    size = fruit()["size"].to_numpy()
    table = pd.DataFrame({"band": pd.cut(size, [0, 3, 6, 9]), "code": np.arange(300) % 3})
    table["day"] = np.datetime64("2024-01-01") + np.arange(300)
    table["rare"] = pd.arrays.SparseArray(size * (size > 8), fill_value=0)
    table["month"] = pd.period_range("2000-01", periods=300, freq="M")
    model = CaseClassifier("gain", categorical=categorical).fit(table, size > 6)
    kinds = {feature.name: feature.kind for feature in model._schema.features}
    assert [kinds[name] for name in ("band", "code", "day", "rare")] == [
        "category",
        "category",
        "time",
        "number",
    ]


def prices(count, seed):
    random = np.random.default_rng(seed)
    people, kind = random.integers(1, 9, count), random.choice(["tent", "inn", "palace"], count)
    each = np.select([kind == "tent", kind == "inn"], [20, 80], 400)
    table = pd.DataFrame({"people": people, "days": random.uniform(1, 30, count), "kind": kind})
    table["noise"] = random.normal(size=count)
    return table, people * table["days"].to_numpy() * each * random.lognormal(0, 0.05, count)


def test_the_regressor_adapts_its_precedents():
    (table, price), (new, truth) = prices(400, 0), prices(1000, 1)
    model, plain = CaseRegressor().fit(table, price), CaseRegressor(adaptation="none")
    errors = [abs(m.predict(new) / truth - 1).mean() for m in (model, plain.fit(table, price))]
    assert model.adaptation_ == "ratios" and errors[0] < 0.08 and errors[0] < errors[1] / 2
    low, high = model.predict_interval(new, 0.8)
    assert 0.73 < np.mean((low <= truth) & (truth <= high)) < 0.88
    shown = model.precedents(new[:1])
    assert shown["target"].to_list() == price[shown["case_id"]].tolist()
    assert np.exp(shown["share"].dot(shown["adapted"].log())) == pytest.approx(
        model.predict(new[:1])
    )


def test_the_regressor_solves_several_columns_from_the_same_precedents():
    table, price = prices(200, 0)
    model = CaseRegressor().fit(table, np.column_stack([price, -3 * table["days"]]))
    assert model.predict(table)[:, 1] == pytest.approx(-3 * table["days"], abs=5)
    assert model.predict_interval(table[:3])[0].shape == (3, 2)
    with pytest.raises(ValueError, match="above 0"):
        CaseRegressor(adaptation="ratios").fit(table, price - 1000)
