"""Parts of a calibration sample, on which an estimate costs less than on the whole."""

from dataclasses import replace

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray, renumbered
from phenoz.calibration.sample import CalibrationSample


def injected_part(sample: CalibrationSample) -> tuple[CalibrationSample, IntArray]:
    """Leave out the galaxies that have no injection, which count in no estimate.

    Parameters
    ----------
    sample
        As from `CalibrationSample.with_injections`.

    Returns
    -------
    part : CalibrationSample
        The other galaxies, with the injections in the same order.
    rows : IntArray
        Their indices in the `sample`.
    """
    rows, galaxy = renumbered(sample.injections.galaxy, len(sample.deep_cell))
    names = "deep_cell", "reweighting", "proxies", "appended", "selection", "stands_for"
    arrays = {name: a[rows] for name in names if (a := getattr(sample, name)) is not None}
    if (wrong := sample.wrong) is not None:
        wrong = replace(wrong, share=wrong.share[rows], error=wrong.error[rows])
    injections, redshifts = replace(sample.injections, galaxy=galaxy), sample.redshifts.take(rows)
    return replace(sample, redshifts=redshifts, injections=injections, wrong=wrong, **arrays), rows


def fair_part(
    sample: CalibrationSample, most: int, rng: np.random.Generator
) -> tuple[CalibrationSample, BoolArray]:
    """Keep some of the galaxies at random, with weights that stand for them all.

    Parameters
    ----------
    sample
        The deep galaxies on their maps.
    most
        About this many are kept of those with redshifts, and as many of those without.
    rng
        Chooses them. It is not used if all are kept.

    Returns
    -------
    part : CalibrationSample
        Those galaxies.
    kept : BoolArray
        Shape (injections,): which of the `sample`'s injections are in it.
    """
    known, galaxy = sample.redshifts.known.astype(np.intp), sample.injections.galaxy
    stands_for = np.maximum(np.bincount(known) / most, 1)[known]
    if stands_for.max() == 1:
        return sample, np.ones(len(galaxy), dtype=bool)
    kept = rng.random(len(known)) * stands_for < 1
    return standing_for(sample, kept, stands_for)[0], kept[galaxy]


def standing_for(
    sample: CalibrationSample, kept: BoolArray, stands_for: FloatArray
) -> tuple[CalibrationSample, IntArray]:
    """Do as `injected_part` for the `kept` galaxies, each of which `stands_for` so many."""
    injections = sample.injections.take(kept[sample.injections.galaxy])
    injections = replace(injections, weight=injections.weight * stands_for[injections.galaxy])
    return injected_part(replace(sample, injections=injections, stands_for=stands_for))
