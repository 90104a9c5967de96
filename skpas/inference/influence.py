"""Each participant's influence on contrasts, from which their correlations between models can be estimated."""

import numpy as np

from skpas._model.covariance import CovarianceEstimate
from skpas._model.submodel import SubmodelResult


def compute_participant_influence(submodel: SubmodelResult, contrast_matrix: np.ndarray) -> np.ndarray:
    """Return the influence functions, ``(n_participants, n_contrasts)``, in the order of the cluster codes.

    `submodel` must have participants. A contrast that is separated, or that one participant determines, has NaN.
    """
    estimate, problem = submodel.covariance_estimate, submodel.problem
    if estimate.influence is None:
        specification = submodel.specification._replace(small_sample=True)
        estimate = CovarianceEstimate(problem, submodel.params, specification, submodel.separated_directions)
    assert estimate.influence is not None
    is_invalid = estimate.find_invalid_robust_errors(contrast_matrix)
    return np.where(is_invalid, np.nan, estimate.influence @ contrast_matrix.T)
