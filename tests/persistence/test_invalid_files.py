"""A damaged or edited file gives a SkpasError or a valid model, and none of its code runs."""

import json
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close, assert_probabilities, raises_error

import skpas
from skpas import load_model
from skpas._design import expressions
from skpas.exceptions import DataError, FormulaError, SkpasError
from skpas.persistence.model_file import MAX_FILE_SIZE

pytestmark = pytest.mark.filterwarnings("ignore::skpas.exceptions.SkpasWarning", "ignore::RuntimeWarning")

DIRECTORY = Path(__file__).parent / "format_1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
DOCUMENTS = {name: json.loads((DIRECTORY / f"{name}.json").read_text()) for name in EXPECTED["models"]}
ROWS = pd.DataFrame(EXPECTED["rows"])
FACTOR_PATH = ("model", "state", "submodels", 0, "design", "factors", 0)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def list_paths(value, prefix=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [path for key in keys for path in [(*prefix, key), *list_paths(value[key], (*prefix, key))]]


PATHS = [(name, keys) for name, document in DOCUMENTS.items() for keys in list_paths(document)]


def write_edited(path, name, keys, value):
    """Write a copy of a document with `value` at `keys`. Ellipsis deletes the item."""
    document = deepcopy(DOCUMENTS[name])
    parent = reduce(getitem, keys[:-1], document)
    if value is ...:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    path.write_text(json.dumps(document))
    return path


def assert_refused_or_valid(path):
    with suppress(SkpasError):
        model = load_model(path)
        assert_probabilities(model.predict_proba(ROWS))
        assert str(skpas.summary(model, method="wald"))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_format_1_file_gives_its_recorded_results(name):
    """These files must load in every release. Never regenerate them."""
    model, expected = load_model(DIRECTORY / f"{name}.json"), EXPECTED["models"][name]
    assert_close(skpas.predict_category_proba(model, ROWS), expected["probabilities"], 1e-10)
    if "risk_intervals" in expected:
        assert_close(model.predict_risk_interval(ROWS, 3 if name == "slopes" else 6), expected["risk_intervals"], 1e-10)
    if "summary" in expected:
        table = skpas.summary(model, method="wald").to_frame().iloc[: len(expected["summary"])]
        assert_close(table[["estimate", "std_error"]], expected["summary"], 1e-10)


CODE = [
    "__import__('pathlib').Path({marker!r}).touch()",
    "I(np.save({marker!r}, age))",
    "np.savetxt({marker!r}, age)",
    "I(age.to_csv({marker!r}))",
    "I(age.apply(lambda x: open({marker!r}, 'w')))",
    "I([open({marker!r}, 'w') for x in age])",
    'I(f"{{np.savetxt({marker!r}, age)}}")',
    "C(group, np.savetxt({marker!r}, [1]))",
    "C(group, contr.treatment(np.savetxt({marker!r}, [1])))",
    "C(group, levels=np.savetxt({marker!r}, [1]))",
    "bs(age, df=np.savetxt({marker!r}, [1]))",
    "I(age.isin(np.savetxt({marker!r}, [1])))",
    "I(age.__class__)",
    "I(__builtins__)",
    "np.log(age, age)",
    "center(age, _state={{}})",
    "I(age + 9 ** 9 ** 9)",
    "I(age + I(9) ** abs(9) ** I(9))",
    "I(age + ((1 < 2) + (1 < 2)) ** 99)",
    "I(age + (1 << 10 ** 12))",
    "I('a' * 10 ** 12)",
    "I([age] * 10 ** 12)",
    "poly(age, 10000000, raw=True)",
    "poly(poly(age, 20, raw=True), 20, raw=True)",
    "I(" + "-" * 80 + "age)",
]


@pytest.mark.parametrize("code", CODE)
@pytest.mark.parametrize("location", ["formula", "response", "random_term", "factor", "transformer"])
def test_code_is_refused_before_it_is_compiled(code, location, path, tmp_path, monkeypatch):
    marker, compiled, compile_node = tmp_path / "marker", [], expressions._compile_node
    code = code.format(marker=str(marker))
    keys, value = {
        "formula": (("model", "parameters", "formula"), f"pas ~ {code}"),
        "response": (("model", "parameters", "formula"), f"{code} ~ group"),
        "random_term": (("model", "parameters", "formula"), f"pas ~ group + ({code} | id)"),
        "factor": ((*FACTOR_PATH, "expression"), code),
        "transformer": (("transformers", 1, "parameters", "formula"), f"pas ~ {code}"),
    }[location]
    load_model(DIRECTORY / "pipeline.json")  # This caches the file's own expressions.
    monkeypatch.setattr(expressions, "_compile_node", lambda node: compiled.append(node) or compile_node(node))
    with raises_error(FormulaError, "disallowed_expression"):
        load_model(write_edited(path, "pipeline", keys, value))
    assert not compiled
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ((*FACTOR_PATH, "expression"), "I(group * 10 ** 12)"),
        (("model", "parameters", "formula"), "I(pas * 10 ** 12) ~ 1"),
    ],
)
def test_repetition_of_a_text_column_is_refused(keys, value, path):
    with raises_error(FormulaError, "disallowed_expression"):
        load_model(write_edited(path, "pipeline", keys, value))


