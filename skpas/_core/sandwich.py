"""Per-cluster influence functions, for cluster-robust covariance estimates and design effects."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np

from skpas._core.linalg import invert_symmetric
from skpas._core.mixed.fixed_contributions import iterate_fixed_contributions
from skpas._core.mixed.laplace_likelihood import LaplaceLikelihood, find_shared_effects
from skpas._core.mixed.marginal_likelihood import GroupContributions
from skpas._core.problem import EstimationProblem

SandwichType = Literal["CR0", "CR2", "CR3"]

_SINGULAR_EIGENVALUE = 1e-7


def iterate_cluster_contributions(problem: EstimationProblem, params: np.ndarray) -> Iterator[GroupContributions]:
    """Yield each cluster's score and information in the unpenalized log-likelihood, in batches of clusters."""
    if problem.has_random_effects:
        return problem.build_marginal_likelihood(cache_batches=False).iterate_group_contributions(params)
    return iterate_fixed_contributions(problem.family, problem.layout, problem.arrays, params)


def compute_shared_information(problem: EstimationProblem, params: np.ndarray) -> np.ndarray | None:
    """Return the information from the random effects that are not nested in the clusters; None if there are none."""
    if not (problem.uses_laplace and find_shared_effects(problem.layout, problem.arrays).any()):
        return None
    return LaplaceLikelihood(problem.family, problem.layout, problem.arrays).compute_shared_information(params)


def compute_covariance_root(covariance: np.ndarray) -> np.ndarray:
    """Return R with ``R @ R.T = covariance``, and a column for each parameter whose variance is not zero."""
    free = np.flatnonzero(covariance.diagonal())
    root = np.zeros((len(covariance), len(free)))
    root[free] = np.linalg.cholesky(covariance[free[:, None], free])
    return root


