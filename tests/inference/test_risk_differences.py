"""The MOVER interval and test of a risk difference with a non-inferiority margin."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep
from support import MODEL_FACTORIES, assert_close, load_dataset, make_frame_from_counts

from skpas import BinaryPAS, MultipleImputation

REPEATED = load_dataset("repeated")
LIMITS = ["conf_low", "conf_high"]


def fit_two_groups(counts):
    frame = make_frame_from_counts("arm", a={8: counts[0], 1: counts[1]}, b={8: counts[2], 1: counts[3]})
    return BinaryPAS("pas ~ arm", scheme="aspiration").fit(frame)


def compute_independent_limits(counts, signs, alpha=0.05):
    """Square and add the distances to statsmodels' logit limits, for (events, non-events) in independent groups."""
    design = np.eye(len(signs))
    events, rows = np.repeat([1, 0] * len(signs), counts), design.repeat(2, axis=0).repeat(counts, axis=0)
    prediction = sm.GLM(events, rows, sm.families.Binomial()).fit(tol=1e-12).get_prediction(design)
    risks, limits = prediction.predicted_mean, prediction.conf_int(alpha=alpha)
    distances = np.sort((limits - risks[:, None]) * np.array(signs)[:, None], axis=1)
    return risks @ signs + np.array([-1, 1]) * np.linalg.norm(distances, axis=0)


@pytest.mark.parametrize("counts", [(6, 54, 4, 56), (20, 30, 10, 25), (3, 12, 30, 10)])
def test_independent_groups_are_close_to_newcombes_interval(counts):
    table = fit_two_groups(counts).contrasts("arm", at_least=6, margin=0.1)
    expected = confint_proportions_2indep(counts[2], sum(counts[2:]), counts[0], sum(counts[:2]), method="newcomb")
    low, high = table.to_frame()[LIMITS].iloc[0]
    assert expected[0] - 0.02 < low < expected[0]  # Logit limits contain the Wilson limits that Newcombe combines.
    assert expected[1] < high < expected[1] + 0.02
    assert "MOVER" in table.to_markdown()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=4, max_size=4), st.floats(0.01, 0.3))
def test_independent_groups_combine_the_limits_of_statsmodels(counts, margin):
    row = fit_two_groups(counts).contrasts("arm", at_least=6, margin=margin).to_frame().iloc[0]
    assert_close(row[LIMITS], compute_independent_limits(counts, [-1, 1]), 1e-4)
    assert (row["p_value"] < 0.025) == (row["conf_high"] < margin)
    assert_close(row["p_value"], stats.norm.cdf(row["statistic"]))
    if abs(row["statistic"]) < 6:
        limits = compute_independent_limits(counts, [-1, 1], 2 * stats.norm.sf(abs(row["statistic"])))
        assert_close(limits[int(row["statistic"] < 0)], margin, 1e-4)


def test_interaction_combines_all_four_risks():
    before = make_frame_from_counts("arm", a={8: 4, 1: 16}, b={8: 9, 1: 21}).assign(time="t0")
    after = make_frame_from_counts("arm", a={8: 10, 1: 15}, b={8: 3, 1: 32}).assign(time="t1")
    model = BinaryPAS("pas ~ arm * time", scheme="aspiration").fit(pd.concat([before, after], ignore_index=True))
    counts = [4, 16, 9, 21, 10, 15, 3, 32]
    rows = model.contrasts("arm", by="time", interaction=True, at_least=6, margin=0.1).to_frame()
    assert_close(rows[LIMITS].iloc[0], compute_independent_limits(counts, [1, -1, -1, 1]), 1e-4)
    rows = model.contrasts("arm", by="time", at_least=6, margin=0.1).to_frame()
    assert_close(rows[LIMITS].iloc[1], compute_independent_limits(counts[4:], [-1, 1]), 1e-4)


def test_correlated_risks_combine_the_limits_of_margins():
    model = MODEL_FACTORIES["ordinal"]("pas ~ group + time", cluster="id").fit(REPEATED)
    first, second = model.margins("group", at_least=6).to_frame().itertuples()
    row = model.contrasts("group", at_least=6, margin=0.1).to_frame().iloc[0]
    variance = first.std_error**2 + second.std_error**2
    correlation = (variance - row["std_error"] ** 2) / (2 * first.std_error * second.std_error)
    below, above = first.estimate - first.conf_low, second.conf_high - second.estimate
    assert correlation > 0.05
    assert_close(row["conf_high"] - row["estimate"], np.sqrt(below**2 + above**2 - 2 * correlation * below * above))


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
def test_small_group_without_events_is_not_declared_noninferior():
    row = fit_two_groups((2, 28, 0, 30)).contrasts("arm", at_least=6, margin=0.05).to_frame().iloc[0]
    assert row["conf_high"] > confint_proportions_2indep(0, 30, 2, 30, method="newcomb")[1]
    assert row["p_value"] > 0.025


@pytest.mark.parametrize("factor", ["group", "time"])
@pytest.mark.parametrize("analysis", ["independent", "clustered", "mixed", "imputed"])
def test_margin_at_the_upper_limit_gives_half_of_alpha(analysis, factor):
    frame = REPEATED.assign(age=REPEATED["age"].mask((REPEATED.index < 12) & (analysis == "imputed")))
    formula = "pas ~ group + time + age" + " + (1 | id)" * (analysis == "mixed")
    model = MODEL_FACTORIES["ordinal"](formula, cluster=False if analysis == "independent" else None)
    model = (MultipleImputation(model, n_imputations=3, random_state=0) if analysis == "imputed" else model).fit(frame)
    wald = model.contrasts(factor, at_least=6).to_frame()
    levels = wald["contrast"].item().split(" vs ")[:: -1 if wald["estimate"].item() > 0 else 1]
    first = model.contrasts({factor: levels}, at_least=6, level=0.9, margin=0.5).to_frame()
    second = model.contrasts({factor: levels}, at_least=6, level=0.9, margin=first["conf_high"].item()).to_frame()
    assert_close(second["p_value"], [0.05])
    assert_close(second[["conf_low", "conf_high"]], first[["conf_low", "conf_high"]])
    assert_close(second[["std_error", "df"]], wald[["std_error", "df"]])
