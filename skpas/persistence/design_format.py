"""The file format of a fitted formula: its variables, factors and terms."""

from typing import Any

import numpy as np

from skpas._data.identifiers import is_participant_column
from skpas._data.variables import Variable
from skpas._design.columns import MAX_COLUMNS, MAX_LEVELS, DesignColumns
from skpas._design.design_matrix import DesignEncoder
from skpas._design.factors import Factor
from skpas._design.formula import FactorExpression
from skpas._design.reference_grid import ReferenceValues
from skpas._diagnostics import collect_diagnostics
from skpas.persistence.allowlist import TransformCall, check_expression
from skpas.persistence.fields import Field, make_unsavable_error, serialize_labels
from skpas.persistence.transform_format import read_transform, serialize_transform

MAX_TERM_ORDER = 6
MAX_TERM_SUBSETS = 2048
MAX_TRANSFORMS = 500

_KIND_BY_TYPE = {"boolean": "b", "integer": "i", "float": "f", "nominal": "c", "ordered": "o"}
_TYPE_BY_KIND = {kind: name for name, kind in _KIND_BY_TYPE.items()}


def check_no_identifiers(name: str, levels: Any) -> None:
    """Raise an error if the `levels` of a column identify participants."""
    if levels and is_participant_column(name, levels):
        hint = f"Remove it from the predictors. To allow for participants, write (1 | {name})."
        raise make_unsavable_error(f"the levels of {name!r} identify participants", hint, column=name)


def serialize_variables(encoder: DesignEncoder, references: dict[str, ReferenceValues]) -> list[dict[str, Any]]:
    items = []
    for name, variable in encoder.variables.items():
        levels, fixed_values = references.get(name, (None, [0.0]))
        check_no_identifiers(name, variable.levels or levels)
        items.append(
            {
                "name": name,
                "type": _TYPE_BY_KIND[variable.kind],
                "levels": serialize_labels(variable.levels) if variable.is_factor else None,
                "grid_values": None if variable.is_factor else levels,
                "fixed_values": None if variable.is_factor else fixed_values,
                "value_range": list(variable.value_range) or None,
            }
        )
    return items


def read_variables(field: Field) -> tuple[dict[str, Variable], dict[str, ReferenceValues]]:
    variables, references = {}, {}
    for item in field.read_items(MAX_COLUMNS):
        item.check_keys("name", "type", "levels", "grid_values", "fixed_values", "value_range")
        name, kind = item["name"].read_text(), _KIND_BY_TYPE[item["type"].read_choice(_KIND_BY_TYPE)]
        item["name"].check_condition(name not in variables, "unique")
        variables[name] = variable = Variable(name, kind)
        for key in ("grid_values", "fixed_values", "value_range") if variable.is_factor else ("levels",):
            item[key].check_condition(item[key].value is None, "null for this type")
        if variable.is_factor:
            variables[name] = variable._replace(levels=tuple(item["levels"].read_labels(min_length=1)))
            codes: list[float] = list(range(len(variables[name].levels)))
            references[name] = ReferenceValues(codes, codes)
        else:
            value_range = item["value_range"].read_optional(lambda limits: limits.read_array(2).tolist())
            variables[name] = variable._replace(value_range=tuple(value_range or ()))
            grid_values = item["grid_values"].read_optional(_read_reference_values)
            references[name] = ReferenceValues(grid_values, _read_reference_values(item["fixed_values"]))
    return variables, references


def _read_reference_values(field: Field) -> list[float]:
    return [item.read_number() for item in field.read_items(MAX_LEVELS, 1)]


def serialize_design(encoder: DesignEncoder) -> dict[str, Any]:
    return {
        "factors": [serialize_factor(factor) for factor in encoder.factors],
        "terms": [list(term) for term in encoder.terms],
        "column_names": list(encoder.columns.names),
        "offsets": list(encoder.offset_indices),
    }


def serialize_factor(factor: Factor) -> dict[str, Any]:
    calls = _check_factor_expression(factor.expression, {variable.name: variable for variable in factor.variables})
    return {
        "expression": factor.expression.text,
        "is_column": not factor.expression.is_code,
        "levels": serialize_labels(factor.levels),
        "suffixes": list(factor.fields),
        "spans_intercept": bool(factor.spans_intercept),
        "transforms": list(map(serialize_transform, calls, factor.states)),
    }


