"""Plots into files."""

from pathlib import Path
from typing import TYPE_CHECKING

from casewise.errors import CasewiseError
from casewise.tables.writing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_name(path: str | Path) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CasewiseError(f"Cannot tell the format of {path}. End it in .png, .svg or .pdf.")


def save(figure: "Figure", path: str | Path) -> None:
    check_name(path)
    with replacing(path) as draft:
        figure.savefig(draft)
