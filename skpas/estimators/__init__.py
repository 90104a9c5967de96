"""The scikit-learn estimators. `pipeline` is not imported here, because ``sklearn.model_selection`` is slow to load."""

from skpas.estimators.binary import BinaryPAS
from skpas.estimators.multinomial import MultinomialPAS
from skpas.estimators.ordinal import OrdinalPAS
from skpas.estimators.sequential import SequentialPAS

__all__ = ["BinaryPAS", "MultinomialPAS", "OrdinalPAS", "SequentialPAS"]
