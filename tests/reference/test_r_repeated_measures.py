"""Random intercepts and cluster-robust standard errors match R, or direct numerical integration and differentiation."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import (
    assert_close,
    assert_summary_rows,
    compute_baseline_logit_probabilities,
    compute_cumulative_logit_probabilities,
    compute_hessian,
    compute_jacobian,
    encode_outcome,
    fit_with_weighting,
    get_summary_frame,
    get_summary_row,
    load_dataset,
    load_r_reference,
    make_normal_grid,
    parametrize_weighting,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS

TERMS = "group + age + time + volume"
FIXED_FORMULA, MIXED_FORMULA = f"pas ~ {TERMS}", f"pas ~ {TERMS} + (1 | id)"
R_EQUIVALENTS = {
    "glmer": (BinaryPAS, "unsafe"),
    "clmm": (OrdinalPAS, "categorical"),
    "glm": (BinaryPAS, "unsafe"),
    "clm": (OrdinalPAS, "categorical"),
    "multinomial": (MultinomialPAS, "categorical"),
}
FRAME = load_dataset("repeated")
DESIGN = model_matrix(TERMS, FRAME)
Z, SLOPE_NAMES = DESIGN.to_numpy(float), list(DESIGN.columns[1:])
MEMBERSHIP_MATRIX = pd.get_dummies(FRAME["id"]).to_numpy(float).T
N_GROUPS, ROW_INDICES = len(MEMBERSHIP_MATRIX), np.arange(len(FRAME))

parametrize_mixed_models = pytest.mark.parametrize("model_name", ["glmer", "clmm"])


def fit_model(model_name, formula, weighting="plain", **options):
    estimator, scheme = R_EQUIVALENTS[model_name]
    return fit_with_weighting(estimator(formula, scheme=scheme, **options), FRAME, weighting)


@parametrize_weighting
@parametrize_mixed_models
def test_random_intercept_fit_matches_r(model_name, weighting):
    model, expected = (
        fit_model(model_name, MIXED_FORMULA, weighting, small_sample=False),
        load_r_reference()["mixed"][weighting][model_name],
    )
    assert_summary_rows(model, expected["rows"], tolerance=1e-3)
    assert_close([model.sd_, model.log_likelihood_], [expected["sd"], expected["log_likelihood"]], 1e-3)
    assert np.isinf(get_summary_frame(model).drop(index="SD(id)", level="term")["df"]).all()


@parametrize_mixed_models
@pytest.mark.parametrize(("weighting", "small_sample"), [("plain", True), ("weighted", False)])
def test_random_intercept_sd_profile_interval_matches_r(model_name, weighting, small_sample):
    sd = get_summary_row(fit_model(model_name, MIXED_FORMULA, weighting, small_sample=small_sample), "SD(id)")
    expected = load_r_reference()["mixed"][weighting][model_name]
    assert_close(sd[["estimate", "conf_low", "conf_high"]], [expected["sd"], *expected["sd_interval"]], 1e-3)
    assert np.isnan(sd["odds_ratio"])


@parametrize_weighting
@parametrize_mixed_models
def test_mixed_model_anova_matches_r(model_name, weighting):
    actual = fit_model(model_name, MIXED_FORMULA, weighting, small_sample=False).anova().to_frame().set_index("term")
    expected = pd.DataFrame(load_r_reference()["mixed"][weighting][model_name]["time"]).set_index("term")
    assert_close(actual.loc[["time"], expected.columns], expected, 1e-3)


@parametrize_weighting
def test_mixed_model_proportional_odds_test_matches_clmm2(weighting):
    table = fit_model("clmm", MIXED_FORMULA, weighting, small_sample=False).check_proportional_odds().to_frame()
    actual = table.set_index(["test", "term"]).loc[("likelihood ratio", "time"), ["statistic", "df"]]
    assert_close(actual, [load_r_reference()["mixed"][weighting]["clmm"]["nominal_time"], 2], 1e-3)


@parametrize_weighting
@pytest.mark.parametrize("model_name", ["glm", "clm"])
def test_uncorrected_cluster_standard_errors_match_vcovcl(model_name, weighting):
    model = fit_model(model_name, FIXED_FORMULA, weighting, cluster="id", small_sample=False)
    assert_summary_rows(model, load_r_reference()["mixed"][weighting][model_name]["rows"], tolerance=1e-6)
    assert np.isinf(get_summary_frame(model)["df"]).all()


def get_parameter_keys(model_name):
    """Return the summary's row keys in the parameter order of `compute_probabilities`."""
    if model_name.startswith("clm"):
        return [(threshold, "Threshold") for threshold in ("A|B", "B|C", "C|D")] + [
            ("all", term) for term in SLOPE_NAMES
        ]
    logits = ["B vs A", "C vs A", "D vs A"] if model_name == "multinomial" else ["3-8 vs 1-2"]
    return [(logit, term) for logit in logits for term in DESIGN.columns]


