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
from dense_dirichlet import dense_draw
from phenoz.pipeline.ensemble.model import ErrorModel
from phenoz.pipeline.job import estimated
from timing import REPEATS, Row, seconds

import phenoz
from phenoz.commands.examples import write_mock
from phenoz.config.loading import read_yaml
from phenoz.mock import PRESETS
from phenoz.parallel import no_progress
from phenoz.uncertainty.factored import scale_rows
from phenoz.uncertainty.sample_variance import in_shells
from phenoz.uncertainty.streaming import sum_draws

LENS = replace(PRESETS["des-y6-lens"], galaxies=200_000, deep_galaxies=29_000)
LENS_BIN = {
    "tomography": {"column": "z_photo", "edges": [0.55, 0.7]},
    "selection": {"magnitude": {}},
    "som": {"deep": {"shape": [12, 12]}},
}
SOURCE = replace(PRESETS["des-y3-source"], galaxies=200_000, deep_galaxies=300_000, injections=2)


def configuration(preset, folder, changes):
    content = read_yaml(write_mock(preset, folder))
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
    jobs = {}
    for method in ("response", "3sdir"):
        settings = {"uncertainty": {"method": method, "retrained_maps": 0}}
        with estimated(config | settings, None, no_progress) as (products, _, workers):
            model = ErrorModel.of(products, workers)
        sampler = model.sampler(0)
        draw = (
            partial(sampler.published[0].dirichlet.draw, 1) if sampler.published else sampler.draw
        )
        jobs[f"Draw {title}, `{method}`"] = draws, partial(draw, np.arange(draws))
        jobs[f"Draw {title}, `{method}`, with the ensemble's sums"] = (
            8 * draws,
            partial(sum_draws, sampler, range(10**6, 10**6 + 8 * draws), model.estimate),
        )

    bins = model.pairs[0]
    sample, count = bins.sample, bins.sample.galaxy_weight
    shells = scale_rows(count, sample.redshifts.mass @ in_shells(sample.redshifts.z_edges))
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
