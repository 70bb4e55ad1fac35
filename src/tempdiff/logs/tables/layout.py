"""Where the table is in a text file, and the SQL that reads its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .dialect import WORD, Dialect
from .engine import MAX_LINE_BYTES, literal, path_literal
from .sections import Sections
from .tidying import is_tidy, tidied

WHOLE_LINE = "\x01"  # a separator that no line holds
# They stand for `Layout`'s slower queries, which cost a pass over the file to write.
DEFERRED_QUERIES = {"\0in parallel": True, "\0in order": False}


@dataclass(frozen=True)
class Text:
    """Rows of text that the engine can read as they stand."""

    path: Path
    skip: int
    quoted: bool


@dataclass
class Layout:
    dialect: Dialect
    skip: int  # lines above the first row
    head: list[list[str]]  # the first rows of cells
    quoted: bool
    sections: Callable[[], Sections]
    can_skip: bool = True  # whether the engine would skip just those lines
    _tidy: Text | None = field(default=None, init=False)

    def completed(self, scratch: Callable[[], Path], sql: str, path: Path) -> str:
        """Put in SQL for the columns c0, c1 and so on as text, and whether a row is `ragged`."""
        for token, parallel in DEFERRED_QUERIES.items():
            if token in sql:
                text = self._tidy = self._tidy or self._tidied(path, scratch)
                spaced = self.dialect.separator is None
                sql = sql.replace(
                    token, self._words(text) if spaced else self._cells(text, parallel)
                )
        return sql

    def clean_query(self, path: Path, types: Sequence[str]) -> str | None:
        """The same but faster. It fails unless every row is full and suits the `types`."""
        if self.dialect.separator in (None, WHOLE_LINE) or not self.can_skip:
            return None
        # A row that is commented out may still suit them. The first test is the cheap one.
        may_be_comment = "if(c0 < '0', regexp_matches(c0, '^\\s*[#%/]'), false)"
        suspect = types[0] == "VARCHAR" and self.dialect.starts_with_number
        ragged = may_be_comment if suspect else "false"
        rows = self._read(Text(path, self.skip, self.quoted), types, "strict_mode=true")
        return f"SELECT *, {ragged} AS ragged FROM {rows}"

    def _tidied(self, path: Path, scratch: Callable[[], Path]) -> Text:
        if self.can_skip and is_tidy(path, self.skip, self.sections()):
            return Text(path, self.skip, self.quoted)
        copy, quoted = scratch() / "rows.txt", False
        with copy.open("w", encoding="utf-8", newline="") as file:
            for piece in tidied(path, self.skip, self.sections()):
                file.write(piece)
                quoted |= '"' in piece
        return Text(copy, 0, quoted)

    def _read(self, text: Text, types: Sequence[str], options: str) -> str:
        columns = ", ".join(f"c{k}: '{kind}'" for k, kind in enumerate(types))
        dialect = f"delim={literal(self.dialect.separator or '')}, quote='\"', escape='\"'"
        return _read_csv(text.path, text.skip, f"{dialect}, {options}, columns={{{columns}}}")

    def _words(self, text: Text) -> str:
        words = (
            f"list_transform(regexp_extract_all(line, {literal(WORD)}), lambda w: trim(w, '\"'))"
            if text.quoted
            else "list_filter(string_split(replace(line, chr(9), ' '), ' '), lambda w: w <> '')"
        )
        width = len(self.dialect.names)
        cells = ", ".join(f"words[{k + 1}] AS c{k}" for k in range(width))
        lines = f"SELECT {words} AS words FROM {lines_sql(text.path, text.skip)}"
        return (
            f"SELECT {cells}, len(words) <> {width} AS ragged FROM ({lines}) WHERE len(words) > 0"
        )

    def _cells(self, text: Text, parallel: bool) -> str:
        """A spare column catches extra cells. A lone column has none, and keeps its blank lines."""
        width, lone = len(self.dialect.names), self.dialect.separator == WHOLE_LINE
        options = f"null_padding=true, strict_mode=false, parallel={parallel}"
        rows = self._read(text, ["VARCHAR"] * (1 if lone else width + 1), options)
        extra = "false" if lone else f"trim(c{width}) <> ''"
        # A quote that is never closed swallows the rows below it into the row's last cell.
        cells = [f"c{k}" for k in range(width)]
        last = f"coalesce({', '.join(reversed(cells))})"
        separator = literal(self.dialect.separator or "")
        below = f"string_split(string_split({last}, chr(10))[2], {separator})"
        swallowed = f"if(contains({last}, chr(10)), len({below}) = {width}, false)"
        spaces = "false" if lone else f"c1 IS NULL AND c{width - 1} IS NULL AND trim(c0) = ''"
        return (
            f"SELECT {', '.join(cells)}, coalesce({extra} OR {swallowed}, false) AS ragged "
            f"FROM {rows} WHERE ({spaces}) IS NOT true"
        )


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
