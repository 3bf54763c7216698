"""The cost of a photo-z beside an assignment's, and the time and memory of a direct run.

The `kids-source` mock's wide catalogue is written again and again, to twenty million rows.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from threadpoolctl import threadpool_limits
from timing import median_seconds

import phenoz
from phenoz.calibration import GalaxyBins
from phenoz.mock import PRESETS

DISTINCT, BLOCK_ROWS = 500_000, 4096
QUANTILES = (0.16, 0.5, 0.84)


def write_survey(folder, rows):
    """Return a configuration with bins by galaxy, whose wide catalogue has this many `rows`."""
    if not (path := folder / "config.yaml").exists():
        phenoz.write_mock(replace(PRESETS["kids-source"], galaxies=DISTINCT), folder)
    config = yaml.safe_load(path.read_bytes())
    (copies := folder / f"wide-{rows}").mkdir(exist_ok=True)
    for number in range(len(list(copies.iterdir())), rows // DISTINCT):
        (copies / f"{number:04}.parquet").hardlink_to(folder / config["wide"]["path"])
    config["wide"] |= {"path": copies.name, "id": None}
    config["tomography"] = {"edges": config["tomography"]["edges"], "by": "galaxy"}
    (path := folder / "by_galaxy.yaml").write_text(yaml.safe_dump(config | {"output": "by_galaxy"}))
    return path


def costs(results):
    """Return the CPU microseconds, for one galaxy, of a photo-z with its bin and of a cell."""
    flux, flux_err = (np.tile(each, (100, 1)) for each in results.wide_photometry)
    bins = GalaxyBins(np.array(results.summary["config"]["tomography"]["edges"]))

    def photo_z():
        for block in np.array_split(flux, len(flux) // BLOCK_ROWS):
            pdfs = results.photo_z_model.photo_z(block)
            [bins.assign(pdfs), *map(pdfs.quantile, QUANTILES)]

    def assign():
        results.wide_maps[0].assign(flux, flux_err, threads=1, device="cpu")

    with threadpool_limits(1):
        return [1e6 * median_seconds(work) / len(flux) for work in (photo_z, assign)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="For the catalogues and the run: 1 GB.")
    parser.add_argument("--rows", type=float, default=2e7)
    given = parser.parse_args()
    shutil.rmtree(given.folder / "by_galaxy", ignore_errors=True)
    config, start = write_survey(given.folder, int(given.rows)), time.perf_counter()
    subprocess.run([sys.executable, "-m", "phenoz", "run", config], check=True)
    wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    results = phenoz.Results.open(given.folder / "by_galaxy")
    (photo_z, cell), model = costs(results), results.photo_z_model
    print(f"{results.summary['rows']['wide']['read']:,} rows in {len(model.features.noise)} bands:")
    print(f"{wall:.0f} s ({usage.ru_utime:.0f} s of CPU) and {usage.ru_maxrss / 1e6:.2f} GB.")
    print(f"A photo-z on {len(model.kernel.centres)} centres takes {photo_z:.2f} µs,")
    print(f"which is {photo_z / cell:.1f} assignments of {cell:.2f} µs.")


if __name__ == "__main__":
    main()
