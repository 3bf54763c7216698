"""The wall time of whole small runs, beside the first release's and beside RAIL's NZDir."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import yaml
from release import RELEASE, both_versions

import phenoz
from phenoz.mock import PRESETS, Effects

REPEATS, GALAXIES, DIRECT_GALAXIES = 3, 5000, 500_000
#: The status of a run that is written, but whose verdict is against it.
UNUSABLE = 3


def command_seconds(folder, environment, *, fresh=True, **changes):
    """Time `phenoz run` on the mock in `folder`, with `changes` to its configuration."""
    if fresh:
        shutil.rmtree(folder / "out", ignore_errors=True)
    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    (path := folder / "timed.yaml").write_text(yaml.safe_dump(config | changes))
    start, command = time.perf_counter(), [sys.executable, "-m", "phenoz", "run", path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, UNUSABLE):
        sys.exit(done.stderr)
    return time.perf_counter() - start


def median(work):
    return float(np.median([work() for _ in range(REPEATS)]))


def version_seconds(folder, environment):
    """Return the times of a first run, of a run, of a rerun, and of runs with 2 and 20 bins."""
    first = command_seconds(folder, environment)
    whole = median(lambda: command_seconds(folder, environment))
    again = median(lambda: command_seconds(folder, environment, fresh=False))
    bins = (command_seconds(folder, environment, tomography={"count": n}) for n in (2, 20))
    return first, whole, again, *bins


def direct_seconds(folder):
    """Return the times of a direct run, and of NZDir's estimate of the same bins."""
    from rail.estimation.algos.nz_dir import NZDirInformer, NZDirSummarizer

    phenoz.write_mock(replace(PRESETS["kids-source"], galaxies=DIRECT_GALAXIES), folder)
    with chdir(folder):
        config = yaml.safe_load(Path("config.yaml").read_bytes())
        phenoz.run(config | {"output": None})  # It compiles.
        start = time.perf_counter()
        results = phenoz.run(config)
        ours, bands = time.perf_counter() - start, config["wide"]["bands"]

        def magnitudes(section):
            table = pq.read_table(config[section]["path"])
            flux = {band: table[config["wide"]["flux"].format(band=band)] for band in bands}
            return table, {b: -2.5 * np.arcsinh(f.to_numpy() / 50) for b, f in flux.items()}

        start, rows = time.perf_counter(), results.assignments()
        (table, spectra), wide = magnitudes("spectra"), magnitudes("wide")[1]
        spectra["redshift"] = table[config["spectra"]["redshift"]].to_numpy()
        known = np.isfinite(np.sum(list(spectra.values()), axis=0))
        shared = {"usecols": bands, "hdf5_groupname": ""}
        with redirect_stdout(StringIO()):
            informer = NZDirInformer.make_stage(name="inform", **shared)
            model = informer.inform({name: each[known] for name, each in spectra.items()})
            for number in range(1, results.nz.n_bins + 1):
                inside = rows["row"].to_numpy()[rows["bin"].to_numpy() == number]
                stage = NZDirSummarizer.make_stage(name=f"nz{number}", model=model, **shared)
                stage.estimate({band: np.nan_to_num(each[inside]) for band, each in wide.items()})
        return ours, time.perf_counter() - start


def lines():
    """Yield the rows of a Markdown table."""
    names = [f"The first run after installing, on {GALAXIES:,} galaxies", "The same run, later"]
    names += ["Again, with nothing changed", "With 2 bins", "With 20 bins"]
    yield "| Whole run, with its report | Seconds | Compared with | Its seconds | Ratio |"
    yield "|---|---:|---|---:|---:|"
    with tempfile.TemporaryDirectory() as scratch, both_versions() as environments:
        sizes = {"galaxies": GALAXIES, "deep_galaxies": 3000, "injections": 3}
        preset = replace(PRESETS["des-y3-source"], wide_clustering=False, **sizes)
        phenoz.write_mock(preset, folder := Path(scratch, "small"), effects=Effects())
        before, now = (version_seconds(folder, each) for each in environments)
        for name, ours, theirs in zip(names, now, before, strict=True):
            yield f"| {name} | {ours:.2f} | {RELEASE} | {theirs:.2f} | {theirs / ours:.1f} |"
        ours, theirs = direct_seconds(Path(scratch, "direct"))
    name = f"Direct, on {DIRECT_GALAXIES:,} galaxies in nine bands"
    yield f"| {name} | {ours:.1f} | NZDir | {theirs:.1f} | {theirs / ours:.1f} |"


if __name__ == "__main__":
    for line in lines():
        print(line, flush=True)
