"""Data and patterns that the command line's tests share."""

import re

from skpas.datasets import make_swallows

SWALLOWS = make_swallows(16).astype({"group": str, "time": str, "consistency": str})

_KEYWORDS = (
    "alpha|at_least|by|cluster|columns|decimal|encoding|factors|firth|identifiers|levels|logits|max_iter|method|"
    "missing|nonproportional|numeric|participant|reference|sample_weight|schemes?|scores|separator|sheet|small_sample|"
    "wide"
)
PYTHON_ADVICE = re.compile(
    rf"(?<![\w-])(?:{_KEYWORDS})=|(?<![\w.])\w\w+\(\)|\bskpas\.\w|\b(?:Binary|Ordinal|Multinomial|Sequential)PAS\b|\bPASRecoder\b|"
    r"\b(?:DataFrame|Pipeline|read_table|reshape_scores|predict_proba|to NaN|in Python|pandas categorical)\b"
)
"""Keyword arguments, calls, classes and other terms that a user of the command line cannot act on."""
