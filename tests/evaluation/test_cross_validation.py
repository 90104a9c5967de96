"""validate, compared with scikit-learn and statsmodels, and on simulated data with known parameters."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, precision_score, recall_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import skpas
from skpas import BinaryPAS, OrdinalPAS, PASRecoder, SequentialPAS, validate
from skpas._diagnostics import select_diagnostics
from skpas.datasets import load_steele_2017, make_swallows
from skpas.evaluation.validation_options import ValidationOptions
from skpas.exceptions import DroppedRowsWarning, PredictionWarning, SkpasError
from skpas.metrics import risk_auc
from tests.support import raises_error, warns_diagnostic

SWALLOWS = make_swallows()
FORMULA, NUMERIC_FRAME = "pas ~ consistency + volume + age", SWALLOWS[["id", "age", "volume", "pas"]]
MODEL = OrdinalPAS(FORMULA, scheme="depth", cluster="id")
FEW_EVENTS = SWALLOWS.assign(pas=SWALLOWS["pas"].clip(upper=5).mask(SWALLOWS.index.isin([0, 1, 20, 40]), 8))
MIXED_ENSEMBLE = VotingClassifier(
    [("ordinal", OrdinalPAS("pas ~ age")), ("tree", DecisionTreeClassifier())], voting="soft"
)


def run_validation(model=MODEL, frame=SWALLOWS, **options):
    return validate(model, frame, **{"random_state": 0, "resamples": 100} | options)


def get_estimates(table):
    return table.to_frame().set_index("metric")["estimate"]


def fit_recalibration(risks, events, weights=None):
    def fit_glm(*columns, **options):
        design = np.column_stack(columns)
        return sm.GLM(events * 1.0, design, sm.families.Binomial(), freq_weights=weights, **options).fit(tol=1e-12)

    intercept = np.ones(len(risks))
    return fit_glm(intercept, offset=logit(risks)).params[0], fit_glm(intercept, logit(risks)).params[1]


def test_grouped_folds_prevent_participant_leakage():
    frame = skpas.simulate_trial(participants=200, swallows=8, sd=3, random_state=0).drop(columns="group")
    noise = ["a", "b", "c"]
    frame[noise] = np.random.default_rng(0).normal(size=(200, 3)).repeat(8, axis=0)
    forest = RandomForestClassifier(15, random_state=0)
    row_wise = cross_val_predict(
        forest, frame[noise], frame["pas"] >= 6, cv=KFold(5, shuffle=True, random_state=0), method="predict_proba"
    )
    assert roc_auc_score(frame["pas"] >= 6, row_wise[:, 1]) > 0.8
    for model in forest, OrdinalPAS("pas ~ a + b + c + (1 | id)", scheme="aspiration"):
        assert get_estimates(run_validation(model, frame, participant="id"))["AUC"] == pytest.approx(0.5, abs=0.08)


def test_data_generating_model_is_calibrated():
    model = OrdinalPAS("pas ~ group * time + consistency + volume + age + (1 | id)", scheme="depth")
    actual = get_estimates(run_validation(model, make_swallows(600)))
    assert actual["calibration slope"] == pytest.approx(1, abs=0.1)
    assert actual["calibration intercept"] == pytest.approx(0, abs=0.1)


def test_risks_and_metrics_match_sklearn_and_statsmodels():
    model, y = make_pipeline(StandardScaler(), LogisticRegression()), SWALLOWS["pas"]
    table = run_validation(model, NUMERIC_FRAME, participant="id", threshold=0.25)
    risk, event, fold = (table.risks[name].to_numpy() for name in ("risk", "event", "fold"))
    probabilities = cross_val_predict(
        model, NUMERIC_FRAME[["age", "volume"]], y, cv=PredefinedSplit(fold), method="predict_proba"
    )
    assert_allclose(risk, probabilities[:, 5:].sum(axis=1))
    assert (event == (y >= 6)).all()
    class_priors = np.array([np.bincount(y[fold != k])[1:] / (fold != k).sum() for k in fold])
    expected = [
        roc_auc_score(event, risk),
        brier_score_loss(event, risk),
        *fit_recalibration(risk, event),
        log_loss(y, class_priors) - log_loss(y, probabilities),
        event.sum() / risk.sum(),
        recall_score(event, risk >= 0.25),
        recall_score(~event, risk < 0.25),
        precision_score(event, risk >= 0.25),
        precision_score(~event, risk < 0.25),
        (np.sum(event & (risk >= 0.25)) - np.sum(~event & (risk >= 0.25)) / 3) / len(risk),
    ]
    assert_allclose(get_estimates(table), expected, atol=1e-8)


def test_risks_and_information_gain_match_per_fold_fits():
    table, gain = run_validation(), 0
    for _, rows in table.risks.groupby("fold"):
        fitted = sklearn.clone(MODEL).fit(SWALLOWS.drop(rows.index))
        assert_allclose(rows["risk"], fitted.predict_risk(SWALLOWS.loc[rows.index]))
        gain += fitted.score(SWALLOWS.loc[rows.index]) * len(rows) / len(SWALLOWS)
    assert get_estimates(table)["information gain"] == pytest.approx(gain)


def test_intervals_match_scipy_cluster_bootstrap():
    table = run_validation(resamples=4000)
    risk, event = (table.risks[name].to_numpy().reshape(40, 12) for name in ("risk", "event"))

    def compute_metrics(groups):
        sampled_risks, events = risk[groups].ravel(), event[groups].ravel()
        u_statistic = stats.rankdata(sampled_risks)[events].mean() - (events.sum() + 1) / 2
        return u_statistic / (~events).sum(), np.mean((sampled_risks - events) ** 2)

    expected = stats.bootstrap(
        [np.arange(40)], compute_metrics, n_resamples=4000, method="percentile", vectorized=False, rng=0
    )
    actual = table.to_frame().head(2)
    assert_allclose(actual["std_error"], expected.standard_error, rtol=0.06)
    assert (
        np.abs(actual[["conf_low", "conf_high"]].T - np.array(expected.confidence_interval))
        < 0.2 * expected.standard_error
    ).all(axis=None)


def test_folds_are_independent_of_estimator_and_participant_specification():
    folds = run_validation().risks["fold"]
    assert (folds.groupby(SWALLOWS["id"]).nunique() == 1).all()
    assert run_validation(GaussianNB(), NUMERIC_FRAME, participant="id").risks["fold"].equals(folds)
    assert run_validation(SequentialPAS("pas ~ age + (1 | id)", stages=["1-5|6-8"])).risks["fold"].equals(folds)
    inferred = run_validation(OrdinalPAS(FORMULA), SWALLOWS.rename(columns={"id": "Patient ID"}))
    assert inferred.risks["fold"].equals(folds)
    assert (inferred.notes[0].code, inferred.notes[0].fields["column"]) == ("inferred_participant", "Patient ID")
    assert not run_validation(random_state=1).risks["fold"].equals(folds)
    assert run_validation(OrdinalPAS(FORMULA), participant=False).notes[0].code == "no_participant_column"


@pytest.mark.parametrize("column", ["subj", "pt", "ppt", "case_no", "record", "Trial ID", "Paciente"])
def test_abbreviated_participant_column_is_detected(column):
    table = run_validation(OrdinalPAS("pas ~ age"), SWALLOWS.rename(columns={"id": column}), cv=2)
    assert (table.risks["fold"].groupby(SWALLOWS["id"]).nunique() == 1).all()


def test_reported_seed_reproduces_results_for_unseeded_estimator():
    forest = make_pipeline(RandomForestClassifier(3))
    first = run_validation(forest, NUMERIC_FRAME, random_state=None)
    assert run_validation(forest, NUMERIC_FRAME, random_state=int(dict(first.facts)["Seed"])).risks.equals(first.risks)
    assert forest[0].random_state is None


def test_equivalent_model_specifications_return_equal_risks():
    expected = run_validation(BinaryPAS(FORMULA, scheme="aspiration")).risks
    binary_frame = SWALLOWS.assign(aspirated=SWALLOWS["pas"] >= 6)
    for model, frame, options in [
        (BinaryPAS(FORMULA, scheme="aspiration"), pl.from_pandas(SWALLOWS), {}),
        (BinaryPAS(FORMULA, scheme="aspiration"), SWALLOWS, {"at_least": "6-8"}),
        (BinaryPAS(FORMULA[5:], scheme="aspiration"), SWALLOWS.rename(columns={"pas": "x"}), {"outcome": "x"}),
        (BinaryPAS(FORMULA[5:], scheme="aspiration"), SWALLOWS.astype({"pas": str}), {}),
        (BinaryPAS("I(pas >= 6)" + FORMULA[3:]), SWALLOWS, {}),
        (make_pipeline(BinaryPAS("I(pas >= 6)" + FORMULA[3:])), SWALLOWS, {}),
        (BinaryPAS(FORMULA[5:]), binary_frame, {"outcome": "aspirated"}),
        (BinaryPAS(FORMULA), SWALLOWS.assign(pas=skpas.recode(SWALLOWS["pas"], "aspiration")), {}),
        (make_pipeline(PASRecoder("aspiration"), BinaryPAS(FORMULA)), SWALLOWS, {}),
    ]:
        pd.testing.assert_frame_equal(run_validation(model, frame, **options).risks, expected)


def test_categorical_response_requires_label_threshold():
    swallows = load_steele_2017()
    table = run_validation(OrdinalPAS("category ~ group"), swallows, at_least="C")
    assert table.risks["event"].equals(swallows["category"] >= "C")
    with raises_error(SkpasError, "invalid_parameter", "at_least", "'A', 'B', 'C', 'D'"):
        run_validation(OrdinalPAS("category ~ group"), swallows)


@pytest.mark.parametrize("routing", [False, True])
def test_nested_search_receives_groups(routing):
    grid = {"formula": ["pas ~ volume", "pas ~ age", "pas ~ consistency"]}
    search = GridSearchCV(OrdinalPAS(scheme="three-level", cluster="id"), grid, cv=GroupKFold(3), scoring=risk_auc())
    with sklearn.config_context(enable_metadata_routing=routing):
        table = run_validation(search, cv=2)
    assert table.risks["fold"].nunique() == 2
    for _, rows in table.risks.groupby("fold"):
        train = SWALLOWS.drop(rows.index)
        search.fit(train, train["pas"], groups=train["id"])
        assert_allclose(rows["risk"], skpas.predict_risk(search, SWALLOWS.loc[rows.index]))
    assert select_diagnostics(table.notes, "nested_search")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_nan_search_scores_raise():
    search = GridSearchCV(OrdinalPAS(FORMULA), {"scheme": ["depth", "aspiration"]}, cv=2)
    with raises_error(SkpasError, "nan_scores"):
        run_validation(search.set_params(scoring="roc_auc"), cv=2)


def test_imputer_is_fitted_per_fold_and_retains_all_rows():
    frame = SWALLOWS.assign(age=SWALLOWS["age"].mask(SWALLOWS["id"] % 7 == 0))
    numeric_step = make_pipeline(SimpleImputer(), StandardScaler()), ["age", "volume"]
    columns = make_column_transformer(numeric_step, remainder="passthrough", verbose_feature_names_out=False)
    model = make_pipeline(columns, OrdinalPAS("age + volume", cluster="id")).set_output(transform="pandas")
    risks = run_validation(model, frame).risks
    assert len(risks) == len(frame)
    train, test = frame[risks["fold"] != 0], frame[risks["fold"] == 0]
    assert_allclose(risks["risk"][test.index], skpas.predict_risk(model.fit(train, train["pas"]), test))


def test_invalid_rows_emit_one_warning_and_input_is_not_mutated():
    frame = SWALLOWS.astype({"age": float, "pas": float, "consistency": object})
    frame["id"], frame.index = "secret" + frame["id"].astype(str), np.arange(480)[::-1] // 2
    for row, column, value in (0, "age", None), (50, "age", None), (99, "pas", None), (200, "id", None):
        frame.iloc[row, frame.columns.get_loc(column)] = value
    frame.iloc[300, frame.columns.get_loc("consistency")] = "solid"
    original = frame.copy()
    with warnings.catch_warnings(record=True) as warning_records:
        warnings.simplefilter("always")
        table = run_validation(frame=frame)
    (message,) = (str(record.message) for record in warning_records if record.category is DroppedRowsWarning)
    assert message.startswith("5 of 480 rows")
    assert [message.count(name) for name in ("'age'", "'solid'", "'id'", "'pas'")] == [1, 1, 1, 1]
    assert table.risks.index.equals(frame.index.delete([0, 50, 99, 200, 300]))
    assert list(table.risks) == ["risk", "event", "fold"]
    assert b"secret" not in pickle.dumps(table)
    pd.testing.assert_frame_equal(frame, original)


def test_repeated_fold_warning_is_emitted_once():
    with warns_diagnostic(PredictionWarning, "cut_splits_category", "5 of 5", "B") as warning_records:
        table = run_validation(OrdinalPAS(FORMULA, scheme="categorical"))
    assert [str(record.message) for record in warning_records] == table.notes[-1:]


def test_sensitivity_of_one_has_no_interval():
    table = run_validation(threshold=0)
    row = table.to_frame().set_index("metric").loc["sensitivity"]
    assert row["estimate"] == 1
    assert row[["conf_low", "conf_high"]].isna().all()
    assert "sensitivity" in select_diagnostics(table.notes, "no_interval")[0]


def test_leave_one_group_out_assigns_one_fold_per_participant():
    frame = make_swallows(12)
    assert (
        run_validation(OrdinalPAS("pas ~ volume"), frame, cv=LeaveOneGroupOut()).risks["fold"] == frame["id"] - 1
    ).all()


@pytest.mark.parametrize(
    ("arguments", "code", "names"),
    [
        ({"frame": FEW_EVENTS}, "too_few_events", ["4 of 480", "3 of 40", "5"]),
        ({"frame": SWALLOWS.assign(pas=1)}, "too_few_events", ["0 of 480"]),
        ({"frame": SWALLOWS.head(36)}, "too_few_clusters", ["3 participants", "5 folds"]),
        ({"frame": SWALLOWS.head(0)}, "empty_data", []),
        ({"frame": SWALLOWS.assign(id=np.nan)}, "no_complete_rows", ["id"]),
        ({"frame": SWALLOWS.replace({"pas": {8: 99}})}, "invalid_score", ["99"]),
        ({"frame": SWALLOWS.drop(columns="age")}, "unknown_column", ["'age'"]),
        ({"frame": SWALLOWS.to_numpy()}, "invalid_data_type", ["DataFrame"]),
        ({"frame": pd.DataFrame({"pas": np.ones(1_000_001)})}, "size_limit", ["1,000,000"]),
        ({"cv": 1}, "invalid_parameter", ["cv"]),
        ({"cv": "five"}, "invalid_parameter", ["cv"]),
        ({"cv": KFold(5, shuffle=True, random_state=0)}, "split_participants", ["cv"]),
        ({"cv": GroupShuffleSplit(2, random_state=0)}, "invalid_partition", ["cv"]),
        ({"participant": "time"}, "split_participants", ["'time'", "'id'"]),
        ({"participant": False}, "split_participants", ["'id'"]),
        ({"participant": SWALLOWS["id"]}, "invalid_parameter", ["participant"]),
        ({"outcome": "age"}, "multiple_responses", ["'pas'", "'age'"]),
        ({"at_least": 1}, "invalid_parameter", ["at_least"]),
        ({"at_least": "Z"}, "invalid_parameter", ["at_least"]),
        ({"threshold": 20}, "invalid_parameter", ["threshold"]),
        ({"model": "ordinal"}, "invalid_parameter", ["model"]),
        ({"model": OrdinalPAS("age + volume ~ group")}, "count_response", []),
        ({"model": OrdinalPAS("pas ~ C(id)", alpha=1.0), "participant": "id"}, "no_predictable_rows", ["'id'"]),
        ({"model": LinearSVC(), "frame": NUMERIC_FRAME}, "unsupported_estimator", ["predict_proba"]),
        (
            {"model": GaussianNB(), "frame": NUMERIC_FRAME.assign(aspirated=NUMERIC_FRAME["pas"] >= 6)},
            "target_leakage",
            ["'aspirated'"],
        ),
        ({"model": MIXED_ENSEMBLE, "frame": NUMERIC_FRAME}, "target_leakage", ["'pas'"]),
    ],
)
@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_invalid_argument_raises(arguments, code, names):
    with raises_error(SkpasError, code, *names):
        run_validation(**arguments)


def test_predefined_folds_follow_their_rows_when_other_rows_are_dropped():
    folds, frame = SWALLOWS["id"] % 4, SWALLOWS.assign(pas=SWALLOWS["pas"].mask(SWALLOWS.index < 3))
    with pytest.warns(DroppedRowsWarning):
        assert run_validation(frame=frame, cv=PredefinedSplit(folds)).risks["fold"].tolist() == folds[3:].tolist()
    with raises_error(SkpasError, "invalid_partition", 477, 480):
        run_validation(frame=frame, cv=PredefinedSplit(folds[3:]))


def test_swallows_without_a_detected_identifier_are_not_counted_as_a_participant():
    frame = SWALLOWS.assign(id=SWALLOWS["id"].mask(SWALLOWS.index % 50 == 0))
    n_with_event = frame.loc[frame["pas"] >= 6, "id"].nunique()
    facts = dict(run_validation(OrdinalPAS(FORMULA), frame).facts)
    assert facts["Participants"] == f"40, of whom {n_with_event} have an event"


def test_validate_and_compare_classifiers_take_the_fields_of_validation_options():
    functions = validate, skpas.compare_classifiers
    first, second = (list(inspect.signature(function).parameters.values())[2:] for function in functions)
    assert first == second
    assert [parameter.name for parameter in first] == list(inspect.signature(ValidationOptions).parameters)
