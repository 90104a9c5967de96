"""Conversion of numeric results to tables, with notes on their methods."""
