"""A CosmoSIS module that adds phenoz's modes to a sample's n(z).

Options: `sample`, which is "source" or "lens", and `basis_file`. The parameters are normal scores
in the section ``SAMPLE_photoz_u``, and the file's quantiles turn them into amplitudes.
"""

from typing import Any

import numpy as np


def setup(options: Any) -> tuple[str, dict[str, Any]]:
    """Read the sample's name and its modes."""
    with np.load(options["module_options", "basis_file"]) as arrays:
        return options["module_options", "sample"], dict(arrays)


def execute(block: Any, config: tuple[str, dict[str, Any]]) -> int:
    """Add each mode to each bin. The modes have no area, so n(z) stays normalised."""
    sample, modes = config
    basis, quantiles, last = modes["U"], modes["pctile"], modes["g_convention"][0]
    scores = np.linspace(-last, last, quantiles.shape[-1])
    for index in range(basis.shape[1]):
        density = block[f"nz_{sample}", f"bin_{index + 1}"].copy()
        for rank, mode in enumerate(basis[:, index]):
            name, table = f"u_{rank}", quantiles[rank]
            if modes["perbin"]:
                name, table = f"u_{index}_{rank}", table[index]
            density[1:] += mode * np.interp(block[f"{sample}_photoz_u", name], scores, table)
        block[f"nz_{sample}", f"bin_{index + 1}"] = density
    return 0
