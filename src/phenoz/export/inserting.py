"""A copy of the user's two-point file, with a run's n(z) and priors in place of one sample's."""

import logging
import re
from pathlib import Path
from typing import Any

from astropy.io import fits

from phenoz.errors import InputError
from phenoz.export.conventions import EMPTY_POINTS, as_points
from phenoz.export.cosmosis import nz_table
from phenoz.export.cosmosis_folder import CosmosisPrior, cosmosis_prior
from phenoz.export.lsst import add_uncertainties
from phenoz.export.twopoint import fits_format, sacc_format
from phenoz.export.twopoint.any_format import opened
from phenoz.modes.prior import Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution

log = logging.getLogger(__name__)


def write_with_nz(
    path: Path,
    data: Path,
    sample: str,
    nz: RedshiftDistribution,
    *,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
    warning: str | None = None,
) -> None:
    """Copy a sacc or twopoint FITS file in its own format, with one sample's n(z) replaced.

    The data, of whatever statistics, and the covariance are kept. Any priors or realisations of the
    old n(z) are removed.

    Parameters
    ----------
    path, data
        The file to write, and the one to read.
    sample, nz, ensemble, modes, shift_stretch, warning
        As for `write_sacc`. Twopoint FITS gets only the prior on shifts, stretches and any m.
    """
    with opened(data) as (kind, plain):
        if kind == "fits":
            content = fits.HDUList.fromstring(plain.read_bytes())
            name = _replace_table(content, sample, nz, warning)
        elif kind in ("sacc-fits", "sacc-hdf5"):
            content = sacc_format.load(plain, hdf5=kind == "sacc-hdf5")
            names = _replace_tracers(content, sample, nz)
        else:
            raise InputError("it is neither twopoint FITS nor sacc")
    if kind == "fits":
        if shift_stretch is not None:
            content.append(_prior_table(name, cosmosis_prior(sample, nz, shift_stretch, ensemble)))
        content.writeto(path, overwrite=True, output_verify="warn")
    else:
        add_uncertainties(content, sample, names, nz, ensemble, modes, shift_stretch, warning)
        (content.save_hdf5 if kind == "sacc-hdf5" else content.save_fits)(str(path), overwrite=True)


def _replace_table(
    content: fits.HDUList, sample: str, nz: RedshiftDistribution, warning: str | None
) -> str:
    """Put `nz` in the sample's table, which keeps its other keywords, and return its name."""
    if lacking := fits_format.lacking_nz(content, sample):
        _require_same_bins(lacking[1], sample, nz)
        content.append(nz_table(nz, name=lacking[0]))
    old = fits_format.sample_table(content, sample)
    name = old.header.get("EXTNAME", f"nz_{sample}")
    _require_same_bins(fits_format.read_nz_table(old).n_bins, sample, nz)
    new = nz_table(as_points(nz), name=name)
    old.header.remove("WARNING", ignore_missing=True)
    for card in old.header.copy(strip=True).cards:
        if card.keyword not in (*new.header, "CHECKSUM", "DATASUM"):
            new.header.append(card)
    if warning:
        new.header["WARNING"] = warning
    content[content.index(old)] = new
    pattern = re.compile(rf"{re.escape(name)}_(reali[sz]ation_?\d+|prior)", re.IGNORECASE)
    stale = [index for index, table in enumerate(content) if pattern.fullmatch(table.name)]
    for index in reversed(stale):
        del content[index]
    if stale:
        log.warning("Left out %d tables of the old %s's realisations or prior.", len(stale), name)
    return str(name)


def _prior_table(name: str, prior: CosmosisPrior) -> fits.BinTableHDU:
    columns = [
        fits.Column("NAME", "16A", array=[key for _, key in prior.names]),
        fits.Column("MEAN", "D", array=prior.mean),
        fits.Column("COVARIANCE", f"{prior.mean.size}D", array=prior.covariance),
    ]
    return fits.BinTableHDU.from_columns(columns, name=f"{name}_prior")


def _replace_tracers(content: Any, sample: str, nz: RedshiftDistribution) -> list[str]:
    """Put `nz` in the sample's tracers, which keep their metadata, and return their names."""
    names, points = sacc_format.sample_tracers(content, sample), as_points(nz, empty=EMPTY_POINTS)
    _require_same_bins(len(names), sample, nz)
    for name, density in zip(names, points.density, strict=True):
        metadata = getattr(content.tracers.get(name), "metadata", {})
        quantity = sacc_format.QUANTITIES[sample]
        content.add_tracer("NZ", name, points.z_mid, density, quantity=quantity, metadata=metadata)
    for key, old in list(content.tracer_uncertainties.items()):
        if set(names).intersection(old.tracer_names):
            del content.tracer_uncertainties[key]
            log.warning("Left out %s, an uncertainty of the old n(z).", key)
    for key in ("warning", "shift_with_m", "shift_stretch_with_m", "modes_with_m"):
        content.metadata.pop(f"{sample}_{key}", None)
    return names


def _require_same_bins(count: int, sample: str, nz: RedshiftDistribution) -> None:
    if count != nz.n_bins:
        raise InputError(f"it has {count} {sample} bins, and the run has {nz.n_bins}")
