"""Standard errors, degrees of freedom and tests with random slopes, raters and sites."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from support import assert_close

from skpas import BinaryPAS, OrdinalPAS, compare_models
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import SeparationWarning
from skpas.inference.coefficients import estimate_coefficients

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "mixed_models.json").read_text())
FRAME = pd.DataFrame(REFERENCE["data"]).assign(pas=lambda frame: np.take([1, 3, 7, 8], frame["score"]))
FRAME["region"] = pd.factorize(FRAME["site"])[0] % 2
PARTICIPANT_COUNT, SITE_COUNT = FRAME["id"].nunique(), FRAME["site"].nunique()


def fit_model(terms, frame=FRAME, **options):
    return OrdinalPAS(f"pas ~ {terms}", **options).fit(frame)


def get_estimates(model):
    estimates = estimate_coefficients(model.result_.submodels[0])
    return pd.DataFrame({"std_error": estimates.std_error, "df": estimates.df}, estimates.labels["term"])


@pytest.mark.parametrize("family", ["binary", "ordinal"])
@pytest.mark.parametrize("name", REFERENCE["cases"])
def test_standard_errors_match_glmmtmb_and_clmm(name, family):
    case = REFERENCE["cases"][name]
    rows = FRAME[FRAME["in_subset"]] if case["subset"] else FRAME
    estimator, scores = BinaryPAS if family == "binary" else OrdinalPAS, rows[case["response"]].to_numpy()
    model = estimator(f"~ time + volume + {case['terms']}", integration="laplace", small_sample=False)
    estimates = get_estimates(model.fit(rows, scores > 0 if family == "binary" else scores + 1))
    assert_close(estimates["std_error"], case[family]["standard_errors"], 5e-3)
    assert np.isinf(estimates["df"]).all()


def test_summary_rows_match_clmm_and_sd_limits_do_not_depend_on_the_parameterization():
    rows = fit_model("time + volume + (1 + volume | id)").summary().to_frame().set_index("term").iloc[-3:]
    assert rows.index.tolist() == ["SD(id)", "SD(volume | id)", "Cor(Intercept, volume | id)"]
    assert_close(rows["estimate"], list(REFERENCE["cases"]["numeric_slope"]["ordinal"]["components"].values()), 2e-3)
    assert ((rows["conf_low"] < rows["estimate"]) & (rows["estimate"] < rows["conf_high"])).all()
    rescaled = fit_model("time + volume + (1 + volume | id)", FRAME.assign(volume=10 - 2 * FRAME["volume"]))
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    assert_close(2 * rescaled.summary().to_frame()[columns].iloc[-2], rows[columns].iloc[1], 5e-3)


def test_wald_method_gives_an_sd_the_interval_of_its_logarithm():
    row = fit_model("time + (1 + volume | id)").summary(method="wald").to_frame().set_index("term").loc["SD(id)"]
    expected = np.log(row["estimate"]) + np.array([-1, 1]) * 1.959964 * row["std_error"] / row["estimate"]
    assert_close(np.log([row["conf_low"], row["conf_high"]]), expected)


def test_each_effect_follows_the_rule_of_its_stratum():
    terms = "time + volume + region + (1 | id) + (1 + time | site)"
    corrected, plain = (get_estimates(fit_model(terms, small_sample=value)).iloc[3:] for value in (True, False))
    time, volume, region = (corrected["std_error"] / plain["std_error"])[["time[T.b]", "volume", "region"]]
    assert_close([time, region], [1, np.sqrt(SITE_COUNT / (SITE_COUNT - 2))])
    assert abs(volume - 1) > 0.01
    expected_df = [SITE_COUNT - 2, PARTICIPANT_COUNT - 2, SITE_COUNT - 2]
    assert_close(corrected["df"][["time[T.b]", "volume", "region"]], expected_df, 0.01)


def test_errors_under_a_participant_slope_match_cr2_with_a_known_covariance():
    expected = json.loads((Path(__file__).parents[1] / "reference" / "slope_errors.json").read_text())
    model = BinaryPAS("pas ~ time + volume + (1 + volume | id)", scheme="invasion").fit(FRAME)
    rows = model.summary(method="wald").to_frame().set_index("term").loc[["time[T.b]", "volume"]]
    assert_close(rows["estimate"], expected["estimate"], 1e-3)
    assert_close(rows["std_error"] / expected["std_error"], [1, 1], 1e-3)
    assert rows["df"].tolist() == [PARTICIPANT_COUNT - 1] * 2


@pytest.mark.parametrize("cluster", [None, "id"])
def test_joint_test_between_sites_has_their_df(cluster):
    tests = fit_model("region + time + (1 | id) + (1 | site)", cluster=cluster).anova().to_frame()
    assert tests["df_residual"].tolist() == [SITE_COUNT - 2, PARTICIPANT_COUNT - (1 if cluster else 2)]


def test_identical_second_rating_adds_no_information_about_effects():
    ratings = pd.concat([FRAME.assign(rater="A"), FRAME.assign(rater="B")])
    once, twice = fit_model("time + volume + (1 | id)"), fit_model("time + volume + (1 | rater) + (1 | id)", ratings)
    ratios = get_estimates(twice)["std_error"] / get_estimates(once)["std_error"]
    assert_close(ratios[["time[T.b]", "volume"]], [1, 1], 0.1)
    statistics = [model.check_proportional_odds().to_frame()["statistic"][0] for model in (once, twice)]
    assert statistics[1] < 1.3 * statistics[0]


def test_p_values_do_not_depend_on_reference_levels_or_on_the_order_of_rows_and_terms():
    shuffled = FRAME.sample(frac=1, random_state=0)
    shuffled = shuffled.assign(time=pd.Categorical(shuffled["time"], ["b", "a"]), region=1 - shuffled["region"])
    models = (
        fit_model("region * time + volume + (1 + time | id) + (1 | rater) + (1 | site)"),
        fit_model("region * time + volume + (1 | site) + (1 | rater) + (1 + time | id)", shuffled),
    )
    assert_close(*(model.anova().to_frame()["p_value"] for model in models), 1e-3)


def test_variance_tests_use_one_approximation_and_the_boundary_distribution():
    names = ["intercept", "uncorrelated", "numeric_slope"]
    models = [fit_model(f"time + volume + {REFERENCE['cases'][name]['terms']}") for name in names]
    expected = np.array([REFERENCE["cases"][name]["ordinal"]["log_likelihood"] for name in names])
    table, (variance, correlation) = compare_models(*models).to_frame(), 2 * np.diff(expected)
    assert_close(table["log_likelihood"], expected, 2e-3)
    assert_close(table["p_value"][1:] / [chi2.sf(variance, 1) / 2, chi2.sf(correlation, 1)], [1, 1], 0.01)
    p_value = compare_models(models[0], models[2]).to_frame()["p_value"][1]
    assert_close(p_value / chi2.sf(variance + correlation, [1, 2]).mean(), 1, 0.01)


@pytest.mark.parametrize("terms", ["(1 | id) + (1 | rater)", "(1 + time | id) + offset(exposure)"])
def test_models_with_other_random_terms_or_offsets_are_not_nested(terms):
    table = compare_models(fit_model(f"time + {terms}"), fit_model("time + volume + (1 + time | id)"))
    assert select_diagnostics(table.notes, "not_nested")


@pytest.mark.parametrize("terms", ["(1 + time | id) + (1 | rater)", "(1 | id) + offset(exposure)", "offset(exposure)"])
def test_null_model_keeps_random_terms_and_offsets(terms):
    options = {"cluster": False, "small_sample": False}
    full, null = fit_model(f"time + {terms}", **options), fit_model(f"1 + {terms}", **options)
    statistic = 2 * (full.log_likelihood_ - null.log_likelihood_)
    assert f"χ²(1) = {statistic:.2f}" in dict(full.summary().facts)["Against the null model"]
    assert_close(compare_models(null, full).to_frame()["statistic"][1], statistic, 1e-3)


def test_separated_slope_has_finite_estimates_and_tests():
    frame = FRAME.assign(pas=FRAME["pas"].where(FRAME["time"] == "a", 1))
    with pytest.warns(SeparationWarning):
        model = BinaryPAS("pas ~ time + (1 + time | id)", scheme="unsafe").fit(frame)
    row = model.summary().to_frame().set_index("term").loc["time[T.b]"]
    assert -np.inf < row["conf_low"] < row["estimate"] < row["conf_high"] < 0
    assert_close(model.anova().to_frame()["p_value"] / row["p_value"], [1], 0.01)
