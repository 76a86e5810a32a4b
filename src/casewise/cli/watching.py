"""Commands for network traffic."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from casewise.cli import options as o
from casewise.cli import screen
from casewise.errors import CasewiseError, counted

rules = Typer(no_args_is_help=True, help="Import and list Snort and Suricata rules.")


@o.reading
def incidents(
    base: o.Base,
    data: o.Data,
    budget: Annotated[
        int, Option(min=0, metavar="N", help="Novel hosts to show for each day.")
    ] = 5,
    everything: Annotated[bool, Option("--all", help="Show every host that alerted.")] = False,
    ranking: Annotated[str, Option(help='Rank novel hosts by "alerts" or by "cells".')] = "alerts",
    output: Annotated[
        str | None, Option("--output", "-o", metavar="OUT", help="Write a table.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Rank the hosts that are worth a look: known attacks, then novel hosts."""
    o.spare(output, base, *data)
    with screen.working():
        from casewise.casebase.incidents import incidents as rank
        from casewise.tables import write

        results = o.opened(base).stream().judge_batches(data.batches())
        hosts = rank(results, None if everything else budget, ranking)
    shown = hosts.filter("shown").drop("shown")
    if output:
        write([shown], output)
    if as_json:
        screen.show_json(shown.to_dicts())
    elif output != "-":
        from casewise.cli.reports import incidents as report

        report(hosts)


@o.reading
def flows(
    data: o.Data,
    output: o.Output = None,
    with_context: Annotated[bool, Option("--context", help="Add the context features.")] = False,
) -> None:
    """Convert flow logs and captures to the one flow schema."""
    o.spare(output, *data)
    with screen.working(output is not None):
        from casewise.tables import write
        from casewise.traffic.reading import as_flows

        write(as_flows(data.batches(), with_context), output)


@o.reading
def recalibrate(
    base: o.Base,
    data: o.Data,
    note: o.Note = None,
) -> None:
    """Set the threshold anew on recent, harmless records."""
    with screen.working():
        result = o.opened(base).recalibrate(data.batches(), note)
    screen.say(
        f"Change {result.change}: of {counted(result.rows, 'record')} that look normal, "
        f"{result.before:.2%} alerted, and now {result.after:.2%} do."
    )


@rules.command("import")
def import_rules(
    base: Annotated[
        str, Argument(metavar="BASE", help="A case base. It is made if it is not there.")
    ],
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Rules, variables, classification.config.")
    ],
    variables: Annotated[
        list[str] | None,
        Option("--var", metavar="NAME=VALUE", help="Such as HOME_NET=10.0.0.0/8. Repeatable."),
    ] = None,
    note: o.Note = None,
) -> None:
    """Import Snort 2, Snort 3 or Suricata rules."""
    with screen.working():
        from casewise.casebase import CaseBase

        if Path(base).expanduser().exists():
            counts = o.opened(base).rules.load(files, o.pairs(variables), note)
        else:
            cases = CaseBase.for_rules()
            counts = cases.rules.load(files, o.pairs(variables), note)
            cases.save(base)
    screen.say(f"Imported {counted(sum(counts.values()), 'rule')}.")
    screen.table(["kind", "rules"], counts.items())
    screen.say(
        "Only active rules fire. The others describe the flows that Suricata labels with their sid."
    )


@rules.command("show")
def show_rules(
    base: o.Base,
    sid: Annotated[
        int | None, Argument(metavar="[SID]", help="One rule; else all active ones.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List the active rules, or show any one."""
    chosen = [
        r
        for r in o.opened(base).rules.all()
        if (r.kind == "active" if sid is None else r.sid == sid)
    ]
    if sid is not None and not chosen:
        raise CasewiseError(f"There is no rule {sid}.")
    if as_json:
        screen.show_json(list(map(asdict, chosen)))
        return
    rows = [(str(r.sid), r.kind, r.label or "(notice)", r.message) for r in chosen]
    screen.table(["sid", "kind", "class", "message"], rows)
    if sid is not None:
        screen.say(chosen[0].text)
