"""The `casewise select` command."""

from typing import Annotated, Any

from typer import Option

from casewise.cli import options as o
from casewise.cli import screen
from casewise.errors import CasewiseError, counted, listed

_MOST_ROWS = 60


@o.reading
def select(
    data: o.Data,
    method: Annotated[
        str,
        Option(
            help="forward, backward, plus-minus, minus-plus, floating, grouped, "
            "genetic, exhaustive or gain-bayes."
        ),
    ] = "forward",
    evaluator: Annotated[
        str | None,
        Option(
            help="cases (the default), bayes, svm, nu-svm, weighted-svm, "
            "one-class-svm, ls-svm or reduced-svm."
        ),
    ] = None,
    kernel: Annotated[str | None, Option(help="For an SVM: rbf, linear, poly or sigmoid.")] = None,
    features: Annotated[
        int | None, Option(min=1, metavar="N", help="How many to keep; else it decides.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Keep it regardless. Repeatable.")
    ] = None,
    group: Annotated[
        list[str] | None, Option(metavar="COL,COL...", help="They go together. Repeatable.")
    ] = None,
    seconds: Annotated[float | None, Option(min=0, help="A time budget for each search.")] = None,
    rows: Annotated[
        int | None, Option(min=10, metavar="N", help="Search on this many distinct rows.")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Take no short cuts.")] = False,
    nested: Annotated[
        bool, Option(help="Whether to search five more times for an honest score.")
    ] = True,
    label: Annotated[str | None, Option(metavar="COL", help="The label column.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COL", help="No candidate. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COL", help="Its numbers are codes. Repeatable.")
    ] = None,
    families: o.Families = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw the path to .png, .svg or .pdf.")
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="OUT", help="Write the reduced table.")
    ] = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
) -> None:
    """Find the features that matter, with an honest score for them."""
    o.spare(output, *data, families)
    given = {"evaluator": evaluator, "kernel": kernel, "group": group, "seconds": seconds}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if method == "gain-bayes" and settings:
        raise CasewiseError(f"gain-bayes takes no {listed(f'--{name}' for name in settings)}.")
    if settings.pop("group", None):
        settings["groups"] = [names.split(",") for names in group or ()]
    with screen.working(), o.connected(cluster):
        from casewise.casebase.labels import Families
        from casewise.casebase.understanding import Recipe
        from casewise.evaluation import selecting
        from casewise.selection.nesting import selector_for
        from casewise.tables import figures, gather, write, writing

        if plot:
            figures.check_name(plot)
        if output:
            writing.writer_for(output)
        selector = selector_for(
            method, features, forced=keep or (), shortcuts=not exact, **settings
        )
        recipe = Recipe(
            label or ...,
            ignore=ignore or (),
            use=keep or (),
            categorical=categorical or (),
            families=Families.of(families),
        )
        with gather(data.batches()).locating() as table:
            findings, reduced = selecting.select(table, recipe, selector, rows, nested)
    (screen.show_json if as_json else _report)(findings)
    if output:
        write([reduced], output)
    if plot:
        figures.save(selecting.path_figure(findings), plot)


def _report(found: dict[str, Any]) -> None:
    chosen, folds = found["features"], found["chosen_in_folds"]
    screen.say(
        f"{len(chosen):,} of {counted(found['out_of'], 'feature')}: {', '.join(chosen)}", "bold"
    )
    if found["nested_score"] is not None:
        screen.say(
            f"Nested score {found['nested_score']:.4f}, beside "
            f"{found['all_features_score']:.4f} with all features."
        )
    screen.say(
        f"The search's own score, which flatters, is {found['search_score']:.4f} on "
        f"{counted(found['rows'], 'distinct row')}."
    )
    screen.heading("The search's path")
    rows = [
        (
            step["size"],
            step["score"],
            *(
                ", ".join(names) if len(names) <= 6 else counted(len(names), "feature")
                for names in (step["added"], step["removed"])
            ),
        )
        for step in found["path"][-_MOST_ROWS:]
    ]
    screen.table(["features", "score", "added", "removed"], rows)
    if folds:
        screen.heading(f"How often each was chosen, in {counted(found['folds'], 'fold')}")
        names = sorted(
            {*chosen, *folds}, key=lambda name: (-folds.get(name, 0), name not in chosen, name)
        )
        screen.table(
            ["feature", "folds", "chosen"],
            [(n, folds.get(n, 0), n in chosen) for n in names[:_MOST_ROWS]],
        )
