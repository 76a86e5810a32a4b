"""The `casewise` command. Commands import what they need as they run, so `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from casewise.cli import changing, demo, judging, making, weighing
from casewise.errors import CasewiseError, printable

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
    *(demo.demo, making.build, judging.detect, judging.explain, judging.evaluate),
    *(changing.teach, making.info, changing.log, changing.undo, making.export),
):
    app.command()(command)
app.add_typer(weighing.app, name="weights")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="casewise")
    except CasewiseError as error:
        sys.exit(f"Error: {printable(error)}")
    except MemoryError:
        sys.exit("Error: There is not enough memory for this. Try fewer rows or columns.")
    except OSError as error:
        sys.exit(f"Error: {printable(error.strerror or error)}.")
