"""The time of each stage, and the peak memory, of a run of DES's size, now and at first release.

The `des-y3-source` mock gets 2.8 million deep galaxies and 2.4 million detected injections. Its
wide catalogue is two million distinct galaxies, written again and again under new IDs.
"""

import argparse
import json
import logging
import os
import resource
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml
from release import RELEASE, both_versions
from timing import median_seconds

import phenoz

DEEP, INJECTIONS, DISTINCT = 2_800_000, 2_400_000, 2_000_000
#: The rows in each group of a Parquet file, as in the mock's own.
ROW_GROUP = 100_000
MAPS = {"deep": {"shape": [64, 64]}, "wide": {"shape": [32, 32]}}
#: A smaller run that uses the same kernels, so that the timed one compiles nothing.
COMPILING = (
    "import phenoz, shutil, sys; shutil.rmtree(sys.argv[1] + '/out', ignore_errors=True); "
    "phenoz.run(sys.argv[1] + '/config.yaml')"
)


def write_catalogs(folder, copies):
    from phenoz.mock import PRESETS, Effects  # The release, which also runs this file, lacks them.

    if not (folder / "wide").exists():
        sizes = {"deep_galaxies": DEEP, "injections": 2, "wide_clustering": False}
        preset = replace(PRESETS["des-y3-source"], galaxies=DISTINCT, **sizes)
        phenoz.write_mock(preset, folder, effects=Effects())
        injections = pq.read_table(folder / "injections.parquet")
        last = np.flatnonzero(injections["detected"].to_numpy())[INJECTIONS]
        pq.write_table(injections[:last], folder / "injections.parquet", row_group_size=ROW_GROUP)
        (folder / "wide").mkdir()
    if not (folder / "small").exists():
        preset = replace(PRESETS["des-y3-source"], galaxies=5000, deep_galaxies=50_000)
        phenoz.write_mock(preset, folder / "small", effects=Effects())
    wide = pq.read_table(folder / "wide.parquet")
    for copy in range(copies):
        if not (path := folder / f"wide/{copy:05}.parquet").exists():
            table = wide.set_column(0, "id", pc.add(wide["id"], pa.scalar(copy * 10**8)))
            pq.write_table(table, path, row_group_size=ROW_GROUP, use_dictionary=False)


def forget(folder):
    """Drop the catalogues from the system's cache, so that the run reads the disk."""
    os.sync()
    for path in folder.rglob("*.parquet"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Clock(logging.Handler):
    """Gives each stage the time since the last one ended."""

    def __init__(self):
        super().__init__()
        self.marks = [("start", time.perf_counter(), time.process_time(), 0)]

    def emit(self, record):
        name, _, event = record.getMessage().partition(": ")
        if event == "computed":
            self.mark(name)
        else:
            print(record.getMessage(), file=sys.stderr)

    def mark(self, name):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        self.marks.append((name, time.perf_counter(), time.process_time(), peak))
        print(self.marks[-1], file=sys.stderr)


def timed_run(folder, copies):
    """Print the marks of a run in this process."""
    os.chdir(folder)
    config, chosen = yaml.safe_load(Path("config.yaml").read_bytes()), Path(f"wide-{copies}")
    shutil.rmtree(chosen, ignore_errors=True)
    chosen.mkdir()
    for path in sorted(Path("wide").iterdir())[:copies]:
        (chosen / path.name).hardlink_to(path)
    config["wide"]["path"] = str(chosen)
    shutil.rmtree(output := f"out-{copies}", ignore_errors=True)
    clock, log = Clock(), logging.getLogger("phenoz")
    log.setLevel(logging.INFO)
    log.addHandler(clock)
    phenoz.run(config | {"output": output, "som": MAPS})
    clock.mark("outputs and report")
    print(json.dumps(clock.marks))


def column(folder, copies, environment):
    command = [sys.executable, __file__, folder, "--child", str(copies)]
    subprocess.run([sys.executable, "-c", COMPILING, folder / "small"], env=environment, check=True)
    forget(folder)
    marks = json.loads(subprocess.check_output(command, env=environment))
    names, *values = zip(*marks, strict=True)
    wall, cpu, peak = map(np.array, values)
    spans = defaultdict(float)
    for name, span in zip(names[1:], np.diff([wall, cpu]).T, strict=True):
        spans["outputs and report" if name == "figure" else name.replace("_", " ")] += span
    cells = {name: f"{w:.1f} ({c:.1f})" for name, (w, c) in spans.items()}
    total = f"{wall[-1] - wall[0]:.0f} ({cpu[-1] - cpu[0]:.0f})"
    return cells | {"**all**": total, "peak memory": f"{peak[-1]:.2f} GB"}


def bare_seconds(folder, copies):
    """Return the time that assigning the wide sample would take, were it in memory."""
    results = phenoz.Results.open(folder / f"out-{copies}")
    flux, flux_err = (np.resize(each, (DISTINCT, 4)) for each in results.wide_photometry)
    one_core = median_seconds(lambda: results.wide_maps[0].assign(flux, flux_err, threads=1))
    return one_core * copies / os.cpu_count()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="For the catalogues, which are kept: 10 GB.")
    parser.add_argument("--rows", type=float, nargs="*", default=[1e7, 1e8])
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        return timed_run(given.folder, given.child)
    copies = [max(round(rows / DISTINCT), 1) for rows in given.rows]
    write_catalogs(given.folder, max(copies, default=1))
    with both_versions() as environments:
        for count in copies:
            before, now = (column(given.folder, count, each) for each in environments)
            print(f"| {count * DISTINCT:,} rows: seconds (of CPU) | Now | {RELEASE} |")
            print("|---|---:|---:|")
            for name in dict.fromkeys([*list(now)[:-2], *before, *now]):
                print(f"| {name} | {now.get(name, '')} | {before.get(name, '')} |")
            print(f"\nBare assignment on every core: {bare_seconds(given.folder, count):.1f} s.")
    return None


if __name__ == "__main__":
    main()
