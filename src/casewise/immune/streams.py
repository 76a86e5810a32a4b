"""A population of cells at work on a stream of rows."""

import numpy as np

from casewise.compiling import Array
from casewise.immune.cells import Population, sample


class Presentations:
    """Sums each antigen's presentations. However the rows are cut, the result is the same.

    With `is_broadcast`, rows go to the cells in turn and every cell hears every row, as in the
    deterministic algorithm. Otherwise each goes to `copies` cells at random, which alone hear it.
    """

    def __init__(
        self, lifespans: Array, copies: int, is_broadcast: bool, random: np.random.Generator
    ) -> None:
        self._cells, self._random = Population.of(lifespans), random
        self._copies, self._is_broadcast, self._rows = copies, is_broadcast, 0
        self._sums = np.zeros((3, 0))
        self._held, self._holder = np.zeros((2, 0), np.int64)

    def add(self, antigens: Array, csm: Array, context: Array) -> None:
        """`antigens` are numbered from 0."""
        count, rows = len(self._cells.csm), len(antigens)
        if self._is_broadcast:
            draws = ((self._rows + np.arange(rows)) % count).astype(np.float64)[:, None]
        else:
            draws = self._random.random((rows, self._copies))
        self._rows += rows
        lives, found = sample(self._cells, csm, context, draws, self._is_broadcast)
        contexts, still_open = found[:-count], found[-count:].astype(np.int64)
        cell_of = np.full(len(contexts) + 1, -1)
        cell_of[still_open] = np.arange(count)
        owners = np.append(self._held, np.repeat(antigens, lives.shape[1]))
        lives = np.append(self._holder, lives)
        is_open = cell_of[lives] >= 0
        size = max(self._sums.shape[1], int(antigens.max(initial=-1)) + 1)
        self._sums = np.pad(self._sums, ((0, 0), (0, size - self._sums.shape[1])))
        self._sums += _tally(owners[~is_open], contexts[lives[~is_open]], size)
        self._held, self._holder = owners[is_open], cell_of[lives[is_open]]

    def scores(self) -> tuple[Array, Array]:
        """[antigen]: MCAV, the share of mature presentations, and K_α, their mean context.

        Cells that have not yet migrated count as they stand.
        """
        pending = _tally(self._held, self._cells.context[self._holder], self._sums.shape[1])
        count, mature, context = self._sums + pending
        return mature / count, context / count


def _tally(antigens: Array, contexts: Array, size: int) -> Array:
    return np.array([np.bincount(antigens, each, size) for each in (None, contexts > 0, contexts)])
