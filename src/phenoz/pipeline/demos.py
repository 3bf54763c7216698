"""Examples: each writes its catalogues and a configuration, and knows its true redshifts."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.errors import InputError, did_you_mean
from phenoz.mock import PRESETS
from phenoz.pipeline.mock_files import write_mock
from phenoz.pipeline.outputs.results import Results
from phenoz.pipeline.storage.folder import writing_example
from phenoz.pipeline.workers import Progress, no_progress

FILES = ("config.yaml", "wide.parquet", "deep.parquet", "injections.parquet")

SDSS_FILE = "kcorrect/data/test/gst_tests_small.fits"
SDSS_DEEP_GALAXIES = 5000
SDSS_INJECTIONS = 10
#: The imagined wide survey's noise in nanomaggies: signal-to-noise near 25 at r = 17.7.
SDSS_WIDE_NOISE = {"g": 2.0, "r": 3.0, "i": 4.5}
SDSS_CONFIG = """\
# Real SDSS galaxies. Half are the deep sample; the others are seen with more noise in three bands.
output: out
seed: 1
wide:
  path: wide.parquet
  bands: [g, r, i]
  flux: flux_{band}
  flux_err: flux_err_{band}
  zero_point: 22.5            # nanomaggies
  select: flux_r > 85         # r < 17.7, applied to the injections too
deep:
  path: deep.parquet
  bands: [u, g, r, i, z]
  flux: flux_{band}
  flux_err: flux_err_{band}
  zero_point: 22.5
  id: id
  redshift: z
  area_deg2: .inf             # drawn from the same sky as the wide sample
injections:
  path: injections.parquet
  deep_id: deep_id
tomography:
  count: 4
"""


def write_sdss(folder: Path) -> None:
    """Split the SDSS galaxies that kcorrect ships into a deep and a noisier wide sample."""
    table = fits.getdata(str(distribution("kcorrect").locate_file(SDSS_FILE)))
    flux, z = table["MODELFLUX"].astype(np.float64), table["Z"].astype(np.float64)
    with np.errstate(divide="ignore"):
        flux_err = table["MODELFLUX_IVAR"].astype(np.float64) ** -0.5
    rng = np.random.default_rng(1)
    deep, wide = np.split(rng.permutation(len(z)), [SDSS_DEEP_GALAXIES])
    injected = np.repeat(deep, SDSS_INJECTIONS)

    def observe(rows: np.ndarray, added_noise: dict[str, float]) -> dict[str, FloatArray]:
        columns = {}
        for band, noise in added_noise.items():
            index = "ugriz".index(band)
            columns[f"flux_{band}"] = flux[rows, index] + noise * rng.standard_normal(len(rows))
            columns[f"flux_err_{band}"] = np.hypot(flux_err[rows, index], noise)
        return columns

    catalogs = {
        "deep": {"id": deep, "z": z[deep], **observe(deep, dict.fromkeys("ugriz", 0.0))},
        "wide": {"z_true": z[wide], **observe(wide, SDSS_WIDE_NOISE)},
        "injections": {"deep_id": injected, **observe(injected, SDSS_WIDE_NOISE)},
    }
    for name, columns in catalogs.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")


DEMOS = ("sdss", *PRESETS)


def write_demo(name: str, folder: Path, progress: Progress = no_progress) -> Path:
    """Write the example `name` in `folder`, and return the path of its configuration."""
    if name not in DEMOS:
        raise InputError(
            f'there is no demo "{name}".{did_you_mean(name, DEMOS)} The demos: {", ".join(DEMOS)}.'
        )
    if name in PRESETS:
        return write_mock(name, folder, progress=progress)
    with writing_example(folder, FILES, SDSS_CONFIG) as staging:
        write_sdss(staging)
    return folder / FILES[0]


def true_means(results: Results, z_true: FloatArray) -> FloatArray:
    """Return each bin's true mean redshift, given that of every row of the wide catalogue."""
    assigned = pq.read_table(results.folder / "assignments", columns=["row", "bin", "weight"])
    row, number, weight = (column.to_numpy() for column in assigned.columns)
    return np.bincount(number, weight * z_true[row])[1:] / np.bincount(number, weight)[1:]
