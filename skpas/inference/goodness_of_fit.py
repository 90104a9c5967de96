"""Tests of observed against expected counts: by covariate pattern if those are large, and otherwise by risk group."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from skpas._core.aliasing import compute_gram_matrix, find_independent_columns
from skpas._core.sandwich import compute_null_design_effect
from skpas._core.supremum import compute_likelihood_supremum
from skpas._design.encoded_data import factorize_rows
from skpas._model.prediction import compute_probabilities
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.inference.hypotheses import HypothesisTestResult, build_chi2_or_f_test
from skpas.inference.residual_design_effect import compute_pearson_design_effect

FitTestKind = Literal["deviance", "pearson", "lipsitz", "hosmer_lemeshow"]

MAX_GROUP_COUNT = 10


class GoodnessOfFitResult(NamedTuple):
    """The applicable tests. `group_count` is the number of covariate patterns, or the maximum number of risk groups."""

    tests: dict[FitTestKind, HypothesisTestResult]
    group_count: int
    residual_df: int
    is_saturated: bool = False


@np.errstate(all="ignore")
def compute_goodness_of_fit(result: FitResult) -> GoodnessOfFitResult:
    """Select and compute the tests that the expected counts support."""
    data, submodel = result.training_data, result.submodels[0]
    pattern_codes = np.unique(factorize_rows(submodel.problem.arrays.design, len(data))[0], return_inverse=True)[1]
    factors = result.encoder.evaluate_factors(data.values, len(data))
    expected = _sum_by_group(
        compute_probabilities(result, data.values, factors, len(data)) * data.weights, pattern_codes
    )
    n_patterns, n_categories = expected.shape
    observed = np.bincount(pattern_codes * n_categories + data.y, data.weights, expected.size).reshape(expected.shape)
    layouts = [submodel.layout for submodel in result.submodels]
    df = n_patterns * (n_categories - 1) - sum(layout.n_fixed for layout in layouts)
    if df <= 0 or all(layout.n_fixed == layout.n_logits * n_patterns for layout in layouts):
        undefined = HypothesisTestResult(math.nan, 0)
        return GoodnessOfFitResult({"deviance": undefined, "pearson": undefined}, n_patterns, df, is_saturated=True)
    if expected.min() >= 1 and expected.mean() >= 5:
        is_sparse = (expected < 5).mean() > 0.2  # Cochran's rule, which the deviance needs and Pearson's test does not.
        deviance = math.nan if is_sparse else max(2 * float(xlogy(observed, observed / expected).sum()), 0.0)
        tests: dict[FitTestKind, HypothesisTestResult] = {
            "deviance": HypothesisTestResult(deviance, df),
            "pearson": _compute_pearson_test(observed, expected, df),
        }
        return GoodnessOfFitResult(_correct_for_participants(result, tests, pattern_codes), n_patterns, df)
    severity = (expected @ np.arange(n_categories) / expected.sum(axis=1)).round(12)
    if result.specification.is_ordinal and n_categories > 2:
        n_groups = int(np.clip(data.weights.sum() // (5 * n_categories), 2, MAX_GROUP_COUNT))
        risk_groups = _assign_risk_groups(severity, observed.sum(axis=1), n_groups)[pattern_codes]
        return GoodnessOfFitResult({"lipsitz": _compute_lipsitz_test(submodel, risk_groups)}, n_groups, df)
    test, risk_groups = _compute_hosmer_lemeshow_test(observed, expected, severity, df)
    tests = _correct_for_participants(result, {"hosmer_lemeshow": test}, risk_groups[pattern_codes])
    return GoodnessOfFitResult(tests, MAX_GROUP_COUNT, df)


def _correct_for_participants(
    result: FitResult, tests: dict[FitTestKind, HypothesisTestResult], group_codes: np.ndarray
) -> dict[FitTestKind, HypothesisTestResult]:
    """Divide the tests of one table, of `group_codes` by category, by their design effect."""
    df = next(iter(tests.values())).df
    if not (result.specification.participant_name and df > 0):
        return tests
    design_effect = compute_pearson_design_effect(result, group_codes, df)
    df_residual = result.submodels[0].covariance_estimate.df
    return {kind: build_chi2_or_f_test(test.statistic / design_effect, df, df_residual) for kind, test in tests.items()}


def _sum_by_group(counts: np.ndarray, group_codes: np.ndarray) -> np.ndarray:
    """Reduce ``(categories, rows)`` to ``(groups, categories)``."""
    return np.array([np.bincount(group_codes, category_counts) for category_counts in counts]).T


def _compute_pearson_test(observed: np.ndarray, expected: np.ndarray, df: int) -> HypothesisTestResult:
    return HypothesisTestResult(float(((observed - expected) ** 2 / expected).sum()), df)


def _assign_risk_groups(severity: np.ndarray, weights: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the codes of up to `n_groups` weighted quantile bins of `severity`. Tied values share a bin."""
    ranks = np.unique(severity, return_inverse=True)[1]
    totals = np.bincount(ranks, weights)
    bins = (n_groups * (totals.cumsum() - totals / 2) / totals.sum()).astype(np.intp)
    return np.unique(bins, return_inverse=True)[1][ranks]


