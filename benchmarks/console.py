"""The server: python benchmarks/console.py [http | pages | questions]"""

import io
import json
import shutil
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import (
    BOTNET,
    FAMILIES,
    NSL_TEST,
    NSL_TRAIN,
    banner,
    ctu13,
    families_of,
    many_flows,
    serving,
    table,
    timed,
)

import casewise
from casewise import CaseBase
from casewise.triage import Inbox, deciding, questions, views


def over_http(folder):
    test = casewise.read(NSL_TEST)
    base = CaseBase.build(casewise.read(NSL_TRAIN), families=FAMILIES, path=folder / "nsl.cases")
    with serving(base.path) as ask:
        bodies = [json.dumps(row) for row in test[:3000].to_dicts()]
        ones = np.array([timed(partial(ask, "detect", body))[1] for body in bodies]) * 1000
        table(
            ["One record over HTTP", "Median ms", "99th percentile"],
            [("`detect`", *np.percentile(ones, [50, 99]))],
        )
        test.write_parquet(file := io.BytesIO())
        forms = {
            "Parquet": file.getvalue(),
            "CSV": test.write_csv().encode(),
            "JSON": test.write_json().encode(),
        }
        own = timed(lambda: base.detect(test), 7)[1]
        times = {name: timed(partial(ask, "detect", body), 7)[1] for name, body in forms.items()}
        rows = [
            (name, test.height / each, own / each)
            for name, each in ({"The library": own} | times).items()
        ]
        table(
            ["22,544 records, answered as JSON", "Records a second", "Share of the library's"], rows
        )


def filled(folder, count):
    """Every stored record is made an alert or a doubt, by a false-alarm budget of a half."""
    first, second = ctu13()
    cases = pl.concat(many_flows(first, count))
    base = CaseBase.build(cases, families=BOTNET, false_alarms=0.5, path=folder / "ctu.cases")
    with closing(Inbox(base, folder / "ctu.cases.alerts")) as inbox:
        stream = base.stream()
        for part in many_flows(second, 10 * count, 1):
            if inbox.add([stream.judge(part)]) and inbox.seen["kept"] >= count:
                return base, inbox.table()
    raise AssertionError("Too few alerts")


def pages(folder, count=1_000_000):
    from playwright.sync_api import sync_playwright

    base, alerts = filled(folder, count)
    flags = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with serving(base.path) as ask, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{f}" for f in flags]
        )
        page = browser.new_page()
        page.goto(ask.link)
        page.wait_for_selector(".compare")
        steps = {
            "Cases": ("nav a[href='#cases']", "tbody tr"),
            "Weights": ("nav a[href='#weights']", ".sliders input"),
            "Quality and history": ("nav a[href='#quality']", "tbody tr"),
            "Inbox, with the first alert's evidence": ("nav a[href='#inbox']", ".compare"),
        }
        script = """async ([link, wanted]) => {
            document.querySelector("main").replaceChildren();
            const start = performance.now();
            document.querySelector(link).click();
            while (!document.querySelector(wanted)) await new Promise((go) => setTimeout(go, 2));
            document.body.offsetHeight;
            return performance.now() - start; }"""
        times = np.array(
            [[page.evaluate(script, step) for step in steps.values()] for _ in range(5)]
        )
        browser.close()
        rows = [
            (f"Page: {name}", np.median(each), each.max())
            for name, each in zip(steps, times.T, strict=True)
        ]
        said = [
            json.dumps({"alert": alert, "action": "teach", "label": "normal"})
            for alert in alerts.filter(kind="novel")["id"][:5]
        ]
        calls = {
            "Inbox, newest": ["inbox?order=newest"],
            "Inbox, incidents": ["inbox?order=hosts"],
            "Inbox, teach me next": ["inbox?order=teach"],
            "Inbox, a search": ["inbox?q=147.32.84"],
            "Cases, a filter": ["cases?where=dst_port%3D25"],
            "Cases, by example": [
                "find",
                json.dumps({"query": {"dst_port": 25, "duration": 3}, "k": 40}),
            ],
            "A correction's preview": ["decisions/preview", *said],
            "Saving a correction": ["decisions", *said],
            "Inbox, while all are judged again": ["inbox"],
        }
        for name, (route, *bodies) in calls.items():
            bodies = ((bodies or [None]) * 5)[:5]
            times = [1000 * timed(partial(ask, route, body))[1] for body in bodies]
            rows.append((name, np.median(times), max(times)))
    table(["A million alerts and a million cases", "Median ms", "Worst of five"], rows)


def answers(base, pool, truth, choose):
    """Each answer is the true label of the one record that the console shows."""
    with closing(Inbox(base, None)) as inbox:
        inbox.add([base.stream().judge(pool.with_row_index("position"))])
        for _ in range(100):
            alert = choose(inbox)
            label = truth[inbox.records(np.array([alert]))["position"][0]]
            deciding.decide(inbox, deciding.Verdict(alert, "teach", label=label), "simulation")
            inbox.judge_again()


def first_in_line(inbox):
    return views.overview(
        inbox.table(), views.Filter(), "teach", questions.lessons(inbox), slice(0, 1)
    )["rows"][0]["id"]


def teach_me_next(folder):
    test, results = casewise.read(NSL_TEST), {}
    built, truth = CaseBase.build(casewise.read(NSL_TRAIN), families=FAMILIES), families_of(test)
    for seed in range(5):
        random = np.random.default_rng(seed)
        first, second = np.array_split(random.permutation(test.height), 2)
        ways = {
            "No answers": lambda base: None,
            "100 random records": lambda base, rows=first[:100]: base.teach(test[rows]),
            "100 random open alerts": partial(
                answers,
                pool=test[first],
                truth=truth[first],
                choose=lambda inbox, random=random: int(
                    random.choice(inbox.table().filter(status="open")["id"])
                ),
            ),
            '100 in "teach me next" order': partial(
                answers, pool=test[first], truth=truth[first], choose=first_in_line
            ),
        }
        for name, way in ways.items():
            built.save(folder / "copy.cases", force=True)
            with CaseBase.open(folder / "copy.cases") as base:
                way(base)
                results.setdefault(name, []).append(
                    casewise.evaluate(base, test[second])["accuracy"]
                )
    rows = [
        (name, f"{np.mean(each):.4f}", f"{min(each):.3f} to {max(each):.3f}")
        for name, each in results.items()
    ]
    table(["Answers on half of KDDTest+", "Five-class accuracy on the other", "Range"], rows)


if __name__ == "__main__":
    banner("fastapi", "uvicorn")
    parts = {"http": over_http, "pages": pages, "questions": teach_me_next}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](Path(temporary))
