"""Scored rows, encoded for the posterior of the random effects."""

from typing import Any, NamedTuple

import numpy as np

from skpas._core.likelihood import ModelArrays
from skpas._data.encoding import MISSING
from skpas._data.frames import Frame
from skpas._data.identifiers import encode_participants
from skpas._data.missing import RowError, find_usable_rows
from skpas._design.model_frame import expand_counts
from skpas._design.prediction_data import encode_prediction_data
from skpas._design.random_terms import RandomEffectTerm
from skpas._model.outcomes import read_frame_response
from skpas._model.prediction import build_effect_designs, iterate_submodel_designs
from skpas._model.results import FitResult
from skpas._utils.text import format_level
from skpas.exceptions import FormulaError


class History(NamedTuple):
    """The usable rows of a frame of scored swallows.

    Attributes
    ----------
    terms : tuple of RandomEffectTerm
    participant_terms : list of int
        The indices of the terms that are grouped by participant.
    group_labels : list of list
        The labels of the groups of each term.
    arrays : list of ModelArrays
        The rows that reach each submodel. Their `cluster_codes` are the participants.
    """

    terms: tuple[RandomEffectTerm, ...]
    participant_terms: list[int]
    group_labels: list[list[Any]]
    arrays: list[ModelArrays]

    @property
    def participant_labels(self) -> list[Any]:
        return self.group_labels[self.participant_terms[0]]

    @property
    def participant_name(self) -> str:
        return self.terms[self.participant_terms[0]].grouping_name

    def count_observations(self, submodel_index: int) -> np.ndarray:
        """Return the number of each participant's observations in a submodel."""
        arrays = self.arrays[submodel_index]
        return np.bincount(arrays.group_codes[self.participant_terms[0]], arrays.weights, len(self.participant_labels))

    def match_groups(self, frame: Frame, term_index: int) -> np.ndarray:
        """Return the index in `group_labels` of each row of `frame`, or -1. Labels match as text: 7, 7.0 and "7"."""
        codes, labels = encode_participants(frame, self.terms[term_index].grouping_columns)
        label_to_index = {format_level(label): index for index, label in enumerate(self.group_labels[term_index])}
        return np.array([label_to_index.get(format_level(label), -1) for label in labels] + [-1])[codes]


def encode_history(result: FitResult, frame: Frame, caller: str) -> History:
    """Encode `frame`, leaving out incomplete rows with a warning. Messages name `caller`."""
    response_encoder, terms = result.response_encoder, result.specification.random_terms
    if not terms:
        raise FormulaError(f"{caller} needs a random intercept.", "no_random_effects", "Add (1 | id) to the formula.")
    groupings, units = [set(term.grouping_columns) for term in terms], set(result.specification.unit_columns)
    participant_grouping = units if units in groupings else groupings[0]
    participant_terms = [index for index, grouping in enumerate(groupings) if grouping == participant_grouping]
    response, counts = read_frame_response(result, frame, caller)
    groups = [encode_participants(frame, term.grouping_columns) for term in terms]
    data = encode_prediction_data(result.encoder, frame)
    row_indices, weights = expand_counts(counts, np.ones(len(frame)))
    # The two extra entries map the negative codes, of missing and unknown values, to -1.
    code_to_category = np.full(len(response_encoder.categories) + 2, -1)
    code_to_category[response_encoder.observed_indices] = range(len(response_encoder.observed_indices))
    codes = response_encoder.encode_categories(response)
    categories = code_to_category[codes]
    is_unobserved = (categories < 0) & (codes != MISSING) & (weights > 0)
    invalid_masks = {
        f"column {term.grouping_name!r} is missing": group_codes[row_indices] < 0
        for term, (group_codes, _) in zip(terms, groups, strict=True)
    } | {
        f"{response_encoder.name!r} is missing": codes == MISSING,
        f"{response_encoder.name!r} is in a category that is absent from the training data": is_unobserved,
    }
    errors = [error._replace(row_mask=error.row_mask[row_indices]) for error in data.row_errors]
    errors += [RowError(mask, cause) for cause, mask in invalid_masks.items() if mask.any()]
    is_usable = find_usable_rows(errors, len(row_indices), caller) & (weights > 0)
    designs = iterate_submodel_designs(
        result, data.values, result.encoder.assemble_matrix(data.factor_values, data.n_rows)
    )
    offset, arrays = result.encoder.assemble_offset(data.factor_values), []
    for index, (submodel, matrix, nonestimable_mask) in enumerate(designs):
        outcomes = result.stage_category_map[index][categories]
        mask = is_usable & (outcomes >= 0) & (True if nonestimable_mask is None else ~nonestimable_mask[row_indices])
        rows = np.arange(len(frame))[row_indices][mask]
        group_codes = tuple(term_codes[rows] for term_codes, _ in groups)
        effects = build_effect_designs(result, index, data.values, data.factor_values, data.n_rows)
        arrays.append(
            ModelArrays(
                submodel.basis.transform_matrix(matrix)[:, rows],
                outcomes[mask],
                weights[mask],
                group_codes[participant_terms[0]],
                group_codes,
                tuple(design[:, rows] for design in effects),
                None if offset is None else offset[rows],
            )
        )
    return History(terms, participant_terms, [labels for _, labels in groups], arrays)
