import json
from itertools import combinations, permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from support import raises_error, warns_diagnostic

from skpas import friedman, kruskal_wallis, mann_whitney, recode, spearman, wilcoxon
from skpas._utils.column_names import ESTIMATE_COLUMNS
from skpas.exceptions import DataError, DroppedRowsWarning, SkpasError

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "ranks.json").read_text(encoding="utf-8"))
RANK_TESTS = {test.__name__: test for test in (mann_whitney, kruskal_wallis, spearman, wilcoxon, friedman)}
PAIRED_TESTS = ("wilcoxon", "friedman")

hypothesis_settings = settings(max_examples=25, derandomize=True, deadline=None, database=None)
score_strategy = st.sampled_from([1, 1, 1, 2, 3, 3, 5, 7, 8])
parametrize_rank_tests = pytest.mark.parametrize("name", RANK_TESTS)


def run_rank_test(name, frame, **options):
    return RANK_TESTS[name](frame, "pas", "g", participant="id" if name in PAIRED_TESTS else False, **options)


def compute_result_row(name, frame, **options):
    return run_rank_test(name, frame, **options).to_frame().iloc[0]


def make_long_frame(scores):
    """Convert scores of shape (n_participants, n_conditions) to a long-format frame."""
    participants, conditions = np.indices(np.shape(scores))
    return pd.DataFrame({"id": participants.ravel(), "g": conditions.ravel(), "pas": np.ravel(scores)})


def make_grouped_frame(*samples):
    return pd.DataFrame({"g": np.repeat(range(len(samples)), list(map(len, samples))), "pas": np.concatenate(samples)})


def compute_two_sided_p_value(null_distribution, observed):
    return np.mean(np.abs(null_distribution) >= abs(observed) - 1e-9)


@pytest.fixture
def trial():
    return make_long_frame([[1, 3], [1, 1], [2, 8], [3, 4], [1, 5], [3, 2], [7, 8], [1, 2]])


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: f"{case['test']}-{case['method']}")
def test_rank_test_matches_r(case):
    result = compute_result_row(case["test"], pd.DataFrame(case["data"]), method=case["method"])
    assert result.p_value == pytest.approx(case["p_value"], rel=1e-10)
    if case["test"] == "spearman":
        assert result.estimate == pytest.approx(case["estimate"], rel=1e-12)
    else:
        assert result.statistic == pytest.approx(case["statistic"], rel=1e-12)


@hypothesis_settings
@given(st.lists(score_strategy, min_size=1, max_size=5), st.lists(score_strategy, min_size=1, max_size=6))
def test_mann_whitney_matches_enumeration(first, second):
    assume(len({*first, *second}) > 1)
    ranks = stats.rankdata(first + second) - (len(first + second) + 1) / 2
    null_distribution = [sum(subset) for subset in combinations(ranks, len(first))]
    result = compute_result_row("mann_whitney", make_grouped_frame(first, second))
    assert result.method == "exact"
    assert result.p_value == pytest.approx(compute_two_sided_p_value(null_distribution, ranks[: len(first)].sum()))
    assert result.estimate == pytest.approx(np.sign(np.subtract.outer(second, first)).mean())


@hypothesis_settings
@given(st.lists(score_strategy, min_size=7, max_size=7))
def test_kruskal_wallis_matches_enumeration(scores):
    assume(len(set(scores)) > 1)
    samples = np.split(scores, [1, 4])
    null_distribution = stats.kruskal(*np.split(np.array(list(permutations(scores))), [1, 4], axis=1), axis=1).statistic
    result = compute_result_row("kruskal_wallis", make_grouped_frame(*samples))
    assert result.p_value == pytest.approx(
        compute_two_sided_p_value(null_distribution, stats.kruskal(*samples).statistic)
    )
    assert result.estimate == pytest.approx(stats.kruskal(*samples).statistic / 6)


@hypothesis_settings
@given(st.lists(st.tuples(score_strategy, st.integers(0, 9)), min_size=3, max_size=7))
def test_spearman_matches_enumeration(pairs):
    x, y = stats.rankdata(pairs, axis=0).T - (len(pairs) + 1) / 2
    assume(x.any() and y.any())
    result = compute_result_row("spearman", pd.DataFrame(pairs, columns=["pas", "g"]))
    assert result.p_value == pytest.approx(compute_two_sided_p_value(np.array(list(permutations(x))) @ y, x @ y))
    assert result.estimate == pytest.approx(np.corrcoef(x, y)[0, 1])


@hypothesis_settings
@given(st.lists(st.tuples(score_strategy, score_strategy), min_size=1, max_size=9))
def test_wilcoxon_matches_enumeration(pairs):
    differences = np.array([second - first for first, second in pairs if first != second])
    assume(len(differences))
    ranks = stats.rankdata(abs(differences))
    result = compute_result_row("wilcoxon", make_long_frame(pairs))
    null_distribution = np.array(list(product([-1, 1], repeat=len(ranks)))) @ ranks
    assert result.p_value == pytest.approx(compute_two_sided_p_value(null_distribution, np.sign(differences) @ ranks))
    assert result.estimate == pytest.approx(np.sign(differences) @ ranks / ranks.sum())


