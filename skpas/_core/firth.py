"""Firth's penalty, the log of Jeffreys' prior."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from skpas._core.families import Family
from skpas._core.likelihood import ModelArrays
from skpas._core.linalg import compute_cholesky, invert_from_cholesky
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.parameters import ParameterLayout, generate_row_slices

_MAX_EXACT_HESSIAN_MULTIPLICATIONS = 3e5


def has_exact_firth_hessian(layout: ParameterLayout, n_rows: int) -> bool:
    """Return whether the penalty's information is exact, which is affordable with one logit and a small design."""
    return layout.n_logits == 1 and n_rows * layout.n_fixed**3 <= _MAX_EXACT_HESSIAN_MULTIPLICATIONS


class FirthPenalty:
    """The penalty for the expected information ``I = sum_i w_i * D_i.T @ W_i @ D_i``::

        value = log det(I) / 2
        gradient = sum_i D_i.T @ (d trace(W_i @ Q_i) / d eta_i),    Q_i = w_i / 2 * D_i @ I⁻¹ @ D_i.T held constant

    The Hessian is approximated by that of adding each observation's leverage to its weight, which is exact for a
    saturated multinomial model. If `has_exact_firth_hessian`, `_compute_exact_information` replaces it.
    """

    def __init__(self, family: Family, layout: ParameterLayout, arrays: ModelArrays) -> None:
        self.family, self.layout, self.is_exact = family, layout, has_exact_firth_hessian(layout, len(arrays))
        if arrays.cluster_codes is not None and arrays.offset is None:
            arrays = _merge_identical_rows(arrays)
        self.batches = [
            (arrays.design[:, rows], arrays.get_offset(rows), arrays.weights[rows])
            for rows in ([slice(None)] if self.is_exact else generate_row_slices(len(arrays)))
        ]

    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        family, layout = self.family, self.layout
        batches = self._iterate_row_informations(params)
        # W has n_logits² entries for each row, so in a large model it is computed again instead of being stored.
        if is_retained := len(self.batches) == 1 or family.n_logits == 1:
            batches = list(batches)
        blocks = [layout.compute_information(expected * weights, design) for design, weights, _, expected in batches]
        factor = compute_cholesky(reduce(np.add, blocks))
        if factor is None or not math.isfinite(value := sum(map(math.log, factor.diagonal().tolist()))):
            return INFEASIBLE
        covariance, gradients, informations = invert_from_cholesky(factor), [], []
        for design, weights, eta, expected in batches if is_retained else self._iterate_row_informations(params):
            eta_covariance = layout.compute_predictor_covariance(0.5 * covariance, design)
            eta_covariance *= weights
            score = family.compute_information_trace_gradient(eta, expected, eta_covariance)
            gradients.append(layout.compute_gradient(score, design))
            if with_information and self.is_exact:
                informations.append(self._compute_exact_information(eta, expected, eta_covariance, covariance))
            elif with_information:
                leverage = np.einsum("jkn,jkn->n", expected, eta_covariance) * (family.n_categories / family.n_logits)
                informations.append(layout.compute_information(expected * leverage, design))
        information = reduce(np.add, informations) if with_information else None
        return ObjectiveEvaluation(value, reduce(np.add, gradients), information)

    def _iterate_row_informations(self, params: np.ndarray) -> Iterable[tuple[np.ndarray, ...]]:
        """Yield each batch's design, weights, linear predictors and W."""
        for design, offset, weights in self.batches:
            eta = self.layout.compute_linear_predictors(params, design, offset)
            yield design, weights, eta, self.family.compute_expected_information(eta)

    @cached_property
    def _column_products(self) -> np.ndarray:
        """The products of each pair of design columns, ``(n_fixed**2, n_rows)``."""
        design = self.batches[0][0]
        return (design[:, None] * design).reshape(len(design) ** 2, -1)

    def _compute_exact_information(
        self, eta: np.ndarray, expected: np.ndarray, eta_covariance: np.ndarray, covariance: np.ndarray
    ) -> np.ndarray:
        """Return ``trace(I⁻¹ I_j I⁻¹ I_k) / 2 - trace(I⁻¹ I_jk) / 2``, where a subscript is a derivative of I.

        The binomial variance W is `expected`. Its derivatives are ``-W * tanh(eta / 2)`` and ``W * (1 - 6 * W)``.
        """
        design, _, weights = self.batches[0]
        size, variance = len(design), expected[0, 0]
        derivatives = (design * (weights * variance * np.tanh(0.5 * eta[0]))).dot(self._column_products.T)
        products = derivatives.reshape(-1, size).dot(covariance).reshape(size, size, size)
        traces = products.reshape(size, -1).dot(products.swapaxes(1, 2).reshape(size, -1).T)
        curvature = self._column_products.dot(eta_covariance[0, 0] * variance * (6.0 * variance - 1.0))
        return 0.5 * traces + curvature.reshape(size, size)


def _merge_identical_rows(arrays: ModelArrays) -> ModelArrays:
    """Sum the weights of the observations with the same design, since the penalty ignores responses and clusters."""
    keys = np.cos(np.arange(len(arrays.design))).dot(arrays.design)
    _, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    merged = replace(arrays.select_rows(first_rows), weights=np.bincount(codes, arrays.weights))
    return merged if np.array_equal(merged.design.take(codes, axis=1), arrays.design) else arrays
