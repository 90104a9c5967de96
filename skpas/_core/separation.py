"""Detection of separation by linear programming.

The likelihood of observation i increases with each entry of ``A[y_i] @ D_i @ params``, where A is
`Family.separation_constraints`. The data are separated if some direction d has ``A[y_i] @ D_i @ d >= 0`` for all i,
with at least one strict inequality. The likelihood then increases along d, and no maximum-likelihood estimate exists.
"""

from typing import NamedTuple

import numpy as np

from skpas._core.families import Family
from skpas._core.likelihood import ModelArrays
from skpas._core.parameters import ParameterLayout, generate_row_slices
from skpas.exceptions import FitError

_CONSTRAINT_BATCH_SIZE = 600
_FEASIBILITY_TOLERANCE = 1e-8
_SEPARATION_TOLERANCE = 1e-6
# A Newton step changes a separated constraint by about one logit or more, and in the limit the others by 0.
_MIN_SEPARATED_STEP = 0.3
_MAX_BINDING_STEP = 1e-3
_MIN_BINDING_EIGENVALUE = 1e-3


class Separation(NamedTuple):
    """The constraints and the directions of a separation.

    Attributes
    ----------
    separated_constraints : ndarray of shape (n_rows, n_constraints)
        A mask of the constraints that some feasible direction satisfies strictly.
    directions : ndarray of shape (n_fixed, n_directions)
        An orthonormal basis of the null space of the other constraints, in the coordinates ``params * scale``.
    scale : ndarray of shape (n_fixed,)
    """

    separated_constraints: np.ndarray
    directions: np.ndarray
    scale: np.ndarray

    def find_infinite_contrasts(self, contrasts: np.ndarray) -> np.ndarray:
        """Return a mask of the contrasts, one to a row, that have no finite maximum-likelihood estimate."""
        scaled = contrasts[:, : len(self.scale)] / self.scale
        return np.asarray(np.abs(scaled @ self.directions).max(axis=1) > 1e-6 * np.abs(scaled).max(axis=1))


def find_separation(
    family: Family, layout: ParameterLayout, arrays: ModelArrays, step: np.ndarray | None = None
) -> Separation | None:
    """Return the separation, or None if the maximum-likelihood estimate exists.

    `step` is the last Newton step. If it is a direction of separation, no linear program is solved.
    """
    program = _SeparationLinearProgram(family, layout, arrays)
    if step is not None and (separation := program.verify_direction(step)):
        return separation
    if not (is_separated := program.find_separated_constraints()).any():
        return None
    return Separation(is_separated, program.compute_null_space(is_separated, min_dimension=1), program.scale)


def is_separating_step(family: Family, layout: ParameterLayout, arrays: ModelArrays, step: np.ndarray) -> bool:
    """Return whether a Newton step looks like a direction of separation. `find_separation` then verifies it."""
    eta = layout.compute_linear_predictors(step, arrays.design)
    return _find_increasing_constraints(_evaluate_constraints(family.separation_constraints, arrays.y, eta)) is not None


def _find_increasing_constraints(values: np.ndarray) -> np.ndarray | None:
    """Return a mask of the clearly positive `values`; None if there is none, or if any other is not near 0."""
    is_increasing = values > _MIN_SEPARATED_STEP
    return (
        is_increasing if (is_increasing | (np.abs(values) < _MAX_BINDING_STEP)).all() and is_increasing.any() else None
    )


