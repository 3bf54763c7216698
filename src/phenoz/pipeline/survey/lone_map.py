"""Training a wide map on one catalogue, outside a run, for a run to import."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from phenoz.catalog import Catalog, CatalogSettings
from phenoz.config.loading import validate
from phenoz.config.samples import SelectionConfig
from phenoz.config.schema import MapConfig, SomConfig, TomographyConfig
from phenoz.config.stages import ComputeConfig
from phenoz.errors import InputError
from phenoz.parallel import no_progress
from phenoz.pipeline.maps import wide_side
from phenoz.pipeline.survey.lens_selection import LensSelection
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.pipeline.survey.subsample import draw_subsample
from phenoz.runtime.workers import start_workers
from phenoz.som import SOM


def train_lone_map(keys: Mapping[str, Any], *, shape: Sequence[int] | None, seed: int) -> SOM:
    """Return the SOMF map, at `ZERO_POINT`, of the catalogue with these configuration `keys`.

    By default it is sized as if the galaxies were a run's injections.
    """
    shape = validate(MapConfig, {"shape": shape}, Path.cwd()).shape
    catalog = Catalog.open(validate(CatalogSettings, keys, Path.cwd()), key="catalog")
    if catalog.zero_point is None:
        raise InputError(
            "this is needed to use the map on other catalogues", key="catalog.zero_point"
        )
    uncut = LensSelection(SelectionConfig(), tuple(catalog.bands))
    reader, compute = SurveyReader(catalog, TomographyConfig(), uncut), ComputeConfig()
    with start_workers(compute, None, no_progress) as workers:
        size, rows = SomConfig().training_rows, compute.chunk_rows
        galaxies = draw_subsample(reader, workers, size=size, seed=seed, chunk_rows=rows).galaxies
    side = wide_side(len(galaxies), len(galaxies))
    shape = shape or (side, side)
    return SOM.train(galaxies.flux, galaxies.flux_err, shape=shape, seed=seed, bands=catalog.bands)
