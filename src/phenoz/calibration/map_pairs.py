"""A deep and a wide map together, from their galaxies to the n(z) of their bins.

Source bins share one pair of maps (Campos et al. 2024). Each lens bin has a pair of its own
(Giannini et al. 2025), and the functions that follow take a list of pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, row_blocks
from phenoz.calibration.assessment import Assessment, assess_redshifts
from phenoz.calibration.estimator import DEFAULT_ESTIMATOR, Calibration, Estimator, calibrate
from phenoz.calibration.maps import (
    BLOCK_ROWS,
    DeepGalaxies,
    DeepMap,
    WideCounts,
    WideMap,
    cell_positions,
    checked_weights,
)
from phenoz.calibration.reweighting import Resemblance, resemblance
from phenoz.calibration.sample import SPECTRUM_WEIGHT, CalibrationSample, Injections
from phenoz.calibration.tomography import Binning
from phenoz.errors import InputError, blaming
from phenoz.nz import RedshiftDistribution
from phenoz.photometry import main_band, to_luptitude


@dataclass(frozen=True, eq=False, repr=False)
class MapPair:
    """A deep and a wide map, tied together by the injections. `pair_maps` makes one.

    Attributes
    ----------
    deep, deep_map, wide_map
        The deep galaxies, and the two maps.
    sample
        The same as cells, which is what an `Estimator` takes.
    resemblance
        How far the galaxies with redshifts are like the rest of their deep cells.
    assessment
        What the photometry says of their redshifts. `deep` holds any that it gave to failures.
    """

    deep: DeepGalaxies
    deep_map: DeepMap
    wide_map: WideMap
    sample: CalibrationSample
    resemblance: Resemblance
    assessment: Assessment


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedPair(MapPair):
    """A `MapPair`, with its bins and their n(z). `calibrate_pair` makes one.

    Attributes
    ----------
    wide
        The wide sample on the wide map.
    estimator
        What made the estimate.
    calibration
        The estimate, and what it rests on.
    """

    wide: WideCounts
    estimator: Estimator
    calibration: Calibration

    @property
    def nz(self) -> RedshiftDistribution:
        """The estimate of each of the pair's bins."""
        return self.calibration.nz


def pair_maps(
    deep: DeepGalaxies,
    deep_map: DeepMap,
    injections: Injections,
    wide_map: WideMap,
    assessment: Assessment | None = None,
    *,
    reweight: bool = True,
    magnitude_band: str | None = None,
) -> MapPair:
    """Tie the two maps together, and test whether the redshifts are a fair sample of their cells.

    Parameters
    ----------
    deep, deep_map
        The deep galaxies, and their map.
    injections, wide_map
        The same galaxies as the wide survey sees them, and the map that they were assigned on.
    assessment
        Of these galaxies, from `assess_redshifts`. By default it is made with that function's own.
    reweight
        Whether galaxies with redshifts are weighted to resemble their cells and their bins.
    magnitude_band
        The deep band that stands for brightness in that test: by default i, or the middle one.

    Returns
    -------
    MapPair
        What `calibrate_pair` takes.

    Raises
    ------
    InputError
        If the injections name galaxies or cells that do not exist, or have unusable weights.
    """
    _require_links(injections, len(deep.flux), wide_map.som.n_cells)
    if len(deep_map.cell) != len(deep.flux):
        raise InputError("it was trained on other galaxies than deep", key="deep_map")
    assessment = assessment or assess_redshifts(deep, magnitude_band=magnitude_band)
    if len(assessment.placed) != len(deep.flux):
        raise InputError("it was made for other galaxies than deep", key="assessment")
    deep = replace(deep, redshifts=assessment.completed(deep.redshifts))
    fields = deep.field
    if deep.appended is not None:
        injections = _with_light_spectra(injections, deep.appended[injections.galaxy])
        fields = 0 * fields  # The spectra's offset from the wide galaxies is their selection.
    sample = CalibrationSample(
        deep_cell=deep_map.cell,
        redshifts=deep.redshifts,
        injections=injections,
        deep_positions=cell_positions(deep_map.som, deep.noise),
        wide_positions=cell_positions(wide_map.som, wide_map.noise),
        wrong=assessment.wrong,
        appended=deep.appended,
    )
    if not sample.has_redshift.any():
        raise InputError("no deep galaxy has both a redshift and a selected injection")
    likeness = resemblance(sample, *_magnitude_and_colours(deep, magnitude_band), fields)
    if reweight:
        sample = replace(
            sample,
            reweighting=likeness.weight,
            proxies=assessment.proxies,
            selection=assessment.selection,
        )
    return MapPair(deep, deep_map, wide_map, sample, likeness, assessment)


