"""What the commands print: a base, an explanation, an evaluation and a correction."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from casewise.cli import screen
from casewise.cli.screen import heading, say, table
from casewise.errors import counted, listed, quoted

if TYPE_CHECKING:
    import polars as pl

    from casewise.casebase.correcting import Taught
    from casewise.casebase.explanation import Comparison, Explanation

_MOST_LISTED = 60


def _some(items: list[str], most: int = _MOST_LISTED) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)


def left_out(counts: dict[str, int]) -> None:
    if counts:
        kinds = [
            f"{name or '(no label)'} {count:,}" for name, count in Counter(counts).most_common()
        ]
        say(
            f"Left out {counted(sum(counts.values()), 'row')} "
            f"that no label of the base fits: {_some(kinds, 8)}"
        )


def base(info: dict[str, Any]) -> None:
    taught = f", {info['taught']:,} of them taught" * bool(info["taught"])
    say(f"{counted(info['cases'], 'case')}{taught}; revision {info['revision']}", "bold")
    if info["active_rules"] or not info["features"]:
        say(f"Active rules: {info['active_rules']:,}")
    if not info["features"]:
        return
    if info["label"] is None:
        say("No label column, so records get precedents and novelty, but no verdict.")
    else:
        labels = [f"{name} {count:,}" for name, count in info["labels"].items()]
        say(f"Labels, from {quoted(info['label'])}: {_some(labels, 30)}")
        say(f"Normal: {', '.join(info['normal']) or 'none, so no alerts. Name one with --normal.'}")
    left_out(info["left_out"])
    context = [f for f in info["features"] if f["name"].startswith("ctx_")]
    for kind, title in (("number", "Numbers"), ("category", "Categories"), ("time", "Times")):
        own = [f for f in info["features"] if f["kind"] == kind and f not in context]
        if names := [f["name"] + f" ({f['measure']})" * bool(f["measure"]) for f in own]:
            say(f"{title} ({len(names):,}): {_some(names)}")
    if context:
        say(f"Context ({len(context)}): ctx_…, from the flows before each one")
    if aside := [
        f"{name} ({why})" for name, why in info["set_aside"].items() if not name.startswith("ctx_")
    ]:
        say(f"Set aside: {_some(aside)}. --use makes one a feature.")
    heaviest = sorted(info["features"], key=lambda feature: -feature["weight"])[:5]
    shares = ", ".join(f"{feature['name']} {feature['weight']:.1%}" for feature in heaviest)
    say(f"Weights: {info['weights']}. The heaviest are {shares}.")
    if info["aggregate"] != "mean":
        say(f"Aggregate: {info['aggregate']}.")
    if info["most_cases"]:
        say(f"Size cap: {counted(info['most_cases'], 'case')}.")
    if info["held_out_accuracy"] is not None:
        rows = counted(info["held_out_rows"], "distinct row")
        say(
            f"Held-out accuracy: {info['held_out_accuracy']:.4f} on {rows}, "
            f"by {info['precedents']} precedents."
        )
    if info["threshold"] is not None:
        budget = f"{100 * info['false_alarms']:g}%"
        say(f"Alerts: a score above {info['threshold']:.3f}, for a false-alarm budget of {budget}.")


def value(cell: object) -> str:
    return "?" if cell is None else f"{cell:.10g}" if isinstance(cell, float) else str(cell)


def _beside(found: "Explanation") -> "list[tuple[str, Comparison]]":
    """The cases to show, each once, as far as there is room."""
    first, *voters = found.precedents
    roles = {first.case_id: ("precedent", first)}
    for role, case in (("rival", found.rival), ("nearest normal", found.closest_normal)):
        if case is not None:
            roles.setdefault(case.case_id, (role, case))
    cases = list(roles.values())
    cases[1:1] = [("precedent", case) for case in voters if case.case_id not in roles]
    while len(cases) > max(2, (screen.width() - 42) // 19):
        del cases[1 if cases[1][0] == "precedent" else -1]
    return cases


def explanation(found: "Explanation", most: int | None) -> None:
    result = found.result
    say(found.summary, "bold")
    told = {"reasons", "unusual", "finding", "case_id", "similarity", "rule"}
    facts = [(name, v) for name, v in result.items() if name not in told and v is not None]
    shown = {"confidence", "score", "novel", "alert"}
    say("  ".join(f"{name} {screen.cell(v) if name in shown else value(v)}" for name, v in facts))
    if rule := found.signature:
        say(f"The sensor gave it sid {rule.sid}: {rule.message} ({rule.label or 'a notice'}).")
    for near in found.rules:
        misses = [f"{name} is {value(has)}, not {wanted}" for name, wanted, has in near.failed]
        outcome = f"A near miss: {misses[0]}" if misses else "It meets every condition"
        if not misses and (limit := near.rule.threshold):
            outcome += f"; the threshold is {limit.count} in {limit.seconds:g} s"
        say(f"Rule {near.rule.sid}, {near.rule.message}. {outcome}.")
    if found.precedents:
        say()
        _side_by_side(found, most)


def _side_by_side(found: "Explanation", most: int | None) -> None:
    first, cases = found.precedents[0], _beside(found)
    ranked = found.table()["feature"].to_list()
    differs = {n for n in ranked for _, case in cases if case.contributions[n] < case.weights[n]}
    names = ranked if most is None else sorted(ranked, key=lambda name: name not in differs)[:most]
    header = ["feature", "weight", "record"]
    rows = [[name, f"{first.weights[name]:.4f}", value(found.record[name])] for name in names]
    rest = [
        f"{len(ranked) - len(names):,} more",
        f"{1 - sum(map(first.weights.__getitem__, names)):.4f}",
        "",
    ]
    total = ["similarity", "", ""]
    for role, case in cases:
        votes = f" ×{case.rows:,.0f}" * (case.rows > 1)
        header += [
            f"{role}\n#{case.case_id}{votes}\n{'' if case.label is None else case.label}",
            "adds",
        ]
        for row, name in zip(rows, names, strict=True):
            row += [value(case.values[name]), f"{case.contributions[name]:.4f}"]
        rest += ["", f"{case.similarity - sum(case.contributions[name] for name in names):.4f}"]
        total += ["", f"{case.similarity:.4f}"]
    table(
        header, [*rows, *([rest] if len(names) < len(ranked) else []), total], range(1, len(header))
    )


def evaluation(figures: dict[str, Any]) -> None:
    names = {"accuracy": "Accuracy", "macro_f1": "macro F1"}
    names |= {"calibration_error": "calibration error", "mean_cost": "mean cost"}
    parts = [
        f"{name} {figures[key]:.4f}" for key, name in names.items() if figures[key] is not None
    ]
    say(f"{', '.join(parts)} on {counted(figures['rows'], 'record')}", "bold")
    left_out(figures["left_out"])
    if alerts := figures["alerts"]:
        heading(f"Alerts, on a false-alarm budget of {100 * alerts['budget']:g}%")
        keys = ["accuracy", "detection_rate", "false_alarm_rate", "precision"]
        table([key.replace("_", " ") for key in keys], [[alerts[key] for key in keys]])
    heading("Verdicts")
    classes = figures["classes"]
    table(
        ["label", "rows", "precision", "recall", "F1"],
        [[n, *row.values()] for n, row in classes.items()],
    )
    _confusion(figures["confusion"], list(classes))
    if unseen := figures["unseen"]:
        heading("Labels absent from training")
        keys = ["rows", "alerted", "novel", "accuracy"]
        rows = [
            [name, *map(row.get, keys)]
            for name, row in [*unseen["labels"].items(), ("all", unseen)]
        ]
        table(["label", "rows", "alerted", "novel", "right verdict"], rows)


def _confusion(confusion: dict[str, dict[str, int]], labels: list[str]) -> None:
    given = [name for name in labels if any(name in row for row in confusion.values())]
    if sum(max(len(name), 7) + 2 for name in given) + 20 <= min(screen.width(), 160):
        heading("Confusion: true labels down, verdicts across")
        table(["", *given], [[n, *(row.get(v, 0) for v in given)] for n, row in confusion.items()])
        return
    heading("Confusion: the verdicts on each true label")
    rows = [
        [name, _some([f"{verdict} {count:,}" for verdict, count in Counter(row).most_common()], 6)]
        for name, row in confusion.items()
    ]
    table(["label", "verdicts"], rows)


def taught(result: "Taught") -> None:
    ids, is_dry = result.case_ids, result.change is None
    cases = f"case {ids[0]}" if len(ids) == 1 else f"cases {ids[0]} to {ids[-1]}"
    opening = "Would teach" if is_dry else f"Change {result.change}: taught"
    say(
        f"{opening} {counted(len(ids), 'record')} as {cases}; "
        f"{result.corrected:,} had another verdict."
    )
    if result.new_labels:
        say(f"New label: {listed(result.new_labels)}.")
    if narrow := [scope for scope in result.scopes if scope != "all"]:
        say(f"Applies only where {_some(narrow, 5)}. --scope all widens it.")
    if result.flips.is_empty():
        say("It flips no known case.")
        return
    say(f"It flips the verdict on records like {counted(sum(result.flips['rows']), 'known case')}:")
    groups = result.flips.group_by("label", "verdict", maintain_order=True)
    rows = [
        [*map(str, pair), int(part["rows"].sum()), _some(list(map(str, part["case_id"])), 5)]
        for pair, part in groups
    ]
    table(["from", "to", "cases", "such as"], sorted(rows, key=lambda row: -int(str(row[2])))[:20])


def incidents(hosts: "pl.DataFrame") -> None:
    shown = hosts.filter("shown")
    for host in shown.iter_rows(named=True):
        first, last = host["first"], host["last"]
        span = "" if first is None else f", {first:%Y-%m-%d %H:%M:%S}"
        if first != last:
            span += (
                f" to {last:%H:%M:%S}"
                if first.date() == last.date()
                else f" to {last:%Y-%m-%d %H:%M:%S}"
            )
        counts = f"{counted(host['alerts'], 'alert')} in {counted(host['flows'], 'flow')}"
        say(f"{host['rank']}. {host['host']}: {host['kind']}. {counts}{span}", "bold")
        why = f" Tell-tale: {host['reasons']}." if host["reasons"] else ""
        say(f"   {_some(host['verdicts'].split('; '), 4)}.{why} Rows {host['examples']}")
    if hosts.is_empty():
        say("No host alerted.")
    elif hidden := hosts.height - shown.height:
        say(f"Beyond the budget: {counted(hidden, 'more novel host')}, which --all shows.")
