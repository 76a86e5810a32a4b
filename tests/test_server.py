"""The JSON API, on a real server."""

import csv
import gzip
import io
import json
import re
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import polars as pl
import pyarrow.parquet as pq
import pytest
from conftest import client, fruit, serving, until

import casewise
from casewise import CaseBase, CasewiseError
from casewise.server.desk import Desk
from casewise.server.tokens import Tokens
from casewise.tables import ReadOptions


@pytest.fixture
def server(base):
    with serving(base) as running:
        yield running


def ok(response):
    assert response.is_success, response.text
    return response.json()


def finished(caller, response):
    number = ok(response)["id"]
    until(lambda: ok(caller.get(f"jobs/{number}"))["state"] != "running")
    job = ok(caller.get(f"jobs/{number}"))
    assert job["error"] is None, job["error"]
    return job["result"]


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("count", [1, 3000])
def test_detect_gives_the_librarys_answer_in_every_format(server, base, count):
    records = fruit(count, 1).with_columns(colour=pl.col("colour").replace("green", 'gr},{"een'))
    for table in (fruit(count, 1), records):
        texts = [table.write_json(), json.dumps(table.to_dicts(), indent=1), table.write_ndjson()]
        bodies = [
            *map(str.encode, texts),
            gzip.compress(table.write_csv().encode()),
            parquet(table),
        ]
        for body in bodies:
            assert ok(server.reader.post("detect", content=body)) == base.detect(table).to_dicts()


def test_every_call_needs_a_token_and_every_change_an_analysts(server, base):
    reading = {"detect", "explain", "find", "suggest"}
    with httpx.Client(base_url=server.url, trust_env=False) as stranger:
        for path, methods in ok(stranger.get("/openapi.json"))["paths"].items():
            for method, facts in methods.items():
                url = server.url + path.replace("{number}", "1")
                for headers in (
                    {},
                    {"Authorization": "Bearer wrong"},
                    {"Cookie": server.tokens[0].token},
                ):
                    assert stranger.request(method, url, headers=headers).status_code == 401
                if method != "get" and facts["operationId"] not in reading:
                    assert server.reader.request(method, url, json={}).status_code == 403, path
        assert server.reader.post("detect?keep=true", json=fruit(1).to_dicts()).status_code == 403
        asking = {"Origin": "http://other.invalid", "Access-Control-Request-Method": "POST"}
        for response in (
            stranger.options("/api/teach", headers=asking),
            stranger.get("/", headers=asking),
        ):
            assert not any(
                name.startswith(("access-control", "set-cookie")) for name in response.headers
            )
            assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert base.log().height == 1


def test_changes_are_logged_under_the_tokens_name(server, base):
    api, record = server.analyst, {"size": 2, "colour": "red", "noise": 0}
    assert ok(api.post("teach", params={"label": "big", "note": "n"}, json=record))["case_ids"] == [
        300
    ]
    assert ok(api.post("explain", json={"record": record}))["summary"].startswith("Taught as big")
    ok(api.patch("cases/3", json={"values": {"size": "77"}}))
    assert (
        ok(api.post("find", json={"query": {"size": 77, "noise": ""}}))["cases"][0]["case_id"] == 3
    )
    retired = ok(api.delete("cases/4"))
    assert [case["case_id"] for case in ok(api.get("cases?start=3&limit=2"))] == [3, 5]
    ok(api.post("undo", json={"change": retired["id"]}))
    assert finished(api, api.post("weights", json={"weights": {"noise": 0.9}}))["after"] < 0.95
    assert base.weights.of()["noise"] == pytest.approx(0.9)
    assert [change["who"] for change in ok(api.get("log?last=5"))] == ["ann"] * 5
    assert (
        "casewise_cases 301.0" in api.get("metrics").text and ok(api.get("health"))["revision"] == 6
    )


def test_scores_add_up_to_a_panel_with_disputes(server):
    api = server.analyst
    ok(api.post("weights/scores", json={"label": "big", "scores": {"size": 10, "colour": 1}}))
    ok(api.post("weights/questionnaire", content="expert;label;size\nBo;BIG;1\n"))
    found = ok(api.get("weights"))
    assert sorted(found["experts"]) == ["Bo", "ann"]
    assert [(each["feature"], each["lowest"]) for each in found["disputes"]] == [("size", 1)]
    assert finished(api, api.post("weights/learn", json={"method": "expert", "force": True}))[
        "change"
    ]


