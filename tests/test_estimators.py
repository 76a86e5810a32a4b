import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import fruit
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from casewise import CaseClassifier


@parametrize_with_checks([CaseClassifier(), CaseClassifier("gain")])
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
