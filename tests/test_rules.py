"""Snort and Suricata rules as predicates on flows."""

import numpy as np
import polars as pl
import pytest

from casewise import CaseBase, CasewiseError
from casewise.traffic import ranges
from casewise.traffic.simulation import simulate

FLOW = simulate({"guessing": 1}).drop("label").with_columns(state=pl.lit("SF"))


@pytest.fixture
def rules(tmp_path):
    def load(text, base=None, **variables):
        (tmp_path / "local.rules").write_text(text)
        base = CaseBase.for_rules() if base is None else base
        base.rules.load(tmp_path / "local.rules", variables)
        return base

    return load


def flow(**changes):
    return FLOW.with_columns(
        **{name: pl.lit(value, FLOW[name].dtype) for name, value in changes.items()}
    )


@pytest.mark.parametrize(
    ("header", "options", "changes", "fires"),
    [
        ("tcp $EXTERNAL_NET any -> $HOME_NET $SSH_PORTS", "", {}, True),
        ("tcp $EXTERNAL_NET any -> $HOME_NET 22", "", {"src_ip": "10.1.1.1"}, False),
        ("tcp any any -> [10.0.0.0/8, !10.0.1.22] any", "flow:to_server;", {}, False),
        ("tcp any any -> any [1:30,!23]", "", {}, True),
        ("tcp any any -> any ![20:25]", "flow:to_server;", {}, False),
        ("udp any any -> any 22", "", {}, False),
        ("ip any any -> any 53", "", {}, False),
        ("tcp any 22 -> any any", "", {}, True),
        ("tcp any 22 -> any any", "", {"dst_packets": 0}, False),
        ("tcp any 22 -> any any", "flow:to_server;", {}, False),
        ("tcp any 22 <> any any", "flow:to_server;", {}, True),
        ("tcp any any -> any 22", "flow:established;", {"state": "REJ"}, False),
        ("tcp any any -> any 22", "flags:S,12;", {"state": "S0"}, True),
        ("tcp any any -> any 22", "flags:S;", {"state": "OTH"}, False),
        ("ip 2001:db8::/32 any -> any any", "", {"src_ip": "2001:db8::5"}, True),
        (
            "icmp any any -> any any",
            "itype:3; icode:>2;",
            {"proto": "icmp", "src_port": 3, "dst_port": 3},
            True,
        ),
        (
            "icmp any any -> any any",
            "itype:0;",
            {"proto": "icmp", "src_port": 8, "dst_port": 0},
            True,
        ),
        ("tcp any any -> any 22", 'content:"a\\;b";', {}, False),
        ("tcp any any -> any 22", "ttl:1;", {}, False),
        ("tcp any any -> any 22", "flags:FPU;", {}, False),
        ("ssh any any -> any any", "", {}, False),
    ],
)
def test_a_rule_fires_only_on_what_flows_can_show(rules, header, options, changes, fires):
    base = rules(f'alert {header} (msg:"it (is); \\"so\\""; {options} sid:7;)')
    found = base.detect(flow(**changes))
    assert found["alert", "rule"].row(0) == (fires, '7: it (is); "so"' if fires else None)


@pytest.mark.parametrize("seed", range(5))
def test_port_lists_equal_plain_sets(seed):
    random = np.random.default_rng(seed)
    spans = [(bool(random.random() < 0.4), *sorted(random.integers(0, 40, 2))) for _ in range(5)]
    parsed = ranges.parse(
        "[" + ",".join("!" * no + f"{a}:{b}" for no, a, b in spans) + "]", ranges.ports, {}
    )
    wanted, barred = (
        {p for no, a, b in spans if no == side for p in range(a, b + 1)} for side in (False, True)
    )
    assert {p for p in range(50) if ranges.holds(parsed, p)} == (wanted or set(range(50))) - barred


@pytest.mark.parametrize(
    ("option", "rows"),
    [
        ("detection_filter:track by_src, count 3, seconds 60", [3, 4, 5, 9]),
        ("threshold:type threshold, track by_dst, count 3, seconds 60", [2, 5, 8]),
        ("threshold:type both, track by_src, count 3, seconds 60", [2, 8]),
        ("threshold:type limit, track by_src, count 1, seconds 60", [0, 6]),
    ],
)
def test_thresholds_count_across_batches(rules, option, rows):
    base = rules(f"alert tcp any any -> any 22 ({option}; sid:1;)")
    tries = pl.concat([FLOW] * 10).with_columns(
        pl.col("ts") + pl.duration(seconds=10 * pl.int_range(10))
    )
    assert (
        pl.concat(map(base.stream().detect, tries.iter_slices(4))).filter("alert")["row"].to_list()
        == rows
    )
    assert [row for row in range(10) if base.explain(tries, row).result["alert"]] == rows


