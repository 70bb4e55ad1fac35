"""The file format: a zip of model.json and the .npy arrays that it names. It never holds code."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..bases import Basis
from ..errors import BasisMismatchError, LogError
from ..files import PathLike, written_atomically
from . import format1
from .format1 import Saved
from .profiles import without_sample
from .schema import MODELS, Schema
from .value import ValueModel

FORMAT_VERSION = 2
MAX_BYTES = 2**31
_HEADER = "model.json"


class _UserError(LogError):
    """The file is sound, but the caller must do something more."""


def write(path: PathLike, schema: Schema = MODELS, private: bool = False, **parts: object) -> None:
    arrays: list[np.ndarray] = []
    names = {record.kind: name for name, record in schema.items()}

    def encode(node: Any) -> Any:
        match node:
            case np.ndarray():
                arrays.append(node)  # in its own order, on which the rounding of products depends
                return {"array": f"{len(arrays) - 1}.npy"}
            case np.generic():
                return node.item()
            case None | int() | float() | str():
                return node
            case tuple():
                return list(map(encode, node))
            case list():
                return {"list": list(map(encode, node))}
            case dict():
                return {"pairs": list(map(encode, node.items()))}
            case Basis():
                return {"user_code": repr(node)}
            case ValueModel():
                node = without_sample(node)
        name = next(names[kind] for kind in type(node).__mro__ if kind in names)
        return {"kind": name, "fields": {k: encode(v) for k, v in schema[name].of(node).items()}}

    header = {"format": "tempdiff", "version": FORMAT_VERSION}
    header |= {name: encode(part) for name, part in parts.items()}
    packed = io.BytesIO()  # a zip is written by seeking, which a pipe does not allow
    with written_atomically(path, private) as file:
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
            for number, array in enumerate(arrays):
                with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)
        file.write(packed.getbuffer())


def read(
    path: PathLike,
    user_code: Iterable[Basis] = (),
    part: str = "model",
    schema: Schema = MODELS,
    upgrade: Callable[[Saved], Saved] = format1.upgrade,
) -> Any:
    """A saved part or None, built only from the `schema`, with `user_code` put back in order."""
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            with zipfile.ZipFile(file) as archive:
                return _build(_unpack(archive, part, upgrade), schema, iter(user_code))
        except _UserError as error:
            raise LogError(f"{path} {error}") from None
        except BasisMismatchError:
            raise
        except Exception as error:  # damage can surface as almost any exception
            raise LogError(
                f"{path} is damaged, or is not a tempdiff model: restore it or fit again"
            ) from error


def _unpack(archive: zipfile.ZipFile, part: str, upgrade: Callable[[Saved], Saved]) -> Any:
    """The part as plain values and `Saved` records of the current format."""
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
                record = Saved(kind, {name: decode(each) for name, each in contents.items()})
                return upgrade(record) if header["version"] == 1 else record
            case {"user_code": description}:
                return Saved("user code", {"description": description})
            case {"pairs": pairs}:
                return {decode(key): decode(each) for key, each in pairs}
            case {"list": items}:
                return list(map(decode, items))
            case list():
                return tuple(map(decode, node))
        return node

    return decode(header["model"] if part == "model" else header.get(part))


def _build(node: Any, schema: Schema, user_code: Iterator[Basis]) -> Any:
    match node:
        case Saved("user code", {"description": description}):
            if code := next(user_code, None):
                return code
            raise _UserError(
                f"was fitted with your own {description}, and a model file holds no code: pass "
                "the same basis again, as in load(path, basis=...)"
            )
        case Saved(kind, contents):
            return schema[kind].build(_build(contents, schema, user_code))
        case dict():
            return {key: _build(each, schema, user_code) for key, each in node.items()}
        case list() | tuple():
            return type(node)(_build(each, schema, user_code) for each in node)
    return node
