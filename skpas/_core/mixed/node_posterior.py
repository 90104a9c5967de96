"""The posterior distribution over quadrature nodes, and the derivatives of the marginal likelihood that it gives."""

from functools import cache

import numpy as np

from skpas._core.mixed.group_batches import GroupBatch

_MIN_LOG_ODDS = -300.0  # Keeps the squared reciprocal of every normalizer finite.


class NodePosterior:
    """One batch at fixed nodes. With expectations over the posterior weights of the nodes (Louis's identity)::

        gradient = E[score]
        information = E[information] - Var[score]

    The odds of category k factor into ``row_odds[k, row] * node_odds[k, node]``. No exponential is therefore computed
    for a pair of a row and a node, and the sums over categories, rows and nodes are matrix products.

    Parameters
    ----------
    batch : GroupBatch
    log_odds : ndarray of shape (n_groups, n_odds, group_size)
    sd : float
    sd_design : ndarray of shape (n_groups, 1 + n_odds, n_points)
        The derivative of each category's log odds in `sd`, at each node. The first category is the reference.
    log_weights : ndarray of shape (n_groups, n_points)

    Attributes
    ----------
    values : ndarray of shape (n_groups,)
    weights : ndarray of shape (n_groups, n_points)
    scores : ndarray of shape (n_groups, n_fixed + 1)
        The last column is for the SD.
    """

    def __init__(
        self, batch: GroupBatch, log_odds: np.ndarray, sd: float, sd_design: np.ndarray, log_weights: np.ndarray
    ) -> None:
        self.batch, self.sd_design, row_weights = batch, sd_design, batch.weights[:, None]
        n_groups, n_odds, group_size = log_odds.shape
        row_odds, node_odds = np.zeros((n_groups, 1 + n_odds, group_size)), sd * sd_design
        row_odds[:, 1:] = log_odds
        row_shift, node_shift = row_odds.max(axis=1, keepdims=True), node_odds.max(axis=1, keepdims=True)
        row_odds -= row_shift
        node_odds -= node_shift
        self.row_odds = np.exp(np.maximum(row_odds, _MIN_LOG_ODDS, out=row_odds), out=row_odds)
        self.node_odds = np.exp(node_odds, out=node_odds)
        normalizers = row_odds.swapaxes(1, 2) @ node_odds

        observed_counts, observed_totals, group_weights = batch.sufficient_statistics
        observed_sd_scores = (observed_counts[:, None] @ sd_design[:, 1:])[:, 0]
        log_joint = log_weights + sd * observed_sd_scores
        log_joint -= (row_weights @ np.log(normalizers))[:, 0] + group_weights * node_shift[:, 0]
        max_log_joint = log_joint.max(axis=1, keepdims=True)
        self.weights = weights = np.exp(log_joint - max_log_joint)
        total_weights = weights.sum(axis=1, keepdims=True)
        weights /= total_weights
        self.values = (max_log_joint + np.log(total_weights))[:, 0]
        self.values += np.vecdot(batch.weights, (batch.response * log_odds).sum(axis=1) - row_shift[:, 0])

        self.reciprocals = reciprocals = np.divide(1, normalizers, out=normalizers)
        self.weighted_odds = weighted_odds = row_odds[:, 1:] * row_weights
        expected_counts = weighted_odds * ((node_odds[:, 1:] * weights[:, None]) @ reciprocals.swapaxes(1, 2))
        self.expected_totals = (expected_counts.reshape(n_groups, 1, -1) @ batch.design)[:, 0]
        node_counts = weighted_odds @ reciprocals
        self.sd_scores = observed_sd_scores - np.einsum(
            "gkp,gkp,gkp->gp", node_counts, node_odds[:, 1:], sd_design[:, 1:]
        )
        self.scores = np.empty((n_groups, batch.design.shape[2] + 1))
        self.scores[:, :-1] = observed_totals - self.expected_totals
        self.scores[:, -1] = np.vecdot(self.sd_scores, weights)

    def compute_informations(self) -> np.ndarray:
        """Return each group's information, ``(n_groups, n_fixed + 1, n_fixed + 1)``."""
        design, (n_groups, n_points) = self.batch.design, self.weights.shape
        informations = self._compute_mean_informations()
        if n_points > 1:
            node_ratios = (self.node_odds[:, 1:, None] * self.reciprocals[:, None]).reshape(n_groups, -1, n_points)
            deviations = np.empty((*self.scores.shape, n_points))
            weighted_design = design * self.weighted_odds.reshape(n_groups, -1, 1)
            np.matmul(weighted_design.swapaxes(1, 2), node_ratios, out=deviations[:, :-1])
            deviations[:, :-1] -= self.expected_totals[..., None]
            deviations[:, -1] = self.scores[:, -1:] - self.sd_scores
            informations -= (deviations * self.weights[:, None]) @ deviations.swapaxes(1, 2)
        return informations

    def _compute_mean_informations(self) -> np.ndarray:
        """Use ``diag(p) - p @ p.T = sum over j < k of p[j] * p[k] * c @ c.T``, where c is the contrast of j and k."""
        design, (n_groups, n_odds, group_size) = self.batch.design, self.weighted_odds.shape
        first, second, contrasts, contrast_products = _make_category_pairs(n_odds)
        sd_differences = contrasts @ self.sd_design[:, 1:]
        # The posterior means of p[j] * p[k] times the powers 0, 1 and 2 of the SD's design.
        node_terms = np.empty((3, *sd_differences.shape))
        np.multiply(self.node_odds.take(first, axis=1), self.node_odds.take(second, axis=1), out=node_terms[0])
        node_terms[0] *= self.weights[:, None]
        np.multiply(node_terms[0], sd_differences, out=node_terms[1])
        np.multiply(node_terms[1], sd_differences, out=node_terms[2])
        moments = node_terms @ np.square(self.reciprocals).swapaxes(1, 2)
        moments *= self.row_odds.take(first, axis=1) * self.weighted_odds.take(second - 1, axis=1)
        if n_odds == 1:
            hessian_times_design = design * moments[0].swapaxes(1, 2)
        else:
            hessians = (moments[0].swapaxes(1, 2) @ contrast_products).reshape(n_groups, group_size, n_odds, n_odds)
            hessian_times_design = np.empty_like(design)
            source, destination = (
                array.reshape(n_groups, n_odds, group_size, -1).swapaxes(1, 2)
                for array in (design, hessian_times_design)
            )
            np.matmul(hessians, source, out=destination)
        informations = np.empty((*self.scores.shape, self.scores.shape[1]))
        informations[:, :-1, :-1] = design.swapaxes(1, 2) @ hessian_times_design
        cross_terms = (contrasts.T @ moments[1]).reshape(n_groups, 1, -1) @ design
        informations[:, -1, :-1] = informations[:, :-1, -1] = cross_terms[:, 0]
        informations[:, -1, -1] = moments[2].sum(axis=(1, 2))
        return informations


@cache
def _make_category_pairs(n_odds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the categories j < k, their contrasts c of the log odds, ``(n_pairs, n_odds)``, and each ``c @ c.T``."""
    first, second = np.triu_indices(1 + n_odds, 1)
    indicators = np.eye(1 + n_odds, n_odds, -1)
    contrasts = indicators[second] - indicators[first]
    return first, second, contrasts, (contrasts[:, :, None] * contrasts[:, None]).reshape(len(first), -1)
