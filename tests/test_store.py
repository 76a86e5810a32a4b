"""The file under kills, a full disk, and company."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from conftest import fruit
from polars.testing import assert_frame_equal

from casewise import CaseBase, CasewiseError

TEACHER = """
import os, sys, casewise
base = casewise.CaseBase.open(sys.argv[1])
for n in range(int(sys.argv[2])):
    result = base.teach([{"size": n, "colour": sys.argv[3], "noise": 0}] * 3, "taught")
    os.write(1, b"%d\\n" % result.change)
"""


def teacher(path, count, colour="red"):
    call = [sys.executable, "-c", TEACHER, str(path), str(count), colour]
    return subprocess.Popen(call, stdout=subprocess.PIPE, text=True)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_base_is_one_file_and_opens_as_it_was_built(tmp_path):
    built = CaseBase.build(fruit(), path=tmp_path / "a #%.cases")
    built.teach(fruit(5, 1), "odd")
    built.save(tmp_path / "b.cases")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a #%.cases", "b.cases"]
    for file in tmp_path.iterdir():
        assert_frame_equal(CaseBase.open(file).detect(fruit(99, 2)), built.detect(fruit(99, 2)))


def test_build_replaces_a_base_only_if_asked(base, path):
    assert len(base) == 300
    with pytest.raises(CasewiseError, match="--force"):
        CaseBase.build(fruit(50), path=path)
    with pytest.raises(CasewiseError, match="no rows"):
        CaseBase.build(fruit(0), path=path, force=True)
    assert len(CaseBase.open(path)) == 300
    CaseBase.build(fruit(50), path=path, force=True)
    base.teach(fruit(1, 1))
    assert len(base) == len(CaseBase.open(path)) == 51


def test_a_killed_writers_journal_does_not_spoil_the_next_build(path):
    half_done = (
        "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]);"
        "c.execute('PRAGMA cache_size = 1'); c.execute('UPDATE cases SET rows = zeroblob(999999)');"
        "os._exit(0)"
    )
    for keeps_the_file in (True, False):
        subprocess.run([sys.executable, "-c", half_done, path], check=True)
        assert path.with_name("fruit.cases-journal").exists()
        if not keeps_the_file:
            path.unlink()
        CaseBase.build(fruit(40), path=path, force=keeps_the_file, weights="equal").close()
        assert CaseBase.open(path).cases().height == 40


def test_two_writers_lose_nothing_while_a_reader_runs(base, path):
    with teacher(path, 40, "red") as one, teacher(path, 40, "green") as other:
        while one.poll() is None or other.poll() is None:
            assert len(base) % 3 == 0 and base.detect(fruit(3)).height == 3
        changes = sorted(map(int, [*one.stdout, *other.stdout]))
    assert changes == list(range(2, 82)) and len(base) == 540


def test_threads_share_one_base(base):
    def work(n):
        record = {"size": n, "colour": "red", "noise": 9}
        base.teach(record, f"kind {n}")
        return base.detect(record)["verdict"][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [f"kind {n}" for n in range(40)]


def test_a_full_disk_leaves_the_old_state(base, path):
    connection = base.keeper.store.database.connection
    connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(CasewiseError, match="disk is full"):
        base.teach(fruit(3000, 1), "new")
    assert len(base) == len(CaseBase.open(path)) == 300 and "new" not in base.info()["labels"]
    connection.execute("PRAGMA max_page_count = 99999")
    assert base.teach(fruit(2, 1)).case_ids == range(300, 302)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_text("a,b\n" * 99), "not a case base"),
        (lambda path: path.write_text(""), "not a case base"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: sql(path, "UPDATE coordinates SET data = zeroblob(99)"), "damaged"),
        (lambda path: sql(path, "PRAGMA user_version = 99"), "Upgrade casewise"),
    ],
)
def test_a_file_that_is_no_sound_base_is_refused(path, spoil, message):
    spoil(path)
    with pytest.raises(CasewiseError, match=message):
        CaseBase.open(path).detect(fruit(1))
