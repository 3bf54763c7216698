"""Digests of the code that a module uses, which key all that phenoz keeps between runs.

A stage's result, a compiled kernel and an emulator are each reused only if this digest is the same.
It covers a module and all of phenoz that the module imports, directly or not. Comments, docstrings
and layout are left out, and so are the modules that it never imports.
"""

import ast
import hashlib
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import cache
from pathlib import Path

PACKAGE, ROOT = "phenoz", Path(__file__).parent

#: The digest of one module, and the modules that it imports.
Parsed = tuple[bytes, frozenset[str]]
_expected: list[Future[dict[str, Parsed]]] = []


def code_digest(*modules: str) -> str:
    """Return a hexadecimal digest of the `modules` of these full names, and all that they use."""
    digests = (_parsed(name)[0] for name in sorted(modules_used(*modules)))
    return hashlib.sha256(b"".join(digests)).hexdigest()


@cache
def package_digest() -> str:
    """Return a hexadecimal digest of every source file, which tells two installations apart."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(ROOT.rglob("*.py"))))).hexdigest()


def modules_used(*modules: str) -> set[str]:
    """Return the full names of phenoz's modules that are among `modules`, or imported by them."""
    found: set[str] = set()
    waiting = set(filter(_source, modules))
    while waiting:
        found |= waiting
        waiting = {used for name in waiting for used in _parsed(name)[1]} - found
    return found


def parse_used(module: str) -> dict[str, Parsed]:
    """Return what the digests need to know of `module` and of all that it uses."""
    return {name: _parsed(name) for name in modules_used(module)}


def expect_parsed(future: Future[dict[str, Parsed]]) -> None:
    """Take what another process's `parse_used` gives, once it is there, in place of parsing."""
    _expected.append(future)


@cache
def _source(name: str) -> Path | None:
    """Return a module's file. The top package has none: it names every command, and uses none."""
    package, _, inside = name.partition(".")
    if package != PACKAGE or not inside.replace(".", "").isidentifier():
        return None
    stem = ROOT.joinpath(*inside.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


@cache
def _parsed(name: str) -> Parsed:
    """Return the digest of one module, with any table of the same name, and what it imports."""
    for future in _expected:
        with suppress(TimeoutError, CancelledError, ChildProcessError, KeyError):
            return future.result(timeout=0)[name]
    path = _source(name)
    assert path is not None
    # The tree is listed breadth first, in one pass: `ast.walk` and `ast.dump` take far longer.
    nodes: list[object] = [ast.parse(path.read_bytes())]
    words, used = list[object](), set[str]()
    for node in nodes:
        if isinstance(node, list):
            words.append(len(node))
            nodes += node
        elif not isinstance(node, ast.AST):
            words.append([node])
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            words.append("docstring")
        else:
            words.append(type(node).__name__)
            nodes += map(node.__getattribute__, node._fields)
            if isinstance(node, (ast.Import, ast.ImportFrom, ast.Constant)):
                used.update(_named_modules(node))
    digest = hashlib.sha256(repr(words).encode())
    if (table := path.with_suffix(".npz")).is_file():
        digest.update(table.read_bytes())
    return digest.digest(), frozenset(filter(_source, used))


def _named_modules(node: ast.AST) -> Iterator[str]:
    """Yield what may be modules. One that is imported by name must be spelt whole in one string."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
