"""Mutated logs and model files must give a result or a clear error, within caps.

Usage: python tests/fuzz.py [cases] [first]. A case depends only on its number, so
`python tests/fuzz.py 1 4711` repeats case 4711. It needs POSIX, for the caps.
"""

import faulthandler
import gzip
import io
import json
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import pairwise
from pathlib import Path

import numpy as np
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE as CONTROLS

from tempdiff.cli import main

SECONDS, MEMORY = 30, 4 * 2**30  # of processor time for a case, which may have to compile
BASES = ["polynomial:2", "gaussian:3", "spline:3[x]", "fourier:1[x]*polynomial:1[y]"]
BASES += ["matern:3[x,y]+indicator[mode]"]
CELLS = ["", "NA", "nan", "inf", "-inf", "1e308", "-1e308", "1e-320", "1e59", "-999", "9" * 30]
CELLS += ["0", "1,5", '"', '"a\nb"', "'", "=1+1", "\x00", "\x1b[2J", "é", "#", "true", "x", " "]
CELLS += ["2024-02-30", "0001-01-01", "9999-12-31 23:59:59", "01/02/03", "12:00", "a" * 5000]
NODES = [None, True, 0, -1, 1, 2, 10**9, 10**400, 0.5, 1e308, float("nan"), float("inf"), "", "x"]
NODES += [[], {}, [[]], [-7], ["x"], {"list": []}, {"pairs": [[1, 2]]}, {"array": "0.npy"}]
NODES += [{"user_code": "f"}, {"kind": "Popen", "fields": {}}, {"array": "model.json"}]


