"""The public data sets, as published."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from casewise import CaseBase, evaluate, read
from casewise.traffic.eve import community_id
from casewise.traffic.flows import SCHEMA

SHAPES = {
    "data/kdd99/corrected.gz": (311_029, 42, "label", "smurf", 164_091),
    "data/nsl-kdd/KDDTest-21.txt.gz": (11_850, 43, "label", "normal", 2152),
    "data/nsl-kdd/KDDTest+.arff.gz": (22_544, 42, "class", "anomaly", 12_833),
    "data/cic-ids2017/Friday-WorkingHours-Afternoon-DDos.head.csv.gz": (
        9998,
        79,
        "Label",
        "BENIGN",
        9998,
    ),
    "data/cic-ids2017/improved_sample.csv.gz": (43_419, 91, "Label", "Heartbleed", 11),
    "data/cic-ids2017/web_attacks_balanced.csv.gz": (7267, 84, "Label", "BENIGN", 5087),
    "data/cic-ids2018/validation.csv": (180, 81, "label", "Benign", 40),
    "data/breast-cancer-wisconsin/breast-cancer-wisconsin.data": (699, 11, "column_7", None, 16),
    "data/ionosphere/ionosphere.csv": (351, 35, "column_35", "g", 225),
    "data/sonar/sonar.arff": (208, 61, "Class", "Mine", 111),
    "data/high-dimensional/colon.csv.gz": (62, 2001, "class", 1, 22),
    "data/travel/travel.txt": (1024, 10, "Hotel", None, 0),
    "data/cars/cars-1k.csv": (999, 11, "price", None, 0),
    "formats/arff/labor.arff": (57, 17, "class", "good", 37),
    "formats/arff/iris.arff": (150, 5, "class", "Iris-setosa", 50),
    "formats/libsvm/heart_scale": (270, 14, "label", 1, 120),
}


@pytest.mark.parametrize("name", SHAPES)
def test_published_tables_read_rightly(shared, name):
    table, (*shape, column, value, count) = read(shared / name), SHAPES[name]
    assert [*table.shape, table[column].to_list().count(value)] == [*shape, count]


def test_nsl_kdd_alerts_and_corrections(shared):
    train, test = (read(shared / f"data/nsl-kdd/KDD{part}+.txt.gz") for part in ("Train", "Test"))
    base = CaseBase.build(train, families=shared / "data/kdd99/attack_families.csv")
    assert base.info()["set_aside"] == {"difficulty": "a second label"}
    figures = evaluate(base, test)
    assert figures["alerts"]["accuracy"] >= 0.89 and figures["alerts"]["false_alarm_rate"] <= 0.11
    assert figures["unseen"]["rows"] == 3750 and figures["unseen"]["alerted"] >= 0.8

    families = dict(read(shared / "data/kdd99/attack_families.csv", header=False).rows())
    half = test[::2]
    mistakes = half.filter(base.detect(half)["verdict"] != half["label"].replace(families))[:100]
    base.teach(mistakes)
    assert evaluate(base, mistakes)["accuracy"] == 1
    assert evaluate(base, test[1::2])["accuracy"] >= 0.9


def test_unsw_confidence_is_calibrated_and_false_alarms_meet_the_budget(shared):
    table = read(shared / "data/unsw-nb15/UNSW_NB15_testing-set.csv.gz")
    held = np.random.default_rng(0).random(table.height) < 0.25
    base = CaseBase.build(table.filter(~held), "attack_cat")
    assert set(base.info()["set_aside"]) == {"id", "label"}
    figures = evaluate(base, table.filter(held))
    assert figures["calibration_error"] <= 0.03 and figures["accuracy"] > 0.85
    assert figures["alerts"]["false_alarm_rate"] <= 0.015


def test_information_gain_matches_weka(shared):
    base = CaseBase.build(read(shared / "data/ionosphere/ionosphere.arff"), weights="gain")
    top = base.weights.table().head(10)
    assert [int(name[1:]) for name in top["feature"]] == [5, 6, 33, 29, 3, 21, 34, 8, 13, 7]
    weka = [0.462, 0.440, 0.401, 0.391, 0.384, 0.378, 0.370, 0.368, 0.361, 0.354]
    assert top["gain"].round(3).to_list() == weka


def test_a_capture_gives_the_flows_that_zeek_logged(shared):
    names = ("pcap/wikipedia.pcap", "zeek/wikipedia.conn.log")
    same = [name for name in SCHEMA if name != "service"]
    ours, zeeks = (read(shared / "formats" / name)[same].sort(same) for name in names)
    assert ours.height == 34
    assert_frame_equal(ours, zeeks)


@pytest.mark.parametrize(
    ("name", "flows", "packets"),
    [
        ("pcap/ftp-ipv6.pcap", 6, 136),
        ("pcap/vlan-pcp-dei.pcapng", 1, 9),
        ("pcap/linux-sll2.pcap", 2, 4),
        ("nfdump/wikipedia.nfdump.csv", 34, 126),
    ],
)
def test_other_sensors_lose_no_packet(shared, name, flows, packets):
    found = read(shared / "formats" / name)
    assert (found.height, (found["src_packets"] + found["dst_packets"]).sum()) == (flows, packets)


def test_a_benign_eve_log_has_no_attack_and_our_community_ids(shared):
    found = read(shared / "formats/suricata/skype.eve.json")
    assert (found.height, found["sid"].count(), set(found["label"])) == (292, 3, {"normal"})
    ends = found["src_ip", "src_port", "dst_ip", "dst_port", "proto"].rows()
    assert [community_id(*flow) for flow in ends] == found["community_id"].to_list()


@pytest.mark.parametrize(("version", "count"), [(2, 4013), (3, 4022)])
def test_the_community_rules_import_and_spare_benign_traffic(shared, version, count):
    folder, base = shared / "formats/rules", CaseBase.for_rules()
    kinds = base.rules.load(
        [folder / f"snort{version}-community.rules.gz", folder / "classification.config"]
    )
    assert sum(kinds.values()) == count and kinds["active"] <= 0.022 * count
    assert not base.detect(read(shared / "formats/suricata/skype.eve.json"))["alert"].any()


def test_the_infected_host_of_ctu13_stands_out(shared):
    rows = read(shared / "data/ctu13/capture20110816.binetflow.gz")
    first, second = rows[: rows.height // 2], rows[rows.height // 2 :]
    hosts = CaseBase.build(first, families={"*botnet*": "botnet", "*": "normal"}).incidents(second)
    assert hosts["host"][0] == "147.32.84.165" and hosts["shown"].sum() <= 10
    quiet = first.filter(~first["Label"].str.contains("Botnet"))
    assert "147.32.84.165" in CaseBase.build(quiet, baseline=True).incidents(second)["host"][:3]


def test_three_sensors_join_in_one_table(shared):
    names = ("zeek/wikipedia.conn.log", "suricata/skype.eve.json", "nfdump/wikipedia.nfdump.csv")
    assert read([shared / "formats" / name for name in names]).height == 34 + 292 + 34
