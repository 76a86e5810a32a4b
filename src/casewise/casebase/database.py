"""The SQLite file: making, opening and locking it, and what its errors mean.

It uses a rollback journal, so a base at rest is one file, and opens in a read-only folder.
"""

import os
import sqlite3
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from casewise.errors import CasewiseError, StoreError
from casewise.tables.writing import replacing

FORMAT = 1
_APPLICATION = int.from_bytes(b"case")
_PATIENCE = 120
_PROBLEMS = {
    "SQLITE_NOTADB": "is not a case base",
    "SQLITE_CORRUPT": "is damaged or cut off. Restore it from a copy",
    "SQLITE_FULL": "cannot grow, as the disk is full. Nothing was changed",
    "SQLITE_IOERR": "cannot be read or written; the disk may be full. Nothing was changed",
    "SQLITE_READONLY": "or its folder is read-only. Nothing was changed",
    "SQLITE_CANTOPEN": "cannot be opened. Check its permissions, and its folder's",
    "SQLITE_BUSY": f"has been locked by another program for {_PATIENCE} s. Nothing was changed",
}


@contextmanager
def explaining(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        problem = _PROBLEMS.get(code, f"cannot be used: {error}")
        raise StoreError(f"{name} {problem.rstrip('.')}.") from None
    except zlib.error:
        raise StoreError(f"{name} {_PROBLEMS['SQLITE_CORRUPT']}.") from None


class Database:
    def __init__(self, path: Path | None, name: str | None = None) -> None:
        self.path = path
        self.name = name or str(path or "The case base")
        self.openings = 0
        self._connect()

    def _connect(self) -> None:
        self._inode = self._inode_now()
        address = f"{self.path.as_uri()}?mode=rw" if self.path else ":memory:"
        with explaining(self.name):
            self.connection = sqlite3.connect(
                address, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, uri=True
            )
            weakref.finalize(self, self.connection.close)
            self.connection.execute("PRAGMA synchronous = EXTRA")
            self.connection.execute("PRAGMA secure_delete = ON")
            self.connection.execute("PRAGMA trusted_schema = OFF")
        self.openings += 1

    def _inode_now(self) -> int:
        try:
            return self.path.stat().st_ino if self.path else 0
        except OSError as error:
            raise CasewiseError(f"Cannot open {self.name}: {error.strerror}.") from None

    def _pragma(self, name: str) -> int:
        return self.connection.execute(f"PRAGMA {name}").fetchone()[0]

    def stamp(self) -> None:
        self.connection.execute(f"PRAGMA application_id = {_APPLICATION}")
        self.connection.execute(f"PRAGMA user_version = {FORMAT}")

    def check(self) -> None:
        with explaining(self.name):
            application, version = self._pragma("application_id"), self._pragma("user_version")
        if application != _APPLICATION:
            raise CasewiseError(f"{self.name} is not a case base.")
        if version > FORMAT:
            raise CasewiseError(
                f"{self.name} has format {version}, and this casewise reads up to {FORMAT}. "
                "Upgrade casewise."
            )

    def _follow(self) -> bool:
        """Move to the file that has taken this one's name, if one has."""
        replaced = self._inode_now() != self._inode
        if replaced:
            self.connection.close()
            self._connect()
            self.check()
        return replaced

    def version(self) -> tuple[int, int]:
        """Something that differs after another connection has changed the file."""
        self._follow()
        with explaining(self.name):
            return self.openings, self._pragma("data_version")

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[None]:
        """See one state of the file. A writer waits its turn, and is durable on leaving."""
        if self.connection.in_transaction:
            yield
            return
        with explaining(self.name):
            self.connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            try:
                while writing and self._follow():
                    self.connection.execute("BEGIN IMMEDIATE")
                yield
                self.connection.commit()
            except BaseException:
                self.connection.rollback()
                raise


def refuse_to_overwrite(path: str | os.PathLike[str]) -> None:
    if Path(path).expanduser().exists():
        raise CasewiseError(f"{path} exists already. To replace it, pass --force, or force=True.")


@contextmanager
def drafting(path: str | os.PathLike[str], force: bool) -> Iterator[Database]:
    """An empty database that takes its name only once it is whole."""

    def publish(draft: Path, target: Path) -> None:
        with ExitStack() as stack:
            if not force:
                refuse_to_overwrite(path)
            elif target.exists():
                # This waits for its writers, and rolls back what a killed one left half done.
                with suppress(CasewiseError):
                    old = Database(target)
                    stack.enter_context(closing(old.connection))
                    stack.enter_context(old.transaction(writing=True))
            # SQLite would play a leftover journal into the new file.
            target.with_name(f"{target.name}-journal").unlink(missing_ok=True)
            if force:
                draft.replace(target)
            else:
                _link(draft, target)
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            with stack:
                os.fsync(folder)

    with replacing(Path(path), publish) as draft:
        draft.touch()
        database = Database(draft, str(path))
        with closing(database.connection):
            yield database


def _link(draft: Path, target: Path) -> None:
    """Unlike a rename, a link fails if the name was taken meanwhile."""
    try:
        os.link(draft, target)
    except FileExistsError:
        raise
    except OSError:  # The file system has no links.
        draft.rename(target)