def calibrate_pair(
    pair: MapPair,
    wide: WideCounts,
    binning: Binning,
    *,
    estimator: Estimator = DEFAULT_ESTIMATOR,
    seed: int = 1,
) -> CalibratedPair:
    """Put a pair's wide cells in tomographic bins, and estimate each bin's n(z).

    Parameters
    ----------
    pair
        The maps and their injections.
    wide
        The wide sample on the pair's wide map, from `WideMap.count`.
    binning
        The rule for the bins: `EqualCounts`, `Vote`, or `OneBin` for a lens bin.
    estimator
        What turns the pair into galaxy weights; `DES` is the DES scripts' way.
    seed
        Fixes the folds of the cross-fitting.

    Returns
    -------
    CalibratedPair
        Its `nz` is the estimate. `phenoz.uncertainty.error_model` takes a list of them.
    """
    som = pair.wide_map.som
    same_map = np.array_equal((wide.som or som).weights, som.weights)
    if len(wide.weight) != som.n_cells or not same_map:
        raise InputError("it was counted on another map than the pair's", key="wide")
    calibration = calibrate(pair.sample, wide.weight, binning, estimator=estimator, seed=seed)
    maps = pair.deep, pair.deep_map, pair.wide_map, pair.sample, pair.resemblance, pair.assessment
    return CalibratedPair(*maps, wide, estimator, calibration)


def stacked_nz(pairs: Sequence[CalibratedPair]) -> RedshiftDistribution:
    """Return the estimate of every bin of the `pairs`, in their order. They must share a grid."""
    z_edges = pairs[0].nz.z_edges
    if not all(np.array_equal(pair.nz.z_edges, z_edges) for pair in pairs):
        raise InputError(
            "their redshift grids differ. Make one DeepGalaxies, and take each bin's from it.",
            key="pairs",
        )
    return RedshiftDistribution(z_edges, np.vstack([pair.nz.mass for pair in pairs]))


def _magnitude_and_colours(deep: DeepGalaxies, band: str | None) -> tuple[FloatArray, FloatArray]:
    """Work a block at a time, and return colours of which each is contiguous."""
    count, bands = deep.flux.shape
    main = main_band(deep.bands or [""] * bands, band)
    magnitude, colours = np.empty(count), np.empty((count, bands - 1), order="F")
    for rows in row_blocks(count, BLOCK_ROWS):
        level = to_luptitude(deep.flux[rows], deep.noise)
        magnitude[rows], colours[rows] = level[:, main], level[:, :-1] - level[:, 1:]
    return magnitude, colours


def _with_light_spectra(injections: Injections, appended: BoolArray) -> Injections:
    """Spectra are no fair sample, so the `appended` rows alone must say how cells are filled."""
    weight = injections.weight
    if not (weight[appended].any() and weight[~appended].any()):
        raise InputError("both spectra and appended galaxies need some weight", key="deep.appended")
    scale = SPECTRUM_WEIGHT * weight[appended].mean() / weight[~appended].mean()
    return replace(injections, weight=np.where(appended, weight, scale * weight))


def _require_links(injections: Injections, n_galaxies: int, n_cells: int) -> None:
    count = len(injections.galaxy)
    for name, limit in (("galaxy", n_galaxies), ("wide_cell", n_cells)):
        index = getattr(injections, name)
        usable = index.dtype.kind in "iu" and index.shape == (count,)
        if not (usable and np.all((index >= 0) & (index < limit))):
            raise InputError(
                f"it must hold {count:,} whole numbers from 0 to {limit - 1:,}",
                key=f"injections.{name}",
            )
    with blaming("injections"):
        checked_weights(injections.weight, count)
