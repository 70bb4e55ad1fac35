"""Where a basis cannot hold V, the fit finds one that can, or its intervals say so."""

import math
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import problems
import pytest
from kinds import Answers, misfit
from kinds.misfit import first_column_case, sensor_case, unit_columns
from numpy.testing import assert_allclose, assert_array_equal
from problems import above_one, square

import tempdiff as td
from tempdiff.bases import Sample
from tempdiff.bases.skew import Skew
from tempdiff.cluster import Workers
from tempdiff.estimation import Estimate
from tempdiff.estimation.misfit import misfit as size_of
from tempdiff.logs.chunks import Chunks
from tempdiff.selection import dictionary
from tempdiff.selection.cross_validation import CrossValidation
from tempdiff.selection.screening import screen
from tempdiff.steps import Feed, Target, Timescales

LINE = td.Polynomial(1)


def doubt(value):
    """A learner's allowance for misfit, which is a last deviation on the constant alone."""
    level, *shape = value.deviations[:, -1]
    return 0.0 if any(shape) else level


def rows_of(log, first, stop):
    return td.Log(log.time[first:stop], log.state[first:stop], log.reward[first:stop])


def relative_error(answers):
    return answers.error / answers.truth.std()


def assert_honest(answers):
    assert answers.coverage >= 0.85
    assert answers.width < 4


class TestTheAutomaticFit:
    def test_finds_the_directions_of_rotated_wells(self):
        answers = misfit.answers(misfit.wells_case(0, count=8, rows=25_000))
        assert relative_error(answers) < 0.3
        assert_honest(answers)

    def test_unskews_columns(self, tmp_path):
        case = problems.DEVELOPMENT["warped"](1)
        value = td.fit(case.log, case.horizon, threads=1)
        assert case.error(value(case.states)) < 0.1  # 0.155 on the columns as they are
        value.save(tmp_path / "model")
        assert_array_equal(td.load(tmp_path / "model")(case.states), value(case.states))

    def test_trusts_no_polynomial_drift_in_skewed_columns(self):
        case = problems.REPORT["warped"](106)
        assert case.error(td.fit(case.log, case.horizon, threads=1)(case.states)) < 0.25  # or 0.45

    def test_widens_its_intervals_where_its_dictionary_falls_short(self, monkeypatch):
        monkeypatch.setattr(dictionary, "_add_unskewed", lambda *_: None)
        assert_honest(misfit.answers(problems.DEVELOPMENT["warped"](0)))  # 25% without the test


def test_a_lognormal_column_is_unskewed_and_a_short_tailed_one_is_not():
    x = np.random.default_rng(0).normal(size=(4000, 2))
    sample = Sample(np.column_stack([np.exp(x[:, 0]), x[:, 1]]), ("a", "b"))
    assert not Skew.of(Sample(np.cos(0.8 * x), ("a", "b")), [0, 1]).is_marked
    features, some = Skew.of(sample, [0, 1]).place(LINE.place), sample.states[:9].copy()
    assert np.corrcoef(features(sample.states)[:, 1], x[:, 0])[0, 1] > 0.99
    moved = [(features(some + 1e-6 * k) - features(some - 1e-6 * k)) / 2e-6 for k in np.eye(2)]
    assert_allclose(features.gradient(some), np.stack(moved, axis=-1), atol=1e-5)
    assert_allclose(features.slope(some, np.ones(3)), np.sum(moved, axis=-1).T, atol=1e-5)


def test_noise_at_rare_states_does_not_hide_a_misfit_at_the_rest():
    """The first coefficient changes by 1 with no noise, and the second, of one row, is noise."""
    fits = np.column_stack([np.ones(9), [100, -100] * 4 + [0]])
    rows = np.eye(2)[[0] * 99 + [1]]
    assert size_of(Estimate(fits), rows, False, 2.0) == pytest.approx(1.0)


