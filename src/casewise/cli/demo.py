"""A tour of the whole cycle, on simulated Zeek logs."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from casewise.cli import reports, screen, serving
from casewise.cli.screen import heading, say
from casewise.errors import CasewiseError

if TYPE_CHECKING:
    from casewise.casebase import CaseBase

_SURPRISES = {"tunnel": 60, "backup": 40}
_LESSONS = 5


def demo(
    keep: Annotated[
        str | None, Option(metavar="FOLDER", help="Make this folder, and keep the files in it.")
    ] = None,
    serve: Annotated[bool, Option("--serve", help="Open the console on it instead.")] = False,
    port: serving.Port = 8750,
) -> None:
    """Build, detect, explain and correct, on simulated flows."""
    if keep is not None and Path(keep).exists():
        raise CasewiseError(f"{keep} exists already. Name a new folder.")
    with tempfile.TemporaryDirectory() if keep is None else nullcontext(keep) as name:
        (folder := Path(name)).mkdir(parents=True, exist_ok=True)
        if serve:
            _built(folder).close()
            serving.serve(str(folder / "office.cases"), port, str(folder / "tuesday.conn.log"))
            return
        _tour(folder)
    if keep is None:
        say("Next, see it in the console: casewise demo --serve")
        say("Or on your own traffic: casewise build conn.log --baseline -o site.cases")
    else:
        say(f"Next, try: casewise incidents {keep}/office.cases {keep}/tuesday.conn.log")


def _built(folder: Path) -> "CaseBase":
    with screen.working():
        from casewise.casebase import CaseBase
        from casewise.traffic import read, zeek
        from casewise.traffic.simulation import KNOWN_ATTACKS, OFFICE, simulate

        logs = [folder / "monday.conn.log", folder / "tuesday.conn.log"]
        for day, surprises in enumerate(({}, _SURPRISES)):
            logs[day].write_text(
                zeek.as_log(simulate(OFFICE | KNOWN_ATTACKS | surprises, day, day))
            )
        return CaseBase.build(read(logs[0]), path=folder / "office.cases", note="Simulated flows")


def _tour(folder: Path) -> None:
    heading("1. Build a case base from Monday's Zeek log. It is simulated: an invented office.")
    import polars as pl

    from casewise.traffic import read
    from casewise.traffic.simulation import KINDS

    with _built(folder) as base:
        tuesday = read(folder / "tuesday.conn.log")
        reports.base(base.info())
        heading(
            "2. Tuesday's log also holds a DNS tunnel and a new backup job. These hosts stand out."
        )
        with screen.working():
            before = base.detect(tuesday, all_columns=True)
            hosts = base.incidents(tuesday, budget=2)
        reports.incidents(hosts)

        is_backup = (pl.col("dst_port") == KINDS["backup"].port) & (pl.col("label") == "normal")
        really = pl.when(is_backup).then(pl.lit("backup job")).otherwise("label").alias("really")
        rows = dict(before.group_by(really).agg("row").rows())
        for title, kind in (
            ("3. Every alert comes with its evidence. Here is password guessing.", "guessing"),
            (
                "4. Monday had no tunnel, so no precedent fits. It is flagged all the same.",
                "tunnel",
            ),
        ):
            heading(title)
            with screen.working():
                found = base.explain(tuesday, rows[kind][-1], k=1)
            reports.explanation(found, 5)

        heading(f"5. Teach {_LESSONS} backup flows as normal, and {_LESSONS} flows as a tunnel.")
        for kind, label in (("backup job", "normal"), ("tunnel", "tunnel")):
            chosen = rows[kind][:: len(rows[kind]) // _LESSONS]
            with screen.working():
                taught = base.teach(before[chosen], label, f"A {kind}")
            reports.taught(taught)

        heading("6. The corrections carry over to look-alikes at once, with no retraining.")
        after = base.detect(tuesday)
    marks = {"alerts before": before["alert"], "alerts after": after["alert"]}
    for when, result in (("before", before), ("after", after)):
        marks[f"right verdicts {when}"] = result["verdict"] == tuesday["label"]
    counts = tuesday.select(really).with_columns(flows=1, **marks).group_by("really").sum()
    screen.table(counts.columns, counts.sort("flows", "really", descending=True).rows())
    say()
