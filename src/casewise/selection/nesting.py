"""An honest score for a selector: it chooses on some rows, and is scored on the others."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from casewise import progress
from casewise.errors import unknown
from casewise.selection import searches, svms
from casewise.selection.problem import Problem
from casewise.selection.selectors import GainBayesSelector, Outcome, Selector, SequentialSelector
from casewise.weights.examples import Examples

METHODS = (*searches.SEARCHES, "minus-plus", "gain-bayes")
_MOST_ROWS, _MOST_SVM_ROWS = 20_000, 5000


def selector_for(method: str, n_features: int | None = None, **settings: Any) -> Selector:
    """A selector by the name that the commands use."""
    if method not in METHODS:
        raise unknown("selection method", method, METHODS)
    if method == "gain-bayes":
        return GainBayesSelector(n_features, forced=settings.get("forced", ()))
    if method == "minus-plus":
        method, settings = "plus-minus", settings | {"plus": 1, "minus": 2}
    return SequentialSelector(method, n_features=n_features, **settings)


def enough_rows(selector: Selector) -> int | None:
    """The distinct rows that the commands give a selector, unless told otherwise."""
    if isinstance(selector, SequentialSelector):
        return _MOST_SVM_ROWS if selector.evaluator in svms.KINDS else _MOST_ROWS
    return None


@dataclass(frozen=True)
class Nested:
    outcome: Outcome
    """Of the search on all the rows."""
    score: float | None
    """The mean over the outer folds of what was chosen without them."""
    all_features: float | None
    chosen_in: Counter[int]
    """In how many of the outer folds each feature was chosen."""
    folds: int


def nested(
    selector: Selector, examples: Examples, normal: int = 0, is_wanted: bool = True
) -> Nested:
    """After an interrupt, the figures rest on the folds that were finished."""
    whole = Problem.of(examples, normal)
    outcome, everything = selector.run(whole), tuple(range(len(examples.features)))
    scores, chosen_in = [], Counter[int]()
    try:
        for at, split in enumerate(
            whole.splits if is_wanted and outcome.stopped_by != "interrupt" else ()
        ):
            progress.report(f"Selecting again without fold {at + 1} of {len(whole.splits)}")
            with progress.listening(lambda _: None):
                inner = selector.run(Problem.of(examples.take(split[0]), normal))
            if inner.stopped_by == "interrupt":
                break
            scores.append(
                selector.evaluator_for(whole.only(split)).scores([inner.chosen, everything], [0])[
                    :, 0
                ]
            )
            chosen_in.update(inner.chosen)
    except KeyboardInterrupt:
        progress.notice("The nested score was interrupted.")
    score, all_features = np.mean(scores, axis=0).tolist() if scores else (None, None)
    return Nested(outcome, score, all_features, chosen_in, len(scores))
