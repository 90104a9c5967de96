"""Validation, scheme comparison, simulation and power."""
