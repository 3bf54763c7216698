"""A folder of CosmoSIS inputs: n(z) fixed, or sampled by shift and stretch, modes or Hyperrank."""

from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.cosmosis import write_tables
from phenoz.export.cosmosis_ini import Fragments
from phenoz.export.cosmosis_modes import write_basis
from phenoz.export.grids import points_on, with_headroom
from phenoz.modes.values import Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.nz.summaries import midpoints

#: Where the standard library's examples keep each sample's shifts and stretches.
ERROR_SECTIONS = {"source": "wl_photoz_errors", "lens": "lens_photoz_errors"}
HYPERRANK_DIMENSIONS = 3


def write_cosmosis_folder(
    folder: Path,
    sample: str,
    nz: RedshiftDistribution,
    *,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
) -> None:
    """Write the tables and ini files of each treatment that the arguments allow."""
    folder.mkdir(exist_ok=True)
    fixed = Fragments(folder, sample, "fixed")
    _load(fixed, nz)
    fixed.write()
    if shift_stretch is not None:
        fragments = Fragments(folder, sample, "shift_stretch")
        _load(fragments, nz)
        _shift_and_stretch(fragments, shift_stretch)
        fragments.write()
    if modes is not None:
        fragments = Fragments(folder, sample, "modes")
        z_edges = _load(fragments, RedshiftDistribution(modes.z_edges, modes.mean))
        write_basis(fragments, modes, z_edges)
        fragments.write()
    if ensemble is not None:
        fragments = Fragments(folder, sample, "hyperrank")
        _hyperrank(fragments, ensemble)
        fragments.write()


def _load(fragments: Fragments, nz: RedshiftDistribution) -> FloatArray:
    """Write and load the n(z) that a treatment starts from, and return its table's edges."""
    z_edges, file = with_headroom(nz), f"{fragments.name}.fits"
    points = points_on(z_edges, nz.z_edges, nz.mass[None])
    write_tables(fragments.folder / file, z_edges, points, [f"nz_{fragments.sample}"])
    fragments.load(file)
    return z_edges


def _shift_and_stretch(fragments: Fragments, prior: ShiftStretch) -> None:
    section, numbers = ERROR_SECTIONS[fragments.sample], range(1, prior.mean.shape[1] + 1)
    names = [f"{kind}_{number}" for kind in ("bias", "width") for number in numbers]
    fragments.add_correlated(section, names, prior.mean.ravel(), prior.covariance)
    # Linear, because the default cubic rings, and goes negative, beside a narrow peak.
    shared = {
        "sample": f"nz_{fragments.sample}",
        "bias_section": section,
        "interpolation": "linear",
    }
    fragments.add_module("photoz_bias", mode="additive", **shared)
    fragments.add_module("photoz_width", mode="stretch", **shared)


def _hyperrank(fragments: Fragments, ensemble: Ensemble) -> None:
    """Write the draws, to be ranked by the mean redshifts of the least certain bins."""
    own, draws, sample = ensemble.z_edges, ensemble.draws, fragments.sample
    z_edges = np.append(own, 2 * own[-1] - own[-2])  # Trapezoids halve the last point.
    names = [f"nz_{sample}_realisation_{index}" for index in range(len(draws))]
    points = points_on(z_edges, own, draws)
    write_tables(fragments.folder / "hyperrank.fits", z_edges, points, names)

    scatter = (draws @ midpoints(own)).std(axis=0)
    ranked = sorted(np.argsort(-scatter)[:HYPERRANK_DIMENSIONS] + 1)
    ranked = ranked * 2 if len(ranked) == 1 else ranked  # The module needs two dimensions.
    fragments.add_module(
        "nz_multirank",
        nz_file=fragments.path("hyperrank.fits"),
        data_set=sample,
        mode="mean",
        dimensions=str(len(ranked)),
        bin_ranks=" ".join(map(str, ranked)),
    )
    # A rank of exactly 1 lies outside the module's grid.
    fragments.values["ranks"] = {
        f"rank_hyperparm_{index + 1}": "0.0 0.5 0.999999" for index in range(len(ranked))
    }
