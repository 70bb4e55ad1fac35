from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tempdiff as td
from tempdiff.logs.times import Timebase, rate_of_discount

GOOD = {"time": [0.0, 1.0, 2.0], "state": [1.0, 2.0, 4.0], "reward": [1.0, 0.0, 1.0]}
DAYS = ["2024-02-28", "2024-02-29", "2024-03-02"]
NAN = np.nan


def log_with(**changes):
    return td.Log(**GOOD | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": []}, "at least 1"),
        ({"time": [[0, 1, 2]]}, r"time must have shape \(n,\)"),
        ({"time": [0, NAN, 2]}, "row 2: time is nan"),
        ({"time": [0, 2, 1]}, "row 3: time goes back.*episode"),
        ({"time": [5, 0, 4], "episode": ["a", "b", "a"]}, "row 3: time goes back"),
        ({"time": [DAYS[0], "soon", DAYS[2]]}, "row 2: time is 'soon'"),
        ({"time": [DAYS[0], None, DAYS[2]]}, "row 2: time"),
        ({"time": [DAYS[0], 5, DAYS[2]]}, "row 2: time is '5'"),
        ({"time": [datetime(2024, 1, 1), 5, datetime(2024, 1, 2)]}, "mixes"),
        ({"time": np.array([DAYS[0], "NaT", DAYS[2]], "M8[s]")}, "row 2: time"),
        ({"state": [1, 2]}, r"state must have shape \(3, d\)"),
        ({"state": [[1, 2], [3], [4, 5]]}, "rectangular"),
        ({"state": [1j, 2, 3]}, "real numbers"),
        ({"state": {"v": [1, 2, 3], "w": [1, 2, np.inf]}}, "row 3: w is inf"),
        ({"state": {"v": [1, 2, 3], "w": [1, 2]}}, "state"),
        ({"reward": None}, "nothing to value"),
        ({"reward": [1, 2]}, r"reward must have shape \(3,\)"),
        ({"reward": [1, NAN, 2]}, "row 2: reward is nan"),
        ({"reward": [1, NAN, 2], "terminal": [1, 0, 0]}, "row 2: reward is nan"),
        ({"payoff": [0, 0, NAN]}, "row 3: payoff is nan"),
        ({"terminal": [0, 2, 0]}, "row 2: terminal is 2"),
        ({"episode": [1, NAN, 1]}, "row 2: episode is nan"),
        ({"episode": ["a", None, "b"]}, "row 2: episode is missing"),
        ({"time_unit": "fortnight"}, "not a unit of time"),
        ({"max_gap": "2h"}, "max_gap.*time_unit"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(td.LogError, match=message):
        log_with(**changes)


@pytest.mark.parametrize(
    "stamps",
    [
        DAYS,
        *(np.array(DAYS, f"M8[{tick}]") for tick in ("D", "h", "s", "ms", "us", "ns")),
        [datetime.fromisoformat(day).replace(tzinfo=UTC) for day in DAYS],
        ["2024-02-28T00:00Z", "2024-02-29T05:30+05:30", "2024-03-01T16:00-08:00"],
        pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo"),
        list(pd.to_datetime(DAYS, utc=True).tz_convert("America/Lima")),
    ],
)
def test_every_spelling_of_the_same_moments_agrees(stamps):
    log = log_with(time=stamps)
    assert_array_equal(log.time, [0, 86400, 3 * 86400])
    assert log.timebase == Timebase(True, None, 1_709_078_400 * 10**9)
    assert_array_equal(log_with(time=stamps, time_unit="days").time, [0, 1, 3])


@pytest.mark.parametrize(
    ("stamps", "elapsed"),
    [
        (1_700_000_000 * 10**9 + np.array([0, 1, 3]), [0, 1, 3]),
        *(
            ([f"2024-01-01T00:00:00.00000000{k}{zone}" for k in (0, 1, 3)], [0, 1e-9, 3e-9])
            for zone in ("", "Z", "+02:00")
        ),
        (np.array(["2023-01", "2023-02", "2023-03"], "M8[M]"), [0, 31 * 86400, 59 * 86400]),
        ([timedelta(minutes=k) for k in (1, 2, 4)], [0, 60, 180]),
        (pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"), [0, 86400, 47 * 3600]),
    ],
)
def test_elapsed_time_is_exact(stamps, elapsed):
    assert_allclose(log_with(time=stamps).time, elapsed, rtol=1e-15)


@pytest.mark.parametrize(
    "duration",
    [
        90,
        "90",
        "5400s",
        "1.5h",
        "1.5 Hours",
        "5.4e6ms",
        timedelta(hours=1.5),
        np.timedelta64(90, "m"),
    ],
)
def test_durations_are_counted_in_the_time_unit(duration):
    assert rate_of_discount(Timebase(True, "min"), duration, None) == pytest.approx(1 / 90)


@pytest.mark.parametrize(
    ("calendar", "horizon", "rate", "message"),
    [
        (False, "2h", None, "bare numbers"),
        (True, 2, None, "needs a unit"),
        (True, None, 0.5, "needs a unit"),
        (True, "3M", None, "minutes or months"),
        (True, "soon", None, "a duration such as"),
        *((False, bad, None, "positive") for bad in (0, -1, NAN)),
        *((False, None, bad, "finite number") for bad in (-1, np.inf, "1")),
        (False, None, None, "either"),
        (False, 1, 1, "either"),
    ],
)
def test_bad_horizons(calendar, horizon, rate, message):
    with pytest.raises(td.LogError, match=message):
        rate_of_discount(Timebase(calendar), horizon, rate)


def test_a_later_log_is_put_on_the_first_ones_clock():
    first = log_with(time=DAYS, time_unit="h").timebase
    later = log_with(time=["2024-03-03", "2024-03-04", "2024-03-05"])
    assert_allclose(first.convert(later.time, later.timebase), [96, 120, 144])
    with pytest.raises(td.LogError, match="one kind"):
        first.convert(later.time, Timebase())


def test_a_terminal_row_needs_only_its_time_and_restarts_the_clock():
    log = td.Log([0, 1, 0], [1, NAN, 2], [1, NAN, 2], terminal=[0, 1, 0], payoff=5)
    assert_array_equal(log.payoff, [0, 5, 0])
    assert_array_equal(log.ordinary_states(), [[1], [2]])
    assert_array_equal(log.neighbours(), [[0], [1]])


def test_percentages_are_not_categories():
    with pytest.raises(td.LogError, match="'0%'; give a number"):
        td.Log([0, 1, 2], ["0%", "10%", "20%"], 1)
