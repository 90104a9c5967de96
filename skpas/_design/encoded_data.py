"""The encoded training rows, and the aggregation of duplicate rows into weights."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skpas._data.encoding import drop_unused_levels
from skpas._data.variables import Variable


class ParticipantRows(NamedTuple):
    """The rows before aggregation: the index of each one's aggregated row, its participant's code and its weight.

    `row_indices` is ``slice(None)`` until the rows are selected or aggregated, which saves a pass over them.
    """

    row_indices: np.ndarray | slice
    codes: np.ndarray
    weights: np.ndarray

    def remap_rows(self, new_row_indices: np.ndarray) -> Self:
        """Return the entries with ``new_row_indices[row_indices]`` as their rows, omitting those where it is -1."""
        row_indices = new_row_indices[self.row_indices]
        if row_indices.min(initial=0) >= 0:
            return self._replace(row_indices=row_indices)
        is_kept = row_indices >= 0
        return type(self)(row_indices[is_kept], self.codes[is_kept], self.weights[is_kept])


@dataclass(frozen=True)
class EncodedData:
    """Complete rows. Every array has shape (n_rows,).

    Attributes
    ----------
    values : dict of str to ndarray
        The floats or level codes of each of `variables`.
    y : ndarray
        Indices into the observed categories.
    weights : ndarray
        Positive frequency weights.
    cluster_codes : ndarray or None
        The independent units (participants), numbered from 0.
    group_codes : tuple of ndarray
        The groups of each random-effect term.
    participant_rows : ParticipantRows or None
        Detected participants. They take no part in aggregation, so they cannot affect an estimate or the time of a fit.
    transform_states : mapping or None
        See `Frame.transform_states`.
    """

    variables: dict[str, Variable]
    values: dict[str, np.ndarray]
    y: np.ndarray
    weights: np.ndarray
    cluster_codes: np.ndarray | None
    group_codes: tuple[np.ndarray, ...] = ()
    participant_rows: ParticipantRows | None = None
    transform_states: Mapping[str, list[dict]] | None = None

    def __len__(self) -> int:
        return len(self.y)

    def select_rows(self, rows: Any) -> Self:
        """Return the indexed rows. If there are `participant_rows`, no row may be indexed twice."""
        if self.participant_rows is None:
            return self._take_rows(rows)
        data, new_row_indices = self._take_rows(rows), np.full(len(self), -1)
        new_row_indices[rows] = np.arange(len(data))
        return replace(data, participant_rows=self.participant_rows.remap_rows(new_row_indices))

    def _take_rows(self, rows: Any) -> Self:
        values = {name: column[rows] for name, column in self.values.items()}
        cluster_codes = None if self.cluster_codes is None else self.cluster_codes[rows]
        group_codes = tuple(codes[rows] for codes in self.group_codes)
        y, weights = self.y[rows], self.weights[rows]
        return type(self)(self.variables, values, y, weights, cluster_codes, group_codes, None, self.transform_states)

    def split_by_participant(self) -> tuple[Self, np.ndarray]:
        """Return a row for each row and detected participant, with `cluster_codes`, and its index into these rows.

        The codes are not renumbered, so that a participant has one code in all stages of a sequential model.
        """
        assert self.participant_rows is not None
        row_indices, codes, weights = self.participant_rows
        n_participants = int(codes.max()) + 1
        pair_codes, pairs = pd.factorize(np.arange(len(self))[row_indices] * n_participants + codes)
        source_rows, cluster_codes = np.divmod(pairs, n_participants)
        data = self._take_rows(source_rows)
        return replace(data, weights=np.bincount(pair_codes, weights), cluster_codes=cluster_codes), source_rows

    def drop_unused_levels(self) -> Self:
        variables, values = {}, {}
        for name, variable in self.variables.items():
            if variable.is_factor:
                codes, levels = drop_unused_levels(self.values[name], variable.levels)
                if len(levels) < len(variable.levels):
                    variables[name], values[name] = Variable(name, variable.kind, tuple(levels)), codes
        return replace(self, variables=self.variables | variables, values=self.values | values) if variables else self

    def aggregate_duplicate_rows(self) -> Self:
        """Sum the weights of identical rows, unless a sample of a float column or the result shows few duplicates."""
        columns = [self.y, *self.values.values()]
        for column in columns:
            if column.dtype.kind == "f" and (len(self) < 1000 or len(set(column[:: len(self) // 200].tolist())) > 100):
                return self
        if self.cluster_codes is not None:
            columns.append(self.cluster_codes)
        columns += [codes for codes in self.group_codes if codes is not self.cluster_codes]
        row_codes, n_codes = factorize_rows(columns, len(self))
        weights = np.bincount(row_codes, self.weights, n_codes)
        used_codes = weights.nonzero()[0]
        if len(used_codes) > 0.9 * len(self):
            return self
        representative_rows = np.empty(n_codes, dtype=np.intp)
        representative_rows[row_codes] = np.arange(len(self))
        data, participant_rows = self._take_rows(representative_rows[used_codes]), self.participant_rows
        if participant_rows is not None:
            participant_rows = participant_rows.remap_rows(((weights != 0).cumsum() - 1).take(row_codes))
        return replace(data, weights=weights[used_codes], participant_rows=participant_rows)


def factorize_rows(columns: Iterable[np.ndarray], n_rows: int) -> tuple[np.ndarray, int]:
    """Return a code for each row's combination of values, and an upper bound on the codes. Some may be unused."""
    row_codes, n_row_codes = np.zeros(n_rows, dtype=np.intp), 1
    for column in columns:
        codes = pd.factorize(column)[0] if column.dtype.kind == "f" else column
        n_codes = int(codes.max()) + 1
        if n_row_codes * n_codes > 2**62:
            row_codes, n_row_codes = _compress_codes(row_codes)
        row_codes *= n_codes
        row_codes += codes
        n_row_codes *= n_codes
    return (row_codes, n_row_codes) if n_row_codes <= 4 * n_rows + 1024 else _compress_codes(row_codes)


def _compress_codes(codes: np.ndarray) -> tuple[np.ndarray, int]:
    codes, unique_codes = pd.factorize(codes)
    return codes, len(unique_codes)
