"""The estimate, its errors and its verdict, when the spectra are few, biased, failing or wrong.

The truth is the redshifts that the catalogues hold for the wide galaxies of each bin. Nothing in a
trial is drawn from the error model.
"""

import tempfile
from contextlib import chdir, redirect_stdout
from dataclasses import astuple, dataclass
from io import StringIO
from itertools import product

import numpy as np
from harness import in_parallel, table
from spoilt_spectra import CATALOGS, KINDS, REPEATS, WIDE_BANDS, catalog, survey

import phenoz

#: For each catalogue and kind of spectra.
SEEDS = 25
FLUXES = {"flux": "flux_{band}", "flux_err": "flux_err_{band}", "zero_point": 30}
FAIR = ("Fair", "Only 500")
#: The rms errors of release 0.1.0 in these same trials, which the estimate must improve on.
RELEASED = {"By magnitude": 0.0179, "By colour": 0.0219}
ONE_SIGMA = (0.158655, 0.841345)


@dataclass(frozen=True)
class Trial:
    """One run, or the runs of one kind stacked along a first axis.

    Attributes
    ----------
    error, pull, covered
        Shape (2, bins): for the mean redshifts and then the widths, the estimate less the truth,
        that over its error, and whether the 95% interval holds the truth.
    usable
        The verdict.
    exempt
        Whether failures were unmarked and left the tail plausible, which no input can show.
    peer, nzdir
        Shape (bins,): the errors of two other estimates' means. Here the first is `estimator: des`.
    """

    error: np.ndarray
    pull: np.ndarray
    covered: np.ndarray
    usable: np.ndarray
    exempt: np.ndarray
    peer: np.ndarray
    nzdir: np.ndarray


def configuration(tables, bands, kind, seed):
    wide, deep, injections = tables
    spectra = {"id": "id", "redshift": "z", "area_deg2": np.inf}
    spectra |= {"targeted": "targeted"} if kind.marked else {}
    # The truth has its own thin tail and wrong redshifts, which a fair sample shares.
    spectra |= {"complete": True, "wrong_fraction": 0} if kind.photometric else {}
    return {
        "output": None,
        "modes": False,
        "seed": seed,
        "compute": {"workers": 1},
        "wide": {"table": wide, "bands": list(WIDE_BANDS), **FLUXES},
        "deep": {"table": deep, "bands": list(bands), **FLUXES, **spectra},
        "injections": {"table": injections, "deep_id": "deep_id"},
    }


def by_bin(results, values):
    """Split a column of the wide sample by the run's bins."""
    rows = results.assignments()
    values, number = values[rows["row"].to_numpy()], rows["bin"].to_numpy()
    return [values[number == n] for n in range(1, results.nz.n_bins + 1)]


def trial(task):
    name, label, seed = task
    kind = KINDS[label]
    wide, deep, injections = tables = survey(name, kind, seed)
    config = configuration(tables, catalog(name).bands, kind, seed)
    results = phenoz.run(config)
    if kind.marked:  # Neither peer reads the marks, so each would repeat the unmarked kind.
        return Trial(*scored(results, wide, kind), *np.full((2, results.nz.n_bins), np.nan))
    spectra = {key: values[::REPEATS] for key, values in injections.items()} | {"z": deep["z"]}
    peers = des_errors(config), nzdir_errors(wide, spectra, results)
    return Trial(*scored(results, wide, kind), *peers)


def scored(results, wide, kind):
    """Return a `Trial`'s first five fields."""
    bins = by_bin(results, wide["z_true"])
    truth = np.array([[z.mean(), np.diff(np.quantile(z, ONE_SIGMA))[0] / 2] for z in bins]).T
    error = np.array([results.nz.mean, results.nz.sigma68]) - truth
    low, high = results.ensemble.summary_quantiles[[0, -1]]
    noticed = any(check["name"] == "failed_redshifts" for check in results.summary["checks"])
    return (
        error,
        error / results.ensemble.summary_err,
        (low < truth) & (truth < high),
        results.summary["verdict"]["usable"],
        kind.success is not None and not kind.marked and not noticed,
    )


def des_errors(config):
    """Return the errors of the means under `estimator: des`, in its own bins."""
    changes = {"calibration": {"estimator": "des"}, "uncertainty": {"realizations": 0}}
    results = phenoz.run(config | changes)
    return results.nz.mean - [z.mean() for z in by_bin(results, config["wide"]["table"]["z_true"])]


