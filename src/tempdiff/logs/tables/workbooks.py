"""The sheets of an Excel workbook as text files, so that the rules for text apply to them.

openpyxl hands over a row at a time. Faster readers allocate every cell that a sheet spans.
"""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...errors import LogError
from ..categories import folded
from .header import HEAD_LINES
from .names import MAX_COLUMNS

_MAX_BYTES, _SMALL_BYTES, _MAX_RATIO = 2**30, 2**22, 100
_MAX_ROWS = 2**20  # Excel's own limit
_CELL = re.compile(rb"[<:]c[ />]")


def sheets_as_text(
    path: Path, wanted: Sequence[str], decimal: str | None, folder: Path
) -> dict[str, Path]:
    """A file in `folder` for each sheet that holds most `wanted` names, by its name in messages."""
    import openpyxl  # slow to import, and seldom needed

    room = min(_SMALL_BYTES + _MAX_RATIO * path.stat().st_size, _MAX_BYTES)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they concern styles and charts
            archive = zipfile.ZipFile(file)
            _require_room(path, sum(part.file_size for part in archive.infolist()), room)
            _require_short_rows(path, archive)
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                sheets = _likeliest(path, book.worksheets, wanted, room)
                copies = {}
                for k, sheet in enumerate(sheets):
                    source = f"{path}, sheet {sheet.title}" if len(sheets) > 1 else str(path)
                    copies[source] = folder / f"{k}.tsv"
                    _write(_rows(path, sheet, decimal, room), copies[source])
                return copies
    except LogError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        cause = str(error).split("\n")[0][:100] or type(error).__name__
        raise LogError(f"{path} cannot be read as a workbook ({cause}): save it again") from None


def _require_room(path: Path, size: int, room: int) -> None:
    if size > room:
        raise LogError(
            f"{path} unpacks to more than the limit of {room:,} bytes for a workbook of its size: "
            "save the table as CSV"
        )


def _require_short_rows(path: Path, archive: zipfile.ZipFile) -> None:
    """openpyxl builds a whole row before we can count its cells."""
    for name in filter(lambda name: "worksheets/" in name, archive.namelist()):
        with archive.open(name) as sheet:
            while block := sheet.read(2**20):
                if b"row" not in block and len(_CELL.findall(block)) > MAX_COLUMNS:
                    raise LogError(
                        f"{path} has a row past the limit of {MAX_COLUMNS:,} columns: delete the "
                        "cells outside the table"
                    )


def _likeliest(path: Path, sheets: list[Any], wanted: Sequence[str], room: int) -> list[Any]:
    targets = set(map(folded, wanted))

    def merit(sheet: Any) -> tuple[int, bool]:
        head = filter(None, islice(_rows(path, sheet, None, room), HEAD_LINES))
        found = max((len(targets.intersection(map(folded, row))) for row in head), default=-1)
        return found, sheet.sheet_state == "visible"

    merits = list(map(merit, sheets))
    best = [sheet for sheet, each in zip(sheets, merits, strict=True) if each == max(merits)]
    return best if max(merits)[0] > 0 else best[:1]


def _rows(path: Path, sheet: Any, decimal: str | None, room: int) -> Iterator[list[str]]:
    """Rows of text without their last empty cells. `room` bounds the work, however sparse."""
    sheet.reset_dimensions()  # the size that a sheet claims is often wrong
    size = width = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else _text(value, decimal) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        size += max(width, len(values)) + sum(map(len, cells))
        _require_room(path, size, room)
        if number > _MAX_ROWS or width > MAX_COLUMNS:
            raise LogError(
                f"{path}: sheet {sheet.title} is past the limit of {_MAX_ROWS:,} rows and "
                f"{MAX_COLUMNS:,} columns; delete the cells outside the table"
            )
        yield cells


def _text(value: Any, decimal: str | None) -> str:
    if isinstance(value, float):
        return repr(value).replace(".", decimal or ".")
    if isinstance(value, datetime) and value.time() == time():  # the time may have its own column
        return str(value.date())
    return " ".join(str(value).split())


def _write(rows: Iterator[list[str]], copy: Path) -> None:
    """Every row is as wide as the first ones, since a cell beyond those can have no heading."""
    head = list(islice(rows, HEAD_LINES))
    width, empty_rows = max(map(len, head), default=0), 0
    with copy.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        for row in chain(head, rows):
            if row:  # so empty rows at the end, which only have a style, are never written
                writer.writerows([[""] * width] * empty_rows + [(row + [""] * width)[:width]])
            empty_rows = 0 if row else empty_rows + 1
