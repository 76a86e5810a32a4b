"""Commands that search by example, and reuse what they find."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from casewise.cli import options as o
from casewise.cli import reports, screen

if TYPE_CHECKING:
    import polars as pl

Query = Annotated[
    list[str] | None, Argument(metavar="FEATURE=VALUE...", help="Features left out do not count.")
]
Count = Annotated[int, Option("-k", min=1, metavar="N", help="How many cases.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="EXPR", help='Such as "price < 5000 and fuel = gas". Repeatable.'),
]
Weights = Annotated[
    list[str] | None,
    Option("--weight", metavar="FEATURE=W", help="Multiply its weight by W. Repeatable."),
]
Floor = Annotated[float, Option(metavar="SIMILARITY", help="Leave out cases less similar.")]


def _joined(filters: list[str] | None) -> str:
    return " and ".join(f"({each})" for each in filters or () if each.strip())


def find(
    base: o.Base,
    query: Query = None,
    k: Count = 5,
    where: Where = None,
    weights: Weights = None,
    floor: Floor = 0.0,
    diverse: Annotated[bool, Option("--diverse", help="Prefer cases unlike each other.")] = False,
    as_json: o.Json = False,
) -> None:
    """Find the cases most like an example."""
    with screen.working():
        found = o.opened(base).find(
            o.pairs(query, True),
            k,
            where=_joined(where),
            weights=o.pairs(weights),
            floor=floor,
            diverse=diverse,
        )
    if as_json:
        screen.show_json(found.to_dicts())
    else:
        _show(found)


def _show(found: "pl.DataFrame") -> None:
    """Each cell of the query's features has its own similarity beside it."""
    if found.is_empty():
        screen.say("No case passes the filter and the least similarity.")
        return
    rows = []
    for case in found.to_dicts():
        alike = case.pop("similarities", {})
        cells = {name: reports.value(cell) for name, cell in case.items()}
        cells |= {name: f"{case[name]:.4f}" for name in ("similarity", "share") if name in case}
        rows.append(cells | {n: f"{cells[n]} ({s:.2f})" for n, s in alike.items() if n in cells})
    names = list(rows[0])
    across = sum(max(len(name), *(len(row[name]) for row in rows)) + 2 for name in names)
    if across <= min(screen.width(), 220) or len(rows) > 12:
        screen.table(names, [list(row.values()) for row in rows])
    else:
        header = ["case", *(row["case_id"] for row in rows)]
        screen.table(header, [[name, *(row[name] for row in rows)] for name in names[1:]])


def solve(
    base: o.Base,
    wanted: Annotated[
        list[str],
        Option(
            "--for",
            metavar="COL[=HOW]",
            help='A column to work out, by vote, mean, or "per FEATURE". Repeatable.',
        ),
    ],
    query: Query = None,
    k: Count = 9,
    where: Where = None,
    weights: Weights = None,
    floor: Floor = 0.0,
    as_json: o.Json = False,
) -> None:
    """Work out some columns of a new case from its precedents'."""
    columns = {name: how or None for name, _, how in (each.partition("=") for each in wanted)}
    with screen.working():
        found = o.opened(base).solve(
            o.pairs(query, True),
            columns,
            k,
            where=_joined(where),
            weights=o.pairs(weights),
            floor=floor,
        )
    if as_json:
        screen.show_json(vars(found) | {"precedents": found.precedents.to_dicts()})
        return
    for name, value in found.values.items():
        if name in found.support:
            screen.say(f"{name}: {value}, with {found.support[name]:.0%} of the vote", "bold")
        else:
            low, high = found.intervals[name]
            screen.say(f"{name}: {value:.6g}; the precedents give {low:.6g} to {high:.6g}", "bold")
    screen.say()
    _show(found.precedents)
