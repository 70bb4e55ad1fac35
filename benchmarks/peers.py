"""What people would otherwise use, each tuned by blocked validation against realised returns.

A peer takes a log, a horizon and whether rows are events, and returns a function of states.
"""

import math

import numba
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

FOLDS, LANDMARKS, MOST_ROWS = 5, 60, 50_000
WIDTHS, PENALTIES = (0.7, 2.0), np.geomspace(1e-7, 1, 8)


@numba.njit(cache=True)
def _returns(time, reward, payoff, terminal, episode, rate, events):
    returns, unseen = np.zeros(len(time)), np.where(terminal, 0.0, 1.0)
    for k in range(len(time) - 2, -1, -1):
        if not terminal[k] and episode[k] == episode[k + 1]:
            gap = time[k + 1] - time[k]
            decay = math.exp(-rate * gap)
            if events or terminal[k + 1]:
                earned = reward[k] * ((1 - decay) / rate if rate else gap)
            else:
                earned = gap * (reward[k] + decay * reward[k + 1]) / 2
            returns[k] = earned + decay * (payoff[k + 1] + returns[k + 1])
            unseen[k] = decay * unseen[k + 1]
    return returns, unseen


def realised_returns(log, horizon, events=False):
    """The rows that are five horizons from a cut-off, or that see an end, and their returns."""
    columns = (log.time, log.reward, log.payoff, log.terminal, log.episode)
    returns, unseen = _returns(*map(np.array, columns), 1 / horizon, events)
    rows = np.flatnonzero((unseen < math.exp(-5)) & ~log.terminal)
    return rows, returns[rows]


def _thinned_returns(log, horizon, events):
    rows, returns = realised_returns(log, horizon, events)
    stride = -(-len(rows) // MOST_ROWS)
    return rows[::stride], returns[::stride], rows[::stride] * FOLDS // len(log)


def kernel_features(log, width):
    kernel = Nystroem(
        gamma=0.5 / width**2 / log.state.shape[1], n_components=LANDMARKS, random_state=0
    )
    return make_pipeline(StandardScaler(), make_union(PolynomialFeatures(2), kernel)).fit(log.state)


def _best_linear(log, horizon, events, equations):
    """Choose a width and a penalty, given each fold's linear equations Ac = b."""
    rows, returns, fold = _thinned_returns(log, horizon, events)
    best = (math.inf,)
    for width in WIDTHS:
        features = kernel_features(log, width)
        phi = features.transform(log.state)
        a, b = map(np.array, zip(*(equations(phi, k) for k in range(FOLDS)), strict=True))
        ridge = np.diag(np.arange(phi.shape[1]) > 0) * np.abs(np.diag(a.sum(axis=0))).mean()
        held_out = [(phi[rows[fold == k]], returns[fold == k]) for k in range(FOLDS)]
        for penalty in PENALTIES:
            whole = a.sum(axis=0) + penalty * ridge
            loss = sum(
                np.sum((x @ np.linalg.solve(whole - a[k], b.sum(axis=0) - b[k]) - y) ** 2)
                for k, (x, y) in enumerate(held_out)
            )
            if loss < best[0]:
                best = loss, features, np.linalg.solve(whole, b.sum(axis=0)), penalty * ridge[1, 1]
    return best[1:]


def _discounted(gap, rate, share):
    """The exact discount, and the integral of a reward that is held or runs straight."""
    if not rate:
        return np.ones(len(gap)), np.ones(len(gap)), gap * (1 - share), gap * share
    decay, whole = np.exp(-rate * gap), -np.expm1(-rate * gap) / rate
    late = 2 * share * (whole - gap * decay) / np.maximum(rate * gap, 1e-300)
    return np.ones(len(gap)), decay, whole - late, late


def _differenced(gap, rate, share):
    """V' − V + ∫(r − γV)dt, with one rule for both parts of the integral."""
    early, late = gap * (1 - share), gap * share
    return 1 + rate * early, 1 - rate * late, early, late


def _lstd(log, horizon, events, weights):
    """`weights` gives those of V, V', r and r' in a step. The end's `share` of the integral is a
    half, by the trapezoid rule, or nothing after an event and on the step that ends a run.
    """
    start = np.flatnonzero(~log.terminal[:-1] & (np.diff(log.episode) == 0))

    def equations(phi, fold):
        rows = start[start * FOLDS // len(log) == fold]
        gap, goes_on = log.time[rows + 1] - log.time[rows], ~log.terminal[rows + 1]
        kept, decay, early, late = weights(gap, 1 / horizon, 0.0 if events else goes_on / 2)
        change = kept[:, None] * phi[rows] - (decay * goes_on)[:, None] * phi[rows + 1]
        earned = early * log.reward[rows] + late * log.reward[rows + 1]
        return phi[rows].T @ change, phi[rows].T @ (earned + decay * log.payoff[rows + 1])

    features, coefficients, _ = _best_linear(log, horizon, events, equations)
    return lambda states: features.transform(states) @ coefficients


def textbook_lstd(log, horizon, events=False):
    return _lstd(log, horizon, events, _discounted)


def forward_difference_lstd(log, horizon, events=False):
    return _lstd(log, horizon, events, _differenced)


def ridge_on_returns(log, horizon, events=False):
    rows, returns, fold = _thinned_returns(log, horizon, events)

    def equations(phi, k):
        x = phi[rows[fold == k]]
        return x.T @ x, x.T @ returns[fold == k]

    features, _, alpha = _best_linear(log, horizon, events, equations)
    model = Ridge(alpha).fit(features.transform(log.state[rows]), returns)
    return lambda states: model.predict(features.transform(states))


def trees_on_returns(log, horizon, events=False):
    rows, returns, fold = _thinned_returns(log, horizon, events)
    x, best = log.state[rows], (math.inf,)
    for leaves in (4, 16):
        model = HistGradientBoostingRegressor(
            max_iter=200, max_leaf_nodes=leaves, min_samples_leaf=50, early_stopping=False
        )
        losses = 0
        for held_out in (fold % 2 == 0, fold % 2 == 1):
            stages = model.fit(x[~held_out], returns[~held_out]).staged_predict(x[held_out])
            losses += np.array([np.sum((stage - returns[held_out]) ** 2) for stage in stages])
        if losses.min() < best[0]:
            best = losses.min(), model, int(losses.argmin()) + 1
    return best[1].set_params(max_iter=best[2]).fit(x, returns).predict


def line_on_returns(log, horizon, events=False):
    rows, returns = realised_returns(log, horizon, events)
    return LinearRegression().fit(log.state[rows], returns).predict


PEERS = {
    "textbook LSTD": textbook_lstd,
    "forward-difference LSTD": forward_difference_lstd,
    "ridge on returns": ridge_on_returns,
    "trees on returns": trees_on_returns,
}
