"""Nonproportional terms and the proportional-odds test with sparse categories."""

import numpy as np
import pandas as pd
import pytest
from support import (
    THIN,
    assert_close,
    assert_probabilities,
    get_summary_column,
    join_notes,
    make_balanced_frame,
    make_frame_from_counts,
    raises_error,
    warns_diagnostic,
)

from skpas import OrdinalPAS
from skpas._diagnostics import select_diagnostics
from skpas.exceptions import PredictionWarning, SeparationWarning, SkpasError

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

FORMULA = "pas ~ consistency"


def fit_separated(model, frame, *names):
    with warns_diagnostic(SeparationWarning, "separation", *names) as warning_records:
        model.fit(frame)
    assert len(warning_records) == 1
    assert model.firth_
    return model


def make_empty_middle_cell_frame():
    return make_frame_from_counts(puree={1: 10, 2: 5, 3: 3, 8: 2}, thin={1: 8, 3: 6, 8: 6})


def test_proportional_odds_test_supports_empty_middle_cell():
    table = OrdinalPAS(FORMULA).fit(make_empty_middle_cell_frame()).check_proportional_odds()
    likelihood_ratio = table.to_frame().set_index(["test", "term"]).loc[("likelihood ratio", "all")]
    assert_close(likelihood_ratio[["statistic", "df", "p_value"]], [7.8121, 2, 0.0201], 1e-4)
    assert "sparse" in join_notes(table).lower()


def test_nonproportional_term_with_empty_middle_cell_raises():
    with raises_error(SkpasError, "unbounded_firth_penalty", "consistency", "adjacent"):
        OrdinalPAS(FORMULA, nonproportional=True).fit(make_empty_middle_cell_frame())
    model = fit_separated(
        OrdinalPAS(FORMULA, nonproportional=True, logits="adjacent"), make_empty_middle_cell_frame(), "thin"
    )
    assert_close(
        get_summary_column(model, THIN), np.diff(np.log(np.array([8.5, 0.5, 6.5, 6.5]) / [10.5, 5.5, 3.5, 2.5]))
    )


def test_firth_raises_for_middle_category_weight_below_half():
    frame = make_balanced_frame()
    with raises_error(SkpasError, "unbounded_firth_penalty", "adjacent"):
        OrdinalPAS(FORMULA, firth=True).fit(frame, sample_weight=np.where(frame["pas"] == 2, 0.02, 1))


def test_proportional_odds_violation_note_names_term():
    frame = make_frame_from_counts(puree={1: 20, 3: 110, 8: 20}, thin={1: 60, 3: 30, 8: 60})
    summary = OrdinalPAS(FORMULA).fit(frame).summary()
    (note,) = select_diagnostics(summary.notes, "proportional_odds_violation")
    assert "nonproportional" in note.hint
    assert "consistency" in note.message


def test_unknown_nonproportional_term_raises():
    with raises_error(SkpasError, "unknown_term", "texture"):
        OrdinalPAS(FORMULA, nonproportional=["texture"]).fit(make_balanced_frame())


def test_crossing_cumulative_curves_return_valid_probabilities():
    frame = pd.DataFrame({"volume": [0, 1, 2], "A": [20, 28, 36], "B": [45, 30, 15], "C": [15, 22, 29]})
    model = OrdinalPAS("A + B + C ~ volume", nonproportional=True).fit(frame)
    assert_probabilities(model.predict_proba(frame))
    with warns_diagnostic(PredictionWarning, "nonmonotonic_probabilities", "2 row"):
        extrapolated = model.predict_proba(pd.DataFrame({"volume": [1, 6, 40]}))
    assert_probabilities(extrapolated)
    assert_close(extrapolated[0], model.predict_proba(frame)[1], 1e-12)
