"""The primary effect in words, which opens a report and its Results."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from skpas._diagnostics import select_diagnostics
from skpas._model.results import FitResult
from skpas._utils.text import format_list
from skpas.inference.contrasts import build_contrast_grid
from skpas.plots._tables import get_columns_before
from skpas.reporting.primary_effect import list_term_variables
from skpas.reporting.report_tables import ReportTables, TableOrReason
from skpas.summaries.columns import format_grid_value
from skpas.summaries.hypothesis_tests import format_p_clause, format_test
from skpas.table import Table, format_number, format_percent, format_ratio

SIGNIFICANCE_LEVEL = 0.05
_MAX_QUOTED_ROWS = 6
_ODDS_RATIO_COLUMNS = ("odds_ratio", "or_low", "or_high")
_RISK_RATIO_COLUMNS = ("risk_ratio", "rr_low", "rr_high")
_ESTIMATE_COLUMNS = ("estimate", "conf_low", "conf_high")

Row = dict[Any, Any]


class _Comparison(NamedTuple):
    level: str
    reference: str


def is_quotable(table: TableOrReason | None) -> bool:
    """Return whether `table` is short enough for sentences to quote every row."""
    return isinstance(table, Table) and len(table.to_frame()) <= _MAX_QUOTED_ROWS


def describe_primary_effect(tables: ReportTables) -> Iterator[str]:
    """Yield paragraphs on the odds ratios and on the risks. Every number in them is also in a table."""
    effects, conditional_effects = tables.primary.effects, tables.primary.conditional_effects
    if isinstance(effects, Table):
        if len(effects.to_frame()) > 1:
            yield _describe_joint_test(tables, len(effects.to_frame()))
        notes = select_diagnostics(effects.notes, "grid_values", "averaged_interaction")
        yield from _describe_effects(tables, effects) if is_quotable(effects) else ()
        yield from [" ".join(note.message for note in notes)] if notes else ()
    if isinstance(conditional_effects, Table) and is_quotable(conditional_effects):
        yield " ".join(_describe_conditional_effects(tables, conditional_effects))
    if tables.risk_event and isinstance(risks := tables.primary.risks, Table) and is_quotable(risks):
        yield from _describe_risks(tables, risks, tables.risk_event.description)


def _describe_joint_test(tables: ReportTables, row_count: int) -> str:
    name, *other_names = tables.primary_names
    indices = [
        i for i, term in enumerate(list_term_variables(tables.result.encoder)) if {*term} == {name, *other_names}
    ]
    if isinstance(anova := tables.anova, Table) and len(indices) == 1:
        term_to_test = dict(zip(anova.to_frame()["term"], anova.metadata["tests"], strict=True))
        test = term_to_test.get(tables.result.encoder.get_term_name(indices[0]))
        if test is not None and not math.isnan(test.p_value):
            verb = "differed" if test.p_value < SIGNIFICANCE_LEVEL else "did not differ clearly"
            subject = "PAS scores" if tables.data.score_groups else tables.data.response_name
            subject = f"the effect of {name}" if other_names else subject
            return f"Overall, {subject} {verb} by {format_list(other_names or [name])}: {format_test(test)}."
    return f"The effect of {' × '.join(tables.primary_names)} was estimated in {row_count} comparisons."


def _describe_effects(tables: ReportTables, table: Table) -> Iterator[str]:
    """Yield a sentence for each row. A difference is asserted only if the p-value and the interval both support it."""
    frame, comparisons = table.to_frame(), _get_comparisons(tables)
    name, *other_names = tables.primary_names
    has_inference, is_adjusted = bool(table.metadata["confidence_level"]), frame["p_value"].count() > 1
    for row in frame.to_dict("records"):
        (level, reference), event = comparisons[row["contrast"]], describe_event(tables.result, row["logit"])
        is_clear = row["p_value"] < SIGNIFICANCE_LEVEL and not row["or_low"] <= 1 <= row["or_high"]
        is_tested = has_inference and not math.isnan(row["p_value"])
        p_clause = f"{'adjusted ' * bool(is_adjusted)}{format_p_clause(row['p_value'])}" if is_tested else ""
        estimate = _format_estimate(row, _ODDS_RATIO_COLUMNS, format_ratio, p_clause)
        if other_names:
            pairs = zip(other_names, get_columns_before(frame, "logit")[1:], strict=True)
            conditions = format_list(f"{other_name} ({row[column]})" for other_name, column in pairs)
            verb = "differed" if is_clear else "did not differ clearly" if is_tested else "was compared"
            subject = f"The effect of {name} ({row['contrast']}) on the odds of {event}"
            yield f"{subject} {verb} by {conditions}: the ratio of odds ratios was {estimate}."
        elif is_clear:
            direction = "higher" if row["odds_ratio"] > 1 else "lower"
            yield f"The odds of {event} were {direction} for {level} than for {reference}: odds ratio {estimate}."
        elif is_tested:
            yield f"The odds of {event} did not differ clearly for {level} vs {reference}: odds ratio {estimate}."
        else:
            yield f"The odds ratio of {event}, for {level} vs {reference}, was {estimate}."


def _describe_conditional_effects(tables: ReportTables, table: Table) -> Iterator[str]:
    frame, comparisons = table.to_frame(), _get_comparisons(tables)
    by_columns = get_columns_before(frame, "logit")[1:]
    for (contrast, logit), group in frame.groupby(["contrast", "logit"], sort=False):
        clauses = [
            f"{_format_estimate(row, _ODDS_RATIO_COLUMNS, format_ratio)} for {_label_row(tables, row, by_columns)}"
            for row in group.to_dict("records")
        ]
        event = f" of {describe_event(tables.result, str(logit))}" if frame["logit"].nunique() > 1 else ""
        level, reference = comparisons[str(contrast)]
        yield f"The odds ratio{event} for {level} vs {reference} was {format_list(clauses)}."


def _describe_risks(tables: ReportTables, table: Table, event: str) -> Iterator[str]:
    """Yield a paragraph for each value of the interacting predictors, with the risks and, if two, their contrasts."""
    frame = table.to_frame()
    key_columns = get_columns_before(frame, "category")
    rows = frame.to_dict("records")
    conditions = [_label_row(tables, row, key_columns[1:]) for row in rows]
    rows_by_condition = sorted(zip(conditions, rows, strict=True), key=lambda pair: conditions.index(pair[0]))
    for index, (condition, pairs) in enumerate(groupby(rows_by_condition, lambda pair: pair[0])):
        clauses = [
            _format_estimate(row, _ESTIMATE_COLUMNS, format_percent)
            + "".join(f" for {_label_value(tables.primary_names[0], row[column])}" for column in key_columns[:1])
            for _, row in pairs
        ]
        subject = "it" if index else f"the estimated risk of {event}"
        sentence = f"For {condition}, {subject}" if condition else f"T{subject[1:]}"
        contrasts = _describe_risk_contrasts(tables, condition) if len(clauses) == 2 else ""
        yield f"{sentence} was {format_list(clauses)}.{contrasts}"


def _describe_risk_contrasts(tables: ReportTables, condition: str) -> str:
    clauses, subject = [], ""
    for measure, table in tables.primary.risk_contrasts.items():
        if isinstance(table, Table):
            frame = table.to_frame()
            by_columns = list(frame.columns[1 : len(tables.primary_names)])
            (row,) = [row for row in frame.to_dict("records") if _label_row(tables, row, by_columns) == condition]
            subject = " vs ".join(_get_comparisons(tables)[row["contrast"]])
            if measure == "ratio":
                clauses.append(f"the risk ratio {_format_estimate(row, _RISK_RATIO_COLUMNS, format_ratio)}")
            else:
                estimate = _format_estimate(row, _ESTIMATE_COLUMNS, _format_points, unit=" percentage points")
                clauses.append(f"the difference was {estimate}")
    return f" For {subject}, {format_list(clauses)}." if clauses else ""


def describe_event(result: FitResult, logit: str) -> str:
    """Return the phrase that completes "the odds of", for a value of a table's ``logit`` column."""
    encoder, specification = result.response_encoder, result.specification
    submodel = next((submodel for submodel in result.submodels if logit in submodel.logit_names), result.submodels[0])
    categories = list(map(str, submodel.categories))
    if len(categories) > 2 and logit not in submodel.logit_names:
        return "a worse PAS category" if encoder.is_pas else "a higher category"
    index = list(submodel.logit_names).index(logit) if logit in submodel.logit_names else 0
    is_scores = encoder.is_pas and all(label[0].isdigit() for label in categories)
    prefix = "PAS " if is_scores else "" if len(categories) == 2 and categories[1][0].isalpha() else "category "
    prefix = prefix or (f"{encoder.name} = " if categories[1] == "True" else "")
    if specification.logits == "cumulative" and len(categories) > 2:
        return f"being above {prefix}{categories[index]}"
    reference = categories.pop(index if specification.is_ordinal else submodel.specification.reference)
    return f"{prefix}{categories[index]} rather than {reference}"


