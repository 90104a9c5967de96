"""The only module that imports formulaic. Its tokens, terms, metadata and transform state are not stable interfaces."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, model_matrix
from formulaic.errors import FormulaicError
from formulaic.formula import SimpleFormula
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from skpas.exceptions import FormulaError

FORMULA_FUNCTIONS = {name: value for name, value in TRANSFORMS.items() if name not in ("C", "Q", "hashed")}
STATEFUL_TRANSFORMS = {"bs", "cc", "cr", "cs", "center", "poly", "scale", "standardize"}
_MAX_EXPANDED_ROWS = 4_000_000


class Token(NamedTuple):
    """A token of a formula. `kind` is formulaic's name for its type, and `source_text` parses to the same token."""

    kind: str
    text: str
    source_text: str


@contextmanager
def _translate_parse_errors(formula: str) -> Iterator[None]:
    try:
        yield
    except (FormulaicError, SyntaxError) as error:
        message = f"Cannot parse the formula {formula!r}: {str(error).splitlines()[0].rstrip('.')}."
        hint = "Join terms with +, * or :, and put a name with spaces or symbols in `backticks`."
        raise FormulaError(message, "invalid_formula", hint, parameter="formula") from error


def tokenize_formula(formula: str) -> list[Token]:
    """Return the tokens of `formula`. Adjacent operators, which formulaic joins into one token, are separated."""
    tokens = []
    with _translate_parse_errors(formula):
        for token in tokenize(formula):
            kind, text = token.kind.name if token.kind else "", token.token
            if kind == "OPERATOR":
                tokens += [Token(kind, operator, operator) for operator in re.findall(r"\*\*|in|\S", text)]
                if "in" in text:
                    tokens[-1] = Token(kind, text, f"%{text}%")
            elif kind == "NAME":
                tokens.append(Token(kind, text, f"`{text}`"))
            else:
                tokens.append(Token(kind, text, f"{{{text}}}" if formula[token.source_start or 0] == "{" else text))
    return tokens


def parse_terms(predictors: str, dot_columns: tuple[str, ...]) -> list[list[tuple[str, bool]]]:
    """Return the ``(text, is_code)`` of each factor of each term, in order of degree. The intercept has no factors."""
    with _translate_parse_errors(predictors.replace("`", "")):
        terms = Formula(predictors, _context={"__formulaic_variables_available__": list(dot_columns)})
    return [
        [
            (
                f"I({factor.expr})" if factor.eval_method.name == "LITERAL" else factor.expr,
                factor.eval_method.name != "LOOKUP",
            )
            for factor in term.factors
            if (factor.eval_method.name, factor.expr) != ("LITERAL", "1")
        ]
        for term in terms
    ]


@lru_cache(maxsize=256)
def find_full_rank_products(
    terms: tuple[tuple[int, ...], ...], spans_intercept: tuple[bool, ...]
) -> list[tuple[int, list[tuple[int, bool]]]]:
    """Return the products of factors in a full-rank design, as ``(term_index, [(factor_index, is_reduced), ...])``.

    A reduced factor omits one level. formulaic determines which ones must, from a two-row placeholder frame.
    """
    if terms[0] == () and all(len(term) == 1 for term in terms[1:]):
        return [(term_index, [(i, spans_intercept[i]) for i in term]) for term_index, term in enumerate(terms)]
    columns = {f"f{i}": pd.Categorical([0, 1]) if spans else [0.0, 1.0] for i, spans in enumerate(spans_intercept)}
    intercept = [Factor("1", eval_method="literal")]
    formula_terms = [Term([Factor(f"f{i}", eval_method="lookup") for i in term] or intercept) for term in terms]
    formula = SimpleFormula(formula_terms, _ordering="none")
    structure: Any = model_matrix(formula, pd.DataFrame(columns), output="numpy", context={}).model_spec.structure
    return [
        (term_index, [(int(factor.factor.expr[1:]), factor.reduced) for factor in scoped_term.factors])
        for term_index, term_structure in enumerate(structure)
        for scoped_term in term_structure.scoped_terms
    ]


def build_contrast_coding(
    contrasts: Any, levels: list[Any], is_reduced: bool, require_reference: bool
) -> tuple[np.ndarray, list[Any], str, bool]:
    """Apply the `contrasts` argument of ``C()``, which is None for the default, to `levels`.

    Unless `require_reference`, the first level replaces a reference level that is not in `levels`.

    Returns
    -------
    coding : ndarray of shape (n_columns, n_levels)
    fields : list
        The name of each column within the factor.
    template : str
        The format of a column name, with the placeholders ``{name}`` and ``{field}``.
    is_treatment : bool
    """
    contrasts = TreatmentContrasts() if contrasts is None else contrasts() if isinstance(contrasts, type) else contrasts
    if not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    if not require_reference and type(contrasts) is TreatmentContrasts and contrasts.base not in levels:
        contrasts = TreatmentContrasts()
    coding = np.array(contrasts.get_coding_matrix(levels, reduced_rank=is_reduced), dtype=float).T.copy()
    fields = list(contrasts.get_coding_column_names(levels, reduced_rank=is_reduced))
    template = contrasts.get_factor_format(levels, reduced_rank=is_reduced)
    return coding, fields, template, isinstance(contrasts, TreatmentContrasts)


def unwrap_factor_values(result: Any) -> tuple[Any, Any, bool]:
    """Return the values in a transform's result, its column names or None, and whether it spans the intercept."""
    if (metadata := getattr(result, "__formulaic_metadata__", None)) is None:
        return result, None, False
    return result.__wrapped__, metadata.column_names, bool(metadata.spans_intercept)


def bind_transform(name: str, state: dict, args: tuple, kwargs: dict) -> Callable[[np.ndarray], Any]:
    """Return a stateful transform as a function of its data. Its first call fills an empty `state`."""
    return lambda data: TRANSFORMS[name](data, *args, _state=state, **kwargs)


def get_spline_bounds(state: dict) -> tuple[float, float]:
    """Return the boundary knots in the fitted state of ``bs()``."""
    return state["lower_bound"], state["upper_bound"]


def fit_weighted_transform(
    name: str, state: dict, args: tuple, kwargs: dict, data: np.ndarray, weights: np.ndarray
) -> None:
    """Fill `state` as if each row were repeated `weights` times: from moments if they suffice, else by repetition."""
    total_weight = weights.sum()
    if name in ("center", "scale", "standardize") and not args and not kwargs and data.ndim == 1:
        mean, ddof = np.average(data, weights=weights), int(name == "scale" and total_weight > 1)
        standard_deviation = np.sqrt(weights @ (data - mean) ** 2 / (total_weight - ddof))
        state.update(center=mean, scale=None if name == "center" else standard_deviation)
        return
    if total_weight > max(_MAX_EXPANDED_ROWS, len(data)) or (weights % 1).any():
        weights = np.ceil(weights * (max(100_000, 4 * len(data)) / total_weight))
    bind_transform(name, state, args, kwargs)(data.repeat(weights.astype(np.intp), axis=0))
    if "norms2" in state:  # poly() scales its columns by the number of rows.
        state["norms2"] = {degree: norm * total_weight / weights.sum() for degree, norm in state["norms2"].items()}
