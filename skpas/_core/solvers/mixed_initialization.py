"""Starting values of a mixed model, by the method of moments on the residuals of its fit without random effects."""

import math
from functools import partial

import numpy as np

from skpas._core.linalg import map_eigenvalues
from skpas._core.problem import EstimationProblem

_MIN_VARIANCE = 0.3**2  # An SD of 0 is a stationary point.
_MIN_STANDARD_ERRORS = 0.5
_MAX_TOTAL_VARIANCE = 6.0
_RESIDUAL_VARIANCE_LIMIT = 3.0
_ATTENUATION_COEFFICIENT = 0.346


@np.errstate(all="ignore")
def compute_starting_params(problem: EstimationProblem, fixed_params: np.ndarray) -> np.ndarray:
    """Return starting values, ``(n_parameters,)``, from the estimate `fixed_params` without random effects.

    Bounded residuals understate the variances: their total v tends to about 3 as the true total grows, so they are
    divided by ``1 - v / 3``. Conditional logistic coefficients are about ``sqrt(1 + 0.346 * total variance)`` times
    the marginal ones. A random intercept of several dimensions starts at an SD of 1.
    """
    layout, covariance = problem.layout, np.ones((1, 1))
    if problem.family.loading.shape[1] == 1:
        covariance = _estimate_residual_covariance(problem, fixed_params)
        total = covariance.trace()
        covariance /= max(1 - total / _RESIDUAL_VARIANCE_LIMIT, total / _MAX_TOTAL_VARIANCE)
    attenuation = math.sqrt(1 + _ATTENUATION_COEFFICIENT * covariance.trace())
    start = layout.join_params(
        attenuation * fixed_params, np.linalg.cholesky(covariance)[layout.structure.factor_indices]
    )
    if problem.has_intercept and (mean_offset := problem.mean_offset):
        start[layout.thresholds] += (attenuation - 1) * mean_offset
    return start


def _estimate_residual_covariance(problem: EstimationProblem, fixed_params: np.ndarray) -> np.ndarray:
    """Return the covariance of the standardized effects, ``(n_effects, n_effects)``, one block at a time.

    For group g's score U and information I in its effects, the mean diagonal entry i of I, and ``a = 1 / (1 + i)``, a
    block is ``sum a² (U U' - I) / sum (a i)²``. For an intercept that is one Fisher scoring step from a variance of 1.
    Its eigenvalues are raised to half their standard error, or to 1 if that is less, because a small study can have one
    local maximum at an SD of 0 and a higher one far from it.
    """
    family, structure, arrays = problem.family, problem.layout.structure, problem.arrays
    response = family.encode_response(arrays.y)
    eta = problem.layout.compute_linear_predictors(fixed_params, arrays.design, arrays.offset)
    scores, curvatures, _ = family.compute_shift_derivatives(family.gather_active_predictors(eta, response), response)
    effects = structure.standardize_effects(arrays.effect_designs, len(arrays))
    effect_scores = effects * (scores * arrays.weights)
    weighted_effects = effects * (curvatures.sum(axis=0) * arrays.weights)
    covariance = np.zeros((structure.n_effects, structure.n_effects))
    for block, term_index in zip(structure.covariance_blocks, structure.block_terms, strict=True):
        codes, size = arrays.group_codes[term_index], block.stop - block.start
        informations = np.bincount(codes, (weighted_effects[block] * effects[block]).sum(axis=0) / size)
        shrinkage = 1 / (1 + informations)
        group_scores = np.array([np.bincount(codes, row) for row in effect_scores[block]]) * shrinkage
        expected = (weighted_effects[block] * (shrinkage**2).take(codes)).dot(effects[block].T)
        precision = ((informations * shrinkage) ** 2).sum() + 1e-12
        estimate = (group_scores.dot(group_scores.T) - expected) / precision
        min_variance = min(max(_MIN_STANDARD_ERRORS * math.sqrt(2 / precision), _MIN_VARIANCE), 1)
        covariance[block, block] = map_eigenvalues(estimate, partial(np.maximum, min_variance))
    return covariance
