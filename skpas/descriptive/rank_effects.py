"""The effect size of each rank test, and the influence of each swallow or participant on it."""

from math import sqrt
from typing import Any

import numpy as np

from skpas.descriptive.effect_intervals import (
    Effect,
    Uncertainty,
    build_biserial_effect,
    build_correlation_effect,
    build_variance_share_effect,
    compute_rank_influence,
)
from skpas.descriptive.permutation import compute_centered_ranks
from skpas.descriptive.rank_samples import ClusteredRanks, RankSamples


def estimate_rank_biserial(samples: RankSamples, level: float) -> Effect:
    """Return r = P(second is worse) − P(first is worse). A swallow's influence is its placement in the other group."""
    counts, n = samples.values, samples.size
    sizes, tie_counts = counts.sum(axis=1, keepdims=True), counts.sum(axis=0)
    placements = compute_centered_ranks(counts)[::-1] / sizes[::-1] * [[-1], [1]]
    pair_count, ranks = float(sizes[0, 0]) * sizes[1, 0], compute_centered_ranks(tie_counts)
    estimate = counts[1] @ ranks / pair_count
    variance, df, unit_count = _compute_grouped_variance(samples, (placements - estimate) / sizes)
    if samples.clustered is None:
        null_variance = tie_counts @ ranks**2 / (pair_count * n * (n - 1))
    else:
        null_variance = _compute_score_variances(samples.clustered)[1] / pair_count**2
    return build_biserial_effect(estimate, Uncertainty(variance, null_variance, df), unit_count, level)


def estimate_epsilon_squared(samples: RankSamples, level: float) -> Effect:
    """Return ε², whose square root is the correlation of the ranks with their group means."""
    counts, n = samples.values, samples.size
    sizes, tie_counts = counts.sum(axis=1), counts.sum(axis=0)
    ranks = compute_centered_ranks(tie_counts)
    total_squares, means = tie_counts @ ranks**2, counts @ ranks / sizes
    estimate = min(sizes @ means**2 / total_squares, 1.0)
    root, y_norm = sqrt(estimate), sqrt(total_squares)
    x, y = means / (root * y_norm or 1), ranks / y_norm
    influence = np.outer(x, y) - root / 2 * np.add.outer(x**2, y**2)
    influence += compute_rank_influence(x @ counts - root * y * tie_counts) / y_norm
    variance, df, _ = _compute_grouped_variance(samples, influence)
    null_variance = 1 / (n - 1)
    if samples.clustered is not None:
        null_variance = (_compute_score_variances(samples.clustered) / sizes).sum() / total_squares / (len(sizes) - 1)
    return build_variance_share_effect("ε²", estimate, Uncertainty(variance, null_variance, df), len(sizes) - 1, level)


def estimate_spearman_rho(samples: RankSamples, tie_counts: list[np.ndarray], level: float) -> tuple[Effect, float]:
    """Return ρ and the ranks' cross product.

    A swallow's influence is that on Pearson's correlation, plus that through the others' ranks.
    """
    ranks = list(map(compute_centered_ranks, tie_counts))
    squares = [(counts * level_ranks**2).sum() for counts, level_ranks in zip(tie_counts, ranks, strict=True)]
    y, x = (level_ranks[codes] for level_ranks, codes in zip(ranks, samples.values, strict=True))
    norm_product, products = sqrt(squares[0] * squares[1]), x * y
    cross_product = float(products.sum())
    estimate = max(-1.0, min(cross_product / norm_product, 1.0))
    influence = products / norm_product
    for codes, counts, level_ranks, square, other in zip(
        samples.values, tie_counts, ranks, squares, (x, y), strict=True
    ):
        slopes = estimate / square * level_ranks
        level_influence = compute_rank_influence(np.bincount(codes, other) / norm_product - counts * slopes)
        influence += (level_influence - slopes * level_ranks / 2)[codes]
    null_variance = 1 / (samples.size - 1)
    if samples.clustered is not None:
        influence = np.bincount(samples.clustered.participant_codes, influence)
        null_variance = _compute_score_variances(samples.clustered)[0] / norm_product**2
    uncertainty = Uncertainty(_compute_variance_of_sum(influence), null_variance, len(influence) - 2)
    return build_correlation_effect(estimate, uncertainty, level), cross_product


def estimate_matched_biserial(differences: np.ndarray, ranks: np.ndarray, level: float) -> Effect:
    """Return the matched-pairs r, the mean of sign(dᵢ + dⱼ) over i ≤ j, from nonzero differences and their ranks."""
    n, offset = len(differences), np.abs(differences).max()
    counts = np.bincount(offset + differences, minlength=2 * offset + 1)
    variance = _compute_variance_of_sum(2 * compute_centered_ranks(counts[::-1]).repeat(counts) / n**2)
    uncertainty = Uncertainty(variance, (ranks**2).sum() / ranks.sum() ** 2, np.inf)
    return build_biserial_effect(np.sign(differences) @ ranks / ranks.sum(), uncertainty, n, level)


def estimate_kendall_w(ranks: np.ndarray, level: float) -> Effect:
    """Return W = ‖Σ v‖² / (n Σ ‖v‖²), from the centered ranks v of each participant, ``(participants, conditions)``."""
    n, df = len(ranks), ranks.shape[1] - 1
    rank_sums, squares = ranks.sum(axis=0), (ranks**2).sum(axis=1)
    sum_square = rank_sums @ rank_sums
    estimate = sum_square / (n * squares.sum())
    influence = sqrt(estimate) * (ranks @ rank_sums / (sum_square or 1) - squares / (2 * squares.sum()))
    uncertainty = Uncertainty(_compute_variance_of_sum(influence), 1 / (n * df), n - 1)
    return build_variance_share_effect("Kendall's W", estimate, uncertainty, df, level)


def _compute_variance_of_sum(values: np.ndarray) -> Any:
    """Return n times the sample variance of each column."""
    return ((values - values.sum(axis=0) / len(values)) ** 2).sum(axis=0) * len(values) / max(len(values) - 1, 1)


def _compute_score_variances(data: ClusteredRanks) -> np.ndarray:
    return _compute_variance_of_sum(data.compute_scores())


def _compute_grouped_variance(samples: RankSamples, influence: np.ndarray) -> tuple[float, float, int]:
    """Return the variance, its degrees of freedom and the smallest group's number of independent units.

    `influence`, ``(groups, categories)``, is that of one swallow in each cell. With m units in the smallest group and G
    in all, the variance has the factor m / (m − 1), and min(G − 1, groups × (m − 1)) degrees of freedom.
    """
    counts = samples.values
    influence = influence - (counts * influence).sum() / samples.size
    if samples.clustered is None:
        sum_of_squares, unit_count, min_count = (counts * influence**2).sum(), samples.size, counts.sum(axis=1).min()
    else:
        participant_codes, group_codes = samples.clustered.participant_codes, samples.clustered.predictor
        sums = np.bincount(participant_codes, influence[group_codes, samples.clustered.score_codes])
        sum_of_squares, unit_count, is_present = (sums**2).sum(), len(sums), np.zeros((len(counts), len(sums)), bool)
        is_present[group_codes, participant_codes] = True
        min_count = is_present.sum(axis=1).min()
    df = min(unit_count - 1, len(counts) * (min_count - 1))
    return sum_of_squares * min_count / max(min_count - 1, 1), df, min_count
