"""A copy of a text file's rows, for when the engine cannot be trusted with the file itself.

It would pair a stray quote with one far below, and it misreads a mixture of line ends.
"""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from ...errors import LogError
from .dialect import COMMENT_MARK
from .engine import MAX_LINE_BYTES
from .sections import Sections

_BLOCK_CHARACTERS = 2**16


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise LogError(f"{path} cannot be read: {error}") from None


def lines_of(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            raise LogError(f"{path}: a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        yield line.removesuffix("\n")


def mixes_line_ends(file: TextIO) -> bool:
    """In what has been read so far."""
    return isinstance(file.newlines, tuple)


def is_tidy(path: Path, skip: int, sections: Sections) -> bool:
    with opened(path) as file:
        changes = any(map(sections.may_change, _blocks(file, path, skip)))
        return not (changes or mixes_line_ends(file))


def tidied(path: Path, skip: int, sections: Sections) -> Iterator[str]:
    """The text below the first `skip` lines, in pieces."""
    with opened(path) as file:
        for block in _blocks(file, path, skip):
            if '"' in block or sections.may_change(block):
                lines = iter(block.split("\n"))
                rows = aligned(lines, lines_of(file, path), sections)
                yield "".join(row + "\n" for row in rows)
            else:
                yield block + "\n"


def aligned(lines: Iterator[str], below: Iterator[str], sections: Sections) -> Iterator[str]:
    """The rows that start in these `lines`. A quoted cell may go on into those `below`."""
    separator = sections.dialect.separator
    quoted_cell = re.compile(rf'(?:^|{re.escape(separator or " ")}) *"(?:[^"]|"")*+("?)')
    for line in lines:
        parts = [line]
        is_open = separator and '"' in line and "" in quoted_cell.findall(line)
        if is_open and not (COMMENT_MARK.match(line) or line in sections.titles):
            length = len(line)
            for more in chain(lines, below):
                parts.append(more)
                length += len(more) + 1
                if length > MAX_LINE_BYTES or "" not in quoted_cell.findall('"' + more):
                    break
        record = "\n".join(parts)
        if (row := sections.aligned(record)) or not record:
            yield row


def _blocks(file: TextIO, path: Path, skip: int) -> Iterator[str]:
    """Whole lines, without the last one's end."""
    lines = lines_of(file, path)
    for _ in range(skip):
        next(lines)
    while block := file.read(_BLOCK_CHARACTERS):
        yield block[:-1] if block.endswith("\n") else block + next(lines, "")
