"""A real scheduler and worker processes on this machine."""

import os
import signal

import polars as pl
import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

import casewise
from casewise import CaseBase, CasewiseError
from casewise.cluster import connect
from casewise.compiling import limited_to, spreading
from casewise.selection import SequentialSelector
from casewise.traffic import context, zeek
from casewise.traffic.simulation import KNOWN_ATTACKS, OFFICE, simulate

RULE = (
    'alert tcp any any -> any 22 (msg:"Guessing"; classtype:attempted-admin; '
    "threshold:type threshold, track by_src, count 7, seconds 9999; sid:1;)"
)


@pytest.fixture(scope="module")
def cluster():
    with limited_to(2), connect("local") as connected, spreading(None):
        yield connected


@pytest.fixture
def logs(tmp_path):
    """Files of very different sizes, one of them longer than a flow's context reaches."""
    flows = simulate({kind: 6 * count for kind, count in (OFFICE | KNOWN_ATTACKS).items()}, 1, 1)
    cuts = [0, 1, 300, *range(400, 4000, 400), 4000 + context.MEMORY, flows.height]
    paths = [tmp_path / f"{at:02}.log" for at in range(len(cuts) - 1)]
    for path, start, stop in zip(paths, cuts, cuts[1:], strict=False):
        path.write_text(zeek.as_log(flows[start:stop]))
    return paths


def test_results_equal_one_machines_though_a_worker_is_killed(cluster, office, logs, tmp_path):
    (tmp_path / "r.rules").write_text(RULE)
    office.rules.load(tmp_path / "r.rules")
    truth, frames = office.detect(casewise.read(logs), all_columns=True), []
    assert truth["rule"].count() > 100
    victim = next(iter(cluster.client.run(os.getpid).values()))
    for frame in cluster.detect(office, logs, all_columns=True):
        frames.append(frame)
        if len(frames) == 2:
            os.kill(victim, signal.SIGKILL)
    assert_frame_equal(pl.concat(frames, how="vertical_relaxed"), truth, check_exact=True)
    assert cluster.client.scheduler.address.startswith("tls://127.0.0.1:")


def test_a_workers_error_names_the_file_and_line(cluster, base, tmp_path):
    (tmp_path / "a.csv").write_text("size,colour,noise\n1,red,0\nbig,red,0\n")
    with pytest.raises(CasewiseError, match=r"a\.csv, line 3"):
        list(cluster.detect(base, tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("search", "evaluator"), [("forward", "svm"), ("genetic", "cases"), ("floating", "bayes")]
)
def test_selection_finds_the_same_path(cluster, search, evaluator, monkeypatch):
    table = fruit().with_columns(a=fruit(300, 1)["size"], b=fruit(300, 2)["colour"])
    calls, spread = [], cluster.map
    monkeypatch.setattr(cluster, "map", lambda *given: calls.append(1) or spread(*given))

    def path():
        return SequentialSelector(search, evaluator).fit(table.drop("label"), table["label"]).path_

    alone = path()
    assert not calls
    with spreading(cluster):
        assert path() == alone and calls


def test_genetic_search_finds_the_same_weights(cluster):
    table = fruit(4500)
    alone = CaseBase.build(table, weights="genetic").weights.of()
    with spreading(cluster):
        assert CaseBase.build(table, weights="genetic").weights.of() == alone


def test_the_command(run, office, logs):
    assert run("detect", office.path, *logs[:4], "--cluster", "local") == run(
        "detect", office.path, *logs[:4]
    )
    assert "Cannot use the cluster" in run(
        "detect", office.path, logs[0], "--cluster", "nothing://", fails=True
    )
    assert "CLIENT__CERT" in run(
        "detect", office.path, logs[0], "--cluster", "tls://127.0.0.1:9", fails=True
    )
