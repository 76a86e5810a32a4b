"""Large bases and clusters: python benchmarks/scale.py [sizes [MOST] | corrections | cluster]

The largest size needs 20 GB of disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import (
    BOTNET,
    DOCS,
    FAMILIES,
    NSL_TEST,
    NSL_TRAIN,
    banner,
    command,
    ctu13,
    many_flows,
    table,
    timed,
)
from matplotlib.figure import Figure

import casewise
from casewise import CaseBase
from casewise.tables import write
from casewise.traffic import flows, zeek

SIZES = (10_000, 125_000, 1_000_000, 3_000_000, 10_000_000)
OPENING = """
import sys, time; start = time.perf_counter()
import casewise
casewise.CaseBase.open(sys.argv[1]).detect(casewise.read(sys.argv[2]))
print(time.perf_counter() - start)
"""


def sizes(folder, most=SIZES[-1]):
    (first, second), rows = ctu13(), []
    pl.DataFrame(list(BOTNET.items()), orient="row").write_csv(folder / "families.csv")
    second[:1].write_parquet(folder / "one.parquet")
    base, records = folder / "ctu.cases", second[:100_000]

    def measured():
        for size in (size for size in SIZES if size <= int(most)):
            write(many_flows(first, size), folder / "flows.csv")
            options = ["--families", folder / "families.csv", "--force"]
            seconds, peak = command("build", folder / "flows.csv", "-o", base, *options)
            os.sync()
            call = [sys.executable, "-c", OPENING, base, folder / "one.parquet"]
            opening = min(float(subprocess.check_output(call)) for _ in range(3))
            with CaseBase.open(base) as opened:
                rate = records.height / timed(lambda: opened.detect(records), 3)[1]
                distinct = (opened.state.engine.cases.mass > 0).mean()
            disk = sum(file.stat().st_blocks for file in folder.glob("ctu.cases*")) // 2048
            rows.append((size, seconds, peak, opening, rate, disk, f"{distinct:.2%}"))
            yield rows[-1]

    header = ["Build, s", "Peak MB", "Start, open and judge one, s", "Records a second", "Disk, MB"]
    table(["Flows", *header, "Distinct"], measured())
    figure = Figure((10, 2.9), 110, layout="constrained")
    for at, axes in enumerate(figure.subplots(1, 4), 1):
        axes.plot([row[0] for row in rows], [row[at] for row in rows], "o-")
        axes.set(xscale="log", xlabel="Cases", title=header[at - 1])
        axes.set_ylim(0, 1.1 * max(row[at] for row in rows))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.title.set_size(10)
        axes.grid(alpha=0.3)
    figure.savefig(DOCS / "scale.png")


def corrections(folder, count=100_000):
    """Ten to a change, and each change durable. The fresh build has the same cases."""
    first, second = ctu13()
    built = pl.concat(many_flows(first, 125_000))
    taught = second[:count]
    records = second[-100_000:]
    base = CaseBase.build(built, families=BOTNET, path=folder / "taught.cases")
    taught, start = base.stream().prepared(base.state, taught), time.perf_counter()
    for row in range(0, count, 10):
        base.teach(taught[row : row + 10], scope="all")
    each = (time.perf_counter() - start) / count * 10
    fresh = CaseBase.build(
        base.cases().drop("case_id", "family"), families=BOTNET, path=folder / "fresh.cases"
    )
    both = [CaseBase.open(made.path) for made in (base, fresh)]
    # In turns, so that the machine's load falls on both alike.
    times = np.min([[timed(partial(b.detect, records))[1] for b in both] for _ in range(9)], axis=0)
    opening = [timed(lambda b=b: len(CaseBase.open(b.path)), 3)[1] for b in both]
    rates = (records.height / times).tolist()
    rows = zip(("Taught", "Built afresh"), rates, opening, (1000 * each, None), strict=True)
    table(["125,000 cases and 100,000 more", "Records a second", "Open, s", "A change, ms"], rows)


def cluster(folder, files=24):
    """A scheduler and one-thread workers on loopback, already started and warm."""
    from distributed import LocalCluster

    from casewise.cluster import connect

    first, second = ctu13()
    base = CaseBase.build(first, families=BOTNET, path=folder / "ctu.cases")
    paths, count = [folder / f"{at}.log" for at in range(files)], files * 40_000
    everything = pl.concat(many_flows(second, count)).select(list(flows.SCHEMA))
    for at, path in enumerate(paths):
        path.write_text(zeek.as_log(everything.slice(at * 40_000, 40_000)))
    nsl = casewise.read(NSL_TRAIN)[:2000]
    selector = casewise.selection.SequentialSelector("forward", "svm", 3, shortcuts=False)
    jobs = {
        "Detection, 960,000 flows in 24 Zeek logs": lambda c: list(c.detect(base, paths)),
        "The same, written as CSV": lambda c: write(c.detect(base, paths), folder / "out.csv"),
        "Forward selection with an SVM, no short cuts": lambda _: selector.fit(
            nsl[:, :41], nsl["label"] == "normal"
        ),
        "Genetic weights, NSL-KDD": lambda _: CaseBase.build(
            casewise.read(NSL_TEST), families=FAMILIES, weights="genetic"
        ),
    }
    times = {name: [] for name in jobs}
    for workers in (1, 2):
        settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        with (
            LocalCluster(
                n_workers=workers, threads_per_worker=1, env={"POLARS_MAX_THREADS": "1"}, **settings
            ) as local,
            connect(local.scheduler_address) as connected,
        ):
            list(connected.detect(base, paths[:4]))
            selector.fit(nsl[:200, :6], nsl["label"][:200] == "normal")
            CaseBase.build(nsl[:100], weights="genetic")
            for name, job in jobs.items():
                times[name].append(timed(lambda job=job, connected=connected: job(connected))[1])
    rows = [(name, one, two, one / two) for name, (one, two) in times.items()]
    table(["Seconds", "One worker", "Two", "Faster by"], rows)


if __name__ == "__main__":
    banner("distributed")
    parts = {"sizes": sizes, "corrections": corrections, "cluster": cluster}
    for part in sys.argv[1:2] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](Path(temporary), *map(int, sys.argv[2:]))
