"""Standard errors and confidence intervals, compared with closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit
from support import (
    THIN,
    assert_close,
    get_summary_column,
    get_summary_row,
    make_balanced_frame,
    make_frame_from_counts,
    parametrize_estimators,
)

from skpas import BinaryPAS, OrdinalPAS

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"
INTERVAL_COLUMNS = ["estimate", "conf_low", "conf_high"]


def test_intercept_only_thresholds_equal_cumulative_logits():
    model = OrdinalPAS("pas ~ 1").fit(make_balanced_frame())
    expected = logit(np.array([14, 24, 32]) / 40)
    assert_close(model.thresholds_, expected)
    assert_close(get_summary_column(model, "Threshold"), expected)
    assert_close(
        get_summary_column(model, "Threshold", "std_error"), [np.sqrt(1 / n + 1 / (40 - n)) for n in (14, 24, 32)]
    )


@pytest.mark.parametrize("method", ["wald", "profile"])
@pytest.mark.parametrize("firth", [False, True])
def test_confidence_interval_is_consistent_with_p_value(method, firth):
    model = OrdinalPAS(FORMULA, firth=firth).fit(make_balanced_frame())
    p_value = get_summary_row(model, THIN, method=method)["p_value"]
    assert_close(get_summary_row(model, THIN, method=method, level=1 - p_value)["conf_low"], 0, 1e-4)


@parametrize_estimators
def test_probability_interval_is_within_unit_interval(make_model):
    frame = make_frame_from_counts(puree={1: 300, 3: 2, 8: 1}, thin={1: 1, 3: 2, 8: 40})
    model = make_model(FORMULA).fit(frame)
    for at_least in (None, 6):
        estimate, low, high = model.margins("consistency", at_least=at_least).to_frame()[INTERVAL_COLUMNS].to_numpy().T
        assert ((low > 0) & (low < estimate) & (estimate < high) & (high < 1)).all()


def test_wald_interval_matches_closed_form():
    thin = get_summary_row(BinaryPAS(FORMULA, scheme="unsafe").fit(make_balanced_frame()), THIN, level=0.8)
    half_width = stats.norm.ppf(0.9) * np.sqrt(1 / 15 + 1 / 5 + 1 / 9 + 1 / 11)
    assert_close(thin[INTERVAL_COLUMNS], 1.29928 + np.array([0, -half_width, half_width]))
