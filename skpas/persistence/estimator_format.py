"""The file format of the estimator and its transformers: their classes, parameters and fitted attributes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from skpas._model.zero_cells import ZeroCellResult
from skpas.estimators import BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS
from skpas.estimators.base import PASModel
from skpas.persistence.allowlist import check_formula
from skpas.persistence.design_format import check_no_identifiers
from skpas.persistence.fields import (
    Field,
    make_unsavable_error,
    serialize_label,
    serialize_labels,
    serialize_scheme,
)
from skpas.persistence.result_format import read_result, serialize_result
from skpas.preprocessing import PASRecoder, ZeroCellChecker
from skpas.scale import to_scheme

_MODEL_CLASSES = {cls.__name__: cls for cls in (BinaryPAS, MultinomialPAS, OrdinalPAS, SequentialPAS)}
_TRANSFORMER_CLASSES = {cls.__name__: cls for cls in (PASRecoder, ZeroCellChecker)}
_STEP_KEYS = ("name", "class", "parameters", "n_features", "feature_names", "state")


def serialize_step(name: str | None, step: Any) -> dict[str, Any]:
    """Return one fitted estimator or transformer. `name` is its name in a Pipeline, if it is in one."""
    class_name = type(step).__name__
    if (_MODEL_CLASSES | _TRANSFORMER_CLASSES).get(class_name) is not type(step):
        hint = "Only a skpas model can be saved, alone or after PASRecoder and ZeroCellChecker. Use pickle instead."
        raise make_unsavable_error(f"it includes a {class_name}", hint)
    if isinstance(step, PASModel):
        state = serialize_result(step._result)
    else:
        state = _serialize_recoder(step) if isinstance(step, PASRecoder) else _serialize_checker(step.result_)
    return {
        "name": name,
        "class": class_name,
        "parameters": {key: _serialize_parameter(key, value) for key, value in step.get_params(deep=False).items()},
        "n_features": step.n_features_in_,
        "feature_names": step.feature_names_in_.tolist() if hasattr(step, "feature_names_in_") else None,
        "state": state,
    }


def read_model(field: Field) -> PASModel:
    model = _construct_step(field, _MODEL_CLASSES)
    specification, stages = model._build_specification(), model._get_scheme_and_stages()[1]
    result = read_result(field["state"], specification, model._title, model.formula, bool(stages))
    n_categories = len(result.response_encoder.categories)
    field["state"]["response"].check_condition(
        n_categories == 2 or not model._is_binary, "a response of two categories"
    )
    features = _read_features(field)
    names = features.get("feature_names_in_", (f"x{index}" for index in range(features["n_features_in_"])))
    field["feature_names"].check_condition(result.encoder.variables.keys() <= set(names), "a superset of the variables")
    model._set_fitted_attributes(result, features)
    return model


def read_transformer(field: Field) -> Any:
    transformer = _construct_step(field, _TRANSFORMER_CLASSES)
    (_read_recoder if isinstance(transformer, PASRecoder) else _read_checker)(
        field["state"], transformer, _read_features(field)
    )
    return transformer


def _construct_step(field: Field, classes: Mapping[str, Any]) -> Any:
    """Return the unfitted step. A parameter that the file lacks keeps its default, so that releases can add some."""
    field.check_keys(*_STEP_KEYS)
    cls, parameters = classes[field["class"].read_choice(classes)], field["parameters"]
    names = cls._get_param_names()
    is_valid = isinstance(parameters.value, dict) and parameters.value.keys() <= set(names)
    parameters.check_condition(is_valid, f"an object with keys among {', '.join(names)}")
    return cls(**{name: parameters[name].read_optional(_get_parameter_reader(name)) for name in parameters.value})


def _serialize_parameter(name: str, value: Any) -> Any:
    if name == "scheme" and not isinstance(value, str | None):
        return serialize_scheme(to_scheme(value))
    if isinstance(value, list | tuple):
        return serialize_labels(value)
    return None if value is None else serialize_label(value)


def _get_parameter_reader(name: str) -> Callable[[Field], Any]:
    def read_parameter(field: Field) -> Any:
        if name == "formula":
            check_formula(field.read_text())
        if not isinstance(field.value, list):
            return field.read_label()
        if name == "scheme":
            return field.read_scheme()
        return (tuple if name == "stages" else list)(map(Field.read_label, field.read_items(1000)))

    return read_parameter


def _read_features(field: Field) -> dict[str, Any]:
    attributes: dict[str, Any] = {"n_features_in_": field["n_features"].read_integer(0, 100_000)}
    if (names := field["feature_names"].read_optional(Field.read_texts)) is not None:
        field["feature_names"].check_condition(len(names) == attributes["n_features_in_"], "a list of n_features names")
        attributes["feature_names_in_"] = np.array(names, dtype=object)
    return attributes


def _serialize_recoder(recoder: PASRecoder) -> dict[str, Any]:
    columns = [{"name": name, "counts": counts.tolist()} for name, counts in recoder.counts_.items()]
    return {"scheme": serialize_scheme(recoder.scheme_), "columns": columns}


def _read_recoder(field: Field, recoder: Any, features: dict[str, Any]) -> None:
    field.check_keys("scheme", "columns")
    scheme, column_counts = field["scheme"].read_optional(Field.read_scheme), {}
    for item in field["columns"].read_items(1000 if scheme else 0):
        item.check_keys("name", "counts")
        counts = item["counts"].read_items(len(scheme or ()), len(scheme or ()))
        column_counts[item["name"].read_text()] = np.array([count.read_integer() for count in counts])
    recoder._set_fitted_attributes(scheme, column_counts, features)


def _serialize_checker(result: ZeroCellResult) -> dict[str, Any]:
    for term in dict.fromkeys(term for term, _, _ in result.cells):
        levels = {level for cell_term, level, _ in result.cells if cell_term == term}
        for name in term.split(":"):
            check_no_identifiers(name, levels)
    return {
        "zero_cells": list(map(serialize_labels, result.cells)),
        "unobserved_categories": serialize_labels(result.unobserved_categories),
        "separated": {name: bool(value) for name, value in result.separated.items()},
        "merged_categories": list(map(serialize_labels, result.merged_categories)),
        "suggested_scheme": serialize_scheme(result.scheme),
    }


def _read_checker(field: Field, checker: Any, features: dict[str, Any]) -> None:
    field.check_keys("zero_cells", "unobserved_categories", "separated", "merged_categories", "suggested_scheme")
    field["separated"].check_keys("multinomial", "ordinal")
    cells = [item.read_items(3, 3) for item in field["zero_cells"].read_items()]
    result = ZeroCellResult(
        [(term.read_text(), level.read_text(), category.read_label()) for term, level, category in cells],
        field["unobserved_categories"].read_labels(),
        {name: field["separated"][name].read_boolean() for name in ("multinomial", "ordinal")},
        [item.read_labels(min_length=1) for item in field["merged_categories"].read_items(min_length=1)],
        field["suggested_scheme"].read_optional(Field.read_scheme),
    )
    checker._set_fitted_attributes(result, features)
