"""Predictions do not depend on how rows are split into batches."""

import numpy as np
import pandas as pd
import pytest
from support import warns_diagnostic

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas._core.parameters import MAX_BATCH_ROWS
from skpas.exceptions import AliasingWarning, PredictionWarning

N_PREDICTION_ROWS = 2 * MAX_BATCH_ROWS + 1


@pytest.fixture(scope="module")
def training_frame():
    rng = np.random.default_rng(0)
    participant_index = np.arange(600) // 10
    latent = rng.normal(size=60)[participant_index] + rng.logistic(size=600)
    columns = {"id": participant_index, "group": rng.choice(["a", "b", "c"], 600), "age": rng.uniform(40, 80, 600)}
    return pd.DataFrame(columns | {"pas": np.array([1, 3, 5, 8])[np.searchsorted([0, 1, 2], latent)]})


@pytest.mark.parametrize("estimator", [BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS])
def test_batched_predictions_match_single_batch(estimator, training_frame):
    options = {"scheme": "aspiration"} if estimator is BinaryPAS else {}
    fitted_model = estimator("pas ~ group * bs(age, df=3)", **options).fit(training_frame)
    row_indices = np.random.default_rng(1).integers(len(training_frame), size=N_PREDICTION_ROWS)
    np.testing.assert_allclose(
        fitted_model.predict_proba(training_frame.iloc[row_indices]),
        fitted_model.predict_proba(training_frame)[row_indices],
    )


def test_batched_conditional_predictions_match_single_batch(training_frame):
    fitted_model = OrdinalPAS("pas ~ group + (1 | id)").fit(training_frame)
    row_indices = np.random.default_rng(1).integers(len(training_frame), size=N_PREDICTION_ROWS)
    batched_risk = fitted_model.predict_risk(training_frame.iloc[row_indices], history=training_frame)
    np.testing.assert_allclose(
        batched_risk, fitted_model.predict_risk(training_frame, history=training_frame)[row_indices]
    )


def test_nonestimable_rows_of_all_batches_produce_one_warning(training_frame):
    with warns_diagnostic(AliasingWarning, "aliased_columns"):
        fitted_model = OrdinalPAS("pas ~ age + months").fit(training_frame.assign(months=12 * training_frame["age"]))
    prediction_frame = pd.DataFrame({"age": np.full(N_PREDICTION_ROWS, 50.0), "months": 600.0})
    prediction_frame.loc[[0, MAX_BATCH_ROWS, N_PREDICTION_ROWS - 1], "months"] = 599.0
    with warns_diagnostic(PredictionWarning, "nonestimable_prediction", "3 row") as warning_records:
        fitted_model.predict_proba(prediction_frame)
    assert len(warning_records) == 1
