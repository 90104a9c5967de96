"""A scikit-learn splitter that reads the participants from X."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from skpas._data.encoding import encode_labels
from skpas._data.frames import Frame, check_index_alignment, is_frame
from skpas._data.identifiers import is_participant_name
from skpas._data.participants import parse_participant_columns, resolve_participants
from skpas._utils.validation import check_integer
from skpas.evaluation.arguments import resolve_seed, spawn_generator
from skpas.evaluation.cluster_assignment import MAX_FOLDS, assign_folds
from skpas.exceptions import DataError

MAX_REPEATS = 1000
MAX_STRATA = 50
"""A `y` with more classes than this is treated as continuous, and does not stratify the folds."""


class ParticipantKFold(BaseCrossValidator):
    """Folds that keep each participant whole, with no need for ``groups=``.

    If `y` is given, the folds are stratified by it, rarest class first. Otherwise only their sizes are balanced.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    participant : str, list of str or False, optional
        The column of X, or the combination of columns, that identifies participants. By default it is detected. False
        treats every row as a different participant. Rows with a missing identifier stay together in one fold.
    n_repeats : int
        The number of different partitions.
    random_state : int or numpy.random.Generator, optional
        An integer gives the same folds in every call of `split`.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows, cv = datasets.make_swallows(), ParticipantKFold(n_repeats=2, random_state=0)
    >>> cross_val_score(OrdinalPAS("pas ~ volume", scheme="depth"), swallows, swallows["pas"], cv=cv).shape
    (10,)
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        participant: str | Sequence[str] | bool | None = None,
        n_repeats: int = 1,
        random_state: Any = None,
    ) -> None:
        self.n_splits = check_integer("n_splits", n_splits, 2, MAX_FOLDS)
        self.n_repeats = check_integer("n_repeats", n_repeats, 1, MAX_REPEATS)
        self.participant, self.random_state = participant, random_state
        parse_participant_columns(participant, "participant")

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds in all repeats."""
        return self.n_splits * self.n_repeats

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test row indices of each fold.

        Parameters
        ----------
        X : pandas.DataFrame or polars.DataFrame
        y : array-like, optional
        groups : array-like, optional
            The participant of each row, in place of a column of X. X may then be an array.
        """
        codes = self._encode_participants(X) if groups is None else _encode_vector("groups", groups, X)
        priorities = np.zeros(len(codes), dtype=int)
        if y is not None and (labels := _encode_vector("y", y, X)).max(initial=0) < MAX_STRATA:
            priorities = (-np.bincount(labels)).argsort(kind="stable").argsort()[labels]
        seed = resolve_seed(self.random_state)
        for repeat in range(self.n_repeats):
            rng = spawn_generator(seed, repeat)
            folds = assign_folds(codes, priorities, self.n_splits, rng, "participants", shuffle=True)
            for fold in range(self.n_splits):
                yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def _encode_participants(self, X: Any) -> np.ndarray:
        if self.participant is False:
            return np.arange(_count_rows(X))
        if not is_frame(X):
            message = f"ParticipantKFold reads participants from a DataFrame, but X is a {type(X).__name__}."
            hint = "Pass a DataFrame, and put any transformer inside the search; or pass groups=."
            raise DataError(message, "invalid_data_type", hint, parameter="X")
        frame = Frame(X)
        if (participants := resolve_participants(frame, self.participant)) is not None:
            return pd.factorize(participants.codes)[0]
        if not any(map(is_participant_name, frame.names)):
            message = "ParticipantKFold found no column of participants in X."
            hint = "Name it with participant=, or pass participant=False if each row is a different person."
            raise DataError(message, "no_participant_column", hint, parameter="participant")
        return np.arange(len(frame))


def _count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _encode_vector(name: str, values: Any, X: Any) -> np.ndarray:
    """Return consecutive codes in order of first appearance. Missing values share one code."""
    check_index_alignment(X, values, name)
    if len(codes := encode_labels(name, values).codes) != _count_rows(X):
        message = f"{name} has {len(codes)} values, but X has {_count_rows(X)} rows."
        raise DataError(message, "length_mismatch", parameter=name)
    return pd.factorize(codes)[0]