def read_design(field: Field, variables: dict[str, Variable], references: dict[str, ReferenceValues]) -> DesignEncoder:
    """Return the encoder of one design matrix. Its size is bounded before its columns are built."""
    field.check_keys("factors", "terms", "column_names", "offsets")
    items = field["factors"].read_items(MAX_COLUMNS)
    n_suffixes = sum(len(item["suffixes"].read_items(MAX_COLUMNS + 1, 1)) for item in items)
    n_transforms = sum(len(item["transforms"].read_items()) for item in items)
    is_small = n_suffixes <= 2 * MAX_COLUMNS and n_transforms <= MAX_TRANSFORMS
    field["factors"].check_condition(
        is_small, f"limited to {MAX_COLUMNS} design columns and {MAX_TRANSFORMS} transforms"
    )
    factors = tuple(read_factor(item, variables, references) for item in items)
    offset_indices = tuple(field["offsets"].read_indices(len(factors)).tolist())
    is_valid = all(not factors[k].levels and len(factors[k].fields) == 1 for k in offset_indices)
    field["offsets"].check_condition(is_valid, "indices of factors that have one numeric column")
    encoder = DesignEncoder(variables, factors, (), DesignColumns((), (), (), ()), offset_indices=offset_indices)
    return read_terms(field, encoder, "column_names")


def read_terms(field: Field, encoder: DesignEncoder, names_key: str) -> DesignEncoder:
    """Return `encoder` with ``field["terms"]``, whose columns must have the names in ``field[names_key]``."""
    factors = encoder.factors
    terms = tuple(tuple(term.read_indices(len(factors)).tolist()) for term in field["terms"].read_items(MAX_COLUMNS, 1))
    is_small = max(map(len, terms)) <= MAX_TERM_ORDER and sum(2 ** len(term) for term in terms) <= MAX_TERM_SUBSETS
    field["terms"].check_condition(
        is_small, f"products of at most {MAX_TERM_ORDER} factors, with {MAX_TERM_SUBSETS} subsets"
    )
    is_valid = len(set(map(frozenset, terms))) == len(terms) and all(terms[1:])
    field["terms"].check_condition(is_valid, "a list without repeats, in which only the first term may be empty")
    encoder = encoder.with_terms(terms)
    field[names_key].check_condition(field[names_key].value == list(encoder.columns.names), "those of the terms")
    return encoder


def read_factor(field: Field, variables: dict[str, Variable], references: dict[str, ReferenceValues]) -> Factor:
    field.check_keys("expression", "is_column", "levels", "suffixes", "spans_intercept", "transforms")
    expression = FactorExpression(field["expression"].read_text(), not field["is_column"].read_boolean())
    calls = _check_factor_expression(expression, variables)  # Nothing is compiled before this line.
    names = expression.get_columns(tuple(variables))
    field["expression"].check_condition(variables.keys() >= set(names), "computed from the listed variables")
    states = list(map(read_transform, field["transforms"].read_items(len(calls), len(calls)), calls))
    levels, suffixes = tuple(field["levels"].read_labels(MAX_LEVELS)), field["suffixes"].read_texts()
    inputs = tuple(variables[name] for name in names)
    factor = Factor(expression, inputs, levels, suffixes, field["spans_intercept"].read_boolean(), states)
    if not expression.is_code:
        is_consistent = (levels, factor.spans_intercept) == (inputs[0].levels, inputs[0].is_factor)
        field.check_condition(is_consistent, "consistent with its variable")
    with collect_diagnostics():
        values = factor.compute_values({name: np.array(references[name].fixed_values[:1]) for name in names}, 1)
    field["suffixes"].check_condition(len(values) == len(suffixes), "one string for each column of the factor")
    return factor


def _check_factor_expression(expression: FactorExpression, variables: dict[str, Variable]) -> list[TransformCall]:
    numeric_columns = [name for name, variable in variables.items() if not variable.is_factor]
    return check_expression(expression.text, variables, numeric_columns) if expression.is_code else []
