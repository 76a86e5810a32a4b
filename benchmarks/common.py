"""What the benchmarks share: the data, timing, and printing."""

import http.client
import os
import platform
import re
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import casewise
from casewise.compiling import thread_count
from casewise.traffic import flows

SHARED = Path(os.environ.get("CASEWISE_DATA", "../shared"))
DATA = SHARED / "data"
NSL_TRAIN, NSL_TEST = DATA / "nsl-kdd/KDDTrain+.txt.gz", DATA / "nsl-kdd/KDDTest+.txt.gz"
DOCS = Path(__file__).parents[1] / "docs"
FAMILIES = DATA / "kdd99/attack_families.csv"

# The peers warn about rare labels and unnamed columns.
warnings.filterwarnings("ignore", module="sklearn|lightgbm")


def families_of(table):
    return table["label"].replace(dict(casewise.read(FAMILIES, header=False).rows())).to_numpy()


def timed(work, repeats=1):
    """The result, and the least seconds that it took."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def command(*arguments, cwd=None):
    """Seconds, and peak memory in MB. A fresh parent keeps this process's memory out of it."""
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(-1).ru_maxrss)"
    )
    call = [sys.executable, "-c", watcher, sys.executable, "-m", "casewise", *map(str, arguments)]
    done = subprocess.run(call, cwd=cwd, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    seconds, kilobytes = done.stdout.split()
    return float(seconds), int(kilobytes) // 1024


@contextmanager
def serving(path):
    call = [sys.executable, "-m", "casewise", "serve", path, "--port", "0"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            port, token = re.search(r":(\d+)/#token=(\S+)", server.stdout.readline()).groups()
            connection = http.client.HTTPConnection("127.0.0.1", int(port))

            def ask(route, body=None):
                headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
                if time.monotonic() > ask.last + 4:  # The server drops an idle connection.
                    connection.close()
                connection.request(
                    "GET" if body is None else "POST", f"/api/{route}", body, headers
                )
                response = connection.getresponse()
                content, ask.last = response.read(), time.monotonic()
                assert response.status < 300, content
                return content

            ask.last, ask.link = 0, f"http://127.0.0.1:{port}/#token={token}"
            yield ask
        finally:
            server.terminate()


def banner(*packages):
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    name += " with AVX-512" * any("avx512f" in line for line in lines)
    versions = ", ".join(f"{p} {version(p)}" for p in ("numba", "polars", "lightgbm", *packages))
    print(f"{name}, {thread_count()} threads, Python {platform.python_version()}, {versions}\n")


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if value >= 10 else 3}f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def table(header, rows):
    """Print Markdown, a row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)
    print()


BOTNET = {"*botnet*": "botnet", "*": "normal"}


def ctu13():
    rows = casewise.read(DATA / "ctu13/capture20110816.binetflow.gz")
    return rows[: rows.height // 2], rows[rows.height // 2 :]


def many_flows(rows, count, seed=0, label="Label"):
    """Frames of `count` flows in all: `rows` again and again, each time a day later, with a tenth
    dropped, and with durations and sizes moved by about a tenth, so that no two are equal."""
    random, day = np.random.default_rng(seed), 0
    rows = rows.select(*flows.SCHEMA, label)
    while count > 0:
        part = rows.filter(random.random(rows.height) < 0.9).head(count)
        noise = random.lognormal(0, 0.1, (4, part.height))
        yield part.with_columns(
            pl.col("ts") + timedelta(day),
            (pl.col("duration") * noise[0] + 1e-4 * noise[1]).round(9),
            (pl.col("src_bytes") * noise[2]).cast(pl.Int64),
            (pl.col("dst_bytes") * noise[3]).cast(pl.Int64),
        )
        count, day = count - part.height, day + 1
