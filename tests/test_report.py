import base64
import html
import json
import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.report.summary import record

MARKUP, MATHS, JAPANESE = "<script>alert(1)</script>", r"$\frac{$", "温度"
LABELS = ["<img src=x>", "$x_{$", "運転", "bell\a"]
ROWS = 1500


def wandering(seed, rows=ROWS):
    return lfilter([0.4], [1, -0.9], np.random.default_rng(seed).normal(size=rows))


def page_of(value, log, folder):
    value.report(folder / "report.html", log)
    return (folder / "report.html").read_text(encoding="utf-8")


def words(svg):
    texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    return {"".join(text.itertext()) for text in texts}


def pictures(page):
    return [base64.b64decode(code) for code in re.findall(r'src="data:[^,]*,([^"]*)"', page)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("private")


@pytest.fixture(scope="module")
def awkward(folder):
    x, y, kind = wandering(0), wandering(1), np.arange(ROWS) // 7 % len(LABELS)
    state = {MARKUP: x, MATHS: y, JAPANESE: np.array(LABELS)[kind]}
    frame = pd.DataFrame({"t": np.arange(ROWS), **state, "cost": x + y + kind})
    frame.loc[[50, 51, 52, 900], "cost"] = np.nan
    frame.to_csv(folder / "a&b.csv", index=False)
    log = td.read_log(folder / "a&b.csv", time="t", state=list(state), reward="cost")
    return td.fit(log, horizon=5), log


@pytest.fixture(scope="module")
def page(awkward, folder):
    return page_of(*awkward, folder)


@pytest.fixture(scope="module")
def plain():
    return td.Log(np.arange(ROWS), wandering(0), wandering(0))


def test_users_text_is_escaped_in_the_page_and_literal_in_its_pictures(page):
    assert "<script" not in page
    assert "<img src=x" not in page
    assert html.escape(MARKUP) in page
    drawn = set().union(*map(words, pictures(page)))
    assert {MARKUP, MATHS, JAPANESE, *LABELS[:3], "bell "} <= drawn


def test_the_page_is_small_and_self_contained_and_holds_no_path(page, folder):
    assert len(page.encode()) < 500_000
    assert len(pictures(page)) == len(re.findall(r"\b(?:src|href)=\"", page)) == 6
    assert "a&amp;b.csv" in page
    assert folder.name not in page


def test_the_page_names_the_rows_left_out(page):
    assert "4 rows" in page
    assert "51–53, 901" in page


def test_rows_left_out_are_numbered_within_their_own_file(tmp_path):
    for run, blank in enumerate((10, 20)):
        frame = pd.DataFrame({"t": np.arange(100) + 100 * run, "x": wandering(run, 100)})
        frame.loc[blank, "x"] = np.nan
        frame.to_csv(tmp_path / f"{run}.csv", index=False)
    log = td.read_log([tmp_path / "0.csv", tmp_path / "1.csv"], time="t", state="x", reward="x")
    page = page_of(td.fit(log, 2, basis=td.Polynomial(1)), log, tmp_path)
    assert "11 of 0.csv, 21 of 1.csv" in page


def test_the_plot_shows_v_per_horizon_and_its_interval(plain):
    value = td.fit(plain, 5, basis=td.Polynomial(2))
    (axes,) = value.plot().axes
    states, heights = axes.lines[0].get_data()
    assert_allclose(heights, value(states) / 5)
    outline = axes.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(outline[:, 1]), np.unique(np.array(value.interval(states)) / 5))


