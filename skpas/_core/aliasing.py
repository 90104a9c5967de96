"""Selection of a linearly independent, well-conditioned basis for the columns of a design matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skpas._core.linalg import compute_cholesky, invert_symmetric
from skpas._core.parameters import generate_row_slices

_RANK_TOLERANCE = 1e-10  # The relative squared residual at or below which a column is aliased.
_ESTIMABILITY_TOLERANCE = 1e-4
_N_SCREENING_ROWS = 2048


@dataclass(frozen=True)
class ColumnBasis:
    """The map from a formula's matrix, ``(n_formula_columns, n_rows)``, to the fitted design.

    Attributes
    ----------
    fitted_columns, shift : ndarray of shape (n_columns,)
        The design is ``matrix[fitted_columns] - shift[:, None]``. `shift` is a column's mean if that is large relative
        to its SD, and otherwise 0.
    aliased_columns : ndarray of shape (n_aliased,)
    alias_coefficients : ndarray of shape (n_aliased, n_columns)
        In the training data, ``matrix[aliased_columns] = alias_coefficients @ design``.
    is_identity : bool
        Whether the design is the formula's matrix.
    """

    fitted_columns: np.ndarray
    shift: np.ndarray
    aliased_columns: np.ndarray
    alias_coefficients: np.ndarray
    is_identity: bool

    def transform_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Map observations, or differences of observations, from the formula's columns to the fitted columns."""
        return matrix if self.is_identity else matrix[self.fitted_columns] - self.shift[:, None] * matrix[0]

    def is_estimable(self, matrix: np.ndarray) -> np.ndarray:
        """Return a mask, ``(n_rows,)``, of the observations that satisfy the training data's aliasing relations."""
        if not len(self.aliased_columns):
            return np.ones(matrix.shape[1], dtype=bool)
        design, aliased = self.transform_matrix(matrix), matrix[self.aliased_columns]
        tolerance = _ESTIMABILITY_TOLERANCE * (np.abs(self.alias_coefficients) @ np.abs(design) + np.abs(aliased))
        return np.asarray((np.abs(self.alias_coefficients @ design - aliased) <= tolerance).all(axis=0))

    def build_column_combinations(self) -> np.ndarray:
        """Return the matrix A, ``(n_formula_columns, n_columns)``, for which ``matrix = A @ design``."""
        combinations = np.zeros((len(self.fitted_columns) + len(self.aliased_columns), len(self.fitted_columns)))
        combinations[self.fitted_columns] = np.eye(len(self.fitted_columns))
        combinations[self.fitted_columns, 0] += self.shift
        combinations[self.aliased_columns] = self.alias_coefficients
        return combinations

    def reorder_columns(self, order: np.ndarray) -> Self:
        """Return the basis whose design is ``design[order]``."""
        columns, shift, coefficients = self.fitted_columns[order], self.shift[order], self.alias_coefficients[:, order]
        return replace(self, fitted_columns=columns, shift=shift, alias_coefficients=coefficients, is_identity=False)


def compute_gram_matrix(matrix: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return ``matrix @ diag(weights) @ matrix.T``, for a matrix of shape ``(n_columns, n_rows)``."""
    gram = np.zeros((len(matrix), len(matrix)))
    for rows in generate_row_slices(len(weights)):
        gram += (matrix[:, rows] * weights[rows]) @ matrix[:, rows].T
    return gram


def project_onto_design(columns: np.ndarray, design: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress `columns`, ``(n_targets, n_rows)``, on `design` by weighted least squares.

    Return the coefficients, ``(n_targets, n_columns)``, and a mask of the targets that are in the span of the design.
    """
    gram = compute_gram_matrix(design, weights)
    coefficients, norms = (columns * weights) @ design.T @ invert_symmetric(gram), np.sqrt(columns**2 @ weights)
    is_in_span = np.sqrt((coefficients @ design - columns) ** 2 @ weights) <= 1e-6 * norms
    coefficients[np.abs(coefficients) * np.sqrt(gram.diagonal()) < 1e-7 * norms[:, None]] = 0
    return coefficients, is_in_span


def find_basis(matrix: np.ndarray, weights: np.ndarray, has_intercept: bool, drop_aliased: bool) -> ColumnBasis:
    """Select the fitted columns. If `drop_aliased`, omit each column in the span of the preceding columns."""
    n_columns = len(matrix)
    columns, shift = np.arange(n_columns), np.zeros(n_columns)
    # Columns that are well conditioned on the first rows are linearly independent on all rows.
    for n_rows in sorted({min(len(weights), _N_SCREENING_ROWS), len(weights)}):
        gram = compute_gram_matrix(matrix[:, :n_rows], weights[:n_rows])
        if (factor := compute_cholesky(gram)) is not None and (factor.diagonal() ** 2 > 1e-4 * gram.diagonal()).all():
            return ColumnBasis(columns, shift, columns[:0], np.empty((0, n_columns)), is_identity=True)
    if has_intercept:
        means = gram[0] / gram[0, 0]
        needs_centering = gram.diagonal() / gram[0, 0] < 1.001 * means**2
        shift[1:] = np.where(needs_centering, means, 0)[1:]
        if shift.any():
            gram = compute_gram_matrix(matrix - shift[:, None], weights)
            is_constant = gram.diagonal() < 1e-24 * gram[0, 0] * shift**2
            gram[is_constant] = gram[:, is_constant] = 0
    is_independent = find_independent_columns(gram) if drop_aliased else np.ones(n_columns, dtype=bool)
    fitted, aliased = columns[is_independent], columns[~is_independent]
    coefficients = np.zeros((len(aliased), len(fitted)))
    if len(aliased) and len(fitted):
        norms = np.sqrt(gram.diagonal())
        scaled_gram = gram[fitted] / norms[fitted, None]
        coefficients = np.linalg.solve(scaled_gram[:, fitted] / norms[fitted], scaled_gram[:, aliased]).T
        coefficients[np.abs(coefficients) < 1e-8 * norms[aliased, None]] = 0
        coefficients /= norms[fitted]
        coefficients[:, 0] += shift[aliased]
    return ColumnBasis(fitted, shift[fitted], aliased, coefficients, is_identity=not (len(aliased) or shift.any()))


def find_independent_columns(gram: np.ndarray) -> np.ndarray:
    """Return a mask of the columns outside the span of the preceding columns, by Cholesky skipping zero pivots."""
    factor, is_independent = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        residual = gram[j, j:] - factor[:j, j] @ factor[:j, j:]
        if residual[0] > _RANK_TOLERANCE * gram[j, j]:
            is_independent[j], factor[j, j:] = True, residual / np.sqrt(residual[0])
    return is_independent
