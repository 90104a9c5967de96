"""The table of contrasts between the levels of a predictor."""

import math
from numbers import Real
from typing import Any

import numpy as np

from skpas._diagnostics import Diagnostic
from skpas._model.results import FitResult
from skpas._utils.validation import check_choice, check_confidence_level, check_parameter
from skpas.exceptions import SkpasError
from skpas.inference import contrasts
from skpas.inference.estimates import Columns
from skpas.inference.nesting import find_nested_factors
from skpas.summaries import columns, method_notes
from skpas.summaries.margins import describe_margins, format_risk_name
from skpas.summaries.participants import describe_participants
from skpas.table import Table, format_number, format_p, format_ratio

_RISK_TITLES = {"difference": "Differences in", "ratio": "Ratios of", "nnt": "Numbers needed to treat, on"}
_MOVER_METHOD = "the method of variance estimates recovery (MOVER), from each risk's limits on the logit scale"
_NNT_NOTE = (
    "NNTB is the number of swallows at the first level, instead of the second, for one fewer with this outcome; NNTH "
    "is the number for one more. An interval passes through ∞ if that of the risk difference includes 0."
)


def build_contrasts_table(
    result: FitResult,
    factor: Any,
    by: Any,
    interaction: bool,
    adjust: str | None,
    at_least: Any,
    level: float,
    measure: str | None = None,
    margin: float | None = None,
) -> Table:
    """Tabulate odds ratios or, given `at_least`, comparisons of risks between the levels of `factor`.

    `metadata` has the keys ``confidence_level``, ``ratio_of_odds_ratios``, ``measure``, ``margin`` and, for two
    categories, ``event``.
    """
    level, participants = check_confidence_level(level), describe_participants(result)
    measure = _resolve_measure(measure, at_least, interaction)
    if margin is not None:
        _check_margin(result, margin, measure)
    grid = contrasts.build_contrast_grid(result, factor, by, interaction)
    if at_least is None:
        data = contrasts.compute_odds_ratio_contrasts(result, grid, level, margin)
        event = None if result.response_encoder.ordered else method_notes.get_event_label(result)
        title = f"Odds ratios for {grid.factor}" + ("" if event is None else f" (odds of {event})")
        notes = [method_notes.describe_effect_measure(result), *_describe_averaging(result, grid)]
        notes += method_notes.describe_intervals(result)
        notes += method_notes.describe_open_profiles(data)
    else:
        data = contrasts.compute_risk_contrasts(result, grid, at_least, level, measure, margin)
        title = f"{_RISK_TITLES[measure]} {format_risk_name(result, at_least)} for {grid.factor}"
        notes = [_NNT_NOTE] * (measure == "nnt")
        difference_method = "the delta method" if margin is None else _MOVER_METHOD
        interval_method = "the delta method on the log scale" if measure == "ratio" else difference_method
        notes += describe_margins(result, grid.axes, interval_method)
    is_untested = np.isnan(data["std_error"]) & ~np.isnan(data["estimate"])
    if measure == "ratio" and result.specification.supports_inference and is_untested.any():
        message = (
            "A risk ratio has no interval or test where one risk rests on no events or on one participant. The odds "
            "ratio and the risk difference have them."
        )
        notes.append(Diagnostic(message, "risk_ratio_without_interval"))
    if margin is not None:
        notes.insert(0, _describe_margin(margin, measure, level, interaction))
    by_names = [name for name in grid.axes if name != grid.factor]
    if interaction:
        notes.insert(0, f"Each row compares a contrast between two levels of {', '.join(by_names)}.")
    if np.isnan(data["estimate"]).any():
        notes.append("A contrast has no estimate where it involves a combination of levels that no swallow has.")
    _, distinct_rows, hypothesis_indices = np.unique(
        data.pop("hypothesis_index"), return_index=True, return_inverse=True
    )
    p_values = data["p_value"][distinct_rows]
    if adjust is not None and adjust != "none":
        data["p_value"] = contrasts.adjust_p_values(p_values, adjust)[hypothesis_indices]
    if (n_tests := int(np.count_nonzero(~np.isnan(p_values)))) > 1:
        notes.append(Diagnostic(_describe_adjustment(adjust, n_tests), "p_value_adjustment", method=adjust))

    contrast_indices = data.pop("contrast_index").tolist()
    labels = {name: [_format_pair(values[index]) for index in contrast_indices] for name, values in grid.labels.items()}
    contrast_names = labels.pop(grid.factor)
    labels = columns.prefix_conflicting_columns(labels, data)
    display = {"Contrast": contrast_names}
    display |= {name: list(map(columns.format_grid_value, values)) for name, values in labels.items()}
    interval_level = columns.get_interval_level(result, level)
    if at_least is None:
        if len(set(data["logit"])) > 1:
            display["Logit"] = data["logit"].tolist()
        display |= columns.format_odds_ratio_columns(data, interval_level, "Ratio of ORs" if interaction else "OR")
    else:
        display |= _format_risk_columns(data, measure, interval_level, interaction)
    if margin is not None:
        display["p (non-inferiority)"] = display.pop("p")
    return Table(
        {"contrast": contrast_names, **labels, **data},
        title=title,
        facts=participants.facts,
        notes=[*notes, *participants.notes, *result.diagnostics],
        display=display,
        metadata={"confidence_level": interval_level, "ratio_of_odds_ratios": bool(interaction) and at_least is None}
        | {"measure": measure, "margin": margin}
        | method_notes.build_event_metadata(result),
    )


