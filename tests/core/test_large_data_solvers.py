"""Solver paths that only large problems reach agree with an unoptimized Newton solver.

The problem sizes select the path:

- secant updates, when the information matrix costs more than 3e6 multiplications and the design is wide;
- NumPy's Cholesky factorization with a recursive triangular inverse, above 60 parameters;
- a warm start from a subsample, from 12,000 distinct rows;
- Firth's penalty accumulated over several row batches, above 8,192 distinct rows.
"""

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    compute_baseline_logit_probabilities,
    compute_cumulative_logit_probabilities,
    compute_jacobian,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS

TOLERANCE = 1e-6
ESTIMATORS = {
    "binary": (BinaryPAS, "unsafe", [1, 3]),
    "multinomial": (MultinomialPAS, "three-level-unsafe", [1, 3, 8]),
    "ordinal": (OrdinalPAS, "three-level-unsafe", [1, 3, 8]),
}


def simulate_data(family, n_rows, n_features):
    """Return features, category codes and frequency weights. Continuous features keep every row distinct."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    latent = X @ rng.normal(size=n_features) / np.sqrt(n_features) + rng.logistic(size=n_rows)
    y = np.digitize(latent, [0.0] if family == "binary" else [-0.5, 1.0])
    return X, y, rng.integers(1, 4, n_rows)


def compute_probabilities(family, parameters, X):
    """Parameters are (thresholds, slopes) for the ordinal family, otherwise (intercept, slopes) for each logit."""
    if family == "ordinal":
        return compute_cumulative_logit_probabilities(parameters[:2] - (X @ parameters[2:])[:, None])
    coefficients = parameters.reshape(-1, 1 + X.shape[1])
    return compute_baseline_logit_probabilities(coefficients[:, 0] + X @ coefficients[:, 1:].T)


def solve_newton(family, X, y, weights, firth=False, alpha=0.0):
    """Return the estimates and their standard errors, by full Newton steps on the expected information.

    ``alpha`` penalizes every parameter except the first, so it is valid for the binary family only.
    """

    def compute_score_and_information(parameters):
        probabilities = compute_probabilities(family, parameters, X)
        jacobian = compute_jacobian(lambda values: compute_probabilities(family, values, X), parameters)
        weighted = jacobian * (weights[:, None] / probabilities)[..., None]
        return weighted[np.arange(len(y)), y].sum(axis=0), np.tensordot(weighted, jacobian, axes=([0, 1], [0, 1]))

    def compute_firth_penalty(parameters):
        return np.linalg.slogdet(compute_score_and_information(parameters)[1])[1] / 2

    n_features = X.shape[1]
    parameters = np.r_[-1.0, 1.0, np.zeros(n_features)] if family == "ordinal" else np.zeros(y.max() * (1 + n_features))
    ridge_matrix = np.diag(np.r_[0.0, np.full(len(parameters) - 1, alpha)])
    for _ in range(50):
        score, information = compute_score_and_information(parameters)
        if firth:
            score += [
                (compute_firth_penalty(parameters + offset) - compute_firth_penalty(parameters - offset)) / 2e-4
                for offset in 1e-4 * np.eye(len(parameters))
            ]
        step = np.linalg.solve(information + ridge_matrix, score - ridge_matrix @ parameters)
        parameters = parameters + step
        if np.abs(step).max() < 1e-9:
            return parameters, np.sqrt(np.diag(np.linalg.inv(information)))
    raise AssertionError("The reference solver did not converge in 50 iterations.")


def assert_matches_newton(family, X, y, weights, **options):
    estimator, scheme, scores = ESTIMATORS[family]
    frame = pd.DataFrame(X).add_prefix("x")
    model = estimator("pas ~ " + " + ".join(frame.columns), scheme=scheme, **options)
    model.fit(frame.assign(pas=np.take(scores, y)), sample_weight=weights)
    expected, standard_errors = solve_newton(family, X, y, weights, **options)
    probabilities = compute_probabilities(family, expected, X)

    if family == "ordinal":
        actual = np.r_[model.thresholds_, model.coef_]
    else:
        actual = np.column_stack([np.ravel(model.intercept_), np.atleast_2d(model.coef_)]).ravel()
    assert model.firth_ == options.get("firth", False)
    assert_close(actual, expected, TOLERANCE)
    assert_close(model.predict_proba(frame), probabilities, TOLERANCE)
    log_likelihood = weights @ np.log(probabilities[np.arange(len(y)), y])
    assert_close(model.log_likelihood_, log_likelihood, TOLERANCE)
    if not options:
        summary = model.summary().to_frame().sort_values("estimate")
        assert_close(summary["std_error"], standard_errors[np.argsort(expected)], TOLERANCE)


@pytest.mark.parametrize(
    ("family", "n_features", "options"),
    [("binary", 40, {}), ("binary", 40, {"alpha": 30.0}), ("multinomial", 24, {}), ("ordinal", 40, {})],
    ids=["binary", "ridge", "multinomial", "ordinal"],
)
def test_secant_updates_match_newton(family, n_features, options):
    assert_matches_newton(family, *simulate_data(family, 2000, n_features), **options)


@pytest.mark.parametrize(
    ("family", "n_rows", "n_features"),
    [("binary", 550, 60), ("binary", 1000, 130), ("multinomial", 700, 32), ("ordinal", 600, 62)],
)
def test_cholesky_above_60_parameters_matches_newton(family, n_rows, n_features):
    assert_matches_newton(family, *simulate_data(family, n_rows, n_features))


@pytest.mark.parametrize("family", ESTIMATORS)
def test_subsample_warm_start_matches_newton(family):
    assert_matches_newton(family, *simulate_data(family, 12_500, 3))


@pytest.mark.parametrize("family", ESTIMATORS)
def test_rank_deficient_subsample_falls_back_and_matches_newton(family):
    X, y, weights = simulate_data(family, 12_500, 3)
    X[::3, 0] = 0.0  # The subsample takes every third row.
    assert_matches_newton(family, X, y, weights)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_firth_penalty_over_several_row_batches_matches_newton(family):
    X, y, weights = simulate_data(family, 8500, 2)
    X[:, 0] = np.arange(len(X)) % 140 == 0  # A rare indicator, present in both batches, makes the penalty matter.
    assert_matches_newton(family, X, y, weights, firth=True)
