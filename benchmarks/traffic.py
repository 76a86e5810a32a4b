"""Real flows: python benchmarks/traffic.py [accuracy | speed]"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import BOTNET, DATA, SHARED, banner, command, ctu13, table
from sklearn.metrics import f1_score

import casewise
from casewise.evaluation.baselines import boosted, coded, matrix
from casewise.traffic import context, flows, zeek

IS_BOTNET = pl.col("Label").str.contains("Botnet")


def lightgbm(base, train, labels, test):
    """On the same features, context included."""
    schema = base.state.schema
    model = boosted(reg_lambda=1.0)
    model.fit(matrix(schema.values(train)), labels, categorical_feature=coded(schema.features))
    return model.predict(matrix(schema.values(test)))


def hosts(first, second):
    infected, truth = first.filter(IS_BOTNET)["src_ip"][0], second.select(IS_BOTNET).to_series()
    print(f"The second half has {second['src_ip'].n_unique():,} source hosts.\n")
    for name, (rows, options) in {
        "Labelled": (first, {"families": BOTNET}),
        "Baseline, botnet flows removed": (first.filter(~IS_BOTNET), {"baseline": True}),
        "Baseline, botnet flows left in": (first.drop("Label"), {"baseline": True}),
    }.items():
        base = casewise.CaseBase.build(rows, **options)
        found, by_count = base.detect(second), base.incidents(second)
        ranks = [
            str(ranked.filter(host=infected)["rank"].first())
            for ranked in (by_count, base.incidents(second, ranking="cells"))
        ]
        verdict = f1_score(truth, found["verdict"] == "botnet") if "families" in options else None
        alerts = (found["alert"].sum(), f1_score(truth, found["alert"]), by_count.height)
        yield (
            name,
            verdict and f"{verdict:.4f}",
            *alerts,
            by_count["shown"].sum(),
            " / ".join(ranks),
        )
        if "families" in options:
            train, test = (context.Window().extended(half) for half in (first, second))
            theirs = lightgbm(base, train, first.select(IS_BOTNET).to_series(), test)
            yield "LightGBM, same features", f"{f1_score(truth, theirs):.4f}", *[None] * 5


def iot23():
    rows = context.Window().extended(casewise.read(DATA / "iot23/34-1.conn.log.labeled.gz"))
    label = "detailed-label"
    is_early = (pl.col("ts").rank("ordinal") <= 0.7 * pl.len()).over(label)
    train, test = rows.filter(is_early), rows.filter(~is_early)
    base, names = casewise.CaseBase.build(train, label), sorted(set(rows[label]))
    verdicts = {
        "casewise": base.detect(test)["verdict"],
        "LightGBM": lightgbm(base, train, train[label], test),
    }
    scores = {m: f1_score(test[label], v, labels=names, average=None) for m, v in verdicts.items()}
    table(["IoT-23, F1", *names, "Macro"], [[m, *f1, f1.mean()] for m, f1 in scores.items()])


def sensors(folder):
    """One capture through each sensor, beside Zeek's log of it."""
    capture = SHARED / "formats/pcap/wikipedia.pcap"
    ends = ["src_ip", "src_port", "dst_ip", "dst_port"]
    logs = {
        "casewise, from the capture": capture,
        "nfdump": SHARED / "formats/nfdump/wikipedia.nfdump.csv",
    }
    if shutil.which("suricata"):
        call = ["suricata", "-r", capture, "-S", "/dev/null", "-l", folder, "-k", "none"]
        subprocess.run(call, check=True, capture_output=True)
        logs["Suricata"] = folder / "eve.json"
    if shutil.which("argus") and shutil.which("ra"):
        subprocess.run(["argus", "-X", "-r", capture, "-w", folder / "argus"], check=True)
        fields = "stime dur proto saddr sport daddr dport state pkts bytes sbytes spkts"
        call = ["ra", "-X", "-r", folder / "argus", "-nn", "-u", "-L0", "-Zb", "-c,", "-s", fields]
        (folder / "argus.csv").write_bytes(
            subprocess.run(call, check=True, capture_output=True).stdout
        )
        logs["Argus"] = folder / "argus.csv"
    reference = casewise.read(SHARED / "formats/zeek/wikipedia.conn.log")
    base = casewise.CaseBase.build(reference.with_columns(label="proto"), weights="equal")
    same = ["src_packets", "dst_packets", "src_bytes", "dst_bytes", "state", "service"]
    for name, path in logs.items():
        rows = casewise.read(path).sort("ts")
        both = reference.join(rows, ends)
        agree = [both[column].eq_missing(both[f"{column}_right"]).sum() for column in same]
        found = base.detect(rows)
        yield (
            name,
            rows.height,
            both.height,
            *agree,
            found["similarity"].mean(),
            found["novel"].sum(),
        )


