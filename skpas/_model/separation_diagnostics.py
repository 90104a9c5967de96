"""Description of a separation in terms of the empty cells and the predictors that cause it."""

from dataclasses import replace

import numpy as np

from skpas._core.problem import EstimationProblem
from skpas._core.separation import Separation, find_separation
from skpas._design.reference_grid import iterate_term_cells
from skpas._model.problem import SubmodelProblem
from skpas._utils.text import format_list

_MAX_CANDIDATE_TERMS = 20


def describe_separation(separation: Separation, submodel: SubmodelProblem, categories: list[str]) -> str:
    """Name the empty cells that cause a separation, and the terms of any separation that they do not explain."""
    encoder, problem = submodel.encoder, submodel.problem
    zero_mask = _find_zero_probabilities(separation, problem)
    unexplained_mask, clauses = zero_mask.copy(), []
    for cells in iterate_term_cells(encoder, submodel.data):
        if not (empty_mask := cells.sum_by_cell(~zero_mask) == 0).any():
            continue
        labels = [encoder.factors[k].label for k in encoder.terms[cells.term_index]]
        for index in np.flatnonzero((empty_mask & (cells.sum_by_cell(unexplained_mask) > 0)).any(axis=1)).tolist():
            cell = " and ".join(f'{name} = "{level}"' for name, level in zip(labels, cells.levels[index], strict=True))
            empty_categories = format_list((categories[k] for k in np.flatnonzero(empty_mask[index])), "or")
            clauses.append(f"no swallow with {cell} is in category {empty_categories}")
        unexplained_mask &= (~empty_mask.T).take(cells.row_cell_indices, axis=1)
        if not unexplained_mask.any():
            break
    else:
        infinite_mask = separation.find_infinite_contrasts(np.eye(problem.layout.n_fixed))[problem.layout.index]
        infinite_columns = submodel.basis.fitted_columns[infinite_mask.any(axis=0)]
        term_indices = sorted({encoder.columns.term_indices[k] for k in infinite_columns})
        term_indices = _find_minimal_terms(submodel, [k for k in term_indices if encoder.terms[k]], unexplained_mask)
        names = map(encoder.get_term_label, term_indices)
        clauses.append(f"some categories can be told apart perfectly from {format_list(names)}")
    text = format_list(clauses)
    return f"{text[0].upper()}{text[1:]}, so a maximum-likelihood odds ratio is infinite (separation)."


def _find_zero_probabilities(separation: Separation, problem: EstimationProblem) -> np.ndarray:
    """Return a mask, ``(n_categories, n_rows)``, of the probabilities that are 0 at the likelihood's supremum."""
    mask = separation.separated_constraints.T
    if not problem.family.is_cumulative:
        return mask
    category, y = np.arange(problem.family.n_categories)[:, None], problem.arrays.y
    return (category < y) & mask[0] | (category > y) & mask[1]


def _find_minimal_terms(submodel: SubmodelProblem, term_indices: list[int], target_mask: np.ndarray) -> list[int]:
    """Return a minimal subset of `term_indices` whose model has a zero probability within `target_mask`.

    A single term is preferred. Each trial solves a linear program, so above `_MAX_CANDIDATE_TERMS` all are returned.
    """
    if not 1 < len(term_indices) <= _MAX_CANDIDATE_TERMS:
        return term_indices
    encoder, problem = submodel.encoder, submodel.problem
    column_terms = np.take(encoder.columns.term_indices, submodel.basis.fitted_columns)

    def is_separated(subset: list[int]) -> bool:
        column_mask = np.isin(column_terms, subset + [0] * encoder.has_intercept)
        n_specific = int(column_mask[: problem.layout.n_category_specific_columns].sum())
        layout = problem.family.build_layout(int(column_mask.sum()), n_specific)
        arrays = replace(problem.arrays, design=problem.arrays.design[column_mask])
        separation = find_separation(problem.family, layout, arrays)
        return separation is not None and bool((_find_zero_probabilities(separation, problem) & target_mask).any())

    for term_index in term_indices:
        if is_separated([term_index]):
            return [term_index]
    for term_index in term_indices[::-1]:
        if len(subset := [k for k in term_indices if k != term_index]) > 1 and is_separated(subset):
            term_indices = subset
    return term_indices
