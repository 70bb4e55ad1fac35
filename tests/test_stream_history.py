"""A stream uses each run's past and the clock, and is still a forecast that resumes exactly."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import ou_log, ou_rows
from released import SAVED
from test_stream import run  # noqa: F401

import tempdiff as td
from tempdiff.api.learners import make_learner
from tempdiff.logs.chunks import Chunks, part_of
from tempdiff.model.trust import OCTAVES, Trust
from tempdiff.steps import Feed, Filter, RowBuffer, Rows, Target
from tempdiff.steps.past import age, cycles, events, fences, lags, means, mixtures, regimes, youth
from tempdiff.steps.past.filter import Part
from tempdiff.stream import Progress, Request, Stream, history, resume
from tempdiff.stream.tracker import Tracker

# ruff: noqa: F811

RANDOM = np.random.default_rng(0).normal
WIDE = tuple(range(9))
LIMITS = np.array([[-1.0] * 9, [1.5] * 9])
PARTS = [
    age.Age((0,), None, 2.0, 50.0),
    cycles.Phase(3.0, 2),
    cycles.Profile((0, 1), 3.0, 6, 0.5, (1.0, 4.0), 2.0, RANDOM(size=6)),
    events.Rates((10,), 2.0, 3.0),
    cycles.Phase(3.0, 2, (0,), (0.3, 0.4)),
    fences.Fences(WIDE, LIMITS),
    fences.Fences(WIDE, LIMITS, give=True),
    lags.Lags((0, 1), (0.5, 2.0)),
    means.RunningMeans((0, 1), (0.5, 2.0)),
    means.RunningMeans((0,), (0.5,), held=True),
    mixtures.Mixtures(WIDE, RANDOM(size=(9, 3))),
    regimes.Regimes(WIDE, *(RANDOM(size=s) for s in [(9, 2), (3, 2), (3, 3, 9), (3, 9)])),
    youth.Youth((0,), (0.1,), (1.0,)),
]


def test_every_kind_of_part_is_listed():
    assert set(map(type, PARTS)) == set(Part.__subclasses__())


@cache
def wide_fit():
    rows = ou_rows(120, runs=3, ending=0.03)
    rows["state"] = rows["state"] + np.random.default_rng(1).normal(size=(120, 9))
    rows["payoff"] = rows["payoff"] + (np.arange(120) % 7 == 0)
    log = td.Log(**rows)
    return log, td.fit(log, 1, basis=td.Polynomial(1))


@pytest.mark.parametrize("part", PARTS, ids=lambda part: type(part).__name__)
def test_a_whole_log_its_chunks_and_a_stream_give_one_state_and_one_value(part):
    log, alone = wide_fit()
    filter = Filter.of(log.columns).adding(part)
    whole = filter.over(log, log.timebase).state
    filtered = td.fit(log.changed(state=whole, columns=filter.columns), 1, basis=td.Polynomial(1))
    model = replace(alone, pasts=(replace(filtered, filter=filter),))
    pieces = [part_of(log, slice(*ends)) for ends in pairwise([0, 1, 2, 3, 10, 11, 64, 119, 120])]

    feed = Feed.open(Chunks(lambda: iter(pieces)), Target(1.0), filter=filter)
    assert_array_equal(Rows.join(list(feed.filtered_rows())).state, whole)

    window, tracked = RowBuffer.like(log), []
    for piece in pieces:  # each goes on from a replay of those before it
        tracker = (
            Tracker.after(model, window) if window.waiting else Tracker(model, 0, [{}, {}, {}])
        )
        window.add_log(piece)
        tracked.append(tracker.advance(window.parts[-1]))
    assert_array_equal(np.vstack([each.state for (each,) in tracked]), whole)
    assert_allclose(tracker.values(tracked, alone(log)), model(log), rtol=1e-9, atol=1e-9)


REQUEST = Request(("t",), ("x", "y"), "r", "unit", "end")
FITTED = 1000  # the rows in the one fit that most tests share


@cache
def sensors():
    """Two noisy sensors on runs that interleave and end. The reward's cycle is not in them."""
    rows = ou_rows(FITTED + 150, gap=0.5, runs=2, ending=0.003)
    noise = np.random.default_rng(1).normal(size=(len(rows["time"]), 3))
    rows["terminal"][FITTED + 60], rows["payoff"] = True, None
    rows["reward"] = rows["state"][:, 0] + 3 * np.sin(rows["time"] / 2) + 0.1 * noise[:, 2]
    return rows | {"state": rows["state"] + 0.7 * noise[:, :2]}


