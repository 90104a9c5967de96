"""The p-value of a rank test whose participants have several swallows. The participant is the independent unit.

Swallows are ranked together, as without repeats. With centered ranks r and a centered predictor x (group indicators,
or the other column's ranks), participant g has the score U_g = Σᵢ rᵢ xᵢ over their swallows.
"""

from dataclasses import dataclass
from functools import partial
from math import exp, log

import numpy as np
from scipy.special import chdtrc, gammaln

from skpas.descriptive.permutation import Distribution, OperationCounter, enumerate_permutations
from skpas.descriptive.rank_results import PValue, RankTestOptions
from skpas.descriptive.rank_samples import ClusteredRanks

_MIN_EFFECTIVE_PARTICIPANTS = 30
_MAX_RESAMPLED_PARTICIPANTS = 2_000
_MAX_LOG_OPERATIONS = 40
_BATCH_ELEMENTS = 2**18


@dataclass(frozen=True)
class ParticipantPermutationNull:
    """The rank statistic when whole participants, with their rank sums and swallow counts, exchange `labels`.

    The squares of a row of sums add up to the ranks' sum of squares that the labels explain.
    """

    rank_sums: np.ndarray
    sizes: np.ndarray
    labels: np.ndarray
    is_ranked: bool

    def compute_sums(self, labels: np.ndarray) -> np.ndarray:
        """Return the standardized sums for each row of `labels`, ``(arrangements, participants)``."""
        if self.is_ranked:
            sums_of_squares = labels**2 @ self.sizes - (labels @ self.sizes) ** 2 / self.sizes.sum()
            return (labels @ self.rank_sums / np.sqrt(sums_of_squares))[:, None]
        cell_codes = (labels + (self.labels.max() + 1) * np.arange(len(labels))[:, None]).ravel()
        sums, sizes = (np.bincount(cell_codes, np.tile(values, len(labels))) for values in (self.rank_sums, self.sizes))
        return (sums / np.sqrt(sizes)).reshape(len(labels), -1)

    def enumerate_sums(self, counter: OperationCounter) -> Distribution:
        log_count = gammaln(len(self.labels) + 1) - gammaln(np.unique(self.labels, return_counts=True)[1] + 1).sum()
        counter.consume_operations(int(exp(min(log_count, _MAX_LOG_OPERATIONS))) * len(self.labels) ** 2)
        labels = enumerate_permutations(self.labels, counter)
        return self.compute_sums(labels), np.ones(len(labels))

    def sample_sums(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.compute_sums(rng.permuted(np.broadcast_to(self.labels, (size, len(self.labels))), axis=1))


@dataclass(frozen=True)
class SignFlipNull:
    """The column sums of `scores`, ``(participants, df)``, when each row takes either sign with probability ½."""

    scores: np.ndarray

    def enumerate_sums(self, counter: OperationCounter) -> Distribution:
        log_count = min(len(self.scores) * log(2), _MAX_LOG_OPERATIONS)
        counter.consume_operations(int(exp(log_count)) * 8 * self.scores.shape[1])
        sums = np.zeros((1, self.scores.shape[1]))
        for score in self.scores:
            sums = np.concatenate([sums + score, sums - score])
        return sums, np.ones(len(sums))

    def sample_sums(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return 2 * (rng.integers(2, size=(size, len(self.scores)), dtype=bool) @ self.scores) - self.scores.sum(axis=0)


def compute_clustered_p_value(data: ClusteredRanks, options: RankTestOptions) -> PValue:
    """Test whether the ranks are uncorrelated with the predictor.

    The asymptotic method is the generalized score test, Q = (Σ U_g)' (Σ U_g U_g')⁻ (Σ U_g) against χ². Otherwise whole
    participants are permuted if the predictor is constant within each, and else the signs of the U_g are flipped.
    """
    scores, participant_codes = data.compute_scores(), data.participant_codes
    squared_scores = scores**2
    whitened_scores = _whiten_scores(scores)
    observed, df = whitened_scores.sum(axis=0), max(whitened_scores.shape[1], 1)
    statistic = observed @ observed
    asymptotic = chdtrc(df, statistic), f"the cluster-robust score test of the ranks, χ²({df}) = {statistic:.2f}"
    is_small = len(scores) <= _MAX_RESAMPLED_PARTICIPANTS and bool(
        (squared_scores.sum(axis=0) ** 2 <= _MIN_EFFECTIVE_PARTICIPANTS * (squared_scores**2).sum(axis=0)).any()
    )
    # NumPy draws signs 32 at a time, so with a multiple of 32 the random stream is independent of the batch size.
    batch_size = 32 * max(_BATCH_ELEMENTS // (32 * len(scores)), 1)
    compute_p_value = partial(options.compute_p_value, is_small=is_small, asymptotic=asymptotic, batch_size=batch_size)
    labels = np.empty(len(scores), dtype=data.predictor.dtype)
    labels[participant_codes] = data.predictor
    if not np.array_equal(labels[participant_codes], data.predictor):
        return compute_p_value(SignFlipNull(_sort_scores(whitened_scores)), observed, unit="sign flips of participants")
    rank_sums, sizes = np.bincount(participant_codes, data.ranks), np.bincount(participant_codes)
    observed = ParticipantPermutationNull(rank_sums, sizes, labels, data.is_ranked).compute_sums(labels[None])
    # A canonical order makes the sampled p-value invariant to the order of rows and of levels.
    order, group_sizes = np.lexsort([sizes, rank_sums]), np.sort(np.unique(labels, return_counts=True)[1])
    labels = np.sort(labels) if data.is_ranked else np.repeat(np.arange(len(group_sizes)), group_sizes)
    null = ParticipantPermutationNull(rank_sums[order], sizes[order], labels, data.is_ranked)
    return compute_p_value(null, observed, unit="permutations of whole participants")


def _whiten_scores(scores: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the columns of U, whose squared column sums add up to Q."""
    eigenvalues, eigenvectors = np.linalg.eigh(scores.T @ scores)
    is_positive = eigenvalues > 1e-12 * eigenvalues[-1]
    return scores @ (eigenvectors[:, is_positive] / np.sqrt(eigenvalues[is_positive]))


def _sort_scores(scores: np.ndarray) -> np.ndarray:
    """Return the nonzero rows, in an order and with signs that are invariant to the order of rows and of levels."""
    norms, projections = (scores**2).sum(axis=1).round(12), (scores @ scores.sum(axis=0)).round(12)
    order = np.lexsort([np.abs(projections), norms])
    return (scores * np.where(projections < 0, -1, 1)[:, None])[order[norms[order] > 0]]
