"""Invariance properties that hold for every model family and formula."""

import numpy as np
import pandas as pd
from formulaic import model_matrix
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import (
    MODEL_FACTORIES,
    assert_close,
    assert_probabilities,
    assert_same_fit,
    expand_counts,
    get_summary_column,
    load_dataset,
)

from skpas import MultinomialPAS, OrdinalPAS

FRAME = load_dataset().assign(cued=lambda rows: rows.index % 3 == 0, volume=lambda rows: 5 + rows.index % 7)
TERMS = [
    *("group", "consistency", "cued", "age", "volume"),
    *("group:consistency", "consistency:group", "group:age", "volume:consistency", "age:volume", "cued:group:age"),
    *("C(count)", "C(consistency, contr.sum)", "center(age)", "log(volume)", "I(volume**2)", "bs(age, df=4)"),
]


def has_full_rank(terms):
    matrix = model_matrix(terms, FRAME).to_numpy(float)
    return np.linalg.matrix_rank(matrix) == matrix.shape[1]


model_factories = st.sampled_from(list(MODEL_FACTORIES)).map(MODEL_FACTORIES.get)
formulas = st.lists(st.sampled_from(TERMS), min_size=1, max_size=4, unique=True).map(" + ".join).filter(has_full_rank)
random_generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
limit_examples = settings(max_examples=20)


@settings(max_examples=80)
@given(model_factories, formulas)
def test_design_matrix_matches_formulaic(make_model, terms):
    matrix = model_matrix(terms, FRAME).drop(columns="Intercept")
    model = make_model(f"pas ~ {terms}").fit(FRAME)
    array_model = make_model().fit(matrix.to_numpy(float), FRAME["pas"].to_numpy())
    term_names = model.summary().to_frame()["term"].unique()
    assert [name for name in term_names if name not in ("Intercept", "Threshold")] == list(matrix.columns)
    assert_close(model.coef_, array_model.coef_)
    row_indices = [399, 0, 7]
    expected = array_model.predict_category_proba(matrix.to_numpy(float)[row_indices])
    assert_close(model.predict_category_proba(FRAME.iloc[row_indices]), expected, 1e-7)


@limit_examples
@given(model_factories, formulas, random_generators)
def test_fit_is_invariant_to_row_order(make_model, terms, rng):
    shuffled = FRAME.iloc[rng.permutation(len(FRAME))]
    assert_same_fit(make_model(f"pas ~ {terms}").fit(shuffled), make_model(f"pas ~ {terms}").fit(FRAME))


@limit_examples
@given(model_factories, formulas, random_generators)
def test_frequency_weights_equal_repeated_rows(make_model, terms, rng):
    frame = FRAME.assign(weight=rng.integers(0, 4, len(FRAME)))
    weighted = make_model(f"pas ~ {terms}").fit(frame, sample_weight=frame["weight"])
    assert_same_fit(weighted, make_model(f"pas ~ {terms}").fit(expand_counts(frame, "weight")))


@limit_examples
@given(model_factories, st.permutations(["nectar", "puree", "thin"]), st.booleans())
def test_fit_is_invariant_to_reference_level(make_model, levels, firth):
    frame = FRAME.astype({"consistency": pd.CategoricalDtype(levels)})
    first, second = (make_model("pas ~ consistency * age + group", firth=firth).fit(rows) for rows in (FRAME, frame))
    assert_close(second.predict_proba(FRAME), first.predict_proba(frame), 1e-6)
    assert_close(second.anova().to_frame()["statistic"].iloc[-1], first.anova().to_frame()["statistic"].iloc[-1])


@limit_examples
@given(st.sampled_from("BCD"), st.sampled_from([{}, {"firth": True}, {"alpha": 5.0}]))
def test_predictions_are_invariant_to_reference_category(reference, options):
    first, second = (
        MultinomialPAS("pas ~ consistency + age", scheme="categorical", reference=label, **options).fit(FRAME)
        for label in (None, reference)
    )
    assert list(second.classes_) == list("ABCD")
    assert_close(second.predict_proba(FRAME), first.predict_proba(FRAME), 1e-6)


@limit_examples
@given(model_factories, st.integers(-6, 6), st.floats(-1000, 1000), st.booleans())
def test_fit_is_invariant_to_affine_predictor_transform(make_model, exponent, offset, firth):
    frame = FRAME.assign(age=(FRAME["age"] + offset) * 10.0**exponent)
    first, second = (make_model("pas ~ group + age", firth=firth).fit(rows) for rows in (FRAME, frame))
    assert_close(second.predict_proba(frame), first.predict_proba(FRAME), 1e-6)
    assert_close(get_summary_column(second, "age", "p_value"), get_summary_column(first, "age", "p_value"))


@limit_examples
@given(formulas, st.sampled_from(["cumulative", "adjacent"]))
def test_reversed_response_negates_coefficients(terms, logits):
    original_model, reversed_model = (
        OrdinalPAS(f"pas ~ {terms}", logits=logits).fit(rows) for rows in (FRAME, FRAME.assign(pas=9 - FRAME["pas"]))
    )
    assert_close(reversed_model.coef_, -original_model.coef_)
    assert_close(reversed_model.thresholds_, -original_model.thresholds_[::-1])


@settings(max_examples=60)
@given(
    st.sampled_from([MultinomialPAS, OrdinalPAS]),
    st.lists(st.lists(st.sampled_from([0, 0, 1, 2, 15]), min_size=3, max_size=3), min_size=2, max_size=3),
)
def test_firth_estimates_are_finite_for_small_count_tables(estimator, counts):
    counts = np.array(counts)
    assume(counts.sum(axis=0).all() and counts.sum(axis=1).all())
    frame = pd.DataFrame(counts, columns=list("ABC")).assign(arm=list("xyz")[: len(counts)])
    model = estimator("A + B + C ~ arm", firth=True).fit(frame)
    assert (np.abs(model.coef_) < 15).all()
    assert_probabilities(model.predict_proba(frame))
    if estimator is MultinomialPAS:
        assert_close(model.predict_proba(frame), (counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True))
