"""A tour of the whole cycle, on simulated flows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from casewise.cli import reports, screen
from casewise.cli.screen import heading, say
from casewise.errors import CasewiseError

if TYPE_CHECKING:
    import polars as pl

_SURPRISES = {"tunnel": 40, "backup": 30}


def demo(
    keep: Annotated[
        str | None, Option(metavar="FOLDER", help="Make this folder, and keep the files in it.")
    ] = None,
) -> None:
    """Build, detect, explain and correct, on simulated flows."""
    if keep and Path(keep).exists():
        raise CasewiseError(f"{keep} exists already. Name a new folder.")
    heading("1. Build a case base from Monday's flows. They are simulated: an invented office.")
    with screen.working():
        from casewise.casebase import CaseBase
        from casewise.tables import write
        from casewise.traffic.simulation import KINDS, KNOWN_ATTACKS, OFFICE, simulate

        monday = simulate(OFFICE | KNOWN_ATTACKS)
        tuesday = simulate(OFFICE | KNOWN_ATTACKS | _SURPRISES, seed=1, day=1)
        base = CaseBase.build(monday, false_alarms=0.001, note="Simulated flows")
    reports.base(base.info())

    heading("2. Detect on Tuesday's, which also hold a DNS tunnel and a new backup job.")
    is_backup = tuesday["dst_port"] == KINDS["backup"].port
    is_backup &= tuesday["label"] == "normal"
    kind = (
        tuesday["label"]
        .clone()
        .scatter(is_backup.arg_true(), "backup job (normal)")
        .alias("really")
    )
    with screen.working():
        before = base.detect(tuesday)
    _tally(kind, {"alerts": before["alert"], "novel": before["novel"]})

    for title, name in (
        ("3. Every alert comes with its evidence. Here is password guessing.", "guessing"),
        ("4. Monday had no tunnel, so no precedent fits. It is flagged all the same.", "tunnel"),
    ):
        heading(title)
        with screen.working():
            found = base.explain(tuesday, (kind == name).arg_true()[0], k=1)
        reports.explanation(found, 5)

    heading("5. The backup job is harmless. Teach three of its flows, and three of the tunnel's.")
    for rows, label, note in (
        (is_backup, "normal", "Nightly backup"),
        (kind == "tunnel", "tunnel", "DNS"),
    ):
        with screen.working():
            taught = base.teach(tuesday.filter(rows).head(3), label, note)
        reports.taught(taught)

    heading("6. The corrections carry over to look-alikes at once, with no retraining.")
    after = base.detect(tuesday)
    right = [found["verdict"] == tuesday["label"] for found in (before, after)]
    columns = [before["alert"], after["alert"], *right]
    names = ["alerts before", "alerts after", "right verdicts before", "right verdicts after"]
    _tally(kind, dict(zip(names, columns, strict=True)))
    say()
    if keep:
        Path(keep).mkdir(parents=True)
        base.save(Path(keep, "office.cases"))
        write([monday], Path(keep, "monday.csv"))
        write([tuesday], Path(keep, "tuesday.csv"))
        say(f"Next, try: casewise evaluate {keep}/office.cases {keep}/tuesday.csv")
    else:
        say("Next, on your own data: casewise build flows.csv -o site.cases")


def _tally(kind: "pl.Series", marks: "dict[str, pl.Series]") -> None:
    counts = kind.to_frame().with_columns(flows=1, **marks).group_by("really").sum()
    screen.table(counts.columns, counts.sort("flows", "really", descending=True).rows())
