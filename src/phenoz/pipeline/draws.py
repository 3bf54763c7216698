"""A run's errors: its settings as an error model, and the draws from that."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.calibration.redshifts import NO_CATALOG
from phenoz.config.options import ZeroPointConfig
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.pipeline.deep import BinSubset, DeepSample
from phenoz.pipeline.redshift_catalogs import RedshiftSources
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.colour_offsets import ColourOffsets
from phenoz.uncertainty.ensemble import ErrorModel, Uncertainty, draw_ensemble, error_model
from phenoz.uncertainty.perturbations import ZeroPoints
from phenoz.uncertainty.postprocess import Postprocessed
from phenoz.uncertainty.redshift_bias import bias_shifts

#: Builds a run's error model, given ``map=``. A stage that takes it is keyed by its arguments.
ModelMaker = Callable[..., ErrorModel]


def model_maker(
    config: Config,
    deep: DeepSample,
    pairs: list[CalibratedPair],
    postprocessed: Postprocessed,
    offsets: ColourOffsets | None,
) -> ModelMaker:
    """Return `error_model` with the run's arguments. It is slow, so only stages call it."""
    settings = config.uncertainty
    shifts = None
    if settings.redshift_bias is not None:
        kind, subtracted = settings.redshift_bias, config.calibration.recipe.subtract_bias
        shifts = [_shifts(deep.sources, subset, kind, subtracted) for subset in deep.subsets]
    return partial(
        error_model,
        pairs,
        area_deg2=deep.areas,
        galaxy_bias=config.calibrators.galaxy_bias,
        method=settings.method,
        zero_points=None if config.spectra else _zero_points(settings.zero_points, deep.sources),
        redshift_shifts=shifts,
        colour_offsets=offsets,
        points=min(settings.points, settings.realizations),
        retrained_maps=settings.retrained_maps,
        postprocessing=postprocessed,
        seed=config.seed,
        device=config.compute.device,
    )


def draw_errors(
    make_model: ModelMaker, size: int, for_clustering: bool, by_term: bool, *, workers: Workers
) -> Uncertainty:
    """Build the model, and make `size` draws of it."""
    model = make_model(map=workers.mapper("Modelling the errors"))
    drawing = workers.mapper("Drawing n(z)")
    return draw_ensemble(model, size, for_clustering=for_clustering, by_term=by_term, map=drawing)


def _shifts(
    sources: RedshiftSources, subset: BinSubset, kind: str, subtracted: bool
) -> sparse.csr_array:
    rows = subset.galaxies
    source = np.where(subset.redshifts.point > 0, subset.source, NO_CATALOG)  # Stars stay at 0.
    magnitude, z = sources.magnitude[rows], sources.z[rows]
    return bias_shifts(
        sources.bias_maps,
        magnitude,
        z,
        source,
        by_cell=kind != "catalog",
        subtracted=subtracted,
        fair_spectra=kind == "measured",
    )


def _zero_points(settings: ZeroPointConfig | None, sources: RedshiftSources) -> ZeroPoints | None:
    if settings is None:
        return None
    if settings.reference is None:
        return ZeroPoints(settings.sigma)
    if (reference := sources.field_names.index(str(settings.reference))) not in sources.field:
        raise InputError(
            f'no galaxy in use is in "{settings.reference}"',
            key="uncertainty.zero_points.reference",
        )
    return ZeroPoints(settings.sigma, reference)
