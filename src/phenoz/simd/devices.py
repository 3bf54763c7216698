"""The choice between the CPU and a GPU. Make it in the process that is to do the work."""

import ctypes
import logging
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args

import numba

from phenoz.errors import InputError, did_you_mean

Device = Literal["auto", "cpu", "gpu"]

DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
USE_THE_CPU = 'Set compute.device: cpu (in Python, device="cpu").'

log = logging.getLogger(__name__)


def uses_gpu(device: Device) -> bool:
    """Return whether this process should use a GPU, or refuse "gpu" if it cannot.

    Numba's CUDA simulator stands in for a GPU only if "gpu" is asked for.
    """
    if device not in (known := get_args(Device)):
        hint = did_you_mean(str(device), known)
        raise InputError(f"device must be one of {known}, not {device!r}.{hint}")
    if device == "cpu" or numba.config.ENABLE_CUDASIM:
        return device == "gpu"
    obstacle = _obstacle()
    if obstacle and device == "gpu":
        raise InputError(f"The device is set to gpu, but {obstacle}. {USE_THE_CPU}")
    return not obstacle


def refuse_difference(what: str) -> InputError:
    """Return the error that stops a run whose GPU disagrees with the CPU."""
    return InputError(
        f"The GPU and the CPU disagree about {what}, so the GPU's results cannot be trusted. "
        f"{USE_THE_CPU} Please report this, with the GPU's model and driver."
    )


@cache
def _obstacle() -> str:
    """Say why no GPU can be used, if none can. Without a driver, this imports nothing."""
    try:
        ctypes.CDLL(DRIVER)
    except OSError:
        return "this machine has no NVIDIA driver"
    if find_spec("numba_cuda") is None:
        return 'numba-cuda is not installed (in phenoz\'s source folder: pip install ".[gpu]")'
    try:
        runtime = import_module("phenoz.simd.cuda")
        if not runtime.has_device():
            return "the NVIDIA driver shows no GPU"
        runtime.try_a_kernel()
    except Exception as error:  # The driver, the compiler and the linker each have their own kinds.
        obstacle = (
            f"a trial kernel failed on the GPU ({type(error).__name__}: {error}). A driver or GPU "
            'too old for CUDA 13 needs "numba-cuda[cu12]" in place of the extra gpu'
        )
        log.warning("Not using the GPU, because %s.", obstacle)
        return obstacle
    return ""
