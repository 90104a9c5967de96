"""The whole analysis of a fitted model, as a web page or a Word document."""

import os
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from skpas._utils.files import write_atomically
from skpas._utils.optional_dependencies import import_optional_dependency
from skpas.exceptions import DataError
from skpas.reporting import appendix, sections
from skpas.reporting.blocks import DraftBlock
from skpas.reporting.document import Content, Section, add_block_numbers
from skpas.reporting.docx import render_docx
from skpas.reporting.figures import FigureRequest, render_figures
from skpas.reporting.html import render_html
from skpas.reporting.methods_text import build_methods_paragraphs
from skpas.reporting.notes import move_notes_to_appendix
from skpas.reporting.participants import build_participant_section, select_characteristics
from skpas.reporting.report_data import build_report_data
from skpas.reporting.report_tables import ReportTables
from skpas.reporting.results_text import build_results_paragraphs

_PAS_TITLE = "Penetration-Aspiration Scale analysis"
_EXTENSIONS = (".html", ".htm", ".docx")


class Report:
    """A report, which a notebook displays inline. It holds text, tables and figures, and no row of the data.

    Attributes
    ----------
    content : Content
        `title`, `subtitle`, `alerts` and `sections`. Each section has a `title` and `blocks`: strings, `skpas.Table`
        objects, and figures with a `caption` and `png` bytes.
    """

    def __init__(self, content: Content) -> None:
        self.content = content

    def to_html(self) -> str:
        """Return one self-contained page."""
        return render_html(self.content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``.html`` or ``.docx``, according to the extension. The write is atomic."""
        check_output_path(path)
        document = render_docx(self.content) if Path(path).suffix.lower() == ".docx" else self.to_html().encode()
        with write_atomically(path) as file:
            file.write(document)

    def _repr_html_(self) -> str:
        return f'<iframe title="Report" style="width: 100%; height: 40em" srcdoc="{escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Report: {self.content.subtitle}. Write it with .save('report.html') or .save('report.docx')>"


def report(
    fitted: Any,
    frame: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    primary: str | None = None,
    at_least: int | str | None = None,
    characteristics: str | Sequence[str] | None = None,
    y: Any = None,
    sample_weight: Any = None,
    progress: Callable[[str], object] | None = None,
) -> Report:
    """Compose the whole analysis: the primary effect, participants, the model, Methods, Results and checks.

    The report shows no participant's identifier or row. It needs the ``report`` extra.

    Parameters
    ----------
    fitted : model, Pipeline or search
    frame : pandas.DataFrame or polars.DataFrame
        The training data. The notes that `skpas.read_table` attached to it appear in the appendix.
    path : str or path, optional
        An ``.html`` or ``.docx`` file to write.
    primary : str, optional
        The term that the report opens with, such as ``"group:time"``, whose first predictor's levels are compared. By
        default it is the highest-order term that contains the formula's first predictor.
    at_least : int or str, optional
        The primary effect's risks are of this score or category, or a worse one. By default they are of PAS 3 to 8 or
        else 6 to 8, if the categories have that cut, and otherwise at the cut that divides the swallows most evenly.
    characteristics : str or list of str, optional
        The columns that describe participants, besides the model's predictors. By default they are those named for
        age, sex, gender, diagnosis, aetiology or BMI.
    y, sample_weight : array-like, optional
        As they were passed to ``fit``.
    progress : callable, optional
        Called with one line of text at the start of each section, for example ``print``.

    Returns
    -------
    Report
        It has ``save(path)`` and ``to_html()``.

    Raises
    ------
    DataError
        If refitting to `frame` does not reproduce the model, or a predictor looks like a participant identifier.

    Examples
    --------
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> model = OrdinalPAS("category ~ group * consistency").fit(swallows)
    >>> "0.27 (0.07 to 0.99)" in report(model, swallows).to_html()
    True
    """
    if path is not None:
        check_output_path(path)
    import_optional_dependency("matplotlib")
    tables = ReportTables(build_report_data(fitted, frame, y, sample_weight), primary, at_least)
    result, described_columns = tables.result, select_characteristics(tables.data, characteristics)
    lazy_sections: dict[str, Iterable[DraftBlock]] = {
        "Primary effect": sections.build_primary_section(tables),
        "Participants": build_participant_section(tables, described_columns),
        "Frequencies": sections.build_frequency_section(tables),
        "Model": sections.build_model_section(tables),
        "Contrasts and probabilities": sections.build_contrast_section(tables),
        "Methods": build_methods_paragraphs(tables),
        "Results": build_results_paragraphs(tables),
        "Appendix A. Data": appendix.build_data_section(tables, frame),
        "Appendix B. Zero cells": appendix.build_zero_cell_section(tables),
        "Appendix C. Proportional odds": appendix.build_proportional_odds_section(tables),
        "Appendix D. Sensitivity to the scheme": appendix.build_scheme_section(tables),
    }
    drafts = {}
    for number, (title, blocks) in enumerate(lazy_sections.items(), start=1):
        if progress is not None:
            progress(f"[{number}/{len(lazy_sections)}] {title}")
        drafts[title] = list(blocks)
    subtitle = f"{result.title}: {result.formula}" if result.formula else result.title
    title = _PAS_TITLE if result.response_encoder.is_pas else f"Analysis of {tables.data.response_name}"
    numbered_sections = list(add_block_numbers(_render_sections(drafts)))
    content = Content(title, subtitle, sections.collect_alerts(tables, frame), numbered_sections)
    model_titles = "Primary effect", "Model", "Contrasts and probabilities"
    generated_report = Report(move_notes_to_appendix(content, model_titles, "Appendix E. Notes on the tables"))
    if path is not None:
        generated_report.save(path)
    return generated_report


def _render_sections(drafts: dict[str, list[DraftBlock]]) -> list[Section]:
    """Render the figures of all sections in one batch."""
    requests = [block for blocks in drafts.values() for block in blocks if isinstance(block, FigureRequest)]
    figures = iter(render_figures(requests))
    return [
        Section(title, [next(figures) if isinstance(block, FigureRequest) else block for block in blocks])
        for title, blocks in drafts.items()
    ]


def check_output_path(path: str | os.PathLike[str]) -> None:
    """Raise if no report can be written to `path`. Callers check this before they compute anything."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in _EXTENSIONS:
        message = f"Cannot write a report to {str(path)!r}. Use the extension .html or .docx."
        raise DataError(message, "unsupported_output_format", parameter="path")
    if not os.path.isdir(target.parent) or os.path.isdir(target):
        message = f"Cannot write a report to {str(path)!r}. Pass the path of a file in an existing directory."
        raise DataError(message, "invalid_output_path", parameter="path")
    if target.suffix.lower() == ".docx":
        import_optional_dependency("docx")
