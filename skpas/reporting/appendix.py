"""The sections of a report's appendix: the data as read, and the checks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skpas import plots
from skpas._data.frames import Frame
from skpas._design.formula import parse_formula
from skpas._diagnostics import select_diagnostics, to_diagnostic
from skpas._utils.text import format_list
from skpas.evaluation.scheme_comparison import SchemeComparison
from skpas.reporting.blocks import DraftBlock, count_plot_rows, format_title, hide_repeated_labels, request_figure
from skpas.reporting.diagnostics import split_reader_notes
from skpas.reporting.report_tables import ReportTables
from skpas.table import Table
from skpas.table.formatting import MISSING_PLACEHOLDER

_MAX_FIGURE_LINES = 8


def build_data_section(tables: ReportTables, frame: Any) -> Iterator[DraftBlock]:
    """Yield the notes that `read_table` attached to `frame`."""
    response_columns = [name for term in parse_formula(tables.result.formula).response for name in term.get_columns(())]
    # A note on an unused column could quote its cells, such as two spellings of a name.
    unused_columns = set(Frame(frame).names) - {*tables.data.swallows, *response_columns}
    notes = (note for note in split_reader_notes(frame)[1] if note.code != "unscored_rows")  # Under Participants.
    yield from (note for note in notes if note.fields.get("column") not in unused_columns)
    if not select_diagnostics(tables.result.diagnostics, "dropped_rows"):
        yield f"None of the {len(frame):,} rows was left out for missing values."


def build_zero_cell_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Yield one row for each level that has no swallow in some category."""
    table = tables.zero_cells
    if not isinstance(table, Table) or (frame := table.to_frame()).empty:
        yield " ".join(table.notes) if isinstance(table, Table) else table
        return
    rows = frame.astype(str).groupby(["term", "level"], sort=False)["category"].agg(list).reset_index()
    display = {"Term": rows["term"].tolist(), "Level": rows["level"].tolist()}
    display["Categories with no swallow"] = [format_list(names, max_items=len(names)) for names in rows["category"]]
    yield hide_repeated_labels(Table(frame, title=table.title, notes=table.notes, display=display), 1)


def build_proportional_odds_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Yield the tests, and the observed cumulative logits."""
    yield tables.proportional_odds
    if not isinstance(tables.proportional_odds, Table) or tables.result.specification.logits != "cumulative":
        return
    explanation = (
        "Parallel lines agree with proportional odds. A group has no point at a cut with all its swallows on one side."
    )
    for by in filter(None, tables.groupings):
        line_count = count_plot_rows(tables.build_frequency_table(by, by_category=True))
        for names in [by] if line_count <= _MAX_FIGURE_LINES else [[name] for name in by]:
            title = f"{format_title('Observed cumulative log odds', names)}, not adjusted for anything else"
            table = tables.build_frequency_table(names, by_category=True)
            yield request_figure(plots.cumulative_logits, table, title, explanation, _MAX_FIGURE_LINES)
            explanation = ""


def build_scheme_section(tables: ReportTables) -> Iterator[DraftBlock]:
    """Split the comparison into a table with one row per scheme, and a table of odds ratios grouped by term."""
    table = tables.scheme_comparison
    if not isinstance(table, SchemeComparison):
        yield table
        return
    scheme, gain, zero_cells, term, ratio, *p_values = table.display
    cells = pd.DataFrame(table.display)
    is_first_row = cells[scheme] != ""
    facts = [(label, value) for label, value in table.facts if value != tables.data.formula]
    display = cells.loc[is_first_row, [scheme, gain, zero_cells]].to_dict("list")
    fit_codes = {diagnostic.code for diagnostic in tables.result.diagnostics} - {""}
    notes = [note for note in table.notes if to_diagnostic(note).code not in fit_codes]
    yield Table(table.to_frame(), title=table.title, facts=facts, notes=notes, display=display)
    cells[scheme] = cells[scheme].where(is_first_row).ffill()
    ratios = cells.iloc[np.argsort(pd.factorize(cells[term])[0], kind="stable")][[term, scheme, ratio, *p_values]]
    if len(ratios := ratios[ratios[ratio] != MISSING_PLACEHOLDER]):
        title, notes = "Odds ratios under each scheme", ["The notes of the table above apply here too."]
        ratio_table = Table(table.odds_ratios, title=title, notes=notes, display=ratios.to_dict("list"))
        yield hide_repeated_labels(ratio_table, 1)
