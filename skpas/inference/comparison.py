"""The test of a fitted model against another in which it is nested."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skpas._core.aliasing import project_onto_design
from skpas._core.fitting import finalize_fit, fit_and_detect_separation, maximize_penalized_likelihood
from skpas._core.likelihood import ModelArrays
from skpas._model.pooled import is_pooled
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import SkpasError
from skpas.inference.hypotheses import Hypothesis, HypothesisTestResult, RestrictedModelFitter, compute_joint_test

_REASONS = {
    "not_nested": (
        "neither is the other with some terms added, so compare their AIC, provided that they share their rows"
    ),
    "different_data": (
        "they were fitted to different rows or categories, so their AIC and BIC cannot be compared either"
    ),
    "inference_unsupported": "one of them is shrunk, or its tests are withheld",
    "different_covariance_types": "only one of them has cluster-robust errors",
    "identical_models": "they are the same model",
    "untestable_variance": "a random term is tested only on its own, by maximum likelihood, in a model of one stage",
}


class IncomparableModelsError(SkpasError):
    """Two models have no valid test. The message is a clause that gives the reason."""

    def __init__(self, code: str) -> None:
        super().__init__(_REASONS[code], code)


@np.errstate(all="ignore")
def compute_nested_model_test(reduced: FitResult, full: FitResult) -> HypothesisTestResult:
    """Test `reduced` against `full`, which adds either fixed or random effects. Both must use one approximation.

    Raises
    ------
    IncomparableModelsError
        If the models are not nested, were fitted to different data, or have no valid test for another reason.
    """
    counts = [list(filter(None, result.response_encoder.counts.tolist())) for result in (reduced, full)]
    if len(counts[0]) != len(counts[1]) or not all(map(math.isclose, *counts)):
        raise IncomparableModelsError("different_data")
    null, alternative = reduced.specification, full.specification
    if not (null.supports_inference and alternative.supports_inference):
        raise IncomparableModelsError("inference_unsupported")
    has_same_stages = np.array_equal(reduced.stage_category_map, full.stage_category_map)
    if not has_same_stages or {item.text for item in null.offsets} != {item.text for item in alternative.offsets}:
        raise IncomparableModelsError("not_nested")
    # A detected cluster is no choice of the user's, so the covariance type of `full` applies.
    if null.is_clustered != alternative.is_clustered and not (
        null.is_cluster_detected or alternative.is_cluster_detected
    ):
        raise IncomparableModelsError("different_covariance_types")
    hypotheses = [_build_nested_hypothesis(*pair) for pair in zip(reduced.submodels, full.submodels, strict=True)]
    added = [
        entry for pair in zip(reduced.submodels, full.submodels, strict=True) for entry in find_added_entries(*pair)
    ]
    if not added:
        if not any(hypothesis.df for hypothesis in hypotheses):
            raise IncomparableModelsError("identical_models")
        return compute_joint_test(hypotheses)
    has_added_coefficients = any(hypothesis.df for hypothesis in hypotheses)
    if has_added_coefficients or len(hypotheses) > 1 or full.firth or reduced.firth or alternative.is_clustered:
        raise IncomparableModelsError("untestable_variance")
    statistic = max(2 * (full.log_likelihood - reduced.log_likelihood), 0.0)
    return HypothesisTestResult(statistic, len(added), is_boundary=any(len(entry) == 1 for entry in added))


def find_added_entries(reduced: SubmodelResult, full: SubmodelResult) -> set[frozenset[int]]:
    """Return the variances and covariances that only `full` has, each as the set of its effects' indices."""

    def list_entries(submodel: SubmodelResult, indices: Sequence[int]) -> set[frozenset[int]]:
        rows, columns = submodel.layout.structure.factor_indices
        return {frozenset((indices[row], indices[column])) for row, column in zip(rows, columns, strict=True)}

    reduced_entries = list_entries(reduced, _match_effects(reduced, full))
    full_entries = list_entries(full, range(full.layout.structure.n_effects))
    if not reduced_entries <= full_entries:
        raise IncomparableModelsError("not_nested")
    return full_entries - reduced_entries


def _list_effects(submodel: SubmodelResult) -> list[tuple[set[str], int, str]]:
    """Return the grouping columns, the number of groups and the name of each random effect."""
    if not (terms := submodel.specification.random_terms):
        return []
    return [
        (set(term.grouping_columns), int(np.count_nonzero(np.bincount(codes))), name)
        for term, encoder, codes in zip(
            terms, submodel.encoder.random_encoders, submodel.problem.arrays.group_codes, strict=True
        )
        for name in encoder.columns.names
    ]