def test_bodies_past_a_limit_are_refused(server):
    api, limit = server.analyst, 1 << 26
    with zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("sheet.xml", b" " * (limit + 1))
    endless = pl.select(pl.repeat(0, limit + 1, dtype=pl.Int8))
    repeated = pl.select(colour=pl.repeat("x" * 100_000, 20_000, dtype=pl.Categorical))
    pq.write_table(repeated.to_arrow(), wide := io.BytesIO(), store_schema=False)
    for body in (
        gzip.compress(b"1," * limit, 1),
        book.getvalue(),
        parquet(endless),
        wide.getvalue(),
    ):
        assert api.post("detect", content=body).status_code == 413
    assert api.post("find", content=b" " * (1 << 20) + b"{}").status_code == 413
    assert api.post("find", content=iter([b" " * (1 << 19)] * 3)).status_code == 413
    for body in (
        b'{"query": ' + b"[" * 5000,
        b'{"query": {"colour": "\\ud800"}}',
        b'[{"a":' * 50_000,
    ):
        for route in ("find", "detect"):
            assert (
                api.post(
                    route, content=body, headers={"Content-Type": "application/json"}
                ).status_code
                == 400
            )


def test_an_error_names_the_upload_and_no_path(server):
    response = server.analyst.post("detect?name=mine.csv", content="size,colour,noise\nbig,red,1\n")
    assert response.json()["detail"].startswith('mine.csv, line 2: "size" holds "big"')


def groups(api, **query):
    return ok(api.get("inbox", params=query))


def test_triage(office, next_day):
    with serving(office) as server:
        api = server.analyst
        finished(api, api.post("uploads", content=next_day))
        ranked = groups(api, kind=["known", "novel"])
        assert [row["verdict"] for row in ranked["rows"][:3]] == ["flood", "scan", "guessing"]
        assert sum(map(sum, ranked["timeline"]["counts"].values())) == ranked["alerts"]
        assert groups(api, order="hosts")["rows"][0]["host"] == ranked["rows"][0]["host"]
        backup = groups(api, q=":873")["rows"][0]
        assert groups(api, order="teach")["rows"][0]["settles"] >= 15

        said = {"alert": backup["id"], "action": "teach", "label": "normal", "note": "Backups"}
        effect = ok(api.post("decisions/preview", json=said))
        assert (
            effect["others_cleared"] > 5
            and effect["attacks_changed"] == 0
            and len(office.log()) == 1
        )
        decision = ok(api.post("decisions", json=said))
        left = groups(api, kind=["known", "novel"])["alerts"]
        assert left == ranked["alerts"] - 1 - effect["others_cleared"]
        assert ok(api.get(f"alerts/{backup['id']}"))["decision"]["note"] == "Backups"
        ok(api.post(f"decisions/{decision['id']}/undo"))
        assert groups(api, kind=["known", "novel"]) == ranked

        flood, scan = ranked["rows"][:2]
        wrong = {
            "alert": scan["id"],
            "action": "teach",
            "label": "normal",
            "scope": "all",
            "group": {},
        }
        assert ok(api.post("decisions/preview", json=wrong))["attacks_changed"] > 0
        confirmed = ok(api.post("decisions", json=wrong | {"label": "scan"}))
        assert (confirmed["status"], confirmed["count"]) == ("confirmed", scan["alerts"])
        ok(api.post("decisions", json={"alert": flood["id"], "action": "mute"}))
        finished(api, api.post("uploads", content=next_day))
        assert groups(api, status="muted")["alerts"] == 2 * flood["alerts"]
        before = groups(api, status="any")
    with serving(office) as server:
        assert groups(server.reader, status="any") == before
        office.undo(confirmed["change"])
        assert groups(server.reader, status="confirmed")["alerts"] == 0


