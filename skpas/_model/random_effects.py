"""The covariance structure of a submodel's random terms, with their checks and diagnostics."""

import numpy as np

from skpas._core.covariance_structure import CovarianceStructure, build_covariance_structure
from skpas._core.mixed.gauss_hermite import MAX_DIMENSIONS
from skpas._core.parameters import ParameterLayout
from skpas._core.problem import EstimationProblem
from skpas._design.design_matrix import DesignEncoder
from skpas._design.encoded_data import EncodedData
from skpas._diagnostics import Diagnostic
from skpas._model.specification import ModelSpecification
from skpas._utils.text import format_list
from skpas.exceptions import FitError, FormulaError

MIN_RECOMMENDED_GROUPS = 5


def build_structure(problem: EstimationProblem, specification: ModelSpecification) -> CovarianceStructure:
    """Return the covariance structure of the random terms, or raise an error if the rows cannot determine it."""
    terms = specification.random_terms
    for term, group_codes in zip(terms, problem.arrays.group_codes, strict=True):
        _check_grouping(problem, group_codes, term.grouping_name, term.grouping_name == specification.participant_name)
    try:
        return build_covariance_structure(problem.arrays, [term.is_correlated for term in terms])
    except FitError as error:
        raise add_term_text(error, specification) from None


def add_term_text(error: FitError, specification: ModelSpecification) -> FitError:
    """Return an error of the numerical core with the text of any random term that it identifies by index."""
    if (index := error.fields.get("term_index")) is None:
        return error
    text = specification.random_terms[index].text
    return FitError(
        error.diagnostic.with_changes(message=f"{error.diagnostic.message} That term is {text}.", term=text)
    )


def diagnose_singular_fit(
    layout: ParameterLayout, params: np.ndarray, specification: ModelSpecification, encoder: DesignEncoder
) -> list[Diagnostic]:
    """Return a note if a covariance matrix is singular, naming each SD of 0 and each correlation of ±1."""
    structure, theta, terms = layout.structure, params[layout.covariance], specification.random_terms
    if not structure.is_singular(theta):
        return []
    diagonal, clauses = theta[structure.diagonal_indices], []
    texts = tuple(
        term.text for term, rows in zip(terms, structure.effect_slices, strict=True) if not diagonal[rows].all()
    )
    for summary in structure.summarize_parameters(theta):
        if summary.is_on_boundary and not np.isnan(summary.estimate):
            names = [encoder.random_encoders[summary.term_index].columns.names[k] for k in summary.effect_indices]
            label = (
                f"{'SD' if len(names) == 1 else 'Cor'}({', '.join(names)} | {terms[summary.term_index].grouping_name})"
            )
            clauses.append(f"{label} is {summary.estimate:.0f}")
    cause = format_list(clauses) or "one of the effects is a linear combination of the others"
    message = f"The covariance of {format_list(texts)} is singular: {cause}."
    hint = "That is a valid estimate. It means that these data show no more variation than a simpler term allows."
    return [Diagnostic(message, "singular_fit", hint, terms=texts)]


def diagnose_few_groups(data: EncodedData, specification: ModelSpecification) -> list[Diagnostic]:
    """Return a note for each grouping that has too few levels for a reliable variance."""
    names = (term.grouping_name for term in specification.random_terms)
    return [
        Diagnostic(
            f"{name!r} has only {n_groups} levels, which are too few to estimate their variance reliably.",
            "few_groups",
            "Use it as a fixed effect instead.",
            column=name,
        )
        for name, codes in dict(zip(names, data.group_codes, strict=False)).items()
        if (n_groups := np.count_nonzero(np.bincount(codes))) < MIN_RECOMMENDED_GROUPS
    ]


def _check_grouping(problem: EstimationProblem, group_codes: np.ndarray, column: str, is_participant: bool) -> None:
    """Raise an error if the quadrature has too many dimensions, or the response is constant within every group."""
    y = problem.arrays.y
    if problem.family.loading.shape[1] > MAX_DIMENSIONS:
        message = (
            f"A multinomial model with (1 | {column}) can have at most {MAX_DIMENSIONS + 1} categories, not "
            f"{problem.family.n_categories}."
        )
        hint = "Use a coarser scheme, or replace that term with"
        hint, cli_hint = f"{hint} cluster={column!r}.", f"{hint} --cluster {column!r}."
        raise FormulaError(message, "too_many_categories", hint, cli_hint, column=column)
    group_responses = np.empty(group_codes.max() + 1, dtype=y.dtype)
    group_responses[group_codes] = y
    if (group_responses[group_codes] != y).any():
        return
    unit, hint, cli_hint = "group", "Drop that term.", "Drop that term."
    if is_participant:
        unit, suggestion = "participant", "Keep one row for each participant"
        hint = f"{suggestion} (see skpas.aggregate) and drop that term, or use cluster={column!r}."
        cli_hint = f"{suggestion} and drop that term, or use --cluster {column!r}."
    message = f"No {unit} in {column!r} has scores in two categories, so the SD of (1 | {column}) cannot be estimated."
    raise FitError(message, "no_within_group_variation", hint, cli_hint, column=column)
