"""Results are independent of the data frame's library, dtypes, index and column order."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frame_support import FORMULA, make_depth_model, set_missing
from support import (
    assert_close,
    assert_same_fit,
    get_summary_frame,
    load_dataset,
    raises_error,
    warns_diagnostic,
)

from skpas import MultinomialPAS, OrdinalPAS
from skpas.exceptions import DataError, DroppedRowsWarning, FormulaError

CONVERSIONS = {
    "object": lambda frame: frame.astype(object),
    "string": lambda frame: frame.astype({"group": "string[python]", "consistency": "string[pyarrow]"}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype({"group": "category", "consistency": "category", "pas": "category"}),
    "unused categories": lambda frame: frame.astype(
        {"consistency": pd.CategoricalDtype(["honey", "nectar", "puree", "solid", "thin"])}
    ),
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "polars enum": lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"group": pl.Enum(["control", "treated"])}),
    "duplicated index": lambda frame: frame.set_axis([0, 1] * 200),
    "shuffled index": lambda frame: frame.set_axis(np.random.default_rng(0).permutation(400)),
    "reordered columns": lambda frame: frame.iloc[:, ::-1],
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=list(CONVERSIONS))
@pytest.mark.parametrize("formula", [FORMULA, "pas ~ C(group) * center(age) + consistency"])
def test_fit_is_invariant_to_dtypes_index_and_column_order(convert, formula):
    model, expected = (
        make_depth_model(formula).fit(convert(load_dataset())),
        make_depth_model(formula).fit(load_dataset()),
    )
    assert list(get_summary_frame(model).index) == list(get_summary_frame(expected).index)
    assert_same_fit(model, expected)
    assert_close(model.predict_proba(load_dataset()), expected.predict_proba(convert(load_dataset())), 1e-8)


@pytest.mark.parametrize("name", ["object", "nullable", "arrow"])
def test_missing_values_are_detected_in_every_dtype(name):
    frame = set_missing(set_missing(set_missing(load_dataset(), "age", [1]), "group", [2]), "pas", [3])
    with warns_diagnostic(DroppedRowsWarning, "dropped_rows", "age", "group", "pas"):
        model = make_depth_model().fit(CONVERSIONS[name](frame))
    assert_same_fit(model, make_depth_model().fit(frame.dropna()))


@pytest.mark.parametrize("term", ["years:dose", "I(years * dose)", "I(years**2)"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8"])
def test_small_integer_dtypes_do_not_overflow(term, dtype):
    frame = load_dataset().assign(years=lambda rows: rows["age"].round(), dose=lambda rows: rows["count"] * 20.0)
    narrow_frame = frame.astype({"years": dtype, "dose": dtype})
    assert_same_fit(make_depth_model(f"pas ~ {term}").fit(narrow_frame), make_depth_model(f"pas ~ {term}").fit(frame))


@pytest.mark.parametrize("dtype", [object, str])
def test_text_value_in_numeric_column_raises(dtype):
    frame = load_dataset().assign(age=lambda rows: rows["age"].round(-1).astype(dtype))
    frame.loc[5, "age"] = "unknown"
    with raises_error(DataError, "non_numeric_value", "age", "unknown"):
        make_depth_model().fit(frame)


def test_unrelated_index_aligns_by_position():
    frame = load_dataset()
    shifted = frame.set_axis(frame.index + 7)
    model = make_depth_model("~ consistency + age").fit(frame, shifted["pas"], sample_weight=shifted["count"])
    assert_same_fit(model, make_depth_model("pas ~ consistency + age").fit(frame, sample_weight=frame["count"]))


@pytest.mark.parametrize("parameter", ["y", "sample_weight"])
@pytest.mark.parametrize("method", ["fit", "score"])
def test_shuffled_index_raises(parameter, method):
    frame = load_dataset()
    arguments = {"y": frame["pas"], "sample_weight": frame["count"]}
    model = make_depth_model("~ consistency + age").fit(frame, **arguments)
    arguments[parameter] = arguments[parameter].sample(frac=1, random_state=0)
    with raises_error(DataError, "index_mismatch", parameter, "reset"):
        getattr(model, method)(frame, **arguments)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("variant", ["Thin", "thin "])
@pytest.mark.parametrize("formula", ["pas ~ consistency", "pas ~ C(consistency)", "consistency ~ age"])
def test_levels_that_differ_in_case_or_spaces_raise(dtype, variant, formula):
    frame = load_dataset()
    frame.loc[0, "consistency"] = variant
    with raises_error(DataError, "inconsistent_levels", "'thin'", repr(variant)):
        MultinomialPAS(formula).fit(frame.astype({"consistency": dtype}))


def test_inconsistent_levels_are_not_quoted_if_they_could_be_names():
    frame = load_dataset().assign(label=[*(f"Ason{letter}" for letter in "abcdefghijklmnopqrs"), "asona"] * 20)
    with raises_error(DataError, "inconsistent_levels", "'label'") as error_info:
        OrdinalPAS("pas ~ label").fit(frame)
    assert "sona" not in str(error_info.value)


def test_sparse_columns_equal_dense_ones():
    frame = load_dataset().assign(flag=lambda rows: rows["count"] > 1, id=lambda rows: rows.index // 4)
    dtypes = {"age": "Sparse[float]", "flag": "Sparse[bool]", "pas": "Sparse[int]", "id": "Sparse[int]"}
    sparse = frame.astype(dtypes | {"group": pd.SparseDtype(object)})
    assert_same_fit(*(make_depth_model("pas ~ age + flag + group").fit(data) for data in (frame, sparse)))


@pytest.mark.parametrize("expression", [pl.concat_list("age", "age").list.to_array(2), pl.struct("age", "count")])
@pytest.mark.parametrize("formula", ["pas ~ nested", "nested ~ age", "pas ~ age + (1 | nested)"])
def test_nested_column_raises_only_if_used(expression, formula):
    frame = pl.DataFrame(load_dataset().to_dict("list")).with_columns(nested=expression)
    with raises_error(DataError, "unsupported_dtype", "'nested'"):
        OrdinalPAS(formula).fit(frame)
    assert_same_fit(*(make_depth_model("pas ~ age").fit(data) for data in (frame, load_dataset())))


def test_polars_categorical_of_digits_is_a_factor():
    frame = load_dataset().assign(site=lambda rows: (rows.index % 3).astype(str))
    polars_frame = pl.DataFrame(frame.to_dict("list")).with_columns(pl.col("site").cast(pl.Categorical))
    assert_same_fit(OrdinalPAS("pas ~ site").fit(polars_frame), OrdinalPAS("pas ~ C(site)").fit(frame))


@pytest.mark.parametrize("term", ["I((site == '2') | (age > 70))", "I(site.isin(['1', '2']) | (age > 70))"])
def test_comparison_of_numeric_column_with_string_raises(term):
    with raises_error(FormulaError, "invalid_term", "site"):
        OrdinalPAS(f"pas ~ {term}").fit(load_dataset().assign(site=lambda rows: (rows.index % 3).astype(str)))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_float32_comparison_matches_float64(dtype):
    frame, formula = load_dataset().assign(dose=np.resize([0.1, 0.2, 0.3], 400)), "pas ~ I(dose > 0.2)"
    assert_same_fit(OrdinalPAS(formula).fit(frame.astype({"dose": dtype})), OrdinalPAS(formula).fit(frame))


@pytest.mark.parametrize("term", ["I(old + heavy)", "I((age > 70) + (count > 1))", "I(old + ~(count <= 1))"])
def test_boolean_addition_is_integer_addition(term):
    frame = load_dataset().eval("old = age > 70").eval("heavy = count > 1")
    expected = OrdinalPAS("pas ~ n").fit(frame.assign(n=frame["old"] * 1 + frame["heavy"] * 1))
    assert_same_fit(OrdinalPAS(f"pas ~ {term}").fit(frame), expected)
