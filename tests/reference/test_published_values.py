"""Results match published values to their reported precision."""

import re

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    assert_same_fit,
    expand_counts,
    get_summary_column,
    get_summary_frame,
    get_summary_row,
    load_dataset,
    make_frame_from_counts,
    warns_diagnostic,
)

import skpas
from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS, PASRecoder, SequentialPAS
from skpas.exceptions import SeparationWarning

# ---- Steele & Grace-Martin 2017, doi 10.1007/s00455-017-9809-z ----

TABLE_6 = pd.DataFrame(
    {
        "group": pd.Categorical(["control", "control", "experimental", "experimental"]),
        "consistency": pd.Categorical(["thin", "mildly thick"] * 2, ["thin", "mildly thick"]),
        "A": [19, 20, 23, 33],
        "B": [13, 11, 9, 4],
        "C": [5, 3, 3, 2],
        "D": [3, 6, 5, 1],
    }
)
TABLE_8 = pd.DataFrame(
    [
        ("A|B", "Threshold", 0.00338, 0.30300, 0.000, 0.991, 1.003, 0.29548),
        ("B|C", "Threshold", 1.23735, 0.32417, 14.569, 0.000, 3.447, 0.31515),
        ("C|D", "Threshold", 1.97031, 0.36641, 28.915, 0.000, 7.173, 0.35996),
        ("all", "group[T.experimental]", -0.24799, 0.42611, 0.339, 0.561, 0.780, 0.42414),
        ("all", "consistency[T.mildly thick]", 0.02472, 0.41939, 0.003, 0.953, 1.025, 0.41547),
        ("all", "group[T.experimental]:consistency[T.mildly thick]", -1.30846, 0.66363, 3.887, 0.049, 0.270, 0.66461),
    ],
    columns=["logit", "term", "estimate", "std_error", "wald", "p_value", "odds_ratio", "observed"],
).set_index(["logit", "term"])


@pytest.fixture
def steele_frame():
    return skpas.datasets.load_steele_2017()


@pytest.fixture
def steele_model(steele_frame):
    return OrdinalPAS("category ~ group * consistency").fit(steele_frame)


def test_steele_dataset_matches_table_6(steele_frame):
    counts = pd.crosstab([steele_frame["group"], steele_frame["consistency"]], steele_frame["category"])
    assert list(counts.index) == list(zip(TABLE_6["group"], TABLE_6["consistency"], strict=True))
    assert counts[list("ABCD")].to_numpy().tolist() == TABLE_6[list("ABCD")].to_numpy().tolist()


def test_steele_fit_matches_table_8(steele_model):
    table = get_summary_frame(steele_model)
    assert sorted(table.index) == sorted(TABLE_8.index)
    for column_names, tolerance in ((["estimate", "std_error"], 1e-5), (["wald", "p_value", "odds_ratio"], 6e-4)):
        assert_close(table.loc[TABLE_8.index, column_names], TABLE_8[column_names], tolerance)
    assert_close(steele_model.log_likelihood_, -165.2363, 1e-4)
    assert_close(np.r_[steele_model.thresholds_, steele_model.coef_], TABLE_8["estimate"])
    assert np.isinf(table["df"]).all()


def test_steele_observed_information_standard_errors_match_reference(steele_frame):
    table = get_summary_frame(OrdinalPAS("category ~ group * consistency", information="observed").fit(steele_frame))
    assert_close(table.loc[TABLE_8.index, "std_error"], TABLE_8["observed"])


def test_steele_count_columns_fit_matches_row_fit(steele_model):
    assert_same_fit(OrdinalPAS("A + B + C + D ~ group * consistency").fit(TABLE_6), steele_model)


def test_steele_summary_text_has_labels_odds_ratios_and_method(steele_model):
    text = str(steele_model.summary())
    assert "group: experimental vs control" in text
    assert "OR (95% CI)" in text
    assert "0.049" in text
    assert "proportional odds" in text.lower()


def test_steele_simple_effects_match_reference(steele_model):
    table = steele_model.contrasts("group", by="consistency").to_frame().set_index("consistency")
    assert list(table["contrast"]) == ["experimental vs control"] * 2
    assert_close(table.loc[["thin", "mildly thick"], "estimate"], [-0.248, -1.556], 6e-4)
    assert_close(table.loc["mildly thick", "odds_ratio"], 0.211, 6e-4)


def test_interaction_contrast_equals_interaction_coefficient(steele_model):
    table = steele_model.contrasts("group", by="consistency", interaction=True).to_frame()
    assert_close(table[["estimate", "std_error"]], [[-1.30846, 0.66363]])


