"""Each assumption that skpas makes about formulaic's internals, checked against its public interface if possible."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from support import assert_close, raises_error

from skpas._design import formulaic_compat as compat
from skpas.exceptions import FormulaError

VALUES = np.array([1.0, 2.0, 4.0, 7.0, 8.0, 13.0])
LEVELS = ["a", "b", "c"]


def test_tokens_have_kind_text_and_source_text():
    assert compat.tokenize_formula("`a b` ~ -1 + {x + 1} %in% log(z)") == [
        ("NAME", "a b", "`a b`"),
        ("OPERATOR", "~", "~"),
        ("OPERATOR", "-", "-"),
        ("VALUE", "1", "1"),
        ("OPERATOR", "+", "+"),
        ("PYTHON", "x + 1", "{x + 1}"),
        ("OPERATOR", "in", "%in%"),
        ("PYTHON", "log(z)", "log(z)"),
    ]


def test_parse_errors_are_translated():
    with raises_error(FormulaError, "invalid_formula", "`age"):
        compat.tokenize_formula("pas ~ `age")
    with raises_error(FormulaError, "invalid_formula", "age +"):
        compat.parse_terms("age +", ())


def test_terms_expand_dot_and_classify_factors():
    expected = [[], [("a", False)], [("b", False)], [("log(x)", True)]]
    assert compat.parse_terms(". + log(x)", ("a", "b")) == expected
    assert compat.parse_terms("0 + 2:x", ()) == [[("I(2)", True), ("x", False)]]


def test_full_rank_products_reduce_only_redundant_factors():
    assert compat.find_full_rank_products(((0,), (1,)), (True, True)) == [(0, [(0, False)]), (1, [(1, True)])]
    nested_products = compat.find_full_rank_products(((), (0,), (0, 1)), (True, True))
    assert nested_products == [(0, []), (1, [(0, True)]), (2, [(0, False), (1, True)])]


@pytest.mark.parametrize(
    "code", ["None", "contr.sum", "contr.treatment('b')", "contr.poly", "[[1, 0], [0, 2], [1, 1]]"]
)
def test_contrast_coding_matches_model_matrix(code):
    contrasts = eval(code, dict(compat.FORMULA_FUNCTIONS))
    coding, fields, template, is_treatment = compat.build_contrast_coding(contrasts, LEVELS, True, True)
    expected = model_matrix(f"C(x, {code})", pd.DataFrame({"x": LEVELS})).iloc[:, 1:]
    assert_close(coding.T, expected.to_numpy(), 1e-12)
    assert [template.format(name=f"C(x, {code})", field=field) for field in fields] == list(expected.columns)
    assert is_treatment == (code in ("None", "contr.treatment('b')"))


def test_first_level_replaces_unobserved_reference_unless_required():
    contrasts = compat.FORMULA_FUNCTIONS["contr"].treatment("z")
    assert compat.build_contrast_coding(contrasts, LEVELS, True, False)[1] == ["b", "c"]
    with pytest.raises(ValueError, match="z"):
        compat.build_contrast_coding(contrasts, LEVELS, True, True)


def test_transform_metadata_is_unwrapped():
    values, names, spans_intercept = compat.unwrap_factor_values(compat.bind_transform("poly", {}, (2,), {})(VALUES))
    assert (type(values), list(names), spans_intercept) == (np.ndarray, ["1", "2"], False)
    spline = compat.bind_transform("bs", {}, (), {"df": 4, "include_intercept": True})(VALUES)
    assert compat.unwrap_factor_values(spline)[2]
    assert compat.unwrap_factor_values(3.0) == (3.0, None, False)


def test_spline_state_has_boundary_knots():
    state = {}
    compat.bind_transform("bs", state, (), {"df": 4})(VALUES)
    assert compat.get_spline_bounds(state) == (1, 13)


@pytest.mark.parametrize("name", sorted(compat.STATEFUL_TRANSFORMS))
def test_weighted_transform_matches_repeated_rows(name):
    kwargs = {"degree": 2} if name == "poly" else {"df": 4} if name in ("bs", "cc", "cr", "cs") else {}
    weights, state = np.array([3, 1, 2, 5, 1, 4]), {}
    compat.fit_weighted_transform(name, state, (), kwargs, VALUES, weights.astype(float))
    actual = compat.unwrap_factor_values(compat.bind_transform(name, state, (), kwargs)(VALUES))[0]
    arguments = "".join(f", {key}={value}" for key, value in kwargs.items())
    expected = model_matrix(f"0 + {name}(x{arguments})", pd.DataFrame({"x": VALUES.repeat(weights)}))
    assert_close(pd.DataFrame(actual).to_numpy(), expected.to_numpy()[weights.cumsum() - 1], 1e-10)


def test_polynomial_is_orthonormal_under_fractional_weights():
    weights, state = np.array([0.5, 1.5, 2.0, 0.25, 1.0, 3.0]), {}
    compat.fit_weighted_transform("poly", state, (2,), {}, VALUES, weights)
    basis = np.asarray(compat.bind_transform("poly", state, (2,), {})(VALUES))
    assert_close(basis.T * weights @ basis, np.eye(2), 1e-3)
