"""The maps' way of compiling kernels, with a cache that follows this package's sources too."""

import hashlib
from pathlib import Path

from phenoz.som.kernels.cpu import compiling
from phenoz.som.kernels.cpu.compiling import Function

_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls; it releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    return compiling.kernel(function)
