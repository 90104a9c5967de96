"""`scheme` defines the modelled categories; `y` defines `classes_` and the columns of `predict_proba`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from support import (
    MODEL_FACTORIES,
    THIN,
    assert_close,
    assert_probabilities,
    assert_same_fit,
    assert_same_table,
    get_summary_row,
    join_notes,
    load_dataset,
    make_balanced_frame,
    parametrize_estimators,
    raises_error,
)

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, recode
from skpas.exceptions import SkpasError

TERMS = "consistency + age"
FORMULA = f"pas ~ {TERMS}"
CUSTOM_SCHEME = {"mild": [1, 2], "bad": [3, 4, 5], "awful": [6, 7, 8]}

parametrize_multiclass_estimators = pytest.mark.parametrize("estimator", [OrdinalPAS, MultinomialPAS])


@pytest.fixture
def frame():
    return load_dataset()


def compute_label_probabilities(model, frame, scheme, y, weights=1):
    """P(label | x): the sum of P(category | x) times P(label | category)."""
    counts = pd.crosstab(recode(frame["pas"], scheme), y, values=weights * np.ones(len(frame)), aggfunc="sum").fillna(0)
    return np.asarray(model.predict_category_proba(frame)) @ counts.div(counts.sum(axis=1), axis=0).to_numpy()


# ---- Class labels with and without y ----


@parametrize_multiclass_estimators
def test_classes_without_y_are_the_sorted_scheme_categories(estimator, frame):
    model = estimator(FORMULA, scheme=CUSTOM_SCHEME).fit(frame.query("pas not in (3, 4, 5)"))
    predicted = model.predict_proba(frame)
    assert list(model.classes_) == ["awful", "bad", "mild"]
    assert list(model.categories_) == ["mild", "awful"]
    assert (predicted[:, 1] == 0).all()
    assert list(model.predict_category_proba(frame)) == ["mild", "bad", "awful"]
    assert_close(predicted, model.predict_category_proba(frame)[model.classes_], 1e-12)
    assert list(model.predict(frame)) == list(model.classes_[predicted.argmax(axis=1)])


def test_categories_without_scheme_are_observed_values():
    model = OrdinalPAS("pas ~ consistency").fit(make_balanced_frame())
    assert list(model.classes_) == list(model.categories_) == [1, 2, 3, 8]
    assert list(model.predict_category_proba(make_balanced_frame()).columns) == [1, 2, 3, 8]


@parametrize_multiclass_estimators
@pytest.mark.parametrize("formula", [TERMS, f"~ {TERMS}", FORMULA])
def test_classes_are_raw_scores_when_y_is_raw_scores(estimator, formula, frame):
    model = estimator(formula, scheme="categorical").fit(frame, frame["pas"])
    assert list(model.classes_) == list(range(1, 9))
    assert list(model.categories_) == list("ABCD")
    assert_same_fit(model, estimator(FORMULA, scheme="categorical").fit(frame))
    assert_close(
        model.predict_proba(frame), compute_label_probabilities(model, frame, "categorical", frame["pas"]), 1e-12
    )


def test_within_category_proportions_use_sample_weight(frame):
    model = OrdinalPAS(FORMULA, scheme="depth").fit(frame, frame["pas"], sample_weight=frame["count"])
    assert_close(
        model.predict_proba(frame),
        compute_label_probabilities(model, frame, "depth", frame["pas"], frame["count"]),
        1e-12,
    )


def test_string_classes_are_sorted(frame):
    y = np.asarray(recode(frame["pas"], CUSTOM_SCHEME), dtype=object)
    model = OrdinalPAS(FORMULA, scheme=CUSTOM_SCHEME).fit(frame, y)
    assert list(model.classes_) == ["awful", "bad", "mild"]
    assert_close(model.predict_proba(frame), model.predict_category_proba(frame)[["awful", "bad", "mild"]], 1e-12)


@parametrize_estimators
def test_binary_y_probability_equals_predicted_risk(make_model, frame):
    model = make_model(FORMULA).fit(frame, frame["pas"] >= 6)
    assert list(model.classes_) == [False, True]
    assert_same_fit(model, make_model(FORMULA).fit(frame))
    assert_close(model.predict_proba(frame)[:, 1], model.predict_risk(frame), 1e-12)
    assert roc_auc_score(frame["pas"] >= 6, model.predict_proba(frame)[:, 1]) > 0.55


@parametrize_estimators
def test_y_inconsistent_with_response_column_raises(make_model, frame):
    with raises_error(SkpasError, "label_mismatch", "pas"):
        make_model(FORMULA).fit(frame, frame["age"] > 65)


def test_y_may_split_recoded_categories(frame):
    y = frame["pas"] >= 6
    pipeline = make_pipeline(PASRecoder("categorical"), OrdinalPAS(FORMULA)).fit(frame, y)
    assert_close(
        pipeline.predict_proba(frame), compute_label_probabilities(pipeline[-1], frame, "categorical", y), 1e-12
    )


def test_one_sided_formula_without_y_raises(frame):
    with raises_error(SkpasError, "missing_response", " y "):
        OrdinalPAS(f"~ {TERMS}").fit(frame)


@parametrize_estimators
def test_array_input_matches_frame_input(make_model, frame):
    X = frame[["age", "count"]].to_numpy()
    model = make_model().fit(X, frame["pas"].to_numpy())
    assert model.n_features_in_ == 2
    assert_same_fit(model, make_model("pas ~ age + count").fit(frame))
    assert_probabilities(model.predict_proba(X))
    with pytest.raises(ValueError, match="NaN"):
        make_model().fit(np.where(X == 3, np.nan, X), frame["pas"])


@pytest.mark.parametrize(
    ("kind", "shape", "constants"),
    [
        ("binary", (1, 3), "intercept_"),
        ("multinomial", (2, 3), "intercept_"),
        ("sequential", (2, 3), "intercept_"),
        ("ordinal", (3,), "thresholds_"),
        ("adjacent", (3,), "thresholds_"),
    ],
)
def test_fitted_attributes_match_summary(kind, shape, constants, frame):
    model = MODEL_FACTORIES[kind](FORMULA).fit(frame)
    table = model.summary().to_frame()
    constant = table["term"].isin(["Intercept", "Threshold"])
    slopes = [table.loc[table["term"] == term, "estimate"] for term in ("consistency[T.puree]", THIN, "age")]
    assert model.coef_.shape == shape
    assert_close(model.coef_, np.transpose(slopes).reshape(shape), 1e-12)
    assert_close(getattr(model, constants), table.loc[constant, "estimate"], 1e-12)
    assert_close(model.aic_, 2 * len(table) - 2 * model.log_likelihood_)
    assert_close(model.bic_, np.log(400) * len(table) - 2 * model.log_likelihood_)
    assert np.all(model.n_iter_ >= 1)


# ---- BinaryPAS class labels ----


@pytest.mark.parametrize("formula", [TERMS, FORMULA])
@pytest.mark.parametrize("scheme", ["aspiration", {"safe": range(1, 6), "aspirated": range(6, 9)}], ids=str)
def test_binary_model_with_raw_scores_predicts_scheme_labels(formula, scheme, frame):
    model = BinaryPAS(formula, scheme=scheme).fit(frame, frame["pas"])
    expected = BinaryPAS(TERMS).fit(frame, frame["pas"] >= 6)
    labels = list(skpas.Scheme(scheme).labels)
    assert list(model.classes_) == sorted(labels)
    assert_close(
        pd.DataFrame(model.predict_proba(frame), columns=model.classes_)[labels], expected.predict_proba(frame), 1e-9
    )
    assert_close(model.score(frame, frame["pas"]), expected.score(frame, frame["pas"] >= 6), 1e-9)


def test_binary_model_scores_differing_from_response_column_raise(frame):
    with raises_error(SkpasError, "label_mismatch"):
        BinaryPAS(FORMULA, scheme="aspiration").fit(frame, frame["pas"] - 1)


@pytest.mark.parametrize("scheme", [None, "categorical"])
def test_binary_model_with_more_than_two_categories_raises(scheme, frame):
    with raises_error(SkpasError, "too_many_categories", "scheme"):
        BinaryPAS(FORMULA, scheme=scheme).fit(frame)


def test_unordered_binary_response_models_last_level_without_severity():
    frame = make_balanced_frame().assign(side=lambda rows: np.where(rows["pas"] >= 3, "right", "left"))
    model = BinaryPAS("side ~ consistency").fit(frame)
    assert get_summary_row(model, THIN)["logit"] == "right vs left"
    assert_close(get_summary_row(model, THIN)["estimate"], 1.29928)
    assert "right" in join_notes(model.summary())
    assert not any(word in str(model.summary()).lower() for word in ("worse", "risk"))
    with raises_error(SkpasError, "unordered_categories"):
        model.predict_risk(frame)


# ---- Category probabilities and risks ----


@parametrize_estimators
def test_category_probabilities_preserve_index(make_model, frame):
    model = make_model(FORMULA).fit(frame, frame["pas"] >= 6)
    predicted = model.predict_category_proba(load_dataset("new").set_axis(["z", "a", "a"]))
    assert isinstance(predicted, pd.DataFrame)
    assert list(predicted.index) == ["z", "a", "a"]
    assert list(predicted.columns) == list(model.categories_)
    assert_probabilities(predicted)


def test_risk_sums_categories_at_or_above_threshold(frame):
    model = OrdinalPAS(FORMULA, scheme="depth").fit(frame)
    predicted = model.predict_category_proba(frame)
    assert isinstance(model.predict_risk(frame), np.ndarray)
    assert model.predict_risk(frame).shape == (400,)
    assert_close(model.predict_risk(frame), predicted["6-8"], 1e-12)
    for at_least in (4, "4-5"):
        assert_close(model.predict_risk(frame, at_least=at_least), predicted["4-5"] + predicted["6-8"], 1e-12)


@pytest.mark.parametrize("at_least", [0, 9, 5.5, "E"])
def test_invalid_risk_threshold_raises(at_least, frame):
    model = OrdinalPAS(FORMULA, scheme="depth").fit(frame)
    with raises_error(SkpasError, "invalid_cut", str(at_least)):
        model.predict_risk(frame, at_least=at_least)


def test_category_spanning_threshold_is_refused_unless_y_defines_the_split(frame):
    model = OrdinalPAS(FORMULA, scheme="categorical").fit(frame)
    with raises_error(SkpasError, "cut_splits_category", " B ", "aspiration"):
        model.predict_risk(frame)
    risk = OrdinalPAS(FORMULA, scheme="categorical").fit(frame, frame["pas"] >= 6).predict_proba(frame)[:, 1]
    assert_close(risk, compute_label_probabilities(model, frame, "categorical", frame["pas"] >= 6)[:, 1], 1e-12)


def test_unobserved_scores_do_not_split_category(frame):
    model = OrdinalPAS(FORMULA, scheme="categorical").fit(frame.query("pas != 6"))
    assert_close(model.predict_risk(frame), model.predict_category_proba(frame)[["C", "D"]].sum(axis=1), 1e-12)


def test_split_category_after_recoder_requires_raw_scores_as_y(frame):
    pipeline = make_pipeline(PASRecoder("categorical"), OrdinalPAS(FORMULA))
    with raises_error(SkpasError, "invalid_cut", "scheme"):
        skpas.predict_risk(pipeline.fit(frame), frame)
    with raises_error(SkpasError, "cut_splits_category"):
        skpas.predict_risk(pipeline.fit(frame, frame["pas"]), frame)
    risk = pipeline.predict_proba(frame)[:, 5:].sum(axis=1)
    assert_close(risk, compute_label_probabilities(pipeline[-1], frame, "categorical", frame["pas"] >= 6)[:, 1], 1e-12)


def test_shifted_y_is_not_used_as_raw_scores(frame):
    pipeline = make_pipeline(PASRecoder("categorical"), OrdinalPAS(FORMULA)).fit(frame, frame["pas"] - 1)
    with raises_error(SkpasError, "invalid_cut"):
        skpas.predict_risk(pipeline, frame)


def test_observed_scheme_labels_are_distinct_from_categorical_scheme():
    frame = make_balanced_frame()  # Scores 1, 2, 3 and 8 become A to D, so here C is not score 7.
    pipeline = make_pipeline(PASRecoder("observed"), OrdinalPAS("pas ~ consistency")).fit(frame)
    assert_close(skpas.predict_risk(pipeline, frame), skpas.predict_category_proba(pipeline, frame)["D"], 1e-12)


@pytest.mark.parametrize("wrapper", ["model", "pipeline", "search"])
def test_prediction_functions_unwrap_pipelines_and_searches(wrapper, frame):
    reference_model = OrdinalPAS(FORMULA, scheme="depth").fit(frame)
    fitted = (
        reference_model if wrapper == "model" else make_pipeline(PASRecoder("depth"), OrdinalPAS(FORMULA)).fit(frame)
    )
    if wrapper == "search":
        fitted = GridSearchCV(fitted, {"ordinalpas__alpha": [0.0]}, cv=KFold(2)).fit(frame)
    new_frame = load_dataset("new").set_axis([7, 8, 9])
    pd.testing.assert_frame_equal(
        skpas.predict_category_proba(fitted, new_frame), reference_model.predict_category_proba(new_frame)
    )
    assert_close(
        skpas.predict_risk(fitted, new_frame, at_least=4), reference_model.predict_risk(new_frame, at_least=4), 1e-9
    )
    assert_same_table(skpas.summary(fitted), reference_model.summary())
