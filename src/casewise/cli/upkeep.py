"""Commands that look after the cases."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from casewise.cli import options as o
from casewise.cli import screen
from casewise.errors import CasewiseError, counted

if TYPE_CHECKING:
    from casewise.casebase.store import Change

_SUSPECTS_SHOWN = 20


def _tell(change: "Change") -> None:
    screen.say(f"Change {change.id}: {change.summary}")


@o.reading
def add(
    base: o.Base,
    data: o.Data,
    note: o.Note = None,
) -> None:
    """Add records as ordinary cases. Unlike taught ones, they overrule nothing."""
    with screen.working():
        from casewise.tables import gather

        cases = o.opened(base)
        batches = cases.stream().with_context(data.batches())
        with gather(batches).locating() as records:
            ids = cases.add(records, note)
    screen.say(f"Added case {ids[0]}." if len(ids) == 1 else f"Added cases {ids[0]} to {ids[-1]}.")


def edit(
    base: o.Base,
    case: Annotated[int, Argument(metavar="CASE", help="Its id.")],
    values: Annotated[list[str], Argument(metavar="COLUMN=VALUE...", help="The new values.")],
    note: o.Note = None,
) -> None:
    """Change some of a case's values. It keeps its id."""
    with screen.working():
        change = o.opened(base).edit(case, o.pairs(values, True), note)
    _tell(change)


def retire(
    base: o.Base,
    cases: Annotated[list[int], Argument(metavar="CASE...", help="Their ids.")],
    note: o.Note = None,
) -> None:
    """Take cases out of use. Undo brings them back."""
    with screen.working():
        change = o.opened(base).retire(cases, note)
    _tell(change)


def purge(
    base: o.Base,
    cases: Annotated[list[int] | None, Argument(metavar="CASE...", help="Their ids.")] = None,
    retired: Annotated[bool, Option("--retired", help="All that are no longer in use.")] = False,
    note: o.Note = None,
) -> None:
    """Erase cases from the file. This cannot be undone."""
    if bool(cases) == retired:
        raise CasewiseError("Name some cases, or pass --retired.")
    with screen.working():
        change = o.opened(base).purge(cases or (), note, retired=retired)
    _tell(change)


def cap(
    base: o.Base,
    most: Annotated[str, Argument(metavar="CASES", help='The most to keep in use, or "none".')],
    note: o.Note = None,
) -> None:
    """Keep the base under a size, by retiring the oldest cases of the commonest labels."""
    digits = most.replace(",", "").replace("_", "")
    if not digits.isdecimal() and most.casefold() != "none":
        raise CasewiseError('Give a number of cases, or "none".')
    with screen.working():
        cases = o.opened(base)
        change = cases.cap(int(digits) if digits.isdecimal() else None, note)
    _tell(change)
    screen.say(f"{counted(len(cases), 'case')} in use.")


def prune(
    base: o.Base,
    keep: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of the cases to keep. 1 only merges duplicates."),
    ] = None,
    dry_run: o.DryRun = False,
    note: o.Note = None,
    as_json: o.Json = False,
) -> None:
    """Merge duplicates, list likely mislabelled cases, and keep just the cases that matter."""
    with screen.working():
        result = o.opened(base).prune(keep, note, dry_run=dry_run)
    if as_json:
        screen.show_json(vars(result) | {"suspects": result.suspects.to_dicts()})
        return
    if result.kept == result.cases:
        screen.say(f"No case can be spared. All {result.cases:,} stay.", "bold")
    else:
        opening = "Would keep" if dry_run else f"Change {result.change}: kept"
        share = (
            f"{result.kept:,} of {counted(result.cases, 'case')} ({result.kept / result.cases:.1%})"
        )
        screen.say(f"{opening} {share}. {result.duplicates:,} were duplicates.", "bold")
    if result.before is not None:
        screen.say(f"Held-out accuracy: {result.before:.4f} before, {result.after:.4f} after.")
    if count := result.suspects.height:
        screen.heading(
            f"{counted(count, 'case')} may be mislabelled. Check with `edit` or `retire`."
        )
        shown = result.suspects.head(_SUSPECTS_SHOWN).rows()
        screen.table(result.suspects.columns, [(str(case), *rest) for case, *rest in shown])
        if count > _SUSPECTS_SHOWN:
            screen.say("--json lists them all.")
