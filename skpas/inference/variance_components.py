"""Estimates and intervals of the SDs and correlations of the random effects."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from skpas._core.covariance_structure import CovarianceStructure, CovarianceSummary
from skpas._core.linalg import compute_gram_root
from skpas._core.profile_likelihood import LikelihoodProfiler
from skpas._model.pooled import PooledSubmodel
from skpas._model.submodel import SubmodelResult


@np.errstate(all="ignore")
def estimate_variance_components(submodel: SubmodelResult, level: float, method: str) -> list[dict[str, Any]]:
    """Return a row of the summary for each SD and correlation. A pooled fit has only their means over imputations.

    An SD has its profile interval, unless `uses_wald_sd_limits`. A correlation has the Wald interval of Fisher's z or,
    on its boundary, -1 to 1.
    """
    summaries, rows = _summarize_covariance(submodel), []
    imputations = submodel.imputations if isinstance(submodel, PooledSubmodel) else ()
    fits = list(map(_summarize_covariance, imputations)) or [summaries]
    for index, summary in enumerate(summaries):
        name, is_sd = _format_name(submodel, summary), len(summary.effect_indices) == 1
        estimate = sum(fit[index].estimate for fit in fits) / len(fits)
        row = {"term": name, "label": name, "row_type": "sd" if is_sd else "correlation", "estimate": estimate}
        rows.append(row)
        if imputations or not submodel.specification.supports_inference or math.isnan(estimate):
            continue
        block = submodel.layout.covariance
        variance = summary.gradient @ submodel.covariance_estimate.model_covariance[block, block] @ summary.gradient
        row["std_error"] = std_error = math.nan if summary.is_on_boundary or not variance > 0 else math.sqrt(variance)
        if not is_sd:
            row["conf_low"], row["conf_high"] = _compute_correlation_limits(estimate, std_error, level)
        elif uses_wald_sd_limits(submodel, method):
            ratio = np.exp(ndtri((1 + level) / 2) * np.float64(std_error) / estimate)
            row["conf_low"], row["conf_high"] = estimate / ratio, estimate * ratio
        elif submodel.has_training_data:
            row["conf_low"], row["conf_high"] = _compute_sd_limits(submodel, summary, chdtri(1, 1 - level))
    return rows


def uses_wald_sd_limits(submodel: SubmodelResult, method: str) -> bool:
    """Return whether an SD has the Wald interval of its logarithm, which needs no constrained fit."""
    return method == "wald" and not submodel.specification.has_single_intercept


def _summarize_covariance(submodel: SubmodelResult) -> list[CovarianceSummary]:
    return submodel.layout.structure.summarize_parameters(submodel.params[submodel.layout.covariance])


def _format_name(submodel: SubmodelResult, summary: CovarianceSummary) -> str:
    """Return ``SD(id)``, ``SD(time[T.post] | id)`` or ``Cor(Intercept, time[T.post] | id)``."""
    grouping = submodel.specification.random_terms[summary.term_index].grouping_name
    encoder = submodel.encoder.random_encoders[summary.term_index]
    if summary.effect_indices == (0,) and encoder.has_intercept:
        return f"SD({grouping})"
    names = [encoder.columns.names[index] for index in summary.effect_indices]
    return f"{'SD' if len(names) == 1 else 'Cor'}({', '.join(names)} | {grouping})"


def _compute_correlation_limits(estimate: float, std_error: float, level: float) -> tuple[float, float]:
    if math.isnan(std_error):
        return -1.0, 1.0
    half_width = ndtri((1 + level) / 2) * std_error / (1 - estimate**2)
    return math.tanh(math.atanh(estimate) - half_width), math.tanh(math.atanh(estimate) + half_width)


def _compute_sd_limits(submodel: SubmodelResult, summary: CovarianceSummary, cutoff: float) -> tuple[float, float]:
    """Profile one SD. A correlated term's standardized effects are rotated, so that the SD is a single parameter."""
    problem, params, layout = submodel.problem, submodel.params, submodel.layout
    sd_index, scale = summary.sd_index, summary.scale
    if sd_index is None:
        terms, effects = list(layout.structure.terms), layout.structure.effect_slices[summary.term_index]
        term, effect_index = terms[summary.term_index], summary.effect_indices[0]
        rotation = np.linalg.qr(term.transform[effect_index, :, None], mode="complete").Q
        terms[summary.term_index] = term._replace(transform=term.transform @ rotation)
        structure = CovarianceStructure(terms, is_intercept_only=False)
        factor = structure.build_factor(params[layout.covariance])
        factor[effects, effects] = compute_gram_root(rotation.T @ factor[effects, effects]).T
        problem = replace(problem, layout=layout.with_covariance(structure))
        params = layout.join_params(params[layout.fixed], factor[structure.factor_indices])
        sd_index, scale = effects.start, float(np.linalg.norm(term.transform[effect_index]))
    lower, upper = LikelihoodProfiler(problem, params).compute_sd_limits(cutoff, sd_index)
    return scale * lower, scale * upper


def compute_intraclass_correlation(submodel: SubmodelResult) -> float:
    """Return ``SD² / (SD² + π²/3)``, the intraclass correlation of one random intercept on the latent scale."""
    return submodel.intercept_sd**2 / (submodel.intercept_sd**2 + math.pi**2 / 3)
