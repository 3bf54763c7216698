"""The stage that measures a run's colour offsets, and the check that names them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.config.schema import Config
from phenoz.photometry import main_band
from phenoz.pipeline.per_galaxy import Samples
from phenoz.pipeline.pricing import Pricing
from phenoz.results.summary import Check
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.colour_offsets import ColourOffsets, measure_offsets
from phenoz.uncertainty.terms import ErrorSource

#: An offset is named from this many times its error, and from this many magnitudes.
CLEAR, SMALLEST = 3.0, 0.01
#: Offsets are given against the main band, unless they sum to this much more than against another.
PREFERENCE = 0.5


def offset_measurer(
    config: Config, samples: Samples, pairs: list[CalibratedPair]
) -> Callable[..., ColourOffsets]:
    """Return `measure_offsets` with the run's arguments, but for ``map=``."""
    deep, trained = samples.deep, samples.learnt.trained
    by_model = trained is not None and (config.spectra or config.tomography.by == "galaxy")
    wide = [samples.subsample.with_label(subset.label) for subset in deep.subsets]
    flux, flux_err = deep.injections.flux, deep.injections.flux_err
    rows = [subset.injections if len(pairs) > 1 else slice(None) for subset in deep.subsets]
    by_column = config.tomography.by_column and not config.spectra
    return partial(
        measure_offsets,
        pairs,
        [(galaxies.flux, galaxies.weight) for galaxies in wide],
        [(flux[each], flux_err[each]) for each in rows],
        area_deg2=deep.areas,
        galaxy_bias=config.calibrators.galaxy_bias,
        colour_selected=config.injections == "synthesize" or by_column,
        photo_z=trained.model if trained and by_model else None,
        seed=config.seed,
    )


def compare_colours(measure: Callable[..., ColourOffsets], *, workers: Workers) -> ColourOffsets:
    """Run what `offset_measurer` gave."""
    return measure(map=workers.mapper("Comparing colours"))


def offset_check(config: Config, offsets: ColourOffsets | None, pricing: Pricing) -> Check | None:
    """Name the bands whose offsets are clear. The check passes, since the errors hold them."""
    if offsets is None:
        return None
    others = "spectra" if config.spectra else "injections"
    found = _clear_offsets(config.wide.bands, offsets, others)
    if found and config.spectra:
        found += " Spectra that were chosen by colour can look so too."
    elif found and config.tomography.by_column:  # The bins' edges stay put, and mislead the fit.
        found = (
            f"The wide sample's colours are offset from those of the {others}, in an unknown band."
        )
    advice = " Check the zero points and the extinction corrections." * bool(found)
    found = found or f"No band of the wide sample is clearly offset from the {others}."
    return Check("colour_offsets", True, found + pricing.held(ErrorSource.COLOUR_OFFSETS) + advice)


def _clear_offsets(bands: Sequence[str], offsets: ColourOffsets, others: str) -> str:
    """Only differences are measured, so give them against the band that leaves the least."""
    against = [offsets.against(band) for band in range(len(bands))]
    clear = [
        np.flatnonzero(np.abs(offset) > np.maximum(CLEAR * error, SMALLEST))
        for offset, error in against
    ]
    main = main_band(bands, None)
    references = [band for band in range(len(bands)) if len(clear[band])]
    if not references:
        return ""
    sizes = {band: np.abs(against[band][0]).sum() for band in references}
    reference = min(references, key=lambda band: sizes[band] / (1 + PREFERENCE * (band == main)))
    offset, error = against[reference]
    listed = " and ".join(
        f"{abs(offset[n]):.3f} ± {error[n]:.3f} mag {'fainter' if offset[n] > 0 else 'brighter'} "
        f"in {bands[n]}"
        for n in clear[reference].tolist()
    )
    return f"Relative to {bands[reference]}, the wide sample is {listed} than the {others}."
