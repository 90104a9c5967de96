"""The design effect of Pearson's statistic, when participants have several observations."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from skpas._core.sandwich import compute_cluster_influence, compute_covariance_root
from skpas._model.prediction import compute_probabilities
from skpas._model.results import FitResult

_STEP = 1e-5  # The forward-difference step, in standard errors.


def compute_pearson_design_effect(result: FitResult, group_codes: np.ndarray, df: float) -> float:
    """Return Rao and Scott's ``max(1, E[X²] / df)``, for the table of `group_codes` by observed category.

    For G clusters, ``E[X²]`` is estimated by ``G / (G - 1) Σ ‖r_g - J d_g‖²``. Here r_g is cluster g's part of the
    table's Pearson residuals, d_g is its influence on the parameters, and J is the derivative of the expected counts,
    scaled as the residuals are. `group_codes` has an entry for each row of ``result.training_data``.
    """
    data = result.training_data
    assert data.cluster_codes is not None
    factors = result.encoder.evaluate_factors(data.values, len(data))
    probabilities = compute_probabilities(result, data.values, factors, len(data))
    categories, n_clusters = np.arange(len(probabilities))[:, None], data.cluster_codes.max() + 1
    cell_codes = (group_codes * len(categories) + categories).ravel()
    root_expected = np.sqrt(np.bincount(cell_codes, (probabilities * data.weights).ravel()))
    row_residuals = (((data.y == categories) - probabilities) * data.weights).ravel() / root_expected[cell_codes]
    residuals = csr_array((row_residuals, (np.tile(data.cluster_codes, len(categories)), cell_codes)))

    derivatives, influences = [], []
    for index, submodel in enumerate(result.submodels):
        covariance = submodel.covariance_estimate.model_covariance
        root, is_free = compute_covariance_root(covariance), covariance.diagonal() != 0
        influence = compute_cluster_influence(submodel.problem, submodel.params, covariance, "CR0")[0]
        whitened = np.linalg.solve(root[is_free], influence.T[is_free])
        influences.append(np.pad(whitened, ((0, 0), (0, n_clusters - len(influence)))))
        for direction in root.T:
            submodels = list(result.submodels)
            submodels[index] = replace(submodel, params=submodel.params + _STEP * direction)
            shifted = compute_probabilities(
                replace(result, submodels=tuple(submodels)), data.values, factors, len(data)
            )
            derivatives.append(np.bincount(cell_codes, ((shifted - probabilities) * data.weights).ravel()) / _STEP)
    jacobian, influence = (np.array(derivatives) / root_expected).T, np.vstack(influences).T
    cross_terms = influence @ (jacobian.T @ jacobian) - 2 * (residuals @ jacobian)
    sum_of_squares = (residuals.data**2).sum() + (cross_terms * influence).sum()
    n_participants = result.submodels[0].covariance_estimate.n_participants
    return max(float(sum_of_squares) * n_participants / (n_participants - 1) / df, 1.0)
