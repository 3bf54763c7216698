"""The correction for blending: on DES Y6's image simulations, and on mocks whose blending is known.

The mocks' galaxies share shear with their neighbours by a rule, and not by draws of the F and G
that the correction fits.
"""

from dataclasses import dataclass

import numpy as np
from harness import DATA, SOURCE, bin_names, table, universe, written
from scipy.special import gammainc

import phenoz
from phenoz.mock import Effects
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints, rebinning, summaries
from phenoz.uncertainty import ImageSimulations, correct_blending

DES = DATA / "surveys/des_y6"
WEIGHTINGS = ("statistical", "statistical-neighbor-occupancy")
#: DES Y6's final prior on m, as the CosmoSIS standard library has it.
DES_M, DES_M_ERR = [-0.0034, 0.0065, 0.0159, 0.0017], [0.0058, 0.0066, 0.0059, 0.0122]
MAX_CHI2 = 55
EDGES, SLICES = np.linspace(0, 4, 81), np.append(np.linspace(0, 2.7, 10), 6)
FINE = np.linspace(0, 6, 1201)
MOCKS, RUNS, GALAXIES = 200, 30, 40_000
#: The error on a whole bin's response: DES's, and a fifth of it.
NOISES = (0.005, 0.001)
#: The least shares of means within 1 and 2 errors of the truth, and the range of the rms pull.
HELD, PULLS = (0.6, 0.9), (0.7, 1.2)


@dataclass(frozen=True)
class Blends:
    """Galaxies take a `share` of their shear from neighbours, whose mean is `neighbour_z`."""

    share: float
    neighbour_z: float
    bias: float
    slope: float

    @classmethod
    def random(cls, rng):
        return cls(*rng.uniform([0.01, 0.5, -0.03, -0.03], [0.1, 1.2, 0.03, 0.03]))

    def responses(self, z, weight=None):
        """Return the mean response of galaxies at `z` to shear in each interval of `FINE`.

        Distant galaxies are fainter, so they take more from their neighbours.
        """
        mass, z = np.histogram(z, len(FINE) - 1, FINE[[0, -1]], weights=weight)[0], midpoints(FINE)
        taken = self.share * (0.5 + z / (1 + z))
        own = (1 - 0.9 * taken) * (1 + self.bias + self.slope * (np.minimum(z, 2) - 0.7))
        neighbours = np.diff(gammainc(3, 3 * FINE / self.neighbour_z))
        return (own * mass + (taken @ mass) * neighbours) / mass.sum()

    def truth(self, z_by_bin, weights):
        """Return the true mean of each bin's response to shear, and its m."""
        response = np.array(list(map(self.responses, z_by_bin, weights)))
        return RedshiftDistribution(FINE, response).mean, response.sum(axis=1) - 1

    def measured(self, rng, z_by_bin, noise):
        """Return the arrays of a file of measurements. Shape noise is common to a bin's slices."""
        low, high = np.append(SLICES[:-1], 0), np.append(SLICES[1:], SLICES[-1])
        nz, values, blocks = histograms(z_by_bin).density, [], []
        for z in z_by_bin:
            sliced = self.responses(z) @ rebinning(FINE, SLICES)
            values.append(np.append(sliced, sliced.sum()))
            shared = np.vstack([np.diag(np.sqrt(sliced)), np.sqrt(sliced)])
            blocks.append(noise**2 * (shared @ shared.T + 0.03 * np.eye(len(low))))
        bins = len(z_by_bin)
        covariance = np.einsum("ab,aij->aibj", np.eye(bins), blocks).reshape(bins * len(low), -1)
        return {
            "z_edges": EDGES,
            "nz": nz,
            "bin": np.repeat(np.arange(bins), len(low)),
            "z_low": np.tile(low, bins),
            "z_high": np.tile(high, bins),
            "response": rng.multivariate_normal(np.ravel(values), covariance),
            "covariance": covariance,
        }


def histograms(z_by_bin):
    return RedshiftDistribution(EDGES, [np.histogram(z.clip(max=4), EDGES)[0] for z in z_by_bin])


def simulated(arrays):
    nz = RedshiftDistribution(arrays["z_edges"], arrays["nz"])
    return ImageSimulations(nz, **{k: a for k, a in arrays.items() if k not in ("z_edges", "nz")})


def exact(nz, size=300):
    """Return an ensemble with no scatter, so that all of the error is the correction's."""
    draws, none = np.tile(nz.mass, (size, 1, 1)), np.zeros((2 * nz.n_bins,) * 2)
    centre = summaries(nz.z_edges, draws)[:5]
    return Ensemble(
        nz.z_edges, size, nz.mass, nz.z_edges[[0, -1]], none, draws, centre[0], none, centre
    )


