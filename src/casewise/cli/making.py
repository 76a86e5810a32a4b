"""Commands that make a case base, describe it, and give its cases back."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from casewise.cli import options as o
from casewise.cli import reports, screen
from casewise.errors import CasewiseError


def _columns(help_text: str) -> object:
    return Option(metavar="COL", help=f"{help_text} Repeatable.")


@o.reading
def build(
    data: o.Data,
    output: Annotated[str, Option("--output", "-o", metavar="BASE", help="The file to make.")],
    label: Annotated[str | None, Option(metavar="COL", help="The label column.")] = None,
    no_label: Annotated[bool, Option("--no-label", help="There is no label column.")] = False,
    normal: Annotated[
        list[str] | None, Option(metavar="VALUE", help="A label that means harmless. Repeatable.")
    ] = None,
    no_normal: Annotated[bool, Option("--no-normal", help="No label means harmless.")] = False,
    ignore: Annotated[list[str] | None, _columns("Keep it out of the similarity.")] = None,
    use: Annotated[list[str] | None, _columns("Use one that would be set aside.")] = None,
    categorical: Annotated[list[str] | None, _columns("Its numbers are codes.")] = None,
    weights: Annotated[
        str | None,
        Option(
            metavar="METHOD",
            help="auto (the default), equal, gain, rough, expert, composite, pull-push or genetic.",
        ),
    ] = None,
    select: Annotated[
        str | None,
        Option(metavar="METHOD", help="Keep only the features that this method of `select` finds."),
    ] = None,
    schema: Annotated[
        str | None, Option(metavar="FILE", help="The features' measures and weights, in YAML.")
    ] = None,
    experts: o.Experts = None,
    families: o.Families = None,
    costs: o.Costs = None,
    false_alarms: Annotated[
        float, Option(metavar="SHARE", help="The share of normal records that may alert.")
    ] = 0.01,
    group_by: Annotated[
        str | None, Option(metavar="COL", help="Validate with each value's rows kept together.")
    ] = None,
    time_by: Annotated[
        str | None, Option(metavar="COL", help="Validate on the latest rows.")
    ] = None,
    baseline: Annotated[bool, Option("--baseline", help="Take every row as normal.")] = False,
    context: Annotated[bool, Option(help="Whether flows get context features.")] = True,
    force: Annotated[bool, Option("--force", help="Replace BASE if it exists.")] = False,
    note: o.Note = None,
    cluster: o.Cluster = None,
) -> None:
    """Build a case base from labelled records, or restore one that was exported as XML."""
    if (label and no_label) or (normal and no_normal):
        name = "label" if label and no_label else "normal"
        raise CasewiseError(f"Pass --{name} or --no-{name}, not both.")
    with screen.working(), o.connected(cluster):
        from casewise.casebase import CaseBase, exchange
        from casewise.casebase.database import refuse_to_overwrite

        o.spare(output, *data, families, costs, schema, *(experts or ()))
        if not force:
            refuse_to_overwrite(output)
        choices: dict[str, Any] = {
            "label": None if no_label else label or ...,
            "normal": [] if no_normal else normal or None,
            "ignore": ignore or (),
            "use": use or (),
            "categorical": categorical or (),
            "schema": schema,
            "families": families,
            "weights": weights,
            "experts": o.sheets(experts),
            "costs": costs,
            "false_alarms": false_alarms,
            "group_by": group_by,
            "time_by": time_by,
            "select": select,
            "baseline": baseline,
            "context": context,
        }
        usual = inspect.signature(CaseBase.build).parameters
        is_plain = all(choice == usual[name].default for name, choice in choices.items())
        if is_restored := is_plain and len(data) == 1 and exchange.is_export(data[0]):
            base = CaseBase.restore(data[0], output, force=force, note=note)
        else:
            note = note or f"From {', '.join(data)}"
            table = data.batches()
            base = CaseBase.build(table, path=output, force=force, note=note, **choices)
    screen.say(f"{'Restored' if is_restored else 'Built'} {output}")
    reports.base(base.info())


def info(
    base: o.Base,
    schema: Annotated[
        str | None,
        Option(metavar="FILE", help="Write its measures to a new file, to edit and build with."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Say what a case base holds, and what it set aside."""
    with screen.working():
        cases = o.opened(base)
        facts = cases.info()
    if schema is None:
        (screen.show_json if as_json else reports.base)(facts)
        return
    from casewise.tables.settings import write_settings

    if Path(schema).expanduser().exists():
        raise CasewiseError(f"{schema} exists already. Name a new file.")
    write_settings(cases.schema(), schema)
    screen.say(f"Wrote {schema}. Edit it, and pass it to `build --schema`.")


def export(
    base: o.Base,
    output: o.Output = None,
    history: Annotated[
        bool, Option("--history", help="Add each case's change, note, scope and expiry.")
    ] = False,
) -> None:
    """Write all the cases in use. An .xml file holds their weights too, and `build` restores it."""
    o.spare(output, base)
    with screen.working(output is not None):
        o.opened(base).export(output, history=history)
