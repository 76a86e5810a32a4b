"""The experiment of Yang et al., on sorted and shuffled rows: python benchmarks/immune.py [RUNS]

Each run fits signals on a random half, and scores the other half. "Tuned" takes the lifespan that
does best on the training half, in the same order.
"""

import sys

import numpy as np
from common import DATA, banner, table, timed
from sklearn import metrics

import casewise
from casewise.immune import DCA, SIDCA, DeterministicDCA

LIFESPANS = (0, 0.5, 1, 3, 10)


def figures(model, rows, truth):
    margins, seconds = timed(lambda: model.decision_function(rows))
    verdict = margins > 0
    rates = verdict[truth].mean(), 1 - verdict[~truth].mean(), 1 - verdict[truth].mean()
    quality = metrics.matthews_corrcoef(truth, verdict), metrics.roc_auc_score(truth, margins)
    return (verdict == truth).mean(), *rates, *quality, 1000 * seconds


def experiment(rows, truth, size, is_sorted, runs):
    for kind in (DCA, DeterministicDCA, SIDCA):
        results = {"default": [], "tuned": []}
        for seed in range(runs):
            halves = np.array_split(np.random.default_rng(seed).permutation(len(truth))[:size], 2)
            train, test = (
                half[np.argsort(truth[half] * is_sorted, kind="stable")] for half in halves
            )
            known = rows[train], truth[train]
            models = [kind(lifespan=life, random_state=seed).fit(*known) for life in LIFESPANS]
            tuned = models[np.argmax([model.score(*known) for model in models])]
            for name, model in (("default", models[0]), ("tuned", tuned)):
                results[name].append(figures(model, rows[test], truth[test]))
        for name in ("default", "tuned")[is_sorted:]:
            yield f"{kind.__name__}, {name}", *np.mean(results[name], axis=0)


def main(runs=50):
    banner("scikit-learn")
    cancer = casewise.read(DATA / "breast-cancer-wisconsin/breast-cancer-wisconsin.data")
    kdd = casewise.read(DATA / "kdd99/kddcup.data_10_percent.gz")
    sets = {
        "WBC": (cancer[:, 1:10], cancer[:, 10].to_numpy() == 4, None),
        "KDD99, 10,000 rows": (kdd.drop("label"), (kdd["label"] != "normal").to_numpy(), 10_000),
    }
    header = ["Accuracy", "TPR (recall)", "TNR (specificity)", "Miss rate", "MCC", "AUC", "ms"]
    for name, data in sets.items():
        for is_sorted in (False, True):
            title = f"{name}, {'sorted by class' if is_sorted else 'shuffled'}"
            table([title, *header], experiment(*data, is_sorted, int(runs)))
    rows, truth, _ = sets["KDD99, 10,000 rows"]
    seconds = timed(lambda: SIDCA().fit(rows, truth).predict(rows))[1]
    table(["Fitted and scored", "Seconds"], [(f"SIDCA, all {len(truth):,} KDD99 rows", seconds)])


if __name__ == "__main__":
    main(*sys.argv[1:])
