"""Cumulative logits."""

import numpy as np

from skpas._core.families.base import Derivatives, Family, ShiftDerivatives, compute_logistic_density

_TAIL_SIGNS = np.array([[1.0], [-1.0]])


class CumulativeFamily(Family):
    """Cumulative logits, ``logit P(Y > j) = eta[j]``.

    The active predictors are ``a = eta[y - 1]`` and ``b = eta[y]``, with ``a = inf`` in the first category and
    ``b = -inf`` in the last. For the logistic function F, this product form has no cancellation in either tail::

        P(y) = F(a) - F(b) = F(a) * F(-b) * (1 - exp(b - a))
        gradient of log P(y) = (F(-a) + r, -F(b) - r),    r = exp(b - a) / (1 - exp(b - a))
    """

    is_cumulative = True

    @property
    def separation_constraints(self) -> np.ndarray:
        shape = self.n_categories, self.n_logits
        return np.stack([np.eye(*shape, k=-1), -np.eye(*shape)], axis=1)

    def compute_null_intercepts(self, counts: np.ndarray) -> np.ndarray:
        return np.log(counts[:0:-1].cumsum()[::-1] / counts[:-1].cumsum())

    def find_nonmonotonic_rows(self, eta: np.ndarray) -> np.ndarray:
        return np.asarray((eta[1:] > eta[:-1]).any(axis=0))

    def compute_probabilities(self, eta: np.ndarray) -> np.ndarray:
        """Return the probabilities. Nonmonotonic predictors are sorted first, so that none is negative."""
        if (differences := eta[1:] - eta[:-1]).max() > 0:
            eta = -np.sort(-eta, axis=0)
            differences = eta[1:] - eta[:-1]
        odds = np.exp(np.clip(eta, -700, 700))
        result = np.empty((self.n_categories, *eta.shape[1:]))
        np.divide(1, 1 + odds, out=result[:-1])
        result[-1] = 1
        odds *= result[:-1]
        result[1:] *= odds
        result[1:-1] *= np.abs(np.expm1(differences, out=differences), out=differences)
        return result

    def compute_jacobian(self, eta: np.ndarray, probabilities: np.ndarray | None = None) -> np.ndarray:
        return self.separation_constraints.sum(axis=1)[:, :, None] * compute_logistic_density(eta)

    def encode_response(self, y: np.ndarray) -> np.ndarray:
        """Return the flat indices of a and b in eta, padded with a row of ``inf`` before and of ``-inf`` after."""
        return y * y.size + np.arange(2 * y.size).reshape(2, *y.shape)

    def gather_active_predictors(self, eta: np.ndarray, response: np.ndarray) -> np.ndarray:
        padded = np.empty((self.n_logits + 2, eta.shape[1]))
        padded[0], padded[1:-1], padded[-1] = np.inf, eta, -np.inf
        return padded.take(response)

    def gather_active_design(self, jacobian: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offset = np.array([np.where(y == 0, np.inf, 0), np.where(y == self.n_logits, -np.inf, 0)])
        return jacobian[np.clip([y - 1, y], 0, self.n_logits - 1), np.arange(len(y))], offset

    def compute_derivatives(self, active_eta: np.ndarray, response: np.ndarray, with_hessian: bool) -> Derivatives:
        # Operations are in place: `tails` holds (exp(-a), exp(b)), then (F(-a), F(b)), then the densities.
        tails = active_eta.copy()
        tails[0] *= -1
        np.exp(tails, out=tails)
        ratio = tails[0] * tails[1]
        interval_factor, tail_complements = 1 - ratio, 1 / (1 + tails)
        log_p = np.log(interval_factor * tail_complements[0] * tail_complements[1])
        ratio /= interval_factor
        tails *= tail_complements
        score = tails + ratio
        score[1] *= -1
        if not with_hessian:
            return log_p, score, None
        negative_hessian = np.empty((2, *active_eta.shape))
        ratio /= interval_factor
        tails *= tail_complements
        np.add(tails[0], ratio, out=negative_hessian[0, 0])
        np.add(tails[1], ratio, out=negative_hessian[1, 1])
        negative_hessian[1, 0] = np.negative(ratio, out=negative_hessian[0, 1])
        return log_p, score, negative_hessian

    def compute_shift_derivatives(self, active_eta: np.ndarray, response: np.ndarray) -> ShiftDerivatives:
        """The factor ``1 - exp(b - a)`` is invariant to a shift, so ``s = F(-a) - F(b)``."""
        tails = 1 / (1 + np.exp(active_eta * _TAIL_SIGNS))
        return tails[0] - tails[1], tails * (1 - tails), tails

    def compute_curvature_gradient(self, curvatures: np.ndarray, moments: np.ndarray) -> np.ndarray:
        return curvatures * (2 * moments - 1) * _TAIL_SIGNS

    def scatter_gradient(self, score: np.ndarray, response: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.n_logits + 2) * score.shape[1])
        padded[response] = score
        return padded.reshape(self.n_logits + 2, -1)[1:-1]

    def scatter_hessian(self, hessian: np.ndarray, response: np.ndarray) -> np.ndarray:
        diagonal = self.scatter_gradient(hessian.reshape(4, -1)[::3], response)
        off_diagonal = np.zeros(self.n_categories * response.shape[1])
        off_diagonal[response[0]] = hessian[0, 1]
        return _build_tridiagonal(diagonal, off_diagonal.reshape(self.n_categories, -1)[1:-1])

    def _compute_density_ratios(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the density ``f[j] = F(eta[j]) * F(-eta[j])``, ``f[j] / P(j)`` and ``f[j] / P(j + 1)``."""
        interval_factors = -np.expm1(eta[1:] - eta[:-1])
        interval_factors[interval_factors <= 0] = np.nan
        odds = np.exp(np.clip(eta, -300, 300))
        cdf = 1 / (1 + odds)
        survival = odds * cdf
        lower_ratio, upper_ratio = survival.copy(), cdf.copy()
        lower_ratio[1:] /= survival[:-1] * interval_factors
        upper_ratio[:-1] /= cdf[1:] * interval_factors
        return survival * cdf, lower_ratio, upper_ratio

    def compute_expected_information(self, eta: np.ndarray) -> np.ndarray:
        density, lower_ratio, upper_ratio = self._compute_density_ratios(eta)
        return _build_tridiagonal(density * (lower_ratio + upper_ratio), -upper_ratio[:-1] * density[1:])

    def compute_information_trace_gradient(self, eta: np.ndarray, fisher: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        density, lower_ratio, upper_ratio = self._compute_density_ratios(eta)
        entries = matrix.reshape(self.n_logits**2, -1)
        diagonal, off_diagonal = entries[:: self.n_logits + 1], entries[1 :: self.n_logits + 1]
        quadratic_forms = np.zeros((self.n_categories, eta.shape[1]))
        quadratic_forms[:-1] = lower_ratio**2 * diagonal
        quadratic_forms[1:] += upper_ratio**2 * diagonal
        quadratic_forms[1:-1] -= 2 * upper_ratio[:-1] * lower_ratio[1:] * off_diagonal
        density_term = 2 * np.tanh(eta / 2) * (fisher * matrix).sum(axis=1)
        return density * (quadratic_forms[:-1] - quadratic_forms[1:]) - density_term


def _build_tridiagonal(diagonal: np.ndarray, off_diagonal: np.ndarray) -> np.ndarray:
    """Return symmetric tridiagonal matrices, ``(size, size, n_rows)``, from a diagonal of shape ``(size, n_rows)``."""
    size, n_rows = diagonal.shape
    entries = np.zeros((size * size, n_rows))
    entries[:: size + 1] = diagonal
    entries[1 :: size + 1] = entries[size :: size + 1] = off_diagonal
    return entries.reshape(size, size, -1)
