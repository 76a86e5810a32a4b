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
from casewise.similarity.space import Space
from casewise.tables.frames import beside

_QUIET = {*roles.NORMAL, "background", "unknown", "0", "false"}
_LOUD = {"not", "non", "attack", "malicious"}
_FEWEST_HOSTS = 10
_ISOLATION = 1.5


def label_column(
    columns: Sequence[str], label: str | EllipsisType | None, ignore: Sequence[str]
) -> str | None:
    if label is not ...:
        return label and roles.find_columns([label], columns)[0]
    ignored = roles.find_columns(ignore, columns)
    return min(
        (c for c in columns if roles.is_named(".*label", c) and c not in ignored),
        key=len,
        default=None,
    )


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
    label = label_column(table.columns, label, ignore)
    name = label or "label"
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
    return [not _QUIET.isdisjoint(own) and _LOUD.isdisjoint(own) for own in map(words, labels)]


def isolation(space: Space, coordinates: Array, hosts: pl.Series) -> Array:
    """[row]: what is added to the strangeness of any record beside it.

    What only one host does is not normal for the network, or a host that was infected already
    would vouch for itself. So each case carries its distance to another host's nearest.
    """
    count, width = coordinates.shape
    if hosts.drop_nulls().n_unique() < _FEWEST_HOSTS:
        return np.zeros(count)
    progress.report("Comparing the hosts with one another")
    host, weights = hosts.rank("dense").fill_null(0).to_numpy(), np.full((1, width), 1 / width)
    cases = Cases.of(coordinates, host, np.ones(count), np.zeros(count), np.full(count, np.nan))
    engine, gauge = Engine.of(space.measures, cases, weights), Gauge.of(space, weights[0])

    def gap(queries: Queries, own: Array) -> tuple[Array]:
        ids = unpack(engine.nearest(queries, 1, barred=own))[0]
        return (strangeness(gauge, coordinates, queries.coordinates, ids)[:, 0],)

    return _ISOLATION * in_order(engine, Queries.of(coordinates), gap, host)[0]
