"""Checking for zero cells inside a Pipeline."""

from __future__ import annotations

from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skpas._data.sklearn_inputs import get_feature_attributes, read_training_input, replace_fitted_attributes
from skpas._design.formula import parse_formula
from skpas._design.model_frame import build_model_frame
from skpas._model.zero_cells import ZeroCellResult, find_zero_cells
from skpas._utils.validation import check_choice
from skpas.exceptions import ZeroCellError, ZeroCellWarning, warn
from skpas.preprocessing.base import PassthroughTransformer
from skpas.scale import SchemeLike, to_scheme
from skpas.summaries.zero_cells import build_zero_cell_diagnostic, build_zero_cell_table
from skpas.table import Table


class ZeroCellChecker(PassthroughTransformer):
    """Cross the outcome with each categorical term, report the empty cells, and pass X through.

    Parameters
    ----------
    formula : str, optional
        As for the model. None takes the outcome from `y`, and checks every column.
    scheme : str, Scheme, list of lists or dict, optional
    action : "warn", "raise" or "ignore"

    Attributes
    ----------
    zero_cells_ : pandas.DataFrame
        The `term`, `level` and `category` of each empty cell.
    unobserved_ : list
        The categories with no swallow at all. They do not count as zero cells.
    separated_ : dict
        For "multinomial" and "ordinal", whether maximum likelihood fails. A zero cell neither implies that nor is
        needed for it.
    suggested_scheme_ : Scheme or None
        The finest merging of neighbouring categories that has no zero cell. None if there is none, or if the
        categories are not known as PAS scores.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"bolus": ["puree"] * 2 + ["thin"] * 3, "pas": [1, 3, 1, 3, 8]})
    >>> ZeroCellChecker("pas ~ bolus", action="ignore").fit(frame).suggested_scheme_
    Scheme('unsafe')
    """

    def __init__(self, formula: str | None = None, *, scheme: SchemeLike | None = None, action: str = "warn") -> None:
        self.formula, self.scheme, self.action = formula, scheme, action

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the zero cells, and warn or raise according to `action`."""
        check_choice("action", self.action, ("warn", "raise", "ignore"))
        formula, scheme = parse_formula(self.formula), None if self.scheme is None else to_scheme(self.scheme)
        frame, y = read_training_input(self, X, y, self.formula is not None)
        y = None if formula.response else y
        result = find_zero_cells(
            build_model_frame(frame, y, sample_weight, formula, scheme, False, intercept=True, extended_terms=True)
        )
        if result.cells and self.action == "raise":
            raise ZeroCellError(build_zero_cell_diagnostic(result))
        if result.cells and self.action == "warn":
            warn(build_zero_cell_diagnostic(result), ZeroCellWarning)
        self._set_fitted_attributes(result, get_feature_attributes(frame))
        return self

    def _set_fitted_attributes(self, result: ZeroCellResult, feature_attributes: dict[str, Any]) -> None:
        attributes = feature_attributes | {"result_": result, "suggested_scheme_": result.scheme}
        attributes |= {"unobserved_": result.unobserved_categories, "separated_": result.separated}
        replace_fitted_attributes(self, attributes)

    @property
    def zero_cells_(self) -> pd.DataFrame:
        """The `term`, `level` and `category` of each empty cell."""
        return self.summary().to_frame()

    def transform(self, X: Any) -> Any:
        """Return X unchanged."""
        return self._convert_output(self._validate_input(X))

    def summary(self) -> Table:
        """Tabulate the empty cells, with notes on separation and on what to merge."""
        check_is_fitted(self)
        return build_zero_cell_table(self.result_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
