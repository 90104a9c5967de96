"""Results under scikit-learn's meta-estimators and cross-validation, which label-encode and split y."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from support import assert_close, assert_same_fit, load_dataset, raises_error

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, SequentialPAS
from skpas.exceptions import SkpasError

FORMULA = "pas ~ consistency + age"
FOLDS = KFold(3)


@pytest.fixture(
    params=[
        OrdinalPAS(FORMULA, scheme="categorical"),
        OrdinalPAS(FORMULA),
        MultinomialPAS(FORMULA, scheme="depth"),
        SequentialPAS(FORMULA),
        BinaryPAS(FORMULA, scheme="aspiration"),
    ],
    ids=["ordinal", "no scheme", "multinomial", "sequential", "binary"],
)
def model_and_data(request):
    """Estimator, frame and y. Scores 4 and 6 are excluded, so that label encoding differs from ``y - 1``."""
    frame = load_dataset().query("pas not in (4, 6)").reset_index(drop=True)
    return clone(request.param), frame, frame["pas"] >= 6 if isinstance(request.param, BinaryPAS) else frame["pas"]


def test_cross_val_predict_matches_manual_folds(model_and_data):
    model, frame, y = model_and_data
    expected = [
        clone(model).fit(frame.iloc[train], y.iloc[train]).predict_proba(frame.iloc[test])
        for train, test in FOLDS.split(frame)
    ]
    assert_close(cross_val_predict(model, frame, y, cv=FOLDS, method="predict_proba"), np.vstack(expected), 1e-9)


def test_voting_classifier_matches_base_estimator(model_and_data):
    model, frame, y = model_and_data
    voting = VotingClassifier([("one", model), ("two", clone(model))], voting="soft").fit(frame, y)
    assert_close(voting.predict_proba(frame), model.fit(frame, y).predict_proba(frame), 1e-9)
    assert list(voting.predict(frame)) == list(model.predict(frame))


def test_stacking_classifier_matches_base_estimator(model_and_data):
    model, frame, y = model_and_data
    stacking = StackingClassifier([("one", model)], cv=FOLDS).fit(frame, y)
    expected = model.fit(frame, y).predict_proba(frame)
    assert_close(stacking.transform(frame), expected[:, 1:] if isinstance(model, BinaryPAS) else expected, 1e-9)


def test_label_encoded_y_raises_without_response_column():
    frame, model = load_dataset(), OrdinalPAS("~ consistency + age", scheme="categorical")
    with raises_error(SkpasError, "invalid_score", "cross_val_predict"):
        cross_val_predict(model, frame, frame["pas"], cv=FOLDS, method="predict_proba")
    with raises_error(SkpasError, "invalid_score", "cross_val_predict"):
        VotingClassifier([("one", model)], voting="soft").fit(frame, frame["pas"])


def test_binary_estimator_rejects_label_encoded_multiclass_y():
    voting = VotingClassifier([("one", BinaryPAS(FORMULA, scheme="aspiration"))], voting="soft")
    with raises_error(SkpasError, "label_mismatch"):
        voting.fit(load_dataset(), load_dataset()["pas"])


@pytest.mark.parametrize("scheme", [None, "full", "categorical"])
@pytest.mark.parametrize("with_y", [False, True])
def test_score_is_finite_when_training_fold_lacks_a_class(scheme, with_y):
    frame = pd.concat([load_dataset().query("pas == 8").head(1), load_dataset().query("pas < 8")])
    scores = cross_val_score(OrdinalPAS(FORMULA, scheme=scheme), frame, frame["pas"] if with_y else None, cv=FOLDS)
    assert np.isfinite(scores).all()


def test_cross_val_score_is_independent_of_n_jobs():
    model = make_pipeline(PASRecoder("depth"), OrdinalPAS(FORMULA))
    serial_scores, parallel_scores = (
        cross_val_score(model, load_dataset(), cv=FOLDS, n_jobs=n, error_score="raise") for n in (1, 2)
    )
    assert_close(parallel_scores, serial_scores, 1e-9)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_are_forwarded_with_and_without_routing(routing):
    frame, model = load_dataset("repeated"), OrdinalPAS("pas ~ time", scheme="depth")
    params, groups = {"sample_weight": frame["count"]}, {"groups": frame["id"]}
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        arguments = {"params": params | groups} if routing else {"params": params, **groups}
        result = cross_validate(model, frame, cv=GroupKFold(3), return_estimator=True, error_score="raise", **arguments)
    train = frame.iloc[next(GroupKFold(3).split(frame, groups=frame["id"]))[0]]
    assert_same_fit(result["estimator"][0], clone(model).fit(train, sample_weight=train["count"]))
