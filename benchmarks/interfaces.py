"""Seconds for each feature through each interface, on logs of several shapes."""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
import polars as pl
from scipy.signal import lfilter

import tempdiff as td

PERIOD = 0.02
SHAPES = {
    "1,000 × 1": (1000, 1, 1),
    "1,000 × 30": (1000, 30, 1),
    "10M × 1": (10**7, 1, 1),
    "1M × 30": (10**6, 30, 1),
    "10M × 1, 1M runs": (10**7, 1, 10**6),
}


def table(rows, width, runs):
    """Damped noise, of which the first column is pushed by an action that is held for ten rows."""
    rng = np.random.default_rng(0)
    action, pushes = np.repeat(rng.normal(size=rows // 10), 10), rng.normal(size=(width, rows))
    pushes[0, 1:] += 0.1 * action[:-1]
    state = lfilter([np.sqrt(2 * PERIOD)], [1, PERIOD - 1], pushes)
    run, tick = np.divmod(np.arange(rows), rows // runs)
    columns = {f"x{k + 1}": column for k, column in enumerate(state)}
    cost = state[0] ** 2 + 0.1 * action**2
    return pl.DataFrame({"t": PERIOD * tick, "run": run, **columns, "u": action, "r": cost})


def jobs(frame, runs):
    names = [name for name in frame.columns if name.startswith("x")]
    episode = "run" if runs > 1 else None
    arrays = [frame[key].to_numpy() for key in ("t", names, "r")]
    arrays.append(frame["run"].to_numpy() if episode else None)
    options = ["--time", "t", "--state", ",".join(names), "--reward", "r"]
    options += ["--episode", "run"] * (runs > 1)
    frame.write_csv("log.csv")
    frame.write_parquet("log.parquet")
    log = td.Log(*arrays, action=frame["u"].to_numpy())
    value = td.fit(log, 1)
    value.save("model")

    def command(*words, stdin=None):
        line = [sys.executable, "-m", "tempdiff", *words]
        with open(stdin, "rb") if stdin else io.BytesIO() as source:  # noqa: PTH123
            subprocess.run(line, check=True, stdin=source if stdin else None, **quiet)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return {
        "`fit`, arrays": lambda: td.fit(td.Log(*arrays), 1),
        "`fit`, frame": lambda: td.fit(td.read_log(frame, "t", names, "r", episode), 1),
        "`fit`, CT-LSTD": lambda: td.fit(td.Log(*arrays), 1, method="ctlstd"),
        "`value(states)`": lambda: value(log.state),
        "`interval`": lambda: value.interval(log.state),
        "`average_reward`": lambda: td.average_reward(log),
        "`evaluate`": lambda: td.evaluate(log, lambda x: -0.5 * x[:, :1], 1),
        "`improve`": lambda: td.improve(log, 1, goal="min", bounds=(-3, 3)),
        "`report`": lambda: value.report("report.html", log),
        "`tempdiff fit`, CSV": lambda: command("fit", "log.csv", *options, "--horizon", "1"),
        "`tempdiff fit`, Parquet": lambda: command(
            "fit", "log.parquet", *options, "--horizon", "1"
        ),
        "`tempdiff predict`": lambda: command("predict", "model", "log.parquet"),
        "`tempdiff stream`": lambda: command("stream", *options, "--horizon", "1", stdin="log.csv"),
    }


def seconds(job, warm_up):
    try:
        if warm_up:
            job()
        start = time.perf_counter()
        job()
    except td.LogError:
        return "refused"
    return f"{time.perf_counter() - start:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip", nargs="*", default=[], help="words in the names of jobs to skip")
    parser.add_argument("--shapes", type=int, nargs="*", default=range(len(SHAPES)))
    arguments = parser.parse_args()
    shapes, found = [list(SHAPES)[k] for k in arguments.shapes], {}
    for shape in shapes:
        rows, _, runs = SHAPES[shape]
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for name, job in jobs(table(*SHAPES[shape]), runs).items():
                if not any(word in name for word in arguments.skip):
                    found.setdefault(name, []).append(seconds(job, warm_up=rows < 10**5))
                    print(shape, name, found[name][-1], file=sys.stderr)
    print("|", " | ".join(["Rows × columns", *shapes]), "|\n" + "|---" * (len(shapes) + 1) + "|")
    for name, cells in found.items():
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
