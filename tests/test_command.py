"""The command, as a user runs it."""

import json
import os
import subprocess
import sys

import pytest
from conftest import fruit

from casewise import read


@pytest.fixture(autouse=True)
def _records(tmp_path):
    fruit(50, seed=1).write_csv(tmp_path / "new.csv")


def test_the_whole_cycle(run, tmp_path):
    fruit().with_row_index("id").write_csv(tmp_path / "old.csv")
    report = run("build", "old.csv", "-o", "a.cases")
    assert "id (an id)" in report and "Normal: normal" in report
    assert "--force" in run("build", "old.csv", "-o", "a.cases", fails=True)
    run("detect", "a.cases", "new.csv", "new.csv", "-o", "out.parquet")
    found = read(tmp_path / "out.parquet")
    assert found["row"].to_list() == list(range(100))
    assert f"case {found['case_id'][7]} " in run("explain", "a.cases", "new.csv", "--row", 7)
    assert json.loads(run("evaluate", "a.cases", "new.csv", "--json"))["accuracy"] > 0.9
    run("teach", "a.cases", "new.csv", "--row", 7, "--as", "[red]x\x1b[2J", "--note", "backup job")
    log = run("log", "a.cases")
    assert "backup job" in log and "[red]x\\x1b[2J" in log
    assert json.loads(run("info", "a.cases", "--json"))["cases"] == 301
    run("undo", "a.cases")
    assert run("export", "a.cases").count("\n") == 301


def test_standard_input_goes_to_standard_output(run, path):
    lines = run(
        "detect", path, "-", "--alerts", stdin="Noise;SIZE;colour\n0,5;2,5;red\n0;8,5;RED\n"
    )
    assert [line.split(",")[:2] for line in lines.splitlines()] == [
        ["row", "verdict"],
        ["1", "big"],
    ]


def test_errors_name_the_file_and_line_and_lose_nothing(run, path, tmp_path):
    (tmp_path / "bad.csv").write_text("size,colour,noise\n1,red,0\n\n12 s,red,0\n")
    message = run("detect", path, "bad.csv", "-o", "out.csv", fails=True)
    assert 'bad.csv, line 4: "size" holds "12 s"' in message and not (tmp_path / "out.csv").exists()
    assert "one of the inputs" in run("detect", path, "new.csv", "-o", "./new.csv", fails=True)
    fruit(5).drop("size").write_csv(tmp_path / "less.csv")
    assert "less.csv: The records lack" in run("teach", path, "new.csv", "less.csv", fails=True)
    assert "no row 50" in run("explain", path, "new.csv", "--row", 50, fails=True)


def test_the_weights_commands(run, path, tmp_path):
    assert "Held-out accuracy" in run("weights", "set", path, "noise=0.5", "--label", "big")
    assert json.loads(run("weights", "show", path, "--json"))["labels"]["big"][
        "noise"
    ] == pytest.approx(0.5)
    run("weights", "save", path, "loud", "--label", "big", "--note", "For noisy days")
    assert "For noisy days" in run("weights", "suggest", path, "noise=0.4")
    run("weights", "apply", path, "loud")
    assert "0.5000" in run("weights", "show", path)
    run("weights", "questionnaire", path, "-o", "q.csv")
    for name, size in (("a.csv", 1), ("b.csv", 9)):
        read(tmp_path / "q.csv").with_columns(size=size, colour=5).write_csv(tmp_path / name)
    experts = ("--experts", "a.csv=2", "--experts", "b.csv=1")
    assert "dispute 3 scores" in run("weights", "learn", path, *experts, "--force")


def test_the_demo_shows_the_correction(run, tmp_path):
    rows = [line.split()[-4:] for line in run("demo", "--keep", "tour").splitlines()]
    assert ["40", "0", "40", "40"] in rows, "the backup job stops alerting"
    assert read(tmp_path / "tour/tuesday.conn.log").height > 10_000


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"polars", "numba"}),
        (["detect", "fruit.cases", "new.csv"], {"sklearn", "lightgbm"}),
    ],
)
def test_heavy_imports_stay_off_the_quick_paths(arguments, absent, path):
    code = "import sys, casewise.cli as c; c.app(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=path.parent, capture_output=True, check=True
    )
    assert not absent & set(done.stdout.decode().split())


@pytest.mark.skipif(os.name != "posix", reason="It needs a pseudo-terminal.")
def test_a_terminal_sees_progress(tmp_path):
    watched, terminal = os.openpty()
    call = [sys.executable, "-m", "casewise", "build", "new.csv", "-o", "a.cases"]
    environment, seen = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(call, cwd=tmp_path, stderr=terminal, stdout=terminal, env=environment):
        os.close(terminal)
        while b"Alerts:" not in seen:
            seen += os.read(watched, 4096)
    os.close(watched)
    assert b"Learning weights" in seen
