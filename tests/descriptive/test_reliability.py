import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import raises_error, warns_diagnostic

from skpas import compute_reliability, recode
from skpas.exceptions import DroppedRowsWarning, SkpasError

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "reliability.json").read_text("utf-8"))


def make_long_frame(ratings):
    items, raters = np.indices(np.shape(ratings))
    return pd.DataFrame({"video": items.ravel(), "rater": raters.ravel(), "pas": np.array(ratings, float).ravel()})


def compute_measures(frame, item="video", **options):
    return compute_reliability(frame, "pas", item=item, rater="rater", **options).to_frame().set_index("measure")


@pytest.fixture
def ratings():
    return make_long_frame(REFERENCE[2]["ratings"]).dropna()


@pytest.mark.parametrize("case", REFERENCE, ids=["two raters", "four raters", "gaps"])
def test_measures_match_other_libraries(case):
    result = compute_measures(make_long_frame(case["ratings"]))
    for measure, expected in case["estimates"].items():
        assert result.estimate[measure] == pytest.approx(expected, abs=1e-9)
    for measure, expected in case["std_errors"].items():
        assert result.std_error[measure] * np.sqrt(30 / 29) == pytest.approx(expected, rel=1e-6)


def test_icc_with_gaps_solves_the_expectations_of_the_sums_of_squares(ratings):
    y, identity = ratings.pas.to_numpy(), np.eye(len(ratings))
    designs = [pd.get_dummies(ratings[name]).to_numpy(float) for name in ("video", "rater")] + [identity]
    forms = [design @ np.linalg.pinv(design) - 1 / len(y) for design in designs]
    expectations = [[np.trace(design.T @ form @ design) for design in designs] for form in forms]
    variances = np.linalg.solve(expectations, [y @ form @ y for form in forms])
    assert compute_measures(ratings).estimate["ICC(2,1)"] == pytest.approx(variances[0] / variances.sum())


def test_result_is_invariant_to_layout_and_reproducible(ratings):
    expected = compute_measures(ratings)
    for frame, item in [
        (ratings.sample(frac=1, random_state=0), "video"),
        (pl.from_pandas(ratings), "video"),
        (ratings.assign(visit=ratings.video // 4, video=ratings.video % 4), ["visit", "video"]),
        (ratings.rename(columns={"video": "id"}), "id"),
    ]:
        pd.testing.assert_frame_equal(compute_measures(frame, item), expected)
    assert not compute_measures(ratings, random_state=1).equals(expected)
    recoded = ratings.assign(pas=recode(ratings.pas, "categorical"))
    pd.testing.assert_frame_equal(compute_measures(recoded), compute_measures(ratings, scheme="categorical"))


def test_intervals_resample_participants_whose_item_labels_may_restart(ratings):
    copies = pd.concat([ratings.assign(id=ratings.video, video=copy) for copy in range(6)])
    expected, result = compute_measures(ratings), compute_measures(copies)
    np.testing.assert_allclose(result.std_error, expected.std_error, rtol=0.05)
    assert (result.conf_high - result.conf_low > 3.5 * result.std_error).all()
    pd.testing.assert_frame_equal(compute_measures(copies, ["id", "video"]), result)
    independent = compute_measures(copies, ["id", "video"], participant=False)
    np.testing.assert_allclose(independent.estimate, result.estimate)
    np.testing.assert_allclose(independent.std_error * np.sqrt(6), result.std_error, rtol=1e-5)


def test_perfect_agreement_has_lower_limits_and_constant_ratings_are_undefined():
    result = compute_measures(make_long_frame([[1, 1, 1], [3, 3, 3], [8, 8, 8], [2, 2, 2]] * 10))
    np.testing.assert_allclose(result[["estimate", "conf_high"]], 1)
    assert result.conf_low.between(0.6, 0.97).all()
    constant = compute_measures(make_long_frame([[3, 3, 3]] * 7))
    np.testing.assert_allclose(constant.estimate, [1, np.nan, np.nan, 1, np.nan])


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.sampled_from([1, 1, 3, 8, None])] * 3), max_size=8))
def test_intervals_hold_the_estimates(rows):
    result = compute_measures(make_long_frame([(1, 2, 1), (5, 8, 8), *rows]), n_resamples=99)
    assert ((result.conf_low <= result.estimate) & (result.estimate <= result.conf_high)).all()
    assert (result.conf_high <= 1 + 1e-9).all()


def test_rating_without_a_rater_is_dropped_with_warning(ratings):
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "rater"):
        result = compute_measures(ratings.assign(rater=[None, *ratings.rater[1:]]))
    pd.testing.assert_frame_equal(result, compute_measures(ratings[1:]))


def test_invalid_input_raises(ratings):
    for frame, options, code, name in [
        (pd.concat([ratings, ratings[:1]]), {}, "duplicate_measurements", "video"),
        (ratings[ratings.rater == 0], {}, "invalid_group_count", "rater"),
        (ratings.assign(video=range(len(ratings))), {}, "too_few_rows", "video"),
        (ratings.assign(pas=99), {}, "invalid_score", "pas"),
        (ratings.assign(pas=np.nan), {}, "no_complete_rows", "pas"),
        (ratings, {"item": "rater"}, "repeated_column_argument", "rater"),
        (ratings, {"item": []}, "invalid_parameter", "item"),
        (ratings, {"n_resamples": 5}, "invalid_parameter", "n_resamples"),
    ]:
        with raises_error(SkpasError, code, name):
            compute_measures(frame, **options)
