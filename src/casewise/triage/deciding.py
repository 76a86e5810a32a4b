"""An analyst's decisions: what one would change, making it, and taking it back."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase.correcting import Taught, supposing
from casewise.casebase.labels import Labels
from casewise.compiling import Array
from casewise.errors import CasewiseError
from casewise.names import value_key
from casewise.triage.inbox import MUTED, OPEN, Inbox, rejudged
from casewise.triage.ledger import Decision
from casewise.triage.summaries import ALIKE, CLEAR, DOUBTFUL
from casewise.triage.views import Filter

MOST_TAUGHT = 10
_MOST_PREVIEWED = 20_000


@dataclass(frozen=True)
class Verdict:
    """What an analyst says of an alert or, with `group`, of all like it that pass that filter."""

    alert: int
    action: str
    """"teach", "dismiss" or "mute"."""
    group: Filter | None = None
    label: str | None = None
    normal: bool = False
    note: str | None = None
    scope: str | None = None
    expires: str | None = None
    overrules: int = 0
    """The decision that the alert has, if it has one."""
    newest: int | None = None
    """Later alerts of the group are left open."""


def _members(inbox: Inbox, said: Verdict) -> tuple[dict[str, Any], Array]:
    table = inbox.table()
    if (own := table.filter(id=said.alert)).is_empty():
        raise CasewiseError(f"There is no alert {said.alert}. It may have expired.")
    if (decision := own["decision"][0]) != said.overrules:
        problem = (
            f"was {own['status'][0]} by decision {decision}" if decision else "was opened again"
        )
        raise CasewiseError(f"Alert {said.alert} {problem}. Look at it before you overrule that.")
    group = Filter() if said.action == "mute" else said.group
    if group is None:
        return own.row(0, named=True), np.array([said.alert])
    like = group.on(table).filter(group=own["group"][0]).select("id").collect()["id"].to_numpy()
    like = like if said.newest is None or said.action == "mute" else like[like <= said.newest]
    return own.row(0, named=True), np.union1d(like, [said.alert])


def _lesson(inbox: Inbox, said: Verdict, ids: Array) -> dict[str, Any]:
    """A few of a group stand for it, so that a flood of alerts does not flood the base."""
    if not value_key(said.label):
        raise CasewiseError("Give the label to teach.")
    spread = ids[np.linspace(0, len(ids) - 1, MOST_TAUGHT - 1).astype(np.int64)]
    records = inbox.records(np.union1d(spread, [said.alert]))
    choices = {name: getattr(said, name) for name in ("label", "scope", "expires", "normal")}
    return {"records": records} | choices


def _effect(inbox: Inbox, taught: Taught) -> dict[str, Any]:
    labels, flips = inbox.base.state.labels, taught.flips
    harmful = [any(labels.normal) and not labels.means_normal(str(each)) for each in flips["label"]]
    return {
        "taught": len(taught.case_ids),
        "scopes": taught.scopes,
        "new_labels": taught.new_labels,
        "cases_changed": int(flips["rows"].sum()),
        "attacks_changed": int(flips["rows"].filter(pl.Series(harmful, dtype=pl.Boolean)).sum()),
    }


def preview(inbox: Inbox, said: Verdict) -> dict[str, Any]:
    """Among very many open alerts, the other alerts that would change are counted on a sample."""
    ids = _members(inbox, said)[1]
    if said.action != "teach":
        return {"alerts": len(ids), "newest": ids[-1]}
    lesson = _lesson(inbox, said, ids)
    waiting = inbox.table().select("id", "rule", "status", "kind").filter(status=OPEN)
    others = waiting.filter(
        ~pl.col("id").is_in(pl.Series(ids).implode()), pl.col("kind") != DOUBTFUL
    )
    sample = others.gather_every(-(-others.height // _MOST_PREVIEWED) or 1)
    frame = inbox.records(sample["id"].to_numpy()) if sample.height else None
    changed = cleared = 0
    with supposing(inbox.base.keeper, **lesson) as (taught, before, after):
        if frame is not None and set(before.schema.names) <= set(frame.columns):
            frame, by_rule = before.schema.conform(frame), sample["rule"].is_not_null().to_numpy()
            old, new = (rejudged(state, frame, by_rule) for state in (before, after))
            is_quiet, was_quiet = (each["kind"].is_in([CLEAR, DOUBTFUL]) for each in (new, old))
            scale = others.height / sample.height
            cleared = round(int((is_quiet & ~was_quiet).sum()) * scale)
            changed = round(
                int(((old["verdict"] != new["verdict"]) | (is_quiet != was_quiet)).sum()) * scale
            )
    counts = {"newest": ids[-1], "others_changed": changed, "others_cleared": cleared}
    return (
        {"alerts": len(ids), "estimated": sample.height < others.height}
        | counts
        | _effect(inbox, taught)
    )


def decide(inbox: Inbox, said: Verdict, who: str) -> dict[str, Any]:
    """A correction is in the base before the decision is stored, so a crash between loses none."""
    with inbox.deciding:
        own, ids = _members(inbox, said)
        decision, effect = Decision(0, time.time(), who, "dismissed", None, said.note, len(ids)), {}
        if said.action == "teach":
            taught = inbox.base.teach(**_lesson(inbox, said, ids), note=said.note, who=who)
            with inbox.base.keeper.reading() as state:
                token = inbox.base.keeper.store.fingerprint(taught.change or 0)
            status = "confirmed" if _agrees(state.labels, own, str(said.label)) else "corrected"
            decision = decision._replace(
                status=status, label=said.label, change=taught.change, token=token
            )
            effect = _effect(inbox, taught)
        elif said.action == "mute":
            # A mute is of the group, so an alert that is judged into another comes out of it.
            decision = decision._replace(status=MUTED, muted={n: own[n] for n in ALIKE})
            ids = ids[:0]
        return inbox.record(decision, ids)._asdict() | effect


def _agrees(labels: Labels, alert: dict[str, Any], label: str) -> bool:
    """An alert whose verdict is normal says only that it is some attack."""
    if alert["kind"] not in (DOUBTFUL, CLEAR) and labels.means_normal(alert["verdict"] or ""):
        return not labels.means_normal(label)
    return value_key(label) == value_key(alert["verdict"])


def undo(inbox: Inbox, number: int, who: str) -> Decision:
    decisions = inbox.decisions()
    if not 0 < number <= len(decisions):
        raise CasewiseError(f"There is no decision {number}.")
    if (decision := decisions[number - 1]).undone:
        raise CasewiseError(f"Decision {number} was undone already.")
    if decision.change is None:
        return inbox.record(decision._replace(undone=True))
    inbox.base.undo(decision.change, who=who)
    return decision._replace(undone=True)