@hypothesis_settings
@given(st.lists(st.tuples(score_strategy, score_strategy, score_strategy), min_size=1, max_size=4))
def test_friedman_matches_enumeration(participant_scores):
    ranks = stats.rankdata(participant_scores, axis=1) - 2
    assume(ranks.any())
    null_distribution = (np.array(list(product(*map(permutations, ranks)))).sum(axis=1) ** 2).sum(axis=1)
    result = compute_result_row("friedman", make_long_frame(participant_scores))
    assert result.p_value == pytest.approx(compute_two_sided_p_value(null_distribution, (ranks.sum(axis=0) ** 2).sum()))
    assert result.estimate == pytest.approx(result.statistic / (2 * len(participant_scores)))


def test_large_sample_with_few_events_uses_exact_method():
    frame = make_grouped_frame([1] * 1199 + [8], [1] * 1193 + [8] * 7)
    fisher = stats.fisher_exact([[1199, 1], [1193, 7]]).pvalue
    for name in ("mann_whitney", "kruskal_wallis", "spearman"):
        result = compute_result_row(name, frame)
        assert (result.method, result.p_value) == ("exact", pytest.approx(fisher))


@parametrize_rank_tests
def test_permutation_p_value_approximates_exact_and_is_reproducible(name, trial):
    exact = compute_result_row(name, trial, method="exact").p_value
    permutation_result = compute_result_row(name, trial, method="permutation", n_resamples=25_000)
    assert abs(permutation_result.p_value - exact) < 4 * np.sqrt(exact * (1 - exact) / 25_000)
    assert permutation_result.equals(
        compute_result_row(name, trial.sample(frac=1, random_state=1), method="permutation", n_resamples=25_000)
    )
    assert (
        permutation_result.p_value
        != compute_result_row(name, trial, method="permutation", n_resamples=25_000, random_state=1).p_value
    )


def test_permutation_p_value_is_accurate_with_many_levels():
    scores = np.ones(200, dtype=int)
    scores[[90, 185]] = 8
    frame = pd.DataFrame({"pas": scores, "g": range(200)})
    exact = compute_two_sided_p_value([a + b - 199 for a, b in combinations(range(200), 2)], 90 + 185 - 199)
    assert compute_result_row("spearman", frame, method="permutation").p_value == pytest.approx(exact, abs=0.02)
    # With 200 groups of 2, the statistic is maximal when both 8s are in one group, with probability 1/399.
    frame = pd.DataFrame({"pas": [8, 8] + [1] * 398, "g": np.repeat(range(200), 2)})
    assert compute_result_row("kruskal_wallis", frame, method="permutation").p_value == pytest.approx(
        1 / 399, abs=0.0015
    )


def test_enumeration_limit_selects_permutation_or_raises():
    rng = np.random.default_rng(0)
    frame = make_long_frame(rng.integers(1, 9, (10, 12)))
    assert compute_result_row("friedman", frame).method == "permutation"
    assert "seed 0" in run_rank_test("friedman", frame).notes[1]
    with raises_error(SkpasError, "enumeration_limit", "exact"):
        run_rank_test("friedman", frame, method="exact")


@parametrize_rank_tests
def test_asymptotic_method_is_default_for_large_samples_and_noted_for_small(name, trial):
    table = run_rank_test(name, make_long_frame(np.random.default_rng(0).integers(1, 9, (300, 2))))
    assert table.to_frame().method.item() == "asymptotic"
    assert "too few" not in " ".join(table.notes)
    assert "too few" in " ".join(run_rank_test(name, trial, method="asymptotic").notes)


@parametrize_rank_tests
def test_result_table_has_standard_columns_and_notes(name, trial):
    table = run_rank_test(name, trial)
    assert list(table.to_frame().columns) == ["test", *ESTIMATE_COLUMNS, "method", "n"]
    assert "assumes independent" in " ".join(table.notes)
    assert table.to_frame().estimate.item() > 0


@pytest.mark.parametrize("name", ["mann_whitney", "wilcoxon"])
def test_level_order_determines_estimate_sign(name, trial):
    labels = trial.g.map({0: "pre", 1: "post"})
    declared = trial.assign(g=pd.Categorical(labels, ["pre", "unused", "post"]))
    assert "post vs pre" in run_rank_test(name, declared).title
    assert "pre vs post" in run_rank_test(name, trial.assign(g=labels)).title
    assert (
        compute_result_row(name, declared).estimate
        == -compute_result_row(name, trial.assign(g=labels)).estimate
        == compute_result_row(name, trial).estimate
    )


