"""Fits with several random-effect terms: convergence, singular covariances, limits and predictions."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from core.mixed_factories import fit_problem, simulate_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from skpas._core.covariance_structure import (
    NO_RANDOM_EFFECTS,
    RANDOM_INTERCEPT,
    CovarianceStructure,
    build_covariance_structure,
)
from skpas._core.mixed.sparsity_pattern import SparsityPattern
from skpas._core.prediction import compute_population_probabilities, sum_probabilities
from skpas._core.profile_likelihood import LikelihoodProfiler
from skpas._core.solvers import laplace_solver
from skpas.exceptions import FitError, FormulaError


def summarize_fit(problem, estimate):
    return problem.layout.structure.summarize_parameters(estimate.params[problem.layout.covariance])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.sampled_from(["binary", "cumulative", "adjacent"]),
    st.sampled_from(["slope", "two_slopes", "uncorrelated", "twice_rated"]),
    st.integers(0, 10_000),
    st.booleans(),
)
def test_fit_is_a_maximum_with_positive_definite_information(family_name, terms_name, seed, firth):
    problem, estimate = fit_problem(*simulate_problem(family_name, terms_name, seed, sd=0.6, firth=firth))
    value, gradient, information = problem.add_penalties(problem.build_likelihood())(estimate.params, True)
    assert estimate.converged
    assert value == pytest.approx(estimate.objective_value, abs=1e-4)
    assert np.linalg.eigvalsh(information)[0] > 0
    assert gradient @ np.linalg.solve(information, gradient) < 1e-4
    assert (estimate.params[problem.layout.sd_indices] >= 0).all()


def test_singular_fits_have_exact_zeros():
    fits = [fit_problem(*simulate_problem("binary", "slope", seed, sd=0.3)) for seed in range(12)]
    correlations = np.array([summarize_fit(*fit)[2].estimate for fit in fits])
    is_singular = [problem.layout.structure.is_singular(fit.params[problem.layout.covariance]) for problem, fit in fits]
    assert all(fit.converged for _, fit in fits)
    assert np.isnan(correlations).any()
    assert (np.abs(correlations) > 1 - 1e-12).any()
    assert is_singular == [summarize_fit(*fit)[2].is_on_boundary for fit in fits]


@pytest.mark.parametrize("terms_name", ["crossed", "slope", "all"])
def test_solver_leaves_the_saddle_point_at_zero_sds(terms_name):
    problem, structure = simulate_problem("cumulative", terms_name, 3, sd=1.5)
    fixed_params = fit_problem(problem, NO_RANDOM_EFFECTS)[1].params
    problem, estimate = fit_problem(problem, structure)
    solution = laplace_solver.maximize_laplace_likelihood(problem, problem.layout.join_params(fixed_params, 0.0))
    assert solution.value == pytest.approx(estimate.objective_value, abs=1e-4)


def test_newton_fallback_reaches_the_same_maximum(monkeypatch):
    expected = fit_problem(*simulate_problem("cumulative", "slope"))[1]
    monkeypatch.setattr(laplace_solver, "_MAX_BFGS_ITER", 2)
    actual = fit_problem(*simulate_problem("cumulative", "slope"))[1]
    assert actual.converged
    assert_allclose(actual.params, expected.params, atol=1e-3)
    assert not fit_problem(*simulate_problem("cumulative", "slope", max_iter=2))[1].converged


def test_fit_is_equivariant_to_the_origin_and_unit_of_a_slope():
    problem, structure = simulate_problem("cumulative", "slope", sd=1.5)
    transform = np.array([[1, 0], [2e5, 100]])
    arrays = replace(problem.arrays, effect_designs=(transform @ problem.arrays.effect_designs[0],))
    fits = [
        fit_problem(problem, structure),
        fit_problem(replace(problem, arrays=arrays), build_covariance_structure(arrays, [True])),
    ]
    expected, actual = (p.layout.structure.compute_covariances(fit.params[p.layout.covariance])[0] for p, fit in fits)
    assert_allclose(transform.T @ actual @ transform, expected, rtol=1e-5)


def test_summary_gradients_match_finite_differences():
    problem, _ = simulate_problem("binary", "all")
    structure = build_covariance_structure(problem.arrays, [False, True, True, True, True, True])
    theta = np.random.default_rng(0).uniform(0.2, 1, structure.n_parameters)
    summaries = structure.summarize_parameters(theta)
    expected = approx_fprime(
        theta, lambda x: np.array([summary.estimate for summary in structure.summarize_parameters(x)])
    )
    assert_allclose([summary.gradient for summary in summaries], expected, atol=1e-6)
    assert [summary.sd_index for summary in summaries] == [0, 1, None, None, None, 4, 5, 6, 7]
    for summary in summaries[:2] + summaries[5:]:
        assert summary.estimate == pytest.approx(summary.scale * theta[structure.diagonal_indices[summary.sd_index]])


@pytest.mark.parametrize(("terms_name", "sd"), [("slope", 0.3), ("twice_rated", 1.0)])
def test_profile_limits_solve_the_likelihood_ratio_equation(terms_name, sd):
    problem, estimate = fit_problem(*simulate_problem("binary", terms_name, 1, sd=sd))
    contrast, likelihood = np.eye(len(estimate.params))[1], problem.build_likelihood()
    for limit in LikelihoodProfiler(problem, estimate.params).compute_confidence_limits(contrast, 3.84):

        def compute_loss(free_params, limit=limit):
            value, gradient, _ = likelihood(np.insert(free_params, 1, limit), False)
            return -value, -np.delete(gradient, 1)

        solution = minimize(compute_loss, np.delete(problem.layout.move_off_boundary(estimate.params), 1), jac=True)
        assert 2 * (estimate.log_likelihood + solution.fun) == pytest.approx(3.84, abs=5e-3)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("family_name", ["binary", "partial", "adjacent"])
@pytest.mark.parametrize("model", ["fixed", "quadrature", "laplace"])
def test_offset_in_the_span_of_the_design_shifts_the_coefficients(model, family_name, firth):
    problem, structure = simulate_problem(family_name, "slope" if model == "laplace" else "intercept", firth=firth)
    problem, structure = replace(problem, integration="auto"), NO_RANDOM_EFFECTS if model == "fixed" else structure
    coefficients = np.array([-20, 1, 0.5, 0.1])
    arrays = replace(problem.arrays, offset=coefficients @ problem.arrays.design)
    expected, (problem, actual) = (
        fit_problem(problem, structure)[1],
        fit_problem(replace(problem, arrays=arrays), structure),
    )
    shift = problem.layout.join_params(np.broadcast_to(coefficients, problem.layout.index.shape))
    assert_allclose(actual.params + shift, expected.params, atol=5e-4)
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-3)


def test_population_probabilities_match_simulated_random_effects():
    problem, structure = simulate_problem("cumulative", "all")
    family, layout, arrays = (
        problem.family,
        problem.layout.with_covariance(structure),
        problem.arrays.take_rows(np.arange(6)),
    )
    rng = np.random.default_rng(0)
    params = layout.join_params(problem.compute_null_params(), rng.uniform(-1, 1, structure.n_parameters))
    shifts = sum(
        rng.multivariate_normal(np.zeros(len(covariance)), covariance, 50_000) @ design
        for covariance, design in zip(
            structure.compute_covariances(params[layout.covariance]), arrays.effect_designs, strict=True
        )
    )
    offset = rng.normal(size=6)
    eta = layout.compute_linear_predictors(params, arrays.design, offset)
    actual = compute_population_probabilities(family, eta, layout.compute_row_sds(params, arrays.effect_designs))
    assert_allclose(actual, family.compute_probabilities(eta[:, None] + shifts).mean(axis=1), atol=6e-3)

    def compute_total(values):
        return sum_probabilities(
            family, layout, values, arrays.design, arrays.weights[None], arrays.effect_designs, offset
        )

    assert_allclose(compute_total(params)[0], actual.sum(axis=1))
    assert_allclose(compute_total(params)[1], approx_fprime(params, lambda values: compute_total(values)[0]), atol=1e-4)


def test_dependent_effects_are_refused():
    arrays = simulate_problem("binary", "crossed")[0].arrays
    arrays = replace(arrays, effect_designs=(arrays.design[:1], arrays.design[[0, 0]]))
    with pytest.raises(FitError) as error:
        build_covariance_structure(arrays, [True, True])
    assert (error.value.code, error.value.fields["term_index"]) == ("unidentified_random_term", 1)


def test_spurious_maximum_for_twice_rated_swallows_is_refused():
    """The simulated SD is 4, and Laplace's approximation has its maximum between 7 and 10."""
    with pytest.raises(FitError) as error:
        fit_problem(*simulate_problem("binary", "twice_rated", 34, sd=4))
    assert (error.value.code, error.value.fields["term_index"]) == ("unbounded_random_effect_sd", 1)