def _get_comparisons(tables: ReportTables) -> dict[str, _Comparison]:
    """Return the two labels behind each value of the ``contrast`` column."""
    name = tables.primary_names[0]
    pairs = build_contrast_grid(tables.result, tables.get_grid([name]), None, False).labels[name]
    return {
        " vs ".join(map(format_grid_value, pair)): _Comparison(*(_label_value(name, value) for value in pair))
        for pair in pairs
    }


def _label_row(tables: ReportTables, row: Row, columns: Sequence[str]) -> str:
    """Name the row's values of the primary term's predictors after the first, which are in `columns`."""
    return " and ".join(map(_label_value, tables.primary_names[1:], (row[column] for column in columns)))


def _label_value(name: str, value: Any) -> str:
    """Return a level that is a word, or else prefix the value with its predictor, as in ``"dose = 5"``."""
    text = format_grid_value(value)
    is_word = sum(map(str.isalpha, text)) > 2 and text.casefold() not in ("true", "false", "yes")
    return text if is_word else f"{name} = {text}"


def _format_points(difference: float) -> str:
    return format_number(100 * difference, 1)


def _format_estimate(
    row: Row, columns: Sequence[str], format_value: Callable[[float], str], p_clause: str = "", unit: str = ""
) -> str:
    """Return ``"0.27 (95% CI 0.07 to 0.99; p = 0.049)"``, without the parts that the row lacks."""
    estimate, low, high = (row[column] for column in columns)
    if math.isnan(estimate):
        return "not estimable"
    interval = "" if math.isnan(low) and math.isnan(high) else f"95% CI {format_value(low)} to {format_value(high)}"
    details = "; ".join(filter(None, [interval, p_clause]))
    return f"{format_value(estimate)}{unit}" + (f" ({details})" if details else "")
