"""The file format of one submodel: its design, estimates and covariance."""

from typing import Any

import numpy as np

from skpas._core.aliasing import ColumnBasis
from skpas._core.mixed.gauss_hermite import select_node_count
from skpas._core.parameters import ParameterLayout
from skpas._core.problem import DIVERGENT_SD
from skpas._model.covariance import CovarianceEstimate
from skpas._model.problem import MAX_PARAMETERS, build_family, find_shared_columns
from skpas._model.specification import ModelSpecification
from skpas._model.strata import Stratum, sort_strata
from skpas._model.submodel import SubmodelResult
from skpas._model.within_participant import WithinParticipantClassifier
from skpas.persistence.design_format import read_design, read_variables, serialize_design, serialize_variables
from skpas.persistence.fields import Field, serialize_array
from skpas.persistence.random_effects_format import read_random_effects, serialize_random_effects
from skpas.persistence.response_format import MAX_CATEGORIES

_SUBMODEL_KEYS = (
    *("categories", "category_map", "counts", "reference", "variables", "design", "cluster_columns", "basis"),
    *("estimates", "random_effects", "covariance", "fit"),
)


def serialize_submodel(submodel: SubmodelResult, category_map: np.ndarray) -> dict[str, Any]:
    basis, specification = submodel.basis, submodel.specification
    covariance = _serialize_covariance(submodel.covariance_estimate) if specification.supports_inference else None
    return {
        "categories": submodel.categories,
        "category_map": [None if index < 0 else index for index in category_map.tolist()],
        "counts": serialize_array(submodel.counts),
        "reference": specification.reference,
        "variables": serialize_variables(submodel.encoder, submodel.reference_values),
        "design": serialize_design(submodel.encoder),
        "cluster_columns": list(specification.cluster_columns),
        "basis": {
            "fitted_columns": basis.fitted_columns.tolist(),
            "shifts": serialize_array(basis.shift),
            "n_category_specific": submodel.layout.n_category_specific_columns,
            "aliased_columns": basis.aliased_columns.tolist(),
            "alias_coefficients": serialize_array(basis.alias_coefficients),
            "nonestimable_columns": submodel.nonestimable_columns.tolist(),
        },
        "estimates": serialize_array(submodel.params[submodel.layout.fixed]),
        "random_effects": serialize_random_effects(submodel),
        "covariance": covariance,
        "fit": {
            "log_likelihood": submodel.log_likelihood,
            "objective": submodel.objective_value,
            "converged": bool(submodel.converged),
            "n_iter": int(submodel.n_iter),
            "firth": bool(submodel.firth),
            "n_nodes": submodel.n_nodes,
            "separated_directions": serialize_array(
                None if submodel.separated_directions is None else submodel.separated_directions.T
            ),
        },
    }


def read_submodel(field: Field, specification: ModelSpecification, is_first: bool) -> SubmodelResult:
    """Return a submodel. A later stage of a mixed model may lack the random terms, and then be clustered."""
    field.check_keys(*_SUBMODEL_KEYS)
    cluster_columns = field["cluster_columns"].read_texts()
    if not is_first and specification.has_random_effects and field["random_effects"].value == []:
        specification = specification._replace(random_terms=(), cluster_columns=cluster_columns)
    field["cluster_columns"].check_condition(cluster_columns == specification.cluster_columns, "those of the model")
    categories = [item.read_text() for item in field["categories"].read_items(MAX_CATEGORIES, 2)]
    reference = field["reference"].read_integer(0, 0 if specification.is_ordinal else len(categories) - 1)
    specification = specification._replace(reference=reference)
    variables, references = read_variables(field["variables"])
    encoder = read_design(field["design"], variables, references)
    field["design"].check_condition(encoder.has_intercept or not specification.is_ordinal, "a design with an intercept")
    field["design"]["offsets"].read_items(len(specification.offsets), len(specification.offsets))
    family, shared_mask = build_family(len(categories), specification), find_shared_columns(encoder, specification)
    basis = _read_basis(field["basis"], len(shared_mask), encoder.has_intercept)
    is_shared = shared_mask[basis.fitted_columns]
    layout = family.build_layout(len(is_shared), int((~is_shared).sum()))
    n_specific = layout.n_category_specific_columns
    field["basis"]["n_category_specific"].read_integer(n_specific, n_specific)
    field["basis"].check_condition(is_shared[n_specific:].all(), "ordered with the category-specific columns first")
    field["estimates"].check_condition(layout.n_fixed <= MAX_PARAMETERS, f"at most {MAX_PARAMETERS:,} parameters")
    params = field["estimates"].read_array(layout.n_fixed)
    if family.is_cumulative and n_specific == 1:
        field["estimates"].check_condition(
            (np.diff(params[layout.thresholds]) <= 0).all(), "descending in the intercepts"
        )
    encoder, structure, theta = read_random_effects(field["random_effects"], specification, encoder, family)
    layout, params = layout.with_covariance(structure), np.concatenate([params, theta])
    max_nodes = select_node_count(family, DIVERGENT_SD) if structure.is_single_intercept else 1
    fit = field["fit"]
    fit.check_keys("log_likelihood", "objective", "converged", "n_iter", "firth", "n_nodes", "separated_directions")
    directions = fit["separated_directions"].read_optional(lambda item: item.read_array(None, layout.n_fixed).T)
    submodel = SubmodelResult(
        params=params,
        objective_value=fit["objective"].read_number(),
        log_likelihood=fit["log_likelihood"].read_number(),
        converged=fit["converged"].read_boolean(),
        n_iter=fit["n_iter"].read_integer(),
        specification=specification,
        categories=categories,
        counts=field["counts"].read_array(len(categories), minimum=1e-300),
        encoder=encoder,
        basis=basis,
        nonestimable_columns=field["basis"]["nonestimable_columns"].read_indices(len(shared_mask)),
        shared_column_mask=shared_mask,
        separated_directions=directions,
        family=family,
        layout=layout,
        firth=fit["firth"].read_boolean(),
        n_nodes=fit["n_nodes"].read_integer(1, max_nodes),
        training=None,
    )
    vars(submodel)["reference_values"] = references
    if specification.supports_inference:
        vars(submodel)["covariance_estimate"] = _read_covariance(field["covariance"], specification, layout)
    else:
        field["covariance"].check_condition(field["covariance"].value is None, "null for a model without tests")
    return submodel


