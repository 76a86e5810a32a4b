"""A large base's arrays in a file beside it, which is mapped into memory instead of being read.

It is only a cache. If it is missing or stale, the base is loaded, and the file is written again.
"""

import json
import mmap
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from casewise.casebase.loading import caught_up, lessons_of, load, read_model
from casewise.casebase.state import State
from casewise.casebase.store import FACTS, Store
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.retrieval.engine import Engine
from casewise.retrieval.index import Boxes, Presence, Sharing
from casewise.retrieval.novelty import Gauge
from casewise.retrieval.tiers import Cases, room_for
from casewise.retrieval.tree import Tree
from casewise.tables.writing import replacing

FEWEST = 300_000
_VERSION = 1
"""Raise it whenever what is kept here changes its meaning."""
_HEADER = _PAGE = 1 << 14
_PARTS: dict[str, Any] = {"cases": Cases, "tree": Tree, "boxes": Boxes}
_PARTS |= {"presence": Presence, "sharing": Sharing}


def _path(store: Store) -> Path | None:
    path = store.database.path and store.database.path.resolve()
    return path and path.with_name(f"{path.name}.index")


def discard(store: Store) -> None:
    if (path := _path(store)) and path.exists():
        with path.open("rb") as file:
            is_ours = file.read(12) == b'{"casewise":'
        if is_ours:
            path.unlink()


def opened(store: Store) -> State:
    """The newest state, for a process that has none yet."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (state := _mapped(store)) is not None:
            return caught_up(state, store)
    keep(store, state := load(store))
    return state


def keep(store: Store, state: State) -> None:
    """Call it within a transaction, so that no purge can come between."""
    with suppress(CasewiseError, OSError):
        discard(store)
        path = _path(store)
        if path and not path.exists() and state.next_id >= FEWEST and state.snapshot:
            with replacing(path) as draft:
                _write(state, store.fingerprint(state.revision), draft)
                draft.chmod(store.database.path.stat().st_mode)  # type: ignore[union-attr]


def _write(state: State, history: str | None, path: Path) -> None:
    engine, tier = state.engine, state.engine.tiers[0]
    parts: Any = (engine.cases, tier.tree, tier.boxes, tier.presence(True), tier.sharing)
    values: dict[str, Any] = {
        "facts": state.facts,
        "weight": state.weight,
        "profiles": engine.profiles,
    }
    for name, part in zip(_PARTS, parts, strict=True):
        values |= {f"{name} {field}": value for field, value in part._asdict().items()}
    header: dict[str, Any] = {
        "casewise": _VERSION,
        "token": state.snapshot,
        "revision": state.revision,
    }
    header |= {"valid until": state.valid_until, "history": history}
    values["in use"] = ~np.isin(np.arange(len(state.labels.names)), list(state.labels.unused))
    places, end = {}, _HEADER
    with path.open("wb") as file:
        for name, value in values.items():
            if not isinstance(value, np.ndarray):
                places[name] = value
                continue
            grows = name in ("facts", "weight") or name.startswith("cases")
            rows = room_for(len(value)) if grows else len(value)
            places[name] = [end, value.dtype.str, value.shape, rows]
            file.seek(end)
            file.write(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            end += -(-rows * int(np.prod(value.shape[1:])) * value.itemsize // _PAGE) * _PAGE
        file.truncate(end + 1)
        file.seek(0)
        file.write(json.dumps(header | {"size": end + 1, "places": places}).encode())
        file.flush()
        os.fsync(file.fileno())


def _mapped(store: Store) -> State | None:
    if (path := _path(store)) is None:
        return None
    with path.open("rb") as file:
        header = json.loads(file.read(_HEADER).rstrip(b"\0"))
        facts = header["casewise"], header["token"], header["size"]
        if facts != (_VERSION, store.snapshot(), path.stat().st_size):
            return None
        # A copy of the base shares its token, and may since have gone another way.
        if header["history"] != store.fingerprint(header["revision"]):
            return None
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def value(name: str) -> Any:
        if not isinstance(place := header["places"][name], list):
            return place
        start, dtype, shape, rows = place
        whole: Array = np.ndarray(
            (rows, *shape[1:]), FACTS if name == "facts" else dtype, memory, start
        )
        return whole[: shape[0]]

    cases, tree, boxes, presence, sharing = (
        kind(*(value(f"{name} {field}") for field in kind._fields)) for name, kind in _PARTS.items()
    )
    model, labels, count = read_model(store), store.labels(), len(cases.label)
    lessons, scopes = lessons_of(cases, value("facts"), store.additions(0, count))
    engine = Engine.of(model.encoding.space.measures, cases, value("profiles"), tree, boxes)
    engine.tiers[0].prime(sharing, presence)
    return State(
        header["revision"],
        model,
        replace(
            labels,
            unused=frozenset(range(len(labels.names)))
            - set(np.flatnonzero(value("in use")).tolist()),
        ),
        replace(engine, label_count=len(labels.names), rates=model.tuning.weights.rates),
        Gauge.of(model.encoding.space, engine.profiles[0]),
        lessons,
        scopes,
        header["valid until"],
        value("facts"),
        value("weight"),
        header["token"],
    )
