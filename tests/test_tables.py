"""Files as people save them."""

import gzip
import re
from datetime import datetime

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from casewise import CasewiseError, read
from casewise.tables import source, write

CLEAN = """day,size,kind,label
2024-01-31,1.5,tcp,normal
2024-02-01,1200.25,udp,攻击
2024-02-13,,tcp,normal
"""
TABLE = pl.DataFrame(
    {
        "day": [datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2024, 2, 13)],
        "size": [1.5, 1200.25, None],
        "kind": ["tcp", "udp", "tcp"],
        "label": ["normal", "攻击", "normal"],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "grouped digits": SEMICOLONS.replace("1200", "1.200"),
    "separator hint": f"sep=;\n{SEMICOLONS}",
    "title": f"Flows, January\n\n{CLEAN}",
    "padded title": f"Flows,,,\n,,,\n{CLEAN}",
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "units": CLEAN.replace("label\n", "label\n(UTC),kB,,\n"),
    "totals": f"{CLEAN}Total,1201.75,,\n",
    "padding": CLEAN.replace(",", " , "),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NaN": CLEAN.replace(",,", ",NaN,"),
    "day first": re.sub(r"(\d+)-(\d+)-(\d+)", r"\3.\2.\1", CLEAN),
    "month first": re.sub(r"(\d+)-0(\d)-(\d+)", r"\2/\3/\1", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines with a comment": f"// exported\n{TABLE.write_ndjson()}",
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form, saved):
    assert_frame_equal(read(saved(FORMS[form])), TABLE)


REFUSED = {
    "is empty": "",
    "--encoding": CLEAN.encode("gb18030"),
    "line 3: this row has 2 fields": "a,b,c\n1,2,3\n4,5\n6,7,8\n",
    "never closed": 'a,b\n1,x\n2,"y\n3,z\n',
    "line 2.*--decimal": "a;b\n1,234;x\n2,345;y\n",
    "cut-off gzip": gzip.compress(CLEAN.encode() * 99)[:-30],
    "line 2: this is not JSON": '{"a": 1}\n{"a": \n{"a": 2}\n',
    "limit on nesting": '{"a":' * 500 + "1" + "}" * 500,
    'line 2: "1:x"': "1 1:2 2:3\n1 1:x\n",
    "the limit is 100,000": "1 1:2 900000:3\n",
    "not a readable workbook": b"PK\x03\x04 nonsense",
    "not whole Parquet": b"PAR1\x15 nonsense",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_gets_its_cause_named(message, saved):
    with pytest.raises(CasewiseError, match=message):
        read(saved(REFUSED[message]))


def test_another_encoding_can_be_named(saved):
    assert_frame_equal(read(saved(CLEAN.encode("gb18030")), encoding="gb18030"), TABLE)


def test_files_are_joined_by_column_name(saved):
    table = read(saved("a_b,c\n1,x\n", "one"), saved(" C ,A B\ny,2.5\n", "two"))
    assert table.to_dict(as_series=False) == {"a_b": [1, 2.5], "c": ["x", "y"]}


def test_a_file_with_no_header_keeps_its_first_row(saved):
    assert read(saved("1,2,x\n3,4,y\n5,6,x\n")).rows() == [(1, 2, "x"), (3, 4, "y"), (5, 6, "x")]


def test_semicolons_within_a_cell_are_not_separators(saved):
    assert read(saved("n,m,why\n" + "1,2,a; b; c\n" * 50)).row(0) == (1, 2, "a; b; c")


def test_chunks_change_nothing(saved, monkeypatch):
    path = saved("n,text\n" + "".join(f'{n},"line\n{n}"\n' for n in range(500)) + "0.5,end\n")
    whole = read(path)
    monkeypatch.setattr(source, "CHUNK", 700)
    assert_frame_equal(read(path), whole)
    assert whole.row(499) == (499, "line\n499")


def test_sparse_formats_mean_zero(saved):
    arff = "@relation r\n@attribute a numeric\n@attribute b {x,y}\n@data\n{0 2}\n{1 y}\n"
    assert read(saved(arff)).rows() == [(2, "x"), (0, "y")]
    assert read(saved("+1 1:0.5 3:2\n-1 2:1\n")).rows() == [(1, 0.5, 0, 2), (-1, 0, 1, 0)]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_what_is_written_reads_back(suffix, tmp_path):
    table = TABLE.with_columns(note=pl.Series(["=1+1", 'a,"b"', "@cmd"]))
    write([table[:2], table[2:]], tmp_path / f"out.{suffix}")
    assert_frame_equal(read(tmp_path / f"out.{suffix}"), table)


def test_text_does_not_become_a_formula(tmp_path):
    table = pl.DataFrame({"=name": ["=1+1", "-5"]})
    for name in ("out.csv", "out.xlsx"):
        write([table], tmp_path / name)
    assert (tmp_path / "out.csv").read_text() == "'=name\n'=1+1\n-5\n"
    assert {
        cell.data_type for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    } == {"s"}


def test_a_failed_write_leaves_the_old_file(saved):
    def frames():
        yield TABLE
        raise CasewiseError("stop")

    path = saved("old", "out.csv")
    with pytest.raises(CasewiseError):
        write(frames(), path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_a_workbooks_numbers_keep_their_value(tmp_path):
    table = pl.DataFrame(
        {"small": [1.779e-11, 0.123456789012345], "plain": [1.234, 3.456], "ticks": ["1,5", "2,5"]}
    )
    write([table], tmp_path / "a.xlsx")
    assert_frame_equal(
        read(tmp_path / "a.xlsx")["small", "plain"], table["small", "plain"], check_exact=True
    )


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ('a,b,label\n1.234,"2,5",x\n3.456,"4,5",y\n', (1.234, 2.5, "x")),
        ("400,410,label\n1,2,x\n3,4,y\n", (1, 2, "x")),
        (
            'a,b,c\n17.5%,"$1,204.10",4-Jan-20\n2%,$3.00,14-Feb-21\n',
            (0.175, 1204.1, datetime(2020, 1, 4)),
        ),
        ("a;b\n17,5 %;3,50 €\n2 %;1,00 €\n", (0.175, 3.5)),
        ("a,b,label\n<5,<5,\n1,2,x\n3,4,y\n", ("<5", "<5", None)),
    ],
)
def test_cells_mean_what_they_say(saved, content, first):
    assert read(saved(content)).row(0) == first


def test_a_column_renamed_between_files_is_refused(saved):
    with pytest.raises(CasewiseError, match=r'two has the columns "bytes" where .*one has "size"'):
        read(saved("a,b,size\n1,2,3\n", "one"), saved("a,b,bytes\n1,2,3\n", "two"))