def _read_basis(field: Field, n_columns: int, has_intercept: bool) -> ColumnBasis:
    keys = "fitted_columns shifts n_category_specific aliased_columns alias_coefficients nonestimable_columns"
    field.check_keys(*keys.split())
    fitted, aliased = field["fitted_columns"].read_indices(n_columns), field["aliased_columns"].read_indices(n_columns)
    is_partition = len(fitted) and sorted([*fitted, *aliased]) == list(range(n_columns))
    field.check_condition(
        is_partition and not (has_intercept and fitted[0]), "a partition of the columns, the intercept first"
    )
    shifts = field["shifts"].read_array(len(fitted))
    field["shifts"].check_condition(
        not (shifts[0] if has_intercept else shifts.any()), "0 for an intercept, or without one"
    )
    is_identity = fitted.tolist() == list(range(n_columns)) and not shifts.any()
    coefficients = field["alias_coefficients"].read_array(len(aliased), len(fitted))
    return ColumnBasis(fitted, shifts, aliased, coefficients, is_identity)


def _serialize_covariance(estimate: CovarianceEstimate) -> dict[str, Any]:
    participants = estimate.participant_stratum
    content = {
        "n_participants": estimate.n_participants,
        "model_based": serialize_array(estimate.model_covariance),
        "robust": serialize_array(estimate.robust_covariance) if estimate.has_robust_covariance else None,
        "unidentified": serialize_array(estimate.unidentified_covariance),
        "within_participant": participants and _serialize_classifier(participants.classifier),
    }
    if not _has_several_random_effects(estimate.specification):
        return content
    strata = [
        stratum._asdict() | {"classifier": _serialize_classifier(stratum.classifier)}
        for stratum in estimate.strata
        if stratum is not participants
    ]
    return content | {"shared": serialize_array(estimate.shared_covariance), "strata": strata}


def _has_several_random_effects(specification: ModelSpecification) -> bool:
    return specification.has_random_effects and not specification.has_single_intercept


def _serialize_classifier(classifier: WithinParticipantClassifier) -> dict[str, Any]:
    return {
        "n_between": classifier.n_between,
        "variance_ratios": serialize_array(classifier.variance_ratios),
        "eigenvectors": serialize_array(classifier.eigenvectors.T),
    }


def _read_classifier(field: Field, n_fixed: int) -> WithinParticipantClassifier:
    field.check_keys("n_between", "variance_ratios", "eigenvectors")
    return WithinParticipantClassifier(
        field["n_between"].read_integer(0, n_fixed + 1),
        field["variance_ratios"].read_array(n_fixed, minimum=0),
        field["eigenvectors"].read_array(n_fixed, n_fixed).T,
    )


def _read_stratum(field: Field, specification: ModelSpecification, n_fixed: int) -> Stratum:
    field.check_keys(*Stratum._fields)
    names = [term.grouping_name for term in specification.random_terms]
    field["name"].check_condition(field["name"].value in names, "the grouping of a random term")
    classifier = _read_classifier(field["classifier"], n_fixed)
    return Stratum(field["name"].value, field["n_groups"].read_integer(), field["is_slope"].read_boolean(), classifier)


def _read_covariance(field: Field, specification: ModelSpecification, layout: ParameterLayout) -> CovarianceEstimate:
    def read_matrix(item: Field) -> np.ndarray:
        matrix = item.read_array(layout.n_parameters, layout.n_parameters, nullable=True)
        tolerance = 1e-6 * np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal()))) + 1e-12
        item.check_condition(not (np.abs(matrix - matrix.T) > tolerance).any(), "symmetric")
        item.check_condition(not (matrix.diagonal() < -1e-9 * np.abs(matrix).max()).any(), "free of negative variances")
        return matrix

    optional_keys = ("shared", "strata") if _has_several_random_effects(specification) else ()
    field.check_keys("n_participants", "model_based", "robust", "unidentified", "within_participant", *optional_keys)
    within, n_fixed = field["within_participant"], layout.n_fixed
    is_robust = specification.is_clustered or within.value is not None
    field["robust"].check_condition(
        is_robust or field["robust"].value is None, "null for a model without robust errors"
    )
    state: dict[str, Any] = {
        "n_participants": field["n_participants"].read_integer(),
        "model_covariance": (model_covariance := read_matrix(field["model_based"])),
        "robust_covariance": read_matrix(field["robust"]) if is_robust else model_covariance,
        "unidentified_covariance": field["unidentified"].read_optional(read_matrix),
        "shared_covariance": field["shared"].read_optional(read_matrix) if optional_keys else None,
    }
    items = field["strata"].read_items(2 * len(specification.random_terms)) if optional_keys else []
    strata = [_read_stratum(item, specification, n_fixed) for item in items]
    if within.value is not None:
        within.check_condition(specification.has_random_effects, "null for a model without random effects")
        name = specification.participant_name or ""
        strata.append(Stratum(name, state["n_participants"], False, _read_classifier(within, n_fixed)))
    state["strata"] = sort_strata(strata)
    return CovarianceEstimate.from_state(specification, state)
