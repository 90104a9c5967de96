"""The parameterization of the covariance matrices of the random effects."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from skpas._core.linalg import compute_gram_root
from skpas.exceptions import FitError

_RANK_TOLERANCE = 1e-7
_BOUNDARY_TOLERANCE = 1e-9


class CovarianceTerm(NamedTuple):
    """One random-effect term. Its raw effects design z is standardized as ``transform.T @ z``."""

    transform: np.ndarray
    is_correlated: bool = True


class CovarianceSummary(NamedTuple):
    """The SD of one raw effect, or the correlation of two, with its gradient in theta.

    If `sd_index` is not None, the SD is `scale` times the diagonal entry of L with that index.
    """

    term_index: int
    effect_indices: tuple[int, ...]
    estimate: float
    gradient: np.ndarray
    is_on_boundary: bool
    sd_index: int | None = None
    scale: float = 1.0


class CovarianceStructure:
    """The map from the covariance parameters theta to the covariance of the random effects of one observation::

        covariance = T @ L(theta) @ L(theta).T @ T.T

    T and L are block diagonal, with a block for each term. The constant T standardizes the effects, so that theta is
    in logits whatever their units. Each block of L is lower triangular, or diagonal for an uncorrelated term. Theta is
    unconstrained: a singular covariance is an interior point, at which a column of L is zero.

    Attributes
    ----------
    effect_slices : list of slice
        The rows and columns of each term in L.
    factor_indices : tuple of two ndarray of shape (n_covariance,)
        The row and column in L of each entry of theta.
    diagonal_indices : ndarray of shape (n_effects,)
        The entries of theta on the diagonal of L.
    covariance_blocks : list of slice
        The irreducible diagonal blocks of L: one for each correlated term, and one for each uncorrelated effect.
    block_terms : list of int
        The index of each block's term.
    is_intercept_only : bool
        Whether every term is an intercept, so that no effects design is needed.
    """

    def __init__(self, terms: Sequence[CovarianceTerm] = (), is_intercept_only: bool = True) -> None:
        self.terms, self.is_intercept_only = tuple(terms), is_intercept_only
        self.is_single_intercept = is_intercept_only and len(terms) == 1
        self.n_effects = sum(len(term.transform) for term in terms)
        self.transform = np.zeros((self.n_effects, self.n_effects))
        self.effect_slices: list[slice] = []
        self.covariance_blocks: list[slice] = []
        self.block_terms: list[int] = []
        stop = 0
        for term_index, (transform, is_correlated) in enumerate(terms):
            start, stop = stop, stop + len(transform)
            self.effect_slices.append(effects := slice(start, stop))
            blocks = [effects] if is_correlated else [slice(i, i + 1) for i in range(start, stop)]
            self.covariance_blocks += blocks
            self.block_terms += [term_index] * len(blocks)
            self.transform[effects, effects] = transform
        entries = [
            (row, column)
            for block in self.covariance_blocks
            for column in range(block.start, block.stop)
            for row in range(column, block.stop)
        ]
        rows, columns = np.array(entries, dtype=np.intp).reshape(-1, 2).T
        self.factor_indices, self.n_parameters = (rows, columns), len(entries)
        self.diagonal_indices = np.flatnonzero(rows == columns)

    def build_factor(self, theta: np.ndarray) -> np.ndarray:
        """Return L, ``(n_effects, n_effects)``."""
        factor = np.zeros((self.n_effects, self.n_effects))
        factor[self.factor_indices] = theta
        return factor

    def standardize_effects(self, effect_designs: Sequence[np.ndarray], n_rows: int = 1) -> np.ndarray:
        """Return ``T.T @ z``, ``(n_effects, n_rows)``. `n_rows` is used only if every term is an intercept."""
        if self.is_intercept_only:
            return np.ones((self.n_effects, n_rows))
        return self.transform.T @ np.concatenate(effect_designs)

    def compute_covariances(self, theta: np.ndarray) -> list[np.ndarray]:
        """Return the covariance matrix of the raw effects of each term."""
        factor = self.transform @ self.build_factor(theta)
        return [factor[effects] @ factor[effects].T for effects in self.effect_slices]

    def is_singular(self, theta: np.ndarray) -> bool:
        """Return whether the covariance matrix of any term is singular."""
        return not theta[self.diagonal_indices].all()

    def summarize_parameters(self, theta: np.ndarray) -> list[CovarianceSummary]:
        """Return the SDs, then the correlations, of each term in turn. A correlation with an SD of 0 is NaN."""
        factor, (rows, columns) = self.transform @ self.build_factor(theta), self.factor_indices
        covariance = factor @ factor.T
        jacobian = self.transform[:, None, rows] * factor[:, columns]
        jacobian = jacobian + jacobian.swapaxes(0, 1)
        sds, summaries = np.sqrt(covariance.diagonal()), []
        inverse_sds = np.divide(1, sds, out=np.zeros(len(sds)), where=sds > 0)
        sd_gradients = jacobian.diagonal().T * inverse_sds[:, None] / 2
        for term_index, (term, effects) in enumerate(zip(self.terms, self.effect_slices, strict=True)):
            indices, start = range(effects.start, effects.stop), effects.start
            is_diagonal = len(indices) == 1 or not term.is_correlated
            for i in indices:
                summary = CovarianceSummary(term_index, (i - start,), float(sds[i]), sd_gradients[i], not sds[i])
                summaries.append(summary._replace(sd_index=i, scale=self.transform[i, i]) if is_diagonal else summary)
            for i, j in () if is_diagonal else combinations(indices, 2):
                scale = inverse_sds[i] * inverse_sds[j] or np.nan
                correlation = float(np.clip(covariance[i, j] * scale, -1, 1))
                log_sd_gradient = sd_gradients[i] * inverse_sds[i] + sd_gradients[j] * inverse_sds[j]
                gradient = jacobian[i, j] * scale - correlation * log_sd_gradient
                is_on_boundary = not abs(correlation) < 1 - _BOUNDARY_TOLERANCE
                pair = (i - start, j - start)
                summaries.append(CovarianceSummary(term_index, pair, correlation, gradient, is_on_boundary))
        return summaries


NO_RANDOM_EFFECTS = CovarianceStructure()
RANDOM_INTERCEPT = CovarianceStructure([CovarianceTerm(np.ones((1, 1)))])


class _WeightedEffects(Protocol):
    @property
    def weights(self) -> np.ndarray: ...

    @property
    def effect_designs(self) -> tuple[np.ndarray, ...]: ...


def build_covariance_structure(arrays: _WeightedEffects, is_correlated: Sequence[bool]) -> CovarianceStructure:
    """Return the structure of a `ModelArrays`, given for each random-effect term whether its effects are correlated.

    Correlated effects are orthonormalized over the observations. Uncorrelated effects are only scaled, to a mean
    square of 1, because a rotation would change the model.
    """
    if all(len(design) == 1 and (design == 1).all() for design in arrays.effect_designs):
        n_terms = len(is_correlated)
        if n_terms <= 1:
            return RANDOM_INTERCEPT if n_terms else NO_RANDOM_EFFECTS
        return CovarianceStructure(RANDOM_INTERCEPT.terms * n_terms)
    terms, root_weights = [], np.sqrt(arrays.weights / arrays.weights.sum())
    for term_index, (design, correlated) in enumerate(zip(arrays.effect_designs, is_correlated, strict=True)):
        weighted = design * root_weights
        norms = np.sqrt(np.vecdot(weighted, weighted))
        root = compute_gram_root(weighted) if correlated and len(design) > 1 else np.diag(norms)
        if len(root) < len(design) or not (root.diagonal() > _RANK_TOLERANCE * norms).all():
            raise FitError(
                f"The effects of random term {term_index + 1} are zero or linearly dependent in the fitted rows.",
                "unidentified_random_term",
                hint="Remove the redundant effect from that term.",
                term_index=term_index,
            )
        terms.append(CovarianceTerm(np.linalg.inv(root), correlated))
    return CovarianceStructure(terms, is_intercept_only=False)
