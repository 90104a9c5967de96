"""Starting values of mixed models."""

from dataclasses import replace

import numpy as np
import pytest
from core.mixed_factories import fit_problem, simulate_problem
from numpy.testing import assert_allclose

from skpas._core.fitting import fit_and_detect_separation
from skpas._core.solvers.mixed_initialization import compute_starting_params


def compute_start(problem, structure):
    fixed_params = fit_and_detect_separation(problem)[0].params
    return compute_starting_params(replace(problem, layout=problem.layout.with_covariance(structure)), fixed_params)


@pytest.mark.parametrize("sd", [0.6, 1.0, 2.0])
@pytest.mark.parametrize("terms_name", ["intercept", "crossed", "slope"])
@pytest.mark.parametrize("family_name", ["binary", "cumulative"])
def test_starting_sds_are_close_to_the_estimates(family_name, terms_name, sd):
    problem, structure = simulate_problem(family_name, terms_name, n_participants=150, sd=sd, n_raters=20)
    fitted_problem, estimate = fit_problem(problem, structure)
    actual, expected = (
        np.linalg.norm(params[fitted_problem.layout.covariance])
        for params in (compute_start(problem, structure), estimate.params)
    )
    assert actual == pytest.approx(expected, rel=0.35)


def test_constant_offset_shifts_only_the_starting_thresholds():
    problem, structure = simulate_problem("cumulative", "slope", sd=2.0)
    shifted = replace(problem, arrays=replace(problem.arrays, offset=np.full(len(problem.arrays), 30.0)))
    expected = compute_start(problem, structure)
    expected[problem.layout.thresholds] -= 30
    assert_allclose(compute_start(shifted, structure), expected, atol=1e-6)
