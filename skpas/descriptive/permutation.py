"""The null distributions of rank sums, conditional on the ties, by enumeration or by sampling.

Ranks are doubled and centered, so they are integers and their sums have mean zero. Enumeration operates on counts of
tied values and merges the arrangements that have equal sums, so heavily tied data need few states.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from skpas.descriptive.tabulation import merge_equal_rows

Distribution = tuple[np.ndarray, np.ndarray]
"""A row of sums for each state, and the states' probabilities."""

_MIN_OPERATIONS_PER_STEP = 2_000  # Accounts for the overhead of a step, so that many small steps also reach the limit.


class EnumerationLimitError(Exception):
    """Enumeration would exceed its operation limit."""


@dataclass
class OperationCounter:
    """The number of array elements that an enumeration may still process. Unlike a timeout, it is deterministic."""

    remaining: int

    def consume_operations(self, count: int) -> None:
        self.remaining -= max(int(count), _MIN_OPERATIONS_PER_STEP)
        if self.remaining < 0:
            raise EnumerationLimitError


class NullDistribution(Protocol):
    """The distribution of a vector of rank sums under a null hypothesis."""

    def enumerate_sums(self, counter: OperationCounter) -> Distribution: ...

    def sample_sums(self, rng: np.random.Generator, size: int) -> np.ndarray: ...


def compute_centered_ranks(tie_counts: np.ndarray) -> np.ndarray:
    """Return 2 × midrank − (n + 1) for each level, from the number of values at each level along the last axis."""
    return (2 * tie_counts.cumsum(axis=-1) - tie_counts - tie_counts.sum(axis=-1, keepdims=True)).astype(float)


