"""`evaluate` and `lqr` are right, wider or refuse when the basis or the readings fall short."""

from functools import partial

import numpy as np
import pytest
from kinds import Answers, control

import tempdiff as td

QUADRATIC = td.Polynomial(2)


def test_a_constant_fraction_in_mertons_problem():
    answers = Answers.pooled(partial(control.merton, paths=1500), range(2))
    assert answers.coverage >= 0.85
    assert answers.error < 0.02


@pytest.mark.parametrize(
    "kind", [partial(control.merton, paths=1000, basis=QUADRATIC), control.costly_effort]
)
def test_misfit_widens_the_interval(kind):
    answers = Answers.pooled(kind, range(2))
    assert answers.coverage >= 0.85
    assert answers.width < 4


@pytest.mark.parametrize("shape", [{"limit": 1.0, "gain": 4.0}, {"smooth": True}, {"kept": 0.5}])
def test_noise_that_the_plain_correction_leaves(shape):
    answers = control.noisy_sensor(0, QUADRATIC, rows=100_000, **shape)
    assert answers.coverage == 1
    assert answers.error < 0.1


def test_a_hidden_velocity_is_refused():
    log = control.pushed(0, rate=0, rows=5000)
    with pytest.raises(td.LogError, match="hide a variable"):
        td.evaluate(log, np.negative, 1.0)
    with pytest.raises(td.LogError, match="hide a variable"):
        td.lqr(log, 1, 1)
