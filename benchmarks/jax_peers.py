"""Careful JAX programs, which are the fastest alternatives that we know of."""

import os
from functools import partial

os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
)

import jax
import jax.numpy as jnp
import numpy as np
import rlax

jax.config.update("jax_enable_x64", True)


def gaussians(centers, width):
    def features(x):
        squared = sum((x[..., k, None] - centers[:, k]) ** 2 for k in range(centers.shape[1]))
        bumps = jnp.exp(-0.5 / width**2 * squared)
        return jnp.concatenate([jnp.ones((*x.shape[:-1], 1)), bumps], axis=-1)

    return features


def monomials(degree):
    def features(x):
        layer = [(jnp.ones(len(x)), 0)]
        columns = [layer[0][0]]
        for _ in range(degree):
            layer = [(term * x[:, k], k) for term, last in layer for k in range(last, x.shape[1])]
            columns += [term for term, _ in layer]
        return jnp.stack(columns, axis=1)

    return features


def lstd(features, rate, chunk):
    """Jitted and chunked, with the trapezoid rule for the reward."""

    @partial(jax.jit, donate_argnums=0)
    def add(system, time, state, reward):
        phi, gap = features(state), jnp.diff(time)
        decay = jnp.exp(-rate * gap)
        earned = gap * (reward[:-1] + decay * reward[1:]) / 2
        change = decay[:, None] * phi[1:] - phi[:-1]
        return system + phi[:-1].T @ jnp.column_stack([change, earned])

    def fit(time, state, reward, queries):
        at = np.asarray(features(queries))
        system = jnp.zeros((at.shape[1], at.shape[1] + 1))
        for first in range(0, len(time) - 1, chunk):
            rows = slice(first, first + chunk + 1)
            system = add(system, time[rows], state[rows], reward[rows])
        a, b = np.asarray(system[:, :-1]), np.asarray(system[:, -1])
        ridge = 1e-10 * np.abs(np.diag(a)).max() * np.diag(np.arange(len(b)) > 0)
        return at @ np.linalg.solve(a - ridge, -b)

    return fit


def td(features, rate, gain, chunk):
    """rlax's TD error in `lax.scan`. With a `chunk`, features are filled that many rows ahead."""

    def learn(coefficients, row):
        before, after, earned, decay = row
        error = rlax.td_learning(before @ coefficients, earned, decay, after @ coefficients)
        return coefficients + gain * error * before, None

    def learn_from_state(carry, row):
        (coefficients, before), after = carry, features(row[0])
        return (learn(coefficients, (before, after, *row[1:]))[0], after), None

    @jax.jit
    def run(coefficients, time, state, reward):
        gap = jnp.diff(time)
        decay = jnp.exp(-rate * gap)
        earned = gap * (reward[:-1] + decay * reward[1:]) / 2
        if chunk:
            phi = features(state)
            return jax.lax.scan(learn, coefficients, (phi[:-1], phi[1:], earned, decay))[0]
        start = (coefficients, features(state[0]))
        return jax.lax.scan(learn_from_state, start, (state[1:], earned, decay))[0][0]

    def fit(time, state, reward, queries):
        at = np.asarray(features(queries))
        coefficients, length = jnp.zeros(at.shape[1]), chunk or len(time)
        for first in range(0, len(time) - 1, length):
            rows = slice(first, first + length + 1)
            coefficients = run(coefficients, time[rows], state[rows], reward[rows])
        return at @ np.asarray(coefficients)

    return fit