BOOK = """
config classification: attempted-recon,Attempted Information Leak,2
ipvar LAB [10.0.1.0/24]
alert tcp any any -> $LAB 23 (msg:"Telnet"; classtype:attempted-recon; sid:1;)
alert tcp any any -> any 22 \\
    (msg:"Any SSH"; classtype:policy-violation; sid:2;)
alert http
(
    msg:"Exploit";
    # why
    content:"x"; sid:3;
)
# alert tcp any any -> any any (msg:"Off"; sid:4;)
"""


def test_rules_stand_beside_the_vote(rules, flows):
    base = CaseBase.build(flows, weights="equal")
    before = base.detect(flows)
    rules(BOOK, base)
    assert [(r.kind, r.label) for r in map(base.rules.get, (1, 2, 3, 4))] == [
        ("active", "Attempted Information Leak"),
        ("active", None),
        ("needs payload", "unclassified"),
        ("disabled", "unclassified"),
    ]
    after = base.detect(flows)
    assert after["verdict", "novel", "case_id"].equals(before["verdict", "novel", "case_id"])
    assert not after.filter((flows["dst_port"] == 22) & (flows["label"] == "normal"))["alert"].any()
    explained = base.explain(FLOW.with_columns(sid=3))
    assert [(r.rule.sid, r.failed) for r in explained.rules] == [
        (2, []),
        (1, [("dst_port", "23", 22)]),
    ]
    assert explained.signature.message == "Exploit"
    telnet = flow(dst_port=23)
    assert base.detect(telnet)["finding"][0] == "matches a rule"
    base.teach(telnet, "normal")
    assert not base.detect(telnet)["alert"][0]
    base.undo(2)
    assert base.rules.all() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nalert tcp $NOPE any -> any 1 (sid:1;)", "line 2: \\$NOPE is not defined"),
        ("alert tcp any 99999 -> any 1 (sid:1;)", 'cannot read "99999"'),
        ("alert tcp any any -> any 1 (msg:x;)", "needs one sid"),
        ("alert tcp any any -> any 1 (sid:1;", "never ends"),
        ("var A $A\nalert tcp $A any -> any 1 (sid:1;)", "16 deep"),
        ("var HOME_NET any\nalert tcp any any -> $EXTERNAL_NET 1 (sid:1;)", "holds nothing"),
        ("a,b\n1,2", "not a rule"),
    ],
)
def test_a_bad_rule_is_named(rules, text, message):
    with pytest.raises(CasewiseError, match=message):
        rules(text)


def test_rules_alone_start_a_base(run, tmp_path):
    (tmp_path / "local.rules").write_text(BOOK)
    pl.concat([FLOW, flow(dst_port=23)]).write_csv(tmp_path / "flows.csv")
    assert "Imported 4 rules" in run("rules", "import", "new.cases", "local.rules")
    assert "1: Telnet ×1" in run("incidents", "new.cases", "flows.csv")
    assert "near miss: dst_port is 22, not 23" in run("explain", "new.cases", "flows.csv")
    assert "no cases" in run("teach", "new.cases", "flows.csv", "--as", "x", fails=True)


@pytest.mark.parametrize(("seconds", "fires"), [([7200, 3600, 0], False), ([0, 2, 3600, 1], True)])
def test_thresholds_hold_when_flows_are_out_of_order(rules, seconds, fires):
    base = rules(
        "alert ip any any -> any 22 (threshold:type both, track by_src, count 3, seconds 5; sid:1)"
    )
    tries = pl.concat(FLOW.with_columns(pl.col("ts") + pl.duration(seconds=n)) for n in seconds)
    assert base.detect(tries)["alert"].any() == fires


def test_variables_that_repeat_one_another_are_read_once():
    variables = {f"V{n}": f"[{','.join([f'$V{n + 1}'] * 50)}]" for n in range(7)} | {"V7": "22"}
    assert ranges.parse("$V0", ranges.ports, variables) == (22, 23)
