"""The CBR engine: beside cbrkit and NumPy, the regressor beside its peers, and pruning.

cbrkit needs Python 3.13. Without it, its rows are left out.
"""

import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
import polars as pl
from common import DATA, FAMILIES, NSL_TEST, NSL_TRAIN, banner, table, timed
from lightgbm import LGBMRegressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import casewise
from casewise import CaseBase, measures

CARS, TAXONOMY = DATA / "cars/cars-1k.csv", DATA / "cars/cars-taxonomy.yaml"
HAS_CBRKIT = find_spec("cbrkit") is not None


def cbrkit_search(cases, attributes, weights=None):
    import cbrkit

    aggregator = cbrkit.sim.aggregator("mean", weights)
    retriever = cbrkit.retrieval.build(cbrkit.sim.attribute_value(attributes, aggregator))
    casebase = dict(enumerate(cases.to_dicts()))
    return lambda query: cbrkit.retrieval.apply_query(casebase, query, retriever)


def agreement():
    from cbrkit import sim

    cars = casewise.read(CARS)
    shared = {
        "manufacturer": (
            measures.Taxonomy.read(TAXONOMY),
            sim.taxonomy.build(TAXONOMY, sim.taxonomy.wu_palmer()),
        ),
        "make": (measures.EditDistance(case_sensitive=True), sim.strings.levenshtein()),
        "fuel": ("category", sim.generic.equality()),
        "drive": (
            measures.Table({"4wd": {"fwd": 0.6, "rwd": 0.4}}),
            sim.generic.table(
                [
                    ("4wd", "fwd", 0.6),
                    ("4wd", "rwd", 0.4),
                    *((d, d, 1) for d in cars["drive"].unique()),
                ],
                default=0.0,
            ),
        ),
    }
    for name, numbers in {
        "linear": {
            "price": (measures.Linear(20_000, 500), sim.numbers.linear(20_000, 500)),
            "miles": (measures.Linear(150_000), sim.numbers.linear(150_000)),
        },
        "threshold, exponential, sigmoid": {
            "year": (measures.Threshold(2), sim.numbers.threshold(2)),
            "price": (measures.Exponential(0.0002), sim.numbers.exponential(0.0002)),
            "miles": (measures.Sigmoid(20_000, 50_000), sim.numbers.sigmoid(20_000, 50_000)),
        },
    }.items():
        pairs = shared | numbers
        weights = {name: float(at) for at, name in enumerate(pairs, 1)}
        features = {n: {"measure": ours, "weight": weights[n]} for n, (ours, _) in pairs.items()}
        base = CaseBase.build(cars, None, schema={"features": features, "others": "ignore"})
        theirs = cbrkit_search(cars, {n: other for n, (_, other) in pairs.items()}, weights)
        worst = disorder = 0
        for query in cars[::20].to_dicts():
            scores, found = theirs(query).similarities, base.retrieve(query, cars.height)
            ranked = np.array([scores[case].value for case in found["case_id"]])
            worst = max(worst, np.abs(ranked - found["similarity"].to_numpy()).max())
            disorder += int((np.diff(ranked) > 1e-6).sum())
        yield f"Taxonomy, edit distance, equality, table, {name}", f"{worst:.1e}", disorder


def one_query(count=100_000, k=5):
    random = np.random.default_rng(0)
    numbers, codes = random.random((20, count + 200)), random.integers(0, 10, (20, count + 200))
    columns = {f"n{j}": numbers[j] for j in range(20)}
    everything = pl.DataFrame(
        columns | {f"c{j}": np.char.add("v", codes[j].astype(str)) for j in range(20)}
    )
    cases, queries = everything[:count], everything[count:].to_dicts()
    base = CaseBase.build(cases, None, schema=dict.fromkeys(columns, measures.Linear(1)))
    floats, small = numbers.astype(np.float32), codes.astype(np.int8)

    def scan(at):
        total, gap = np.zeros(count, np.float32), np.empty(count, np.float32)
        misses = np.zeros(count, np.int8)
        for row in floats:
            total += np.abs(np.subtract(row[:count], row[count + at], out=gap), out=gap)
        for row in small:
            misses += (row[:count] != row[count + at]).view(np.int8)
        total += misses
        best = np.argpartition(total, k)[:k]
        return best[np.argsort(total[best])]

    assert base.retrieve(queries[0], k)["case_id"].to_list() == scan(0).tolist()
    ways = {
        "casewise `retrieve`": lambda at: base.retrieve(queries[at], k),
        "casewise `find`, with rows and per-feature similarities": lambda at: base.find(
            queries[at], k
        ),
        "NumPy, column-wise on float32 and int8": scan,
    }
    times = {
        name: np.median([timed(partial(way, at))[1] for at in range(200)])
        for name, way in ways.items()
    }
    times["casewise `retrieve`, each of a batch of 200"] = (
        timed(lambda: base.retrieve(everything[count:], k), 3)[1] / 200
    )
    if HAS_CBRKIT:
        from cbrkit import sim

        each = {
            n: sim.numbers.linear(1) if n in columns else sim.generic.equality()
            for n in cases.columns
        }
        search = cbrkit_search(cases, each)
        times["cbrkit"] = timed(lambda: search(queries[0]).ranking[:k], 2)[1]
    ours = next(iter(times.values()))
    return [(name, 1000 * seconds, seconds / ours) for name, seconds in times.items()]


