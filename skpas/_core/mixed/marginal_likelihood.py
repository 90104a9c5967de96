"""The interface of an approximation to the likelihood with the random effects integrated out."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from skpas._core.objective import ObjectiveEvaluation


class GroupContributions(NamedTuple):
    """The terms of the marginal log-likelihood for a batch of independent groups, and their posterior distributions.

    Attributes
    ----------
    group_indices, values : ndarray of shape (n_groups,)
        The code and the log-likelihood of each group.
    scores : ndarray of shape (n_groups, n_parameters)
    informations : ndarray of shape (n_groups, n_parameters, n_parameters)
    nodes : ndarray of shape (n_dimensions, n_groups, n_points)
        Values of the standardized random effect z.
    posterior_weights : ndarray of shape (n_groups, n_points)
        The posterior probability of each node. Only quadrature has nodes.
    """

    group_indices: np.ndarray
    values: np.ndarray
    scores: np.ndarray
    informations: np.ndarray
    nodes: np.ndarray = np.empty((0, 0, 0))
    posterior_weights: np.ndarray = np.empty((0, 0))


class MarginalLikelihood(Protocol):
    """An approximation to ``log ∫ P(y | params, z) φ(z) dz``, for standard normal random effects z.

    Solvers and the profiler use it only as an `Objective`.
    """

    def __call__(self, params: np.ndarray, with_information: bool, /) -> ObjectiveEvaluation:
        """Evaluate the marginal log-likelihood at `params`, of shape ``(n_parameters,)``."""

    def iterate_group_contributions(self, params: np.ndarray) -> Iterator[GroupContributions]:
        """Yield the contributions of independent groups, which sum to the value, gradient and information.

        If some terms are not nested in the clusters, the information is that sum plus their shared information.
        """
