"""Factorization, solves and selected inversion of the conditional precision matrix of all random effects."""

import numpy as np

from skpas._core.linalg import compute_cholesky, invert_from_cholesky
from skpas._core.mixed.sparsity_pattern import Nesting, SparsityPattern


class SparseCholesky:
    """The factorization ``I + A = M @ diag(pivots) @ M.T``, with M unit lower triangular, for a `SparsityPattern`.

    Each chain level is eliminated for all of its groups in one array operation. The Schur complement that remains is
    dense. `entries` holds the stored entries of A, and is overwritten. If they are not finite, nor are the results.
    """

    def __init__(self, pattern: SparsityPattern, entries: np.ndarray) -> None:
        self.pattern, n_dense = pattern, pattern.n_dense
        self.blocks = blocks = [entries[level.entries].reshape(-1, level.n_groups) for level in pattern.levels]
        schur_complement = entries[pattern.dense_entries].reshape(n_dense, n_dense)
        for rank, level in enumerate(pattern.levels):
            block = blocks[rank]
            block[0] += 1
            if len(block) == 1:
                break
            multipliers = block[1:] / block[0]
            for index, nesting in enumerate(level.nestings):
                blocks[rank + 1 + index] -= _sum_children(multipliers[index] * block[1 + index :], nesting)
            if n_dense:
                schur_complement -= multipliers[-n_dense:].dot(block[-n_dense:].T)
            block[1:] = multipliers
        self.dense_factor = self.dense_inverse = schur_complement
        if n_dense:
            entries[pattern.dense_entries][:: n_dense + 1] += 1
            factor = compute_cholesky(schur_complement)
            self.dense_factor = np.full_like(schur_complement, np.nan) if factor is None else factor
            self.dense_inverse = invert_from_cholesky(self.dense_factor)

    def get_pivots(self) -> np.ndarray:
        """Return the pivots, ``(n_random,)``, whose product is the determinant."""
        return np.concatenate([*(block[0] for block in self.blocks), self.dense_factor.diagonal() ** 2])

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Return ``(I + A)⁻¹ b`` for each b along the last axis of `vectors`, which is overwritten."""
        levels, n_dense = self.pattern.levels, self.pattern.n_dense
        parts, dense_part = [vectors[..., level.effects] for level in levels], vectors[..., self.pattern.dense_effects]
        for rank, block in enumerate(self.blocks):
            for distance, nesting in enumerate(levels[rank].nestings, 1):
                parts[rank + distance] -= _sum_children(block[distance] * parts[rank], nesting)
            if n_dense:
                dense_part -= parts[rank].dot(block[-n_dense:].T)
            parts[rank] /= block[0]
        if n_dense:
            dense_part[:] = dense_part.dot(self.dense_inverse)
        for rank in reversed(range(len(levels))):
            block = self.blocks[rank]
            for distance, nesting in enumerate(levels[rank].nestings, 1):
                parts[rank] -= block[distance] * _take_parents(parts[rank + distance], nesting)
            if n_dense:
                parts[rank] -= dense_part.dot(block[-n_dense:])
        return vectors

    def compute_selected_inverse(self) -> np.ndarray:
        """Return the stored entries of ``C = (I + A)⁻¹``, by Takahashi's recurrence from the last level to the first::

        C[later, k] = -C[later, later] @ M[later, k]
        C[k, k] = 1 / pivots[k] - M[later, k] @ C[later, k]
        """
        pattern, n_dense, entries = self.pattern, self.pattern.n_dense, np.zeros(self.pattern.n_entries)
        inverses = [entries[level.entries].reshape(-1, level.n_groups) for level in pattern.levels]
        entries[pattern.dense_entries] = self.dense_inverse.ravel()
        for rank in reversed(range(len(inverses))):
            block, inverse = self.blocks[rank], inverses[rank]
            if n_dense:
                inverse[-n_dense:] = (-self.dense_inverse).dot(block[-n_dense:])
            for distance, nesting in enumerate(pattern.levels[rank].nestings, 1):
                parent_inverse = _take_parents(inverses[rank + distance], nesting)
                inverse[distance:] -= parent_inverse * block[distance]
                if len(parent_inverse) > 1:
                    inverse[distance] -= np.einsum("jg,jg->g", parent_inverse[1:], block[distance + 1 :])
            inverse[0] = 1 / block[0]
            if len(block) > 1:
                inverse[0] -= np.einsum("jg,jg->g", block[1:], inverse[1:])
        return entries


def _sum_children(values: np.ndarray, nesting: Nesting | None) -> np.ndarray:
    return values if nesting is None else np.add.reduceat(values, nesting.first_children, axis=-1)


def _take_parents(values: np.ndarray, nesting: Nesting | None) -> np.ndarray:
    return values if nesting is None else values.take(nesting.parents, axis=-1)
