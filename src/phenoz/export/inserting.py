"""A copy of the user's two-point file, with a run's n(z) and priors in place of one sample's."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from scipy.integrate import trapezoid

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

#: Old n(z) whose means are closer than this do not show which bin is the higher.
SAME_MEAN = 0.01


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
) -> list[str]:
    """Copy a sacc or twopoint FITS file in its own format, with one sample's n(z) replaced.

    The data, of whatever statistics, and the covariance are kept. Any priors or realisations of the
    old n(z) are removed.

    Parameters
    ----------
    path, data
        The file to write, and the one to read.
    sample, nz, ensemble, modes, shift_stretch, warning
        As for `write_sacc`. Twopoint FITS gets only the prior on shifts, stretches and any m.

    Returns
    -------
    list of str
        For each bin, the tracer, or the table and column, that now holds it.
    """
    with opened(data) as (kind, plain):
        if kind == "fits":
            content = fits.HDUList.fromstring(plain.read_bytes())
            name = _replace_table(content, sample, nz, warning)
            names = [f"{name} BIN{number + 1}" for number in range(nz.n_bins)]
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
    return names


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
    names, points = _match_tracers(content, sample, nz), as_points(nz, empty=EMPTY_POINTS)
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


def _match_tracers(content: Any, sample: str, nz: RedshiftDistribution) -> list[str]:
    """Return the tracer of each bin of `nz`, by the names' numbers or by the old n(z)'s means."""
    names = sorted(sacc_format.possible_tracers(content, sample))
    prefixes = {sacc_format.split_name(name)[0] for name in names}
    numbered = len(prefixes) < max(len(names), 2)  # Else each has its own, as "low" and "high" do.
    names = sacc_format.sample_tracers(content, sample) if numbered else names
    _require_same_bins(len(names), sample, nz)
    steps = np.diff([sacc_format.split_name(name)[1] for name in names])
    means = np.array([_mean_redshift(content.tracers.get(name)) for name in names])
    by_mean = [names[place] for place in np.argsort(means)[np.argsort(np.argsort(nz.mean))]]
    rising = not np.any(np.diff(means) < -SAME_MEAN)
    if numbered and np.all(steps == 1):  # They count the bins.
        if rising or by_mean == names:
            return names
    elif np.all(np.diff(np.sort(means)) > SAME_MEAN):
        return by_mean
    elif numbered and rising and steps.all() and names == sorted(names):
        return names
    listed = ", ".join(
        f"{name} ({f'mean z {mean:.2f}' if np.isfinite(mean) else 'no n(z)'})"
        for name, mean in zip(names, means, strict=True)
    )
    raise InputError(
        f"its {sample} tracers do not show which is which of the run's bins: {listed}. Name them "
        f"{sample}_0, {sample}_1 and so on, in the order of the run's bins and of their own n(z)"
    )


def _mean_redshift(tracer: Any) -> float:
    if not hasattr(tracer, "nz"):
        return np.nan
    with np.errstate(invalid="ignore"):
        return float(trapezoid(tracer.z * tracer.nz, tracer.z) / trapezoid(tracer.nz, tracer.z))


def _require_same_bins(count: int, sample: str, nz: RedshiftDistribution) -> None:
    if count != nz.n_bins:
        raise InputError(f"it has {count} {sample} bins, and the run has {nz.n_bins}")
