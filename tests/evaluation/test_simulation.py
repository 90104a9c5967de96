"""simulate_trial and make_swallows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from skpas import OrdinalPAS, simulate_trial
from skpas.datasets import make_swallows
from skpas.exceptions import SkpasError
from tests.support import raises_error

BASELINE = np.array([40, 17, 14, 4, 8, 3, 6, 8]) / 100


def compute_score_proportions(scores):
    return np.bincount(scores, minlength=9)[1:] / len(scores)


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 50), min_size=8, max_size=8).filter(lambda counts: np.count_nonzero(counts) > 1),
    st.floats(0, 10),
)
def test_control_frequencies_match_baseline_for_any_sd(counts, sd):
    trial = simulate_trial(counts, 0.2, 40_000, 1, sd, random_state=0)
    actual, expected = (
        compute_score_proportions(trial.loc[trial["group"] == "control", "pas"]),
        np.divide(counts, sum(counts)),
    )
    assert_allclose(actual, expected, atol=4.5 * 0.5 / np.sqrt(20_000))
    assert not compute_score_proportions(trial["pas"])[expected == 0].any()


def test_statsmodels_recovers_odds_ratio_of_independent_observations():
    trial = simulate_trial({1: 50, 3: 30, 8: 20}, 0.5, 2000, 2, sd=0, random_state=0)
    fit = OrderedModel(trial["pas"], (trial[["group"]] == "treated") * 1.0, distr="logit").fit(method="bfgs", disp=0)
    assert fit.params["group"] == pytest.approx(np.log(0.5), abs=3 * fit.bse["group"])


def test_odds_ratio_is_conditional_on_random_intercept():
    model = OrdinalPAS("pas ~ group + (1 | id)").fit(simulate_trial(BASELINE, 3, 6000, 6, 2, random_state=0))
    assert (model.coef_[0], model.sd_) == pytest.approx((np.log(3), 2), abs=0.15)


def test_categorical_baseline_has_proportional_odds_in_category_order():
    trial = simulate_trial({"A": 5, "B": 3, "C": 1, "D": 1}, 2, 100_000, 1, 0, "categorical", random_state=0)
    cumulative_proportions = (
        pd.crosstab(trial["group"], trial["pas"], normalize="index").cumsum(axis=1).to_numpy()[:, :3]
    )
    assert_allclose(cumulative_proportions, expit(logit([0.5, 0.8, 0.9]) - np.log([[1], [2]])), atol=0.008)


def test_equivalent_baseline_specifications_return_equal_trials():
    forms = [2, 0, 1, 0, 0, 0, 0, 1], {8: 0.25, 1: 0.5, "3": 0.25}, pd.Series([1, 1, 8, 3]).value_counts()
    first, *others = (simulate_trial(form, participants=7, random_state=3) for form in forms)
    assert all(first.equals(other) for other in others)
    assert first.groupby("group")["id"].nunique().tolist() == [4, 3]


def test_make_swallows_is_seeded_and_labelled_and_has_documented_effects():
    swallows = make_swallows()
    assert swallows.equals(make_swallows())
    assert not swallows.equals(make_swallows(random_state=1))
    assert swallows.attrs["simulated"]
    formula = "pas ~ group * time + consistency + age + volume + (1 | id)"
    assert not any(OrdinalPAS(formula, scheme=scheme).fit(swallows).firth_ for scheme in ("depth", "categorical"))
    rows = OrdinalPAS(formula).fit(make_swallows(1000)).summary().to_frame().tail(8)
    documented_effects = [0, -0.2, -0.7, -1.4, 0.04, 0.04, np.log(0.4), 1.2]
    assert (np.abs(rows["estimate"] - documented_effects) < 3 * rows["std_error"]).all()


def test_trial_above_row_limit_raises():
    with raises_error(SkpasError, "size_limit", "10,000,000"):
        simulate_trial(participants=10**6, swallows=10**6)


@pytest.mark.parametrize(
    ("design", "formula"),
    [("pre-post", "pas ~ group * time + (1 | id)"), ("crossover", "pas ~ period + treatment + (1 | id)")],
)
def test_two_visit_design_has_only_the_treatment_effect(design, formula):
    model = OrdinalPAS(formula).fit(simulate_trial(BASELINE, 0.4, 3000, 3, design=design, random_state=0))
    assert model.coef_ == pytest.approx([0] * (len(model.coef_) - 1) + [np.log(0.4)], abs=0.15)


@pytest.mark.parametrize(("design", "column"), [("pre-post", "time"), ("crossover", "treatment")])
def test_null_trial_has_baseline_frequencies_at_both_visits_when_changes_differ(design, column):
    trial = simulate_trial(BASELINE, 1, 40_000, 1, design=design, change_sd=3, random_state=0)
    assert_allclose(pd.crosstab(trial[column], trial["pas"], normalize="index"), [BASELINE] * 2, atol=0.01)


def test_change_sd_is_the_sd_of_participant_changes():
    trial = simulate_trial({1: 1, 8: 1}, 1, 500, 1000, 0, design="pre-post", change_sd=1.2, random_state=0)
    log_odds = logit(trial["pas"].eq(8).groupby([trial["id"], trial["time"]], observed=True).mean().unstack())
    assert (log_odds["post"] - log_odds["pre"]).std() == pytest.approx(1.2, abs=0.12)


def test_allocation_and_dropout_determine_participant_counts():
    trial = simulate_trial(participants=3000, swallows=2, design="pre-post", allocation=2, dropout=0.3, random_state=0)
    counts = trial.groupby(["time", "group"], observed=True)["id"].nunique()
    assert counts["pre"].tolist() == [1000, 2000]
    assert counts["post"].tolist() == pytest.approx([700, 1400], rel=0.06)
