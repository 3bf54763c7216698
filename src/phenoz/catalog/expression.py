"""Selections and arithmetic on columns.

The text is parsed as Python, after SQL's and C's spellings are translated, and only a short list of
nodes is allowed. The tree is then walked with NumPy: nothing is ever passed to ``eval``.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from phenoz.arrays import BoolArray
from phenoz.catalog.columns import Array, Columns, as_numbers, is_text, with_nan
from phenoz.errors import InputError, did_you_mean

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_SPELLINGS = {
    **{"&&": " and ", "||": " or ", "!": " not ", "=": "==", "<>": "!="},
    **{word: word for word in ("and", "or", "not", "in", "==", "!=", "<=", ">=")},
    **{"true": "True", "false": "False", "\N{MINUS SIGN}": "-"},
}
_TOKEN = re.compile(r"""`[^`]+`|"[^"]*"|'[^']*'|\w+|&&|\|\||[=!<>]=|<>|.""", re.DOTALL)
_ALLOWED = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Subscript, ast.Name),
    *(ast.Constant, ast.Tuple, ast.List, ast.Load, ast.boolop, ast.unaryop),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.BitAnd, ast.BitOr, ast.LShift, ast.RShift),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_BACKTICKS = "Put a column name with spaces or symbols in backticks, as in `u-g` > 0."
_PARENTHESES = (
    "it is unclear what &, | or ~ applies to. "
    "Put each comparison in parentheses, as in (a > 1) & ((flags & 4) == 0)."
)

# An array, or a Python scalar: NumPy compares those with a float32 column at its own precision.
_Value = Any

_FUNCTIONS: dict[str, np.ufunc] = {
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
    """A parsed selection or formula. `Table.expression` also checks that its columns exist.

    Attributes
    ----------
    text
        What the user wrote.
    key
        The setting that messages name, such as ``"wide.select"``.
    tree
        Its syntax tree, in which every name but a function's is a column.

    Notes
    -----
    Logic may also be written ``a > 1 & b < 2`` and ``~(a > 1)``. Where ``&``, ``|`` or ``~`` could
    be read in two ways, the expression is refused and asks for parentheses. Every comparison with
    NaN is false, except ``!=``. An absent flag ``b`` passes none of ``b``, ``not b`` and ``b ==
    0``. An expression may have 10,000 characters, and 100 levels of nesting.
    """

    text: str
    key: str
    tree: ast.expr = field(repr=False, compare=False)

    @classmethod
    def parse(cls, text: str, *, key: str) -> "Expression":
        """Parse a selection or a formula.

        Parameters
        ----------
        text
            Such as ``"flags & 4 == 0 and mag_i < 24"``.
        key
            The setting that messages name, such as ``"wide.select"``.

        Returns
        -------
        Expression
            Ready to evaluate.

        Raises
        ------
        InputError
            If `text` is not valid, or could be read in two ways.
        """
        with _naming(text, key):
            return cls(text, key, _parse(text))

    @classmethod
    def column(cls, name: str, *, key: str) -> "Expression":
        """Return the expression that is one column, whatever its name.

        Parameters
        ----------
        name
            The column, which may hold spaces or symbols.
        key
            The setting that messages name, such as ``"wide.select"``.

        Returns
        -------
        Expression
            Ready to evaluate.
        """
        return cls(name, key, ast.Name(name))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return _column_names(self.tree)

    @property
    def is_column(self) -> bool:
        """Whether it is just one column's name."""
        return isinstance(self.tree, ast.Name)

    def evaluate(self, columns: Columns) -> Array:
        """Return its value in each row.

        Parameters
        ----------
        columns
            The columns that it reads, by name, each of shape (rows,) or (rows, values).

        Returns
        -------
        Array
            Shape (rows,), with NaN where absent. A bare column keeps its shape.
        """
        if isinstance(self.tree, ast.Name):
            return with_nan(columns[self.tree.id])
        with _naming(self.text, self.key), np.errstate(all="ignore"):
            result = np.asarray(_evaluate(self.tree, columns))
        return result if result.ndim else np.full(_length(columns), result)

    def holds(self, columns: Columns) -> BoolArray:
        """Return where the expression is true: neither zero nor absent.

        Parameters
        ----------
        columns
            The columns that it reads, by name, each of shape (rows,) or (rows, values).

        Returns
        -------
        BoolArray
            Shape (rows,).
        """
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
        raise InputError(f'cannot use "{shown}": {error}', key=key) from None


def _parse(text: str) -> ast.expr:
    """Return the tree of `text`, in which every name but a function's is a column."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than the limit of {MAX_LENGTH:,} characters.")
    source, quoted_names = _as_python(text)
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"it is not a valid expression. {_BACKTICKS}") from None
    _check_depth(tree)
    for node in ast.walk(tree):
        _check_node(node)
        if isinstance(node, ast.Name):
            node.id = quoted_names.get(node.id, node.id)
    return _Precedence(source).visit(tree)


def _column_names(tree: ast.AST) -> tuple[str, ...]:
    """Return the columns that a tree reads, each once, from left to right."""
    if isinstance(tree, ast.Name):
        return (tree.id,)
    children = tree.args if isinstance(tree, ast.Call) else ast.iter_child_nodes(tree)
    return tuple(dict.fromkeys(name for child in children for name in _column_names(child)))


def _as_python(text: str) -> tuple[str, dict[str, str]]:
    """Respell SQL and C operators, and put placeholders for the names in backticks."""
    quoted_names: dict[str, str] = {}

    def respell(match: re.Match[str]) -> str:
        token = match.group()
        if token == "#":
            raise InputError(f"it holds a #. {_BACKTICKS}")
        if len(token) > 2 and token[0] == "`":
            placeholder = f"__column_{len(quoted_names)}__"
            quoted_names[placeholder] = token[1:-1]
            return f" {placeholder} "
        return " " if token.isspace() else _SPELLINGS.get(token.lower(), token)

    return _TOKEN.sub(respell, text).strip(), quoted_names