class TestScreening:
    @pytest.mark.parametrize("columns", [30, 400])
    def test_useless_columns_claim_no_skill(self, columns):
        value = td.fit(misfit.wide_case(0, columns).log, 2, threads=1, history=False)
        assert abs(value.validation.skill.against_mean) < 0.03

    def test_two_useful_columns_are_found_among_many(self):
        case = misfit.wide_case(0, 300, useful=2)
        value = td.fit(case.log, 2, threads=1)
        used = set(value.columns.state) - set(value.facts.unused_columns)
        assert used == {value.columns.state[150], value.columns.state[299]}
        assert Answers.of(value, case.states, case.truth).coverage >= 0.85

    @staticmethod
    def picked(x, reward):
        source = Chunks.whole(td.Log(0.05 * np.arange(len(x)), x, reward))
        target, sample = Target(0.5), Sample.of(source.sample.log)
        steps, timescales = Feed.open(source, target).collect(), Timescales.of(source.sample, 0.5)
        validation = CrossValidation.of(steps, sample, timescales, target, Workers(1))
        return set(screen(validation, sample.numeric))

    def test_a_product_a_minor_term_and_a_driver_are_found(self):
        x = unit_columns(np.random.default_rng(0), 4000, 40, 0.05)
        assert self.picked(x, x[:, 3] * x[:, 7]) == {3, 7}
        assert self.picked(x, x[:, 3] + 0.01 * x[:, 7]) == {3, 7}
        x[1:, 3] += np.convolve(x[:, 20], 0.05 * np.exp(-0.05 * np.arange(200)))[: len(x) - 1]
        assert self.picked(x, x[:, 3] ** 2) == {3, 20}

    def test_columns_that_matter_only_together_are_kept(self):
        x = unit_columns(np.random.default_rng(0), 4000, 401, 0.05)
        assert len(self.picked(x[:, 1:], x[:, 0] + x[:, 1:].sum(axis=1) / 20)) == 400

    def test_where_many_matter_the_rest_are_kept(self):
        x = unit_columns(np.random.default_rng(0), 4000, 20, 0.05)
        assert len(self.picked(x, x[:, :6].sum(axis=1))) == 20


