"""The weight library that a case base keeps."""

import os
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from casewise.casebase import pins
from casewise.casebase.keeper import Keeper
from casewise.errors import CasewiseError, listed, quoted, unknown
from casewise.names import name_key
from casewise.tables import read, write
from casewise.weights.library import TOLERANCE, Entry, Suggestion, suggest


class Shelf:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    def entries(self) -> list[Entry]:
        """Oldest first."""
        with self._keeper.reading():
            return self._keeper.store.current_list("library")

    def __getitem__(self, name: str) -> Entry:
        entries = {name_key(entry.name): entry for entry in self._some()}
        if name_key(name) not in entries:
            raise unknown("library entry", name, [entry.name for entry in entries.values()])
        return entries[name_key(name)]

    def _some(self) -> list[Entry]:
        if entries := self.entries():
            return entries
        raise CasewiseError("The weight library is empty. Add to it with `casewise weights save`.")

    def suggest(
        self,
        weights: Mapping[str, float | str],
        *,
        self_correct: bool = False,
        tolerance: float = TOLERANCE,
    ) -> Suggestion:
        """A whole vector from the shares of just the features that you care about."""
        if not weights:
            raise CasewiseError("Give the weight of at least one feature.")
        schema = self._keeper.state().schema
        names = [schema.names[at] for at in pins.positions(schema, weights)]
        given = {n: pins.number(n, v, 1) for n, v in zip(names, weights.values(), strict=True)}
        return suggest(self._some(), given, self_correct, tolerance)

    def save(
        self,
        name: str,
        edits: Mapping[str, float | str] | None = None,
        note: str | None = None,
        *,
        start: str | None = None,
        label: object = None,
        case: int | None = None,
        who: str | None = None,
    ) -> Entry:
        """Retain a new entry: the weights in force, or the entry `start`, with any `edits`."""
        state = self._keeper.state()
        weights = self[start].weights if start else pins.in_force(state, label, case)
        entry = Entry(name.strip(), pins.edited(state.schema, weights, edits or {}), note)
        self._add([entry], note, who)
        return entry

    def _add(self, new: list[Entry], note: str | None, who: str | None) -> None:
        store = self._keeper.store
        with self._keeper.writing():
            entries = self.entries()
            taken = {name_key(entry.name) for entry in entries}
            for entry in new:
                if not entry.name:
                    raise CasewiseError("A library entry needs a name.")
                if name_key(entry.name) in taken:
                    raise CasewiseError(
                        f"The library has an entry {quoted(entry.name)} already, and entries are "
                        "never overwritten. Choose another name."
                    )
                taken.add(name_key(entry.name))
            summary = f"Saved {listed([entry.name for entry in new], 4)} to the weight library"
            store.put_document(store.log("library", summary, note, who), "library", entries + new)

    def table(self) -> pl.DataFrame:
        """A row for each entry and feature."""
        rows = [(e.name, *pair, e.note) for e in self.entries() for pair in e.weights.items()]
        schema = {"name": pl.String, "feature": pl.String, "weight": pl.Float64, "note": pl.String}
        return pl.DataFrame(rows, schema, orient="row")

    def export(self, path: str | os.PathLike[str]) -> None:
        write([self.table()], Path(path))

    def load(self, path: str | os.PathLike[str], *, who: str | None = None) -> list[Entry]:
        """Add exported entries, save those that are here already.

        Features that this base lacks are dropped, and those that an entry lacks get no weight.
        """
        table, schema = read(path, header=True).rename(name_key), self._keeper.state().schema
        if not {"name", "feature", "weight"} <= set(table.columns):
            raise CasewiseError(f'{path} needs the columns "name", "feature" and "weight".')
        ours = {name_key(name) for name in schema.names}
        here, new = {entry.name: entry.weights for entry in self.entries()}, []
        for (name,), part in table.group_by("name", maintain_order=True):
            given = {
                str(f): w for f, w in part["feature", "weight"].rows() if name_key(str(f)) in ours
            }
            if not given:
                raise CasewiseError(f"{quoted(name)} in {path} has none of this base's features.")
            absent = ours - set(map(name_key, given))
            weights = pins.edited(schema, {}, dict.fromkeys(absent, 0.0) | given)
            note = part["note"].cast(pl.String)[0] if "note" in part else None
            known = here.get(str(name))
            if known is None or any(abs(known[f] - w) > 1e-9 for f, w in weights.items()):
                new.append(Entry(str(name or ""), weights, note))
        if new:
            self._add(new, f"From {Path(path).name}", who)
        return new
