"""The result of maximizing one likelihood: a whole model, or one stage of a sequential model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from skpas._core.aliasing import ColumnBasis
from skpas._core.families import Family
from skpas._core.fitting import EstimationProblem, PointEstimate
from skpas._core.likelihood import ModelArrays
from skpas._core.parameters import ParameterLayout
from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData
from skpas._design.reference_grid import ReferenceValues, compute_reference_values
from skpas._model.covariance import CovarianceEstimate
from skpas._model.specification import ModelSpecification
from skpas.exceptions import SkpasError


@dataclass(frozen=True)
class SubmodelResult(PointEstimate):
    """An immutable point estimate with its parameterization. Only `training` has per-observation data.

    Attributes
    ----------
    counts : ndarray of shape (n_categories,)
        The total weight of each of `categories`.
    nonestimable_columns : ndarray
        The indices of the design columns that have no coefficient.
    shared_column_mask : ndarray of shape (n_design_columns,)
        The design columns that have one coefficient for all logits.
    separated_directions : ndarray of shape (n_fixed, n_directions) or None
        The directions of recession of the unpenalized likelihood.
    firth : bool
        Whether Firth's penalty was used; ``specification.firth`` is what was requested.
    n_nodes : int
        The number of quadrature nodes per dimension, or 0 without random effects.
    training : tuple or None
        The training data and the problem that was solved. None after `remove_data`.
    """

    specification: ModelSpecification
    categories: list[str]
    counts: np.ndarray
    encoder: DesignEncoder
    basis: ColumnBasis
    nonestimable_columns: np.ndarray
    shared_column_mask: np.ndarray
    separated_directions: np.ndarray | None
    family: Family
    layout: ParameterLayout
    firth: bool
    n_nodes: int
    training: tuple[EncodedData, EstimationProblem] | None

    @property
    def has_training_data(self) -> bool:
        return self.training is not None

    @property
    def training_data(self) -> EncodedData:
        return self._clustered_training[0]

    @property
    def problem(self) -> EstimationProblem:
        return self._clustered_training[1]

    @property
    def training_row_indices(self) -> np.ndarray | slice:
        """The row of `training` that each row of `training_data` comes from."""
        return self._clustered_training[2]

    @cached_property
    def _clustered_training(self) -> tuple[EncodedData, EstimationProblem, np.ndarray | slice]:
        """The training rows with their cluster codes. The fit ignores detected participants, and merges their rows."""
        data, problem = self._get_training()
        if not self.specification.is_cluster_detected:
            return data, problem, slice(None)
        data, rows = data.split_by_participant()
        arrays = replace(
            problem.arrays.select_rows(rows), y=data.y, weights=data.weights, cluster_codes=data.cluster_codes
        )
        return data, replace(problem, arrays=arrays), rows

    @property
    def intercept_sd(self) -> float:
        """The SD of the random intercept, or 0 without one."""
        return self.layout.get_intercept_sd(self.params)

    @property
    def logit_names(self) -> list[str]:
        if self.specification.is_ordinal:
            return [f"{lower}|{upper}" for lower, upper in pairwise(self.categories)]
        reference = self.specification.reference
        return [f"{name} vs {self.categories[reference]}" for k, name in enumerate(self.categories) if k != reference]

    @cached_property
    def covariance_estimate(self) -> CovarianceEstimate:
        return CovarianceEstimate(self.problem, self.params, self.specification, self.separated_directions)

    @cached_property
    def reference_values(self) -> dict[str, ReferenceValues]:
        return compute_reference_values(self.encoder, self._get_training()[0])

    def build_problem(self, arrays: ModelArrays) -> EstimationProblem:
        """Return the fitted objective over other observations. It does not need the training data."""
        options: dict[str, Any] = self.specification.problem_options | {"firth": self.firth, "n_nodes": self.n_nodes}
        return EstimationProblem(self.family, self.layout, arrays, self.encoder.has_intercept, **options)

    def compute_coefficients(self) -> np.ndarray:
        """Return the coefficients, ``(n_logits, n_design_columns)``, with NaN in the non-estimable columns."""
        coefficients = self.params[self.layout.index]
        if not self.basis.is_identity:
            coefficients = coefficients @ self.basis.transform_matrix(np.eye(len(self.shared_column_mask)))
            coefficients[:, self.nonestimable_columns] = np.nan
        return coefficients

    def compute_random_covariances(self) -> dict[str, pd.DataFrame]:
        """Return the covariance matrix of each random term, labelled by its effects."""
        matrices = self.layout.structure.compute_covariances(self.params[self.layout.covariance])
        names = [list(encoder.columns.names) for encoder in self.encoder.random_encoders]
        terms = zip(self.specification.random_terms, matrices, names, strict=True)
        return {term.text: pd.DataFrame(matrix, labels, labels) for term, matrix, labels in terms}

    def compute_effect_loadings(self, effect_designs: Sequence[np.ndarray]) -> np.ndarray:
        """Return the logits per standard normal effect, ``(n_effects, n_rows)``, or one column for all rows."""
        structure = self.layout.structure
        return structure.build_factor(self.params[self.layout.covariance]).T @ structure.standardize_effects(
            effect_designs
        )

    def compute_linear_predictors(self, matrix: np.ndarray) -> np.ndarray:
        """Return the linear predictors, ``(n_logits, n_rows)``, of a design matrix ``(n_design_columns, n_rows)``."""
        return self.layout.compute_linear_predictors(self.params, self.basis.transform_matrix(matrix))

    def build_contrast_matrix(self, columns: np.ndarray, logit_indices: np.ndarray) -> np.ndarray:
        """Return L such that ``(L @ params)[i]`` is logit ``logit_indices[i]`` at the vector ``columns[:, i]``."""
        contrast_matrix = np.zeros((len(logit_indices), len(self.params)))
        contrast_matrix[np.arange(len(logit_indices))[:, None], self.layout.index[logit_indices]] = columns.T
        return contrast_matrix

    def remove_data(self) -> Self:
        """Return a copy without the training data, with the cached properties that Wald tables need filled in."""
        result = replace(self, training=None)
        vars(result)["reference_values"] = self.reference_values
        if self.specification.supports_inference:
            vars(result)["covariance_estimate"] = self.covariance_estimate.remove_data()
        return result

    def _get_training(self) -> tuple[EncodedData, EstimationProblem]:
        if self.training is None:
            message = "This table needs the training data, which a model lacks after remove_data() or load_model()."
            raise SkpasError(message, "training_data_removed", 'Fit again; or, for a summary, pass method="wald".')
        return self.training
