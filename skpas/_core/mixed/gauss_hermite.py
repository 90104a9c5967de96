"""Gauss-Hermite rules for a standard normal random effect, and the choice of their node counts."""

from functools import lru_cache

import numpy as np
from scipy.special import roots_hermitenorm

from skpas._core.families import Family

MAX_DIMENSIONS = 5

# For each number of dimensions: pairs of (maximum SD, nodes for each dimension).
_ADAPTIVE_NODE_COUNTS = {
    1: ((2.5, 21), (4.0, 41), (6.0, 81), (np.inf, 161)),
    2: ((1.5, 13), (2.5, 21), (4.0, 31), (np.inf, 51)),
    3: ((1.2, 7), (2.2, 11), (4.0, 15), (np.inf, 21)),
    4: ((1.2, 5), (2.5, 7), (np.inf, 9)),
    5: ((2.0, 5), (np.inf, 7)),
}
_MAX_NONADAPTIVE_NODES = {1: 1200, 2: 120, 3: 36, 4: 16, 5: 10}


def select_node_count(family: Family, sd: float) -> int:
    """Return the number of nodes for each dimension that adaptive quadrature needs at `sd`."""
    node_counts = _ADAPTIVE_NODE_COUNTS[family.loading.shape[1]]
    return next(n_nodes for max_sd, n_nodes in node_counts if sd * family.quadrature_scale_factor <= max_sd)


def select_coarse_node_count(family: Family, n_nodes: int) -> int:
    """Return the node count of a cheaper rule for the first steps of a solver: `n_nodes` in one dimension."""
    return n_nodes if family.loading.shape[1] == 1 else min(n_nodes, max(3, round(0.4 * n_nodes)))


@lru_cache(maxsize=64)
def make_gauss_hermite_rule(n_nodes: int, n_dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the product rule's points, ``(n_dimensions, n_points)``, and normalized log weights, ``(n_points,)``."""
    points, weights = roots_hermitenorm(n_nodes)
    points, weights = points[weights > 0], weights[weights > 0]
    grid = np.indices((len(points),) * n_dimensions).reshape(n_dimensions, -1)
    return points[grid], np.log(weights / weights.sum())[grid].sum(axis=0)


def make_population_rule(family: Family, sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and weights of a nonadaptive rule for mean probabilities, without negligible points."""
    n_dimensions, sd = family.loading.shape[1], sd * family.quadrature_scale_factor
    nodes_per_variance, min_log_weight = (10, -28) if n_dimensions == 1 else (5, -20)
    n_nodes = min(int(7 + nodes_per_variance * sd**2), _MAX_NONADAPTIVE_NODES[n_dimensions]) if sd else 1
    points, log_weights = make_gauss_hermite_rule(n_nodes, n_dimensions)
    weights = np.exp(log_weights[is_retained := log_weights > min_log_weight])
    return points[:, is_retained], weights / weights.sum()
