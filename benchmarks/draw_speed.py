"""The draws' rows of the benchmark, against a dense NumPy 3sDir draw in the same run.

As a script, it makes the 10^8 draws of one lens bin that Giannini et al. (2025) made.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from dense_dirichlet import dense_draw
from timing import REPEATS, Row, seconds

import phenoz
from phenoz.mock import PRESETS
from phenoz.uncertainty import error_model, sum_draws

LENS = replace(PRESETS["des-y6-lens"], galaxies=200_000, deep_galaxies=29_000)
LENS_BIN = {
    "tomography": {"column": "z_photo", "edges": [0.55, 0.7]},
    "selection": {"magnitude": {}},
    "som": {"deep": {"shape": [12, 12]}},
}
SOURCE = replace(PRESETS["des-y3-source"], galaxies=200_000, deep_galaxies=300_000, injections=2)


def configuration(preset, folder, changes):
    content = yaml.safe_load(phenoz.write_mock(preset, folder).read_bytes())
    content.pop("clustering", None)
    for catalog in (
        content["wide"],
        content["deep"],
        content["injections"],
        *content["deep"]["redshift"],
    ):
        catalog["path"] = folder / catalog["path"]
    return content | changes | {"output": folder / "out", "report": False, "modes": False}


def compare(title, config, draws, dense_draws):
    """Return the median cost of each way to draw, timed in turn."""
    jobs, pairs = {}, phenoz.calibrated_pairs(config)
    deep = config["deep"]
    fields = {"area_deg2": list(deep["area_deg2"].values()), "galaxy_bias": deep["galaxy_bias"]}
    for method in ("response", "3sdir"):
        model = error_model(pairs, **fields, method=method, retrained_maps=0)
        sampler = model.sampler(0)
        draw = (
            partial(sampler.published[0].dirichlet.draw, 1) if sampler.published else sampler.draw
        )
        jobs[f"Draw {title}, `{method}`"] = draws, partial(draw, np.arange(draws))
        jobs[f"Draw {title}, `{method}`, with the ensemble's sums"] = (
            8 * draws,
            partial(sum_draws, sampler, range(10**6, 10**6 + 8 * draws), model.estimate),
        )

    bins = model.bins[0]
    sample, count = bins.sample, bins.sample.galaxy_weight
    shells = bins.shells.multiply(count[:, None])
    variances = [
        bins.fields.combined_variance(sample.redshifts.z_edges[-1], w)
        for w in (count * sample.has_redshift, count)
    ]
    dense = dense_draw((sample.members @ shells).toarray().T, sample.members @ count, *variances)
    rng = np.random.default_rng(0)
    jobs["dense"] = (
        dense_draws,
        lambda: [dense(rng) for _ in range(dense_draws)],
    )

    rounds = [[seconds(job) / n for n, job in jobs.values()] for _ in range(REPEATS)]
    *costs, baseline = np.median(rounds, axis=0)
    return [
        Row(name, cost, "Dense 3sDir", baseline) for name, cost in zip(jobs, costs, strict=False)
    ]


def rows():
    with tempfile.TemporaryDirectory() as scratch:
        lens = configuration(LENS, Path(scratch) / "lens", LENS_BIN)
        yield from compare("a lens bin", lens, 4096, 100)
        large = {"som": {"deep": {"shape": [64, 64]}}}
        source = configuration(SOURCE, Path(scratch) / "source", large)
        yield from compare("four source bins", source, 256, 5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["response", "3sdir"])
    method = parser.parse_args().method
    with tempfile.TemporaryDirectory() as scratch:
        lens = configuration(LENS, Path(scratch) / "lens", LENS_BIN)
        start, used = time.monotonic(), time.process_time()
        results = phenoz.run(lens | {"uncertainty": {"realizations": 10**8, "method": method}})
        print(
            f"{results.ensemble.size:,} draws, {results.summary['uncertainty']['points']} points: "
            f"{time.monotonic() - start:.0f} s, {time.process_time() - used:.0f} s of CPU, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
        )


if __name__ == "__main__":
    main()
