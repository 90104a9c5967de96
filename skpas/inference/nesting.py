"""Factors that a formula nests in others, as ``arm / site`` does, and the combinations of their levels that occur."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from skpas._data.variables import Variable
from skpas._model.submodel import SubmodelResult


class NestedFactor(NamedTuple):
    """A factor `name` that occurs only in terms with all of `parents`.

    `weights` maps each observed tuple of the parents' levels and the factor's level to the reciprocal of the number of
    the factor's levels that were observed with those of the parents.
    """

    name: str
    parents: tuple[str, ...]
    weights: dict[tuple[Any, ...], float]

    def compute_weights(self, values: Mapping[str, np.ndarray], variables: Mapping[str, Variable]) -> np.ndarray:
        """Return the weight of each row of `values`, which is 0 if its combination of levels was not observed."""
        cells, cell_indices = _find_cells((*self.parents, self.name), values, variables)
        return np.array([self.weights.get(cell, 0.0) for cell in cells])[cell_indices]


def find_nested_factors(submodel: SubmodelResult) -> list[NestedFactor]:
    """Return the nested factors that lack a level within some level of their parents; none after `remove_data`."""
    encoder, nested_factors = submodel.encoder, []
    if encoder.is_hierarchical or not submodel.has_training_data:
        return []
    factor_names = [name for name, values in submodel.reference_values.items() if values.levels == values.fixed_values]
    terms = [encoder.get_term_variables(index) for index in range(len(encoder.terms))]
    for name in factor_names:
        parents = tuple(
            other
            for other in factor_names
            if {(name in term, other in term) for term in terms} - {(False, False)} == {(True, True), (False, True)}
        )
        if not parents:
            continue
        cells, _ = _find_cells((*parents, name), submodel.training_data.values, encoder.variables)
        parent_cells = [cell[:-1] for cell in cells]
        if set(product(parent_cells, (cell[-1] for cell in cells))) != {(cell[:-1], cell[-1]) for cell in cells}:
            weights = {cell: 1 / parent_cells.count(cell[:-1]) for cell in cells}
            nested_factors.append(NestedFactor(name, parents, weights))
    return nested_factors


def _find_cells(
    names: Sequence[str], values: Mapping[str, np.ndarray], variables: Mapping[str, Variable]
) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """Return the distinct tuples of the decoded levels of `names`, and the index of each row's tuple."""
    rows, indices = np.unique(np.column_stack([values[name] for name in names]), axis=0, return_inverse=True)
    cells = [tuple(variables[name].decode_value(code) for name, code in zip(names, row, strict=True)) for row in rows]
    return cells, indices.ravel()
