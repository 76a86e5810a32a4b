"""The rules that a case base keeps beside its cases. They are matched, and never vote."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from casewise.casebase.keeper import Keeper
from casewise.casebase.labels import Families, Labels
from casewise.casebase.loading import assemble
from casewise.casebase.model import Encoding, Layout, Model, Tuning
from casewise.casebase.state import State
from casewise.casebase.store import FACTS, Chunk
from casewise.errors import CasewiseError, counted
from casewise.retrieval.novelty import Alarm
from casewise.retrieval.vote import Vote
from casewise.similarity.features import CATEGORY, Feature
from casewise.similarity.schema import Schema
from casewise.similarity.space import Categories, Space
from casewise.tables.reading import Paths, each
from casewise.traffic import flows
from casewise.traffic.rules import ACTIVE, DISABLED, PACKET, PAYLOAD, Rule, read_rules
from casewise.weights.calibration import Calibration
from casewise.weights.profiles import Profiles, Weights


def without_cases() -> State:
    """The first state of a base that has rules alone."""
    schema = Schema(tuple(flows.SCHEMA), (Feature("proto", CATEGORY, ("",)),), None, {})
    layout = Layout(schema, "text", Families(), (), {}, 0.01, are_flows=True)
    weights = Weights(Profiles(np.ones(1)), Profiles.unset(1))
    tuning = Tuning("equal", weights, Calibration(Vote(), Alarm()), 0)
    model = Model(layout, Encoding(Space((Categories(closed=False),))), tuning)
    nothing = Chunk(0, np.zeros(0, FACTS), np.zeros((0, 1), np.float32), np.zeros(0))
    return assemble(1, model, Labels(("",), (False,)), nothing)


def census(rules: Sequence[Rule]) -> dict[str, int]:
    kinds = Counter(rule.kind for rule in rules)
    return {kind: kinds[kind] for kind in (ACTIVE, PAYLOAD, PACKET, DISABLED)}


class Rulebook:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    def all(self) -> list[Rule]:
        with self._keeper.reading():
            return self._keeper.store.current_list("rules")

    def get(self, sid: object) -> Rule | None:
        return next((rule for rule in self.all() if rule.sid == sid), None)

    def load(
        self,
        paths: Paths,
        variables: Mapping[str, str] | None = None,
        note: str | None = None,
        *,
        who: str | None = None,
    ) -> dict[str, int]:
        """Import Snort or Suricata rules, and count each kind. A rule replaces one of its sid."""
        new, store = read_rules(each(paths), variables), self._keeper.store
        with self._keeper.writing() as states:
            if not states[0].model.layout.are_flows:
                raise CasewiseError(
                    "Rules are about flows, and this case base was not built on any."
                )
            # Rule files often keep a commented-out version beside the one in force.
            in_turn = sorted(new, key=lambda rule: rule.kind != DISABLED)
            rules = list({rule.sid: rule for rule in (*self.all(), *in_turn)}.values())
            active = [rule for rule in rules if rule.kind == ACTIVE]
            summary = f"Imported {counted(len(new), 'rule')}; {len(active):,} are now active"
            note = note or f"From {', '.join(map(str, each(paths)))}"
            change = store.log("rules", summary, note, who)
            store.put_document(change, "rules", rules)
            store.put_document(
                change, "active rules", sorted(active, key=lambda r: r.label is None)
            )
        return census(new)

    def table(self) -> pl.DataFrame:
        rows = [(r.sid, r.kind, r.label, r.message, r.text) for r in self.all()]
        schema = {"sid": pl.Int64} | dict.fromkeys(["kind", "label", "message", "text"], pl.String)
        return pl.DataFrame(rows, schema, orient="row")
