"""Detection of the imputers among fitted transformers, and the number of cells that they fill."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from skpas._data.frames import Frame, is_frame


def find_imputers(steps: Sequence[Any]) -> list[Any]:
    """Return the imputers in fitted `steps`, at any depth of Pipelines, ColumnTransformers and FeatureUnions."""
    imputers = []
    for step in steps:
        imputers += [step] if _is_imputer(step) else find_imputers([child for child, _ in _list_children(step)])
    return imputers


def count_filled_cells(steps: Sequence[Any], X: Any) -> Counter[str]:
    """Return the number of cells that imputers fill in each of their input columns, when `steps` transform X."""
    counts: Counter[str] = Counter()
    for index, step in enumerate(steps):
        if _is_imputer(step):
            counts += _count_missing_cells(X, getattr(step, "missing_values", np.nan))
            counts -= _count_missing_cells(step.transform(X), np.nan)
        elif isinstance(step, Pipeline):
            counts += count_filled_cells([child for child, _ in _list_children(step)], X)
        else:
            for child, columns in _list_children(step):
                if find_imputers([child]):
                    counts += count_filled_cells([child], X if columns is None else _safe_indexing(X, columns, axis=1))
        if not find_imputers(steps[index + 1 :]):
            break
        X = step.transform(X)
    return counts


def _is_imputer(step: Any) -> bool:
    """Match by class name, because the imputers of scikit-learn and of other libraries share no public base class."""
    return any("Imputer" in cls.__name__ for cls in type(step).__mro__)


def _list_children(step: Any) -> list[tuple[Any, Any]]:
    """Return each transformer directly inside `step` with its column selector, which is None for all columns."""
    if isinstance(step, FrozenEstimator):
        return [(step.estimator, None)]
    if hasattr(step, "transformers_"):
        children = [(child, columns) for _, child, columns in step.transformers_ if np.size(columns)]
    else:
        children = [(child, None) for _, child in getattr(step, "steps", getattr(step, "transformer_list", ()))]
    return [(child, columns) for child, columns in children if not isinstance(child, str | None)]


def _count_missing_cells(X: Any, missing_value: Any) -> Counter[str]:
    frame = Frame(X).to_pandas() if is_frame(X) else pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X)
    is_missing = frame.isna() if pd.isna(missing_value) else frame.eq(missing_value)
    return Counter({str(name): int(count) for name, count in is_missing.sum().items()})
