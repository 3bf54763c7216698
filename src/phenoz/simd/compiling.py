"""How the kernels and their parts are compiled and cached, for the CPU and for a GPU.

Numba's own CUDA target cannot compile `min` and `max`, so a GPU's kernels call `lesser`, `greater`
and `clip`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

from phenoz.code_digest import code_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without Numba's reference counts, which cost an atomic
# operation for each array at each call.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
#: By module, what to call before one of its kernels is compiled or looked for in the cache. A job
#: waits here for another process that is compiling them.
BEFORE_COMPILING: dict[str, Callable[[], None]] = {}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls; it releases the GIL and is cached on disk."""
    # Numba notices a change only in the kernel's own file. Its cache files carry this name, so
    # a change to any part or constant that the kernel uses gives new ones.
    function.__qualname__ += f"_{code_digest(function.__module__)[:12]}"
    return cached(**_OPTIONS)(function)


def cached(**options: Any) -> Callable[[Function], Function]:
    """The same with Numba's own options, for a function that calls none in another file."""

    def compiled(function: Function) -> Function:
        try:
            dispatcher = njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # No folder for the cache is writable.
            return cast(Function, njit(nogil=True, **options)(function))
        if hasattr(dispatcher, "compile"):  # NUMBA_DISABLE_JIT leaves a plain function.
            dispatcher.compile = partial(_compile, function.__module__, dispatcher.compile)
        return cast(Function, dispatcher)

    return compiled


def _compile(module: str, compile: Callable[[Any], Any], signature: Any) -> Any:
    if module in BEFORE_COMPILING:
        BEFORE_COMPILING[module]()
    return compile(signature)


def awaits_caching(function: Any) -> bool:
    """Say, without loading it, whether a `kernel` has a cache that is yet to hold it."""
    if function.stats.cache_path is None:
        return False
    installed = Path(function.__code__.co_filename).stat().st_ctime
    indices = Path(function.stats.cache_path).glob(f"*.{function.__qualname__}-*.nbi")
    return all(index.stat().st_mtime < installed for index in indices)


def inlined(function: Function) -> Function:
    """Let kernels call a function, which is compiled into each caller."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def called(function: Function) -> Function:
    """Let kernels call a function that is large or seldom needed, and so is not copied."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def on_device(function: Function) -> Function:
    """Let a GPU's kernels call a function. In the simulator it stays plain Python."""
    return cast(Function, register_jitable(function))


@on_device
def lesser(first: Any, second: Any) -> Any:
    """Return the smaller of two numbers."""
    return second if second < first else first


@on_device
def greater(first: Any, second: Any) -> Any:
    """Return the larger of two numbers."""
    return second if second > first else first


@on_device
def clip(value: Any, low: Any, high: Any) -> Any:
    """Return `value`, held between `low` and `high`."""
    return lesser(greater(value, low), high)
