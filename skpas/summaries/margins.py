"""The table of predictive margins."""

from typing import Any

import numpy as np

from skpas._design.reference_grid import expand_grid, parse_grid_axes
from skpas._model.results import FitResult
from skpas._utils.validation import check_confidence_level
from skpas.inference.margins import (
    GridAxes,
    compute_probability_columns,
    estimate_marginal_means,
    find_averaged_nested_factors,
)
from skpas.scale import parse_score
from skpas.summaries import method_notes
from skpas.summaries.columns import (
    format_estimate_columns,
    format_grid_value,
    get_interval_level,
    prefix_conflicting_columns,
)
from skpas.summaries.participants import describe_participants
from skpas.table import Table, format_percent
from skpas.table.display import make_unique_heading


def build_margins_table(result: FitResult, by: Any, at_least: Any, level: float) -> Table:
    """Tabulate each category's probability, or P(outcome ≥ `at_least`), at every combination of the values of `by`."""
    level, participants = check_confidence_level(level), describe_participants(result)
    axes = parse_grid_axes(by, result.encoder, result.submodels[0].reference_values)
    estimates = estimate_marginal_means(result, axes, at_least)
    data = compute_probability_columns(estimates, level)
    names = result.response_encoder.observed_categories if at_least is None else [format_risk_name(result, at_least)]
    categories = [names[index] for index in estimates.labels["category_index"].tolist()]
    labels = {
        name: list(map(result.encoder.variables[name].decode_value, values[estimates.labels["combination_index"]]))
        for name, values in expand_grid(axes).items()
    }
    labels = prefix_conflicting_columns(labels, data)
    display = {name: list(map(format_grid_value, values)) for name, values in labels.items()}
    if at_least is None:
        display[make_unique_heading("Category", display)] = list(map(format_grid_value, categories))
    heading, interval_level = "Probability" if at_least is None else names[0], get_interval_level(result, level)
    notes = describe_margins(result, axes, "the delta method on the logit scale")
    if np.isnan(data["estimate"]).any():
        notes.append("A probability has no estimate where it involves a combination of levels that no swallow has.")
    return Table(
        {**labels, "category": categories, **data},
        title="Predicted probabilities",
        facts=participants.facts,
        notes=[*notes, *participants.notes, *result.diagnostics],
        display=display | format_estimate_columns(data, heading, interval_level, format_percent, include_p=False),
        metadata={"confidence_level": interval_level},
    )


def format_risk_name(result: FitResult, at_least: Any) -> str:
    """Return ``"P(PAS ≥ 3)"`` for a score, or ``"P(B or higher)"`` for a category."""
    is_category = isinstance(at_least, str) and at_least in result.response_encoder.categories
    if is_category or not result.response_encoder.groups:
        return f"P({at_least} or higher)"
    name = "PAS" if result.response_encoder.is_pas else result.response_encoder.name
    return f"P({name} ≥ {parse_score(at_least)})"


def describe_margins(result: FitResult, axes: GridAxes, interval_method: str) -> list[str]:
    """Return the notes on how probabilities are averaged and how their intervals are computed."""
    grid_phrase = f", with {' and '.join(axes)} set to each value in turn" if axes else ""
    effects = "participants' random intercepts" if result.specification.has_single_intercept else "the random effects"
    random_phrase = f" and over {effects}" if result.specification.has_random_effects else ""
    notes = [f"Probabilities are averaged over the fitted swallows{random_phrase}{grid_phrase}."]
    notes += [
        f"For each level of {' and '.join(factor.parents)}, only the swallows in its own levels of {factor.name} count."
        for factor in find_averaged_nested_factors(result, axes)
    ]
    if not result.specification.supports_inference:
        return notes + method_notes.describe_intervals(result)
    notes += [f"Intervals are by {interval_method}.", *method_notes.describe_dependence(result)]
    if method_notes.has_invalid_robust_errors(result):
        notes.append(
            "For the part of a probability that is separated or rests on one participant, the variance is the "
            "model's own times a design effect extrapolated from the other swallows."
        )
    return notes