def test_scores_that_a_grouping_determines_are_refused():
    problem, structure = simulate_problem("cumulative", "twice_rated")
    y = problem.arrays.y[::2].repeat(2)
    with pytest.raises(FitError) as error:
        fit_problem(replace(problem, arrays=replace(problem.arrays, y=y)), structure)
    assert (error.value.code, error.value.fields["term_index"]) == ("unbounded_random_effect_sd", 1)


@pytest.mark.parametrize(
    ("group_counts", "limit"), [([3] * 17, 16), ([2999, 3000], 2000), ([30_000, 1999], 50_000_000)]
)
def test_size_limits_raise_before_allocating(group_counts, limit):
    codes = [np.arange(60_000) % count for count in group_counts]
    tracemalloc.start()
    with pytest.raises(FormulaError) as error:
        SparsityPattern(CovarianceStructure(RANDOM_INTERCEPT.terms * len(codes)), codes)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (error.value.code, error.value.fields["limit"]) == ("too_many_random_effects", limit)
    assert peak_bytes < 5e6


def test_storage_is_linear_in_participants_with_nested_swallows_and_crossed_raters():
    patterns = []
    for n_participants in (100, 1000):
        problem, structure = simulate_problem("binary", "twice_rated", n_participants=n_participants, n_raters=20)
        patterns.append(SparsityPattern(structure, problem.arrays.group_codes))
    assert [pattern.n_dense for pattern in patterns] == [20, 20]
    assert patterns[1].n_entries <= 10 * patterns[0].n_entries
