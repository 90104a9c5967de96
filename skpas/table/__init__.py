"""The `Table` type of every result, and its output formats."""

from skpas.table.formatting import format_interval, format_number, format_p, format_percent, format_ratio
from skpas.table.table import Table, build_layout

__all__ = ["Table", "build_layout", "format_interval", "format_number", "format_p", "format_percent", "format_ratio"]
