"""A HEALPix mask in a FITS file, as its area and random points."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.errors import InputError, require_extra

#: HEALPix marks a pixel without data by -1.6375e30.
UNSEEN_BELOW = -1e30


def sample_mask(
    path: Path, count: int, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, float]:
    """Draw points from a map of the share of each pixel that was observed.

    Parameters
    ----------
    path
        A map of the whole sky, or a table of PIXEL and values, in either ordering.
    count
        The number of points.
    rng
        Draws them.

    Returns
    -------
    longitude, latitude : ndarray
        Shape (count,), in degrees and in the map's own frame.
    area_deg2 : float
        The observed area.
    """
    require_extra("cosmo", "astropy_healpix")
    from astropy_healpix import HEALPix

    try:
        with fits.open(path) as extensions:
            header, table = extensions[1].header, extensions[1].data
            grid = HEALPix(int(header["NSIDE"]), order=header["ORDERING"])
            listed = header.get("INDXSCHM") == "EXPLICIT" or table.names[0].upper() == "PIXEL"
            values = table.field(int(listed)).ravel()
            rows = np.flatnonzero((values > UNSEEN_BELOW) & (values != 0))
            pixels = table.field(0).ravel()[rows].astype(np.int64) if listed else rows
            share = values[rows].astype(float)
    except (OSError, LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a HEALPix map in FITS, with NSIDE and ORDERING: {error}"
        ) from error
    if not (np.all((pixels >= 0) & (pixels < grid.npix)) if listed else len(values) == grid.npix):
        raise InputError(f"{path} does not have the pixels of its NSIDE, {grid.nside}")
    if not share.size or share.min() < 0 or share.max() > 1 + 1e-6:
        raise InputError(
            f"{path} must hold each pixel's observed share, from 0 to 1, and not all zero. Its "
            f"values run from {share.min(initial=0):.3g} to {share.max(initial=0):.3g}"
        )
    chosen = rng.choice(pixels, count, p=share / share.sum())
    longitude, latitude = grid.healpix_to_lonlat(chosen, *rng.random((2, count)))
    return longitude.deg, latitude.deg, float(share.sum() * grid.pixel_area.to_value("deg2"))
