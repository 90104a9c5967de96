"""Estimates, intervals and hypothesis tests, as numbers."""
