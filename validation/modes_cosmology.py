"""Giannini et al. (2025), Table 3, §6.2 and Appendices B-D, on the mocks' own n(z).

Two real chains serve the tests that need the whole posterior, and check the Fisher forecasts
that serve the others.
"""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness import bin_names, table
from modes_inputs import MODEL, prepare

import phenoz
from phenoz.cosmology.inference import (
    GaussianCopula,
    NzTreatment,
    Posterior,
    build_analysis,
    derivatives,
    emulator_source,
    first_box,
    fisher_covariance,
    shift_stretch_prior,
)
from phenoz.cosmology.theory import ModeBasis
from phenoz.export.twopoint import read_twopoint
from phenoz.modes import JOINT, SCORES, AmplitudePrior

HEADLINES = {"sigma8": "σ8", "s8": "S8", "omega_m": "Ωm"}
PROBES = {"3x2pt": ("xip", "xim", "gammat", "wtheta"), "2x2pt": ("gammat", "wtheta")}
RUNS = {"wz": "SOMPZ+WZ", "sompz": "SOMPZ"}
#: Table 3's errors, in the order of `HEADLINES`.
PAPER = {
    ("3x2pt", "wz", "fixed"): (0.024, 0.009, 0.017),
    ("3x2pt", "wz", "shift_stretch"): (0.026, 0.010, 0.019),
    ("3x2pt", "sompz", "modes"): (0.031, 0.011, 0.023),
    ("3x2pt", "wz", "modes"): (0.030, 0.011, 0.022),
    ("2x2pt", "wz", "fixed"): (0.031, 0.015, 0.020),
    ("2x2pt", "wz", "shift_stretch"): (0.032, 0.017, 0.022),
    ("2x2pt", "sompz", "modes"): (0.038, 0.018, 0.026),
    ("2x2pt", "wz", "modes"): (0.033, 0.017, 0.022),
}
#: §6.2's distances, by the run that makes the data and the run that models them.
PAPER_DISTANCES = {("sompz", "wz"): 0.14, ("wz", "sompz"): 0.008}
SAMPLER = {"live_points": 300, "effective_samples": 2000}
BINS = range(1, 7)
VECTOR = "vector/synthetic.fits"


def treatment(kind, folder, method, clip=False):
    """Return the n(z) of the run in `folder`, with the prior that `method` takes from it."""
    run = phenoz.Results.open(folder)
    if method == "fixed":
        return NzTreatment(kind, method, run.nz)
    if method == "shift_stretch":
        prior = shift_stretch_prior(kind, run.shift_stretch.mean, run.shift_stretch.covariance)
        return NzTreatment(kind, method, run.nz, prior)
    modes, learnt = run.modes, AmplitudePrior.of(run.modes.amplitudes)
    names = tuple(
        f"{kind}_mode_{rank + 1}" if index == JOINT else f"{kind}_mode_{index + 1}_{rank + 1}"
        for index, rank in zip(modes.bin, modes.rank, strict=True)
    )
    prior = GaussianCopula.from_quantiles(names, SCORES, learnt.quantiles, learnt.correlation)
    mean = phenoz.RedshiftDistribution(modes.z_edges, modes.mean)
    return NzTreatment(kind, method, mean, prior, ModeBasis(names, modes.decoder, clip))


class Analyses:
    """The product's analyses, which share their runs of CAMB."""

    def __init__(self, folder):
        self.folder, self.spectra = folder, None

    def __call__(
        self, probe="3x2pt", run="wz", lens_nz="modes", *, task, source_nz="modes", clip=False
    ):
        analysis = build_analysis(
            read_twopoint(self.folder / VECTOR),
            phenoz.load_model(MODEL["model"]),
            task=task,
            synthetic=True,
            statistics=PROBES[probe],
            source_nz=treatment("source", self.folder / "sources", source_nz),
            lens_nz=treatment("lens", self.folder / run, lens_nz, clip),
        )
        self.spectra = self.spectra or analysis.spectra
        return replace(analysis, spectra=self.spectra).synthetic()


