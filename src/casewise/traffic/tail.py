"""A log that is still being written: its new whole lines, through rotation and truncation."""

import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from casewise import progress
from casewise.errors import CasewiseError
from casewise.tables.reading import explaining
from casewise.tables.source import CHUNK, LONGEST_LINE, Batch, ReadOptions, Source
from casewise.traffic.reading import batches_of

_CHECKED, _HEADER_BYTES = 512, 1 << 16
_BINARY = (
    b"\x1f\x8b",
    b"PAR1",
    b"PK\x03\x04",
    b"\xd4\xc3",
    b"\xa1\xb2",
    b"\n\r\r\n",
    b"\xff\xfe",
    b"\xfe\xff",
)


class Position(NamedTuple):
    inode: int = 0
    offset: int = 0
    checksum: int = 0
    """Of the bytes just before `offset`. If they change, the file was written anew."""
    header: str = ""
    """The last one seen. A writer whose log is emptied under it does not repeat its header."""


def _shape(path: Path) -> str:
    return re.sub(r"\d+", "0", path.name)


class Tail:
    def __init__(self, path: Path, options: ReadOptions, position: Position) -> None:
        self.path, self.position, self._options = path, position, options
        self._file: IO[bytes] | None = None
        self._memory: dict[Any, Any] = {}
        # The log may have been rotated, or copied and emptied, while nobody was watching.
        if position.inode and not self._find(list(path.parent.iterdir())):
            progress.notice(f"{path} was replaced, and the rest of the old log is not beside it.")
        if self._file is None:
            self._open()

    def _open(self, path: Path | None = None) -> None:
        self._file = (path or self.path).open("rb", buffering=0)
        self.position = Position(os.fstat(self._file.fileno()).st_ino, header=self.position.header)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _checksum(self, file: IO[bytes], offset: int) -> int:
        start = max(0, offset - _CHECKED)
        file.seek(start)
        return zlib.crc32(file.read(offset - start))

    def _find(self, candidates: list[Path]) -> bool:
        """Move to a file that has what was read last at the same place.

        The very file is best, and after that the longest copy.
        """
        found = {path: path.stat() for path in candidates if path.is_file()}
        inode = self.position.inode
        for path in sorted(found, key=lambda p: (found[p].st_ino != inode, -found[p].st_size)):
            if os.access(path, os.R_OK) and (self.position.offset or found[path].st_ino == inode):
                file = path.open("rb", buffering=0)
                if self._checksum(file, self.position.offset) == self.position.checksum:
                    self.close()
                    self._file = file
                    self.position = self.position._replace(inode=os.fstat(file.fileno()).st_ino)
                    return True
                file.close()
        return False

    def read(self) -> bytes:
        """The whole lines that are new, or nothing. A rotated log is read to its end first."""
        if self._file is None:
            if not self.path.exists():
                return b""
            self._open()
        assert self._file is not None
        inode, offset, checksum, header = self.position
        try:
            successor = self.path.stat()
            is_rotated = successor.st_ino != inode and successor.st_size > 0
        except FileNotFoundError:
            is_rotated = False
        if self._checksum(self._file, offset) != checksum:
            if not self._find(sorted(self.path.parent.glob(f"{self.path.stem}*"))):
                self.position = Position(inode, header=header)
            return self.read()
        data = self._file.read(CHUNK)
        if len(data) == CHUNK and b"\n" not in data:
            data += self._file.read(LONGEST_LINE)
            if b"\n" not in data and len(data) > LONGEST_LINE:
                raise CasewiseError(f"{self.path}: a line is longer than {LONGEST_LINE:,} bytes.")
        if not offset and data.startswith(_BINARY):
            raise CasewiseError(f"{self.path} cannot be followed. That needs plain lines of text.")
        if not (lines := data[: data.rfind(b"\n") + 1] or data * is_rotated) and is_rotated:
            self._move_on()
            return self.read()
        offset += len(lines)
        if lines and offset - len(lines) < _HEADER_BYTES:
            header = self._header().decode("latin-1") or header
        self.position = Position(inode, offset, self._checksum(self._file, offset), header)
        return lines

    def _move_on(self) -> None:
        """To the next rotated file, if the log was rotated again meanwhile, or else to the log."""
        assert self._file is not None
        done = os.fstat(self._file.fileno())
        self.close()
        with suppress(OSError):
            found = {path: path.stat() for path in self.path.parent.iterdir() if path.is_file()}
            shapes = {_shape(path) for path, facts in found.items() if facts.st_ino == done.st_ino}
            live = self.path.stat().st_ino
            later = [
                path
                for path, facts in found.items()
                if _shape(path) in shapes
                and facts.st_mtime_ns > done.st_mtime_ns
                and facts.st_ino != live
            ]
            # Another log's files, such as eth2.log beside eth1.log, are none of its rotations.
            later = [
                path for path in later if re.match(rf"{re.escape(self.path.stem)}[-._]", path.name)
            ]
            if later:
                self._open(min(later, key=lambda path: found[path].st_mtime_ns))

    def _header(self) -> bytes:
        """What the start of the file says about all its lines."""
        assert self._file is not None
        self._file.seek(0)
        lines = self._file.read(_HEADER_BYTES).splitlines(keepends=True)
        if lines[0].lstrip(b"\xef\xbb\xbf").startswith(b"{"):
            return b""
        if lines[0].startswith(b"#"):
            return b"".join(
                line for line in lines[:12] if line.startswith(b"#") and line.endswith(b"\n")
            )
        fields = lines[0].replace(b",", b" ").replace(b";", b" ").split()
        has_figures = any(field.replace(b".", b"").isdigit() for field in fields)
        is_other_format = self.position.header.startswith("#") or len(fields) < 2
        return b"" if has_figures or is_other_format else lines[0]

    def batches(self, lines: bytes) -> Iterator[Batch]:
        """Parse what `read` has just given, or some of its lines."""
        header = self.position.header.encode("latin-1")
        if header.startswith(b"#"):
            lines = (
                b"".join(line for line in lines.splitlines(True) if not line.startswith(b"#"))
                if b"#" in lines
                else lines
            )
        body = lines.removeprefix(header)
        if not body.strip():
            return
        content = header + body
        source = Source(str(self.path), io.BytesIO(content), content[: 1 << 16], self._options)
        source.memory = self._memory
        with explaining(source.name, self._options):
            yield from batches_of(source)
