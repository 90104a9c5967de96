"""The odds ratios of one scheme's fit to all rows, and the adjustment of their p-values over several schemes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from skpas._data.frames import Frame, is_frame
from skpas._design.model_frame import ModelFrame
from skpas._diagnostics import collect_diagnostics
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas._model.zero_cells import find_zero_cells
from skpas.evaluation.cross_validation import clone_for_rows
from skpas.evaluation.introspection import find_participant_columns, flatten_pipeline
from skpas.evaluation.max_t import adjust_p_values
from skpas.evaluation.validation_data import CrossValidationData
from skpas.inference.coefficients import compute_coefficient_columns, estimate_coefficients
from skpas.inference.estimates import should_use_profile
from skpas.inference.hypotheses import Hypothesis, RestrictedModelFitter, compute_joint_test
from skpas.inference.influence import compute_participant_influence
from skpas.summaries import method_notes

ODDS_RATIO_COLUMNS = ["odds_ratio", "or_low", "or_high", "p_value"]
_CLUSTER_COLUMN = "_cluster_code"


class FullDataFit(NamedTuple):
    """The summary of one scheme's fit to all rows.

    `categories` and `zero_cells` are counts. `search_p_values` are those that are adjusted, one for each odds ratio.
    `influence` has a row for each cluster and a column for each odds ratio.
    """

    odds_ratios: pd.DataFrame
    search_p_values: np.ndarray
    influence: np.ndarray
    categories: int
    zero_cells: int
    firth: bool
    notes: list[str]


def fit_all_rows(model: BaseEstimator, data: CrossValidationData, seed: int, level: float) -> FullDataFit:
    """Fit `model`. Unless it has its own `cluster` or random term, its errors are clustered on the data's participants.

    The participants are added after the transformers, which may drop their column.
    """
    *transformers, estimator = flatten_pipeline(clone_for_rows(model, data, np.arange(len(data.X)), seed))
    X, y = data.X, None if data.response_columns and not transformers else data.y
    for transformer in transformers:
        X = transformer.fit_transform(X, y)
    if columns := find_participant_columns(estimator):
        result = clustered_result = estimator.fit(X, y).result_
        return _summarize_fit(result, clustered_result, level)
    X = (
        Frame(X).to_pandas()
        if is_frame(X)
        else pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X).add_prefix("x")
    )
    name = ":".join(data.participant_columns)
    name = _CLUSTER_COLUMN if not name or name in X else name
    with_clusters, clustered = X.assign(**{name: data.cluster_codes}), clone(estimator).set_params(cluster=name)
    if data.participant_columns and columns is None:
        result = clustered_result = clustered.fit(with_clusters, y).result_
    else:
        result = estimator.set_params(cluster=False).fit(X, y).result_
        with collect_diagnostics():  # This fit has the same estimates and warnings, and keeps the rows apart.
            clustered_result = clustered.fit(with_clusters, y).result_
    return _summarize_fit(result, clustered_result, level)


def _summarize_fit(result: FitResult, clustered_result: FitResult, level: float) -> FullDataFit:
    submodel, encoder = result.submodels[0], result.encoder
    columns = compute_coefficient_columns(submodel, level)
    is_slope = np.isin(columns["term"], encoder.columns.names[encoder.has_intercept :])
    odds_ratios = {name: columns[name][is_slope] for name in ["logit", "term", "label", *ODDS_RATIO_COLUMNS]}
    if has_single_logit := len(submodel.logit_names) == 1:
        odds_ratios["logit"][:] = "all"
    p_values, influence = odds_ratios["p_value"], np.zeros((1, is_slope.sum()))
    if result.specification.supports_inference:
        clustered = clustered_result.submodels[0]
        contrast_matrix = estimate_coefficients(clustered).jacobian[is_slope]
        influence = compute_participant_influence(clustered, contrast_matrix)
        if result.specification.has_random_effects and not should_use_profile(submodel):
            p_values = _replace_model_based_wald_tests(submodel, contrast_matrix, p_values)
    terms = tuple(tuple(encoder.factors[index].expression for index in term) for term in encoder.terms)
    zero_cells = find_zero_cells(ModelFrame(terms, result.training_data, result.response_encoder, diagnostics=[])).cells
    interpretation = method_notes.describe_odds_ratio(result)
    if result.specification.is_ordinal or has_single_logit and not result.specification.reference:
        interpretation = "An odds ratio above 1 means higher odds of a worse category."
    interpretation = f"{interpretation} {method_notes.describe_effect_scope(result)}".strip()
    notes = [interpretation, *method_notes.describe_intervals(result)]
    n_categories = len(result.response_encoder.observed_indices)
    table = pd.DataFrame(odds_ratios)
    return FullDataFit(table, p_values, influence, n_categories, len(zero_cells), result.firth, notes)


def _replace_model_based_wald_tests(
    submodel: SubmodelResult, contrast_matrix: np.ndarray, p_values: np.ndarray
) -> np.ndarray:
    """Return `p_values`, with a likelihood-ratio test for each contrast that does not have a robust error.

    With random effects and few events, the Wald test rarely gives the small p-values that an adjustment requires.
    """
    fitter, p_values = RestrictedModelFitter(submodel), p_values.copy()
    for row in np.flatnonzero(~submodel.covariance_estimate.find_robust_contrasts(contrast_matrix) & (p_values >= 0)):
        p_value = compute_joint_test([Hypothesis(fitter, contrast_matrix[row, None])]).p_value
        p_values[row] = p_values[row] if np.isnan(p_value) else p_value
    return p_values


def combine_odds_ratios(fits: dict[str, FullDataFit]) -> pd.DataFrame:
    """Stack the odds ratios of `fits`. `p_adjusted` is over all schemes and logits, separately for each term."""
    columns = ["scheme", "logit", "term", "label", *ODDS_RATIO_COLUMNS, "p_adjusted"]
    if not fits:
        return pd.DataFrame(columns=columns)
    table = pd.concat([fit.odds_ratios for fit in fits.values()], ignore_index=True)
    table["scheme"] = [name for name, fit in fits.items() for _ in range(len(fit.odds_ratios))]
    influence = np.hstack([fit.influence for fit in fits.values()])
    p_values = np.concatenate([fit.search_p_values for fit in fits.values()])
    adjusted = np.empty(len(table))
    for rows in table.groupby("term").indices.values():
        adjusted[rows] = adjust_p_values(p_values[rows], influence[:, rows])
    return table.assign(p_adjusted=np.maximum(adjusted, table["p_value"]))[columns]
