"""The entry point of model fitting."""

from collections.abc import Sequence

import numpy as np

from skpas._design.model_frame import ModelFrame
from skpas._diagnostics import Diagnostic
from skpas._model.estimation import fit_submodel
from skpas._model.random_effects import diagnose_few_groups
from skpas._model.results import FitResult
from skpas._model.specification import ModelSpecification
from skpas._model.stages import fit_stages
from skpas._utils.text import format_list
from skpas.exceptions import DataError, warn
from skpas.stages import Stage


def fit_model(
    model_frame: ModelFrame,
    specification: ModelSpecification,
    stages: Sequence[Stage] = (),
    title: str = "",
    formula: str | None = None,
) -> FitResult:
    """Fit the observed categories as one submodel or as binary `stages`, and emit the warnings of the fit."""
    if model_frame.is_participant_detected:
        specification = specification._replace(
            cluster_columns=model_frame.participant_columns, is_cluster_detected=True
        )
    elif model_frame.participant_error:
        specification = specification._replace(participant_error=model_frame.participant_error)
    if len(specification.random_terms) > 1:
        specification = specification._replace(participant_columns=model_frame.participant_columns)
    check_model_frame(model_frame, specification)
    response = model_frame.response_encoder
    notes = [*model_frame.diagnostics, *diagnose_few_groups(model_frame.data, specification)]
    if labels := [label for label, count in zip(response.categories, response.counts, strict=True) if not count]:
        message = f"No swallow is in category {format_list(labels, 'or')}: the model leaves it out, with probability 0."
        notes.append(Diagnostic(message, "unobserved_category", categories=tuple(labels)))
    if stages:
        submodels, category_map, diagnostics = fit_stages(model_frame, specification, stages)
    else:
        categories = list(map(str, response.observed_categories))
        submodel, diagnostics = fit_submodel(model_frame.terms, model_frame.data, categories, specification)
        submodels, category_map = (submodel,), np.arange(len(categories))[None]
    for diagnostic in diagnostics:
        if diagnostic.category:
            warn(diagnostic)
    return FitResult(title, formula, response, submodels, category_map, (*notes, *diagnostics), model_frame.data.y)


def check_model_frame(model_frame: ModelFrame, specification: ModelSpecification) -> None:
    """Raise an error if there is one observed category, or one participant in a model that has participants."""
    response, cluster_codes = model_frame.response_encoder, model_frame.data.cluster_codes
    if len(labels := response.observed_categories) < 2:
        message = f"Every swallow in {response.name!r} is in category {labels[0]}; a model needs more than one class."
        hint = "Use a scheme that divides the observed scores."
        raise DataError(message, "single_category", hint, column=response.name)
    if (column := specification.participant_name) and cluster_codes is not None and not cluster_codes.any():
        message = f"Column {column!r} has one participant, so between-participant variation cannot be estimated."
        hint = "Check that it is the right column, or remove it from the model."
        raise DataError(message, "single_participant", hint, column=column)
