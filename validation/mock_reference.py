"""On the mock's density field, is w = b_u b_r w_m n(z), with errors that are true?"""

import numpy as np
from harness import LENS, in_parallel, mean_and_error, table
from scipy import stats

from phenoz.clustering import Objects, PairSettings, cross_correlate, matter_correlation
from phenoz.mock import PRESETS, SHELL_DEPTH, Placer, Universe

SEEDS = 16
#: Bins with normal n(z), and as many galaxies as the preset's.
MEANS, WIDTH, GALAXIES = (0.3, 0.65, 1.0), 0.08, 40_000


def objects(columns):
    return Objects(columns["ra"], columns["dec"], np.ones(len(columns["z"])), columns["z"])


def draw_bins(mock):
    rng, parts = np.random.default_rng(mock.seed), [[] for _ in MEANS]
    for tile in mock.tiles:
        placer = Placer([tile], mock.preset.galaxy_bias)
        for part, mean in zip(parts, MEANS, strict=True):
            z = rng.normal(mean, WIDTH, GALAXIES // len(mock.tiles))
            part.append([*tile.to_sky(*placer.place(rng, z)[1]), z])
    return [objects(dict(zip(("ra", "dec", "z"), np.hstack(p), strict=True))) for p in parts]


def one_mock(seed):
    """Return, by bin: χ² per point, w over theory, a shift in z, its error, and b_r over truth."""
    mock = Universe(PRESETS[LENS], seed)
    survey, bins = mock.reference_survey, draw_bins(mock)
    edges = np.arange(survey.z_min, survey.z_max + SHELL_DEPTH / 2, SHELL_DEPTH)
    samples = objects(mock.reference), objects(mock.reference_randoms)
    data = cross_correlate(bins, *samples, edges, PairSettings(seed=seed))
    unit = mock.preset.galaxy_bias * survey.bias * matter_correlation(data.z, data.scales)
    rows, slices = [], len(data.z)
    for index, mean in enumerate(MEANS):
        nz = stats.norm(mean, WIDTH)
        design = unit * np.diff([nz.cdf(edges), -nz.pdf(edges)]) / SHELL_DEPTH
        own = slice(index * slices, (index + 1) * slices)
        inverse, w = np.linalg.inv(data.covariance[own, own]), data.w[index]
        errors = np.linalg.inv(design @ inverse @ design.T)
        amplitude, moved = errors @ design @ inverse @ w
        chi2 = (w - design[0]) @ inverse @ (w - design[0]) / slices
        near = np.abs(data.z - mean) < 2 * WIDTH
        bias = np.mean(data.bias[near]) / survey.bias
        scatter = np.mean(((data.bias - survey.bias) / data.bias_err)[near] ** 2)
        ratio = w[near].sum() / design[0, near].sum()
        rows.append(
            [chi2, ratio, moved / amplitude, errors[1, 1] ** 0.5 / amplitude, bias, scatter]
        )
    return rows


def main():
    found = np.array(in_parallel(one_mock, range(1, SEEDS + 1)))
    mean, error = mean_and_error(found)
    pull = np.sqrt(np.mean((found[..., 2] / found[..., 3]) ** 2, axis=0))

    def row(title, column, form):
        pairs = zip(mean[:, column], error[:, column], strict=True)
        return [title, *(f"{value:{form}} ± {sigma:{form.lstrip('+')}}" for value, sigma in pairs)]

    rows = [
        row("w over theory", 1, ".3f"),
        row("χ² per point, against theory", 0, ".2f"),
        row("Fitted shift of n(z)", 2, "+.4f"),
        ["Its error in one mock", *(f"{value:.4f}" for value in mean[:, 3])],
        ["Its rms over its error", *(f"{value:.2f}" for value in pull)],
        row("Reference bias over truth", 4, ".3f"),
        row("Its χ² per slice", 5, ".2f"),
    ]
    passed = (
        np.all(np.abs(mean[:, [1, 4]] - 1) < 0.05 + 2 * error[:, [1, 4]])
        and np.all(np.abs(mean[:, 0] - 1) < 0.3)
        and np.all(np.abs(mean[:, 2]) < 3 * error[:, 2])
        and np.sqrt(np.mean(pull**2)) < 1.3
    )
    return bool(passed), [table(["", *(f"Bin at z = {z}" for z in MEANS)], rows)]
