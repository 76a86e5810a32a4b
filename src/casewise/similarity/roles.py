"""What each column of a table is for: the label, a feature, or something that only comes along."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from casewise.errors import CasewiseError, listed, quoted, unknown
from casewise.names import name_key, value_key, words
from casewise.tables.times import looks_like_times

ID, TIME, ADDRESS = "an id", "a time", "an address"
SECOND_LABEL, IGNORED, EMPTY, NESTED = "a second label", "ignored", "empty", "not a single value"
SENSORS_OWN, UNSELECTED = "not in the flow schema", "not selected"
CARRIED = (ID, TIME, ADDRESS)
"""The roles of the columns that identify a record, and so appear beside its verdict."""

_SOURCE, _TARGET = "(src|source|orig|client)", "(dst|dest|destination|resp|server)"
_HOST = "(ip|addr|address|ipaddr|ip ?addr(ess)?|host|h)"
SOURCE_HOST = re.compile(rf"(id |ipv[46] |ip )?{_SOURCE} ?{_HOST}|saddr|ip src|源ip|源地址")
TARGET_PORT = re.compile(rf"(id |l4 )?{_TARGET} ?(port|p)|dport|dsport|目的端口")
_NAMES = {
    ID: r"(.* )?(id|uid|uuid|guid)|(case|row|record|flow|sample|user)id|unnamed \d+|index|idx"
    r"|row( (no|number|names?))?|rownames|序号|编号",
    TIME: r"(.* )?(timestamp|datetime|date)|ts|time|[sl]time|(start|end|last|event) ?time"
    r"|(first|last) seen|(created|updated) at|时间戳?|日期",
    ADDRESS: rf"{SOURCE_HOST.pattern}|(id |ipv[46] |ip )?{_TARGET} ?{_HOST}|daddr|ip dst"
    rf"|(.* )?(ip|mac)( addr(ess)?)?|(id |l4 )?{_SOURCE} ?(port|p)|sport|目的ip|目的地址",
}
_LABEL = r"(.* )?labels?|attack ?(cat|category|type|name)|标签"
_PERHAPS_LABEL = r"(.* )?class|target|y|outcome|diagnosis|species|attack|类别|分类"
_ABOUT_LABEL = r"difficulty( level)?|attempted category"
_LABEL_LIKE = rf"{_PERHAPS_LABEL}|(sub ?)?category|type|family|(is )?(attack|malicious|anomaly)"
_ADDRESS_TEXT = r"^(\d{1,3}(\.\d{1,3}){3}(:\d+)?|[0-9a-fA-F]{0,4}(:[0-9a-fA-F]{0,4}){3,7}|.*::.*)$"
NORMAL = ("normal", "benign", "正常")


def is_named(pattern: str | re.Pattern[str], name: str) -> bool:
    """Whether a name fits, whether or not its capitals start words."""
    return any(re.fullmatch(pattern, " ".join(words(form))) for form in (name, name.lower()))


def find_columns(names: Iterable[str], columns: Sequence[str], what: str = "column") -> list[str]:
    """The columns that the user means by these names."""
    exact, folded = set(columns), {name_key(column): column for column in columns}
    found = []
    for name in map(str, names):
        if name not in exact and name_key(name) not in folded:
            raise unknown(what, name, columns)
        found.append(name if name in exact else folded[name_key(name)])
    return found


def find_label(table: pl.DataFrame) -> str:
    """The label column, if only one could be it."""
    for pattern in (_LABEL, _PERHAPS_LABEL):
        candidates = [name for name in table.columns if is_named(pattern, name)]
        if pattern == _PERHAPS_LABEL:
            # A measurement called y is no label.
            candidates = [
                c for c in candidates if not table[c].dtype.is_float() or table[c].n_unique() <= 20
            ]
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            break
    else:
        worded = [c.name for c in table if not c.dtype.is_numeric() and not c.dtype.is_temporal()]
        last = table.columns[-1]
        if worded == [last] and 2 * table[last].n_unique() <= table.height:
            return last
        few = max(20, int(table.height**0.5))
        candidates = [
            column.name
            for column in reversed(table.get_columns()[-200:])
            if not column.dtype.is_nested() and 1 < column.n_unique() <= few
        ]
    choice = f"It could be {listed(candidates)}. " if candidates else ""
    raise CasewiseError(
        f"Cannot tell which column is the label. {choice}"
        "Name it with --label, or pass --no-label, or --baseline to take every row as normal."
    )


def find_normal(labels: Sequence[str], wanted: Sequence[object] | None) -> list[str]:
    """The labels that mean "nothing wrong": those asked for, or the one that says so."""
    by_key = {value_key(label): label for label in labels}
    if wanted is None:
        found = [by_key[key] for key in NORMAL if key in by_key]
        if len(found) > 1:
            raise CasewiseError(
                f"Cannot tell which label is normal. It could be {listed(found)}. "
                "Name each with --normal, or pass --no-normal."
            )
        return found
    for value in wanted:
        if value_key(value) not in by_key:
            raise CasewiseError(
                f"No row has the normal label {quoted(value)}. The labels are {listed(labels)}."
            )
    return list(dict.fromkeys(by_key[value_key(value)] for value in wanted))


def named_role(name: str) -> str | None:
    """The role of an id, a time or an address, if the name says so."""
    return next((role for role, pattern in _NAMES.items() if is_named(pattern, name)), None)


def role(column: pl.Series, label: pl.Series | None, is_first: bool) -> str | None:
    """Why a column is no feature, or None if it is one."""
    name = column.name
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return NESTED
    # Unlike a source port, a sport is a word.
    is_game = name_key(name) == "sport" and not column.cast(pl.String).str.contains(r"\d").any()
    if (found := named_role(name)) and not is_game:
        return found
    if column.dtype in (pl.Date, pl.Datetime):
        return TIME
    if is_named(f"{_LABEL}|{_ABOUT_LABEL}", name):
        return SECOND_LABEL
    if label is not None and is_named(_LABEL_LIKE, name) and _restates(column, label):
        return SECOND_LABEL
    if column.null_count() == len(column):
        return EMPTY
    if column.dtype == pl.String:
        return _text_role(column.drop_nulls())
    return ID if is_first and _numbers_rows(column) else None


def _text_role(text: pl.Series) -> str | None:
    if looks_like_times(text):
        return TIME
    sample = text.head(1000)
    if 2 * sample.str.contains(_ADDRESS_TEXT).sum() > len(sample):
        return ADDRESS
    are_numbers = sample.str.contains(r"^\s*[-+(]?([1-9]|0[.,])[-+\d.,\seE)]*$").mean()
    if len(text) >= 20 and sample.n_unique() > 0.95 * len(sample) and not are_numbers:
        return ID if text.n_unique() > 0.95 * len(text) else None
    return None


def _numbers_rows(column: pl.Series) -> bool:
    """Whether a first column counts the rows or, having no name, holds serial numbers."""
    if not column.dtype.is_integer() or len(column) < 20:
        return False
    steps = column.cast(pl.Int64, strict=False).diff()
    if column.name != "column_1":
        return (
            bool((steps == 1).all()) and column[0] in (0, 1) and is_named("no|nr|n|#?", column.name)
        )
    return column.n_unique() >= 0.9 * len(column) and (
        column.n_unique() == len(column) or (steps >= 0).sum() >= 0.8 * len(column)
    )


def _restates(column: pl.Series, label: pl.Series) -> bool:
    """Whether a column is a coarser or finer form of the label."""
    pairs = pl.DataFrame([column.alias("column"), label.alias("label")]).n_unique()
    kinds = column.n_unique()
    return kinds > 1 and 2 * kinds <= len(column) and pairs in (kinds, label.n_unique())
