"""Functions that kernels can call. Numba's own CUDA target cannot compile `min` and `max`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def on_device(function: Function) -> Function:
    """Let kernels call a function. In the simulator it stays plain Python."""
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
