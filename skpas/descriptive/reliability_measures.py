"""Reliability coefficients as functions of statistics that add up over items, so that resamples need no new pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from skpas._data.encoding import EncodedColumn
from skpas.descriptive.rating_bootstrap import UnitStatistics
from skpas.descriptive.tabulation import combine_codes, count_code_pairs, merge_equal_rows

MEASURES = ["agreement", "Fleiss kappa", "Krippendorff alpha", "Gwet AC2", "ICC(2,1)"]


@dataclass(frozen=True)
class RatingLayout:
    """The numbers of categories (K) and raters (R), which determine the columns of statistics.

    For an item with r ratings y, of which cₖ are in category k, the columns are: 1; r ≥ 2; r²; Σ y²; (Σ y)² / r; the
    shares of its pairs of ratings that are equal, and their mean ordinal weight; c / r (K columns); r times the share
    of pairs in each cell on or above the diagonal, K (K + 1) / 2; and each rater's count and sum of y (R each).
    """

    category_count: int
    rater_count: int

    @cached_property
    def cell_indices(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(self.category_count)

    @cached_property
    def ordinal_weights(self) -> np.ndarray:
        """Gwet's weight of each cell: 1 − d (d + 1) / (K (K − 1)), for categories d steps apart."""
        steps = self.cell_indices[1] - self.cell_indices[0]
        return 1 - steps * (steps + 1) / (self.category_count * (self.category_count - 1))

    def build_unit_statistics(
        self, item_codes: np.ndarray, rater_codes: np.ndarray, scores: np.ndarray, item_units: np.ndarray
    ) -> UnitStatistics:
        """Sum the ratings' statistics within the units. `item_units` has the unit code of each item."""
        item_count, unit_count = len(item_units), item_units.max() + 1
        counts = count_code_pairs(scores, item_codes, (self.category_count, item_count))
        # Items that have equal counts have equal statistics, which are computed once.
        columns = [EncodedColumn("", column, list(range(self.rater_count + 1))) for column in counts]
        count_codes, key_items = combine_codes(columns, np.arange(item_count))
        unit_counts = csr_array((np.ones(item_count), (item_units, count_codes)))
        unit_sums = unit_counts @ self._describe_items(counts[:, key_items].T)
        rater_cells, cell_count = item_units[item_codes] * self.rater_count + rater_codes, unit_count * self.rater_count
        rater_sums = [np.bincount(rater_cells, y, cell_count).reshape(unit_count, -1) for y in (None, scores)]
        values, pattern_counts = merge_equal_rows(np.hstack([unit_sums.round(10), *rater_sums]))
        discordant_item, concordant_item = self._describe_uniform_items(len(scores) / item_count)
        return UnitStatistics(values, pattern_counts, discordant_item, concordant_item)

    def compute_measures(self, sums: np.ndarray) -> np.ndarray:
        """Return `MEASURES` for each row of summed statistics.

        Fleiss's kappa and AC2 are (pₐ − pₑ) / (1 − pₑ), with the category shares π averaged over items: pₑ is Σ π² for
        kappa, and Σ π (1 − π) · Σ weights / (K (K − 1)) for AC2.
        """
        item_count, paired_count, *anova_sums, equal_pairs, weighted_pairs = sums[:, :7].T
        section_ends = np.cumsum([self.category_count, len(self.ordinal_weights), self.rater_count])
        proportions, coincidences, rater_counts, rater_sums = np.split(sums[:, 7:], section_ends, axis=1)
        agreement, chance = equal_pairs / paired_count, ((proportions / item_count[:, None]) ** 2).sum(axis=1)
        weight_sum = 2 * self.ordinal_weights.sum() - self.category_count
        gwet_chance = (1 - chance) * weight_sum / (self.category_count * (self.category_count - 1))
        measures = [
            agreement,
            (agreement - chance) / (1 - chance),
            self._compute_ordinal_alpha(coincidences),
            (weighted_pairs / paired_count - gwet_chance) / (1 - gwet_chance),
            _compute_icc(item_count, anova_sums, rater_counts, rater_sums),
        ]
        return np.column_stack(measures)

    def _describe_items(self, counts: np.ndarray) -> np.ndarray:
        """Return the statistics that do not involve raters, from category counts, ``(items, categories)``."""
        (rows, columns), scores, sizes = self.cell_indices, np.arange(self.category_count), counts.sum(axis=1)
        is_diagonal, size_column = rows == columns, sizes[:, None]
        pairs = counts[:, rows] * (counts[:, columns] - is_diagonal) * (2 - is_diagonal)
        pairs = pairs / np.maximum(size_column * (size_column - 1), 1)
        totals = [np.ones(len(sizes)), sizes >= 2, sizes**2, counts @ scores**2, (counts @ scores) ** 2 / sizes]
        agreements = [pairs @ is_diagonal, pairs @ self.ordinal_weights]
        return np.column_stack([*totals, *agreements, counts / size_column, size_column * pairs])

    def _describe_uniform_items(self, size: float) -> np.ndarray:
        """Return the expected statistics of an item with `size` uniform ratings: different, and then identical."""
        count, (rows, columns), size = self.category_count, self.cell_indices, max(size, 2)
        mean, variance, is_diagonal = (count - 1) / 2, (count**2 - 1) / 12, rows == columns
        rater_sums = np.repeat([size, size * mean], self.rater_count) / self.rater_count
        items = []
        discordant = 2 * ~is_diagonal / (count * (count - 1)), variance / size * max(count - size, 0) / (count - 1)
        for pairs, mean_variance in (discordant, (is_diagonal / count, variance)):
            totals = [1, 1, size**2, size * (mean**2 + variance), size * (mean**2 + mean_variance)]
            agreements = [pairs @ is_diagonal, pairs @ self.ordinal_weights]
            items.append(np.concatenate([totals, agreements, np.full(count, 1 / count), size * pairs, rater_sums]))
        return np.array(items)

    def _compute_ordinal_alpha(self, coincidences: np.ndarray) -> np.ndarray:
        """Return 1 − (n − 1) Σ oₖₗ δₖₗ / Σ nₖ nₗ δₖₗ, where δ is the squared difference of the midranks."""
        (rows, columns), indicators = self.cell_indices, np.eye(self.category_count)
        margins = coincidences @ ((indicators[rows] + indicators[columns]) / 2)
        total = margins.sum(axis=1)
        ranks = margins @ (np.tri(self.category_count).T - (indicators + 1) / 2)
        differences = ranks @ (indicators[rows] - indicators[columns]).T
        observed = np.einsum("sc,sc,sc->s", coincidences, differences, differences)
        return 1 - (total - 1) * observed / (2 * total * np.einsum("sk,sk,sk->s", margins, ranks, ranks))