def test_steele_proportional_odds_tests_match_reference(steele_model):
    table = steele_model.check_proportional_odds().to_frame().set_index(["test", "term"])
    assert_close(table.loc[("likelihood ratio", "all"), ["statistic", "df"]], [3.0715, 6], 1e-4)
    assert_close(table.loc[("likelihood ratio", "all"), "p_value"], 0.800, 6e-4)
    assert_close(table.loc[("score", "all"), ["statistic", "df"]], [3.0654, 6], 1e-4)


def test_steele_reparameterized_fit_matches_table_7(steele_frame):
    control, thick = steele_frame["group"] == "control", steele_frame["consistency"] == "mildly thick"
    frame = steele_frame.assign(control=control * 1, thick=thick * 1, both=(~control & thick) * 1)
    model = OrdinalPAS("category ~ control + thick + both").fit(frame)
    assert_close(model.thresholds_, [0.251, 1.485, 2.218], 6e-4)
    assert_close(get_summary_column(model, "Threshold", "std_error"), [0.309, 0.337, 0.379], 6e-4)
    assert_close(model.coef_, [0.248, 0.025, -1.308], 6e-4)
    assert_close(model.log_likelihood_, -165.2363, 1e-4)


def test_steele_fit_with_changed_reference_level_matches_reference(steele_frame):
    model = OrdinalPAS('category ~ C(group, contr.treatment("experimental")) * consistency').fit(steele_frame)
    assert_close(model.thresholds_, [0.251, 1.485, 2.218], 6e-4)
    assert_close(model.coef_, [0.248, -1.284, 1.308], 6e-4)


@pytest.mark.parametrize(
    ("levels", "zero_cell_level", "category"),
    [
        ({"baseline": {3: 14, 7: 9, 8: 7}, "later": {1: 9, 2: 4, 3: 8, 7: 5, 8: 4}}, "baseline", "A"),
        ({"control": {1: 8, 3: 9, 7: 6, 8: 7}, "treated": {1: 16, 3: 10, 7: 4}}, "treated", "D"),
    ],
    ids=["zero cell in category A", "zero cell in category D"],
)
def test_steele_zero_cell_examples_warn_and_have_finite_estimates(levels, zero_cell_level, category):
    with warns_diagnostic(SeparationWarning, "separation", zero_cell_level, category) as records:
        model = MultinomialPAS("pas ~ arm", scheme="categorical").fit(make_frame_from_counts("arm", **levels))
    assert np.isfinite(get_summary_frame(model)[["estimate", "std_error", "conf_low", "conf_high"]].to_numpy()).all()
    assert any(re.search(rf"\b{category}\b", str(record.message)) for record in records)
    # In a saturated multinomial model, Firth's penalty adds one half to every cell.
    counts = np.array([[n.get(1, 0) + n.get(2, 0), n[3], n[7], n.get(8, 0)] for n in levels.values()]) + 0.5
    predicted = model.predict_proba(pd.DataFrame({"arm": list(levels)}))
    assert_close(predicted, counts / counts.sum(axis=1, keepdims=True))


def test_observed_scheme_labels_match_steele():
    recoded = PASRecoder("observed").fit_transform(pd.DataFrame({"pas": [8, 1, 2, 3, 5, 7, 1]}))
    assert list(recoded["pas"]) == list("FABCDEA")


# ---- Teaching examples ----


@pytest.mark.parametrize(("coefficient", "odds_ratio"), [(0.075, 1.078), (-0.77, 0.463)])
def test_odds_ratio_is_exponentiated_coefficient(coefficient, odds_ratio):
    frame = pd.DataFrame({"x": [0, 1], "no": [10**6, 10**6], "yes": [10**6, round(10**6 * np.exp(coefficient))]})
    slope = get_summary_row(BinaryPAS("no + yes ~ x").fit(frame), "x")
    assert_close(slope[["estimate", "odds_ratio"]], [coefficient, odds_ratio], 5e-4)


RATINGS = {0: [4, 17, 8, 16, 5, 6, 4, 2, 1], 4: [1, 1, 5, 6, 7, 9, 21, 12, 0], 28: [4, 6, 9, 11, 5, 9, 7, 8, 3]}


