"""Python code inside a formula, such as ``center(age)``, whose scope is the columns and a fixed set of functions."""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from skpas._data.encoding import parse_number
from skpas._design import formulaic_compat
from skpas._design.formulaic_compat import FORMULA_FUNCTIONS, STATEFUL_TRANSFORMS
from skpas._diagnostics import Diagnostic
from skpas.exceptions import FormulaError, PredictionWarning, SkpasError, warn

MAX_OPERATIONS = 100
MAX_BASIS_SIZE = 50

_FUNCTIONS = {
    **FORMULA_FUNCTIONS,
    **{f.__name__: f for f in (abs, bool, float, int, list, max, min, pow, range, round, str, sum)},
    "exp10": lambda x: 10.0**x,
    "offset": lambda x: x,
    # NumPy adds booleans as a logical or; a formula counts them.
    "__count": lambda x: x * 1 if getattr(getattr(x, "dtype", None), "kind", "") == "b" else x,
}
_NON_COLUMN_NAMES = {"np", "contr", "bool", "float", "int", "str", "Treatment", "Poly", "Sum", "Helmert", "Diff"}
_ELEMENTWISE_FUNCTIONS = STATEFUL_TRANSFORMS | {"I", "offset", "abs", "log", "log2", "log10", "exp", "exp2", "exp10"}
_STRING_OR_QUOTED_NAME = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")


def parse_expression(text: str) -> tuple[ast.expr, dict[str, str]]:
    """Return the syntax tree of code, and the column name behind each placeholder for a name in backticks."""
    quoted_names: dict[str, str] = {}

    def substitute_quoted_name(match: re.Match[str]) -> str:
        if match[1] is not None:
            return match[1]
        placeholder = f"__quoted{len(quoted_names)}"
        quoted_names[placeholder] = match[2]
        return placeholder

    tree: ast.expr | None
    try:
        tree = ast.parse(_STRING_OR_QUOTED_NAME.sub(substitute_quoted_name, text).strip(), mode="eval").body
    except SyntaxError as error:
        raise _make_term_error(text, f"{error.msg}. Put a name with spaces or symbols in `backticks`.") from error
    except (RecursionError, MemoryError):  # Python's parser raises these for deep nesting.
        tree = None
    operation_types = ast.BinOp, ast.UnaryOp, ast.Call, ast.Attribute, ast.Subscript, ast.IfExp, ast.List, ast.Tuple
    if tree is None or sum(isinstance(node, operation_types) for node in ast.walk(tree)) > MAX_OPERATIONS:
        message = f"The term {text[:40]}... has more than {MAX_OPERATIONS} operations, which is the limit."
        raise FormulaError(message, "size_limit", "Compute that column first.", parameter="formula")
    return tree, quoted_names


def _make_term_error(text: str, cause: str) -> FormulaError:
    return FormulaError(f"Cannot evaluate the term {text}: {cause}", "invalid_term", term=text)


