"""The table of several models' information criteria, with a test of each model against the preceding one."""

from collections.abc import Sequence
from itertools import pairwise

from skpas._diagnostics import Diagnostic
from skpas._model.results import FitResult
from skpas.inference.comparison import IncomparableModelsError, compute_nested_model_test, unify_approximations
from skpas.inference.hypotheses import NO_TEST
from skpas.summaries.hypothesis_tests import tabulate_tests
from skpas.summaries.method_notes import describe_joint_tests
from skpas.summaries.participants import describe_participants
from skpas.table import Table, format_number

_BOUNDARY_NOTE = "The p-value of a random effect's likelihood ratio is halved, because an SD cannot fall below zero."
_MIXTURE_NOTE = (
    "A likelihood ratio of q variances and covariances is referred to an equal mixture of χ²(q - 1) and χ²(q), because "
    "an SD cannot fall below zero. With more than one added SD, that is conservative."
)
_CRITERION_HEADINGS = {"log_likelihood": "Log-likelihood", "aic": "AIC", "bic": "BIC"}


def build_comparison_table(results: Sequence[FitResult]) -> Table:
    """Tabulate the models. Where two have no test, a note has the code of the `IncomparableModelsError`."""
    participants = list(map(describe_participants, results))
    tests, notes = [NO_TEST], ["Each test compares a model with the one above it."]
    if len({item.specification.uses_laplace for item in results if item.specification.has_random_effects}) > 1:
        results = unify_approximations(results)
        notes.append("So that the likelihoods are comparable, every mixed model here uses Laplace's approximation.")
    for model_number, pair in enumerate(pairwise(results), start=1):
        reduced, full = sorted(pair, key=lambda result: result.n_parameters)
        try:
            test = compute_nested_model_test(reduced, full)
            if test.is_boundary:
                notes.append(_BOUNDARY_NOTE if test.df == 1 else _MIXTURE_NOTE)
            elif reduced.submodels[0].layout.n_covariance < full.submodels[0].layout.n_covariance:
                notes.append("Correlations of random effects are tested by likelihood ratio.")
            else:
                notes += describe_joint_tests(full, [test])
        except IncomparableModelsError as error:
            test = NO_TEST
            notes.append(Diagnostic(f"Models {model_number} and {model_number + 1} have no test: {error}.", error.code))
        tests.append(test)
    if any(result.firth or result.specification.alpha for result in results):
        notes.append("For a penalised fit, AIC and BIC use the unpenalised log-likelihood at the penalised estimate.")
    if any(result.specification.is_clustered and not result.specification.has_random_effects for result in results):
        notes.append("AIC and BIC assume independent swallows, even under cluster.")
    names, n_parameters = _format_model_names(results), [result.n_parameters for result in results]
    criteria = {name: [getattr(result, name) for result in results] for name in _CRITERION_HEADINGS}
    criterion_cells = {_CRITERION_HEADINGS[name]: list(map(format_number, criteria[name])) for name in criteria}
    test_data, test_cells = tabulate_tests(tests)
    return Table(
        {"model": names, "n_parameters": n_parameters, **criteria, **test_data},
        title="Comparison of models",
        facts=dict.fromkeys(fact for description in participants for fact in description.facts),
        notes=dict.fromkeys([*notes, *(note for description in participants for note in description.notes)]),
        display={"Model": names, "Parameters": list(map(str, n_parameters)), **criterion_cells, **test_cells},
    )


def _format_model_names(results: Sequence[FitResult]) -> list[str]:
    """Name each model by its formula, and by its scheme and its title if those differ between the models."""
    names = [result.formula or "every column" for result in results]
    schemes = [scheme.name if (scheme := result.response_encoder.scheme) else "no scheme" for result in results]
    for suffixes in (schemes, [result.title for result in results]):
        if len(set(suffixes)) > 1:
            names = [f"{name}; {suffix}" for name, suffix in zip(names, suffixes, strict=True)]
    return names