@pytest.mark.parametrize(
    ("keys", "value", "field_name"),
    [
        (("model", "parameters", "formula"), "pas ~ volume + (1 | id)", "factors"),
        (("model", "parameters", "unknown"), 1, "parameters"),
        (("model", "state", "unknown"), 1, "model.state"),
        (("model", "state", "submodels", 0, "estimates", 0), -99, "estimates"),
        (("model", "state", "submodels", 0, "estimates", 0), float("nan"), "estimates"),
        (("model", "state", "submodels", 0, "fit", "n_nodes"), 10**9, "n_nodes"),
        (("model", "state", "submodels", 0, "random_effects", 0, "covariance_factor"), [[1e6]], "covariance_factor"),
        (("model", "state", "submodels", 0, "covariance", "model_based", 0, 0), -1, "model_based"),
        ((*FACTOR_PATH[:-1], 1, "transforms", 0, "knots"), ..., "transforms"),
        ((*FACTOR_PATH[:-1], 1, "transforms", 0, "knots", 4), ..., "suffixes"),
    ],
)
def test_invalid_field_is_named(keys, value, field_name, path):
    with raises_error(DataError, "invalid_model_file", field_name, path.name):
        load_model(write_edited(path, "pipeline", keys, value))


def test_newer_format_asks_for_an_upgrade(path):
    path.write_text(json.dumps({"format": "skpas-model", "format_version": 2, "other": 1}))
    with raises_error(DataError, "unsupported_format_version", "format 2"):
        load_model(path)


@pytest.mark.parametrize(
    "make_content",
    [
        bytes,
        lambda: b"[]",
        lambda: b"\x80\x04\x95",
        lambda: b"[" * 100_000,
        lambda: b"9" * 10**6,
        lambda: b"[{}," * 10**6,
    ],
)
def test_other_content_is_refused(make_content, path):
    path.write_bytes(make_content())
    with raises_error(DataError, "invalid_model_file"):
        load_model(path)


def test_oversized_and_missing_files_are_refused(tmp_path):
    with raises_error(DataError, "read_failed", "model.json"):
        load_model(tmp_path / "model.json")
    with open(tmp_path / "model.json", "wb") as file:
        file.truncate(MAX_FILE_SIZE + 1)
    with raises_error(DataError, "invalid_model_file", "MiB"):
        load_model(tmp_path / "model.json")


LOCATIONS = st.integers(0, len(PATHS) - 1).map(PATHS.__getitem__)
VALUES = st.one_of(
    st.sampled_from([..., None, True, False, 0, 1, 2, -1, 10**9, 10**400, 1e99, -1e99, 1e-320, np.inf, np.nan]),
    st.sampled_from(["", "age", "group", "pas", "float", "ordered", "~", "(", "BinaryPAS", [], {}, [[]], [0], [None]]),
    LOCATIONS.map(lambda item: reduce(getitem, item[1], DOCUMENTS[item[0]])),
    st.floats(),
    st.text(max_size=5),
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(LOCATIONS, VALUES)
def test_replaced_value_gives_an_error_or_a_valid_model(path, location, value):
    assert_refused_or_valid(write_edited(path, *location, value))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from(list(DOCUMENTS)), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=3) | st.none())
def test_replaced_bytes_give_an_error_or_a_valid_model(path, name, position, length, replacement):
    content = json.dumps(DOCUMENTS[name]).encode()
    start = int(position * len(content))
    path.write_bytes(content[:start] + (b"" if replacement is None else replacement + content[start + length :]))
    assert_refused_or_valid(path)