def _compute_hosmer_lemeshow_test(
    observed: np.ndarray, expected: np.ndarray, severity: np.ndarray, max_df: int
) -> tuple[HypothesisTestResult, np.ndarray]:
    """Return Pearson's test of g groups and K categories on (g - 2)(K - 1) df, at most `max_df`, and the groups."""
    for n_groups in range(MAX_GROUP_COUNT, 2, -1):
        risk_groups = _assign_risk_groups(severity, observed.sum(axis=1), n_groups)
        group_expected = _sum_by_group(expected.T, risk_groups)
        if group_expected.min() >= 1 and len(group_expected) > 2:
            df = min((len(group_expected) - 2) * (expected.shape[1] - 1), max_df)
            return _compute_pearson_test(_sum_by_group(observed.T, risk_groups), group_expected, df), risk_groups
    return HypothesisTestResult(math.nan, math.nan), risk_groups


def _compute_lipsitz_test(submodel: SubmodelResult, risk_groups: np.ndarray) -> HypothesisTestResult:
    """Return the likelihood-ratio test of adding indicators of `risk_groups` to the design, with shared slopes."""
    problem, layout = submodel.problem, submodel.layout
    design = np.vstack([problem.arrays.design, risk_groups == np.arange(risk_groups.max())[:, None]])
    design = design[find_independent_columns(compute_gram_matrix(design, problem.arrays.weights))]
    if (df := len(design) - layout.n_columns) <= 0:
        return HypothesisTestResult(math.nan, 0)
    full_layout = submodel.family.build_layout(len(design), layout.n_category_specific_columns, layout.structure)
    full_problem = replace(problem, layout=full_layout, arrays=replace(problem.arrays, design=design))
    params = layout.move_off_boundary(submodel.params)
    full_params = full_layout.join_params(np.pad(params[layout.fixed], (0, df)), params[layout.covariance])
    increase = compute_likelihood_supremum(full_problem, full_params) - compute_likelihood_supremum(problem, params)
    # Bartlett's factor for a linear model. Without it, the test is anti-conservative for groups of twenty rows.
    factor = 1 - (layout.n_fixed + df / 2 + 1) / problem.arrays.weights.sum()
    statistic = float(np.maximum(2 * increase * factor, 0)) if factor > 0 else math.nan
    if not (submodel.specification.is_clustered or submodel.specification.scales_assumption_tests):
        return HypothesisTestResult(statistic, df)
    contrasts = np.eye(full_layout.n_parameters)[layout.n_fixed : full_layout.n_fixed]
    design_effect = max(compute_null_design_effect(full_problem, full_params, contrasts), 1.0)
    return build_chi2_or_f_test(statistic / design_effect, df, submodel.covariance_estimate.df)
