"""Categories in a tree, after Wu and Palmer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from casewise.errors import CasewiseError, quoted
from casewise.measures.kinds import Comparer, WordMeasure
from casewise.names import value_key
from casewise.tables.settings import DEEPEST, read_settings

_Path = tuple[int, ...]


@dataclass(frozen=True)
class Taxonomy(WordMeasure):
    """2 · depth(lowest common ancestor) / (depth(a) + depth(b)), where the root has depth 0.

    A node is a name, or has a `name` and `children`, as in cbrkit's files.

    >>> tree = {"name": "all", "children": [{"name": "cats", "children": ["lion", "lynx"]}, "ox"]}
    >>> Taxonomy(tree).against(["lynx", "ox"])("lion").tolist()
    [0.5, 0.0]
    """

    tree: Mapping[str, Any]

    def __post_init__(self) -> None:
        if len(self._paths) < 2:
            raise CasewiseError('A taxonomy needs a root with a "name" and "children".')

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Taxonomy":
        """From a YAML or JSON file."""
        tree = read_settings(path)
        try:
            return cls(tree)
        except CasewiseError as error:
            raise CasewiseError(f"{path}: {error}") from None

    @cached_property
    def _paths(self) -> dict[str, _Path]:
        """Each node's place among its siblings, and its ancestors' among theirs."""
        paths: dict[str, _Path] = {}
        for name, path in _nodes(self.tree, ()):
            earlier = paths.get(name, ())
            if path[: len(earlier)] != earlier:
                raise CasewiseError(f"The taxonomy has {quoted(name)} in two branches.")
            paths[name] = path
        return paths

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {value_key(name): name for name in self._paths}

    def word(self, cell: Any) -> str:
        name = str(cell).strip()
        if name not in self._paths and value_key(name) not in self._folded:
            raise CasewiseError("is not in its taxonomy")
        return name if name in self._paths else self._folded[value_key(name)]

    def position(self, word: str) -> _Path:
        return self._paths[word]

    def against(self, words: Sequence[str]) -> Comparer:
        depths = np.array([len(self._paths[word]) for word in words])
        paths = np.full((len(words), depths.max(initial=0)), -1)
        for at, word in enumerate(words):
            paths[at, : depths[at]] = self._paths[word]

        def compare(word: str) -> Any:
            own = self._paths[word]
            width = min(len(own), paths.shape[1])
            shared = (paths[:, :width] == own[:width]).cumprod(axis=1).sum(axis=1)
            both = depths + len(own)
            return np.divide(2 * shared, both, out=np.ones(len(words)), where=both > 0)

        return compare


def _nodes(node: Any, path: _Path) -> Iterator[tuple[str, _Path]]:
    if len(path) > DEEPEST:
        raise CasewiseError(f"The limit on a taxonomy's depth is {DEEPEST} levels.")
    fields = node if isinstance(node, Mapping) else {"name": node}
    fields = {str(key).casefold(): value for key, value in fields.items()}
    name, children = fields.get("name"), fields.get("children") or ()
    is_sound = isinstance(name, str | int | float) and isinstance(children, list | tuple)
    if not is_sound or not set(fields) <= {"name", "children", "weight"}:
        raise CasewiseError(
            f'A taxonomy\'s node is a name, or has a "name" and a list of "children", '
            f"unlike {quoted(node)}."
        )
    yield str(name).strip(), path
    for at, child in enumerate(children):
        yield from _nodes(child, (*path, at))
