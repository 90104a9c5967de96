"""list_schemes, and the max-T adjustment of p-values over schemes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, Scheme, compare_schemes, list_schemes
from skpas.datasets import make_swallows
from skpas.evaluation.max_t import adjust_p_values
from skpas.exceptions import SkpasError
from skpas.inference.influence import compute_participant_influence
from tests.support import raises_error

SWALLOWS, SCHEMES = make_swallows(), ["invasion", "unsafe", "aspiration"]


def compute_odds_ratios(model, frame=SWALLOWS, schemes=SCHEMES, **options):
    return compare_schemes(model, frame, schemes, cv=2, random_state=0, **options).odds_ratios


def test_list_schemes_has_every_grouping_of_neighbours_once():
    groups = [Scheme(scheme).groups for scheme in list_schemes()]
    assert len(set(groups)) == len(groups) == 127
    assert all(sum(scheme, ()) == tuple(range(1, 9)) for scheme in groups)
    assert [len(list_schemes(count)) for count in range(2, 9)] == [7, 21, 35, 35, 21, 7, 1]
    with raises_error(SkpasError, "invalid_parameter", "n_categories"):
        list_schemes(1)


@pytest.mark.parametrize(("n_tests", "correlation"), [(7, 0.0), (7, 0.7), (127, 0.9)])
def test_adjustment_matches_integral_for_equal_correlations(n_tests, correlation):
    influence = np.vstack([np.full(n_tests, correlation**0.5), (1 - correlation) ** 0.5 * np.eye(n_tests)])
    p_values, z = np.geomspace(1e-8, 0.5, n_tests), np.linspace(-10, 10, 2001)[:, None]
    limits = stats.norm.isf(p_values / 2)
    tails = sum(stats.norm.sf((limits + sign * correlation**0.5 * z) / (1 - correlation) ** 0.5) for sign in (1, -1))
    expected = integrate.trapezoid((1 - (1 - tails) ** n_tests) * stats.norm.pdf(z), z, axis=0)
    assert_allclose(adjust_p_values(p_values, influence), expected, rtol=0.04 if n_tests > 7 else 0.01)


@settings(max_examples=40)
@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=8), st.integers(1, 9), st.booleans())
def test_adjustment_is_monotonic_and_between_p_and_bonferroni(values, n_clusters, has_invalid_column):
    p_values, influence = np.array(values), np.random.default_rng(0).normal(size=(n_clusters, len(values)))
    influence[0, 0] = np.nan if has_invalid_column else 1
    adjusted, is_tested = adjust_p_values(p_values, influence), ~np.isnan(p_values)
    assert (np.isnan(adjusted) == ~is_tested).all()
    adjusted, p_values = adjusted[is_tested], p_values[is_tested]
    assert ((p_values <= adjusted) & (adjusted <= np.minimum(1, len(p_values) * p_values + 1e-12))).all()
    assert (np.diff(adjusted[p_values.argsort()]) >= 0).all()


@pytest.mark.parametrize("participant", [None, False])
def test_adjusted_p_values_match_statsmodels_scores_and_scipy_integral(participant):
    frame, columns = make_swallows(100, odds_ratio=1), []
    for cut in 2, 3, 6:
        fit = smf.logit("y ~ group", frame.assign(y=(frame["pas"] >= cut) * 1)).fit(disp=False)
        influence = pd.Series(fit.model.score_obs(fit.params) @ fit.cov_params().iloc[1])
        columns.append(influence if participant is False else influence.groupby(frame["id"]).sum())
    actual = compute_odds_ratios(BinaryPAS("pas ~ group"), frame, participant=participant)
    normal = stats.multivariate_normal(cov=np.corrcoef(columns), seed=0)
    limits = stats.norm.isf(actual["p_value"].to_numpy() / 2)[:, None] * np.ones(3)
    assert_allclose(actual["p_adjusted"], [1 - normal.cdf(limit, lower_limit=-limit) for limit in limits], rtol=0.01)


@pytest.mark.parametrize("formula", ["pas ~ group * time", "pas ~ group * time + (1 | id)"])
def test_equivalent_schemes_are_not_penalized(formula):
    actual = compute_odds_ratios(OrdinalPAS(formula), SWALLOWS.replace({"pas": {4: 3}}), ["1-3|4-8", "1-4|5-8"])
    assert_allclose(actual["p_adjusted"], actual["p_value"], rtol=1e-3)


def test_effect_between_participants_is_adjusted_from_its_likelihood_ratio_test():
    model, schemes = BinaryPAS("pas ~ group + (1 | id)"), ["invasion", "aspiration"]
    fits = [clone(model).set_params(scheme=scheme).fit(SWALLOWS) for scheme in schemes]
    p_values = np.array([fit.anova().to_frame()["p_value"].item() for fit in fits])
    influence = np.hstack([compute_participant_influence(fit.result_.submodels[0], np.eye(3)[1:2]) for fit in fits])
    actual = compute_odds_ratios(model, schemes=schemes)
    assert_allclose(actual["p_value"], [fit.summary().to_frame()["p_value"][1] for fit in fits], rtol=1e-6)
    assert_allclose(actual["p_adjusted"], adjust_p_values(p_values, influence), rtol=1e-4)
    assert not np.allclose(p_values, actual["p_value"], rtol=0.01)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
@pytest.mark.parametrize("formula", ["pas ~ group", "pas ~ group + (1 | id)"])
def test_separated_scheme_counts_as_independent_and_unfittable_scheme_not_at_all(formula):
    frame = make_swallows(12)
    frame["pas"] = frame["pas"].clip(upper=np.where(frame["group"] == "treated", 5, 7))
    actual = compute_odds_ratios(BinaryPAS(formula), frame, ["unsafe", "aspiration", "silent"])
    assert actual["scheme"].tolist() == ["unsafe", "aspiration"]
    assert_allclose(actual["p_adjusted"], 1 - (1 - actual["p_value"]) ** 2, rtol=0.01)


def test_every_logit_of_a_term_counts_as_a_test_and_ridge_has_none():
    actual = compute_odds_ratios(MultinomialPAS("pas ~ group"), schemes=["depth"])
    assert (actual["p_adjusted"] > actual["p_value"]).all()
    assert compute_odds_ratios(OrdinalPAS("pas ~ group", alpha=1))["p_adjusted"].isna().all()


def test_errors_are_clustered_on_the_participants_however_they_are_given():
    expected = BinaryPAS("pas ~ age", scheme="unsafe", cluster="id").fit(SWALLOWS).summary().to_frame()["p_value"][1]
    restarted = SWALLOWS.assign(id=SWALLOWS.groupby("group", observed=True)["id"].rank(method="dense"))
    selector = make_column_transformer((StandardScaler(), ["age"]))
    for model, frame, participant in [
        (BinaryPAS("pas ~ age"), SWALLOWS.rename(columns={"id": "subj"}), None),
        (BinaryPAS("pas ~ age"), SWALLOWS.rename(columns={"id": "x"}), "x"),
        (BinaryPAS("pas ~ age"), restarted, ["group", "id"]),
        (BinaryPAS("pas ~ age", cluster=["group", "id"]), restarted, None),
        (make_pipeline(selector, BinaryPAS()), SWALLOWS, None),
    ]:
        assert compute_odds_ratios(model, frame, ["unsafe"], participant=participant)[
            "p_value"
        ].item() == pytest.approx(expected)
    independent = BinaryPAS("pas ~ age", scheme="unsafe", cluster=False)
    expected = independent.fit(SWALLOWS).summary().to_frame()["p_value"][1]
    for model, participant in (independent, None), (BinaryPAS("pas ~ age"), False):
        assert compute_odds_ratios(model, SWALLOWS, ["unsafe"], participant=participant)[
            "p_value"
        ].item() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
@pytest.mark.parametrize("terms", ["(time | id)", "(1 | id) + (1 | rater)"])
def test_schemes_are_compared_under_general_random_terms(terms):
    frame = make_swallows(16, random_state=0).assign(rater=lambda data: data.index % 5)
    model = OrdinalPAS(f"pas ~ time + {terms}")
    rows = compare_schemes(model, frame, ["invasion", "unsafe"], cv=2, random_state=0).odds_ratios
    expected = [
        model.set_params(scheme=name).fit(frame).summary().to_frame()["p_value"].dropna().iloc[-1]
        for name in rows["scheme"]
    ]
    assert rows["p_value"].tolist() == pytest.approx(expected)
    assert rows["p_adjusted"].between(rows["p_value"], 2 * rows["p_value"]).all()


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
def test_predefined_folds_follow_the_rows_that_are_kept():
    frame, folds = SWALLOWS.assign(age=SWALLOWS["age"].mask(SWALLOWS.index < 3)), pd.factorize(SWALLOWS["id"])[0] % 3
    actual, expected = (
        compare_schemes(
            BinaryPAS("pas ~ age"), frame[start:], ["unsafe"], cv=PredefinedSplit(folds[start:]), random_state=0
        )
        for start in (0, 3)
    )
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())
