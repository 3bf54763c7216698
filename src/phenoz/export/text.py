"""n(z) as columns of text."""

from pathlib import Path

import numpy as np

from phenoz.nz import RedshiftDistribution


def write_text(path: Path, nz: RedshiftDistribution) -> None:
    """Write each interval's centre, then each bin's density."""
    titles = " ".join(["z_mid", *(f"bin_{number + 1}" for number in range(nz.n_bins))])
    np.savetxt(path, np.column_stack([nz.z_mid, *nz.density]), fmt="%.10g", header=titles)
