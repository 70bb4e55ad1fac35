"""Going through a file a stretch at a time, and giving each row its answer."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..errors import LogError
from ..logs.blanks import has_blanks
from ..logs.chunks import is_long
from ..logs.columns import Columns
from ..logs.read_states import StateRows, read_states
from ..model import PolicyModel, ValueModel
from ..model.grids import MOST_NUMBERS
from ..steps import Rows
from ..steps.filling import Filled
from ..steps.runs import split_at_endings
from .answers import Index, NamedColumns, answer_runs, columns_at
from .job import Job
from .questions import Model, check_questions, count_columns, value_of, without_past
from .runs import Headers, Runs, keys_of

Stretch = tuple[NamedColumns, Counter[str]]
_NUMBERS_IN_A_STRETCH, _ROWS_IN_A_STRETCH = 2**21, 2**16


def predictions(model: Model, job: Job) -> Iterator[Stretch]:
    """For each stretch of rows, its output columns, and how many rows have what in place of V."""
    check_questions(model, job)
    value = value_of(model)
    if value.filter and job.history is False:
        raise LogError("this older model has no value for a reading alone: leave out --no-history")
    needs_runs = bool(value.filter or job.last or job.observed_until)
    if not (needs_runs or value.pasts or "pivot" in value.columns.ordering):
        return _from_readings(model, job)
    headers = Headers.of(value, job)
    held = 0 if job.last else count_columns(model, job)  # beside V, for every row at once
    if not isinstance(model, PolicyModel) and value.pasts:
        model = model if _wants_past(value, job, headers, held) else without_past(model)
        value = value_of(model)
    if needs_runs or headers.pivot or value.pasts:
        if held * headers.rows > MOST_NUMBERS:
            raise LogError(
                f"this file is read whole, and {held:,} columns for its {headers.rows:,} or so "
                f"rows pass the limit of {MOST_NUMBERS:,} answers: ask for fewer, or give --last"
            )
        try:
            index, columns = answer_runs(model, Runs.of(value, job, headers), job)
        except LogError as error:
            if needs_runs or headers.pivot:
                raise
            job.notes[:] = [f"values are those of the reading alone, with no past: {error}"]
            model = without_past(model)
        else:
            return _from_runs(model, job, headers.pivot, index, columns)
    return _from_readings(model, job)


def _wants_past(value: ValueModel, job: Job, headers: Headers, held: int) -> bool:
    width = len(value.columns.state) + held
    if job.history is None and not job.last and is_long(headers.rows, width):
        job.notes.append(
            "values are those of the reading alone, since the file may be too long for memory: "
            "give --history to load it whole and use the past"
        )
        return False
    return job.history is not False


def _from_readings(model: Model, job: Job) -> Iterator[Stretch]:
    value, count = value_of(model), count_columns(model, job)
    length = min(
        _NUMBERS_IN_A_STRETCH // (count + 8 * len(value.columns.state)), _ROWS_IN_A_STRETCH
    )
    for part in read_states(job.source, value.columns, job.keep, job.missing, job.decimal):
        usable = _has_reading(part.states)
        filled = _filled(value, part, usable, job)
        if not count or len(usable) <= length:
            yield _stretch(part.kept, columns_at(model, filled, job), usable, part.unusable)
            continue
        before = np.append(0, usable.cumsum())
        for first in range(0, len(usable), length):
            rows = slice(first, stop := min(first + length, len(usable)))
            columns = columns_at(model, _between(filled, before[first], before[stop]), job)
            kept = [(name, cells[rows]) for name, cells in part.kept]
            yield _stretch(kept, columns, usable[rows], {} if first else part.unusable)


def _between(filled: Filled, first: int, stop: int) -> Filled:
    """The draws are kept, since making them takes a pass over all the rows."""
    some = filled.take(np.arange(first, stop))
    if not len(some.rows):
        return Filled.complete(some.states)
    draws = list(some.draws())
    return replace(some, draws=lambda: iter(draws))


def _filled(value: ValueModel, part: StateRows, usable: Bools, job: Job) -> Filled:
    """Earlier rows help with a blank, if the file has the model's columns of times and runs."""
    states = part.states[usable]
    if has_blanks(states) and value.columns.ordering:
        with suppress(LogError):
            own = replace(job, source=part.table, notes=[])
            log = Runs.of(value, own, Headers.of(value, own)).log()
            rows = Rows.conformed(log.from_own_origin(), log.columns, value.timebase)
            places = Index(log).places(_keys(part, 0))[usable]
            order = np.argsort(places, kind="stable")
            rows, unplaced = rows[places[order]], places[order] < 0
            rows = replace(rows, state=states[order], terminal=rows.terminal | unplaced)
            runs = np.where(unplaced, -1, split_at_endings(Rows.of(log))[0][places[order]])
            return value.reader.filler.over(replace(rows, episode=runs)).take(np.argsort(order))
    return value.reader.alone(states)


