"""Parsing of the text of formulas and option values."""

import keyword
import re
from argparse import Namespace
from collections.abc import Collection, Iterable
from typing import Any

from skpas._utils.text import format_list
from skpas.exceptions import DataError, SkpasError
from skpas.io.cells import make_comparison_key

_FORMULA_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|(?P<words>[\w.]+(?: +[\w.]+)+)|[\w.]*\(|[\w.]+|[{})]""")


def quote_names(formula: str) -> str:
    """Add backticks, which are special in a shell, around column names that contain spaces.

    Inside a call, a phrase with a Python keyword, such as ``a and b``, is code and is not quoted.

    Examples
    --------
    >>> quote_names("PAS max ~ C(Bolus Volume) + age in years + (1 | Study ID)")
    '`PAS max` ~ C(`Bolus Volume`) + `age in years` + (1 | `Study ID`)'
    """
    is_code_stack: list[bool] = []  # one entry for each open bracket

    def quote_token(match: re.Match[str]) -> str:
        token = match[0]
        if match["words"]:
            return token if any(is_code_stack) and any(map(keyword.iskeyword, token.split())) else f"`{token}`"
        if token[-1] in "({":
            is_code_stack.append(token != "(")
        elif token in ")}":
            del is_code_stack[-1:]
        return token

    return _FORMULA_TOKEN.sub(quote_token, formula)


def make_option_error(option: str, detail: str, error_type: type[SkpasError] = SkpasError) -> SkpasError:
    """Return the error for an invalid `option`, whose message continues with `detail`."""
    return error_type(f"{option} {detail}", "invalid_parameter", parameter=option)


def split_assignment(option: str, assignment: str, form: str, columns: Collection[str] = ()) -> tuple[str, str]:
    """Split ``COLUMN=VALUE`` at the first ``=`` that follows one of `columns`, or else at the first one."""
    splits = [(assignment[: m.start()].strip(), assignment[m.end() :].strip()) for m in re.finditer("=", assignment)]
    name, value = next((split for split in splits if split[0] in columns), splits[0] if splits else ("", ""))
    if not name:
        raise make_option_error(option, f"must have the form {form}, got {assignment!r}.")
    return name, value


def split_list(text: str, separators: str = ",") -> list[str]:
    """Split `text` into stripped, non-empty items. An item that contains a separator is written in backticks.

    Examples
    --------
    >>> split_list("thin, `thick, mildly`,puree")
    ['thin', 'thick, mildly', 'puree']
    """
    matches = re.finditer(rf"\s*`([^`]*)`\s*|([^{separators}]+)", text)
    return [item for match in matches if (item := (match[1] or match[2] or "").strip())]


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column that equals `name`, or else the first one that differs only in letter case or spaces."""
    matches = [column for column in columns if make_comparison_key(column) == make_comparison_key(name)]
    return name if name in matches else next(iter(matches), None)


def find_column(name: str, columns: Iterable[str], option: str) -> str:
    """Return the result of `match_column`, or raise if there is none."""
    if (column := match_column(name, columns)) is None:
        column_list = format_list(map(repr, columns), max_items=12)
        raise DataError(f"{option} {name!r} is not a column. The columns are {column_list}.", "unknown_column")
    return column


def parse_cluster(values: list[str]) -> list[str] | bool | None:
    """Convert the values of ``--cluster`` to the estimators' `cluster`: column names, False, or None to detect."""
    if "none" in (value.strip().lower() for value in values):
        if len(values) > 1:
            raise make_option_error("--cluster", "none cannot be combined with a column. Remove one.")
        return False
    names = list(dict.fromkeys(name for value in values for name in split_list(value, ",:")))
    if values and not names:
        raise make_option_error("--cluster", 'is empty. Name the participant column, or pass "none".')
    return names or None


def parse_conditions(assignments: list[str]) -> list[tuple[str, str]]:
    """Convert the values of ``--where`` to pairs of a column name and the text of its values."""
    return [split_assignment("--where", assignment, "COLUMN=VALUE") for assignment in assignments]


def parse_levels(assignments: list[str]) -> dict[str, list[str]]:
    """Convert the values of ``--levels`` to the `levels` of `read_table`."""
    pairs = [split_assignment("--levels", assignment, "COLUMN=A,B,C") for assignment in assignments]
    if len({make_comparison_key(name) for name, _ in pairs}) < len(pairs):
        raise make_option_error("--levels", "names a column twice. List all its levels once, as in time=pre,post.")
    return {name: split_list(levels) for name, levels in pairs}


def parse_file_options(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_table` that every command has."""
    missing: dict[str | None, list[str]] = {}
    for text in arguments.missing:
        name, codes = split_assignment("--missing", text, "[COLUMN=]CODE") if "=" in text else (None, text)
        missing.setdefault(name, []).extend(split_list(codes))
    return {
        "wide": arguments.wide,
        "missing": missing or None,
        "sheet": arguments.sheet,
        "decimal": arguments.decimal,
        "separator": "\t" if arguments.separator in ("tab", "\\t") else arguments.separator,
        "encoding": arguments.encoding,
    }
