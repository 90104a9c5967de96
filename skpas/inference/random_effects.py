"""Posterior distributions of participants' random effects, given their outcomes and the fitted parameters.

The approximation is that of the fit: adaptive quadrature for a single intercept, and otherwise a normal distribution
at the joint mode of all the effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skpas._core.likelihood import ModelArrays
from skpas._core.mixed.laplace_likelihood import LaplaceLikelihood
from skpas._core.parameters import generate_row_slices
from skpas._core.prediction import average_probabilities, compute_population_probabilities
from skpas._core.sandwich import iterate_cluster_contributions
from skpas._data.frames import Frame
from skpas._diagnostics import Diagnostic
from skpas._model.prediction import ProbabilityIntegrator
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import DataError, PredictionWarning, warn
from skpas.inference.history import History

_MAX_BATCH_NODES = 2**18
_CROSSING_MESSAGE = 'The cumulative probability curves cross at some rows. Remove those rows, or use logits="adjacent".'


class QuadraturePosterior(NamedTuple):
    """Each participant's posterior of a single random intercept, as a quadrature rule.

    Attributes
    ----------
    offsets : ndarray of shape (n_logits, n_groups, n_nodes)
        The random intercept's contribution to each linear predictor, at each node.
    weights : ndarray of shape (n_groups, n_nodes)
        Placeholders, like `offsets`, for a group without observations.
    """

    offsets: np.ndarray
    weights: np.ndarray


@np.errstate(all="ignore")
def _compute_quadrature_posterior(submodel: SubmodelResult, arrays: ModelArrays, n_groups: int) -> QuadraturePosterior:
    loading = submodel.family.loading
    n_nodes = submodel.n_nodes ** loading.shape[1] if submodel.intercept_sd else 1
    offsets, weights = np.zeros((len(loading), n_groups, n_nodes)), np.full((n_groups, n_nodes), 1 / n_nodes)
    if submodel.intercept_sd and len(arrays):
        for batch in iterate_cluster_contributions(submodel.build_problem(arrays), submodel.params):
            offsets[:, batch.group_indices] = np.tensordot(submodel.intercept_sd * loading, batch.nodes, 1)
            weights[batch.group_indices] = batch.posterior_weights
    if not np.isfinite(weights).all():
        raise DataError(_CROSSING_MESSAGE, "nonmonotonic_probabilities")
    return QuadraturePosterior(offsets, weights)


def _compute_normal_posterior(
    submodel: SubmodelResult, arrays: ModelArrays, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior modes and covariances of the standardized effects of `rows`."""
    likelihood = LaplaceLikelihood(submodel.family, submodel.layout, arrays)
    if (posterior := likelihood.compute_row_posteriors(submodel.params, rows)) is None:
        raise DataError(_CROSSING_MESSAGE, "nonmonotonic_probabilities")
    return posterior


