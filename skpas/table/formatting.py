"""Formatting of numbers, p-values, ratios and intervals for publication."""

from collections.abc import Callable
from math import isinf, isnan

MISSING_PLACEHOLDER = "–"
"""The placeholder for a missing value."""


def format_number(x: float, digits: int = 2) -> str:
    """Format `x` with `digits` decimals.

    Examples
    --------
    >>> [format_number(x) for x in (1.3465, -0.001, float("nan"), float("-inf"))]
    ['1.35', '0.00', '–', '-∞']
    """
    if isnan(x):
        return MISSING_PLACEHOLDER
    if isinf(x):
        return "∞" if x > 0 else "-∞"
    return f"{x:.2e}" if abs(x) >= 1e12 else f"{float(x):z.{digits}f}"


def format_p(p: float) -> str:
    """Format a p-value with three decimals.

    Examples
    --------
    >>> [format_p(p) for p in (0.0201, 0.0009)]
    ['0.020', '<0.001']
    """
    return "<0.001" if p < 0.001 else format_number(p, 3)


def format_ratio(x: float) -> str:
    """Format an odds ratio with two decimals, two significant digits below 0.05, or no decimals from 1000.

    Examples
    --------
    >>> [format_ratio(x) for x in (3.844, 0.0133, 0.00012, 3e-9, 3047.8, 2.2e8)]
    ['3.84', '0.013', '0.00012', '3.0e-09', '3048', '2.2e+08']
    """
    if 0 < x < 0.05:
        return f"{x:#.2g}"
    if 1e6 <= x < float("inf"):
        return f"{x:.1e}"
    return format_number(x, 0 if x >= 1000 else 2)


def format_percent(p: float) -> str:
    """Format a proportion as a percentage. Only exactly 0 and 1 give 0.0% and 100.0%.

    Examples
    --------
    >>> [format_percent(p) for p in (0.125, 0, 0.0001)]
    ['12.5%', '0.0%', '<0.1%']
    """
    if isnan(p):
        return MISSING_PLACEHOLDER
    text = f"{format_number(100 * p, 1)}%"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 0 < p < 1 else text


def format_interval(estimate: float, low: float, high: float, format: Callable[[float], str] = format_number) -> str:
    """Format an estimate with its interval, or without one if both limits are NaN.

    Examples
    --------
    >>> format_interval(0.2703, 0.0741, 0.9862)
    '0.27 (0.07 to 0.99)'
    """
    if isnan(low) and isnan(high):
        return format(estimate)
    return f"{format(estimate)} ({format(low)} to {format(high)})"
