"""Constrained maxima agree with SciPy's optimizers and with closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from core.mixed_factories import fit_problem, simulate_problem
from core.problem_factories import FAMILIES, build_problem, make_params
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, brentq, minimize
from scipy.special import expit

from skpas._core.covariance_structure import NO_RANDOM_EFFECTS, RANDOM_INTERCEPT
from skpas._core.families import CumulativeFamily, MultinomialLogitFamily
from skpas._core.firth import FirthPenalty
from skpas._core.fitting import finalize_fit, fit_and_detect_separation, maximize_penalized_likelihood
from skpas._core.likelihood import ModelArrays
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.problem import EstimationProblem
from skpas._core.profile_likelihood import LikelihoodProfiler
from skpas._core.solvers.confidence_limit import solve_confidence_limit
from skpas._core.supremum import compute_likelihood_supremum


def build_table_problem(family, counts, n_specific):
    """Return the problem for a table of counts with one row for each value of a binary predictor."""
    x, y = np.nonzero(counts)
    arrays = ModelArrays(np.array([np.ones(len(x)), x]), y, np.array(counts, dtype=float)[x, y])
    return EstimationProblem(family, family.build_layout(2, n_specific), arrays, has_intercept=True)


def test_likelihood_ratio_of_a_threshold_that_must_displace_the_others_matches_scipy():
    problem = build_table_problem(CumulativeFamily(4), [[200, 3, 2, 4], [150, 4, 3, 9]], 1)
    _, estimate = finalize_fit(problem, fit_and_detect_separation(problem)[0], NO_RANDOM_EFFECTS)
    profiler, likelihood = LikelihoodProfiler(problem, estimate.params), problem.build_likelihood()

    def compute_loss(values):
        thresholds = np.exp(values[:2]).cumsum()
        return -likelihood(np.array([thresholds[1], thresholds[0], 0.0, values[2]]), False).value

    expected = 2 * (estimate.log_likelihood + minimize(compute_loss, [-2.0, -2.0, 0.0]).fun)
    assert_allclose(profiler.compute_likelihood_ratio(np.eye(4)[[2]]), expected, rtol=1e-6)
    assert profiler.compute_likelihood_ratio(np.empty((0, 4))) == 0


@pytest.mark.parametrize("family", [CumulativeFamily(3), MultinomialLogitFamily(3)], ids=["cumulative", "baseline"])
def test_supremum_with_an_empty_cell_equals_saturated_log_likelihood(family):
    counts = np.array([[10, 0, 5], [6, 4, 8]])
    problem = build_table_problem(family, counts, 2)
    expected = counts[counts > 0] @ np.log((counts / counts.sum(axis=1, keepdims=True))[counts > 0])
    assert_allclose(compute_likelihood_supremum(problem, problem.compute_null_params()), expected, atol=1e-4)


@pytest.mark.parametrize(("sd", "expected"), [(2.0, 0.0), (12.0, np.nan)])
def test_null_fit_above_the_estimate_gives_no_statistic_if_its_sd_diverged(sd, expected, monkeypatch):
    problem = build_table_problem(MultinomialLogitFamily(2), [[30, 9], [12, 8]], 2)
    codes = np.array([0, 1, 1, 0])
    problem = replace(problem, arrays=replace(problem.arrays, cluster_codes=codes, group_codes=(codes,)))
    solution = fit_and_detect_separation(problem)[0]
    problem, estimate = finalize_fit(problem, solution, RANDOM_INTERCEPT)
    profiler = LikelihoodProfiler(problem, estimate.params)
    null_fit = solution._replace(params=np.array([-1.0, 0.0, sd]), value=profiler.maximum + 0.4)
    monkeypatch.setattr(profiler, "_run_solver", lambda *arguments, **options: null_fit)
    assert_allclose(profiler.compute_likelihood_ratio(np.eye(3)[[1]]), expected)


def test_binary_firth_information_matches_finite_differences():
    problem = build_problem("binary", 0, 40, 1.0, firth=True)
    objective, params = problem.build_objective(), make_params(problem)
    expected = -approx_fprime(params, lambda values: objective(values, False).gradient)
    assert problem.bfgs_step_threshold == 0
    assert_allclose(objective(params, True).information, expected, atol=1e-5)


@pytest.mark.parametrize("n_rows", [40, 9000])
def test_binary_firth_penalty_with_an_offset_matches_its_definition(n_rows):
    problem = build_problem("binary", 0, n_rows, 1.0, firth=True)
    arrays, params = replace(problem.arrays, offset=np.linspace(-1, 1, n_rows)), make_params(problem)

    def compute_expected_value(values):
        risks = expit(values @ arrays.design + arrays.offset)
        return np.linalg.slogdet(arrays.design * (arrays.weights * risks * (1 - risks)) @ arrays.design.T)[1] / 2

    actual = FirthPenalty(problem.family, problem.layout, arrays)(params, True)
    assert_allclose(actual.value, compute_expected_value(params), rtol=1e-12)
    assert_allclose(actual.gradient, approx_fprime(params, compute_expected_value), atol=1e-5)


def test_separated_limits_match_scipy_and_take_few_evaluations():
    problem = replace(build_table_problem(MultinomialLogitFamily(2), [[30, 9], [12, 0]], 2), firth=True)
    solution = maximize_penalized_likelihood(problem)
    profiler, objective, evaluated_params = LikelihoodProfiler(problem, solution.params), problem.build_objective(), []

    def record_evaluation(params, with_information):
        evaluated_params.append(params)
        return objective(params, with_information)

    def compute_excess_ratio(slope):
        loss = minimize(lambda intercept: -objective(np.array([intercept[0], slope]), False).value, [-1.0]).fun
        return 2 * (solution.value + loss) - 3.84

    profiler.objective = record_evaluation
    expected = [brentq(compute_excess_ratio, solution.params[1], bound) for bound in (-12, 3)]
    assert_allclose(profiler.compute_confidence_limits(np.array([0.0, 1.0]), 3.84), expected, atol=1e-5)
    assert len(evaluated_params) <= 10


@pytest.mark.parametrize("family_name", FAMILIES)
@pytest.mark.parametrize("sd", [0.0, 1.5])
def test_direct_and_two_level_solutions_match_the_search_with_the_full_rule(family_name, sd):
    problem = build_problem(family_name, 0, 60, 1.0)
    group_codes = np.arange(60) % 10
    if sd:  # Groups of similar responses give a positive SD.
        group_codes = (problem.arrays.y + np.random.default_rng(0).normal(0, sd, 60)).argsort().argsort() // 6
    problem = replace(problem, arrays=replace(problem.arrays, group_codes=(group_codes,)))
    problem, estimate = finalize_fit(problem, fit_and_detect_separation(problem)[0], RANDOM_INTERCEPT)
    profiler, reference = LikelihoodProfiler(problem, estimate.params), LikelihoodProfiler(problem, estimate.params)
    reference.two_level_objectives, reference._solve_limit = None, lambda *_: None
    contrast = np.eye(len(estimate.params))[problem.layout.n_fixed - 1]
    actual, expected = (
        [*item.compute_confidence_limits(contrast, 3.84), item.compute_likelihood_ratio(contrast[None])]
        for item in (profiler, reference)
    )
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("is_feasible", [True, False], ids=["flat", "infeasible"])
def test_direct_method_reports_failure_if_there_is_no_limit(is_feasible):
    def evaluate_objective(params, with_information):
        return ObjectiveEvaluation(0.0, np.zeros(1), np.zeros((1, 1))) if is_feasible else INFEASIBLE

    assert solve_confidence_limit(evaluate_objective, np.zeros(1), np.ones(1), np.ones(1), -2.0, 0.0) is None


@pytest.mark.parametrize("family_name", FAMILIES)
def test_firth_penalty_is_unchanged_by_merging_identical_rows(family_name):
    problem = build_problem(family_name, 0, 30, 1.0)
    arrays, params = problem.arrays.select_rows(np.arange(75) % 30), make_params(problem)
    merged = FirthPenalty(problem.family, problem.layout, replace(arrays, cluster_codes=np.arange(75)))
    assert len(merged.batches[0][2]) < 75
    expected = FirthPenalty(problem.family, problem.layout, arrays)(params, True)
    for actual_part, expected_part in zip(merged(params, True), expected, strict=True):
        assert_allclose(actual_part, expected_part, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_small_sd_limit_solves_the_profile_equation(seed):
    problem, estimate = fit_problem(*simulate_problem("binary", "crossed", seed, n_participants=200, sd=0.15))
    profiler, index = LikelihoodProfiler(problem, estimate.params), problem.layout.sd_indices[0]
    likelihood, start = problem.build_likelihood(), np.delete(problem.layout.move_off_boundary(estimate.params), index)
    compute_null_space = profiler._compute_null_space
    profiler._compute_null_space = lambda contrasts: compute_null_space(contrasts) + 1e-17  # A rounding error.
    limits = profiler.compute_sd_limits(0.1)

    def compute_loss(values, sd):
        value, gradient, _ = likelihood(np.insert(values, index, sd), False)
        return 2 * (profiler.maximum - value), -2 * np.delete(gradient, index)

    lower_ratio, upper_ratio = (minimize(compute_loss, start, (limit,), jac=True).fun for limit in limits)
    assert lower_ratio == pytest.approx(0.1, abs=1e-3) if limits[0] else lower_ratio <= 0.1
    assert upper_ratio == pytest.approx(0.1, abs=1e-3)
