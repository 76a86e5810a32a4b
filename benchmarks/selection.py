"""Forward selection beside mlxtend and scikit-learn: python benchmarks/selection.py [PART...]

The parts are svm, continuous, quick and large. All get the same matrix, folds and threads, and each
one's subset is scored by its own evaluator on rows that no search saw.
"""

import os
import sys

import numpy as np
import tables
from common import DATA, NSL_TRAIN, banner, command, table, timed
from mlxtend.feature_selection import SequentialFeatureSelector as Mlxtend
from sklearn.feature_selection import SequentialFeatureSelector as ScikitLearn
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.svm import SVC

import casewise
from casewise.compiling import thread_count
from casewise.selection import GainBayesSelector, KernelNaiveBayes, SequentialSelector

HEADER = ["Seconds", "casewise is faster by", "Held-out accuracy"]
OWN = {"bayes": KernelNaiveBayes(), "cases": casewise.CaseClassifier("equal")}

# GaussianNB warns about every constant feature, in worker processes too.
os.environ["PYTHONWARNINGS"] = "ignore::RuntimeWarning"


def halves(matrix, labels, count, seed=0):
    order = np.random.default_rng(seed).permutation(len(labels))
    train, test = order[:count], order[count:][:20_000]
    scale = StandardScaler().fit(matrix[train]).transform
    return scale(matrix[train]), labels[train], scale(matrix[test]), labels[test]


def nsl_kdd():
    rows = casewise.read(NSL_TRAIN)
    words = ["protocol_type", "service", "flag"]
    codes = OrdinalEncoder().fit_transform(rows[words].to_numpy())
    matrix = np.hstack([codes, rows.drop(*words, "label", "difficulty").to_numpy()])
    return halves(matrix, (rows["label"] != "normal").to_numpy(), 5000)


def contest(data, model, evaluator, size, repeats=1, with_scikit_learn=True):
    train, labels, test, truth = data
    cv, threads = StratifiedKFold(5), thread_count()

    def ours(count=size):
        return np.flatnonzero(
            SequentialSelector("forward", evaluator, count, cv).fit(train, labels).support_
        )

    def mlxtend(count=size):
        return list(Mlxtend(model, count, cv=cv, n_jobs=threads).fit(train, labels).k_feature_idx_)

    def scikit_learn(count=size):
        search = ScikitLearn(model, n_features_to_select=count, cv=cv, n_jobs=threads)
        return np.flatnonzero(search.fit(train, labels).support_)

    # Kernels are loaded, and worker processes started, before the clock runs.
    SequentialSelector("forward", evaluator, 2, cv).fit(train[:300, :9], labels[:300])
    Mlxtend(model, 2, cv=cv, n_jobs=threads).fit(train[:300, :9], labels[:300])
    searches = {"casewise": ours, "mlxtend": mlxtend} | (
        {"scikit-learn": scikit_learn} if with_scikit_learn else {}
    )
    fastest = None
    for name, search in searches.items():
        chosen, seconds = timed(search, repeats)
        scorer = OWN.get(evaluator, model) if name == "casewise" else model
        accuracy = scorer.fit(train[:, chosen], labels).score(test[:, chosen], truth)
        yield name, seconds, fastest and seconds / fastest, f"{accuracy:.4f}"
        fastest = fastest or seconds


def large():
    for name, path, label in (
        ("KDD99, 494,021 rows", "kdd99/kddcup.data_10_percent.gz", "label"),
        ("arcene, 10,000 features", "high-dimensional/arcene.csv.gz", "class"),
    ):
        rows = casewise.read(DATA / path)
        features, labels = rows.drop(label), rows[label].to_numpy().astype(str)
        found, seconds = timed(lambda x=features, y=labels: GainBayesSelector().fit(x, y))
        whole = command("select", DATA / path, "--method", "gain-bayes", "--no-nested")
        yield name, len(found.selected_), seconds, *whole


def main(*parts):
    banner("scikit-learn", "mlxtend")
    parts, nsl = parts or ("svm", "continuous", "quick", "large"), nsl_kdd()
    if "svm" in parts:
        table(["RBF SVM, NSL-KDD, 6 of 41", *HEADER], contest(nsl, SVC(C=10), SVC(C=10), 6))
    for name, count, size in (
        (("sonar", 140, 6), ("madelon", 1000, 3)) if "continuous" in parts else ()
    ):
        frame, labels = tables.load(name)
        effort = (3, True) if name == "sonar" else (1, False)
        data = halves(frame.to_numpy().astype(float), labels, count)
        table(
            [f"RBF SVM, {name}, {size} of {frame.width}", *HEADER],
            contest(data, SVC(C=10), SVC(C=10), size, *effort),
        )
    if "quick" in parts:
        table(
            ["`bayes`, and GaussianNB", *HEADER], contest(nsl, GaussianNB(), "bayes", 6, 3, False)
        )
        table(
            ["`cases`, and k-NN", *HEADER],
            contest(nsl, KNeighborsClassifier(), "cases", 6, 3, False),
        )
    if "large" in parts:
        table(
            ["GainBayesSelector", "Features", "Seconds", "Whole command, seconds", "Peak MB"],
            large(),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