@parametrize_rank_tests
def test_scheme_categories_are_ranked(name, trial):
    positions = trial.assign(pas=trial.pas.map({1: 1, 2: 1, 4: 1, 3: 2, 5: 2, 6: 2, 7: 3, 8: 4}))
    expected = compute_result_row(name, positions)
    assert compute_result_row(name, trial, scheme="categorical").equals(expected)
    assert compute_result_row(name, trial.assign(pas=recode(trial.pas, "categorical"))).equals(expected)
    assert compute_result_row(name, trial.assign(pas=list(recode(trial.pas, "categorical")))).equals(expected)


@parametrize_rank_tests
def test_frame_types_give_same_result_without_mutation(name, trial):
    original, expected = trial.copy(), compute_result_row(name, trial)
    for frame in (
        pl.from_pandas(trial),
        trial.convert_dtypes(),
        trial.convert_dtypes(dtype_backend="pyarrow"),
        trial.astype(str),
        trial.astype(object),
        trial.astype("int8"),
        trial.astype("category"),
        trial.set_axis([0] * len(trial)),
    ):
        assert compute_result_row(name, frame).equals(expected)
    pd.testing.assert_frame_equal(trial, original)


@parametrize_rank_tests
@pytest.mark.parametrize("invalid_score", [0, 9, 99, 2.5])
def test_invalid_score_raises(name, invalid_score, trial):
    with raises_error(DataError, "invalid_score", "pas", f"{invalid_score} (2 rows)"):
        run_rank_test(name, trial.assign(pas=[invalid_score, invalid_score, *trial.pas[2:]]))


@parametrize_rank_tests
def test_missing_rows_are_dropped_with_warning(name, trial):
    incomplete_frame = pd.concat([trial, pd.DataFrame({"id": [20, 20], "g": [0, np.nan], "pas": [np.nan, 8]})])
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "2 of 18", "pas: 1", "g: 1"):
        table = run_rank_test(name, incomplete_frame)
    assert table.to_frame().equals(run_rank_test(name, trial).to_frame())
    assert "2 of 18 rows" in table.notes[-1]


@pytest.mark.parametrize("name", PAIRED_TESTS)
def test_paired_tests_require_one_row_per_participant_and_condition(name, trial):
    with raises_error(DataError, "duplicate_measurements", "aggregate(frame, 'pas', by=['id', 'g'])"):
        run_rank_test(name, pd.concat([trial, trial[:1]]))
    with warns_diagnostic(DroppedRowsWarning, "dropped_participants", "1 of 8 participants"):
        assert compute_result_row(name, trial[1:]).equals(compute_result_row(name, trial[2:]))
    with raises_error(DataError, "no_complete_participants", "'id'", "'g'"):
        run_rank_test(name, trial.assign(id=range(16)))


@parametrize_rank_tests
def test_constant_or_empty_data_raises(name, trial):
    for frame, code, *names in [
        (trial.assign(pas=1), "constant_column", "'pas'"),
        (trial.assign(g=0), "constant_column" if name == "spearman" else "invalid_group_count", "'g'"),
        (trial[:0], "empty_data"),
    ]:
        with raises_error(DataError, code, *names):
            run_rank_test(name, frame)


def test_invalid_arguments_raise(trial):
    three_level_frame = trial.assign(g=np.arange(16) % 3)
    for call, code, *names in [
        (lambda: run_rank_test("mann_whitney", three_level_frame), "invalid_group_count", "kruskal_wallis"),
        (lambda: run_rank_test("wilcoxon", three_level_frame), "invalid_group_count", "friedman"),
        (lambda: run_rank_test("kruskal_wallis", make_grouped_frame(*[[1, 2]] * 201)), "invalid_group_count", 200),
        (lambda: run_rank_test("spearman", trial.assign(g=["old", *range(15)])), "non_numeric_value", "'old' (1 row)"),
        (lambda: run_rank_test("spearman", trial[:2]), "too_few_rows", "'g'"),
        (lambda: run_rank_test("mann_whitney", trial.assign(pas=["mild", "bad"] * 8)), "unordered_categories", "pas"),
        (lambda: run_rank_test("mann_whitney", trial, method="fast"), "invalid_parameter", "method", "fast"),
        (lambda: run_rank_test("mann_whitney", trial, n_resamples=0), "invalid_parameter", "n_resamples"),
        (lambda: mann_whitney(trial, "pas", by=["g", "id"]), "invalid_parameter", "by="),
        (lambda: wilcoxon(trial, "pas", by="g", participant="g"), "repeated_column_argument", "'g'"),
    ]:
        with raises_error(SkpasError, code, *names):
            call()


def test_spearman_ranks_numeric_strings_and_ordered_categoricals():
    frame = pd.DataFrame({"pas": [1, 2, 3, 8], "g": ["5", "10", "20", "100"]})
    assert compute_result_row("spearman", frame).estimate == 1
    labels = ["sip", "cup", "glass", "bottle"]
    assert compute_result_row("spearman", frame.assign(g=pd.Categorical(labels, labels, ordered=True))).estimate == 1
