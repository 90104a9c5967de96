"""Errors and warnings. Each message names the column or term, the cause, and what to do."""

import sys
import warnings
from pathlib import Path
from typing import Any

from skpas._diagnostics import Diagnostic, active_collector, to_diagnostic

_PACKAGE = str(Path(__file__).parent)


class SkpasError(ValueError):
    """Base class of every error that skpas raises on purpose.

    Attributes
    ----------
    code : str
        A stable identifier of the cause, such as ``"unknown_column"``.
    fields : dict
        The values that the message is about, such as ``{"column": "age"}``.
    """

    def __init__(
        self, message: str, /, code: str = "", hint: str = "", cli_hint: str | None = None, **fields: Any
    ) -> None:
        if not isinstance(message, Diagnostic):
            message = Diagnostic(message, code, hint, cli_hint, severity="error", **fields)
        super().__init__(message)
        self.diagnostic, self.code, self.fields = message, message.code, message.fields


class SchemeError(SkpasError):
    """A scheme is not an ordered partition of the scores 1 to 8."""


class DataError(SkpasError):
    """A column, a file or a value cannot be used as it is."""


class FormulaError(SkpasError):
    """A formula cannot be read, or does not suit the data."""


class FitError(SkpasError):
    """These data do not determine an estimate of this model."""


class SeparationError(FitError):
    """No maximum-likelihood estimate exists, and ``firth=False`` forbids the penalised one."""


class ZeroCellError(SkpasError):
    """A level of a predictor has no swallow in some category."""


class MissingExtraError(SkpasError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class SkpasWarning(UserWarning):
    """Base class of the warnings that skpas raises."""


class SeparationWarning(SkpasWarning):
    """No maximum-likelihood estimate exists, so Firth's penalised estimate was used."""


class ZeroCellWarning(SkpasWarning):
    """A level of a predictor has no swallow in some category."""


class DroppedRowsWarning(SkpasWarning):
    """Rows that could not be used were left out."""


class AliasingWarning(SkpasWarning):
    """A design column adds nothing to the others, so its effect cannot be estimated."""


class PredictionWarning(SkpasWarning):
    """A prediction rests on more than the model itself can tell."""


def warn(message: str, category: type[Warning] | None = None) -> None:
    """Emit a diagnostic as a warning from the first caller outside the package, or pass it to the active collector."""
    diagnostic = to_diagnostic(message)
    category = category or diagnostic.category or SkpasWarning
    if (collector := active_collector.get()) is not None:
        collector.append(diagnostic.with_changes(category=category, severity="warning"))
        return
    frame, stack_level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(category(diagnostic), stacklevel=stack_level)
