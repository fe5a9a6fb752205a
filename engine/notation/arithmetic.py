"""The value of arithmetic as it stands in code, such as `0.02 / math.sqrt(2 * 12)`.

The text is parsed into a tree and never run. Only numbers, the tables below and brackets count.
"""

import ast
import math
import operator
import re
from collections.abc import Callable

_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}
FUNCTIONS: dict[str, Callable[..., float]] = {
    "sqrt": math.sqrt,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "log": lambda x: math.log(x),  # with a base, log(2,5) could hide a decimal comma
    "exp": math.exp,
    "pow": math.pow,
    "min": min,
    "max": max,
    "float": float,
    "tensor": float,
}
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}

_MODULE = re.compile(r"(?<![\w.])(math|np|numpy|jnp|jax\.numpy|torch|tf\.math|tf)\.")
_BARE_ROOT = re.compile(r"(?:√ ?|sqrt ?)([\d.]+(?:[eE][-+]?\d+)?)")
_SIGNS = str.maketrans({"×": "*", "·": "*", "^": "**", "√": "sqrt"})
# Strings, and letters straight after a digit, can make Python's parser print a warning.
_FOREIGN = re.compile(r"[^\w .,+\-*/()]|(?<![\w.])\.?\d[\d_.]*(?:[eE][-+]?\d+)?[a-df-zA-DF-Z]")


class VariableError(ValueError):
    """The text names a variable, whose value only the user's program knows."""


def value_of(text: str) -> float:
    """nan for what is not arithmetic or has no value."""
    try:
        return float(text)
    except ValueError:
        code = _BARE_ROOT.sub(r"sqrt(\1)", _MODULE.sub("", text)).translate(_SIGNS)
    try:
        return math.nan if _FOREIGN.search(code) else _value(ast.parse(code, mode="eval").body)
    except VariableError:
        raise
    except (SyntaxError, TypeError, ValueError, ArithmeticError, RecursionError, MemoryError):
        return math.nan


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
            return float(number)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            return FUNCTIONS[name](*map(_value, arguments))
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.Name() | ast.Attribute():
            raise VariableError(ast.unparse(node))
    raise ValueError("not arithmetic")
