"""A quiet period as the case base, when there are no labels."""

from contextlib import suppress
from types import EllipsisType

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase.labels import Families, spelled
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.names import value_key
from casewise.retrieval.engine import Cases, Engine, in_order
from casewise.retrieval.novelty import Gauge, strangeness
from casewise.retrieval.search import Queries, unpack
from casewise.similarity import roles
from casewise.similarity.space import plain_space
from casewise.tables.frames import beside, distinct_cells
from casewise.weights.examples import Examples

_FEWEST_HOSTS = 10
_ISOLATION = 1.5


def as_normal(
    table: pl.DataFrame, label: str | EllipsisType | None, families: Families
) -> tuple[pl.DataFrame, str, dict[str, int]]:
    """The table with every row labelled normal, and its label column.

    If it has labels that tell normal from other rows, those others get none, and are counted.
    """
    if label is ...:
        label = None
        with suppress(CasewiseError):
            found = roles.find_label(table)
            label = found if roles.is_named(".*label", found) else None
    name = "label" if label is None else roles.find_columns([label], table.columns)[0]
    is_quiet, others = np.ones(table.height, np.bool_), {}
    if label is not None:
        names, numbers = spelled(table[name])
        is_normal = [value_key(families.family(each)) in roles.NORMAL for each in names]
        if any(is_normal):
            is_quiet = np.array([*is_normal, True])[numbers]
            counts = np.bincount(numbers[~is_quiet], minlength=len(names))
            others = {each: int(n) for each, n in zip(names, counts, strict=True) if n}
    column = pl.Series(name, [None, "normal"]).gather(is_quiet.astype(np.int64))
    return beside([], table, [column], "original_"), name, others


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