@dataclass
class Forecast:
    """A Fisher covariance, and the matrix that takes a change of the data to one of the means."""

    names: list
    covariance: np.ndarray
    response: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, analysis):
        at, priors = analysis.fiducial, analysis.priors
        names = list(dict.fromkeys([*HEADLINES, *priors]))

        def reported(point):
            values = point | analysis.copula.values(point) | analysis.spectra.amplitudes(point)
            return np.transpose([values[name] for name in names])

        likelihood = analysis.likelihood(analysis.theory(at))
        covariance = fisher_covariance(likelihood, at, priors)
        slopes = derivatives(reported, at, priors)
        pull = -derivatives(likelihood.residuals, at, priors).T @ likelihood.whitening
        return cls(
            names, slopes @ covariance @ slopes.T, slopes @ covariance @ pull, likelihood.values
        )

    def rows(self, names):
        return [self.names.index(name) for name in names]

    def errors(self, names=HEADLINES):
        return np.sqrt(np.diag(self.covariance))[self.rows(names)]

    def shifts(self, data, names):
        """Return how far the means move if the values are those of the forecast `data`."""
        return (self.response @ (data.values - self.values))[self.rows(names)]


def numbers(values, style=".2f"):
    return [format(value, "z" + style) for value in values]


def verdict(passed, title, *blocks):
    return bool(passed), [f"**{title}: {'passed' if passed else 'FAILED'}.**", *blocks]


def table_3(forecasts, all_fixed):
    """Judge by 2x2pt, as the paper is ambiguous about what its 3x2pt row holds fixed."""
    rows, passed = [], True
    for (probe, run, method), forecast in forecasts.items():
        errors, paper = forecast.errors(), PAPER[probe, run, method]
        ours = errors / forecasts[probe, "wz", "modes"].errors()
        theirs = np.divide(paper, PAPER[probe, "wz", "modes"])
        if probe == "2x2pt":
            passed &= np.all(np.abs(ours - theirs) < 0.15)
            passed &= np.all(ours <= 1) if method == "fixed" else run == "wz" or np.all(ours >= 1)
        ratios = [f"{a:.2f} ({b:.2f})" for a, b in zip(ours, theirs, strict=True)]
        rows.append([probe, RUNS[run], method, f"{errors[1]:.4f} ({paper[1]:.3f})", *ratios])
    for probe, forecast in all_fixed.items():
        ratios = numbers(forecast.errors() / forecasts[probe, "wz", "modes"].errors())
        rows.append(
            [probe, RUNS["wz"], "fixed, sources too", f"{forecast.errors()[1]:.4f}", *ratios]
        )
    header = ["", "Lenses", "By", "Error on S8", *(f"Ratio, {n}" for n in HEADLINES.values())]
    return verdict(passed, "Table 3", table(header, rows))


def mismatches(forecasts):
    """Yield each probe's pairs of runs, with the forecasts of the data and of the model."""
    for probe in PROBES:
        for pair in PAPER_DISTANCES:
            yield probe, pair, *(forecasts[probe, run, "modes"] for run in pair)


def mismatched_basis(forecasts):
    rows, plane, passed = [], ("omega_m", "s8"), True
    for probe, pair, data, model in mismatches(forecasts):
        shift, both = model.shifts(data, plane), model.rows(plane)
        distance = np.sqrt(shift @ np.linalg.solve(model.covariance[np.ix_(both, both)], shift))
        passed &= distance < 0.3
        runs = [RUNS[run] for run in pair]
        rows.append([probe, *runs, f"{distance:.2f} ({PAPER_DISTANCES[pair]})"])
    header = ["", "Data from", "Mean and modes from", "Distance in σ"]
    return verdict(passed, "Mismatched basis", table(header, rows))


