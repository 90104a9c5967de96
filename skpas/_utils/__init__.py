"""Utilities that have no statistical content."""
