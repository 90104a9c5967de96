"""Pooled tables, plots and model comparisons of a Pipeline whose transformer drops the participant column."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

import skpas
from skpas import MultipleImputation, OrdinalPAS, SequentialPAS, plots
from skpas._diagnostics import select_diagnostics
from skpas.datasets import make_swallows
from skpas.estimators.pipeline import unwrap_inference_model

COMPLETE = make_swallows(40, random_state=0)
INCOMPLETE = COMPLETE.assign(age=COMPLETE["age"].mask(COMPLETE["id"] % 7 == 0))
FORMULA = "pas ~ consistency + age"
PARTICIPANT_CASES = [([], None, False), (["id"], None, True), ([], False, True)]


def fit_pipeline(model, frame, identifier_columns=()):
    columns = ["pas", "consistency", "age", *identifier_columns]
    selector = make_column_transformer(("passthrough", columns), verbose_feature_names_out=False)
    return make_pipeline(selector.set_output(transform="pandas"), model).fit(frame)


def make_imputation(model):
    return MultipleImputation(model, n_imputations=3, random_state=0)


@pytest.mark.parametrize("frame", [COMPLETE, INCOMPLETE], ids=["complete", "incomplete"])
@pytest.mark.parametrize(("identifier_columns", "cluster", "has_tests"), PARTICIPANT_CASES)
def test_pooled_summary_has_tests_only_with_participants(frame, identifier_columns, cluster, has_tests):
    model = make_imputation(OrdinalPAS(FORMULA, scheme="three-level", cluster=cluster))
    table = skpas.summary(fit_pipeline(model, frame, identifier_columns))
    actual, expected = table.to_frame(), model.summary().to_frame()
    assert (actual[["std_error", "conf_low", "conf_high", "p_value"]].tail(2).notna() == has_tests).all(axis=None)
    assert bool(select_diagnostics(table.notes, "participants_dropped")) != has_tests
    np.testing.assert_allclose(actual["estimate"], expected["estimate"])
    assert expected["p_value"].tail(2).notna().all()


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
@pytest.mark.parametrize("estimator", [OrdinalPAS(FORMULA, scheme="three-level"), SequentialPAS(FORMULA)])
def test_pooled_margins_keep_estimates_without_intervals(estimator):
    pipeline = fit_pipeline(model := make_imputation(estimator), INCOMPLETE)
    actual = unwrap_inference_model(pipeline).margins("consistency").to_frame()
    assert actual[["conf_low", "conf_high"]].isna().all(axis=None)
    np.testing.assert_allclose(actual["estimate"], model.margins("consistency").to_frame()["estimate"])


def test_pooled_plot_has_no_intervals():
    pipeline = fit_pipeline(make_imputation(OrdinalPAS(FORMULA, scheme="three-level")), INCOMPLETE)
    withheld, original = (
        plots.probabilities(fitted, "consistency", ax=Figure().subplots()) for fitted in (pipeline, pipeline[-1])
    )
    assert "95%" in original.get_xlabel()
    assert "95%" not in withheld.get_xlabel()


@pytest.mark.parametrize(("identifier_columns", "cluster", "has_tests"), PARTICIPANT_CASES)
def test_comparison_has_test_only_with_participants(identifier_columns, cluster, has_tests):
    pipelines = [
        fit_pipeline(OrdinalPAS(formula, scheme="three-level", cluster=cluster), COMPLETE, identifier_columns)
        for formula in ("pas ~ consistency", FORMULA)
    ]
    table = skpas.compare_models(*pipelines)
    assert table.to_frame()["p_value"].notna().tolist() == [False, has_tests]
    assert bool(select_diagnostics(table.notes, "participants_dropped")) != has_tests
