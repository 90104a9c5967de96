"""The expressions that a model file may hold. The check reads the syntax tree, and compiles and runs nothing.

Besides excluding arbitrary code, it bounds the cost of evaluation: no Python integer can grow without limit, no string
or list can be repeated, and a transform with several output columns cannot be nested.
"""

import ast
import math
import operator
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from skpas._design.expressions import parse_expression
from skpas._design.formulaic_compat import tokenize_formula
from skpas.exceptions import FormulaError

MAX_NODES = 2000
MAX_DEPTH = 50
MAX_DEGREE = 20
MAX_CONSTANT = 1e15  # Below 2**53, so that constant folding in floats is exact for integers.

_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_UNARY_NUMPY_FUNCTIONS = "abs ceil cos exp exp2 expm1 floor log log10 log1p log2 sign sin sqrt square tanh"
_FUNCTION_ARITIES = {
    **{f"np.{name}": 1 for name in _UNARY_NUMPY_FUNCTIONS.split()},
    **dict.fromkeys(["exp", "exp2", "exp10", "log", "log2", "log10"], 1),
    **{"np.minimum": 2, "np.maximum": 2, "np.power": 2, "np.clip": 3},
}
_CUBIC_SPLINE_PARAMETERS = ("df", "knots", "lower_bound", "upper_bound", "constraints")
_TRANSFORM_PARAMETERS = {
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound"),
    **dict.fromkeys(["cr", "cs", "cc"], _CUBIC_SPLINE_PARAMETERS),
}
_CONTRASTS = {"Treatment", "Sum", "Helmert", "Diff", "Poly"} | {
    f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly", "custom")
}

_Type = float | Literal["numeric", "any"]
"""The value of a constant; "numeric" for a NumPy or pandas value that is numeric; "any" if it may hold text."""


class TransformCall(NamedTuple):
    """A call of a stateful transform, with the literal value of each argument after the data."""

    name: str
    arguments: dict[str, Any]


def check_formula(formula: str) -> None:
    """Raise `FormulaError` unless each expression is allowed, whatever the types of its columns.

    The types are assumed numeric on the right of ``~``, where only the factors that `check_expression` has seen with
    their fitted types are evaluated.
    """
    tokens = tokenize_formula(formula)
    n_response_tokens = next((index for index, token in enumerate(tokens) if token.source_text == "~"), 0)
    for index, token in enumerate(tokens):
        if token.kind == "PYTHON":
            transforms = _ExpressionChecker(token.text, None, () if index < n_response_tokens else None).transforms
            if transforms and index < n_response_tokens:
                raise _make_error(token.text, "a transform of the response")


def check_expression(text: str, columns: Collection[str], numeric_columns: Collection[str]) -> list[TransformCall]:
    """Raise `FormulaError` unless `text` is allowed. Return its stateful transforms, in the order of their states."""
    return _ExpressionChecker(text, columns, numeric_columns).transforms


def _make_error(text: str, construct: str) -> FormulaError:
    message = f"The term {text[:80]!r} has {construct}, which a saved model cannot hold."
    hint = "Only columns, literals, arithmetic and the documented transforms are allowed: compute that column first."
    return FormulaError(message, "disallowed_expression", hint, term=text)


def _get_dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


