"""Classification of contrasts, and of the subspaces that they span, as within or between participants."""

from typing import NamedTuple

import numpy as np

from skpas._core.aliasing import compute_gram_matrix
from skpas._core.linalg import invert_symmetric
from skpas._core.problem import EstimationProblem

_MAX_VARIANCE_RATIO = 2 + 1e-6  # A balanced design can give exactly 2, which rounding must not classify.


class WithinParticipantClassifier(NamedTuple):
    """Compares the design Z with W, which is Z centered within participants. It keeps no per-participant data.

    A contrast L is within participants if its variance ratio, ``L(W'W)⁺L' / L(Z'Z)⁻¹L'``, is at most 2. No result
    depends on the coding of the predictors or on the reference category.

    Attributes
    ----------
    n_between : int
        The number of dimensions of the design that are between participants.
    variance_ratios : ndarray of shape (n_fixed,)
    eigenvectors : ndarray of shape (n_fixed, n_fixed)
        The generalized eigenvalues and eigenvectors of ``(Z'Z, W'W)``, extended to the coefficients of all logits.
    """

    n_between: int
    variance_ratios: np.ndarray
    eigenvectors: np.ndarray

    def find_within_contrasts(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `contrast_matrix`, ``(n_contrasts, n_parameters)``, that are within."""
        squares = (contrast_matrix[:, : len(self.eigenvectors)] @ self.eigenvectors) ** 2
        return np.asarray(squares @ self.variance_ratios <= _MAX_VARIANCE_RATIO * squares.sum(axis=1))

    def find_within_subspace(self, contrast_matrix: np.ndarray) -> np.ndarray:
        """Return a basis of the within part of the row space of `contrast_matrix`, which has independent rows.

        The basis is the stationary points of the variance ratio in that space at which the ratio is at most 2.
        """
        orthonormal, triangular = np.linalg.qr((contrast_matrix[:, : len(self.eigenvectors)] @ self.eigenvectors).T)
        _, root_ratios, vectors = np.linalg.svd(
            orthonormal * np.sqrt(self.variance_ratios)[:, None], full_matrices=False
        )
        return vectors[root_ratios**2 <= _MAX_VARIANCE_RATIO] @ np.linalg.solve(triangular.T, contrast_matrix)


def build_classifier(problem: EstimationProblem, between_root: np.ndarray) -> WithinParticipantClassifier:
    """Decompose the design of `problem`, whose part between groups has the Gram matrix ``root @ root.T``."""
    arrays, family, layout = problem.arrays, problem.family, problem.layout
    gram = compute_gram_matrix(arrays.design, arrays.weights)
    ratios, eigenvectors = _compute_variance_ratios(gram, between_root @ between_root.T)
    n_between = int(np.count_nonzero(ratios > _MAX_VARIANCE_RATIO))
    if layout.n_logits > 1:
        # Both matrices are extended to all logits by the information at equal category probabilities.
        eta = family.compute_null_intercepts(np.ones(family.n_categories))
        logit_weights = family.compute_expected_information(eta[:, None])
        total, between = (
            layout.compute_information(logit_weights.repeat(root.shape[1], axis=2), root)
            for root in (np.linalg.cholesky(gram), between_root)
        )
        ratios, eigenvectors = _compute_variance_ratios(total, between)
    return WithinParticipantClassifier(n_between, ratios, eigenvectors)


def _compute_variance_ratios(total: np.ndarray, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the generalized eigenvalues, at most 1e12, and the eigenvectors of ``(total, total - between)``."""
    whitening = np.linalg.cholesky(invert_symmetric(total))
    between_proportions, eigenvectors = np.linalg.eigh(whitening.T @ between @ whitening)
    return 1 / np.maximum(1 - between_proportions, 1e-12), whitening @ eigenvectors
