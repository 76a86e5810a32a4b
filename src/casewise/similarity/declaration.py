"""What a person says of the features before a build: their measures, weights and aggregate."""

import os
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from casewise import measures
from casewise.compiling import Array
from casewise.errors import CasewiseError, quoted, unknown
from casewise.names import name_key
from casewise.similarity.deltas import AGGREGATES
from casewise.similarity.features import CATEGORY, NUMBER, TIME, Feature
from casewise.similarity.roles import find_columns
from casewise.tables.settings import read_settings

IGNORE, AUTO = "ignore", "auto"
SchemaSource = str | os.PathLike[str] | Mapping[str, Any]

_PLAIN = (AUTO, NUMBER, CATEGORY, TIME, IGNORE)
_TOP = ("features", "aggregate", "others")


@dataclass(frozen=True)
class Declaration:
    kinds: dict[str, Any] = field(default_factory=dict)
    """By column: a measure, or one of the words in `_PLAIN`."""
    weights: dict[str, float] = field(default_factory=dict)
    aggregate: int = 0
    others: str = AUTO

    @classmethod
    def of(cls, source: SchemaSource | None) -> "Declaration":
        if source is None or isinstance(source, Mapping):
            return _declaration(source or {}, Path())
        settings = read_settings(source)
        try:
            return _declaration(settings, Path(source).expanduser().parent)
        except CasewiseError as error:
            raise CasewiseError(f"{source}: {error}") from None

    def on(self, columns: list[str]) -> "Declaration":
        """With the table's spelling of the columns."""
        spelled = dict(zip(self.kinds, find_columns(self.kinds, columns), strict=True))
        if len(set(spelled.values())) < len(spelled):
            raise CasewiseError("The schema names one column twice.")
        kinds = dict.fromkeys(columns if self.others == IGNORE else (), IGNORE)
        kinds |= {spelled[name]: kind for name, kind in self.kinds.items()}
        weights = {spelled[name]: weight for name, weight in self.weights.items()}
        return replace(self, kinds=kinds, weights=weights)

    def shares(self, names: list[str]) -> Array:
        """[feature], or NaN where none was given. Those count as 1 each, to be shared out."""
        given = np.array([self.weights.get(name, np.nan) for name in names])
        if not (total := np.nan_to_num(given, nan=1).sum()):
            raise CasewiseError("At least one weight in the schema must be above 0.")
        return given / total


def _choice(what: str, given: Any, known: Any) -> str:
    for name in known:
        if name_key(name.replace("-", " ")) == name_key(str(given).replace("-", " ")):
            return name
    raise unknown(what, given, known)


def _declaration(settings: Any, folder: Path) -> Declaration:
    if not isinstance(settings, Mapping):
        raise CasewiseError('A schema has "features:", and under it a line for each column.')
    if not any(str(key).casefold() == "features" for key in settings):
        top = {key: value for key, value in settings.items() if key in _TOP}
        settings = top | {"features": {k: v for k, v in settings.items() if k not in top}}
    top = {_choice("schema setting", key, _TOP): value for key, value in settings.items()}
    if not isinstance(features := top["features"] or {}, Mapping):
        raise CasewiseError('Under "features:", write each column as "name: measure".')
    kinds: dict[str, Any] = {}
    weights: dict[str, float] = {}
    for name, entry in features.items():
        try:
            kinds[str(name)], weight = _entry(entry, folder)
        except CasewiseError as error:
            raise CasewiseError(f"feature {quoted(name)}: {error}") from None
        weights |= {} if weight is None else {str(name): weight}
    aggregate = _choice("aggregate", top.get("aggregate") or AGGREGATES[0], AGGREGATES)
    others = _choice('choice for "others"', top.get("others") or AUTO, (AUTO, IGNORE))
    return Declaration(kinds, weights, AGGREGATES.index(aggregate), others)


def _entry(entry: Any, folder: Path) -> tuple[Any, float | None]:
    given = entry if isinstance(entry, Mapping) else {"measure": entry}
    given = {name_key(str(key)).replace("-", " "): value for key, value in given.items()}
    kind, weight = given.pop("measure", None) or AUTO, given.pop("weight", None)
    if weight is not None and not 0 <= (weight := _typed("weight", weight, float)) < np.inf:
        raise CasewiseError(f'"weight" must be a number from 0 up, not {weight:g}.')
    if not isinstance(kind, measures.Measure):
        kind = _choice("measure", kind, (*_PLAIN, *measures.BY_NAME))
        if kind == "taxonomy" and "file" in given:
            kind = measures.Taxonomy.read(folder / str(given.pop("file")))
        elif kind in measures.BY_NAME:
            return _measure(measures.BY_NAME[kind], given), weight
    for key in given:
        raise unknown("setting", key, ["measure", "weight"])
    return kind, weight


def _measure(kind: Any, given: Mapping[str, Any]) -> measures.Measure:
    types = get_type_hints(kind)
    known = [*types, "weight", *["file"] * (kind is measures.Taxonomy)]
    settings = {_choice("setting", key, known): value for key, value in given.items()}
    for wanted in fields(kind):
        if wanted.default is MISSING and settings.get(wanted.name) is None:
            raise CasewiseError(f"This measure needs {quoted(wanted.name)}.")
    return kind(**{name: _typed(name, value, types[name]) for name, value in settings.items()})


def _typed(name: str, value: Any, kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True)).validate_python(
            value
        )
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].split(",")[0].replace("Input", "it")
        raise CasewiseError(
            f"{quoted(name)} holds {quoted(first['input'])}, but {problem}."
        ) from None


def entry_of(feature: Feature) -> dict[str, Any]:
    """A feature as a schema file has it."""
    if feature.measure is None:
        return {"measure": feature.kind}
    name = next(name for name, kind in measures.BY_NAME.items() if type(feature.measure) is kind)
    measure: Any = feature.measure
    settings = {each.name: getattr(measure, each.name) for each in fields(measure)}
    return {"measure": name} | {key: value for key, value in settings.items() if value is not None}
