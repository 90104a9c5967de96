"""The elastic net, compared with scikit-learn and with its optimality conditions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas._core.solvers.proximal_newton import solve_l1_quadratic
from skpas.exceptions import FormulaError, SkpasError
from tests.support import raises_error


def simulate_predictors(n_rows, n_columns, scores=(1, 3, 8), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + 0.5 * rng.normal(size=(n_rows, 1))
    latent = X[:, :3] @ [1, -0.7, 0.4] + rng.logistic(size=n_rows)
    y = np.take(scores, np.digitize(latent, np.quantile(latent, np.linspace(0.5, 0.85, len(scores) - 1))))
    return pd.DataFrame(X).add_prefix("x"), y


def fit_sklearn(X, y, alpha, l1_ratio, sample_weight=None):
    """scikit-learn 1.8 deprecates `penalty`, which earlier versions require."""
    model = LogisticRegression(C=1 / alpha, l1_ratio=l1_ratio, solver="saga", tol=1e-10, max_iter=50_000)
    if model.get_params().get("penalty") == "l2":
        model.set_params(penalty="elasticnet")
    return model.fit(X, y, sample_weight=sample_weight)


def assert_optimal(gradient, slopes, l1_weights):
    """The gradient of the smooth part is a subgradient of the L1 term."""
    residual = np.where(slopes == 0, (np.abs(gradient) - l1_weights).clip(0), gradient - l1_weights * np.sign(slopes))
    assert_allclose(residual, 0, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.3, 1.0])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(150, 8), (40, 60)])
def test_binary_fit_matches_sklearn_with_identical_zeros(n_rows, n_columns, l1_ratio):
    X, y = simulate_predictors(n_rows, n_columns, (1, 8))
    weights = 1 + np.arange(n_rows) % 3
    actual = BinaryPAS(alpha=12, l1_ratio=l1_ratio).fit(X, y, sample_weight=weights)
    expected = fit_sklearn(X, y, 12, l1_ratio, weights)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-5)
    assert_allclose(actual.intercept_, expected.intercept_, atol=1e-5)
    assert ((actual.coef_ == 0) == (expected.coef_ == 0)).all()
    assert (actual.coef_ == 0).any()


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("scores", [(1, 3, 8), (1, 3, 5, 8)])
@pytest.mark.parametrize("reference", [None, 3])
def test_multinomial_fit_matches_sklearn_for_any_reference(reference, scores, l1_ratio):
    X, y = simulate_predictors(150, 8, scores)
    actual = MultinomialPAS(alpha=9, l1_ratio=l1_ratio, reference=reference).fit(X, y)
    expected = fit_sklearn(X, y, 9, l1_ratio)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-5)
    assert ((actual.coef_ == 0).all(axis=0) == (expected.coef_ == 0).all(axis=0)).all()


def compute_ordinal_log_likelihood(thresholds, slopes, X, y, logits):
    eta = X @ np.atleast_2d(slopes).T - thresholds
    if logits == "cumulative":
        probabilities = np.diff(1 / (1 + np.exp(eta)), prepend=0, append=1)
    else:
        odds = np.exp(np.c_[np.zeros(len(X)), eta.cumsum(axis=1)])
        probabilities = odds / odds.sum(axis=1, keepdims=True)
    return np.log(probabilities[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]).sum()


@pytest.mark.parametrize("l1_ratio", [0.4, 1.0])
@pytest.mark.parametrize(
    ("n_rows", "logits", "nonproportional"),
    [(200, "cumulative", None), (200, "adjacent", None), (200, "adjacent", True), (13_000, "cumulative", None)],
)
def test_ordinal_fit_satisfies_optimality_conditions(n_rows, logits, nonproportional, l1_ratio):
    (X, y), alpha = simulate_predictors(n_rows, 7), n_rows / 15
    options = {"logits": logits, "nonproportional": nonproportional, "tol": 1e-11}
    model = OrdinalPAS(alpha=alpha, l1_ratio=l1_ratio, **options).fit(X, y)
    slopes, params = model.coef_.ravel(), np.r_[model.thresholds_, model.coef_.ravel()]
    gradient = 1e20 * np.imag(
        [
            compute_ordinal_log_likelihood(point[:2], point[2:].reshape(model.coef_.shape), X.to_numpy(), y, logits)
            for point in params + 1e-20j * np.eye(len(params))
        ]
    )
    assert_allclose(gradient[:2], 0, atol=1e-5)
    assert_optimal(gradient[2:] - alpha * (1 - l1_ratio) * slopes, slopes, alpha * l1_ratio)
    assert 0 < np.count_nonzero(slopes) < len(slopes)


def test_sequential_stages_match_sklearn_on_their_rows():
    X, y = simulate_predictors(300, 5)
    model = SequentialPAS(stages=("1-2|3-8", "3-5|6-8"), alpha=4, l1_ratio=1.0).fit(X, y)
    expected = [fit_sklearn(X, y >= 3, 4, 1.0), fit_sklearn(X[y >= 3], y[y >= 3] >= 6, 4, 1.0)]
    assert_allclose(model.coef_, np.vstack([stage.coef_ for stage in expected]), atol=1e-5)


def test_strong_lasso_predicts_base_rates():
    X, y = simulate_predictors(100, 4)
    model = OrdinalPAS(alpha=1e4, l1_ratio=1.0).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], [0.5, 0.35, 0.15], atol=1e-8)


def test_lasso_is_finite_for_separated_and_aliased_columns():
    X = pd.DataFrame({"residue": np.arange(20.0), "copy": np.arange(20.0)})
    y = np.where(X["residue"] < 10, 1, 8)
    actual, expected = BinaryPAS(alpha=2, l1_ratio=1.0).fit(X, y), fit_sklearn(X[["residue"]] - 9.5, y, 2, 1.0)
    assert actual.coef_.sum() == pytest.approx(expected.coef_.item(), abs=1e-5)


def test_random_term_is_refused():
    X, y = simulate_predictors(60, 3)
    with raises_error(FormulaError, "l1_with_random_effects", "l1_ratio"):
        OrdinalPAS("~ x0 + (1 | id)", alpha=1, l1_ratio=0.5).fit(X.assign(id=np.arange(60) % 10), y)


@pytest.mark.parametrize("l1_ratio", [-0.1, 1.5, "lasso"])
def test_invalid_l1_ratio_raises(l1_ratio):
    with raises_error(SkpasError, "invalid_parameter", "l1_ratio"):
        OrdinalPAS(alpha=1, l1_ratio=l1_ratio).fit(*simulate_predictors(30, 3))


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 25), st.floats(0.01, 3))
def test_quadratic_subproblem_satisfies_optimality_conditions(seed, size, weight):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size + 1, size)) + 2 * rng.normal(size=(size + 1, 1))
    hessian, gradient = root.T @ root + 0.01 * np.eye(size), 2 * rng.normal(size=size)
    center, l1_weights = rng.normal(size=size) * (rng.random(size) < 0.5), weight * (rng.random(size) < 0.8)
    solution = solve_l1_quadratic(hessian, gradient, center, l1_weights)
    assert_optimal(gradient - hessian @ (solution - center), solution, l1_weights)
