"""Response distributions, as functions of the linear predictors.

The leading axes of an array index logits or categories. The trailing axes index observations; they are written
``n_rows``, but `compute_probabilities`, `encode_response` and `compute_derivatives` accept any number of them.
"""

from skpas._core.families.base import Family
from skpas._core.families.cumulative import CumulativeFamily
from skpas._core.families.multinomial import MultinomialLogitFamily

__all__ = ["CumulativeFamily", "Family", "MultinomialLogitFamily"]
