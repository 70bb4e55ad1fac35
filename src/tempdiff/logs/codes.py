"""Telling a code for a missing value from a real extreme: by its digits, and by an empty gap."""

import re
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, sample_indices
from .columns import Code

_NINES = re.compile(r"9{3,}\d?|\d9{3,}|99925|([1-8])\1{3,}")  # -999.9, 6999, -999.25, 8888
_INTEGER_LIMITS = np.array([2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1)])
_USUAL = (99, 255, -9.9, -273.15)
_FILL_VALUE = 1e20  # such as the largest single-precision number
_MOST_CODES, _TAIL, _SAMPLE = 4, 5, 10_000


@np.errstate(over="ignore", invalid="ignore")
def suspected_codes(values: Floats, is_reading: bool, given: Sequence[Code] | None) -> list[float]:
    """The extremes that look like codes, and stand well clear of the column's body.

    A column that is not a reading holds only rewards or payoffs, which may be rare and round.
    Once the user has `given` a number, only unmistakable codes count; if none at all, none do.
    """
    found: list[float] = []
    is_open = given is None or all(isinstance(code, str) for code in given)
    for extreme, side in ((np.fmin, -1), (np.fmax, 1)) if given is None or given else ():
        body, peeled = values, list[float]()
        for _ in range(_MOST_CODES):  # -9999 may hide -999
            code = float(extreme.reduce(body, initial=0.0))
            if not (_is_unmistakable(code) or (is_open and _is_likely(code, body, is_reading))):
                break
            body, peeled = body[(body != code) & np.isfinite(body)], [*peeled, code]
            if _stands_clear(side * code, side * body, is_reading, side):
                found, peeled = found + peeled, []
    return found


def code_advice(codes: list[float], given: Sequence[Code] | None) -> str:
    listed = [*(given or ()), *codes]
    typed = [code if isinstance(code, str) else _spelled(code) for code in listed]
    quoted = (repr(code) if isinstance(code, str) else _spelled(code) for code in listed)
    return (
        f"{_spelled(codes[0])}, which looks like a code for a missing value; blank such cells "
        f"with missing=[{', '.join(quoted)}] (--missing={','.join(typed)}), or keep them with "
        "missing=[] (--missing none)"
    )


def _spelled(code: float) -> str:
    """As it was typed, even if it was then stored in single precision."""
    with np.errstate(over="ignore"):
        single = np.float32(code)
    exact = float(single) == code and not (code.is_integer() and abs(code) < _FILL_VALUE)
    return (str(single) if exact else repr(code)).removesuffix(".0")


def _digits(number: float) -> str:
    return f"{abs(number):.5e}".split("e")[0].replace(".", "").rstrip("0")


def _is_unmistakable(code: float) -> bool:
    """Whether even one cell with these digits is unlikely to be a measurement."""
    if not 9 <= abs(code) < np.inf:
        return False
    scaled = abs(code) * np.array([[1], [10], [100]])  # as in 6553.5
    at_a_limit = np.isclose(scaled, _INTEGER_LIMITS, rtol=1e-7, atol=0).any()
    return bool(_NINES.fullmatch(_digits(code)) or at_a_limit or abs(code) >= _FILL_VALUE)


def _is_likely(code: float, values: Floats, is_reading: bool) -> bool:
    """A round number must repeat. As a reward it must also last, as a sensor's lapse does."""
    if not ((code <= -9 and code.is_integer()) or code in _USUAL):
        return False
    rows = np.flatnonzero(values == code)
    if len(rows) < 2:
        return False
    return is_reading or code in (*_USUAL, -9, -99) or bool(np.mean(np.diff(rows) == 1) > 0.3)


def _stands_clear(code: float, body: Floats, is_reading: bool, side: int) -> bool:
    """Both are signed so that the code is above the body."""
    sample = body[sample_indices(len(body), _SAMPLE)]
    distinct, unmistakable = np.unique(sample), _is_unmistakable(code)
    fewest = 10 if not unmistakable else 1 if is_reading and side < 0 else 4  # flags have fewer
    is_rare = not is_reading and np.count_nonzero(sample) <= len(sample) / 2
    if len(distinct) < fewest or (is_rare and not (unmistakable and side < 0)):
        return False
    if side > 0 and np.mean([_digits(x).endswith("9") for x in distinct[-20:]]) > 0.7:
        return False  # prices
    clearance = code - body.max()
    if code >= _FILL_VALUE:
        return bool(np.abs(body).max() < 1e-6 * code or clearance > 1e6 * np.ptp(body))
    # Whole numbers, such as counts, are always 1 apart, and a heavy tail is full of gaps.
    tail = np.ptp(distinct[-_TAIL:])
    return bool(clearance > max(0.5 * body.std(), 1, tail))
