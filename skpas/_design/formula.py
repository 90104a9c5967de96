"""Parsing of a formula into its response, fixed-effect terms and random-effect terms."""

from functools import lru_cache
from typing import NamedTuple

from skpas._data.frames import quote_name
from skpas._design.expressions import Expression, compile_expression
from skpas._design.formula_checks import check_code_tokens, check_expansion_size
from skpas._design.formulaic_compat import Token, parse_terms, tokenize_formula
from skpas._design.random_terms import RandomEffectTerm, split_right_hand_side
from skpas.exceptions import FormulaError


class FactorExpression(NamedTuple):
    """One factor of a term: a column's name, or Python code."""

    text: str
    is_code: bool = False

    def compile_code(self) -> Expression:
        return compile_expression(self.text)

    def get_columns(self, column_names: tuple[str, ...]) -> tuple[str, ...]:
        """Return the columns that the factor reads from a frame with `column_names`."""
        return self.compile_code().get_columns(column_names) if self.is_code else (self.text,)


Term = tuple[FactorExpression, ...]
"""A product of factors. The intercept is the empty product."""


class ParsedFormula(NamedTuple):
    """The components of a formula. `predictors` is None for ``formula=None``, which uses every column.

    `named_factors` are the factors on the right, including those of random slopes and `offsets`.
    """

    response: tuple[FactorExpression, ...]
    predictors: str | None
    random_terms: tuple[RandomEffectTerm, ...]
    named_factors: tuple[FactorExpression, ...]
    has_dot: bool
    offsets: tuple[FactorExpression, ...] = ()

    @property
    def extended_terms(self) -> list[str]:
        """The text of the offsets, and of the random terms unless they are a single intercept."""
        is_single_intercept = len(self.random_terms) == 1 and self.random_terms[0].is_intercept
        random_texts = [] if is_single_intercept else [term.text for term in self.random_terms]
        return random_texts + [offset.text for offset in self.offsets]

    @property
    def grouping_columns(self) -> tuple[str, ...]:
        """The columns that the random-effect terms group by."""
        return tuple(dict.fromkeys(name for term in self.random_terms for name in term.grouping_columns))


def parse_formula(formula: object) -> ParsedFormula:
    """Parse and validate a formula. Syntax that formulaic would silently reinterpret raises `FormulaError`."""
    if formula is None:
        return ParsedFormula((), None, (), (), True)
    if not isinstance(formula, str):
        raise _make_formula_error(f'formula must be a string such as "pas ~ group", not {type(formula).__name__}.')
    return _parse_formula_string(formula)


@lru_cache(maxsize=512)
def _parse_formula_string(formula: str) -> ParsedFormula:
    tokens = tokenize_formula(formula)
    check_code_tokens(tokens)
    tildes = [index for index, token in enumerate(tokens) if token.source_text == "~"]
    if len(tildes) > 1 or not tokens or tokens[-1].source_text == "~":
        raise _make_formula_error(f'Cannot parse the formula {formula!r}. Write it as "pas ~ group", with one ~.')
    left, right = (tokens[: tildes[0]], tokens[tildes[0] + 1 :]) if tildes else ([], tokens)
    is_sum = len(left) % 2 and all(map(_is_factor, left[::2])) and all(t.source_text == "+" for t in left[1::2])
    if left and not is_sum:
        raise _make_formula_error(
            f'The left of {formula!r} must be one response, or count columns as in "A + B + C ~ group". '
            "Put a name with spaces in `backticks`."
        )
    right, random_terms, effect_tokens, offset_tokens = split_right_hand_side(right)
    _validate_power_operators(right)
    _validate_power_operators(effect_tokens)
    predictors = " ".join(token.source_text for token in right) or "1"
    has_dot = any(token.source_text == "." for token in right)
    named_factors, offsets = _extract_factors(right + effect_tokens + offset_tokens), _extract_factors(offset_tokens)
    return ParsedFormula(_extract_factors(left), predictors, random_terms, named_factors, has_dot, offsets)


def _make_formula_error(message: str) -> FormulaError:
    return FormulaError(message, "invalid_formula", parameter="formula")


def _is_factor(token: Token) -> bool:
    return token.kind in ("NAME", "PYTHON")


def _extract_factors(tokens: list[Token]) -> tuple[FactorExpression, ...]:
    return tuple(FactorExpression(token.text, token.kind == "PYTHON") for token in tokens if _is_factor(token))


def _validate_power_operators(tokens: list[Token]) -> None:
    """Raise for ``x^2``, ``x**2``, ``x*x`` and ``x:x``, all of which formulaic reduces to ``x``."""
    for index, operator in enumerate(tokens[1:-1], start=1):
        base, operand = tokens[index - 1], tokens[index + 1]
        if base.source_text == ")" and index >= 3 and tokens[index - 3].source_text == "(":
            base = tokens[index - 2]
        is_square = operator.text in "*:" and operand == base
        if (is_square or operator.source_text in ("^", "**")) and _is_factor(base):
            name = quote_name(base.text) if base.kind == "NAME" else base.source_text
            raise _make_formula_error(
                f"In a formula, {name}{operator.text}{operand.text} is equivalent to {name}. "
                f"For the power, write I({name}**{2 if is_square else operand.text})."
            )


@lru_cache(maxsize=512)
def expand_terms(predictors: str | None, dot_columns: tuple[str, ...], intercept: bool) -> tuple[Term, ...]:
    """Return the terms in order of degree. ``.`` expands to `dot_columns`, and `intercept` forces an intercept."""
    if predictors is None:
        return ((), *((FactorExpression(name),) for name in dot_columns))
    check_expansion_size(tokenize_formula(predictors), len(dot_columns))
    terms = [tuple(FactorExpression(*factor) for factor in term) for term in parse_terms(predictors, dot_columns)]
    if intercept and () not in terms:
        terms.insert(0, ())
    if not terms:
        raise _make_formula_error(f"The formula {predictors!r} has no terms. Use 1 for a model without predictors.")
    return tuple(terms)


def expand_random_effects(term: RandomEffectTerm) -> tuple[Term, ...]:
    """Return the terms on the left of the bar. As in lme4, they have an intercept unless it is removed."""
    return expand_terms(term.effects, (), False)
