"""Kills, full disks, read-only places, memory caps and mangled files.

CASEWISE_KILLS sets the number of kill trials, and CASEWISE_MANGLINGS that of each file's manglings.
"""

import gzip
import io
import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import fruit, until
from polars.testing import assert_frame_equal

import casewise
from casewise import CaseBase, CasewiseError
from casewise.progress import Notice
from casewise.traffic import zeek

KILLS, MANGLINGS = (
    int(os.environ.get(f"CASEWISE_{n}", d)) for n, d in (("KILLS", 10), ("MANGLINGS", 40))
)
CHILD = """
import os, sys, casewise
from casewise import CaseBase
job, path, data = sys.argv[1:]
table = casewise.read(data)
for turn in range(10**6):
    if job == "build":
        CaseBase.build(table[: 50 + turn], path=path, force=True, weights="equal").close()
    elif (base := CaseBase.open(path)) and job == "teach":
        base.teach(table[turn % 200 : turn % 200 + 3])
    elif turn % 2:
        base.undo()
    else:
        base.prune(0.5) if job == "prune" else base.edit(3, {"size": 77})
    os.write(1, b"%d\\n" % turn)
"""
FOLLOWER = """
import sys, casewise.traffic.tail, casewise.cli
casewise.traffic.tail.CHUNK = 3000
casewise.cli.main()
"""