def compute_probabilities(model_name, parameters, offset=0.0):
    if model_name.startswith("clm"):
        return compute_cumulative_logit_probabilities(parameters[:3] - (Z[:, 1:] @ parameters[3:])[:, None] - offset)
    return compute_baseline_logit_probabilities(Z @ parameters.reshape(-1, Z.shape[1]).T + offset)


def compute_jackknife_covariance(log_likelihoods, parameters):
    """CR3: (G - 1) / G times the sum of d d', where d = (H - H_g)⁺ U_g."""
    scores, information = compute_jacobian(log_likelihoods, parameters), -compute_hessian(log_likelihoods, parameters)
    steps = np.einsum("gab,gb->ga", np.linalg.pinv(information.sum(axis=0) - information), scores)
    return (N_GROUPS - 1) / N_GROUPS * steps.T @ steps


def assert_t_tests(table, df):
    statistic, half_width = table["estimate"] / table["std_error"], stats.t.ppf(0.975, df) * table["std_error"]
    assert list(table["df"]) == list(np.broadcast_to(df, len(table)))
    assert_close(table["p_value"], 2 * stats.t.sf(abs(statistic), df))
    assert_close(table["conf_low"], table["estimate"] - half_width)
    assert_close(table["conf_high"], table["estimate"] + half_width)


@pytest.mark.parametrize("model_name", ["glm", "clm", "multinomial"])
def test_small_sample_cluster_standard_errors_match_one_step_jackknife(model_name):
    table = get_summary_frame(fit_model(model_name, FIXED_FORMULA, cluster="id")).loc[get_parameter_keys(model_name)]
    y = encode_outcome(FRAME, R_EQUIVALENTS[model_name][1])
    covariance = compute_jackknife_covariance(
        lambda parameters: MEMBERSHIP_MATRIX @ np.log(compute_probabilities(model_name, parameters)[ROW_INDICES, y]),
        table["estimate"].to_numpy(),
    )
    assert_close(table["std_error"], np.sqrt(np.diag(covariance)))
    assert_t_tests(table, N_GROUPS - 1)


def compute_conditional_probabilities(model_name, parameters):
    """Return probabilities of shape (n_nodes, n_rows, n_categories). `parameters` ends with the SD."""
    return compute_probabilities(model_name, parameters[:-1], parameters[-1] * make_normal_grid()[0][:, None, None])


def compute_marginal_log_likelihoods(model_name, parameters):
    observed = compute_conditional_probabilities(model_name, parameters)[
        :, ROW_INDICES, encode_outcome(FRAME, R_EQUIVALENTS[model_name][1])
    ]
    return np.log(make_normal_grid()[1] @ np.exp(np.log(observed) @ MEMBERSHIP_MATRIX.T))


@parametrize_mixed_models
def test_mixed_model_cluster_standard_errors_match_jackknife(model_name):
    model = fit_model(model_name, MIXED_FORMULA, cluster="id")
    table = get_summary_frame(model).loc[get_parameter_keys(model_name)]
    covariance = compute_jackknife_covariance(
        lambda parameters: compute_marginal_log_likelihoods(model_name, parameters), np.r_[table["estimate"], model.sd_]
    )
    # A one-step jackknife is not invariant to parameterization by the SD or its logarithm.
    assert_allclose(table["std_error"], np.sqrt(np.diag(covariance))[:-1], rtol=0.04)
    assert_t_tests(table, N_GROUPS - 1)


