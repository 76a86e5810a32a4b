"""When two spellings mean the same column, category or label."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache, partial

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
    ['tcp', 'tcp', '80', '080', '', '']
    """
    text = "" if value is None else _tidy(str(value))
    if text.casefold() in ("?", "nan"):
        return ""
    if _NUMBER.fullmatch(text) and not (text.isdecimal() and text.startswith("0")):
        number = Decimal(text)
        return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")
    text = text.rstrip(".") or text
    return text if keep_case else text.casefold()


def loose_key(key: str) -> str:
    """What a key becomes on its way through a spreadsheet or another program.

    >>> loose_key("007"), loose_key("true"), loose_key("00")
    ('7', '1', '0')
    """
    return (
        (key.lstrip("0") or "0") if key.isdecimal() else {"true": "1", "false": "0"}.get(key, key)
    )


def numbering(keys: Iterable[tuple[str, int]]) -> Callable[[str], int | None]:
    """Look up a key's number: exactly, or else by its loose form."""
    exact = dict(keys)
    return partial(_looked_up, exact, {loose_key(key): n for key, n in reversed(exact.items())})


def _looked_up(exact: dict[str, int], loose: dict[str, int], key: str) -> int | None:
    return exact[key] if key in exact else loose.get(loose_key(key))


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
