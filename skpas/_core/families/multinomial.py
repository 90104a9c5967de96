"""Binary, baseline-category and adjacent-category logits."""

from functools import cached_property

import numpy as np

from skpas._core.families.base import Derivatives, Family, ShiftDerivatives, compute_logistic_density

_MAX_LOG_ODDS = 600  # Above this, the log odds are shifted to prevent overflow.


class MultinomialLogitFamily(Family):
    """Binary, baseline-category and adjacent-category logits, for a coding matrix C, ``(n_categories, n_logits)``::

        p = softmax(C @ eta)
        gradient of log p[y] = C[y] - C.T @ p
        W = C.T @ (diag(p) - p @ p.T) @ C

    Row `reference` of C is 0. The other rows form the identity or, if `adjacent`, a lower triangular matrix of ones.
    """

    def __init__(self, n_categories: int, reference: int = 0, adjacent: bool = False) -> None:
        super().__init__(n_categories)
        self.reference, self.adjacent = reference, adjacent and n_categories > 2
        self.quadrature_scale_factor = max(1.0, self.n_logits / 2 * self.adjacent)
        self.nonreference_categories = np.array([k for k in range(n_categories) if k != reference])
        self.coding = np.zeros((n_categories, self.n_logits))
        self.coding[self.nonreference_categories] = np.tri(self.n_logits) if self.adjacent else np.eye(self.n_logits)
        self._coding_products = (self.coding[:, :, None] * self.coding[:, None]).reshape(n_categories, -1)

    @cached_property
    def loading(self) -> np.ndarray:
        """For baseline logits, an independent intercept for each category, in a Helmert basis. Each logit has SD 1."""
        if self.adjacent:
            return np.ones((self.n_logits, 1))
        order, category = np.arange(1, self.n_categories), np.arange(self.n_categories)[:, None]
        helmert = (order * (category == order) - (category < order)) / np.sqrt(2 * order * (order + 1))
        return helmert[self.nonreference_categories] - helmert[self.reference]

    @property
    def separation_constraints(self) -> np.ndarray:
        return self.coding[:, None] - self.coding

    def compute_null_intercepts(self, counts: np.ndarray) -> np.ndarray:
        log_counts = np.log(counts)
        if self.adjacent:
            return np.diff(log_counts)
        return log_counts[self.nonreference_categories] - log_counts[self.reference]

    def compute_probabilities(self, eta: np.ndarray) -> np.ndarray:
        odds, reference_odds, _ = self._compute_odds(eta)
        result, reference = np.empty((self.n_categories, *eta.shape[1:])), self.reference
        result[:reference], result[reference], result[reference + 1 :] = (
            odds[:reference],
            reference_odds,
            odds[reference:],
        )
        result /= _sum_first_axis(odds) + reference_odds
        return result

    def _compute_odds(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray | float, np.ndarray | None]:
        """Return the odds of the other categories and of the reference, over ``exp(shift)``, and `shift` or None."""
        log_odds = _multiply_first_axis(self.coding[1:], eta) if self.adjacent else eta
        if np.maximum.reduce(log_odds, axis=None, initial=0.0) < _MAX_LOG_ODDS:
            return np.exp(log_odds), 1.0, None
        shift = np.maximum(log_odds.max(axis=0), 0)
        return np.exp(log_odds - shift), np.exp(-shift), shift

    def compute_jacobian(self, eta: np.ndarray, probabilities: np.ndarray | None = None) -> np.ndarray:
        probabilities = self.compute_probabilities(eta) if probabilities is None else probabilities
        return probabilities[:, None] * (self.coding[:, :, None] - self.coding.T @ probabilities)

    def encode_response(self, y: np.ndarray) -> np.ndarray:
        return self.coding.T.take(y, axis=1)

    def compute_derivatives(self, active_eta: np.ndarray, response: np.ndarray, with_hessian: bool) -> Derivatives:
        probabilities, reference_odds, shift = self._compute_odds(active_eta)
        normalizer = _sum_first_axis(probabilities) + reference_odds
        probabilities /= normalizer
        log_p = _sum_first_axis(response * active_eta) - np.log(normalizer, out=normalizer)
        if shift is not None:
            log_p -= shift
        mean = _multiply_first_axis(self.coding[1:].T, probabilities) if self.adjacent else probabilities
        return log_p, response - mean, self._compute_covariance(probabilities, mean) if with_hessian else None

    def compute_shift_derivatives(self, active_eta: np.ndarray, response: np.ndarray) -> ShiftDerivatives:
        """The shift is the natural parameter of Y, so the derivatives are cumulants of Y and the indicators C[Y]."""
        if self.n_logits == 1:
            mean = 1 / (1 + np.exp(-active_eta))
            return response[0] - mean[0], mean * (1 - mean), mean
        probabilities, categories = self.compute_probabilities(active_eta), np.arange(float(self.n_categories))
        mean = categories.dot(probabilities)
        curvatures = self.coding.T.dot(probabilities * (categories[:, None] - mean))
        return response.sum(axis=0) - mean, curvatures, probabilities

    def compute_curvature_gradient(self, curvatures: np.ndarray, moments: np.ndarray) -> np.ndarray:
        if self.n_logits == 1:
            return curvatures * (1 - 2 * moments)
        categories = np.arange(float(self.n_categories))
        squared_deviations = (categories[:, None] - categories.dot(moments)) ** 2
        return self.coding.T.dot(moments * (squared_deviations - curvatures.sum(axis=0)))

    def _compute_covariance(self, probabilities: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return ``W = Cov(C[y])`` from the probabilities of the nonreference categories and ``mean = E[C[y]]``."""
        if self.n_logits == 1:
            return (mean * (1 - mean))[None]
        covariance = np.multiply(mean[:, None], -mean, order="C")
        entries = covariance.reshape(self.n_logits**2, *mean.shape[1:])
        if self.adjacent:
            entries += _multiply_first_axis(self._coding_products[1:].T, probabilities)
        else:
            entries[:: self.n_logits + 1] += probabilities
        return covariance

    def compute_expected_information(self, eta: np.ndarray) -> np.ndarray:
        if self.n_logits == 1:
            return compute_logistic_density(eta)[None]
        probabilities = self.compute_probabilities(eta)
        return self._compute_covariance(probabilities[self.nonreference_categories], self.coding.T @ probabilities)

    def compute_information_trace_gradient(self, eta: np.ndarray, fisher: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if self.n_logits == 1:
            return np.tanh(-0.5 * eta) * fisher[0] * matrix[0]
        probabilities = self.compute_probabilities(eta)
        mean = self.coding.T @ probabilities
        quadratic_forms = self._coding_products @ matrix.reshape(self.n_logits**2, -1)
        quadratic_forms -= 2 * self.coding @ (matrix * mean).sum(axis=1)
        quadratic_forms *= probabilities
        return self.coding.T @ quadratic_forms - mean * quadratic_forms.sum(axis=0)


def _multiply_first_axis(matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Return ``np.tensordot(matrix, array, 1)``, with less overhead."""
    return matrix.dot(array.reshape(len(array), -1)).reshape(len(matrix), *array.shape[1:])


def _sum_first_axis(array: np.ndarray) -> np.ndarray:
    return array[0] if len(array) == 1 else array.sum(axis=0)
