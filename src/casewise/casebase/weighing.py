"""A case base's weights: seeing, setting and learning them. Each change is logged."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from casewise.casebase import pins, rows, showing
from casewise.casebase.database import refuse_to_overwrite
from casewise.casebase.keeper import Keeper
from casewise.casebase.loading import load, settled
from casewise.casebase.model import Encoding, Tuning
from casewise.casebase.shelf import Shelf
from casewise.casebase.state import State
from casewise.errors import CasewiseError, listed
from casewise.similarity import roles
from casewise.tables import Batch, figures, write
from casewise.weights import adjusting, methods, questionnaires
from casewise.weights.examples import Examples
from casewise.weights.fitting import Fitted, fit
from casewise.weights.profiles import Weights


@dataclass(frozen=True)
class Reweighed:
    change: int | None
    """Its number in the log, or None if the new weights were not kept."""
    before: float | None
    after: float | None
    """Held-out accuracy. None if there is too little to validate on."""


@dataclass(frozen=True)
class _Job:
    """What a change starts from. It is worked out with no lock held."""

    state: State
    encoding: Encoding
    examples: Examples
    editions: tuple[int, int]

    @property
    def tuning(self) -> Tuning:
        return self.state.model.tuning

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.encoding.space, self.tuning.weights, self.tuning.calibration)


class Weighing:
    """`label` or `case` chooses a profile throughout. With neither, it is the global one."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self.library = Shelf(keeper)

    def of(self, label: object = None, case: int | None = None) -> dict[str, float]:
        """The weights in force, by feature. They sum to 1."""
        return pins.in_force(self._keeper.state(), label, case)

    def table(self, label: object = None, case: int | None = None) -> pl.DataFrame:
        """One profile, with a column for each step that led to it."""
        return showing.workings(self._keeper.state(), label, case)

    def describe(self) -> dict[str, Any]:
        """Every profile, as plain data."""
        return showing.describe(self._keeper.state())

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw a heat map of labels by features, to a .png, .svg or .pdf file."""
        from casewise.casebase.heat_map import heat_map

        figures.save(heat_map(self._keeper.state()), Path(path))

    def set(
        self,
        weights: Mapping[str, float | str | None] | None,
        label: object = None,
        case: int | None = None,
        note: str | None = None,
        *,
        dry_run: bool = False,
        who: str | None = None,
    ) -> Reweighed:
        """Fix some features' shares of the weight. The learned weights share what is left.

        A value such as "2x" scales the weight in force, and None hands a feature back to learning,
        as `weights=None` does for all. If every feature is given, any scale will do.
        """

        def change(state: State) -> tuple[Weights, str]:
            return pins.pinned(state, weights, label, case)

        return self._reweigh(change, note, who, dry_run)

    def apply(
        self,
        name: str,
        label: object = None,
        case: int | None = None,
        note: str | None = None,
        *,
        who: str | None = None,
    ) -> Reweighed:
        """Set the weights of a library entry."""
        entry = self.library[name]
        note = note or f"From the library entry {entry.name}"
        return self.set(entry.weights, label, case, note, who=who)

    def set_time(
        self,
        sensitivity: Mapping[str, float | str] | None,
        column: str | None = None,
        rate: float = 1.0,
        note: str | None = None,
        *,
        who: str | None = None,
    ) -> Reweighed:
        """Let features weigh more the older a case is: w (1 + sensitivity × rate × years).

        `column` dates the cases and records. `sensitivity=None` turns this off.
        """
        schema = self._keeper.state().schema
        times = [name for name, role in schema.aside.items() if role == roles.TIME]
        if sensitivity and column is None and len(times) != 1:
            choice = f" It could be {listed(times)}." if times else ""
            raise CasewiseError(f"Name the column that dates the cases with --date.{choice}")
        dated_by = (
            roles.find_columns([column or times[0]], schema.columns)[0] if sensitivity else None
        )

        def change(state: State) -> tuple[Weights, str]:
            return pins.aged(state, sensitivity, rate)

        return self._reweigh(change, note, who, False, {"dated_by": dated_by})

    def learn(
        self,
        method: str | None = None,
        experts: questionnaires.Sheets | None = None,
        note: str | None = None,
        *,
        corrections: bool = False,
        seed: int = 0,
        force: bool = False,
        who: str | None = None,
    ) -> Reweighed:
        """Learn again from all the cases, and keep the result if it validates better.

        Manual weights and experts' scores stay. `corrections` runs pull-push on the cases taught
        since the last learning. `force` keeps the result however it validates.
        """
        job = self._begin()
        state, old, normal = job.state, job.tuning, job.state.labels.is_normal
        panel, asked = old.panel, methods.spelled(method or "pull-push" * corrections)
        if experts is not None:
            labels, label_of = state.labels.names, state.engine.cases.label
            panel = questionnaires.read_panel(experts, state.schema, labels, label_of)
        wanted = asked or (old.method if experts is None else None)
        uses_panel = experts is not None or (panel is not None and wanted in methods.FROM_EXPERTS)
        name = methods.chosen(wanted, uses_panel, state.schema.label is not None)
        if corrections and name != "pull-push":
            raise CasewiseError("Only pull-push learns from corrections alone.")
        if asked in methods.ADJUSTING:
            adjust = methods.adjuster(name, seed, old.learned_from if corrections else 0)
            new = adjusting.adjusted(job.examples, job.fitted, adjust, normal)
            before, name = old.calibration.accuracy, old.method
        else:
            before = adjusting.accuracy_now(job.examples, job.fitted, old.learned_from)
            budget = state.model.layout.false_alarms
            if (
                job.examples.mass.sum()
                < 0.9 * state.engine.cases.mass[state.engine.cases.scope == 0].sum()
            ):
                budget = adjusting.alarm_rate(job.examples, job.fitted, normal)
            learn, aggregate = methods.get(name, panel, seed), job.encoding.space.aggregate
            new = fit(job.examples, learn, normal, budget, old.weights, aggregate)
        after = new.calibration.accuracy
        # Whoever names a method wants it, so then it need only be no worse.
        margin = -1e-9 if asked or experts is not None else 1e-9
        if not force and before is not None and after is not None and after < before + margin:
            return Reweighed(None, before, after)
        tuning = replace(old, method=name, panel=panel, learned_from=state.next_id)
        summary = f"Learned {asked if asked in methods.ADJUSTING else name} weights"
        return self._publish(job, tuning, new, summary, before, note, who)

    def questionnaire(
        self,
        path: str | os.PathLike[str] | None = None,
        cases: Sequence[int] = (),
        *,
        next_round: bool = False,
        force: bool = False,
    ) -> pl.DataFrame:
        """A sheet to score, with a row for each label or for each of `cases`.

        With `next_round`, it holds the experts' last scores and says which are disputed. As a
        file at `path` may hold someone's answers, only `force` replaces it.
        """
        sheet = showing.questionnaire(self._keeper.state(), cases, next_round)
        if path is not None:
            if not force:
                refuse_to_overwrite(path)
            write([sheet], Path(path))
        return sheet

    def consult(
        self, experts: questionnaires.Sheets, note: str | None = None, *, who: str | None = None
    ) -> int:
        """Add experts' scores to those stored, and give the change. No weight moves yet."""
        store = self._keeper.store
        with self._keeper.writing() as [state]:
            tuning, names = state.model.tuning, state.labels.names
            panel = questionnaires.read_panel(
                experts, state.schema, names, state.engine.cases.label, tuning.panel
            )
            change = store.log(
                "scores", f"Stored the scores of {listed(panel.experts, 4)}", note, who
            )
            store.put_document(change, "tuning", replace(tuning, panel=panel))
        return change

    def score(self, label: object, scores: Mapping[str, float], *, who: str) -> int:
        """Like `consult`, for one expert's scores of one label, from 0 to 10."""
        state = self._keeper.state()
        row = np.full((1, len(state.schema.names)), np.nan)
        row[0, pins.positions(state.schema, scores)] = list(scores.values())
        heads = {"label": [state.labels.names[state.labels.number(label)]]}
        return self.consult(
            {who: Batch(questionnaires.sheet(state.schema, heads, row), [])}, who=who
        )

    def disputes(self) -> pl.DataFrame:
        """The scores that the experts disagree on, the most disputed first."""
        state = self._keeper.state()
        return questionnaires.disputes(state.schema, showing.panel_of(state), state.labels.names)

    def _editions(self) -> tuple[int, int]:
        store = self._keeper.store
        return store.database.openings, store.current_editions()["tuning"]

    def _begin(self, dating: dict[str, Any] | None = None) -> _Job:
        with self._keeper.reading() as state:
            encoding = state.model.encoding
            if dating and dating["dated_by"] != encoding.dated_by:
                encoding = replace(encoding, **dating)
            dated = encoding if encoding.dated_by else state.model.encoding
            examples = rows.examples(self._keeper.store, state, dated)
            return _Job(state, encoding, examples, self._editions())

    def _reweigh(
        self,
        change: Callable[[State], tuple[Weights, str]],
        note: str | None,
        who: str | None,
        dry_run: bool,
        dating: dict[str, Any] | None = None,
    ) -> Reweighed:
        change(self._keeper.state())  # A mistake is reported before the long part.
        job = self._begin(dating)
        weights, summary = change(job.state)
        new = adjusting.reweighted(job.examples, job.fitted, weights, job.state.labels.is_normal)
        before = job.tuning.calibration.accuracy
        if dry_run:
            return Reweighed(None, before, new.calibration.accuracy)
        return self._publish(job, job.tuning, new, summary, before, note, who)

    def _publish(
        self,
        job: _Job,
        tuning: Tuning,
        new: Fitted,
        summary: str,
        before: float | None,
        note: str | None,
        who: str | None,
    ) -> Reweighed:
        store, after = self._keeper.store, new.calibration.accuracy
        tuning = replace(tuning, weights=new.weights, calibration=new.calibration)
        regrow = new.space is not job.encoding.space
        encoding = replace(job.encoding, space=new.space) if regrow else job.encoding
        if before is not None and after is not None:
            summary += f" (held-out accuracy {before:.4f} to {after:.4f})"
        with self._keeper.writing() as states:
            if self._editions() != job.editions:
                raise CasewiseError("Someone else changed the weights meanwhile. Try again.")
            change = store.log("weights", summary, note, who)
            store.put_document(change, "tuning", tuning)
            if encoding is not job.state.model.encoding:
                store.put_document(change, "encoding", encoding)
                rows.encode_again(store, states[0], encoding)
            states.append(settled(store, load(store, states[0], regrow=regrow)))
        return Reweighed(change, before, after)
