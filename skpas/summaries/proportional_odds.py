"""The table, the summary line and the notes of the proportional-odds tests."""

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas._utils.text import format_list
from skpas.exceptions import SkpasError
from skpas.inference.hypotheses import NO_TEST, HypothesisTestResult
from skpas.inference.proportional_odds.informative_rows import drop_uninformative_rows
from skpas.inference.proportional_odds.selection import (
    SIGNIFICANCE_LEVEL,
    SPARSE_COUNT_THRESHOLD,
    ProportionalOddsTestSelector,
    SlopeTestKind,
)
from skpas.summaries.hypothesis_tests import format_test, tabulate_tests
from skpas.summaries.method_notes import describe_dependence
from skpas.summaries.participants import describe_participants
from skpas.table import Table

_TEST_LABELS: dict[SlopeTestKind, str] = {
    "score": "score",
    "likelihood_ratio": "likelihood ratio",
    "brant": "Brant",
    "robust_score": "robust score",
    "robust_wald": "robust Wald",
}
_UNINFORMATIVE_NOTE = Diagnostic(
    "The data cannot inform a test of proportional odds: without the swallows whose category the predictors determine, "
    "no effect is left to compare between cuts.",
    "untestable_proportional_odds",
)


@np.errstate(all="ignore")
def summarize_proportional_odds_test(result: FitResult) -> tuple[str | None, list[str]]:
    """Return the primary test as text (None if there is no test), and notes on merged categories and violations."""
    submodel = result.submodels[0]
    if not (_has_shared_slopes(result) and submodel.family.is_cumulative and result.specification.supports_inference):
        return None, []
    if (informative := drop_uninformative_rows(submodel)) is None:
        return "cannot be tested with these data", [_UNINFORMATIVE_NOTE]
    selector = ProportionalOddsTestSelector(informative)
    kind = next(selector.iterate_test_kinds())
    joint_test, notes = selector.compute_test(kind), _describe_tested_data(submodel, selector)
    if joint_test.p_value < SIGNIFICANCE_LEVEL:
        notes.append(_describe_violation(selector, selector.compute_term_tests(kind, joint_test)))
    return f"{format_test(joint_test)} ({_TEST_LABELS[kind]})", notes


@np.errstate(all="ignore")
def check_proportional_odds(result: FitResult) -> Table:
    """Tabulate every applicable test, for all terms jointly and then for each term."""
    result.check_supports_inference("check_proportional_odds()")
    if not _has_shared_slopes(result):
        message = "There are no proportional odds to check: the test needs three categories and a shared slope."
        raise SkpasError(message, "no_shared_slopes")
    title, facts = "Tests of proportional odds", describe_participants(result).facts
    if (informative := drop_uninformative_rows(result.submodels[0])) is None:
        data, display = tabulate_tests([NO_TEST])
        columns, display = {"test": ["none"], "term": ["all"], **data}, {"Test": ["none"], "Term": ["all"], **display}
        return Table(columns, title=title, facts=facts, notes=[_UNINFORMATIVE_NOTE], display=display)
    selector = ProportionalOddsTestSelector(informative)
    kinds, terms = (
        list(selector.iterate_test_kinds()),
        ["all", *map(result.encoder.get_term_name, selector.term_columns)],
    )
    tests: list[HypothesisTestResult] = []
    for kind in kinds:
        joint_test = selector.compute_test(kind)
        tests += [joint_test, *selector.compute_term_tests(kind, joint_test)]
    data, display = tabulate_tests(tests)
    notes = [f"A small p-value means that an effect differs between logits. Rely on the {_TEST_LABELS[kinds[0]]} test."]
    if tests[0].p_value < SIGNIFICANCE_LEVEL:
        notes.append(_describe_violation(selector, tests[1 : len(terms)]))
    notes += _describe_tested_data(result.submodels[0], selector)
    if (min_count := selector.merged_fit.min_expected_count) < SPARSE_COUNT_THRESHOLD:
        suffix = " Tests that such cells make unreliable have no p-value." if np.isnan(data["p_value"]).any() else ""
        notes.append(f"The cells are sparse (an expected count of {min_count:.2g}), so these tests are weak.{suffix}")
    notes += _describe_methods(result, selector, kinds)
    labels = {"test": [_TEST_LABELS[kind] for kind in kinds for _ in terms], "term": terms * len(kinds)}
    display = {"Test": labels["test"], "Term": [term.replace(":", " × ") for term in labels["term"]], **display}
    return Table({**labels, **data}, title=title, facts=facts, notes=notes, display=display)


