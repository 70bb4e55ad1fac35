"""A file with a JSON object on each line, as a table with a column of text for each key."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import LogError
from .dialect import Numerals
from .engine import Connection, literal
from .header import HEAD_LINES
from .layout import lines_sql
from .table import Table

MAX_KEYS, MAX_KEY_LENGTH = 2000, 1000
Key = tuple[str, ...]  # the way down through nested objects


def json_table(connection: Connection, path: Path, source: str, decimal: str | None) -> Table:
    lines = f"(SELECT line FROM {lines_sql(path, 0)} WHERE regexp_matches(line, '\\S'))"
    try:
        keys = _keys(connection, lines, source)
    except RecursionError:
        raise LogError(f"{source} has objects nested too deeply to read: flatten them") from None
    pointers = ("".join("/" + p.replace("~", "~0").replace("/", "~1") for p in key) for key in keys)
    cells = f"json_extract_string(line, [{', '.join(map(literal, pointers))}])"
    first = connection.sql(f"SELECT {cells} FROM (FROM {lines} LIMIT {HEAD_LINES})").fetchall()
    head = [[(cell or "").strip() for cell in row] for (row,) in first]
    numerals = Numerals.of((cell for row in head for cell in row), None, decimal)
    # Numbers in quotes may have a decimal comma, but JSON's own never do.
    columns = (
        f"replace(cells[{k + 1}], '.', ',') AS c{k}"
        if has_fractions and numerals.decimal == ","
        else f"cells[{k + 1}] AS c{k}"
        for k, has_fractions in enumerate(keys.values())
    )
    query = f"SELECT {', '.join(columns)}, false AS ragged FROM (SELECT {cells} cells FROM {lines})"
    names = [".".join(key) for key in keys]
    return Table(
        connection, source, names, ["VARCHAR"] * len(keys), head, [query], numerals, path=path
    )


def _keys(connection: Connection, lines: str, source: str) -> dict[Key, bool]:
    """Every key in the file, and whether it ever holds a fraction."""
    keys: dict[Key, bool] = {}
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT try(json_structure(line)) FROM {lines}")
        done = 0
        while batch := cursor.fetchmany(2048):
            for (shape,) in dict.fromkeys(batch):
                if not (shape or "").startswith("{"):
                    raise LogError(
                        f"row {done + batch.index((shape,)) + 1} of {source} is not a JSON object: "
                        "write one whole object on each line"
                    )
                for key, kind in _leaves(json.loads(shape), ()):
                    if len(".".join(key)) > MAX_KEY_LENGTH:
                        raise LogError(
                            f"{source} has a key longer than the limit of {MAX_KEY_LENGTH:,} "
                            "characters, with those it is nested in: shorten it"
                        )
                    keys[key] = keys.get(key, False) or kind == "DOUBLE"
                if len(keys) > MAX_KEYS:
                    raise LogError(
                        f"{source} has more than the limit of {MAX_KEYS:,} keys: drop some"
                    )
            done += len(batch)
    if not keys:
        raise LogError(f"{source} is empty: give a file with a JSON object on each line")
    return keys


def _leaves(shape: dict[str, Any], above: Key) -> Iterator[tuple[Key, Any]]:
    for name, kind in shape.items():
        if isinstance(kind, dict):
            yield from _leaves(kind, (*above, name))
        else:
            yield (*above, name), kind
