"""Finding a stream's columns in its first lines, without looking ahead."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import LogError
from ..logs.tables.header import HEAD_LINES, split
from ..logs.tables.layout import COMMENT_MARK
from ..logs.tables.names import MAX_COLUMNS, folded, position
from .cells import Clock

SOURCE = "the input"
_SEPARATORS = (";", "\t", ",", "|", None)  # commas may be decimal, so they come after ; and tab


@dataclass(frozen=True)
class Request:
    """What to read from each line. The fields are those of `read_log`."""

    time: tuple[str, ...]
    state: tuple[str, ...]
    reward: str | None = None
    episode: str | None = None
    terminal: str | None = None
    payoff: str | None = None
    missing: tuple[float, ...] = ()
    decimal: str | None = None
    time_unit: str | None = None

    def __post_init__(self) -> None:
        if self.terminal == "last":
            raise LogError(
                "a stream cannot know that a row is its run's last: give --terminal a column or "
                "an expression"
            )
        if self.reward is None and self.payoff is None:
            raise LogError("there is nothing to value: give --reward (it may be 1) or --payoff")
        if len(set(map(folded, self.state))) < len(self.state):
            raise LogError(f"the state names a column twice: {list(self.state)}")

    @property
    def names(self) -> list[str]:
        return [*self.time, *self.state, *filter(None, [self.episode])]


@dataclass(frozen=True)
class Header:
    separator: str | None  # None for runs of spaces
    names: tuple[str, ...]

    def position(self, name: str) -> int:
        return position(name, self.names, SOURCE)

    def count(self, wanted: list[str]) -> int:
        return sum(map(set(map(folded, self.names)).__contains__, map(folded, wanted)))

    def decimal_marks(self, request: Request) -> str:
        return request.decimal or (".," if self.separator == ";" else ".")

    def fits(self, line: str, request: Request) -> bool:
        """Whether the line could be one of the rows under this header."""
        cells, width = split(line.removeprefix("\ufeff"), self.separator), len(self.names)
        if len(cells) < width or any(cells[width:]):
            return False
        if self.count(request.names) < len(request.names):
            return False
        stamp = " ".join(cells[self.position(name)] for name in request.time)
        return Clock.starting_at(stamp, self.decimal_marks(request), None) is not None


class HeaderSearch:
    """`known` is the header of an earlier input, which a resumed stream need not repeat."""

    def __init__(self, request: Request, known: Header | None) -> None:
        self.request, self.known = request, known
        self.closest: Header | None = None
        self.lines = 0

    def inspect(self, raw: bytes) -> tuple[Header, bool] | None:
        """The header if this line settles it, and whether the line is also the first row."""
        line, wanted = raw.decode("utf-8-sig", errors="replace").strip("\r"), self.request.names
        self.lines += 1
        headers = list(_readings(COMMENT_MARK.sub("", line)))
        best = max(headers, key=lambda header: header.count(wanted))
        if best.count(wanted) == len(wanted):
            return best, False
        for header in filter(None, [self.known, *map(_numbered, headers)]):
            if header.fits(line, self.request) and not COMMENT_MARK.match(line):
                return header, True
        closest = self.closest
        if closest is None or best.count(wanted) > closest.count(wanted):
            self.closest = best if line.strip() else closest
        elif closest.count(wanted) and _is_row_of_numbers(line, closest):
            self.give_up()
        if self.lines >= HEAD_LINES:
            self.give_up()
        return None

    def give_up(self) -> None:
        if self.closest is None:
            raise LogError(f"{SOURCE} is empty: pipe in a header and some rows")
        for name in self.request.names:
            self.closest.position(name)


def _readings(line: str) -> Iterator[Header]:
    """The line as a header, for each separator that it holds."""
    for separator in _SEPARATORS:
        if separator is None or separator in line:
            cells = split(line, separator)
            if len(cells) > MAX_COLUMNS:
                raise LogError(f"{SOURCE} has more than the limit of {MAX_COLUMNS:,} columns")
            yield Header(separator, tuple(cell or f"c{k}" for k, cell in enumerate(cells, 1)))


def _numbered(header: Header) -> Header:
    return Header(header.separator, tuple(f"c{k + 1}" for k in range(len(header.names))))


def _is_row_of_numbers(line: str, header: Header) -> bool:
    cells = split(line, header.separator)
    digits = sum(bool(re.match(r"[-+.]?\d", cell)) for cell in cells)
    return len(cells) == len(header.names) and digits >= 2
