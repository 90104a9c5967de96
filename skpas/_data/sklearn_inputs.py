"""scikit-learn's X and y: frames are read by name, and arrays are validated by scikit-learn."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_X_y, validate_data

from skpas._data.frames import ArrayFrame, Frame, is_frame


def read_training_input(estimator: Any, X: Any, y: Any, named: bool) -> tuple[Frame, Any]:
    """Return X as a frame, and y. If `named`, an array raises. The estimator is not changed."""
    if named or is_frame(X):
        return Frame(X), y
    X, y = (check_array(X, estimator=estimator), y) if y is None else check_X_y(X, y, estimator=estimator)
    return ArrayFrame(X, _make_default_names(X.shape[1])), y


def get_feature_attributes(frame: Frame) -> dict[str, Any]:
    """Return ``n_features_in_`` and, for a DataFrame, ``feature_names_in_``."""
    names = {} if isinstance(frame, ArrayFrame) else {"feature_names_in_": np.array(frame.names, dtype=object)}
    return {"n_features_in_": len(frame.names), **names}


def replace_fitted_attributes(estimator: Any, attributes: dict[str, Any]) -> None:
    """Replace all fitted attributes at once, so that a failed fit leaves the estimator unchanged."""
    state = vars(estimator)
    for name in [name for name in state if name.endswith("_") and not name.startswith("_")]:
        del state[name]
    state.update(attributes)


def read_prediction_input(estimator: Any, X: Any, named: bool) -> Frame:
    """Return new data as a frame with the fitted names."""
    names = getattr(estimator, "feature_names_in_", None)
    if named or is_frame(X) and names is not None:
        return Frame(X)
    X = validate_data(estimator, X, reset=False)
    return ArrayFrame(X, _make_default_names(X.shape[1]) if names is None else tuple(names))


def _make_default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(n_columns))
