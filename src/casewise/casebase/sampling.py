"""Learning from more rows than it needs."""

import numpy as np

from casewise.compiling import Array

LARGE, SAMPLE = 600_000, 500_000
"""Beyond `LARGE` rows, weights are learned on about `SAMPLE` of them."""

_FEWEST = 2000


def drawn(labels: Array) -> Array:
    """[row]: an even sample, in which a rare label keeps enough rows to learn from."""
    sizes = np.maximum(np.bincount(labels), 1)
    fewest = min(_FEWEST, SAMPLE / len(sizes))
    chance = np.maximum(SAMPLE / len(labels), fewest / sizes).astype(np.float32)
    return np.random.default_rng(0).random(len(labels), np.float32) < chance[labels]
