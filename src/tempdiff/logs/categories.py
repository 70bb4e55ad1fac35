"""Categories as numbers.

A label's code is a hash of its text, so it is the same in every log and every model.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..errors import LogError

MAX_CATEGORIES = 4000
# Such as 10% or $12, which is a reading and not a label.
AMOUNT = re.compile(r"[-+−]?(\d[\d.,]*\s*([%‰$€£¥]|°[CF]?)|[$€£¥]\s*\d[\d.,]*)")


def factorise(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct values, and each row's position among them."""
    changes = np.flatnonzero(np.append(True, values[1:] != values[:-1]))[: len(values)]
    if values.dtype.kind == "O":  # hashing objects is much faster than sorting them
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(v, len(seen)) for v in values[changes]], dtype=np.int64)
        distinct = np.fromiter(seen, dtype=object)
    else:
        distinct, codes = np.unique(values[changes], return_inverse=True)
    return distinct, np.repeat(codes, np.diff(changes, append=len(values)))


def as_labels(values: NDArray[Any]) -> NDArray[Any]:
    """Labels that were read as numbers, as the text that they were written in."""
    if values.dtype.kind != "f":
        return values
    distinct, rows = factorise(values)
    return np.array(["" if x != x else f"{x:.16g}" for x in distinct], dtype=object)[rows]


def is_missing(label: Any) -> bool:
    return label is None or str(label) in ("", "<NA>") or label != label


def code_of(label: str) -> float:
    digest = hashlib.blake2b(label.encode(errors="replace"), digest_size=6).digest()
    return float(int.from_bytes(digest))


def encode(values: NDArray[Any]) -> tuple[Floats, tuple[str, ...]]:
    """Each row's code, or NaN where it has no label, and the distinct labels."""
    try:
        distinct, rows = factorise(values)
    except TypeError:  # pandas' missing value cannot be compared
        distinct, rows = factorise(np.array(["" if is_missing(v) else str(v) for v in values]))
    labels = [
        "" if is_missing(v) else unicodedata.normalize("NFC", str(v).strip()) for v in distinct
    ]
    codes = np.array([code_of(label) if label else np.nan for label in labels])
    return codes[rows], tuple(sorted(set(labels) - {""}))


def folded(name: str) -> str:
    """A name without the differences that a person would not see, or would not care about."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def spelling_key(label: str) -> str:
    return folded(label).rstrip(".")


def note_spelling(name: str, label: str, spellings: dict[str, str]) -> None:
    """Add a label to a column's `spellings`, unless it is a second way to write one of them."""
    if (twin := spellings.setdefault(spelling_key(label), label)) != label:
        raise LogError(
            f"{name} has both {twin!r} and {label!r}: spell them alike if they are one "
            "category, and rename one if they are two"
        )


def require_distinct_spellings(name: str, labels: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for label in labels:
        note_spelling(name, label, spellings)


def require_categories(name: str, labels: tuple[str, ...]) -> None:
    if len(labels) > MAX_CATEGORIES:
        raise LogError(
            f"{name} has {len(labels):,} different texts, and the limit for categories is "
            f"{MAX_CATEGORIES:,}: group them, or leave the column out of the state"
        )
