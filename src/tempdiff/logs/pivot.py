"""A historian's rows of tag and value, as a column for each tag."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Ints
from ..errors import LogError
from .categories import note_spelling, spelling_key
from .tables import Table, fields
from .tables.engine import literal
from .tables.names import MAX_COLUMNS, position

_NEW_ROW = np.ones(1, np.bool_)


@dataclass(frozen=True)
class Tags:
    """Tags stand as columns after the table's own."""

    table: Table
    tag: int
    value: int
    tags: list[str]

    @classmethod
    def of(cls, table: Table, pivot: Sequence[str], tags: list[str]) -> "Tags":
        tag, value = (position(name, table.names, table.source) for name in pivot)
        return cls(table, tag, value, tags)

    @property
    def names(self) -> list[str]:
        return [*self.table.names, *self.tags]

    def among(self, columns: Iterable[int]) -> list[int]:
        return [column for column in columns if column >= len(self.table.names)]

    def widened(self, columns: Iterable[int]) -> Table:
        """The table with these columns of tags, each empty in the rows of other tags."""
        table, tags, names = self.table, self.among(columns), self.names
        used = {spelling_key(names[k]): names[k] for k in tags}
        for name in (name for name in self.tags if spelling_key(name) in used):
            note_spelling(names[self.tag], name, used)
        if not tags:
            raise LogError(f"with pivot, name tags as columns, such as {self.names[-1]!r}")
        own = (f"c{k}" for k in range(len(table.names)))
        cells = [*own, *(f"if({self._is(k)}, c{self.value}, NULL) AS c{k}" for k in tags)]

        def widen(row: list[str]) -> list[str]:
            wide = row + [""] * (max(tags) + 1 - len(row))
            for k in tags:
                wide[k] = wide[self.value] if wide[self.tag] == names[k] else ""
            return wide

        return replace(
            table,
            names=names,
            types=table.types + [table.types[self.value]] * len(self.tags),
            head=list(map(widen, table.head)),
            queries=[
                f"SELECT {', '.join(cells)}, ragged FROM ({query})" for query in table.queries
            ],
            clean_query=lambda _types: None,
        )

    def field(self, columns: Iterable[int]) -> fields.Field:
        """The column that each row reports, or -1 if it is another, or -2 if it has no tag."""
        cases = " ".join(f"WHEN {self._is(k)} THEN {k}" for k in self.among(columns))
        untagged = f"{self.table.text_sql(self.tag)} = ''"
        return fields.Field(
            [f"(CASE {cases} WHEN {untagged} THEN -2 ELSE -1 END)::BIGINT"], np.asarray
        )

    def _is(self, column: int) -> str:
        return f"{self.table.text_sql(self.tag)} = {literal(self.names[column])}"


def tags_in(tables: Iterable[Table], column: str) -> list[str]:
    """Those of all the files, since a slow tag may be silent throughout one."""
    found: set[str] = set()
    for table in tables:
        tag = table.text_sql(position(column, table.names, table.source))
        distinct = table.run(f"SELECT DISTINCT {tag} AS tag FROM", f"LIMIT {MAX_COLUMNS + 2}")
        found.update(filter(None, distinct["tag"]))
        if len(found) > MAX_COLUMNS:
            raise LogError(
                f"{table.source} has more than the limit of {MAX_COLUMNS:,} tags in {column}: "
                "give pivot the column of tags first, and then the values"
            )
    return sorted(found)


@dataclass(frozen=True)
class Reports:
    """Rows of tags in order of run and time, grouped into wide rows."""

    order: Ints
    tag: Ints  # in that order
    lasts: Ints  # the place in that order of each wide row's last report
    run_starts: Ints  # and of the first report of its run

    @classmethod
    def of(cls, time: NDArray[Any], run: Ints | None, tag: Ints) -> "Reports":
        """A tag's second report at one stamp goes in a second row, so that none is lost."""
        run = np.zeros(len(tag), np.int64) if run is None else run
        order, places = np.lexsort((tag, time, run)), np.arange(len(tag))
        begins = _changes(order, run, time, tag)
        repeat = np.empty(len(tag), np.int64)
        repeat[order] = places - np.maximum.accumulate(places * begins)
        order = np.lexsort((repeat, time, run))
        lasts = np.flatnonzero(np.roll(_changes(order, run, time, repeat), -1))
        run_starts = np.maximum.accumulate(places * _changes(order, run))[lasts]
        return cls(order, tag[order], lasts, run_starts)

    @property
    def rows(self) -> Ints:
        """The report that completes each wide row."""
        return self.order[self.lasts]

    def held(self, column: int, values: NDArray[Any]) -> NDArray[Any]:
        """The tag's last reading in each wide row, which is empty before its first."""
        latest = self._latest(column)
        nothing = "" if values.dtype.kind == "O" else np.nan
        return np.where(latest >= self.run_starts, values[self.order[latest]], nothing)

    def have_begun(self, columns: Iterable[int]) -> Bools:
        """Whether all of these tags have reported in each wide row's run, by that row."""
        begun = np.ones(len(self.lasts), np.bool_)
        for column in columns:
            begun &= self._latest(column) >= self.run_starts
        return begun

    def has_any(self, columns: Iterable[int]) -> Bools:
        """Whether one of these tags reported in each wide row."""
        firsts = np.append(0, self.lasts[:-1] + 1)[: len(self.lasts)]
        return np.asarray(np.any([self._latest(k) >= firsts for k in columns], axis=0))

    def _latest(self, column: int) -> Ints:
        places = np.append(-1, np.flatnonzero(self.tag == column))
        return places[np.searchsorted(places, self.lasts, side="right") - 1]


def _changes(order: Ints, *keys: NDArray[Any]) -> Bools:
    """Whether each row in that order differs from the one before in any key."""
    differs = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    return np.append(_NEW_ROW, differs)[: len(order)]
