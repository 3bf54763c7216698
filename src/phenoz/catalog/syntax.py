"""The text of an expression, turned into a small checked syntax tree. Nothing is executed."""

import ast
import re
from collections.abc import Collection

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


def parse(text: str, *, functions: Collection[str]) -> ast.expr:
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
        _check_node(node, functions)
        if isinstance(node, ast.Name):
            node.id = quoted_names.get(node.id, node.id)
    return _Precedence(source).visit(tree)


def column_names(tree: ast.AST) -> tuple[str, ...]:
    """Return the columns that a tree reads, each once, from left to right."""
    if isinstance(tree, ast.Name):
        return (tree.id,)
    children = tree.args if isinstance(tree, ast.Call) else ast.iter_child_nodes(tree)
    return tuple(dict.fromkeys(name for child in children for name in column_names(child)))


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


def _check_node(node: ast.AST, functions: Collection[str]) -> None:
    match node:
        case ast.BitXor():
            raise InputError("write a power as **, not ^.")
        case ast.Call(func=ast.Name(id=name)) if name.lower() not in functions:
            hint = did_you_mean(name, functions) or f" There are: {', '.join(functions)}."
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
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            current = alternatives[-1][-1]
            current.ops.append(operator)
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
            is_bit_test = isinstance(first.op, ast.BitAnd) and not column_names(first.right)
            if not is_bit_test or self._is_bare_bitwise(first.left):
                raise InputError(_PARENTHESES)
        if self._is_bare_bitwise(node.comparators[-1]):
            raise InputError(_PARENTHESES)

    def _finish(self, comparison: ast.Compare) -> ast.expr:
        for operand in (comparison.left, *comparison.comparators):
            if isinstance(operand, ast.UnaryOp) and isinstance(operand.op, ast.Invert):
                raise InputError(_PARENTHESES)
        if not column_names(comparison):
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
