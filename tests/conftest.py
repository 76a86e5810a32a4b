import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from casewise import CaseBase
from casewise.traffic.simulation import KNOWN_ATTACKS, OFFICE, simulate


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("CASEWISE_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"No real data in {folder}. Point CASEWISE_DATA at it.")
    return folder.resolve()


def fruit(count=300, seed=0):
    """Size and colour decide the label. `noise` does not."""
    random = np.random.default_rng(seed)
    size, colour = (
        random.uniform(1, 9, count).round(3),
        random.choice(["red", "green", "blue"], count),
    )
    label = np.where(size > 6, "big", np.where(colour == "blue", "odd", "normal"))
    noise = random.normal(size=count).round(3)
    return pl.DataFrame({"size": size, "colour": colour, "noise": noise, "label": label})


@pytest.fixture(scope="session")
def _fruit_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fruit") / "fruit.cases"
    CaseBase.build(fruit(), path=path).close()
    return path


@pytest.fixture
def path(_fruit_file, tmp_path):
    """A copy of a base built from `fruit()`."""
    copy = tmp_path / "fruit.cases"
    copy.write_bytes(_fruit_file.read_bytes())
    return copy


@pytest.fixture
def base(path):
    with CaseBase.open(path) as opened:
        yield opened


@pytest.fixture(scope="session")
def flows():
    return simulate({kind: count // 4 for kind, count in (OFFICE | KNOWN_ATTACKS).items()})


@pytest.fixture
def run(tmp_path):
    """Run the command in `tmp_path`, and give its output or, if it must fail, its message."""

    def command(*arguments, fails=False, stdin=None):
        call = [sys.executable, "-m", "casewise", *map(str, arguments)]
        done = subprocess.run(
            call, cwd=tmp_path, input=stdin, capture_output=True, encoding="utf-8"
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return command
