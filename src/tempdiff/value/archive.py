"""The file format: a zip of model.json and the .npy arrays that it names. It never holds code."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from ..bases import Basis
from ..errors import BasisMismatchError, LogError
from ..files import PathLike, written_atomically
from .building import build

FORMAT_VERSION = 1
MAX_BYTES = 2**31
_HEADER = "model.json"


class _UserError(LogError):
    """The file is sound, but the caller must do something more."""


def write(path: PathLike, model: object, **other_parts: object) -> None:
    arrays: list[np.ndarray] = []
    parts = {name: _encode(part, arrays) for name, part in {"model": model, **other_parts}.items()}
    header = {"format": "tempdiff", "version": FORMAT_VERSION, **parts}
    with written_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)


def read(
    path: PathLike, kinds: Iterable[type], user_code: Iterable[Basis] = (), part: str = "model"
) -> Any:
    """A saved part or None, built only from `kinds`, with `user_code` put back in order."""
    by_name = {kind.__name__: kind for kind in kinds}
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, by_name, iter(user_code), part)
        except _UserError as error:
            raise LogError(f"{path} {error}") from None
        except BasisMismatchError:
            raise
        except Exception as error:  # damage can surface as almost any exception
            raise LogError(
                f"{path} is damaged, or is not a tempdiff model: restore it or fit again"
            ) from error


def _read(
    archive: zipfile.ZipFile, kinds: dict[str, type], user_code: Iterator[Basis], wanted: str
) -> Any:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise _UserError(f"is damaged, or unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
    header = json.loads(archive.read(_HEADER))
    if header["version"] > FORMAT_VERSION:
        raise _UserError(
            f"has format version {header['version']}, and this tempdiff reads up to "
            f"{FORMAT_VERSION}: upgrade tempdiff"
        )
    unread = set(archive.namelist())

    def decode(node: Any) -> Any:
        match node:
            case {"array": name}:
                unread.remove(name)  # naming an array many times would get round the limit
                array = np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                if array.dtype not in (np.float64, np.int64, np.bool_):
                    raise TypeError(array.dtype)
                return array
            case {"kind": kind, "fields": contents}:
                return build(kinds[kind], {name: decode(part) for name, part in contents.items()})
            case {"pairs": pairs}:
                return {decode(key): decode(part) for key, part in pairs}
            case {"user_code": description}:
                code = next(user_code, None)
                if code is None:
                    raise _UserError(
                        f"was fitted with your own {description}, and a model file holds no "
                        "code: pass the same basis again, as in load(path, basis=...)"
                    )
                return code
            case {"list": parts}:
                return list(map(decode, parts))
            case list():
                return tuple(map(decode, node))
        return node

    return decode(header["model"] if wanted == "model" else header.get(wanted))


def _encode(node: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(node, np.ndarray):
        arrays.append(node)  # in its own order, on which the rounding of products depends
        return {"array": f"{len(arrays) - 1}.npy"}
    if isinstance(node, Basis):
        return {"user_code": repr(node)}
    if is_dataclass(node):
        contents = {part.name: _encode(getattr(node, part.name), arrays) for part in fields(node)}
        return {"kind": type(node).__name__, "fields": contents}
    if isinstance(node, dict):
        return {"pairs": _encode(tuple(node.items()), arrays)}
    if isinstance(node, list):
        return {"list": _encode(tuple(node), arrays)}
    if isinstance(node, tuple):
        return [_encode(part, arrays) for part in node]
    return node.item() if isinstance(node, np.generic) else node
