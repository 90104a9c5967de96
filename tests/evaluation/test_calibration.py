"""Calibration intercept and slope."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from skpas.evaluation.calibration import compute_calibration_intercept, compute_calibration_slope


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0.05, 4), st.floats(-2, 2), st.floats(-3, 3))
def test_calibration_matches_statsmodels_for_any_weights(seed, scale, slope, shift):
    rng = np.random.default_rng(seed)
    x, weights = (scale * rng.normal(size=150) + shift).clip(-12, 12), rng.integers(0, 4, (2, 150))
    events = rng.random(150) < expit(slope * (x - shift) / scale - 1)
    assume(events.sum() > 10)
    actual = [
        compute_metric(expit(x), events, weights * 1.0)
        for compute_metric in (compute_calibration_intercept, compute_calibration_slope)
    ]
    for resample_weights, (intercept, fitted_slope) in zip(weights, np.transpose(actual), strict=True):
        assert resample_weights @ (events - expit(x + intercept)) == pytest.approx(0, abs=1e-6)
        expected = sm.GLM(events * 1.0, sm.add_constant(x), sm.families.Binomial(), freq_weights=resample_weights).fit(
            tol=1e-12
        )
        assert fitted_slope == pytest.approx(expected.params[1], rel=1e-6, abs=1e-7)


def test_calibration_slope_is_nonfinite_for_separated_or_constant_risks():
    events, weights = np.array([False, False, True, True]), np.ones((1, 4))
    slopes = [
        compute_calibration_slope(np.array(risks), events, weights)[0]
        for risks in ([0.1, 0.2, 0.2, 0.9], [0.9, 0.8, 0.2, 0.1], [0.3] * 4)
    ]
    assert_allclose(slopes, [np.inf, -np.inf, np.nan])
