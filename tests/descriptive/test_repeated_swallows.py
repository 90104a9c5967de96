import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from support import raises_error, warns_diagnostic

import skpas
from skpas import aggregate, frequency_table, friedman, kruskal_wallis, mann_whitney, spearman, wilcoxon
from skpas.exceptions import DataError, DroppedRowsWarning

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "clustered_descriptives.json").read_text("utf-8"))
CASES = [(case["test"], case["by"]) for case in REFERENCE["tests"]]
LIMITS = ["conf_low", "conf_high"]


@pytest.fixture
def swallows():
    return pd.DataFrame(REFERENCE["data"])


def compute_row(test, frame, by, **options):
    return test(frame, "pas", by, **options).to_frame().iloc[0]


@pytest.mark.parametrize("case", REFERENCE["tests"], ids=str)
def test_score_test_matches_r_and_estimate_ignores_participants(swallows, case):
    test = getattr(skpas, case["test"])
    result = compute_row(test, swallows, case["by"], method="asymptotic")
    assert result.p_value == pytest.approx(case["p_value"], rel=1e-9)
    assert result.estimate == compute_row(test, swallows, case["by"], participant=False).estimate
    if case["by"] != "site":  # Permutations of three groups use H, which is another statistic.
        assert compute_row(test, swallows, case["by"]).p_value == pytest.approx(case["p_value"], abs=0.05)


@pytest.mark.parametrize("by", ["arm", "visit"])
def test_default_p_value_is_close_to_svyranktest(swallows, by):
    scores = stats.norm.isf(
        np.array([compute_row(mann_whitney, swallows, by).p_value, REFERENCE["svyranktest"][by]]) / 2
    )
    assert scores[0] == pytest.approx(scores[1], abs=0.15)


def test_frequency_intervals_match_svyciprop(swallows):
    table = frequency_table(swallows, by="arm", scheme="unsafe")
    np.testing.assert_allclose(table.to_frame()[LIMITS][1::2] / 100, REFERENCE["unsafe_intervals"], rtol=1e-9)
    assert dict(table.facts)["Participants"] == "60 (id)"


def test_constant_group_counts_participants_and_group_without_repeats_has_wilson_interval():
    frame = pd.DataFrame({"id": [*range(10)] * 6, "visit": [0] * 50 + [1] * 10, "pas": [1] * 57 + [8] * 3})
    limits = frequency_table(frame, by="visit", scheme="unsafe").to_frame()[LIMITS].to_numpy() / 100
    size = 10 * (stats.t.isf(0.025, 49) / stats.t.isf(0.025, 9)) ** 2
    np.testing.assert_allclose(limits[1], [0, 1 - 0.025 ** (1 / size)])
    np.testing.assert_allclose(limits[3], proportion_confint(3, 10, method="wilson"))


@pytest.mark.parametrize("test", [mann_whitney, kruskal_wallis, spearman])
def test_duplicated_swallows_give_the_exact_p_value_of_one_swallow_each(test):
    participant_rows = pd.DataFrame({"id": range(9), "arm": [0] * 4 + [1] * 5, "pas": [1, 1, 2, 3, 1, 3, 5, 8, 8]})
    expected, result = (
        compute_row(test, participant_rows, "arm"),
        compute_row(test, pd.concat([participant_rows] * 6), "arm"),
    )
    assert (result.method, result.p_value) == ("exact", pytest.approx(expected.p_value))
    np.testing.assert_allclose(result[["estimate", "std_error"]].tolist(), expected[["estimate", "std_error"]].tolist())
    assert compute_row(test, participant_rows, "arm", participant="id").equals(
        compute_row(test, participant_rows, "arm", participant=False)
    )


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([1, 1, 2, 5, 8]), min_size=2, max_size=4), min_size=4, max_size=7))
def test_exact_p_values_match_enumeration(scores):
    frame = pd.DataFrame([(i, j % 2, pas) for i, row in enumerate(scores) for j, pas in enumerate(row)])
    frame = frame.set_axis(["id", "visit", "pas"], axis=1).assign(arm=lambda frame: frame.id < 2)
    assume(frame.pas.nunique() > 1)
    masks = [frame.id.isin(members) for members in combinations(range(len(scores)), 2)]
    statistics = np.array([stats.kruskal(frame.pas[mask], frame.pas[~mask]).statistic for mask in masks])
    assert compute_row(mann_whitney, frame, "arm").p_value == pytest.approx(np.mean(statistics >= statistics[0] - 1e-9))
    products = (frame.pas.rank() - (len(frame) + 1) / 2) * (frame.visit - frame.visit.mean())
    sums = np.abs(np.array(list(product([1, -1], repeat=len(scores)))) @ products.groupby(frame.id).sum())
    assert compute_row(mann_whitney, frame, "visit").p_value == pytest.approx(np.mean(sums >= sums[0] - 1e-9))


@pytest.mark.parametrize(("name", "by"), CASES)
def test_result_is_invariant_to_row_order_level_order_and_identifiers(swallows, name, by):
    test, frame = getattr(skpas, name), swallows[swallows.id <= 25]
    expected = compute_row(test, frame, by, n_resamples=999)
    changed = frame.sample(frac=1, random_state=0).assign(id=lambda frame: "P" + (99 - frame.id).astype(str))
    if name != "spearman":
        changed[by] = -changed[by]
    result = compute_row(test, pl.from_pandas(changed), by, n_resamples=999)
    assert (result.method, result.p_value) == ("permutation", expected.p_value)
    assert result.conf_high - result.conf_low == pytest.approx(expected.conf_high - expected.conf_low)


