"""The Methods paragraphs, which state in the past tense what was done to produce the report's tables."""

import math
import platform
from collections.abc import Iterator
from importlib.metadata import version

from skpas import __version__
from skpas._design.random_terms import RandomEffectTerm
from skpas._diagnostics import select_diagnostics
from skpas._model.results import FitResult
from skpas._utils.text import format_list
from skpas.inference.estimates import resolve_interval_method, should_use_profile
from skpas.reporting.report_data import ReportData
from skpas.reporting.report_tables import ReportTables
from skpas.scale import format_score_ranges
from skpas.summaries import method_notes
from skpas.table import Table

_LIBRARIES = ("NumPy", "SciPy", "pandas", "scikit-learn", "formulaic", "statsmodels", "Matplotlib")


def build_methods_paragraphs(tables: ReportTables) -> Iterator[str]:
    """Yield paragraphs on the model, on the effects and their inference, and on the checks and software."""
    yield " ".join(_describe_model(tables))
    if paragraph := " ".join([*_describe_effects(tables), *_describe_inference(tables)]):
        yield paragraph
    libraries = format_list(f"{name} {version(name)}" for name in _LIBRARIES)
    software = f"The analysis used skpas {__version__} on Python {platform.python_version()}, with {libraries}."
    yield " ".join([*_describe_checks(tables), software])


def _describe_model(tables: ReportTables) -> Iterator[str]:
    result, specification, encoder = tables.result, tables.result.specification, tables.result.encoder
    terms = [encoder.get_term_label(index).replace(":", " × ") for index, term in enumerate(encoder.terms) if term]
    terms += [f"the offset {offset.text}" for offset in specification.offsets]
    terms += [_describe_random_term(term, tables.data) for term in specification.random_terms]
    predictors = format_list(terms, max_items=len(terms)) or "no predictor"
    yield _describe_outcome(tables.data)
    yield f"The model was {result.title[0].lower()}{result.title[1:]}, with {predictors}."
    if isinstance(names := specification.nonproportional, tuple) and names:
        yield f"The odds ratios of {format_list(names, max_items=len(names))} were allowed to differ between cuts."
    if not specification.participant_name:
        yield "Swallows were treated as independent."
    if select_diagnostics(result.diagnostics, "dropped_rows"):
        yield "Rows with a missing value in any of the model's variables were left out."
    if select_diagnostics([specification.withheld_inference or ""], "imputed_cells"):
        yield "Missing predictors were filled in by single imputation."
    reason = "Because the data were separated, the" if result.firth and specification.firth == "auto" else "The"
    yield f"{reason} model was fitted by {method_notes.format_estimation_method(result)}."
    if select_diagnostics(tables.summary.notes, "selected_by_search"):
        yield "Its settings were selected by a search on the same data."


def _describe_random_term(term: RandomEffectTerm, data: ReportData) -> str:
    effects = "a random intercept" if term.is_intercept else f"random effects ({term.effects})"
    effects = effects if term.is_correlated or term.is_intercept else f"uncorrelated {effects}"
    is_participant = data.is_grouped_by_participant and list(term.grouping_columns) == data.participant_columns
    return f"{effects} for each {f'participant ({term.grouping_name})' if is_participant else term.grouping_name}"


def _describe_outcome(data: ReportData) -> str:
    encoder = data.result.response_encoder
    if data.score_groups is None:
        noun = "ordered categories" if encoder.ordered else "categories"
        return f"The outcome, {encoder.name}, had the {noun} {format_list(encoder.categories, max_items=100)}."
    subject = "Scores on the Penetration-Aspiration Scale (PAS; Rosenbek et al., 1996)"
    categories = zip(map(str, encoder.categories), map(format_score_ranges, data.score_groups), strict=True)
    names = [name if name == scores else f"{name} (PAS {scores})" for name, scores in categories]
    if all(map(str.isdigit, names)):
        return f"{subject} were analysed as categories, one for each score."
    return f"{subject} were grouped into the categories {format_list(names)}."


