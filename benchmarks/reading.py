"""Time `read_log` beside DuckDB fetching the same columns: python benchmarks/reading.py [ROWS]"""

import sys
import tempfile
from pathlib import Path

import duckdb
from timing import best_seconds

import tempdiff as td

TIMES = {
    "numeric": "round(k * 0.01, 2)::DOUBLE",
    "ISO 8601": "TIMESTAMP '2024-01-01' + to_seconds(k)",
}


def write_log(path: Path, time: str, rows: int) -> None:
    noise = "round(hash(k + {}) / 2 ** 64, 6)"
    x, y, r = (noise.format(shift * rows) for shift in range(3))
    table = f"SELECT {time} AS t, {x} AS x, {y} AS y, {r} AS r FROM range({rows}) AS steps(k)"
    duckdb.sql(f"COPY ({table}) TO '{path}'")


def compare(path: Path) -> tuple[float, float]:
    query = f"SELECT t, x, y, r FROM read_{path.suffix[1:]}('{path}')"
    ours = best_seconds(lambda: td.read_log(path, "t", ["x", "y"], "r"))
    return ours, best_seconds(lambda: duckdb.sql(query).fetchnumpy())


def main(rows: int = 3_000_000) -> None:
    print(f"{rows:,} rows of 4 columns\n{'':18}{'read_log':>10}{'DuckDB':>10}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("csv", "parquet"):
            for label, time in TIMES.items():
                path = Path(folder, f"{label}.{kind}")
                write_log(path, time, rows)
                ours, engine = compare(path)
                print(f"{kind:9}{label:9}{ours:8.3f} s{engine:8.3f} s{ours / engine:8.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
