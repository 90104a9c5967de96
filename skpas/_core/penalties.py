"""Penalties on the fixed effects."""

import numpy as np

from skpas._core.families import Family, MultinomialLogitFamily
from skpas._core.objective import INFEASIBLE, Objective, ObjectiveEvaluation
from skpas._core.parameters import ParameterLayout


class PenalizedObjective:
    """The objective ``objective(params) + penalty(params[layout.fixed])``."""

    def __init__(self, objective: Objective, penalty: Objective, layout: ParameterLayout) -> None:
        self.objective, self.penalty, self.fixed = objective, penalty, layout.fixed

    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        penalty = self.penalty(params[self.fixed], with_information)
        if penalty is INFEASIBLE or (evaluation := self.objective(params, with_information)) is INFEASIBLE:
            return INFEASIBLE
        evaluation.gradient[self.fixed] += penalty.gradient
        if evaluation.information is not None:
            evaluation.information[self.fixed, self.fixed] += penalty.information
        return ObjectiveEvaluation(evaluation.value + penalty.value, evaluation.gradient, evaluation.information)


class RidgePenalty:
    """The penalty ``-alpha / 2 * ||slopes||² = -params.T @ matrix @ params / 2``. Intercepts are not penalized.

    For baseline logits of three or more categories the slopes are first centered across categories, as in
    scikit-learn's multinomial model, so that predictions do not depend on the reference category.
    """

    def __init__(self, family: Family, layout: ParameterLayout, alpha: float, has_intercept: bool) -> None:
        self.matrix, logit_block = np.zeros((layout.n_fixed, layout.n_fixed)), np.eye(family.n_logits)
        if isinstance(family, MultinomialLogitFamily) and not family.adjacent and family.n_logits > 1:
            logit_block -= 1 / family.n_categories
        specific_indices = layout.index[:, int(has_intercept) : layout.n_category_specific_columns]
        self.matrix[specific_indices[:, None], specific_indices] = alpha * logit_block[:, :, None]
        shared_indices = layout.index[0, layout.n_category_specific_columns :]
        self.matrix[shared_indices, shared_indices] = alpha

    def __call__(self, params: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        gradient = -self.matrix.dot(params)
        return ObjectiveEvaluation(gradient.dot(params) / 2, gradient, self.matrix if with_information else None)
