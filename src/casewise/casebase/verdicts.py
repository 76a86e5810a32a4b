"""Findings and precedents as tables."""

from functools import lru_cache

import numpy as np
import polars as pl

from casewise.casebase.state import State
from casewise.compiling import Array
from casewise.errors import whole
from casewise.retrieval.engine import in_order
from casewise.retrieval.judge import Findings
from casewise.retrieval.search import Queries, unpack
from casewise.similarity import roles
from casewise.tables.frames import beside

KNOWN, UNLIKE = "resembles a known attack", "closest to normal, but unlike it"
STRANGE, RULE, TAUGHT = "closest to an attack, but unlike it", "matches a rule", "taught"
CANNOT_ALERT = "This case base has no normal label and no rules, so nothing alerts."
_FINDINGS = pl.Series("finding", [None, KNOWN, UNLIKE, STRANGE, RULE, TAUGHT], pl.String)


@lru_cache(maxsize=1 << 16)
def _identifies(name: str) -> bool:
    return roles.named_role(name) is not None


def carried(state: State, frame: pl.DataFrame) -> list[str]:
    """The columns that identify a record: its id, time and addresses."""
    aside = state.schema.aside
    return [name for name in frame.columns if aside.get(name) in roles.CARRIED or _identifies(name)]


def _named(name: str, triples: Array, features: list[str]) -> pl.Series:
    """Rows of three feature numbers as text. Few combinations occur, so each is written once."""
    inverse = None
    if len(triples) > 16:
        base = len(features) + 1
        codes = ((triples[:, 0] + 1) * base + triples[:, 1] + 1) * base + triples[:, 2] + 1
        codes, inverse = np.unique(codes, return_inverse=True)
        triples = np.column_stack([codes // base**2, codes // base % base, codes % base]) - 1
    texts = ["; ".join([features[j] for j in row if j >= 0]) or None for row in triples.tolist()]
    column = pl.Series(name, texts, pl.String)
    return column if inverse is None else column.gather(inverse)


def _picked(name: str, values: pl.Series, numbers: Array) -> pl.Series:
    if len(numbers) <= 16:
        return pl.Series(name, [values[number] for number in numbers.tolist()], values.dtype)
    return values.gather(numbers).alias(name)


def rule_titles(state: State, rule: Array) -> pl.Series:
    titles = [None, *(f"{each.sid}: {each.message}" for each in state.model.rules)]
    return _picked("rule", pl.Series(titles, dtype=pl.String), rule + 1)


def table(
    state: State, found: Findings, rule: Array, along: list[pl.Series], first_row: int = 0
) -> pl.DataFrame:
    count, names = len(found.verdict), state.schema.names
    columns = [
        _picked("verdict", state.label_values, found.verdict),
        pl.Series("confidence", found.confidence),
        pl.Series("novel", found.novel),
    ]
    if state.schema.label is None:
        columns[1] = columns[1].clear(count)
    rules = state.model.rules
    if state.can_alert:
        finding = found.alert * np.where(
            found.resembles, 1, 3 - state.labels.is_normal[found.verdict]
        )
        if rules:
            finding[state.model.is_attack_rule(rule)] = 4
        finding[found.taught] = 5
        columns += [pl.Series("score", found.score), pl.Series("alert", found.alert)]
        columns.append(_picked("finding", _FINDINGS, finding))
    if rules or state.model.layout.are_flows:
        columns.append(rule_titles(state, rule))
    columns += [
        *(
            pl.Series(name, values) if state.next_id else pl.Series(name, values).clear(count)
            for name, values in (("case_id", found.case), ("similarity", found.similarity))
        ),
        _named("reasons", found.reasons, names),
        _named("unusual", found.unusual, names),
        pl.Series("revision", np.full(count, state.revision)),
    ]
    rows = pl.Series("row", np.arange(first_row, first_row + count))
    return beside([rows], along, columns, "record_")


def precedents(state: State, queries: Queries, k: int) -> pl.DataFrame:
    whole(k, "k", 1)
    engine, k = state.engine, min(k, state.next_id)
    [keys] = in_order(engine, queries, lambda part: (engine.nearest(part, k, voters=False),))
    ids, distances = unpack(keys.ravel())
    found = pl.DataFrame(
        [
            pl.Series("row", np.repeat(np.arange(len(keys)), k)),
            pl.Series("rank", np.tile(np.arange(1, k + 1), len(keys))),
            pl.Series("case_id", ids),
            _picked("label", state.label_values, engine.cases.label[ids]),
            pl.Series("similarity", engine.similarity(distances)),
        ]
    )
    return found.filter(ids >= 0) if (ids < 0).any() else found