def _describe_effects(tables: ReportTables) -> Iterator[str]:
    specification, primary = tables.result.specification, tables.primary
    if names := tables.primary_names:
        subject = f"the interaction of {format_list(names)}, as a ratio of odds ratios" if names[1:] else None
        yield f"The primary effect was {subject or f'that of {names[0]}, as an odds ratio'}."
        if specification.has_random_effects:
            yield "Odds ratios were conditional on the random effects."
        elif specification.is_clustered:
            yield "Odds ratios were population-averaged."
    if isinstance(primary.risks, Table):
        subject = f"The risk of {tables.risk_event.description}" if tables.risk_event else "Each category's probability"
        suffix = " and over the random effects" if specification.has_random_effects else ""
        yield f"{subject} was estimated by averaging the model's predictions over the analysed swallows{suffix}."


def _describe_inference(tables: ReportTables) -> Iterator[str]:
    result, specification = tables.result, tables.result.specification
    if not specification.supports_inference:
        yield "No confidence intervals or tests were computed."
        return
    is_profiled = [should_use_profile(submodel, "auto") for submodel in result.submodels]
    source = f"the profile of the {'penalised ' * result.firth}likelihood" if any(is_profiled) else "Wald tests"
    source += " in penalised stages and otherwise from Wald tests" * (any(is_profiled) and not all(is_profiled))
    suffix = ", and those of risks from the delta method" * isinstance(tables.primary.risks, Table)
    yield f"The 95% confidence intervals (CI) and two-sided p-values of odds ratios came from {source}{suffix}."
    yield from _describe_dependence(result)
    if isinstance(anova := tables.anova, Table) and anova.to_frame()["p_value"].count():
        test_name = method_notes.get_joint_test_name(result, anova.metadata["tests"])
        yield f"Each term as a whole was tested by a type II {test_name} test."
    contrasts = [tables.primary.effects, *tables.contrasts.values(), *tables.interactions.values()]
    if any(isinstance(table, Table) and select_diagnostics(table.notes, "p_value_adjustment") for table in contrasts):
        yield "The p-values of each set of comparisons, but not their intervals, were adjusted by Holm's method."


def _describe_dependence(result: FitResult) -> Iterator[str]:
    specification, name = result.specification, result.specification.participant_name
    if name and not specification.small_sample:
        if specification.is_clustered:
            yield f"Standard errors were clustered on {name}."
        yield "No small-sample correction was applied."
    elif specification.is_clustered:
        yield f"Standard errors were clustered on {name} by the one-step jackknife (CR3), with t and F distributions."
    elif name:
        yield "Tests and intervals used t and F distributions, with small-sample degrees of freedom."
        if method_notes.has_robust_errors(result):
            qualifier = " and had no random slope" if method_notes.has_slope_strata(result) else ""
            yield f"Effects that varied within {name}{qualifier} had cluster-robust (CR2) standard errors."
    if name and method_notes.has_invalid_robust_errors(result):
        is_wald = resolve_interval_method(result.submodels[0], "auto") == "wald"
        method = "the model's variance times" if is_wald else "the likelihood ratio divided by"
        yield (
            f"For an estimate that was separated or rested on one participant, {method} a design effect replaced the "
            "robust error."
        )


def _describe_checks(tables: ReportTables) -> Iterator[str]:
    if isinstance(check := tables.proportional_odds, Table) and not math.isnan(check.to_frame()["p_value"].iloc[0]):
        suffix = ", with rare categories merged" * bool(select_diagnostics(check.notes, "merged_categories"))
        yield f"Proportional odds were checked by a {check.to_frame()['test'].iloc[0]} test{suffix}."
    if isinstance(tables.scheme_comparison, Table):
        yield "As a sensitivity analysis, the model was fitted again under other groupings of the scores."
