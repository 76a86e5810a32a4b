"""The comparison of Huang et al. (2011): python benchmarks/weightings.py

Fixed, subjective, objective, composite and learned weights as a KDD Cup 99 case base grows, beside
J48 and Ridor if Weka is installed. The questionnaire is model-labelled: a language model scored it
three times, from the features' definitions alone. No person's expertise is in it.
"""

import os
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, DOCS, FAMILIES, banner, families_of, table
from matplotlib.figure import Figure

import casewise

SCORES = Path(__file__).with_name("kdd99_model_labelled_scores.csv")
WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
SIZES, REPEATS, TEST_ROWS = (250, 1000, 4000, 16_000, 64_000), 3, 20_000
WEIGHTINGS = {
    "fixed": {"weights": "equal"},
    "subjective (model-labelled)": {"weights": "expert", "experts": SCORES},
    "objective": {"weights": "rough"},
    "composite": {"experts": SCORES},
    "learned": {},
}
RIVALS = {"J48": "weka.classifiers.trees.J48", "Ridor": "weka.classifiers.rules.Ridor"}
MEASURES = [
    "Five-class accuracy",
    "Unseen attack types: attack verdict",
    "Unseen attack types: alert",
]


def weka(classifier, train, test):
    frames = [rows.with_columns(label=families_of(rows)) for rows in (train, test)]
    header = "@relation kdd\n"
    for column in pl.concat(frames):
        kind = f"{{{','.join(column.unique().sort())}}}" if column.dtype == pl.String else "numeric"
        header += f"@attribute {column.name} {kind}\n"
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("train.arff", "test.arff")]
        for path, frame in zip(paths, frames, strict=True):
            path.write_text(f"{header}@data\n{frame.write_csv(include_header=False)}")
        call = ["java", "-cp", WEKA, classifier, "-t", paths[0], "-T", paths[1], "-p", "0"]
        printed = subprocess.run(call, check=True, capture_output=True, text=True).stdout
    return np.array(re.findall(r"(?m)^ *\d+ +\d+:\S+ +\d+:(\S+)", printed))


def measure():
    """Repeated rows are dropped, or two floods would be three quarters of every figure."""
    names = ("kddcup.data_10_percent.gz", "corrected.gz")
    train, test = (
        casewise.read(DATA / "kdd99" / name).unique(maintain_order=True) for name in names
    )
    test = test.sample(TEST_ROWS, seed=0)
    truth = families_of(test)
    unseen = ~test["label"].is_in(train["label"].unique().to_list()).to_numpy()
    results = defaultdict(list)

    def record(key, verdicts, alerts=None):
        alerted = np.nan if alerts is None else alerts[unseen].mean()
        results[key].append(
            [(verdicts == truth).mean(), (verdicts[unseen] != "normal").mean(), alerted]
        )

    for seed in range(REPEATS):
        # One row of every attack type comes first, so that the smallest base has every family.
        rows = train.sample(fraction=1, shuffle=True, seed=seed)
        rows = rows.sort(~pl.col("label").is_first_distinct(), maintain_order=True)
        for size in SIZES:
            for name, options in WEIGHTINGS.items():
                found = casewise.CaseBase.build(rows[:size], families=FAMILIES, **options).detect(
                    test
                )
                record((name, size), found["verdict"].to_numpy(), found["alert"].to_numpy())
            for name, classifier in RIVALS.items() if WEKA.exists() else ():
                record((name, size), weka(classifier, rows[:size], test))
    return {key: np.array(runs) for key, runs in results.items()}


def main():
    banner()
    if not WEKA.exists():
        print(f"J48 and Ridor are left out, as there is no {WEKA}.\n")
    results = measure()
    methods = list(dict.fromkeys(name for name, _ in results))
    figure = Figure((13, 4.4), 100, layout="constrained")
    for at, (title, axes) in enumerate(zip(MEASURES, figure.subplots(1, 3), strict=True)):
        curves = {
            name: np.array([results[name, size][:, at] for size in SIZES]) for name in methods
        }
        curves = {name: runs for name, runs in curves.items() if not np.isnan(runs).any()}
        table(
            [title, *map("{:,}".format, SIZES)],
            [[n, *runs.mean(axis=1)] for n, runs in curves.items()],
        )
        for name, runs in curves.items():
            [line] = axes.plot(
                SIZES, runs.mean(axis=1), "o--" if name in RIVALS else "o-", label=name
            )
            axes.fill_between(
                SIZES, runs.min(axis=1), runs.max(axis=1), color=line.get_color(), alpha=0.08
            )
        axes.set(title=title, xscale="log", xlabel="Cases")
        axes.set_xticks(SIZES, map("{:,}".format, SIZES))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    figure.savefig(DOCS / "weightings.png")


if __name__ == "__main__":
    main()
