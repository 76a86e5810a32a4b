"""The `casewise weights` commands."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from casewise.cli import options as o
from casewise.cli import screen
from casewise.errors import CasewiseError, counted, quoted

if TYPE_CHECKING:
    from casewise.casebase.weighing import Reweighed, Weighing

app = Typer(no_args_is_help=True, help="Show, set and learn the weights.")

Label = Annotated[str | None, Option(help="This label's weights, not the global ones.")]
Case = Annotated[int | None, Option(metavar="ID", help="This case's weights.")]
Shares = Annotated[
    list[str] | None,
    Argument(metavar="[FEATURE=W]...", help="A share such as 0.2 or 20%, or a factor such as 2x."),
]
Name = Annotated[str, Argument(metavar="NAME", help="An entry of the weight library.")]

_MOST_ROWS = 60


def _report(result: "Reweighed", unkept: str = "") -> None:
    if result.before is not None and result.after is not None:
        change = f"{100 * (result.after - result.before):+.2f} points"
        screen.say(
            f"Held-out accuracy: {result.before:.4f} before, {result.after:.4f} after ({change})."
        )
    screen.say(unkept if result.change is None else f"Saved as change {result.change}.")


def _disputes(weights: "Weighing") -> None:
    found = weights.disputes()
    screen.heading(f"The experts dispute {counted(found.height, 'score')}")
    if found.height:
        found = found.drop(column.name for column in found if column.is_null().all())
        screen.table(found.columns, found.head(_MOST_ROWS).rows())
        screen.say("`weights questionnaire --next-round` writes a sheet to settle them.")


@app.command()
def show(
    base: o.Base,
    label: Label = None,
    case: Case = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw labels by features to .png, .svg or .pdf.")
    ] = None,
    disputes: Annotated[bool, Option("--disputes", help="Show where experts disagree.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show the weights as a table, as JSON or as a heat map."""
    weights = o.opened(base).weights
    is_overview = label is None and case is None
    if plot:
        weights.plot(plot)
        screen.say(f"Wrote {plot}")
    elif as_json:
        found = weights.disputes() if disputes else weights.table(label, case)
        screen.show_json(weights.describe() if is_overview and not disputes else found.to_dicts())
    elif disputes:
        _disputes(weights)
    else:
        frame, labels = weights.table(label, case), weights.describe()["labels"]
        header, rows = frame.columns, [list(row) for row in frame.head(_MOST_ROWS).rows()]
        if is_overview:
            header[-1], overall = "global", weights.of()
            room = max(0, (min(screen.width(), 130) - 30) // 11 - len(header))
            for name in [name for name in labels if labels[name] != overall][:room]:
                header.append(name)
                for row in rows:
                    row.append(labels[name][row[0]])
        screen.table(header, rows)
        if frame.height > _MOST_ROWS:
            screen.say(f"and {frame.height - _MOST_ROWS:,} lighter features, which --json lists.")


@app.command("set")
def set_weights(
    base: o.Base,
    shares: Shares = None,
    label: Label = None,
    case: Case = None,
    clear: Annotated[bool, Option("--clear", help="Hand them all back to learning.")] = False,
    note: o.Note = None,
    dry_run: o.DryRun = False,
) -> None:
    """Fix weights by hand. FEATURE=auto hands one back to learning."""
    if bool(shares) == clear:
        raise CasewiseError("Give weights such as duration=0.2, or pass --clear.")
    given = {name: None if value == "auto" else value for name, value in o.pairs(shares).items()}
    with screen.working():
        result = o.opened(base).weights.set(given or None, label, case, note, dry_run=dry_run)
    _report(result, "Nothing was changed.")


@app.command()
def learn(
    base: o.Base,
    method: Annotated[
        str | None, Option(help="As for `build --weights`. By default, the one in use.")
    ] = None,
    experts: o.Experts = None,
    corrections: Annotated[
        bool, Option("--corrections", help="Pull and push from the newly taught cases alone.")
    ] = False,
    seed: Annotated[int, Option(min=0, help="For the genetic search.")] = 0,
    force: Annotated[bool, Option("--force", help="Keep them however they validate.")] = False,
    note: o.Note = None,
    cluster: o.Cluster = None,
) -> None:
    """Learn again, and keep the result if it validates better."""
    with screen.working(), o.connected(cluster):
        weights = o.opened(base).weights
        result = weights.learn(
            method, o.sheets(experts), note, corrections=corrections, seed=seed, force=force
        )
    _report(
        result, "That is no better, so the weights stay as they were. --force keeps the new ones."
    )
    if experts and result.change:
        _disputes(weights)


@app.command()
def questionnaire(
    base: o.Base,
    output: o.Output = None,
    case: Annotated[
        list[int] | None, Option(metavar="ID", help="A case to score, not labels. Repeatable.")
    ] = None,
    next_round: Annotated[
        bool, Option("--next-round", help="The last scores, with the disputed ones marked.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Replace OUT if it exists.")] = False,
) -> None:
    """Write a sheet for experts to score features from 0 to 10."""
    o.spare(output, base)
    sheet = o.opened(base).weights.questionnaire(
        output or "-", case or (), next_round=next_round, force=force
    )
    if output:
        screen.say(
            f"Wrote {output}: {counted(sheet.height, 'row')}. Score from 0 to 10, or leave blank."
        )


@app.command()
def time(
    base: o.Base,
    sensitivity: Annotated[
        list[str] | None, Argument(metavar="[FEATURE=T]...", help="From 0 to 1. None turns it off.")
    ] = None,
    date: Annotated[str | None, Option(metavar="COL", help="The column that dates cases.")] = None,
    rate: Annotated[float, Option(help="η: how much a year counts.")] = 1.0,
    note: o.Note = None,
) -> None:
    """Let some features weigh more the older a case is."""
    with screen.working():
        result = o.opened(base).weights.set_time(o.pairs(sensitivity), date, rate, note)
    _report(result)


@app.command()
def suggest(
    base: o.Base,
    shares: Shares = None,
    self_correct: Annotated[
        bool, Option("--self-correct", help="Mend the places where the best entry differs.")
    ] = False,
    tolerance: Annotated[float, Option(min=0, help="How far apart weights still agree.")] = 0.01,
    as_json: o.Json = False,
) -> None:
    """Find a whole weight vector in the library from a few weights."""
    library = o.opened(base).weights.library
    found = library.suggest(o.pairs(shares), self_correct=self_correct, tolerance=tolerance)
    if as_json:
        screen.show_json(asdict(found))
        return
    entry = found.entry
    screen.say(
        f"{quoted(entry.name)}, similarity {found.similarity:.4f}. {entry.note or ''}", "bold"
    )
    for feature, group in found.groups.items():
        agreeing = ", ".join(group) or "no entry"
        screen.say(
            f"{quoted(found.retrieved.name)} differs on {feature}, where {agreeing} would agree."
        )
    heaviest = sorted(entry.weights.items(), key=lambda pair: -pair[1])
    screen.table(["feature", "weight"], heaviest[:_MOST_ROWS])


@app.command()
def save(
    base: o.Base,
    name: Name,
    shares: Shares = None,
    start: Annotated[
        str | None, Option("--from", metavar="NAME", help="Start from this entry.")
    ] = None,
    label: Label = None,
    case: Case = None,
    note: o.Note = None,
) -> None:
    """Keep the weights in force, with any edits, in the library."""
    library = o.opened(base).weights.library
    entry = library.save(name, o.pairs(shares), note, start=start, label=label, case=case)
    screen.say(f"Saved {quoted(entry.name)}.")


@app.command()
def apply(
    base: o.Base, name: Name, label: Label = None, case: Case = None, note: o.Note = None
) -> None:
    """Set the weights of a library entry."""
    with screen.working():
        result = o.opened(base).weights.apply(name, label, case, note)
    _report(result)


@app.command()
def library(
    base: o.Base,
    export: Annotated[str | None, Option(metavar="FILE", help="Write the entries.")] = None,
    source: Annotated[
        str | None, Option("--import", metavar="FILE", help="Add exported entries.")
    ] = None,
) -> None:
    """List, export or import the library's entries."""
    o.spare(export, base)
    shelf = o.opened(base).weights.library
    if source:
        screen.say(f"Added {len(shelf.load(source)):,} from {source}.")
    if export:
        shelf.export(export)
    rows = [
        (
            entry.name,
            ", ".join(sorted(entry.weights, key=lambda f: -entry.weights[f])[:3]),
            entry.note,
        )
        for entry in shelf.entries()
    ]
    screen.table(["name", "heaviest", "note"], rows)
