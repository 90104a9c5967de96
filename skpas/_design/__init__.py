"""Frames and formulas in, arrays and names out. The only code that touches formulaic."""
