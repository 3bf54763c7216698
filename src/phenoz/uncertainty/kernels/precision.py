"""Conversions between lanes of float32 and of float64."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from phenoz.som.kernels.cpu.lanes import LanesType


def _converter(dtype: Any, instruction: str) -> Any:
    def convert(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(values[0], vector)

        return LanesType(dtype, lanes.width)(lanes), emit

    return intrinsic(convert)


widen = _converter(types.float64, "fpext")
narrow = _converter(types.float32, "fptrunc")
