"""Derivatives of the objective function and separation detection, tested on arrays."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from core.problem_factories import FAMILIES, build_problem, make_params
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from support import raises_error

from skpas._core.families import CumulativeFamily, MultinomialLogitFamily
from skpas._core.fitting import extrapolate_divergent_fit, fit_and_detect_separation, maximize_penalized_likelihood
from skpas._core.likelihood import ModelArrays
from skpas._core.problem import EstimationProblem
from skpas._core.separation import find_separation
from skpas.exceptions import FitError


@pytest.mark.parametrize("family_name", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"alpha": 2.0}, {"firth": True}, {"n_nodes": 31}], ids=str)
def test_derivatives_match_finite_differences(family_name, options):
    problem = build_problem(family_name, 0, 40, 1.0, **options)
    objective, parameters = problem.build_objective(), make_params(problem)
    evaluation, steps = objective(parameters, True), 1e-5 * np.eye(len(parameters))
    perturbed_evaluations = [(objective(parameters + step, True), objective(parameters - step, True)) for step in steps]
    assert_allclose(
        [(forward.value - backward.value) / 2e-5 for forward, backward in perturbed_evaluations],
        evaluation.gradient,
        atol=1e-5,
    )
    if not problem.firth:  # The Hessian of Firth's penalty is an approximation.
        assert_allclose(
            [(backward.gradient - forward.gradient) / 2e-5 for forward, backward in perturbed_evaluations],
            evaluation.information,
            atol=1e-4,
        )


def find_separated_constraints(problem):
    """Solve one linear program: maximize sum(t) subject to constraint_matrix @ direction >= t and 0 <= t <= 1."""
    arrays = problem.arrays
    constraints = np.einsum(
        "nej,jnp->nep",
        problem.family.separation_constraints[arrays.y],
        problem.layout.compute_predictor_jacobian(arrays.design),
    )
    constraint_matrix = constraints.reshape(-1, problem.layout.n_fixed)
    costs, bounds = (
        np.r_[np.zeros(constraint_matrix.shape[1]), -np.ones(len(constraint_matrix))],
        [(None, None)] * constraint_matrix.shape[1],
    )
    result = linprog(
        costs,
        np.c_[-constraint_matrix, np.eye(len(constraint_matrix))],
        np.zeros(len(constraint_matrix)),
        bounds=bounds + [(0, 1)] * len(constraint_matrix),
    )
    return result.x[constraint_matrix.shape[1] :].reshape(constraints.shape[:2]) > 0.5


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(list(FAMILIES)), st.integers(0, 10**6), st.integers(14, 60), st.sampled_from([0.5, 2.0, 6.0]))
def test_separation_matches_reference_linear_program(family_name, seed, n_rows, effect_scale):
    problem = build_problem(family_name, seed, n_rows, effect_scale)
    expected, (solution, separation) = find_separated_constraints(problem), fit_and_detect_separation(problem)
    assert (separation is not None) == expected.any()
    assert (separation.separated_constraints == expected).all() if separation else solution.converged


@pytest.mark.parametrize("family_name", FAMILIES)
def test_constraint_generation_matches_reference_linear_program(family_name, monkeypatch):
    monkeypatch.setattr("skpas._core.separation._CONSTRAINT_BATCH_SIZE", 4)
    problem = build_problem(family_name, 1, 30, 20.0)
    separation = find_separation(problem.family, problem.layout, problem.arrays)
    assert (separation.separated_constraints == find_separated_constraints(problem)).all()


def test_linear_program_failure_raises_fit_error(monkeypatch):
    monkeypatch.setattr("scipy.optimize.milp", lambda *args, **kwargs: SimpleNamespace(x=None, message="time limit"))
    problem = build_problem("binary", 0, 30, 1.0)
    with raises_error(FitError, "separation_check_failed", "time limit"):
        find_separation(problem.family, problem.layout, problem.arrays)


def build_empty_cell_problem(family, n_rows):
    """Return a problem with a covariate, and a third of the rows in a cell whose every response is 0."""
    rng = np.random.default_rng(0)
    is_in_cell, covariate = np.arange(n_rows) % 3 == 0, rng.normal(size=n_rows)
    y = np.searchsorted(np.arange(family.n_logits), covariate / 2 + rng.logistic(size=n_rows)) * ~is_in_cell
    arrays = ModelArrays(np.array([np.ones(n_rows), is_in_cell, covariate]), y, np.ones(n_rows))
    return EstimationProblem(family, family.build_layout(3, 1), arrays, has_intercept=True)


@pytest.mark.parametrize("family", [MultinomialLogitFamily(2), CumulativeFamily(4)], ids=["binary", "cumulative"])
def test_extrapolated_start_reaches_the_same_firth_estimate_in_fewer_iterations(family):
    problem = build_empty_cell_problem(family, 6000)
    solution, separation = fit_and_detect_separation(problem)
    assert solution.n_iter < 8
    problem, start = replace(problem, firth=True), extrapolate_divergent_fit(solution, separation)
    actual, expected = maximize_penalized_likelihood(problem, start), maximize_penalized_likelihood(problem)
    np.testing.assert_allclose(actual.params, expected.params, atol=1e-5)
    assert actual.n_iter < expected.n_iter - 3
    np.testing.assert_array_equal(maximize_penalized_likelihood(problem, start * np.nan).params, expected.params)


def test_small_margin_separation_is_detected_together_with_an_empty_cell():
    problem = build_empty_cell_problem(MultinomialLogitFamily(2), 60)
    design, y = problem.arrays.design, problem.arrays.y
    design[2] *= design[1]
    design[2, y.argmax()] = 1e-4
    separation = fit_and_detect_separation(problem)[1]
    assert separation.find_infinite_contrasts(np.eye(3)).tolist() == [False, True, True]