def write_log(path, rows, copies, fresh_addresses):
    with path.open("w") as file:
        for copy in range(copies):
            part = rows.with_columns(pl.col("ts") + pl.duration(hours=2 * copy))
            if fresh_addresses:
                number = pl.int_range(pl.len()) + copy * rows.height
                part = part.with_columns(
                    src_ip=pl.format(
                        "10.{}.{}.{}", number // 65536, number // 256 % 256, number % 256
                    )
                )
            text = zeek.as_log(part)
            file.write(text if copy == 0 else text.split("\n", 4)[-1])


def throughput(folder, first, second):
    """The second half of CTU-13 as a Zeek log with all of its usual 21 fields, over and over."""
    casewise.CaseBase.build(first, families=BOTNET, path=folder / "ctu.cases").close()
    usual = casewise.read(SHARED / "formats/zeek/wikipedia.conn.log").drop(list(flows.SCHEMA))
    rows = second.select(list(flows.SCHEMA)).hstack(usual[np.arange(second.height) % usual.height])
    for copies, fresh in ((1, False), (8, False), (8, True)):
        write_log(folder / "conn.log", rows, copies, fresh)
        seconds, peak = command(
            "detect", folder / "ctu.cases", folder / "conn.log", "-o", folder / "out.csv"
        )
        count = copies * rows.height
        yield f"{count:,}{', each from a new address' * fresh}", count / seconds, peak


def latency(folder, second):
    head, *lines = zeek.as_log(second.select(list(flows.SCHEMA))[:70_040]).rsplit("\n", 41)
    log, output, delays = folder / "live.log", folder / "live.csv", []
    log.write_text(f"{head}\n")
    arguments = ["detect", folder / "ctu.cases", log, "--follow", "-o", output]
    with subprocess.Popen([sys.executable, "-m", "casewise", *arguments]) as follower:
        while not output.exists() or output.read_bytes().count(b"\n") <= 70_000:
            time.sleep(0.5)
        for line in lines[:-1]:
            time.sleep(np.random.default_rng(len(delays)).uniform(0, 0.1))
            size, start = output.stat().st_size, time.perf_counter()
            with log.open("a") as file:
                print(line, file=file)
            while output.stat().st_size == size:
                time.sleep(0.002)
            delays.append(time.perf_counter() - start)
        follower.terminate()
    header = ["From a line to its result", "Median seconds", "Worst of 40"]
    table(header, [("`detect --follow`", statistics.median(delays), max(delays))])


def main(*parts):
    banner()
    first, second = ctu13()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if parts != ("speed",):
            header = [
                "Verdict F1",
                "Alerts",
                "Alert F1",
                "Alerting hosts",
                "Shown",
                "Rank by alerts / cells",
            ]
            table(["CTU-13", *header], hosts(first, second))
            iot23()
            header = [
                "Flows",
                "Same ends",
                "Packets out",
                "back",
                "Bytes out",
                "back",
                "State",
                "Service",
            ]
            table(["Sensor", *header, "Similarity", "Novel"], sensors(folder))
        if parts != ("accuracy",):
            table(["Flows", "Flows a second", "Peak MB"], throughput(folder, first, second))
            latency(folder, second)


if __name__ == "__main__":
    main(*sys.argv[1:])
