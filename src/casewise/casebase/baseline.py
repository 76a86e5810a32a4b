"""A quiet period as the case base, when there are no labels."""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase.labels import Families, spelled
from casewise.compiling import Array
from casewise.errors import CasewiseError, listed, quoted
from casewise.names import words
from casewise.retrieval.engine import Engine, in_order
from casewise.retrieval.novelty import Gauge, strangeness
from casewise.retrieval.search import Queries, unpack
from casewise.retrieval.tiers import Cases
from casewise.similarity import roles
from casewise.similarity.space import plain_space
from casewise.tables.frames import beside, distinct_cells
from casewise.weights.examples import Examples

_QUIET = {*roles.NORMAL, "background", "unknown", "0", "false"}
_FEWEST_HOSTS = 10
_ISOLATION = 1.5


def as_normal(
    table: pl.DataFrame,
    label: str | EllipsisType | None,
    families: Families,
    normal: Sequence[object] | None,
    ignore: Sequence[str],
) -> tuple[pl.DataFrame, str, dict[str, int]]:
    """The table with its rows labelled normal, and its label column.

    Rows that the table's own labels call attacks get no label, and are counted.
    """
    if label is ...:
        ignored = roles.find_columns(ignore, table.columns)
        labels = [c for c in table.columns if roles.is_named(".*label", c) and c not in ignored]
        label = min(labels, key=len, default=None)
    name = "label" if label is None else roles.find_columns([label], table.columns)[0]
    is_quiet, others = np.ones(table.height, np.bool_), {}
    if label is not None:
        names, numbers = spelled(table[name])
        harmless = _harmless([families.family(each) or each for each in names], normal)
        is_quiet = np.array([*harmless, True])[numbers]
        counts = np.bincount(numbers[~is_quiet], minlength=len(names))
        others = {each: int(n) for each, n in zip(names, counts, strict=True) if n}
        if not is_quiet.any():
            raise CasewiseError(
                f"No row is normal by {quoted(name)}, which holds {listed(names, 4)}. Name the "
                "normal label with --normal, or pass the column to --ignore."
            )
    column = pl.Series(name, [None, "normal"]).gather(is_quiet.astype(np.int64))
    return beside([], table, [column], "original_"), name, others


def _harmless(labels: list[str], normal: Sequence[object] | None) -> list[bool]:
    if normal:
        chosen = roles.find_normal(labels, normal)
        return [label in chosen for label in labels]
    return [not _QUIET.isdisjoint(words(label)) for label in labels]


def isolation(rows: Examples, hosts: pl.Series) -> Array:
    """[row]: what is added to the strangeness of any record beside it.

    What only one host does is not normal for the network, or a host that was infected already
    would vouch for itself. So each case carries its distance to another host's nearest.
    """
    names, host = distinct_cells(hosts)
    if len(set(names) - {None}) < _FEWEST_HOSTS:
        return np.zeros(len(rows))
    progress.report("Comparing the hosts with one another")
    space, width = plain_space(rows.features, rows.values, rows.mass), len(rows.features)
    coordinates, weights = space.encode(rows.values), np.full((1, width), 1 / width)
    cases = Cases.of(coordinates, host, rows.mass, np.zeros(len(rows)), rows.year)
    engine, gauge = Engine.of(space.measures, cases, weights), Gauge.of(space, weights[0])

    def gap(queries: Queries, own: Array) -> tuple[Array]:
        ids = unpack(engine.nearest(queries, 1, barred=own))[0]
        return (strangeness(gauge, coordinates, queries.coordinates, ids)[:, 0],)

    return _ISOLATION * in_order(engine, Queries.of(coordinates), gap, host)[0]
