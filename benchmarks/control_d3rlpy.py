"""d3rlpy's offline learners on the pendulum log that control_nonlinear.py saves.

    python benchmarks/control_d3rlpy.py FILE.npz [--seconds 170] [--learner TD3]

d3rlpy pins its own Gymnasium, so it needs a virtual environment of its own.
"""

import argparse
import math
import time

import d3rlpy
import gymnasium
import numpy as np
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("log")
parser.add_argument("--seconds", type=float, default=170, help="CPU time for training")
parser.add_argument("--learner", default="TD3")
options = parser.parse_args()
torch.set_num_threads(1)
d3rlpy.seed(0)

log = np.load(options.log)
last = np.append(np.diff(log["run"]) != 0, True)
columns = (log[name].astype(np.float32) for name in ("state", "action", "reward"))
dataset = d3rlpy.dataset.MDPDataset(*columns, terminals=np.zeros(len(last)), timeouts=last)
learner = getattr(d3rlpy.algos, f"{options.learner}Config")(
    gamma=math.exp(-0.05 / 2.0),  # the same horizon of 2 s
    observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
    action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(),
).create(device="cpu:0")


def returns():
    """On the same starting states as tempdiff's first seed."""
    env, totals = gymnasium.make("Pendulum-v1"), np.zeros(100)
    for episode in range(len(totals)):
        state, over = env.reset(seed=None if episode else 1000)[0], False
        while not over:
            state, reward, _, over, _ = env.step(learner.predict(state[None])[0])
            totals[episode] += reward
    return totals


started = time.process_time()
quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
for _ in learner.fitter(dataset, n_steps=10**6, n_steps_per_epoch=100, **quiet):
    if (spent := time.process_time() - started) > options.seconds:
        break
totals = returns()
print(
    f"d3rlpy {d3rlpy.__version__} {options.learner}: return {totals.mean():.1f} ± "
    f"{totals.std() / 10:.1f}, after {learner.grad_step:,} updates in {spent:.0f} s of CPU"
)
