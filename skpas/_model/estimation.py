"""Estimation of one submodel, with the diagnostics of its fit."""

from dataclasses import replace

import numpy as np

from skpas._core.covariance_structure import NO_RANDOM_EFFECTS
from skpas._core.fitting import (
    EstimationProblem,
    extrapolate_divergent_fit,
    finalize_fit,
    fit_and_detect_separation,
    maximize_penalized_likelihood,
)
from skpas._core.solvers.newton import OptimizerResult
from skpas._core.solvers.proximal_newton import maximize_elastic_net
from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData
from skpas._design.formula import Term
from skpas._diagnostics import Diagnostic
from skpas._model.aliasing_diagnostics import diagnose_aliasing
from skpas._model.problem import build_submodel_problem
from skpas._model.random_effects import add_term_text, build_structure, diagnose_singular_fit
from skpas._model.separation_diagnostics import describe_separation
from skpas._model.specification import ModelSpecification
from skpas._model.submodel import SubmodelResult
from skpas.exceptions import FitError, PredictionWarning, SeparationError, SeparationWarning

_SEPARATION_FIX = "merge levels, drop a predictor or use a coarser scheme."


@np.errstate(all="ignore")
def fit_submodel(
    terms: tuple[Term, ...],
    data: EncodedData,
    categories: list[str],
    specification: ModelSpecification,
    reference_encoder: DesignEncoder | None = None,
) -> tuple[SubmodelResult, list[Diagnostic]]:
    """Fit by maximum likelihood, or with Firth's penalty if it is requested or there is separation.

    The diagnostics are returned, not emitted.
    """
    submodel_problem = build_submodel_problem(terms, data, len(categories), specification, reference_encoder)
    problem, data, encoder, basis, shared_mask = submodel_problem
    structure = build_structure(problem, specification) if specification.has_random_effects else NO_RANDOM_EFFECTS
    diagnostics, nonestimable_columns = diagnose_aliasing(encoder, basis)
    separated_directions, firth_start, cause = None, None, ""
    if specification.has_l1_penalty:  # The penalty bounds the estimate, so there is no separation.
        problem = replace(problem, firth=specification.firth is True)
        solution = maximize_elastic_net(problem, specification.l1_ratio)
    elif specification.firth is not True:
        solution, separation = fit_and_detect_separation(problem)
        if separation:
            cause = describe_separation(separation, submodel_problem, categories)
            separated_directions = separation.directions / separation.scale[:, None]
            firth_start = extrapolate_divergent_fit(solution, separation)
    if cause and specification.firth is False:
        hint = f'Use firth="auto" for a finite, penalised estimate; or {_SEPARATION_FIX}'
        raise SeparationError(cause, "separation", hint)
    if cause and specification.firth == "auto":
        hint = f"Firth's penalised estimate is reported instead. To avoid this, {_SEPARATION_FIX}"
        diagnostics.insert(0, Diagnostic(cause, "separation", hint, category=SeparationWarning))
    if cause or specification.firth is True and not specification.has_l1_penalty:
        problem = replace(problem, firth=True)
        solution = _fit_firth_model(problem, firth_start, cause)
    try:
        problem, estimate = finalize_fit(problem, solution, structure)
    except FitError as error:
        raise add_term_text(error, specification) from None
    if structure.n_parameters and not structure.is_single_intercept:
        diagnostics += diagnose_singular_fit(problem.layout, estimate.params, specification, encoder)
    if specification.nonproportional:
        diagnostics += _diagnose_nonmonotonic_rows(problem, estimate.params)
    if not estimate.converged:
        from sklearn.exceptions import ConvergenceWarning  # Deferred, so that `skpas fit` need not import it.

        message = f"The fit did not converge in {estimate.n_iter} iteration(s). Do not rely on its numbers."
        hint, cli_hint = "Raise max_iter, or simplify the model.", "Simplify the model."
        diagnostics.append(Diagnostic(message, "nonconvergence", hint, cli_hint, ConvergenceWarning))
    return SubmodelResult(
        specification=specification,
        categories=categories,
        counts=np.bincount(data.y, data.weights),
        encoder=encoder,
        basis=basis,
        nonestimable_columns=nonestimable_columns,
        shared_column_mask=shared_mask,
        separated_directions=separated_directions,
        family=problem.family,
        layout=problem.layout,
        firth=problem.firth,
        n_nodes=problem.n_nodes,
        **vars(estimate),
        training=(data, problem),
    ), diagnostics


def _diagnose_nonmonotonic_rows(problem: EstimationProblem, params: np.ndarray) -> list[Diagnostic]:
    """Return a diagnostic if the cumulative probabilities of any training row decrease with the category."""
    eta = problem.layout.compute_linear_predictors(params, problem.arrays.design)
    if not (mask := problem.family.find_nonmonotonic_rows(eta)).any():
        return []
    message = (
        f"The cumulative curves cross for {problem.arrays.weights[mask].sum():g} fitted swallow(s), so the "
        "log-likelihood is too high and p-values are too small."
    )
    hint = "Free fewer terms, merge categories, or use"
    hint, cli_hint = f'{hint} logits="adjacent".', f"{hint} --model adjacent."
    return [Diagnostic(message, "nonmonotonic_probabilities", hint, cli_hint, PredictionWarning)]


def _fit_firth_model(problem: EstimationProblem, start: np.ndarray | None, separation_cause: str) -> OptimizerResult:
    """Maximize the likelihood with Firth's penalty. With cumulative logits it can be unbounded as two logits meet."""
    family, arrays = problem.family, problem.arrays
    if not family.is_cumulative or np.bincount(arrays.y, arrays.weights)[1:-1].min() > 0.5:
        solution = maximize_penalized_likelihood(problem, start)
        if not family.is_cumulative or problem.layout.n_category_specific_columns == 1:
            return solution
        min_distance = -np.diff(problem.layout.compute_linear_predictors(solution.params, arrays.design), axis=0).max()
        if min_distance > 1e-5 and (solution.converged or solution.n_iter == problem.max_iter and min_distance > 1e-3):
            return solution
    raise FitError(
        f"{separation_cause} Firth's penalty has no maximum for cumulative logits when a non-proportional term leaves "
        "a middle category empty, or such a category has a total weight of 0.5 or less.".strip(),
        "unbounded_firth_penalty",
        'Merge categories, or use logits="adjacent".',
        "Merge categories, or use --model adjacent.",
    )
