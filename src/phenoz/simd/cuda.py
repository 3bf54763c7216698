"""Numba's CUDA target, which is imported here alone, and the launching of kernels."""

import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np
from numba import cuda

SIMULATED = bool(numba.config.ENABLE_CUDASIM)

BLOCK = 2 if SIMULATED else 128
"""The threads in a block. The simulator makes each a Python thread."""

MIN_BLOCKS = 1 if SIMULATED else 128
"""Numba warns of a smaller grid. Threads without work return at once."""

DeviceArray = Any
Kernel = Callable[..., None]

# Launches return at once, so taking turns costs little. Compilation then happens only once.
_LAUNCHING = threading.Lock()


def launch(kernel: Kernel, threads: int, stream: Any, *arguments: Any) -> None:
    """Queue `kernel` on `stream`, with at least this many threads. It compiles at first use."""
    with _LAUNCHING:
        _compiled(kernel)[max(-(-threads // BLOCK), MIN_BLOCKS), BLOCK, stream](*arguments)


def download(array: DeviceArray, stream: Any) -> Any:
    """Return a copy of `array` on the host, once the work queued on `stream` is done."""
    stream.synchronize()
    copy = array.copy_to_host(stream=stream)
    stream.synchronize()
    return copy


def as_device_array(values: Any) -> DeviceArray:
    """Return a view of any library's GPU array."""
    return values if SIMULATED else cuda.as_cuda_array(values)


def has_device() -> bool:
    """Return whether the driver starts and shows a GPU."""
    try:
        return len(cuda.gpus) > 0
    except cuda.CudaSupportError:
        return False


def count_up(out: DeviceArray) -> None:
    """The kernel of `try_a_kernel`."""
    index = cuda.grid(1)
    if index < len(out):
        out[index] = index


def try_a_kernel() -> None:
    """Raise an exception unless a kernel can be compiled, linked and run."""
    stream = cuda.stream()
    out = cuda.to_device(np.zeros(3, dtype=np.int64), stream=stream)
    launch(count_up, len(out), stream, out)
    if download(out, stream).tolist() != [0, 1, 2]:
        raise RuntimeError("it gave a wrong answer")


@cache
def _compiled(kernel: Kernel) -> Any:
    return cuda.jit(kernel)


def _load_array_support() -> None:
    """numba-cuda 0.30 looks up `row_stack` as it loads, a name that NumPy 2.5 dropped."""
    if not SIMULATED and not hasattr(np, "row_stack") and find_spec("numba_cuda"):
        vars(np)["row_stack"] = np.vstack
        try:
            import_module("numba.cuda.np.arrayobj")
        finally:
            del vars(np)["row_stack"]


_load_array_support()
