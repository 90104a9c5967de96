"""Goodness-of-fit tests on sparse covariate patterns."""

import numpy as np
import pandas as pd
from scipy import stats
from support import assert_close, join_notes, load_dataset, make_frame_from_counts

from skpas import BinaryPAS, OrdinalPAS

FORMULA = "pas ~ consistency"
TEST_COLUMNS = ["statistic", "df", "p_value"]


def test_small_expected_counts_suppress_only_deviance_p_value():
    frame = make_frame_from_counts(puree={1: 30, 3: 12, 7: 2, 8: 2}, thin={1: 22, 3: 16, 7: 4, 8: 4})
    table = OrdinalPAS(FORMULA).fit(frame).goodness_of_fit()
    assert list(table.to_frame().set_index("test")["p_value"].isna().items()) == [
        ("deviance", True),
        ("Pearson", False),
    ]
    assert "too sparse for the deviance" in join_notes(table)


def test_hosmer_lemeshow_is_undefined_with_fewer_than_three_expected_events():
    frame = pd.DataFrame({"x": np.arange(30.0), "pas": np.where(np.isin(np.arange(30), [8, 20]), 8, 1)})
    table = BinaryPAS("pas ~ x", scheme="aspiration").fit(frame).goodness_of_fit().to_frame()
    assert list(table["test"]) == ["Hosmer-Lemeshow"]
    assert table["p_value"].isna().all()


def test_lipsitz_is_undefined_when_risk_groups_are_aliased_with_design():
    frame = make_frame_from_counts(puree={1: 4, 3: 2, 8: 1}, thin={1: 2, 3: 3, 8: 2})
    row = OrdinalPAS(FORMULA).fit(frame).goodness_of_fit().to_frame().iloc[0]
    assert (row["test"], row["df"]) == ("Lipsitz", 0)
    assert np.isnan(row["p_value"])


def test_lipsitz_statistic_matches_corrected_likelihood_ratio():
    frame = load_dataset()
    frame["age"] += np.random.default_rng(0).uniform(0, 0.1, len(frame))
    reduced = OrdinalPAS("pas ~ age", scheme="categorical").fit(frame)
    full = OrdinalPAS("pas ~ age + C(tenth)", scheme="categorical")
    full.fit(frame.assign(tenth=pd.qcut(frame["age"], 10, labels=False)))
    expected = 2 * (full.log_likelihood_ - reduced.log_likelihood_) * (1 - (4 + 9 / 2 + 1) / len(frame))
    assert_close(reduced.goodness_of_fit().to_frame().loc[0, TEST_COLUMNS], [expected, 9, stats.chi2.sf(expected, 9)])


def test_saturated_model_has_no_p_value():
    table = BinaryPAS(FORMULA, scheme="aspiration").fit(load_dataset()).goodness_of_fit().to_frame()
    assert list(table["df"]) == [0, 0]
    assert table["p_value"].isna().all()
