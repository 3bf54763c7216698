"""The trials of `real_spectra` for direct calibration, with bins from a column and by galaxy.

The spectra are the same galaxies' first injections, so they have only the wide bands, at the wide
survey's depth. The peers are RAIL's NZDir and four nearest neighbours, on phenoz's own bins.
"""

from dataclasses import astuple
from itertools import combinations_with_replacement, product

import numpy as np
from harness import in_parallel, table
from real_spectra import (
    FLUXES,
    SEEDS,
    Trial,
    by_bin,
    configuration,
    figure,
    magnitudes,
    missed_limits,
    nzdir_errors,
    rms,
    scored,
    stacked,
    verdicts,
)
from scipy.spatial import KDTree
from spoilt_spectra import CATALOGS, KINDS, REPEATS, WIDE_BANDS, catalog, survey

import phenoz

BINS, NEIGHBOURS = ("A photo-z column", "By galaxy"), 4


def places(columns):
    """Return the i magnitude and the colours, of shape (galaxies, bands)."""
    mag = np.array(list(magnitudes(columns).values()))
    return np.column_stack([mag[WIDE_BANDS.index("i")], *np.diff(mag, axis=0)])


def cubic_photo_z(wide, spectra):
    """Return both samples' photo-z from a cubic in `places`, fitted to the wide galaxies alone."""
    centre, scale = places(wide).mean(axis=0), places(wide).std(axis=0)

    def terms(columns):
        x = [np.ones(len(columns["flux_i"])), *((places(columns) - centre) / scale).clip(-3, 3).T]
        return np.column_stack([a * b * c for a, b, c in combinations_with_replacement(x, 3)])

    fit = np.linalg.lstsq(terms(wide), np.log1p(wide["z_true"]), rcond=None)[0]
    return (np.expm1(terms(columns) @ fit) for columns in (wide, spectra))


def direct_configuration(name, kind, bins, seed):
    wide, deep, injections = tables = survey(name, kind, seed)
    config, targeted = configuration(tables, catalog(name).bands, kind, seed), deep["targeted"]
    spectra = {key: values[::REPEATS][targeted] for key, values in injections.items()}
    spectra |= {key: deep[key][targeted] for key in ("z", "targeted")}
    tomography = {"count": 4, "by": "galaxy"}
    if bins == BINS[0]:
        wide["z_phot"], spectra["z_phot"] = cubic_photo_z(wide, spectra)
        edges = np.quantile(wide["z_phot"].clip(0.01), [0, 0.25, 0.5, 0.75, 1]).tolist()
        tomography = {"column": "z_phot", "edges": edges}
    own = {k: v for k, v in config.pop("deep").items() if k not in ("id", "bands", *FLUXES)}
    del config["injections"]
    return config | {
        "sample": "source",
        "tomography": tomography,
        "spectra": own | {"table": spectra},
    }


def neighbour_errors(wide, spectra, results):
    """Return the errors of the means if each wide galaxy takes its nearest spectra's redshifts."""
    known, scale = np.isfinite(spectra["z"]), places(wide).std(axis=0)
    nearest = KDTree(places(spectra)[known] / scale).query(places(wide) / scale, NEIGHBOURS)[1]
    error = spectra["z"][known][nearest].mean(axis=1) - wide["z_true"]
    return np.array([each.mean() for each in by_bin(results, error)])


def trial(task):
    name, label, bins, seed = task
    kind = KINDS[label]
    config = direct_configuration(name, kind, bins, seed)
    results, wide, spectra = phenoz.run(config), config["wide"]["table"], config["spectra"]["table"]
    peers = neighbour_errors(wide, spectra, results), nzdir_errors(wide, spectra, results)
    return Trial(*scored(results, wide, kind), *peers)


def judged(label, runs):
    """Return one kind's row of the table, and the limits that it misses."""
    error, neighbours, nzdir = map(rms, (runs.error[:, 0], *astuple(runs)[-2:]))
    pull, coverage, missed = missed_limits(label, runs)
    missed += ["peers"] * bool(error > min(neighbours, nzdir))
    row = [label, *(f"{each:.4f}" for each in (error, neighbours, nzdir)), figure(pull, ".2f")]
    row += [f"{share:.0%}" for share in (*coverage, runs.usable.mean())]
    return [*row, str(runs.exempt.sum() or ""), ", ".join(missed)], missed


def summarised(trials):
    """Return whether the `trials`, by bins and then by kind, meet every limit, and the tables."""
    header = ["Rms error", "Neighbours", "NZDir", "Rms pull", "Means held", "Widths held"]
    passed, tables = True, []
    for bins, by_kind in trials.items():
        rows, missed = zip(
            *(judged(label, stacked(by_kind[label])) for label in KINDS), strict=True
        )
        sound, verdict_table = verdicts(by_kind)
        passed &= sound and not any(missed)
        tables += [table([bins, *header, "Usable", "Exempt", "Limits missed"], rows), verdict_table]
    return passed, tables


def main():
    return summarised(
        {
            bins: {
                k: in_parallel(trial, product(CATALOGS, [k], [bins], range(SEEDS))) for k in KINDS
            }
            for bins in BINS
        }
    )
