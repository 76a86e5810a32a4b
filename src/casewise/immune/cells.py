"""Dendritic cells (Greensmith and Aickelin).

A cell samples antigens and sums their signals into costimulation (csm) and a context. When its csm
reaches its lifespan it migrates, presents its antigens in that context, and starts afresh.
"""

from typing import NamedTuple

import numpy as np

from casewise.compiling import Array, kernel

WEIGHTS = ((2.0, 1.0, 2.0), (0.0, 0.0, 3.0), (2.0, 1.0, -3.0))
"""csm, semi-mature and mature, each on (PAMP, danger, safe)."""


def outputs(signals: Array, weights: Array, inflammation: float = 0.0) -> tuple[Array, Array]:
    """Each row's csm, and mature less semi-mature. Each is Σwx / Σ|w| × (1 + inflammation)."""
    csm, semi, mature = (weights / np.abs(weights).sum(axis=1, keepdims=True)) @ signals.T
    return csm * (1 + inflammation), (mature - semi) * (1 + inflammation)


class Population(NamedTuple):
    """[cell]. Sampling changes these in place."""

    lifespan: Array
    csm: Array
    context: Array
    order: Array
    """A shuffle of the cells, from which each row draws."""

    @classmethod
    def of(cls, lifespans: Array) -> "Population":
        count = len(lifespans)
        return cls(lifespans, np.zeros(count), np.zeros(count), np.arange(count))


@kernel
def sample(
    cells: Population, csm: Array, context: Array, draws: Array, is_broadcast: bool
) -> tuple[Array, Array]:
    """Hand out rows. The draws [row, copy] in 0..1 pick cells; broadcasting, one cell by number.

    Gives, for each copy of each row, the life that it fell in, and each life's context. A life's
    number is its cell's at first, and later ones count on from there. A cell's last life is
    still open: its context so far is given, and its number is in the last `len(cells)` places.
    """
    count, (rows, copies) = len(cells.csm), draws.shape
    lives, current = np.empty((rows, copies), np.int64), np.arange(count)
    contexts, is_held = np.zeros(count + rows * copies), np.ones(count, np.bool_)
    born = count
    for row in range(rows):
        for copy in range(copies):
            if not is_broadcast:
                pick = copy + int(draws[row, copy] * (count - copy))
                cells.order[copy], cells.order[pick] = cells.order[pick], cells.order[copy]
            cell = int(draws[row, copy]) if is_broadcast else cells.order[copy]
            if not is_held[cell]:
                current[cell], is_held[cell], born = born, True, born + 1
            lives[row, copy] = current[cell]
        for at in range(count if is_broadcast else copies):
            cell = at if is_broadcast else cells.order[at]
            cells.csm[cell] += csm[row]
            cells.context[cell] += context[row]
            if cells.csm[cell] >= cells.lifespan[cell]:
                if is_held[cell]:
                    contexts[current[cell]] = cells.context[cell]
                cells.csm[cell], cells.context[cell], is_held[cell] = 0, 0, False
    contexts[current[is_held]] = cells.context[is_held]
    return lives, np.concatenate(
        (contexts[:born], np.where(is_held, current, -1).astype(np.float64))
    )


@kernel
def mature_alone(
    state: Array, antigens: Array, csm: Array, context: Array, lifespan: float
) -> None:
    """One cell for each antigen, over that antigen's own rows.

    `state` [antigen, 3] holds its csm, its context, and the context of its mature lives so far.
    """
    for row, antigen in enumerate(antigens):
        cell = state[antigen]
        cell[0] += csm[row]
        cell[1] += context[row]
        if cell[0] >= lifespan:
            cell[0], cell[1], cell[2] = 0, 0, cell[2] + max(cell[1], 0)