class _ExpressionChecker:
    """Infers the type of each node, and rejects any other syntax. None for a set of columns means every name."""

    def __init__(self, text: str, columns: Collection[str] | None, numeric_columns: Collection[str] | None) -> None:
        self.text, self.columns, self.numeric_columns = text, columns, numeric_columns
        self.transforms: list[TransformCall] = []
        try:
            self.root, self.quoted_names = parse_expression(text)
        except (RecursionError, MemoryError) as error:  # The parser raises these when its own stack is full.
            raise _make_error(text, f"more than {MAX_DEPTH} levels of nesting") from error
        nodes: list[ast.AST] = [self.root]
        self._check_allowed(sum(1 for _ in ast.walk(self.root)) <= MAX_NODES, f"more than {MAX_NODES:,} syntax nodes")
        for _ in range(MAX_DEPTH):
            nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
        self._check_allowed(not nodes, f"more than {MAX_DEPTH} levels of nesting")
        match self.root:
            case ast.Call(ast.Name("C"), [data, *arguments], keywords):
                self._infer_type(data)
                for argument in [*arguments, *self._get_keyword_values(keywords)]:
                    self._check_coding_argument(argument)
            case ast.Call(ast.Name("offset"), [data], []):
                self._infer_type(data)
            case _:
                self._infer_type(self.root)

    def _check_allowed(self, is_allowed: bool, construct: str) -> None:
        if not is_allowed:
            raise _make_error(self.text, construct)

    def _infer_type(self, node: ast.expr) -> _Type:
        match node:
            case ast.Constant(int() | float() as value):
                return self._check_constant(value)
            case ast.Name(name):
                self._check_allowed(name in self.quoted_names or not name.startswith("__"), "a reserved name")
                return self._get_column_type(self.quoted_names.get(name, name))
            case ast.Attribute(ast.Name("np"), "pi" | "e" as name):
                return getattr(math, name)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                value_type = self._infer_type(operand)
                return -value_type if isinstance(value_type, float) and isinstance(sign, ast.USub) else value_type
            case ast.UnaryOp(ast.Invert(), operand):
                return self._infer_mask_type([operand])
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
                return self._infer_mask_type([left, right])
            case ast.BinOp(left, binary_operator, right) if type(binary_operator) in _ARITHMETIC:
                return self._infer_arithmetic_type(binary_operator, self._infer_type(left), self._infer_type(right))
            case ast.Compare(left, [comparison], [right]) if isinstance(comparison, _COMPARISONS):
                return self._infer_mask_type([operand for operand in (left, right) if not _is_string(operand)])
            case ast.Call():
                return self._infer_call_type(node)
        raise _make_error(self.text, f"the syntax {type(node).__name__}")

    def _get_column_type(self, name: str) -> _Type:
        self._check_allowed(
            self.columns is None or name in self.columns, f"the name {name[:40]!r}, not a fitted column"
        )
        return "numeric" if self.numeric_columns is None or name in self.numeric_columns else "any"

    def _check_constant(self, value: Any) -> float:
        self._check_allowed(
            not isinstance(value, complex) and abs(value) <= MAX_CONSTANT, f"a constant above {MAX_CONSTANT:g}"
        )
        return float(value)

    def _infer_mask_type(self, operands: list[ast.expr]) -> _Type:
        types = list(map(self._infer_type, operands))
        self._check_allowed(
            any(isinstance(item, str) for item in types), "a comparison or logical operator without a column"
        )
        return "numeric"

    def _infer_arithmetic_type(self, binary_operator: ast.operator, left: _Type, right: _Type) -> _Type:
        if isinstance(left, float) and isinstance(right, float):
            try:
                return self._check_constant(_ARITHMETIC[type(binary_operator)](left, right))
            except ArithmeticError as error:
                raise _make_error(self.text, "a constant that is not finite") from error
        if "any" not in (left, right):
            return "numeric"
        self._check_allowed(
            isinstance(binary_operator, ast.Add | ast.Sub | ast.Div), "arithmetic on a column of unknown type"
        )
        return "any"

    def _infer_call_type(self, call: ast.Call) -> _Type:
        name = _get_dotted_name(call.func)
        if name in _TRANSFORM_PARAMETERS and call.args:
            return self._infer_transform_type(name, call)
        self._check_allowed(not call.keywords, f"a call of {name[:40] or 'a method'} with keywords")
        match name, call.func, call.args:
            case "I", _, [argument]:
                return self._infer_type(argument)
            case "abs", _, [argument]:
                return abs(value_type) if isinstance(value_type := self._infer_type(argument), float) else value_type
            case "Q", _, [ast.Constant(str() as column)]:
                return self._get_column_type(column)
            case "np.where", _, [_, _, _] as arguments:
                types = ["any" if _is_string(argument) else self._infer_type(argument) for argument in arguments]
                return "any" if "any" in types[1:] else "numeric"
            case _, _, arguments if len(arguments) == _FUNCTION_ARITIES.get(name):
                types = list(map(self._infer_type, arguments))
                self._check_allowed("any" not in types, f"{name}() of a column of unknown type")
                return "numeric"
            case _, ast.Attribute(receiver, "isin" | "between"), arguments if not name.startswith(("np.", "contr.")):
                for argument in arguments:
                    self._read_literal(argument)
                return self._infer_mask_type([receiver])
            case _, ast.Attribute(receiver, "astype"), [ast.Name("int" | "float" | "bool")]:
                return self._infer_mask_type([receiver])
        raise _make_error(self.text, f"a call of {name[:40] or 'a method'}")

    def _infer_transform_type(self, name: str, call: ast.Call) -> _Type:
        parameters, is_spline = _TRANSFORM_PARAMETERS[name], name in ("bs", "cr", "cs", "cc")
        self._check_allowed(
            call is self.root or not (is_spline or name == "poly"), f"{name}() inside another expression"
        )
        self._infer_mask_type(call.args[:1])
        nodes = dict(zip(parameters, call.args[1:], strict=False)) | {str(k.arg): k.value for k in call.keywords}
        is_known = nodes.keys() <= {*parameters, *["extrapolation"] * is_spline}
        self._check_allowed(
            is_known and len(nodes) == len(call.args) - 1 + len(call.keywords), f"an unknown argument of {name}()"
        )
        arguments = {parameter: self._read_literal(node) for parameter, node in nodes.items()}
        degree = arguments.get("degree", 1)
        self._check_allowed(type(degree) is int and 0 <= degree <= MAX_DEGREE, f"a degree outside 0 to {MAX_DEGREE}")
        self.transforms.append(TransformCall(name, arguments))
        return "numeric"

    def _get_keyword_values(self, keywords: list[ast.keyword]) -> list[ast.expr]:
        self._check_allowed(all(keyword.arg and keyword.arg[0] != "_" for keyword in keywords), "a reserved keyword")
        return [keyword.value for keyword in keywords]

    def _check_coding_argument(self, node: ast.expr) -> None:
        if isinstance(node, ast.Call) and _get_dotted_name(node.func) in _CONTRASTS:
            for argument in [*node.args, *self._get_keyword_values(node.keywords)]:
                self._read_literal(argument)
        elif _get_dotted_name(node) not in _CONTRASTS:
            self._read_literal(node)

    def _read_literal(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(str() | None as value):
                return value
            case ast.Constant(int() | float() as value) | ast.UnaryOp(
                ast.USub(), ast.Constant(int() | float() as value)
            ):
                self._check_constant(value)
                return value if isinstance(node, ast.Constant) else -value
            case ast.List(items) | ast.Tuple(items):
                return list(map(self._read_literal, items))
            case ast.Dict(keys, values):
                return list(zip(map(self._read_literal, keys), map(self._read_literal, values), strict=True))
        raise _make_error(self.text, "an argument that is not a literal")


def _is_string(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
