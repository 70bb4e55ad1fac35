"""Exact paths of a Markov chain. `cumulative` holds the running sums of each state's rates."""

import math

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Ints
from ..compiled import compiled


@compiled
def _next_event(state: int, cumulative: Floats, random: Generator) -> tuple[float, int]:
    """The wait, and the state that follows it."""
    total = cumulative[state, -1]
    if total == 0:
        return math.inf, state
    target = np.searchsorted(cumulative[state], total * (1 - random.random()))
    return random.standard_exponential() / total, int(target)


@compiled
def list_events(
    starts: Ints, duration: float, cumulative: Floats, random: Generator
) -> tuple[Floats, Ints, Ints]:
    """The time, state and run of each event, between rows that open and close each run."""
    times, states, runs = [], [], []
    for run in range(len(starts)):
        time, state, upcoming = 0.0, starts[run], starts[run]
        while True:
            if time < duration:
                state = upcoming
            times.append(min(time, duration))
            states.append(state)
            runs.append(run)
            if time >= duration:
                break
            wait, upcoming = _next_event(state, cumulative, random)
            time += wait
    return np.array(times), np.array(states), np.array(runs)


@compiled
def advance_chain(starts: Ints, times: Floats, cumulative: Floats, random: Generator) -> Ints:
    """The state at each of (runs, rows) times."""
    states = np.empty(times.shape, dtype=np.int64)
    for run in range(len(starts)):
        state = starts[run]
        due, upcoming = _next_event(state, cumulative, random)
        for row in range(times.shape[1]):
            while due < times[run, row]:
                state = upcoming
                wait, upcoming = _next_event(state, cumulative, random)
                due += wait
            states[run, row] = state
    return states
