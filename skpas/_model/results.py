"""The result of a fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData
from skpas._design.response_encoder import ResponseEncoder
from skpas._diagnostics import Diagnostic
from skpas._model.specification import ModelSpecification
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import DataError, SkpasError


@dataclass(frozen=True)
class FitResult:
    """An immutable fitted model, whose category probabilities are products of its submodels' probabilities.

    Attributes
    ----------
    submodels : tuple of SubmodelResult
        One for each stage of a sequential model, and otherwise one. The first is fitted to every row.
    stage_category_map : ndarray of shape (n_submodels, n_observed_categories)
        The category of each submodel that contains each observed category, or -1 if none does.
    diagnostics : tuple of Diagnostic
        The notes and warnings of the fit.
    training_response : ndarray of shape (n_rows,) or None
        The index of each training row's observed category. None after `remove_data`. The other training data are in
        `SubmodelResult.training`; every other attribute is fitted state.
    """

    title: str
    formula: str | None
    response_encoder: ResponseEncoder
    submodels: tuple[SubmodelResult, ...]
    stage_category_map: np.ndarray
    diagnostics: tuple[Diagnostic, ...]
    training_response: np.ndarray | None

    @property
    def specification(self) -> ModelSpecification:
        return self.submodels[0].specification

    @property
    def encoder(self) -> DesignEncoder:
        return self.submodels[0].encoder

    @property
    def has_training_data(self) -> bool:
        return self.training_response is not None

    @property
    def training_data(self) -> EncodedData:
        """The training rows, in which `y` indexes the observed categories."""
        data = self.submodels[0].training_data
        assert self.training_response is not None
        return replace(data, y=self.training_response[self.submodels[0].training_row_indices])

    @property
    def participant_error(self) -> Diagnostic | None:
        """The error that every table raises if the participant column is ambiguous."""
        return self.specification.participant_error

    @property
    def firth(self) -> bool:
        return any(submodel.firth for submodel in self.submodels)

    @property
    def converged(self) -> bool:
        return all(submodel.converged for submodel in self.submodels)

    @property
    def log_likelihood(self) -> float:
        return float(sum(submodel.log_likelihood for submodel in self.submodels))

    @property
    def n_parameters(self) -> int:
        return sum(len(submodel.params) for submodel in self.submodels)

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.response_encoder.counts.sum()) * self.n_parameters - 2 * self.log_likelihood

    def compute_coefficients(self) -> np.ndarray:
        """Return a row for each logit, in the first submodel's design columns; NaN where a stage lacks the column."""
        labels, blocks = self.encoder.columns.labels, []
        for submodel in self.submodels:
            blocks.append(submodel.compute_coefficients())
            if (stage_labels := submodel.encoder.columns.labels) != labels:
                label_to_coefficient = dict(zip(stage_labels, blocks[-1][0], strict=True))
                blocks[-1] = np.array([[label_to_coefficient.get(label, np.nan) for label in labels]])
        return blocks[0] if len(blocks) == 1 else np.vstack(blocks)

    @cached_property
    def cross_stage_covariance(self) -> np.ndarray | None:
        """The products of all stages' influence functions; None unless at least two stages have robust errors."""
        if len(self.submodels) == 1 or not self.specification.supports_inference:
            return None
        influences = [submodel.covariance_estimate.influence for submodel in self.submodels]
        if len(cluster_counts := [len(influence) for influence in influences if influence is not None]) < 2:
            return None
        stacked = np.zeros((max(cluster_counts), self.n_parameters))
        for influence, block in zip(influences, self.parameter_slices, strict=True):
            if influence is not None:
                stacked[: len(influence), block] = influence
        return stacked.T @ stacked

    @property
    def parameter_slices(self) -> list[slice]:
        """The position of each submodel's parameters in the concatenation of all."""
        stops = accumulate((len(submodel.params) for submodel in self.submodels), initial=0)
        return [slice(start, stop) for start, stop in pairwise(stops)]

    def build_covariance(self, is_robust: bool) -> np.ndarray:
        """Return the covariance of all submodels' parameters. Stages are correlated in the robust covariance only."""
        cross_stage = self.cross_stage_covariance if is_robust else None
        covariance = np.zeros((self.n_parameters,) * 2) if cross_stage is None else cross_stage.copy()
        for submodel, block in zip(self.submodels, self.parameter_slices, strict=True):
            estimate = submodel.covariance_estimate
            covariance[block, block] = estimate.robust_covariance if is_robust else estimate.model_covariance
        return covariance

    def check_participants(self) -> None:
        """Raise `participant_error`, if there is one and the model has standard errors that depend on it."""
        if self.participant_error and self.specification.supports_inference:
            raise DataError(self.participant_error)

    def check_supports_inference(self, method_name: str) -> None:
        """Raise an error if tests are withheld, or the estimate is penalized in a way that invalidates them."""
        if note := self.specification.withheld_inference:
            raise SkpasError(note.with_changes(code="inference_unsupported", severity="error"))
        if not self.specification.supports_inference:
            message = f"{method_name} needs tests, which are not valid for an estimate that alpha shrinks."
            raise SkpasError(message, "inference_unsupported", "Fit again with alpha=0.", parameter="alpha")

    def withhold_inference(self, note: Diagnostic) -> Self:
        """Return a copy whose tables have no tests or intervals, for the reason in `note`. It needs training data."""
        submodels = [
            replace(s, specification=s.specification._replace(withheld_inference=note)) for s in self.submodels
        ]
        return replace(self, submodels=tuple(submodels))

    def remove_data(self) -> Self:
        """Return a copy without the training data."""
        submodels = tuple(submodel.remove_data() for submodel in self.submodels)
        result = replace(self, submodels=submodels, training_response=None)
        vars(result)["cross_stage_covariance"] = self.cross_stage_covariance
        return result
