"""Reading a file as runs, as the model's own log was read, with those columns that it has."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..arrays import Bools, Ints
from ..errors import LogError
from ..logs.categories import as_labels
from ..logs.columns import MAX_MAGNITUDE
from ..logs.log import Log, as_array
from ..logs.pivot import tags_in
from ..logs.read import Gathered, lead_of, wanted_names
from ..logs.repairs import next_rows
from ..logs.request import Request
from ..logs.rows import Arrays, episode_codes, select
from ..logs.tables import open_tables
from ..logs.tables.expressions import Expression
from ..logs.tables.fields import blanks
from ..logs.tables.names import matches
from ..logs.tables.windows import count_rows
from ..model import ValueModel
from .job import Job

_FILE_SHIFT = 40


@dataclass(frozen=True)
class Headers:
    """What can be told of some files without reading their rows."""

    names: list[list[str]]  # of each file's columns, and of any tags
    pivot: tuple[str, ...]  # the model's, unless the files have a column for each tag
    rows: int  # a guess, for text

    @classmethod
    def of(cls, value: ValueModel, job: Job) -> "Headers":
        readings = value.reader.readings
        remembered: dict[str, Any] = {"time": readings.time, **readings.ordering}
        pivot: tuple[str, ...] = remembered.get("pivot", ())
        names, rows, is_long_form = [], 0, False
        wanted = wanted_names(remembered["time"], [*pivot, *readings.state])
        with closing(open_tables(job.source, wanted, job.decimal)) as tables:
            for table in tables:
                has_tags = len(pivot) == 2 and all(matches(name, table.names) for name in pivot)
                names.append([*table.names, *(tags_in([table], pivot[0]) if has_tags else ())])
                rows, is_long_form = rows + count_rows(table), is_long_form or has_tags
        if is_long_form:  # a slow tag may be silent throughout one file
            names = [list(dict.fromkeys(name for each in names for name in each))]
        return cls(names, pivot if is_long_form else (), rows)

    def column(self, name: str | None) -> str | None:
        """The name, if every file has it."""
        return name if name and all(matches(name, each) for each in self.names) else None

    def formula(self, text: str | None) -> str | None:
        """The column or the expression, if it reads some columns and every file has them."""
        with suppress(LogError):
            if text and all(Expression.parse("", text, each).columns for each in self.names):
                return text
        return None


def keys_of(file: Ints | int | None, number: Ints) -> Ints:
    """One number for a row of a file, in the files' order. It is even, to leave room for a flag."""
    return np.asarray(2 * (np.left_shift(0 if file is None else file, _FILE_SHIFT) + number))


def keys_in(log: Log) -> Ints:
    """A closing row has the key of the row that it copies, plus one."""
    numbers = log.provenance.row_numbers
    assert numbers is not None
    return keys_of(log.provenance.source_of_row, numbers) + log.closing


@dataclass(frozen=True)
class Runs:
    gathered: Gathered
    state: tuple[str, ...]  # the model's names, which the file may spell in another case

    @classmethod
    def of(cls, value: ValueModel, job: Job, headers: Headers) -> "Runs":
        """It fails only if the file's times, runs or readings cannot be read."""
        request = _request(value, job, headers)
        try:
            gathered = Gathered.of(job.source, request)
        except LogError as error:
            bare = replace(request, reward=None, payoff=None, terminal=None)
            if bare == request:
                raise
            gathered = Gathered.of(job.source, bare)
            job.notes.append(f"no reward, payoff or ending is read, since {error}")
        rows, readings = dict(gathered.rows), value.reader.readings
        if (rows["time"].dtype.kind == "M") != value.timebase.calendar and value.pasts:
            kind = "calendar times" if value.timebase.calendar else "times that are numbers"
            raise LogError(f"the model was fitted on {kind}, and {readings.time} holds others")
        for k in readings.labelled:
            if rows["state", k].dtype.kind != "O":  # the labels in this file all look like numbers
                rows["state", k] = as_labels(rows["state", k])
        _blank_absurd_rows(rows, len(readings.state))
        return cls(_in_order(replace(gathered, rows=rows), value, job), readings.state)

    @property
    def unrewarded(self) -> Bools:
        """The rows that `read_log` would leave out for a blank reward."""
        rows = self.gathered.rows
        blank = np.isnan(rows["reward"]) if "reward" in rows else np.zeros(len(rows["time"]), bool)
        return blank if "until" in rows else blank & _goes_on(rows)

    def keys(self, which: Bools) -> Ints:
        rows = self.gathered.rows
        return keys_of(rows.get("file"), as_array(rows["row"]))[which]

    def log(self, with_reward: bool = True) -> Log:
        """Without the reward, it also has the rows that lack one."""
        rows = self.gathered.rows
        if not with_reward or "reward" not in rows:
            rows = rows | {"reward": np.zeros(len(rows["time"]))}
        log = replace(self.gathered, rows=rows).log()
        names = dict(zip(log.columns.state, self.state, strict=True))
        labels = {names[name]: each for name, each in log.columns.categories.items()}
        return log.changed(
            columns=replace(log.columns, state=self.state, categories=labels),
            earnings_given=log.earnings_given & [with_reward, True],
        )


