import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa
from support import raises_error, warns_diagnostic

from skpas import agreement, recode
from skpas._utils.column_names import ESTIMATE_COLUMNS
from skpas.exceptions import DataError, DroppedRowsWarning, SkpasError

WEIGHTS = {"kappa": None, "linear kappa": "linear", "quadratic kappa": "quadratic"}
FIRST_RATINGS = [1, 1, 1, 1, 2, 2, 3, 3, 5, 5, 7, 8, 8, 1, 2, 3]
SECOND_RATINGS = [1, 1, 2, 1, 2, 3, 3, 5, 5, 7, 8, 8, 3, 1, 1, 3]


def compute_agreement_frame(*ratings, **options):
    return agreement(*ratings, **options).to_frame().set_index("measure")


def build_contingency_table():
    table = np.zeros((8, 8))
    np.add.at(table, (np.subtract(FIRST_RATINGS, 1), np.subtract(SECOND_RATINGS, 1)), 1)
    return table


def test_kappa_matches_statsmodels():
    result = compute_agreement_frame(FIRST_RATINGS, SECOND_RATINGS)
    assert (list(result.index), tuple(result.columns)) == (["agreement", *WEIGHTS], ESTIMATE_COLUMNS)
    for measure, weights in WEIGHTS.items():
        reference = cohens_kappa(build_contingency_table(), wt=weights)
        expected = [reference.kappa, reference.std_kappa]
        np.testing.assert_allclose(result.loc[measure, ["estimate", "std_error"]], expected)
    limits = binomtest(9, 16).proportion_ci(method="wilson")
    np.testing.assert_allclose(result.loc["agreement", ["estimate", "conf_low", "conf_high"]], [9 / 16, *limits])


@pytest.mark.parametrize(("measure", "power"), [("kappa", 0), ("linear kappa", 1), ("quadratic kappa", 2)])
def test_standard_errors_match_delta_method(measure, power):
    distances = abs(np.subtract.outer(range(8), range(8)))
    disagreement_weights, proportions = np.where(distances, distances**power, 0), build_contingency_table().ravel() / 16

    def compute_kappa(cells):
        table = cells.reshape(8, 8) / cells.sum()
        return 1 - (disagreement_weights * table).sum() / (table.sum(axis=1) @ disagreement_weights @ table.sum(axis=0))

    gradient = (
        np.array([compute_kappa(proportions + step) - compute_kappa(proportions - step) for step in 1e-6 * np.eye(64)])
        / 2e-6
    )
    assert compute_agreement_frame(FIRST_RATINGS, SECOND_RATINGS).std_error[measure] == pytest.approx(
        np.sqrt(proportions @ gradient**2 / 16)
    )


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.sampled_from([1, 2, 3, 5, 8])] * 2), min_size=1, max_size=20))
def test_kappa_matches_sklearn_and_is_symmetric(pairs):
    first, second = map(list, zip(*pairs, strict=True))
    assume(len({*first, *second}) > 1)
    result = compute_agreement_frame(first, second)
    for measure, weights in WEIGHTS.items():
        expected = cohen_kappa_score(first, second, labels=range(1, 9), weights=weights)
        assert result.estimate[measure] == pytest.approx(expected, abs=1e-12)
    pd.testing.assert_frame_equal(result, compute_agreement_frame(second, first))


def test_scheme_argument_matches_recoded_ratings():
    first, second = recode(FIRST_RATINGS, "categorical"), recode(SECOND_RATINGS, "categorical")
    expected = compute_agreement_frame(FIRST_RATINGS, SECOND_RATINGS, scheme="categorical")
    assert expected.estimate["linear kappa"] == pytest.approx(cohen_kappa_score(first, second, weights="linear"))
    for ratings in ((first, second), (list(first), second), (list(first), list(second))):
        pd.testing.assert_frame_equal(compute_agreement_frame(*ratings), expected)
    pd.testing.assert_frame_equal(compute_agreement_frame(FIRST_RATINGS, second, scheme="categorical"), expected)


def test_ratings_with_different_category_sets_are_aligned():
    shorter, longer = pd.Categorical(list("ACCA"), ordered=True), list("ACDB")
    pd.testing.assert_frame_equal(
        compute_agreement_frame(shorter, longer), compute_agreement_frame(list("ACCA"), longer)
    )
    pd.testing.assert_frame_equal(
        compute_agreement_frame(longer, shorter), compute_agreement_frame(longer, list("ACCA"))
    )
    expected = compute_agreement_frame([1, 3, 3, 1], [1, 3, 4, 2]).estimate
    np.testing.assert_allclose(compute_agreement_frame(shorter, longer).estimate, expected)


def test_ratings_are_paired_by_position():
    for container_type in (pl.Series, np.array, pd.Index, pd.array, lambda values: pd.Series(values, dtype="string")):
        pd.testing.assert_frame_equal(
            compute_agreement_frame(container_type(FIRST_RATINGS), container_type(SECOND_RATINGS)),
            compute_agreement_frame(FIRST_RATINGS, SECOND_RATINGS),
        )
    table = agreement(pd.Series(FIRST_RATINGS), pd.Series(SECOND_RATINGS, index=range(16, 32)))
    pd.testing.assert_frame_equal(table.to_frame(), agreement(FIRST_RATINGS, SECOND_RATINGS).to_frame())
    assert "paired by position" in table.notes[-1]


