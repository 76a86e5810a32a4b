import io
import os
import shutil
import threading
import time
import warnings
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import polars as pl
import pytest
import uvicorn

from casewise import CaseBase, cli
from casewise.server import app
from casewise.server.desk import Desk
from casewise.server.tokens import Tokens
from casewise.traffic import zeek
from casewise.traffic.simulation import KNOWN_ATTACKS, OFFICE, simulate


def pytest_make_parametrize_id(val, argname):
    """Gzipped bytes hold the time, and the test processes must agree on names."""
    return argname if isinstance(val, bytes) else None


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
    size = random.uniform(1, 9, count).round(3)
    colour = random.choice(["red", "green", "blue"], count)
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


@contextmanager
def serving(base):
    """A real server on a free port of this machine, with a client for each role."""
    tokens, listener = Tokens.made(["ann"], ["rob"], None), app.listen(0)
    with listener, closing(Desk(base)) as desk, ExitStack() as stack:
        config = uvicorn.Config(
            app.application(desk, tokens), log_level="error", lifespan="off", ws="none"
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        url = f"http://{app.HOST}:{listener.getsockname()[1]}"
        analyst, reader = (stack.enter_context(client(url, each.token)) for each in tokens.callers)
        yield SimpleNamespace(
            desk=desk, url=url, analyst=analyst, reader=reader, tokens=tokens.callers
        )


def client(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=f"{url}/api/", headers=headers, timeout=120, trust_env=False)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture(scope="session")
def _office_file(flows, tmp_path_factory):
    path = tmp_path_factory.mktemp("office") / "office.cases"
    CaseBase.build(flows, path=path).close()
    return path


@pytest.fixture
def office(_office_file, tmp_path):
    """A copy of a base built from `flows`."""
    with CaseBase.open(shutil.copy(_office_file, tmp_path)) as opened:
        yield opened


@pytest.fixture(scope="session")
def next_day():
    """A Zeek log with the known attacks, a tunnel and a backup job."""
    kinds = {kind: count // 4 for kind, count in (OFFICE | KNOWN_ATTACKS).items()}
    return zeek.as_log(simulate(kinds | {"tunnel": 30, "backup": 20}, 1, 1)).encode()


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run the command in `tmp_path`, and give its output or, if it must fail, its message."""

    def command(*arguments, fails=False, stdin=""):
        with monkeypatch.context() as patch, warnings.catch_warnings():
            patch.chdir(tmp_path)
            patch.setattr("sys.argv", ["casewise", *map(str, arguments)])
            patch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
            capfd.readouterr()
            with pytest.raises(SystemExit) as stop:
                cli.main()
        output, errors = capfd.readouterr()
        assert bool(stop.value.code) == fails, (errors, stop.value.code)
        return f"{errors}{stop.value.code}\n" if fails else output

    return command