def clean_log(calendar):
    rng = np.random.default_rng(0)
    rows = [["run", "t", "x", "y", "mode", "r", "end"]]
    for k in range(60):
        t = np.datetime64("2024-01-30T22:00:00") + 600 * k if calendar else k / 2
        x, y, mode = *rng.normal(size=2).round(3), rng.choice(["on", "off"])
        rows.append(list(map(str, [k // 20, t, x, y, mode, round(x * x, 3), int(k % 20 == 19)])))
    return rows


def mutate_bytes(data, rng):
    start = rng.randrange(len(data) + 1)
    stop = start + rng.choice([1, 1, 2, 8, 200])
    middle = data[start:stop]
    changed = rng.choice([b"", middle * 3, rng.randbytes(len(middle)), b"\xff" * len(middle)])
    return data[:start] if rng.random() < 0.1 else data[:start] + changed + data[stop:]


def mutate_rows(rows, rng):
    row, column, cell = (
        rng.randrange(len(rows)),
        rng.randrange(len(rows[0]) or 1),
        rng.choice(CELLS),
    )
    match rng.randrange(8):
        case 0:
            return [rows[0], *([*r[:column], cell, *r[column + 1 :]] for r in rows[1:])]
        case 1:
            return rows[: rng.choice([1, 2, 3, row + 1])]
        case 2:
            return [*rows[:row], rng.choice([*rows[:3], [], [cell]]), *rows[row:]]
        case 3:
            return rows[:row] + rows[row:][::-1]
        case 4:
            rows[row] = rows[row][:column] + [cell] * rng.choice([0, 9])
        case _:
            rows[row][column : column + 1] = [cell]
    return rows


def write_log(name, rows, separator=","):
    Path(name).write_bytes("".join(separator.join(row) + "\n" for row in rows).encode())


def reading(name):
    return [name, "--time", "t", "--state", "x,y,mode", "--episode", "run", "--reward", "r"]


def log_case(rng, models):
    calendar = rng.random() < 0.25
    rows, name = clean_log(calendar), "log.csv"
    for _ in range(rng.randint(1, 3)):
        rows = mutate_rows(rows, rng)
    write_log(name, rows, rng.choice(",,,;\t "))
    data = Path(name).read_bytes()
    if rng.random() < 0.1:
        name, data = "log.csv.gz", gzip.compress(data, mtime=0)
    Path(name).write_bytes(mutate_bytes(data, rng) if rng.random() < 0.3 else data)
    options = [*reading(name), "--basis", rng.choice(BASES), *rng.choice([[], ["--json"]])]
    horizon = ["--horizon", "1h" if calendar else "2"]
    return rng.choice(
        [
            ["fit", *options, *horizon, "--method", rng.choice(["ctlstd", "ctlspe", "cttd"])],
            ["fit", *options, "--horizon", "inf", "--terminal", "end"],
            ["average", *options],
            ["predict", rng.choice(models), name, "--keep", "t,mode"],
        ]
    )


LAYOUTS = [
    "--time t --until stop --episode run --terminal end --cause mode --reward r",
    "--time t --until stop --observed-until stop --episode run --terminal last --payoff r",
    "--until stop --terminal end --reward 1",
    "--time t --observed-until 20 --episode run --payoff r",
    "--time t --observed-until 2024-01-31 --episode run --reward r --missing=x,-999",
    "--time t --time-format %Y-%m-%dT%H:%M:%S --episode run --reward r --reward-held",
    "--time t --pivot tag,value --episode run --reward x --payoff r --terminal end",
]


def write_as(suffix, rows):
    """The cells as JSON Lines or a workbook, with numbers as numbers."""

    def typed(cell):
        try:
            return json.loads(cell)
        except ValueError:
            return cell

    name, body = f"log.{suffix}", [list(map(typed, row)) for row in rows[1:]]
    if suffix == "jsonl":
        lines = (json.dumps(dict(zip(rows[0], row, strict=False))) + "\n" for row in body)
        Path(name).write_text("".join(lines))
    elif suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [rows[0], *body]:
            book.active.append([CONTROLS.sub("", c) if isinstance(c, str) else c for c in row])
        book.save(name)
    else:
        write_log(name, rows)
    return name


def long_form(rows):
    tagged = ([*row[:2], rows[0][k], row[k]] for row in rows[1:] for k in range(2, 7))
    return [["run", "t", "tag", "value"], *tagged]


def layout_case(rng, models):
    layout = rng.choice(LAYOUTS)
    calendar = "2024" in layout or "%" in layout or rng.random() < 0.1
    header, *body = clean_log(calendar)
    rows = [[*header, "stop"], *([*row, then[1]] for row, then in pairwise(body))]
    if "--pivot" in layout:
        rows = long_form([header, *body])
    for _ in range(rng.randint(0, 2)):
        rows = mutate_rows(rows, rng)
    name = write_as(rng.choice(["csv", "csv", "jsonl", "xlsx"]), rows)
    if rng.random() < 0.15:
        Path(name).write_bytes(mutate_bytes(Path(name).read_bytes(), rng))
    if rng.random() < 0.15:
        return ["predict", "long" if "--pivot" in layout else rng.choice(models), name]
    options = [*layout.split(), "--state", "x,y,mode", "--basis", rng.choice(BASES)]
    return ["fit", name, *options, "--horizon", "1h" if calendar else "2"]


def places(node):
    """Each container in a JSON tree, with each of its keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def mutate_header(data, rng):
    header = json.loads(data)
    found = list(places(header))
    (node, key), (other, other_key) = rng.choice(found), rng.choice(found)
    match rng.randrange(5):
        case 0:
            del node[key]
        case 1:
            node[key], other[other_key] = json.loads(json.dumps([other[other_key], node[key]]))
        case _:
            node[key] = rng.choice(NODES)
    return json.dumps(header).encode()


def mutate_array(data, rng):
    array, file = np.load(io.BytesIO(data)), io.BytesIO()
    spoiled = array.copy()
    if array.size:
        extremes = [np.nan, np.inf, 0, -1e308] if array.dtype.kind == "f" else [0, -1, -(2**63)]
        spoiled.flat[rng.randrange(array.size)] = rng.choice([*extremes, 2**40])
    with np.errstate(all="ignore"):
        retyped = array.astype(rng.choice([np.int64, np.float32, np.bool_, object, str]))
    reshaped = [array[:0], array[1:], array[None], array[..., None], array.T, array.ravel()]
    reshaped += [array[::-1], array[..., :0], np.concatenate([array] * 2), array.sum()]
    np.save(file, rng.choice([spoiled, retyped, rng.choice(reshaped), rng.choice(reshaped)]))
    return mutate_bytes(data, rng) if rng.random() < 0.1 else file.getvalue()


def model_case(rng, models):
    model, kind = rng.choice(models), rng.random()
    if kind < 0.25:
        Path("model").write_bytes(mutate_bytes(Path(model).read_bytes(), rng))
    else:
        with zipfile.ZipFile(model) as sound, zipfile.ZipFile("model", "w") as mutated:
            names = sound.namelist()
            target, mutate = names[0], mutate_header
            if kind > 0.6:
                target, mutate = rng.choice(names[1:]), mutate_array
            for name in names:
                data = sound.read(name)
                mutated.writestr(name, mutate(data, rng) if name == target else data)
    return ["predict", "model", "clean.csv"]


def outcome(arguments):
    """'result' or 'clear error'. Anything else is raised, warnings included."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    faulthandler.dump_traceback_later(4 * SECONDS, exit=True, file=sys.__stderr__)  # for kernels
    try:
        with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            status = main(arguments)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()
    if status == 0:
        return "result"
    message = err.getvalue().splitlines()[-1]
    assert message.startswith("error: "), message
    assert "out of memory" not in message.lower(), "the memory cap was reached"
    assert "internal error" not in message.lower(), message
    return "clear error"


class TooSlow(BaseException):
    """Not an Exception, so that nothing can take it for a damaged file."""


def too_slow(*_):
    raise TooSlow


def fuzz(cases):
    write_log("clean.csv", clean_log(calendar=False))
    models = [f"sound{k}" for k in range(len(BASES))]
    for model, basis in zip(models, BASES, strict=True):
        options = ["--horizon", "2", "--basis", basis, "-o", model]
        assert outcome(["fit", *reading("clean.csv"), *options]) == "result"
    write_log("long.csv", long_form(clean_log(calendar=False)))
    options = [*LAYOUTS[-1].split(), "--state", "x,y,mode", "--basis", BASES[0], "--horizon", "2"]
    assert outcome(["fit", "long.csv", *options, "-o", "long"]) == "result"
    counts = Counter()
    for case in cases:
        rng, make = random.Random(case), (log_case, layout_case, model_case)[case % 3]
        arguments = make(rng, models)
        try:
            counts[f"{make.__name__}: {outcome(arguments)}"] += 1
        except (Exception, TooSlow) as error:
            counts["failure"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            frame = [each for each in frames if f"{os.sep}tempdiff{os.sep}" in each.filename][-1:]
            where = "".join(f"{Path(each.filename).name}:{each.lineno}" for each in frame)
            print(f"case {case} ({arguments[0]}) {where} {error!r:.150}", flush=True)
    return counts


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["10000", "0"][len(sys.argv) - 1 :]])
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, too_slow)
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        counts = fuzz(range(first, first + count))
    print(json.dumps(counts, sort_keys=True))
    sys.exit(counts["failure"] > 0)
