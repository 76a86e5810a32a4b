"""True labels and verdicts in the same terms, so that they can be compared."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from casewise.casebase.labels import Families
from casewise.casebase.state import State
from casewise.errors import CasewiseError, quoted
from casewise.names import value_key
from casewise.similarity.roles import find_columns


@dataclass(frozen=True)
class Terms:
    state: State
    families: Families
    """Those given for this evaluation. Without any, the base's own apply."""
    label: str | None = None

    def column(self, frame: pl.DataFrame) -> pl.Series:
        name = self.label or str(self.state.schema.label)
        if self.state.schema.label is None:
            raise CasewiseError("This case base has no labels, so there is nothing to evaluate.")
        if self.label is None and name not in frame:
            raise CasewiseError(
                f"The records have no {quoted(name)} column. Name their true labels with --label."
            )
        return frame[find_columns([name], frame.columns)[0]]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {}

    def spelling(self, name: str) -> str:
        """The first spelling met, and the base's if it has one."""
        if (number := self.state.labels.find(name)) is not None:
            return self.state.labels.names[number]
        return self._spellings.setdefault(value_key(name), name)

    def truth(self, given: str) -> str:
        """Empty for a row that is left out."""
        own = self.state.model.layout.families
        family = self.families.family(given) if self.families.rules else own.family(given)
        if family is None and self.families.rules and own.family(given):
            family = self.families.family(own.family(given) or "")
        if family is None and not self.families.rules and self.state.labels.find(given) is not None:
            family = given
        return self.spelling(family) if family else ""

    def verdict(self, number: int) -> str:
        name = self.state.labels.names[number]
        return self.spelling(self.families.family(name) or name)

    def is_normal(self, given: str) -> bool:
        own = self.state.model.layout.families.family(given) or given
        return any(map(self.state.labels.means_normal, (own, self.truth(given))))

    def is_unseen(self, given: str) -> bool:
        """Whether no case, built or taught, had this label."""
        return value_key(given) not in self._seen and self.state.labels.find(given) is None

    @cached_property
    def _seen(self) -> set[str]:
        return set(map(value_key, self.state.model.layout.seen))