@pytest.mark.parametrize("layout", ["count columns", "weights", "rows"])
def test_grouped_ratings_fit_matches_reference_in_every_layout(layout):
    long_frame = pd.DataFrame(
        [(fat, rating, n) for fat, counts in RATINGS.items() for rating, n in enumerate(counts, 1)],
        columns=["fat", "rating", "count"],
    )
    model = OrdinalPAS("C(rating) ~ fat + I(fat**2)")
    if layout == "count columns":
        wide_frame = pd.DataFrame(RATINGS.values(), columns=[f"r{k}" for k in range(1, 10)])
        model.set_params(formula=" + ".join(wide_frame.columns) + " ~ fat + I(fat**2)").fit(
            wide_frame.assign(fat=list(RATINGS))
        )
    elif layout == "weights":
        model.fit(long_frame, sample_weight=long_frame["count"])
    else:
        model.fit(expand_counts(long_frame))
    assert_close(model.coef_[0], 0.548673, 1e-6)
    assert_close(model.coef_[1], -0.0183673, 1e-7)
    assert_close(model.log_likelihood_, -372.6779, 1e-4)


@pytest.mark.parametrize(
    ("options", "stages", "expected_categories"),
    [
        (
            {"stages": ("1|2-4", "2|3-4", "3|4")},
            {"2-4 vs 1": (1, 2), "3-4 vs 2": (2, 3), "4 vs 3": (3, 4)},
            ["1", "2", "3", "4"],
        ),
        ({}, {"2-8 vs 1": (1, 2), "6-8 vs 2-5": (2, 6), "8 vs 6-7": (6, 8)}, ["1", "2-5", "6-7", "8"]),
    ],
    ids=["four scores", "default"],
)
def test_sequential_fit_equals_separate_binary_fits(options, stages, expected_categories):
    frame = load_dataset().query("pas <= 4") if options else load_dataset()
    model = SequentialPAS("pas ~ group + age", **options).fit(frame)
    total_log_likelihood, stage_entry_probability, expected = 0.0, np.ones(len(frame)), []
    for logit, (min_score, threshold) in stages.items():
        stage_frame = frame[frame["pas"] >= min_score]
        stage = BinaryPAS("~ group + age").fit(stage_frame, stage_frame["pas"] >= threshold)
        stage_summary, numeric_columns = (
            get_summary_frame(stage).droplevel("logit"),
            ["estimate", "std_error", "p_value"],
        )
        assert_close(
            get_summary_frame(model).loc[logit].loc[stage_summary.index, numeric_columns],
            stage_summary[numeric_columns],
            1e-6,
        )
        total_log_likelihood += stage.log_likelihood_
        stop_probability, continue_probability = stage.predict_proba(frame).T
        expected.append(stage_entry_probability * stop_probability)
        stage_entry_probability = stage_entry_probability * continue_probability
    assert list(model.categories_) == expected_categories
    assert_close(model.log_likelihood_, total_log_likelihood, 1e-6)
    assert_close(model.predict_proba(frame), np.column_stack([*expected, stage_entry_probability]), 1e-6)


# ---- Counts from Curtis, Borders, Dakin & Troche 2023, doi 10.1044/2023_JSLHR-23-00132 ----


@pytest.fixture
def curtis_frame():
    frame = make_frame_from_counts(thin={1: 286, 2: 3, 3: 110, 5: 25, 7: 3, 8: 2}, thick={1: 76, 2: 1}, regular={1: 78})
    return frame.astype({"consistency": pd.CategoricalDtype(["thin", "thick", "regular"])})


def test_curtis_binary_firth_fit_matches_reference(curtis_frame):
    with warns_diagnostic(SeparationWarning, "separation", "thick", "regular"):
        model = BinaryPAS("pas ~ consistency", scheme="unsafe").fit(curtis_frame)
    table = get_summary_frame(model).loc["3-8 vs 1-2"].loc[["consistency[T.thick]", "consistency[T.regular]"]]
    assert_close(table["estimate"], [-4.3205, -4.3333], 1e-4)
    assert_close(table[["conf_low", "conf_high"]], [[-9.160, -2.377], [-9.173, -2.390]], 1e-3)


@pytest.mark.parametrize("estimator", [OrdinalPAS, MultinomialPAS])
def test_curtis_separated_scores_have_finite_firth_estimates(curtis_frame, estimator):
    with warns_diagnostic(SeparationWarning, "separation", "regular"):
        model = estimator("pas ~ consistency").fit(curtis_frame)
    table = get_summary_frame(model)
    assert model.firth_
    assert (table["estimate"].abs() < 10).all()
    assert ((table["conf_low"] < table["estimate"]) & (table["estimate"] < table["conf_high"])).all()
