"""Time a user's SDE beside diffrax and pyito: `python benchmarks/simulate.py`.

All three take float64 Euler–Maruyama steps of the same length on a double well, keep only each
path's end, and may use every core. Compilation is not timed. Needs `pip install diffrax pyito`.
"""

import os

# Lets XLA compile the whole loop as one kernel. It must be set before JAX is imported.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
)

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pyito
from timing import best_seconds

from tempdiff import systems

jax.config.update("jax_enable_x64", True)

STEP, NOISE, START, TARGET = 0.01, 0.8, 1.0, 2.0
WORKLOADS = {"one long path": (1, 2_000_000), "many short paths": (20_000, 200)}


def with_tempdiff(paths, steps):
    sde = systems.SDE(lambda x: x - x**3, NOISE, lambda x: x * x, step=STEP, scheme="euler")
    return lambda: sde.simulate(steps * STEP, steps * STEP, runs=paths, start=START).state[1::2]


def with_pyito(paths, steps):
    # A tuple spares pyito an allocation at each step.
    sde = pyito.SDE(lambda t, y, args: (y[0] - y[0] ** 3,), lambda t, y, args: NOISE)
    return lambda: pyito.integrate(sde, START, (0.0, steps * STEP), STEP, n_paths=paths, seed=0)


def with_diffrax(paths, steps, noise_ahead, generator="threefry2x32"):
    """Noise is drawn step by step, or all ahead and read as a control."""

    def solve(key):
        if noise_ahead:
            shocks = STEP**0.5 * jax.random.normal(key, (steps + 1,))

            def brownian(t0, t1):
                return shocks[jnp.round(t0 / STEP).astype(int)]
        else:
            brownian = diffrax.UnsafeBrownianPath((), key)
        terms = diffrax.MultiTerm(
            diffrax.ODETerm(lambda t, y, args: y - y**3),
            diffrax.ControlTerm(lambda t, y, args: jnp.array(NOISE), brownian),
        )
        return diffrax.diffeqsolve(
            *(terms, diffrax.Euler(), 0.0, steps * STEP, STEP, jnp.array(START)),
            adjoint=diffrax.ForwardMode(),
            max_steps=steps + 1,
            throw=False,
        ).ys

    keys = jax.random.split(jax.random.key(0, impl=generator), paths)
    run = jax.jit(jax.vmap(solve) if paths > 1 else lambda keys: solve(keys[0]))
    return lambda: run(keys).block_until_ready()


PEERS = {
    "pyito": with_pyito,
    "diffrax": partial(with_diffrax, noise_ahead=False),
    "diffrax, noise ahead": partial(with_diffrax, noise_ahead=True),
    "diffrax, ahead by rbg": partial(with_diffrax, noise_ahead=True, generator="rbg"),
}


def main():
    for workload, (paths, steps) in WORKLOADS.items():
        print(f"{workload}: {paths:,} × {steps:,} steps")
        seconds = {}
        for name, prepare in {"tempdiff": with_tempdiff, **PEERS}.items():
            run = prepare(paths, steps)
            seconds[name] = best_seconds(run)
            agreement = f"  mean x² {np.mean(np.square(run())):.3f}" if paths > 1 else ""
            print(f"  {name:22}{seconds[name] / (paths * steps) * 1e9:8.1f} ns a step{agreement}")
        lead = min(seconds[name] for name in PEERS) / seconds["tempdiff"]
        print(f"  {lead:.1f} times the fastest peer; the target is {TARGET:g}")


if __name__ == "__main__":
    main()
