"""Columns of data frames as arrays of numbers or integer codes."""
