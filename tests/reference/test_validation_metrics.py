"""Optimism correction compared with rms::validate, and net benefit with dcurves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin

from skpas import BinaryPAS, validate


def load_reference(name):
    return json.loads((Path(__file__).parent / name).read_text(encoding="utf-8"))


class StoredRiskClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.array([False, True])
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X["risk"], X["risk"]])


def test_optimism_corrected_metrics_match_rms_within_monte_carlo_error():
    reference, model = load_reference("validation.json"), BinaryPAS("pas ~ .", scheme="aspiration")
    table = validate(model, pd.DataFrame(reference["data"]), cv="bootstrap", resamples=2000, random_state=0)
    actual = table.to_frame().set_index("metric")
    # The tolerances are about three Monte Carlo standard errors, and a tenth of the optimism.
    for metric, tolerance in ("AUC", 0.003), ("Brier", 0.0012), ("calibration slope", 0.015):
        assert actual.loc[metric, "apparent"] == pytest.approx(reference["apparent"][metric], abs=1e-4)
        assert actual.loc[metric, "estimate"] == pytest.approx(reference["corrected"][metric], abs=tolerance)
    assert_allclose(actual["apparent"] - actual["optimism"], actual["estimate"])


def test_net_benefit_matches_dcurves():
    reference = load_reference("net_benefit.json")
    frame, model = pd.DataFrame(reference["data"]).astype({"event": bool}), StoredRiskClassifier().fit(None, None)
    table = validate(model, frame, cv="prefit", outcome="event", threshold=0.2, resamples=100, random_state=0)
    curve = table.compute_net_benefit(reference["thresholds"][::-1]).to_frame()[::-1]
    assert_allclose(curve["estimate"], reference["risk"], atol=1e-12)
    assert_allclose(curve["treat_all"], reference["all"], atol=1e-12)
    columns = ["estimate", "conf_low", "conf_high"]
    assert_allclose(
        table.to_frame().set_index("metric").loc["net benefit", columns].astype(float), curve[columns].iloc[2]
    )
