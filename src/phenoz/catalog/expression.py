"""Selections and arithmetic on columns."""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from phenoz.arrays import BoolArray
from phenoz.catalog import syntax
from phenoz.catalog.columns import Array, Columns, as_numbers, is_text, with_nan
from phenoz.errors import InputError

# An array, or a Python scalar: NumPy compares those with a float32 column at its own precision.
_Value = Any

FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "arcsinh": np.arcsinh,
    "exp": np.exp,
    "floor": np.floor,
    "hypot": np.hypot,
    "isfinite": np.isfinite,
    "isnan": np.isnan,
    "ln": np.log,
    "log10": np.log10,
    "max": np.maximum,
    "min": np.minimum,
    "sqrt": np.sqrt,
}
_COMPARISONS: dict[type, Callable[[_Value, _Value], _Value]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
}
_BITWISE: dict[type, np.ufunc] = {
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}


@dataclass(frozen=True)
class Expression:
    """A parsed expression, with the configuration `key` that names it in messages."""

    text: str
    key: str
    tree: ast.expr = field(repr=False, compare=False)

    @classmethod
    def parse(cls, text: str, *, key: str) -> "Expression":
        """Parse `text`, or raise `InputError` saying what is wrong with it."""
        with _naming(text, key):
            return cls(text, key, syntax.parse(text, functions=FUNCTIONS))

    @classmethod
    def column(cls, name: str, *, key: str) -> "Expression":
        """Return the expression that is one column, whatever its name."""
        return cls(name, key, ast.Name(name))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return syntax.column_names(self.tree)

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name)

    def evaluate(self, columns: Columns) -> Array:
        """Return one value for each row of `columns`. A bare column is returned as it is."""
        if isinstance(self.tree, ast.Name):
            return with_nan(columns[self.tree.id])
        with _naming(self.text, self.key), np.errstate(all="ignore"):
            result = np.asarray(_evaluate(self.tree, columns))
        return result if result.ndim else np.full(_length(columns), result)

    def holds(self, columns: Columns) -> BoolArray:
        """Return where the expression is true: neither zero nor absent."""
        with _naming(self.text, self.key), np.errstate(all="ignore"):
            return np.broadcast_to(_truth(_evaluate(self.tree, columns)), _length(columns))


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values()), [0]))


@contextmanager
def _naming(text: str, key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        shown = text if len(text) <= 200 else f"{text[:200]}..."
        raise InputError(f'{key}: cannot use "{shown}": {error}') from None


def _evaluate(node: ast.expr, columns: Columns) -> _Value:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return _element(columns, name, None)
        case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=int(place))):
            return _element(columns, name, place)
        case ast.BoolOp(op=op, values=terms):
            combine = np.logical_and if isinstance(op, ast.And) else np.logical_or
            return reduce(combine, (_truth(_evaluate(term, columns)) for term in terms))
        case ast.UnaryOp(op=op, operand=operand):
            return _unary(op, _evaluate(operand, columns))
        case ast.BinOp(left=left, op=op, right=right):
            apply = _bitwise if type(op) in _BITWISE else _arithmetic
            return apply(op, _evaluate(left, columns), _evaluate(right, columns))
        case ast.Compare(left=left, ops=ops, comparators=others):
            links = zip([left, *others], ops, others, strict=False)
            return reduce(np.logical_and, (_link(a, op, b, columns) for a, op, b in links))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            function = FUNCTIONS[name.lower()]
            if len(arguments) != function.nin:
                raise InputError(f"{name}() takes {function.nin} value(s), not {len(arguments)}.")
            return function(*(_floats(_evaluate(argument, columns)) for argument in arguments))
    raise InputError('a list may only follow "in". Join conditions by "and", and write 1.5 so.')


