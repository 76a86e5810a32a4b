"""A tour of the whole cycle, on simulated Zeek logs."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from casewise.cli import reports, screen
from casewise.cli.screen import heading, say
from casewise.errors import CasewiseError

_SURPRISES = {"tunnel": 60, "backup": 40}
_LESSONS = 5


def demo(
    keep: Annotated[
        str | None, Option(metavar="FOLDER", help="Make this folder, and keep the files in it.")
    ] = None,
) -> None:
    """Build, detect, explain and correct, on simulated flows."""
    if keep is None:
        with tempfile.TemporaryDirectory() as folder:
            _tour(Path(folder))
        say("Next, on your own traffic: casewise build conn.log --baseline -o site.cases")
    elif Path(keep).exists():
        raise CasewiseError(f"{keep} exists already. Name a new folder.")
    else:
        Path(keep).mkdir(parents=True)
        _tour(Path(keep))
        say(f"Next, try: casewise incidents {keep}/office.cases {keep}/tuesday.conn.log")


def _tour(folder: Path) -> None:
    heading("1. Build a case base from Monday's Zeek log. It is simulated: an invented office.")
    with screen.working():
        import polars as pl

        from casewise.casebase import CaseBase
        from casewise.traffic import read, zeek
        from casewise.traffic.simulation import KINDS, KNOWN_ATTACKS, OFFICE, simulate

        logs = [folder / "monday.conn.log", folder / "tuesday.conn.log"]
        for day, surprises in enumerate(({}, _SURPRISES)):
            logs[day].write_text(
                zeek.as_log(simulate(OFFICE | KNOWN_ATTACKS | surprises, day, day))
            )
        monday, tuesday = map(read, logs)
        base = CaseBase.build(monday, path=folder / "office.cases", note="Simulated flows")
    with base:
        reports.base(base.info())
        heading(
            "2. Tuesday's log also holds a DNS tunnel and a new backup job. These hosts stand out."
        )
        with screen.working():
            before, hosts = (
                base.detect(tuesday, all_columns=True),
                base.incidents(tuesday, budget=2),
            )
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
