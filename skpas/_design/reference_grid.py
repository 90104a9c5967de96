"""Grids of predictor values for contrasts and margins, and the cells of categorical terms."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skpas._data.missing import get_missing_mask
from skpas._data.variables import Variable
from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData, factorize_rows
from skpas.exceptions import DataError, FormulaError

MAX_GRID_SIZE = 1000


class ReferenceValues(NamedTuple):
    """Encoded values of a variable: its `levels` if it is discrete, and its `fixed_values` when it is not varied."""

    levels: list[float] | None
    fixed_values: list[float]


def compute_reference_values(encoder: DesignEncoder, data: EncodedData) -> dict[str, ReferenceValues]:
    """Fix a factor at each of its levels, and a numeric variable at its weighted mean."""
    coded_columns = {f.expression.compile_code().column for f in encoder.factors if f.levels and f.expression.is_code}
    result = {}
    for name, variable in encoder.variables.items():
        values = data.values[name]
        if variable.is_factor or variable.kind == "b" or name in coded_columns:
            levels = list(range(len(variable.levels))) if variable.is_factor else np.unique(values).tolist()
            result[name] = ReferenceValues(levels, levels)
        else:
            minimum, maximum = float(values.min()), float(values.max())
            is_binary = minimum < maximum and ((values == minimum) | (values == maximum)).all()
            mean = float(values @ data.weights / data.weights.sum())
            result[name] = ReferenceValues([minimum, maximum] if is_binary else None, [mean])
    return result


def order_reference_first(encoder: DesignEncoder, values: dict[str, ReferenceValues]) -> dict[str, ReferenceValues]:
    """Sort the levels of each column inside ``C()`` into the order of its coding, with the reference level first."""
    result = dict(values)
    for factor_index, coding, *_ in (coding for _, codings in encoder.columns.products for coding in codings):
        factor = encoder.factors[factor_index]
        if coding is not None and factor.expression.is_code and (name := factor.expression.compile_code().column):
            levels = np.array(values[name].levels)
            codes = factor.compute_values({name: levels}, len(levels))
            order = np.lexsort((codes, coding[:, codes].any(axis=0)))
            result[name] = values[name]._replace(levels=levels[order].tolist())
    return result


def parse_grid_axes(spec: Any, encoder: DesignEncoder, defaults: dict[str, ReferenceValues]) -> dict[str, list[float]]:
    """Convert a column name, a list of names, or a dict from name to values to the encoded values of each column."""
    if not isinstance(spec, Mapping):
        spec = dict.fromkeys([] if spec is None else list(spec) if np.ndim(spec) else [spec])
    axes = {}
    for key, values in spec.items():
        if (name := str(key)) not in encoder.variables:
            names = ", ".join(map(repr, encoder.variables)) or "none"
            message = f"The model has no predictor {name!r}. Name a column that its formula uses: {names}."
            raise FormulaError(message, "unknown_predictor", column=name)
        if values is not None:
            axes[name] = _encode_axis(encoder.variables[name], list(values) if np.ndim(values) else [values])
        elif (levels := defaults[name].levels) is not None:
            axes[name] = levels
        else:
            message = f"{name!r} is numeric, so its values must be specified, as in {{{name!r}: [low, high]}}."
            raise FormulaError(message, "missing_grid_values", column=name)
    if np.prod([len(values) for values in axes.values()], dtype=float) > MAX_GRID_SIZE:
        raise FormulaError(f"{', '.join(axes)} have over {MAX_GRID_SIZE} combinations. Request fewer.", "size_limit")
    return axes


def _encode_axis(variable: Variable, values: list[Any]) -> list[float]:
    encoded_values = variable.encode_values(pd.Series(values, dtype=object).to_numpy())
    if not values or get_missing_mask(encoded_values) is not None:
        expected = f"among its levels {', '.join(map(repr, variable.levels))}" if variable.is_factor else "numbers"
        message = f"The values {values!r} for {variable.name!r} must be {expected}."
        raise DataError(message, "invalid_grid_values", column=variable.name)
    return encoded_values.tolist()


def expand_grid(axes: Mapping[str, list[float]]) -> dict[str, np.ndarray]:
    """Return every combination of the values, the last axis changing fastest."""
    return dict(zip(axes, map(np.array, zip(*product(*axes.values()), strict=True)), strict=True))


class Cells(NamedTuple):
    """The combinations of a categorical term's levels that occur, and the cell index of each row."""

    term_index: int
    levels: list[tuple[Any, ...]]
    row_cell_indices: np.ndarray

    def sum_by_cell(self, by_category: np.ndarray) -> np.ndarray:
        """Sum an array of shape (n_categories, n_rows) to shape (n_cells, n_categories)."""
        return np.array([np.bincount(self.row_cell_indices, values, len(self.levels)) for values in by_category]).T


def iterate_term_cells(encoder: DesignEncoder, data: EncodedData) -> Iterator[Cells]:
    """Yield the cells of each term that has only categorical and boolean factors."""
    for term_index, term in enumerate(encoder.terms):
        factors = [encoder.factors[index] for index in term]
        if not term or not all(f.levels or not f.expression.is_code and f.variables[0].kind == "b" for f in factors):
            continue
        factor_codes = [factor.compute_values(data.values, len(data)).ravel().astype(np.intp) for factor in factors]
        row_codes, n_codes = factorize_rows(factor_codes, len(data))
        representative_rows = np.full(n_codes, -1)
        representative_rows[row_codes] = np.arange(len(data))
        is_used = representative_rows >= 0
        levels = [
            [(factor.levels or (False, True))[code] for code in codes[representative_rows[is_used]].tolist()]
            for factor, codes in zip(factors, factor_codes, strict=True)
        ]
        yield Cells(term_index, list(zip(*levels, strict=True)), (is_used.cumsum() - 1).take(row_codes))
