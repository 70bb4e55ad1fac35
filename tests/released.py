"""The logs behind tests/saved, and each verb's answers on clean logs.

`python tests/released.py VERSION` writes the files of the current format. Do that once,
when a format is released, and never change the files of an earlier one.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
from oracle import GRID, LEARNERS, ou_rows, steered_log

import tempdiff as td

SAVED = Path(__file__).parent / "saved"
_PLAIN = "--time t --state x --reward r --horizon 2"
_FLEET = "--time t --state x,mode --reward r --episode unit --terminal end --horizon 20s"
# A stream's options, its kind of input, and how many rows it had read at the checkpoint.
STREAMS = {
    "ctlspe": (_PLAIN, "plain", 16_500),
    "cttd": (f"{_PLAIN} --method cttd", "plain", 16_500),
    "ctlspe_fleet": (f"{_FLEET} --trace 2s --half-life 1h --basis polynomial:2", "fleet", 16_500),
    "cttd_fleet": (f"{_FLEET} --method cttd --trace 2s --step 2s", "fleet", 16_500),
    "warming_up": (_FLEET, "fleet", 200),
    "junk_first": (_PLAIN, "junk", 2),
}


def own_features(states):
    return np.hstack([states, np.cos(states)])


def own_kernel(left, right):
    return 1 / (1 + (left - right.T) ** 2)


def own_basis():
    return td.Function(own_features) + td.Kernel(own_kernel, 3)


def noisy_log(seed):
    rows = ou_rows(3000, seed=seed)
    reading = rows["state"] + np.random.default_rng([seed, 1]).normal(size=(3000, 1))
    return td.Log(rows["time"], reading, rows["state"][:, 0])


def heater_log():
    modes = np.random.default_rng(0).choice(["off", "low", "high"], 2000)
    temperature = [0.0]
    for power in (modes[:-1] == "low") + 2 * (modes[:-1] == "high"):
        temperature.append(power + (temperature[-1] - power) * math.exp(-0.3))
    cost = (np.array(temperature) - 1) ** 2
    return td.Log(0.3 * np.arange(2000), temperature, cost, action={"mode": modes})


def stream_input(kind, count=None):
    rows = ou_rows(34_000, runs=3, ending=0.002) if kind == "fleet" else ou_rows(34_000)
    cells = [f"{x:.3f},{x * x:.3f}" for x in rows["state"][:, 0]]
    if kind == "fleet":
        stamps = np.datetime64("2024-03-01T00:00:00") + np.arange(34_000) // 3
        columns = zip(stamps, cells, rows["episode"], rows["terminal"], strict=True)
        lines = [f"{t},{c},m{k},{'ab'[k % 2]},{end:d}" for t, c, k, end in columns]
        return "\n".join(["t,x,r,unit,mode,end", *lines[:count], ""])
    lines = ["0,ERR,1"] * 2 * (kind == "junk") + [f"{k / 10},{c}" for k, c in enumerate(cells)]
    return "\n".join(["t,x,r", *lines[:count], ""])


def stream(name, checkpoint, count=None):
    options, kind, _ = STREAMS[name]
    command = [sys.executable, "-m", "tempdiff", "stream", *options.split(), "--checkpoint"]
    text = stream_input(kind, count)
    return subprocess.run(
        [*command, str(checkpoint)], input=text, capture_output=True, text=True, check=True
    )


def models():
    ending = td.Log(**ou_rows(3000, ending=0.02))
    return {
        "box_policy": td.improve(steered_log(4000), 1.0, goal="min"),
        "choice_policy": td.improve(heater_log(), 2.0, goal="min", choices=["off", "high"]),
        "history": td.fit(noisy_log(0), 1.0, history=True),
        "own_basis": td.fit(ending, math.inf, basis=own_basis()),
        "average": td.average_reward(ending).relative_value,
        "evaluated": td.evaluate(steered_log(4000), lambda x: -0.5 * x, 1.0),
    }


def answers(model):
    """What users ask of a model or a policy."""
    if isinstance(model, td.Policy):
        gain = [model.gain.estimate, *model.gain.interval()]
        flags = model.extrapolated(3 * GRID).tolist()
        own = {"actions": model(GRID).ravel().tolist(), "gain": gain, "unusual": flags}
        return answers(model.value) | own
    states = GRID
    if model.history:
        states = td.Log(noisy_log(1).time[:7], noisy_log(1).state[:7], 0)
    elif model.columns.categories:
        states = {"x": GRID[:, 0], "mode": list("abababa")}
    found = {"values": model(states).tolist(), "rows": model.facts.rows, "mean": model.mean}
    if model.deviations is not None:
        found["interval"] = np.ravel(model.interval(states)).tolist()
    return found


def verbs():
    """Each verb on a clean log."""
    log, steered = td.Log(**ou_rows(40_000)), steered_log(20_000)
    for name, make in LEARNERS.items():
        yield name, lambda make=make: make(td.Polynomial(2), horizon=2).fit(log).value(GRID)
        online = make(td.Gaussian(6), horizon=2)
        yield f"{name} online", lambda online=online: online.partial_fit(log).value(GRID)
    yield "fit", lambda: td.fit(log, 2)(GRID)
    yield "average_reward", lambda: [td.average_reward(log).mean]
    yield "evaluate", lambda: td.evaluate(steered, lambda x: -0.5 * x, 1.0)(GRID)
    yield "improve", lambda: td.improve(steered, 1.0, goal="min")(GRID)
    yield "lqr", lambda: td.lqr(steered, 1, 1, discount_rate=1.0).gain


def release(version):
    pinned = {}
    for name, model in models().items():
        model.save(SAVED / f"{name}.v{version}.tdv")
        pinned[name] = answers(model)
    for name, (_, _, count) in STREAMS.items():
        path = SAVED / f"{name}.v{version}.ckpt"
        stream(name, path, count)
        stopped = path.read_bytes()
        if count > 32:
            pinned[name] = answers(td.load(path))
        stream(name, path)
        pinned[f"{name} resumed"] = answers(td.load(path))
        path.write_bytes(stopped)
    pinned["verbs"] = {name: np.ravel(verb()).tolist() for name, verb in verbs()}
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in pinned.items())
    (SAVED / f"answers.v{version}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    release(int(sys.argv[1]))
