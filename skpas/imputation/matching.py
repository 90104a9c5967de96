"""Predictive mean matching after a bootstrap of participants: the conditional model of one incomplete variable."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

N_NEIGHBORS = 5
_RIDGE = 0.1  # On standardized columns, in units of one observation. It makes collinear columns solvable.


def compute_group_means(matrix: np.ndarray, codes: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the means of the rows of `matrix` by code, of shape (n_groups, n_columns); 0 for an empty group."""
    weights = 1 / np.bincount(codes)[codes]
    return csr_array((weights, codes, np.arange(len(codes) + 1)), shape=(len(codes), n_groups)).T @ matrix


def draw_donors(
    predictors: np.ndarray,
    targets: np.ndarray,
    is_observed: np.ndarray,
    participant_codes: np.ndarray | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the index of an observed row for each row that is not observed.

    A bootstrap sample of the participants gives both the least-squares coefficients and the donors, so that
    imputations reflect the uncertainty of each. A donor is one of the `N_NEIGHBORS` with the closest prediction.

    Parameters
    ----------
    predictors : ndarray of shape (n_rows, n_predictors)
    targets : ndarray of shape (n_rows, n_targets)
        A number, or the indicators of a factor's levels, which are matched as a vector and so need no order.
    is_observed : ndarray of shape (n_rows,)
    participant_codes : ndarray of shape (n_rows,) or None
        If given, predictions include a random intercept. None means that each row is a participant.
    rng : Generator
    """
    observed_rows = np.flatnonzero(is_observed)
    units = np.arange(len(observed_rows))
    if participant_codes is not None:
        units = np.unique(participant_codes[observed_rows], return_inverse=True)[1]
    n_units = units.max() + 1
    sample = observed_rows.repeat(np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)[units])
    scales = predictors.std(axis=0)
    is_varying = scales > 1e-12 * np.abs(predictors).max(axis=0)
    design = predictors[:, is_varying] / scales[is_varying]
    design -= design[sample].mean(axis=0)
    sample_design, mean = design[sample], targets[sample].mean(axis=0)
    gram = sample_design.T @ sample_design + _RIDGE * np.eye(design.shape[1])
    predictions = mean + design @ np.linalg.solve(gram, sample_design.T @ (targets[sample] - mean))
    if participant_codes is not None:
        residuals, n_participants = (targets - predictions)[observed_rows], participant_codes.max() + 1
        intercepts = _draw_intercepts(residuals, participant_codes[observed_rows], n_participants, rng)
        predictions += intercepts[participant_codes]
    # Noise breaks ties at random, so that rows with equal predictors do not all share the same few donors.
    donors, recipients = (
        points + rng.normal(0, 1e-7 * targets[observed_rows].std(), points.shape)
        for points in (predictions[sample], predictions[~is_observed])
    )
    neighbors = KDTree(donors, balanced_tree=False).query(recipients, range(1, min(N_NEIGHBORS, len(sample)) + 1))[1]
    return sample[neighbors[np.arange(len(neighbors)), rng.integers(neighbors.shape[1], size=len(neighbors))]]


def _draw_intercepts(residuals: np.ndarray, codes: np.ndarray, n_groups: int, rng: np.random.Generator) -> np.ndarray:
    """Draw each participant's intercept from ``N(w r̄, (1 - w) τ²)``, where ``w = n τ² / (n τ² + σ²)``.

    r̄ is the mean of their n residuals. The variances σ² within and τ² between participants are moment estimates.
    """
    sizes, residuals = np.bincount(codes, minlength=n_groups)[:, None], residuals - residuals.mean(axis=0)
    means = compute_group_means(residuals, codes, n_groups)
    within = ((residuals - means[codes]) ** 2).sum(axis=0) / max(len(codes) - np.count_nonzero(sizes), 1)
    between = np.maximum(residuals.var(axis=0) - within, 0)
    weights = sizes * between / np.maximum(sizes * between + within, 1e-300)
    return rng.normal(weights * means, np.sqrt((1 - weights) * between))
