"""When two spellings mean the same column, category or label."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_INVISIBLE = dict.fromkeys([0, 0x200B, 0xFEFF])


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """A column's name without its letter case, padding and underscores.

    >>> name_key(" Flow  Duration") == name_key("flow_duration")
    True
    """
    return _tidy(name.replace("_", " ")).casefold()


@lru_cache(maxsize=1 << 16, typed=True)
def value_key(value: object, keep_case: bool = False) -> str:
    """A category or label without its spelling. The key of a missing value is empty.

    >>> [value_key(value) for value in (" TCP", "tcp.", 80.0, "080", "?", float("nan"))]
    ['tcp', 'tcp', '80', '80', '', '']
    """
    text = "" if value is None else _tidy(str(value))
    if text.casefold() in ("?", "nan"):
        return ""
    if _NUMBER.fullmatch(text):
        number = Decimal(text)
        return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")
    text = text.rstrip(".") or text
    return text if keep_case else text.casefold()


def words(name: str) -> list[str]:
    """The words of a column's name, however they are joined.

    >>> words("SrcAddr"), words("id.orig_h")
    (['src', 'addr'], ['id', 'orig', 'h'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def distinct(names: Iterable[str]) -> list[str]:
    """Number the repeats among column names.

    >>> distinct(["a", "b", "a"])
    ['a', 'b', 'a_2']
    """
    wanted = list(names)
    reserved = set(wanted)
    repeats: dict[str, int] = {}
    result = []
    for name in wanted:
        number = repeats.get(name, 0) + 1
        while number > 1 and f"{name}_{number}" in reserved:
            number += 1
        repeats[name] = number
        result.append(name if number == 1 else f"{name}_{number}")
    return result