@dataclass(frozen=True)
class TableNull:
    """Each row's sum of the columns' ranks, over all contingency tables with the given margins.

    With `ranked_rows` there is one sum, Σᵢⱼ nᵢⱼ · rankᵢ · rankⱼ, which is invariant to transposition.
    """

    row_totals: np.ndarray
    column_totals: np.ndarray
    ranked_rows: bool

    @cached_property
    def weights(self) -> np.ndarray:
        """The matrix that maps the rows' rank sums to the statistic's sums."""
        return compute_centered_ranks(self.row_totals)[:, None] if self.ranked_rows else np.eye(len(self.row_totals))

    def enumerate_sums(self, counter: OperationCounter) -> Distribution:
        """Fill the table cell by cell. Conditional on the preceding cells, each is hypergeometric."""
        if self.ranked_rows and np.log1p(self.row_totals).sum() > np.log1p(self.column_totals).sum():
            return TableNull(self.column_totals, self.row_totals, True).enumerate_sums(counter)
        n_rows, ranks = len(self.row_totals), compute_centered_ranks(self.column_totals)
        # A state holds each row's remaining count, the partial sums, and the current column's remaining count.
        states = np.concatenate([self.row_totals, np.zeros(self.weights.shape[1] + 1)])[None]
        probabilities = np.ones(1)
        *free_columns, last_column = np.argsort(self.column_totals, kind="stable")
        for j in free_columns:
            states[:, -1] = self.column_totals[j]
            for i in range(n_rows):
                n_good, n_bad, n_draws = states[:, i], states[:, i + 1 : n_rows].sum(axis=1), states[:, -1]
                min_counts = np.maximum(n_draws - n_bad, 0)
                support_sizes = (np.minimum(n_good, n_draws) - min_counts + 1).astype(np.intp)
                counter.consume_operations(support_sizes.sum() * states.shape[1])
                parent = np.repeat(np.arange(len(states)), support_sizes)
                counts = np.arange(len(parent)) - (support_sizes.cumsum() - support_sizes - min_counts)[parent]
                log_pmf = _compute_log_binomial(n_good[parent], counts)
                log_pmf += _compute_log_binomial(n_bad[parent], n_draws[parent] - counts)
                log_pmf -= _compute_log_binomial(n_good + n_bad, n_draws)[parent]
                states, probabilities = states[parent], probabilities[parent] * np.exp(log_pmf)
                states[:, [i, -1]] -= counts[:, None]
                states[:, n_rows:-1] += counts[:, None] * (ranks[j] * self.weights[i])
            states, probabilities = merge_equal_rows(states, probabilities)
        return states[:, n_rows:-1] + ranks[last_column] * (states[:, :n_rows] @ self.weights), probabilities

    def sample_sums(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Sample whole tables or, if they have many cells, only the rows of the values outside the modal column."""
        row_totals, column_totals = self.row_totals, self.column_totals
        if self.ranked_rows and row_totals.max() > column_totals.max():
            return TableNull(column_totals, row_totals, True).sample_sums(rng, size)
        ranks, modal_column = compute_centered_ranks(column_totals), column_totals.argmax()
        sums = np.tile(ranks[modal_column] * (row_totals @ self.weights), (size, 1))
        totals, rank_offsets = (
            np.delete(column_totals, modal_column),
            np.delete(ranks - ranks[modal_column], modal_column),
        )
        if len(row_totals) * len(totals) > 150 + totals.sum() / 4:
            values, row_codes = np.repeat(rank_offsets, totals), np.repeat(np.arange(len(row_totals)), row_totals)
            for draw in sums:
                rows = row_codes[rng.choice(len(row_codes), len(values), replace=False)]
                draw += values @ self.weights[rows] if self.ranked_rows else np.bincount(rows, values, len(draw))
            return sums
        remaining_counts = np.tile(row_totals[:, None], size)
        row_sums = np.zeros(remaining_counts.shape)
        for total, rank_offset in zip(totals, rank_offsets, strict=True):
            n_draws, n_bad = np.full(size, total), remaining_counts.sum(axis=0)
            for n_good, row_sum in zip(remaining_counts, row_sums, strict=True):
                n_bad -= n_good
                counts = rng.hypergeometric(n_good, n_bad, n_draws)
                n_good -= counts
                n_draws -= counts
                row_sum += rank_offset * counts
        return sums + row_sums.T @ self.weights


@dataclass(frozen=True)
class BlockNull:
    """The column sums of `ranks`, ``(participants, conditions)``, when each row is permuted independently."""

    ranks: np.ndarray

    def enumerate_sums(self, counter: OperationCounter) -> Distribution:
        """Convolve one row at a time. The columns are exchangeable, so each state's sums are sorted."""
        n_columns = self.ranks.shape[1]
        states, probabilities = np.zeros((1, n_columns)), np.ones(1)
        for pattern, count in zip(*np.unique(np.sort(self.ranks, axis=1), axis=0, return_counts=True), strict=True):
            permutations = enumerate_permutations(pattern, counter)
            for _ in range(count):
                counter.consume_operations(states.size * len(permutations))
                states = np.sort((states[:, None] + permutations).reshape(-1, n_columns), axis=1)
                probabilities = np.repeat(probabilities / len(permutations), len(permutations))
                states, probabilities = merge_equal_rows(states, probabilities)
        return states, probabilities

    def sample_sums(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Permute the rows' values in lexicographic row order, so that the result is invariant to the input's order."""
        sums, patterns = np.zeros((size, self.ranks.shape[1])), np.sort(self.ranks, axis=1)
        for pattern in patterns[np.lexsort(patterns.T)]:
            sums += rng.permuted(np.broadcast_to(pattern, sums.shape), axis=1)
        return sums


def enumerate_permutations(values: np.ndarray, counter: OperationCounter) -> np.ndarray:
    """Return the unique permutations of `values`, by extending each prefix with every value that it has not used up."""
    levels, counts = np.unique(values, return_counts=True)
    prefixes, remaining_counts = np.zeros((1, len(values)), dtype=np.intp), counts[None]
    for index in range(len(values)):
        parents, level_indices = remaining_counts.nonzero()
        counter.consume_operations(len(parents) * len(values))
        prefixes, remaining_counts = prefixes.take(parents, axis=0), remaining_counts.take(parents, axis=0)
        prefixes[:, index] = level_indices
        remaining_counts[np.arange(len(parents)), level_indices] -= 1
    return levels[prefixes]


def _compute_log_binomial(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