def _from_runs(
    model: Model, job: Job, pivot: tuple[str, ...], index: Index, columns: NamedColumns
) -> Iterator[Stretch]:
    """The `columns` are those of `answer_runs`."""
    value, file = value_of(model), -1
    readings = own = value.reader.readings
    if pivot:  # a row of the file holds no state, so any column will do to count the rows
        own = Columns(pivot[:1], categories={pivot[0]: ()})
    for part in read_states(job.source, own, job.keep, job.missing, job.decimal):
        file += part.table.skipped == 0
        keys = _keys(part, file)
        if job.last:
            part, keys = _open_ends(part, keys, index.open_ends)
        places = index.places(keys)
        placed, read = places >= 0, bool(pivot) | _has_reading(part.states)
        usable = placed & read & readings.knows(index.log.state[places])
        slots = np.searchsorted(index.open_ends, keys) if job.last else places
        found = [(name, cells[slots]) for name, cells in columns]
        unusable, alone = dict(part.unusable), read & ~usable
        if pivot:
            why = "a value stands on a stamp's last row, once each tag has a known reading"
            unusable = {why: int(alone.sum())}
        elif job.observed_until or value.filter:
            late = ", or it is after --observed-until" * bool(job.observed_until)
            unusable[f"the time or the episode is missing{late}"] = int(alone.sum())
        elif alone.any():
            lone = columns_at(model, value.reader.alone(part.states[alone]), job)
            for (_, cells), (_, others) in zip(found, lone, strict=True):
                cells[alone] = others
            usable = read
        stretch = _stretch(part.kept, [(name, x[usable]) for name, x in found], usable, unusable)
        why = "the value of the reading alone: the time or the episode is missing"
        yield stretch[0], stretch[1] + Counter({why: int((alone & usable).sum())})


def _keys(part: StateRows, file: int) -> Ints:
    return keys_of(file, part.table.skipped + 1 + np.arange(len(part.states)))


def _open_ends(part: StateRows, keys: Ints, ends: Ints) -> tuple[StateRows, Ints]:
    """Those of the `ends` that are among these rows, or close one of them."""
    ends = ends[np.isin(ends - ends % 2, keys)]
    rows = np.searchsorted(keys, ends - ends % 2)
    states, kept = part.states[rows], [(name, cells[rows]) for name, cells in part.kept]
    unusable = {"the state is missing, or has a new category": int((~_has_reading(states)).sum())}
    return replace(part, states=states, kept=kept, unusable=unusable), ends


def _has_reading(states: Floats) -> Bools:
    return np.asarray(np.isfinite(states).any(axis=1))


def _stretch(
    kept: NamedColumns, columns: NamedColumns, usable: Bools, unusable: dict[str, int]
) -> Stretch:
    """The `columns` are those of the `usable` rows."""
    values = dict(columns).get("value", np.empty(0))
    endless = {"the state was never seen to end": int(np.isnan(values).sum())}
    counts = Counter({f"no value: {why}": rows for why, rows in (unusable | endless).items()})
    return [*kept, *((name, _spread(cells, usable)) for name, cells in columns)], +counts


def _spread(cells: NDArray[Any], usable: Bools) -> NDArray[Any]:
    """A cell for every row, masked where the row is not usable."""
    if usable.all():
        return cells
    spread = np.full(len(usable), "" if cells.dtype.kind == "O" else 0, dtype=cells.dtype)
    spread[usable] = cells
    return np.ma.MaskedArray(spread, mask=~usable)
