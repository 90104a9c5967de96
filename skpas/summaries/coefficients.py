"""The summary table: a model's coefficients, with the statistics and notes that describe its fit."""

import math
from typing import Any

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._model.pooled import is_pooled
from skpas._model.results import FitResult
from skpas._model.submodel import SubmodelResult
from skpas._utils.validation import check_confidence_level
from skpas.inference.anova import compute_null_model_test
from skpas.inference.coefficients import compute_coefficient_columns
from skpas.inference.estimates import Columns, concatenate_columns
from skpas.inference.variance_components import (
    compute_intraclass_correlation,
    estimate_variance_components,
    uses_wald_sd_limits,
)
from skpas.scale import format_score_ranges
from skpas.summaries import method_notes
from skpas.summaries.columns import format_odds_ratio_columns, get_interval_level
from skpas.summaries.hypothesis_tests import format_test
from skpas.summaries.participants import count_identified_participants, describe_participants
from skpas.summaries.proportional_odds import summarize_proportional_odds_test
from skpas.table import Table, format_interval, format_number


def build_summary_table(result: FitResult, level: float, method: str) -> Table:
    """Tabulate the coefficients of each submodel, and the SDs and correlations of its random effects.

    The keys of `metadata` are ``row_types`` ("intercept", "coefficient", "sd" or "correlation" for each row),
    ``row_labels``, ``confidence_level`` and, where the model has them, ``event``, ``n_participants`` and, for a single
    random intercept, ``intraclass_correlations``.
    """
    level, participants = check_confidence_level(level), describe_participants(result)
    specification, blocks = result.specification, []
    for submodel in result.submodels:
        blocks.append(columns := compute_coefficient_columns(submodel, level, method))
        for row in estimate_variance_components(submodel, level, method) if specification.has_random_effects else ():
            row["logit"] = submodel.logit_names[0] if len(result.submodels) > 1 else "all"
            blocks.append({key: np.array([row.get(key, math.nan)], columns[key].dtype) for key in columns})
    data = concatenate_columns(blocks)
    row_types = data.pop("row_type").tolist()
    labels = [
        f"{label} (baseline odds)" if row_type == "intercept" else label
        for label, row_type in zip(data.pop("label"), row_types, strict=True)
    ]
    metadata: dict[str, Any] = {
        "row_types": row_types,
        "row_labels": labels,
        "confidence_level": get_interval_level(result, level),
        **method_notes.build_event_metadata(result),
    }
    if specification.participant_name and specification.supports_inference:
        metadata["n_participants"] = count_identified_participants(result)
    if specification.has_single_intercept:
        metadata["intraclass_correlations"] = list(map(compute_intraclass_correlation, _get_mixed_submodels(result)))
    test_facts, test_notes = _summarize_model_tests(result)
    return Table(
        data,
        title=result.title,
        facts=_build_fit_facts(result, participants.facts, metadata) + test_facts,
        notes=_build_notes(result, method)
        + participants.notes
        + test_notes
        + method_notes.describe_open_profiles(data),
        display=_build_display(result, data, metadata),
        metadata=metadata,
    )


def _get_mixed_submodels(result: FitResult) -> list[SubmodelResult]:
    return [submodel for submodel in result.submodels if submodel.specification.has_random_effects]


def _build_display(result: FitResult, data: Columns, metadata: dict[str, Any]) -> dict[str, list[str]]:
    values = {name: column.tolist() for name, column in data.items()}
    estimate_cells = list(map(_format_coefficient, values["estimate"]))
    display = {"Logit": values["logit"], "Term": metadata["row_labels"], "Estimate": estimate_cells}
    if len(set(values["logit"]) - {"all"}) == 1 and not result.specification.is_ordinal:
        del display["Logit"]
    if result.specification.supports_inference:
        for row, row_type in enumerate(metadata["row_types"]):
            if row_type in ("sd", "correlation"):
                estimate_cells[row] = format_interval(
                    *(values[key][row] for key in ("estimate", "conf_low", "conf_high"))
                )
        display["SE"] = list(map(_format_coefficient, values["std_error"]))
        if np.isfinite(data["df"]).any():
            display["df"] = [format_number(df, int(df % 1 > 0)) for df in values["df"]]
        elif not result.firth:
            display["Wald χ²"] = list(map(format_number, values["wald"]))
        if "missing_information" in values:
            display["Missing information"] = list(map(format_number, values["missing_information"]))
    return display | format_odds_ratio_columns(data, metadata["confidence_level"])


