"""`tempdiff stream` through real pipes: its speed, memory and accuracy, and what kills cost.

Usage: python benchmarks/stream.py [speed] [memory] [kills] [accuracy] [--data FOLDER].
The folder holds the public logs that are named in `REAL`. It needs Linux, for /proc.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd

import tempdiff as td
from tempdiff.systems import OrnsteinUhlenbeck

COMMAND = [sys.executable, "-m", "tempdiff", "stream", "--time", "t", "--state", "x"]
COMMAND += ["--reward", "r", "--horizon", "2"]
KILLS = 50
REAL = {  # the time, the state, whose first column is the reward, and the horizon
    "nyc_taxi.csv": ("timestamp", ["value"], "2h"),
    "vic_electricity.csv.gz": ("Time", ["Demand", "Temperature"], "2h"),
    "ETTh2.csv.gz": ("date", ["OT", "HUFL", "LUFL"], "3h"),
}


def write_log(path: Path, rows: int, calendar: bool = False, kind: str = "complete") -> Path:
    """One simulated stretch of states, over and over, as time goes on."""
    states = OrnsteinUhlenbeck().simulate(5000, 0.05, seed=0).state[:100_000, 0]
    noisy = states + np.random.default_rng(1).normal(size=len(states))
    seasonal = states + 2 * np.sin(2 * np.pi * np.arange(len(states)) / 200)
    kinds = {"complete": (states, states**2), "noisy": (noisy, noisy), "seasonal": (seasonal,) * 2}
    cells = [f",{x:.5f},{r:.5f}\n" for x, r in np.transpose(kinds[kind]).tolist()]
    with path.open("w") as file:
        file.write("t,x,r\n")
        for first in range(0, rows, len(cells)):
            ticks = np.arange(first, min(first + len(cells), rows))
            times = np.datetime64("2024-01-01", "ms") + 50 * ticks if calendar else ticks / 20
            file.writelines(map(str.__add__, times.astype(str).tolist(), cells))
    return path


def start(log: Path, *options: str) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    process = subprocess.Popen([*COMMAND, *options], stdin=pipe, stdout=pipe, stderr=pipe)

    def send() -> None:
        with suppress(BrokenPipeError), log.open("rb") as file, process.stdin as stdin:
            while chunk := file.read(2**16):
                stdin.write(chunk)

    Thread(target=send).start()
    return process


def finish(process: subprocess.Popen[bytes]) -> int:
    rows = sum(chunk.count(b"\n") for chunk in iter(process.stdout.read1, b"")) - 1
    assert process.wait() == 0, process.stderr.read()
    return rows


def speed(folder: Path, rows: int = 1_000_000) -> None:
    cases = {
        "a complete state": ({}, []),
        "a complete state, no history": ({}, ["--no-history"]),
        "CT-TD": ({}, ["--method", "cttd"]),
        "ISO times, an SQL reward": ({"calendar": True}, ["--horizon", "2s", "--reward", "x * x"]),
        "a noisy sensor": ({"kind": "noisy"}, []),
        "a cycle": ({"kind": "seasonal"}, []),
    }
    for number, (name, (kind, options)) in enumerate(cases.items()):
        finish(start(write_log(folder / "warm.csv", 20_000, **kind), *options))
        log = write_log(folder / "log.csv", rows, **kind)
        began, used = time.perf_counter(), cpu_seconds()
        assert finish(start(log, *options, "--checkpoint", f"{folder}/speed{number}")) == rows
        print(
            f"{name}: {rows / (time.perf_counter() - began):,.0f} rows/s, "
            f"{cpu_seconds() - used:.1f} CPU seconds, start-up included"
        )


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def accuracy(folder: Path, data: Path | None) -> None:
    """The squared error of V / horizon on the last 30% of the rows. `fit` learns from the rest."""
    noisy = pd.read_csv(write_log(folder / "log.csv", 50_000, kind="noisy"))
    jobs = {"a noisy sensor": (noisy, "t", ["x"], "2")}
    jobs |= {name: (pd.read_csv(data / name), *job) for name, job in REAL.items() if data}
    for name, (frame, stamp, state, horizon) in jobs.items():
        frame.to_csv(folder / "log.csv", index=False)
        cut, columns = int(0.7 * len(frame)), (stamp, state, state[0])
        value = td.fit(td.read_log(frame[:cut], *columns), horizon)
        rows, returns, forecasts = value.forecasts(td.read_log(frame, *columns))
        options = ["--time", stamp, "--state", ",".join(state), "--reward", state[0]]
        found = {"fit": forecasts}
        for label, flags in {"stream": [], "--no-history": ["--no-history"]}.items():
            with start(folder / "log.csv", *options, "--horizon", horizon, *flags) as process:
                found[label] = pd.read_csv(process.stdout)["value"].to_numpy()[rows]
        errors = {k: (v - returns)[rows >= cut] / value.horizon for k, v in found.items()}
        print(f"{name}:", ", ".join(f"{k} {np.mean(e**2):.4g}" for k, e in errors.items()))


def memory(folder: Path, rows: int = 10_000_000) -> None:
    process = start(write_log(folder / "long.csv", rows), "--checkpoint", f"{folder}/memory")
    seen, marks = 0, [rows // 10, rows // 2, rows - 100_000]
    while marks and (chunk := process.stdout.read1()):
        if (seen := seen + chunk.count(b"\n")) >= marks[0]:
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            print(f"peak memory after {marks.pop(0):,} rows: {int(peak[1]) / 1024:.0f} MiB")
    finish(process)


def kills(folder: Path, rows: int = 2_000_000) -> None:
    """Each kill comes at a random time after the first new value, mostly in learning or saving."""
    log, rng = write_log(folder / "kills.csv", rows), np.random.default_rng(0)
    finish(start(log, "-o", f"{folder}/unbroken"))
    options = ["--checkpoint", f"{folder}/kills", "--checkpoint-every", "0"]
    reached, mid_write = set(), 0
    for _ in range(KILLS):
        process = start(log, *options)
        drain = Thread(target=process.stdout.read)
        process.stdout.readline()
        assert process.stdout.readline(), "the log ran out before the kills did"
        drain.start()
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
        drain.join()
        reached.add(process.stderr.read())
        mid_write += any(folder.glob(".kills.*.part"))
    finish(start(log, *options, "-o", f"{folder}/resumed"))
    same = (folder / "unbroken").read_bytes() == (folder / "resumed").read_bytes()
    print(
        f"{KILLS} kills, {mid_write} of them while saving, resumed from {len(reached)} places: "
        f"the models of {td.load(folder / 'resumed').facts.rows:,} rows "
        f"{'are the same, byte for byte' if same else 'DIFFER'}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    parts = {"speed": speed, "memory": memory, "kills": kills}
    parts["accuracy"] = partial(accuracy, data=arguments.data)
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