def magnitudes(columns):
    faintest = (np.maximum(columns[f"flux_{b}"], columns[f"flux_err_{b}"]) for b in WIDE_BANDS)
    return dict(zip(WIDE_BANDS, 30 - 2.5 * np.log10(list(faintest)), strict=True))


def nzdir_errors(wide, spectra, results):
    """Return the errors of RAIL's NZDir on a run's bins, from the spectra in the wide bands."""
    from rail.estimation.algos.nz_dir import NZDirInformer, NZDirSummarizer

    known, columns = np.isfinite(spectra["z"]), magnitudes(spectra) | {"redshift": spectra["z"]}
    spectra = {name: values[known] for name, values in columns.items()}
    shared = {"usecols": list(WIDE_BANDS), "hdf5_groupname": "", "output_mode": "default"}
    grid = {"zmin": 0.0, "zmax": 6.0, "nzbins": 600, "n_samples": 1}
    errors = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(StringIO()):
        model = NZDirInformer.make_stage(name="inform", **shared).inform(spectra)
        for rows in by_bin(results, np.arange(len(wide["z_true"]))):
            stage = NZDirSummarizer.make_stage(name="nz", model=model, **shared, **grid)
            stage.estimate({band: mag[rows] for band, mag in magnitudes(wide).items()})
            mean = np.ravel(stage.get_handle("single_NZ").data.mean())[0]
            errors.append(mean - wide["z_true"][rows].mean())
    return np.array(errors)


def rms(values):
    return np.sqrt(np.mean(np.square(values))) if np.size(values) else np.nan


def figure(value, form):
    return "" if np.isnan(value) else format(value, form)


def missed_limits(label, runs):
    """Return one kind's rms pull and coverage, and the names of their limits that it misses."""
    kind = KINDS[label]
    pull, coverage = rms(runs.pull[runs.usable & ~runs.exempt, 0]), runs.covered.mean(axis=(0, 2))
    limits = {"pull": (0.7 if kind.photometric else 0.4) < pull < 1.2}
    if label in FAIR:
        limits["coverage"] = np.all((coverage >= 0.92) & (coverage <= 0.98))
    return pull, coverage, [name for name, met in limits.items() if not met]


def judged(label, runs):
    """Return one kind's row of the table, and the limits that it misses."""
    error, (pull, coverage, missed) = rms(runs.error[:, 0]), missed_limits(label, runs)
    if label in RELEASED:
        missed += ["gain"] * bool(error > 0.7 * RELEASED[label])
        missed += ["NZDir"] * bool(error >= rms(runs.nzdir))
    row = [label, *(figure(rms(e), ".4f") for e in (error, runs.peer, runs.nzdir))]
    row += [figure(pull, ".2f"), *(f"{share:.0%}" for share in (*coverage, runs.usable.mean()))]
    return [*row, str(runs.exempt.sum() or ""), ", ".join(missed)], missed


def stacked(trials):
    return Trial(*map(np.array, zip(*map(astuple, trials), strict=True)))


def verdicts(trials):
    """Return whether the verdicts of the `trials`, a list for each kind, are sound, and a table."""
    runs = stacked([each for kind in trials.values() for each in kind if not each.exempt])
    worst = np.abs(runs.pull[:, 0]).max(axis=1)
    missing, alarms = np.mean(runs.usable & (worst > 3.5)), np.mean(~runs.usable & (worst < 2))
    header = ["Runs", "Usable, with a pull over 3.5", "Refused, with all under 2"]
    row = [f"{len(worst):,}", f"{missing:.1%}", f"{alarms:.1%}"]
    return missing <= 0.02 and alarms <= 0.1, table(header, [row])


def summarised(trials):
    """Return whether the `trials`, a list for each kind, meet every limit, and the tables."""
    rows, missed = zip(*(judged(label, stacked(trials[label])) for label in KINDS), strict=True)
    header = ["Spectra", "Rms error", "`des`", "NZDir", "Rms pull", "Means held", "Widths held"]
    sound, verdict_table = verdicts(trials)
    tables = [table([*header, "Usable", "Exempt", "Limits missed"], rows), verdict_table]
    return sound and not any(missed), tables


def main():
    seeds = range(SEEDS)
    return summarised({k: in_parallel(trial, product(CATALOGS, [k], seeds)) for k in KINDS})
