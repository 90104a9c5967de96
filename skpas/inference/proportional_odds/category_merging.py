"""Merging of sparse categories with adjacent ones, so that a test's χ² approximation holds.

The cumulative proportional-odds model is closed under merging of adjacent categories, so the null hypothesis holds for
the merged categories whenever it holds for the fitted ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skpas._core.families import CumulativeFamily
from skpas._core.fitting import EstimationProblem
from skpas._core.prediction import compute_population_probabilities
from skpas._design.reference_grid import iterate_term_cells
from skpas._model.submodel import SubmodelResult

MIN_EXPECTED_COUNT = 1.0
_MIN_CATEGORY_COUNT = 3


class MergedCategoryFit(NamedTuple):
    """A fit whose adjacent categories may be merged.

    `start_indices` holds the first fitted category of each merged category. `min_expected_count` is the minimum
    expected count of a merged category at any level of a term.
    """

    problem: EstimationProblem
    params: np.ndarray
    start_indices: np.ndarray
    min_expected_count: float


def merge_sparse_categories(submodel: SubmodelResult) -> MergedCategoryFit:
    """Merge categories until every expected count is at least 1, or three categories remain.

    The adjacent-category model is not closed under merging, so its categories are returned unchanged.
    """
    problem, params, expected = submodel.problem, submodel.params, _compute_expected_counts(submodel)
    start_indices = np.arange(len(submodel.counts))
    if submodel.family.is_cumulative:
        # Ignore the levels that stay sparse under any merging, because nearly all their rows are in one category.
        is_resolvable = _compute_min_counts(expected, _find_start_indices(expected)) >= MIN_EXPECTED_COUNT
        start_indices = _find_start_indices(expected[is_resolvable] if is_resolvable.any() else expected)
    if len(start_indices) < len(submodel.counts):
        original, family = submodel.layout, CumulativeFamily(len(start_indices))
        layout = family.build_layout(original.n_columns, original.n_category_specific_columns, original.structure)
        params = layout.join_params(params[original.index[start_indices[1:] - 1]], params[original.covariance])
        arrays = replace(problem.arrays, y=np.searchsorted(start_indices, problem.arrays.y, "right") - 1)
        problem = replace(problem, family=family, layout=layout, arrays=arrays)
    return MergedCategoryFit(problem, params, start_indices, float(_compute_min_counts(expected, start_indices).min()))


def _compute_expected_counts(submodel: SubmodelResult) -> np.ndarray:
    """Return the expected counts at each level of each categorical term, ``(levels, categories)``.

    The first row is the category totals divided by the number of design columns, which accounts for numeric predictors.
    """
    layout, params = submodel.layout, submodel.params
    expected = [submodel.counts[None] / layout.n_columns]
    if term_cells := list(iterate_term_cells(submodel.encoder, submodel.training_data)):
        arrays = submodel.problem.arrays
        predictors = layout.compute_linear_predictors(params, arrays.design, arrays.offset)
        sds = layout.compute_row_sds(params, arrays.effect_designs)
        probabilities = compute_population_probabilities(submodel.family, predictors, sds)
        expected += [cells.sum_by_cell(probabilities * arrays.weights) for cells in term_cells]
    return np.vstack(expected)


def _compute_min_counts(expected: np.ndarray, start_indices: np.ndarray, axis: int = 1) -> np.ndarray:
    """Return the minimum merged count of each level (``axis=1``) or of each merged category (``axis=0``)."""
    return np.add.reduceat(expected, start_indices, axis=1).min(axis=axis)


def _find_start_indices(expected: np.ndarray) -> np.ndarray:
    """Repeatedly merge the sparsest category with the sparser of its two adjacent categories."""
    start_indices = np.arange(expected.shape[1])
    while len(start_indices) > _MIN_CATEGORY_COUNT:
        min_counts = _compute_min_counts(expected, start_indices, axis=0)
        if min_counts[sparsest := int(min_counts.argmin())] >= MIN_EXPECTED_COUNT:
            break
        previous_count, next_count = np.r_[np.inf, min_counts, np.inf][[sparsest, sparsest + 2]]
        start_indices = np.delete(start_indices, sparsest if previous_count <= next_count else sparsest + 1)
    return start_indices
