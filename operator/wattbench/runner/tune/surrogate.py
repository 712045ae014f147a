"""Guesses how untried settings would do, from the few that were tried. Each setting is a row of numbers from 0 to 1.

Both models average over many drawn hypotheses, each weighted by how well it fits. With so few trials, the one that
fits best would be far too sure. The draws are seeded, so a resumed tune chooses as the first did.
"""

import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_PROCESSES, _KEPT = 192, 12
_LENGTH, _LENGTH_SPREAD = 1.0, 0.8  # of a lognormal: how far along a parameter scores stay alike
_NOISE = 0.02  # of a trial's score, as a share of the best
_HOPE, _EDGE = 1.05, 0.15  # the score expected in the middle of the space, and its fall with the squared distance
_LEAST_SPREAD = 0.05
_BORDERS, _SHARPNESS = 3000, 15
_erf = np.vectorize(math.erf, otypes=[float])


def improvement(tried: Array, scores: Array, untried: Array, margin: float) -> Array:
    """How much each is expected to score above the best, which is 1, and a `margin`. By Gaussian processes."""
    draw, count = np.random.default_rng(0), len(scores)
    weights = (_LENGTH * np.exp(_LENGTH_SPREAD * draw.standard_normal((_PROCESSES, tried.shape[1])))) ** -2
    variances = (max(_LEAST_SPREAD, scores.std()) * np.exp(0.3 + 0.4 * draw.standard_normal(_PROCESSES))) ** 2
    # With no such prior, most launches would go to the corners, where the best setting seldom is.
    before, after = (_HOPE - _EDGE * ((each - untried.mean(axis=0)) ** 2).sum(axis=1) for each in (tried, untried))
    centred = scores - before
    among = variances[:, None, None] * _alike(tried, tried, weights) + _NOISE**2 * np.eye(count)
    inverses = np.linalg.inv(among)
    fits = -0.5 * (inverses @ centred @ centred + np.linalg.slogdet(among)[1])
    kept, shares = _likeliest(fits, _KEPT)
    between = variances[kept, None, None] * _alike(untried, tried, weights[kept])
    pulls = between @ inverses[kept]
    spreads = np.sqrt(np.maximum(1e-12, variances[kept, None] - (pulls * between).sum(axis=2)))
    leads = (after + pulls @ centred - 1 - margin) / spreads
    gains = leads * (1 + _erf(leads / math.sqrt(2))) / 2 + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi)
    return np.asarray(shares @ (spreads * gains))


def chance_to_start(tried: Array, started: NDArray[np.bool_], untried: Array, hungry: NDArray[np.bool_]) -> Array:
    """Memory runs out beyond some flat border. More of a `hungry` parameter never needs less."""
    draw = np.random.default_rng(0)
    slopes = draw.laplace(size=(_BORDERS, tried.shape[1]))
    slopes = np.where(hungry, 2 * np.abs(slopes), slopes)
    slopes /= np.abs(slopes).sum(axis=1, keepdims=True)
    borders = draw.uniform(-0.5, 0.75, (_BORDERS, 1))

    def chances(settings: Array, among: NDArray[np.intp] | slice) -> Array:
        return np.asarray(1 / (1 + np.exp(2 * _SHARPNESS * (slopes[among] @ (settings - 0.5).T - borders[among]))))

    seen = chances(tried, slice(None))
    kept, shares = _likeliest(np.log(1e-3 + np.where(started, seen, 1 - seen)).sum(axis=1), _BORDERS // 10)
    return shares @ chances(untried, kept)


def _alike(these: Array, those: Array, weights: Array) -> Array:
    """Matérn's 5/2 kernel, for each row of weights."""
    distances = np.sqrt(5 * np.moveaxis((these[:, None] - those) ** 2 @ weights.T, 2, 0))
    return np.asarray((1 + distances + distances**2 / 3) * np.exp(-distances))


def _likeliest(log_fits: Array, count: int) -> tuple[NDArray[np.intp], Array]:
    """Evenly spaced draws from the hypotheses, by their fit: which came up, and their shares."""
    totals = np.cumsum(np.exp(log_fits - log_fits.max()))
    kept, times = np.unique(np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1]), return_counts=True)
    return kept, times / count
