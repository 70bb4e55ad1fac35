"""Writing CSV in which text stays text, even in a spreadsheet."""

import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from .tables.engine import connect, explained, literal

_FORMULA = r"^\s*[-=+@\t\r]"
_NUMBER = r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*$"


def inert(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    return "'" + text if re.match(_FORMULA, text) and not re.match(_NUMBER, text) else text


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(rows)
    return output.getvalue()


def write_csv(
    file: BinaryIO, columns: Sequence[tuple[str, NDArray[Any]]], header: bool = True
) -> None:
    """NaN and masked cells are written empty."""
    if header:
        file.write(csv_text([[inert(name) for name, _ in columns]]).encode())
    if len(columns[0][1]) == 0:
        return
    cells = [_cell(f"c{k}", values) for k, (_, values) in enumerate(columns)]
    if len(cells) == 1:  # readers skip an empty line, but not an empty quoted cell
        cells = [f"coalesce({cells[0]}::VARCHAR, '')"]
    with tempfile.TemporaryDirectory() as folder, connect(files=True) as connection:
        draft = Path(folder, "rows.csv")
        with explained("the output"):
            connection.register("rows", {f"c{k}": values for k, (_, values) in enumerate(columns)})
            query = f"SELECT {', '.join(cells)} FROM rows"
            connection.sql(f"COPY ({query}) TO {literal(str(draft))} (HEADER false)")
        with draft.open("rb") as rows:
            shutil.copyfileobj(rows, file)


def _cell(column: str, values: NDArray[Any]) -> str:
    if values.dtype.kind == "f":
        return f"if(isnan({column}), NULL, {column})"
    if values.dtype.kind != "O":
        return column
    formula, number = (f"regexp_matches({column}, '{pattern}')" for pattern in (_FORMULA, _NUMBER))
    return f"if({formula} AND NOT {number}, '''' || {column}, nullif({column}, ''))"
