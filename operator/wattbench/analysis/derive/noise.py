"""How far repeats scatter, when each load has only a few of them. Pure.

Three repeats say little about one load's noise, and one figure for all loads would accuse the noisy ones. So each
load's variance is drawn towards a common one, as far as the loads' variances resemble each other: the moderated t of
empirical Bayes, with the prior fitted by maximum likelihood.
"""

from collections.abc import Sequence
from math import lgamma
from typing import NamedTuple

import numpy as np

ASSUMED = 0.05  # where nothing was repeated: the most that the runner would call steady
_FLOOR = 1e-8
_PRIOR_FREEDOMS = (1, 2, 4, 8, 16, 32, 64)


class Noise(NamedTuple):
    variance: float  # of one repeat
    freedom: int
    assumed: bool = False


def moderated(squares: Sequence[float], freedoms: Sequence[int]) -> list[Noise]:
    """The noise of each load, from its sum of squared deviations and their degrees of freedom."""
    if not any(freedoms):
        return [Noise(ASSUMED**2, max(_PRIOR_FREEDOMS), assumed=True)] * len(freedoms)
    sums = [max(square, _FLOOR * freedom) for square, freedom in zip(squares, freedoms, strict=True)]
    common, weight = _prior(np.array(sums), np.array(freedoms))
    return [
        Noise((weight * common + own) / (weight + freedom), min(weight + freedom, sum(freedoms)))
        for own, freedom in zip(sums, freedoms, strict=True)
    ]


def _prior(sums: "np.typing.NDArray[np.float64]", freedoms: "np.typing.NDArray[np.int64]") -> tuple[float, int]:
    """The scale and degrees of freedom of the inverse chi-squared distribution that best explains the variances."""
    sums, freedoms = sums[freedoms > 0], freedoms[freedoms > 0]
    scales = np.geomspace((sums / freedoms).min(), (sums / freedoms).max(), 200)[:, None]
    fits = []
    for weight in _PRIOR_FREEDOMS:
        constant = sum(lgamma((weight + freedom) / 2) - lgamma(weight / 2) for freedom in freedoms.tolist())
        terms = weight / 2 * np.log(weight * scales) - (weight + freedoms) / 2 * np.log(weight * scales + sums)
        likelihood = constant + terms.sum(axis=1)
        fits.append((likelihood.max(), float(scales[likelihood.argmax(), 0]), weight))
    return max(fits)[1:]
