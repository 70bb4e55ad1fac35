"""Which cycles a log has: the calendar's, and those that its reward's spectrum shows."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...logs.times import Timebase, unit_seconds
from ...steps.past.cycles import MOST_BINS

_CALENDAR = (1, 7, 365.25)  # days
_ROWS_IN_A_DAY = (24, 48, 96, 144, 288, 1440)
_USUAL_ROWS = (7, 12, 60, 168, 336, 672, 2016, *_ROWS_IN_A_DAY)
_UNIX = (1e9, 2.5e9)  # bare numbers in this range are seconds since 1970
_FEWEST_ROWS = 3  # in a cycle
_FEWEST_CYCLES, _FEWEST_TO_FIND = 2, 5
_MOST_FOUND, _MOST_BINS, _PADDING = 2, 2**16, 4
_BAND = 24  # frequencies, whose median power is the background
_CLEAR, _MATERIAL = 10.0, 0.01  # past the log of their number, in backgrounds; of the variance
_KNOWN_HARMONICS = 20  # a faster cycle, such as an hour in a day, is worth a profile of its own
_BESIDE = 0.01
_HARMONICS, _MOST_MULTIPLE = 12, 7


class Cycle(NamedTuple):
    period: float
    is_clear: bool  # whether the spectrum shows it
    is_exact: bool = True  # or else it is an estimate


def find_cycles(time: Floats, signal: Floats, gap: float, timebase: Timebase) -> list[Cycle]:
    """`signal` is at rows of any runs, and `gap` is the usual time between rows."""
    span = float(np.ptp(time))
    unit = timebase.unit or ("s" if _UNIX[0] < timebase.start + time.min() < _UNIX[1] else None)
    day = unit_seconds("d") / unit_seconds(unit) if unit else None
    if not np.ptp(signal) or span < 4 * _BAND * gap:
        return [Cycle(period, False) for period in _calendar(day, gap, span)]
    spectrum = _Spectrum(time - time.min(), signal, gap)
    day = day or _day_of(spectrum.strongest(gap), gap)
    cycles = [
        Cycle(period, spectrum.remove(period, _KNOWN_HARMONICS))
        for period in _calendar(day, gap, span)
    ]
    known = len(cycles)
    for _ in range(_MOST_FOUND):
        if period := spectrum.strongest(gap):
            spectrum.remove(period, math.ceil(min(period / gap, MOST_BINS) / 2))
            cycles.append(Cycle(period, True, round(period / gap, 6) in _USUAL_ROWS))
    others = [each.period for each in cycles]
    return sorted(c for k, c in enumerate(cycles) if k < known or not _is_side_peak(k, others))


def _is_side_peak(place: int, periods: list[float]) -> bool:
    """A cycle whose shape changes has these, close to its harmonics."""
    ratios = np.array(periods) / periods[place]
    whole = np.clip(ratios.round(), 1, _HARMONICS)
    whole[place:] = np.maximum(whole[place:], 2)  # of two that are all but equal, the first stays
    return bool(np.any((np.abs(ratios / whole - 1) < _BESIDE) & ~np.isclose(ratios, whole)))


def _calendar(day: float | None, gap: float, span: float) -> list[float]:
    periods = [day * days for days in _CALENDAR] if day else []
    return [each for each in periods if _FEWEST_ROWS * gap <= each <= span / _FEWEST_CYCLES]


def _day_of(period: float | None, gap: float) -> float | None:
    """Bare numbers may count hours or days. A week or a year is then worth trying, seen or not."""
    rows = (period or math.nan) / gap
    if math.isclose(rows, 7):
        return gap
    return next((gap * k for k in _ROWS_IN_A_DAY if np.isclose(rows, [k, 7 * k]).any()), None)


class _Spectrum:
    """`peaks` is the share of the variance at each frequency, where that stands clear."""

    def __init__(self, time: Floats, signal: Floats, gap: float) -> None:
        width = gap * np.ceil(time.max() / gap / _MOST_BINS)
        bins = (time / width + 0.5).astype(np.int64)
        counts = np.bincount(bins)
        seen = np.flatnonzero(counts)
        # Holes such as weekends would show as cycles, so lines are drawn across them.
        series = np.interp(
            np.arange(len(counts)), seen, np.bincount(bins, signal)[seen] / counts[seen]
        )
        series -= series.mean()
        size = _PADDING * 2 ** (len(series) - 1).bit_length()
        power = np.abs(np.fft.rfft(series, size)) ** 2
        self.length, self.blur = size * width, int(np.ceil(size / len(series)))
        band = _BAND * self.blur
        # The background is the greater of those on either side, since a red spectrum is steep.
        medians = np.median(np.resize(power[:: self.blur], (len(power) // band + 1, _BAND)), axis=1)
        medians = np.pad(medians, 1, mode="edge")
        background = np.maximum(medians[:-2], medians[2:]).repeat(band)[: len(power)] / np.log(2)
        lowest = power[: 2 * band] * np.arange(len(power[: 2 * band])) ** 2
        red = np.median(lowest) / np.log(2) / np.maximum(np.arange(len(power)), 1) ** 2
        clear = power > (_CLEAR + np.log(len(series))) * np.maximum(background, red)
        clear[: _FEWEST_TO_FIND * self.blur - self.blur // 2] = False
        self.peaks = clear * 2 * power / (len(series) ** 2 * signal.var())
        self.peaks[self.peaks < _MATERIAL / 10] = 0.0

    def strongest(self, gap: float) -> float | None:
        """The period of the highest peak, or a multiple of it whose other harmonics matter too."""
        at = int(self.peaks.argmax())
        if self.peaks[at] < _MATERIAL:
            return None
        low, top, high = np.pad(self.peaks, 1)[at : at + 3]
        period = self.length / (at + (high - low) / (4 * top - 2 * low - 2 * high))
        most = at // (_FEWEST_CYCLES * self.blur)
        # The harmonics of a train of spikes are all alike, so the highest may be any of them.
        multiples = [
            k
            for k in range(1, 1 + min(most, MOST_BINS // 2))
            if k <= _MOST_MULTIPLE or np.count_nonzero(self._heights(k * period, k)) > 0.6 * k
        ]
        shares = np.array([self._heights(k * period, k * _HARMONICS).sum() for k in multiples])
        multiple = multiples[np.argmax(shares > 0.95 * shares.max())]
        # A period that is within its error of a usual number of rows is that number.
        for each in (period, multiple * period):
            whole = gap * round(each / gap)
            error = each * period / self.length * self.blur / 4
            if abs(whole - each) < (error if round(each / gap) in _USUAL_ROWS else error / 10):
                return float(whole * round(multiple * period / each))
        return float(multiple * period)

    def remove(self, period: float, harmonics: int) -> bool:
        """Take out this period's harmonics, and say whether they mattered."""
        share = self._heights(period, harmonics).sum()
        self.peaks[self._near(period, harmonics, 3 * self.blur)] = 0.0
        return bool(share > _MATERIAL)

    def _heights(self, period: float, harmonics: int) -> Floats:
        return np.asarray(self.peaks[self._near(period, harmonics, self.blur // 2)].max(axis=1))

    def _near(self, period: float, harmonics: int, reach: int) -> Ints:
        centers = np.round(np.arange(1, harmonics + 1) * self.length / period).astype(np.int64)
        places = centers[centers < len(self.peaks), None] + np.arange(-reach, reach + 1)
        return np.asarray(places.clip(0, len(self.peaks) - 1))
