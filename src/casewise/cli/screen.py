"""Text, tables and progress on the terminal. Users' text is never taken for markup or controls."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from casewise import progress
from casewise.errors import printable

if TYPE_CHECKING:
    from rich.console import Console

_UNBOUNDED = 100_000


def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNBOUNDED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def width() -> int:
    return _console().width


def say(text: str = "", style: str | None = None, stderr: bool = False) -> None:
    _console(stderr).print(printable(text), style=style)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()
) -> None:
    """Columns of numbers, and those in `right`, are aligned to the right."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Table
    from rich.text import Text

    body = list(rows)
    grid = Table(
        box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1), collapse_padding=True
    )
    for at, name in enumerate(header):
        is_figures = at in right or any(type(row[at]) in (int, float) for row in body)
        title = Text("\n".join(map(printable, name.split("\n"))))
        grid.add_column(title, justify="right" if is_figures else "left", overflow="fold")
    for row in body:
        grid.add_row(*(Text(printable(cell(value))) for value in row))
    _console().print(grid)


def show_json(value: Any) -> None:
    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(part) for key, part in item.items()}
        if isinstance(item, list | tuple):
            return list(map(plain, item))
        # JSON has no infinity and no NaN.
        return str(item) if isinstance(item, float) and item - item != 0 else item

    print(json.dumps(plain(value), indent=2, default=str))


@contextmanager
def working(wanted: bool = True) -> Iterator[None]:
    """On a terminal, show the current step, and say when kernels are being compiled."""
    if not wanted or not sys.stderr.isatty():
        yield
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    bar = Progress(*columns, console=_console(True), transient=True, redirect_stdout=False)
    with bar:
        from casewise.compiling import announcing

        task = bar.add_task("Starting")
        step, is_compiling = "Starting", False

        def show(new: str | None = None, compiling: bool | None = None) -> None:
            nonlocal step, is_compiling
            step, is_compiling = new or step, is_compiling if compiling is None else compiling
            text = step + " (compiling kernels, the first time only)" * is_compiling
            bar.update(task, description=printable(text))

        with progress.listening(show), announcing(lambda busy: show(None, busy)):
            yield
