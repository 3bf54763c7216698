"""Photo-z, bins by galaxy and gold samples, on halves of catalogues whose redshifts are all known.

One half is the wide sample and the other the spectra, both with the catalogue's own photometry.
"""

from functools import partial
from itertools import product

import numpy as np
from harness import in_parallel, table
from real_spectra import FLUXES, rms
from spoilt_spectra import Galaxies, catalog, columns, dc2

import phenoz

SPLITS, GOLD_SPLITS = 12, 2
#: The bands, the edges, and the least share of galaxies in the right bin.
SAMPLES = {
    "DC2": ("ugrizy", [0, 0.42, 0.64, 0.87, 1.2, 9], 0.87),
    "DEEP2 and 3D-HST": ("ugriz", [0, 0.42, 0.64, 0.87, 1.1, 9], 0.85),
}
NMAD, INTERVALS, MEANS_HELD = 0.020, (0.65, 0.73), 0.9
#: Spectra lack the reddest galaxies, this share of them, whose mean gold weight must be as low.
HOLE, COVERED, GOLD_PULL, GOLD_SPECTRA = 0.2, 0.85, 3, 4000
GOLD_BINS = {"cells": {"count": 3}, "by galaxy": {"count": 3, "by": "galaxy"}}


def halves(name, seed):
    """DC2 comes split in two files. Its other seeds split the two together, in the same sizes."""
    galaxies, rng = catalog(name), np.random.default_rng(seed)
    if name != "DC2":
        return map(galaxies.take, np.array_split(rng.permutation(len(galaxies.z)), 2))
    parts = [(each.flux, each.flux_err, each.z) for each in (galaxies, dc2("training"))]
    both = Galaxies(galaxies.bands, *map(np.concatenate, zip(*parts, strict=True)))
    order = rng.permutation(len(both.z)) if seed else np.arange(len(both.z))
    return map(both.take, np.split(order, [len(galaxies.z)]))


def run(wide, spectra, bands, seed, **keys):
    """Return the assignments with the true `z`, and the errors and pulls of the means."""
    fair = {"redshift": "z", "area_deg2": np.inf, "complete": True, "wrong_fraction": 0}
    config = {"output": None, "modes": False, "seed": seed, "compute": {"workers": 1}, **keys}
    config["wide"] = {"table": columns(wide), "bands": list(bands), **FLUXES}
    config["spectra"] = {"table": columns(spectra) | {"z": spectra.z}, **fair}
    results = phenoz.run(config)
    rows = {name: np.array(values) for name, values in results.assignments().to_pydict().items()}
    rows["z"] = wide.z[rows["row"]]
    total, moment = (np.bincount(rows["bin"], rows["weight"] * rows["z"] ** n)[1:] for n in (0, 1))
    error = results.nz.mean - moment / total
    return rows, error, error / results.ensemble.summary_err[0]


def photo_z(name, seed):
    (bands, edges, _), (wide, spectra) = SAMPLES[name], halves(name, seed)
    rows, error, pull = run(wide, spectra, bands, seed, tomography={"edges": edges, "by": "galaxy"})
    z, right = rows["z"], np.sum(np.searchsorted(edges, rows["z"]) == rows["bin"]) / len(wide.z)
    offset = (rows["z_photo"] - z) / (1 + z)
    nmad = 1.4826 * np.median(np.abs(offset - np.median(offset)))
    return [right, nmad, np.mean((rows["z_low"] < z) & (z < rows["z_high"]))], error, pull


def gold(name, rule, task):
    (blue, red), seed = task
    wide, spectra = halves(name, seed)
    colour, own = (each.magnitude(blue) - each.magnitude(red) for each in (wide, spectra))
    limit, few = np.quantile(colour, 1 - HOLE), np.random.default_rng(seed).permutation(len(own))
    spectra = spectra.take(few[:GOLD_SPECTRA][own[few[:GOLD_SPECTRA]] < limit])
    rows, _, pull = run(wide, spectra, "griz", seed, tomography=GOLD_BINS[rule], gold=True)
    hole = colour[rows["row"]] > limit
    return rows["gold"][hole].mean(), rows["gold"][~hole].mean(), np.abs(pull).max()


def main():
    passed, by_galaxy, weights = True, [], []
    for name, (_, _, least) in SAMPLES.items():
        runs = in_parallel(partial(photo_z, name), range(SPLITS))
        figures, error, pull = map(np.array, zip(*runs, strict=True))
        (right, nmad, inside), held = figures.mean(axis=0), np.mean(np.abs(pull) < 1.96)
        passed &= right >= least and nmad <= NMAD and INTERVALS[0] <= inside <= INTERVALS[1]
        passed &= held >= MEANS_HELD
        row = [name, f"{right:.1%}", f"{nmad:.4f}", f"{inside:.1%}", f"{rms(error):.4f}"]
        by_galaxy.append([*row, f"{rms(pull):.2f}", f"{held:.0%}"])
    for name, rule in product(("zCOSMOS", *SAMPLES), GOLD_BINS):
        tasks = product(("gr", "ri"), range(GOLD_SPLITS))
        hole, rest, pull = np.transpose(in_parallel(partial(gold, name, rule), tasks))
        passed &= hole.max() < HOLE and rest.min() > COVERED and pull.max() < GOLD_PULL
        weights.append([name, rule, f"{hole.max():.2f}", f"{rest.min():.2f}", f"{pull.max():.1f}"])
    header = ["Right bin", "NMAD", "In 68% interval", "Rms error", "Rms pull", "Means held"]
    return passed, [
        table([f"{SPLITS} splits", *header], by_galaxy),
        table(["Gold, worst of 4", "Bins", "Without spectra", "The rest", "Largest pull"], weights),
    ]
