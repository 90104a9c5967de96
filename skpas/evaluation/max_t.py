"""Single-step max-T adjustment of correlated two-sided p-values."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

_LOG2_SAMPLES = 12
_MAX_KNOTS = 17


def adjust_p_values(p_values: np.ndarray, influence: np.ndarray) -> np.ndarray:
    """Return P(the smallest of the p-values ≤ p) for each p, under the joint null hypothesis.

    That is P(max |Z| ≥ Φ⁻¹(1 - p / 2)), for Z normal with the correlations of the columns of `influence`. Each test
    keeps its own reference distribution, so t and profile-likelihood p-values may be mixed.

    Parameters
    ----------
    p_values : ndarray of shape (n_tests,)
        A NaN is not counted as a test, and stays NaN.
    influence : ndarray of shape (n_clusters, n_tests)
        The influence function of each estimate. A column that is zero or has a NaN is treated as independent of the
        others, which is conservative by Šidák's inequality.
    """
    adjusted, is_tested = p_values.astype(float), ~np.isnan(p_values)
    if (n_tests := np.count_nonzero(is_tested)) < 2:
        return adjusted
    tested, factor = p_values[is_tested].clip(1e-300, 1 - 1e-12), _factorize_correlation(influence[:, is_tested])
    values = _estimate_union_probabilities(tested, factor).clip(max=-np.expm1(n_tests * np.log1p(-tested)))
    order = tested.argsort()
    values[order] = np.maximum.accumulate(values[order])
    adjusted[is_tested] = np.maximum(values, p_values[is_tested])
    return adjusted


def _factorize_correlation(influence: np.ndarray) -> np.ndarray:
    """Return the symmetric square root of the correlation matrix of the columns."""
    influence = np.where(np.isfinite(influence).all(axis=0), influence, 0.0)
    norms = np.linalg.norm(influence, axis=0)
    influence = influence / np.where(norms > 0, norms, 1)
    correlation = influence.T @ influence
    np.fill_diagonal(correlation, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    return eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T


def _estimate_union_probabilities(p_values: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Estimate P(max |Z| ≥ c), with c = Φ⁻¹(1 - p / 2), for each of `p_values`.

    A probability of ½ or more is a proportion of unconditional draws. A smaller one is m p E[1 / S] for m tests, where
    a test j is chosen uniformly, Z is drawn given Z_j ≥ c, and S counts the tests with |Z| ≥ c. Since 1 ≤ S ≤ m, the
    relative error does not grow as p falls. E[1 / S] varies slowly with p, so it is interpolated between knots.
    """
    indices, tail_quantiles, normals = _generate_points(n_tests := len(factor))
    z, correlations = normals @ factor, (factor @ factor)[indices]
    probabilities = 1 - np.searchsorted(np.sort(np.abs(z).max(axis=1)), -ndtri(p_values / 2)) / len(z)
    if len(small := p_values[probabilities < 0.5]):
        knots = np.unique(np.quantile(small, np.linspace(0, 1, _MAX_KNOTS), method="nearest"))
        residuals, means = z - z[np.arange(len(z)), indices, None] * correlations, []
        for knot in knots:
            conditional = residuals - ndtri(tail_quantiles * knot / 2)[:, None] * correlations
            means.append(np.mean(1 / np.count_nonzero(np.abs(conditional) >= -ndtri(knot / 2), axis=1).clip(1)))
        probabilities[probabilities < 0.5] = n_tests * small * np.interp(np.log(small), np.log(knots), means)
    return probabilities


@lru_cache(maxsize=2)
def _generate_points(n_tests: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a test index, a uniform and `n_tests` normal variates for each point of a fixed Sobol' sequence."""
    points = qmc.Sobol(n_tests + 2, rng=0).random_base2(_LOG2_SAMPLES).clip(1e-12, 1 - 1e-12)
    return (points[:, 0] * n_tests).astype(int), points[:, 1], ndtri(points[:, 2:])
