"""The restriction of an objective to an affine subspace."""

import numpy as np

from skpas._core.linalg import compute_cholesky, map_eigenvalues
from skpas._core.objective import INFEASIBLE, Objective, ObjectiveEvaluation


class ConstrainedObjective:
    """An objective restricted to ``origin + basis @ coordinates``. `last_evaluation` is in the full parameters.

    An indefinite information has its eigenvalues replaced by their absolute values. If `basis` is orthonormal in the
    information at the optimum, a solver's path is then the same in every coding of the model.
    """

    def __init__(self, objective: Objective, origin: np.ndarray, basis: np.ndarray) -> None:
        self.objective, self.origin, self.basis, self.last_evaluation = objective, origin, basis, INFEASIBLE
        self.is_concave = True

    def __call__(self, coordinates: np.ndarray, with_information: bool) -> ObjectiveEvaluation:
        evaluation = self.objective(self.origin + self.basis.dot(coordinates), with_information)
        if evaluation is INFEASIBLE:
            return evaluation
        if (information := evaluation.information) is None:
            self.last_evaluation = evaluation._replace(information=self.last_evaluation.information)
        else:
            self.last_evaluation, information = evaluation, self.basis.T.dot(information).dot(self.basis)
            if len(information) and compute_cholesky(information) is None:
                information = map_eigenvalues(np.nan_to_num(information), lambda values: np.abs(values).clip(1e-10))
                self.is_concave = False
        return ObjectiveEvaluation(evaluation.value, evaluation.gradient.dot(self.basis), information)
