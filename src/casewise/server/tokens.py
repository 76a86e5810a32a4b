"""Who may call: named tokens, each with a role."""

import os
import secrets
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import polars as pl

from casewise.errors import CasewiseError, quoted
from casewise.names import name_key
from casewise.tables import read, write
from casewise.tables.writing import WRITERS

ANALYST, READER = "analyst", "reader"
_SHORTEST = 20


class Caller(NamedTuple):
    name: str
    role: str
    token: str


class Tokens:
    def __init__(self, callers: Sequence[Caller]) -> None:
        self.callers = list(callers)
        # Looking up a digest takes no longer for a guess that is nearly right.
        self._by_digest = {sha256(each.token.encode()).digest(): each for each in callers}

    def caller(self, token: bytes) -> Caller | None:
        return self._by_digest.get(sha256(token).digest())

    @classmethod
    def made(cls, analysts: Sequence[str], readers: Sequence[str], path: Path | None) -> "Tokens":
        """New tokens for the names that the file at `path` lacks. It then has them too."""
        known = {each.name: each for each in _read(path)} if path and path.exists() else {}
        if not analysts and not readers and not known:
            analysts, readers = [ANALYST], [READER]
        count = len(known)
        for name, role in [*((n, ANALYST) for n in analysts), *((n, READER) for n in readers)]:
            token = f"cw_{secrets.token_urlsafe(24)}"
            if known.setdefault(name, Caller(name, role, token)).role != role:
                raise CasewiseError(f"{quoted(name)} cannot be both an analyst and a reader.")
        if path and len(known) > count:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            write(
                [pl.DataFrame(list(known.values()), Caller._fields, orient="row")],
                path,
                WRITERS[".csv"],
            )
        return cls(list(known.values()))


def _read(path: Path) -> list[Caller]:
    if not path.stat().st_size:
        return []
    table = read(path, header=True).rename(name_key)
    if not set(Caller._fields) <= set(table.columns):
        raise CasewiseError(f'{path} needs the columns "name", "role" and "token".')
    rows = table.select(Caller._fields).cast(pl.String).fill_null("").rows()
    callers = [Caller(name, role.casefold(), token) for name, role, token in rows]
    for name, role, token in callers:
        if not name or role not in (ANALYST, READER) or len(token) < _SHORTEST:
            raise CasewiseError(
                f"{path}: {quoted(name)} needs a name, the role {ANALYST} or {READER}, and a "
                f"token of {_SHORTEST} characters or more."
            )
    if any(len({each[at] for each in callers}) < len(callers) for at in (0, 2)):
        raise CasewiseError(f"{path} has a name or a token twice.")
    return callers
