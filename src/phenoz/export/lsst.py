"""n(z) and its uncertainty in the formats of LSST DESC: sacc's tracers, and qp's ensembles."""

import json
import logging
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.conventions import (
    EMPTY_POINTS,
    as_points,
    density_on,
    factorable,
    mode_points,
    points_on,
)
from phenoz.export.matching import as_firecrown, completed, matched
from phenoz.export.twopoint.sacc_format import QUANTITIES
from phenoz.modes.prior import Modes, ShiftStretch, covariance_with_m
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints, summaries

log = logging.getLogger(__name__)
#: The redshifts at which TXPipe evaluates an n(z).
TXPIPE_Z = np.linspace(0, 3, 301)
#: Metadata that say how to apply the shifts and stretches, on which sacc's users disagree.
#: This is Firecrown's way.
STRETCH_CONVENTION = {
    "shift_stretch_order": "delta_0, w_0, delta_1, w_1, ...",
    "shift_stretch_model": "n((z - mean_z + delta) / w + mean_z)",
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
        Gives the prior ``source_shift``. Every prior is made to give its means and their errors.
        If it has `m`, metadata such as ``source_shift_with_m`` give each joint prior, as JSON.
    modes
        Written as ``source_modes``, with normal amplitudes.
    shift_stretch
        Written as ``source_shift_stretch``.
    warning
        A line for the metadata, as ``source_warning``.

    Notes
    -----
    All three priors are normal. ``source_shift`` is an ``NZShiftUncertainty``, whose mean leads to
    the ensemble's. ``source_shift_stretch`` is an ``NZShiftStretchUncertainty``, with the first
    bin's shift and stretch, then the second's, and so on. ``source_modes`` is an
    ``NZLinearUncertainty`` of densities, bin after bin, with empty columns to make their number a
    multiple of the bins. The modes are centred on the tracers, since sacc gives them no mean.

    The shift d and stretch w follow Firecrown: n(z) becomes n(m + (z - m + d) / w), where m is its
    mean. So d is minus the shift of phenoz and CosmoSIS, and w > 1 broadens in all three. sacc's
    own documentation has the opposite sense of both, so the metadata ``shift_stretch_model`` record
    ours. For shifts alone, use Firecrown's ``PhotoZShift``. Lenses take the same systematics in
    ``NumberCounts``. Keep their default, ``active=True``.

    CosmoSIS's ``load_nz_sacc`` reads only the tracers, holds them fixed, and continues the slope at
    each end. So the grid is adjusted as in `write_cosmosis_folder`, and its second point is zero
    too.
    """
    import sacc

    content, points = sacc.Sacc(), as_points(nz, empty=EMPTY_POINTS)
    names = [f"{sample}_{index}" for index in range(nz.n_bins)]
    extra = {
        key: points_on(points.z_edges, other.z_edges, other.mass, empty=EMPTY_POINTS)
        for key, other in others.items()
    }
    for index, density in enumerate(points.density):
        content.add_tracer(
            "NZ",
            names[index],
            points.z_mid,
            density,
            quantity=QUANTITIES[sample],
            extra_columns={key: rows[index] for key, rows in extra.items()},
        )
    add_uncertainties(content, sample, names, nz, ensemble, modes, shift_stretch, warning)
    content.save_fits(str(path), overwrite=True)


def add_uncertainties(
    content: Any,
    sample: str,
    names: Sequence[str],
    nz: RedshiftDistribution,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
    warning: str | None,
) -> None:
    """Give the tracers `names` of a sacc `content` the objects and metadata of `write_sacc`."""
    from sacc import tracer_uncertainty as kinds

    bins, points = nz.n_bins, as_points(nz, empty=EMPTY_POINTS)
    given = points.z_mid, points.density, ensemble, as_firecrown
    add = content.add_tracer_uncertainty_object
    priors: dict[str, tuple[FloatArray, FloatArray]] = {}
    if ensemble is not None:
        covariance = np.pad(ensemble.summary_covariance[:bins, :bins], (0, bins))
        prior = matched(ShiftStretch(np.repeat([[0.0], [1.0]], bins, axis=1), covariance), *given)
        priors["shift"] = -prior.mean[0], _cholesky(prior.covariance[:bins, :bins])
        add(kinds.NZShiftUncertainty(f"{sample}_shift", names, *priors["shift"]))
    if shift_stretch is not None:
        both = priors["shift_stretch"] = _in_sacc_terms(matched(shift_stretch, *given))
        add(kinds.NZShiftStretchUncertainty(f"{sample}_shift_stretch", names, *both))
    normals: FloatArray = np.empty(0)
    if modes is not None:
        matrix, normals = _linear_model(completed(modes, ensemble), points.z_edges)
        priors["modes"] = np.zeros(matrix.shape[1]), np.eye(matrix.shape[1])
        add(kinds.NZLinearUncertainty(f"{sample}_modes", names, matrix))
    if ensemble is not None and ensemble.m is not None:
        moves = (summaries(ensemble.z_edges, ensemble.draws) * [[-1], [1]]).swapaxes(1, 2)
        draws = {"shift": moves[..., 0], "shift_stretch": moves, "modes": normals}
        for key, (mean, factor) in priors.items():
            joint = {
                "mean": np.append(mean, ensemble.m.mean(axis=0)).tolist(),
                "covariance": covariance_with_m(factor @ factor.T, draws[key], ensemble.m).tolist(),
            }
            content.metadata[f"{sample}_{key}_with_m"] = json.dumps(joint)
    content.metadata.update(STRETCH_CONVENTION)
    if warning:  # Named by sample, as sacc refuses to join files whose metadata clash.
        content.metadata[f"{sample}_warning"] = warning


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


def write_txpipe(
    path: Path, nz: RedshiftDistribution, weight: FloatArray, *, warning: str | None = None
) -> None:
    """Write TXPipe's stack of n(z): one qp ensemble, with a last row for all the bins together.

    Its points are those that TXPipe evaluates. Probability beyond them joins the ends, and each
    row is then moved by what that took from its mean.

    Parameters
    ----------
    path
        The file, which is replaced if it exists.
    nz
        The rows before the last.
    weight
        Shape (bins,): each bin's total weight, for the last row.
    warning
        A line for the file's attribute ``warning``.

    Notes
    -----
    TXPipe evaluates n(z) at 0, 0.01 and so on to 3. It would read a histogram, such as a RAIL
    stage's, 0.002 to 0.005 too low. A warning is logged if a row must be moved by over 0.01.
    """
    edges, rows = midpoints(TXPIPE_Z), []
    for row, mass in enumerate([*nz.mass, np.average(nz.mass, axis=0, weights=weight)]):
        offset = 0.0
        for _ in range(5):
            density = np.pad(density_on(edges, nz.z_edges + offset, mass), 1)
            offset += float(mass @ nz.z_mid - np.average(TXPIPE_Z, weights=density))
        if abs(offset) > TXPIPE_Z[1]:
            log.warning(
                "TXPipe stops at z = 3, so row %d of %s is moved by %.2g to keep its mean.",
                *(row, path.name, offset),
            )
        rows.append(density)
    content = BytesIO()
    with h5py.File(content, "w") as file:
        file["qp/meta/pdf_name"], file["qp/meta/pdf_version"] = np.array([b"interp"]), np.array([0])
        file["qp/meta/xvals"], file["qp/data/yvals"] = TXPIPE_Z[None], np.array(rows)
        file.create_group("provenance").attrs["creator"] = "phenoz"
        if warning:
            file.attrs["warning"] = warning
    path.write_bytes(content.getbuffer())


def _in_sacc_terms(prior: ShiftStretch) -> tuple[FloatArray, FloatArray]:
    """Return the mean and Cholesky factor of δ = -shift and of w = stretch, bin after bin."""
    bins = prior.mean.shape[1]
    order, sign = np.arange(2 * bins).reshape(2, bins).T.ravel(), np.tile([-1, 1], bins)
    covariance = prior.covariance[np.ix_(order, order)] * np.outer(sign, sign)
    return sign * prior.mean.ravel()[order], _cholesky(covariance)


def _linear_model(modes: Modes, z_edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the densities, bin after bin, that each standard normal adds, and the draws' normals.

    sacc counts parameters per tracer, rounding down, so empty columns fill the last round.
    """
    count, bins, _ = modes.decoder.shape
    factor = _cholesky(np.atleast_2d(np.cov(modes.amplitudes, rowvar=False)))
    columns = mode_points(z_edges, modes, empty=EMPTY_POINTS).reshape(count, -1).T @ factor
    normals, empty = np.linalg.solve(factor, modes.amplitudes.T).T, ((0, 0), (0, -count % bins))
    return np.pad(columns, empty), np.pad(normals, empty)


def _cholesky(covariance: FloatArray) -> FloatArray:
    return np.linalg.cholesky(factorable(covariance))
