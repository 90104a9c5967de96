"""The Results paragraphs. Every number in them is also in one of the report's tables."""

import math
from collections.abc import Iterator

from skpas._utils.text import format_list
from skpas.reporting.effect_text import SIGNIFICANCE_LEVEL, describe_event, describe_primary_effect
from skpas.reporting.participants import describe_sample
from skpas.reporting.report_tables import ReportTables
from skpas.summaries import method_notes
from skpas.summaries.hypothesis_tests import format_p_clause
from skpas.table import Table, format_interval, format_number, format_percent, format_ratio

_MAX_QUOTED_ROWS = 12


def build_results_paragraphs(tables: ReportTables) -> Iterator[str]:
    """Yield paragraphs on the sample, on the primary effect, and on the other effects and the checks."""
    paragraphs = (
        [*describe_sample(tables), _describe_counts(tables)],
        ["The fit did not converge."] * (not tables.result.converged) + list(describe_primary_effect(tables)),
        [*_describe_other_effects(tables), *_describe_fit(tables)],
    )
    yield from map(" ".join, filter(None, paragraphs))


def _describe_counts(tables: ReportTables) -> str:
    rows = tables.build_frequency_table([], by_category=True).to_frame()[["category", "count", "total"]].to_numpy()
    counts = [f"{count:,} ({format_percent(count / total)}) in category {name}" for name, count, total in rows]
    return f"Of the swallows analysed, there were {format_list(counts, max_items=len(counts))}."


def _describe_other_effects(tables: ReportTables) -> Iterator[str]:
    """Quote each comparison by one method only: a test of its whole term could give it a second p-value."""
    primary, result = tables.primary, tables.result
    event = describe_event(result, "all") if len(result.response_encoder.observed_categories) == 2 else None
    for name, table in [*tables.contrasts.items(), *tables.interactions.items()]:
        if isinstance(table, Table) and table not in (primary.effects, primary.conditional_effects):
            yield _describe_contrasts(name, table, event)


def _describe_fit(tables: ReportTables) -> Iterator[str]:
    if correlations := tables.summary.metadata.get("intraclass_correlations"):
        values = format_list(map(format_number, correlations)) + ", by stage" * (len(correlations) > 1)
        yield f"The intraclass correlation was {values}."
    if isinstance(check := tables.proportional_odds, Table):
        method, *_, statistic, _ = (cells[0] for cells in check.display.values())
        if not math.isnan(p_value := check.to_frame()["p_value"].iloc[0]):
            decision = f"{'rejected' if p_value < SIGNIFICANCE_LEVEL else 'did not reject'} proportional odds"
            yield f"The {method} test {decision}, {statistic}, {format_p_clause(p_value)}."


def _is_adjusted(contrasts: Table) -> bool:
    """Return whether the table has several p-values, which `contrasts` adjusts for multiplicity by default."""
    return contrasts.to_frame()["p_value"].count() > 1


def _describe_contrasts(name: str, table: Table, event: str | None) -> str:
    """Quote every row of the contrasts table of the predictor or interaction `name`. `event` is a binary model's."""
    frame, is_interaction = table.to_frame(), table.metadata["ratio_of_odds_ratios"]
    suffix, verb = ("s", "were") if len(frame) > 1 else ("", "was")
    measure, preposition = (f"ratio{suffix} of odds ratios", "for") if is_interaction else (f"odds ratio{suffix}", "at")
    if len(frame) > _MAX_QUOTED_ROWS:
        return f"The {len(frame)} {measure} for {name} were tabulated."
    (_, contrasts), *by_columns = list(table.display.items())[: frame.columns.get_loc("logit")]
    has_logits, adjusted, clauses = frame["logit"].nunique() > 1, "adjusted " * int(_is_adjusted(table)), []
    for index, row in enumerate(frame.to_dict("records")):
        conditions = [f"{heading} = {cells[index]}" for heading, cells in by_columns]
        conditions += [f"logit {row['logit']}"] if has_logits else []
        condition = f" {preposition} {' and '.join(conditions)}" if conditions else ""
        estimate = format_interval(row["odds_ratio"], row["or_low"], row["or_high"], format_ratio)
        if math.isnan(row["or_low"]):
            caveat = " (no valid interval or p-value)" if table.metadata["confidence_level"] else ""
            estimate = "no estimate" if math.isnan(row["odds_ratio"]) else estimate + caveat
        p_clause = "" if math.isnan(row["p_value"]) else f", {adjusted}{format_p_clause(row['p_value'])}"
        clauses.append(f"{contrasts[index]}{condition}, {estimate}{p_clause}")
    if frame["or_low"].count():
        measure += f" ({method_notes.format_confidence_level(table.metadata['confidence_level'])} CI)"
    measure += f" for {event}" if event else ""
    return f"For {name}, the {measure} {verb}: {'; '.join(clauses)}."
