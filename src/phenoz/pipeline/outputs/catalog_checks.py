"""Checks on the redshift catalogues and the star cut, which speak only where something is wrong."""

from collections.abc import Iterator

import numpy as np

from phenoz.calibration.redshifts import merge, quality
from phenoz.pipeline.deep.redshift_catalogs import colour_correlation
from phenoz.pipeline.deep.redshifts import is_spectroscopic
from phenoz.pipeline.products import Products
from phenoz.pipeline.survey.lens_selection import STEPS
from phenoz.results.summary import Check
from phenoz.uncertainty.redshift_bias import ASSUMED_SCATTER

MIN_COMPARED = 30
#: Against spectra, over 1 + z. Catalogues fit to calibrate with are well inside these.
MAX_BIAS, MAX_OUTLIERS = 0.02, 0.12
#: A rank correlation under this many times its noise is what shuffled redshifts would give.
MIN_CORRELATION_SIGMA, MIN_CORRELATED = 3.0, 100
MAX_STAR_SHARE, MIN_STAR_SAMPLE = 0.2, 10_000


def catalog_checks(products: Products) -> list[Check]:
    """Return the faults found."""
    messages = [
        f'The redshift catalogue "{catalog.title}" {fault}'
        for index, catalog in enumerate(products.config.deep.catalogs)
        for fault in _faults(products, index)
    ]
    found = [Check("redshift_catalogs", False, message) for message in messages]
    return found + [Check("star_cut", False, message) for message in _star_faults(products)]


def _faults(products: Products, index: int) -> Iterator[str]:
    settings, sample = products.config.deep, products.deep
    if sample.catalog_counts[index].used == 0:
        yield "gives no redshift within its limits by field, magnitude and bin."
        return
    if not any(np.any(members.source == index) for members in sample.members):
        return
    if (bias_map := sample.candidates.bias_maps[index]) and not bias_map.measured:
        yield (
            "shares too few galaxies with spectra for its bias to be measured. The errors assume "
            f"that it is within {ASSUMED_SCATTER:g} (1 + z)."
        )
    z = sample.candidates.z[:, index]
    others = is_spectroscopic(settings) & (np.arange(len(settings.catalogs)) != index)
    found = quality(z, merge(sample.candidates.z, others)[0])
    if found and found.matches >= MIN_COMPARED:
        if abs(found.bias) > MAX_BIAS or found.outlier_rate > MAX_OUTLIERS:
            yield (
                f"disagrees with the spectra of {found.matches:,} of its galaxies: its bias is "
                f"{found.bias:+.3f} (1 + z), with {found.outlier_rate:.0%} outliers. One of "
                "them is wrong. Check their columns, and select only secure spectra."
            )
    elif settings.catalogs[index].path and (count := np.isfinite(z).sum()) >= MIN_CORRELATED:
        correlation = colour_correlation(z, sample.deep)
        if correlation < MIN_CORRELATION_SIGMA / np.sqrt(count):
            yield (
                f"has redshifts that do not follow its galaxies' colours (rank correlation "
                f"{correlation:.2f}). Check that it is matched to the right galaxies."
            )


def _star_faults(products: Products) -> Iterator[str]:
    if products.config.selection.stars is None:
        return
    removed = products.wide_cells.value.removed[STEPS.index("star_cut"), products.wide_maps.labels]
    share = removed / (removed + products.by_bin("count"))
    advice = "Check that w1_mag is an AB magnitude (Vega + 2.699), and the lines."
    if share.max() > MAX_STAR_SHARE:
        yield f"The star cut removes {share.max():.0%} of bin {share.argmax() + 1}. {advice}"
    elif not removed.any() and products.by_bin("count").sum() >= MIN_STAR_SAMPLE:
        yield f"The star cut removes nothing. {advice}"
