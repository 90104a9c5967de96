"""Construction of the estimation problem from formula terms, encoded data and a specification."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skpas._core.aliasing import ColumnBasis, find_basis
from skpas._core.families import CumulativeFamily, Family, MultinomialLogitFamily
from skpas._core.fitting import EstimationProblem
from skpas._core.likelihood import ModelArrays
from skpas._design.design_matrix import DesignEncoder, copy_variable_arrays, fit_design_encoder
from skpas._design.encoded_data import EncodedData
from skpas._design.formula import Term
from skpas._design.random_design import check_random_terms
from skpas._model.specification import ModelSpecification
from skpas.exceptions import FormulaError

MAX_PARAMETERS = 2000


class SubmodelProblem(NamedTuple):
    """A submodel before estimation: the problem without Firth's penalty or random effects, and its column coding."""

    problem: EstimationProblem
    data: EncodedData
    encoder: DesignEncoder
    basis: ColumnBasis
    shared_column_mask: np.ndarray


def build_submodel_problem(
    terms: tuple[Term, ...],
    data: EncodedData,
    n_categories: int,
    specification: ModelSpecification,
    reference_encoder: DesignEncoder | None = None,
) -> SubmodelProblem:
    """Build the design matrix and the parameter layout of its non-aliased columns.

    `reference_encoder` is the first stage's encoder, whose stateful transforms a later stage reuses.
    """
    random_terms = specification.random_terms
    encoder, factor_values = fit_design_encoder(terms, data, reference_encoder, random_terms, specification.offsets)
    if random_terms:
        check_random_terms(encoder, data, random_terms)
    family, shared_mask = build_family(n_categories, specification), find_shared_columns(encoder, specification)
    n_shared = int(shared_mask.sum())
    if (n_parameters := n_shared + (len(shared_mask) - n_shared) * family.n_logits) > MAX_PARAMETERS:
        message = f"The model would have {n_parameters} parameters, and the limit is {MAX_PARAMETERS}."
        raise FormulaError(message, "too_many_parameters", "Use fewer predictors or levels, or a coarser scheme.")
    matrix = encoder.assemble_matrix(factor_values, len(data))
    data = replace(data, values=copy_variable_arrays(encoder, data.values, matrix))
    drop_aliased = not specification.alpha or specification.firth is True  # A penalty bounds aliased slopes.
    basis = find_basis(matrix, data.weights, encoder.has_intercept, drop_aliased)
    if not (n_columns := len(basis.fitted_columns)):
        hint = "Keep the intercept, or add a predictor that varies."
        raise FormulaError("Every column of the design matrix is zero.", "zero_design_matrix", hint)
    if specification.nonproportional:
        basis = basis.reorder_columns(np.argsort(shared_mask[basis.fitted_columns], kind="stable"))
    layout = family.build_layout(n_columns, n_columns - int(shared_mask[basis.fitted_columns].sum()))
    has_slopes = not all(term.is_intercept for term in random_terms)
    arrays = ModelArrays(
        basis.transform_matrix(matrix),
        data.y,
        data.weights,
        data.cluster_codes,
        data.group_codes,
        encoder.assemble_random_designs(factor_values, len(data)) if has_slopes else (),
        encoder.assemble_offset(factor_values),
    )
    problem = EstimationProblem(family, layout, arrays, encoder.has_intercept, **specification.problem_options)
    return SubmodelProblem(problem, data, encoder, basis, shared_mask)


def build_family(n_categories: int, specification: ModelSpecification) -> Family:
    """Return the family for the specification's logits. With two categories, every kind is the binary logit."""
    if specification.logits == "cumulative" and n_categories > 2:
        return CumulativeFamily(n_categories)
    return MultinomialLogitFamily(n_categories, specification.reference, adjacent=specification.is_ordinal)


def find_shared_columns(encoder: DesignEncoder, specification: ModelSpecification) -> np.ndarray:
    """Return a mask of the design columns that have one coefficient for all logits."""
    term_indices = encoder.columns.term_indices
    if not specification.is_ordinal or specification.nonproportional is True:
        return np.zeros(len(term_indices), dtype=bool)
    category_specific_terms = {0, *map(encoder.find_term, specification.nonproportional)}
    return np.array([term_index not in category_specific_terms for term_index in term_indices])