@parametrize_mixed_models
def test_marginal_and_conditional_predictions_match_numerical_integration(model_name):
    model = fit_model(model_name, MIXED_FORMULA)
    conditional = compute_conditional_probabilities(
        model_name, np.r_[get_summary_frame(model).loc[get_parameter_keys(model_name), "estimate"], model.sd_]
    )
    prior = make_normal_grid()[1]
    posterior = prior[:, None] * np.exp(
        np.log(conditional[:, ROW_INDICES, encode_outcome(FRAME, R_EQUIVALENTS[model_name][1])]) @ MEMBERSHIP_MATRIX.T
    )
    posterior = posterior / posterior.sum(axis=0) @ MEMBERSHIP_MATRIX
    marginal_prediction = model.predict_category_proba(FRAME.drop(columns=["id", "pas"]))
    conditional_prediction = model.predict_category_proba(FRAME.drop(columns="pas"), history=FRAME)
    assert_close(marginal_prediction, np.einsum("q,qik->ik", prior, conditional), 1e-4)
    assert_close(conditional_prediction, np.einsum("qi,qik->ik", posterior, conditional), 1e-4)


@parametrize_mixed_models
def test_small_sample_factor_applies_only_to_between_participant_effects(model_name):
    W = Z - MEMBERSHIP_MATRIX.T @ (MEMBERSHIP_MATRIX @ Z / MEMBERSHIP_MATRIX.sum(axis=1, keepdims=True))
    n_between = int((linalg.eigvalsh(W.T @ W, Z.T @ Z) < 0.5).sum())
    within_inverse = np.linalg.pinv(W.T @ W, rcond=1e-10)
    estimable = np.isclose(np.diag(within_inverse @ W.T @ W), 1)
    is_within = (estimable & (np.diag(np.linalg.inv(Z.T @ Z)) >= 0.5 * np.diag(within_inverse)))[1:]
    assert (n_between, list(is_within)) == (3, [False, False, True, True])

    uncorrected, corrected = (
        get_summary_frame(fit_model(model_name, MIXED_FORMULA, small_sample=small_sample)).droplevel(0).loc[SLOPE_NAMES]
        for small_sample in (False, True)
    )
    assert_close(corrected["estimate"], uncorrected["estimate"])
    is_scaled = np.isclose(
        corrected["std_error"], uncorrected["std_error"] * np.sqrt(N_GROUPS / (N_GROUPS - n_between))
    )
    assert list(is_scaled) == list(~is_within)
    assert_t_tests(corrected, N_GROUPS - n_between)


def test_multinomial_random_intercept_matches_numerical_integration():
    model = MultinomialPAS("pas ~ volume + (1 | id)", scheme="three-level", small_sample=False).fit(FRAME)
    row_keys = [(logit, term) for logit in ("2-5 vs 1", "6-8 vs 1") for term in ("Intercept", "volume")]
    table = get_summary_frame(model).loc[row_keys]
    volumes, volume_index = np.unique(FRAME["volume"], return_inverse=True)
    counts = MEMBERSHIP_MATRIX @ np.eye(9)[3 * volume_index + encode_outcome(FRAME, "three-level")]
    nodes, weights = make_normal_grid(0.25)
    # Two logits that share their reference's intercept have correlation 1/2.
    node_grid = np.dstack(np.meshgrid(nodes, nodes)).reshape(-1, 1, 2) @ np.linalg.cholesky([[1, 0.5], [0.5, 1]]).T

    def compute_log_likelihood(parameters):
        category_probabilities = compute_baseline_logit_probabilities(
            parameters[[0, 2]] + volumes[:, None] * parameters[[1, 3]] + parameters[4] * node_grid
        )
        return np.log(
            np.outer(weights, weights).ravel() @ np.exp(np.log(category_probabilities).reshape(-1, 9) @ counts.T)
        ).sum()

    parameters = np.r_[table["estimate"], model.sd_]
    covariance = np.linalg.inv(-compute_hessian(compute_log_likelihood, parameters))
    assert_close(model.log_likelihood_, compute_log_likelihood(parameters), 1e-3)
    assert_close(covariance @ compute_jacobian(compute_log_likelihood, parameters), 0, 1e-3)
    assert_close(table["std_error"], np.sqrt(np.diag(covariance))[:4], 1e-3)
