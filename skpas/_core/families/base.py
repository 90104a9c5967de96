"""The interface of a response distribution."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from skpas._core.covariance_structure import NO_RANDOM_EFFECTS, CovarianceStructure
from skpas._core.parameters import ParameterLayout

Derivatives = tuple[np.ndarray, np.ndarray, np.ndarray | None]
ShiftDerivatives = tuple[np.ndarray, np.ndarray, np.ndarray]


class Family(ABC):
    """A map from K - 1 linear predictors `eta`, of shape ``(n_logits, n_rows)``, to the probabilities of K categories.

    An observation's *active* predictors are those on which its likelihood depends: by default, all of them.

    Attributes
    ----------
    is_cumulative : bool
        Whether the logits are cumulative, so that they must be ordered and their Hessian is tridiagonal.
    quadrature_scale_factor : float
        How much faster than the logistic function the probabilities can vary with a random intercept.
    """

    is_cumulative = False
    quadrature_scale_factor = 1.0

    def __init__(self, n_categories: int) -> None:
        self.n_categories, self.n_logits = n_categories, n_categories - 1
        self.n_active = 2 if self.is_cumulative else self.n_logits

    def build_layout(
        self, n_columns: int, n_specific: int, structure: CovarianceStructure = NO_RANDOM_EFFECTS
    ) -> ParameterLayout:
        """Return the layout of a design whose first `n_specific` columns have category-specific coefficients."""
        return ParameterLayout(self.n_logits, n_columns, n_specific, self.is_cumulative, structure)

    @cached_property
    def loading(self) -> np.ndarray:
        """The matrix, ``(n_logits, n_dimensions)``, by which a random intercept adds ``sd * loading @ z`` to eta."""
        return np.ones((self.n_logits, 1))

    @property
    @abstractmethod
    def separation_constraints(self) -> np.ndarray:
        """An array A, ``(n_categories, n_constraints, n_logits)``: P(k) increases with each entry of ``A[k] @ eta``."""

    @abstractmethod
    def compute_null_intercepts(self, counts: np.ndarray) -> np.ndarray:
        """Return the eta, ``(n_logits,)``, whose probabilities are proportional to `counts`, ``(n_categories,)``."""

    @abstractmethod
    def compute_probabilities(self, eta: np.ndarray) -> np.ndarray:
        """Return the probabilities, ``(n_categories, n_rows)``."""

    @abstractmethod
    def compute_jacobian(self, eta: np.ndarray, probabilities: np.ndarray | None = None) -> np.ndarray:
        """Return the derivatives of the probabilities in eta, ``(n_categories, n_logits, n_rows)``.

        `probabilities` is the result of `compute_probabilities`, if the caller has it.
        """

    @abstractmethod
    def encode_response(self, y: np.ndarray) -> np.ndarray:
        """Return the `response` argument of the other methods, ``(n_active, n_rows)``, from category codes."""

    @abstractmethod
    def compute_derivatives(self, active_eta: np.ndarray, response: np.ndarray, with_hessian: bool) -> Derivatives:
        """Return log P(y), its gradient in the active predictors and, if `with_hessian`, its negative Hessian.

        The shapes are ``(n_rows,)``, ``(n_active, n_rows)`` and ``(n_active, n_active, n_rows)``.
        """

    @abstractmethod
    def compute_shift_derivatives(self, active_eta: np.ndarray, response: np.ndarray) -> ShiftDerivatives:
        """Differentiate log P(y) in a shift of all linear predictors. Baseline logits must have two categories.

        Return the derivative s, ``(n_rows,)``; the curvatures ``-ds / d active_eta``, ``(n_active, n_rows)``, whose
        sum w is minus the second derivative; and the `moments` argument of `compute_curvature_gradient`.
        """

    @abstractmethod
    def compute_curvature_gradient(self, curvatures: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Return ``dw / d active_eta``, ``(n_active, n_rows)``, from the results of `compute_shift_derivatives`."""

    @abstractmethod
    def compute_expected_information(self, eta: np.ndarray) -> np.ndarray:
        """Return the Fisher information W about eta, ``(n_logits, n_logits, n_rows)``; NaN where eta is invalid."""

    @abstractmethod
    def compute_information_trace_gradient(self, eta: np.ndarray, fisher: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """Return the gradient of ``trace(W @ matrix)`` in eta, ``(n_logits, n_rows)``.

        `fisher` is W at `eta`. `matrix` is constant and symmetric, and has the shape of W.
        """

    def find_nonmonotonic_rows(self, eta: np.ndarray) -> np.ndarray:
        """Return a mask, ``(n_rows,)``, of the observations at which eta implies a negative probability."""
        return np.zeros(eta.shape[1:], dtype=bool)

    def gather_active_predictors(self, eta: np.ndarray, response: np.ndarray) -> np.ndarray:
        """Return the active predictors, ``(n_active, n_rows)``."""
        return eta

    def gather_active_design(self, jacobian: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the active predictors' design, ``(n_active, n_rows, n_fixed)``, and offset, ``(n_active, n_rows)``.

        `jacobian` is the result of `ParameterLayout.compute_predictor_jacobian`.
        """
        return jacobian, np.zeros(jacobian.shape[:2])

    def scatter_gradient(self, score: np.ndarray, response: np.ndarray) -> np.ndarray:
        """Expand a gradient in the active predictors to shape ``(n_logits, n_rows)``."""
        return score

    def scatter_hessian(self, hessian: np.ndarray, response: np.ndarray) -> np.ndarray:
        """Expand a Hessian in the active predictors to shape ``(n_logits, n_logits, n_rows)``."""
        return hessian


def compute_logistic_density(eta: np.ndarray) -> np.ndarray:
    """Return ``F(eta) * F(-eta)`` for the logistic function F, without overflow or cancellation."""
    odds = np.exp(-np.abs(eta))
    return np.asarray(odds / (1 + odds) ** 2)