def bias_and_magnification(forecasts, prior):
    rows, passed = [], True
    families = {name: [f"{name}_{n}" for n in BINS] for name in ("bias", "magnification")}
    for probe, pair, data, model in mismatches(forecasts):
        shifts = {key: model.shifts(data, names) for key, names in families.items()}
        sigmas = {key: shifts[key] / model.errors(names) for key, names in families.items()}
        passed &= np.abs(shifts["bias"]).max() < prior.std / 4
        passed &= np.abs(sigmas["magnification"]).max() < np.abs(sigmas["bias"]).max()
        for key in families:
            cells = [
                f"{a:+z.3f} ({b:+z.1f}σ)" for a, b in zip(shifts[key], sigmas[key], strict=True)
            ]
            rows.append([probe, RUNS[pair[0]], key, *cells])
    header = ["", "Data from", "Shift in", *bin_names(len(BINS))]
    return verdict(passed, "Bias and magnification", table(header, rows))


def moments(posterior, names=HEADLINES):
    return np.array([[posterior.describe(n)[key] for n in names] for key in ("mean", "std")])


def clipping(analyses, posterior):
    """Weight the chain by the ratio of the two likelihoods, on its own first emulator."""
    plain, with_clip = (analyses(task="chain", clip=clip) for clip in (False, True))
    at, log_values = plain.fiducial, []
    box = first_box(plain.priors, {n: v.item() for n, v in plain.spectra.amplitudes(at).items()})
    emulator = emulator_source(plain)(box, None)
    points = at | {name: posterior.samples[name] for name in plain.priors}
    for analysis in (plain, with_clip):
        theory = analysis.theory(at).with_spectra(emulator)
        log_values.append(
            replace(analysis, copula=GaussianCopula()).likelihood(theory).log_value(points)
        )
    ratio = np.exp(log_values[1] - log_values[0])
    (mean, std), clipped = moments(posterior), replace(posterior, weight=posterior.weight * ratio)
    shift, widening = (moments(clipped)[0] - mean) / std, moments(clipped)[1] / std
    kept = clipped.weight.sum() ** 2 / (clipped.weight @ ratio) / posterior.weight.sum()
    rows = [["Shift in σ", *numbers(shift, ".3f")], ["Ratio of errors", *numbers(widening, ".3f")]]
    return verdict(
        np.all(np.abs(shift) < 0.1) and np.all(np.abs(widening - 1) < 0.05) and kept > 0.5,
        "Clipping",
        table(["", *HEADLINES.values()], rows),
        f"The weights kept {kept:.0%} of the effective samples.",
    )


def independence(analysis, forecast, posterior):
    leading, copula = [f"lens_mode_{n}_1" for n in BINS], analysis.copula
    names = np.array(list(copula.priors))
    rows = [list(names).index(name) for name in leading]
    covariance = np.cov([posterior.samples[name] for name in leading], aweights=posterior.weight)
    std = np.sqrt(np.diag(covariance))
    before, after = (
        np.abs(matrix - np.eye(len(std))).max(axis=1)
        for matrix in (copula.correlation[np.ix_(rows, rows)], covariance / np.outer(std, std))
    )
    owner = np.array([name.rpartition("_")[0] for name in names])
    apart = replace(copula, correlation=copula.correlation * (owner[:, None] == owner))
    ratio = Forecast.of(replace(analysis, copula=apart)).errors() / forecast.errors()
    cells = [
        ["Largest correlation with another bin, prior", *numbers(before)],
        ["The same, posterior", *numbers(after)],
        ["Posterior's error over the prior's", *numbers(std)],
    ]
    return verdict(
        after.max() < 0.3 and np.all(np.abs(ratio - 1) < 0.05),
        "Independence",
        table(["Leading mode", *bin_names(len(BINS))], cells),
        "Without the prior's correlations between bins, the errors on σ8, S8 and Ωm are "
        f"{', '.join(numbers(ratio, '.3f'))} of what they were.",
    )


def non_limber(analysis):
    """Compare the terms that follow the modes with those computed afresh for each draw."""
    rng, theory = np.random.default_rng(0), analysis.theory(analysis.fiducial)
    whitening, chi2 = analysis.likelihood(theory).whitening, []
    for _ in range(10):
        draw = {name: rng.normal() for name in analysis.copula.priors}
        point = analysis.copula.point(analysis.fiducial | draw)
        error = whitening @ (theory.predict(point) - analysis.theory(point).predict(point))[0]
        chi2.append(error @ error)
    message = f"Over ten draws of the modes, the largest χ² of the error was {max(chi2):.2g}."
    return verdict(max(chi2) < 0.05, "Non-Limber terms", message)


