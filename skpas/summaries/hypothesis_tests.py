"""Hypothesis tests as text and as table columns."""

import math
from collections.abc import Sequence

from skpas.inference.hypotheses import HypothesisTestResult
from skpas.table import format_number, format_p


def format_statistic(test: HypothesisTestResult) -> str:
    """Return ``"χ²(2) = 5.10"`` or ``"F(2, 18) = 2.55"``, or the mark of a missing value if there is no p-value."""
    if math.isnan(test.p_value):
        return format_number(math.nan)
    name = f"χ²({test.df:g})" if math.isinf(test.df_residual) else f"F({test.df:g}, {round(test.df_residual, 1):g})"
    return f"{name} = {format_number(test.statistic)}"


def format_p_clause(p_value: float) -> str:
    """Return ``"p = 0.078"`` or ``"p < 0.001"``."""
    return "p < 0.001" if p_value < 0.001 else f"p = {format_p(p_value)}"


def format_test(test: HypothesisTestResult) -> str:
    """Return ``"χ²(2) = 5.10, p = 0.078"``, or ``"not available"`` if there is no p-value."""
    if math.isnan(test.p_value):
        return "not available"
    return f"{format_statistic(test)}, {format_p_clause(test.p_value)}"


def tabulate_tests(tests: Sequence[HypothesisTestResult]) -> tuple[dict[str, list[float]], dict[str, list[str]]]:
    """Return the tidy columns and the display columns, with one row for each test."""
    names = "statistic", "df", "df_residual", "p_value"
    data = {name: [float(getattr(test, name)) for test in tests] for name in names}
    return data, {"Statistic": list(map(format_statistic, tests)), "p": list(map(format_p, data["p_value"]))}
