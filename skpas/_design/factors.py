"""One factor of a formula, with the levels or the transform state fitted to the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from skpas._data.encoding import UNSEEN, drop_unused_levels, remap_codes
from skpas._data.frames import to_array
from skpas._data.variables import Variable, read_variable
from skpas._design.encoded_data import EncodedData
from skpas._design.formula import FactorExpression
from skpas._design.formulaic_compat import unwrap_factor_values
from skpas.exceptions import DataError, FormulaError

EncodedValues = Mapping[str, np.ndarray]


@dataclass
class Factor:
    """A fitted factor. It evaluates to codes of `levels` if it has any, else to floats of shape (n_fields, n_rows)."""

    expression: FactorExpression
    variables: tuple[Variable, ...]
    levels: tuple[Any, ...] = ()
    fields: tuple[str, ...] = ("",)
    spans_intercept: bool = False
    states: list[dict] = field(default_factory=list)

    @property
    def label(self) -> str:
        """The display label, which is ``dose`` for ``C(dose, ...)``."""
        column = self.expression.compile_code().column if self.expression.is_code else None
        return column or self.expression.text.replace("`", "")

    def compute_values(self, values: EncodedValues, n_rows: int) -> np.ndarray:
        """Evaluate the factor for complete rows. A level that was not fitted has the code `UNSEEN`."""
        if not self.expression.is_code:
            encoded_values = values[self.expression.text]
            return encoded_values if self.levels else encoded_values[None]
        if self.levels and self.expression.compile_code().column and (variable := self.variables[0]).is_factor:
            return remap_codes(values[variable.name], variable.levels, self.levels, UNSEEN)
        result = self._evaluate_code(values, None)
        return self._encode_levels(result) if self.levels else self._convert_to_matrix(result, n_rows)[0]

    def _evaluate_code(self, values: EncodedValues, weights: np.ndarray | None) -> Any:
        expression, columns = self.expression.compile_code(), {}
        for variable in self.variables:
            column: Any = values[variable.name]
            if variable.is_factor:
                column = pd.Categorical.from_codes(column, variable.levels, variable.kind == "o", validate=False)
                column = pd.Series(column if variable.kind == "o" else np.asarray(column))
            elif variable.kind == "b" and expression.has_logical_operator:
                column = column != 0
            columns[variable.name] = column if expression.is_elementwise else pd.Series(column)
        return expression.compute_values(columns, self.states, weights)

    def _encode_levels(self, result: Any) -> np.ndarray:
        return Variable(self.label, "c", self.levels).encode_values(_convert_to_vector(result))

    def _convert_to_matrix(self, result: Any, n_rows: int) -> tuple[np.ndarray, tuple[str, ...], bool]:
        """Return the numeric columns, their name suffixes, and whether they span the intercept."""
        result, names, spans_intercept = unwrap_factor_values(result)
        try:
            if isinstance(result, dict | pd.DataFrame):
                names, matrix = list(result), np.array([result[name] for name in result], dtype=float)
            else:
                matrix = np.asarray(result, dtype=float).T
                names = list(names or range(len(matrix))) if matrix.ndim == 2 else []
                matrix = np.broadcast_to(matrix, (len(names) or 1, n_rows))
        except (TypeError, ValueError) as error:
            message = f"The term {self.expression.text} must evaluate to one number or level for each row."
            raise FormulaError(message, "invalid_term", term=self.expression.text) from error
        return matrix, tuple(f"[{name}]" for name in names) or ("",), spans_intercept


def fit_factor(expression: FactorExpression, data: EncodedData, states: list[dict] | None) -> tuple[Factor, np.ndarray]:
    """Return a fitted factor and its values for `data`. Its transforms are fitted to `data` unless `states` is set."""
    term, values = expression.text, data.values
    if not expression.is_code:
        variable = data.variables[term]
        factor = Factor(expression, (variable,), variable.levels, spans_intercept=variable.is_factor)
        return factor, factor.compute_values(values, len(data))
    code = expression.compile_code()
    variables = tuple(data.variables[name] for name in code.names.values() if name in data.variables)
    states = states or (data.transform_states or {}).get(term)
    factor = Factor(expression, variables, states=states or [{} for _ in range(code.n_stateful_transforms)])
    for variable in variables:
        if not variable.is_factor and variable.name in code.compared_with_text:
            message = f"The term {term} compares the numeric column {variable.name!r} with text."
            hint = "Remove the quotes, or make the column a pandas categorical."
            raise FormulaError(
                message, "invalid_term", hint, "Remove the quotes, or pass --factor.", term=term, column=variable.name
            )
    if code.column and variables and variables[0].is_factor:
        _set_levels(factor, variables[0].levels)
        return factor, factor.compute_values(values, len(data))
    result = factor._evaluate_code(values, None if states else data.weights)
    if code.coding is not None or getattr(getattr(result, "dtype", None), "kind", "f") not in "biuf":
        _set_levels(factor, _infer_levels(factor, _convert_to_vector(result)))
        factor_values = factor._encode_levels(result)
    else:
        factor_values, factor.fields, factor.spans_intercept = factor._convert_to_matrix(result, len(data))
    if (is_invalid := find_invalid_rows(factor_values)).any():
        example = " and ".join(f"{v.name} = {v.decode_value(values[v.name][is_invalid.argmax()])!r}" for v in variables)
        message = f"The term {term} is missing or infinite in some rows, such as where {example}."
        raise DataError(message, "nonfinite_term", "Change the term, or drop those rows.", term=term)
    if not code.is_elementwise:
        _check_row_independence(factor, values, factor_values)
    return factor, factor_values


def find_invalid_rows(factor_values: np.ndarray) -> np.ndarray:
    """Return the mask of rows where a factor has no level, or no finite value."""
    return factor_values < 0 if factor_values.ndim == 1 else ~np.isfinite(factor_values).all(axis=0)


def _convert_to_vector(result: Any) -> Any:
    if isinstance(result, pd.Series):
        return to_array(result)
    return result if isinstance(result, pd.Categorical) else np.atleast_1d(result)


def _infer_levels(factor: Factor, vector: Any) -> tuple[Any, ...]:
    """Return the levels that occur in a computed factor. Numbers computed from non-float columns become integers."""
    variable, encoded_values = read_variable(factor.label, vector, as_factor=True)
    if variable.is_factor:
        return tuple(drop_unused_levels(encoded_values, variable.levels)[1])
    if variable.kind == "f" and all(v.kind != "f" for v in factor.variables):
        variable = factor.variables[0] if factor.expression.compile_code().column else variable._replace(kind="i")
    return tuple(map(variable.decode_value, np.unique(encoded_values[~np.isnan(encoded_values)]).tolist()))


def _set_levels(factor: Factor, levels: tuple[Any, ...]) -> None:
    """Set the observed `levels`, in the order of any ``levels=`` argument of ``C()``."""
    _, declared_levels, factor.spans_intercept = factor.expression.compile_code().get_coding_arguments()
    factor.levels = levels if declared_levels is None else tuple(level for level in declared_levels if level in levels)
    if unlisted_levels := [level for level in levels if declared_levels is not None and level not in declared_levels]:
        message = f"The term {factor.expression.text} does not list the level {unlisted_levels[0]!r}."
        raise DataError(message, "unlisted_level", "Add it to levels=.", term=factor.expression.text)


def _check_row_independence(factor: Factor, values: EncodedValues, factor_values: np.ndarray) -> None:
    """Evaluate the first, middle, last and extreme rows singly, and raise if any differs from its batch value."""
    n_rows, tolerance = factor_values.shape[-1], 1e-12 * np.abs(factor_values).max()
    columns = [values[variable.name] for variable in factor.variables] + list(np.atleast_2d(factor_values))
    for row in {0, n_rows // 2, n_rows - 1, *(c.argmin() for c in columns), *(c.argmax() for c in columns)}:
        try:
            row_values = factor.compute_values({v.name: values[v.name][row : row + 1] for v in factor.variables}, 1)
        except FormulaError:
            row_values = np.array([np.nan])
        if not np.allclose(row_values[..., 0], factor_values[..., row], rtol=1e-9, atol=tolerance):
            term, name = factor.expression.text, factor.variables[0].name if factor.variables else "x"
            message = f"The term {term} is not row-wise: its value depends on other rows of the data."
            hint = f"Use center({name}) or scale({name}), which store their fitted state, or a constant."
            raise FormulaError(message, "non_elementwise_term", hint, term=term)