def the_chain(summary, posterior, forecast, fiducial):
    mean, std = moments(posterior)
    rows = [
        ["Input", *numbers([fiducial[name] for name in HEADLINES], ".3f")],
        ["Chain", *(f"{a:.3f} ± {b:.3f}" for a, b in zip(mean, std, strict=True))],
        ["Table 3", "0.726 ± 0.030", "0.762 ± 0.011", "0.331 ± 0.022"],
        ["Forecast's error over the chain's", *numbers(forecast.errors() / std)],
    ]
    modes = [sum(f"{k}_mode" in name for name in summary["priors"]) for k in ("lens", "source")]
    cost = (
        f"There were {modes[0]} lens modes and {modes[1]} source modes. Of "
        f"{len(summary['priors'])} parameters, {len(summary['integrated'])} were integrated out, "
        f"and correcting for that kept {summary['integration_efficiency']:.0%} of the effective "
        f"samples, or {summary['effective_samples']:,.0f}. It took {summary['calls']:,} calls."
    )
    failed = [check["message"] for check in summary["checks"] if not check["passed"]]
    passed = not failed and np.all(np.abs(forecast.errors() / std - 1) < 0.25)
    return verdict(passed, "The chain", table(["", *HEADLINES.values()], rows), cost, *failed)


def ratios_of_chains(summary, fixed, posterior, forecasts):
    chains = moments(fixed)[1] / moments(posterior)[1]
    fisher = np.divide(*(forecasts["3x2pt", "wz", key].errors() for key in ("fixed", "modes")))
    rows = [["Chains", *numbers(chains)], ["Forecasts", *numbers(fisher)]]
    failed = [check["message"] for check in summary["checks"] if not check["passed"]]
    return verdict(
        not failed and np.all(np.abs(chains - fisher) < 0.15),
        "The forecasts' ratios",
        table(["Errors with fixed lenses, over those with modes", *HEADLINES.values()], rows),
        *failed,
    )


def chain(folder, method):
    """Run the 3x2pt chain that treats the lenses by `method`. Return its summary and posterior."""
    files = {"data": VECTOR, "sources": "sources", "lenses": "wz", "output": method}
    keys = {"task": "chain", "synthetic": True, "statistics": "3x2pt", "lens_nz": method}
    paths = {key: folder / name for key, name in files.items()}
    summary = phenoz.cosmo(MODEL | keys | paths | {"sampler": SAMPLER})
    return summary, read_chain(folder / method)


def read_chain(folder):
    """Return the posterior that `folder` holds in GetDist's format."""
    lines = (folder / "chain.paramnames").read_text("utf-8").splitlines()
    names = [line.split()[0].rstrip("*") for line in lines]
    weight, minus_log, *columns = np.loadtxt(folder / "chain.txt", unpack=True)
    return Posterior(dict(zip(names, columns, strict=True)), weight, -minus_log)


def run_checks(folder):
    summary, posterior = chain(folder, "modes")
    analyses = Analyses(folder)
    forecasts = {key: Forecast.of(analyses(*key, task="forecast")) for key in PAPER}
    all_fixed = {
        probe: Forecast.of(analyses(probe, "wz", "fixed", task="forecast", source_nz="fixed"))
        for probe in PROBES
    }
    analysis, forecast = analyses(task="forecast"), forecasts["3x2pt", "wz", "modes"]
    amplitudes = {n: v.item() for n, v in analysis.spectra.amplitudes(analysis.fiducial).items()}
    results = [
        the_chain(summary, posterior, forecast, analysis.fiducial | amplitudes),
        ratios_of_chains(*chain(folder, "fixed"), posterior, forecasts),
        table_3(forecasts, all_fixed),
        mismatched_basis(forecasts),
        bias_and_magnification(forecasts, analysis.priors["bias_1"]),
        clipping(analyses, posterior),
        independence(analysis, forecast, posterior),
        non_limber(analysis),
    ]
    return all(passed for passed, _ in results), [b for _, blocks in results for b in blocks]


def main():
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        return run_checks(Path(folder))
