"""The two papers on selection: python benchmarks/selection_papers.py bayes|svm

bayes: Wang and Dai's ranking and kernel-Bayes wrapper, on Ionosphere.
svm: a thesis's searches with an SVM wrapper, on KDD Cup 99; and what `cases` keeps of NSL-KDD.
"""

import sys

import numpy as np
from common import DATA, DOCS, FAMILIES, NSL_TRAIN, banner, families_of, table, timed
from matplotlib.figure import Figure
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import casewise
from casewise.evaluation.baselines import matrix, one_hot
from casewise.selection import (
    GainBayesSelector,
    KernelNaiveBayes,
    SequentialSelector,
    rank_features,
    svms,
)
from casewise.similarity.schema import infer

PAPERS_SUBSET = (3, 4, 5, 14, 16, 20, 24)
SEARCHES = {
    "forward": {},
    "backward": {"search": "backward"},
    "plus 2, minus 1": {"search": "plus-minus"},
    "minus 2, plus 1": {"search": "plus-minus", "plus": 1, "minus": 2},
    "grouped": {"search": "grouped"},
}


def draw(axes, selector, label):
    axes.plot(
        [len(names) for names, _ in selector.path_],
        [s for _, s in selector.path_],
        ".-",
        label=label,
    )
    axes.set(xlabel="Features", ylabel="Accuracy on the search's own folds")
    axes.grid(alpha=0.3)


def bayes(figure):
    rows = casewise.read(DATA / "ionosphere/ionosphere.arff")
    features, labels = rows.drop("class"), rows["class"].cast(str).to_numpy().astype(str)
    folds = RepeatedStratifiedKFold(n_repeats=10, random_state=0)
    selector = GainBayesSelector().fit(features, labels)
    papers = features[:, [number - 1 for number in PAPERS_SUBSET]]
    tried = {
        "All features": (KernelNaiveBayes(), features),
        "The paper's subset, which was chosen on all the rows": (KernelNaiveBayes(), papers),
        "Our subset, chosen likewise": (KernelNaiveBayes(), selector.transform(features)),
        "`GainBayesSelector`, nested": (
            make_pipeline(GainBayesSelector(), KernelNaiveBayes()),
            features,
        ),
    }
    print(f"Chosen: {', '.join(selector.selected_)}\n")
    table(
        ["Ionosphere, 10 × 5 folds", "Accuracy"],
        [(name, cross_val_score(*pair, labels, cv=folds).mean()) for name, pair in tried.items()],
    )
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    names, gains = rank_features(features, labels).get_columns()
    left.bar(
        names, gains, color=["tab:red" if n in selector.selected_ else "lightgrey" for n in names]
    )
    left.set(ylabel="Information gain, bits", title="The ranking, with the kept features in red")
    left.tick_params("x", rotation=90, labelsize=8)
    draw(right, selector, None)


def svm(figure):
    rows = casewise.read(DATA / "kdd99/kddcup.data_10_percent.gz").unique(maintain_order=True)
    rows = rows.sample(22_000, shuffle=True, seed=0)
    features, labels = rows.drop("label"), (rows["label"] != "normal").to_numpy()
    train, test, axes = slice(2000), slice(2000, None), figure.subplots()

    def accuracy(names, kind="svm", kernel="rbf"):
        schema, values = infer(
            features[train, names], None, labels[train], np.ones(2000), use=names
        )
        model = make_pipeline(one_hot(schema.features), svms.svm(kind, kernel, labels[train]))
        known = ~labels[train] if kind == "one-class-svm" else slice(None)
        model.fit(matrix(values)[known], labels[train][known])
        verdicts = model.predict(matrix(schema.values(features[test, names])))
        verdicts = verdicts < 0 if kind == "one-class-svm" else verdicts
        return f"{(verdicts == labels[test]).mean():.4f}"

    results = [("All 41 features", None, accuracy(features.columns))]
    for name, options in SEARCHES.items():
        selector = SequentialSelector(evaluator="svm", n_features=8, **options)
        _, seconds = timed(lambda selector=selector: selector.fit(features[train], labels[train]))
        results.append((name, seconds, accuracy(selector.selected_)))
        draw(axes, selector, name)
    axes.set_ylim(0.97, 1.001)
    axes.legend()
    table(["KDD99, 2,000 rows, 8 features", "Seconds", "Held-out accuracy"], results)
    table(
        ["All features", *svms.KERNELS],
        [
            [kind, *(accuracy(features.columns, kind, k) for k in svms.KERNELS)]
            for kind in svms.KINDS
        ],
    )
    table(["NSL-KDD, five classes", "Features", "Accuracy, five folds"], nsl_kdd())


def nsl_kdd():
    """Each fold selects on its own training rows."""
    rows = casewise.read(NSL_TRAIN)
    labels = families_of(rows)
    for name, select in (("All features", None), ("`build --select forward`", "forward")):
        sizes, scores = [], []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels):
            base = casewise.CaseBase.build(rows[train], families=FAMILIES, select=select)
            sizes.append(len(base.info()["features"]))
            scores.append(casewise.evaluate(base, rows[test])["accuracy"])
        yield name, f"{min(sizes)} to {max(sizes)}", f"{np.mean(scores):.4f}"


def main(paper):
    banner("scikit-learn")
    figure = Figure((10, 4), 100, layout="constrained")
    {"bayes": bayes, "svm": svm}[paper](figure)
    figure.savefig(DOCS / f"selection-{paper}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