def _check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"it is nested deeper than the limit of {MAX_DEPTH} levels.")


def _check_node(node: ast.AST) -> None:
    match node:
        case ast.BitXor():
            raise InputError("write a power as **, not ^.")
        case ast.Call(func=ast.Name(id=name)) if name.lower() not in _FUNCTIONS:
            hint = did_you_mean(name, _FUNCTIONS) or f" There are: {', '.join(_FUNCTIONS)}."
            raise InputError(f'there is no function "{name}".{hint}')
        case ast.Call(func=function) if not isinstance(function, ast.Name):
            raise InputError("call a function by its bare name, as in log10(flux).")
        case ast.Subscript(value=ast.Name(), slice=ast.Constant(value=int())):
            pass
        case ast.Subscript():
            raise InputError("pick an element of a vector column by its place from 0: flux[2].")
        case ast.Constant(value=value) if not isinstance(value, int | float | str):
            raise InputError(f"{value!r} is not a number. Test for an absent value with isnan().")
        case ast.Constant(value=int(value)) if value >= 2**64:
            raise InputError("it holds an integer of more than 64 bits.")
        case _ if not isinstance(node, _ALLOWED):
            raise InputError(
                f"only columns, numbers, operators and functions are allowed. {_BACKTICKS}"
            )


class _Precedence(ast.NodeTransformer):
    """Reads ``a > 1 & b < 2`` as its author meant it, where Python sees ``a > (1 & b) < 2``."""

    def __init__(self, source: str) -> None:
        self._source = source.encode()

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self._check_ends(node)
        alternatives = [[ast.Compare(node.left, [], [])]]
        for comparison, operand in zip(node.ops, node.comparators, strict=True):
            current = alternatives[-1][-1]
            current.ops.append(comparison)
            if not (isinstance(operand, ast.BinOp) and self._is_bare_bitwise(operand)):
                current.comparators.append(operand)
                continue
            if self._is_bare_bitwise(operand.left) or self._is_bare_bitwise(operand.right):
                raise InputError(_PARENTHESES)
            current.comparators.append(operand.left)
            if isinstance(operand.op, ast.BitOr):
                alternatives.append([])
            alternatives[-1].append(ast.Compare(operand.right, [], []))
        return _joined(
            ast.Or(),
            [_joined(ast.And(), [self._finish(term) for term in terms]) for terms in alternatives],
        )

    def _check_ends(self, node: ast.Compare) -> None:
        """Allow ``flags & 4 == 0``, but neither ``good & a > 1`` nor ``a == 0 & good``."""
        first = node.left
        if isinstance(first, ast.BinOp) and self._is_bare_bitwise(first):
            is_bit_test = isinstance(first.op, ast.BitAnd) and not _column_names(first.right)
            if not is_bit_test or self._is_bare_bitwise(first.left):
                raise InputError(_PARENTHESES)
        if self._is_bare_bitwise(node.comparators[-1]):
            raise InputError(_PARENTHESES)

    def _finish(self, comparison: ast.Compare) -> ast.expr:
        for operand in (comparison.left, *comparison.comparators):
            if isinstance(operand, ast.UnaryOp) and isinstance(operand.op, ast.Invert):
                raise InputError(_PARENTHESES)
        if not _column_names(comparison):
            raise InputError(f"{ast.unparse(comparison)} compares no column. {_BACKTICKS}")
        self.generic_visit(comparison)
        return comparison

    def _is_bare_bitwise(self, node: ast.expr) -> bool:
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)):
            return False
        before, after = self._source[: node.col_offset], self._source[node.end_col_offset :]
        return not (before.rstrip().endswith(b"(") and after.lstrip().startswith(b")"))


def _joined(operator: ast.boolop, terms: list[ast.expr]) -> ast.expr:
    return terms[0] if len(terms) == 1 else ast.BoolOp(operator, terms)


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
        case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=ast.BoolOp(op=op, values=terms)):
            # By De Morgan's law, so that an absent flag inside is still neither true nor false.
            dual = ast.Or() if isinstance(op, ast.And) else ast.And()
            return _evaluate(ast.BoolOp(dual, [ast.UnaryOp(ast.Not(), t) for t in terms]), columns)
        case ast.UnaryOp(op=ast.Not(), operand=ast.UnaryOp(op=ast.Not(), operand=operand)):
            return _truth(_evaluate(operand, columns))
        case ast.UnaryOp(op=op, operand=operand):
            return _unary(op, _evaluate(operand, columns))
        case ast.BinOp(left=left, op=op, right=right):
            apply = _bitwise if type(op) in _BITWISE else _arithmetic
            return apply(op, _evaluate(left, columns), _evaluate(right, columns))
        case ast.Compare(left=left, ops=ops, comparators=others):
            links = zip([left, *others], ops, others, strict=False)
            return reduce(np.logical_and, (_link(a, op, b, columns) for a, op, b in links))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            function = _FUNCTIONS[name.lower()]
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
    return ~np.asarray(value) if _kind(value) == "b" else _floats(value) == 0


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
    listed = reduce(np.logical_or, matches, np.zeros(np.shape(value), dtype=bool))
    return listed if isinstance(op, ast.In) else ~listed


def _compare(op: type, left: _Value, right: _Value) -> _Value:
    if is_text(np.asarray(left)) != is_text(np.asarray(right)):
        if isinstance(left, str) or isinstance(right, str):
            raise InputError("it compares numbers with text in quotes.")
        left, right = _floats(left), _floats(right)
    return _COMPARISONS[op](left, right)