def _element(columns: Columns, name: str, place: int | None) -> Array:
    values = with_nan(columns[name])
    if place is None and values.ndim > 1:
        raise InputError(f'"{name}" is a vector column. Pick an element, as in {name}[0].')
    if not place and values.ndim == 1:
        return values
    width = values.shape[1] if values.ndim > 1 else 1
    if place is not None and place >= width:
        raise InputError(f'"{name}" holds {width} value(s) a row, counted from 0.')
    return values[:, place]


def _floats(value: _Value) -> Array:
    return as_numbers(np.asarray(value), what="each term")


def _kind(value: _Value) -> str:
    return np.asarray(value).dtype.kind


def _truth(value: _Value) -> BoolArray:
    return np.asarray(value) if _kind(value) == "b" else np.abs(_floats(value)) > 0


def _unary(op: ast.unaryop, value: _Value) -> _Value:
    if isinstance(op, ast.UAdd):
        return value
    if isinstance(op, ast.USub):
        return -value if isinstance(value, int | float) else -_floats(value)
    if isinstance(op, ast.Invert) and np.ndim(value) == 0 and _kind(value) in "iu":
        return ~value
    return ~_truth(value)


def _arithmetic(op: ast.operator, left: _Value, right: _Value) -> _Value:
    function = _ARITHMETIC[type(op)]
    if isinstance(op, ast.Mod | ast.FloorDiv) and _kind(left) in "iu" and _kind(right) == "i":
        # Identifiers are split this way, so every digit counts.
        exact = np.uint64 if _kind(left) == "u" else np.int64
        if np.all(right > 0):
            return function(np.asarray(left).astype(exact), np.asarray(right).astype(exact))
    return function(_floats(left), _floats(right))


def _bitwise(op: ast.operator, left: _Value, right: _Value) -> _Value:
    function = _BITWISE[type(op)]
    if isinstance(op, ast.BitAnd | ast.BitOr) and "b" in (_kind(left), _kind(right)):
        return function(_condition(left), _condition(right))
    (left_bits, left_absent), (right_bits, right_absent) = _bits(left), _bits(right)
    result, absent = function(left_bits, right_bits), left_absent | right_absent
    return np.where(absent, np.nan, result) if np.any(absent) else result


def _condition(value: _Value) -> BoolArray:
    if _kind(value) != "b":
        numbers = _floats(value)
        if numbers.ndim == 0 or not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
            raise InputError(
                "& or | joins a condition to a number. "
                "Make each side a comparison in parentheses, as in (a > 1) & (b != 0)."
            )
    return _truth(value)


def _bits(value: _Value) -> tuple[Array, Any]:
    """Return whole numbers as int64, and where they are absent."""
    if _kind(value) in "iub":
        return np.asarray(value).astype(np.int64), False
    numbers = _floats(value)
    absent = ~np.isfinite(numbers)
    numbers = np.where(absent, 0, numbers)
    if np.any(numbers != np.floor(numbers)):
        raise InputError("&, | and shifts need whole numbers, or comparisons in parentheses.")
    return numbers.astype(np.int64), absent


def _link(left: ast.expr, op: ast.cmpop, right: ast.expr, columns: Columns) -> _Value:
    """Evaluate one link of a chain of comparisons."""
    value = _evaluate(left, columns)
    if not isinstance(op, ast.In | ast.NotIn):
        return _compare(type(op), value, _evaluate(right, columns))
    if not isinstance(right, ast.Tuple | ast.List):
        raise InputError('"in" needs a list, as in quality in [3, 4].')
    matches = (_compare(ast.Eq, value, _evaluate(option, columns)) for option in right.elts)
    found = reduce(np.logical_or, matches, np.zeros(np.shape(value), dtype=bool))
    return found if isinstance(op, ast.In) else ~found


def _compare(op: type, left: _Value, right: _Value) -> _Value:
    if is_text(np.asarray(left)) != is_text(np.asarray(right)):
        if isinstance(left, str) or isinstance(right, str):
            raise InputError("it compares numbers with text in quotes.")
        left, right = _floats(left), _floats(right)
    return _COMPARISONS[op](left, right)
