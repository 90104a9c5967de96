"""The base class of the transformers."""

from typing import Any, Self

import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from skpas._data.frames import Frame, is_frame
from skpas._utils.validation import check_choice


class PassthroughTransformer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose output has its input's columns, even when new data reorder them or lack the outcome.

    scikit-learn's output wrapper assigns the fitted names by position, so it is disabled here and in subclasses.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **kwargs)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` returns: "default", "pandas" or "polars". None changes nothing."""
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}  # sklearn.clone copies this attribute.
        return self

    def _validate_input(self, X: Any) -> Any:
        """Return X; a pandas frame as a shallow copy, which may be changed without changing the caller's."""
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)
        if not is_frame(X):
            return validate_data(self, X, reset=False)
        return X.copy(deep=False) if isinstance(X, pd.DataFrame) else X

    def _convert_output(self, X: Any) -> Any:
        """Return X in the configured container. Columns are named by position only if X or the fit had no names."""
        container = getattr(self, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"]
        if container == "default":
            return X
        if not is_frame(X):
            X = pd.DataFrame(X, columns=self.get_feature_names_out())
        elif not hasattr(self, "feature_names_in_"):
            X = Frame(X).to_pandas().set_axis(self.get_feature_names_out(), axis=1)
        if container == "pandas":
            return Frame(X).to_pandas()
        return _convert_to_polars(X) if isinstance(X, pd.DataFrame) else X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _convert_to_polars(frame: pd.DataFrame) -> Any:
    """Convert a frame, with ``Enum`` for each ordered categorical so that the order of its levels is preserved."""
    import polars

    enum_types = {
        str(name): polars.Enum(list(map(str, dtype.categories)))
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    }
    columns = [polars.col(name).cast(polars.String).cast(enum_type) for name, enum_type in enum_types.items()]
    return polars.from_pandas(frame).with_columns(columns)