def regression():
    cars, travel = casewise.read(CARS), casewise.read(DATA / "travel/travel.txt").drop("caseId")
    for name, whole, target in (("Cars", cars, "price"), ("Travel", travel, "Price")):
        X, y = whole.drop(target).to_pandas(), whole[target].to_numpy().astype(float)
        words = list(X.select_dtypes(exclude="number"))
        X[words] = X[words].astype("category")
        coder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), words), remainder=StandardScaler()
        )

        def tuned(model, grid):
            wrapped = TransformedTargetRegressor(model, check_inverse=False)
            grid = {f"regressor__{key}": values for key, values in grid.items()}
            scales = [grid, grid | {"func": [np.log1p], "inverse_func": [np.expm1]}]
            return GridSearchCV(
                wrapped,
                scales,
                cv=KFold(3, shuffle=True, random_state=0),
                scoring="neg_mean_absolute_error",
            )

        models = [
            casewise.CaseRegressor(),
            tuned(
                LGBMRegressor(n_estimators=300, learning_rate=0.05, verbose=-1, n_jobs=1),
                {"num_leaves": [7, 31], "min_child_samples": [5, 20]},
            ),
            tuned(
                make_pipeline(coder, KNeighborsRegressor(weights="distance")),
                {"kneighborsregressor__n_neighbors": [3, 5, 10, 20]},
            ),
        ]
        errors, covered = np.zeros((3, len(y))), np.zeros(len(y))
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            for at, model in enumerate(models):
                errors[at, test] = (
                    model.fit(X.iloc[train], y[train]).predict(X.iloc[test]) - y[test]
                )
            low, high = models[0].predict_interval(X.iloc[test], 0.9)
            covered[test] = (low <= y[test]) & (y[test] <= high)
        yield f"{name}, mean absolute", *np.abs(errors).mean(axis=1), covered.mean()
        yield f"{name}, root mean square", *np.sqrt((errors**2).mean(axis=1)), None


def pruning():
    train, test = casewise.read(NSL_TRAIN), casewise.read(NSL_TEST)
    for name, families in (("Five families", FAMILIES), ("23 labels", None)):
        base = CaseBase.build(train, families=families)
        before = casewise.evaluate(base, test)
        result, seconds = timed(base.prune)
        after = casewise.evaluate(base, test)
        pairs = [(result.before, result.after)]
        pairs += [
            [figures[a][b] for figures in (before, after)]
            for a, b in (
                ("unseen", "alerted"),
                ("alerts", "false_alarm_rate"),
                ("alerts", "accuracy"),
            )
        ]
        yield (
            name,
            f"{result.kept / result.cases:.1%}",
            seconds,
            *(f"{a:.4f} → {b:.4f}" for a, b in pairs),
        )


if __name__ == "__main__":
    banner(*["cbrkit"] * HAS_CBRKIT)
    parts = sys.argv[1:] or ["agreement", "query", "regression", "pruning"]
    if HAS_CBRKIT and "agreement" in parts:
        table(
            ["Cars, 50 queries over all cases", "Largest difference", "Pairs out of order"],
            agreement(),
        )
    if "query" in parts:
        table(["One query on 100,000 cases", "ms", "× `retrieve`"], one_query())
    if "regression" in parts:
        table(
            ["Price error", "`CaseRegressor`", "LightGBM", "k-NN", "Within the 90% interval"],
            regression(),
        )
    if "pruning" in parts:
        header = ["Held-out accuracy", "Unseen attacks caught", "False alarms", "Alert accuracy"]
        table(["`prune` on KDDTrain+", "Kept", "Seconds", *header], pruning())