def galaxies(rng, offset):
    """Return the redshifts of four bins of photo-z, which are off by `offset`, with 3% outliers."""
    z = rng.gamma(3, 0.25, 4 * GALAXIES)
    z = z[z < EDGES[-1]]
    photo_z = z + offset + 0.08 * (1 + z) * rng.standard_normal(len(z))
    photo_z = np.where(rng.random(len(z)) < 0.03, rng.permutation(photo_z), photo_z)
    number = np.digitize(photo_z, [0.42, 0.67, 1.0])
    return [z[number == index] for index in range(4)]


def on_arrays(seed, noise):
    """Return the misses of the means before and after, and of m, and the last two's errors."""
    rng = np.random.default_rng(seed)
    blends, data = Blends.random(rng), galaxies(rng, 0)
    simulations = simulated(blends.measured(rng, galaxies(rng, rng.normal(0, 0.03)), noise))
    nz, truth = histograms(data), blends.truth(data, [None] * 4)
    blended = correct_blending(nz, exact(nz), simulations, seed=seed)
    return outcome(nz.mean, blended.nz.mean, blended.ensemble, truth)


def whole_run(seed):
    """Return the same for a run, whose image simulations are drawn from its own galaxies."""
    rng = np.random.default_rng(seed)
    blends = Blends.random(rng)
    with written(universe(SOURCE, seed, Effects(), galaxies=40_000, deep_galaxies=8_000)) as survey:
        small = {"clustering": False, "uncertainty": {"realizations": 500, "points": 5}}
        rows = survey.estimate().assignments()
        z = survey.column("wide", "z_true")[rows["row"].to_numpy()]
        inside = rows["bin"].to_numpy() == np.arange(1, 5)[:, None]
        data, weights = (
            [values[each] for each in inside] for values in (z, rows["weight"].to_numpy())
        )
        drawn = [rng.choice(z, GALAXIES, p=w / w.sum()) for z, w in zip(data, weights, strict=True)]
        np.savez(survey.folder / "blending.npz", **blends.measured(rng, drawn, NOISES[0]))
        results = survey.run(blending={"path": "blending.npz"}, **small)
    before = results.nz.mean - results.summary["blending"]["mean_z_shift"]
    return outcome(before, results.nz.mean, results.ensemble, blends.truth(data, weights))


def outcome(before, after, ensemble, truth):
    misses = [before - truth[0], after - truth[0], ensemble.m.mean(axis=0) - truth[1]]
    return [*misses, ensemble.summary_err[0], ensemble.m.std(axis=0)]


def coverage(title, outcomes):
    """Return whether the errors hold the true means and m, and a row of the table."""
    before, after, m, error, m_error = np.swapaxes(outcomes, 0, 1)
    held = [np.mean(np.abs(after) < errors * error) for errors in (1, 2)]
    rms = [np.sqrt(np.mean(each**2)) for each in (before, after, after / error, m / m_error)]
    passed = np.all(np.greater_equal(held, HELD)) and all(PULLS[0] < p < PULLS[1] for p in rms[2:])
    cells = [f"{rms[0]:.4f}", f"{rms[1]:.4f}", *(f"{share:.0%}" for share in held)]
    return passed, [title, len(outcomes), *cells, f"{rms[2]:.2f}", f"{rms[3]:.2f}"]


def des(weighting):
    """Return whether the simulations give DES's m, and rows of the table."""
    simulations = phenoz.read_image_simulations(DES / f"blending_N_gamma_alpha_v3_{weighting}.hdf5")
    blended = correct_blending(simulations.nz, exact(simulations.nz, 1000), simulations)
    m, fit = blended.ensemble.m, f"{blended.chi2_before:.0f} to {blended.chi2:.0f}"
    pulls = (m.mean(axis=0) - DES_M) / DES_M_ERR
    return np.abs(pulls).max() < 1 and blended.chi2 < MAX_CHI2, [
        [f"`{weighting}`: m", *plus_minus(m.mean(axis=0), m.std(axis=0)), fit],
        ["Less DES's, in DES's errors", *(f"{pull:+.2f}" for pull in pulls)],
        ["Change in mean z", *plus_minus(blended.shift, np.sqrt(blended.variance[0]))],
    ]


def plus_minus(values, errors):
    return [f"{value:+.4f} ± {error:.4f}" for value, error in zip(values, errors, strict=True)]


def main():
    real = list(map(des, WEIGHTINGS))
    mocks = [
        coverage(f"n(z) known; responses to {noise}", [on_arrays(n, noise) for n in range(MOCKS)])
        for noise in NOISES
    ]
    mocks.append(
        coverage(f"Whole runs; responses to {NOISES[0]}", list(map(whole_run, range(RUNS))))
    )
    rows = [["DES's final m", *plus_minus(DES_M, DES_M_ERR)], *(r for _, own in real for r in own)]
    header = ["", "Mocks", "Miss before", "After", "In 1σ", "In 2σ", "Pull of means", "Of m"]
    return all(passed for passed, _ in real + mocks), [
        table(["", *bin_names(4), "χ² of 44 points"], rows),
        table(header, [row for _, row in mocks]),
    ]