def _compute_icc(
    item_count: np.ndarray, anova_sums: list[np.ndarray], rater_counts: np.ndarray, rater_sums: np.ndarray
) -> np.ndarray:
    """Return σ²(item) / (σ²(item) + σ²(rater) + σ²(error)), by Henderson's method I. Without gaps it is ICC(2,1).

    With n ratings of a items by b raters, and k and m the sums of their squared counts over n, the sums of squares have
    the expectations (n − a) (σ²(rater) + σ²(error)) within items, (n − k) σ²(item) + (n − m) σ²(rater) + (n − 1)
    σ²(error) in total, and (n − b) (σ²(item) + σ²(error)) within raters.
    """
    squared_sizes, squares, item_squares = anova_sums
    n, rater_count = rater_counts.sum(axis=1), rater_counts.shape[1]
    k, m = squared_sizes / n, (rater_counts**2).sum(axis=1) / n
    within_item = (squares - item_squares) / (n - item_count)
    within_rater = (squares - (rater_sums**2 / rater_counts).sum(axis=1)) / np.maximum(n - rater_count, 1)
    total = squares - rater_sums.sum(axis=1) ** 2 / n
    item_variance = (total - (n - m) * within_item - (m - 1) * within_rater) / (n - k - m + 1)
    return item_variance / (item_variance + within_item)
