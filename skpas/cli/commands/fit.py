"""The ``skpas fit`` command."""

import sys
from argparse import Namespace

from skpas._data.frames import Frame
from skpas._design.formula import parse_formula
from skpas._diagnostics import collect_diagnostics
from skpas.cli.model_request import build_model_request
from skpas.cli.output import check_distinct_paths, write_csv, write_json, write_notes, write_text
from skpas.reporting.diagnostics import filter_unreported_warnings, find_unmodeled_repeats, split_reader_notes
from skpas.reporting.identifiers import check_no_identifier_predictor
from skpas.summaries.coefficients import build_summary_table


def run_command(arguments: Namespace) -> None:
    """Print the summary. Notes go to standard output in the text format, and to standard error in CSV and JSON."""
    check_distinct_paths("--save", arguments.save, arguments.file)
    with collect_diagnostics() as diagnostics:
        request = build_model_request(arguments)
        model = None if arguments.save is None else request.fit_estimator()
        frame, result = request.frame, request.fit_result() if model is None else model.result_
        if parse_formula(result.formula).has_dot:
            check_no_identifier_predictor(result, Frame(frame), Frame(frame))
        table = build_summary_table(result, level=0.95, method="auto")
        if model is not None:
            from skpas.persistence import save_model

            save_model(model, arguments.save)
    reader_warnings, notes = split_reader_notes(frame)
    unreported = filter_unreported_warnings(diagnostics, reader_warnings + notes + table.notes)
    stream = sys.stdout if arguments.format == "text" else sys.stderr
    write_notes([*reader_warnings, *find_unmodeled_repeats(result, frame), *unreported], stream, "Warning: ")
    write_notes([*notes, *([""] if arguments.format == "text" else table.notes)], stream)
    if arguments.format == "csv":
        write_csv(table.to_frame(), sys.stdout)
    else:
        (write_text if arguments.format == "text" else write_json)(table, sys.stdout)