def compute_posterior_moments(
    result: FitResult, history: History, submodel_index: int
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the names of a participant's effects, and their posterior centers and SDs, ``(n_effects, n_groups)``.

    A multinomial model has an intercept for each logit. A participant without observations has the prior SD.
    """
    submodel, arrays = result.submodels[submodel_index], history.arrays[submodel_index]
    n_groups = len(history.participant_labels)
    if not n_groups:
        return [], np.empty((0, 0)), np.empty((0, 0))
    if not submodel.specification.uses_laplace:
        offsets, weights = _compute_quadrature_posterior(submodel, arrays, n_groups)
        offsets = offsets[:1] if submodel.specification.is_ordinal else offsets
        means = np.vecdot(offsets, weights)
        sds = np.sqrt(np.vecdot((offsets - means[..., None]) ** 2, weights))
        sds[:, history.count_observations(submodel_index) == 0] = submodel.intercept_sd
        return ["Intercept"] * len(means), means, sds
    structure, encoders = submodel.layout.structure, submodel.encoder.random_encoders
    factor = structure.transform @ structure.build_factor(submodel.params[submodel.layout.covariance])
    modes, covariances = np.zeros((n_groups, structure.n_effects)), np.tile(np.eye(len(factor)), (n_groups, 1, 1))
    if len(arrays):
        observed, first_rows = np.unique(arrays.group_codes[history.participant_terms[0]], return_index=True)
        modes[observed], covariances[observed] = _compute_normal_posterior(submodel, arrays, first_rows)
    names = [name for term in history.participant_terms for name in encoders[term].columns.names]
    factor = np.vstack([factor[structure.effect_slices[term]] for term in history.participant_terms])
    return names, factor @ modes.T, np.sqrt(np.vecdot(factor @ covariances, factor).clip(0)).T


def make_conditional_predictor(result: FitResult, frame: Frame, history: History) -> ProbabilityIntegrator:
    """Return a function that integrates over each participant's posterior, or over the prior if not in `history`."""
    participants = history.match_groups(frame, history.participant_terms[0])
    if history.participant_labels and len(frame) and (participants < 0).all():
        column = history.participant_name
        message = f"No value of {column!r} in X occurs in history, so the probabilities are population averages."
        hint = "If that is not intended, use the same identifiers in both."
        warn(Diagnostic(message, "unmatched_history", hint, column=column), PredictionWarning)

    def integrate_probabilities(
        submodel_index: int, eta: np.ndarray, effect_designs: Sequence[np.ndarray]
    ) -> np.ndarray:
        submodel, arrays = result.submodels[submodel_index], history.arrays[submodel_index]
        family, sds = submodel.family, submodel.layout.compute_row_sds(submodel.params, effect_designs)
        probabilities = compute_population_probabilities(family, eta, sds)
        rows = np.flatnonzero(np.append(history.count_observations(submodel_index), 0)[participants] > 0)
        if not (len(rows) and submodel.specification.has_random_effects):
            return probabilities
        if submodel.specification.uses_laplace:
            designs = [design[:, rows] for design in effect_designs]
            shifts, sds = _compute_conditional_shifts(submodel, arrays, history, frame, rows, designs)
            probabilities[:, rows] = compute_population_probabilities(family, eta[:, rows] + shifts, sds)
            return probabilities
        offsets, weights = _compute_quadrature_posterior(submodel, arrays, len(history.participant_labels))
        for batch in generate_row_slices(len(rows), max(1, _MAX_BATCH_NODES // weights.shape[1])):
            groups = participants[rows[batch]]
            probabilities[:, rows[batch]] = average_probabilities(
                family, eta[:, rows[batch]], offsets[:, groups], weights[groups]
            )
        return probabilities

    return integrate_probabilities


def _compute_conditional_shifts(
    submodel: SubmodelResult,
    arrays: ModelArrays,
    history: History,
    frame: Frame,
    rows: np.ndarray,
    effect_designs: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD of the sum of the random effects of `rows`, whose participants all have a history.

    The posterior is used for each term whose grouping is constant within participants, such as their site, and the
    prior for the others. A row that names another group of such a term than its participant's gets the prior for it.
    """
    participant_codes = arrays.group_codes[history.participant_terms[0]]
    observed, first_rows, positions = np.unique(participant_codes, return_index=True, return_inverse=True)
    row_positions = observed.searchsorted(history.match_groups(frame, history.participant_terms[0])[rows])
    loadings = submodel.compute_effect_loadings(effect_designs) * np.ones(len(rows))
    prior_variances = (loadings**2).sum(axis=0)
    for index, (term, codes) in enumerate(zip(history.terms, arrays.group_codes, strict=True)):
        effects, participant_groups = submodel.layout.structure.effect_slices[index], codes[first_rows]
        if (participant_groups[positions] != codes).any():
            loadings[effects] = 0
        elif index not in history.participant_terms and all(name in frame for name in term.grouping_columns):
            loadings[effects] *= history.match_groups(frame, index)[rows] == participant_groups[row_positions]
    modes, covariances = _compute_normal_posterior(submodel, arrays, first_rows)
    variance_changes = np.einsum(
        "ji,ijk,ki->i", loadings, (covariances - np.eye(len(loadings)))[row_positions], loadings
    )
    return np.vecdot(loadings.T, modes[row_positions]), np.sqrt((prior_variances + variance_changes).clip(0))
