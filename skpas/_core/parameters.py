"""The map from the parameter vector to the linear predictors, and the chain rule for its derivatives."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from skpas._core.covariance_structure import NO_RANDOM_EFFECTS, CovarianceStructure

# Batches of these sizes keep temporary arrays in the CPU cache.
MAX_BATCH_ROWS = 8192
MAX_BATCH_ELEMENTS = 2**17
MIN_START_SD = 0.5
MAX_FEASIBLE_SD = 40.0


def generate_row_slices(n_rows: int, size: int = MAX_BATCH_ROWS) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` rows that cover ``range(n_rows)``."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


class ParameterLayout:
    """The named blocks of the parameter vector, and the linear map from it to the linear predictors.

    For observation i with design column x_i, and derivatives u_i and -W_i of its log-likelihood in eta_i::

        eta_i - offset_i = params[index] @ x_i = D_i @ params[fixed]
        gradient = sum_i D_i.T @ u_i
        information = sum_i D_i.T @ W_i @ D_i

    Parameters
    ----------
    n_logits, n_columns : int
        The shape of the coefficient matrix.
    n_specific : int
        The number of leading design columns that have one coefficient for each logit. Each remaining column has one
        coefficient that all logits share.
    is_tridiagonal : bool
        Whether every W_i is tridiagonal.
    structure : CovarianceStructure
        The covariance parameters of the random effects.

    Attributes
    ----------
    fixed : slice
        The fixed effects: the category-specific coefficients of each logit in turn, then the shared coefficients.
    covariance : slice
        The covariance parameters; empty without random effects.
    index : ndarray of shape (n_logits, n_columns)
        The parameter index of each entry of the coefficient matrix.
    thresholds : ndarray of shape (n_logits,)
        The indices for the first design column, which is the intercept if the model has one.
    coefficients : ndarray of shape (n_logits, n_columns - 1)
        The indices for the other design columns.
    sd_indices : ndarray of int
        The diagonal of the covariance factor. The likelihood is even in each column of the factor, so 0 is stationary.
    """

    def __init__(
        self,
        n_logits: int,
        n_columns: int,
        n_specific: int,
        is_tridiagonal: bool,
        structure: CovarianceStructure = NO_RANDOM_EFFECTS,
    ) -> None:
        self.structure, n_covariance = structure, structure.n_parameters
        self.n_logits, self.n_columns, self.is_tridiagonal = n_logits, n_columns, is_tridiagonal
        self.n_category_specific_columns = n_specific = n_columns if n_logits == 1 else n_specific
        self.n_category_specific_parameters = shared_start = n_logits * n_specific
        self.n_fixed = shared_start + n_columns - n_specific
        self.n_covariance, self.n_parameters = n_covariance, self.n_fixed + n_covariance
        self.fixed, self.covariance = slice(0, self.n_fixed), slice(self.n_fixed, self.n_parameters)
        self.index = np.empty((n_logits, n_columns), dtype=np.intp)
        self.index[:, :n_specific] = np.arange(shared_start).reshape(n_logits, -1)
        self.index[:, n_specific:] = np.arange(shared_start, self.n_fixed)
        self.thresholds, self.coefficients = self.index[:, 0], self.index[:, 1:]
        self.sd_indices = self.n_fixed + structure.diagonal_indices

    def with_covariance(self, structure: CovarianceStructure) -> "ParameterLayout":
        """Return a layout with the same fixed effects and the covariance parameters of `structure`."""
        n_specific = self.n_category_specific_columns
        return ParameterLayout(self.n_logits, self.n_columns, n_specific, self.is_tridiagonal, structure)

    def join_params(self, fixed: np.ndarray, covariance: np.ndarray | float = 0.0) -> np.ndarray:
        """Return a parameter vector from its blocks.

        `fixed` has shape ``(n_fixed,)`` or ``(n_logits, n_columns)``. `covariance` is broadcast to its block.
        """
        params = np.empty(self.n_parameters)
        params[self.fixed if fixed.ndim == 1 else self.index], params[self.covariance] = fixed, covariance
        return params

    def move_off_boundary(self, params: np.ndarray) -> np.ndarray:
        """Return a copy of `params` for use as a starting value, with each SD at least `MIN_START_SD`."""
        start = params.copy()
        start[self.sd_indices] = np.maximum(np.abs(params[self.sd_indices]), MIN_START_SD)
        return start

    def get_intercept_sd(self, params: np.ndarray) -> float:
        """Return the SD of a model's single random intercept, or 0 if it has no random effects."""
        return params[self.covariance].item() if self.n_covariance else 0.0

    def get_max_sd(self, params: np.ndarray) -> float:
        """Return the largest absolute entry of the covariance factor, in logits, or 0 without random effects."""
        return max(map(abs, params[self.covariance].tolist()), default=0.0)

    def compute_row_sds(self, params: np.ndarray, effect_designs: Sequence[np.ndarray] = ()) -> np.ndarray:
        """Return the SD of the sum of each observation's random effects, ``(n_rows,)``.

        The shape is ``(1,)`` if every term is an intercept, and ``(0,)`` without random effects.
        """
        theta, structure = params[self.covariance], self.structure
        if structure.is_intercept_only and len(theta) <= 1:
            return np.abs(theta)
        return np.linalg.norm(structure.build_factor(theta).T @ structure.standardize_effects(effect_designs), axis=0)

    @cached_property
    def logit_pairs(self) -> np.ndarray:
        """The indices j <= k at which W can be nonzero, of shape ``(2, n_pairs)``."""
        n_logits, bandwidth = self.n_logits, 2 if self.is_tridiagonal else self.n_logits
        return np.array([(j, k) for j in range(n_logits) for k in range(j, min(n_logits, j + bandwidth))]).T

    @property
    def information_cost(self) -> int:
        """The number of multiplications for each observation in `compute_information`."""
        n_pairs, n_specific = 1 if self.n_logits == 1 else self.logit_pairs.shape[1], self.n_category_specific_columns
        return n_pairs * n_specific**2 + (self.n_columns - n_specific) * self.n_fixed

    @property
    def batch_size(self) -> int:
        """The number of observations whose matrices W fit in the CPU cache."""
        return max(1024, min(MAX_BATCH_ROWS, MAX_BATCH_ELEMENTS // self.n_logits**2))

    def compute_linear_predictors(
        self, params: np.ndarray, design: np.ndarray, offset: np.ndarray | None = None
    ) -> np.ndarray:
        """Return eta, ``(n_logits, n_rows)``, for a design of shape ``(n_columns, n_rows)``."""
        eta = params[self.index].dot(design) if design.flags.c_contiguous else params[self.index] @ design
        return eta if offset is None else eta + offset

    def accumulate_parameter_gradient(self, coefficient_gradient: np.ndarray) -> np.ndarray:
        """Map a gradient in the coefficient matrix, ``(n_logits, n_columns)``, to one of shape ``(n_fixed,)``."""
        if self.n_fixed == self.n_category_specific_parameters:
            return coefficient_gradient.ravel()
        return np.bincount(self.index.ravel(), coefficient_gradient.ravel(), self.n_fixed)

    def compute_gradient(self, score: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return ``sum_i D_i.T @ u_i``, ``(n_fixed,)``, for u of shape ``(n_logits, n_rows)``."""
        return self.accumulate_parameter_gradient(score @ design.T)

    def compute_information(self, negative_hessian: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return ``sum_i D_i.T @ W_i @ D_i``, ``(n_fixed, n_fixed)``, for W as ``(n_logits, n_logits, n_rows)``."""
        if self.n_logits == 1:
            return (design * negative_hessian[0]) @ design.T
        n_specific, start = self.n_category_specific_columns, self.n_category_specific_parameters
        specific_design, shared_design = design[:n_specific], design[n_specific:]
        information = np.empty((self.n_fixed, self.n_fixed))
        information[:start, :start] = self._compute_specific_information(negative_hessian, specific_design)
        if len(shared_design):
            logit_sums = negative_hessian.sum(axis=0)
            cross_block = (logit_sums[:, None] * specific_design).reshape(start, -1) @ shared_design.T
            information[:start, start:], information[start:, :start] = cross_block, cross_block.T
            information[start:, start:] = (shared_design * logit_sums.sum(axis=0)) @ shared_design.T
        return information

    def _compute_specific_information(self, negative_hessian: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return the category-specific block: ``X @ diag(W[j, k]) @ X.T`` for each pair of logits j, k."""
        if (n_specific := len(design)) == 1:
            return negative_hessian @ design[0] ** 2
        first, second = self.logit_pairs
        pair_weights, n_products = negative_hessian[first, second][:, None], len(first) * n_specific
        products = np.zeros((n_products, n_specific))
        for rows in generate_row_slices(design.shape[1], max(256, MAX_BATCH_ELEMENTS // n_products)):
            products += (pair_weights[..., rows] * design[:, rows]).reshape(n_products, -1) @ design[:, rows].T
        information = np.zeros((self.n_logits, n_specific) * 2)
        information[first, :, second] = information[second, :, first] = products.reshape(-1, n_specific, n_specific)
        return information.reshape(self.n_category_specific_parameters, -1)

    def compute_predictor_covariance(self, covariance: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return ``D_i @ covariance @ D_i.T`` as ``(n_logits, n_logits, n_rows)``; valid only at `logit_pairs`."""
        if self.n_logits == 1:
            return np.einsum("cn,cn->n", covariance.dot(design), design)[None, None]
        n_specific, start = self.n_category_specific_columns, self.n_category_specific_parameters
        specific_design, shared_design, (first, second) = design[:n_specific], design[n_specific:], self.logit_pairs
        blocks = covariance[:start, :start].reshape((self.n_logits, n_specific) * 2)
        if n_specific == 1:
            result = blocks[:, 0] * specific_design[0] ** 2
        else:
            result = np.zeros((self.n_logits, self.n_logits, design.shape[1]))
            stacked = blocks[first, :, second].reshape(-1, n_specific)
            for rows in generate_row_slices(design.shape[1], max(256, MAX_BATCH_ELEMENTS // len(stacked))):
                products = (stacked @ specific_design[:, rows]).reshape(len(first), n_specific, -1)
                forms = np.einsum("pcn,cn->pn", products, specific_design[:, rows])
                result[first, second, rows] = result[second, first, rows] = forms
        if len(shared_design):
            products = covariance[: self.n_fixed, start : self.n_fixed] @ shared_design
            terms = np.einsum("jcn,cn->jn", products[:start].reshape(self.n_logits, n_specific, -1), specific_design)
            terms += np.einsum("cn,cn->n", products[start:], shared_design) / 2
            result += terms
            result += terms[:, None]
        return np.asarray(result)

    def compute_predictor_jacobian(self, design: np.ndarray) -> np.ndarray:
        """Return the matrices D_i, as ``(n_logits, n_rows, n_fixed)``."""
        jacobian = np.zeros((self.n_logits, design.shape[1], self.n_fixed))
        n_specific = self.n_category_specific_columns
        for logit, block in enumerate(jacobian):
            block[:, logit * n_specific : (logit + 1) * n_specific] = design[:n_specific].T
        jacobian[:, :, self.n_category_specific_parameters :] = design[n_specific:].T
        return jacobian
