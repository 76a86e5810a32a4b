"""Commands that judge records, and change nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from casewise.cli import options as o
from casewise.cli import reports, screen
from casewise.errors import CasewiseError, counted

if TYPE_CHECKING:
    import polars as pl

_FEATURES_SHOWN = 15


def detect(
    base: o.Base,
    data: o.Data,
    output: o.Output = None,
    alerts: Annotated[bool, Option("--alerts", help="Write only the records that alert.")] = False,
    all_columns: Annotated[
        bool, Option("--all-columns", help="Carry every column, so the output can be taught.")
    ] = False,
    encoding: o.Encoding = None,
    header: o.Header = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
) -> None:
    """Give each record a verdict, its precedent and its reasons."""
    o.spare(output, base, *data)
    totals: Counter[str] = Counter()

    def counting(frames: "Iterator[pl.DataFrame]") -> "Iterator[pl.DataFrame]":
        for frame in frames:
            if alerts and "alert" not in frame:
                raise CasewiseError(f"{base} has no normal label, so nothing alerts.")
            totals["record"] += frame.height
            totals.update({n: int(frame[n].sum()) for n in ("alert", "novel") if n in frame})
            yield frame.filter("alert") if alerts else frame

    with screen.working(output is not None):
        from casewise.tables import write

        batches = o.batches(data, encoding, header, decimal, sheet)
        write(counting(o.opened(base).detect_batches(batches, all_columns=all_columns)), output)
    if output not in (None, "-"):
        alerted = f"{counted(totals['alert'], 'alert')}, " * ("alert" in totals)
        screen.say(
            f"Wrote {output}: {counted(totals['record'], 'record')}, "
            f"{alerted}{totals['novel']:,} novel."
        )


def explain(
    base: o.Base,
    data: o.Data,
    row: Annotated[int, Option(min=0, metavar="N", help="The record, counted from 0.")] = 0,
    k: Annotated[int, Option("-k", min=1, max=100, help="How many precedents to show.")] = 2,
    every_feature: Annotated[bool, Option("--all", help="Show every feature.")] = False,
    as_json: o.Json = False,
    encoding: o.Encoding = None,
    header: o.Header = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
) -> None:
    """Show one record beside its precedents and its best rival."""
    with screen.working():
        from casewise.tables.reading import picked

        cases = o.opened(base)
        batch = picked(o.batches(data, encoding, header, decimal, sheet), [row])
        with batch.with_zeros(cases.state.schema.names).locating() as record:
            found = cases.explain(record, k=k)
    found = replace(found, result=found.result | {"row": row})
    if as_json:
        screen.show_json(asdict(found))
    else:
        reports.explanation(found, None if every_feature else _FEATURES_SHOWN)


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
    as_json: o.Json = False,
    encoding: o.Encoding = None,
    header: o.Header = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
) -> None:
    """Measure a case base on labelled records."""
    with screen.working():
        from casewise.evaluation import evaluate_batches
        from casewise.tables import gather

        cases, batches = o.opened(base), o.batches(data, encoding, header, decimal, sheet)
        whole = gather(batches).with_zeros(cases.state.schema.names) if compare else None
        figures = evaluate_batches(cases, [whole] if whole else batches, families, label, costs)
        if whole:
            from casewise.evaluation import comparison

            rows = comparison.compare(cases, whole.frame, families, label=label, costs=costs)
            figures["comparison"] = rows.to_dicts()
    if as_json:
        screen.show_json(figures)
        return
    reports.evaluation(figures)
    if whole:
        screen.heading("Other methods, trained on the same cases")
        rows = rows.drop(column.name for column in rows if column.is_null().all())
        screen.table([name.replace("_", " ") for name in rows.columns], rows.rows())
