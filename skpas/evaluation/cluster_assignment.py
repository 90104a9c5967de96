"""Stratified assignment of clusters to cross-validation folds."""

import heapq

import numpy as np

from skpas.exceptions import DataError

MAX_FOLDS = 1000


def assign_folds(
    cluster_codes: np.ndarray,
    priorities: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
    unit: str,
    shuffle: bool = False,
) -> np.ndarray:
    """Return the fold index of each row, by greedy assignment of whole clusters.

    A cluster's stratum is the highest priority among its rows. Strata are assigned in descending order, and within one
    the clusters in descending order of their count of that priority and of their size. Each goes to the fold with the
    lowest such count, and then the fewest rows. ``StratifiedGroupKFold`` balances less well, and is slower.

    Parameters
    ----------
    cluster_codes : ndarray of shape (n_rows,)
        Consecutive codes from 0.
    priorities : ndarray of shape (n_rows,)
        An integer for each class, highest for the class to balance first. Rows of priority 0 count towards sizes only.
    n_folds : int
    rng : numpy.random.Generator
    unit : str
        The plural noun for the clusters in an error message.
    shuffle : bool
        Whether to shuffle each run of ``2 * n_folds`` sorted clusters. Otherwise `rng` only breaks ties.
    """
    sizes = np.bincount(cluster_codes)
    if len(sizes) < n_folds:
        message = f"There are {len(sizes)} {unit}, too few for {n_folds} folds."
        raise DataError(message, "too_few_clusters", f"Use fewer folds, or add {unit}.", parameter="cv")
    strata = np.zeros(len(sizes), dtype=int)
    np.maximum.at(strata, cluster_codes, priorities)
    random_keys, folds = rng.random(len(sizes)), np.full(len(sizes), n_folds)  # The index n_folds means unassigned.
    for stratum in np.unique(strata)[::-1]:
        counts = np.bincount(cluster_codes, (priorities == stratum) & (stratum > 0))
        order = np.lexsort((random_keys, -sizes, -counts))
        order = order[strata[order] == stratum]
        if shuffle:
            order = order[np.lexsort((rng.random(len(order)), np.arange(len(order)) // (2 * n_folds)))]
        totals = (np.bincount(folds, values, n_folds + 1)[:n_folds].tolist() for values in (counts, sizes))
        heap = sorted(zip(*totals, range(n_folds), strict=True))
        for cluster in order.tolist():
            count, row_count, folds[cluster] = heap[0]
            heapq.heapreplace(heap, (count + counts[cluster], row_count + sizes[cluster], heap[0][2]))
    return folds[cluster_codes]
