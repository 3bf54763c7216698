"""The redshift sample's make-up and quality, for the summary and the report."""

from dataclasses import asdict
from typing import Any

import numpy as np

from phenoz.calibration.redshifts import quality
from phenoz.photometry import main_band
from phenoz.pipeline.deep.redshift_catalogs import DEC, RA
from phenoz.pipeline.deep.redshifts import is_spectroscopic
from phenoz.pipeline.products import Products
from phenoz.report.sample_sections import BinMakeUp, RedshiftSampleView


def redshift_counts(products: Products) -> dict[str, int]:
    """Count the deep galaxies in use by what is known of their redshifts."""
    point, z_max = products.deep.point, products.config.calibration.z_max
    impossible = np.isinf(products.deep.candidates.z).any(axis=1) & np.isnan(point)
    groups = {"known": np.isfinite(point), "unknown": np.isnan(point) & ~impossible}
    groups |= {"impossible": impossible} | ({"beyond_z_max": point > z_max} if z_max else {})
    return {name: int(group.sum()) for name, group in groups.items()}


def redshift_catalogs(products: Products) -> list[dict[str, Any]]:
    """Describe each catalogue: its rows, its share of each bin's n(z), and its quality."""
    deep, candidates = products.config.deep, products.deep.candidates
    spectra, entries = candidates.spectra(deep), []
    for index, catalog in enumerate(deep.catalogs):
        shares = [(p.members.source == index) @ p.calibration.galaxy_weight for p in products.pairs]
        tested = catalog.kind == "photometric" and quality(candidates.z[:, index], spectra)
        entries.append(
            {
                "name": catalog.title,
                "kind": catalog.kind,
                "rows": products.deep.catalog_counts[index].as_dict(),
                "share": np.concatenate(shares).tolist(),
                "against_spectra": asdict(tested) if tested else None,
            }
        )
    return entries


def redshift_view(products: Products) -> RedshiftSampleView:
    """Return what the report draws of the redshift sample."""
    settings, sample = products.config.deep, products.deep
    candidates, extra = sample.candidates, sample.deep.extra
    bins = []
    for pair in products.pairs:
        found = pair.sample.injections
        for index in range(pair.calibration.nz.n_bins):
            inside = pair.calibration.cell_bin[found.wide_cell] == index
            weight = np.bincount(found.galaxy, found.weight * inside, len(pair.members.galaxies))
            bins.append(BinMakeUp(pair.members.galaxies, pair.members.source, 1.0 * weight))
    band = settings.bands[main_band(settings.bands, settings.magnitude_band)]
    return RedshiftSampleView(
        names=[c.title for c in settings.catalogs] + ["p(z)"] * (settings.redshift_pdf is not None),
        photo_z={int(n): candidates.z[:, n] for n in np.flatnonzero(~is_spectroscopic(settings))},
        spectra=candidates.spectra(settings),
        magnitude=candidates.magnitude,
        magnitude_name=f"{band} magnitude"
        + " (relative)" * (products.inputs.deep.zero_point is None),
        fields=list(settings.areas),
        field=candidates.field,
        position=(extra[RA], extra[DEC]) if RA in extra else None,
        bins=bins,
    )
