"""Type II tests of terms, and the test of all terms against the null model."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from skpas._core.aliasing import project_onto_design
from skpas._core.fitting import finalize_fit, fit_and_detect_separation
from skpas._core.likelihood import ModelArrays
from skpas._model.pooled import is_pooled
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import FitError
from skpas.inference.hypotheses import Hypothesis, HypothesisTestResult, RestrictedModelFitter, compute_joint_test
from skpas.inference.pooled_tests import compute_pooled_test


def compute_term_tests(result: FitResult, term_indices: Collection[int] = ()) -> dict[int, HypothesisTestResult]:
    """Test each of `term_indices`, by default every term, after all terms except the interactions that contain it."""
    result.check_supports_inference("anova()")
    fitters = [RestrictedModelFitter(submodel) for submodel in result.submodels]
    term_factors = {index: set(term) for index, term in enumerate(result.encoder.terms) if term}
    tests = {}
    for index in term_indices or term_factors:
        interactions = {other for other in term_factors if term_factors[index] < term_factors[other]}
        hypotheses = []
        for fitter in fitters:
            constraints = _build_term_constraints(fitter, interactions | {index})
            hypotheses.append(Hypothesis(fitter, constraints, _build_term_constraints(fitter, interactions)))
        tests[index] = compute_pooled_test(hypotheses) if is_pooled(result) else compute_joint_test(hypotheses)
    return tests


def _build_term_constraints(fitter: RestrictedModelFitter, dropped_terms: Collection[int]) -> np.ndarray:
    """Return the constraints under which the submodel equals that of the formula without `dropped_terms`."""
    submodel, encoder = fitter.submodel, fitter.submodel.encoder
    if not dropped_terms:
        return np.empty((0, len(submodel.params)))
    term_indices, is_shared = encoder.columns.term_indices, submodel.shared_column_mask
    if encoder.is_hierarchical:
        is_retained = np.array([index not in dropped_terms for index in term_indices])
        return fitter.build_constraints(
            submodel.basis.build_column_combinations()[is_retained], ~is_shared[is_retained]
        )
    # A term's columns also span the marginal terms that the formula omits, so the remaining terms must be recoded.
    retained_terms = [factors for index, factors in enumerate(encoder.terms) if factors and index not in dropped_terms]
    reduced_encoder, arrays = encoder.with_terms(((), *retained_terms)), submodel.problem.arrays
    matrix, _ = reduced_encoder.build_matrix(submodel.training_data.values, len(arrays))
    span, is_spanned = project_onto_design(matrix, arrays.design, arrays.weights)
    shared_terms = {encoder.terms[index] for index in np.compress(is_shared, term_indices)}
    is_specific = [reduced_encoder.terms[index] not in shared_terms for index in reduced_encoder.columns.term_indices]
    return fitter.build_constraints(span[is_spanned], np.array(is_specific)[is_spanned])


def compute_null_model_test(result: FitResult) -> tuple[HypothesisTestResult, float]:
    """Return the joint test of all predictors, and the log-likelihood of the model without predictors."""
    null_log_likelihoods = list(map(_compute_null_log_likelihood, result.submodels))
    if not result.specification.supports_inference:
        return HypothesisTestResult(math.nan, 0), sum(null_log_likelihoods)
    hypotheses = []
    for submodel, null_log_likelihood in zip(result.submodels, null_log_likelihoods, strict=True):
        encoder, fitter, likelihood_ratio = submodel.encoder, RestrictedModelFitter(submodel), None
        if encoder.has_intercept and not submodel.firth and math.isfinite(null_log_likelihood):
            likelihood_ratio = max(2 * (submodel.log_likelihood - null_log_likelihood), 0.0)
        if encoder.has_intercept:  # It is the first fitted column, so the null model sets all other coefficients to 0.
            constraints = np.eye(len(submodel.params))[sorted(set(submodel.layout.coefficients.flat))]
        else:
            constraints = _build_term_constraints(fitter, range(len(encoder.terms)))
        hypotheses.append(Hypothesis(fitter, constraints, likelihood_ratio=likelihood_ratio))
    return compute_joint_test(hypotheses), sum(null_log_likelihoods)


def _compute_null_log_likelihood(submodel: SubmodelResult) -> float:
    """Maximize the likelihood with only intercepts, offsets and random terms. Return NaN if the fit fails."""
    specification = submodel.specification
    if not (specification.has_random_effects or specification.offsets):
        return float(submodel.counts @ np.log(submodel.counts / submodel.counts.sum()))
    arrays, n_categories = submodel.problem.arrays, submodel.family.n_categories
    if specification.has_single_intercept and not specification.offsets:
        counts = np.bincount(arrays.group_codes[0] * n_categories + arrays.y, arrays.weights)
        cluster_codes, y = np.divmod(counts.nonzero()[0], n_categories)
        null_arrays = ModelArrays(np.ones((1, len(y))), y, counts[counts > 0], cluster_codes, (cluster_codes,))
    else:
        null_arrays = replace(arrays, design=np.ones((1, len(arrays))))
    problem = replace(submodel.problem.drop_random_effects(), layout=submodel.family.build_layout(1, 1))
    problem = replace(problem, arrays=null_arrays, has_intercept=True, alpha=0.0, firth=False)
    try:
        return finalize_fit(problem, fit_and_detect_separation(problem)[0], submodel.layout.structure)[1].log_likelihood
    except FitError:
        return math.nan
