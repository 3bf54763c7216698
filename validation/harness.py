"""What the science checks share: runs on mocks, their truth, and tables."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from phenoz.pipeline.ensemble.model import ErrorModel
from phenoz.pipeline.ensemble.stage import draw_ensemble
from phenoz.pipeline.findings import find

from phenoz.calibration import Redshifts, redshift_grid
from phenoz.commands.examples import mock_config, write_catalogs
from phenoz.config.loading import parse_yaml, validate
from phenoz.config.schema import Config
from phenoz.mock import PRESETS, Universe
from phenoz.nz import RedshiftDistribution
from phenoz.parallel import no_progress
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.stages import run_stages
from phenoz.runtime.store import Store
from phenoz.runtime.workers import start_workers

ROOT = Path(__file__).resolve().parents[1]
FIGURES = ROOT / "docs/figures"
DATA = Path(os.environ.get("PHENOZ_TEST_DATA", ROOT.parent / "shared/data"))
SOURCE, LENS = "des-y3-source", "des-y6-lens"
NAMES = {SOURCE: "Sources", LENS: "Lenses"}


def universe(name, seed, effects, **sizes):
    """Return a mock whose wide galaxies are unclustered, which is quicker."""
    return Universe(replace(PRESETS[name], **{"wide_clustering": False} | sizes), seed, effects)


def merged(content, changes):
    if isinstance(content, dict) and isinstance(changes, dict):
        return content | {key: merged(content.get(key), new) for key, new in changes.items()}
    return changes


class Survey:
    """A mock's files."""

    def __init__(self, mock, folder):
        self.mock, self.folder = mock, folder
        write_catalogs(mock, folder)

    def config(self, **changes):
        """Return the mock's own configuration, with `changes` merged in."""
        content = parse_yaml(mock_config(self.mock), "the mock")
        quiet = {
            "report": False,
            "modes": False,
            "compute": {"workers": 1},
            "wide": {"regions": []},
        }
        content = merged(merged(content, quiet | {"seed": self.mock.seed}), changes)
        return validate(Config, content, self.folder)

    def estimate(self, **changes):
        """Run the stages up to the estimate."""
        config = self.config(**changes)
        with start_workers(config.compute, None, no_progress) as workers:
            return run_stages(config, Inputs.open(config), Store(self.folder / "store"), workers)

    def findings(self, products):
        """Run the stages after the estimate."""
        with start_workers(products.config.compute, None, no_progress) as workers:
            return find(products, Store(self.folder / "store"), workers)

    def errors(self, products, **settings):
        """Draw the ensemble of an estimate, with these `uncertainty` settings."""
        config = products.config
        changed = config.model_copy(
            update={"uncertainty": config.uncertainty.model_copy(update=settings)}
        )
        with start_workers(config.compute, None, no_progress) as workers:
            model = ErrorModel.of(replace(products, config=changed), workers)
            return draw_ensemble(model, changed.uncertainty.realizations, workers)

    def edit(self, catalog, change):
        """Replace columns of a file with those that `change` makes from all of them."""
        stored = pq.read_table(self.folder / f"{catalog}.parquet")
        columns = {name: stored[name].to_numpy() for name in stored.column_names}
        pq.write_table(pa.table(columns | change(columns)), self.folder / f"{catalog}.parquet")

    def column(self, catalog, name):
        return pq.read_table(self.folder / f"{catalog}.parquet", columns=[name])[name].to_numpy()

    def truth_by_cell(self, products):
        """Return redshift edges, and the wide sample's true weight in each cell and interval."""
        parts = [products.wide_cells.folder / name for name in products.wide_cells.value.parts]
        rows = pq.read_table(parts)
        row, cell, index, weight = (
            rows[n].to_numpy() for n in ("row", "wide_cell", "map", "weight")
        )
        z = self.column("wide", "z_true")[row]
        edges = redshift_grid(z.max(), 0.01)
        spread, starts = Redshifts.from_points(z, edges).mass.tocoo(), products.wide_maps.starts
        mass = np.zeros((starts[-1], len(edges) - 1))
        np.add.at(
            mass, ((starts[index] + cell)[spread.row], spread.col), spread.data * weight[spread.row]
        )
        return edges, mass

    def truth(self, products):
        """Return the true n(z) of a run's bins."""
        return in_bins(*self.truth_by_cell(products), products.cell_bin)


def in_bins(edges, mass, cell_bin):
    """Sum the cells' n(z) into bins that count from 1."""
    numbers = np.arange(1, cell_bin.max() + 1)
    return RedshiftDistribution(edges, (cell_bin == numbers[:, None]) @ mass)


@contextmanager
def written(mock):
    """Yield a mock as files in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        yield Survey(mock, Path(folder))


def in_parallel(function, arguments):
    """Map over a process for each core."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, arguments))


def mean_and_error(values):
    """Return the mean over the first axis, and its standard error."""
    values = np.asarray(values)
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


def with_errors(values):
    return [
        f"{mean:+.4f} ± {error:.4f}" for mean, error in zip(*mean_and_error(values), strict=True)
    ]


def bin_names(count):
    return [f"Bin {number}" for number in range(1, count + 1)]


def table(header, rows):
    """Return a Markdown table. Short rows are padded."""
    padded = [[*map(str, row), *[""] * (len(header) - len(row))] for row in [header, *rows]]
    lines = ["| " + " | ".join(row) + " |" for row in padded]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])