def test_categories_are_means_over_their_rows_with_error_bars(awkward):
    value, log = awkward
    axes = value.plot().axes[2]
    kinds = np.array(LABELS)[(log.provenance.row_numbers - 1) // 7 % len(LABELS)]
    states = {MARKUP: log.state[:, 0], MATHS: log.state[:, 1], JAPANESE: kinds}
    table = pd.DataFrame(np.array([value(states), *value.interval(states)]).T[:-1] / 5)
    means = table.groupby(kinds[:-1]).mean().to_numpy()
    assert_allclose(axes.lines[0].get_xdata(), means[:, 0])
    assert_allclose(np.array(axes.collections[0].get_segments())[:, :, 0], means[:, 1:])


def test_a_profile_is_the_mean_over_rows_and_is_saved_without_them(tmp_path):
    # With x and y independent, the mean of x + y² given x is x + 1, and not V at the mean y.
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    runs = np.arange(len(x)).repeat(2)
    time, state = np.tile([0, 1], len(x)), np.column_stack([x, y])[runs]
    log = td.Log(time, state, None, runs, time == 1, time * (x + y**2)[runs])
    value = td.fit(log, math.inf, basis=td.Polynomial(2))
    value.save(tmp_path / "model.tdv")
    loaded = td.load(tmp_path / "model.tdv")
    profile = loaded.support.profiles[0]
    errors = (profile.values - profile.stops - 1) / np.diff(profile.band, axis=0)[0] * 4
    assert 0.5 < np.sqrt(np.mean(errors**2)) < 1.6  # they are in standard errors
    assert loaded._repr_html_() == value._repr_html_()
    with np.load(tmp_path / "model.tdv") as arrays:
        numbers = np.concatenate([arrays[name].ravel() for name in arrays.files[1:]])
    assert np.isin(state, numbers).sum() <= 2 * 4  # the extremes, in two rows each


def test_an_older_model_still_has_profiles():
    value = td.load(Path(__file__).parent / "saved" / "automatic.v1.tdv")
    assert len(value.plot().axes) == 2
    assert "older model" in value._repr_html_()


def test_an_interval_may_have_no_upper_limit(plain, tmp_path, monkeypatch):
    def lopsided(self, states, level=0.95):
        return self.at(states) - 1, np.where(states[:, 0] > 0, np.inf, self.at(states) + 2)

    log = td.Log(plain.time, np.column_stack([wandering(0), wandering(1)]), plain.reward)
    value = td.fit(log, 5, basis=td.Polynomial(1))
    monkeypatch.setattr(td.ValueFunction, "interval_at", lopsided)
    axes = value.plot().axes[0]
    top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == axes.get_ylim()[1] < 5
    page = page_of(value, log, tmp_path)
    assert ", no upper limit</td>" in page
    assert "no upper limit in places" in words(pictures(page)[0])
    assert not re.search(r"\b(inf|nan|none)\b", "".join(re.findall("<td>.*", page)))


@pytest.mark.parametrize(
    ("earned", "exact", "unit"),
    [
        ({"payoff": 6}, 3, "the payoff's unit"),
        ({"payoff": 1}, 0.5, "the payoff's unit"),
        ({"payoff": 6, "reward": 0}, 3, "the payoff's unit"),
        ({"payoff": 6, "reward": "rent"}, 3 + 2 * 5, "rent × s"),
    ],
)
def test_a_payoff_keeps_its_unit_and_is_not_divided_by_the_horizon(earned, exact, unit):
    # Each run ends at the time at which the discount is a half.
    rows = pd.DataFrame({"x": 0.0, "rent": 2, "lasts": [10 * math.log(2)] * 50, "ends": 1})
    log = td.read_log(rows, None, "x", terminal="ends", until="lasts", time_unit="s", **earned)
    value = td.fit(log, "10s", basis=td.Polynomial(0))
    text, fields = value.summary(), record(value)
    assert f"V is typically {exact}," in text
    assert f"It is in {unit}" in text
    assert ("a chance" in text) == (exact == 0.5)
    assert "/ horizon" not in text + value._repr_html_()
    assert (fields["value_per_horizon"], fields["value_unit"]) == (None, unit)
    assert_allclose(value.plot().axes[0].lines[0].get_ydata(), exact)


def test_warnings_come_first(tmp_path):
    log = td.Log(np.arange(60), wandering(0, 60), wandering(0, 60))
    value = td.fit(log, 30)
    page = page_of(value, log, tmp_path)
    for view in (page, value._repr_html_()):
        assert view.index("covers only 2 horizons") < view.index("is typically")
    assert "shows too little of any return" in page


def test_a_learner_without_intervals_has_no_band(plain, tmp_path):
    value = td.fit(plain, 5, method="cttd", basis=td.Polynomial(1))
    assert not value.plot().axes[0].collections
    assert "gives no intervals" in page_of(value, plain, tmp_path)


def test_a_relative_value_has_no_returns(plain, tmp_path):
    page = page_of(td.average_reward(plain).relative_value, plain, tmp_path)
    assert "relative value" in words(pictures(page)[0])
    assert "has no realised returns" in page


def test_an_older_models_running_means_are_drawn_too(tmp_path):
    value = td.load(Path(__file__).parent / "saved" / "history.v1.tdv")
    width = len(value.history.readings.state)
    log = td.Log(np.arange(ROWS), np.column_stack([*map(wandering, range(width))]), wandering(0))
    assert record(value)["history"] == list(value.history.parts[0].memories)
    drawn = set().union(*map(words, pictures(page_of(value, log, tmp_path))))
    assert len(value.columns.state) > 1
    assert set(value.columns.state) <= drawn


def test_states_without_a_value_are_left_blank(tmp_path):
    state = np.column_stack([wandering(0), wandering(1)])
    log = td.Log(np.arange(ROWS), state, 1.0, terminal=np.arange(ROWS) % 30 == 29)
    value = td.fit(log, math.inf, basis=td.Polynomial(0))
    value = replace(value, never_ending=np.full(value.features.size, 1e6))
    profile = words(pictures(page_of(value, log, tmp_path))[0])
    assert {"V", "no value here"} <= profile


def test_a_notebook_needs_neither_matplotlib_for_the_summary_nor_pyplot(awkward, folder):
    awkward[0].save(folder / "model.tdv")
    script = """
import sys, tempdiff
value = tempdiff.load(sys.argv[1])
view = value._repr_html_()
assert "&lt;script&gt;" in view and "<script" not in view
assert "matplotlib" not in sys.modules
assert "<svg" in value.plot()._repr_svg_()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, folder / "model.tdv"], check=True)


# The report runs no script, so a page around it takes the measurements.
PHONE = """<!DOCTYPE html><meta charset="utf-8"><body>
<iframe width="360" height="640" srcdoc="{page}" onload="
  const page = this.contentDocument, root = page.documentElement;
  page.querySelector('details').open = true;
  document.body.textContent = JSON.stringify({{
    overflow: root.scrollWidth - root.clientWidth,
    widths: [...page.images].map(image => image.naturalWidth && image.width),
    scripts: page.scripts.length,
    text: page.body.innerText,
  }})"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_the_whole_page_at_the_width_of_a_phone(page, tmp_path):
    phone = tmp_path / "phone.html"
    phone.write_text(PHONE.format(page=html.escape(page)), encoding="utf-8")
    command = [
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", phone.as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=60)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.stdout, re.S)[1]))
    assert seen["overflow"] == seen["scripts"] == 0
    assert len(seen["widths"]) == 6
    assert min(seen["widths"]) > 280
    assert all(text in seen["text"] for text in (MARKUP, MATHS, JAPANESE, "in-sample"))
