"""Time and peak memory of `phenoz run` on a large wide catalogue.

The demo's wide galaxies are repeated, with fresh noise, up to the number of rows asked for.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.pipeline.demos import write_demo

BLOCK_ROWS = 500_000


def enlarge(path, n_rows):
    small = pq.read_table(path)
    rng = np.random.default_rng(1)
    with pq.ParquetWriter(path, small.schema) as writer:
        for start in range(0, n_rows, BLOCK_ROWS):
            block = small.take(rng.integers(len(small), size=min(BLOCK_ROWS, n_rows - start)))
            columns = {name: block[name].to_numpy() for name in block.column_names}
            for band in "gri":
                columns[f"flux_{band}"] = rng.normal(columns[f"flux_{band}"], 0.5)
            writer.write_table(pa.table(columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        config = write_demo("sdss", Path(folder))
        enlarge(config.with_name("wide.parquet"), rows)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "phenoz", "run", config], check=True)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{rows:,} rows: {seconds:.0f} s, peak memory {peak:.2f} GB")


if __name__ == "__main__":
    main()
