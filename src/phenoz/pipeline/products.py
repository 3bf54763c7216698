"""What the stages of a run make."""

from dataclasses import dataclass, replace

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import DES, Calibration, CalibrationSample, Estimator
from phenoz.calibration.estimator import weight_by_bin
from phenoz.calibration.reweighting import Resemblance
from phenoz.config.schema import CalibrationConfig, Config
from phenoz.nz import RedshiftDistribution, sawtooth, smooth
from phenoz.pipeline.deep.sample import BinSubset, DeepSample
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.maps import DeepMap
from phenoz.pipeline.survey.regions import Regions
from phenoz.pipeline.survey.streaming import CellSums
from phenoz.pipeline.survey.subsample import Subsample
from phenoz.pipeline.survey.wide_maps import WideMaps
from phenoz.runtime.store import Stage
from phenoz.uncertainty.redshift_bias import BiasMap
from phenoz.uncertainty.response import FixedBins
from phenoz.uncertainty.sample_variance import Fields


def estimator_for(settings: CalibrationConfig) -> Estimator:
    """Return the configured estimator."""
    estimator = DES if settings.estimator == "des" else Estimator()
    return replace(estimator, conditioning=settings.conditioning)


@dataclass(frozen=True, eq=False)
class PlacedSample:
    """The deep galaxies of a deep and a wide map: all the source bins', or one lens bin's."""

    members: BinSubset
    deep_map: DeepMap
    fields: Fields
    resemblance: Resemblance
    sample: CalibrationSample


@dataclass(frozen=True, eq=False)
class MapPair(PlacedSample):
    """The same, calibrated."""

    calibration: Calibration


@dataclass(frozen=True, eq=False)
class Products:
    """Everything up to the estimate of n(z). `stage` stands for it in the keys of later stages."""

    config: Config
    inputs: Inputs
    subsample: Subsample
    deep: DeepSample
    wide_maps: WideMaps
    regions: list[Regions]
    wide_cells: Stage[CellSums]
    pairs: list[MapPair]
    stage: Stage[list[Calibration]]

    @property
    def mass(self) -> FloatArray:
        """Every bin's estimate, before any smoothing or pile-up."""
        return np.vstack([pair.calibration.nz.mass for pair in self.pairs])

    @property
    def nz(self) -> RedshiftDistribution:
        """The estimate for every bin."""
        return self.finished(self.mass)

    def smoothed(self, mass: FloatArray) -> RedshiftDistribution:
        """Return rows of `mass`, filtered and made of triangles if the configuration asks."""
        settings = self.config.calibration
        nz = RedshiftDistribution(self.deep.z_edges, mass)
        nz = nz if settings.smoothing is None else smooth(nz, settings.smoothing)
        return sawtooth(nz, keep_width=settings.sawtooth != "des") if settings.sawtooth else nz

    def finished(self, mass: FloatArray) -> RedshiftDistribution:
        """Return the same, piled up if the configuration asks."""
        nz, z_max = self.smoothed(mass), self.config.calibration.z_max
        return nz if z_max is None else nz.pile_up(z_max)

    def fixed_bins(self) -> list[FixedBins]:
        """Return each pair's estimate, ready to be perturbed."""
        estimator, fixed = estimator_for(self.config.calibration), []
        for pair, weight in zip(self.pairs, self.by_map("weight"), strict=True):
            cell_bin, galaxies = pair.calibration.cell_bin, pair.members.galaxies
            bin_weight = weight_by_bin(weight, cell_bin, pair.calibration.nz.n_bins)
            fixed.append(
                FixedBins(pair.sample, bin_weight, cell_bin, estimator, pair.fields, galaxies)
            )
        return fixed

    @property
    def bias_maps(self) -> list[tuple[str, BiasMap]]:
        """The name and bias map of each photometric catalogue."""
        named = zip(self.config.deep.catalogs, self.deep.candidates.bias_maps, strict=True)
        return [(catalog.title, found) for catalog, found in named if found is not None]

    @property
    def cell_bin(self) -> IntArray:
        """The bin of each cell of the wide maps, from 1, with 0 for none."""
        tables = [pair.calibration.cell_bin + 1 + index for index, pair in enumerate(self.pairs)]
        return np.concatenate(tables)

    def by_map(self, name: str) -> list[FloatArray]:
        """Return one of the wide sample's sums for each cell of each map."""
        return self.wide_maps.split(self.wide_cells.value.total(name))

    def by_bin(self, name: str) -> FloatArray:
        """Return one of the wide sample's sums for each bin."""
        return np.bincount(self.cell_bin, self.wide_cells.value.total(name))[1:].astype(np.float64)
