"""Parsing, encoding and identification of random-effect terms and offsets."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, load_dataset, raises_error

from skpas._data.frames import Frame
from skpas._design.design_matrix import fit_design_encoder
from skpas._design.formula import parse_formula
from skpas._design.model_frame import build_model_frame
from skpas._design.prediction_data import encode_prediction_data
from skpas._design.random_design import check_random_terms
from skpas.exceptions import FormulaError


def load_rated_swallows():
    frame = load_dataset("repeated")
    participant_codes = pd.factorize(frame["id"])[0]
    return frame.assign(
        rater=frame.index % 3, site=participant_codes // 6, number=participant_codes % 6, row=frame.index, study=1
    )


def encode_formula(text, frame, cluster=None, extended_terms=True):
    formula = parse_formula(text)
    model_frame = build_model_frame(Frame(frame), None, None, formula, None, cluster, extended_terms=extended_terms)
    encoder, _ = fit_design_encoder(model_frame.terms, model_frame.data, None, formula.random_terms, formula.offsets)
    check_random_terms(encoder, model_frame.data, formula.random_terms)
    return model_frame, encoder


@pytest.mark.parametrize(
    ("text", "expected_terms", "expected_predictors"),
    [
        ("(1 + time | id) + group", ["(1 + time | id)"], "`group`"),
        ("group + (time || id) - 1", ["(time || id)"], "`group` - 1"),
        ("(0 + volume|`Study ID`)", ["(0 + volume | `Study ID`)"], "1"),
        ("(1 | id) + (a + b) + (1 || rater)", ["(1 | id)", "(1 | rater)"], "( `a` + `b` )"),
        ("(1 | site/ward/id)", ["(1 | site)", "(1 | site:ward)", "(1 | site:ward:id)"], "1"),
        ("(center(x) * (a + b) | site:id)", ["(center(x) * ( a + b ) | site:id)"], "1"),
        ("offset(log(x)) + I(a | b)", [], "I(a | b)"),
    ],
)
def test_random_terms_are_separated_from_fixed_effects(text, expected_terms, expected_predictors):
    formula = parse_formula(f"pas ~ {text}")
    assert ([term.text for term in formula.random_terms], formula.predictors) == (expected_terms, expected_predictors)


@pytest.mark.parametrize(
    "text",
    [
        "1 | id",
        "a * (1 | id)",
        "a - (1 | id)",
        "( | id)",
        "(1 | )",
        "(1 | a + b)",
        "(1 | a | b)",
        "(1 ||| a)",
        "(. | a)",
    ],
)
def test_malformed_random_term_raises(text):
    with raises_error(FormulaError, "invalid_random_term", "(1 | id)"):
        parse_formula(f"pas ~ {text}")


@pytest.mark.parametrize("text", ["group:offset(age)", "group - offset(age)", "(offset(age) | id)", "(age^2 | id)"])
def test_misplaced_offset_or_power_raises(text):
    with raises_error(FormulaError, "invalid_formula", "age"):
        parse_formula(f"pas ~ {text}")


@pytest.mark.parametrize("term", ["(time | id)", "(1 | id) + (1 | rater)", "offset(age)"])
def test_terms_that_the_caller_does_not_fit_are_refused(term):
    with raises_error(FormulaError, "unsupported_term", term):
        encode_formula(f"pas ~ time + {term}", load_rated_swallows(), extended_terms=False)


@pytest.mark.filterwarnings("ignore::skpas.exceptions.DroppedRowsWarning")
def test_effects_groups_and_offset_survive_row_selection_and_aggregation():
    frame = pd.concat([load_rated_swallows()] * 10, ignore_index=True).astype({"rater": float})
    frame.loc[::11, "rater"] = np.nan
    text = "pas ~ group + (time | id) + (0 + volume | rater) + offset(log(age)) + offset(2 * count)"
    model_frame, encoder = encode_formula(text, frame)
    data, complete = model_frame.data, frame.dropna()
    assert len(data) < len(frame) / 5
    slopes, volumes = encoder.build_random_designs(data.values, len(data))
    offsets = encoder.assemble_offset(encoder.evaluate_factors(data.values, len(data)))
    expected_offsets = np.log(complete["age"]) + 2 * complete["count"]
    expected_slopes = complete["time"] == sorted(set(complete["time"]))[1]
    for codes, effect, name, expected_effect in [
        (data.group_codes[0], slopes[1], "id", expected_slopes),
        (data.group_codes[1], volumes[0], "rater", complete["volume"]),
    ]:
        expected = (expected_effect * expected_offsets).groupby(complete[name], sort=False).sum()
        assert_close(np.bincount(codes, data.weights * effect * offsets), expected, 1e-7)
    assert encoder.columns.names == ("Intercept", "group[T.treated]")


def test_new_rows_use_the_fitted_transforms_and_report_invalid_offsets():
    frame = load_rated_swallows()
    _, encoder = encode_formula("pas ~ group + (center(volume) | id) + offset(log(age))", frame)
    new_rows = pd.DataFrame({"group": "treated", "volume": [2.5, 3.0], "age": [np.e, 0]})
    data = encode_prediction_data(encoder, Frame(new_rows))
    (design,) = encoder.assemble_random_designs(data.factor_values, 2)
    assert_close(design, [[1, 1], new_rows["volume"] - frame["volume"].mean()])
    assert_close(encoder.assemble_offset(data.factor_values)[0], 1)
    assert [error.row_mask.tolist() for error in data.row_errors] == [[False, True]]


@pytest.mark.parametrize(
    ("terms", "cluster", "expected"),
    [
        ("(1 | rater) + (1 | id)", None, ("id",)),
        ("(1 | site/id)", None, ("site", "id")),
        ("(1 | id/time)", None, ("id",)),
        ("(1 | site/id)", "site", ("site",)),
    ],
)
def test_participants_are_chosen_among_groupings(terms, cluster, expected):
    frame = load_rated_swallows()
    model_frame, _ = encode_formula(f"pas ~ time + {terms}", frame, cluster)
    assert model_frame.participant_columns == expected
    assert model_frame.data.cluster_codes.max() + 1 == frame.groupby(list(expected)).ngroups


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("(1 + age | id)", "'age' is constant within each 'id'"),
        ("(time + group || id)", "constant within each 'id'"),
        ("(1 | id) + (time | id)", "repeat those of (1 | id)"),
        ("(1 | id) + (1 | site:number)", "repeat those of (1 | id)"),
        ("(volume + I(2 * volume) | id)", "linearly dependent"),
        ("(1 | id) + (1 | row)", "random effects for"),
        ("(1 | id) + (1 | study)", "one level"),
    ],
)
def test_unidentified_term_raises(terms, cause):
    with raises_error(
        FormulaError, "unidentified_random_term", terms[terms.rindex("+ (") + 2 :] if "+ (" in terms else terms, cause
    ):
        encode_formula(f"pas ~ time + {terms}", load_rated_swallows())


@pytest.mark.parametrize("terms", ["(C(row % 9) | id)", " + ".join(f"(1 | g{index})" for index in range(9))])
def test_size_limits_of_random_terms(terms):
    with raises_error(FormulaError, "size_limit", "limit is 8"):
        encode_formula(f"pas ~ {terms}", load_rated_swallows())


def test_offset_must_be_numeric_and_is_no_implicit_predictor():
    frame = load_rated_swallows()[["pas", "group", "age"]]
    assert encode_formula("pas ~ . + offset(age)", frame)[1].columns.names == ("Intercept", "group[T.treated]")
    with raises_error(FormulaError, "invalid_term", "offset(group)"):
        encode_formula("pas ~ offset(group)", frame)
