"""Estimation and inference with a random intercept."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import (
    FIXED_FORMULA,
    LATER,
    MIXED_FORMULA,
    TREATED,
    assert_close,
    assert_same_fit,
    get_summary_column,
    get_summary_row,
    load_dataset,
    make_balanced_frame,
    make_normal_grid,
    parametrize_estimators,
    raises_error,
    warns_diagnostic,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import SeparationWarning, SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def frame():
    return load_dataset("repeated")


@pytest.fixture(scope="module")
def mixed_model():
    return OrdinalPAS(MIXED_FORMULA, scheme="depth").fit(load_dataset("repeated"))


def test_summary_reports_sample_sizes_icc_and_df(mixed_model, frame):
    text = str(mixed_model.summary())
    correlation = mixed_model.sd_**2 / (mixed_model.sd_**2 + np.pi**2 / 3)
    assert "24" in text
    assert str(len(frame)) in text
    assert f"{correlation:.2f}" in text or f"{correlation:.3f}" in text
    assert "22" in text


def test_aic_counts_sd_as_parameter(mixed_model):
    assert_close(mixed_model.aic_, 2 * (3 + 2 + 1) - 2 * mixed_model.log_likelihood_)


@pytest.mark.parametrize("formula", ["pas ~ (1|id) + group + time", "pas ~ group + ( 1 | `id` ) + time"])
def test_fit_is_invariant_to_random_term_position(formula, mixed_model, frame):
    assert_same_fit(OrdinalPAS(formula, scheme="depth").fit(frame), mixed_model)


def test_fit_is_invariant_to_row_order_and_identifier_dtype(mixed_model, frame):
    shuffled = frame.sample(frac=1, random_state=0).assign(id=lambda rows: 1000 - rows["id"].str[1:].astype(int) * 7)
    assert_same_fit(OrdinalPAS(MIXED_FORMULA, scheme="depth").fit(shuffled), mixed_model, 1e-5)


@pytest.mark.parametrize(("formula", "cluster"), [(MIXED_FORMULA, None), (FIXED_FORMULA, "id")])
def test_participants_without_observations_are_excluded(formula, cluster, frame):
    model = OrdinalPAS(formula, scheme="depth", cluster=cluster)
    is_included = ~frame["id"].isin(["P03", "P04"])
    expected = OrdinalPAS(formula, scheme="depth", cluster=cluster).fit(frame[is_included])
    assert_same_fit(model.fit(frame, sample_weight=is_included * 1), expected, 1e-5)
    assert_same_fit(model.fit(frame.astype({"id": "category"})[is_included]), expected, 1e-5)


def test_mixed_model_always_uses_observed_information(mixed_model, frame):
    assert_same_fit(OrdinalPAS(MIXED_FORMULA, scheme="depth", information="observed").fit(frame), mixed_model)


@parametrize_estimators
def test_zero_sd_fit_equals_fixed_effects_fit(make_model):
    homogeneous_frame = pd.concat([make_balanced_frame().assign(id=k) for k in range(6)])
    model = make_model("pas ~ consistency + (1 | id)", small_sample=False).fit(homogeneous_frame)
    fixed = make_model("pas ~ consistency").fit(homogeneous_frame)
    assert np.all(model.sd_ == 0)
    assert_close(model.coef_, fixed.coef_)
    assert_close(model.log_likelihood_, fixed.log_likelihood_)
    assert_close(model.predict_proba(homogeneous_frame), fixed.predict_proba(homogeneous_frame))
    assert np.isfinite(get_summary_column(model, "consistency[T.thin]", "std_error")).all()
    assert (get_summary_column(model, "SD(id)", "conf_low") == 0).all()
    assert select_diagnostics(model.summary().notes, "zero_sd")


def make_constant_response_frame(n_swallows):
    participant_index = np.repeat(np.arange(30), n_swallows)
    time = np.resize(["baseline", "later"], len(participant_index))
    return pd.DataFrame({"id": participant_index, "time": time, "pas": np.array([1, 3, 8])[participant_index % 3]})


@parametrize_estimators
@pytest.mark.parametrize("n_swallows", [1, 4])
def test_no_within_participant_variation_raises_with_aggregation_hint(make_model, n_swallows):
    with raises_error(SkpasError, "no_within_group_variation", "id"):
        make_model("pas ~ time + (1 | id)").fit(make_constant_response_frame(n_swallows))


def test_only_the_participant_grouping_gets_the_aggregation_hint():
    frame = make_constant_response_frame(4).rename(columns={"id": "video"}).assign(id=lambda rows: rows["video"] // 3)
    with pytest.raises(SkpasError, match="No group in 'video'") as error:
        OrdinalPAS("pas ~ time + (1 | id) + (1 | video)").fit(frame)
    assert "aggregate" not in str(error.value)
    with pytest.raises(SkpasError, match="No participant in 'video'.*aggregate"):
        OrdinalPAS("pas ~ time + (1 | video)").fit(frame)


@pytest.mark.parametrize("estimator", [BinaryPAS, OrdinalPAS])
def test_diverging_sd_raises(estimator):
    frame = make_constant_response_frame(20)
    frame.loc[[0, 1], "pas"] = 3
    with raises_error(SkpasError, "unbounded_random_effect_sd", "SD"):
        estimator("pas ~ time + (1 | id)", scheme="unsafe" if estimator is BinaryPAS else None).fit(frame)


def test_quadrature_is_accurate_for_large_sd():
    rng = np.random.default_rng(3)
    events = rng.binomial(10, expit(6 * stats.norm.ppf((np.arange(40) + 0.5) / 40)))
    counts = pd.DataFrame({"id": np.arange(40), "no": 10 - events, "yes": events})
    model = BinaryPAS("no + yes ~ (1 | id)").fit(counts)
    nodes, weights = make_normal_grid(0.01)
    logits = (model.intercept_ + model.sd_ * nodes)[:, None]
    assert 4 < model.sd_ < 10
    expected = np.log(weights @ (expit(logits) ** events * expit(-logits) ** (10 - events))).sum()
    assert_close(model.log_likelihood_, expected, 1e-2)


@pytest.mark.parametrize(("small_sample", "min_limit"), [(False, -15), (True, -25)])
def test_separated_mixed_fit_is_finite_and_invariant_to_reference_level(frame, small_sample, min_limit):
    frame["consistency"] = np.resize(["thin", "thin", "puree", "nectar"], len(frame))
    frame.loc[frame["consistency"] == "puree", "pas"] = 1
    models = []
    for levels in (["thin", "nectar", "puree"], ["puree", "nectar", "thin"]):
        rows = frame.astype({"consistency": pd.CategoricalDtype(levels)})
        with warns_diagnostic(SeparationWarning, "separation", "puree"):
            model = OrdinalPAS("pas ~ consistency + (1 | id)", scheme="three-level", small_sample=small_sample)
            models.append(model.fit(rows))
    puree, thin = get_summary_row(models[0], "consistency[T.puree]"), get_summary_row(models[1], "consistency[T.thin]")
    assert min_limit < puree["conf_low"] < puree["estimate"] < puree["conf_high"] < 0
    assert_close(puree[["estimate", "conf_low", "conf_high"]], -thin[["estimate", "conf_high", "conf_low"]], 1e-3)
    assert_close(models[0].sd_, models[1].sd_, 1e-4)


def test_separated_limits_are_the_profile_at_the_design_effect_times_the_t_cutoff(frame):
    frame["consistency"] = np.resize(["a", "a", "puree", "b"], len(frame))
    frame.loc[frame["consistency"] == "puree", "pas"] = 1
    with warns_diagnostic(SeparationWarning, "separation", "puree"):
        default, uncorrected = (
            OrdinalPAS("pas ~ consistency + (1 | id)", scheme="three-level", small_sample=flag).fit(frame)
            for flag in (True, False)
        )
    term, level = "consistency[T.puree]", 0.8
    row = get_summary_row(default, term, level=level)
    design_effect = (get_summary_row(uncorrected, term)["statistic"] / row["statistic"]) ** 2
    cutoff = stats.t.ppf((1 + level) / 2, 23) ** 2 * design_effect
    expected = get_summary_row(uncorrected, term, level=stats.chi2.cdf(cutoff, 1))
    assert_close(row[["conf_low", "conf_high"]], expected[["conf_low", "conf_high"]], 1e-3)
    assert_close(get_summary_row(default, term)[["conf_low", "conf_high"]], [-19.659, -2.186], 0.01)


def test_between_participant_profile_uses_small_sample_cutoff(mixed_model, frame):
    cutoff = 24 * np.log1p(stats.t.ppf(0.975, 22) ** 2 / 22)
    uncorrected = OrdinalPAS(MIXED_FORMULA, scheme="depth", small_sample=False).fit(frame)
    expected = get_summary_row(uncorrected, TREATED, method="profile", level=stats.chi2.cdf(cutoff, 1))
    interval = ["conf_low", "conf_high"]
    assert_close(get_summary_row(mixed_model, TREATED, method="profile")[interval], expected[interval], 1e-3)


@pytest.mark.parametrize(("factor", "term", "df"), [("group", TREATED, 22), ("time", LATER, 22)])
def test_contrasts_use_small_sample_correction(mixed_model, factor, term, df):
    numeric_columns = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]
    contrast = mixed_model.contrasts(factor).to_frame().iloc[0]
    assert contrast["df"] == df
    assert_close(contrast[numeric_columns], get_summary_row(mixed_model, term)[numeric_columns])
    assert mixed_model.contrasts(factor, at_least=6).to_frame()["df"].item() == df


def test_between_participant_anova_is_more_conservative_than_chi_squared(mixed_model, frame):
    uncorrected = OrdinalPAS(MIXED_FORMULA, scheme="depth", small_sample=False).fit(frame)
    corrected_p, uncorrected_p = (
        model.anova().to_frame().set_index("term")["p_value"] for model in (mixed_model, uncorrected)
    )
    assert corrected_p["group"] > uncorrected_p["group"]
    time_row = mixed_model.anova().to_frame().set_index("term").loc["time"]
    assert_close(corrected_p["time"], stats.f.sf(time_row["statistic"], 1, 22))


# ---- Multinomial and sequential models ----


def test_two_category_multinomial_fit_equals_binary_fit(frame):
    binary, multinomial = (model(MIXED_FORMULA, scheme="unsafe").fit(frame) for model in (BinaryPAS, MultinomialPAS))
    assert_same_fit(multinomial, binary, 1e-4)
    assert_close(multinomial.sd_, binary.sd_, 1e-4)


def test_multinomial_random_intercept_is_invariant_to_reference_category(frame):
    first, last = (
        MultinomialPAS(MIXED_FORMULA, scheme="three-level", reference=label).fit(frame) for label in ("1", "6-8")
    )
    assert_close([first.sd_, first.log_likelihood_], [last.sd_, last.log_likelihood_], 1e-3)
    assert_close(first.predict_proba(frame), last.predict_proba(frame), 1e-3)
    assert_close(first.coef_[1], -last.coef_[0], 1e-3)


def test_multinomial_random_intercept_with_seven_categories_raises(frame):
    with raises_error(SkpasError, "too_many_categories", "cluster="):
        MultinomialPAS("pas ~ volume + (1 | id)").fit(frame)


def test_sequential_model_estimates_one_sd_per_stage(frame):
    model = SequentialPAS(MIXED_FORMULA, stages=("1-2|3-8", "3-5|6-8")).fit(frame)
    first = BinaryPAS(MIXED_FORMULA, scheme="unsafe").fit(frame)
    second = BinaryPAS(MIXED_FORMULA, scheme="aspiration").fit(frame.query("pas >= 3"))
    assert_close(get_summary_column(model, "SD(id)"), [first.sd_, second.sd_], 1e-4)
    assert_close(model.coef_, np.vstack([first.coef_, second.coef_]), 1e-4)
    assert_close(model.log_likelihood_, first.log_likelihood_ + second.log_likelihood_, 1e-4)
