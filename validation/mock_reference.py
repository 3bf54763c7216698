"""On the mock's density field, is w = b_u b_r w_m n(z), with errors that are true?"""

import numpy as np
from harness import LENS, in_parallel, mean_and_error, table
from scipy import stats

from phenoz.clustering import Objects, PairSettings, cross_correlate, matter_correlation
from phenoz.mock import PRESETS, SHELL_DEPTH, Effects, Placer, Universe

SEEDS = 16
#: Bins with normal n(z), and as many galaxies as the preset's.
MEANS, WIDTH, GALAXIES = (0.3, 0.65, 1.0), 0.08, 40_000
#: How far w and the reference bias, and χ² per point, may be from 1. Each is also allowed two
#: standard errors of its mean over the mocks.
RATIO_TOLERANCE, CHI2_TOLERANCE = 0.05, 0.3


def objects(columns):
    return Objects(columns["ra"], columns["dec"], np.ones(len(columns["z"])), columns["z"])


def draw_bins(mock):
    """Place each bin over all the tiles at once, so that a denser tile takes more of it."""
    rng, placer = np.random.default_rng(mock.seed), Placer(mock.tiles, mock.preset.galaxy_bias)
    return [
        Objects(*placer.to_sky(*placer.place(rng, z)), np.ones(GALAXIES), z)
        for z in rng.normal(np.array(MEANS)[:, None], WIDTH, (len(MEANS), GALAXIES))
    ]


def one_mock(seed):
    """Return, by bin: χ² per point, w over theory, a shift in z, its error, and b_r over truth."""
    mock = Universe(PRESETS[LENS], seed, Effects(tile_variance=True))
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
    survey = PRESETS[LENS].reference
    points = SEEDS * round((survey.z_max - survey.z_min) / SHELL_DEPTH)
    # The χ² of n points has a variance of 2 n.
    chi2_limit = CHI2_TOLERANCE + 2 * np.sqrt(2 / points)
    passed = (
        np.all(np.abs(mean[:, [1, 4]] - 1) < RATIO_TOLERANCE + 2 * error[:, [1, 4]])
        and np.all(np.abs(mean[:, 0] - 1) < chi2_limit)
        and np.all(np.abs(mean[:, 2]) < 3 * error[:, 2])
        and np.sqrt(np.mean(pull**2)) < 1.3
    )
    return bool(passed), [table(["", *(f"Bin at z = {z}" for z in MEANS)], rows)]
