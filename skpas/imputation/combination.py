"""Validation that fits estimate the same quantities, and their combination into one `PooledResult`."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import fields, replace
from statistics import fmean
from typing import Any

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._model.pooled import PooledResult, PooledSubmodel, build_parameter_map
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import SkpasError

_SAME_MODEL_HINT = "Fit one model to imputed copies of one data set, or use MultipleImputation."
_FIRTH_HINT = "Fit every copy with firth=True, or use MultipleImputation."
_TRANSFORM_HINT = "Give the transform fixed values, as in I(age - 70), or use MultipleImputation."


def combine_results(results: Sequence[FitResult]) -> PooledResult:
    """Return the fit whose tables pool `results`. It has one note of each code."""
    _check_poolable(results)
    message = f"Estimates are pooled over {len(results)} imputations by Rubin's rules."
    if results[0].specification.supports_inference:
        message += " Barnard and Rubin's formula reduces the degrees of freedom that complete data would have."
    diagnostics: dict[str, Diagnostic] = {}
    for note in (note for result in results for note in result.diagnostics):
        diagnostics.setdefault(note.code or note, note)
    state: dict[str, Any] = _get_fields(results[0]) | {
        "submodels": tuple(map(_combine_submodels, zip(*(result.submodels for result in results), strict=True))),
        "diagnostics": (Diagnostic(message, "pooled", n_imputations=len(results)), *diagnostics.values()),
    }
    return PooledResult(**state, imputations=tuple(results))


def add_notes(result: FitResult, notes: Sequence[Diagnostic]) -> FitResult:
    """Return a copy of `result` whose notes start with `notes`."""
    return replace(result, diagnostics=(*notes, *result.diagnostics))


def _get_fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def _combine_submodels(submodels: Sequence[SubmodelResult]) -> PooledSubmodel:
    """Average the parameters, their model-based covariance and the means of numeric predictors."""
    first = submodels[0]
    pairs = [(build_parameter_map(submodel, first), submodel) for submodel in submodels]
    state: dict[str, Any] = _get_fields(first) | {
        "params": np.mean([matrix @ submodel.params for matrix, submodel in pairs], axis=0),
        "log_likelihood": np.nan,
        "objective_value": np.nan,
        "converged": all(submodel.converged for submodel in submodels),
    }
    pooled = PooledSubmodel(**state, imputations=tuple(submodels))
    vars(pooled)["reference_values"] = {
        name: reference
        if reference.fixed_values == reference.levels
        else reference._replace(fixed_values=[fmean(s.reference_values[name].fixed_values[0] for s in submodels)])
        for name, reference in first.reference_values.items()
    }
    if first.specification.supports_inference:
        vars(pooled)["covariance_estimate"] = estimate = copy(first.covariance_estimate)
        covariances = [matrix @ submodel.covariance_estimate.model_covariance @ matrix.T for matrix, submodel in pairs]
        estimate.model_covariance = np.mean(covariances, axis=0)
    return pooled


def _check_poolable(results: Sequence[FitResult]) -> None:
    expected = list(_iterate_properties(results[0]))
    for index, result in enumerate(results[1:], start=1):
        for (name, first, hint), (_, other, _) in zip(expected, _iterate_properties(result), strict=True):
            if not _is_equal(first, other):
                values = f" ({first!r} and {other!r})" if hint != _TRANSFORM_HINT else ""
                message = f"The models at indices 0 and {index} cannot be pooled: they differ in {name}{values}."
                raise SkpasError(message, "incompatible_models", hint, property=name)


def _iterate_properties(result: FitResult) -> Iterator[tuple[str, Any, str]]:
    """Yield the name, value and hint of each property that must be equal. Each fixes the number of later ones."""
    response = result.response_encoder
    yield "the kind of model", result.title, _SAME_MODEL_HINT
    yield "the response", response.name, _SAME_MODEL_HINT
    yield "the categories", response.observed_categories, _SAME_MODEL_HINT
    yield "the scores in each category", response.groups, _SAME_MODEL_HINT
    yield "the classes", response.classes.tolist(), _SAME_MODEL_HINT
    yield "the number of swallows", round(float(response.counts.sum()), 6), _SAME_MODEL_HINT
    yield "the logits", [submodel.logit_names for submodel in result.submodels], _SAME_MODEL_HINT
    for submodel in result.submodels:
        encoder, specification = submodel.encoder, submodel.specification
        yield "the terms", list(map(encoder.get_term_name, range(len(encoder.terms)))), _SAME_MODEL_HINT
        yield "the random terms", [term.text for term in specification.random_terms], _SAME_MODEL_HINT
        yield "the offsets", [offset.text for offset in specification.offsets], _SAME_MODEL_HINT
        yield "the participant column", specification.participant_name, _SAME_MODEL_HINT
        for name in ("alpha", "l1_ratio", "nonproportional", "small_sample", "is_clustered"):
            yield name, getattr(specification, name), _SAME_MODEL_HINT
        for factor in encoder.factors:
            yield (
                f"the levels of {factor.label}",
                (factor.levels, *(v.levels for v in factor.variables)),
                _SAME_MODEL_HINT,
            )
            yield f"the fitted state of {factor.label}", factor.states, _TRANSFORM_HINT
        aliased_names = [encoder.columns.names[index] for index in submodel.basis.aliased_columns]
        yield "the aliased columns", aliased_names, "Drop that term, or merge rare levels."
        yield "the use of Firth's penalty", submodel.firth, _FIRTH_HINT


def _is_equal(first: Any, other: Any) -> bool:
    """Compare nested containers, with a tolerance for the rounding of floats."""
    if isinstance(first, dict) and isinstance(other, dict):
        return first.keys() == other.keys() and all(_is_equal(first[key], other[key]) for key in first)
    if isinstance(first, list | tuple | np.ndarray) and isinstance(other, list | tuple | np.ndarray):
        first, other = (np.atleast_1d(item) if isinstance(item, np.ndarray) else item for item in (first, other))
        return len(first) == len(other) and all(map(_is_equal, first, other))
    if isinstance(first, float) and isinstance(other, float):
        return bool(abs(first - other) <= 1e-10 * max(abs(first), abs(other)))
    return bool(np.all(first == other))
