"""Tests of the proportional-odds assumption."""
