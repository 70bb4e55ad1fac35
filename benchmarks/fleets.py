"""Remaining life on NASA's C-MAPSS, and customers' later spend on CDNOW, beside the usual tools.

tempdiff gets the files as they are. LightGBM gets the informative sensors, normalised by regime,
with running means, slopes and the change since new.
"""

import argparse
import math
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from fleet_in_service import COLUMNS, last_rows
from lifetimes import BetaGeoFitter, GammaGammaFitter
from lifetimes.utils import summary_data_from_transaction_data

import tempdiff as td

FLEETS = {"FD001": "train_FD001.txt", "FD002": "train_FD002.txt.gz"}
SPLITS = {"1997-09-30": 90, "1997-06-30": 60, "1997-12-31": 45}  # with horizons, in days


def rms(errors):
    return math.sqrt(np.mean(errors**2))


def hand_made(table, train):
    def regime(rows):
        return np.round(rows[:, 2])

    usual = pd.DataFrame(train[:, COLUMNS[1:]]).groupby(regime(train))
    mean, spread = (each.loc[regime(table)].to_numpy() for each in (usual.mean(), usual.std()))
    by_unit = pd.DataFrame((table[:, COLUMNS[1:]] - mean) / spread).groupby(table[:, 0])
    quick, slow = (by_unit.ewm(span=span).mean().to_numpy() for span in (8, 40))
    new = by_unit.transform(lambda x: x[:20].expanding().mean().reindex(x.index).ffill()).to_numpy()
    return np.column_stack([table[:, 1], quick, slow, quick - slow, quick - new])


def boosted(train, test, objective):
    """Stopped early on a fifth of the units, and then fitted to all."""
    features, unit = hand_made(train, train), train[:, 0]
    left = pd.Series(train[:, 1]).groupby(unit).transform("max").to_numpy() - train[:, 1]
    parts = [lightgbm.Dataset(features[k], left[k]) for k in (unit % 5 > 0, unit % 5 == 0)]
    settings = {
        "objective": objective,
        "learning_rate": 0.05,
        "feature_fraction": 0.5,
        "verbose": -1,
    }
    stop = [lightgbm.early_stopping(30, verbose=False)]
    rounds = lightgbm.train(settings, parts[0], 2000, parts[1:], callbacks=stop).best_iteration
    model = lightgbm.train(settings, lightgbm.Dataset(features, left), rounds)
    return model.predict(hand_made(test, train))


def engines(folder):
    print("| Fleet | Method | At the last row | Within 30 cycles of failure |\n|---|---|---|---|")
    for name, file in FLEETS.items():
        names = (file, f"test_{name}.txt.gz", f"RUL_{name}.txt")
        train, test, left = (np.loadtxt(folder / each) for each in names)
        last, unit = last_rows(test), test[:, 0].astype(int) - 1
        left = (left + test[last, 1])[unit] - test[:, 1]
        state = [f"c{k}" for k in range(2, 27)]
        log = td.read_log(folder / file, "c2", state, 1, "c1", "last")
        value = td.fit(log, math.inf)
        forecasts = {"tempdiff": value(td.Log(test[:, 1], test[:, 1:], 1.0, unit))}
        forecasts |= {f"LightGBM, {loss}": boosted(train, test, loss) for loss in ("l2", "poisson")}
        forecasts["tempdiff, the reading alone"] = value(test[:, 1:])
        for method, each in forecasts.items():
            errors = each - left
            print(
                f"| {name} | {method} | {rms(errors[last]):.1f} | {rms(errors[left <= 30]):.1f} |"
            )
        for count in (7, 1):
            kept = test[:, 1] > test[last, 1][unit] - count
            short = value(td.Log(test[kept, 1], test[kept, 1:], 1.0, unit[kept]))[last[kept]]
            print(f"| {name} | tempdiff, the last {count} | {rms(short - left[last]):.1f} | |")


def bg_nbd(table, until, horizon):
    """With Gamma-Gamma for the size of a purchase."""
    seen = summary_data_from_transaction_data(
        table, "customer_id", "date", "dollar_value", observation_period_end=until
    )
    buying = BetaGeoFitter().fit(seen.frequency, seen.recency, seen["T"])
    again = seen[(seen.frequency > 0) & (seen.monetary_value > 0)]
    sizes = GammaGammaFitter().fit(again.frequency, again.monetary_value)
    days = np.arange(0, 274, 7.0)
    counts = [buying.predict(day, seen.frequency, seen.recency, seen["T"]) for day in days]
    purchases = np.exp(-(days[1:] - 3.5) / horizon) @ np.diff(np.nan_to_num(counts), axis=0)
    return purchases * sizes.conditional_expected_average_profit(
        seen.frequency, seen.monetary_value
    )


def customers(folder):
    print("\n| Learned up to | Horizon | Realised mean | tempdiff: mean, RMS error | BG/NBD |")
    print("|---" * 5 + "|")
    path = folder / "CDNOW_master.txt.gz"
    table = pd.read_csv(path, sep=r"\s+", parse_dates=["date"], date_format="%Y%m%d")
    for until, horizon in SPLITS.items():
        days = (table.date - pd.Timestamp(until)).dt.days
        later = table.dollar_value * (days > 0) * np.exp(-days / horizon)
        realised = later.groupby(table.customer_id).sum()
        roles = {"episode": "customer_id", "payoff": "dollar_value", "observed_until": until}
        log = td.read_log(path, "date", ["number_of_cds", "dollar_value"], **roles)
        values = td.fit(log, f"{horizon}d")(log)[log.closing]
        ours = pd.Series(values, log.episode_labels[log.episode[log.closing]].astype(int))
        cells = (
            f"{x.mean():.1f}, {rms(x - realised):.1f}"
            for x in (ours, bg_nbd(table, until, horizon))
        )
        print(f"| {until} | {horizon} d | {realised.mean():.1f} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with the public logs")
    folder = parser.parse_args().data
    engines(folder)
    customers(folder)


if __name__ == "__main__":
    main()
