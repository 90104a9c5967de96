"""Plots of skpas's tables, on matplotlib. Each takes ``ax=`` and returns the Axes. They need the ``report`` extra."""

from skpas.plots.effects import odds_ratios, probabilities
from skpas.plots.observed import cumulative_logits, frequencies
from skpas.plots.performance import calibration, decision_curve, power

__all__ = ["calibration", "cumulative_logits", "decision_curve", "frequencies", "odds_ratios", "power", "probabilities"]
