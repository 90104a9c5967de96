"""Each cluster's contribution to the log-likelihood of a model without random effects."""

from collections.abc import Iterator

import numpy as np

from skpas._core.families import Family
from skpas._core.likelihood import ModelArrays
from skpas._core.mixed.group_batches import split_groups
from skpas._core.mixed.marginal_likelihood import GroupContributions
from skpas._core.parameters import ParameterLayout


def build_active_design(family: Family, layout: ParameterLayout, arrays: ModelArrays) -> tuple[np.ndarray, np.ndarray]:
    """Return the active predictors' design, ``(n_fixed, n_active, n_rows)``, and offset, ``(n_active, n_rows)``."""
    design, offset = family.gather_active_design(layout.compute_predictor_jacobian(arrays.design), arrays.y)
    return np.ascontiguousarray(design.transpose(2, 0, 1)), offset if arrays.offset is None else offset + arrays.offset


def iterate_fixed_contributions(
    family: Family, layout: ParameterLayout, arrays: ModelArrays, params: np.ndarray
) -> Iterator[GroupContributions]:
    """Yield the sums over each cluster's rows of the log-likelihood, score and information, in batches of clusters."""
    assert arrays.cluster_codes is not None
    for clusters, rows, is_observed in split_groups(arrays.cluster_codes, family.n_active, layout.n_fixed, 1):
        batch = arrays.select_rows(rows.ravel())
        design, offset = build_active_design(family, layout, batch)
        active_eta = params.dot(design.reshape(len(params), -1)).reshape(offset.shape) + offset
        log_p, scores, hessians = family.compute_derivatives(active_eta, family.encode_response(batch.y), True)
        weights, shape = batch.weights * is_observed.ravel(), (-1, family.n_active, *rows.shape)
        hessian_times_design = np.einsum("jkn,pkn->pjn", hessians * weights, design).reshape(shape)
        stacked_design = design.reshape(shape).transpose(1, 2, 0, 3)  # (n_active, n_clusters, n_fixed, cluster_size)
        yield GroupContributions(
            clusters,
            np.vecdot(log_p.reshape(rows.shape), weights.reshape(rows.shape)),
            (stacked_design @ (scores * weights).reshape(*shape[1:], 1)).sum(axis=0)[..., 0],
            (stacked_design @ hessian_times_design.transpose(1, 2, 3, 0)).sum(axis=0),
        )
