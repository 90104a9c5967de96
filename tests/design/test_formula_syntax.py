"""Column names, operators and unsupported terms in formulas."""

import numpy as np
import pandas as pd
import pytest
from frame_support import FORMULA, make_depth_model
from support import (
    assert_close,
    assert_same_fit,
    load_dataset,
    raises_error,
)

from skpas import BinaryPAS
from skpas.exceptions import FormulaError


@pytest.fixture(scope="module")
def fitted_model():
    return make_depth_model().fit(load_dataset())


@pytest.mark.parametrize("original_name", ["age", "consistency", "pas"])
@pytest.mark.parametrize("name", ["C", "I", "Treatment", "Intercept", "âge à l'examen", "Bolus (ml) | dose", "class"])
def test_reserved_and_quoted_column_names_are_supported(fitted_model, original_name, name):
    frame = load_dataset().rename(columns={original_name: name})
    model = make_depth_model(FORMULA.replace(original_name, name if name.istitle() else f"`{name}`")).fit(frame)
    assert_same_fit(model, fitted_model)
    assert_close(model.predict_proba(frame), fitted_model.predict_proba(load_dataset()), 1e-8)


def test_column_name_does_not_shadow_transform():
    frame = load_dataset().rename(columns={"age": "C"})
    assert_same_fit(
        make_depth_model("pas ~ C + C(count)").fit(frame), make_depth_model("pas ~ age + C(count)").fit(load_dataset())
    )


def test_column_named_intercept_is_distinct_from_intercept():
    model = BinaryPAS("pas ~ Intercept", scheme="unsafe").fit(load_dataset().rename(columns={"age": "Intercept"}))
    assert_same_fit(model, BinaryPAS("pas ~ age", scheme="unsafe").fit(load_dataset()))


@pytest.mark.parametrize("formula", [None, "~ ."])
@pytest.mark.parametrize("name", ["1 / 0", "age + group", "a`b", "{missing()}"])
def test_column_name_is_not_parsed_as_formula(formula, name):
    frame = load_dataset()
    model = make_depth_model(formula).fit(frame[["age"]].set_axis([name], axis=1), frame["pas"])
    assert_same_fit(model, make_depth_model("pas ~ age").fit(frame))


def test_levels_containing_formula_operators_are_supported():
    levels = {"nectar": "a:b", "puree": "b[T.x] 'c'", "thin": 'c + "d" | e'}
    frame = load_dataset().assign(consistency=lambda rows: rows["consistency"].map(levels))
    model, expected = (
        make_depth_model("pas ~ group * consistency").fit(frame),
        make_depth_model("pas ~ group * consistency").fit(load_dataset()),
    )
    assert_same_fit(model, expected)
    assert_close(*(estimator.contrasts("consistency").to_frame()["estimate"] for estimator in (model, expected)))


def test_unknown_column_error_suggests_closest_name():
    with raises_error(FormulaError, "unknown_column", "consistancy", "consistency"):
        make_depth_model("pas ~ consistancy").fit(load_dataset())


@pytest.mark.parametrize("term", ["weight", "center(weight)", "I(age * weight)"])
def test_formula_cannot_access_caller_scope(term):
    weight = np.arange(400.0)
    with raises_error(FormulaError, "unknown_column", "weight"):
        make_depth_model(f"pas ~ {term}").fit(load_dataset().head(len(weight)))


@pytest.mark.parametrize("terms", ["age^2", "age + age^2", "group + age**2"])
def test_power_operator_on_single_term_raises(terms):
    with raises_error(FormulaError, "invalid_formula", "I(age**2)"):
        make_depth_model(f"pas ~ {terms}").fit(load_dataset())


def test_power_of_sum_expands_to_interactions():
    assert_same_fit(
        make_depth_model("pas ~ (group + age)**2").fit(load_dataset()),
        make_depth_model("pas ~ group * age").fit(load_dataset()),
    )


@pytest.mark.parametrize(
    ("formula", "equivalent"),
    [
        ("pas ~ factor(count)", "C(count)"),
        ("pas ~ as.factor(count)", "C(count)"),
        ("ordered(pas) ~ age", "C(pas)"),
        ("pas ~ sqrt(age)", "np.sqrt(age)"),
        ("pas ~ ns(age, 3)", "cr(age, df=3, constraints='center')"),
        ("cbind(events, others) ~ age", "others + events"),
        ("cbind(a, b, c) ~ age", "a + b + c"),
    ],
)
def test_r_function_error_names_the_equivalent(formula, equivalent):
    with raises_error(FormulaError, "invalid_term", equivalent):
        make_depth_model(formula).fit(load_dataset())
    if formula.startswith("pas"):
        assert np.isfinite(make_depth_model(f"pas ~ {equivalent}").fit(load_dataset()).coef_).all()


@pytest.mark.parametrize(
    ("terms", "code"),
    [
        (" * ".join(f"x{index}" for index in range(14)), "too_many_columns"),
        (":".join(f"(x{index} + z{index})" for index in range(14)), "too_many_columns"),
        ("(age + count + group)^40", "too_many_columns"),
        (". * . * . * . * . * .", "too_many_columns"),
        (f"I({' + '.join(['age'] * 1500)})", "size_limit"),
        (f"I({'-' * 5000}age)", "size_limit"),
        (f"{'(' * 900}age{')' * 900}", "size_limit"),
    ],
    ids=["product", "interaction", "power", "dots", "sum", "signs", "parentheses"],
)
def test_oversized_formula_raises_before_expansion(terms, code, monkeypatch):
    monkeypatch.delattr("skpas._design.formula.parse_terms")
    with raises_error(FormulaError, code, "limit"):
        make_depth_model(f"pas ~ {terms}").fit(load_dataset())


@pytest.mark.parametrize("term", ["bs(age, df=100000)", "cr(age, 100000)", "poly(age, 5000)", "bs(age, degree=900)"])
def test_oversized_basis_raises_before_it_is_built(term, monkeypatch):
    monkeypatch.delattr("skpas._design.formulaic_compat.bind_transform")
    with raises_error(FormulaError, "size_limit", "limit is 50"):
        make_depth_model(f"pas ~ {term}").fit(load_dataset())


@pytest.mark.parametrize("term", ["record", "C(number)", "record:group"])
def test_identifier_predictor_raises_before_design_is_built(term, monkeypatch):
    monkeypatch.delattr("skpas._design.columns.find_full_rank_products")
    frame = pd.concat([load_dataset()] * 50).assign(number=np.arange(20_000) // 2)
    frame["record"] = "R" + frame["number"].astype(str)
    with raises_error(FormulaError, "too_many_levels", "number" if "number" in term else "record"):
        make_depth_model(f"pas ~ {term}").fit(frame)


@pytest.mark.parametrize("formula", ["pas ~ age +", "pas ~ (age", "pas ~ age ~ group", "pas ~ nothing(age)"])
def test_malformed_formula_raises_skpas_error(formula):
    with raises_error(FormulaError, "invalid_term" if "nothing" in formula else "invalid_formula", "age"):
        make_depth_model(formula).fit(load_dataset())