def test_a_followed_log_gives_each_alert_once_across_restarts(office, next_day, tmp_path):
    log, lines = tmp_path / "conn.log", next_day.splitlines(keepends=True)
    records = [not line.startswith(b"#") for line in lines]
    for stop in (700, 701, 2000, len(lines)):
        log.write_bytes(b"".join(lines[:stop]))
        with closing(Desk(office)) as desk:
            desk.follow(log, ReadOptions())
            until(lambda: desk.inbox.seen["records"] == sum(records[:stop]))  # noqa: B023
            table = desk.inbox.table()
    alerts = office.detect(casewise.read(log)).filter("alert")
    assert table.filter(pl.col("kind") != "doubtful")["score"].to_list() == pytest.approx(
        alerts["score"].to_list()
    )


def test_decisions_take_only_what_the_analyst_saw(office, next_day):
    with serving(office) as server:
        api = server.analyst
        finished(api, api.post("uploads", content=next_day))
        flood = groups(api)["rows"][0]
        said = {"alert": flood["id"], "action": "dismiss", "group": {}}
        newest = ok(api.post("decisions/preview", content=json.dumps(said)))["newest"]
        finished(api, api.post("uploads", content=next_day))
        assert ok(api.post("decisions", json=said | {"newest": newest}))["count"] == flood["alerts"]
        assert "was dismissed by decision 1" in api.post("decisions", json=said).text

        tunnel = groups(api, q="udp/dns 10.0.0.23", kind="novel")["rows"][0]
        muted = ok(api.post("decisions", json={"alert": tunnel["id"], "action": "mute"}))
        assert muted["count"] == groups(api, status="muted")["alerts"] == tunnel["alerts"]
        named = {
            "alert": tunnel["id"],
            "action": "teach",
            "label": "tunnel",
            "overrules": muted["id"],
        }
        assert ok(api.post("decisions", json=named))["status"] == "confirmed"
        assert (
            groups(api, q="tunnel")["alerts"] > 5
            and not groups(api, q="tunnel", status="muted")["alerts"]
        )


def test_decisions_outlast_a_new_build_and_never_touch_its_changes(server, path):
    api = server.analyst
    ok(api.post("detect?keep=true", json=fruit(30, 1).to_dicts()))
    for alert in (0, 1):
        ok(api.post("decisions", json={"alert": alert, "action": "teach", "label": "new"}))
    ok(api.post("decisions/2/undo"))
    anew = CaseBase.build(fruit().rename({"size": "width"}), path=path, force=True, weights="equal")
    anew.teach(fruit(1).rename({"size": "width"}))
    assert [ok(api.get(f"alerts/{n}"))["status"] for n in (0, 1)] == ["corrected", "open"]
    ok(api.post("decisions/1/undo"))
    assert (
        len(anew) == 301
        and groups(api, order="teach")["alerts"] == groups(api, status="any")["alerts"]
    )
    assert ok(api.post("detect", json=[])) == []


def test_a_followed_link_keeps_its_place(office, next_day, tmp_path):
    link, lines = tmp_path / "current.log", next_day.splitlines(keepends=True)
    for turn, name in enumerate("abbab"):
        (tmp_path / name).write_bytes(b"".join(lines[: 500 + ord(name)]))
        (tmp_path / "other.log").touch()
        with closing(Desk(office)) as desk:
            if turn < 2:
                link.unlink(missing_ok=True)
                link.symlink_to(name)
            desk.follow(tmp_path / "other.log" if turn == 3 else link, ReadOptions())
            wanted = sum(
                not line.startswith(b"#")
                for n in "ab"[: turn + 1]
                for line in lines[: 500 + ord(n)]
            )
            until(lambda: desk.inbox.seen["records"] >= wanted)  # noqa: B023
            time.sleep(0.3)
            assert desk.inbox.seen["records"] == wanted


def test_old_alerts_expire_and_one_server_holds_them(base, monkeypatch):
    monkeypatch.setattr("casewise.triage.inbox.MOST_ALERTS", 5000)
    with closing(Desk(base)) as desk:
        with pytest.raises(CasewiseError, match="another server"):
            Desk(base)
        kept = desk.inbox.add([base.stream().judge(fruit(20_000))])["kept"]
        assert 0 < desk.inbox.table().height <= 5000 and desk.inbox.table()["id"][-1] == kept - 1
    with closing(Desk(base, days=1e-9)) as desk:
        assert desk.inbox.table().is_empty()