def _resolve_measure(measure: str | None, at_least: Any, interaction: bool) -> str:
    """Return "odds_ratio" or a key of `_RISK_TITLES`."""
    if measure is None:
        return "odds_ratio" if at_least is None else "difference"
    check_choice("measure", measure, tuple(_RISK_TITLES))
    if at_least is None:
        message = f"measure={measure!r} compares risks, but at_least does not say which."
        hint = "Pass at_least=6 for aspiration, or omit measure for odds ratios."
        raise SkpasError(message, "invalid_parameter", hint, parameter="at_least")
    if measure == "nnt" and interaction:
        message = 'measure="nnt" inverts one risk difference, but interaction=True gives a difference of two.'
        raise SkpasError(message, "invalid_parameter", 'Use measure="difference".', parameter="measure")
    return measure


def _check_margin(result: FitResult, margin: Any, measure: str) -> None:
    """Raise an error unless `margin` is a worsening on the scale of `measure`, in a model that can test it."""
    result.check_supports_inference("margin")
    if measure == "nnt":
        message = 'margin has no meaning for measure="nnt", whose scale passes through infinity.'
        raise SkpasError(message, "invalid_parameter", 'Use measure="difference".', parameter="margin")
    if measure == "odds_ratio" and result.specification.reference:
        message = "margin needs odds ratios of a higher category, but this model's reference is not its lowest."
        raise SkpasError(message, "invalid_parameter", "Pass at_least, or omit reference.", parameter="margin")
    if measure == "difference":
        lower, upper, expected = 0, 1.0, "the largest acceptable increase in risk, between 0 and 1 (0.05 is 5 points)"
    else:
        lower, upper, expected = 1, math.inf, "the largest acceptable ratio, above 1 and not its logarithm, such as 1.5"
    check_parameter("margin", margin, isinstance(margin, Real) and lower < float(margin) < upper, expected)


def _describe_margin(margin: float, measure: str, level: float, interaction: bool) -> Diagnostic:
    name = {"odds_ratio": "odds ratio", "ratio": "risk ratio", "difference": "risk difference"}[measure]
    name = f"{'difference' if measure == 'difference' else 'ratio'} of {name}s" if interaction else name
    value = f"{100 * margin:g} percentage points" if measure == "difference" else f"{margin:g}"
    message = (
        f"Each p-value is a one-sided test of non-inferiority: its null hypothesis is that the {name} is {value} or "
        f"more, where higher is worse. Before adjustment, it is below {(1 - level) / 2:g} if the interval's upper "
        "limit is below that margin."
    )
    return Diagnostic(message, "noninferiority", margin=margin)


def _format_risk_columns(data: Columns, measure: str, level: float | None, interaction: bool) -> dict[str, list[str]]:
    if measure == "ratio":
        heading, names = "Ratio of risk ratios" if interaction else "Risk ratio", ("risk_ratio", "rr_low", "rr_high")
        return columns.format_estimate_columns(data, heading, level, format_ratio, names)
    display = columns.format_estimate_columns(
        data, "Percentage points", level, lambda value: format_number(100 * value, 1), include_p=measure != "nnt"
    )
    if measure == "nnt":
        cells = list(map(format_nnt, *(data[name].tolist() for name in ("nnt", "nnt_low", "nnt_high"))))
        if level is None:
            return display | {"NNT": cells}
        display[f"NNT ({method_notes.format_confidence_level(level)} CI)"] = cells
        display["p"] = list(map(format_p, data["p_value"].tolist()))
    return display


def format_nnt(nnt: float, low: float, high: float) -> str:
    """Format signed numbers needed to treat in Altman's notation, for benefit (NNTB) and harm (NNTH).

    Examples
    --------
    >>> format_nnt(10, 4, -20)
    'NNTB 10.0 (NNTB 4.0 to ∞ to NNTH 20.0)'
    """

    def format_value(value: float) -> str:
        prefix = "" if not math.isfinite(value) else "NNTB " if value > 0 else "NNTH "
        return prefix + format_number(abs(value), 1)

    if math.isnan(low):
        return format_value(nnt)
    separator = " to ∞ to " if math.inf > low > 0 > high > -math.inf else " to "
    return f"{format_value(nnt)} ({separator.join(map(format_value, (low, high)))})"


def _format_pair(label: Any) -> Any:
    """Return a `LevelPair` as ``"b vs a"``, and a single level unchanged."""
    return " vs ".join(map(columns.format_grid_value, label)) if isinstance(label, contrasts.LevelPair) else label


def _describe_averaging(result: FitResult, grid: contrasts.ContrastGrid) -> list[str]:
    """Return a note for each predictor that interacts with the compared factor but is not in the grid."""
    term_variables = map(result.encoder.get_term_variables, range(len(result.encoder.terms)))
    interacting_names = {name for variables in term_variables if grid.factor in variables for name in variables}
    nested_parents = {factor.name: factor.parents for factor in find_nested_factors(result.submodels[0])}
    notes: list[str] = []
    for name, reference in result.submodels[0].reference_values.items():
        if name in interacting_names and name not in grid.axes:
            levels = f"the levels that each {' and '.join(nested_parents[name])} has" if name in nested_parents else ""
            method = f"averaged over {levels or 'its levels'}, with equal weights on the logit scale"
            if reference.fixed_values != reference.levels:
                method = f"taken at its mean, {reference.fixed_values[0]:.4g}"
            message = f"The model has an interaction with {name}, so contrasts are {method}."
            notes.append(Diagnostic(message, "averaged_interaction", "To see each, pass it as by.", "", column=name))
    return notes


def _describe_adjustment(method: str | None, n_tests: int) -> str:
    if method in (None, "none"):
        return "P-values and intervals are not adjusted for multiple comparisons."
    name = "Holm's method" if method == "holm" else f"the {method} method"
    return f"The {n_tests} p-values are adjusted together by {name}; intervals are not adjusted."
