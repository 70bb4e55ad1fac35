"""Matching the names that users type to the names in a table."""

import csv
import difflib
from collections.abc import Sequence

from ...errors import LogError
from ..categories import folded

MAX_COLUMNS = 10_000


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    exact = [k for k, name in enumerate(names) if name == wanted]
    return exact or [k for k, name in enumerate(names) if folded(name) == folded(wanted)]


def position(wanted: str, names: Sequence[str], source: str) -> int:
    found = matches(wanted, names)
    if len(found) > 1:
        raise LogError(f"{source} has {len(found)} columns called {wanted!r}: rename all but one")
    if not found:
        raise LogError(f"{source} has no column {wanted!r}: {suggestion(wanted, names)}")
    return found[0]


def named_columns(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The `wanted` names, with those rejoined that are one column's name split at its commas."""
    split = {name: list(map(folded, name.split(","))) for name in names if "," in name}
    pieces, joined, start = list(map(folded, wanted)), [], 0
    while start < len(wanted):
        fits = [
            name for name, parts in split.items() if pieces[start : start + len(parts)] == parts
        ]
        count = max((len(split[name]) for name in fits), default=1)
        whole = [name for name in fits if len(split[name]) == count]
        if len(whole) > 1:
            raise LogError(
                f"the columns {whole} are alike: put double quotes round the one you mean"
            )
        joined.append(whole[0] if whole else wanted[start])
        start += count
    return joined


def suggestion(wanted: str, names: Sequence[str]) -> str:
    listed = ", ".join(repr(name[:40]) for name in names[:30]) + (", …" if len(names) > 30 else "")
    close = difflib.get_close_matches(wanted, names, n=1)
    return (f"did you mean {close[0]!r}? " if close else "") + f"its columns are {listed}"


def column_list(record: str) -> list[str]:
    """A list of columns is one CSV record, so that a name may be quoted."""
    try:
        names = next(csv.reader([record], skipinitialspace=True), [])
    except csv.Error:
        names = []
    if not names or not all(names):
        raise LogError(f"{record!r} is not a list of columns: separate their names with commas")
    return names