class Expression:
    """Compiled code. For ``C(x, ...)`` it computes x, and keeps the other arguments in `coding`.

    Attributes
    ----------
    column : str or None
        The column's name, if the code is a single column.
    names : dict
        The column name for each alias in the compiled code.
    is_elementwise : bool
        Whether the syntax guarantees that a row's value is independent of other rows.
    compared_with_text : set of str
        The columns that are compared with a quoted number.
    verbatim_columns : set of str
        The columns written as ``I(age)``, which states that every value is real.
    """

    def __init__(self, text: str) -> None:
        self.text, self.names, self.n_stateful_transforms = text, dict[str, str](), 0
        self.is_elementwise, self.has_logical_operator = True, False
        self.compared_with_text: set[str] = set()
        self.verbatim_columns: set[str] = set()
        tree, self._quoted_names = parse_expression(text)
        self.coding: Any = None
        if isinstance(tree, ast.Call) and _get_callee_name(tree) == "C" and tree.args:
            self.coding = _compile_node(ast.Call(ast.Name("__coding", ast.Load()), tree.args[1:], tree.keywords))
            tree = tree.args[0]
        tree = self._rewrite_node(tree)
        self.column = self.names[tree.id] if isinstance(tree, ast.Name) else None
        self.code = _compile_node(tree)

    def _register_column(self, name: str) -> ast.Name:
        alias = next((alias for alias, column in self.names.items() if column == name), f"__column{len(self.names)}")
        self.names[alias] = name
        return ast.Name(alias, ast.Load())

    def _rewrite_node(self, node: Any) -> Any:
        """Alias columns, so that one named C or I shadows no function, and index stateful transforms."""
        if isinstance(node, ast.Name):
            return self._register_column(self._quoted_names.get(node.id, node.id))
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in ("np", "contr"):
            self.is_elementwise &= isinstance(getattr(np, node.attr, None), np.ufunc)
            return node
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant):
            raise _make_term_error(self.text, f"^ is not a power. Write {self.text.replace(' ^ ', '**')}.")
        self.is_elementwise &= not isinstance(node, ast.Attribute | ast.Subscript | ast.MatMult)
        self.has_logical_operator |= isinstance(node, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert)
        callee = _get_callee_name(node) if isinstance(node, ast.Call) else None
        if callee == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._register_column(str(node.args[0].value))
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [self._rewrite_node(v) if isinstance(v, ast.AST) else v for v in value])
            elif isinstance(value, ast.AST) and not (callee and field == "func"):
                setattr(node, field, self._rewrite_node(value))
        if callee:
            self._register_call(node, callee)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            node.left = ast.Call(ast.Name("__count", ast.Load()), [node.left], [])
        elif isinstance(node, ast.Compare | ast.Call):
            self._register_comparison(node)
        return node

    def _register_comparison(self, node: ast.Compare | ast.Call) -> None:
        """Record the column in ``site == "2"`` or ``site.isin(["2"])``."""
        operands = [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node.func, *node.args]
        constants = [
            child.value for operand in operands for child in ast.walk(operand) if isinstance(child, ast.Constant)
        ]
        if any(isinstance(text, str) and parse_number(text) is not None for text in constants):
            receivers = [operand.value if isinstance(operand, ast.Attribute) else operand for operand in operands]
            self.compared_with_text |= {self.names.get(x.id, "") for x in receivers if isinstance(x, ast.Name)}

    def _register_call(self, node: ast.Call, callee: str) -> None:
        if callee not in _FUNCTIONS:
            hint = "Compute that column first; or, if this is a column's name, put it in `backticks`."
            raise _make_term_error(self.text, f"{callee}() is not available in a formula. {hint}")
        if callee == "I" and len(node.args) == 1 and isinstance(node.args[0], ast.Name):
            self.verbatim_columns.add(self.names[node.args[0].id])
        self.is_elementwise &= callee in _ELEMENTWISE_FUNCTIONS
        if callee in STATEFUL_TRANSFORMS:
            node.args[:0] = [ast.Constant(callee), ast.Constant(self.n_stateful_transforms)]
            node.func = ast.Name("__transform", ast.Load())
            self.n_stateful_transforms += 1

    def get_columns(self, column_names: tuple[str, ...]) -> tuple[str, ...]:
        """Return the columns that the code reads."""
        return tuple(name for name in self.names.values() if name in column_names or name not in _NON_COLUMN_NAMES)

    def compute_values(self, columns: Mapping[str, Any], states: list[dict], weights: np.ndarray | None = None) -> Any:
        """Evaluate the code. With `weights`, transforms first fit their `states` to the weighted rows."""
        scope = {alias: columns[name] if name in columns else _FUNCTIONS[name] for alias, name in self.names.items()}
        return self._evaluate_code(self.code, scope | {"__transform": partial(self._apply_transform, states, weights)})

    def get_coding_arguments(self) -> tuple[Any, Any, bool]:
        """Return the contrasts, levels and ``spans_intercept`` of ``C()``; their defaults for any other code."""

        def collect_arguments(contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True) -> Any:
            return contrasts, levels, spans_intercept

        return self._evaluate_code(self.coding, {"__coding": collect_arguments}) if self.coding else collect_arguments()

    def _evaluate_code(self, code: Any, scope: dict[str, Any]) -> Any:
        try:
            with np.errstate(all="ignore"):
                return eval(code, {"__builtins__": {"__import__": __import__}, **_FUNCTIONS, **scope})
        except SkpasError:
            raise
        except Exception as error:
            hint = "Check its arguments, and that the columns in its arithmetic are numeric."
            raise _make_term_error(self.text, f"{str(error).rstrip('.')}. {hint}") from error

    def _check_basis_size(self, arguments: list[Any]) -> None:
        """Raise if the degrees of freedom, the degree or the number of knots in `arguments` exceeds the limit."""
        size = max(len(value) if np.ndim(value) else parse_number(value) or 0 for value in arguments)
        if size > MAX_BASIS_SIZE:
            message = f"The term {self.text} needs {size:,.0f} basis functions, and the limit is {MAX_BASIS_SIZE}."
            raise FormulaError(message, "size_limit", "Use fewer: 3 to 5 suit most curves.", term=self.text)

    def _apply_transform(
        self, states: list[dict], weights: Any, name: str, index: int, data: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Call the stateful transform `name` with ``states[index]``. The code passes `name` and all later arguments."""
        data, state = np.asarray(data, dtype=float), states[index]
        if name not in ("center", "scale", "standardize"):
            self._check_basis_size([*args[: 3 if name == "bs" else 2], *map(kwargs.get, ("df", "degree", "knots"))])
        if name == "bs" and len(args) < 7:
            kwargs.setdefault("extrapolation", "extend")
        if weights is not None and (weights != 1).any():
            formulaic_compat.fit_weighted_transform(name, state, args, kwargs, data, weights)
        elif weights is None and name == "bs" and kwargs.get("extrapolation") == "extend":
            lower, upper = formulaic_compat.get_spline_bounds(state)
            if n_outside := np.count_nonzero((data < lower) | (data > upper)):
                message = (
                    f"{self.text} was fitted on the range {lower:g} to {upper:g}, and {n_outside} row(s) lie outside "
                    "it. Their predictions extrapolate the end polynomials, and may be inaccurate."
                )
                warn(Diagnostic(message, "extrapolation", term=self.text), PredictionWarning)
        return formulaic_compat.bind_transform(name, state, args, kwargs)(data)


def _get_callee_name(call: ast.Call) -> str | None:
    return call.func.id if isinstance(call.func, ast.Name) else None


def _compile_node(node: ast.expr) -> Any:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


compile_expression = lru_cache(maxsize=1024)(Expression)
