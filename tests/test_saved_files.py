"""Files from each released format must open, and give the values that they gave when saved."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import tempdiff as td

STATES = [[0, 0], [1, -0.5], [9, 0]]
WHEN_SAVED = {
    "automatic.v1.tdv": [1.13191518, 1.9943118, 12.3355669],
    "every_basis.v1.tdv": [1.16300416, 2.02389194, 75.748787],
}


@pytest.mark.parametrize("name", WHEN_SAVED)
def test_a_released_file_opens(name):
    value = td.load(Path(__file__).parent / "saved" / name)
    assert_allclose(value(STATES), WHEN_SAVED[name], rtol=1e-7)
    assert "V / horizon" in value.summary()
