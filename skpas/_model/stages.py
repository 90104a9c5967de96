"""Estimation of a sequential model: one binary submodel for each split in a tree of scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData
from skpas._design.model_frame import ModelFrame
from skpas._diagnostics import Diagnostic, select_diagnostics
from skpas._model.estimation import fit_submodel
from skpas._model.specification import ModelSpecification
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import FitError, SkpasError
from skpas.stages import Stage

_RANDOM_EFFECT_FAILURES = ("no_within_group_variation", "unbounded_random_effect_sd", "unidentified_random_term")


def fit_stages(
    model_frame: ModelFrame, specification: ModelSpecification, stages: Sequence[Stage]
) -> tuple[tuple[SubmodelResult, ...], np.ndarray, list[Diagnostic]]:
    """Fit each stage that has observations on both sides.

    Returns the submodels, `FitResult.stage_category_map`, and the diagnostics: the notes, then one warning per code.
    """
    response = model_frame.response_encoder
    assert response.groups is not None
    scores = [response.groups[k][0] for k in response.observed_indices]
    submodels: list[SubmodelResult] = []
    category_maps, notes, warnings = [], [], []
    for stage in stages:
        category_map, name = np.array([stage.find_side(score) for score in scores]), " vs ".join(stage.labels[::-1])
        if not {0, 1} <= set(category_map.tolist()):
            message = f"The stage {name} is left out, because one side of it has no swallow."
            notes.append(Diagnostic(message, "omitted_stage", stage=name))
            continue
        data = replace(model_frame.data, y=category_map.take(model_frame.data.y))
        stage_specification, encoder = specification, submodels[0].encoder if submodels else None
        if encoder:
            data = data.select_rows(np.flatnonzero(data.y >= 0)).drop_unused_levels()
            if specification.has_random_effects and all(
                np.bincount(c, data.weights).max() <= 1 for c in data.group_codes
            ):
                stage_specification = specification._replace(random_terms=())
                message = f"Nobody reaches the stage {name} twice, so it has no random intercept."
                notes.append(Diagnostic(message, "stage_without_random_effects", stage=name))
        try:
            submodel, diagnostics = _fit_stage(model_frame, data, [*stage.labels], stage_specification, encoder)
        except FitError as error:
            raise type(error)(_add_stage_name(error.diagnostic, name)) from None
        if stage_specification.has_random_effects and not submodel.specification.has_random_effects:
            message = (
                f"The random effects cannot be estimated in the stage {name}, so it has none: its odds ratios are "
                f"population-averaged, with errors clustered on {specification.participant_name}."
            )
            notes.append(Diagnostic(message, "stage_without_random_effects", stage=name))
        if encoder and (
            len(submodel.basis.aliased_columns) or submodel.encoder.columns.labels != encoder.columns.labels
        ):
            message = f"Swallows unlike any that reached the stage {name} are predicted by its overall rate."
            notes.append(Diagnostic(message, "stage_marginal_prediction", stage=name))
        submodels.append(submodel)
        category_maps.append(category_map)
        warnings += [_add_stage_name(diagnostic, name) for diagnostic in diagnostics]
    # Separation is reported first, as in a single submodel.
    for code in dict.fromkeys(warning.code for warning in select_diagnostics(warnings, "separation") + warnings):
        notes.append(_merge_diagnostics(select_diagnostics(warnings, code)))
    return tuple(submodels), np.array(category_maps), notes


def _fit_stage(
    model_frame: ModelFrame,
    data: EncodedData,
    categories: list[str],
    specification: ModelSpecification,
    first_encoder: DesignEncoder | None,
) -> tuple[SubmodelResult, list[Diagnostic]]:
    """Fit one stage. After the first, cluster-robust errors replace random effects that its rows cannot determine."""
    try:
        return fit_submodel(model_frame.terms, data, categories, specification, first_encoder)
    except SkpasError as error:
        if first_encoder is None or error.code not in _RANDOM_EFFECT_FAILURES:
            raise
    specification = specification._replace(random_terms=(), cluster_columns=model_frame.participant_columns)
    return fit_submodel(model_frame.terms, data, categories, specification, first_encoder)


def _add_stage_name(diagnostic: Diagnostic, name: str) -> Diagnostic:
    return diagnostic.with_changes(message=f"Stage {name}: {diagnostic.message}", stages=(name,))


def _merge_diagnostics(diagnostics: list[Diagnostic]) -> Diagnostic:
    """Concatenate the messages and the tuple-valued fields of diagnostics that have the same code and hint."""
    fields = {key: sum((item.fields[key] for item in diagnostics), ()) for key in diagnostics[0].fields}
    return diagnostics[0].with_changes(message=" ".join(item.message for item in diagnostics), **fields)