def as_lines(rows):
    table = [rows["time"], *rows["state"].T, rows["reward"], rows["episode"], 1 * rows["terminal"]]
    cells = zip(*(column.tolist() for column in table), strict=True)
    return [",".join(map(str, row)).replace("nan", "").encode() for row in cells]


def started(request=REQUEST, due=history.FIRST_FIT_ROWS):
    """With one snapshot, and a small basis, to save time."""
    progress = Progress.start(request, td.CTLSPE(td.Polynomial(1), horizon=2))
    progress.history, progress.snapshot_due = history.History(due=due), due
    return progress


def streamed(progress, lines, size=10**9, request=REQUEST, header=b"t,x,y,r,unit,end"):
    stream, lines = Stream(request, progress, [], lambda _: None), [header, *lines]
    out = b"".join(stream.feed(lines[k : k + size]) for k in range(0, len(lines), size))
    return np.array([float(line.split(b",")[1] or "nan") for line in out.splitlines()[1:]])


@cache
def _fitted():
    progress = started(due=FITTED)
    streamed(progress, as_lines(sensors())[:FITTED])
    assert progress.model().pasts
    return progress


def fitted():
    return deepcopy(_fitted())


def later():
    return as_lines(sensors())[FITTED:]


def carried(progress):
    tables = progress.history.tracker.carried
    return [{run: numbers.tolist() for run, numbers in runs.items()} for runs in tables]


def test_each_row_gets_the_value_that_the_saved_model_gives_its_log(tmp_path):
    progress, log = fitted(), td.Log(**sensors())
    progress.refresh()
    progress.snapshot_due = 10**6
    Stream(REQUEST, progress, [], pytest.fail).save(tmp_path / "c")
    model, going = td.load(tmp_path / "c"), ~log.terminal[FITTED:]
    values = streamed(progress, later())
    assert_allclose(values[going], model(log)[FITTED:][going], rtol=1e-8)

    truth = 3 * np.imag(np.exp(0.5j * log.time) / (0.5 - 0.5j))
    errors = [np.var(each - truth[FITTED:]) for each in (values, model(log.state[FITTED:]))]
    assert errors[0] < 0.3 * errors[1]


def awkward():
    """With blank cells, a row with no reward, a wrong stamp and a clock that comes back."""
    rows = deepcopy(sensors())
    rows["state"][FITTED + 5 :: 9, 0] = rows["reward"][FITTED + 20] = np.nan
    rows["time"][FITTED + 30] = 1e6
    rows["time"][FITTED + 100 : FITTED + 106 : 2] += 1e6
    return as_lines(rows)[FITTED:]


def test_neither_reads_nor_a_checkpoint_change_anything(tmp_path):
    whole, pieces, lines = fitted(), fitted(), awkward()
    whole.history.due = pieces.history.due = FITTED + 80
    expected, first = streamed(whole, lines), streamed(pieces, lines[:31], size=3)
    Stream(REQUEST, pieces, [], lambda _: None).save(tmp_path / "c")
    pieces = resume(tmp_path / "c", started())
    assert_array_equal(np.append(first, streamed(pieces, lines[31:], size=23)), expected)
    assert np.isfinite(expected).all()
    assert carried(pieces) == carried(whole)
    assert carried(whole)[1].keys() == set(whole.history.window.run_numbers.values())
    assert whole.history.tracker.model.facts.rows == FITTED + 80


def test_a_later_row_changes_no_earlier_value():
    lines, rows = later(), deepcopy(sensors())
    rows["reward"][FITTED + 61 :] += 5
    # The second read begins at a terminal row.
    values = [streamed(fitted(), each, size=61) for each in (lines, as_lines(rows)[FITTED:])]
    assert_array_equal(values[0][:61], values[1][:61])
    assert np.all(values[0][61:] != values[1][61:])


