"""The file format of a fitted model: its response, participants, submodels and notes."""

import ast
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skpas import exceptions
from skpas._design.design_matrix import DesignEncoder
from skpas._design.expressions import parse_expression
from skpas._design.formula import FactorExpression, ParsedFormula, parse_formula
from skpas._diagnostics import Diagnostic
from skpas._model.prediction import combine_stage_probabilities
from skpas._model.results import FitResult
from skpas._model.specification import ModelSpecification
from skpas.persistence.fields import Field, serialize_array, serialize_label
from skpas.persistence.response_format import read_response, serialize_response
from skpas.persistence.submodel_format import read_submodel, serialize_submodel
from skpas.scale import SCORES

MAX_NOTES = 100

_WARNING_CLASSES: dict[str, type[Warning]] = {
    cls.__name__: cls
    for cls in (ConvergenceWarning, exceptions.SkpasWarning, *exceptions.SkpasWarning.__subclasses__())
}


def serialize_result(result: FitResult) -> dict[str, Any]:
    specification = result.specification
    return {
        "response": serialize_response(result.response_encoder),
        "detected_cluster": list(specification.cluster_columns) if specification.is_cluster_detected else [],
        "participant_columns": list(specification.participant_columns),
        "participant_error": specification.participant_error and _serialize_note(specification.participant_error),
        "submodels": list(map(serialize_submodel, result.submodels, result.stage_category_map)),
        "cross_stage_covariance": serialize_array(result.cross_stage_covariance),
        "notes": list(map(_serialize_note, result.diagnostics)),
    }


def read_result(
    field: Field, specification: ModelSpecification, title: str, formula: str | None, is_sequential: bool
) -> FitResult:
    """Return the result. `specification` comes from the estimator's parameters, and `formula` has been checked."""
    keys = "response detected_cluster participant_columns participant_error submodels cross_stage_covariance notes"
    field.check_keys(*keys.split())
    response, parsed_formula = read_response(field["response"]), parse_formula(formula)
    field["submodels"].check_condition(
        not (is_sequential and parsed_formula.offsets), "free of offsets in a sequential model"
    )
    specification = specification._replace(
        random_terms=parsed_formula.random_terms,
        offsets=parsed_formula.offsets,
        participant_columns=field["participant_columns"].read_texts(),
        participant_error=field["participant_error"].read_optional(_read_note),
    )
    if columns := field["detected_cluster"].read_texts():
        field["detected_cluster"].check_condition(not specification.participant_name, "empty if participants are named")
        specification = specification._replace(cluster_columns=columns, is_cluster_detected=True)
    items, n_observed = (
        field["submodels"].read_items(len(SCORES) - 1 if is_sequential else 1, 1),
        len(response.observed_indices),
    )
    submodels = tuple(read_submodel(item, specification, item is items[0]) for item in items)
    _check_factors(items[0]["design"]["factors"], submodels[0].encoder, parsed_formula)
    category_maps = []
    for item, submodel in zip(items, submodels, strict=True):
        indices, n_categories = item["category_map"].read_items(n_observed, n_observed), len(submodel.categories)
        category_maps.append([-1 if i.value is None else i.read_integer(0, n_categories - 1) for i in indices])
        item["categories"].check_condition(
            n_categories == (2 if is_sequential else n_observed), "one label for each category"
        )
        first_kinds, kinds = ({v.name: v.kind for v in s.encoder.variables.values()} for s in (submodels[0], submodel))
        item["variables"].check_condition(
            kinds.items() <= first_kinds.items(), "among the variables of the first submodel"
        )
    is_valid = is_sequential or category_maps[0] == list(range(n_observed))
    items[0]["category_map"].check_condition(is_valid, "the indices of the observed categories")
    notes = tuple(map(_read_note, field["notes"].read_items(MAX_NOTES)))
    result = FitResult(title, formula, response, submodels, np.array(category_maps), notes, None)
    cross_stage, shape = field["cross_stage_covariance"], (result.n_parameters, result.n_parameters)
    estimates = [submodel.covariance_estimate for submodel in submodels] if specification.supports_inference else []
    is_required = sum(estimate.has_robust_covariance for estimate in estimates) > 1
    cross_stage.check_condition(is_required or cross_stage.value is None, "null unless two stages have robust errors")
    vars(result)["cross_stage_covariance"] = cross_stage.read_array(*shape, nullable=True) if is_required else None
    if is_sequential:  # In a tree, the leaves sum to 1 for any stage probabilities; these are algebraically unrelated.
        probabilities = [np.array([[p], [1 - p]]) for p in np.exp(-np.sqrt([2, 3, 5, 7, 11, 13, 17]) / 3)]
        total = combine_stage_probabilities(result, probabilities).sum()
        is_tree = abs(total - 1) < 1e-12 and (len(items) > 1 or category_maps[0] == [0, 1])
        field["submodels"].check_condition(is_tree, "stages whose category_map values form a tree")
    return result


def _check_factors(field: Field, encoder: DesignEncoder, formula: ParsedFormula) -> None:
    """Require each factor to occur in the formula, so that the formula describes the predictions."""

    def normalize_factor_text(expression: FactorExpression) -> str:
        if not expression.is_code:
            return expression.text
        tree, quoted_names = parse_expression(expression.text)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = quoted_names.get(node.id, node.id)
        return ast.dump(tree)

    named_factors = set(map(normalize_factor_text, formula.named_factors))
    for factor in encoder.factors:
        is_implicit = not factor.variables or formula.has_dot and not factor.expression.is_code
        field.check_condition(
            is_implicit or normalize_factor_text(factor.expression) in named_factors, "the factors of the formula"
        )


def _serialize_note(note: Diagnostic) -> dict[str, Any]:
    def serialize_value(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(serialize_label, value))
        return None if value is None else serialize_label(value)

    return {
        "code": note.code,
        "severity": note.severity,
        "message": note.message,
        "hint": note.hint,
        "cli_hint": note.cli_hint,
        "warning_class": note.category and note.category.__name__,
        "fields": {name: serialize_value(value) for name, value in note.fields.items()},
    }


def _read_note(field: Field) -> Diagnostic:
    def read_value(item: Field) -> Any:
        if isinstance(item.value, list):
            return tuple(map(Field.read_label, item.read_items()))
        return item.read_optional(Field.read_label)

    field.check_keys("code", "severity", "message", "hint", "cli_hint", "warning_class", "fields")
    names = field["fields"].value
    is_valid = isinstance(names, dict) and not names.keys() & {
        "message",
        "code",
        "hint",
        "cli_hint",
        "category",
        "severity",
    }
    field["fields"].check_condition(is_valid, "an object without the keys of a note")
    return Diagnostic(
        field["message"].read_text(),
        field["code"].read_text(),
        field["hint"].read_text(),
        field["cli_hint"].read_optional(Field.read_text),
        field["warning_class"].read_optional(lambda item: _WARNING_CLASSES[item.read_choice(_WARNING_CLASSES)]),
        field["severity"].read_choice(("info", "warning", "error")),
        **{name: read_value(field["fields"][name]) for name in names},
    )
