"""A case base as one XML file, and back: the cases in use, their ids, and all that was learned."""

import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from casewise import progress
from casewise.casebase import building, documents, rows
from casewise.casebase.database import FORMAT, Database
from casewise.casebase.keeper import Keeper
from casewise.casebase.labels import Labels
from casewise.casebase.loading import assemble, load, standing
from casewise.casebase.model import Model
from casewise.casebase.scopes import Scopes
from casewise.casebase.state import State, identities, taught_by
from casewise.casebase.store import FACTS, Addition, Chunk, Store
from casewise.casebase.teaching import labels_of
from casewise.errors import CasewiseError, RowError, quoted
from casewise.similarity.equality import fingerprints, twins
from casewise.tables import ReadOptions, gather, write, xml
from casewise.tables.frames import common_types, stack, with_exactly
from casewise.tables.reading import opened

_MARK = r"<casebase\s[^>]*casewise\s*="
_LISTS = ("library", "rules", "active rules")
_SPARSEST = 1000
"""Ids may run to this many times the number of cases, or to a million."""


def is_xml(path: str | os.PathLike[str] | None) -> bool:
    return str(path).lower().removesuffix(".gz").endswith(".xml")


def is_export(path: str) -> bool:
    if not Path(path).expanduser().is_file():
        return False
    with opened(path, ReadOptions()) as source:
        return xml.recognises(source) and bool(re.search(_MARK, " ".join(source.first_lines)))


def export(keeper: Keeper, path: str | os.PathLike[str]) -> None:
    with keeper.reading() as state:
        state.require_cases()
        write([], Path(path), lambda _, file: _write(keeper.store, state, file))


def _write(store: Store, state: State, file: IO[bytes]) -> None:
    def put(lines: Iterable[str]) -> None:
        file.write("".join(f"{line}\n" for line in lines).encode())

    model, labels = state.model, state.labels
    parts = {name: getattr(model, name) for name in ("layout", "encoding", "tuning")}
    parts |= {name: store.current_list(name) for name in _LISTS}
    parts |= {"labels": [labels.names, labels.normal, sorted(labels.unused)]}
    parts |= {"most cases": model.most_cases, "next id": state.next_id}
    texts = {name: documents.dumps(part).decode() for name, part in parts.items()}
    types = common_types(
        pl.Schema({c.name: pl.Null if c.is_null().all() else c.dtype for c in frame})
        for _, frame in rows.parts(store, state)
    )
    put(['<?xml version="1.0" encoding="UTF-8"?>', xml.element("casebase", {"casewise": FORMAT})])
    put(["<columns>", *xml.columns(types), "</columns>", "<cases>"])
    weight, additions = standing(store, state.facts, store.undone())
    taught = taught_by(additions)
    expiry = {case: a.expires for a in additions if a.expires for case in taught_by([a])}
    for first, frame in rows.parts(store, state):
        ids = first + np.flatnonzero(weight[first : first + frame.height])
        cells, lines = xml.values(frame.cast(pl.Schema(types))[ids - first]), []
        for case, facts, text in zip(ids.tolist(), state.facts[ids], cells, strict=True):
            marks = {
                "id": case,
                "rows": None if weight[case] == 1 else weight[case],
                "twin": None if facts["twin"] in (case, -1) else facts["twin"],
                "isolation": facts["isolation"] or None,
                "taught": taught.get(case),
                "expires": expiry.get(case),
            }
            lines.append(f"{xml.element('case', marks)}{text}</case>")
        put(lines)
    put(["</cases>", "<model>"])
    put(xml.element("part", {"name": name}, text) for name, text in texts.items())
    put([xml.element("part", {"name": "check"}, _check(texts)), "</model>", "</casebase>"])


def _check(texts: dict[str, str]) -> str:
    return f"{zlib.crc32(repr(sorted(texts.items())).encode()):08x}"