def test_a_row_that_is_not_learned_uses_the_past_and_leaves_no_mark():
    lines, clean, dirty = later()[:20], fitted(), fitted()
    t, x, y, r, *rest = lines[10].split(b",")
    extra = [b",".join(row) for row in ([t, x, y, b"", *rest], [b"1e6", x, y, r, *rest])]
    expected, found = streamed(clean, lines), streamed(dirty, [*lines[:10], *extra, *lines[10:]])
    assert_array_equal(np.delete(found, [10, 11]), expected)
    assert carried(dirty) == carried(clean)

    jumped = fitted()
    lines[10] = b",".join([b"%f" % (float(t) + 20), x, y, r, *rest])
    doubted = streamed(jumped, lines[:11])[-1]
    jumped = fitted()
    jumped.runs.pace = 100.0
    assert doubted == streamed(jumped, lines[:11])[-1]


def test_a_run_that_begins_as_all_others_did_is_new_despite_rounding():
    trust = Trust(np.ones((2, OCTAVES)), np.inf, (0.3, 0.3))
    assert trust.is_new(np.zeros(2), np.array([0.1 + 0.2, 0.31])).tolist() == [True, False]


def test_the_window_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "WINDOW_ROWS", 50)
    kept, log = history.History(), ou_log(300)
    for row in range(0, 300, 2):
        kept.add(part_of(log, slice(row, row + 2)))
    assert_array_equal(kept.window.peek(10**6).time, log.time[-50:])


def one_sensor(time, x, reward, due):
    """The progress after these rows, and their values."""
    request, table = Request(("t",), ("x",), "r"), np.column_stack([time, x, reward]).tolist()
    progress = started(request, due)
    lines = [",".join(map(str, row)).replace("nan", "").encode() for row in table]
    return progress, streamed(progress, lines, 10**9, request, b"t,x,r")


def test_a_complete_state_gets_no_past_and_is_asked_ever_less_often():
    log = ou_log(1000)
    progress, _ = one_sensor(log.time, log.state, log.reward, due=1000)
    assert not progress.model().pasts
    assert progress.history.due == 3000
    progress.choose_history(True)
    assert progress.history.rows_to_go == 0


def test_a_win_on_few_horizons_does_not_count():
    log = ou_log(256, seed=10)
    assert td.fit(log, 2).pasts
    assert not one_sensor(log.time, log.state, log.reward, due=256)[0].model().pasts


def test_a_noisy_sensor_gets_the_past_even_where_its_win_is_unsure():
    log = ou_log(2000, gap=0.04, seed=1)
    x = log.state[:, 0] + np.random.default_rng(99).normal(size=2000)
    assert one_sensor(log.time, x, x, due=2000)[0].model().pasts


def test_a_filter_may_move_a_column_of_categories():
    log = ou_log(50)
    log = td.Log(log.time, {"x": log.state[:, 0], "mode": ["a", "b"] * 25}, log.reward)
    feed = Feed.open(Chunks.whole(log), Target(1.0), filter=Filter(log.columns, (), (1,)))
    feed.collect()
    assert feed.survey.labels(feed.columns, left=True) == {"mode": ("a", "b")}


def test_an_outage_in_an_event_log_reaches_the_window():
    time, x = np.random.default_rng(0).exponential(size=100).cumsum(), np.arange(100.0) % 2
    x[70] = np.nan
    progress, _ = one_sensor(time, x, x, due=256)
    assert progress.history.window.peek(100).closing.nonzero()[0].tolist() == [70]


def test_a_basis_turns_it_off_unless_it_is_asked_for(run):
    rows = ["t,x,y,r,unit,end", *map(bytes.decode, as_lines(sensors())[:260])]
    options = ["--episode", "unit", "--terminal", "end", "--checkpoint", "c"]
    run(rows, *options, "--history")
    assert td.load("m.tdv").pasts
    assert td.load("c").pasts
    run(rows, *options, "--no-history")
    assert not td.load("m.tdv").pasts
    assert Progress.start(REQUEST, td.CTLSPE(td.Polynomial(1), horizon=2)).history is None


def test_a_released_checkpoint_goes_on_without_it():
    request = Request(("t",), ("x",), "r")
    fresh = Progress.start(request, make_learner("ctlspe", horizon="2"))
    assert fresh.history
    assert resume(SAVED / "ctlspe.v1.ckpt", fresh).history is None
