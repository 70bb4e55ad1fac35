"""Lines below the first row: comments, later headers, and the rows that those headers reorder."""

import re
from collections import Counter
from collections.abc import Sequence

from ...errors import LogError
from ..categories import folded
from .dialect import (
    COMMENT_MARK,
    Dialect,
    is_mostly_numbers,
    is_number_or_date,
    is_units,
    join,
    split,
)
from .names import matches

_KEYWORD = re.compile(r"fields|columns", re.IGNORECASE)  # as in "#! FIELDS time x y"
_TITLES_KEPT = 8
_MARKS = ("#", "%", "//", "@", "&", "```")
_MARKED_LINE = re.compile(rf'\n[ \t"]*(?:{"|".join(_MARKS)})')


def header_names(line: str, separator: str | None, width: int) -> list[str]:
    """The names in a header that stands above a row of `width` cells."""
    names = split(COMMENT_MARK.sub("", line), separator)
    if separator is None and COMMENT_MARK.match(line) and len(names) > width > 0:
        marker = names[-width - 1]
        if _KEYWORD.fullmatch(marker) or marker.endswith(":"):
            names = names[-width:]
    return [name or f"c{k + 1}" for k, name in enumerate(names)]


class Sections:
    """Rewrites lines as if the first header were the only one. A line to skip becomes empty.

    Units would stand in the `numeric` columns. Titles from `above` the first row may come
    again where files were joined. A later header is a comment, or holds one of the first two
    `wanted` names.
    """

    def __init__(
        self,
        dialect: Dialect,
        wanted: Sequence[str],
        numeric: Sequence[int],
        above: Sequence[str],
        pads_short_rows: bool = True,
    ) -> None:
        self.dialect, self._numeric = dialect, numeric
        self._pads = pads_short_rows and dialect.separator is not None
        self._known = set(map(folded, dialect.names))
        keys = [dialect.names[k] for name in wanted for k in matches(name, dialect.names)]
        self._keys = {
            spelling: re.compile(rf"{re.escape(spelling)}(?!\w)(?<!\w{re.escape(spelling)})")
            for name in list(dict.fromkeys(keys))[:2]
            for spelling in (name, name.lower(), name.upper(), name.title())
        }
        separator = re.escape(dialect.separator or " ")
        cell = rf'(?: *"[^"]*+")*+[^{separator}\n]*+{separator}'
        # The engine sees the first cell too many, but none beyond an empty one.
        self._extra_cells = re.compile(
            rf'\n(?:{cell}){{{len(dialect.names)}}}[ "]*{separator}[ "{separator}]*+[^\r\n]'
        )
        self.titles = set(list(filter(self._is_title, above))[-_TITLES_KEPT:])
        self._header: str | None = None  # until a row comes below it
        self.follow(dialect.names)

    def follow(self, names: Sequence[str]) -> None:
        """Take the next rows to have these columns."""
        self.names = tuple(names)
        places = {identity: k for k, identity in enumerate(self._identities(names))}
        order = [places.get(identity) for identity in self._identities(self.dialect.names)]
        self._order = None if order == list(range(len(names))) else order

    def may_change(self, text: str) -> bool:
        """A quick test, of any number of whole lines."""
        if self._order or self._header:
            return True
        text = "\n" + text
        return bool(
            "\ufeff" in text
            or (any(mark[0] in text for mark in _MARKS) and _MARKED_LINE.search(text))
            or self._names_key(text)
            or any(f"\n{title}" in text for title in self.titles)
            or (self.dialect.separator and self._extra_cells.search(text))
        )

    def aligned(self, line: str) -> str:
        line, dialect = line.removeprefix("\ufeff"), self.dialect
        cells = split(line, dialect.separator)
        if not any(cells):
            return line
        if self._is_header(line):
            self._header = line
            return ""
        if line in self.titles or dialect.is_remark(cells, len(self.names)):
            return ""
        if self._header:
            if is_units(cells, self._numeric):
                return ""
            self._take_header(self._header, cells)
        width = len(self.names)
        runs_on = self._order and "\n" in line and line.count('"') % 2  # a quote is never closed
        if runs_on or any(cells[width:]) or (len(cells) < width and not self._pads):
            return join(["?"] * (len(dialect.names) + 1), dialect.separator)  # plainly ragged
        if self._order is None:
            return line
        moved = ["" if k is None or k >= len(cells) else cells[k] for k in self._order]
        return join(moved, dialect.separator)

    def _identities(self, names: Sequence[str]) -> list[tuple[str, int]]:
        """Case matters only between names that differ in nothing else. Twins keep their order."""
        alike, seen, identities = Counter(map(folded, names)), Counter[str](), []
        for name in names:
            spelling = name if alike[folded(name)] > 1 else folded(name)
            identities.append((spelling, seen[spelling]))
            seen[spelling] += 1
        return identities

    def _names_key(self, text: str) -> bool:
        return any(key[0] in text and word.search(text) for key, word in self._keys.items())

    def _is_title(self, line: str) -> bool:
        cells = split(line, self.dialect.separator)
        plain = any(cells) and not (COMMENT_MARK.match(line) or self._is_header(line))
        return plain and len(self._known) > 1 and not is_mostly_numbers(cells)

    def _is_header(self, line: str) -> bool:
        commented = COMMENT_MARK.match(line)
        if not (commented or self._names_key(line)):
            return False
        names = split(COMMENT_MARK.sub("", line), self.dialect.separator)
        if any(is_number_or_date(name) and folded(name) not in self._known for name in names):
            return False
        shared = len(self._known.intersection(map(folded, names)))
        declared = commented and any(map(_KEYWORD.fullmatch, names[:1]))
        lone = len(self._known) == 1 and self.dialect.starts_with_number
        return shared >= (1 if declared or lone else 2)

    def _take_header(self, header: str, row: list[str]) -> None:
        """A comment that merely mentions some columns does not fit the `row` below it."""
        self._header, separator = None, self.dialect.separator
        names = header_names(header, separator, len(row))
        if tuple(names) == self.dialect.names[1:] and len(row) > len(names):  # R's row names
            names = list(self.dialect.names)
        words = COMMENT_MARK.sub("", header).split()
        if COMMENT_MARK.match(header) and not _KEYWORD.fullmatch(words[0]):
            if len(names) != len(row):
                return
            before, after = set(map(folded, self.names)), set(map(folded, names))
            if separator is None and len(names) == len(self.names) and before != after:
                raise LogError(
                    f"the comment {header[:60]!r} could be a new header: if it is one, begin it "
                    "with '#! FIELDS', and if not, remove it"
                )
        self.follow(names)
