"""Twenty forecasting jobs on public logs, and how a forecast for one is scored.

Each method learns from the first 70% of the rows. The rest, but for the last five horizons, are
scored by the mean squared error of V / horizon against the realised discounted mean. A row may use
all that came before it.
"""

import numpy as np
import pandas as pd

import tempdiff as td

# The file, its time, its state (whose first column is the reward), and two horizons.
DEVELOPMENT = {
    "electricity": ("vic_electricity.csv.gz", "Time", ["Demand", "Temperature"], "2h", "24h"),
    "bicycles": ("bicimad_users.csv", "date", ["users"], "3d", "14d"),
    "taxis": ("nyc_taxi.csv", "timestamp", ["value"], "2h", "24h"),
    "office": ("ambient_temperature_system_failure.csv", "timestamp", ["value"], "4h", "48h"),
    "influenza": ("ILINet.csv", "DATE", ["% WEIGHTED ILI"], "14d", "56d"),
}
REPORT = {
    "turbine": ("turbine_emission.csv.gz", "datetime", ["NOX", "AT", "TEY"], "4h", "48h"),
    "bitcoin": ("bitcoin.csv", "date", ["close", "volume"], "3d", "14d"),
    "server": ("cpu_utilization_asg_misconfiguration.csv", "timestamp", ["value"], "30min", "6h"),
    "road": ("occupancy_6005.csv", "timestamp", ["value"], "30min", "3h"),
    "transformer": ("ETTh2.csv.gz", "date", ["OT", "HUFL", "LUFL"], "3h", "24h"),
}
# The least error at each horizon in another tuning of the alternatives of telemetry.py.
TO_BEAT = {
    "electricity": (6833, 30740),
    "bicycles": (977_800, 1_744_000),
    "taxis": (1.625e6, 2.932e6),
    "office": (0.8557, 2.358),
    "influenza": (0.1179, 0.3581),
    "turbine": (13.04, 15.55),
    "bitcoin": (2.19e6, 1.125e7),
    "server": (25.86, 5.883),
    "road": (0.8679, 0.6234),
    "transformer": (1.315, 6.926),
}


def tidy(path, stamp, state):
    frame = pd.read_csv(path, usecols=[stamp, *state], na_values="X").dropna()
    frame[stamp] = pd.to_datetime(frame[stamp], utc=True).dt.tz_localize(None)
    return frame.sort_values(stamp, kind="stable").drop_duplicates(stamp)[[stamp, *state]]


def seconds(stamps):
    return (stamps - stamps.iloc[0]).dt.total_seconds().to_numpy()


def realised(frame, horizon):
    """The discounted mean from each row on, along straight lines between rows."""
    t, r = seconds(frame.iloc[:, 0]), frame.iloc[:, 1].to_numpy(float)
    gap = np.diff(t) / horizon
    decay, late = np.exp(-gap), -np.expm1(-gap) / gap - np.exp(-gap)
    earned = ((1 - decay - late) * r[:-1] + late * r[1:]).tolist()
    means = [r[-1]]
    for amount, kept in zip(earned[::-1], decay[::-1].tolist(), strict=True):
        means.append(amount + kept * means[-1])
    return np.array(means[::-1])


def window_means(frame, window):
    """The plain mean over the window after each row, along straight lines between rows."""
    t, r = seconds(frame.iloc[:, 0]), frame.iloc[:, 1].to_numpy(float)
    totals = np.append(0, (np.diff(t) * (r[1:] + r[:-1]) / 2).cumsum())
    last = np.searchsorted(t, t + window, "right") - 1
    rest = (t + window - t[last]) * (r[last] + np.interp(t + window, t, r)) / 2
    return (totals[last] + rest - totals) / window


def scorer(frame, horizon, train, outcome=realised):
    t, outcomes = seconds(frame.iloc[:, 0]), outcome(frame, horizon)
    scored = (np.arange(len(t)) >= train) & (t < t[-1] - 5 * horizon)
    return lambda forecast: float(np.mean((forecast - outcomes)[scored] ** 2))


def duration(text):
    return pd.Timedelta(text.replace("d", "D")).total_seconds()


def as_log(frame):
    return td.Log(frame.iloc[:, 0].to_numpy(), frame.iloc[:, 1:], frame.iloc[:, 1].to_numpy())
