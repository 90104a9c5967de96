"""power, compared with asymptotic theory and with the public estimator."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import skpas
from skpas import OrdinalPAS, find_sample_size, power, simulate_trial
from skpas.evaluation.power_simulation import SimulationPlan
from skpas.evaluation.simulation import LEVELS, PREDICTORS, Trial
from skpas.evaluation.trial_analysis import ANALYSES, analyze_trial
from skpas.exceptions import FitError, SeparationWarning, SkpasError, SkpasWarning
from tests.support import raises_error

BASELINE = np.array([40, 17, 14, 4, 8, 3, 6, 8]) / 100
ignore_separation = pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")


TREATMENT_TERMS = {
    "parallel": "group[T.treated]",
    "pre-post": "group[T.treated]:time[T.post]",
    "crossover": "treatment[T.treated]",
}


def convert_to_trial(frame, n_swallows):
    visits = frame.iloc[::n_swallows]
    codes = {name: visits[name].cat.codes.to_numpy() for name in frame if name in LEVELS}
    return Trial(visits["id"].to_numpy() - 1, codes, frame["pas"].to_numpy().reshape(-1, n_swallows))


@ignore_separation
@pytest.mark.parametrize("design", PREDICTORS)
@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("scheme", ["full", "categorical", "aspiration"])
def test_trial_analysis_matches_public_estimator(design, analysis, scheme):
    for seed, odds_ratio in enumerate([1, 0.4, 0.002]):
        frame = simulate_trial(BASELINE, odds_ratio, 20, 4, 1, design=design, dropout=0.15, random_state=seed)
        trial_result = analyze_trial(convert_to_trial(frame, 4), PREDICTORS[design], skpas.Scheme(scheme), analysis)
        if analysis == "worst score":
            frame = skpas.aggregate(frame, "pas", by=list(frame.columns[:-1]), scheme=scheme)
        is_clustered = analysis == "every swallow, clustered"
        random_term = " + (1 | id)" if frame["id"].duplicated().any() and not is_clustered else ""
        formula = f"pas ~ {PREDICTORS[design]}{random_term}"
        model = OrdinalPAS(formula, scheme=scheme, cluster="id" if is_clustered else None)
        if trial_result.failure:
            with raises_error(FitError, trial_result.failure.code):
                model.fit(frame)
            continue
        expected = model.fit(frame).summary().to_frame().set_index("term").loc[TREATMENT_TERMS[design], "p_value"]
        assert trial_result.p_value == pytest.approx(expected, rel=1e-5)
        assert trial_result.firth == model.firth_


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
def test_dropout_that_empties_a_cell_counts_as_failure():
    table = power(BASELINE, 0.5, 6, design="pre-post", dropout=0.9, analyses="every swallow", trials=20, random_state=0)
    assert table.to_frame()["n_failed"].item() >= 15


@ignore_separation
def test_crossover_has_more_power_than_pre_post_trial():
    options = {"change_sd": 0.5, "analyses": "every swallow", "trials": 50, "random_state": 0}
    crossover, pre_post = (
        power(BASELINE, 0.4, 20, schemes="depth", design=design, **options).to_frame()["estimate"].item()
        for design in ("crossover", "pre-post")
    )
    assert crossover > pre_post + 0.2


def test_odds_ratio_list_gives_rows_of_separate_calls():
    options = {"swallows": 1, "sd": 0, "trials": 40, "random_state": 5}
    rows = power(BASELINE, [0.8, 0.4], 80, **options).to_frame()
    assert rows["odds_ratio"].tolist() == [0.8, 0.4]
    assert rows.tail(1).reset_index(drop=True).equals(power(BASELINE, 0.4, 80, **options).to_frame())


def test_sample_size_matches_whitehead_formula_and_power():
    """n = 12 (z + Φ⁻¹(target))² / (log(OR)² (1 - Σ p³)), where p averages the two arms."""
    p = (BASELINE + np.diff([0, *expit(logit(BASELINE.cumsum()[:-1]) - np.log(0.5)), 1])) / 2
    expected = 12 * stats.norm.ppf([0.975, 0.8]).sum() ** 2 / (np.log(0.5) ** 2 * (1 - (p**3).sum()))
    options = {"swallows": 1, "sd": 0, "trials": 600, "random_state": 0}
    rows = find_sample_size(BASELINE, 0.5, **options).to_frame()
    assert rows["participants"].item() == pytest.approx(expected, rel=0.12)
    assert 0.8 <= rows["estimate"].item() < 0.85
    assert rows.equals(power(BASELINE, 0.5, rows["participants"].item(), **options).to_frame())


@pytest.mark.parametrize(
    ("overrides", "code", "name"),
    [
        ({"odds_ratio": 1}, "invalid_parameter", "odds_ratio"),
        ({"target": 80}, "invalid_parameter", "target"),
        ({"target": 0.04}, "invalid_parameter", "alpha"),
        ({"odds_ratio": 0.99}, "size_limit", "5,000"),
    ],
)
def test_unreachable_sample_size_raises(overrides, code, name):
    with raises_error(SkpasError, code, name):
        find_sample_size(BASELINE, **{"odds_ratio": 0.5, "swallows": 1, "trials": 20, "random_state": 0} | overrides)


@ignore_separation
def test_type_i_error_is_nominal():
    table = power(BASELINE, 1, 40, 4, schemes="depth", trials=800, random_state=0).to_frame()
    assert table["analysis"].tolist() == ["every swallow", "worst score"]
    assert_allclose(table["estimate"], 0.05, atol=3 * np.sqrt(0.05 * 0.95 / 800))
    assert not table["n_failed"].any()


@pytest.mark.parametrize(("scheme", "odds_ratio", "n"), [("full", 0.5, 200), ("three-level", 1.6, 400)])
def test_power_matches_whitehead_formula(scheme, odds_ratio, n):
    """Power is Φ(|log OR| √V - z), where V = n³ (1 - Σ p³) / (12 (n + 1)²) and p averages the two arms."""
    treated = np.diff([0, *expit(logit(BASELINE.cumsum()[:-1]) - np.log(odds_ratio)), 1])
    p = np.array([(BASELINE + treated)[np.subtract(group, 1)].sum() / 2 for group in skpas.Scheme(scheme).groups])
    information = n**3 * (1 - (p**3).sum()) / (12 * (n + 1) ** 2)
    expected = stats.norm.cdf(abs(np.log(odds_ratio)) * np.sqrt(information) - stats.norm.ppf(0.975))
    row = power(BASELINE, odds_ratio, n, 1, 0, scheme, trials=1500, random_state=0).to_frame().squeeze()
    assert row["estimate"] == pytest.approx(expected, abs=3 * row["std_error"])
    interval = stats.binomtest(round(row["estimate"] * 1500), 1500).proportion_ci(method="wilson")
    assert (row["conf_low"], row["conf_high"]) == pytest.approx(interval)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
def test_power_decreases_with_dichotomization_aggregation_and_smaller_samples():
    table = power(
        BASELINE, 0.4, [16, 40], 6, 0.7, ["full", "silent"], trials=60, analyses=list(ANALYSES)[1:], random_state=0
    )
    actual = table.to_frame().set_index(["participants", "scheme", "analysis"])["estimate"]
    highest_power = actual[40, "full", "every swallow, clustered"]
    assert highest_power > actual[16, "full", "every swallow, clustered"]
    assert highest_power > actual[40, "silent", "every swallow, clustered"]
    assert highest_power > actual[40, "full", "worst score"]


def test_result_row_is_independent_of_other_grid_points():
    options = {"swallows": 1, "sd": 0, "trials": 40, "random_state": 5}
    grid_table = power(BASELINE, 0.5, [60, 90], schemes=["depth", [[1, 2], range(3, 9)]], **options).to_frame()
    single_table = power(BASELINE, 0.5, 90, schemes=[[1, 2], [3, 4, 5, 6, 7, 8]], **options).to_frame()
    assert grid_table.tail(1).reset_index(drop=True).equals(single_table)


def test_failed_trials_are_counted_and_warnings_are_deduplicated():
    with warnings.catch_warnings(record=True) as warning_records:
        warnings.simplefilter("always")
        table = power({1: 9, 8: 1}, 1, 8, 1, 0, trials=200, random_state=0)
    row = table.to_frame().squeeze()
    assert [record.category for record in warning_records] == [SeparationWarning, SkpasWarning]
    assert row["n_failed"] / 200 == pytest.approx(0.9**8, abs=0.1)
    assert warning_records[0].message.args[0].fields["task_count"] == row["n_firth"]
    assert table.notes[-1].code == "failed_analyses"
    assert f"{row['n_failed']} of 200" in table.notes[-1]


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning")
def test_failed_trial_counts_as_nonrejection():
    row = power({1: 1, 2: 1}, 0.5, 20, 1, 0, "aspiration", trials=20).to_frame()
    assert (row["n_failed"].item(), row["estimate"].item()) == (20, 0)


@pytest.mark.parametrize(
    ("overrides", "code", "name"),
    [
        ({"baseline": [1, 2, 3]}, "invalid_baseline", "3"),
        ({"baseline": {1: 5, 9: 5}}, "invalid_baseline", "9"),
        ({"baseline": {1: 5, 3: -1}}, "invalid_baseline", "negative"),
        ({"baseline": "thin"}, "invalid_baseline", "baseline"),
        ({"baseline": {1: 5}}, "invalid_baseline", "baseline"),
        ({"baseline": {"A": 5, "B": 1}, "schemes": ["categorical", "unsafe"]}, "invalid_baseline", "'A'"),
        ({"odds_ratio": 0}, "invalid_parameter", "odds_ratio"),
        ({"odds_ratio": np.nan}, "invalid_parameter", "odds_ratio"),
        ({"participants": [20, 2.5]}, "invalid_parameter", "participants"),
        ({"participants": []}, "invalid_parameter", "participants"),
        ({"participants": 500_000}, "size_limit", "1,000,000"),
        ({"trials": 900_000}, "size_limit", "1,800,000"),
        ({"design": "cohort"}, "invalid_parameter", "crossover"),
        ({"allocation": 0}, "invalid_parameter", "allocation"),
        ({"dropout": 20}, "invalid_parameter", "dropout"),
        ({"change_sd": 1}, "invalid_parameter", "parallel"),
        ({"odds_ratio": [0.5, -1]}, "invalid_parameter", "odds_ratio"),
        ({"sd": -1}, "invalid_parameter", "sd"),
        ({"swallows": 0}, "invalid_parameter", "swallows"),
        ({"alpha": 5}, "invalid_parameter", "alpha"),
        ({"schemes": []}, "invalid_parameter", "schemes"),
        ({"schemes": ["deep"]}, "invalid_scheme", "deep"),
        ({"analyses": "mean"}, "invalid_parameter", "worst score"),
        ({"random_state": "a"}, "invalid_parameter", "random_state"),
        ({"n_jobs": 0}, "invalid_parameter", "n_jobs"),
    ],
)
def test_invalid_argument_raises_before_any_trial(monkeypatch, overrides, code, name):
    monkeypatch.setattr(SimulationPlan, "run_trial", lambda *_: pytest.fail("A trial was simulated."))
    with raises_error(SkpasError, code, name):
        power(**{"baseline": BASELINE, "odds_ratio": 0.5, "participants": 20} | overrides)
