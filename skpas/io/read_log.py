"""The log of what was read, dropped and merged. Reports print it, so it cites row numbers and no identifier."""

from collections.abc import Collection
from typing import Any

from skpas._diagnostics import Diagnostic
from skpas._utils.text import format_count, format_list
from skpas.exceptions import SkpasWarning, warn

MAX_LISTED_ITEMS = 6


class ReadLog(list[Diagnostic]):
    """Diagnostics in order of creation."""

    def add_note(self, message: str, code: str, *hints: str, is_warning: bool = False, **fields: Any) -> None:
        """Append a diagnostic. `hints` are its `hint` and `cli_hint`."""
        fields |= zip(("hint", "cli_hint"), hints, strict=False)
        self.append(Diagnostic(message, code, category=SkpasWarning if is_warning else None, **fields))

    def emit_warnings(self) -> None:
        """Emit each diagnostic that was added with `is_warning`."""
        for diagnostic in self:
            if diagnostic.category:
                warn(diagnostic)

    def add_empty_rows(self, row_numbers: list[int]) -> None:
        """Record that the rows with these numbers, if any, were dropped because they are empty."""
        if row_numbers:
            count = format_count(len(row_numbers), "empty row")
            self.add_note(f"Left out {count} ({format_rows(row_numbers)}).", "empty_rows")


def format_rows(row_numbers: Collection[int]) -> str:
    """Return ``"row 4"`` or ``"rows 4 and 9"``."""
    return f"row{'s' * (len(row_numbers) != 1)} {format_list(row_numbers, max_items=MAX_LISTED_ITEMS)}"