def _evaluate_constraints(constraints: np.ndarray, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Return ``A[y_i] @ eta_i``, of shape ``(n_rows, n_constraints)``, in Fortran order."""
    values, by_category = np.empty((constraints.shape[1], len(y))), constraints.transpose(1, 2, 0)
    for rows in generate_row_slices(len(y)):
        np.einsum("ejn,jn->en", by_category.take(y[rows], axis=2), eta[:, rows], out=values[:, rows])
    return values.T


class _SeparationLinearProgram:
    """The constraints of a data set, with columns and rows scaled so that the tolerances do not depend on units."""

    def __init__(self, family: Family, layout: ParameterLayout, arrays: ModelArrays) -> None:
        self.layout, self.constraints, self.y = layout, family.separation_constraints, arrays.y
        column_scales = np.array([_compute_median_magnitude(column) for column in arrays.design])
        self.design = arrays.design / column_scales[:, None]
        self.row_scales = np.maximum(np.abs(self.design).max(axis=0), 1e-300)
        self.design /= self.row_scales
        self.scale = layout.join_params(column_scales[None])[layout.fixed]

    def evaluate_constraints(self, direction: np.ndarray) -> np.ndarray:
        """Return ``A[y_i] @ D_i @ direction``, of shape ``(n_rows, n_constraints)``."""
        eta = self.layout.compute_linear_predictors(direction, self.design)
        return _evaluate_constraints(self.constraints, self.y, eta)

    def compute_null_space(self, is_separated: np.ndarray, min_dimension: int = 0, atol: float = 0.0) -> np.ndarray:
        """Return an orthonormal basis of the null space of the constraints that are not separated.

        An eigenvalue of their Gram matrix counts as 0 up to `atol`, plus a rounding error.
        """
        gram = np.zeros((self.layout.n_fixed, self.layout.n_fixed))
        for rows in generate_row_slices(len(self.y)):
            binding = self.constraints.transpose(1, 2, 0).take(self.y[rows], axis=2) * ~is_separated.T[:, None, rows]
            gram += self.layout.compute_information(np.einsum("ejn,ekn->jkn", binding, binding), self.design[:, rows])
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        return eigenvectors[:, : max(min_dimension, np.count_nonzero(eigenvalues <= atol + 1e-11 * eigenvalues[-1]))]

    def verify_direction(self, step: np.ndarray) -> Separation | None:
        """Return a separation if each constraint at `step` is near 0 or clearly positive, and stays so when projected.

        The projection is onto the null space of the constraints that are near 0. It includes the directions that they
        barely restrict, along which a small step would not exclude a further separation, so that those fail the check.
        """
        step = step * self.scale
        is_separated = _find_increasing_constraints(self.evaluate_constraints(step) * self.row_scales[:, None])
        if is_separated is None:
            return None
        directions = self.compute_null_space(is_separated, atol=_MIN_BINDING_EIGENVALUE)
        values = self.evaluate_constraints(directions @ (step @ directions)) * self.row_scales[:, None]
        is_valid = (is_separated & (values > 0.2) | ~is_separated & (np.abs(values) < 1e-9)).all()
        return Separation(is_separated, directions, self.scale) if is_valid else None

    def find_separated_constraints(self) -> np.ndarray:
        """Return a mask, ``(n_rows, n_constraints)``, of the separated constraints.

        Each round maximizes the sum of the constraints not yet marked, over feasible directions in the unit box. It
        uses constraint generation: start from a subset of the constraints, and add those that the solution violates.
        """
        layout, constraints, y, design = self.layout, self.constraints, self.y, self.design
        is_nonzero = (np.abs(constraints).sum(axis=2) > 0).take(y, axis=0)
        is_unmarked, working_set = is_nonzero.copy(), np.flatnonzero(is_nonzero)
        working_set = working_set[:: -(-len(working_set) // _CONSTRAINT_BATCH_SIZE)]
        while is_unmarked.any():
            objective = np.zeros(layout.n_fixed)
            for rows in generate_row_slices(len(y)):
                unmarked_sums = (constraints[y[rows]] * is_unmarked[rows, :, None]).sum(axis=1)
                objective += layout.compute_gradient(unmarked_sums.T, design[:, rows])
            while True:
                row_indices, constraint_indices = np.divmod(working_set, constraints.shape[1])
                jacobian = layout.compute_predictor_jacobian(design[:, row_indices])
                matrix = np.einsum("nj,jnp->np", constraints[y[row_indices], constraint_indices], jacobian)
                values = self.evaluate_constraints(_solve_linear_program(objective, matrix))
                violated = np.setdiff1d(np.flatnonzero(values < -_FEASIBILITY_TOLERANCE), working_set, True)
                if not len(violated):
                    break
                most_violated = violated[np.argsort(values.ravel()[violated])[:_CONSTRAINT_BATCH_SIZE]]
                working_set = np.concatenate([working_set, most_violated])
            if not (is_newly_separated := is_unmarked & (values > _SEPARATION_TOLERANCE)).any():
                break
            is_unmarked &= ~is_newly_separated
        return is_nonzero & ~is_unmarked


def _compute_median_magnitude(column: np.ndarray) -> float:
    """Return the median absolute value of at most 256 nonzero entries, or 1 if there is none."""
    (indices,) = column.astype(bool).nonzero()
    values = np.abs(column.take(indices[:: 1 + len(indices) // 256]))
    values.sort()
    return float(values[len(values) // 2]) if len(values) else 1.0


def _solve_linear_program(objective: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Maximize ``objective @ d`` subject to ``matrix @ d >= 0`` and ``-1 <= d <= 1``."""
    from scipy.optimize import milp

    result = milp(-objective, constraints=(matrix, 0, np.inf), bounds=(-1, 1))
    if result.x is None:
        message = f"The linear program that detects separation failed ({result.message})."
        raise FitError(message, "separation_check_failed", hint="Rescale the numeric predictors.")
    return result.x
