"""The usual survival models, each trained on landmarks and tuned by holding out whole runs.

A peer takes a log, and returns a function from states and times to the chances of still running.
A landmark is a row, with the time left in its run and whether that run ended. Settings are judged
by the held-out likelihood, which needs no censoring weights.
"""

import math
import warnings
from functools import cache, partial
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, WeibullAFTFitter
from lifelines.exceptions import ConvergenceError
from scipy.interpolate import make_interp_spline
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

FOLDS, MOST_ROWS = 3, 4000
COMPONENTS, MOST_SPLINES = 2, 6
PENALTIES = (2e-3, 1e-4, 4e-2)


class Landmarks(NamedTuple):
    state: np.ndarray
    left: np.ndarray
    ended: np.ndarray
    run: np.ndarray

    def where(self, kept):
        return Landmarks(*(each[kept] for each in self))

    def thinned(self, most):
        return self.where(slice(None, None, math.ceil(len(self.left) / most)))

    def edges(self, bins):
        """Even bins from 0 past the longest time left, with whole widths if the times are whole."""
        width = self.left.max() / bins
        return np.arange(bins + 1) * (width if np.any(self.left % 1) else math.ceil(width))

    def binned(self, bins):
        """An ending moves to its bin's end, and a cut to the nearest edge. Ties save much time."""
        width = self.edges(bins)[1]
        steps = np.where(self.ended, np.ceil(self.left / width), np.round(self.left / width))
        return self._replace(left=steps * width).where(steps > 0)


def landmarks(log):
    last = log.episode_ends()[1][log.episode]
    left = log.time[last] - log.time
    return Landmarks(log.state, left, log.terminal[last], log.episode).where(left > 0)


def _interpolated(knots, curves, times):
    """Curves that start from 1, run straight between the knots, and then keep their late hazard."""
    line = make_interp_spline(np.r_[0, knots], np.insert(curves, 0, 1, axis=1), 1, axis=1)
    end = knots[-1]
    kept = np.clip(line(end) / np.maximum(line(end / 2), 1e-12), 0, 1)[:, None]
    return line(np.minimum(times, end)) * kept ** np.maximum(2 * (times / end - 1), 0)


def _loss(predict, rows, edges):
    """Minus the log-likelihood of each ending's bin, and of lasting until each cut."""
    curves, row = predict(rows.state, edges), np.arange(len(rows.left))
    k = np.clip(np.searchsorted(edges, rows.left) - 1, 0, len(edges) - 2)
    drop = curves[row, k] - curves[row, k + 1]
    lasted = curves[row, k] - drop * (rows.left - edges[k]) / edges[1]
    return -np.log(np.nan_to_num(np.where(rows.ended, drop, lasted)) + 1e-3).sum()


def _best(fit, rows, firsts, seconds):
    """Search the first setting, and then the second."""
    edges = rows.edges(12)
    folds = [rows.run % FOLDS == k for k in range(FOLDS)]

    @cache
    def loss(*setting):
        try:
            return sum(_loss(fit(rows.where(~k), *setting), rows.where(k), edges) for k in folds)
        except ConvergenceError:
            return math.inf

    first = min(firsts, key=lambda each: loss(each, seconds[0]))
    return first, min(seconds, key=partial(loss, first))


def _components(state):
    return make_pipeline(StandardScaler(), PCA(min(COMPONENTS, state.shape[1]))).fit(state)


def _splines(state, knots, rotated):
    """Each column, and cubic splines of the columns or of their leading principal components."""
    varied = [len(np.unique(column)) > 10 for column in state.T]
    inner = _components(state).transform if rotated else lambda x: x[:, varied]
    splines = SplineTransformer(max(knots, 2), knots="quantile", extrapolation="linear")
    splines.fit(inner(state))

    def raw(x):
        return np.column_stack([x, splines.transform(inner(x))]) if knots else x

    # Whitening would undo the penalty, so only the directions that never vary are dropped.
    scaler = StandardScaler().fit(raw(state))
    _, sizes, axes = np.linalg.svd(scaler.transform(raw(state)), full_matrices=False)
    axes = axes[sizes > 1e-6 * sizes[0]]
    return lambda x: pd.DataFrame(scaler.transform(raw(x)) @ axes.T).add_prefix("x")


def _bases(state):
    """The numbers of knots to try, with none for a straight line, and whether to rotate."""
    columns = state.shape[1]
    plain = [(2, False), (5, False)] if columns <= MOST_SPLINES else []
    return [(0, False), *plain, *([(4, True)] if columns > COMPONENTS else [])]


def _cox(rows, basis, penalty):
    rows, features = rows.binned(60), _splines(rows.state, *basis)
    frame = features(rows.state).assign(left=rows.left, ended=rows.ended)
    with warnings.catch_warnings(action="ignore"):
        model = CoxPHFitter(penalizer=penalty).fit(frame, "left", "ended", batch_mode=True)

    def predict(states, times):
        curves = model.predict_survival_function(features(states))
        return _interpolated(curves.index.to_numpy(), curves.to_numpy().T, times)

    return predict


