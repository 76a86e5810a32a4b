"""Speed beside the peers, on the same threads: python benchmarks/speed.py [nsl-kdd | unsw-nb15]

casewise is timed from a table to a table. The peers get their matrices ready-made.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
from common import DATA, FAMILIES, NSL_TEST, NSL_TRAIN, banner, command, families_of, table, timed
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

import casewise
from casewise.compiling import thread_count
from casewise.errors import counted
from casewise.evaluation.baselines import boosted, coded, matrix, one_hot

SLOW_ROWS = 2000


def load(name):
    """Training and test tables, the build's options, and the labels for LightGBM."""
    if name == "nsl-kdd":
        train = casewise.read(NSL_TRAIN)
        return train, casewise.read(NSL_TEST), {"families": FAMILIES}, families_of(train)
    rows = casewise.read(DATA / "unsw-nb15/UNSW_NB15_testing-set.csv.gz")
    rows = rows[np.random.default_rng(0).permutation(rows.height)]
    train, test = rows[: rows.height * 3 // 4], rows[rows.height * 3 // 4 :]
    return train, test, {"label": "attack_cat"}, train["attack_cat"].to_numpy()


def rate(work, records, repeats=3):
    work(records[:300])
    return len(records) / timed(lambda: work(records), repeats)[1]


def retrieval(base, test, known, queries):
    encoder = one_hot(base.state.schema.features).fit(known)
    known, queries = (
        np.ascontiguousarray(encoder.transform(m), np.float32) for m in (known, queries)
    )
    ours = rate(base.retrieve, test, 7)
    yield "casewise `retrieve`, exact", ours, None
    faiss.omp_set_num_threads(thread_count())
    graph, flat = faiss.IndexHNSWFlat(known.shape[1], 32), faiss.IndexFlatL2(known.shape[1])
    graph.add(known)
    flat.add(known)
    tree = cKDTree(known)
    peers = {
        "Faiss HNSW, approximate": (lambda rows: graph.search(rows, 5), queries),
        "Faiss flat": (lambda rows: flat.search(rows, 5), queries[:SLOW_ROWS]),
        "SciPy cKDTree": (
            lambda rows: tree.query(rows, 5, workers=thread_count()),
            queries[:SLOW_ROWS],
        ),
    }
    for method in ("brute", "kd_tree", "ball_tree"):
        model = NearestNeighbors(algorithm=method, n_jobs=thread_count()).fit(known)
        peers[f"scikit-learn {method}"] = (model.kneighbors, queries[:SLOW_ROWS])
    for name, (search, rows) in peers.items():
        theirs = rate(search, rows, 7 if rows is queries else 1)
        yield name, theirs, ours / theirs


def detection(base, test, model, queries):
    ours = rate(base.detect, test, 7)
    yield "casewise `detect`, with reasons and novelty", ours, None
    bare = rate(model.predict, queries)
    yield "LightGBM `predict`", bare, ours / bare
    shap = rate(lambda rows: model.predict(rows, pred_contrib=True), queries[:SLOW_ROWS], 1)
    yield "LightGBM with TreeSHAP", shap, ours / shap


def latencies(base, test):
    def median(work, items):
        return 1000 * statistics.median(timed(lambda item=item: work(item))[1] for item in items)

    yield "`detect`, one dict", median(base.detect, test[:500].to_dicts())
    yield "`detect`, a frame of one row", median(base.detect, list(test[:500].iter_slices(1)))
    yield "`explain`", median(base.explain, test[:100].to_dicts())
    yield "`teach`, one record, durable", median(base.teach, test[:200].to_dicts())


def commands(folder, train, test, options):
    train.write_csv(folder / "train.csv")
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    yield "`--help`", *min(command("--help") for _ in range(3))
    base = folder / "command.cases"
    yield "`build`", *command("build", folder / "train.csv", "-o", base, *flags)
    for rows in (1, 20_000, 500_000, 2_000_000):
        test[np.arange(rows) % test.height].write_csv(folder / "test.csv")
        call = ("detect", base, folder / "test.csv", "-o", folder / "out.csv")
        yield (
            f"`detect`, {counted(rows, 'row')}",
            *min(command(*call) for _ in range(1 + 2 * (rows == 1))),
        )


def main(name="nsl-kdd"):
    banner("scikit-learn", "faiss-cpu")
    train, test, options, labels = load(name)
    casewise.CaseBase.build(train[:5000], **options)  # Loads the kernels.
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        base, ours = timed(
            lambda: casewise.CaseBase.build(train, path=folder / "a.cases", **options)
        )
        schema = base.state.schema
        known, queries = (matrix(schema.values(rows)) for rows in (train, test))
        # Without the L2 term LightGBM diverges on the rare labels, into trees of one leaf.
        model = boosted(n_estimators=200, reg_lambda=1.0)
        _, theirs = timed(
            lambda: model.fit(known, labels, categorical_feature=coded(schema.features))
        )
        table(["Building", "Seconds"], [("casewise", ours), ("LightGBM, 200 rounds", theirs)])
        header = ["Records a second", "casewise is faster by"]
        table(["Top 5", *header], retrieval(base, test, known, queries))
        table(["Verdicts", *header], detection(base, test, model, queries))
        if name == "nsl-kdd":
            table(["From Python", "Median ms"], latencies(base, test))
            table(["Command", "Seconds", "Peak MB"], commands(folder, train, test, options))


if __name__ == "__main__":
    main(*sys.argv[1:])
