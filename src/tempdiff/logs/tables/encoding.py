"""Text that is not UTF-8, which is the only encoding that DuckDB reads."""

import gzip
import io
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from ...errors import LogError
from .engine import is_about_encoding, path_literal

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_BLOCK_BYTES = 2**16

Result = TypeVar("Result")


def encoding_of(sample: bytes) -> str | None:
    """The codec for text that starts like this, or None if it is not text."""
    import chardet  # slow to import, and seldom needed

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]


@dataclass
class TextFile:
    """A file is read where it is until DuckDB finds it is not UTF-8, so UTF-8 costs nothing."""

    path: Path
    scratch: Callable[[], Path]  # makes a temporary folder
    copy: Path | None = None

    def read(self, reader: Callable[[Path], Result]) -> Result:
        try:
            return reader(self.copy or self.path)
        except (duckdb.Error, UnicodeError) as error:
            if self.copy or not is_about_encoding(error):
                raise
        self.copy = self._as_utf8()
        return reader(self.copy)

    def run(self, fetch: Callable[[str, Path], Result], sql: str) -> Result:
        """Fetch SQL that names the file, from its copy if it needs one."""
        named = path_literal(self.path)
        return self.read(lambda path: fetch(sql.replace(named, path_literal(path)), path))

    def _as_utf8(self) -> Path:
        copy, packed = self.scratch() / self.path.name, self.path.suffix.lower() == ".gz"
        opened: Any = partial(gzip.open, compresslevel=1) if packed else open
        try:
            with opened(self.path, "rb") as source:
                # Blocks of whole lines, of which those in ASCII show nothing about the encoding.
                blocks = iter(
                    lambda: source.read(_BLOCK_BYTES) + source.readline(_BLOCK_BYTES), b""
                )
                encoding = encoding_of(next((b for b in blocks if not b.isascii()), b""))
                if encoding is None:
                    raise LogError(f"{self.path} is not text: save it as CSV or Parquet")
                source.seek(0)
                with opened(copy, "wt", encoding="utf-8", newline="") as target:
                    shutil.copyfileobj(io.TextIOWrapper(source, encoding, newline=""), target)
        except UnicodeError:
            raise LogError(
                f"{self.path} is not UTF-8, UTF-16 or Windows-1252 throughout: save it as UTF-8"
            ) from None
        except (EOFError, zlib.error) as error:
            raise LogError(f"{self.path} cannot be unpacked: {error}") from None
        return copy
