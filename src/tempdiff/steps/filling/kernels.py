"""Gaussian conditioning, a row at a time. `Filler` says what the arrays hold."""

import math

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...compiled import compiled

# A run carries whether it has begun, its latest time and row, and when each column was last read.
BEGUN, TIME, ROW = 0, 1, 2
_SHORTEST_GAP = 1e-3  # of the usual one, since a row at the same stamp may still differ


@compiled
def fill(
    time: Floats,
    run: Ints,
    terminal: Bools,
    state: Floats,
    carried: Floats,
    before: Floats,
    noise: Floats,
    chances: Floats,
    column: Ints,
    label: Floats,
    center: Floats,
    modes: Floats,
    rates: Floats,
    usual_gap: float,
    limits: Floats,
    commonest: Floats,
    levels: Floats,
) -> None:
    """Fill `state` in place with conditional means, or with a draw if there is `noise`.

    A draw takes a row's standard normal `noise` and uniform `chances` in turn. If `before` has
    rows, it is given what the run carried into each row with a blank.
    """
    width, channels, size = state.shape[1], len(column), modes.shape[1]
    fading, weights, gap = np.zeros(channels), np.ones(channels), math.inf
    guess, blank = np.empty(channels), np.empty(size, np.int64)
    surprise, earlier = np.empty(size), np.empty(size)
    normal, right, shake = np.empty((size, size)), np.empty(size), np.zeros(size)
    nth = 0
    for row in range(len(time)):
        x, past = state[row], carried[run[row]]
        last, read_at = past[ROW : ROW + width], past[ROW + width :]
        begun, blanks = past[BEGUN] > 0, 0
        for k in range(width):
            blanks += math.isnan(x[k])
        if blanks:
            if len(before):
                for k in range(len(past)):
                    before[nth, k] = past[k]
            since = max((time[row] - past[TIME]) / usual_gap, _SHORTEST_GAP) if begun else math.inf
            if since != gap:  # most logs repeat one gap
                gap = since
                for c in range(channels):
                    fading[c] = math.exp(-rates[c] * gap)
                    weights[c] = -1 / math.expm1(-2 * rates[c] * gap)
            drawn = 0
            for first in range(0, channels, size):
                count, length = 0, min(size, channels - first)
                for c in range(first, first + length):
                    if math.isnan(x[column[c]]):
                        blank[count], count = c, count + 1
                if count == 0:
                    continue
                # The modes' surprise, if each blank were at its center.
                surprise[:], earlier[:] = 0.0, 0.0
                for c in range(first, first + length):
                    now, then = x[column[c]], last[column[c]]
                    now = 0.0 if math.isnan(now) else _channel(now, label[c]) - center[c]
                    then = _channel(then, label[c]) - center[c]
                    for j in range(length):
                        surprise[j] += now * modes[c, j]
                        earlier[j] += then * modes[c, j]
                weight, fade = weights[first:], fading[first:]
                for a in range(count):
                    own, total = modes[blank[a]], 0.0
                    for j in range(length):
                        total += own[j] * weight[j] * (fade[j] * earlier[j] - surprise[j])
                    right[a] = total
                    for b in range(a + 1):
                        other, total = modes[blank[b]], 0.0
                        for j in range(length):
                            total += own[j] * weight[j] * other[j]
                        normal[a, b] = total
                _factorise(normal, count)
                _forward(normal, right, count)
                _backward(normal, right, count)
                if len(noise):
                    for a in range(count):
                        shake[a], drawn = noise[nth, drawn % noise.shape[1]], drawn + 1
                    _backward(normal, shake, count)
                for a in range(count):
                    c = blank[a]
                    guess[c] = center[c] + right[a]
                    if len(noise) and math.isnan(label[c]):
                        age = (time[row] - read_at[column[c]]) / usual_gap
                        stale = begun and age > gap
                        growth = _growth(modes[c], rates[first:], weight, age) if stale else 1.0
                        guess[c] += growth * shake[a]
            for c in range(channels):
                k = column[c]
                if math.isnan(x[k]) and math.isnan(label[c]):
                    # A column that drifts may have left its range, and must not be pulled back.
                    low = min(limits[0, k], last[k]) if begun else limits[0, k]
                    high = max(limits[1, k], last[k]) if begun else limits[1, k]
                    last[k] = min(max(guess[c], low), high)
        for k in range(width):
            if not math.isnan(x[k]):
                last[k], read_at[k] = x[k], time[row]
                continue
            if not math.isnan(commonest[k]):
                chance = chances[nth, k % chances.shape[1]] if len(noise) else -1.0
                held = last[k] if begun else commonest[k]
                last[k] = _label(k, column, label, guess, held, commonest[k], chance)
            x[k] = _nearest(last[k], levels[k])
            if not begun:
                read_at[k] = -math.inf
        nth += blanks > 0
        past[BEGUN], past[TIME] = not terminal[row], time[row]


