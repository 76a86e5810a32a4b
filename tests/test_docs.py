"""Each page's examples run in order, in a folder with the files that they name."""

import gzip
import os
import re
import shlex
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.main import get_command

import casewise
from casewise import CaseBase, cli
from casewise.tables import write
from casewise.traffic import zeek
from casewise.traffic.simulation import KNOWN_ATTACKS, OFFICE, simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
COMMAND = get_command(cli.app)
ENDLESS = re.compile(r"serve|--follow|tcp://")
ON_FLOWS = {"rules", "scale", "teaching", "traffic"}


@pytest.fixture(scope="module")
def files(shared, tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("docs"), shared / "data"
    for name in ("KDDTrain+.txt.gz", "KDDTest+.txt.gz"):
        lines = gzip.decompress((data / "nsl-kdd" / name).read_bytes()).splitlines(keepends=True)
        (folder / name).write_bytes(gzip.compress(b"".join(lines[:600])))
    families = dict(casewise.read(data / "kdd99/attack_families.csv", header=False).rows())
    for name, source in (("train", "KDDTrain+"), ("new", "KDDTest+"), ("labelled", "KDDTest+")):
        rows = casewise.read(folder / f"{source}.txt.gz").with_columns(
            pl.col("label").replace(families),
            reported=pl.date_range(date(2020, 1, 1), date(2020, 1, 1) + timedelta(599)),
            weather=pl.int_range(600) % 3,
            price=pl.int_range(600) % 50,
        )
        wanted = "duration src_bytes dst_bytes count flag service reported weather price label"
        rows = rows.select(wanted.split()).filter(pl.col("label").is_in(["normal", "dos", "probe"]))
        rows.write_csv(folder / f"{name}.csv")
    kinds = {kind: count // 4 for kind, count in (OFFICE | KNOWN_ATTACKS).items()}
    flows = simulate(kinds)
    flows[:5].write_csv(folder / "mistakes.csv")
    for name in ("quiet-week", "today", "current"):
        (folder / name).mkdir()
    for name in ("conn.log", "today/conn.log", "current/conn.log"):
        (folder / name).write_text(zeek.as_log(flows))
    for day in range(2):
        log = zeek.as_log(simulate({k: n // 8 for k, n in OFFICE.items()}, day, day))
        (folder / f"quiet-week/conn.{day}.log.gz").write_bytes(gzip.compress(log.encode()))
    (folder / "community.rules").write_text(
        'alert tcp any any -> $HOME_NET 22 (msg:"SSH"; flags:S; classtype:probe; sid:1;)\n'
    )
    (folder / "classification.config").write_text("config classification: probe,A probe,2\n")
    for source in (data / "travel/travel.txt", ROOT / "examples/travel.yaml"):
        shutil.copy(source, folder)
    CaseBase.build(flows, path=folder / "flows.cases").close()
    with CaseBase.build(casewise.read(folder / "train.csv"), path=folder / "other.cases") as base:
        blank = base.weights.questionnaire(folder / "sheet.csv")
        for seed, name in enumerate(("first.xlsx", "second.xlsx")):
            scores = np.random.default_rng(seed).integers(1, 10, (blank.width, blank.height))
            filled = dict(zip(base.weights.of(), scores, strict=False))
            write([blank.with_columns(**filled)], folder / name)
    return folder


def run(line):
    words = shlex.split(line, comments=True)[1:]
    words = [str(p) for w in words for p in (sorted(Path().glob(w)) if "*" in w else [w])]
    if ENDLESS.search(line.partition("#")[0]):
        COMMAND.commands[words[0]].make_context(words[0], words[1:])
    else:
        assert not COMMAND.main(words, "casewise", standalone_mode=False)


@pytest.mark.filterwarnings("ignore::casewise.progress.Notice")
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("(?m)^(casewise |```python)", p.read_text())],
    ids=os.path.basename,
)
def test_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    monkeypatch.setattr(sys, "argv", ["casewise"])
    if not re.search(r"(?m)^casewise build .* -o site.cases|path=.site.cases", page.read_text()):
        shutil.copy("flows.cases" if page.stem in ON_FLOWS else "other.cases", "site.cases")
    rows = casewise.read("train.csv")
    X = rows.drop("label", "reported").with_columns(src_ip=pl.int_range(pl.len()) % 9)
    names = {"X": X, "X_new": X[:9], "y": rows["label"] == "dos", "prices": rows["price"]}
    names |= {"batches": X.iter_slices(100), "casewise": casewise}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"(?m)^casewise .*", code):
            run(line)


def test_the_reference_has_every_command():
    listed = (ROOT / "docs/commands.md").read_text()
    for name, command in COMMAND.commands.items():
        for whole in [f"{name} {each}" for each in getattr(command, "commands", ())] or [name]:
            assert re.search(f"`{whole}[ `]", listed), whole


@pytest.mark.parametrize("page", PAGES, ids=os.path.basename)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]+))?\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], anchor
