"""The covariances do not depend on whether the clusters' contributions are retained."""

import numpy as np
import pytest
from support import assert_close

from skpas import OrdinalPAS, simulate_trial


@pytest.mark.parametrize("random_term", ["", " + (1 | id)", " + (1 + time | id)"])
def test_one_pass_equals_two_passes(random_term, monkeypatch):
    frame = simulate_trial(design="pre-post", participants=30, change_sd=1.5, random_state=1)

    def compute_covariances():
        model = OrdinalPAS(f"pas ~ group * time{random_term}", scheme="depth").fit(frame)
        estimate = model.result_.submodels[0].covariance_estimate
        assert estimate.has_robust_covariance
        return np.array([estimate.model_covariance, estimate.robust_covariance])

    expected = compute_covariances()
    monkeypatch.setattr("skpas._model.covariance._MAX_RETAINED_ELEMENTS", 0)
    assert_close(compute_covariances(), expected, 1e-6)
