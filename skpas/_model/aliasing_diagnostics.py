"""Identification of the design columns whose coefficients are not estimable."""

import numpy as np

from skpas._core.aliasing import ColumnBasis
from skpas._design.design_matrix import DesignEncoder
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_list
from skpas.exceptions import AliasingWarning


def diagnose_aliasing(encoder: DesignEncoder, basis: ColumnBasis) -> tuple[list[Diagnostic], np.ndarray]:
    """Return a diagnostic if there are aliased columns, and the indices of all non-estimable columns.

    Besides the aliased columns, those are the columns confounded with one, whose coefficients would estimate something
    other than their names say: those marginal to an aliased interaction, and all of them if a factor loses only some
    of its levels. When a whole term is aliased, the other coefficients are those of the model without it.
    """
    if not len(basis.aliased_columns):
        return [], basis.aliased_columns
    names, terms = encoder.columns.names, [set(encoder.terms[index]) for index in encoder.columns.term_indices]
    transform = basis.transform_matrix(np.eye(len(names)))
    dependencies = abs(basis.alias_coefficients @ transform) > 1e-6 * abs(basis.alias_coefficients) @ abs(transform)
    factor_terms = [terms[k] for k in basis.fitted_columns if any(encoder.factors[j].levels for j in terms[k])]
    confounded_columns = set()
    for alias_index, column in np.argwhere(dependencies).tolist():
        aliased_term = terms[basis.aliased_columns[alias_index]]
        if aliased_term in factor_terms or len(aliased_term) > 1 and terms[column] <= aliased_term:
            confounded_columns.add(column)
    message = (
        f"No estimate exists for {format_list(names[k] for k in basis.aliased_columns)}: "
        f"{'each' if len(basis.aliased_columns) > 1 else 'it'} is constant, empty or determined by the other columns "
        "(aliased)."
    )
    if confounded_columns:
        message += (
            f" Nor does one for {format_list(names[k] for k in sorted(confounded_columns))}, which cannot be told apart"
            " from it, as when a cell at a reference level is empty, or a level occurs with just one level of another "
            "predictor."
        )
    cli_hint = (
        "Any other estimates are those of the model without it. Drop a predictor that repeats others, or merge levels "
        "that leave a cell empty."
    )
    hint = f"contrasts() gives the comparisons that exist. {cli_hint}" if confounded_columns else cli_hint
    indices = np.array([*basis.aliased_columns, *sorted(confounded_columns)])
    columns = tuple(names[k] for k in indices)
    return [Diagnostic(message, "aliased_columns", hint, cli_hint, AliasingWarning, columns=columns)], indices
