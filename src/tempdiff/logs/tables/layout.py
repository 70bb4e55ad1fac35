"""Where the table is in a text file, and the SQL that reads its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .dialect import COMMENT_MARK, SPREADSHEET_ERROR, WORD, Dialect
from .engine import MAX_LINE_BYTES, literal, path_literal

WHOLE_LINE = "\x01"  # a separator that no line holds


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    skip: int  # lines above the first row
    head: list[list[str]]  # the first rows of cells
    quoted: bool

    def query(self, path: Path, parallel: bool) -> str:
        """SQL for the columns c0, c1 and so on as text, and whether each row is `ragged`."""
        rows = self._words(path) if self.dialect.separator is None else self._cells(path, parallel)
        return self._without_remarks(rows)

    def clean_query(self, path: Path, types: Sequence[str]) -> str | None:
        """The same but faster, for a file in which every row is full and suits the `types`."""
        if self.dialect.separator in (None, WHOLE_LINE):
            return None
        rows = f"SELECT *, false AS ragged FROM {self._read(path, types, 'strict_mode=true')}"
        return self._without_remarks(rows) if types[0] == "VARCHAR" else rows

    def _read(self, path: Path, types: Sequence[str], options: str) -> str:
        columns = ", ".join(f"c{k}: '{kind}'" for k, kind in enumerate(types))
        dialect = f"delim={literal(self.dialect.separator or '')}, quote='\"', escape='\"'"
        return _read_csv(path, self.skip, f"{dialect}, {options}, columns={{{columns}}}")

    def _without_remarks(self, rows: str) -> str:
        # The first test is cheap, and passes every row that starts with a number or a letter.
        suspect = "c0 < '&' OR starts_with(c0, '//')"
        return f"FROM ({rows}) WHERE if({suspect}, NOT ({self._is_remark()}), true)"

    def _words(self, path: Path) -> str:
        words = (
            f"list_transform(regexp_extract_all(line, {literal(WORD)}), lambda w: trim(w, '\"'))"
            if self.quoted
            else "list_filter(string_split(replace(line, chr(9), ' '), ' '), lambda w: w <> '')"
        )
        width = len(self.dialect.names)
        cells = ", ".join(f"words[{k + 1}] AS c{k}" for k in range(width))
        lines = f"SELECT {words} AS words FROM {lines_sql(path, self.skip)}"
        return (
            f"SELECT {cells}, len(words) <> {width} AS ragged FROM ({lines}) WHERE len(words) > 0"
        )

    def _cells(self, path: Path, parallel: bool) -> str:
        """A spare column catches extra cells. A lone column has none, and keeps its blank lines."""
        width, lone = len(self.dialect.names), self.dialect.separator == WHOLE_LINE
        options = f"null_padding=true, strict_mode=false, parallel={parallel}"
        rows = self._read(path, ["VARCHAR"] * (1 if lone else width + 1), options)
        extra = "false" if lone else f"trim(c{width}) <> ''"
        # A quote that is never closed swallows the rows below it into the row's last cell.
        last = f"coalesce({', '.join(f'c{k}' for k in reversed(range(width)))})"
        separator = literal(self.dialect.separator or "")
        below = f"string_split(string_split({last}, chr(10))[2], {separator})"
        swallowed = f"if(contains({last}, chr(10)), len({below}) = {width}, false)"
        return f"SELECT *, coalesce({extra} OR {swallowed}, false) AS ragged FROM {rows}"

    def _is_remark(self) -> str:
        """SQL for whether a row is a comment, or a line of spaces."""
        last = len(self.dialect.names) - 1
        short = "ragged" if self.dialect.separator is None else f"c{last} IS NULL"
        comment = (
            f"regexp_matches(c0, {literal(COMMENT_MARK.pattern)}) "
            f"AND NOT regexp_full_match(c0, {literal(SPREADSHEET_ERROR.pattern)})"
        )
        if not self.dialect.starts_with_number:
            comment += f" AND {short}"
        spaces = f"regexp_full_match(c0, '\\s+') AND c{min(last, 1)} IS NULL AND {short}"
        return f"({comment}) OR ({spaces})"


def lines_sql(path: Path, skip: int) -> str:
    options = "delim=chr(1), quote='', escape='', strict_mode=false, columns={line: 'VARCHAR'}"
    return _read_csv(path, skip, options)


def _read_csv(path: Path, skip: int, options: str) -> str:
    compression = "gzip" if path.suffix.lower() == ".gz" else "none"
    return (
        f"read_csv({path_literal(path)}, compression='{compression}', auto_detect=false, "
        f"header=false, hive_partitioning=false, max_line_size={MAX_LINE_BYTES}, skip={skip}, "
        f"{options})"
    )
