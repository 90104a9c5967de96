"""Confidence intervals for proportions of independent or clustered swallows."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from skpas._data.participants import Participants
from skpas.descriptive.participants import get_participant_count
from skpas.descriptive.tabulation import count_code_pairs, factorize_sorted

Limits = tuple[np.ndarray, np.ndarray]


def compute_wilson_interval(proportion: Any, size: Any, level: float) -> Limits:
    """Return the roots in π of (p − π)² = z² π (1 − π) / n, which are exactly 0 and 1 at the boundaries.

    The size n may be an effective sample size. Importing statsmodels for this formula would dominate a command's time.
    """
    ratio = ndtri((1 + level) / 2) ** 2 / size
    half_width = np.sqrt(ratio * (proportion * (1 - proportion) + ratio / 4))
    lower, upper = ((proportion + ratio / 2 + offset) / (1 + ratio) for offset in (-half_width, half_width))
    return np.where(proportion == 0, 0.0, lower), np.where(proportion == 1, 1.0, upper)


def compute_group_intervals(
    counts: np.ndarray, group_codes: np.ndarray, codes: np.ndarray, participants: Participants | None, level: float
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the limits of each category's share of its group, and a phrase that names the method.

    `counts`, ``(groups, categories)``, is the contingency table of the rows' `group_codes` and `codes`.
    """
    if participants is not None:
        participant_count = get_participant_count(participants)
        cluster_codes, cluster_keys = factorize_sorted(group_codes * participant_count + participants.codes)
        if len(cluster_keys) < len(codes):
            cluster_counts = count_code_pairs(cluster_codes, codes, (len(cluster_keys), counts.shape[1]))
            start_indices = np.searchsorted(cluster_keys, participant_count * np.arange(len(counts)))
            method = "Korn-Graubard intervals, which allow for each participant's repeated swallows"
            return *_compute_clustered_intervals(cluster_counts, start_indices, level), method
    totals = counts.sum(axis=1, keepdims=True)
    return *compute_wilson_interval(counts / totals, totals, level), "Wilson score intervals, for independent swallows"


def _compute_clustered_intervals(cluster_counts: np.ndarray, start_indices: np.ndarray, level: float) -> Limits:
    """Return Korn and Graubard's interval for each group and category, or Wilson's for a group without repeats.

    It is the Clopper-Pearson interval at the effective sample size (n / D) · (t(n − 1) / t(G − 1))², for n swallows of
    G participants. The design effect D is the linearized variance over p (1 − p) / n, and at least 1. If p is 0 or 1,
    D is the largest in the group; if the group's scores are constant, each participant counts as one swallow.

    Parameters
    ----------
    cluster_counts : ndarray of shape (n_clusters, n_categories)
        The counts of each participant in each group, sorted by group.
    start_indices : ndarray of shape (n_groups,)
        The first row of each group.
    level : float
    """
    sizes = cluster_counts.sum(axis=1, keepdims=True)
    cluster_totals = np.diff(start_indices, append=len(sizes))
    totals = np.add.reduceat(sizes, start_indices)
    proportions = np.add.reduceat(cluster_counts, start_indices) / totals
    residuals = cluster_counts - sizes * proportions.repeat(cluster_totals, axis=0)
    df, binomial_variances = np.maximum(cluster_totals[:, None] - 1, 1), totals * proportions * (1 - proportions)
    variances = np.add.reduceat(residuals**2, start_indices) * (df + 1) / df
    is_estimable = (binomial_variances > 0) & (cluster_totals[:, None] > 1)
    design_effects = np.maximum(variances / np.where(is_estimable, binomial_variances, np.inf), 1)
    upper_bounds = np.add.reduceat(sizes**2, start_indices) / totals
    fallbacks = np.where(is_estimable.any(axis=1, keepdims=True), design_effects.max(axis=1)[:, None], upper_bounds)
    tail = (1 - level) / 2
    df_factors = (stdtrit(np.maximum(totals - 1, 1), tail) / stdtrit(df, tail)) ** 2
    effective_sizes = df_factors * totals / np.where(is_estimable, design_effects, fallbacks)
    events, nonevents = effective_sizes * proportions, effective_sizes * (1 - proportions)
    lower = np.where(proportions == 0, 0.0, betaincinv(events, nonevents + 1, tail))
    upper = np.where(proportions == 1, 1.0, betaincinv(events + 1, nonevents, 1 - tail))
    wilson_lower, wilson_upper = compute_wilson_interval(proportions, totals, level)
    has_repeats = totals > cluster_totals[:, None]
    return np.where(has_repeats, lower, wilson_lower), np.where(has_repeats, upper, wilson_upper)
