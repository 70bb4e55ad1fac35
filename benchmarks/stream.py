"""`tempdiff stream` through real pipes: its speed, its memory, and whether kills cost anything.

Usage: python benchmarks/stream.py [speed] [memory] [kills]. It needs Linux, for /proc.
"""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import numpy as np

import tempdiff as td
from tempdiff.systems import OrnsteinUhlenbeck

COMMAND = [sys.executable, "-m", "tempdiff", "stream", "--time", "t", "--state", "x"]
COMMAND += ["--reward", "r", "--horizon", "2"]
KILLS = 50


def write_log(path: Path, rows: int, calendar: bool = False) -> Path:
    """One simulated stretch of states, over and over, as time goes on."""
    states = OrnsteinUhlenbeck().simulate(5000, 0.05, seed=0).state[:100_000, 0]
    cells = [f",{x:.5f},{x * x:.5f}\n" for x in states.tolist()]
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
    numeric, calendar = write_log(folder / "n.csv", rows), write_log(folder / "c.csv", rows, True)
    cases = {
        "CT-LSPE": (numeric, []),
        "CT-TD": (numeric, ["--method", "cttd"]),
        "CT-LSPE, ISO times, an SQL reward": (calendar, ["--horizon", "2s", "--reward", "x * x"]),
    }
    for number, (name, (log, options)) in enumerate(cases.items()):
        finish(start(write_log(folder / "warm.csv", 20_000, log is calendar), *options))
        began = time.perf_counter()
        assert finish(start(log, *options, "--checkpoint", f"{folder}/speed{number}")) == rows
        print(f"{name}: {rows / (time.perf_counter() - began):,.0f} rows/s, start-up included")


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
    parts = {"speed": speed, "memory": memory, "kills": kills}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
