"""Each map's cells: as the report draws them, and as the tables in ``maps/``."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.arrays import FloatArray
from phenoz.calibration.sample import deep_cell_redshifts, wide_cell_redshifts
from phenoz.catalog import Catalog, Galaxies
from phenoz.photometry import main_band, to_luptitude
from phenoz.pipeline.maps import typical_errors
from phenoz.pipeline.products import Products
from phenoz.report.map_figures import MapView
from phenoz.som import SOM


def map_views(products: Products) -> list[tuple[MapView, MapView]]:
    """Return the deep and the wide map of each pair."""
    wide_maps, inputs = products.wide_maps, products.inputs
    counts = products.by_map("count")
    views = []
    for pair, wide_map, count in zip(products.pairs, wide_maps.maps, counts, strict=True):
        deep_map = pair.deep_map.som
        deep = MapView(
            *_photometry(deep_map, products.deep.deep, inputs.deep),
            count=np.bincount(pair.deep_map.cell, minlength=deep_map.n_cells),
            redshifts=deep_cell_redshifts(pair.sample),
        )
        wide = MapView(
            *_photometry(wide_map, products.subsample.galaxies, inputs.wide.catalog),
            count=count.astype(np.int64),
            redshifts=wide_cell_redshifts(pair.sample),
            cell_bin=None if products.config.is_lens else products.cell_bin,
        )
        views.append((deep, wide))
    return views


def _photometry(
    som: SOM, galaxies: Galaxies, catalog: Catalog
) -> tuple[tuple[int, int], list[str], FloatArray, int, bool]:
    # Luptitudes softened well below the noise: magnitudes, but finite at any flux.
    magnitudes = to_luptitude(som.weights, 0.1 * typical_errors(galaxies))
    return (
        som.shape,
        catalog.bands,
        magnitudes,
        main_band(catalog.bands, None),
        catalog.zero_point is not None,
    )


def write_cell_tables(
    products: Products, views: list[tuple[MapView, MapView]], folder: Path
) -> None:
    """Write a table of the deep cells, the wide cells, and those of any cleaning."""
    deep, wide = (_table(maps) for maps in zip(*views, strict=True))
    wide = wide.append_column("weight", [products.wide_cells.value.total("weight")])
    wide = wide.append_column("bin", [products.cell_bin])
    pq.write_table(deep, folder / "deep_cells.parquet")
    pq.write_table(wide, folder / "wide_cells.parquet")
    if (cleaning := products.subsample.cleaning) is not None:
        cells = {
            "cell": np.arange(len(cleaning.score)),
            "score": cleaning.score,
            "removed": cleaning.removed,
        }
        pq.write_table(pa.table(cells), folder / "cleaning_cells.parquet")


def _table(views: tuple[MapView, ...]) -> pa.Table:
    return pa.concat_tables(
        pa.table(
            {
                "map": np.full(len(view.count), number),
                "cell": np.arange(len(view.count)),
                "n_galaxies": view.count,
                "n_redshifts": view.redshifts.count,
                "mean_z": view.redshifts.mean,
                "sigma_z": view.redshifts.sigma,
            }
        )
        for number, view in enumerate(views, start=1)
    )
