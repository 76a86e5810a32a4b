"""The `casewise` command. Commands import what they need as they run, so `--help` is quick."""

import io
import sys
import warnings
from typing import Annotated

import typer

from casewise.cli import (
    changing,
    demo,
    finding,
    judging,
    making,
    selecting,
    serving,
    upkeep,
    watching,
    weighing,
)
from casewise.errors import CasewiseError, printable
from casewise.progress import Notice

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"casewise {version('casewise')}")
        raise typer.Exit


@app.callback()
def _casewise(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Detect by precedent: verdicts with the past cases and features behind them."""


for command in (
    *(demo.demo, making.build, watching.incidents),
    *(judging.detect, judging.explain, judging.evaluate),
    *(changing.teach, making.info, changing.log, changing.undo, making.export),
    serving.serve,
    *(finding.find, finding.solve),
    *(upkeep.add, upkeep.edit, upkeep.retire, upkeep.prune, upkeep.cap, upkeep.purge),
    *(selecting.select, watching.flows, watching.recalibrate),
):
    app.command()(command)
app.add_typer(weighing.app, name="weights")
app.add_typer(watching.rules, name="rules")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda text, *_, **__: print(f"Note: {printable(text)}", file=sys.stderr)
    warnings.simplefilter("always", Notice)
    try:
        app(prog_name="casewise")
    except CasewiseError as error:
        sys.exit(f"Error: {printable(error)}")
    except MemoryError:
        sys.exit("Error: There is not enough memory for this. Try fewer rows or columns.")
    except OSError as error:
        sys.exit(f"Error: {printable(error.strerror or error)}.")
