"""What the science checks share: runs on mocks, their truth, and tables."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from processes import POOL

import phenoz
from phenoz.calibration import Redshifts, redshift_grid
from phenoz.mock import PRESETS, Universe

ROOT = Path(__file__).resolve().parents[1]
FIGURES = ROOT / "validation/results/figures"
DATA = Path(os.environ.get("PHENOZ_TEST_DATA", ROOT.parent / "shared/data"))
SOURCE, LENS = "des-y3-source", "des-y6-lens"
NAMES = {SOURCE: "Sources", LENS: "Lenses"}
#: Okabe and Ito's colours, which stay apart under colour blindness, and a line for each.
COLOURS, LINES = ("#0072B2", "#D55E00", "#009E73", "#CC79A7"), ("-", "--", ":", "-.")
QUIET = {"report": False, "modes": False, "compute": {"workers": 1}, "wide": {"regions": []}}
ESTIMATE_ALONE = {"uncertainty": {"realizations": 0}, "clustering": False}


def universe(name, seed, effects, **sizes):
    """Return a mock whose wide galaxies are unclustered, which is quicker."""
    return Universe(replace(PRESETS[name], **{"wide_clustering": False} | sizes), seed, effects)


def merged(content, changes):
    if isinstance(content, dict) and isinstance(changes, dict):
        return content | {key: merged(content.get(key), new) for key, new in changes.items()}
    return changes


class Survey:
    """A mock's files. Its runs share the folder `out`, so each reuses the last one's stages."""

    def __init__(self, mock, folder):
        self.mock, self.folder = mock, folder
        phenoz.write_mock(mock.preset, folder, seed=mock.seed, effects=mock.effects)

    def config(self, **changes):
        """Write the mock's own configuration with `changes` merged in, and return its path."""
        content = yaml.safe_load((self.folder / "config.yaml").read_text("utf-8"))
        content = merged(merged(content, QUIET | {"seed": self.mock.seed}), changes)
        path = self.folder / "changed.yaml"
        path.write_text(yaml.safe_dump(content, sort_keys=False), "utf-8")
        return path

    def run(self, **changes):
        """Return the results of a whole run, in memory, where a later run cannot replace them."""
        config = self.config(**{"exports": False} | changes)
        return phenoz.Results.in_memory(phenoz.run(config).folder)

    def estimate(self, **changes):
        """Return the results of a run without errors or clustering."""
        return self.run(**merged(changes, ESTIMATE_ALONE))

    def pairs(self, **changes):
        """Return the calibrated pairs of maps, which the functions on arrays take."""
        return phenoz.calibrated_pairs(self.config(**changes))

    def edit(self, catalog, change):
        """Replace columns of a file with those that `change` makes from all of them."""
        stored = pq.read_table(self.folder / f"{catalog}.parquet")
        columns = {name: stored[name].to_numpy() for name in stored.column_names}
        pq.write_table(pa.table(columns | change(columns)), self.folder / f"{catalog}.parquet")

    def column(self, catalog, name):
        return pq.read_table(self.folder / f"{catalog}.parquet", columns=[name])[name].to_numpy()

    def truth(self, results, cell_bin=None):
        """Return the true n(z) of a run's bins, or of other bins of its one wide map.

        `cell_bin` gives each cell's bin, from 1, with 0 for none.
        """
        rows = results.assignments()
        row, cell, number, weight = (
            rows[name].to_numpy() for name in ("row", "wide_cell", "bin", "weight")
        )
        number = number if cell_bin is None else cell_bin[cell]
        z = self.column("wide", "z_true")[row]
        edges = redshift_grid(z.max(), 0.01)
        weight_in_bin = weight * (number == np.arange(1, number.max() + 1)[:, None])
        mass = weight_in_bin @ Redshifts.from_points(z, edges).mass
        return phenoz.RedshiftDistribution(edges, mass)


@contextmanager
def written(mock):
    """Yield a mock as files in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        yield Survey(mock, Path(folder))


def in_parallel(function, arguments):
    """Map over a process for each core."""
    return POOL.map(function, arguments)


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
