"""ANOVA, contrasts, margins and model diagnostics match R or a direct implementation of the formula."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from scipy import stats
from statsmodels.discrete.discrete_model import Logit
from support import (
    assert_close,
    compute_cumulative_logit_probabilities,
    compute_jacobian,
    encode_outcome,
    fit_with_weighting,
    get_summary_frame,
    join_notes,
    load_dataset,
    load_r_reference,
    parametrize_weighting,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, compare_models

FULL_FORMULA = "pas ~ group * consistency + age"
ADDITIVE_FORMULA = "pas ~ group + consistency + age"
R_EQUIVALENTS = {
    "glm": lambda formula: BinaryPAS(formula, scheme="unsafe"),
    "clm": lambda formula: OrdinalPAS(formula, scheme="categorical", information="observed"),
    "multinomial": lambda formula: MultinomialPAS(formula, scheme="categorical"),
}
CONTRAST_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
TERM_COLUMN_INDICES = {"all": [0, 1, 2, 3], "group": [0], "consistency": [1, 2], "age": [3]}

parametrize_models = pytest.mark.parametrize("model_name", R_EQUIVALENTS)
parametrize_common_slope_models = pytest.mark.parametrize("model_name", ["glm", "clm"])


def fit_model(model_name, formula, weighting="plain"):
    return fit_with_weighting(R_EQUIVALENTS[model_name](formula), load_dataset(), weighting)


def get_r_table(weighting, table, model_name):
    return load_r_reference()["tables"][weighting][table][model_name]


def assert_hypothesis_tests_match(actual, expected, key="term"):
    actual, expected = actual.set_index(key), pd.DataFrame(expected).set_index("term")
    assert sorted(actual.index) == sorted(expected.index)
    assert_close(actual.loc[expected.index, expected.columns], expected)


@parametrize_weighting
@parametrize_models
def test_anova_matches_type_ii_tests(model_name, weighting):
    assert_hypothesis_tests_match(
        fit_model(model_name, FULL_FORMULA, weighting).anova().to_frame(),
        get_r_table(weighting, "type_two", model_name),
    )


@parametrize_weighting
@parametrize_common_slope_models
def test_additive_model_anova_matches_drop1(model_name, weighting):
    assert_hypothesis_tests_match(
        fit_model(model_name, ADDITIVE_FORMULA, weighting).anova().to_frame(),
        get_r_table(weighting, "drop1", model_name),
    )


@parametrize_weighting
@parametrize_common_slope_models
def test_model_comparison_matches_r(model_name, weighting):
    reduced, full = fit_model(model_name, ADDITIVE_FORMULA, weighting), fit_model(model_name, FULL_FORMULA, weighting)
    table = compare_models(reduced, full).to_frame()
    interaction = (
        pd.DataFrame(get_r_table(weighting, "type_two", model_name)).set_index("term").loc["group:consistency"]
    )
    criteria = get_r_table(weighting, "criteria", model_name)
    assert_close(table["log_likelihood"], [reduced.log_likelihood_, full.log_likelihood_])
    assert_close(table.iloc[1][interaction.index], interaction)
    assert_close(table.iloc[1][["aic", "bic"]], [criteria["aic"], criteria["bic"]])
    assert_close([full.aic_, full.bic_], [criteria["aic"], criteria["bic"]])


@pytest.mark.parametrize(
    ("formula", "scheme", "n_rows"),
    [("pas ~ consistency + age", "categorical", 400), (FULL_FORMULA, "depth", 400), (FULL_FORMULA, "categorical", 390)],
    ids=["not nested", "other categories", "other rows"],
)
def test_incomparable_models_have_no_likelihood_ratio_test(formula, scheme, n_rows):
    other_model = OrdinalPAS(formula, scheme=scheme).fit(load_dataset().head(n_rows))
    baseline_model = fit_model("clm", "pas ~ group")
    table = compare_models(baseline_model, other_model).to_frame()
    assert_close(table["log_likelihood"], [baseline_model.log_likelihood_, other_model.log_likelihood_])
    assert table[["statistic", "df", "p_value"]].isna().all(axis=None)
    if (scheme, n_rows) == ("categorical", 400):  # AIC is valid for non-nested models of the same response.
        assert_close(table["aic"], [baseline_model.aic_, other_model.aic_])


@parametrize_weighting
@parametrize_common_slope_models
def test_contrasts_match_emmeans(model_name, weighting):
    table = fit_model(model_name, FULL_FORMULA, weighting).contrasts("consistency")
    expected = pd.DataFrame(get_r_table(weighting, "contrasts", model_name)["plain"]).set_index("contrast")
    actual = table.to_frame().set_index("contrast")
    assert sorted(actual.index) == sorted(expected.index)
    assert_close(actual.loc[expected.index, CONTRAST_COLUMNS], expected[CONTRAST_COLUMNS])
    assert_close(actual["odds_ratio"], np.exp(actual["estimate"]))
    assert "interaction" in join_notes(table)


@parametrize_weighting
@parametrize_common_slope_models
@pytest.mark.parametrize(("adjust", "p_value"), [("holm", "p_value"), (None, "unadjusted")])
def test_stratified_contrasts_match_emmeans(model_name, weighting, adjust, p_value):
    table = fit_model(model_name, FULL_FORMULA, weighting).contrasts("consistency", by="group", adjust=adjust)
    expected = pd.DataFrame(get_r_table(weighting, "contrasts", model_name)["by"]).set_index(["group", "contrast"])
    actual = table.to_frame().set_index(["group", "contrast"])
    assert len(actual) == 6
    assert_close(actual.loc[expected.index, CONTRAST_COLUMNS], expected[[*CONTRAST_COLUMNS[:-1], p_value]])


@parametrize_weighting
@parametrize_common_slope_models
def test_interaction_contrasts_match_emmeans(model_name, weighting):
    actual = (
        fit_model(model_name, FULL_FORMULA, weighting).contrasts("consistency", by="group", interaction=True).to_frame()
    )
    expected = pd.DataFrame(get_r_table(weighting, "contrasts", model_name)["interaction"])
    assert_close(actual.sort_values("estimate")[CONTRAST_COLUMNS], expected.sort_values("estimate")[CONTRAST_COLUMNS])


def assert_delta_method(actual, expected):
    assert_close(actual["estimate"], expected["estimate"])
    assert_close(actual["std_error"], expected["std_error"])


@parametrize_weighting
@parametrize_models
def test_margins_match_r_delta_method(model_name, weighting):
    model, expected = fit_model(model_name, FULL_FORMULA, weighting), get_r_table(weighting, "margins", model_name)
    table = model.margins("group").to_frame()
    for group in ("control", "treated"):
        assert list(table.loc[table["group"] == group, "category"]) == list(model.categories_)
        assert_delta_method(table[table["group"] == group], expected[group])
    assert_delta_method(model.margins({"age": [80]}).to_frame(), expected["age_80"])


@parametrize_weighting
@parametrize_models
def test_risks_and_risk_difference_match_r_delta_method(model_name, weighting):
    model, expected = fit_model(model_name, FULL_FORMULA, weighting), get_r_table(weighting, "margins", model_name)
    at_least = 3 if model_name == "glm" else 7
    difference = model.contrasts("group", at_least=at_least).to_frame()
    assert_delta_method(model.margins("group", at_least=at_least).to_frame(), expected["risk"])
    assert list(difference["contrast"]) == ["treated vs control"]
    assert_delta_method(difference, expected["difference"])


@parametrize_weighting
@parametrize_models
def test_deviance_and_pearson_statistics_match_r(model_name, weighting):
    table = fit_model(model_name, "pas ~ group + consistency", weighting).goodness_of_fit().to_frame()
    assert_hypothesis_tests_match(table, get_r_table(weighting, "goodness_of_fit", model_name), key="test")


@pytest.mark.parametrize(("model_name", "name"), [("glm", "Hosmer"), ("clm", "Lipsitz")])
def test_sparse_covariate_patterns_use_grouped_goodness_of_fit_test(model_name, name):
    rows_with_p_value = fit_model(model_name, ADDITIVE_FORMULA).goodness_of_fit().to_frame().dropna(subset="p_value")
    assert rows_with_p_value["test"].str.contains(name).any()
    assert not rows_with_p_value["test"].isin(["deviance", "Pearson"]).any()
    assert_close(rows_with_p_value["p_value"], stats.chi2.sf(rows_with_p_value["statistic"], rows_with_p_value["df"]))


@parametrize_weighting
def test_proportional_odds_likelihood_ratio_matches_nominal_test(weighting):
    table = fit_model("clm", ADDITIVE_FORMULA, weighting).check_proportional_odds().to_frame()
    assert_hypothesis_tests_match(
        table[table["test"] == "likelihood ratio"], load_r_reference()["tables"][weighting]["nominal_test"]
    )


@pytest.fixture(scope="module")
def proportional_odds_fit():
    model = OrdinalPAS(ADDITIVE_FORMULA, scheme="categorical").fit(load_dataset())
    return model, model.check_proportional_odds().to_frame().set_index(["test", "term"])


def compute_score_statistic(thresholds, slopes, nonproportional_columns):
    """U' I⁻¹ U for the model in which the slopes of `nonproportional_columns` differ between logits."""
    X, y = (
        model_matrix("group + consistency + age", load_dataset()).to_numpy(float)[:, 1:],
        encode_outcome(load_dataset(), "categorical"),
    )

    def compute_probabilities(parameters):
        slope_differences = np.column_stack([np.zeros(len(nonproportional_columns)), parameters[7:].reshape(-1, 2)])
        return compute_cumulative_logit_probabilities(
            parameters[:3] - (X @ parameters[3:7])[:, None] - X[:, nonproportional_columns] @ slope_differences
        )

    parameters = np.r_[thresholds, slopes, np.zeros(2 * len(nonproportional_columns))]
    category_probabilities, derivatives = (
        compute_probabilities(parameters),
        compute_jacobian(compute_probabilities, parameters),
    )
    score = (derivatives / category_probabilities[..., None])[np.arange(len(y)), y].sum(axis=0)
    return score @ np.linalg.solve(
        np.einsum("ika,ikb,ik->ab", derivatives, derivatives, 1 / category_probabilities), score
    )


