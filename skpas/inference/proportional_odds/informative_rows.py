"""Removal of the rows that a separated model predicts perfectly, which cannot inform a test of equal slopes."""

from dataclasses import replace

import numpy as np

from skpas._core.aliasing import compute_gram_matrix, find_independent_columns, project_onto_design
from skpas._core.families import CumulativeFamily, MultinomialLogitFamily
from skpas._core.separation import find_separation
from skpas._model.submodel import SubmodelResult


def drop_uninformative_rows(submodel: SubmodelResult) -> SubmodelResult | None:
    """Return the fit over the rows whose likelihood does not tend to 1, and the columns that those rows identify.

    The other rows fit both hypotheses perfectly, so they would add degrees of freedom and nothing to a statistic. The
    result is `submodel` itself if there are none, and None if no shared slope or fewer than three categories remain.
    It has the same linear predictors, and is only for `ProportionalOddsTestSelector`.
    """
    problem, family, layout = submodel.problem, submodel.family, submodel.layout
    separation = submodel.firth and find_separation(family, problem.drop_random_effects().layout, problem.arrays)
    if not separation:
        return submodel
    is_constraint = family.separation_constraints[problem.arrays.y].any(axis=2)
    rows = np.flatnonzero((is_constraint & ~separation.separated_constraints).any(axis=1))
    if len(rows) == len(problem.arrays):
        return submodel
    data, design = submodel.training_data.select_rows(rows), problem.arrays.design[:, rows]
    categories, y = np.unique(data.y, return_inverse=True)
    is_retained = find_independent_columns(compute_gram_matrix(design, data.weights))
    n_specific = int(is_retained[: layout.n_category_specific_columns].sum())
    if len(categories) < 3 or is_retained.sum() == n_specific:
        return None
    if len(categories) < family.n_categories:
        adjacent_family = MultinomialLogitFamily(len(categories), adjacent=True)
        family = CumulativeFamily(len(categories)) if family.is_cumulative else adjacent_family
    combinations = project_onto_design(design, design[is_retained], data.weights)[0]
    coefficients = submodel.params[layout.index[categories[:-1]]] @ combinations
    new_layout = family.build_layout(int(is_retained.sum()), n_specific, layout.structure)
    arrays = replace(problem.arrays.take_rows(rows), design=design[is_retained], y=y)
    return replace(
        submodel,
        specification=submodel.specification._replace(is_cluster_detected=False),  # The rows have their codes.
        params=new_layout.join_params(coefficients, submodel.params[layout.covariance]),
        categories=[submodel.categories[index] for index in categories],
        counts=np.bincount(y, data.weights),
        basis=replace(submodel.basis, fitted_columns=submodel.basis.fitted_columns[is_retained]),
        family=family,
        layout=new_layout,
        training=(replace(data, y=y), replace(problem, family=family, layout=new_layout, arrays=arrays)),
    )
