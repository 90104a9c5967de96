"""The main sections of a report, composed from the library's tables and plots."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from skpas import plots
from skpas._diagnostics import select_diagnostics, to_diagnostic
from skpas.reporting.blocks import DraftBlock, build_crosstab, format_title, hide_repeated_labels, request_figure
from skpas.reporting.diagnostics import find_unmodeled_repeats, split_reader_notes
from skpas.reporting.document import Finding
from skpas.reporting.effect_text import describe_primary_effect, is_quotable
from skpas.reporting.report_tables import ReportTables, TableOrReason
from skpas.summaries.method_notes import describe_odds_ratio
from skpas.table import Table


def collect_alerts(tables: ReportTables, frame: Any) -> list[str]:
    """Return the diagnostics that qualify every result, which the report displays with the primary effect."""
    check = tables.proportional_odds
    notes = tables.summary.notes + (check.notes if isinstance(check, Table) else [])
    alerts = [
        *split_reader_notes(frame)[0],
        *find_unmodeled_repeats(tables.result, frame),
        *(diagnostic for diagnostic in tables.result.diagnostics if diagnostic.code != "dropped_rows"),
        *(note for note in map(to_diagnostic, notes) if note.severity == "warning" and note.code != "dropped_rows"),
        *select_diagnostics(notes, "proportional_odds_violation"),
    ]
    return list(dict.fromkeys(alerts))


def build_primary_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Yield the primary effect in words and one figure, and its table if that has too many rows to quote."""
    primary = tables.primary
    yield from map(Finding, describe_primary_effect(tables))
    if isinstance(risks := primary.risks, Table):
        explanation = "Lines are 95% confidence intervals." if risks.metadata["confidence_level"] else ""
        frame = risks.to_frame()
        if tables.risk_event:
            frame["category"] = f"risk of {tables.risk_event.description}"  # It becomes the axis title.
        yield request_figure(plots.probabilities, Table(frame, metadata=risks.metadata), risks.title, explanation)
    if not is_quotable(primary.effects):
        yield _format_grid_table(primary.effects)


def build_frequency_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Yield the counts of the fitted swallows, and their stacked bars."""
    for by in tables.groupings:
        table = tables.build_frequency_table(by)
        title = format_title("PAS scores" if tables.data.has_scores else "Categories", by)
        yield build_crosstab(table, title, by)
        yield request_figure(plots.frequencies, table, title, "Numbers count swallows.")


def build_model_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Yield the summary, its forest plot and the tests of terms."""
    yield tables.summary
    if tables.primary_names:
        explanation = f"{describe_odds_ratio(tables.result)} The line at 1 is no effect."
        yield request_figure(plots.odds_ratios, tables.summary, "The model's odds ratios", explanation)
        yield tables.anova


def build_contrast_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Yield the tables of the primary term, and then the other contrasts and probabilities, each once."""
    primary = tables.primary
    candidates = [
        *(primary.effects, primary.conditional_effects, primary.risks, *primary.risk_contrasts.values()),
        *(*tables.contrasts.values(), *tables.interactions.values(), *tables.probabilities, *tables.aspiration_risks),
    ]
    for table in dict.fromkeys(filter(None, candidates)):
        if table is not primary.effects or is_quotable(table):
            yield _format_grid_table(table)


def _format_grid_table(table: TableOrReason) -> TableOrReason:
    """Return a copy whose heading says if the p-values are adjusted, and that labels each group of categories once."""
    if not isinstance(table, Table):
        return table
    if "Category" in table.display:
        return hide_repeated_labels(table, list(table.display).index("Category"))
    if select_diagnostics(table.notes, "p_value_adjustment"):
        table = copy(table)
        table.display = {"Adjusted p" if heading == "p" else heading: cells for heading, cells in table.display.items()}
    return table