def _has_shared_slopes(result: FitResult) -> bool:
    return result.submodels[0].layout.n_category_specific_columns < result.submodels[0].layout.n_columns


def _describe_tested_data(submodel: SubmodelResult, selector: ProportionalOddsTestSelector) -> list[str]:
    """Return the notes on omitted rows and merged categories."""
    notes: list[str] = []
    if selector.submodel is not submodel:
        message = (
            f"The test of proportional odds leaves out {submodel.counts.sum() - selector.submodel.counts.sum():.10g} "
            "swallows whose category the predictors determine, because they cannot inform it."
        )
        notes.append(Diagnostic(message, "uninformative_rows"))
    groups = np.split(np.array(selector.submodel.categories, dtype=str), selector.merged_fit.start_indices[1:])
    text = "; ".join(format_list(group) for group in groups if len(group) > 1)
    message = f"To test proportional odds, rare categories were merged with a neighbour ({text})."
    return [*notes, Diagnostic(message, "merged_categories")] if selector.has_merged_categories else notes


def _describe_violation(selector: ProportionalOddsTestSelector, term_tests: list[HypothesisTestResult]) -> Diagnostic:
    """Name the violating terms, and the value of `nonproportional` that would relax the assumption for them."""
    terms, get_term_name = selector.find_violating_terms(term_tests), selector.submodel.encoder.get_term_name
    names, current = list(map(get_term_name, terms)), selector.specification.nonproportional
    suggested = [*(() if current is True else current), *map(get_term_name, selector.add_marginal_terms(terms))]
    options = " ".join(f'--nonproportional "{name}"' for name in suggested)
    suffix = " and a scheme that merges the rare categories" if selector.has_merged_categories else ""
    return Diagnostic(
        f"Proportional odds are in doubt: the effect of {format_list(names)} seems to differ between cuts, and one "
        "odds ratio blurs that.",
        "proportional_odds_violation",
        hint=f"To give it one for each cut, pass nonproportional={suggested}{suffix}.",
        cli_hint=f"To give it one for each cut, pass {options}{suffix}.",
        severity="warning",
        terms=names,
        nonproportional=suggested,
    )


def _describe_methods(
    result: FitResult, selector: ProportionalOddsTestSelector, kinds: list[SlopeTestKind]
) -> list[str]:
    specification, notes = result.specification, []
    clustering = f"clustered on {specification.participant_name}"
    if "likelihood_ratio" in kinds:
        model = " of the mixed model" if specification.has_random_effects else ""
        suffix = ", and is divided by Williams's factor" if selector.uses_williams_correction else ""
        notes.append(f"The likelihood ratio compares unpenalised maxima{model}, over valid probabilities only{suffix}.")
        if specification.scales_assumption_tests:
            notes.append(f"It is also divided by its mean design effect, {clustering}, if that is above 1.")
    if "robust_score" in kinds:
        notes.append(
            f"The robust score test divides the score statistic by its mean design effect, {clustering}, if that is "
            "above 1 (Rao and Scott's correction)."
        )
    if "robust_wald" in kinds:
        jackknife = "the one-step jackknife (CR3), as Hotelling's T²"
        method = jackknife if specification.small_sample else "HC0 times G/(G - 1)"
        notes.append(f"The robust Wald test frees every slope, and is {clustering} by {method}.")
    elif specification.is_clustered:
        notes.append(
            "There is no robust Wald test: the model with every slope free has no estimate, or too few participants."
        )
    elif not specification.has_random_effects:
        notes += describe_dependence(result)
    return notes
