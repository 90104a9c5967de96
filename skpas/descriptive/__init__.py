"""Frequencies, rank tests, rater agreement and aggregation."""