@pytest.mark.parametrize("seed", range(KILLS // 5))
@pytest.mark.parametrize("job", ["build", "teach", "undo", "prune"])
def test_a_kill_leaves_the_acknowledged_state_or_the_next(job, seed, path, tmp_path):
    fruit(2000, 1).write_parquet(tmp_path / "data")
    new = fruit(50, 2)
    before = CaseBase.open(path).detect(new).drop("revision")
    call = [sys.executable, "-c", CHILD, job, path, tmp_path / "data"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as child:
        lines = [child.stdout.readline()]
        time.sleep(np.random.default_rng([seed, len(job)]).uniform(0, 0.25))
        child.kill()
        turns = int([*lines, *child.stdout][-1]) + 1
    with CaseBase.open(path) as base:
        done = len(base) - 49 if job == "build" else base.info()["revision"] - 1
        assert done - turns in (0, 1) and base.cases().height == len(base)
        if job == "teach":
            assert len(base) == 300 + 3 * done
        elif job != "build" and done % 2:
            assert len(base) == 150 if job == "prune" else base.cases([3])["size"][0] == 77
        elif job != "build":
            assert_frame_equal(base.detect(new).drop("revision"), before)
        assert base.teach(new[0]).change
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("seed", range(KILLS // 5))
def test_a_killed_follower_loses_and_doubles_nothing(seed, office, next_day, tmp_path):
    log, output = tmp_path / "conn.log", tmp_path / "out.csv"
    log.write_bytes(next_day)
    truth = office.detect(casewise.read(log))
    arguments = ["detect", office.path, log, "--follow", "-o", output]
    with subprocess.Popen([sys.executable, "-c", FOLLOWER, *arguments]) as child:
        until(lambda: output.exists() and output.stat().st_size)
        time.sleep(np.random.default_rng(seed).uniform(0, 0.5))
        child.kill()
    assert output.read_bytes().count(b"\n") < truth.height
    with subprocess.Popen([sys.executable, "-m", "casewise", *arguments]) as child:
        until(lambda: output.read_bytes().count(b"\n") > truth.height)
        child.kill()
    found = pl.read_csv(output, infer_schema_length=None)
    assert_frame_equal(found["row", "case_id", "score"], truth["row", "case_id", "score"])


def limited(arguments, folder, prefix=(), environment=None, **limits):
    def limit():
        for name, most in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    call = [*prefix, sys.executable, "-m", "casewise", *map(str, arguments)]
    done = subprocess.run(
        call,
        cwd=folder,
        preexec_fn=limit,
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr and done.returncode in (0, 1), done.stderr
    return done


@pytest.mark.parametrize(
    "arguments",
    [
        ["teach", "fruit.cases", "many.csv"],
        ["build", "many.csv", "-o", "fruit.cases", "--force", "--weights", "equal"],
        ["detect", "fruit.cases", "many.csv", "-o", "old.csv"],
    ],
)
def test_with_no_room_the_old_files_stay(arguments, path, tmp_path):
    # So that no kernel is left to cache.
    CaseBase.build(fruit(5000), weights="equal").teach(fruit(300))
    fruit(20_000).write_csv(tmp_path / "many.csv")
    (tmp_path / "old.csv").write_text("old")
    done = limited(arguments, tmp_path, FSIZE=path.stat().st_size + 20_000)
    assert done.returncode and any(cause in done.stderr for cause in ("full", "too large"))
    assert len(CaseBase.open(path)) == 300 and (tmp_path / "old.csv").read_text() == "old"
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "fruit.cases",
        "many.csv",
        "old.csv",
    ]


def test_a_read_only_folder_and_install_can_be_read_from(path, tmp_path):
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (
        os.geteuid() == 0
    )
    if prefix and (not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("Root can write anywhere, and cannot give that up here.")
    shutil.copytree(
        Path(casewise.__file__).parent,
        tmp_path / "casewise",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    fruit(3).write_csv(tmp_path / "new.csv")
    nowhere = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    try:
        assert "300 cases" in limited(["info", path], tmp_path, prefix, nowhere).stdout
        for arguments in (
            ["cap", path, 5],
            ["export", path, "-o", "x.csv"],
            ["serve", path, "--port", 0],
        ):
            refusal = limited(arguments, tmp_path, prefix, nowhere).stderr
            assert "read-only" in refusal or "Permission denied" in refusal
    finally:
        subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([b"a,b\n", *[b"x" * (1 << 24)] * 200], "limit of 16,777,216"),
        ([b"<r><x><a>", *[b"x" * (1 << 24)] * 200], "limit of 16,777,216"),
        (
            [b",".join(b"c%d" % n for n in range(200_000)), b"\n", b"1," * 199_999, b"1\n"],
            "100,000",
        ),
        ([b'{"a":' * 2_000_000, b"1", b"}" * 2_000_000, b"\n"], "nesting"),
        ([b"1 999999999:1\n"], "100,000"),
        ([b"PAR1\x15", *[b"\0" * (1 << 24)] * 200], "500 times"),
    ],
)
def test_limits_hold_under_a_memory_cap(parts, message, tmp_path):
    packed = {part: gzip.compress(part) for part in set(parts)}
    (tmp_path / "t.gz").write_bytes(b"".join(map(packed.get, parts)))
    few = dict.fromkeys(["POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    assert message in limited(["flows", "t.gz"], tmp_path, environment=few, DATA=2 << 30).stderr


def mangled(content, random):
    pieces = [bytes([c]) for c in b'"\n,\t{[();:<-\0\xff ?'] + [b"9" * 30, b"1e999"]
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at, size = random.integers(len(content) + 1), int(2 ** random.uniform(0, 6))
        choices = [
            b"",
            pieces[random.integers(len(pieces))],
            content[at : at + size] * 2,
            random.bytes(1),
        ]
        content[at : at + size * random.integers(2)] = choices[random.integers(4)]
    return bytes(content[: random.integers(len(content) + 1)] if random.random() < 0.1 else content)


def survives(content, use, folder):
    """Whatever is wrong, the error is one of ours."""
    use_it, failures = folder / "sample", []
    use_it.write_bytes(content)
    with warnings.catch_warnings(action="ignore", category=Notice):
        use(use_it)
        for seed in range(MANGLINGS):
            use_it.write_bytes(mangled(content, np.random.default_rng(seed)))
            try:
                use(use_it)
            except CasewiseError:
                pass
            except BaseException as error:
                failures.append((seed, repr(error)[:200], error.__traceback__))
    assert not failures


def samples(base, flows):
    base.export(folder := base.path.with_name("b.xml"))
    small = fruit(6)
    return {
        "csv": (b"Title\n\n" + small.write_csv(separator=";").encode(), base.detect),
        "json": (small.write_ndjson().encode(), base.detect),
        "arff": (
            b"@relation r\n@attribute a numeric\n@attribute b {x,'y z'}\n"
            b"@data\n1,x\n?,'y z'\n{0 3}\n",
            len,
        ),
        "libsvm": (b"1 1:0.5 3:2\n-1 2:1e3 # c\n", len),
        "xml": (
            folder.read_bytes()[:900].rpartition(b"</case>")[0] + b"</case></cases></casebase>",
            base.detect,
        ),
        "zeek": (zeek.as_log(flows[:4]).encode(), len),
    }


@pytest.mark.parametrize("kind", ["csv", "json", "arff", "libsvm", "xml", "zeek"])
def test_mangled_tables(kind, base, flows, tmp_path):
    content, use = samples(base, flows)[kind]
    survives(content, lambda path: use(casewise.read(path)), tmp_path)


def test_mangled_sensor_logs_and_captures(shared, office, tmp_path):
    found = [
        p
        for p in sorted((shared / "formats").rglob("*"))
        if p.is_file() and p.stat().st_size < 60_000
    ]
    kinds = {}
    for path in found:
        with suppress(CasewiseError), warnings.catch_warnings(action="ignore", category=Notice):
            if "src_ip" in casewise.read(path):
                kinds.setdefault((path.parent.name, path.suffix), path.read_bytes())
    assert len(kinds) >= 4
    for content in kinds.values():
        survives(content, lambda path: office.detect(casewise.read(path)), tmp_path)


def test_mangled_rules_schemas_sheets_and_filters(base, flows, tmp_path):
    rule = (
        b'alert tcp [10.0.0.0/8,!10.1.0.0/16] any -> $HOME_NET [22,80:90] (msg:"a\\;b"; '
        b"flow:to_server; flags:S; threshold:type both, track by_src, count 2, seconds 9; sid:1;)\n"
    )
    schema = (
        b"size: {measure: sigmoid, alpha: 2, weight: 2}\n"
        b"colour:\n  measure: taxonomy\n  tree: {name: a, children: [red, green, blue]}\n"
    )

    def with_rules(path):
        rules = CaseBase.for_rules()
        rules.rules.load(path)
        rules.detect(flows[:50])

    def build(**options):
        return CaseBase.build(fruit(12), weights="equal", **options)

    for content, use in [
        (rule, with_rules),
        (schema, lambda path: build(schema=path)),
        (b"big,large\nod*,rare\n", lambda path: build(families=path)),
        (b"x,big,normal,odd\nbig,0,1,2\nnormal,1,0,1\nodd,3,3,0\n", lambda path: build(costs=path)),
        (b"expert,authority,label,case_id,size\nAl,2,big,,7\nBo,1,,3,2\n", base.weights.consult),
        (
            b"size >= 2.5 and not (colour in (red, 'a b') or noise = ?)",
            lambda path: base.find({}, where=path.read_text(errors="replace")),
        ),
    ]:
        survives(content, use, tmp_path)


def test_a_base_of_format_1_opens_whole(tmp_path):
    """Never make this file anew: every release must read it as it is."""
    folder = Path(__file__).with_name("format-1")
    (tmp_path / "b").write_bytes(gzip.decompress((folder / "base.cases.gz").read_bytes()))
    base, then = CaseBase.open(tmp_path / "b"), json.loads((folder / "answers.json").read_text())
    records = pl.read_csv(io.StringIO(then["records"]), try_parse_dates=True)
    assert (
        base.cases(history=True).write_csv() == then["cases"]
        and base.log().write_csv() == then["log"]
    )
    assert [rule.sid for rule in base.rules.all()] == [1] and base.weights.library["kept"]
    assert base.weights.disputes().height == 1
    for verdicts in then["verdicts"]:
        found = base.detect(records)
        assert found["verdict", "case_id", "alert"].rows() == [tuple(row[:3]) for row in verdicts]
        assert found["score"].to_list() == pytest.approx([row[3] for row in verdicts], abs=1e-5)
        base.undo()
