import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.nonparametric import rank_compare_2indep
from support import raises_error

from skpas import friedman, kruskal_wallis, mann_whitney, spearman, wilcoxon
from skpas.exceptions import SkpasError

RANK_TESTS = [mann_whitney, kruskal_wallis, spearman, wilcoxon, friedman]


def make_paired_frame(scores):
    participants, conditions = np.indices(np.shape(scores))
    return pd.DataFrame({"id": participants.ravel(), "visit": conditions.ravel(), "pas": np.ravel(scores)})


def simulate_scores(participant_count):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(participant_count, 1)) + rng.normal(size=(participant_count, 2)) + [0, 0.8]
    return np.round(2 + 1.5 * latent).clip(1, 8).astype(int)


def compute_row(test, scores, **options):
    return test(make_paired_frame(scores), "pas", "visit", method="asymptotic", **options).to_frame().iloc[0]


def test_independent_rank_biserial_standard_error_matches_statsmodels():
    scores = simulate_scores(30)
    expected = 2 * np.sqrt(rank_compare_2indep(*scores.T).var_prob)
    assert compute_row(mann_whitney, scores, participant=False).std_error == pytest.approx(expected)


@pytest.mark.parametrize("test", RANK_TESTS)
def test_standard_error_is_close_to_participant_jackknife(test):
    scores = simulate_scores(150)
    estimates = [compute_row(test, np.delete(scores, index, axis=0)).estimate for index in range(150)]
    result = compute_row(test, scores)
    assert result.std_error == pytest.approx(np.sqrt(149 * np.var(estimates)), rel=0.03)
    assert 0.95 < (result.conf_high - result.conf_low) / (2 * 1.96 * result.std_error) < 1.3


def test_spearman_standard_error_is_close_to_scipy_jackknife():
    x, y = simulate_scores(200).T
    estimates = [stats.spearmanr(np.delete(x, index), np.delete(y, index)).statistic for index in range(200)]
    result = spearman(pd.DataFrame({"pas": x, "other": y}), "pas", "other").to_frame()
    assert result.std_error.item() == pytest.approx(np.sqrt(199 * np.var(estimates)), rel=0.02)


@pytest.mark.parametrize("test", [mann_whitney, wilcoxon])
def test_complete_separation_has_an_interval(test):
    result = compute_row(test, [[1, 8]] * 6)
    assert (result.estimate, result.conf_high) == (1, 1)
    assert result.conf_low == pytest.approx(2 * stats.binomtest(6, 6).proportion_ci(method="wilson").low - 1)


@pytest.mark.parametrize("test", RANK_TESTS)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.sampled_from([1, 1, 3, 8])] * 2), min_size=1, max_size=8), st.booleans())
def test_intervals_hold_the_estimate_and_are_nested(test, scores, is_independent):
    options = {"participant": False} if is_independent and test not in (wilcoxon, friedman) else {}
    narrow, wide = (compute_row(test, [(1, 3), *scores], level=level, **options) for level in (0.8, 0.95))
    limits = np.array([wide.conf_low, narrow.conf_low, wide.estimate, narrow.conf_high, wide.conf_high])
    assert 0 <= wide.p_value <= 1
    assert np.isnan(limits).sum() == 4 or (np.diff([-1, *limits, 1]) >= -1e-12).all()


def test_invalid_level_raises():
    with raises_error(SkpasError, "invalid_parameter", "level"):
        compute_row(mann_whitney, simulate_scores(5), level=95)
