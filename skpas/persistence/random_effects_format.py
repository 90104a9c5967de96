"""The file format of a submodel's random terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from skpas._core.covariance_structure import CovarianceStructure, CovarianceTerm
from skpas._core.families import Family
from skpas._core.mixed.gauss_hermite import MAX_DIMENSIONS
from skpas._core.problem import DIVERGENT_SD
from skpas._design.design_matrix import DesignEncoder
from skpas._design.random_design import MAX_EFFECTS_PER_GROUP
from skpas._model.specification import ModelSpecification
from skpas._model.submodel import SubmodelResult
from skpas.persistence.design_format import read_terms
from skpas.persistence.fields import Field, serialize_array


def serialize_random_effects(submodel: SubmodelResult) -> list[dict[str, Any]]:
    structure = submodel.layout.structure
    factor, encoders = (
        structure.build_factor(submodel.params[submodel.layout.covariance]),
        submodel.encoder.random_encoders,
    )
    return [
        {
            "grouping_columns": list(term.grouping_columns),
            "correlated": term.is_correlated,
            "terms": list(map(list, encoder.terms)),
            "effect_names": list(encoder.columns.names),
            "standardization": serialize_array(structure.transform[rows, rows]),
            "covariance_factor": serialize_array(factor[rows, rows]),
        }
        for term, encoder, rows in zip(
            submodel.specification.random_terms, encoders, structure.effect_slices, strict=True
        )
    ]


def read_random_effects(
    field: Field, specification: ModelSpecification, encoder: DesignEncoder, family: Family
) -> tuple[DesignEncoder, CovarianceStructure, np.ndarray]:
    """Return `encoder` with the random terms, their covariance structure, and the covariance parameters."""
    terms, effect_terms, covariance_terms, theta = specification.random_terms, [], [], []
    if terms and (n_dimensions := family.loading.shape[1]) > 1:
        is_valid = specification.has_single_intercept and n_dimensions <= MAX_DIMENSIONS
        field.check_condition(
            is_valid, f"one intercept, for a multinomial model of at most {MAX_DIMENSIONS + 1} categories"
        )
    for item, term in zip(field.read_items(len(terms), len(terms)), terms, strict=True):
        item.check_keys(
            "grouping_columns", "correlated", "terms", "effect_names", "standardization", "covariance_factor"
        )
        is_valid = (item["grouping_columns"].read_texts(), item["correlated"].read_boolean()) == (
            term.grouping_columns,
            term.is_correlated,
        )
        n_effects = len(item["effect_names"].read_items(MAX_EFFECTS_PER_GROUP, 1))
        effect_terms.append(read_terms(item, encoder, "effect_names").terms)
        transform, factor = (
            item[key].read_array(n_effects, n_effects) for key in ("standardization", "covariance_factor")
        )
        is_valid &= not term.is_intercept or effect_terms[-1] == ((),) and abs(transform.item() - 1) < 1e-9
        item.check_condition(is_valid, "the random term that the formula has at this position")
        is_free = np.tri(n_effects, dtype=bool) if term.is_correlated else np.eye(n_effects, dtype=bool)
        is_valid = not factor[~is_free].any() and np.abs(factor).max() <= DIVERGENT_SD
        expected = "lower triangular" if term.is_correlated else "diagonal"
        item["covariance_factor"].check_condition(is_valid, f"{expected}, with entries within ±{DIVERGENT_SD:g}")
        item["covariance_factor"].check_condition(
            factor.min() >= 0 or not specification.has_single_intercept, "0 or more"
        )
        covariance_terms.append(CovarianceTerm(transform, term.is_correlated))
        theta += factor.T[is_free.T].tolist()
    is_intercept_only = all(effects == ((),) for effects in effect_terms)
    structure = CovarianceStructure(covariance_terms, is_intercept_only)
    return replace(encoder, random_effects=tuple(effect_terms)), structure, np.array(theta)
