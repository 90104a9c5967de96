"""Checks of a formula's tokens that precede its expansion: R functions, and the limits on its size."""

import re

from skpas._design.expressions import parse_expression
from skpas._design.formulaic_compat import Token
from skpas.exceptions import FormulaError

MAX_EXPANDED_TERMS = 2000
"""The limit on the products that a formula expands to, before duplicates are merged."""

MAX_NESTING_DEPTH = 20

_CALL = re.compile(r"([\w.]+)\((.*)\)", re.DOTALL)
_R_EQUIVALENTS = {
    "factor": "C({0})",
    "as.factor": "C({0})",
    "ordered": "C({0})",
    "as.ordered": "C({0})",
    "relevel": "C({0}, contr.treatment('reference level'))",
    "as.numeric": "I({0})",
    "sqrt": "np.sqrt({0})",
    "log1p": "np.log1p({0})",
    "ns": "cr({0}, df=3, constraints='center')",
    "rcs": "cr({0}, df=3, constraints='center')",
}


def check_code_tokens(tokens: list[Token]) -> None:
    """Raise for an R function, naming its equivalent, and for code that is too large to compile."""
    for token in tokens:
        if token.kind != "PYTHON":
            continue
        if (call := _CALL.fullmatch(token.text)) and (call[1] == "cbind" or call[1] in _R_EQUIVALENTS):
            arguments = [argument.strip() for argument in call[2].split(",")]
            message = f"{token.text} is R's syntax. Write {_format_equivalent(call[1], arguments)}."
            raise FormulaError(message, "invalid_term", term=token.text)
        parse_expression(token.text)


def _format_equivalent(function_name: str, arguments: list[str]) -> str:
    if function_name != "cbind":
        return _R_EQUIVALENTS[function_name].format(arguments[0])
    # R's binomial response is cbind(events, non_events); its multinomial response starts with the reference.
    names = arguments[::-1] if len(arguments) == 2 else arguments
    if not all(name.isidentifier() or name.startswith("`") for name in names):
        return "non_events + events on the left, after computing a column of counts for each"
    return f"{' + '.join(names)} on the left: the columns of counts, least severe first"


def check_expansion_size(tokens: list[Token], n_dot_columns: int) -> None:
    """Raise if an upper bound on the number of products exceeds the limit. Expansion takes exponential time."""
    stack: list[_TermCount] = [_TermCount()]
    for token in tokens:
        text = token.source_text
        if text == "(":
            stack.append(_TermCount())
        elif text == ")" and len(stack) > 1:
            n_terms = stack.pop().total
            stack[-1].add_operand(n_terms)
        elif token.kind == "OPERATOR" and text != ".":
            stack[-1].operator = text
        elif stack[-1].operator in ("^", "**"):
            stack[-1].raise_to_power(int(text[:3]) if text.isdecimal() else 1)
        else:
            stack[-1].add_operand(n_dot_columns if text == "." else 1)
        if len(stack) > MAX_NESTING_DEPTH:
            message = f"The formula nests parentheses more than {MAX_NESTING_DEPTH} deep, which is the limit."
            raise FormulaError(message, "size_limit", parameter="formula")
        if stack[-1].total > MAX_EXPANDED_TERMS:
            message = f"The formula expands to more than {MAX_EXPANDED_TERMS:,} terms, which is the limit."
            hint = "Use fewer predictors, or only low-order interactions, as in (a + b + c)^2."
            raise FormulaError(message, "too_many_columns", hint, parameter="formula")


class _TermCount:
    """A running count at one level of parentheses, by precedence: ``finished + product * (interaction : operand)``."""

    def __init__(self) -> None:
        self.finished, self.product, self.interaction, self.operand, self.operator = 0, 0, 1, 0, "+"

    @property
    def _summand(self) -> int:
        return (self.product + 1) * (self.interaction * self.operand + 1) - 1

    @property
    def total(self) -> int:
        return self.finished + self._summand

    def add_operand(self, n_terms: int) -> None:
        if self.operator == ":":
            self.interaction *= self.operand
        elif self.operator == "*":
            self.product, self.interaction = self._summand, 1
        else:
            self.finished, self.product, self.interaction = self.total, 0, 1
        self.operand = n_terms

    def raise_to_power(self, exponent: int) -> None:
        self.operand = max(self.operand, 2) ** exponent