def test_missing_pairs_are_dropped_with_warning():
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "2 of 18 pairs"):
        table = agreement([*FIRST_RATINGS, None, 8], [*SECOND_RATINGS, 1, np.nan])
    pd.testing.assert_frame_equal(table.to_frame(), agreement(FIRST_RATINGS, SECOND_RATINGS).to_frame())
    assert "2 of 18 pairs" in table.notes[-1]


@pytest.mark.parametrize(("second", "kappa"), [(FIRST_RATINGS, 1), ([1] * 16, 0)])
def test_zero_variance_kappa_has_interval_of_positive_width(second, kappa):
    result = compute_agreement_frame(FIRST_RATINGS, second).iloc[1:]
    assert list(result.index) == list(WEIGHTS)
    np.testing.assert_allclose(result.estimate, kappa, atol=1e-12)
    assert result.std_error.isna().all()
    assert ((result.conf_low <= result.estimate) & (result.estimate <= result.conf_high)).all()
    assert (result.conf_high - result.conf_low > 0.1).all()


def test_large_sample_kappa_interval_approaches_wald_interval():
    result = compute_agreement_frame(FIRST_RATINGS * 300, SECOND_RATINGS * 300)
    for measure, weights in WEIGHTS.items():
        reference = cohens_kappa(300 * build_contingency_table(), wt=weights)
        expected = [reference.kappa_low, reference.kappa_upp]
        np.testing.assert_allclose(
            result.loc[measure, ["conf_low", "conf_high"]], expected, atol=reference.std_kappa / 3
        )


@pytest.mark.parametrize("index", [pd.RangeIndex(16), pd.Index(list("abcdefghijklmnop"))])
def test_shuffled_index_raises(index):
    first, second = pd.Series(FIRST_RATINGS, index), pd.Series(SECOND_RATINGS, index)
    with raises_error(DataError, "index_mismatch", "second"):
        agreement(first, second.sample(frac=1, random_state=0))
    with raises_error(DataError, "index_mismatch", "participant"):
        agreement(first, second, participant=pd.Series(np.arange(16) // 2, index)[::-1])


def test_duplicated_swallows_add_no_information():
    frame = pd.DataFrame({"id": range(16), "a": FIRST_RATINGS, "b": SECOND_RATINGS}).loc[np.arange(16).repeat(5)]
    frame = frame.assign(arm=frame.id // 8, number=frame.id % 8).reset_index(drop=True)
    expected, indexed = compute_agreement_frame(FIRST_RATINGS, SECOND_RATINGS), frame.set_index(["id", "number"])
    for table in (
        agreement(frame.a, frame.b, participant=frame.id),
        agreement(frame.a, frame.b, participant=frame.id.astype(str).tolist()),
        agreement(frame.a, frame.b, participant=frame.id.astype("category")),
        agreement(frame.a, frame.b, participant=frame.id.astype("int8")),
        agreement(frame.a, frame.b, participant=frame[["arm", "number"]]),
        agreement(indexed.a, indexed.b, participant="id"),
        agreement(indexed.a, indexed.b),
    ):
        result = table.to_frame().set_index("measure")
        np.testing.assert_allclose(result[["estimate", "std_error"]], expected[["estimate", "std_error"]], rtol=1e-6)
        assert (result.conf_high - result.conf_low > 3 * expected.std_error).all()
        assert dict(table.facts)["Participants"].startswith("16 (")
    independent = compute_agreement_frame(indexed.a, indexed.b, participant=False)
    np.testing.assert_allclose(independent.std_error * np.sqrt(5), expected.std_error, rtol=1e-6)


def test_invalid_participant_raises():
    with raises_error(SkpasError, "invalid_parameter", "participant"):
        agreement(FIRST_RATINGS, SECOND_RATINGS, participant="id")
    with raises_error(DataError, "length_mismatch", "participant"):
        agreement(FIRST_RATINGS, SECOND_RATINGS, participant=[1, 2])
    with pytest.raises(DataError, match="letter case"):
        agreement(FIRST_RATINGS, SECOND_RATINGS, participant=["p1", "P1", "p2", "p3"] * 4)


def test_kappa_is_nan_for_constant_ratings():
    table = agreement([1] * 5, [1] * 5)
    np.testing.assert_equal(table.to_frame().estimate.to_numpy(), [1, np.nan, np.nan, np.nan])
    assert "undefined" in table.notes[-1]


@pytest.mark.parametrize(
    ("second", "code", "names"),
    [
        *(([2, score], "invalid_score", ["second", f"{score} (1 row)"]) for score in (0, 9, 99, 2.5)),
        ([1, 2, 3], "length_mismatch", [2, 3]),
        (["A", "B"], "incompatible_scales", ["A, B"]),
        ([[1, 2], [1, 2]], "invalid_shape", ["second"]),
        ([None, None], "no_complete_rows", ["second"]),
    ],
)
def test_invalid_ratings_raise(second, code, names):
    with raises_error(DataError, code, *names):
        agreement([1, 2], second)
