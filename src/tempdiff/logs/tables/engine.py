"""Connecting to DuckDB, and quoting for it."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb

from ...errors import LogError

Connection = duckdb.DuckDBPyConnection
MAX_LINE_BYTES = 2_000_000


def connect(*, files: bool) -> Connection:
    """A connection that never downloads or spills to disk, and without `files` reaches none."""
    connection = _database(files, os.getpid()).cursor()
    connection.sql("SET enable_progress_bar = false")
    return connection


@cache
def _database(files: bool, _process: int) -> Connection:
    """Starting one is slow, so it is kept. A forked process lacks its threads, and starts anew."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "enable_external_file_cache": False,
            # This one evaluates every fallback for every cell, even where none is needed.
            "disabled_optimizers": "common_subexpressions",
        }
    )
    connection.sql("SET GLOBAL TimeZone = 'UTC'")
    if not files:
        connection.sql("SET enable_external_access = false")
        connection.sql("SET allowed_configs = ['enable_progress_bar']")
        connection.sql("SET lock_configuration = true")
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def is_about_encoding(error: Exception) -> bool:
    return isinstance(error, UnicodeError) or "invalid unicode" in str(error).lower()


@contextmanager
def explained(subject: str, advice: str = "") -> Iterator[None]:
    """Turn the engine's many-line errors into one line about `subject`."""
    try:
        yield
    except (duckdb.Error, UnicodeError) as error:
        message = str(error)
        if is_about_encoding(error):
            cause = "it is not UTF-8 text; save it as UTF-8 CSV, or as Parquet"
        elif "line size" in message.lower():
            cause = f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
        elif "does not support a full read" in message:  # no line end in a whole buffer
            cause = f"a quote is never closed, or a line is longer than {MAX_LINE_BYTES:,} bytes"
        else:
            cause = message.split("\n")[0].split("Error: ", 1)[-1]
        raise LogError(f"{subject}: {cause}{advice}") from None
    except OSError as error:
        raise LogError(f"{subject}: {error.strerror or error}") from None
