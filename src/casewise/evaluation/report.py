"""An evaluation as plots, which the console shows and `evaluate --report` puts on one page."""

import base64
import io
import os
import warnings
from html import escape
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from casewise.casebase import CaseBase
from casewise.tables.writing import replacing

INK = "#1c2430"
"""The colour of all text and axes, so that a dark page can swap it for its own."""

_MOST_LABELS = 24
_STYLE: Any = dict.fromkeys(
    ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK
)
_STYLE |= {"svg.fonttype": "none", "text.parse_math": False, "legend.frameon": False}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'">
<title>{title}</title>
<style>body{{font:15px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;color:{ink}}}
td,th{{padding:.2em .8em;text-align:right;border-bottom:1px solid #ddd}}
td:first-child,th:first-child{{text-align:left}}table{{border-collapse:collapse}}
img{{max-width:100%}}</style>
<h1>{title}</h1>
{body}
</html>
"""


def plots(figures: dict[str, Any] | None, selection: dict[str, Any] | None) -> dict[str, str]:
    """SVG, by title."""
    drawn = {}
    # The viewer's fonts draw the text, so a glyph that Matplotlib lacks does no harm.
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        if figures:
            drawn["Confusion"] = _svg(_confusion(figures))
        if figures and figures["alerts"] and figures["alerts"]["curve"]:
            drawn["Detection against false alarms"] = _svg(_curve(figures["alerts"]))
        if selection:
            from casewise.evaluation.selecting import path_figure

            drawn["Selection path"] = _svg(path_figure(selection))
    return drawn


def _svg(figure: Figure) -> str:
    figure.savefig(text := io.StringIO(), format="svg", transparent=True, metadata={"Date": None})
    return text.getvalue()


def _confusion(figures: dict[str, Any]) -> Figure:
    confusion = figures["confusion"]
    truths = list(confusion)[:_MOST_LABELS]
    given = [name for name in figures["classes"] if any(name in confusion[t] for t in truths)]
    given = given[:_MOST_LABELS]
    counts = np.array([[confusion[truth].get(name, 0) for name in given] for truth in truths])
    shares = counts / [[figures["classes"][truth]["rows"]] for truth in truths]
    size = max(5, 2 + 0.45 * len(given)), max(3.6, 1.6 + 0.27 * len(truths))
    axes = (figure := Figure(size, layout="constrained")).subplots()
    axes.pcolormesh(np.ma.masked_equal(shares, 0), cmap="Blues", vmin=-0.15, vmax=1.1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column + 0.5,
            row + 0.55,
            f"{counts[row, column]:,}",
            color=colour,
            size=8,
            ha="center",
            va="center",
        )
    axes.set_xticks(np.arange(len(given)) + 0.5, [n[:24] for n in given], rotation=40, ha="right")
    axes.set_yticks(np.arange(len(truths)) + 0.5, [name[:24] for name in truths])
    some = f", the {len(truths)} commonest" * (len(truths) < len(confusion))
    axes.set(xlabel="Verdict", ylabel=f"True label{some}", ylim=(len(truths), 0))
    return figure


def _curve(alerts: dict[str, Any]) -> Figure:
    axes = (figure := Figure((5.5, 4), layout="constrained")).subplots()
    false, caught = alerts["false_alarm_rate"], alerts["detection_rate"]
    axes.plot(*np.transpose(alerts["curve"]), color="#2f7ed8", label="As the threshold falls")
    label = f"The threshold: {caught:.1%} caught, {false:.2%} false"
    axes.plot(false, caught, "o", color="#e0662b", label=label, clip_on=False)
    axes.axvline(alerts["budget"], color="grey", linestyle="--", label="The budget")
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.4)
    axes.set(xlabel="False alarms", ylabel="Attacks caught", xlim=(0, 1), ylim=(0, 1.03))
    axes.set_xticks([0, 0.001, 0.01, 0.1, 1], ["0", "0.1%", "1%", "10%", "100%"])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _table(header: list[str], rows: list[list[Any]]) -> str:
    def cell(value: Any) -> str:
        text = f"{value:.4f}" if isinstance(value, float) else "" if value is None else value
        return escape(f"{value:,}" if isinstance(value, int) else str(text))

    body = "".join(f"<tr><td>{'<td>'.join(map(cell, row))}" for row in rows)
    return f"<table><tr><th>{'<th>'.join(map(escape, header))}{body}</table>"


def write_report(
    base: CaseBase, figures: dict[str, Any], title: str, path: str | os.PathLike[str]
) -> None:
    selection = None
    if base.state.model.layout.selection:
        from casewise.evaluation.selecting import built_path

        selection = built_path(base)
    facts = {name: figures[name] for name in ("rows", "accuracy", "macro_f1", "mean_cost")}
    facts |= {n: (figures["alerts"] or {}).get(n) for n in ("detection_rate", "false_alarm_rate")}
    facts = {name.replace("_", " "): value for name, value in facts.items() if value is not None}
    parts = [_table(list(facts), [list(facts.values())])]
    for name, svg in plots(figures, selection).items():
        image = base64.b64encode(svg.encode()).decode()
        parts.append(f'<h2>{name}</h2><img alt="{name}" src="data:image/svg+xml;base64,{image}">')
    labels = [[name, *row.values()] for name, row in figures["classes"].items()]
    parts += ["<h2>Labels</h2>", _table(["label", "rows", "precision", "recall", "F1"], labels)]
    if compared := figures.get("comparison"):
        parts += [
            "<h2>Other methods</h2>",
            _table(list(compared[0]), [list(r.values()) for r in compared]),
        ]
    with replacing(os.fspath(path)) as draft:
        page = _PAGE.format(title=escape(title), ink=INK, body="\n".join(parts))
        draft.write_text(page, encoding="utf-8")
