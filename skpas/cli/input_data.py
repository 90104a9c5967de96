"""The rows and columns that ``fit`` and ``report`` analyse."""

from argparse import Namespace
from collections.abc import Iterable

import pandas as pd

from skpas._data.frames import Frame
from skpas._data.participants import find_identifier_columns
from skpas._data.scales import is_score_name
from skpas._design.formula import FactorExpression, ParsedFormula
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count, format_level, format_list
from skpas.cli.options import find_column, match_column, parse_conditions, parse_file_options, parse_levels, split_list
from skpas.datasets import load_steele_2017
from skpas.exceptions import DataError
from skpas.io.cells import make_comparison_key, parse_cell
from skpas.io.reader import read_table


def get_columns(expressions: Iterable[FactorExpression]) -> list[str]:
    """Return the names of the columns that `expressions` read."""
    return [name for expression in expressions for name in expression.get_columns(())]


def has_coding(expression: FactorExpression) -> bool:
    """Return whether the expression is a call of ``C()``."""
    return expression.is_code and expression.compile_code().coding is not None


def load_input_frame(arguments: Namespace, formula: ParsedFormula, cluster_columns: list[str]) -> pd.DataFrame:
    """Read the file, or without one load the published example, and apply ``--where``."""
    conditions = parse_conditions(arguments.where)
    identifier_columns = [*formula.grouping_columns, *cluster_columns]
    named_columns = [*get_columns(formula.response), *get_columns(formula.named_factors), *identifier_columns]
    if arguments.file is None:
        frame = load_steele_2017()
        frame.attrs["notes"] = [
            "These are the hypothetical data in Table 6 of Steele & Grace-Martin (2017), doi "
            "10.1007/s00455-017-9809-z. They give each swallow's category, and not its score."
        ]
    else:
        other_columns = [name for name, _ in conditions if match_column(name, named_columns) is None]
        frame = _read_file(arguments, formula, named_columns + other_columns, identifier_columns)
    return apply_conditions(frame, conditions, named_columns)


def apply_conditions(frame: pd.DataFrame, conditions: list[tuple[str, str]], named_columns: list[str]) -> pd.DataFrame:
    """Keep the rows that ``--where`` selects. A column that becomes constant is dropped, unless in `named_columns`."""
    values_by_column: dict[str, list[str]] = {}
    for name, value in conditions:
        values_by_column.setdefault(find_column(name, frame, "--where"), []).append(value)
    if not values_by_column:
        return frame
    frame = _select_rows(frame, values_by_column)
    constant_columns = [name for name in values_by_column if name not in named_columns and frame[name].nunique() == 1]
    return frame.drop(columns=constant_columns)  # "." in a formula must not expand to them.


def _read_file(
    arguments: Namespace, formula: ParsedFormula, columns: list[str], identifiers: list[str]
) -> pd.DataFrame:
    response_columns, levels = get_columns(formula.response), parse_levels(arguments.levels)
    response, *other_counts = formula.response
    has_levels = any(match_column(name, response_columns) for name in levels)
    if other_counts or has_coding(response):  # C(rating) declares a scale other than the PAS.
        score_columns = []
    elif response.is_code or (has_levels and arguments.scheme is None):
        score_columns = list(filter(is_score_name, response_columns))  # I(pas >= 6) would count a 99 as an event.
    else:
        score_columns = response_columns
    frame = read_table(
        arguments.file,
        list(dict.fromkeys(columns)),
        scores=score_columns,
        identifiers=identifiers,
        factors=arguments.factor,
        numeric=[*arguments.numeric, *(response_columns if other_counts else ())],
        levels=levels or None,
        others="strict" if formula.has_dot else "lenient",
        **parse_file_options(arguments),
    )
    for name in (find_column(name, frame, "--levels") for name in levels):
        frame[name] = frame[name].cat.as_ordered() if name in response_columns else frame[name].cat.as_unordered()
    return frame


def _select_rows(frame: pd.DataFrame, values_by_column: dict[str, list[str]]) -> pd.DataFrame:
    """Keep the rows that have one of the values in every column. No note or error quotes an identifier."""
    identifier_columns = find_identifier_columns(Frame(frame), list(values_by_column))
    is_selected, clauses = pd.Series(True, frame.index), []
    for name, texts in values_by_column.items():
        is_identifier = name in identifier_columns
        values = [value for text in texts for value in _match_values(frame[name], text, is_identifier)]
        is_selected &= frame[name].isin(values)
        description = "one of the selected values" if is_identifier else format_list(map(format_level, values), "or")
        clauses.append(f"{name} is {description}")
    if not is_selected.any():
        message = f"There is no row in which {format_list(clauses)}. Remove a --where."
        raise DataError(message, "empty_data", parameter="--where")
    message = f"Kept {is_selected.sum():,} of {format_count(len(frame), 'row')}: those in which {format_list(clauses)}."
    selected = frame[is_selected].reset_index(drop=True)
    selected.attrs = frame.attrs | {"notes": [*frame.attrs["notes"], Diagnostic(message, "selected_rows")]}
    return selected


def _match_values(column: pd.Series, text: str, is_identifier: bool) -> list[object]:
    """Return the value of `column` that `text` denotes, or else the value of each item in the list `text`."""
    is_numeric = column.dtype.kind in "iuf"
    make_key = parse_cell if is_numeric else make_comparison_key
    values = column.dropna().unique().tolist()
    key_to_value = {value if is_numeric else make_comparison_key(value): value for value in values}
    is_single_value = make_key(text) in key_to_value and not (is_numeric and "," in text)
    keys = list(map(make_key, [text] if is_single_value else split_list(text)))
    if not keys or not all(key in key_to_value for key in keys):
        message = f"--where {text!r} is not a value of column {column.name!r}."
        hint = "Check its spelling." if is_identifier else f"It has {format_list(map(repr, values), max_items=12)}."
        raise DataError(message, "unknown_level", hint, column=column.name)
    return [key_to_value[key] for key in keys]
