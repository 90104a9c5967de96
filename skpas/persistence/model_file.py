"""Writing and reading of model files. docs/reference/model-format.md defines the format."""

import json
import os
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skpas import __version__
from skpas._utils.files import write_atomically
from skpas.estimators.base import PASModel
from skpas.estimators.pipeline import SEARCH_NOTE
from skpas.exceptions import DataError, SkpasError
from skpas.persistence.estimator_format import read_model, read_transformer, serialize_step
from skpas.persistence.fields import Field, make_invalid_file_error, make_unsavable_error

FORMAT_NAME = "skpas-model"
FORMAT_VERSION = 1
MAX_FILE_SIZE = 32 * 2**20
MAX_CONTAINERS = 200_000
MAX_TRANSFORMERS = 20


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a JSON file that every later release can load.

    The file holds the formula, scheme, levels, transform state, estimates and covariance, and no row or identifier.
    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    model : estimator
        A fitted skpas model; or a Pipeline of `PASRecoder` and `ZeroCellChecker` steps that ends in one; or a search,
        whose best estimator is saved.
    path : str or path-like

    Raises
    ------
    SkpasError
        If `load_model` would refuse the file, as it does for a formula with code outside its allowlist.

    Examples
    --------
    >>> import tempfile
    >>> from skpas import OrdinalPAS, datasets
    >>> swallows = datasets.load_steele_2017()
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save_model(OrdinalPAS("category ~ 1").fit(swallows), f"{directory}/model.json")
    ...     load_model(f"{directory}/model.json").predict_risk(swallows.head(1), at_least="C")
    array([0.175])
    """
    *transformers, (name, estimator) = _list_steps(model, None)
    if not isinstance(estimator, PASModel):
        hint = "Pass a skpas model, or a Pipeline or search that ends in one."
        raise make_unsavable_error(f"its final estimator is a {type(estimator).__name__}", hint)
    document = {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION,
        "skpas_version": __version__,
        "transformers": [serialize_step(*step) for step in transformers],
        "model": serialize_step(name, estimator),
    }
    content = (json.dumps(document, indent=1) + "\n").encode()
    try:
        loaded = _parse_model(content)
    except DataError as error:
        if error.code != "invalid_model_file":
            raise
        hint = "Simplify the model; or, if set_params was called after fit, fit it again."
        raise make_unsavable_error(f"in its file, {error.fields['cause']}", hint) from error
    saved, fitted = (loaded[-1] if isinstance(loaded, Pipeline) else loaded).result_, estimator._result
    if (saved.formula, saved.specification) != (fitted.formula, fitted.specification):
        raise make_unsavable_error("its parameters were changed after it was fitted", "Fit it again.")
    with write_atomically(path) as file:
        file.write(content)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save_model` wrote, without running any code from it.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        The fitted model or Pipeline, as it is after ``remove_data()``: it has every prediction method, and the Wald
        tables.

    Raises
    ------
    SkpasError
        If the file is damaged, has a newer format, or has a formula with code outside the allowlist.
    """
    try:
        with open(Path(path).expanduser(), "rb") as file:
            content = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror}.", "read_failed", "Check the path.") from error
    try:
        return _parse_model(content)
    except SkpasError as error:
        message = f"Cannot load {str(path)!r}. {error.diagnostic.message}"
        raise type(error)(error.diagnostic.with_changes(message=message)) from error


def _list_steps(fitted: Any, name: str | None) -> list[tuple[str | None, Any]]:
    """Return the name and the object of each step, with nested Pipelines flattened and searches resolved."""
    if isinstance(fitted, FrozenEstimator):
        return _list_steps(fitted.estimator, name)
    if isinstance(fitted, Pipeline):
        steps = [(step_name, step) for step_name, step in fitted.steps if step not in (None, "passthrough")]
        prefix = f"{name}-" if name else ""
        return [leaf for step_name, step in steps for leaf in _list_steps(step, prefix + step_name)]
    if hasattr(fitted, "fit"):
        check_is_fitted(fitted)
    if not hasattr(fitted, "best_estimator_"):
        return [(name, fitted)]
    *steps, (name, model) = _list_steps(fitted.best_estimator_, name)
    if isinstance(model, PASModel):
        model = copy(model)
        model.result_ = replace(model.result_, diagnostics=(*model.result_.diagnostics, SEARCH_NOTE))
    return [*steps, (name, model)]


def _parse_model(content: bytes) -> Any:
    if len(content) > MAX_FILE_SIZE or content.count(b"[") + content.count(b"{") > MAX_CONTAINERS:
        raise make_invalid_file_error(
            f"it exceeds {MAX_FILE_SIZE // 2**20} MiB or {MAX_CONTAINERS:,} lists and objects"
        )
    try:
        document = Field(json.loads(content))
    except (ValueError, RecursionError) as error:
        raise make_invalid_file_error(f"it is not valid JSON ({error})") from error
    document["format"].read_choice([FORMAT_NAME])
    if (version := document["format_version"].read_integer(1)) > FORMAT_VERSION:
        message = f"The model file has format {version}, and skpas {__version__} reads formats up to {FORMAT_VERSION}."
        raise DataError(message, "unsupported_format_version", "Upgrade skpas.", format_version=version)
    document.check_keys("format", "format_version", "skpas_version", "transformers", "model")
    document["skpas_version"].read_text()
    transformers = document["transformers"].read_items(MAX_TRANSFORMERS)
    try:
        with np.errstate(all="ignore"):
            steps = [*map(read_transformer, transformers), read_model(document["model"])]
    except SkpasError as error:
        if error.code in ("invalid_model_file", "disallowed_expression"):
            raise
        raise make_invalid_file_error(error.diagnostic.message.rstrip(".")) from error
    if not transformers and document["model"]["name"].value is None:
        return steps[0]
    names = [item["name"].read_text() for item in [*transformers, document["model"]]]
    document["transformers"].check_condition(len(set(names)) == len(names), "steps with distinct names")
    return Pipeline(list(zip(names, steps, strict=True)))
