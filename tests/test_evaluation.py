import polars as pl
import pytest
from conftest import fruit
from sklearn import metrics

from casewise import CaseBase, CasewiseError, evaluate
from casewise.evaluation.comparison import compare

NEW = fruit(400, seed=1).with_columns(
    label=pl.when(pl.col("noise") > 1.5).then(pl.lit("loud")).otherwise("label")
)


def test_figures_equal_scikit_learns():
    base = CaseBase.build(fruit(), weights="equal")
    figures, found, truth = evaluate(base, NEW), base.detect(NEW), NEW["label"]
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, found["verdict"]))
    assert figures["macro_f1"] == pytest.approx(
        metrics.f1_score(truth, found["verdict"], average="macro")
    )
    assert (
        figures["confusion"]["loud"]["big"]
        == ((truth == "loud") & (found["verdict"] == "big")).sum()
    )
    assert figures["alerts"]["detection_rate"] == found.filter(truth != "normal")["alert"].mean()
    assert figures["alerts"]["false_alarm_rate"] == found.filter(truth == "normal")["alert"].mean()
    assert list(figures["unseen"]["labels"]) == ["loud"]
    assert figures["unseen"]["alerted"] == found.filter(truth == "loud")["alert"].mean()
    bins = found.with_columns(right=found["verdict"] == truth).group_by(
        bin=(pl.col("confidence") * 15).floor()
    )
    gaps = bins.agg(gap=(pl.col("right") - pl.col("confidence")).sum().abs())["gap"]
    assert figures["calibration_error"] == pytest.approx(gaps.sum() / 400)


def test_families_and_costs_apply_to_both_sides(base):
    families = {"big": "fault", "odd": "fault", "loud": None}
    costs = {"fault": {"normal": 5}, "normal": {"fault": 1}}
    figures = evaluate(
        base, NEW.with_columns(pl.col("label").str.to_uppercase()), families, costs=costs
    )
    confusion = figures["confusion"]
    assert set(confusion) == {"normal", "fault"} and figures["accuracy"] > 0.98
    assert figures["left_out"] == {"LOUD": NEW.filter(label="loud").height}
    total = 5 * confusion["fault"].get("normal", 0) + confusion["normal"].get("fault", 0)
    assert figures["mean_cost"] == total / figures["rows"]


def test_records_without_labels_are_refused(base):
    with pytest.raises(CasewiseError, match="--label"):
        evaluate(base, NEW.drop("label"))


def test_compare_runs_weightings_and_baselines(base):
    scores = dict(compare(base, fruit(300, 1))["method", "accuracy"].rows())
    assert (
        scores["this base"] == scores["auto weights"] == evaluate(base, fruit(300, 1))["accuracy"]
    )
    assert min(scores[name] for name in ("rough weights", "LightGBM", "k-NN")) > 0.9
    assert scores["commonest label"] < 0.5
