"""The elimination order and the storage layout of the conditional precision matrix of all random effects.

The terms are split into a *chain*, in which each grouping is nested in the next, and the remaining *dense* terms.
Eliminating one effect of the chain, for all of its groups at once, creates no fill-in outside the stored entries.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skpas._core.covariance_structure import CovarianceStructure
from skpas.exceptions import FormulaError

MAX_EFFECTS_PER_ROW = 16
MAX_DENSE_EFFECTS = 2000
MAX_STORED_ELEMENTS = 50_000_000


class Nesting(NamedTuple):
    """The parent of each group in a coarser grouping, and the first child of each parent. Children are contiguous."""

    parents: np.ndarray
    first_children: np.ndarray


class ChainLevel(NamedTuple):
    """One effect of a chain term, for all of its groups.

    Attributes
    ----------
    effects : slice
        The level's part of the vector of all random effects.
    entries : slice
        Its part of the stored entries, of shape ``(1 + len(nestings) + n_dense, n_groups)``: the diagonal, the entry
        for the parent group at each later level, and the entry for each dense effect.
    nestings : list
        The nesting in each later level, or None if that level has the same groups.
    """

    effects: slice
    entries: slice
    n_groups: int
    nestings: list[Nesting | None]


class SparsityPattern:
    """The index arrays for ``H = I + sum_i w_i * v_i @ v_i.T``, where v_i has one nonzero for each effect of a row.

    Attributes
    ----------
    levels : list of ChainLevel
    n_random, n_dense, n_entries : int
        The size of H, the size of its trailing dense block, and the number of stored entries.
    effect_indices : ndarray of shape (n_effects, n_rows)
        The index in H of each effect of each row.
    entry_indices : ndarray of shape (n_effects, n_effects, n_rows)
        The stored entry of each pair of effects of each row.
    pairs : tuple of two ndarray
        The pairs of effects that contribute to the stored entries.
    pair_entries : ndarray of shape (n_pairs * n_rows,)
        The stored entry of each of those pairs in each row.
    """

    def __init__(self, structure: CovarianceStructure, group_codes: Sequence[np.ndarray]) -> None:
        codes = [_renumber_groups(term_codes) for term_codes in group_codes]
        group_counts, n_rows = [int(term_codes.max()) + 1 for term_codes in codes], len(codes[0])
        term_effects = [range(effects.start, effects.stop) for effects in structure.effect_slices]
        sizes = [count * len(effects) for count, effects in zip(group_counts, term_effects, strict=True)]
        chain = _select_chain(codes, group_counts, sizes)
        dense_terms = [term for term in range(len(codes)) if term not in chain]
        self.n_random, self.n_dense = sum(sizes), sum(sizes[term] for term in dense_terms)
        n_effects, n_chain_effects = structure.n_effects, self.n_random - self.n_dense
        _check_size(n_effects, self.n_dense, max(n_chain_effects * (self.n_dense + n_effects), n_effects**2 * n_rows))
        nestings = _sort_nested_groups(chain, codes)

        order = [(term, effect) for term in chain + dense_terms for effect in term_effects[term]]
        self.effect_indices, start = np.empty((n_effects, n_rows), dtype=np.intp), 0
        for term, effect in order:
            self.effect_indices[effect] = codes[term] + start
            start += group_counts[term]
        dense_indices, n_levels = self.effect_indices - n_chain_effects, sum(term in chain for term, _ in order)
        self.entry_indices = entry_indices = np.empty((n_effects, n_effects, n_rows), dtype=np.intp)
        self.levels: list[ChainLevel] = []
        pairs, first_effect, first_entry = [], 0, 0
        for rank, (term, effect) in enumerate(order[:n_levels]):
            n_groups, n_chain_rows = group_counts[term], n_levels - rank
            for distance, (_, other) in enumerate(order[rank:]):
                block_row = distance if distance < n_chain_rows else n_chain_rows + dense_indices[other]
                indices = codes[term] + (first_entry + block_row * n_groups)
                entry_indices[effect, other] = entry_indices[other, effect] = indices
                pairs.append((effect, other))
            effects = slice(first_effect, first_effect + n_groups)
            entries = slice(first_entry, first_entry + (n_chain_rows + self.n_dense) * n_groups)
            later_nestings = [nestings.get((term, other)) for other, _ in order[rank + 1 : n_levels]]
            self.levels.append(ChainLevel(effects, entries, n_groups, later_nestings))
            first_effect, first_entry = effects.stop, entries.stop
        for _, effect in order[n_levels:]:
            for _, other in order[n_levels:]:
                entry_indices[effect, other] = first_entry + dense_indices[effect] * self.n_dense + dense_indices[other]
                pairs.append((effect, other))
        self.n_entries = first_entry + self.n_dense**2
        self.dense_effects, self.dense_entries = slice(first_effect, None), slice(first_entry, None)
        self.pairs = tuple(np.array(pairs).T)
        self.pair_entries = entry_indices[self.pairs].ravel()


def find_parent_groups(codes: np.ndarray, parent_codes: np.ndarray) -> np.ndarray | None:
    """Return the parent code of each group code, or None if the first grouping is not nested in the second."""
    parents = np.zeros(codes.max() + 1, dtype=np.intp)
    parents[codes] = parent_codes
    return parents if (parents[codes] == parent_codes).all() else None


def _renumber_groups(codes: np.ndarray) -> np.ndarray:
    """Return consecutive codes from 0, in the same order."""
    counts = np.bincount(codes)
    return codes.astype(np.intp, copy=False) if counts.all() else ((counts > 0).cumsum() - 1)[codes]


def _select_chain(codes: list[np.ndarray], group_counts: list[int], sizes: list[int]) -> list[int]:
    """Return the chain of nested terms, finest first, that has the most random effects, by dynamic programming."""
    chains: list[list[int]] = []
    for term in sorted(range(len(codes)), key=lambda term: -group_counts[term]):
        nested_chains = [chain for chain in chains if find_parent_groups(codes[chain[-1]], codes[term]) is not None]
        chains.append([*max(nested_chains, key=lambda chain: sum(sizes[k] for k in chain), default=[]), term])
    return max(chains, key=lambda chain: sum(sizes[k] for k in chain))


def _sort_nested_groups(chain: list[int], codes: list[np.ndarray]) -> dict[tuple[int, int], Nesting]:
    """Renumber the groups in `codes` so that siblings are contiguous. Return each strict nesting, by pair of terms."""
    nestings = {}
    for rank in reversed(range(len(chain) - 1)):
        term = chain[rank]
        parents = find_parent_groups(codes[term], codes[chain[rank + 1]])
        assert parents is not None
        codes[term] = parents.argsort(kind="stable").argsort()[codes[term]]
        for ancestor in chain[rank + 1 :]:
            parents = find_parent_groups(codes[term], codes[ancestor])
            assert parents is not None
            if parents[-1] + 1 < len(parents):
                nestings[term, ancestor] = Nesting(parents, np.searchsorted(parents, np.arange(parents[-1] + 1)))
    return nestings


def _check_size(n_effects: int, n_dense: int, n_elements: int) -> None:
    for count, limit, description in [
        (n_effects, MAX_EFFECTS_PER_ROW, "random effects in each row"),
        (n_dense, MAX_DENSE_EFFECTS, "random effects that are crossed with its largest grouping"),
        (n_elements, MAX_STORED_ELEMENTS, "entries in the matrices of its random effects"),
    ]:
        if count > limit:
            message = f"The model would have {count:,} {description}, and the limit is {limit:,}."
            hint = "Use fewer random terms or slopes."
            raise FormulaError(message, "too_many_random_effects", hint, count=count, limit=limit)
