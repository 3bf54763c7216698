"""Whether the estimate and its draws are as smooth as the truth, and what that does to S8."""

import tempfile
from pathlib import Path

import numpy as np
from harness import LENS, bin_names, mean_and_error, table, universe, written
from modes_inputs import MODEL, SURVEY
from scipy import stats
from scipy.special import rel_entr

import phenoz
from phenoz.cosmology.inference import NzTreatment, build_analysis, derivatives
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import read_twopoint, write_twopoint
from phenoz.mock import Effects
from phenoz.nz import rebinning

MOCKS, S8_LIMIT, POWER_LIMIT, KL_LIMIT = 16, 0.25, 0.02, 0.01
EDGES = np.linspace(0, 3, 301)
SMOOTHINGS = {"Default": None, "`smoothing: false`": False}
SMALL = {"som": {"training_rows": 20_000}, "clustering": False}
#: Without an area of their own, the modes are for DES Y6's.
ERRORS = {
    "uncertainty": {"realizations": 1000, "points": 20, "retrained_maps": 0},
    "wide": {"area_deg2": None},
    "modes": {},
}
#: The means and the width of gamma distributions like DES Y6's sources.
SOURCE_MEANS, SOURCE_WIDTH = np.array([[0.41], [0.54], [0.85], [1.16]]), 0.27


class LinearFit:
    """The response of 2x2pt's S8 to an error in the lenses' n(z), with their modes marginalised."""

    def __init__(self, lenses):
        shape = stats.gamma(
            (SOURCE_MEANS / SOURCE_WIDTH) ** 2, scale=SOURCE_WIDTH**2 / SOURCE_MEANS
        )
        sources = phenoz.RedshiftDistribution(EDGES, np.diff(shape.cdf(EDGES)))
        layout = Layout.of(np.geomspace(2.5, 250, 21), sources=4, lenses=6)
        with tempfile.TemporaryDirectory() as name:
            files = {"data": Path(name, "empty.fits"), "output": Path(name, "vector")}
            write_twopoint(
                files["data"], TwoPoint(layout, np.zeros(len(layout)), None, sources, lenses)
            )
            phenoz.cosmo(MODEL | files | {"task": "predict", "covariance": SURVEY, "report": False})
            data = read_twopoint(files["output"] / "synthetic.fits")
        fixed = NzTreatment("lens", "fixed", lenses)
        analysis = build_analysis(
            data,
            phenoz.load_model(MODEL["model"]),
            task="forecast",
            statistics=("gammat", "wtheta"),
            lens_nz=fixed,
        )
        self.at, priors = analysis.fiducial, analysis.priors
        self.theory = analysis.theory(self.at)
        likelihood = analysis.likelihood(self.theory)

        def s8(point):
            return analysis.spectra.amplitudes(point)["s8"][:, None]

        std, self.whitening = np.array([p.std for p in priors.values()]), likelihood.whitening
        self.slopes = std * derivatives(
            lambda point: likelihood.predict(point) @ self.whitening.T, self.at, priors
        )
        self.s8 = std * derivatives(s8, self.at, priors)[0]

    def predict(self, mass):
        return self.theory.predict(self.at, lens_mass=mass) @ self.whitening.T

    def bias(self, modes, truth):
        """Return two shifts of S8 over its error, if the data come from the `truth`.

        In the first the model is that of the modes' mean. In the second it is averaged over them.
        """
        onto = rebinning(modes.z_edges, EDGES)
        root = np.linalg.cholesky(np.cov(modes.amplitudes.T))  # To independent amplitudes.
        up, down = (self.predict(modes.decode(step * root.T) @ onto) for step in (0.1, -0.1))
        slopes = np.hstack([self.slopes, (up - down).T / 0.2])
        covariance = np.linalg.inv(slopes.T @ slopes + np.eye(slopes.shape[1]))
        s8 = np.pad(self.s8, (0, len(root)))
        data, model = self.predict(np.array([truth.mass, modes.mean @ onto]))
        curvature = np.sum(up + down - 2 * model, axis=0) / 0.1**2
        residuals = data - np.array([model, model + curvature / 2])
        return residuals @ slopes @ covariance @ s8 / np.sqrt(s8 @ covariance @ s8)


def lens_mock(seed):
    """Return a mock's truth, and its run under each of the `SMOOTHINGS`."""
    with written(universe(LENS, seed, Effects(), galaxies=100_000, injections=3)) as survey:
        runs = [
            survey.run(**SMALL, **ERRORS, calibration={"z_max": 3, "smoothing": smoothing})
            for smoothing in SMOOTHINGS.values()
        ]
        return survey.truth(runs[0]).rebin(EDGES), runs


def measures(run, truth, fit):
    """Return the biases of S8, the widths, the power, the bands' coverage and the modes."""
    draws = run.ensemble.draws @ rebinning(run.ensemble.z_edges, EDGES)
    power = np.sum(draws**2, axis=2).mean(axis=0) / np.sum(truth.mass**2, axis=1)
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    held = np.sum(truth.mass * ((low <= truth.mass) & (truth.mass <= high)), axis=1).mean()
    width = np.mean(run.nz.sigma68 / truth.sigma68)
    return [*fit.bias(run.modes, truth), width, power.mean(), *power, held, run.modes.per_bin.max()]


def lenses():
    found, fit = [], None
    for truth, runs in map(lens_mock, range(1, MOCKS + 1)):
        fit = fit or LinearFit(truth)
        found.append([measures(run, truth, fit) for run in runs])
    mean, error = mean_and_error(found)
    names = ["Bias of 2x2pt's S8, in σ", "The same, with the model averaged over the modes"]
    names += ["σ68 over the truth's, mean of the bins", "∫n² over the truth's, mean of the bins"]
    names += [*bin_names(6), "Share of the truth within the 95% bands", "Modes for each bin"]
    styles = ["+.2f", "+.2f", *[".3f"] * 9, ".1f"]
    rows = [
        [name, *(f"{m:{style}} ± {e:{style[-3:]}}" for m, e in zip(means, errors, strict=True))]
        for name, style, means, errors in zip(names, styles, mean.T, error.T, strict=True)
    ]
    passed = np.abs(mean[0, :2]).max() < S8_LIMIT and abs(mean[0, 3] - 1) < POWER_LIMIT
    return passed, table([f"{MOCKS} lens mocks", *SMOOTHINGS], rows)


def sources():
    mock = universe("lsst-y10-source", 1, Effects(), redshifts=50_000, injections=2)
    with written(mock) as survey:
        runs = [
            survey.estimate(**SMALL, calibration={"smoothing": smoothing})
            for smoothing in SMOOTHINGS.values()
        ]
        truth = survey.truth(runs[0]).rebin(runs[0].nz.z_edges)
    bits = [rel_entr(truth.mass, run.nz.mass).sum(axis=1) / np.log(2) for run in runs]
    rows = [
        [name, *(f"{value:.4f}" if np.isfinite(value) else "∞" for value in values)]
        for name, values in zip(SMOOTHINGS, bits, strict=True)
    ]
    return bits[0].max() <= KL_LIMIT, table(["KL(truth ‖ estimate), bits", *bin_names(4)], rows)


def main():
    passed, blocks = zip(lenses(), sources(), strict=True)
    return all(passed), list(blocks)
