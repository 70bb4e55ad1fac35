"""What every simulator shares: starts, sampling times, sensor noise and the log."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Ints
from ..errors import LogError
from ..logs.columns import Columns
from ..logs.log import Log
from ..threads import ordered_map
from .checks import positive, whole

DEFAULT_PERIOD = 0.05
MAX_NUMBERS = 500_000_000  # in a simulated log, which then takes 4 GB
_BLOCK_RUNS = 1024  # each block has its own random stream, so threads cannot change a result


class Sampling(NamedTuple):
    """When rows are written. The fields are those of `System.simulate`."""

    duration: float
    period: float | None
    irregular: bool

    def times(self, runs: int, random: Generator) -> Floats:
        duration, period = self.duration, self.period or DEFAULT_PERIOD
        gaps = int(duration / period * (1 + 1e-12))
        if gaps == 0:
            raise LogError(f"duration {duration:g} is shorter than period {period:g}: lower period")
        if not self.irregular:
            return np.tile(period * np.arange(gaps + 1), (runs, 1))
        arrivals = random.standard_exponential((runs, gaps)).cumsum(axis=1)
        return np.column_stack([np.zeros(runs), arrivals / arrivals[:, -1:] * (gaps * period)])


class Rows(NamedTuple):
    time: Floats
    state: Floats
    run: Ints
    are_events: bool = False


def require_size(rows: float, dimension: int) -> None:
    most = MAX_NUMBERS // (dimension + 3)  # with time, reward and run
    if rows > most:
        raise LogError(
            f"that is about {rows:.3g} rows, and the limit for this system is {most:,}: lower "
            "duration or runs, or raise period"
        )


class System(ABC):
    """A Markov process with a reward rate. States are (n, d) arrays or data frames."""

    names: tuple[str, ...]

    @property
    def dimension(self) -> int:
        return len(self.names)

    def reward(self, states: Any) -> Floats:
        """The reward per unit of time at each state."""
        return self._reward(self._states(states))

    def simulate(
        self,
        duration: float,
        period: float | None = None,
        *,
        seed: int = 0,
        runs: int = 1,
        start: Any = None,
        irregular: bool = False,
        sensor_noise: float = 0.0,
    ) -> Log:
        """A log of independent runs, one after another, each from time 0.

        Args:
            duration: the length of each run, which is rounded down to whole periods.
            period: the time between rows. By default it is 0.05, except that a Markov chain
                writes a row at each event.
            start: one state, or one for each run. By default, draws from the invariant measure.
            irregular: sample at Poisson times, conditioned on the same number of rows.
            sensor_noise: the standard deviation of Gaussian noise on the logged state. The
                reward is that of the true state.
        """
        duration = positive(duration, "duration")
        period = None if period is None else positive(period, "period")
        sensor_noise = positive(sensor_noise, "sensor_noise", or_zero=True)
        random = np.random.default_rng(whole(seed, "seed", least=0))
        self._require_size(whole(runs, "runs") * (self._row_rate(period) * duration + 1))
        starts = self._starts(start, runs, random)
        rows = self._rows(starts, Sampling(duration, period, irregular), random)
        readings = rows.state
        if sensor_noise:
            readings = random.normal(readings, sensor_noise)
        return Log(
            *(rows.time, readings, self._reward(rows.state), rows.run if runs > 1 else None),
            reward_held=rows.are_events,
            max_gap=2 * duration,  # a simulation has no outages, however long a gap
            columns=Columns(self.names),
        )

    @abstractmethod
    def _reward(self, states: Floats) -> Floats: ...

    @abstractmethod
    def _draw(self, count: int, random: Generator) -> Floats:
        """Independent states from the invariant measure."""

    @abstractmethod
    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        """Fill (runs, rows, d) paths onward from their first rows, at (runs, rows) times."""

    def _row_rate(self, period: float | None) -> float:
        return 1 / (period or DEFAULT_PERIOD)

    def _require_size(self, rows: float) -> None:
        require_size(rows, self.dimension)

    def _states(self, states: Any) -> Floats:
        return Columns(self.names).states(states)

    def _starts(self, start: Any, runs: int, random: Generator) -> Floats:
        if start is None:
            return self._draw(runs, random)
        try:
            starts = self._states(start)
        except LogError as error:
            raise LogError(f"start: {error}") from None
        if len(starts) not in (1, runs):
            raise LogError(f"start has {len(starts)} states: give one, or one for each of {runs=}")
        return np.broadcast_to(starts, (runs, self.dimension)).copy()

    def _rows(self, starts: Floats, sampling: Sampling, random: Generator) -> Rows:
        times = sampling.times(len(starts), random)
        states = self._paths(starts, times, random).reshape(-1, self.dimension)
        return Rows(times.ravel(), states, np.repeat(np.arange(len(starts)), times.shape[1]))

    def _paths(self, starts: Floats, times: Floats, random: Generator) -> Floats:
        paths = np.empty((*times.shape, self.dimension))
        paths[:, 0] = starts
        blocks = [slice(first, first + _BLOCK_RUNS) for first in range(0, len(paths), _BLOCK_RUNS)]
        streams = random.spawn(len(blocks))

        def advance(index: int) -> None:
            self._advance(paths[blocks[index]], times[blocks[index]], streams[index])

        list(ordered_map(advance, range(len(blocks)), 1 if len(blocks) == 1 else None))
        if not np.isfinite(paths).all():
            raise LogError(
                "the simulated state is no longer finite: shorten the system's step, start nearer "
                "to typical states, or check that its functions stay finite and no rate is negative"
            )
        return paths
