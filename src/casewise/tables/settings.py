"""YAML and JSON files of settings. Every value stays text, so that `no` and `010` are as typed."""

import json
import os
from typing import Any

from casewise.errors import CasewiseError, quoted
from casewise.tables.reading import opened
from casewise.tables.source import ReadOptions
from casewise.tables.writing import replacing

DEEPEST = 64
LARGEST = 1 << 22
_MOST_VALUES = 1_000_000


def read_settings(path: str | os.PathLike[str]) -> Any:
    import yaml

    text = ""
    with opened(os.fspath(path), ReadOptions(has_no_options=True)) as source:
        for _, chunk in source.chunks():
            if len(text := text + chunk) > LARGEST:
                raise CasewiseError(f"{path} is over the limit of {LARGEST:,} characters.")
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    # YAML forbids the tabs that editors indent with.
    text, depth = text.expandtabs(4), 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > 2 * DEEPEST:
                raise CasewiseError(f"{path}: the limit on nesting is {2 * DEEPEST} levels.")
        root = yaml.compose(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        where = f", line {mark.line + 1}" if mark else ""
        raise CasewiseError(f"{path}{where}: this is not YAML or JSON ({problem}).") from None
    if root is None:
        raise CasewiseError(f"{path} is empty.")
    return _Walk(str(path)).plain(root, 0)


def write_settings(settings: Any, path: str | os.PathLike[str]) -> None:
    import yaml

    text = json.dumps(settings, indent=2, ensure_ascii=False)
    if not os.fspath(path).lower().endswith(".json"):
        text = yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True)
    with replacing(os.fspath(path)) as draft:
        draft.write_text(text, encoding="utf-8")


class _Walk:
    """An alias can repeat a part of the file any number of times, or hold itself."""

    def __init__(self, name: str) -> None:
        self._name, self._count = name, 0

    def plain(self, node: Any, depth: int) -> Any:
        self._count += 1
        if self._count > _MOST_VALUES or depth > 2 * DEEPEST:
            raise CasewiseError(f"{self._name} is over the limit of {_MOST_VALUES:,} values.")
        if node.id == "scalar":
            return None if node.value in ("", "~", "null") and not node.style else node.value
        if node.id == "sequence":
            return [self.plain(item, depth + 1) for item in node.value]
        found = {}
        for key, value in node.value:
            if key.id != "scalar" or key.value in found:
                problem = f"{quoted(key.value)} is given twice" if key.id == "scalar" else "no name"
                raise CasewiseError(f"{self._name}, line {key.start_mark.line + 1}: {problem}.")
            found[key.value] = self.plain(value, depth + 1)
        return found
