"""compare_schemes, compared with a separate fit for each scheme."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skpas import (
    SCHEMES,
    BinaryPAS,
    MultinomialPAS,
    OrdinalPAS,
    PASRecoder,
    SequentialPAS,
    ZeroCellChecker,
    compare_schemes,
    validate,
)
from skpas.datasets import make_swallows
from skpas.exceptions import DroppedRowsWarning, SeparationWarning, SkpasError
from tests.support import raises_error, warns_diagnostic

SWALLOWS, FORMULA = make_swallows(), "pas ~ group + consistency"
ODDS_RATIO_COLUMNS = ["odds_ratio", "or_low", "or_high", "p_value"]


def run_comparison(model, schemes, frame=SWALLOWS):
    return compare_schemes(model, frame, schemes, random_state=0)


@pytest.mark.parametrize("model", [OrdinalPAS(FORMULA + " + (1 | id)"), MultinomialPAS(FORMULA, cluster="id")])
def test_each_row_matches_separate_fit_and_validation(model):
    table = run_comparison(model, ["depth", "aspiration"])
    assert model.scheme is None
    assert "exploratory" in table.notes[0]
    assert table.to_frame()["scheme"].tolist() == ["depth", "aspiration"]
    for _, row in table.to_frame().iterrows():
        scheme_model = type(model)(**model.get_params() | {"scheme": row["scheme"]})
        gain = validate(scheme_model, SWALLOWS, random_state=0).to_frame().iloc[4, 1:]
        assert_allclose(row[gain.index].astype(float), gain.astype(float))
        summary = scheme_model.fit(SWALLOWS).summary().to_frame()
        slopes = summary[summary["term"].isin(scheme_model.coef_names_)]
        assert_allclose(
            table.odds_ratios.query("scheme == @row.scheme")[ODDS_RATIO_COLUMNS], slopes[ODDS_RATIO_COLUMNS]
        )
        first = slopes.iloc[0]
        logit = f", {first['logit']}" if slopes["logit"].nunique() > 1 else ""
        assert row[f"or_low[{first['term']}{logit}]"] == first["or_low"]
        assert f"{first['odds_ratio']:.2f} ({first['or_low']:.2f} to {first['or_high']:.2f})" in table.to_markdown()


def test_pipeline_matches_unwrapped_estimator():
    expected = run_comparison(OrdinalPAS(FORMULA), ["depth", "unsafe"]).to_frame()
    for first in PASRecoder("silent"), "passthrough":
        actual = run_comparison(make_pipeline(first, OrdinalPAS(FORMULA)), ["depth", "unsafe"]).to_frame()
        pd.testing.assert_frame_equal(actual, expected)


def test_zero_cell_counts_match_checker_and_separation_warns_once():
    frame = SWALLOWS.assign(pas=SWALLOWS["pas"].mask(SWALLOWS["consistency"] == "puree", SWALLOWS["pas"].clip(upper=3)))
    with warns_diagnostic(SeparationWarning, "separation", "12 of 54") as warning_records:
        table = run_comparison(OrdinalPAS(FORMULA), SCHEMES, frame).to_frame().set_index("scheme")
    assert len(warning_records) == 1
    checkers = [ZeroCellChecker(FORMULA, scheme=name, action="ignore").fit(frame) for name in SCHEMES]
    assert table["zero_cells"].tolist() == [len(checker.zero_cells_) for checker in checkers]
    assert table.index[table["firth"]].tolist() == ["aspiration", "silent"]


@pytest.mark.filterwarnings("ignore::skpas.exceptions.SeparationWarning")
def test_failed_scheme_is_reported_in_its_row():
    frame = SWALLOWS.assign(pas=SWALLOWS["pas"].clip(upper=5).mask(SWALLOWS.index == 0, 6))
    table = run_comparison(BinaryPAS(FORMULA), ["silent", "depth", "aspiration", "unsafe"], frame)
    rows = table.to_frame()
    assert rows["scheme"].tolist() == ["silent", "depth", "aspiration", "unsafe"]
    assert rows["estimate"].isna().tolist() == [True, True, True, False]
    assert rows["odds_ratio[group[T.treated]]"].isna().tolist() == [True, True, False, False]
    problem_notes = table.notes[-3:]
    assert [note.code for note in problem_notes] == ["single_category", "too_many_categories", "single_category"]
    assert all(problem and problem in note for problem, note in zip(rows["problem"], problem_notes, strict=False))
    assert "1 of 5" in rows["problem"][2]
    assert table.display["Term"][:2] == ["cannot be fitted"] * 2
    assert run_comparison(BinaryPAS(FORMULA), "silent", frame).odds_ratios.empty


def test_dropped_rows_warning_is_emitted_once():
    frame = SWALLOWS.assign(age=SWALLOWS["age"].mask(SWALLOWS.index % 100 == 0))
    with warnings.catch_warnings(record=True) as warning_records:
        warnings.simplefilter("always")
        table = run_comparison(OrdinalPAS("pas ~ age"), ["depth", [[1, 2, 3], [4, 5, 6, 7, 8]]], frame).to_frame()
    assert [(record.category, str(record.message)[:13]) for record in warning_records] == [
        (DroppedRowsWarning, "5 of 480 rows")
    ]
    assert table["scheme"].tolist() == ["depth", "1-3|4-8"]
    assert np.isfinite(table["estimate"]).all()


@pytest.mark.parametrize(
    ("model", "schemes", "frame", "code", "name"),
    [
        (OrdinalPAS(FORMULA), ["deep"], SWALLOWS, "invalid_scheme", "deep"),
        (OrdinalPAS(FORMULA), [], SWALLOWS, "invalid_parameter", "schemes"),
        (OrdinalPAS("pas ~ grop"), ["depth"], SWALLOWS, "unknown_column", "grop"),
        (OrdinalPAS(FORMULA, alpha=-1), ["depth"], SWALLOWS, "invalid_parameter", "alpha"),
        (OrdinalPAS(FORMULA), ["depth"], SWALLOWS.replace({"pas": {8: 99}}), "invalid_score", "99"),
        (OrdinalPAS(FORMULA), ["depth"], SWALLOWS.head(24), "too_few_clusters", "2 participants"),
        (SequentialPAS(FORMULA), ["depth"], SWALLOWS, "unsupported_estimator", "SequentialPAS"),
        (LogisticRegression(), ["depth"], SWALLOWS, "unsupported_estimator", "LogisticRegression"),
    ],
)
def test_invalid_argument_raises(model, schemes, frame, code, name):
    with raises_error(SkpasError, code, name):
        run_comparison(model, schemes, frame)
