"""The coding of predictors: ``--factor``, ``--numeric`` and ``--reference``."""

import re
import shlex
from argparse import Namespace
from collections.abc import Collection
from typing import Any

import pandas as pd

from skpas._data.encoding import parse_number
from skpas._design.formula import ParsedFormula
from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_level, format_list
from skpas.cli.input_data import get_columns, has_coding
from skpas.cli.options import find_column, make_option_error, split_assignment
from skpas.exceptions import DataError, FormulaError
from skpas.io.cells import make_comparison_key

_CODE_VALUES, _CODE_COUNTS = frozenset(range(10)), range(3, 7)
"""A column with this many distinct values, all from this set, may hold either codes or amounts."""

_REFERENCE_LEVEL = re.compile("baseline|before|control|placebo|pre([-_ ]?(op|test|treatment))?|sham", re.IGNORECASE)


def apply_predictor_coding(
    arguments: Namespace, frame: pd.DataFrame, formula: ParsedFormula, identifier_columns: Collection[str]
) -> str | None:
    """Convert the predictors of `frame` in place, and return the response's reference category, if one is given."""
    response_columns = get_columns(formula.response)
    dot_columns = [name for name in frame if formula.has_dot and name not in (*response_columns, *identifier_columns)]
    predictors = [*get_columns(formula.named_factors), *dot_columns]
    factors = [_find_predictor(name, frame, predictors, "--factor") for name in arguments.factor]
    amounts = [_find_predictor(name, frame, predictors, "--numeric") for name in arguments.numeric]
    for name in amounts:
        if name in factors or frame[name].dtype.kind not in "iuf":
            raise make_option_error(
                "--numeric", f"{name!r} holds text, or is also in --factor or --levels. Remove one."
            )
    for name in factors:
        frame[name] = _to_categorical(frame[name])
    pairs = [split_assignment("--reference", text, "COLUMN=LEVEL", list(frame)) for text in arguments.reference]
    references = {find_column(name, frame, "--reference"): level for name, level in pairs}
    for name in [expression.text for expression in formula.named_factors if not expression.is_code] + dot_columns:
        if name not in amounts:
            _check_not_coded(frame[name])
        if name not in references:
            _set_default_reference(frame, name)
    response_reference = None
    for name, level in references.items():
        if name not in response_columns:
            _set_reference(frame, _find_predictor(name, frame, predictors, "--reference"), level, formula)
        elif arguments.model == "multinomial":
            response_reference = level
        else:
            raise make_option_error("--reference", f"{name!r} is the response, which requires --model multinomial.")
    return response_reference


def _find_predictor(name: str, frame: pd.DataFrame, predictors: list[str], option: str) -> str:
    if (column := find_column(name, frame, option)) not in predictors:
        raise make_option_error(option, f"{name!r} is not a predictor. Add it to the formula.", FormulaError)
    return column


def _check_not_coded(column: pd.Series) -> None:
    """Raise if the column's numbers may be codes of levels, to which a single slope would be fitted silently."""
    values = column.dropna().unique().tolist() if column.dtype.kind in "iuf" else []
    if len(values) in _CODE_COUNTS and _CODE_VALUES.issuperset(values):
        name, numbers = shlex.quote(str(column.name)), format_list(map(format_level, sorted(values)))
        message = f"Column {column.name!r} holds only {numbers}, which may be codes or amounts."
        hint = f"Add --factor {name} for an odds ratio at each level, or --numeric {name} for one slope."
        raise DataError(message, "ambiguous_coding", hint, column=column.name)


def _to_categorical(column: pd.Series) -> pd.Series:
    """Convert to a categorical whose numeric levels come first, in numeric order, so that 5 precedes 10."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column

    def make_sort_key(level: Any) -> tuple[bool, float, str]:
        number = parse_number(make_comparison_key(format_level(level)), ".,")
        return number is None, number or 0, format_level(level)

    return column.astype(pd.CategoricalDtype(sorted(column.dropna().unique().tolist(), key=make_sort_key)))


def _set_default_reference(frame: pd.DataFrame, name: str) -> None:
    """Put first the only level of a text column that matches `_REFERENCE_LEVEL`, since "post" sorts before "pre"."""
    if isinstance(frame[name].dtype, pd.CategoricalDtype) or frame[name].dtype.kind != "O":
        return
    levels = sorted(map(str, frame[name].dropna().unique()))
    if len(matches := list(filter(_REFERENCE_LEVEL.fullmatch, levels))) == 1 and matches[0] != levels[0]:
        frame[name] = _reorder_reference_first(_to_categorical(frame[name]), matches[0])
        message = f"Column {name!r}: the other levels are compared with {matches[0]!r}."
        note = Diagnostic(message, "default_reference", "To choose another, add --reference.", column=name)
        frame.attrs["notes"] = [*frame.attrs["notes"], note]


def _set_reference(frame: pd.DataFrame, name: str, reference: str, formula: ParsedFormula) -> None:
    """Reorder the column's categories, so that no level is evaluated as formula text."""
    expressions = [expression for expression in formula.named_factors if name in expression.get_columns(())]
    codings = [expression.compile_code().get_coding_arguments() for expression in filter(has_coding, expressions)]
    if frame[name].dtype.kind in "iuf" and not (codings and len(codings) == len(expressions)):
        raise make_option_error("--reference", f"{name!r} is a numeric column. Add --factor {name!r}.", DataError)
    if any(any(coding_arguments[:2]) for coding_arguments in codings):
        raise make_option_error("--reference", f"{name!r} conflicts with the coding in C(). Remove one.", FormulaError)
    frame[name] = _reorder_reference_first(_to_categorical(frame[name]).cat.remove_unused_categories(), reference)


def _reorder_reference_first(column: pd.Series, reference: str) -> pd.Series:
    levels = column.cat.categories.tolist()
    for index, level in enumerate(levels):
        if make_comparison_key(format_level(level)) == make_comparison_key(reference):
            return column.cat.reorder_categories([level, *levels[:index], *levels[index + 1 :]])
    level_list = format_list(map(repr, map(format_level, levels)), max_items=12)
    message = f"--reference {reference!r} is not a level of column {column.name!r}. Its levels are {level_list}."
    raise DataError(message, "unknown_level", column=column.name)
