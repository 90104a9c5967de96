"""The interface between likelihoods, penalties and solvers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class ObjectiveEvaluation(NamedTuple):
    """An objective's value, gradient ``(n_parameters,)`` and negative Hessian, which is None unless requested."""

    value: float
    gradient: np.ndarray
    information: np.ndarray | None


INFEASIBLE = ObjectiveEvaluation(-math.inf, np.empty(0), None)
"""The evaluation outside an objective's domain. Callers test for it by identity."""

Objective = Callable[[np.ndarray, bool], ObjectiveEvaluation]
"""A function to maximize, called as ``objective(params, with_information)``."""