def compute_brant_statistic(column_indices):
    """Brant (1990): a Wald test that separate binary models of Y > j have the same slopes."""
    X, y = (
        model_matrix("group + consistency + age", load_dataset()).to_numpy(float),
        encode_outcome(load_dataset(), "categorical"),
    )
    fits = [Logit((y > j).astype(float), X).fit(disp=False, tol=1e-12) for j in range(3)]
    risks = [binary_fit.predict() for binary_fit in fits]

    def compute_covariance_block(j, k):
        indicator_covariance = risks[max(j, k)] - risks[j] * risks[k]
        return fits[j].cov_params() @ (X.T * indicator_covariance @ X) @ fits[k].cov_params()

    covariance = np.block([[compute_covariance_block(j, k) for k in range(3)] for j in range(3)])
    contrast = np.kron([[1, -1, 0], [1, 0, -1]], np.eye(5)[1:][column_indices])
    difference = contrast @ np.concatenate([binary_fit.params for binary_fit in fits])
    return difference @ np.linalg.solve(contrast @ covariance @ contrast.T, difference)


@pytest.mark.parametrize("term", TERM_COLUMN_INDICES)
def test_proportional_odds_score_test_matches_formula(proportional_odds_fit, term):
    model, table = proportional_odds_fit
    slopes = get_summary_frame(model).loc["all", "estimate"][
        model_matrix("group + consistency + age", load_dataset()).columns[1:]
    ]
    expected = compute_score_statistic(model.thresholds_, slopes, TERM_COLUMN_INDICES[term])
    assert_close(table.loc[("score", term), ["statistic", "df"]], [expected, 2 * len(TERM_COLUMN_INDICES[term])])


@pytest.mark.parametrize("term", TERM_COLUMN_INDICES)
def test_brant_test_matches_formula(proportional_odds_fit, term):
    expected, df = compute_brant_statistic(TERM_COLUMN_INDICES[term]), 2 * len(TERM_COLUMN_INDICES[term])
    actual = proportional_odds_fit[1].loc[("Brant", term), ["statistic", "df", "p_value"]]
    assert_close(actual, [expected, df, stats.chi2.sf(expected, df)])
