"""Arguments that several commands share, and what they become."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option

from casewise.errors import CasewiseError, needing, quoted

if TYPE_CHECKING:
    from collections.abc import Iterator

    from casewise.casebase import CaseBase
    from casewise.cluster import Cluster as Workers
    from casewise.tables import Batch, ReadOptions

Base = Annotated[str, Argument(metavar="BASE", help="A case base.")]
Output = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A .csv, .tsv, .parquet, .jsonl or .xlsx file. Without it, CSV on standard output.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Note = Annotated[str | None, Option(help="Why, for the log.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")]
Families = Annotated[
    str | None,
    Option(metavar="FILE", help="Two columns: a label or a pattern, and its family."),
]
Costs = Annotated[
    str | None,
    Option(metavar="FILE", help="A cost matrix: true labels down, verdicts across."),
]
Experts = Annotated[
    list[str] | None,
    Option(metavar="FILE[=AUTHORITY]", help="A filled-in questionnaire. Repeatable."),
]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help='Spread the work over a Dask cluster, or "local".')
]
Encoding = Annotated[str | None, Option(help="A text encoding other than Unicode, like gb18030.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help='The decimal mark: "." or ",".')]
_READING = {
    "encoding": Encoding,
    "header": Annotated[bool | None, Option(help="Whether the first row names the columns.")],
    "decimal": Decimal,
    "sheet": Annotated[str | None, Option(help="The sheet of a workbook.")],
}


class Files(list[str]):
    """DATA, and how to read it."""

    options: "ReadOptions"

    def batches(self) -> "Iterator[Batch]":
        from casewise.traffic import scan

        return scan(self, self.options)


Data = Annotated[Files, Argument(metavar="DATA...", help='Tables, or "-" for standard input.')]


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `data` the options that say how to read it."""

    @wraps(command)
    def run(data: list[str], **given: Any) -> None:
        from casewise.tables import ReadOptions

        files = Files(data)
        files.options = ReadOptions(**{name: given.pop(name) for name in _READING})
        command(data=files, **given)

    own = signature(command).parameters
    kinds = {name: each.annotation for name, each in own.items()} | _READING
    run.__annotations__ = kinds = kinds | {"data": Annotated[list[str], *get_args(Data)[1:]]}
    run.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(
                n,
                Parameter.KEYWORD_ONLY,
                default=own[n].default if n in own else None,
                annotation=k,
            )
            for n, k in kinds.items()
        ]
    )
    return run


def opened(path: str) -> "CaseBase":
    from casewise.casebase import CaseBase

    return CaseBase.open(path)


def connected(address: str | None) -> "AbstractContextManager[Workers | None]":
    if address is None:
        return nullcontext()
    with needing("cluster"):
        from casewise.cluster import connect
    return connect(address)


def spare(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over a file that the command reads."""
    target = Path(output or "").expanduser()
    for path in (Path(name).expanduser() for name in inputs if name):
        if target.is_file() and path.exists() and target.samefile(path):
            raise CasewiseError(f"{output} is one of the inputs. Write to another file.")


def pairs(settings: list[str] | None, are_values: bool = False) -> dict[str, str]:
    """A value may hold "=", and a weight may not."""
    found: dict[str, str] = {}
    for setting in settings or ():
        name, _, value = setting.partition("=") if are_values else setting.rpartition("=")
        name = name if "=" in setting else ""
        if not name or name in found:
            problem = "is given twice" if name else "is not of the form FEATURE=VALUE"
            raise CasewiseError(f"{quoted(name or setting)} {problem}.")
        found[name] = value
    return found


def sheets(experts: list[str] | None) -> dict[str, float | None] | None:
    from casewise.casebase.pins import number

    found: dict[str, float | None] = {}
    for given in experts or ():
        path, _, authority = given.rpartition("=")
        if path and not Path(given).exists():
            found[path] = number(path, authority)
        else:
            found[given] = None
    return found or None