def test_exported_text_stays_text(server):
    record = {"size": 99, "colour": "red", "noise": 0, "src_ip": "=cmd|' /C calc'!A0"}
    ok(server.analyst.post("detect?keep=true", json=record))
    [row] = csv.DictReader(io.StringIO(server.reader.get("alerts.csv").text))
    assert row["host"] == "'" + record["src_ip"]


def test_quality_and_the_report_have_the_same_plots(server, run, path, tmp_path):
    api = server.analyst
    table = fruit(200, 1).with_columns(label=pl.col("label").replace("odd", "<b>$x$"))
    finished(api, api.post("quality/held-out"))
    assert ok(api.get("quality"))["evaluation"]["figures"]["rows"] == 300
    finished(api, api.post("quality/uploads", content=table.write_csv()))
    finished(api, api.post("quality/selection"))
    found = ok(api.get("quality"))
    assert found["selection"]["figures"]["features"] == ["size", "colour"]
    curve = found["evaluation"]["figures"]["alerts"]["curve"]
    assert (
        curve == sorted(curve)
        and curve[-1] == [1, 1]
        and max(c for f, c in curve if f < 0.05) > 0.9
    )
    table.write_csv(tmp_path / "t.csv")
    run("evaluate", path, "t.csv", "--report", "r.html")
    page = (tmp_path / "r.html").read_text()
    assert (
        re.findall('alt="(.*?)"', page) == list(found["evaluation"]["plots"]) and "<b>" not in page
    )


def test_tokens_outlast_a_restart_in_a_private_file(tmp_path):
    first = Tokens.made(["ann"], [], tmp_path / "t").callers
    assert Tokens.made([], ["rob"], tmp_path / "t").callers[0] == first[0]
    assert (tmp_path / "t").stat().st_mode & 0o077 == 0
    assert Tokens.made([], [], None).callers[0].token != Tokens.made([], [], None).callers[0].token


@contextmanager
def process(path, tokens):
    call = [sys.executable, "-m", "casewise", "serve", path, "--port", "0", "--tokens", tokens]
    with subprocess.Popen(call, stdout=subprocess.PIPE, text=True) as running:
        try:
            running.stdout.readline()
            yield re.search(r"(http\S+)/#token=(\S+)", running.stdout.readline()).groups()
        finally:
            running.kill()


def test_twenty_clients_lose_no_acknowledged_correction_to_kills(path, tmp_path):
    acknowledged, address, stop = [], [None], threading.Event()

    def work(number):
        for turn in range(10**6):
            if stop.wait(0.01):
                return
            record = {"size": 100 + number, "colour": "red", "noise": turn}
            with suppress(httpx.TransportError):
                ok(address[0].post("detect", json=record))
                taught = ok(address[0].post("teach?label=new", json=record))
                acknowledged.append((*taught["case_ids"], record["size"], turn))

    clients, jobs = [], []
    with ThreadPoolExecutor(20) as pool:
        try:
            for life in range(3):
                with process(path, tmp_path / "tokens.csv") as (url, token):
                    clients.append(client(url, token))
                    address[0] = clients[-1]
                    jobs += [pool.submit(work, number) for number in range(len(jobs), 20)]
                    until(lambda life=life: len(acknowledged) > 100 * (life + 1))
                    time.sleep(0.013 * life)
        finally:
            stop.set()
    for each in clients:
        each.close()
    assert [job.result() for job in jobs] == [None] * 20
    assert set(acknowledged) <= set(CaseBase.open(path).cases()["case_id", "size", "noise"].rows())


def test_schemathesis_finds_no_server_error(server, base, tmp_path):
    server.desk.inbox.add([base.stream().judge(fruit(50, 1))])
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    call = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    call += ["-H", f"Authorization: Bearer {server.tokens[0].token}", "--checks", checks]
    call += ["--seed", "1", "--max-examples", "12", "--phases", "coverage,fuzzing"]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    until(lambda: not server.desk.jobs.running())
    assert not any("unexpectedly" in (job.error or "") for job in server.desk.jobs._jobs)
