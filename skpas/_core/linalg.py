"""Factorization and inversion of symmetric matrices."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

# SciPy's LAPACK wrappers have the least overhead on small matrices. Above about this size they start a second thread
# pool, whose contention with NumPy's makes a fit ten times slower. SciPy's solvers do so at smaller sizes.
_MAX_SCIPY_SIZE = 60


def compute_cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """Return the upper triangular U with ``U.T @ U = matrix``; None if `matrix` is not positive definite."""
    if len(matrix) <= _MAX_SCIPY_SIZE:
        factor, error_code = dpotrf(matrix)
        return None if error_code else factor
    try:
        return np.linalg.cholesky(matrix, upper=True)
    except np.linalg.LinAlgError:
        return None


def compute_gram_root(matrix: np.ndarray) -> np.ndarray:
    """Return the upper triangular U with a nonnegative diagonal and ``U.T @ U = matrix @ matrix.T``, at any rank."""
    root = np.asarray(np.linalg.qr(matrix.T, mode="r"))
    return root * np.where(root.diagonal() < 0, -1, 1)[:, None]


def invert_from_cholesky(factor: np.ndarray) -> np.ndarray:
    """Return the inverse of ``factor.T @ factor``, for an upper triangular `factor`."""
    inverse_factor = invert_triangular(factor)
    return inverse_factor.dot(inverse_factor.T)


def invert_triangular(factor: np.ndarray) -> np.ndarray:
    """Invert recursively by blocks: ``[[A, B], [0, C]]⁻¹ = [[A⁻¹, -A⁻¹ B C⁻¹], [0, C⁻¹]]``."""
    if len(factor) <= _MAX_SCIPY_SIZE:
        return dtrtri(factor)[0]
    half, inverse = len(factor) // 2, np.zeros_like(factor)
    inverse[:half, :half] = upper_left = invert_triangular(factor[:half, :half])
    inverse[half:, half:] = lower_right = invert_triangular(factor[half:, half:])
    inverse[:half, half:] = -upper_left @ factor[:half, half:] @ lower_right
    return inverse


def map_eigenvalues(matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return the symmetric `matrix` with `function` applied to its eigenvalues."""
    if len(matrix) == 1:
        return function(matrix)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * function(eigenvalues)).dot(eigenvectors.T)


def invert_symmetric(matrix: np.ndarray) -> np.ndarray:
    """Invert a symmetric matrix.

    If it is not positive definite, it is scaled to a unit diagonal and each eigenvalue is replaced by its absolute
    value, with a floor of 1e-10. The result is positive definite, so a Newton step is an ascent direction.
    """
    if not len(matrix):
        return matrix
    if (factor := compute_cholesky(matrix)) is not None:
        return invert_from_cholesky(factor)
    diagonal = np.abs(matrix.diagonal())
    scale = 1 / np.sqrt(np.maximum(diagonal, 1e-30 * diagonal.max() + 1e-100))
    eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(matrix * scale * scale[:, None]))
    eigenvectors *= scale[:, None]
    return (eigenvectors / np.maximum(np.abs(eigenvalues), 1e-10)) @ eigenvectors.T
