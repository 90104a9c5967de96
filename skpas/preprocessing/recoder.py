"""Recoding columns of scores inside a Pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skpas._data.encoding import encode_labels
from skpas._data.frames import Frame, record_scheme
from skpas._data.scales import check_not_category_codes, is_raw_score_name
from skpas._data.sklearn_inputs import get_feature_attributes, read_training_input, replace_fitted_attributes
from skpas.exceptions import DataError, FormulaError
from skpas.preprocessing.base import PassthroughTransformer
from skpas.scale import (
    SCHEMES,
    SCORES,
    PartialScheme,
    Scheme,
    SchemeLike,
    format_score_ranges,
    recode_values,
    to_scheme,
)
from skpas.table import Table


class PASRecoder(PassthroughTransformer):
    """Turn columns of PAS scores into ordered categoricals, leaving the others unchanged.

    A Pipeline never recodes `y`, so the model that follows must name the column in its formula.

    Parameters
    ----------
    scheme : str, Scheme, list of lists or dict, optional
        None changes nothing. "observed" calls the scores seen in `fit` A, B, C and so on.
    column : str or list of str
        A column that new data lack is skipped.

    Attributes
    ----------
    mapping_ : dict
        The label of each score.
    scheme_ : Scheme or None

    Examples
    --------
    >>> import pandas as pd
    >>> PASRecoder("observed").fit(pd.DataFrame({"pas": [1, 8, 3, 1]})).mapping_
    {1: 'A', 3: 'B', 8: 'C'}
    """

    def __init__(self, scheme: SchemeLike | None = None, *, column: str | Sequence[str] = "pas") -> None:
        self.scheme, self.column = scheme, column

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the columns, and count the scores in each."""
        frame, _ = read_training_input(self, X, None, self.scheme is not None)
        scheme, names, counts = None, [], np.zeros(0)
        if self.scheme is not None:
            use_observed = isinstance(self.scheme, str) and self.scheme == "observed"
            scheme = SCHEMES["full"] if use_observed else to_scheme(self.scheme)
            names = list(map(str, self.column if isinstance(self.column, list | tuple) else [self.column]))
            for name in names:
                _check_score_column(frame, name, scheme, has_y=y is not None)
            column_codes = [_recode_column(frame, name, scheme).codes for name in names]
            counts = np.array([np.bincount(codes + 1, minlength=len(scheme) + 1)[1:] for codes in column_codes])
            if use_observed:
                mask = counts.any(axis=0)
                scheme = PartialScheme(dict(zip(ascii_uppercase, np.array(SCORES)[mask, None].tolist(), strict=False)))
                counts = counts[:, mask]
        self._set_fitted_attributes(scheme, dict(zip(names, counts, strict=True)), get_feature_attributes(frame))
        return self

    def _set_fitted_attributes(
        self, scheme: Scheme | None, column_counts: dict[str, np.ndarray], feature_attributes: dict[str, Any]
    ) -> None:
        mapping = {score: label for label, group in (scheme.to_dict() if scheme else {}).items() for score in group}
        attributes = {"scheme_": scheme, "mapping_": dict(sorted(mapping.items())), "counts_": column_counts}
        replace_fitted_attributes(self, feature_attributes | attributes)

    def transform(self, X: Any) -> Any:
        """Return a pandas frame with the columns recoded, and the scheme recorded in its ``attrs``."""
        if getattr(self, "scheme_", None) is None:
            return self._convert_output(self._validate_input(X))
        frame = Frame(X)
        result = self._validate_input(frame.to_pandas())
        for name in self.counts_:
            if name in frame:
                result.isetitem(frame.names.index(name), _recode_column(frame, name, self.scheme_))
                record_scheme(result, name, self.scheme_)
        return self._convert_output(result)

    def summary(self) -> Table:
        """Tabulate each category's scores, and its number of swallows in `fit`."""
        check_is_fitted(self)
        rows = [
            (name, label, format_score_ranges(group), int(count))
            for name, counts in self.counts_.items()
            for label, group, count in zip(self.scheme_.labels, self.scheme_.groups, counts, strict=True)
        ]
        notes = [] if rows else ["There is no scheme, so nothing is recoded."]
        frame = pd.DataFrame(rows, columns=["column", "category", "scores", "count"])
        return Table(frame, title="Recoding", notes=notes)


def _check_score_column(frame: Frame, name: str, scheme: Scheme, has_y: bool) -> None:
    if has_y and name not in frame:
        message = f"PASRecoder recodes a column of X and never y, but X has no column {name!r}."
        hint = (
            'Set or search the scheme of the model instead, as in {"ordinalpas__scheme": [...]}; or keep '
            f"{name!r} in X and name it on the left of the formula."
        )
        raise FormulaError(message, "unknown_column", hint, column=name)
    if not is_raw_score_name(subject := f"Column {name!r}"):
        check_not_category_codes(subject, encode_labels(subject, frame.get_column(name)).unique_values, scheme)


def _recode_column(frame: Frame, name: str, scheme: Scheme) -> pd.Categorical:
    values = frame.get_column(name)
    previous_scheme = frame.recorded_schemes.get(name) if isinstance(values, pd.Categorical) else None
    if previous_scheme is not None and previous_scheme.to_dict() != scheme.to_dict():
        message = f"Column {name!r} is already recoded by another PASRecoder."
        raise DataError(message, "conflicting_schemes", "Recode the raw scores once.", column=name)
    return recode_values(values, scheme, f"Column {name!r}")
