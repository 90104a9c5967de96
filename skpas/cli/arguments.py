"""The ``skpas`` command. Commands are imported after parsing, so ``--help`` loads no numerical library."""

import gc
import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from skpas import __version__
from skpas.exceptions import SkpasError

_EXAMPLES = """\
examples:
  skpas example swallows.csv
  skpas fit swallows.csv "pas ~ group * time + (1 | id)" --scheme categorical --save model.json
  skpas report clinic.xlsx "pas ~ group * time" --wide "PAS_{consistency}_{time}" -o report.docx
  skpas predict model.json new.csv -o risks.csv
"""
_SCHEME_NAMES = "full, categorical, unsafe, invasion, aspiration, silent, three-level, three-level-unsafe, depth"
_AT_LEAST_HELP = "the risk is of this score or category, or a worse one"
_FILE_HELP = "a CSV, TSV, Excel, ODS, SPSS, Stata, SAS or Parquet file of up to 20 MB"
_GC_THRESHOLD = 200_000


class _ArgumentParser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(epilog=_EXAMPLES, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skpas: error: {message}. See {self.prog} --help.\n")


def run_process() -> int:
    """Run `main` as the process's entry point, without the garbage collections that imports and shutdown cause."""
    gc.set_threshold(_GC_THRESHOLD)
    exit_status = main()
    gc.freeze()
    return exit_status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0 on success, or 1 on error. A usage error exits with status 2.

    Parameters
    ----------
    argv : list of str, optional
        By default ``sys.argv[1:]``.

    Examples
    --------
    >>> main(["fit", "missing.csv", "pas ~ group"])
    1
    """
    if sys.stdout is None:
        print("skpas: error: Cannot write the output: standard output is closed.", file=sys.stderr)
        return 1
    try:
        try:
            _run_command(argv)
        finally:
            sys.stdout.flush()
    except SkpasError as error:
        from skpas.cli.output import render_for_stream

        print("skpas: error:", render_for_stream(error.diagnostic, sys.stderr), file=sys.stderr)
        return 1
    except OSError as error:  # Reading and writing a named file raise SkpasError, so this is a standard stream.
        with suppress(OSError):
            if not isinstance(error, BrokenPipeError):
                print(f"skpas: error: Cannot write the output: {error.strerror or error}.", file=sys.stderr)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again at exit.
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run_command(argv: Sequence[str] | None) -> None:
    parser = _build_parser()
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help()
        return
    if arguments.command == "report":
        if arguments.file is not None and arguments.formula is None:
            parser.error('FILE needs a formula after it, such as "pas ~ group"')
        if arguments.file is None and (arguments.wide or arguments.levels or arguments.missing):
            parser.error("--wide, --levels and --missing need a FILE")
    import_module(f"skpas.cli.commands.{arguments.command}").run_command(arguments)


def _build_parser() -> ArgumentParser:
    parser = _ArgumentParser(prog="skpas", description="Analyse Penetration-Aspiration Scale (PAS) scores.")
    parser.add_argument("--version", action="version", version=f"skpas {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add_command(name: str, description: str) -> ArgumentParser:
        return subparsers.add_parser(name, help=description, description=description)

    command = add_command("fit", "Fit a model and print its summary.")
    command.add_argument("--format", choices=("text", "csv", "json"), default="text", help="default: text")
    command.add_argument("--save", metavar="MODEL", help="write the model as JSON, for skpas predict")
    _add_analysis_arguments(command, nargs=None)

    command = add_command("report", "Write the whole analysis. With no file, that of Steele & Grace-Martin (2017).")
    command.add_argument("-o", "--output", default="report.html", help=".html or .docx; default: report.html")
    command.add_argument(
        "--primary", metavar="TERM", help='the effect that the report opens with, such as "group:time"'
    )
    command.add_argument("--at-least", metavar="SCORE", help=_AT_LEAST_HELP)
    _add_repeatable_options(command, ("--describe", "COL", "a characteristic of the participants to tabulate"))
    _add_analysis_arguments(command, nargs="?")

    command = add_command("predict", "Write each row's category probabilities and risk, as CSV.")
    command.add_argument("model", metavar="MODEL", help="a file that skpas fit --save wrote")
    command.add_argument("file", metavar="FILE", help=_FILE_HELP)
    command.add_argument("-o", "--output", help="a .csv file; default: standard output")
    command.add_argument("--at-least", metavar="SCORE", help=_AT_LEAST_HELP)
    _add_file_arguments(command)

    command = add_command("example", "Write a simulated trial to practise on.")
    command.add_argument("output", metavar="FILE", help="a new .csv or .xlsx file")
    command.add_argument("--wide", action="store_true", help="one row for each participant, not for each swallow")
    return parser


def _add_repeatable_options(group: Any, *options: tuple[str, str, str]) -> None:
    for option, metavar, description in options:
        group.add_argument(option, metavar=metavar, action="append", default=[], help=f"{description}; can be repeated")


def _add_analysis_arguments(parser: ArgumentParser, nargs: str | None) -> None:
    """Add the arguments of ``fit`` and ``report``. `nargs` applies to FILE and FORMULA."""
    parser.add_argument("file", metavar="FILE", help=_FILE_HELP, nargs=nargs)
    parser.add_argument("formula", metavar="FORMULA", help='such as "pas ~ group + (1 | id)"', nargs=nargs)

    model = parser.add_argument_group("model options")
    model_names = ("ordinal", "adjacent", "binary", "multinomial", "sequential")
    model.add_argument("--model", choices=model_names, default="ordinal", help="default: ordinal (cumulative logits)")
    model.add_argument("--scheme", metavar="S", help=f'how scores are grouped: {_SCHEME_NAMES}, or as in "1-2|3-8"')
    _add_repeatable_options(
        model,
        ("--cluster", "COL", 'the participant column, for cluster-robust errors, or "none" for independent rows'),
        ("--nonproportional", "TERM", "a term with a separate odds ratio at each cut"),
    )

    data = parser.add_argument_group("data options")
    _add_repeatable_options(
        data,
        ("--factor", "COL", "a column whose numbers are codes of levels"),
        ("--numeric", "COL", "a column whose numbers are amounts"),
        ("--levels", "COL=A,B,C", "the order of a factor's levels, or of a response's from the mildest"),
        ("--reference", "COL=LEVEL", "the reference level of a factor"),
    )
    _add_file_arguments(parser)


def _add_file_arguments(parser: ArgumentParser) -> None:
    file = parser.add_argument_group("file options")
    file.add_argument("--wide", metavar="PATTERN", help='the score columns of a wide sheet, such as "PAS_{time}"')
    _add_repeatable_options(
        file,
        ("--where", "COL=VALUE", "keep only these rows"),
        ("--missing", "[COL=]CODE", "a code for a missing value, such as age=999"),
    )
    file.add_argument("--sheet", metavar="NAME", help="a workbook's sheet")
    file.add_argument("--decimal", choices=(".", ","), metavar="MARK", help='the decimal mark: "." or ","')
    file.add_argument("--separator", metavar="CHAR", help='such as ";", or tab')
    file.add_argument("--encoding", metavar="NAME", help="such as cp1252")
