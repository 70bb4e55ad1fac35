"""Telling a code for a missing value from a real extreme: by its digits, and by an empty gap."""

import re

import numpy as np

from ..arrays import Floats, sample_indices

_NINES = re.compile(r"9{3,}\d?|\d9{3,}|99925|([1-8])\1{3,}")  # -999.9, 6999, -999.25, 8888
_INTEGER_LIMITS = np.array([2.0**bits - less for bits in (15, 16, 31, 32, 63) for less in (0, 1)])
_FILL_VALUE = 1e20  # such as the largest single-precision number
_MOST_CODES, _TAIL, _SAMPLE = 4, 5, 10_000


def suspected_codes(values: Floats, is_reading: bool = True) -> list[float]:
    """The extremes that look like codes, and stand well clear of the column's body.

    A column that is not a reading holds only rewards or payoffs, which may be rare and round.
    """
    found: list[float] = []
    for extreme, side in ((np.fmin, -1), (np.fmax, 1)):
        body, peeled = values, list[float]()
        for _ in range(_MOST_CODES):  # -9999 may hide -999
            code = float(extreme.reduce(body, initial=0.0))
            if not (_is_unmistakable(code) or _is_round(code)):
                break
            repeated = np.count_nonzero(body == code) > 1
            if not (repeated or _is_unmistakable(code)):
                break
            body, peeled = body[(body != code) & np.isfinite(body)], [*peeled, code]
            if _stands_clear(side * code, side * body, is_reading, side):
                found, peeled = found + peeled, []
    return found


def code_advice(codes: list[float]) -> str:
    spelled = [_spelled(code) for code in codes]
    return (
        f"{spelled[0]}, which looks like a code for a missing value; leave such rows out with "
        f"missing=[{', '.join(spelled)}] (--missing={','.join(spelled)}), or keep them with "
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


def _is_round(code: float) -> bool:
    return (code <= -9 and code.is_integer()) or code in (99, -9.9)


def _stands_clear(code: float, body: Floats, is_reading: bool, side: int) -> bool:
    """Both are signed so that the code is above the body."""
    sample = body[sample_indices(len(body), _SAMPLE)]
    distinct = np.unique(sample)
    beside_flags = is_reading and side < 0 and _is_unmistakable(code)
    if len(distinct) < (1 if beside_flags else 10):
        return False
    if not is_reading and np.mean(sample == 0) >= 0.5:
        return False
    if side > 0 and np.mean([_digits(x).endswith("9") for x in distinct[-20:]]) > 0.7:
        return False  # prices
    clearance = code - body.max()
    if code >= _FILL_VALUE:
        return bool(np.abs(body).max() < 1e-6 * code or clearance > 1e6 * np.ptp(body))
    # Whole numbers, such as counts, are always 1 apart, and a heavy tail is full of gaps.
    tail = np.ptp(distinct[-_TAIL:])
    return bool(clearance > max(0.5 * body.std(), 1, tail))
