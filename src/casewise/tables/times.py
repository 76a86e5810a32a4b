"""Dates and times in their usual spellings."""

import re

import polars as pl

from casewise.errors import RowError, quoted

_CLOCK = r"(?:[ T,]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?)?"
_DATE = (
    r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}日?|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}|\d{1,2}/\d{1,2}/\d\d"
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ](?:\d\d){1,2}|[A-Za-z]{3,9} \d{1,2},? \d{4}"
)
_PARTS = (
    r"^(?<a>\w+?)[-/. 年](?<b>\w+?)[-/., 月]+(?<c>\d+)日?"
    r"(?:[ T,]+(?<hour>\d+):(?<minute>\d+)(?::(?<second>[\d.]+))? ?(?<half>[AP]M)?"
    r" ?(?:Z|UTC|(?<zone>[-+]\d\d):?(?<zone_minute>\d\d))?)?$"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = f"^(?:{_DATE}){_CLOCK}$"


def looks_like_times(text: pl.Series) -> bool:
    """Whether every cell is written as a date, whether or not its meaning is clear."""
    present = text.drop_nulls()
    return bool(len(present) and re.match(_TIME, present[0]) and present.str.contains(_TIME).all())


def as_times(text: pl.Series) -> pl.Series | None:
    """The times in UTC, or None unless every cell is a time and the column reads only one way."""
    if (times := _year_first(text)) is not None:
        return times
    if not looks_like_times(text):
        return None
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    first = parts.drop_nulls("a").row(0, named=True)
    orders = ["abc"] if len(first["a"]) == 4 and first["a"].isdigit() else ["cba", "cab"]
    if re.match(r"\s*\d+\.", text.drop_nulls()[0]):
        orders = orders[:1]  # Nobody who writes 01.02.2024 means January.
    readings = [_assemble(parts, *order).alias(text.name) for order in orders]
    whole = [times for times in readings if times.null_count() == text.null_count()]
    return whole[0] if whole and all(times.equals(whole[0]) for times in whole) else None


def _year_first(text: pl.Series) -> pl.Series | None:
    """The fast way, for a column in one of the spellings that programs use."""
    pattern = r"\d{4}([-/])\d\d\1\d\d([ T])\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?"
    if not (found := re.fullmatch(pattern, str(text.drop_nulls().first()))):
        return None
    zone = "%#z" if found[4] else ""
    form = f"%Y{found[1]}%m{found[1]}%d{found[2]}%H:%M:%S%.f{zone}"
    times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return times.dt.replace_time_zone(None) if times.null_count() == text.null_count() else None


def _assemble(parts: pl.DataFrame, year: str, month: str, day: str) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    named = pl.col(month).str.slice(0, 3).str.to_lowercase()
    months = named.replace(_MONTHS, [str(number) for number in range(1, 13)])
    century = pl.when(number(year) < 69).then(2000).when(number(year) < 100).then(1900).otherwise(0)
    date = pl.format("{}-{}-{}", number(year) + century, months, day)
    plain = pl.when(pl.col("half").is_null()).then(number("hour"))
    hour = plain.otherwise(number("hour") % 12 + 12 * (pl.col("half") == "PM").cast(pl.Int64))
    sign = pl.when(pl.col("zone").str.starts_with("-")).then(-1).otherwise(1)
    zone = (number("zone") * 60 + sign * number("zone_minute")).fill_null(0)
    clock = pl.duration(
        minutes=(hour * 60 + number("minute")).fill_null(0) - zone,
        microseconds=(pl.col("second").cast(pl.Float64) * 1e6).round().cast(pl.Int64).fill_null(0),
    )
    midnight = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    return parts.select(midnight + clock).to_series()


def as_seconds(column: pl.Series) -> pl.Series:
    """Seconds since 1970, from times, from their spellings, or from numbers that already are."""
    if column.dtype == pl.String and (times := as_times(column.str.strip_chars())) is not None:
        column = times
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us") / 1e6
    seconds = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and 0 < seconds.count() < column.count():
        return seconds.fill_null(as_seconds(column.set(seconds.is_not_null(), None)))
    if len(rows := (seconds.is_null() & column.is_not_null()).arg_true()):
        odd = (~column.cast(pl.String).str.contains(_TIME)).arg_true()
        row = odd[0] if len(odd) else rows[0]
        problem = "is not a time" if len(odd) else "could be day first or month first"
        raise RowError(
            row,
            f"{quoted(column.name)} holds {quoted(column[row])}, which {problem}. "
            "Write times like 2024-01-31 13:45.",
        )
    return seconds
