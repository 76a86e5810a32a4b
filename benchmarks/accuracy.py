"""`CaseClassifier()` beside LightGBM and k-NN: python benchmarks/accuracy.py [tuning | TABLE...]

Tables under 1,100 rows get five folds twice over, those under 10,000 five folds, and the rest one
split of 80 to 20. All methods get the same splits.
"""

import sys
from functools import partial

import numpy as np
import polars as pl
import tables
from common import banner, table, timed
from sklearn.metrics import f1_score
from sklearn.model_selection import RepeatedStratifiedKFold

from casewise import CaseClassifier
from casewise.evaluation.baselines import baselines, matrix
from casewise.similarity.schema import infer

PEERS = ["LightGBM", "LightGBM, L2 = 1", "k-NN"]


def splits(labels):
    repeats = 2 if len(labels) < 1100 else 1
    folds = RepeatedStratifiedKFold(n_repeats=repeats, random_state=2027).split(labels, labels)
    return list(folds)[: None if len(labels) < 10_000 else 1]


def calibration_error(confidence, right, bins=15):
    place = np.minimum(confidence * bins, bins - 1).astype(int)
    return np.abs(np.bincount(place, right - confidence)).sum() / len(right)


def measure(name):
    frame, labels = tables.load(name)
    truth, confidence = [], []
    verdicts = {method: [] for method in ["casewise", *PEERS]}
    for train, test in splits(labels):
        model = CaseClassifier().fit(frame[train], labels[train])
        verdicts["casewise"].extend(model.predict(frame[test]))
        confidence.extend(model.predict_proba(frame[test]).max(axis=1))
        truth.extend(labels[test])
        blank = np.zeros(len(train))
        schema, values = infer(frame[train], None, blank, blank + 1, use=frame.columns)
        peers = baselines(schema.features, len(train))
        for peer in PEERS:
            model, arguments = peers[peer]
            model.fit(matrix(values), labels[train], **arguments)
            verdicts[peer].extend(model.predict(matrix(schema.values(frame[test]))))
    right = {method: np.array(given) == truth for method, given in verdicts.items()}
    return {
        "table": name,
        "rows": frame.height,
        "columns": frame.width,
        **{method: hits.mean() for method, hits in right.items()},
        **{f"F1 {m}": f1_score(truth, verdicts[m], average="macro") for m in list(verdicts)[:3]},
        "calibration error": calibration_error(np.array(confidence), right["casewise"]),
    }


def awkward():
    """Tables of odd shapes, each fitted on four fifths and scored on the rest."""
    random = np.random.default_rng(0)
    frame, labels = tables.load("segment")
    holes = frame.select(
        pl.when(pl.Series(random.random(len(c)) > 0.3)).then(c).alias(c.name) for c in frame
    )
    for name, (rows, truth) in {
        "62 rows (colon)": tables.load("colon"),
        "10,000 columns (arcene)": tables.load("arcene"),
        "all categorical (splice)": tables.load("splice"),
        "30% missing (segment)": (holes, labels),
        "a class of one row (segment)": (frame, np.append("lone", labels[1:])),
    }.items():
        held = np.arange(len(truth)) % 5 == 4
        model, seconds = timed(partial(CaseClassifier().fit, rows.filter(~held), truth[~held]))
        yield name, model.score(rows.filter(held), truth[held]), seconds


def main(*names):
    banner("scikit-learn")
    tuning = [name for name in tables.NAMES if name not in tables.SET_ASIDE]
    groups = {"used in tuning": tuning, "set aside": tables.SET_ASIDE}
    if names:
        groups = {"chosen": tuning if names == ("tuning",) else names}
    ratios = []
    for title, group in groups.items():
        results = pl.DataFrame(list(map(measure, group)))
        means = results.drop("table", "rows", "columns").mean().with_columns(table=pl.lit("mean"))
        print(f"Tables {title}:\n")
        table(results.columns, pl.concat([results, means], how="diagonal").rows())
        errors = 1 - results["casewise", *PEERS].mean().to_numpy()[0]
        ratios.append((f"Tables {title}", *map("{:.2f}".format, errors[0] / errors[1:])))
    table(["casewise's errors, as a share of those of", *PEERS], ratios)
    if not names:
        table(["Awkward table", "Accuracy", "Seconds to fit"], awkward())


if __name__ == "__main__":
    main(*sys.argv[1:])
