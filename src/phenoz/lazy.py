"""Packages whose public names are imported on first use.

So ``phenoz --help`` is quick, and the kernels load on a machine with NumPy and Numba alone.
"""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return ``__getattr__``, ``__dir__`` and ``__all__`` for the package of this ``__init__.py``.

    Its public names are those that the `file` imports under ``if TYPE_CHECKING``, where editors and
    type checkers see them too.
    """
    blocks = (node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If))
    imports = (node for block in blocks for node in block.body if isinstance(node, ast.ImportFrom))
    home = {alias.name: str(node.module) for node in imports for alias in node.names}

    def attribute(name: str) -> Any:
        if name not in home:
            raise AttributeError(f"package {Path(file).parent.name!r} has no attribute {name!r}")
        return getattr(import_module(home[name]), name)

    return attribute, lambda: sorted(home), sorted(home)
