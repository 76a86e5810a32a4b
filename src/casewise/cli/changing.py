"""Commands that correct a case base, and look after its history."""

from typing import Annotated

from typer import Argument, Option

from casewise.cli import options as o
from casewise.cli import reports, screen


@o.reading
def teach(
    base: o.Base,
    data: o.Data,
    label: Annotated[
        str | None,
        Option("--as", metavar="LABEL", help="Their label. Without it, their label column."),
    ] = None,
    note: o.Note = None,
    row: Annotated[
        list[int] | None,
        Option(min=0, metavar="N", help="Teach only this record, counted from 0. Repeatable."),
    ] = None,
    scope: Annotated[
        str | None,
        Option(metavar="EXPR", help='Where it applies: "host=10.0.0.0/24,port=22", or "all".'),
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="WHEN", help="A span such as 30d, or a time in UTC.")
    ] = None,
    normal: Annotated[bool, Option("--normal", help="A new label means harmless.")] = False,
    dry_run: o.DryRun = False,
) -> None:
    """Correct verdicts by adding the records as cases."""
    with screen.working():
        from casewise.tables.reading import gather, picked

        cases = o.opened(base)
        batches = cases.stream().with_context(data.batches())
        with (picked(batches, row) if row else gather(batches)).locating() as records:
            result = cases.teach(
                records, label, note, scope=scope, expires=expires, normal=normal, dry_run=dry_run
            )
    reports.taught(result)


def log(base: o.Base, as_json: o.Json = False) -> None:
    """Show who changed what, when and why."""
    changes = o.opened(base).log()
    if as_json:
        screen.show_json(changes.to_dicts())
        return
    rows = [
        (
            number,
            f"{time:%Y-%m-%d %H:%M:%S}",
            who,
            summary + f" [undone by {undo}]" * bool(undo),
            note,
        )
        for number, time, who, _, summary, note, undo in changes.rows()
    ]
    screen.table(["change", "time (UTC)", "who", "what", "note"], rows)


def undo(
    base: o.Base,
    change: Annotated[
        int | None, Argument(metavar="[CHANGE]", help="Its number in the log; else the newest.")
    ] = None,
    note: o.Note = None,
) -> None:
    """Revert a change. The log keeps both."""
    with screen.working():
        entry = o.opened(base).undo(change, note)
    screen.say(f"Change {entry.id}: {entry.summary}")
