"""A detected participant column changes standard errors only, and leaves no identifier in the estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import assert_close, assert_same_table, load_dataset, parametrize_estimators, raises_error

from skpas import BinaryPAS, OrdinalPAS, SequentialPAS
from skpas._diagnostics import select_diagnostics
from skpas._model.covariance import CovarianceEstimate
from skpas.exceptions import DataError, SkpasError

FRAME = load_dataset("repeated").assign(id=lambda frame: "Secret" + frame["id"].astype(str))
ROW_INDICES = np.arange(len(FRAME))
FRAMES = {
    "repeats": FRAME,
    "one_participant": FRAME.assign(id="Secret1"),
    "few_missing": FRAME.assign(id=FRAME["id"].mask(ROW_INDICES % 20 == 0)),
    "mostly_missing": FRAME.assign(id=FRAME["id"].mask(ROW_INDICES % 2 == 0)),
    "all_missing": FRAME.assign(id=None),
    "tie": FRAME.rename(columns={"id": "patient"}).assign(subject=ROW_INDICES % 17),
    "lists": FRAME.assign(id=[[index] for index in ROW_INDICES]),
    "duplicate_name": pd.concat([FRAME, FRAME[["id"]]], axis=1),
}


@parametrize_estimators
@pytest.mark.parametrize("terms", ["group * time", "group + age"])
@pytest.mark.parametrize("frame", FRAMES.values(), ids=list(FRAMES))
def test_detection_changes_no_estimate_and_keeps_no_identifier(make_model, terms, frame):
    model, independent = (make_model(f"pas ~ {terms}", cluster=cluster).fit(frame) for cluster in (None, False))
    assert_array_equal(model.coef_, independent.coef_)
    assert_array_equal(model.predict_proba(frame), independent.predict_proba(frame))
    assert (model.n_iter_, model.log_likelihood_) == (independent.n_iter_, independent.log_likelihood_)
    assert b"Secret" not in pickle.dumps(model)
    assert b"Secret" not in pickle.dumps(model.remove_data())


@parametrize_estimators
@pytest.mark.parametrize("firth", ["auto", True])
def test_detected_column_gives_the_tables_of_the_named_column(make_model, firth):
    detected, named = (
        make_model("pas ~ group + time", cluster=cluster, firth=firth).fit(FRAME, sample_weight=FRAME["count"])
        for cluster in (None, "id")
    )
    assert detected.result_.specification.cluster_columns == ("id",)
    assert detected.result_.specification.is_cluster_detected
    assert not named.result_.specification.is_cluster_detected
    assert_same_table(detected.summary(), named.summary())
    assert_same_table(detected.margins("group"), named.margins("group"))
    assert_same_table(detected.remove_data().summary(method="wald"), named.summary(method="wald"))


def test_robust_errors_are_computed_only_for_a_table(monkeypatch):
    calls, initialize = [], CovarianceEstimate.__init__
    monkeypatch.setattr(CovarianceEstimate, "__init__", lambda *arguments: calls.append(1) or initialize(*arguments))
    model = OrdinalPAS("pas ~ group").fit(FRAME)
    model.score(FRAME)
    assert not calls
    model.summary()
    assert len(calls) == 1


@pytest.mark.parametrize("table", ["summary", "anova", "margins", "goodness_of_fit", "check_proportional_odds"])
def test_tie_fails_the_tables_only(table):
    model = OrdinalPAS("pas ~ group", scheme="three-level").fit(FRAMES["tie"])
    with raises_error(DataError, "ambiguous_participants", "patient", "subject"):
        getattr(model, table)()


@parametrize_estimators
def test_composite_identifier_equals_one_column_of_the_combinations(make_model):
    frame = FRAME.assign(id=FRAME.groupby("group")["id"].transform(lambda ids: pd.factorize(ids)[0]))
    clustered = make_model("pas ~ group + time", cluster=["group", "id"]).fit(frame)
    assert_same_table(clustered.summary(), make_model("pas ~ group + time", cluster="id").fit(FRAME).summary())
    mixed, expected = (
        make_model("pas ~ time + (1 | group:id)").fit(frame),
        make_model("pas ~ time + (1 | id)").fit(FRAME),
    )
    assert_close(mixed.sd_, expected.sd_, 1e-9)
    assert_close(mixed.predict_risk(frame, history=frame), expected.predict_risk(FRAME, history=FRAME), 1e-9)


@pytest.mark.parametrize("cluster", [True, [], 1.5, FRAME["id"]], ids=["true", "empty", "float", "series"])
def test_invalid_cluster_is_refused(cluster):
    with raises_error(SkpasError, "invalid_parameter", "cluster"):
        OrdinalPAS("pas ~ group", cluster=cluster).fit(FRAME)


def test_cluster_false_accepts_an_array():
    X, y = FRAME[["age"]].to_numpy(), FRAME["pas"] > 2
    assert_array_equal(BinaryPAS(cluster=False).fit(X, y).coef_, BinaryPAS().fit(X, y).coef_)


def test_later_stage_without_within_participant_variation_is_clustered():
    # Each participant's unsafe swallows are all 3 or all 8.
    frame = FRAME.assign(pas=np.where(FRAME["pas"] <= 2, 1, np.where(pd.factorize(FRAME["id"])[0] % 2, 3, 8)))
    model = SequentialPAS("pas ~ time + (1 | id)", stages=("1-2|3-8", "3-5|6-8")).fit(frame)
    expected = BinaryPAS("pas ~ time", scheme="aspiration", cluster="id").fit(frame.query("pas > 2"))
    table = model.summary()
    assert select_diagnostics(table.notes, "stage_without_random_effects")
    columns = ["estimate", "std_error", "p_value"]
    assert_close(table.to_frame()[columns].tail(2), expected.summary().to_frame()[columns])
