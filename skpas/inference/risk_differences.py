"""The interval and non-inferiority test of a risk difference, by the method of variance estimates recovery (MOVER)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from skpas.inference.estimates import Columns, LinearEstimates, compute_critical_values
from skpas.inference.noninferiority import compute_noninferiority_columns

_MAX_STATISTIC = 64.0
_BISECTION_COUNT = 45

RiskEstimator = Callable[[np.ndarray], LinearEstimates]
"""Estimates the linear combinations of risks whose weights, of shape (n_contrasts, n_points), it is given."""


@dataclass(frozen=True)
class _SignedRiskSum:
    """For each contrast, either one risk times `sign` or the sum of two `addends`."""

    estimate: np.ndarray
    std_error: np.ndarray
    sign: np.ndarray
    addends: tuple["_SignedRiskSum", ...]

    def compute_distance(self, critical_values: np.ndarray) -> np.ndarray:
        """Return the distance from the estimate to its upper limit or, for a negative critical value, its lower."""
        if not self.addends:
            risk = (self.sign * self.estimate).clip(1e-15, 1 - 1e-15)
            return np.abs(
                expit(logit(risk) + self.sign * critical_values * self.std_error / (risk * (1 - risk))) - risk
            )
        first, second = (addend.compute_distance(critical_values) for addend in self.addends)
        first_error, second_error = (addend.std_error for addend in self.addends)
        # The correlation follows from the sum's standard error, so it includes that error's small-sample correction.
        correlation = (self.std_error**2 - first_error**2 - second_error**2) / (2 * first_error * second_error)
        correlation = np.where(first_error * second_error == 0, 0, correlation.clip(min=-1))
        return np.sqrt((first - second) ** 2 + 2 * (1 + correlation) * first * second)


def _build_risk_sum(estimate_risks: RiskEstimator, weights: np.ndarray) -> _SignedRiskSum:
    """Halve the nonzero weights of each row recursively, so that an interaction is a sum of two differences."""
    estimates, nonzero_counts = estimate_risks(weights), (weights != 0).cumsum(axis=1)
    is_first_half = nonzero_counts <= nonzero_counts[0, -1] // 2
    halves = (weights * is_first_half, weights * ~is_first_half) if nonzero_counts[0, -1] > 1 else ()
    addends = tuple(_build_risk_sum(estimate_risks, half) for half in halves)
    return _SignedRiskSum(estimates.estimate, estimates.std_error, weights.sum(axis=1), addends)


@np.errstate(all="ignore")
def compute_mover_columns(
    estimate_risks: RiskEstimator, weights: np.ndarray, columns: Columns, level: float, margin: float
) -> Columns:
    """Return ``conf_low``, ``conf_high``, and the test that each difference is at least `margin`.

    The limits combine those of the risks, on the logit scale. ``statistic`` is the critical value at which a limit
    equals `margin`, with the sign of the estimate minus `margin`. Every row of `weights` has the same number of nonzero
    entries, each 1 or -1, and `columns` are its Wald columns.
    """
    difference, critical_values = (
        _build_risk_sum(estimate_risks, weights),
        compute_critical_values(level, columns["df"]),
    )

    def compute_limit(critical_values: np.ndarray) -> np.ndarray:
        return difference.estimate + np.sign(critical_values) * difference.compute_distance(critical_values)

    # The first step tests the table's own critical value, so the test and the upper limit cannot disagree.
    lower, upper = np.full(len(weights), -_MAX_STATISTIC), np.full(len(weights), _MAX_STATISTIC)
    midpoint = critical_values
    for _ in range(_BISECTION_COUNT):
        is_below = compute_limit(midpoint) < margin
        lower, upper = np.where(is_below, midpoint, lower), np.where(is_below, upper, midpoint)
        midpoint = (lower + upper) / 2
    limits = {"conf_low": compute_limit(-critical_values), "conf_high": compute_limit(critical_values)}
    statistic = np.where((difference.std_error > 0) & ~np.isnan(limits["conf_high"]), -midpoint, np.nan)
    return limits | compute_noninferiority_columns(columns, margin, statistic)
