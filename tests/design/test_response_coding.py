"""Response encoding: coefficient signs, category labels and invalid scores."""

import numpy as np
import pandas as pd
import pytest
from support import (
    THIN,
    assert_close,
    get_summary_column,
    get_summary_frame,
    get_summary_row,
    load_dataset,
    make_balanced_frame,
    make_frame_from_counts,
    parametrize_estimators,
    raises_error,
)

from skpas import BinaryPAS, MultinomialPAS, OrdinalPAS
from skpas.exceptions import DataError, FormulaError, SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"


def test_positive_slope_indicates_higher_severity():
    assert_close(get_summary_row(OrdinalPAS(FORMULA).fit(make_balanced_frame()), THIN)["estimate"], 1.34650)


@parametrize_estimators
def test_positive_slope_indicates_higher_severity_for_every_estimator(make_model):
    assert (get_summary_column(make_model(FORMULA).fit(make_balanced_frame()), THIN) > 0).all()


@pytest.mark.parametrize("estimator", [BinaryPAS, MultinomialPAS, OrdinalPAS])
@pytest.mark.parametrize(
    ("convert", "scheme"),
    [
        (lambda pas: pas, "unsafe"),
        (lambda pas: pas.astype(float), "unsafe"),
        (lambda pas: pas.astype(str), "unsafe"),
        (lambda pas: np.where(pas >= 3, "3-8", "1-2"), "unsafe"),
        (lambda pas: pas >= 3, None),
        (lambda pas: (pas >= 3).astype(int), None),
    ],
    ids=["scores", "floats", "digits", "labels", "booleans", "0/1"],
)
def test_severe_category_is_the_event_for_every_response_encoding(estimator, convert, scheme):
    frame = make_balanced_frame().assign(outcome=lambda rows: convert(rows["pas"]))
    from_column = estimator("outcome ~ consistency", scheme=scheme).fit(frame)
    from_y = estimator("~ consistency", scheme=scheme).fit(frame[["consistency"]], frame["outcome"])
    assert_close([get_summary_row(model, THIN)["estimate"] for model in (from_column, from_y)], 1.29928)


@pytest.mark.parametrize("scheme", [None, "categorical"])
@pytest.mark.parametrize("source", ["column", "y"])
@pytest.mark.parametrize("code", [99, 9, -1, 2.5])
def test_invalid_score_raises(scheme, source, code):
    frame = pd.concat([make_balanced_frame(), make_frame_from_counts(puree={code: 5})])
    formula, y = (FORMULA, None) if source == "column" else ("~ consistency", frame["pas"])
    with raises_error(DataError, "invalid_score", code):
        OrdinalPAS(formula, scheme=scheme).fit(frame, y)


@parametrize_estimators
@pytest.mark.parametrize("code", [0, 99])
def test_invalid_score_error_reports_value_and_row_count(make_model, code):
    with raises_error(DataError, "invalid_score", f" {code} (5 rows)"):
        make_model(FORMULA).fit(pd.concat([make_balanced_frame(), make_frame_from_counts(puree={code: 5})]))


def test_zero_score_raises_without_scheme():
    with raises_error(DataError, "invalid_score", " 0 (5 rows)"):
        OrdinalPAS(FORMULA).fit(pd.concat([make_balanced_frame(), make_frame_from_counts(puree={0: 5})]))


def test_unobserved_scores_preserve_labels_and_reference():
    frame = make_frame_from_counts(
        puree={1: 9, 2: 4, 3: 5, 5: 2, 7: 3, 8: 1}, thin={1: 4, 2: 3, 3: 6, 5: 5, 7: 4, 8: 7}
    )
    ordinal = OrdinalPAS(FORMULA, scheme="full").fit(frame)
    assert list(get_summary_frame(ordinal).xs("Threshold", level="term").index) == ["1|2", "2|3", "3|5", "5|7", "7|8"]
    for scheme, label in ((None, 5), ("full", "5")):
        table = get_summary_frame(MultinomialPAS(FORMULA, scheme=scheme, reference=label).fit(frame))
        assert_close(table.loc[("7 vs 5", THIN), "estimate"], np.log((4 / 5) / (3 / 2)))
    with raises_error(SkpasError, "invalid_parameter", "reference", "4"):
        MultinomialPAS(FORMULA, scheme="full", reference="4").fit(frame)


def test_default_reference_is_least_severe_observed_category():
    model = MultinomialPAS(FORMULA, scheme="categorical").fit(make_balanced_frame().query("pas > 2"))
    assert_close(get_summary_frame(model).loc[("D vs B", THIN), "estimate"], np.log((6 / 5) / (2 / 3)))


@pytest.mark.parametrize("dtype", [bool, int])
def test_random_effects_rejects_raw_scores_for_derived_response(dtype):
    frame = load_dataset("repeated")
    model = BinaryPAS("~ time + (1 | id)").fit(frame, (frame["pas"] >= 3).astype(dtype))
    with raises_error(FormulaError, "missing_response"):
        model.random_effects(frame)