def restore(
    path: str | os.PathLike[str], into: Database, note: str | None, who: str | None
) -> State:
    with opened(os.fspath(path), ReadOptions()) as source:
        document = xml.Document(source)
        pairs = list(document.batches()) if xml.recognises(source) else []
    texts = dict(document.model)
    if not pairs or "check" not in texts:
        raise CasewiseError(f"{path} is not a case base that `casewise export` wrote.")
    if document.root.get("casewise") != str(FORMAT):
        raise CasewiseError(f"{path} is of a format that this casewise lacks. Upgrade casewise.")
    if texts.pop("check") != _check(texts):
        raise CasewiseError(
            f"The <model> in {path} was changed. Only the cases may be edited; to learn from them "
            "anew, name the --weights."
        )
    parts = {name: documents.loads(text.encode()) for name, text in texts.items()}
    progress.report("Indexing the cases")
    with gather(batch for batch, _ in pairs).locating() as frame:
        marks = [each for _, some in pairs for each in some]
        state, table, additions = _state(parts, frame, marks)
    store = Store(into)
    with into.transaction(writing=True):
        state = building.write(store, state, [table], note or f"From {path}", who, additions)
        for name in (*_LISTS, "most cases"):
            if parts[name]:
                store.put_document(state.revision, name, parts[name])
        return load(store, state)


def _numbers(marks: list[dict[str, str]], name: str, default: Any, least: float = 0) -> Any:
    text = pl.Series([each.get(name) for each in marks], dtype=pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    for row in (text.is_not_null() & ~numbers.is_between(least, 1e12).fill_null(False)).arg_true():
        raise RowError(row, f"{quoted(name)} is {quoted(text[row])}, not a number in its range.")
    return np.where(text.is_null(), default, numbers.to_numpy())


def _state(
    parts: dict[str, Any], frame: pl.DataFrame, marks: list[dict[str, str]]
) -> tuple[State, pl.DataFrame, list[Addition]]:
    """A case with no id gets a new one. Ids that no case has are as good as purged."""
    ids = _numbers(marks, "id", -1).astype(np.int64)
    ids[ids < 0] = max(parts["next id"], ids.max() + 1) + np.arange(np.sum(ids < 0))
    count = int(max(parts["next id"], ids.max() + 1))
    if count > max(parts["next id"] + len(ids), _SPARSEST * len(ids), 1_000_000):
        raise RowError(int(ids.argmax()), f"the id {ids.max():,} is far beyond the other cases.")
    for row in (~pl.Series(ids).is_first_distinct()).arg_true():
        raise RowError(row, f"two cases have the id {ids[row]}.")
    model = Model(parts["layout"], parts["encoding"], parts["tuning"])
    frame = with_exactly(frame, model.layout.schema.columns)
    model = replace(model.plus(model.layout.schema.new_words(frame)), words=0)
    schema, (names, normal, unused) = model.layout.schema, parts["labels"]
    labels, own = Labels(names, normal, frozenset(unused)), np.zeros(len(ids), FACTS)
    if schema.label is not None:
        labels, own["label"] = labels_of(model.layout, labels, frame, None, False)
    placed = model.encoding.space.encode(schema.values(frame))
    own["weight"] = _numbers(marks, "rows", 1, 1e-9)
    own["isolation"] = _numbers(marks, "isolation", 0)
    kin = fingerprints(placed.view(np.uint32)) + _numbers(marks, "twin", ids).astype(np.uint64)
    rising = np.argsort(ids)
    own["twin"][rising] = ids[rising][twins(kin[rising], own["label"][rising])]
    if model.layout.are_flows:
        own["identity"] = identities(frame)

    stock = Chunk(
        0,
        np.zeros(count, FACTS),
        np.zeros((count, placed.shape[1]), np.float32),
        np.full(count, np.nan),
    )
    stock.facts[ids] = own
    stock.coordinates[ids] = placed
    stock.years[ids] = model.encoding.years(frame)
    source = np.full(count, len(ids))
    source[ids] = np.arange(len(ids))
    table = stack([frame, frame.clear(1)])[source]
    return assemble(1, model, labels, stock), table, _additions(marks, ids, count)


def _additions(marks: list[dict[str, str]], ids: Any, count: int) -> list[Addition]:
    expiries, additions, start = _numbers(marks, "expires", 0), [], 0
    for case, row in sorted((int(ids[row]), row) for row, m in enumerate(marks) if "taught" in m):
        try:
            Scopes().plus([scope := marks[row]["taught"]])
        except (ValueError, TypeError, RecursionError):
            raise RowError(row, f"{quoted(scope)} is no scope.") from None
        additions += [Addition(start, case - start, 1)] * (case > start)
        additions.append(Addition(case, 1, 1, float(expiries[row]) or None, [scope]))
        start = case + 1
    return additions + [Addition(start, count - start, 1)] * (count > start)
