"""Fits to several imputed copies of the data, presented to the table builders as one fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult


@dataclass(frozen=True)
class PooledSubmodel(SubmodelResult):
    """One submodel in each of `imputations`. `params` is their mean, and the training data are the first copy's.

    It has no likelihood, so it supports Wald inference only, through `skpas.inference.pooling`.
    """

    imputations: tuple[SubmodelResult, ...]


@dataclass(frozen=True)
class PooledResult(FitResult):
    """The fits in `imputations`. Each of `submodels` is a `PooledSubmodel`."""

    imputations: tuple[FitResult, ...]

    def withhold_inference(self, note: Diagnostic) -> Self:
        """Withhold inference in each of `imputations` too, because the tables pool their standard errors."""
        imputations = tuple(result.withhold_inference(note) for result in self.imputations)
        submodels = []
        for index, submodel in enumerate(self.submodels):
            assert isinstance(submodel, PooledSubmodel)
            components = tuple(result.submodels[index] for result in imputations)
            submodels.append(replace(submodel, specification=components[0].specification, imputations=components))
            vars(submodels[-1])["reference_values"] = submodel.reference_values  # The means over all imputations.
        return replace(self, submodels=tuple(submodels), imputations=imputations)


def is_pooled(fit: object) -> bool:
    """Return whether `fit` is a result or a submodel that pools imputations."""
    return isinstance(fit, PooledResult | PooledSubmodel)


def build_parameter_map(source: SubmodelResult, target: SubmodelResult) -> np.ndarray:
    """Return M such that ``M @ source.params`` is the same model in the basis of `target`, whose shifts may differ."""
    matrix = np.eye(len(source.params))
    for indices in source.layout.index:
        matrix[indices[0], indices] += target.basis.shift - source.basis.shift
    return matrix
