"""Named parameters, each a scalar or a batch of values of shape (batch,).

What is computed from them has a first axis of that length, or of length 1 if all that it depends on
are scalars. `phenoz.cosmology.theory.Theory` lists the names.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError

Parameters = Mapping[str, float | FloatArray]

COSMOLOGICAL = ("omega_m", "omega_b", "h", "m_nu", "w", "wa", "n_s", "a_s", "s8", "log_t_agn")
AMPLITUDES = ("a_s", "s8")
# The parameters that need new transfer functions.
SLOW = ("omega_m", "omega_b", "h", "m_nu", "w", "wa")
_COSMOLOGICAL_CONSTANT = {"w": -1.0, "wa": 0.0}
# The sum of the neutrino masses, in eV, for which Omega_nu h^2 is one.
NEUTRINO_MASS_UNIT = 93.04


def batch_size(parameters: Parameters, *stacks: FloatArray | None) -> int:
    """Return the length that the `parameters`, and the first axes of `stacks`, share."""
    shapes = {np.shape(value) for value in parameters.values()}
    shapes |= {stack.shape[:1] for stack in stacks if stack is not None}
    shapes -= {(), (1,)}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        raise InputError(
            f"parameters have shapes {sorted(shapes)}: give scalars, or arrays of one length"
        )
    return shapes.pop()[0] if shapes else 1


def column(parameters: Parameters, name: str, default: float | None = None) -> FloatArray:
    """Return the parameter `name`, or else its `default`, with shape (batch or 1,)."""
    value = parameters.get(name, default)
    if value is None:
        raise InputError(f'the theory needs a value for the parameter "{name}"')
    return np.atleast_1d(np.asarray(value, dtype=np.float64))


def per_bin(
    parameters: Parameters, prefix: str, bins: Iterable[int], default: float | None = None
) -> FloatArray:
    """Return a parameter that each tomographic bin has.

    Parameters
    ----------
    parameters
        The theory's parameters, each a scalar or of shape (batch,).
    prefix
        The name without its number, as "bias" is of `bias_1`.
    bins
        The bins, counted from 0.
    default
        The value of any that is absent. Without it, that is an error.

    Returns
    -------
    ndarray
        Shape (batch or 1, bins).
    """
    return side_by_side(parameters, [f"{prefix}_{index + 1}" for index in bins], default)


def side_by_side(
    parameters: Parameters, names: Iterable[str], default: float | None = None
) -> FloatArray:
    """Return those `parameters` in `names`, or their `default`, with shape (batch or 1, names)."""
    columns = [column(parameters, name, default) for name in names]
    result = np.empty((max(map(len, columns), default=1), len(columns)))
    for index, values in enumerate(columns):
        result[:, index] = values
    return result


def cosmology_of(parameters: Parameters, nonlinear: str) -> dict[str, FloatArray]:
    """Return the `parameters` that fix the `nonlinear` model's spectra, each as (batch,)."""
    amplitude = [name for name in AMPLITUDES if name in parameters]
    if len(amplitude) != 1:
        raise InputError('give exactly one of the parameters "a_s" and "s8"')
    names = [*SLOW, "n_s", *amplitude]
    if nonlinear == "hmcode" and "log_t_agn" in parameters:
        names.append("log_t_agn")
    columns = {name: column(parameters, name, _COSMOLOGICAL_CONSTANT.get(name)) for name in names}
    size = batch_size(columns)
    return {name: np.broadcast_to(values, size) for name, values in columns.items()}


def omega_neutrinos(cosmology: Parameters) -> FloatArray:
    """Return Omega of the massive neutrinos today in `cosmology`, with shape (batch or 1,)."""
    return column(cosmology, "m_nu") / (NEUTRINO_MASS_UNIT * column(cosmology, "h") ** 2)


def omega_cold(cosmology: Parameters) -> FloatArray:
    """Return Omega of the cold dark matter today in `cosmology`, with shape (batch or 1,)."""
    return column(cosmology, "omega_m") - column(cosmology, "omega_b") - omega_neutrinos(cosmology)


def early_w(cosmology: Parameters) -> FloatArray:
    """Return w + wa, which w(a) tends to at early times, with shape (batch or 1,)."""
    return column(cosmology, "w") + column(cosmology, "wa", 0.0)


def s8_per_sigma8(cosmology: Parameters) -> FloatArray:
    """Return S8 / sigma8 in `cosmology`, with shape (batch or 1,)."""
    return np.sqrt(column(cosmology, "omega_m") / 0.3)
