"""Optimizers and their starting values."""
