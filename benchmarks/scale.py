"""Peak memory on a Parquet file larger than we would hold, and the traffic of one Dask block."""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tempdiff as td
from tempdiff import systems
from tempdiff.estimation import Accumulator, ValueEquation
from tempdiff.steps.buffer import BLOCK_ROWS

PERIOD, PART_ROWS = 0.001, 5_000_000
SYSTEM = systems.LinearDiffusion([[0, 1], [-1, -1]], [0, 1], names=("x", "v"))
# The command's own peak, which a parent's accounting would mix with what it inherited.
MEASURED = (
    "import re, sys; from tempdiff.cli import main; status = main(sys.argv[1:]); "
    "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1], file=sys.stderr); "
    "sys.exit(status)"
)


def write_log(rows):
    schema, start = pa.schema([(name, pa.float64()) for name in ("t", "x", "v", "r")]), None
    with pq.ParquetWriter("log.parquet", schema, use_dictionary=False) as writer:
        for first in range(0, rows, PART_ROWS):
            log = SYSTEM.simulate(PART_ROWS * PERIOD, PERIOD, seed=first, start=start)
            times, start = PERIOD * (first + np.arange(PART_ROWS)), log.state[-1]
            writer.write_table(pa.table([times, *log.state[:-1].T, log.reward[:-1]], schema=schema))


def measure(*words):
    start = time.perf_counter()
    line = [sys.executable, "-c", MEASURED, *words]
    done = subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    megabytes = int(done.stderr.split()[-1]) * 1024 / 1e6
    print(f"{words[0]}: {time.perf_counter() - start:.0f} s, peak {megabytes:.0f} MB", flush=True)


def traffic():
    log = SYSTEM.simulate(BLOCK_ROWS * 0.01, 0.01)
    for count in (64, 256, 1024):
        value = td.fit(log, 2, basis=td.Gaussian(count))
        steps, start = value.steps(log), time.perf_counter()
        moments = Accumulator(ValueEquation(value.features)).plain(steps)
        seconds, sizes = time.perf_counter() - start, map(len, map(pickle.dumps, (steps, moments)))
        print("{} features: {:,} bytes out, {:,} back".format(count, *sizes), f"{seconds:.3f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000_000)
    parser.add_argument("--compare", action="store_true", help="also fit in memory: 80 bytes a row")
    arguments = parser.parse_args()
    traffic()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_log(arguments.rows)
        columns = ["--time", "t", "--state", "x,v", "--reward", "r"]
        measure("fit", "log.parquet", *columns, "--horizon", "2", "-o", "model")
        states = SYSTEM.simulate(2000, 1.0).state
        found, exact = td.load("model")(states), SYSTEM.value(states, 0.5)
        print(f"error {np.sqrt(np.mean((found - exact) ** 2)) / exact.std():.4f} of V's spread")
        if arguments.compare:
            in_memory = td.fit(td.read_log("log.parquet", "t", ["x", "v"], "r"), 2)(states)
            print(f"largest gap to the fit in memory {np.abs(found - in_memory).max():.1e}")
        measure("predict", "model", "log.parquet")


if __name__ == "__main__":
    main()
