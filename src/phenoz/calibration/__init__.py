"""From photometry and redshifts to tomographic bins and their n(z).

Start from `DeepGalaxies.from_arrays`, `train_deep_map` and `train_wide_map`. `pair_maps` ties the
two maps together by the `Injections`, and `calibrate_pair` gives the bins and their n(z).

Equation numbers are those of Campos et al. (2024).
"""

from phenoz.calibration.assessment import Assessment, assess_redshifts
from phenoz.calibration.direct import with_survey_noise
from phenoz.calibration.estimator import (
    DES,
    Calibration,
    CellEstimator,
    Estimator,
    Sharing,
    calibrate,
)
from phenoz.calibration.gold import GoldMaps, train_gold
from phenoz.calibration.map_pairs import (
    CalibratedPair,
    MapPair,
    calibrate_pair,
    pair_maps,
    stacked_nz,
)
from phenoz.calibration.maps import (
    DeepGalaxies,
    DeepMap,
    DeepMapOptions,
    WideCounts,
    WideMap,
    train_deep_map,
    train_wide_map,
    wide_map_shape,
)
from phenoz.calibration.negative_weights import cancel_negative_weights
from phenoz.calibration.photo_z import GalaxyBins, PhotoZQuality, photo_z_quality
from phenoz.calibration.postprocessing import Postprocessing
from phenoz.calibration.redshift_model import (
    RedshiftModel,
    RedshiftPDFs,
    TrainedModel,
    learn_redshifts,
)
from phenoz.calibration.redshifts import Redshifts, redshift_grid
from phenoz.calibration.reweighting import Resemblance
from phenoz.calibration.sample import (
    CalibrationSample,
    CellRedshifts,
    Injections,
    deep_cell_redshifts,
    wide_cell_redshifts,
)
from phenoz.calibration.synthesis import Synthesized, synthesize
from phenoz.calibration.tomography import NO_BIN, Binning, EqualCounts, OneBin, Vote

__all__ = [
    "DES",
    "NO_BIN",
    "Assessment",
    "Binning",
    "CalibratedPair",
    "Calibration",
    "CalibrationSample",
    "CellEstimator",
    "CellRedshifts",
    "DeepGalaxies",
    "DeepMap",
    "DeepMapOptions",
    "EqualCounts",
    "Estimator",
    "GalaxyBins",
    "GoldMaps",
    "Injections",
    "MapPair",
    "OneBin",
    "PhotoZQuality",
    "Postprocessing",
    "RedshiftModel",
    "RedshiftPDFs",
    "Redshifts",
    "Resemblance",
    "Sharing",
    "Synthesized",
    "TrainedModel",
    "Vote",
    "WideCounts",
    "WideMap",
    "assess_redshifts",
    "calibrate",
    "calibrate_pair",
    "cancel_negative_weights",
    "deep_cell_redshifts",
    "learn_redshifts",
    "pair_maps",
    "photo_z_quality",
    "redshift_grid",
    "stacked_nz",
    "synthesize",
    "train_deep_map",
    "train_gold",
    "train_wide_map",
    "wide_cell_redshifts",
    "wide_map_shape",
    "with_survey_noise",
]