@pytest.mark.parametrize("function", [mann_whitney, kruskal_wallis, spearman, frequency_table])
def test_participant_forms(swallows, function):
    expected = function(swallows, "pas", "arm").to_frame()
    restarted = swallows.assign(id=(swallows.id - 1) // 2)
    for frame, participant, name in [
        (swallows.rename(columns={"id": "Paciente"}), None, "Paciente"),
        (swallows.rename(columns={"id": "who"}), "who", "who"),
        (restarted, ["arm", "id"], "arm:id"),
    ]:
        table = function(frame, "pas", "arm", participant=participant)
        pd.testing.assert_frame_equal(table.to_frame(), expected)
        assert dict(table.facts)["Participants"] == f"60 ({name})"
    assert str(function(swallows, "pas", "arm", participant=False)) == str(
        function(swallows[["pas", "arm"]], "pas", "arm")
    )
    with raises_error(DataError, "ambiguous_participants", "patient", "subject"):
        function(swallows[["pas", "arm"]].assign(patient=swallows.id, subject=swallows.id // 2), "pas", "arm")
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "id"):
        table = function(swallows.assign(id=swallows.id.where(swallows.id > 1)), "pas", "arm", participant="id")
    pd.testing.assert_frame_equal(table.to_frame(), function(swallows[swallows.id > 1], "pas", "arm").to_frame())


@pytest.mark.parametrize("test", [wilcoxon, friedman])
def test_aggregate_and_matched_tests_detect_participants(swallows, test):
    frame = swallows.groupby("id").filter(lambda rows: rows.visit.nunique() == 2)
    worst = aggregate(frame, "pas", by="visit")
    pd.testing.assert_frame_equal(worst, frame.groupby(["id", "visit"], as_index=False).pas.max())
    assert list(aggregate(frame, "pas", by="visit", participant=False).columns) == ["visit", "pas"]
    assert str(test(worst, "pas", "visit")) == str(test(worst, "pas", "visit", "id"))
    for arguments in [(worst, "pas", "visit", False), (worst[["pas", "visit"]], "pas", "visit")]:
        with raises_error(DataError, "no_participants", "participant"):
            test(*arguments)


def test_matched_test_does_not_pair_rows_without_an_identifier():
    frame = pd.DataFrame({"id": [*range(9), None] * 2, "visit": [0] * 10 + [1] * 10, "pas": [1] * 10 + [3] * 10})
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "id"):
        assert compute_row(wilcoxon, frame, "visit").n == 9


def test_frequencies_of_each_participant_have_wilson_intervals(swallows):
    expected = frequency_table(swallows, by="id", participant=False).to_frame()
    for participant in (None, "id"):
        pd.testing.assert_frame_equal(frequency_table(swallows, by="id", participant=participant).to_frame(), expected)


def test_single_participant_raises(swallows):
    with raises_error(DataError, "too_few_participants", "id"):
        mann_whitney(swallows.assign(id=1), "pas", "visit", participant="id")


@pytest.mark.parametrize("labels", [["1-3", "4-6", "7-8"], [0, 1, 1], ["a", "B", "c"], ["1", "5", "8"]])
def test_outcome_labels_and_blank_strings_are_read_as_models_read_them(swallows, labels):
    categories = np.digitize(swallows.pas, [4, 7])
    frame = swallows.assign(outcome=[" ", *(labels[index] for index in categories[1:])])
    expected = swallows.assign(pas=1 + pd.factorize(np.array(labels))[0][categories])[1:]
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "outcome"):
        assert mann_whitney(frame, "outcome", "arm").to_frame().equals(mann_whitney(expected, "pas", "arm").to_frame())
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "outcome"):
        model = skpas.OrdinalPAS("outcome ~ arm").fit(frame)
    np.testing.assert_allclose(model.coef_, skpas.OrdinalPAS("pas ~ arm").fit(expected).coef_)


def test_inconsistent_spelling_and_missing_value_code_raise(swallows):
    with raises_error(DataError, "inconsistent_levels", "bolus"):
        kruskal_wallis(swallows.assign(bolus=np.array(["Thin", "thin ", "puree"])[swallows.bolus]), "pas", "bolus")
    for ages in (swallows.age.where(swallows.id > 1, 999), swallows.age.where(swallows.id > 1, -99).astype(str)):
        with raises_error(DataError, "missing_value_code", "age"):
            spearman(swallows.assign(age=ages), "pas", "age")


@pytest.mark.parametrize("scores", [[1, 8, 3, 1, 3, 2], [8, 1, 2, 8, 2, 3], [2, 8, 1, 1, 8, 1, 1, 2]])
@pytest.mark.parametrize("method", ["exact", "permutation"])
def test_p_value_is_one_if_rank_sums_are_equal(scores, method):
    participant_ids, visits = np.divmod(np.arange(len(scores)), 2)
    frame = pd.DataFrame({"id": participant_ids, "visit": visits, "pas": scores})
    result = compute_row(mann_whitney, frame, "visit", method=method)
    assert (result.estimate, result.p_value) == (0, 1)


@pytest.mark.parametrize("by", ["arm", "visit"])
def test_permutation_p_value_is_independent_of_batch_size(swallows, by, monkeypatch):
    expected = compute_row(mann_whitney, swallows, by, method="permutation").p_value
    monkeypatch.setattr("skpas.descriptive.clustered_tests._BATCH_ELEMENTS", 1)
    assert compute_row(mann_whitney, swallows, by, method="permutation").p_value == expected