class TestALearner:
    def test_measures_what_a_line_lacks(self):
        """V = 1.6 + 0.4x², which is 0.4√2 from the nearest line."""
        logs = (first_column_case(seed, square, 40_000).log for seed in range(10))
        found = [doubt(td.fit(log, 2, basis=LINE)) for log in logs]
        error = np.std(found, ddof=1) / math.sqrt(len(found))
        assert abs(np.mean(found) - 0.4 * math.sqrt(2)) < 3.5 * error < 0.1

    def test_does_not_take_a_noisy_sensor_for_misfit(self):
        """The reading misses x by 0.45, and so V(x) by 0.3, but the line is right given it."""
        found = [doubt(td.fit(sensor_case(k, 0.5, 60_000).log, 2, basis=LINE)) for k in range(6)]
        assert np.mean(found) < 0.04

    def test_measures_it_through_a_noisy_sensor(self):
        """Given the reading y, V = 1.68 + 0.256y², and y has a variance of 1.25."""
        found = []
        for seed in range(8):
            log = sensor_case(seed, 0.5, 100_000).log
            found.append(doubt(td.fit(td.Log(log.time, log.state, log.reward**2), 2, basis=LINE)))
        error = np.std(found, ddof=1) / math.sqrt(len(found))
        assert abs(np.mean(found) - 0.32 * math.sqrt(2)) < 3.5 * error < 0.3

    def test_holds_a_quadratic_in_two_columns_by_default(self):
        answers = Answers.pooled(misfit.KINDS["learner, two columns"], range(4))
        assert relative_error(answers) < 0.2  # 0.57 with a line and four bumps

    def test_keeps_to_a_small_default_on_few_rows(self):
        log = first_column_case(0, square, 3000).log
        sizes = [td.fit(log, 2, method=name).features.size for name in ("ctlstd", "ctgtd")]
        assert sizes[0] > sizes[1] == td.fit(rows_of(log, 0, 300), 2, method="ctlstd").features.size

    def test_has_honest_intervals_with_too_small_a_basis(self):
        assert_honest(Answers.pooled(misfit.KINDS["learner, too small a basis"], range(8)))

    def test_hears_a_held_sensor_in_a_few_readings(self):
        logs = (sensor_case(seed, 0.5, 17_000, held=20).log for seed in range(12))
        chosen = [td.fit(log, 2, basis=LINE).facts.instrument.memory for log in logs]
        assert chosen.count(math.inf) >= 11

    def test_allows_for_a_held_sensor_that_it_was_told_to_ignore(self):
        cases = (sensor_case(seed, 0.5, 70_000, held=5) for seed in range(6))
        value = partial(td.fit, horizon=2, basis=LINE, trace=0.1)
        assert_honest(Answers.pooled(lambda c: Answers.of(value(c.log), c.states, c.truth), cases))

    def test_probes_the_column_that_matters_among_many(self):
        case = first_column_case(0, square, 20_000, columns=40)
        log = td.Log(case.log.time, case.log.state[:, ::-1], case.log.reward)
        assert doubt(td.fit(log, 2, method="ctlstd")) > 0.3

    def test_has_honest_intervals_on_a_long_log(self):
        cases = (first_column_case(seed, above_one, 400_000) for seed in range(3))
        basis = LINE + td.Gaussian(4)
        assert_honest(Answers.pooled(lambda case: misfit.answers(case, basis=basis), cases))

    def test_allows_for_noise_too_slight_for_the_warm_up(self):
        """Noise of 0.02 at a gap of 0.01 shrinks the slope by 2.6%, or V by 0.017."""
        values = [
            td.fit(sensor_case(k, 0.02, 100_000).log, 2, basis=LINE, trace=0) for k in range(6)
        ]
        assert sum(0.01 < doubt(value) < 0.06 for value in values) >= 5  # 3 without a lag's opinion

    def test_widens_a_relative_value_too(self):
        """The relative value is (x² − 1) / 2."""
        case = first_column_case(0, square, 40_000)
        value = td.CTLSTD(LINE, average=True).fit(case.log).value
        assert_honest(Answers.of(value, case.states, (case.states[:, 0] ** 2 - 1) / 2))

    def test_keeps_its_doubt_when_the_basis_is_placed_again(self):
        log = first_column_case(0, square, 2 * 16_384 + 20).log
        state = log.state.copy()
        state[-10:] = 6.0
        learner = td.CTLSTD(LINE, horizon=2).partial_fit(td.Log(log.time, state, log.reward))
        assert doubt(learner.value) > 0.4

    @pytest.mark.parametrize("method", ["ctlstd", "ctlspe", "cttd", "ctgtd"])
    def test_takes_a_lag_when_a_sensor_turns_noisy(self, method):
        case = sensor_case(0, 0.2, 120_000, clean_rows=50_000)
        value = td.fit(case.log, 2, method=method, basis=LINE)
        assert value.facts.instrument.lagged
        # Its standard error is near 0.04, and one step gives 0.26.
        assert value.gradient([0.0]).item() == pytest.approx(1 / 1.04 / 1.5, abs=0.14)

    def test_gives_one_interval_however_the_rows_arrive(self):
        log = sensor_case(0, 0.2, 70_000, clean_rows=30_000).log
        log = td.Log(log.time, log.state, log.reward**2)
        whole = td.CTLSPE(LINE.fit(log), horizon=2, threads=1).fit(log)
        chunked = replace(whole, threads=2)
        for first in range(0, len(log.time), 9001):
            assert chunked.partial_fit(rows_of(log, first, first + 9001)).value
        assert doubt(whole.value) > 0
        assert_allclose(chunked.value.interval([0.0, 1.0]), whole.value.interval([0.0, 1.0]))

    def test_resumes_its_audit_from_a_checkpoint(self, tmp_path):
        log = first_column_case(0, square, 36_000).log
        table = np.column_stack([log.time, log.state, log.reward]).tolist()
        lines = ["t,x,r", *(f"{t},{x},{r}" for t, x, r in table)]
        options = "stream --time t --state x --reward r --horizon 2 --basis polynomial:1"
        command = [
            sys.executable,
            "-m",
            "tempdiff",
            *options.split(),
            "--checkpoint",
            tmp_path / "c",
        ]
        for text in map("\n".join, (lines[:20_000], lines)):
            subprocess.run(command, input=text, text=True, capture_output=True, check=True)
        unstopped = td.CTLSPE(LINE, horizon=2).partial_fit(log).value
        assert doubt(unstopped) > 0
        assert_array_equal(td.load(tmp_path / "c").deviations, unstopped.deviations)


def test_a_critic_takes_a_trace_when_a_sensor_turns_noisy():
    log = sensor_case(0, 0.2, 2 * 16_384, clean_rows=20_000).log
    critic, memories = td.Critic(LINE.fit(log.state), horizon=2), []
    for row in zip(log.time.tolist(), log.state, log.reward.tolist(), strict=True):
        critic.update(*row)
        if row[0] in (log.time[19_999], log.time[-1]):
            memories.append(critic.value.facts.instrument.memory)
    assert memories == [0, math.inf]
