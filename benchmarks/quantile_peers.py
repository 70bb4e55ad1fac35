"""Other ways to a return's quantiles, each tuned by blocked validation on realised returns.

A peer takes states, their returns and the levels, and returns a function of states.
"""

import lightgbm
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

FOLDS = 4


def pinball(errors, level):
    return np.sum(errors * (level - (errors < 0)))


def splits(count):
    fold = np.arange(count) * FOLDS // count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]


def ridge(phi, y, penalty, weights=1.0):
    weighted, pull = phi.T * weights, penalty * len(y) * np.diag(np.arange(phi.shape[1]) > 0)
    return np.linalg.solve(weighted @ phi + pull, weighted @ y)


def quantile_regression(phi, y, level, penalty):
    """By reweighted least squares, which rounds the loss's corner over 1% of the spread."""
    fit, scale = ridge(phi, y, penalty), y.std()
    for _ in range(40):
        weights = scale / np.maximum(np.abs(y - phi @ fit), 0.01 * scale)
        fit = ridge(phi, y + (2 * level - 1) * scale / weights, penalty, weights)
    return fit


def quadratic(states, returns, levels):
    features = make_pipeline(StandardScaler(), PolynomialFeatures(2)).fit(states)
    phi = features.transform(states)

    def tuned(level):
        def loss(penalty):
            return sum(
                pinball(
                    returns[b] - phi[b] @ quantile_regression(phi[a], returns[a], level, penalty),
                    level,
                )
                for a, b in splits(len(phi))
            )

        return quantile_regression(phi, returns, level, min((1e-6, 1e-2, 0.1), key=loss))

    fits = np.column_stack([tuned(level) for level in levels])
    return lambda x: np.sort(features.transform(x) @ fits)


def boosted(states, returns, levels):
    def tuned(level):
        trials = []
        for leaves, least in ((3, 100), (8, 300)):
            settings = {"objective": "quantile", "alpha": level, "num_leaves": leaves}
            settings |= {"min_data_in_leaf": least, "num_threads": 1, "verbose": -1, "max_bin": 63}
            stop = [lightgbm.early_stopping(15, verbose=False)]
            data = lightgbm.Dataset(states, returns)
            scores = lightgbm.cv(settings, data, 300, splits(len(states)), callbacks=stop)
            losses = scores["valid quantile-mean"]
            trials.append((losses[-1], len(losses), settings))
        _, rounds, settings = min(trials, key=lambda trial: trial[0])
        return lightgbm.train(settings, lightgbm.Dataset(states, returns), rounds)

    models = [tuned(level) for level in levels]
    return lambda x: np.sort(np.column_stack([model.predict(x) for model in models]))


def ridge_and_residuals(states, returns, levels):
    """The mean on quadratics and kernels, plus the quantiles of its held-out residuals."""
    trials = []
    for width in (0.7, 2.0):
        kernel = Nystroem(gamma=0.5 / width**2 / states.shape[1], n_components=40, random_state=0)
        features = make_pipeline(StandardScaler(), make_union(PolynomialFeatures(2), kernel))
        phi = features.fit_transform(states)
        for penalty in np.geomspace(1e-6, 1, 7):
            errors = np.concatenate(
                [
                    returns[b] - phi[b] @ ridge(phi[a], returns[a], penalty)
                    for a, b in splits(len(phi))
                ]
            )
            trials.append((errors @ errors, features, ridge(phi, returns, penalty), errors))
    _, features, fit, errors = min(trials, key=lambda trial: trial[0])
    return lambda x: (features.transform(x) @ fit)[:, None] + np.quantile(errors, levels)


PEERS = {"quadratic": quadratic, "LightGBM": boosted, "ridge": ridge_and_residuals}
