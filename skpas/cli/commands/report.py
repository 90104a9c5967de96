"""The ``skpas report`` command."""

import sys
from argparse import Namespace

from skpas._diagnostics import collect_diagnostics
from skpas.cli.model_request import build_model_request
from skpas.cli.options import find_column
from skpas.cli.output import check_distinct_paths, write_notes
from skpas.reporting.diagnostics import filter_unreported_warnings
from skpas.reporting.document import render_diagnostics
from skpas.reporting.report import Report, check_output_path, report


def run_command(arguments: Namespace) -> None:
    """Write the report. Progress goes to standard error, and warnings to standard output."""
    check_distinct_paths("--output", arguments.output, arguments.file)
    check_output_path(arguments.output)
    with collect_diagnostics() as diagnostics:
        request = build_model_request(arguments)
        model, frame = request.fit_estimator(), request.frame
        names = [find_column(name, frame, "--describe") for name in arguments.describe]
        options = {"primary": arguments.primary, "at_least": arguments.at_least, "characteristics": names or None}
        content = report(model, frame, progress=lambda line: print(line, file=sys.stderr), **options).content
    Report(render_diagnostics(content, "cli")).save(arguments.output)
    write_notes([*content.alerts, *filter_unreported_warnings(diagnostics, content.alerts)], sys.stdout, "Warning: ")
    write_notes([f"Wrote {arguments.output}"], sys.stdout)
