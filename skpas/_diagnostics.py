"""Structured notes, warnings and error messages, which code identifies by `code` and never by text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

Interface = Literal["python", "cli"]
Severity = Literal["info", "warning", "error"]

active_collector: ContextVar[list[Diagnostic] | None] = ContextVar("active_collector", default=None)
"""The list that receives warnings in place of `warnings.warn`, in this thread or task only."""


class Diagnostic(str):
    """An immutable record of one message. As a string it is the rendering for Python, so `Table.notes` can hold it.

    Parameters
    ----------
    message : str
        What happened. It is the same in every interface, so it names no Python syntax.
    code : str
        A stable identifier in snake case, such as ``"separation"``.
    hint : str
        The fix, for a Python caller.
    cli_hint : str, optional
        The fix on the command line, if it differs from `hint`.
    category : type of Warning, optional
        The class under which `skpas.exceptions.warn` emits it.
    severity : "info", "warning" or "error", optional
        By default "warning" if there is a `category`, and otherwise "info".
    **fields
        The values that the message is about, such as ``column="age"``.
    """

    message: str
    code: str
    hint: str
    cli_hint: str | None
    category: type[Warning] | None
    severity: Severity
    fields: dict[str, Any]

    def __new__(
        cls,
        message: str,
        /,
        code: str = "",
        hint: str = "",
        cli_hint: str | None = None,
        category: type[Warning] | None = None,
        severity: Severity | None = None,
        **fields: Any,
    ) -> Diagnostic:
        self = super().__new__(cls, f"{message} {hint}" if hint else message)
        severity = severity or ("warning" if category else "info")
        attributes = {"code": code, "hint": hint, "cli_hint": cli_hint, "category": category, "severity": severity}
        vars(self).update(attributes, message=str(message), fields=fields)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A Diagnostic is immutable. Use with_changes({name}=...).")

    def __deepcopy__(self, memo: dict[int, Any]) -> Diagnostic:
        """Share the record: pandas deep-copies ``DataFrame.attrs``, which holds notes, in every operation."""
        return self

    def with_changes(self, **changes: Any) -> Diagnostic:
        """Return a copy with other values for `message`, any other constructor parameter, or fields."""
        arguments = {name: value for name, value in vars(self).items() if name != "fields"} | self.fields | changes
        return Diagnostic(arguments.pop("message"), **arguments)

    def render_text(self, interface: Interface = "python") -> str:
        """Return the message, followed by the hint for the interface."""
        hint = self.hint if interface == "python" or self.cli_hint is None else self.cli_hint
        return f"{self.message} {hint}" if hint else self.message


def to_diagnostic(value: object) -> Diagnostic:
    """Return the record in a note, an exception or a warning. Plain text becomes a record with an empty `code`."""
    record = value.args[0] if isinstance(value, Exception) and value.args else value
    if isinstance(record, Diagnostic):
        return record
    return Diagnostic(str(value), category=type(value) if isinstance(value, Warning) else None)


def select_diagnostics(notes: Iterable[str], *codes: str) -> list[Diagnostic]:
    """Return the notes that have one of `codes`."""
    return [note for note in notes if isinstance(note, Diagnostic) and note.code in codes]


@contextmanager
def collect_diagnostics() -> Iterator[list[Diagnostic]]:
    """Collect the warnings of skpas as values instead of emitting them. No process-wide state changes."""
    diagnostics: list[Diagnostic] = []
    token = active_collector.set(diagnostics)
    try:
        yield diagnostics
    finally:
        active_collector.reset(token)
