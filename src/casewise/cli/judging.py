"""Commands that judge records, and change nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from casewise.cli import options as o
from casewise.cli import reports, screen
from casewise.errors import CasewiseError, counted

if TYPE_CHECKING:
    import polars as pl

_FEATURES_SHOWN = 15


@o.reading
def detect(
    base: o.Base,
    data: o.Data,
    output: o.Output = None,
    alerts: Annotated[bool, Option("--alerts", help="Write only the records that alert.")] = False,
    all_columns: Annotated[
        bool, Option("--all-columns", help="Carry every column, so the output can be taught.")
    ] = False,
    eve: Annotated[bool, Option("--eve", help="Write the alerts as EVE JSON.")] = False,
    follow: Annotated[bool, Option("--follow", help="Keep reading as the log grows.")] = False,
    cluster: o.Cluster = None,
) -> None:
    """Give each record a verdict, its precedent and its reasons."""
    o.spare(output, base, *data)
    output = None if output == "-" else output
    if follow:
        if len(data) > 1 or cluster:
            raise CasewiseError("--follow takes one log, on one machine.")
        o.opened(base).follow(
            data[0], output, alerts=alerts, all_columns=all_columns, eve=eve, options=data.options
        )
        return
    totals: Counter[str] = Counter()
    cases = o.opened(base)
    with screen.working(output is not None), o.connected(cluster) as workers:
        from casewise.casebase.following import Style
        from casewise.compiling import ahead
        from casewise.tables import write
        from casewise.traffic.eve import write_events

        def here() -> "Iterator[pl.DataFrame]":
            stream = cases.stream(all_columns=all_columns)
            for result in stream.judge_batches(ahead(data.batches())):
                yield result.table(all_columns=True) if eve else stream.table(result)

        def frames() -> "Iterator[pl.DataFrame]":
            whole = all_columns or eve
            for frame in (
                workers.detect(cases, data, all_columns=whole, options=data.options)
                if workers
                else here()
            ):
                totals.update({n: int(frame[n].sum()) for n in ("alert", "novel") if n in frame})
                totals["records"] += frame.height
                yield Style(alerts).chosen(frame)

        write(ahead(frames()), output, write_events if eve else None)
    if output:
        alerted = f"{counted(totals['alert'], 'alert')}, " * ("alert" in totals)
        records = counted(totals["records"], "record")
        screen.say(f"Wrote {output}: {records}, {alerted}{totals['novel']:,} novel.")


@o.reading
def explain(
    base: o.Base,
    data: o.Data,
    row: Annotated[int, Option(min=0, metavar="N", help="The record, counted from 0.")] = 0,
    k: Annotated[int, Option("-k", min=1, max=100, help="How many precedents to show.")] = 2,
    every_feature: Annotated[bool, Option("--all", help="Show every feature.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show one record beside its precedents and its best rival."""
    with screen.working():
        found = o.opened(base).explain(data.batches(), row, k)
    if as_json:
        screen.show_json(asdict(found))
    else:
        reports.explanation(found, None if every_feature else _FEATURES_SHOWN)


@o.reading
def evaluate(
    base: o.Base,
    data: o.Data,
    families: o.Families = None,
    label: Annotated[
        str | None, Option(metavar="COL", help="The column of true labels, if not the base's.")
    ] = None,
    costs: o.Costs = None,
    compare: Annotated[
        bool, Option("--compare", help="Also try every weighting, and the usual baselines.")
    ] = False,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Also write the figures and plots to a page.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Measure a case base on labelled records."""
    o.spare(report, base, *data, families, costs)
    with screen.working():
        from casewise import evaluation
        from casewise.tables import gather

        cases, batches = o.opened(base), data.batches()
        whole = gather(cases.stream().with_context(batches)) if compare else None
        records = (batch for batch in ([whole] if whole else batches))
        figures = evaluation.evaluate(cases, records, families, label=label, costs=costs)
        if whole:
            from casewise.evaluation import comparison

            rows = comparison.compare(cases, whole.frame, families, label=label, costs=costs)
            figures["comparison"] = rows.to_dicts()
        if report:
            from casewise.evaluation.report import write_report

            write_report(
                cases,
                figures,
                f"{Path(base).name} on {', '.join(Path(n).name for n in data)}",
                report,
            )
    if as_json:
        screen.show_json(figures)
        return
    reports.evaluation(figures)
    if whole:
        screen.heading("Other methods, trained on the same cases")
        rows = rows.drop(column.name for column in rows if column.is_null().all())
        screen.table([name.replace("_", " ") for name in rows.columns], rows.rows())
