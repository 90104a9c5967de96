"""One-sided tests of the null hypothesis that a contrast is at least a margin."""

import math

import numpy as np
from scipy.special import stdtr

from skpas._model.submodel import SubmodelResult
from skpas.inference.estimates import Columns, LinearEstimates, compute_wald_columns
from skpas.inference.hypotheses import Hypothesis, RestrictedModelFitter

_MAX_SIGNED_ROOT = 32.0


def compute_noninferiority_columns(columns: Columns, null_value: float, statistic: np.ndarray | None = None) -> Columns:
    """Return ``statistic``, by default ``(estimate - null_value) / SE``, and its lower tail as ``p_value``."""
    if statistic is None:
        std_error = columns["std_error"]
        statistic = (columns["estimate"] - null_value) / np.where(std_error > 0, std_error, np.nan)
    return {"statistic": statistic, "p_value": stdtr(columns["df"], statistic)}


@np.errstate(all="ignore")
def compute_matching_noninferiority_columns(
    submodel: SubmodelResult, estimates: LinearEstimates, columns: Columns, level: float, null_value: float
) -> Columns:
    """Test each row of `columns` by the method of its interval, Wald or profile, so that the two always agree."""
    statistic = compute_noninferiority_columns(columns, null_value)["statistic"]
    is_profiled = np.abs(columns["conf_high"] - compute_wald_columns(estimates, level)["conf_high"]) > 0
    fitter = RestrictedModelFitter(submodel)
    for row in np.flatnonzero(is_profiled).tolist():
        hypothesis = Hypothesis(fitter, estimates.jacobian[row, None])
        statistic[row] = _compute_signed_root(hypothesis, estimates.estimate[row], null_value)
    return compute_noninferiority_columns(columns, null_value, statistic)


def _compute_signed_root(hypothesis: Hypothesis, estimate: float, null_value: float) -> float:
    """Return the critical value at which a profile limit is `null_value`, with the sign of the estimate minus it."""
    from scipy.optimize import brentq

    scale, sign = hypothesis.compute_scale(), 1 if null_value > estimate else -1
    if math.isnan(scale.design_effect):
        return math.nan

    def compute_excess(root: float) -> float:
        contrast, cutoff = hypothesis.constraints[0], scale.compute_cutoff(root**2)
        limit = hypothesis.fitter.profiler.compute_confidence_limits(contrast, cutoff)[sign > 0] if root else estimate
        return math.atan(sign * (limit - null_value))  # An open limit is infinite.

    lower, upper = 0.0, 2.0
    while compute_excess(upper) < 0:
        if upper >= _MAX_SIGNED_ROOT:
            return -sign * upper
        lower, upper = upper, 2 * upper
    return -sign * float(brentq(compute_excess, lower, upper, xtol=1e-6))