def _format_coefficient(value: float) -> str:
    """Use three decimals, or scientific notation for a value below 0.001 that is not rounding error."""
    return f"{value:.1e}" if 1e-12 < abs(value) < 0.001 else format_number(value, 3)


def _build_fit_facts(
    result: FitResult, participant_facts: list[tuple[str, str]], metadata: dict[str, Any]
) -> list[tuple[str, str]]:
    response_encoder, categories = result.response_encoder, []
    for index, label in enumerate(map(str, response_encoder.categories)):
        scores = format_score_ranges(response_encoder.groups[index]) if response_encoder.groups else label
        name = label if scores == label else f"{label} ({'PAS ' if response_encoder.is_pas else ''}{scores})"
        categories.append(f"{name}: {response_encoder.counts[index]:.10g}")
    facts = {
        "Formula": result.formula,
        "Scheme": response_encoder.scheme.name if response_encoder.scheme else None,
        "Categories": "; ".join(categories),
        "Swallows": f"{response_encoder.counts.sum():.10g}",
        **dict(participant_facts),
        "Intraclass correlation": ", ".join(map(format_number, metadata.get("intraclass_correlations", ()))),
        "Log-likelihood": None if is_pooled(result) else format_number(result.log_likelihood),
        "AIC": None if is_pooled(result) else format_number(result.aic),
    }
    return [(name, text) for name, text in facts.items() if text]


def _summarize_model_tests(result: FitResult) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the facts and notes of the tests against the null model and of proportional odds."""
    if is_pooled(result):
        note = "Missing information is the share of the information about an estimate that the missing values cost."
        return [], [note] * result.specification.supports_inference
    if not result.has_training_data:
        return [], ["Tests of the whole model, and an SD's interval, need the rows that remove_data() dropped."]
    test, null_log_likelihood = compute_null_model_test(result)
    facts = [("Pseudo-R² (McFadden)", format_number(1 - result.log_likelihood / null_log_likelihood, 3))]
    if test.df:
        test_name = method_notes.get_joint_test_name(result, [test])
        facts.append(("Against the null model", f"{format_test(test)} ({test_name})"))
    text, notes = summarize_proportional_odds_test(result)
    return facts + ([("Proportional odds", text)] if text else []), notes


def _build_notes(result: FitResult, method: str) -> list[str]:
    specification, encoder = result.specification, result.encoder
    notes = [method_notes.describe_effect_measure(result)]
    if not (uses_treatment_coding := encoder.uses_treatment_coding):
        message = (
            "This formula does not code every factor against a reference level, so an OR here is just exp(estimate): "
            "its meaning follows the coding."
        )
        hint = "gives odds ratios between levels under any coding."
        notes.append(Diagnostic(message, "nonreference_coding", f"contrasts() {hint}", f"skpas report {hint}"))
    elif any(len(term) > 1 for term in encoder.terms):
        message = (
            "An interaction's row is a ratio of odds ratios, and a term inside it is the effect where the others are "
            "at their reference or zero."
        )
        hint = "gives the effect at each level."
        notes.append(Diagnostic(message, "ratio_of_odds_ratios", f"contrasts() {hint}", f"skpas report {hint}"))
    if specification.is_ordinal and uses_treatment_coding:
        event = "at or below the cut" if specification.logits == "cumulative" else "in the lower of the two categories"
        notes.append(f"Baseline odds are those of being {event}, with every predictor at its reference or zero.")
    notes += [*result.diagnostics, f"Fitted by {method_notes.format_estimation_method(result)}."]
    notes += method_notes.describe_intervals(result, method)
    if specification.has_random_effects and specification.supports_inference:
        detail = "and is the mean over the imputations" if is_pooled(result) else "with its profile interval"
        if not is_pooled(result) and uses_wald_sd_limits(result.submodels[0], method):
            detail = "with the Wald interval of its logarithm"
        note = f"An SD is in logits, {detail}."
        if specification.has_single_intercept:
            note += " The intraclass correlation is SD²/(SD² + π²/3)."
        elif not is_pooled(result) and any(
            len(term.transform) > 1 and term.is_correlated for term in result.submodels[0].layout.structure.terms
        ):
            note += " A correlation has the Wald interval of Fisher's z or, if its estimate is ±1, the whole range."
        notes.append(note)
    if specification.has_single_intercept and not all(item.intercept_sd for item in _get_mixed_submodels(result)):
        message = "An SD is estimated as zero: participants differ no more than chance, and the fit is the plain one."
        notes.append(Diagnostic(message, "zero_sd"))
    return notes
