"""Model objects as JSON and back. Only the listed types can come out, so no code ever does."""

import base64
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from casewise import measures
from casewise.casebase.labels import Families
from casewise.casebase.model import Encoding, Layout, Tuning
from casewise.measures.kinds import Curve
from casewise.retrieval.novelty import Alarm
from casewise.retrieval.tree import Tree
from casewise.retrieval.vote import Vote
from casewise.similarity.features import Feature
from casewise.similarity.fine import Fine
from casewise.similarity.schema import Schema
from casewise.similarity.space import Axis, Categories, Ruler, Space
from casewise.traffic.rules import Condition, Rule, Threshold
from casewise.weights.calibration import Calibration
from casewise.weights.experts import Panel
from casewise.weights.library import Entry
from casewise.weights.profiles import Profiles, Weights

# These names, and their fields' names, are part of the file format.
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Layout, Schema, Feature, Fine, Families),
        *(Encoding, Space, Axis, Ruler, Curve, Categories, Tree),
        *(Tuning, Weights, Profiles, Calibration, Vote, Alarm, Panel, Entry),
        *(Rule, Condition, Threshold),
    )
} | {f"measure {name}": kind for name, kind in measures.BY_NAME.items()}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def dumps(value: object) -> bytes:
    return json.dumps(_plain(value)).encode()


def loads(content: bytes) -> Any:
    return _rich(json.loads(content))


def _plain(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"))
        data = base64.b64encode(little.tobytes()).decode()
        return {"is": "array", "type": little.dtype.str, "shape": value.shape, "data": data}
    if type(value) in _NAMES:
        names = (
            [f.name for f in fields(value) if f.compare] if is_dataclass(value) else value._fields
        )
        return {"is": _NAMES[type(value)]} | {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {"is": "mapping", "items": _plain(list(value.items()))}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _rich(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_rich, value))
    if not isinstance(value, dict):
        return value
    kind = value.pop("is")
    if kind == "array":
        flat = np.frombuffer(base64.b64decode(value["data"]), value["type"])
        return flat.astype(flat.dtype.newbyteorder("=")).reshape(value["shape"])
    if kind == "mapping":
        return dict(_rich(value["items"]))
    return _TYPES[kind](**{name: _rich(item) for name, item in value.items()})
