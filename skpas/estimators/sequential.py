"""Nested dichotomies."""

from skpas._model.definitions import SequentialDefinition
from skpas.estimators.base import PASModel


class SequentialPAS(SequentialDefinition, PASModel):
    """One binary model for each split in a tree of scores, fitted to the swallows that reach it.

    Parameters
    ----------
    {formula}
    stages : sequence of str
        Each splits one side of an earlier stage. The default asks: did material enter the airway? If so, did it pass
        the vocal folds? If so, was it silent? The categories are the leaves.
    {options}
    {integration}

    Attributes
    ----------
    coef_ : ndarray of shape (stages, columns)
        A row for each stage that has swallows on both sides. `sd_` has a value for each too.
    intercept_ : ndarray of shape (stages,)
    {attributes}

    Examples
    --------
    >>> import pandas as pd
    >>> counts = pd.DataFrame({{"pas": [1, 3, 7, 8], "n": [60, 28, 8, 4]}})
    >>> model = SequentialPAS("pas ~ 1").fit(counts, sample_weight=counts["n"])
    >>> model.categories_, model.intercept_.round(2)
    (['1', '2-5', '6-7', '8'], array([-0.41, -0.85, -0.69]))
    """
