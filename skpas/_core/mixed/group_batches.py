"""Observations as baseline logits, arranged by group in padded arrays so that sums within groups are vectorized."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skpas._core.families import Family, MultinomialLogitFamily
from skpas._core.likelihood import ModelArrays
from skpas._core.parameters import MAX_BATCH_ELEMENTS, ParameterLayout

_MIN_FILL_FRACTION = 0.6  # Limits the padding of each group in a large batch.


@dataclass(frozen=True)
class GroupBatch:
    """Groups of similar size, padded to `group_size` with observations of weight 0.

    An observation has `n_odds` log odds against a reference category. A cumulative logit's probability is
    ``F(a) * F(-b) * (1 - exp(-gap))`` with ``gap = a - b``, so it becomes a binary success at a, a binary failure at b
    and a factor that does not depend on the random intercept.

    Attributes
    ----------
    group_indices : ndarray of shape (n_groups,)
    design : ndarray of shape (n_groups, n_odds * group_size, n_fixed)
    offset : ndarray of shape (n_groups, n_odds, group_size), or 0
        The log odds are ``design @ params[fixed]``, reshaped, plus `offset`.
    response : ndarray of shape (n_groups, n_odds, group_size)
        The indicator of each nonreference category.
    weights : ndarray of shape (n_groups, group_size)
    gap_design : ndarray of shape (n_groups, group_size, n_fixed), optional
    gap_weights : ndarray of shape (n_groups, group_size), optional
        The design and the weight of each gap, for cumulative logits. The weight is 0 where there is no gap.
    """

    group_indices: np.ndarray
    design: np.ndarray
    offset: np.ndarray | float
    response: np.ndarray
    weights: np.ndarray
    gap_design: np.ndarray | None = None
    gap_weights: np.ndarray | None = None

    @cached_property
    def sufficient_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each group's sums of the weighted response, of its products with `design`, and of the weights."""
        weighted_response = self.response * self.weights[:, None]
        design_totals = (weighted_response.reshape(len(self.design), 1, -1) @ self.design)[:, 0]
        return weighted_response.sum(axis=2), design_totals, self.weights.sum(axis=1, keepdims=True)

    def compute_log_odds(self, fixed_params: np.ndarray) -> np.ndarray:
        """Return the log odds, ``(n_groups, n_odds, group_size)``, at a random intercept of 0."""
        return self.design.reshape(-1, len(fixed_params)).dot(fixed_params).reshape(self.response.shape) + self.offset


def compute_log_odds_loading(family: Family) -> np.ndarray:
    """Return `Family.loading` for the log odds of a `GroupBatch`, of shape ``(n_odds, n_dimensions)``."""
    if isinstance(family, MultinomialLogitFamily):
        return family.coding[family.nonreference_categories].dot(family.loading)
    return np.ones((1, 1))


def iterate_group_batches(
    family: Family, layout: ParameterLayout, arrays: ModelArrays, n_points: int
) -> Iterator[GroupBatch]:
    """Yield the nonempty groups by decreasing size, in batches that fit in the CPU cache with `n_points` nodes."""
    (group_codes,), n_rows = arrays.group_codes, len(arrays)
    if isinstance(family, MultinomialLogitFamily):
        for groups, rows, is_observed in split_groups(group_codes, family.n_logits, layout.n_fixed, n_points):
            yield _build_multinomial_batch(family, layout, arrays, groups, rows, is_observed)
        return
    # An index below n_rows is that row's success, and an index from n_rows is a row's failure.
    indices = np.concatenate([arrays.y > 0, arrays.y < family.n_logits]).nonzero()[0]
    for groups, positions, is_observed in split_groups(group_codes[indices % n_rows], 1, layout.n_fixed, n_points):
        is_failure, rows = np.divmod(indices[positions], n_rows)
        y, weights, is_success = arrays.y[rows], arrays.weights[rows] * is_observed, 1 - is_failure
        jacobian = layout.compute_predictor_jacobian(arrays.design[:, rows.ravel()]).reshape(-1, layout.n_fixed)
        flat_indices = np.arange(rows.size).reshape(rows.shape)
        design = jacobian.take((y - is_success) * rows.size + flat_indices, axis=0)
        gap_design = design - jacobian.take(np.minimum(y, family.n_logits - 1) * rows.size + flat_indices, axis=0)
        offset = 0.0 if arrays.offset is None else arrays.offset[rows][:, None]
        gap_weights = weights * (is_success & (y < family.n_logits))
        yield GroupBatch(groups, design, offset, is_success[:, None].astype(float), weights, gap_design, gap_weights)


def _build_multinomial_batch(
    family: MultinomialLogitFamily,
    layout: ParameterLayout,
    arrays: ModelArrays,
    groups: np.ndarray,
    rows: np.ndarray,
    is_observed: np.ndarray,
) -> GroupBatch:
    design = layout.compute_predictor_jacobian(arrays.design[:, rows.ravel()])
    coding = family.coding[family.nonreference_categories]
    if family.adjacent:
        design = coding.dot(design.reshape(family.n_logits, -1))
    design = design.reshape(family.n_logits, len(groups), -1).swapaxes(0, 1).reshape(len(groups), -1, layout.n_fixed)
    offset = 0.0 if arrays.offset is None else arrays.offset[rows][:, None] * coding.sum(axis=1, keepdims=True)
    response = (arrays.y[rows][:, None] == family.nonreference_categories[:, None]).astype(float)
    return GroupBatch(groups, design, offset, response, arrays.weights[rows] * is_observed)


def split_groups(
    group_codes: np.ndarray, n_odds: int, n_fixed: int, n_points: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each batch's groups, their rows, ``(n_groups, group_size)``, and a mask that is False for the padding."""
    sizes, rows_by_group = np.bincount(group_codes), group_codes.argsort(kind="stable")
    group_starts = sizes.cumsum() - sizes
    remaining_groups = (-sizes).argsort(kind="stable")[: np.count_nonzero(sizes)]
    # With few nodes, a batch's temporary arrays must be small enough for the allocator to reuse their memory.
    max_elements = MAX_BATCH_ELEMENTS // 4 if n_odds == 1 < n_points else MAX_BATCH_ELEMENTS
    while len(remaining_groups):
        group_size = sizes[remaining_groups[0]]
        n_elements = group_size * n_odds * max(n_points, n_fixed)
        max_group_count = max(1, max_elements // (n_elements + n_fixed * max(n_fixed, n_points)))
        groups = remaining_groups[:max_group_count]
        if len(groups) * n_elements > max_elements // 2:
            groups = groups[sizes[groups] > _MIN_FILL_FRACTION * group_size]
        remaining_groups = remaining_groups[len(groups) :]
        is_observed = np.arange(group_size) < sizes[groups, None]
        yield groups, rows_by_group[group_starts[groups, None] + np.arange(group_size) * is_observed], is_observed
