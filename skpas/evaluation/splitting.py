"""The folds of a validation, and of the searches inside the validated model."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from skpas._utils.validation import check_integer
from skpas.evaluation.arguments import is_integer, spawn_generator
from skpas.evaluation.cluster_assignment import MAX_FOLDS, assign_folds
from skpas.evaluation.participant_kfold import ParticipantKFold
from skpas.evaluation.validation_data import CrossValidationData
from skpas.exceptions import SkpasError

_SPLITTER_HINT = "Pass a number of folds, such as cv=5, or a splitter such as ParticipantKFold."


def is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and not isinstance(cv, str)


def is_group_splitter(cv: Any) -> bool:
    """Return whether `cv` is a splitter that uses `groups`."""
    if isinstance(cv, ParticipantKFold):
        return True
    return hasattr(cv, "get_metadata_routing") and bool(cv.get_metadata_routing().consumes("split", ["groups"]))


def select_splitter_rows(cv: Any, data: CrossValidationData) -> Any:
    """Return `cv` for the rows of `data`. A ``PredefinedSplit`` has an entry for each row of the caller's frame."""
    if not isinstance(cv, PredefinedSplit):
        return cv
    if len(cv.test_fold) != len(data.input_index):
        message = f"cv assigns {len(cv.test_fold):,} rows to folds, but frame has {len(data.input_index):,}."
        raise SkpasError(message, "invalid_partition", "Give test_fold an entry for every row.", parameter="cv")
    return PredefinedSplit(cv.test_fold[data.row_indices])


def make_folds(cv: Any, cluster_codes: np.ndarray, events: np.ndarray, seed: int, unit: str) -> np.ndarray:
    """Return the fold indices, ``(n_repeats, n_rows)``, which continue from one repeat to the next.

    `unit` is the plural noun for the clusters in error messages.
    """
    if is_splitter(cv):
        return _collect_splitter_folds(_copy_with_seed(cv, seed), cluster_codes, events)
    n_folds = check_integer("cv", cv, 2, MAX_FOLDS)
    return assign_folds(cluster_codes, events.astype(int), n_folds, spawn_generator(seed, 0), unit)[None]


class ClusterBoundSplitter:
    """A group splitter together with the cluster code of each training row, so that no `groups` need be routed to it.

    A search at any depth may split a subset of the training rows, which it identifies by the index of X.
    """

    def __init__(self, splitter: Any, cluster_codes: np.ndarray) -> None:
        self.splitter, self.cluster_codes = splitter, cluster_codes

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self.splitter.split(X, y, self._get_groups(X))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.splitter.get_n_splits(X, y, self.cluster_codes if X is None else self._get_groups(X))

    def _get_groups(self, X: Any) -> np.ndarray:
        if X.shape[0] == len(self.cluster_codes):
            return self.cluster_codes
        if isinstance(X, pd.DataFrame):
            return self.cluster_codes[X.index]
        message = "A search inside another search receives an array, so its folds cannot keep participants whole."
        raise SkpasError(message, "split_participants", 'Call set_output(transform="pandas") on the Pipeline.')


def bind_inner_splitter(cv: Any, cluster_codes: np.ndarray, seed: int) -> Any:
    """Return the replacement for the `cv` of a nested estimator, whose folds do not divide a cluster.

    If a cluster has several rows, a number of folds or a row-wise splitter becomes as many `ParticipantKFold` folds.
    """
    if is_group_splitter(cv):
        return ClusterBoundSplitter(_copy_with_seed(cv, seed), cluster_codes)
    if np.bincount(cluster_codes).max() == 1 or isinstance(cv, str):
        return _copy_with_seed(cv, seed)
    n_splits = cv if is_integer(cv) else getattr(cv, "n_splits", getattr(getattr(cv, "cv", None), "n_splits", 5))
    return ClusterBoundSplitter(ParticipantKFold(max(n_splits, 2), random_state=seed), cluster_codes)


def _copy_with_seed(cv: Any, seed: int) -> Any:
    """Return `cv`, or a seeded copy of it if it shuffles without a seed."""
    if getattr(cv, "random_state", 0) is not None:
        return cv
    cv = copy(cv)
    cv.random_state = seed % 2**32
    return cv


def _collect_splitter_folds(cv: Any, cluster_codes: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return the fold indices from a splitter whose test sets partition the rows without splitting a cluster."""
    repeats: list[np.ndarray] = []
    groups, is_partition = cluster_codes if is_group_splitter(cv) else None, True
    for fold, (_, test_indices) in enumerate(cv.split(cluster_codes[:, None], events, groups)):
        if fold == MAX_FOLDS:
            message = f"cv exceeds the limit of {MAX_FOLDS} folds."
            raise SkpasError(message, "size_limit", _SPLITTER_HINT, parameter="cv")
        if not repeats or repeats[-1].min() >= 0:
            repeats.append(np.full(len(cluster_codes), -1))
        is_partition &= bool((repeats[-1][test_indices] < 0).all())
        repeats[-1][test_indices] = fold
    if not (is_partition and repeats and repeats[-1].min() >= 0):
        message = "cv must test every row exactly once in each repeat."
        raise SkpasError(message, "invalid_partition", _SPLITTER_HINT, parameter="cv")
    folds = np.array(repeats)
    if n_split := count_split_clusters(folds, cluster_codes):
        message = f"cv puts {n_split} participants in more than one fold, so the metrics would be optimistic."
        raise SkpasError(message, "split_participants", _SPLITTER_HINT, parameter="cv")
    return folds


def count_split_clusters(folds: np.ndarray, cluster_codes: np.ndarray) -> int:
    """Return the number of clusters that are in several folds of any repeat of `folds`, ``(n_repeats, n_rows)``."""
    first_rows = np.unique(cluster_codes, return_index=True)[1]
    return len(np.unique(cluster_codes[(folds != folds[:, first_rows[cluster_codes]]).any(axis=0)]))
