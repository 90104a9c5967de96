"""Selection of the term that a report opens with, and of the event whose risk it gives."""

import re
from typing import Any, NamedTuple

import numpy as np

from skpas._design.design_matrix import DesignEncoder
from skpas._utils.text import format_list
from skpas.reporting.report_data import ReportData
from skpas.scale import SCORES, format_score_ranges, parse_score

_NAMED_EVENTS = {(3, 4, 5, 6, 7, 8): "an unsafe swallow", (6, 7, 8): "aspiration"}
"""The default events, in order of preference."""


class RiskEvent(NamedTuple):
    """The `at_least` argument of ``margins``, and the phrase that completes "the risk of"."""

    at_least: Any
    description: str


def list_term_variables(encoder: DesignEncoder) -> list[tuple[str, ...]]:
    """Return the predictors of each term, in the formula's order. The intercept has none."""
    variable_sets = map(encoder.get_term_variables, range(len(encoder.terms)))
    return [tuple(name for name in encoder.variables if name in names) for names in variable_sets]


def select_primary_predictors(encoder: DesignEncoder, primary: str | None) -> tuple[str, ...]:
    """Return the predictors of the term `primary`, starting with the one whose levels are compared.

    The default is the highest-order term that contains the first predictor. A model without predictors gives ``()``.
    """
    terms = list(filter(None, list_term_variables(encoder)))
    if primary is None:
        first_name = next((name for name in encoder.variables if any(name in term for term in terms)), None)
        return max((term for term in terms if first_name in term), key=len, default=())
    key_to_name = {name.casefold(): name for name in encoder.variables}
    parts = [part.strip().strip("`") for part in re.split(r"[:*×]", str(primary))]
    names = tuple(part if part in encoder.variables else key_to_name.get(part.casefold(), "") for part in parts)
    if sorted(names) in map(sorted, terms):
        return names
    return list_term_variables(encoder)[encoder.find_term(str(primary))]


def select_risk_event(data: ReportData, at_least: Any) -> RiskEvent | None:
    """Return the event `at_least`, or a default that does not depend on the predictors' effects.

    The default is the first of `_NAMED_EVENTS` at which the categories have a cut, and otherwise the cut that divides
    the swallows most evenly. More than two unordered categories have no cut, and give None.
    """
    encoder, groups = data.result.response_encoder, data.score_groups
    cut_indices = encoder.observed_indices[1:].tolist()
    if at_least is not None:
        weights = encoder.compute_risk_weights(at_least, exact=True)
        is_label = isinstance(at_least, str) and at_least in encoder.categories
        if groups and not is_label and (score := parse_score(at_least)):
            return RiskEvent(at_least, _describe_scores(SCORES[score - 1 :]))
        return RiskEvent(at_least, _describe_categories(data, int(weights.argmax())))
    if not encoder.ordered and groups is None and len(cut_indices) > 1:
        return None
    for scores in _NAMED_EVENTS:
        sides = [{score in scores for score in groups[index]} for index in encoder.observed_indices] if groups else []
        if {False} in sides and {True} in sides and {False, True} not in sides:
            return RiskEvent(scores[0], _describe_scores(scores))
    proportions = np.cumsum(encoder.counts) / encoder.counts.sum()
    index = min(cut_indices, key=lambda index: abs(proportions[index - 1] - 0.5))
    return RiskEvent(encoder.categories[index], _describe_categories(data, index))


def _get_tail_scores(data: ReportData, index: int) -> tuple[int, ...]:
    """Return the scores from category `index` up. Without a scheme, these include the scores that no swallow has."""
    scores = tuple(sorted(score for group in (data.score_groups or [])[index:] for score in group))
    is_ungrouped = all(len(group) == 1 for group in data.score_groups or ())
    return SCORES[scores[0] - 1 :] if is_ungrouped and not data.result.response_encoder.scheme else scores


def _describe_scores(scores: tuple[int, ...]) -> str:
    text = f"PAS {format_list(format_score_ranges(scores).replace('-', ' to ').split(','), 'or')}"
    return f"{_NAMED_EVENTS[scores]} ({text})" if scores in _NAMED_EVENTS else text


def _describe_categories(data: ReportData, index: int) -> str:
    """Name the union of the categories from `index` up."""
    encoder = data.result.response_encoder
    if data.score_groups:
        text, label = _describe_scores(_get_tail_scores(data, index)), str(encoder.categories[index])
        is_lettered_tail = len(label) == 1 and label.isalpha() and index < len(encoder.categories) - 1
        return f"category {label} or worse ({text})" if is_lettered_tail else text
    suffix = " or higher" if index < encoder.observed_indices[-1] else ""
    return f"{data.response_name} = {encoder.categories[index]}{suffix}"
