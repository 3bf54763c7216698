"""n(z) and its uncertainty in the formats of LSST DESC: sacc's tracers, and qp's ensembles."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.conventions import (
    EMPTY_POINTS,
    density_on,
    factorable,
    mode_points,
    points_on,
    with_headroom,
)
from phenoz.export.twopoint.sacc_format import QUANTITIES
from phenoz.modes.prior import Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints

#: Metadata that say how to apply the shifts and stretches, on which sacc's users disagree.
STRETCH_CONVENTION = {
    "shift_stretch_order": "delta_0, w_0, delta_1, w_1, ...",
    "shift_stretch_model": "n((z - mean_z) * w + mean_z - delta)",
}


def write_sacc(
    path: Path,
    sample: str,
    nz: RedshiftDistribution,
    others: Mapping[str, RedshiftDistribution],
    *,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
    warning: str | None = None,
) -> None:
    """Write a sacc file with a tracer for each bin, and objects that describe their uncertainty.

    Each uncertainty object spans all the bins, describes the scatter about the tracers, and is an
    alternative to the others.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    sample
        "source" or "lens". The tracers are called ``source_0``, ``source_1`` and so on.
    nz
        The tracers' n(z).
    others
        Further n(z), which become the tracers' extra columns under their keys.
    ensemble
        Gives the covariance of the mean redshifts, as ``source_shift``.
    modes
        Written as ``source_modes``, with normal amplitudes.
    shift_stretch
        Written as ``source_shift_stretch``.
    warning
        A line for the metadata, as ``source_warning``.
    """
    import sacc
    from sacc import tracer_uncertainty as kinds

    content, edges = sacc.Sacc(), with_headroom(nz)
    names = [f"{sample}_{index}" for index in range(nz.n_bins)]
    extra = {
        key: points_on(edges, other.z_edges, other.mass, empty=EMPTY_POINTS)
        for key, other in others.items()
    }
    for index, density in enumerate(points_on(edges, nz.z_edges, nz.mass, empty=EMPTY_POINTS)):
        content.add_tracer(
            "NZ",
            names[index],
            midpoints(edges),
            density,
            quantity=QUANTITIES[sample],
            extra_columns={key: rows[index] for key, rows in extra.items()},
        )
    add = content.add_tracer_uncertainty_object
    if ensemble is not None:
        factor = _cholesky(ensemble.summary_covariance[: nz.n_bins, : nz.n_bins])
        add(kinds.NZShiftUncertainty(f"{sample}_shift", names, np.zeros(nz.n_bins), factor))
    if shift_stretch is not None:
        prior = _in_sacc_terms(shift_stretch)
        add(kinds.NZShiftStretchUncertainty(f"{sample}_shift_stretch", names, *prior))
        offsets = " ".join(f"{shift:.5f}" for shift in shift_stretch.mean[0])
        content.metadata.update(STRETCH_CONVENTION, shift_stretch_mean_delta=offsets)
    if modes is not None:
        add(kinds.NZLinearUncertainty(f"{sample}_modes", names, _linear_model(modes, edges)))
    if warning:  # Named by sample, as sacc refuses to join files whose metadata clash.
        content.metadata[f"{sample}_warning"] = warning
    content.save_fits(str(path), overwrite=True)


def write_qp(
    path: Path,
    sample: str,
    nz: RedshiftDistribution,
    others: Mapping[str, RedshiftDistribution],
    ensemble: Ensemble | None,
    *,
    warning: str | None = None,
) -> None:
    """Write an HDF5 file for ``qp.read_dict``, with an ensemble of histograms for each bin.

    The ancillary column ``kind`` names each row, and ``is_draw`` picks out the draws.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    sample
        "source" or "lens". The groups are called ``source_0``, ``source_1`` and so on.
    nz
        The first row, of the kind ``fiducial``. All the rows are put on its grid.
    others
        The next rows, whose kinds are their keys.
    ensemble
        Its draws are the remaining rows.
    warning
        A line for the attribute ``warning`` of the file and of each group.
    """
    named = {"fiducial": nz, **others}
    parts = [density_on(nz.z_edges, one.z_edges, one.mass[None]) for one in named.values()]
    if ensemble is not None:
        parts.append(density_on(nz.z_edges, ensemble.z_edges, ensemble.draws))
    count = sum(len(part) for part in parts)
    kind = np.array([*named, *["draw"] * (count - len(named))], dtype="S")
    content = BytesIO()  # HDF5 crashes the process if the disk fills up under it.
    with h5py.File(content, "w", track_order=True) as file:
        for index in range(nz.n_bins):
            group = file.create_group(f"{sample}_{index}")
            group["meta/pdf_name"] = np.array([b"hist"])
            group["meta/pdf_version"] = np.array([0])
            group["meta/bins"] = nz.z_edges[None]
            group["data/pdfs"] = np.concatenate([part[:, index] for part in parts])
            group["ancil/kind"] = kind
            group["ancil/is_draw"] = kind == b"draw"
        if warning:
            for part in (file, *file.values()):
                part.attrs["warning"] = warning
    path.write_bytes(content.getbuffer())


def _in_sacc_terms(prior: ShiftStretch) -> tuple[FloatArray, FloatArray]:
    """Return the mean and Cholesky factor of δ and of w = 1 / stretch, bin after bin.

    They are centred on the tracers. CosmoSIS's sacc loader reverses sacc's documented sense of
    both, which leaves a centred prior as it is, and would apply an offset backwards.
    """
    bins = prior.mean.shape[1]
    order = np.arange(2 * bins).reshape(2, bins).T.ravel()
    slope = np.append(np.ones(bins), -1 / prior.mean[1])
    covariance = prior.covariance * np.outer(slope, slope)
    return np.tile([0.0, 1.0], bins), _cholesky(covariance[np.ix_(order, order)])


def _linear_model(modes: Modes, z_edges: FloatArray) -> FloatArray:
    """Return the densities, bin after bin, that each independent standard normal adds.

    sacc counts parameters per tracer, rounding down, so empty columns fill the last round.
    """
    count, bins, _ = modes.decoder.shape
    factor = _cholesky(np.atleast_2d(np.cov(modes.amplitudes, rowvar=False)))
    columns = mode_points(z_edges, modes, empty=EMPTY_POINTS).reshape(count, -1).T @ factor
    return np.pad(columns, ((0, 0), (0, -count % bins)))


def _cholesky(covariance: FloatArray) -> FloatArray:
    return np.linalg.cholesky(factorable(covariance))