def spline_cox(log):
    rows = landmarks(log).thinned(MOST_ROWS)
    return _cox(rows, *_best(_cox, rows, _bases(rows.state), PENALTIES))


def _weibull(rows, basis, penalty):
    features = _splines(rows.state, *basis)
    frame = features(rows.state).assign(left=rows.left, ended=rows.ended)
    with warnings.catch_warnings(action="ignore"):
        model = WeibullAFTFitter(penalizer=penalty).fit(frame, "left", "ended", ancillary=True)

    def predict(states, times):
        x = features(states).assign(Intercept=1.0)
        scale, shape = (
            np.exp(x[model.params_[name].index].to_numpy() @ model.params_[name].to_numpy())
            for name in ("lambda_", "rho_")
        )
        with np.errstate(over="ignore"):
            return np.exp(-((times / scale[:, None]) ** shape[:, None]))

    return predict


def spline_weibull(log):
    """Both the scale and the shape depend on the state."""
    rows = landmarks(log).thinned(MOST_ROWS)
    fewer = rows.thinned(MOST_ROWS // 2)
    return _weibull(rows, *_best(_weibull, fewer, _bases(rows.state), PENALTIES))


def _with_components(state):
    """Trees cut along the axes, so they also get the leading principal components."""
    if state.shape[1] <= COMPONENTS:
        return np.asarray
    components = _components(state)
    return lambda x: np.column_stack([x, components.transform(x)])


def _forest(rows, leaf, share, trees=25):
    """`leaf` is the least share of the rows in a leaf, and `share` that of the columns tried."""
    rows, features = rows.binned(40), _with_components(rows.state)
    model = RandomSurvivalForest(
        trees, min_samples_leaf=leaf, max_features=share, max_samples=0.5, random_state=0
    ).fit(features(rows.state), Surv.from_arrays(rows.ended, rows.left))

    def predict(states, times):
        curves = model.predict_survival_function(features(states), return_array=True)
        return _interpolated(model.unique_times_, curves, times)

    return predict


def survival_forest(log):
    rows = landmarks(log).thinned(MOST_ROWS)
    shares = (0.7, 0.34) if rows.state.shape[1] > 1 else (1.0,)
    setting = _best(_forest, rows.thinned(MOST_ROWS // 2), (0.006, 0.02, 0.05, 0.1), shares)
    return _forest(rows, *setting, trees=150)


def untuned_forest(log, trees):
    """For timing, on every row. Binned times and no stored curves both speed it up."""
    rows = landmarks(log).binned(60)
    model = RandomSurvivalForest(trees, low_memory=True, random_state=0)
    return model.fit(rows.state, Surv.from_arrays(rows.ended, rows.left))


def boosted(features, target, run, weight=None, **settings):
    """LightGBM, with the size and the number of its trees chosen on held-out runs."""
    data = partial(lightgbm.Dataset, features, target, weight=weight)
    folds = [
        (np.flatnonzero(run % FOLDS != k), np.flatnonzero(run % FOLDS == k)) for k in range(FOLDS)
    ]
    settings |= {"learning_rate": 0.08, "num_threads": 1, "verbose": -1}
    settings["feature_fraction"] = 0.5 if features.shape[1] > 10 else 1.0
    best = (math.inf,)
    for leaves, randomised in ((3, False), (8, False), (8, True)):
        each = settings | {"num_leaves": leaves, "extra_trees": randomised, "lambda_l2": 10}
        stop = [lightgbm.early_stopping(25, verbose=False)]
        losses, _ = lightgbm.cv(each, data(), 800, folds, callbacks=stop).values()
        if losses[-1] < best[0]:
            best = losses[-1], each, len(losses)
    return lightgbm.train(best[1], data(), best[2])


def boosted_hazard(log):
    """The chance of ending in each bin of time ahead. A bin cut short counts for its share."""
    rows = landmarks(log).thinned(MOST_ROWS)
    edges, features = rows.edges(30), _with_components(rows.state)
    width = edges[1]
    row, k = np.nonzero(rows.left[:, None] > edges[:-1])
    watched = (rows.left[row] - edges[k]) / width
    ends = rows.ended[row] & (watched <= 1 + 1e-9)
    weight = np.where(ends, 1.0, np.minimum(watched, 1))
    x = np.column_stack([features(rows.state)[row], k])
    model = boosted(x, ends, rows.run[row], weight, objective="binary")

    def predict(states, times):
        x, bins = features(states), np.arange(math.ceil(np.max(times) / width))
        hazard = [model.predict(np.column_stack([x, np.full(len(x), k)])) for k in bins]
        return _interpolated((bins + 1) * width, np.cumprod(1 - np.transpose(hazard), 1), times)

    return predict


PEERS = {
    "spline Cox": spline_cox,
    "spline Weibull": spline_weibull,
    "survival forest": survival_forest,
    "boosted hazard": boosted_hazard,
}
