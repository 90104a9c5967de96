"""Construction of a frame and a model from command-line arguments."""

from argparse import Namespace
from typing import Any, NamedTuple

import pandas as pd

from skpas._data.frames import Frame, quote_name
from skpas._data.participants import detect_participants, find_identifier_columns
from skpas._design.formula import ParsedFormula, expand_terms, parse_formula
from skpas._diagnostics import Diagnostic
from skpas._model import definitions
from skpas._model.results import FitResult
from skpas._utils.text import format_count
from skpas.cli.input_data import get_columns, load_input_frame
from skpas.cli.options import make_option_error, parse_cluster, quote_names
from skpas.cli.predictor_coding import apply_predictor_coding
from skpas.exceptions import FormulaError
from skpas.scale import to_scheme

_EXAMPLE_FORMULA = "category ~ group * consistency"


class ModelRequest(NamedTuple):
    """The data, the model's family as in the class names, such as ``"Ordinal"``, and its parameters."""

    frame: pd.DataFrame
    family: str
    parameters: dict[str, Any]

    def fit_result(self) -> FitResult:
        """Fit the model without importing scikit-learn."""
        return getattr(definitions, f"{self.family}Definition")(**self.parameters)._fit_frame(Frame(self.frame))

    def fit_estimator(self) -> Any:
        """Fit the model as a scikit-learn estimator."""
        from skpas import estimators

        return getattr(estimators, f"{self.family}PAS")(**self.parameters).fit(self.frame)


def build_model_request(arguments: Namespace) -> ModelRequest:
    """Read the file, or without one load the example data, and resolve the model's parameters."""
    formula_text = _EXAMPLE_FORMULA if arguments.file is None else quote_names(arguments.formula)
    formula, cluster = parse_formula(formula_text), parse_cluster(arguments.cluster)
    if not formula.response:
        message = f'The formula {formula_text!r} has no response. Name the PAS column first, as in "pas ~ group".'
        raise FormulaError(message, "missing_response")
    if not formula.has_dot:
        expand_terms(formula.predictors, (), False)  # Report a syntax error before a term is appended.
    options = _parse_model_options(arguments)
    cluster_columns = cluster if isinstance(cluster, list) else []
    frame = load_input_frame(arguments, formula, cluster_columns)
    identifier_columns = [*formula.grouping_columns, *cluster_columns]
    identifier_columns += find_identifier_columns(Frame(frame), list(frame)) if formula.has_dot else []
    if (reference := apply_predictor_coding(arguments, frame, formula, identifier_columns)) is not None:
        options["reference"] = reference
    if cluster is None and not formula.random_terms and (columns := _detect_participant_columns(frame, formula)):
        if arguments.model == "multinomial":
            cluster = columns
        else:
            formula_text += f" + (1 | {':'.join(map(quote_name, columns))})"
    family = "Ordinal" if arguments.model == "adjacent" else arguments.model.title()
    return ModelRequest(frame, family, {"formula": formula_text, "cluster": cluster, **options})


def _parse_model_options(arguments: Namespace) -> dict[str, Any]:
    """Return the estimator's keyword arguments that can be validated before a large file is read."""
    options: dict[str, Any] = {}
    if arguments.model == "sequential" and (arguments.scheme is not None or arguments.file is None):
        raise make_option_error("--model", "sequential needs a file of raw PAS scores, and takes no --scheme.")
    if arguments.model in ("ordinal", "adjacent"):
        options["logits"] = "adjacent" if arguments.model == "adjacent" else "cumulative"
        options["nonproportional"] = arguments.nonproportional or None
    elif arguments.nonproportional:
        raise make_option_error("--nonproportional", f"does not apply to --model {arguments.model}. Remove it.")
    if arguments.scheme is not None:
        to_scheme(arguments.scheme)
        options["scheme"] = arguments.scheme
    elif arguments.file is None:
        options["scheme"] = "categorical"
    return options


def _detect_participant_columns(frame: pd.DataFrame, formula: ParsedFormula) -> list[str]:
    """Return the unused columns that identify participants with repeats, and append a note to `frame`.

    If a usable row has no identifier, return no columns, so that the model detects them and uses robust errors. A
    random intercept would drop such rows, or give one effect to swallows of different participants.
    """
    used_columns = get_columns((*formula.response, *formula.named_factors))
    if (participants := detect_participants(Frame(frame), used_columns)) is None:
        return []
    name, n_unidentified = participants.name, 0
    if participants.n_missing:
        rows = frame.loc[participants.codes == participants.codes.max(), frame.columns.isin(used_columns)]
        n_unidentified = len(rows.dropna())
    if n_unidentified:
        count = format_count(n_unidentified, "row" if len(formula.response) > 1 else "swallow")
        message = (
            f"Column {name!r} is empty for {count}, so the model has robust errors and no random intercept, and its "
            "odds ratios are population-averaged."
        )
        hint = f"For a random intercept, fill in those cells, or add + (1 | {quote_name(name)}) to omit their rows."
        note = Diagnostic(message, "incomplete_participants", hint, severity="warning", column=name)
    else:
        message = f"Column {name!r} identifies participants with several rows, so the model allows for them."
        note = Diagnostic(message, "detected_participants", "If the rows are independent, add --cluster none.")
    frame.attrs["notes"] = [*frame.attrs["notes"], note]
    return [] if n_unidentified else list(participants.columns)
