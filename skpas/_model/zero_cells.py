"""Detection of zero cells and of separation, and the merging of adjacent categories that removes the zero cells."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from skpas._core.fitting import fit_and_detect_separation
from skpas._design.design_matrix import fit_design_encoder
from skpas._design.model_frame import ModelFrame
from skpas._design.reference_grid import iterate_term_cells
from skpas._design.response_encoder import ResponseEncoder
from skpas._model.fitting import check_model_frame
from skpas._model.problem import build_submodel_problem
from skpas._model.specification import ModelSpecification
from skpas.scale import SCORES, Scheme


class ZeroCellResult(NamedTuple):
    """The result of crossing the response with each categorical term.

    Attributes
    ----------
    cells : list of tuple
        The term, level and category of each zero cell.
    separated : dict
        For "multinomial" and "ordinal", whether that model has separation.
    merged_categories : list of list
        The finest grouping of adjacent observed categories that has no zero cell. It may be a single group.
    scheme : Scheme or None
        That grouping as a scheme, if it has several groups and the categories' scores are known.
    """

    cells: list[tuple[str, Any, Any]]
    unobserved_categories: list[Any]
    separated: dict[str, bool]
    merged_categories: list[list[Any]]
    scheme: Scheme | None


@np.errstate(all="ignore")
def find_zero_cells(model_frame: ModelFrame) -> ZeroCellResult:
    """Cross the observed categories with each categorical term."""
    check_model_frame(model_frame, ModelSpecification())
    response, data = model_frame.response_encoder, model_frame.data
    categories, (encoder, _) = response.observed_categories, fit_design_encoder(model_frame.terms, data)
    cells, nonzero_masks = [], [np.ones((1, len(categories)), dtype=bool)]
    is_separated = is_ordinal_separated = False
    for term in iterate_term_cells(encoder, data):
        nonzero_mask = np.zeros((len(term.levels), len(categories)), dtype=bool)
        nonzero_mask[term.row_cell_indices, data.y] = True
        if nonzero_mask.all():
            continue
        nonzero_masks.append(nonzero_mask)
        label = encoder.get_term_label(term.term_index)
        for index, k in zip(*np.nonzero(~nonzero_mask), strict=True):
            cells.append((label, ":".join(map(str, term.levels[index])), categories[k]))
        # A zero cell of a fully coded term implies separation of the multinomial model.
        factors = [encoder.factors[k] for k in encoder.terms[term.term_index]]
        if all(factor.levels and not factor.expression.is_code for factor in factors):
            # A level whose rows are all in the first category, or all in the last, separates the ordinal model too.
            is_separated, is_pure = True, nonzero_mask.sum(axis=1) == 1
            is_ordinal_separated |= bool((is_pure & (nonzero_mask[:, 0] | nonzero_mask[:, -1])).any())
    is_separated = is_separated or _has_separation(model_frame, ModelSpecification())
    separated = {"multinomial": is_separated, "ordinal": is_separated}
    # Ordinal separation implies multinomial separation, but not conversely.
    if is_separated and not is_ordinal_separated and len(categories) > 2:
        separated["ordinal"] = _has_separation(model_frame, ModelSpecification("cumulative"))
    unobserved = [label for label, count in zip(response.categories, response.counts, strict=True) if not count]
    group_indices = _group_adjacent_categories(np.concatenate(nonzero_masks))
    groups = [categories[group_indices.index(index) :][:count] for index, count in Counter(group_indices).items()]
    scheme = _build_merged_scheme(response, group_indices) if len(groups) > 1 else None
    return ZeroCellResult(cells, unobserved, separated, groups, scheme)


def _has_separation(model_frame: ModelFrame, specification: ModelSpecification) -> bool:
    n_categories = len(model_frame.response_encoder.observed_indices)
    problem = build_submodel_problem(model_frame.terms, model_frame.data, n_categories, specification).problem
    return fit_and_detect_separation(problem)[1] is not None


def _group_adjacent_categories(nonzero_mask: np.ndarray) -> list[int]:
    """Return each category's group, given ``(n_levels, n_categories)``. A group ends once no level is zero."""
    group_indices, n_groups, covered_mask = [], 0, np.zeros(len(nonzero_mask), dtype=bool)
    for column in nonzero_mask.T:
        group_indices.append(n_groups)
        covered_mask |= column
        if covered_mask.all():
            n_groups, covered_mask = n_groups + 1, ~covered_mask
    return [min(index, n_groups - 1) for index in group_indices]


def _build_merged_scheme(response: ResponseEncoder, group_indices: list[int]) -> Scheme | None:
    """Convert groups of observed categories to a scheme. An unobserved category or score joins the preceding group."""
    if response.groups is None:
        return None
    category_to_group = dict(zip(response.observed_indices.tolist(), group_indices, strict=True))
    score_to_group, group_index = {1: 0}, 0
    for category_index, scores in enumerate(response.groups):
        group_index = category_to_group.get(category_index, group_index)
        score_to_group.update(dict.fromkeys(scores, group_index))
    groups: list[list[int]] = [[] for _ in range(group_indices[-1] + 1)]
    for score in SCORES:
        group_index = score_to_group.get(score, group_index)
        groups[group_index].append(score)
    return Scheme(sorted(groups, key=lambda group: 1 not in group))