@compiled
def _channel(reading: float, label: float) -> float:
    return reading if math.isnan(label) else 1.0 * (reading == label)


@compiled
def _growth(loadings: Floats, rates: Floats, weights: Floats, age: float) -> float:
    """How much wider a channel spreads over its `age` than over the gap of the `weights`."""
    recent = stale = 0.0
    for j in range(min(len(loadings), len(rates))):
        recent += loadings[j] ** 2 * weights[j]
        stale -= loadings[j] ** 2 / math.expm1(-2 * rates[j] * age)
    return math.sqrt(recent / stale)


@compiled
def _nearest(reading: float, levels: Floats) -> float:
    """Of the sorted levels, unless the reading lies beyond them."""
    for k in range(1, len(levels)):
        if levels[k - 1] <= reading <= levels[k]:
            return float(levels[k - (2 * reading < levels[k - 1] + levels[k])])
    return reading


@compiled
def _label(
    k: int, column: Ints, label: Floats, guess: Floats, held: float, commonest: float, chance: float
) -> float:
    """The likeliest label of column k, or the one that a `chance` from 0 to 1 falls on.

    What the channels leave over goes to the `held` label if it has none, or else the commonest.
    """
    rest, total, best, most = 1.0, 0.0, commonest, 0.0
    for c in range(len(column)):
        if column[c] == k:
            rest, total = rest - guess[c], total + max(guess[c], 0.0)
            if label[c] == held:
                held = commonest
            if guess[c] > most:
                best, most = label[c], guess[c]
    if chance < 0:
        return best if most > rest else held
    chance *= total + max(rest, 0.0)
    for c in range(len(column)):
        if column[c] == k:
            chance -= max(guess[c], 0.0)
            if chance < 0:
                return float(label[c])
    return held


@compiled
def expect(table: Floats, blank: Bools, precision: Floats) -> Floats:
    """Put conditional means in a centred table's blanks, and sum their conditional covariances."""
    size = table.shape[1]
    spread, places = np.zeros((size, size)), np.empty(size, np.int64)
    normal, right = np.empty((size, size)), np.empty(size)
    for row in range(len(table)):
        count = 0
        for c in range(size):
            if blank[row, c]:
                places[count], table[row, c], count = c, 0.0, count + 1
        for a in range(count):
            total = 0.0
            for c in range(size):
                total -= precision[places[a], c] * table[row, c]
            right[a] = total
            for b in range(a + 1):
                normal[a, b] = precision[places[a], places[b]]
        _factorise(normal, count)
        _forward(normal, right, count)
        _backward(normal, right, count)
        for a in range(count):
            table[row, places[a]] = right[a]
        for a in range(count):
            for b in range(count):
                right[b] = a == b
            _forward(normal, right, count)
            _backward(normal, right, count)
            for b in range(count):
                spread[places[a], places[b]] += right[b]
    return spread


@compiled
def _factorise(matrix: Floats, count: int) -> None:
    """Cholesky's L, in place. A pivot that rounding has used up is kept just above zero."""
    for a in range(count):
        for b in range(a + 1):
            total = matrix[a, b]
            for j in range(b):
                total -= matrix[a, j] * matrix[b, j]
            if b < a:
                matrix[a, b] = total / matrix[b, b]
            else:
                matrix[a, a] = math.sqrt(max(total, 1e-14 * matrix[a, a]))


@compiled
def _forward(factor: Floats, right: Floats, count: int) -> None:
    for a in range(count):
        total = right[a]
        for b in range(a):
            total -= factor[a, b] * right[b]
        right[a] = total / factor[a, a]


@compiled
def _backward(factor: Floats, right: Floats, count: int) -> None:
    for a in range(count - 1, -1, -1):
        right[a] /= factor[a, a]
        for b in range(a):
            right[b] -= factor[a, b] * right[a]
