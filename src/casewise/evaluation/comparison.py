"""The weightings and the usual baselines, all trained on a base's cases."""

import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import make_pipeline

from casewise import progress
from casewise.casebase import CaseBase
from casewise.casebase.labels import Families, FamilySource, spelled
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.evaluation.baselines import baselines, matrix, one_hot
from casewise.evaluation.metrics import classification, mean_cost
from casewise.evaluation.truths import Terms
from casewise.retrieval.search import Queries
from casewise.selection import svms
from casewise.tables import Records
from casewise.weights import methods
from casewise.weights.costs import CostSource
from casewise.weights.fitting import fit

_MOST_SVM_ROWS = 5000


def compare(
    base: CaseBase,
    records: Records,
    families: FamilySource | None = None,
    *,
    label: str | None = None,
    costs: CostSource | None = None,
) -> pl.DataFrame:
    """A row for each method: accuracy, macro F1, and the seconds it took to learn and to judge."""
    state, examples = base.state, base.examples()
    terms = Terms(state, Families.of(families), label)
    frame = base.stream().prepared(state, records)
    names, numbers = spelled(terms.column(frame))
    truths = np.array([*map(terms.truth, names), ""])[numbers]
    queries, values = state.queries(frame), state.schema.values(frame)
    if not (scored := truths != "").any():
        raise CasewiseError("No record has a label to evaluate against.")
    spoken = np.array([terms.verdict(number) for number in range(len(state.labels.names))])
    tuning, normal, own_costs = state.model.tuning, state.labels.is_normal, state.judge.costs

    def weighting(name: str) -> Callable[[], Array]:
        fitted = fit(examples, methods.get(name, tuning.panel), normal, None)
        judge = replace(fitted.judge(examples, normal), costs=own_costs)
        return lambda: judge.verdicts(Queries.of(fitted.space.encode(values)))

    def baseline(model: Any, arguments: dict[str, Any]) -> Callable[[], Array]:
        rows = np.repeat(np.arange(len(examples)), examples.mass.round().astype(np.int64))
        model.fit(matrix(examples.values)[rows], examples.label[rows], **arguments)
        if own_costs is None:
            return lambda: model.predict(matrix(values))
        return lambda: (model.predict_proba(matrix(values)) @ own_costs[model.classes_]).argmin(1)

    def machine(kind: str) -> Callable[[], Array]:
        sample = examples.take(np.arange(min(len(examples), _MOST_SVM_ROWS)))
        rows, label = matrix(sample.values), sample.label
        model = make_pipeline(one_hot(examples.features), svms.svm(kind, "rbf", label))
        if kind != "one-class-svm":
            model.fit(rows, label)
            return lambda: model.predict(matrix(values))
        # It knows only normal from not, so it names the commonest label of either side.
        sides = [np.bincount(label[normal[label] == side]).argmax() for side in (True, False)]
        model.fit(rows[normal[label]])
        return lambda: np.where(model.predict(matrix(values)) > 0, *sides)

    sampled = examples.label[:_MOST_SVM_ROWS]
    kinds = [
        k for k in svms.KINDS if np.ptp(normal[sampled] * 1 if k == "one-class-svm" else sampled)
    ]
    limit = f", {_MOST_SVM_ROWS:,} rows" * (len(examples) > _MOST_SVM_ROWS)
    runnable = [name for name in methods.NAMES if tuning.panel or name not in methods.FROM_EXPERTS]
    peers = baselines(examples.features, len(examples)) if np.ptp(examples.label) else {}
    learners: dict[str, Callable[[], Callable[[], Array]]] = {
        "this base": lambda: partial(state.judge.verdicts, queries),
        **{f"{name} weights": partial(weighting, name) for name in runnable},
        **{name: partial(baseline, *peer) for name, peer in peers.items()},
        **{f"{kind}{limit}": partial(machine, kind) for kind in kinds},
    }
    results: list[dict[str, Any]] = []
    for name, learn in learners.items():
        progress.report(f"Comparing: {name}")
        with warnings.catch_warnings(action="ignore"), progress.listening(lambda _: None):
            start, judge = time.perf_counter(), learn()
            learned, verdicts = time.perf_counter(), judge()
        judging = time.perf_counter() - learned
        pairs = Counter(
            zip(truths[scored].tolist(), spoken[verdicts][scored].tolist(), strict=True)
        )
        figures = classification(pairs)
        results.append(
            {
                "method": name,
                "accuracy": figures["accuracy"],
                "macro_f1": figures["macro_f1"],
                "mean_cost": mean_cost(pairs, terms, costs),
                "learn_seconds": learned - start if results else None,
                "judge_seconds": judging,
            }
        )
    return pl.DataFrame(results)
