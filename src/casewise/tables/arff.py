"""Weka's ARFF, dense and sparse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from casewise.errors import CasewiseError, RowError, listed, quoted
from casewise.names import value_key
from casewise.tables.source import Batch, Source
from casewise.tables.values import as_numbers, column_names

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"""(?:^|[,\t])\s*({_QUOTED}|[^,\t%]*) *|%.*""")
_ENTRY = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]*)")
_PLAIN = r"""^(?: *(?:'[^'\\,]*' *|[^'"%\t{,]*)(?:,|$))*$"""
"""A line in which every comma parts two values, and every apostrophe encloses one."""
_JAVA_DATES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H"}
_JAVA_DATES |= {"mm": "%M", "ss": "%S", "SSS": "%3f", "Z": "%z", "'": ""}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    values: tuple[str, ...] = ()
    pattern: str = ""


def recognises(source: Source) -> bool:
    lines = [line for line in source.first_lines if not line.startswith(("%", "```"))]
    return bool(lines) and lines[0].lower().startswith("@relation")


def read(source: Source) -> Iterator[Batch]:
    attributes: list[_Attribute] = []
    in_data = False
    for lines in source.lines():
        text = pl.col("text").str.strip_chars()
        lines = lines.with_columns(text).filter(~text.str.contains("^(%|```)"))
        for number, line in () if in_data else lines.iter_rows():
            if line.lower().startswith("@attribute"):
                attributes.append(_attribute(source, number, line))
                source.check_width(len(attributes))
            elif in_data := line.lower().startswith("@data"):
                lines = lines.filter(pl.col("number") > number)
                break
        if in_data:
            with source.batch(
                _table(source, lines, attributes), lines["number"]
            ).locating() as cells:
                frame = pl.DataFrame(list(map(_typed, cells, attributes)))
            yield source.batch(frame, lines["number"])
    if not in_data:
        raise CasewiseError(f"{source.name} has an ARFF header but no @data line.")


def _table(source: Source, lines: pl.DataFrame, attributes: list[_Attribute]) -> pl.DataFrame:
    names, text = column_names([attribute.name for attribute in attributes]), lines["text"]
    if (
        names
        and (text.str.contains(_PLAIN) & (text.str.count_matches(",") == len(names) - 1)).all()
    ):
        cells = text.str.replace_all("'", "", literal=True).str.split_exact(",", len(names) - 1)
        return cells.struct.rename_fields(names).struct.unnest()
    rows = [_row(source, number, line, attributes) for number, line in lines.rows()]
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")


def _bare(cell: str) -> str:
    if cell[:1] in ("'", '"') and cell[-1] == cell[0]:
        cell = re.sub(r"\\(.)", r"\1", cell[1:-1]) if "\\" in cell else cell[1:-1]
    return cell.strip()


def _cells(line: str) -> list[str]:
    matches = _CELL.finditer(f" {line}")
    return [_bare(match[1].strip()) for match in matches if match[1] is not None]


def _attribute(source: Source, number: int, line: str) -> _Attribute:
    match = _ATTRIBUTE.match(line)
    name, declared = (_bare(match[1]), match[2]) if match else ("", "")
    if declared.startswith("{") and "}" in declared:
        values = _cells(declared[1 : declared.rindex("}")])
        return _Attribute(name, "nominal", tuple(dict.fromkeys(values)))
    kind, pattern = [*declared.split(maxsplit=1), "", ""][:2]
    if kind.lower() in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric")
    if kind.lower() in ("string", "date"):
        return _Attribute(name, kind.lower(), pattern=_bare(pattern) or "yyyy-MM-dd'T'HH:mm:ss")
    raise source.error(number, "an attribute must be numeric, nominal, string or date.")


def _row(source: Source, number: int, line: str, attributes: list[_Attribute]) -> list[str]:
    if line.startswith("{"):
        # What a sparse row leaves out is 0, which for a nominal attribute is its first value.
        row = [attribute.values[0] if attribute.values else "0" for attribute in attributes]
        entries = _ENTRY.findall(line)
        if "}" not in line or any(int(index) >= len(row) for index, _ in entries):
            raise source.error(number, f"this sparse row does not fit {len(row)} attributes.")
        for index, cell in entries:
            row[int(index)] = _bare(cell.strip())
        return row
    row = _cells(line) if re.search(r"""['"%\t]""", line) else line.split(",")
    if len(row) != len(attributes):
        problem = f"this row has {len(row)} values, but there are {len(attributes)} attributes."
        raise source.error(number, problem)
    return row


def _typed(text: pl.Series, attribute: _Attribute) -> pl.Series:
    text = text.str.strip_chars().replace(["?", ""], None)
    if attribute.kind == "string":
        return text
    if attribute.kind == "numeric":
        column, wrong = as_numbers(text)
        expected = "a number"
    elif attribute.kind == "nominal":
        declared = {value_key(value): value for value in attribute.values}
        spellings = {cell: declared.get(value_key(cell)) for cell in text.drop_nulls().unique()}
        spellings |= {value: value for value in attribute.values}
        column = text.replace_strict(
            spellings, default=None, return_dtype=pl.Enum(attribute.values)
        )
        wrong = column.is_null() & text.is_not_null()
        expected = f"one of {listed(attribute.values)}"
    else:
        pattern = re.sub("|".join(_JAVA_DATES), lambda m: _JAVA_DATES[m[0]], attribute.pattern)
        lacking = "".join(field for field in (" %m", " %d") if field[1:] not in pattern)
        lacking = lacking.replace(" %m", "") if "%b" in pattern else lacking
        padded = text + " 1" * lacking.count("%")
        column = padded.str.to_datetime(pattern + lacking, time_unit="us", strict=False)
        wrong, expected = column.is_null() & text.is_not_null(), f"a date as {attribute.pattern}"
    for row in wrong.arg_true().head(1):
        raise RowError(row, f"{quoted(text.name)} holds {quoted(text[row])}, not {expected}.")
    return column
