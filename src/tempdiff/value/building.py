"""Building a dataclass from saved fields, which must be what its annotations say."""

from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

_annotations = cache(get_type_hints)


def build(kind: Any, contents: dict[str, Any]) -> Any:
    for name, value in contents.items():
        if not _conforms(value, _annotations(kind)[name]):
            raise TypeError(f"{kind.__name__}.{name} cannot be this {type(value).__name__}")
    later = {part.name for part in fields(kind) if not part.init} & set(contents)
    built = kind(**{name: value for name, value in contents.items() if name not in later})
    for name in later:
        object.__setattr__(built, name, contents[name])
    return built


def _conforms(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        (scalar,) = get_args(parts[-1]) or parts[-1:] or (Any,)
        return isinstance(value, np.ndarray) and (scalar is Any or value.dtype == scalar)
    if origin in (int, float):
        whole = isinstance(value, int) and abs(value) < 2**127
        return whole or (origin is float and isinstance(value, float))
    if origin is Any or not isinstance(origin, type):
        return True
    if not isinstance(value, origin):
        return False
    if isinstance(value, dict) and parts:
        return all(_conforms(key, parts[0]) and _conforms(v, parts[1]) for key, v in value.items())
    if isinstance(value, tuple) and parts and ... not in parts:
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    if isinstance(value, tuple | list) and parts:
        return all(_conforms(item, parts[0]) for item in value)
    return True
