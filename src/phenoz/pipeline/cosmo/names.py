"""The families of parameters, and the values that they can take."""

import re

#: Those in which the theory is nearly linear over any reasonable prior.
CALIBRATIONS = (
    *("m", "source_mode", "source_shift", "source_stretch"),
    *("magnification", "lens_mode", "lens_shift", "lens_stretch"),
)
#: Beyond these CAMB or the non-linear models fail, or the value is in another unit.
POSSIBLE = {
    "omega_m": (0.05, 1.0),
    "omega_b": (0.005, 0.15),
    "h": (0.3, 1.2),
    "n_s": (0.6, 1.4),
    "a_s": (1e-10, 3e-8),
    "s8": (0.1, 2.0),
    "m_nu": (0.0, 3.0),
    "w": (-3.0, -0.3),
    "log_t_agn": (6.5, 9.0),
    "source_stretch": (0.1, 10.0),
    "lens_stretch": (0.1, 10.0),
    "source_shift": (-0.5, 0.5),
    "lens_shift": (-0.5, 0.5),
}


def family(name: str) -> str:
    """Return a parameter's name without the numbers of any bin and mode."""
    return re.sub(r"(_\d+){1,2}$", "", name)
