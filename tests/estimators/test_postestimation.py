"""Risk intervals, residuals, simulation, and the interfaces to statsmodels and maketables."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from support import MODEL_FACTORIES, assert_close, load_dataset, make_normal_grid, raises_error

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import DataError, SkpasError, SkpasWarning

FRAME = load_dataset("repeated").assign(rater=lambda frame: np.arange(len(frame)) % 6)
CASES = [
    *((family, terms) for family in MODEL_FACTORIES for terms in ("independent", "detected", "(1 | id)")),
    ("ordinal", "(1 + time | id) + offset(volume / 9)"),
    ("sequential", "(1 | id) + (1 | rater)"),
]
parametrize_cases = pytest.mark.parametrize(("family", "terms"), CASES)


@cache
def fit_case(family, terms):
    formula = "pas ~ time + volume" + (f" + {terms}" if "|" in terms else "")
    return MODEL_FACTORIES[family](formula, cluster=False if terms == "independent" else None).fit(FRAME)


@parametrize_cases
def test_risk_interval_equals_the_margin_at_the_same_values_and_survives_saving(family, terms, tmp_path):
    model, rows = fit_case(family, terms), FRAME.iloc[[30, 3]]
    interval = model.predict_risk_interval(rows, level=0.9)
    assert list(interval) == ["risk", "conf_low", "conf_high"]
    assert list(interval.index) == [30, 3]
    assert_close(interval["risk"], model.predict_risk(rows), 1e-12)
    for index, row in rows.iterrows():
        margin = model.margins({"time": row["time"], "volume": row["volume"]}, at_least=6, level=0.9).to_frame()
        assert_close(interval.loc[index], margin[["estimate", "conf_low", "conf_high"]].iloc[0], 1e-6)
    skpas.save_model(model, tmp_path / "model.json")
    loaded = skpas.load_model(tmp_path / "model.json")
    assert_close(loaded.predict_risk_interval(rows, level=0.9), interval, 1e-10)
    assert_close(loaded.compute_residuals(rows), model.compute_residuals(rows), 1e-10)
    assert_close(loaded.to_statsmodels().cov_params(), model.to_statsmodels().cov_params(), 1e-10)
    assert loaded.simulate_scores(FRAME, 0).equals(model.simulate_scores(FRAME, 0))


def test_risk_interval_edge_cases():
    assert fit_case("ordinal", "(1 | id)").predict_risk_interval(FRAME.head(0)).shape == (0, 3)
    with raises_error(SkpasError, "inference_unsupported", "predict_risk_interval"):
        OrdinalPAS("pas ~ time", alpha=1).fit(FRAME).predict_risk_interval(FRAME)
    model = BinaryPAS("pas ~ volume + twice", scheme="unsafe")
    with pytest.warns(SkpasWarning):
        model.fit(FRAME.assign(twice=2 * FRAME["volume"]))
    with pytest.warns(SkpasWarning):
        interval = model.predict_risk_interval(pd.DataFrame({"volume": 5, "twice": [10, 3]}), 3)
    assert list(interval["conf_low"].isna()) == [False, True]


def test_residuals_are_centered_mid_ranks_without_predictors():
    residuals = OrdinalPAS("pas ~ 1").fit(FRAME).compute_residuals(FRAME)
    assert_close(residuals, (2 * stats.rankdata(FRAME["pas"]) - 1) / len(FRAME) - 1)


def test_binary_residuals_are_outcome_minus_risk_and_keep_incomplete_rows():
    model, expected = fit_case("binary", "(1 | id)"), FRAME["pas"] >= 6
    expected = expected - model.predict_risk(FRAME)
    assert_close(model.compute_residuals(FRAME.drop(columns="pas"), FRAME["pas"]), expected)
    incomplete = FRAME.assign(pas=FRAME["pas"].mask(FRAME.index == 0), volume=FRAME["volume"].mask(FRAME.index == 1))
    with pytest.warns(SkpasWarning):
        residuals = model.compute_residuals(incomplete)
    assert residuals[:2].isna().all()
    assert_close(residuals[2:], expected[2:])


def test_residuals_need_an_order():
    frame = FRAME.assign(bolus=np.resize(["cup", "spoon", "straw"], len(FRAME)))
    with raises_error(DataError, "unordered_response", "bolus"):
        MultinomialPAS("bolus ~ volume").fit(frame).compute_residuals(frame)


@parametrize_cases
def test_simulated_scores_have_the_predicted_distribution(family, terms):
    model, n_rows = fit_case(family, terms), 20_000
    rows = FRAME.iloc[np.full(n_rows, 30)].assign(id=np.arange(n_rows), rater=np.arange(n_rows))
    scores = model.simulate_scores(rows, random_state=1)
    assert set(scores) <= set(FRAME["pas"])
    assert scores.index.equals(rows.index)
    assert_close((scores >= 6).mean(), model.predict_risk(rows.head(1)), 0.01)


def test_simulated_scores_share_each_groups_effects():
    model = BinaryPAS("pas ~ volume + (1 + volume | id)", scheme="unsafe").fit(FRAME)
    rows = pd.DataFrame({"id": np.arange(60_000) // 2, "volume": FRAME["volume"].max()})
    events, design = model.simulate_scores(rows, 2).to_numpy().reshape(-1, 2) >= 3, np.array([1, rows["volume"][0]])
    sd, (points, weights) = (
        np.sqrt(design @ model.random_covariances_["(1 + volume | id)"] @ design),
        make_normal_grid(),
    )
    risks = expit(design @ [*model.intercept_, *model.coef_[0]] + sd * points)
    assert weights @ risks**2 > (weights @ risks) ** 2 + 0.03
    assert_close(events.all(axis=1).mean(), weights @ risks**2, 0.01)
    with raises_error(DataError, "invalid_rows", "(1 + volume | id)"):
        model.simulate_scores(rows.head(2).assign(id=[1, None]))
    with raises_error(SkpasError, "invalid_parameter", "random_state"):
        model.simulate_scores(rows, "seed")


def test_simulated_categories_can_be_refitted():
    frame = skpas.datasets.load_steele_2017()
    model = OrdinalPAS("category ~ group").fit(frame)
    simulated = frame.assign(category=model.simulate_scores(frame, np.random.RandomState(0)))
    assert OrdinalPAS("category ~ group").fit(simulated).categories_ == ["A", "B", "C", "D"]


@parametrize_cases
def test_statsmodels_results_equal_the_wald_summary(family, terms):
    model = fit_case(family, terms)
    results = model.to_statsmodels()
    table = model.summary(method="wald").to_frame().query("odds_ratio.notna()")
    actual = np.column_stack([results.params, results.bse, results.pvalues, results.conf_int()])
    assert_close(actual, table[["estimate", "std_error", "p_value", "conf_low", "conf_high"]], 1e-9)
    assert results.params.index.is_unique
    assert results.params.index[-1] in str(results.summary())
    assert np.linalg.eigvalsh(results.cov_params()).min() > 0
    identity = np.eye(len(table))
    assert_close(results.t_test(identity).pvalue, table["p_value"], 1e-9)
    assert_close(results.t_test(identity).summary_frame().iloc[:, -1], table["conf_high"], 1e-9)
    assert_close(results.wald_test(identity[-1]).pvalue, table["p_value"].iloc[-1], 1e-9)
    assert_close(results.t_test(f"{results.params.index[-1]} = 0").pvalue, table["p_value"].iloc[-1], 1e-9)


def test_statsmodels_tests_equal_anova_and_contrasts():
    frame = FRAME.assign(bolus=np.resize(["a", "b", "c"], len(FRAME)))
    model = OrdinalPAS("pas ~ bolus", scheme="depth").fit(frame)
    test = model.to_statsmodels().wald_test("bolus[T.b] = 0, bolus[T.c] = 0")
    assert_close(test.pvalue, model.anova().to_frame()["p_value"], 1e-9)
    model = OrdinalPAS("pas ~ bolus + group + (1 | id)", scheme="depth").fit(frame)
    test = model.to_statsmodels().t_test("bolus[T.c] - bolus[T.b]")
    assert_close(test.pvalue, model.contrasts("bolus", adjust=None).to_frame()["p_value"].iloc[-1], 1e-9)


@pytest.mark.parametrize(
    ("columns", "cluster", "has_tests"), [(["age"], None, False), (["age", "id"], None, True), (["age"], False, True)]
)
def test_summary_withholds_tests_when_a_pipeline_drops_the_participants(columns, cluster, has_tests):
    select = make_column_transformer(("passthrough", columns), verbose_feature_names_out=False)
    model = BinaryPAS("~ age", scheme="unsafe", cluster=cluster)
    pipeline = make_pipeline(select.set_output(transform="pandas"), model).fit(FRAME, FRAME["pas"])
    for table in (skpas.summary(pipeline), skpas.summary(make_pipeline(select, model.remove_data()))):
        assert list(table.to_frame()["p_value"].notna()) == [has_tests] * 2
        assert bool(select_diagnostics(table.notes, "participants_dropped")) != has_tests
        assert_close(table.to_frame()["estimate"].iloc[-1], model.coef_.item())


def test_maketables_protocol_gives_the_summary():
    model = fit_case("ordinal", "detected")
    row, expected = model.__maketables_coef_table__.loc["volume"], model.summary().to_frame().iloc[-1]
    assert_close(row[["b", "se", "p", "ci95l"]], expected[["estimate", "std_error", "p_value", "conf_low"]])
    assert (model.__maketables_depvar__, model.__maketables_stat__("N")) == ("pas", len(FRAME))
    assert not hasattr(OrdinalPAS(), "__maketables_coef_table__")


@pytest.mark.parametrize("formula", ["pas ~ volume * age", "pas ~ age"])
def test_selector_cannot_pair_coefficients_with_a_frame_that_holds_the_response(formula):
    frame = FRAME[["pas", "age", "volume"]]
    selector = SelectFromModel(BinaryPAS(formula, scheme="unsafe")).fit(frame)
    assert selector.estimator_.coef_.shape == (1, len(selector.estimator_.coef_names_))
    with raises_error(SkpasError, "coefficients_not_features", "age"):
        selector.get_support()


def test_loaded_model_refuses_a_missing_value_code(tmp_path):
    skpas.save_model(fit_case("binary", "independent"), tmp_path / "model.json")
    with pytest.raises(DataError, match="999"):
        skpas.load_model(tmp_path / "model.json").predict_risk(FRAME.head(2).assign(volume=[1, 999]))


def test_listing_attributes_computes_no_covariance():
    model = BinaryPAS("pas ~ time", scheme="unsafe").fit(FRAME)
    assert {"coef_", "summary"} <= set(dir(model))
    assert "covariance_estimate" not in vars(model.result_.submodels[0])