def _request(value: ValueModel, job: Job, headers: Headers) -> Request:
    readings = value.reader.readings
    known: dict[str, Any] = dict(readings.ordering or _for_arrays(value, headers))
    time = tuple(known["time"] or ())
    needs_spans = bool(value.pasts or job.last or not time)
    until = known.get("until") if needs_spans else None
    # Without the ends of its spans, a file does not say when payoffs and endings fell.
    is_timed = not (until and time) or headers.column(until) is not None
    until = until if is_timed else None
    earns = bool(value.pasts)
    terminal = known.get("terminal")
    if terminal == "last" or not is_timed:  # the former's runs are still going
        terminal = None
    if earns and terminal and not headers.formula(terminal) and not known.get("episode"):
        job.notes.append(f"the file does not show {terminal}, so no run is taken to end")
    return Request(
        time,
        readings.state,
        headers.formula(readings.reward) if earns and readings.reward != "payoff" else None,
        known.get("episode"),
        headers.formula(terminal),
        headers.formula(known.get("payoff")) if earns and is_timed else None,
        missing=tuple(readings.missing if job.missing is None else job.missing),
        decimal=job.decimal,
        time_unit=value.timebase.declared_unit,
        lead=lead_of(known.get("day_first"), bool(known.get("year_first"))),
        timezone=known.get("timezone"),
        time_format=known.get("time_format"),
        until=until,
        observed_until=_observed_until(known, job, headers, time if until else ()),
        pivot=headers.pivot,
    )


def _for_arrays(value: ValueModel, headers: Headers) -> dict[str, Any]:
    """Such a model knows no names, so the columns are called after the arguments of `Log`."""
    time: dict[str, Any] = {"time": (value.reader.readings.time,)}
    if value.filter:
        return time
    is_told_apart = value.facts.runs == 1 or headers.column("terminal")
    episode = headers.column("episode") if is_told_apart else "episode"
    terminal = "terminal" if value.facts.endings else None
    return time | {"episode": episode, "terminal": terminal, "payoff": "payoff"}


def _observed_until(
    known: dict[str, Any], job: Job, headers: Headers, starts: tuple[str, ...]
) -> str | None:
    """`starts` are the columns at which spans begin, if rows are spans."""
    if job.observed_until is not None:
        return job.observed_until
    if not job.last:  # no closing row is shown, so a span that is still open may close at once
        return starts[0] if len(starts) == 1 else None
    column = headers.column(known.get("observed_until"))
    if column is None and "observed_until" in known:
        raise LogError(
            "the model's runs were watched after their last rows, so --last needs the time at "
            "which to value them: give --observed-until"
        )
    return column


def _blank_absurd_rows(rows: Arrays, width: int) -> None:
    """A `Log` would refuse them, and so cost every other row its past."""
    if "reward" in rows:
        rows["reward"] = np.where(np.abs(rows["reward"]) > MAX_MAGNITUDE, np.nan, rows["reward"])
    cells = {("state", k): rows["state", k] for k in range(width)}
    numeric = (each for each in cells.values() if each.dtype.kind == "f")
    if np.any(absurd := reduce(np.logical_or, (np.abs(x) > MAX_MAGNITUDE for x in numeric), False)):
        rows |= {key: np.where(absurd, blanks(1, x.dtype), x) for key, x in cells.items()}


def _in_order(gathered: Gathered, value: ValueModel, job: Job) -> Gathered:
    """Time that goes back means rows out of order, unless it may mean a run with no label."""
    rows, readings = gathered.rows, value.reader.readings
    if value.filter or readings.ordering.get("restarts") == "split":
        return gathered.split()
    time, following = rows["time"], next_rows(episode_codes(rows), len(rows["time"]))
    if not ((time[following] < time) & (following >= 0) & _goes_on(rows)).any():
        return gathered
    if "episode" in rows or len(np.unique(time)) == len(time):
        job.notes.append(f"{readings.time} goes back, so the rows are read in order of time")
        return replace(gathered, rows=select(rows, np.argsort(time, kind="stable")))
    job.notes.append(f"{readings.time} goes back and repeats, so a new run starts where it does")
    return gathered.split()


def _goes_on(rows: Arrays) -> Bools:
    return np.asarray(rows.get("terminal", np.zeros(len(rows["time"]))) == 0)