def compute_cluster_influence(
    problem: EstimationProblem,
    params: np.ndarray,
    covariance: np.ndarray,
    sandwich_type: SandwichType,
    batches: Iterable[GroupContributions] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the influence of each cluster g, which has score U_g and information H_g, on the estimate.

    Parameters
    ----------
    problem : EstimationProblem
    params : ndarray of shape (n_parameters,)
    covariance : ndarray of shape (n_parameters, n_parameters)
        H⁻¹, with zeros for the covariance parameters that are on their boundary.
    sandwich_type : {"CR0", "CR2", "CR3"}
        The power k, 0, 1/2 or 1, in the influence ``R (I - R'H_g R)⁻ᵏ R'U_g``, where ``RR' = H⁻¹``. CR3 is the
        one-step leave-one-cluster-out change, ``(H - H_g)⁺ U_g``. H_g excludes `_compute_gap_leverages`.
    batches : iterable of GroupContributions, optional
        The result of `iterate_cluster_contributions`, if it has been computed.

    Returns
    -------
    influence : ndarray of shape (n_clusters, n_parameters)
    singular_directions : ndarray of shape (n_parameters, n_directions)
        The null vectors of each ``H - H_g``: the directions that a single cluster determines.
    """
    assert problem.arrays.cluster_codes is not None
    n_free = (whitening := compute_covariance_root(covariance)).shape[1]
    influence, singular_directions = np.zeros((problem.arrays.cluster_codes.max() + 1, n_free)), [np.empty((0, n_free))]
    gap_leverages = _compute_gap_leverages(problem, whitening)
    for batch in batches or iterate_cluster_contributions(problem, params):
        scores = (batch.scores @ whitening)[..., None]
        leverage = whitening.T @ batch.informations @ whitening
        complement = np.eye(n_free) - leverage
        # A leverage matrix can have an eigenvalue of 1 only if its Frobenius norm is at least 1.
        if (is_high_leverage := (leverage * leverage).sum(axis=(1, 2)) > 0.9).any():
            eigenvalues, eigenvectors = np.linalg.eigh(complement[is_high_leverage])
            is_singular, transposed = np.abs(eigenvalues) < _SINGULAR_EIGENVALUE, eigenvectors.swapaxes(1, 2)
            singular_directions.append(transposed[is_singular])
            complement[is_high_leverage] += (eigenvectors * (is_singular * 1e6)[:, None]) @ transposed
        for cluster, gap_leverage in gap_leverages:
            complement[batch.group_indices == cluster] += gap_leverage
        if sandwich_type == "CR3":
            scores = np.linalg.solve(complement, scores)
        elif sandwich_type == "CR2":
            eigenvalues, eigenvectors = np.linalg.eigh(complement)
            # H - H_g can be indefinite in the direction of a small SD. Such a direction is not adjusted.
            roots = np.sqrt(np.where(eigenvalues > 0, eigenvalues, 1))
            scores = (eigenvectors / roots[:, None]) @ (eigenvectors.swapaxes(1, 2) @ scores)
        influence[batch.group_indices] = scores[..., 0]
    return influence @ whitening.T, whitening @ np.vstack(singular_directions).T


def _compute_gap_leverages(problem: EstimationProblem, whitening: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Return each cluster that has most of an interior category's weight, with its leverage on that threshold gap.

    Under cumulative logits the log-likelihood has the term ``w log(gap)``, for the category's total weight w. Omitting
    a proportion s of w shrinks the gap by s, but one Newton step shrinks it by s / (1 - s). For s above 1/2 that
    reverses the thresholds, and the excess inflates the influence on every slope. Without this leverage the step is s.
    """
    layout, arrays, n_categories = problem.layout, problem.arrays, problem.family.n_categories
    if not problem.family.is_cumulative or (cluster_codes := arrays.cluster_codes) is None:
        return []
    cells = cluster_codes.astype(np.intp) * n_categories + arrays.y
    totals = np.bincount(cells, arrays.weights, (int(cluster_codes.max()) + 1) * n_categories).reshape(-1, n_categories)
    leverages = []
    for category in 1 + np.flatnonzero((2 * totals.max(axis=0) > totals.sum(axis=0))[1:-1]):
        cluster = int(totals[:, category].argmax())
        design = arrays.design[:, cells == cluster * n_categories + category].mean(axis=1)
        gap = design @ (whitening[layout.index[category - 1]] - whitening[layout.index[category]])
        proportion = totals[cluster, category] / totals[:, category].sum()
        leverages.append((cluster, proportion * np.outer(gap, gap) / (gap @ gap)))
    return leverages


def compute_null_design_effect(
    problem: EstimationProblem, params: np.ndarray, contrasts: np.ndarray, assumed: np.ndarray | None = None
) -> float:
    """Return the mean design effect of q `contrasts`, ``trace(I⁻¹ Σ U_g U_g') / q``, at their null fit `params`.

    U_g is the uncentered efficient score of cluster g, and I is its information, in the model that satisfies the
    constraints `assumed`. Both matrices have a column for each parameter. Covariance parameters are taken as known,
    because the information of the fixed effects alone is positive definite away from the maximum.
    """
    fixed, shared = problem.layout.fixed, compute_shared_information(problem, params)
    information = (np.zeros((len(params), len(params))) if shared is None else shared)[fixed, fixed]
    score_products = information.copy()
    for batch in iterate_cluster_contributions(problem, params):
        information += batch.informations[:, fixed, fixed].sum(axis=0)
        score_products += batch.scores[:, fixed].T @ batch.scores[:, fixed]
    covariance = invert_symmetric(information)
    if assumed is not None and len(assumed):
        cross_covariance = assumed[:, fixed] @ covariance
        covariance -= cross_covariance.T @ invert_symmetric(cross_covariance @ assumed[:, fixed].T) @ cross_covariance
    return compute_mean_design_effect(contrasts[:, fixed], covariance, covariance @ score_products @ covariance)


def compute_mean_design_effect(contrasts: np.ndarray, model: np.ndarray, robust: np.ndarray) -> float:
    """Return Rao and Scott's ``trace((L model L')⁻¹ L robust L') / q``, for q `contrasts` L and two covariances."""
    precision = invert_symmetric(contrasts @ model @ contrasts.T)
    return float((precision * (contrasts @ robust @ contrasts.T)).sum()) / len(contrasts)
