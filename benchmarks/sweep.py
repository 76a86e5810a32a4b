"""Every interface, thrice: python benchmarks/sweep.py [python | commands | endpoints | files]

The flows are IoT-23's, and the table UNSW-NB15's, repeated with noise. A base has as many cases as
the input has rows.
"""

import json
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, banner, command, many_flows, serving, table, timed

import casewise
from casewise import CaseBase, immune, selection
from casewise.tables import write
from casewise.traffic import zeek

SIZES = (1000, 20_000, 200_000)
RULE = 'alert tcp any any -> any {0} (msg:"Port {0}"; flags:S; sid:{0};)\n'
QUERY = {"dst_port": 23, "duration": 3}


def flows(size, seed):
    rows = casewise.read(DATA / "iot23/34-1.conn.log.labeled.gz")
    rows = rows.with_columns(label="detailed-label").gather_every(max(1, rows.height // size))
    return pl.concat(many_flows(rows, size, seed, "label"))


def harmless(size):
    return pl.concat(many_flows(flows(25_000, 0).filter(label="Benign"), size, 3, "label"))


def rows_of_a_table(size):
    rows = casewise.read(DATA / "unsw-nb15/UNSW_NB15_testing-set.csv.gz").drop("id", "label")
    random = np.random.default_rng(0)
    rows = rows[random.integers(rows.height, size=size)]
    return rows.with_columns((pl.col("dur", "rate") * random.lognormal(0, 0.1, size)).round(6))


def python(folder, size):
    known, new, path = flows(size, 0), flows(size, 1), folder / "a.cases"
    yield "`CaseBase.build`", lambda: CaseBase.build(known, path=path).close()
    yield "`build`, a baseline", lambda: CaseBase.build(known.drop("label"), baseline=True)
    yield "`open`", lambda: len(CaseBase.open(path))
    base, xml = CaseBase.open(path), folder / "a.xml"
    base.detect(calm := harmless(size))
    for name in ("detect", "retrieve", "incidents"):
        yield f"`{name}`", partial(getattr(base, name), new)
    yield "`evaluate`", lambda: casewise.evaluate(base, new)
    yield "`explain`, the last row", lambda: base.explain(new, size - 1)
    yield "`find`", lambda: base.find(QUERY, where="src_bytes > 60")
    yield "`solve`", lambda: base.solve(QUERY, "src_bytes")
    yield "`teach`, one row", lambda: base.teach(new[5], "scan")
    yield "`undo` of that", base.undo
    yield "`teach`, a tenth as many rows", lambda: base.teach(new[: size // 10])
    yield "`add`, a tenth as many rows", lambda: base.add(new[-size // 10 :])
    yield "`edit`", lambda: base.edit(3, {"duration": 2.5})
    yield "`retire`", lambda: base.retire(4)
    yield "`purge`", lambda: base.purge(4)
    yield "`recalibrate`", lambda: base.recalibrate(calm)
    yield "`weights.set`", lambda: base.weights.set({"duration": 0.2})
    yield "`weights.learn`", base.weights.learn
    yield "`info`, `log` and `schema`", lambda: (base.info(), base.log(), base.schema())
    yield "`cases`", base.cases
    yield "`save`", lambda: base.save(folder / "b.cases")
    yield "`export` as XML", lambda: base.export(xml)
    yield "`restore`", lambda: CaseBase.restore(xml)
    yield "`prune`", base.prune
    yield "`cap`", lambda: base.cap(len(base) // 2)
    rows = rows_of_a_table(size)
    X, y = rows.drop("attack_cat"), rows["attack_cat"]
    for weights in ("gain", "rough", "pull-push", "genetic"):
        yield f"Weights by `{weights}`", partial(casewise.CaseClassifier(weights).fit, X, y)
    for model, table_, target in [
        (casewise.CaseClassifier(), X, y),
        (casewise.CaseRegressor(), X.drop("sbytes"), X["sbytes"]),
        (selection.KernelNaiveBayes(), X, y),
        (selection.ReducedSVM(), X, y),
        *((cells(), X, y == "Normal") for cells in (immune.DeterministicDCA, immune.SIDCA)),
    ]:
        yield f"`{type(model).__name__}.fit`", partial(model.fit, table_, target)
        yield f"`{type(model).__name__}.predict`", partial(model.predict, table_)
    for selector in (selection.GainBayesSelector(), selection.SequentialSelector(n_features=4)):
        yield f"`{type(selector).__name__}.fit`", partial(selector.fit, X, y)


def commands(folder, size):
    for name, seed in (("known", 0), ("new", 1)):
        (folder / f"{name}.log").write_text(zeek.as_log(flows(size, seed)))
    flows(size // 10, 2).write_csv(folder / "few.csv")
    harmless(size).write_csv(folder / "calm.csv")
    (folder / "a.rules").write_text("".join(map(RULE.format, range(1, size // 250 + 1))))
    for line in [
        "build known.log -o a.cases",
        "flows new.log -o flows.csv",
        "detect a.cases new.log -o out.csv",
        "incidents a.cases new.log",
        "explain a.cases new.log --row 900",
        "evaluate a.cases new.log --report a.html",
        "teach a.cases few.csv",
        "undo a.cases",
        "add a.cases few.csv",
        "info a.cases",
        "log a.cases",
        "find a.cases duration=3",
        "solve a.cases duration=3 --for src_bytes",
        "edit a.cases 3 duration=2.5",
        "retire a.cases 4",
        "purge a.cases 4",
        "recalibrate a.cases calm.csv",
        "export a.cases -o out.parquet",
        "weights show a.cases",
        "weights set a.cases duration=0.2",
        "weights learn a.cases",
        "weights save a.cases mine",
        "weights suggest a.cases duration=0.2",
        "weights questionnaire a.cases -o a.xlsx",
        "rules import a.cases a.rules",
        "prune a.cases",
        "cap a.cases 100",
        "select known.log",
    ]:
        words = line.split()
        name = " ".join(words[: 1 + (words[0] in ("weights", "rules"))])
        yield f"`{name}`", partial(command, *words, cwd=folder)


def endpoints(folder, size):
    CaseBase.build(flows(size, 0), path=folder / "a.cases", false_alarms=0.2).close()
    new = flows(size, 1)
    many, few = new.write_csv().encode(), new[: size // 10].write_csv().encode()
    with serving(folder / "a.cases") as ask:

        def job(route, body="{}"):
            number = json.loads(ask(route, body))["id"]
            while (state := json.loads(ask(f"jobs/{number}"))["state"]) == "running":
                time.sleep(0.01)
            assert state == "done", route

        ask("detect", few)
        yield "`POST detect`", partial(ask, "detect", many)
        yield "`POST uploads`", partial(job, "uploads", many)
        alert = json.loads(ask("alerts"))["rows"][0]["id"]
        pages = "inbox alerts alerts.csv cases cases/3 weights quality decisions log base status"
        for route in [*pages.split(), "health", "metrics", "weights/questionnaire.csv"]:
            yield f"`GET {route}`", partial(ask, route)
        yield "`GET alerts/{id}`", partial(ask, f"alerts/{alert}")
        decision = json.dumps({"alert": alert, "action": "teach", "label": "scan"})
        record = json.loads(new[7].write_json())[0]
        for route, body in {
            "explain": json.dumps({"record": record}),
            "find": json.dumps({"query": QUERY}),
            "decisions/preview": decision,
            "decisions": decision,
            "decisions/1/undo": "{}",
            "teach": few,
            "cases": few,
            "weights/library": '{"name": "mine"}',
            "weights/suggest": '{"weights": {"duration": 0.2}}',
        }.items():
            yield f"`POST {route}`", partial(ask, route, body)
        for route, body in {
            "weights": '{"weights": {"duration": 0.2}}',
            "weights/learn": "{}",
            "quality/held-out": "{}",
            "quality/uploads": many,
            "quality/selection": "{}",
        }.items():
            yield f"`POST {route}`", partial(job, route, body)


def files(folder, size):
    rows = rows_of_a_table(size)
    numbers = rows.select(pl.selectors.numeric())
    kinds = ["string" if kind == pl.String else "numeric" for kind in rows.dtypes]
    head = "".join(f"@attribute {n} {kind}\n" for n, kind in zip(rows.columns, kinds, strict=True))
    body = rows.write_csv(include_header=False)
    (folder / "t.arff").write_text(f"@relation r\n{head}@data\n{body}")
    pairs = [pl.format(f"{at}:{{}}", name) for at, name in enumerate(numbers.columns, 1)]
    lines = numbers.select(pl.concat_str(pl.lit("1"), *pairs, separator=" "))
    lines.write_csv(folder / "t.libsvm", include_header=False)
    CaseBase.build(rows, "attack_cat", weights="equal").export(folder / "t.xml")
    for kind in ("csv", "csv.gz", "parquet", "jsonl", "xlsx"):
        yield f"Write .{kind}", partial(write, [rows], folder / f"t.{kind}")
    for path in sorted(folder.glob("t.*")):
        yield f"Read {path.name[1:]}", partial(casewise.read, path)


def measure(part, folder):
    times = defaultdict(list)
    for size in (SIZES[0], *SIZES):  # The first round loads the kernels.
        folder.mkdir()
        for name, work in part(folder, size):
            times[name].append(timed(work)[1])
            print(f"{size:,} rows, {name}: {times[name][-1]:.3f} s", file=sys.stderr)
        shutil.rmtree(folder)
    rows = [(name, *each[1:], f"{each[-1] / each[-2]:.1f}") for name, each in times.items()]
    title = f"{part.__name__.capitalize()}, seconds"
    table([title, *(f"{size:,} rows" for size in SIZES), "Last step, times"], rows)


if __name__ == "__main__":
    banner()
    parts = {part.__name__: part for part in (python, commands, endpoints, files)}
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or parts:
            measure(parts[name], Path(temporary) / name)
