"""Groups of features for the grouped search, when the user gives none."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import rankdata

from casewise.selection.problem import Problem, Subset
from casewise.tables import kdd

_KDD_ENDS = (9, 22, 31, 41)
"""Its basic, content, time and host features."""
_MOST_ROWS = 2000


def natural_groups(problem: Problem) -> list[Subset]:
    """KDD's four families, or else about √d clusters of features with like ranks."""
    names = [feature.name for feature in problem.features]
    if set(names) <= set(kdd.FEATURES):
        group = np.searchsorted(_KDD_ENDS, list(map(kdd.FEATURES.index, names)), "right")
    elif len(names) < 3:
        group = np.arange(len(names))
    else:
        sample = problem.values[:, :: max(1, len(problem.label) // _MOST_ROWS)]
        ranks = rankdata(np.nan_to_num(sample, nan=-np.inf), axis=1)
        ranks -= ranks.mean(axis=1, keepdims=True)
        ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
        gaps = np.concatenate([1 - np.abs(ranks[at + 1 :] @ row) for at, row in enumerate(ranks)])
        group = fcluster(
            linkage(gaps.clip(0), "ward"), max(2, round(len(names) ** 0.5)), "maxclust"
        )
    return [tuple(np.flatnonzero(group == each).tolist()) for each in np.unique(group)]
