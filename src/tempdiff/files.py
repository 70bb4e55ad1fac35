"""Writing a file so that it is either whole or untouched."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

_OWNER_ONLY = 0o600


@contextmanager
def written_atomically(path: PathLike, private: bool = False) -> Iterator[BinaryIO]:
    """A file keeps its permissions, unless `private`. A pipe or a device is written through."""
    try:
        old = Path(path).stat() if Path(path).exists() else None
        if old is not None and (descriptor := _standard_stream(old)):
            with os.fdopen(os.dup(descriptor), "wb") as file:
                yield file
        elif old is not None and not stat.S_ISREG(old.st_mode):
            with Path(path).open("wb") as file:
                yield file
        else:
            yield from _replacing(Path(path).resolve(), old, private)
    except OSError as error:  # name the user's file, not the draft
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def is_closed_pipe(error: BaseException | None) -> bool:
    """Windows reports one as an invalid argument."""
    unnamed = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return unnamed or isinstance(error, BrokenPipeError)


def _standard_stream(status: os.stat_result) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):  # it is closed
            if status.st_ino and os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None


def _replacing(target: Path, old: os.stat_result | None, private: bool) -> Iterator[BinaryIO]:
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    mode = _OWNER_ONLY if private or old else 0o666
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old and not private:
            with suppress(OSError):  # some file systems have no permissions
                draft.chmod(stat.S_IMODE(old.st_mode))
                if hasattr(os, "chown"):
                    os.chown(draft, -1, old.st_gid)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
