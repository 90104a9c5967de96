"""Behaviour that scikit-learn's tools assume without checking it."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_close, load_dataset, parametrize_estimators, raises_error, warns_diagnostic

import skpas
from skpas import BinaryPAS, OrdinalPAS, PASRecoder, ZeroCellChecker
from skpas._diagnostics import select_diagnostics
from skpas.estimators.pipeline import count_imputed_cells, predict_all_rows
from skpas.exceptions import AliasingWarning, DataError, FormulaError, SkpasWarning

FRAME = load_dataset().assign(noise=np.random.default_rng(0).normal(size=400))
UNSAFE = FRAME["pas"] >= 3


@pytest.mark.parametrize("transformer", [PASRecoder("three-level"), PASRecoder(), ZeroCellChecker("pas ~ age")])
@pytest.mark.parametrize("container", ["pandas", "polars"])
@pytest.mark.parametrize("is_global", [False, True])
def test_set_output_keeps_the_names_of_reordered_and_omitted_columns(transformer, container, is_global):
    frame = FRAME[["age", "noise", "pas"]]
    pipeline = make_pipeline(clone(transformer), OrdinalPAS("pas ~ age + noise"))
    expected = pipeline.fit(frame).predict_proba(frame)
    with config_context(transform_output=container) if is_global else nullcontext():
        pipeline = clone(pipeline if is_global else pipeline.set_output(transform=container)).fit(frame)
        for X in (frame[["noise", "age", "pas"]], frame[["noise", "age"]], pl.from_pandas(frame[["noise", "age"]])):
            assert_close(pipeline.predict_proba(X), expected, 1e-12)
            assert isinstance(pipeline[0].transform(X), pd.DataFrame if container == "pandas" else pl.DataFrame)


def test_roc_auc_scorer_uses_the_probability_of_its_positive_class():
    outcome = pd.Categorical(np.where(UNSAFE, "aspirated", "safe"), ["safe", "aspirated"], ordered=True)
    frame = FRAME.assign(outcome=outcome)
    model = BinaryPAS("outcome ~ consistency + age").fit(frame)
    expected = roc_auc_score(UNSAFE, model.predict_category_proba(frame)["aspirated"])
    assert expected > 0.6
    assert_close(get_scorer("roc_auc")(model, frame, frame["outcome"]), expected, 1e-12)


@parametrize_estimators
@pytest.mark.parametrize("formula", ["~ noise + group + age", "~ center(noise) + C(group) + I(age)"])
def test_coefficients_follow_the_columns_of_x(make_model, formula):
    X = FRAME[["age", "noise", "group"]]
    model, expected = make_model(formula).fit(X, FRAME["pas"]), make_model().fit(X, FRAME["pas"])
    assert_close(model.coef_, expected.coef_)
    assert all(column in name for column, name in zip(X, model.coef_names_, strict=True))


def test_feature_selectors_choose_the_informative_column():
    X = pd.DataFrame({"a": FRAME["noise"], "b": (FRAME["consistency"] == "thin") * 1.0})
    selectors = [SelectFromModel(BinaryPAS("~ b + a"), max_features=1), RFE(BinaryPAS(), n_features_to_select=1)]
    assert [list(selector.fit(X, UNSAFE).get_feature_names_out()) for selector in selectors] == [["b"], ["b"]]


def test_coefficients_that_are_not_the_columns_of_x_are_never_used_silently():
    X = FRAME[["noise", "age"]]
    with warns_diagnostic(SkpasWarning, "coefficients_not_features", "I(age ** 2)"):
        SelectFromModel(BinaryPAS("~ age + I(age**2)")).fit(X, UNSAFE)
    with pytest.raises((IndexError, ValueError)):
        SelectFromModel(BinaryPAS("~ age")).fit_transform(X, UNSAFE)


@parametrize_estimators
def test_score_uses_y(make_model):
    model, reversed_scores = make_model("pas ~ consistency").fit(FRAME), FRAME["pas"].to_numpy()[::-1]
    assert_close(model.score(FRAME, reversed_scores), model.score(FRAME.assign(pas=reversed_scores)), 1e-12)
    importances = permutation_importance(model, FRAME, FRAME["pas"], n_repeats=1, random_state=0).importances_mean
    assert list(FRAME.columns[importances != 0]) == ["consistency"]


def test_score_refuses_y_that_is_shuffled_or_encoded_differently():
    model = BinaryPAS("I(pas >= 3) ~ consistency").fit(FRAME)
    assert model.score(FRAME, UNSAFE) == model.score(FRAME)
    with raises_error(DataError, "label_mismatch", "y"):
        model.score(FRAME, FRAME["pas"])
    with raises_error(DataError, "index_mismatch", "y"):
        model.score(FRAME, UNSAFE.sample(frac=1, random_state=0))


@pytest.mark.parametrize("wrapper", [TunedThresholdClassifierCV, FixedThresholdClassifier, FrozenEstimator])
def test_prediction_functions_unwrap_threshold_and_frozen_estimators(wrapper):
    pipeline = make_pipeline(PASRecoder("unsafe"), BinaryPAS("pas ~ consistency + age")).fit(FRAME, UNSAFE)
    fitted = wrapper(pipeline).fit(FRAME, UNSAFE)
    assert_close(skpas.predict_risk(fitted, FRAME, at_least=3), pipeline.predict_proba(FRAME)[:, 1], 1e-12)
    assert str(skpas.summary(fitted)) == str(skpas.summary(pipeline))


def test_summary_notes_a_search_inside_a_pipeline():
    search = GridSearchCV(OrdinalPAS("pas ~ age"), {"scheme": ["depth", "unsafe"]}, cv=2)
    assert select_diagnostics(skpas.summary(make_pipeline(PASRecoder(), search).fit(FRAME)).notes, "selected_by_search")


@pytest.mark.parametrize(
    ("transformer", "expected_count"),
    [
        (SimpleImputer(), 100),
        (make_pipeline(StandardScaler(), KNNImputer()), 100),
        (make_column_transformer((SimpleImputer(), ["age"]), verbose_feature_names_out=False), 100),
        (make_column_transformer((SimpleImputer(), [1]), ("passthrough", [0]), verbose_feature_names_out=False), 0),
        (StandardScaler(), None),
    ],
)
@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_imputers_are_found_at_any_depth(transformer, expected_count):
    X = FRAME[["age", "noise"]].assign(age=FRAME["age"].mask(FRAME.index < 100), noise=FRAME["noise"].shift(7))
    pipeline = make_pipeline(transformer, BinaryPAS("~ age")).set_output(transform="pandas").fit(X, UNSAFE)
    assert bool(select_diagnostics(skpas.summary(pipeline).notes, "single_imputation")) == (expected_count is not None)
    assert count_imputed_cells(pipeline, X) == (expected_count or 0)


def test_recoder_without_its_column_points_to_the_scheme_of_the_model():
    with raises_error(FormulaError, "unknown_column", "ordinalpas__scheme"):
        make_pipeline(PASRecoder("three-level"), OrdinalPAS()).fit(FRAME[["age"]], FRAME["pas"])


def test_recoder_refuses_category_codes():
    with pytest.raises(DataError, match="category"):
        PASRecoder("categorical", column="category").fit(pd.DataFrame({"category": [1, 2, 3, 4] * 5}))


def test_aliasing_note_names_no_python_method_on_the_command_line():
    frame = FRAME.query("group == 'treated' or consistency != 'nectar'")
    with warns_diagnostic(AliasingWarning, "aliased_columns", "contrasts()"):
        model = BinaryPAS("pas ~ group * consistency", scheme="unsafe").fit(frame)
    (note,) = select_diagnostics(model.result_.diagnostics, "aliased_columns")
    assert "contrasts()" not in note.render_text("cli")


def test_predict_all_rows_gives_a_reason_for_each_invalid_row():
    model = OrdinalPAS("pas ~ consistency + np.log(age)", scheme="three-level").fit(FRAME)
    X = pd.DataFrame(
        {
            "consistency": ["thin", "honey", None, "thin", "thin", "thin", "puree"],
            "age": [70, 70, 70, "n/k", " ", -1, "65"],
        },
        index=list("abcdefg"),
    )
    probabilities, reasons = predict_all_rows(model, X)
    expected = model.predict_category_proba(X.loc[["a", "g"]])
    pd.testing.assert_frame_equal(probabilities, expected.reindex(X.index))
    assert list(reasons == "") == [True, *[False] * 5, True]
    assert ["consistency" in reason for reason in reasons[1:-1]] == [True, True, False, False, False]
    assert all("age" in reason for reason in reasons[3:-1])
    assert len(set(reasons)) == 6
    assert predict_all_rows(model, X.iloc[1:3])[0].isna().all(axis=None)
