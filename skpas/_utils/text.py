"""Formatting of counts, lists and levels in messages and labels."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Return ``"1 row"`` or ``"2,400 rows"``."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def format_list(items: Iterable[object], conjunction: str = "and", max_items: int = 8) -> str:
    """Return ``"a, b and c"``. Past `max_items`, the last entry counts the items that are omitted."""
    texts = list(map(str, items))
    if len(texts) > max_items:
        texts = [*texts[: max_items - 1], f"{len(texts) - max_items + 1:,} more"]
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}" if len(texts) > 1 else "".join(texts)


def format_level(value: object) -> str:
    """Return a level as text, without the ``.0`` that an integer gains in a column with missing values."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
