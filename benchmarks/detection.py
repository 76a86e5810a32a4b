"""Alerts and corrections on NSL-KDD, and costs on KDD Cup 99: python benchmarks/detection.py"""

import numpy as np
from common import DATA, FAMILIES, NSL_TEST, NSL_TRAIN, banner, families_of, table, timed
from sklearn.ensemble import IsolationForest

import casewise
from casewise.evaluation.baselines import boosted, coded, matrix, one_hot

BUDGET = 0.01
CLASSES = ["normal", "probe", "dos", "u2r", "r2l"]
KDD_COSTS = np.array(
    [[0, 1, 2, 2, 2], [1, 0, 2, 2, 2], [2, 1, 0, 2, 2], [3, 2, 2, 0, 2], [4, 2, 2, 2, 0]]
)


def fitted(schema, rows, labels, **settings):
    model = boosted(reg_lambda=1.0, **settings)
    return model.fit(
        matrix(schema.values(rows)), labels, categorical_feature=coded(schema.features)
    )


def alerts(train, test):
    """Each peer's threshold is set as casewise sets its own: on held-out normal training rows."""
    attack = (test["label"] != "normal").to_numpy()
    unseen = ~test["label"].is_in(train["label"].unique().to_list()).to_numpy()

    def figures(alert):
        return (
            (alert == attack).mean(),
            alert[~attack].mean(),
            alert[attack].mean(),
            alert[unseen].mean(),
        )

    for name, options in (("casewise", {}), ("casewise, five families", {"families": FAMILIES})):
        base = casewise.CaseBase.build(train, **options)
        yield name, *figures(base.detect(test)["alert"].to_numpy())
    schema = base.state.schema
    held = np.random.default_rng(0).random(train.height) < 0.16
    known, calibrating = train.filter(~held), train.filter(held).filter(label="normal")
    trees = fitted(schema, known, known["label"] != "normal", n_estimators=200)
    normal = matrix(schema.values(known.filter(label="normal")))
    encoder = one_hot(schema.features).fit(normal)
    forest = IsolationForest(random_state=0).fit(encoder.transform(normal))
    for name, score in {
        "LightGBM": lambda rows: trees.predict_proba(rows)[:, 1],
        "Isolation forest": lambda rows: -forest.score_samples(encoder.transform(rows)),
    }.items():
        threshold = np.quantile(score(matrix(schema.values(calibrating))), 1 - BUDGET)
        yield name, *figures(score(matrix(schema.values(test))) > threshold)


def budgets(train):
    held = np.random.default_rng(1).random(train.height) < 0.25
    for budget in (0.001, 0.01, 0.05):
        base = casewise.CaseBase.build(train.filter(~held), false_alarms=budget)
        rates = casewise.evaluate(base, train.filter(held))["alerts"]
        yield budget, f"{rates['false_alarm_rate']:.4f}", rates["detection_rate"]


def corrections(train, test):
    """Teach 100 misjudged rows of one half, and score the other. Means of five random halves."""
    base, truth = casewise.CaseBase.build(train, families=FAMILIES), families_of(test)
    schema, labels = base.state.schema, families_of(train)
    judged = base.detect(test)["verdict"].to_numpy()
    predicted = fitted(schema, train, labels, n_estimators=200).predict(matrix(schema.values(test)))
    ours, theirs = [], []
    for seed in range(5):
        first, second = np.array_split(np.random.default_rng(seed).permutation(test.height), 2)
        mistakes = first[judged[first] != truth[first]][:100]
        _, seconds = timed(lambda rows=test[mistakes]: base.teach(rows))
        after = casewise.evaluate(base, test[second])["accuracy"]
        ours.append(((judged == truth)[second].mean(), after, seconds))
        base.undo()

        mistakes = first[predicted[first] != truth[first]][:100]
        more = (train.vstack(test[mistakes]), np.append(labels, truth[mistakes]))
        model, seconds = timed(lambda more=more: fitted(schema, *more, n_estimators=200))
        after = (model.predict(matrix(schema.values(test[second]))) == truth[second]).mean()
        theirs.append(((predicted == truth)[second].mean(), after, seconds))
    for name, runs in (("casewise `teach`", ours), ("LightGBM, refitted", theirs)):
        before, after, seconds = np.array(runs).T
        yield (
            name,
            before.mean(),
            after.mean(),
            f"{after.min():.3f} to {after.max():.3f}",
            seconds.mean(),
        )


def kdd99():
    train = casewise.read(DATA / "kdd99/kddcup.data_10_percent.gz")
    test = casewise.read(DATA / "kdd99/corrected.gz")
    numbers = {name: at for at, name in enumerate(CLASSES)}
    truth, labels = (np.array([numbers[name] for name in families_of(t)]) for t in (test, train))
    costs = {
        a: dict(zip(CLASSES, row, strict=True)) for a, row in zip(CLASSES, KDD_COSTS, strict=True)
    }
    verdicts = {}
    for name, given in (("casewise", None), ("casewise, with `--costs`", costs)):
        base = casewise.CaseBase.build(train, families=FAMILIES, costs=given)
        verdicts[name] = base.detect(test)["verdict"].replace_strict(numbers).to_numpy()
    schema = base.state.schema
    shares = fitted(schema, train, labels).predict_proba(matrix(schema.values(test)))
    verdicts["LightGBM"] = shares.argmax(axis=1)
    verdicts["LightGBM, least expected cost"] = (shares @ KDD_COSTS).argmin(axis=1)
    for name, verdict in verdicts.items():
        yield name, f"{KDD_COSTS[truth, verdict].mean():.4f}", (truth == verdict).mean()


def main():
    banner("scikit-learn")
    train, test = casewise.read(NSL_TRAIN), casewise.read(NSL_TEST)
    header = ["KDDTest+", "Accuracy", "False alarms", "Detection", "Recall of unseen types"]
    table(header, alerts(train, test))
    table(["Budget", "False alarms, held-out quarter of KDDTrain+", "Detection"], budgets(train))
    table(["100 corrections", "Before", "After", "Range", "Seconds"], corrections(train, test))
    table(["KDD Cup 99", "Mean cost", "Accuracy"], kdd99())


if __name__ == "__main__":
    main()
