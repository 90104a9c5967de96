"""Standard errors and confidence intervals of the rank tests' effect sizes, from their influence functions."""

from math import atanh, nan, sqrt, tanh
from typing import NamedTuple

import numpy as np
from scipy.special import chndtr, chndtrinc, ndtri, stdtrit

from skpas.descriptive.proportions import compute_wilson_interval

_MAX_NONCENTRALITY = 1e4
_ZERO_VARIANCE = 1e-20


class Effect(NamedTuple):
    """An effect size with its heading, standard error, and confidence limits at `level`."""

    heading: str
    estimate: float
    std_error: float
    lower: float
    upper: float
    level: float


class Uncertainty(NamedTuple):
    """The sampling variance of an effect size, its variance under the null hypothesis, and their degrees of freedom."""

    variance: float
    null_variance: float
    df: float

    def compute_inflation(self, level: float) -> float:
        """Return (t / z)², the factor by which few degrees of freedom increase a variance."""
        return float(stdtrit(max(self.df, 1), (1 + level) / 2) / ndtri((1 + level) / 2)) ** 2

    @property
    def std_error(self) -> float:
        return sqrt(self.variance) if self.variance > _ZERO_VARIANCE else nan


def compute_rank_influence(level_sums: np.ndarray) -> np.ndarray:
    """Return the change in Σₖ level_sumsₖ · rankₖ when one value joins each level, for doubled, centered ranks."""
    return level_sums.sum() - 2 * level_sums.cumsum() + level_sums


def build_biserial_effect(estimate: float, uncertainty: Uncertainty, fallback_size: float, level: float) -> Effect:
    """Return a rank-biserial r with Wilson's interval for (1 + r) / 2, at an effective sample size.

    That size is 1 / max(variance / (1 − r²), null variance), or `fallback_size` if |r| is 1 or both variances are 0.
    """
    unit_variance = max(uncertainty.variance / (1 - estimate**2), uncertainty.null_variance) if abs(estimate) < 1 else 0
    size = 1 / unit_variance / uncertainty.compute_inflation(level) if unit_variance > _ZERO_VARIANCE else fallback_size
    lower, upper = (2 * float(limit) - 1 for limit in compute_wilson_interval((1 + estimate) / 2, size, level))
    return Effect("Rank-biserial r", estimate, uncertainty.std_error, lower, upper, level)


def build_correlation_effect(estimate: float, uncertainty: Uncertainty, level: float) -> Effect:
    """Return ρ with an interval on Fisher's scale, where its variance is max(variance / (1 − ρ²)², null variance)."""
    if abs(estimate) > 1 - 1e-12:
        return Effect("ρ", estimate, nan, nan, nan, level)
    variance = max(uncertainty.variance / (1 - estimate**2) ** 2, uncertainty.null_variance)
    half_width = ndtri((1 + level) / 2) * sqrt(variance * uncertainty.compute_inflation(level))
    lower, upper = (tanh(atanh(estimate) + offset) for offset in (-half_width, half_width))
    return Effect("ρ", estimate, uncertainty.std_error, lower, upper, level)


def build_variance_share_effect(
    heading: str, estimate: float, uncertainty: Uncertainty, df: int, level: float
) -> Effect:
    """Return ε² or W with an interval that inverts estimate / s² ~ χ²(df, noncentrality = true value / s²).

    `uncertainty` is that of the estimate's square root, for each of the `df` dimensions, and
    s² = max(variance, (1 − estimate) · null variance). The interval is extended, if necessary, to hold the estimate.
    """
    scale = max(uncertainty.variance, (1 - estimate) * uncertainty.null_variance) * uncertainty.compute_inflation(level)
    if scale <= _ZERO_VARIANCE:
        return Effect(heading, estimate, nan, nan, nan, level)
    statistic, tail = estimate / scale, (1 - level) / 2
    if statistic > _MAX_NONCENTRALITY:
        lower, upper = ((sqrt(statistic - df + 1) + ndtri(p)) ** 2 for p in (tail, 1 - tail))
    else:
        lower = chndtrinc(statistic, df, 1 - tail) if chndtr(statistic, df, 0) > 1 - tail else 0.0
        # Near 0 the inverted upper limit collapses; this bound is its value at the statistic's null median.
        bounded_statistic = max(statistic, df - 2 / 3)
        upper = chndtrinc(bounded_statistic, df, tail)
    std_error = 2 * sqrt(estimate) * uncertainty.std_error or nan
    return Effect(heading, estimate, std_error, float(scale * lower), min(max(scale * upper, estimate), 1.0), level)
