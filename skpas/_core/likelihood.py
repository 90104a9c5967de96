"""The log-likelihood of independent observations."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpas._core.families import Family
from skpas._core.objective import INFEASIBLE, ObjectiveEvaluation
from skpas._core.parameters import ParameterLayout, generate_row_slices


@dataclass(frozen=True)
class ModelArrays:
    """The observations to fit.

    Attributes
    ----------
    design : ndarray of shape (n_columns, n_rows)
    y : ndarray of shape (n_rows,)
        Category codes, from 0.
    weights : ndarray of shape (n_rows,)
        Positive frequency weights.
    cluster_codes : ndarray of shape (n_rows,), optional
        Codes, from 0, of the independent units.
    group_codes : tuple of ndarray of shape (n_rows,)
        Codes, from 0, of the grouping factor of each random-effect term.
    effect_designs : tuple of ndarray of shape (n_effects, n_rows)
        The design of each random-effect term. It may be empty if every term is an intercept.
    offset : ndarray of shape (n_rows,), optional
        A known addend of every linear predictor.
    """

    design: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    cluster_codes: np.ndarray | None = None
    group_codes: tuple[np.ndarray, ...] = ()
    effect_designs: tuple[np.ndarray, ...] = ()
    offset: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def get_offset(self, rows: Any) -> np.ndarray | None:
        """Return the offset of the indexed observations, or None if there is no offset."""
        return None if self.offset is None else self.offset[rows]

    def select_rows(self, rows: Any) -> "ModelArrays":
        """Return the indexed observations, without cluster codes or random-effect terms."""
        design = np.ascontiguousarray(self.design[:, rows])
        return ModelArrays(design, self.y[rows], self.weights[rows], offset=self.get_offset(rows))

    def take_rows(self, rows: Any) -> "ModelArrays":
        """Return the indexed observations, with their cluster codes and random-effect terms."""
        return replace(
            self.select_rows(rows),
            cluster_codes=None if self.cluster_codes is None else self.cluster_codes[rows],
            group_codes=tuple(codes[rows] for codes in self.group_codes),
            effect_designs=tuple(design[:, rows] for design in self.effect_designs),
        )


class LogLikelihood:
    """The objective ``sum_i weights[i] * log P(y[i] | eta_i)``, as a function of the fixed effects.

    The family differentiates in the linear predictors, and the layout applies the chain rule.
    """

    def __init__(self, family: Family, layout: ParameterLayout, arrays: ModelArrays) -> None:
        self.family, self.layout = family, layout
        self.batches = [
            (
                arrays.design[:, rows],
                arrays.get_offset(rows),
                family.encode_response(arrays.y[rows]),
                arrays.weights[rows],
            )
            for rows in generate_row_slices(len(arrays), layout.batch_size)
        ]

    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        family, layout, value = self.family, self.layout, 0.0
        gradient: Any = None
        information: Any = None
        for design, offset, response, weights in self.batches:
            eta = layout.compute_linear_predictors(params, design, offset)
            active_eta = family.gather_active_predictors(eta, response)
            log_p, score, negative_hessian = family.compute_derivatives(active_eta, response, with_information)
            value += log_p.dot(weights)
            if not math.isfinite(value):
                return INFEASIBLE
            score *= weights
            increment = layout.compute_gradient(family.scatter_gradient(score, response), design)
            gradient = increment if gradient is None else gradient + increment
            if negative_hessian is not None:
                negative_hessian *= weights
                increment = layout.compute_information(family.scatter_hessian(negative_hessian, response), design)
                information = increment if information is None else information + increment
        return ObjectiveEvaluation(float(value), gradient, information)


def compute_expected_information(
    family: Family, layout: ParameterLayout, arrays: ModelArrays, params: np.ndarray
) -> np.ndarray:
    """Return the Fisher information ``sum_i weights[i] * D_i.T @ E[W_i] @ D_i``, of shape ``(n_fixed, n_fixed)``."""
    information = np.zeros((layout.n_fixed, layout.n_fixed))
    for rows in generate_row_slices(len(arrays), layout.batch_size):
        design = arrays.design[:, rows]
        eta = layout.compute_linear_predictors(params, design, arrays.get_offset(rows))
        expected = family.compute_expected_information(eta)
        information += layout.compute_information(expected * arrays.weights[rows], design)
    return information
