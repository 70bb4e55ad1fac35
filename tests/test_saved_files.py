"""Files from each released format must open, and give the values that they gave when saved."""

import json
import shutil

import numpy as np
import pytest
import released
from numpy.testing import assert_allclose
from released import SAVED, STREAMS

import tempdiff as td

STATES = [[0, 0], [1, -0.5], [9, 0]]
WHEN_SAVED = {
    "automatic.v1.tdv": [1.13191518, 1.9943118, 12.3355669],
    "every_basis.v1.tdv": [1.16300416, 2.02389194, 75.748787],
}
PINNED = json.loads((SAVED / "answers.v1.json").read_text())
FILES = [path.name for path in sorted(SAVED.glob("*.v1.*")) if path.name.split(".")[0] in PINNED]


def assert_answers(model, pinned):
    found = released.answers(model)
    assert found.keys() == pinned.keys()
    for question, answer in pinned.items():
        numeric = np.asarray(answer).dtype.kind == "f"
        assert found[question] == (pytest.approx(answer, rel=1e-6) if numeric else answer)


@pytest.mark.parametrize("name", WHEN_SAVED)
def test_a_released_file_opens(name):
    value = td.load(SAVED / name)
    assert_allclose(value(STATES), WHEN_SAVED[name], rtol=1e-7)
    assert "V / horizon" in value.summary()


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_answers_as_it_did_and_saves_again(name, tmp_path):
    basis = released.own_basis() if name.startswith("own_basis") else None
    model = td.load(SAVED / name, basis)
    assert_answers(model, PINNED[name.split(".")[0]])
    model.save(tmp_path / "again")
    again = td.load(tmp_path / "again", basis)
    assert (released.answers(again), again.summary()) == (released.answers(model), model.summary())


@pytest.mark.parametrize("name", STREAMS)
def test_a_released_checkpoint_resumes(name, tmp_path):
    checkpoint = shutil.copy(SAVED / f"{name}.v1.ckpt", tmp_path)
    assert f"skipped {STREAMS[name][2]:,} rows" in released.stream(name, checkpoint).stderr
    resumed, pinned = released.answers(td.load(checkpoint)), PINNED[f"{name} resumed"]
    assert resumed["rows"] == pinned["rows"]
    assert_allclose(resumed["values"], pinned["values"], rtol=1e-6)
    if "interval" in pinned:  # the same sums are now pooled into fewer, longer folds
        if name == "junk_first":  # all of it is learned now, and so audited for misfit too
            (lower, upper), (low, high) = (
                np.split(np.array(each["interval"]), 2) for each in (resumed, pinned)
            )
            assert np.all((lower < low) & (high < upper) & (upper - lower < 3 * (high - low)))
        else:
            assert_allclose(resumed["interval"], pinned["interval"], rtol=0.02)


@pytest.mark.parametrize(("name", "verb"), list(released.verbs()), ids=list(PINNED["verbs"]))
def test_a_clean_log_gives_the_released_answer(name, verb):
    # The release regressed some rewards on the previous row's action, which added a little noise.
    # And the automatic fit has since lost some candidates. Each is under one standard error.
    mended = {"evaluate": 0.01, "improve": 0.05, "fit": 0.005}.get(name, 0.0)
    assert_allclose(np.ravel(verb()), PINNED["verbs"][name], rtol=1e-6, atol=mended)
