"""Opening paths, globs and frames as tables."""

import glob
import os
import re
import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import LogError
from .encoding import TextFile
from .engine import Connection, connect, explained
from .formats import format_of
from .frames import FRAME, SOURCES, frame_table
from .header import file_layout
from .json_lines import json_table
from .layout import DEFERRED_QUERIES
from .parquet import parquet_table
from .table import Table
from .workbooks import sheets_as_text


def open_tables(
    source: Any, wanted: Sequence[str], decimal: str | None
) -> Generator[Table, None, None]:
    """A table for each file that a path, a glob or a list of them names, or for a data frame.

    A table can be read until the next one is asked for. That, or closing the generator, removes
    any temporary copy.
    """
    if decimal not in (None, ".", ","):
        raise LogError(f"decimal must be '.' or ',', not {decimal!r}")
    if isinstance(source, Table):
        yield source
        return
    with connect(files=True) as connection:
        if not isinstance(source, str | os.PathLike | list | tuple):
            with explained(FRAME):
                table = frame_table(connection, source, decimal)
            yield table
            return
        for path in _paths(source):
            with ExitStack() as folders:
                with explained(str(path)):
                    scratch = partial(_temporary_folder, folders)
                    tables = _file_tables(connection, path, wanted, decimal, scratch)
                yield from tables


def _temporary_folder(folders: ExitStack) -> Path:
    return Path(folders.enter_context(tempfile.TemporaryDirectory()))


def _paths(source: Any) -> list[Path]:
    paths: list[Path] = []
    patterns = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise LogError(f"a list must hold only paths: {SOURCES}")
    for pattern in map(os.path.expanduser, patterns):
        found = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if not found:
            raise LogError(f"there is no file {pattern}")
        paths += map(Path, sorted(found, key=_natural_order))
    if not paths:
        raise LogError("the list of files is empty")
    for path in paths:
        if not path.is_file():
            raise LogError(f"{path} is not a file: name files, or a glob such as 'logs/*.csv'")
    return paths


def _natural_order(name: str) -> list[Any]:
    """So that part2 comes before part10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


def _file_tables(
    connection: Connection,
    path: Path,
    wanted: Sequence[str],
    decimal: str | None,
    scratch: Callable[[], Path],
) -> list[Table]:
    def text(source: str, file: Path) -> Table:
        if kind == "json lines":
            return json_table(connection, file, source, decimal)
        try:
            return _text_table(connection, file, source, wanted, decimal, scratch)
        except LogError as error:
            raise LogError(str(error).replace(str(file), source)) from None

    def text_table(source: str, path: Path) -> Table:
        file = TextFile(path, scratch)
        return replace(file.read(partial(text, source)), file=file)

    kind = format_of(path)
    if kind == "parquet":
        return [parquet_table(connection, path, decimal)]
    if kind == "workbook":
        sheets = sheets_as_text(path, wanted, decimal, scratch())
        tables = [text_table(*sheet) for sheet in sheets.items()]
        if decimal is None and any(table.numerals.decimal == "," for table in tables):
            return _file_tables(connection, path, wanted, ",", scratch)  # numbers must match text
        return tables
    return [text_table(str(path), path)]


def _text_table(
    connection: Connection,
    path: Path,
    source: str,
    wanted: Sequence[str],
    decimal: str | None,
    scratch: Callable[[], Path],
) -> Table:
    layout = file_layout(path, wanted, decimal)
    return Table(
        connection,
        source,
        list(layout.dialect.names),
        ["VARCHAR"] * len(layout.dialect.names),
        layout.head,
        list(DEFERRED_QUERIES),
        layout.dialect.numerals,
        partial(layout.clean_query, path),
        path,
        complete=partial(layout.completed, scratch),
    )
