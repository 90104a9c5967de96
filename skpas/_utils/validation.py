"""Parameter validation. Every check raises `SkpasError` with the code ``"invalid_parameter"``."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from skpas._utils.text import format_list
from skpas.exceptions import SkpasError


def check_parameter(name: str, value: Any, is_valid: bool, expected: str) -> None:
    """Raise an error that names the parameter, the `expected` values and the actual `value`, unless `is_valid`."""
    if not is_valid:
        raise SkpasError(f"{name} must be {expected}, not {value!r}.", "invalid_parameter", parameter=name)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    """Raise an error unless `value` is one of the strings in `choices`."""
    if not (isinstance(value, str) and value in choices):
        check_parameter(name, value, False, format_list((f'"{choice}"' for choice in choices), "or"))


def check_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    """Return `value` as an int. It must be an integer in the closed interval from `minimum` to `maximum`."""
    if not (_is_finite_number(value, Integral) and minimum <= value <= maximum):
        bounds = f"from {minimum:,} to {maximum:,}" if maximum < math.inf else f"of at least {minimum:,}"
        check_parameter(name, value, False, f"an integer {bounds}")
    return int(value)


def check_real(name: str, value: Any, minimum: float, maximum: float = math.inf) -> float:
    """Return `value` as a float. It must be finite and in the closed interval from `minimum` to `maximum`."""
    if not (_is_finite_number(value, Real) and minimum <= value <= maximum):
        bounds = f"from {minimum:g} to {maximum:g}" if maximum < math.inf else f"of at least {minimum:g}"
        check_parameter(name, value, False, f"a finite number {bounds}")
    return float(value)


def check_proportion(name: str, value: Any, example: float) -> float:
    """Return `value` as a float. It must be in the open interval (0, 1); the error suggests `example`."""
    if not (_is_finite_number(value, Real) and 0 < value < 1):
        check_parameter(name, value, False, f"a number between 0 and 1, such as {example:g}")
    return float(value)


def check_confidence_level(level: Any) -> float:
    """Return the parameter `level` as a float in the open interval (0, 1)."""
    return check_proportion("level", level, 0.95)


def _is_finite_number(value: Any, target_type: type) -> bool:
    is_number = isinstance(value, target_type) and not isinstance(value, bool)
    return is_number and -math.inf < value < math.inf
