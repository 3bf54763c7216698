"""The basis file and parameters of CosmoSIS's ``photoz_uz``."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.cosmosis_ini import Fragments
from phenoz.export.grids import mode_points
from phenoz.modes.prior import G_CONVENTION, AmplitudePrior
from phenoz.modes.values import Modes
from phenoz.nz.summaries import midpoints


def write_basis(fragments: Fragments, modes: Modes, z_edges: FloatArray) -> None:
    """Write ``modes.npz`` for a mean that is loaded on `z_edges`, and add its modules.

    The module wants as many modes in every bin, so those that a bin lacks are empty and fixed.
    """
    prior, section = AmplitudePrior.of(modes.amplitudes), f"{fragments.sample}_photoz_u"
    basis = mode_points(z_edges, modes)
    # The module skips the first point, which is one that the loader adds unless z starts at zero.
    if midpoints(z_edges)[0] <= 1e-8:
        basis = basis[..., 1:]
    if modes.joint:
        names = [f"u_{rank}" for rank in modes.rank]
    else:
        names = [f"u_{own}_{rank}" for own, rank in zip(modes.bin, modes.rank, strict=True)]
        basis = np.array([basis[modes.rank == rank].sum(0) for rank in range(modes.rank.max() + 1)])
        slots = [f"u_{own}_{rank}" for own, rank in np.ndindex(basis.shape[1], len(basis))]
        fragments.values[section] = {name: "0.0" for name in slots if name not in names}
    np.savez(
        fragments.folder / "modes.npz",
        U=basis,
        perbin=not modes.joint,
        g_convention=G_CONVENTION,
        pctile=prior.pctile(modes),
    )
    if len(names) > 1:
        fragments.add_correlated(section, names, np.zeros(len(names)), prior.correlation)
    else:
        fragments.add_normals(section, names)
    fragments.add_module(
        "photoz_uz", sample=fragments.sample, basis_file=fragments.path("modes.npz")
    )