def _match_effects(reduced: SubmodelResult, full: SubmodelResult) -> list[int]:
    """Return the index in `full` of each random effect of `reduced`. ``id`` matches ``site:id`` if they group alike."""
    candidates, indices = _list_effects(full), []
    for columns, n_groups, name in _list_effects(reduced):
        matches = [
            index
            for index, (other_columns, *identity) in enumerate(candidates)
            if identity == [n_groups, name] and (columns <= other_columns or other_columns <= columns)
        ]
        if not matches:
            raise IncomparableModelsError("not_nested")
        indices.append(matches[0])
    return indices


def _select_random_effects(reduced: SubmodelResult, full: SubmodelResult) -> ModelArrays:
    """Return the arrays of `full`, with the random terms of `reduced`."""
    arrays, indices = full.problem.arrays, _match_effects(reduced, full)
    if not indices:
        return replace(arrays, group_codes=(), effect_designs=())
    terms = zip(arrays.group_codes, full.layout.structure.terms, strict=True)
    effect_codes, slices = (
        [codes for codes, term in terms for _ in term.transform],
        reduced.layout.structure.effect_slices,
    )
    designs = tuple(np.vstack(arrays.effect_designs)[indices[item]] for item in slices if arrays.effect_designs)
    return replace(
        arrays, group_codes=tuple(effect_codes[indices[item.start]] for item in slices), effect_designs=designs
    )


def unify_approximations(results: Sequence[FitResult]) -> list[FitResult]:
    """Return `results`. Those that use quadrature are fitted again by Laplace's approximation."""
    return [replace(result, submodels=tuple(map(_refit_by_laplace, result.submodels))) for result in results]


@np.errstate(all="ignore")
def _refit_by_laplace(submodel: SubmodelResult) -> SubmodelResult:
    specification = submodel.specification
    if specification.uses_laplace or not specification.has_random_effects or is_pooled(submodel):
        return submodel
    problem = replace(submodel.problem.drop_random_effects(), integration="laplace")
    solution = maximize_penalized_likelihood(problem) if problem.firth else fit_and_detect_separation(problem)[0]
    problem, estimate = finalize_fit(problem, solution, submodel.layout.structure)
    specification, training = specification._replace(integration="laplace"), (submodel.training_data, problem)
    return replace(submodel, **vars(estimate), specification=specification, n_nodes=1, training=training)


def _build_nested_hypothesis(reduced: SubmodelResult, full: SubmodelResult) -> Hypothesis:
    """Express `reduced` as constraints on `full`, by projecting its design onto that of `full`."""
    data, arrays = full.training_data, full.problem.arrays
    has_same_link = reduced.specification.logits == full.specification.logits or len(full.categories) == 2
    if not has_same_link or any(
        name not in data.variables or variable.is_factor != data.variables[name].is_factor
        for name, variable in reduced.encoder.variables.items()
    ):
        raise IncomparableModelsError("not_nested")
    matrix, unseen_mask = reduced.encoder.build_matrix_with_remapped_levels(data.values, data.variables, len(data))
    design = reduced.basis.transform_matrix(matrix)
    # If both were fitted to the same rows, `reduced` reproduces its log-likelihood on the rows of `full`.
    likelihood = reduced.build_problem(replace(_select_random_effects(reduced, full), design=design)).build_likelihood()
    is_reproduced = math.isclose(likelihood(reduced.params, False).value, reduced.log_likelihood, rel_tol=1e-6)
    if unseen_mask is not None and unseen_mask.any() or not is_reproduced:
        raise IncomparableModelsError("different_data")
    span, is_spanned = project_onto_design(design, arrays.design, arrays.weights)
    is_category_specific = np.arange(len(span)) < reduced.layout.n_category_specific_columns
    if not is_spanned.all() or span[is_category_specific, full.layout.n_category_specific_columns :].any():
        raise IncomparableModelsError("not_nested")
    fitter, likelihood_ratio = RestrictedModelFitter(full), None
    if not (reduced.firth or full.firth):
        likelihood_ratio = max(2 * (full.log_likelihood - reduced.log_likelihood), 0.0)
    return Hypothesis(fitter, fitter.build_constraints(span, is_category_specific), likelihood_ratio=likelihood_ratio)
