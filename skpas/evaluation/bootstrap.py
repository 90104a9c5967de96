"""Percentile intervals from a vectorized cluster bootstrap."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from skpas._core.parameters import generate_row_slices

Statistic = Callable[[np.ndarray], np.ndarray]
"""Maps row weights ``(n_resamples, n_rows)`` to ``(n_resamples,)`` or ``(n_resamples, n_values)``; NaN if undefined."""

DEFAULT_RESAMPLES = 1000
INTERVAL_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
_BATCH_CELLS = 50_000


def make_mean_statistic(values: np.ndarray, row_mask: np.ndarray | None = None) -> Statistic:
    """Return the weighted mean of `values` in `row_mask`. Both have shape ``(n_rows,)`` or that of the weights."""
    indicator = np.ones(values.shape[-1]) if row_mask is None else row_mask.astype(float)
    masked_values = values * indicator
    return lambda weights: np.vecdot(weights, masked_values) / np.vecdot(weights, indicator)


def stack_statistics(statistics: Iterable[Statistic]) -> Statistic:
    """Return one statistic with a column for each value of `statistics`."""
    functions = list(statistics)
    return lambda weights: np.column_stack([np.empty((len(weights), 0)), *(f(weights) for f in functions)])


def generate_batches(n_resamples: int, n_rows: int) -> Iterable[slice]:
    """Return slices of the resamples, whose weight matrices fit in the processor's cache."""
    return generate_row_slices(n_resamples, max(1, _BATCH_CELLS // n_rows))


@np.errstate(all="ignore")
def draw_replicates(
    statistic: Statistic, clusters: np.ndarray, n_resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Resample `clusters` with replacement. Row 0 of the result, ``(1 + n_resamples, n_values)``, is the estimate."""
    cluster_codes, unique_clusters = pd.factorize(clusters)
    n_rows, n_clusters = len(cluster_codes), len(unique_clusters)
    replicates = [statistic(np.ones((1, n_rows)))]
    for batch in generate_batches(n_resamples, n_rows):
        samples = rng.integers(n_clusters, size=(len(range(n_resamples)[batch]), n_clusters))
        weights = np.array([np.bincount(sample, minlength=n_clusters) for sample in samples], float)
        replicates.append(statistic(weights.take(cluster_codes, axis=1)))
    return np.concatenate(replicates)


@np.errstate(all="ignore")
def summarize_replicates(replicates: np.ndarray, level: float) -> pd.DataFrame:
    """Return a row for each column of the result of `draw_replicates`.

    The columns are `INTERVAL_COLUMNS` and `n_undefined`, the number of resamples in which the value is NaN. An interval
    of zero width would understate the uncertainty, so it is reported as NaN.
    """
    intervals = np.full((replicates.shape[1], 3), np.nan)
    for index, values in enumerate(replicates[1:].T):
        if len(values := values[~np.isnan(values)]) > 1:
            lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf")
            if upper - lower > 1e-12:
                intervals[index] = values.std(ddof=1), lower, upper
    columns = dict(zip(INTERVAL_COLUMNS, [replicates[0], *intervals.T], strict=True))
    return pd.DataFrame(columns | {"n_undefined": np.isnan(replicates[1:]).sum(axis=0)})
