"""How often the errors hold the truth, over many small mock universes.

This tests that the error model propagates what it assumes, and not that those assumptions are true.
The mocks share its galaxy bias, areas and zero points' errors, and their photo-z errors are drawn
from the run's own prior. `real_spectra` and `faulty_redshifts` draw nothing from the error model.
"""

from functools import partial

import numpy as np
from harness import LENS, NAMES, SOURCE, in_parallel, table, universe, written

from phenoz.mock import Effects
from phenoz.uncertainty import BiasMap

UNIVERSES = 200
SIZES = {
    SOURCE: {"galaxies": 40_000, "deep_galaxies": 20_000, "injections": 3},
    LENS: {"galaxies": 40_000, "deep_galaxies": 20_000, "injections": 3},
}
SETTINGS = {"som": {"training_rows": 20_000}, "clustering": False}
#: `draw_biases` draws from the prior of `cell`, in which spectra say nothing of a cell's own shift.
ERRORS = {"realizations": 1000, "points": 20, "redshift_bias": "cell"}
#: A run reports its bias maps with its errors, however few the draws.
FEWEST_DRAWS = {"realizations": 10, "points": 4, "retrained_maps": 0}
CLEAN = Effects(contaminants=False, incomplete_spectra=False)
SCENARIOS = {
    "Shot noise": CLEAN.without(["sample_variance", "zero_points", "photo_z_faults"]),
    "+ sample variance": CLEAN.without(["zero_points", "photo_z_faults"]),
    "+ zero points, biases": CLEAN,
}
METHODS = {"Default": {}, "3sDir": {"method": "3sdir", "retrained_maps": 0}}
NOMINAL = np.array([0.6827, 0.95])


def draw_biases(survey):
    """Give galaxies without spectra photo-z that are off by just what the prior allows."""
    rng, deep = np.random.default_rng([survey.mock.seed, 1]), survey.mock.deep
    magnitude = 30 - 2.5 * np.log10(deep["flux_i"].clip(min=1))
    summary = survey.run(**SETTINGS, uncertainty=FEWEST_DRAWS).summary
    for entry in summary["uncertainty"]["bias_maps"]:
        name = entry.pop("name")
        prior = BiasMap(**{key: np.array(each) for key, each in entry.items()}, by_cell=True)
        catalog = survey.mock.redshifts[name]
        rows = catalog["deep_row"]
        shift = (prior.bias + prior.scatter * rng.standard_normal(prior.bias.shape)).ravel()
        z = deep["z_true"][rows]
        z = np.abs(z + shift[prior.cell(magnitude[rows], z)])
        tested = np.isin(rows, survey.mock.redshifts["spectra"]["deep_row"])
        survey.edit(
            name, lambda columns, z=z, tested=tested: {"z": np.where(tested, columns["z"], z)}
        )


def outcome(nz, truth, ensemble):
    """Return the errors, their pulls, and whether each interval holds the truth, by summary."""
    true = np.array([truth.mean, truth.sigma68])
    error, levels = np.array([nz.mean, nz.sigma68]) - true, ensemble.summary_quantiles
    held = [(levels[low] <= true) & (true <= levels[-1 - low]) for low in (1, 0)]
    return [error, error / ensemble.summary_err, *held]


def one_universe(name, scenario, seed):
    effects = list(SCENARIOS.values())[scenario]
    with written(universe(name, 1000 * (scenario + 1) + seed, effects, **SIZES[name])) as survey:
        if effects.photo_z_faults:
            draw_biases(survey)
        runs = [survey.run(**SETTINGS, uncertainty=ERRORS | each) for each in METHODS.values()]
        truth = survey.truth(runs[0])
    return [outcome(run.nz, truth, run.ensemble) for run in runs]


def cells(found):
    """Describe outcomes of shape (universes, 4, bins), and say whether they cover as claimed."""
    held = found[:, 2:].mean(axis=2)
    resamples = np.random.default_rng(0).integers(len(held), size=(2000, len(held)))
    rate, error = held.mean(axis=0), held[resamples].mean(axis=1).std(axis=0)
    pulls = " ".join(f"{pull:.2f}" for pull in np.sqrt(np.mean(found[:, 1] ** 2, axis=0)))
    rates = [f"{100 * r:.1f} ± {100 * e:.1f}" for r, e in zip(rate, error, strict=True)]
    return [*rates, pulls], bool(np.all(np.abs(rate - NOMINAL) <= 3 * error))


def main():
    rows, biases, passed = ([], []), [], True
    for name, title in NAMES.items():
        for scenario, description in enumerate(SCENARIOS):
            found = np.array(in_parallel(partial(one_universe, name, scenario), range(UNIVERSES)))
            bias = " ".join(f"{value:+.4f}" for value in found[:, 0, 0, 0].mean(axis=0))
            noise = found[:, 0, 0, 0].std(axis=0).max() / np.sqrt(UNIVERSES)
            biases.append([title, description, bias, f"{noise:.4f}"])
            for method, label in enumerate(METHODS):
                for summary, lines in enumerate(rows):
                    described, covers = cells(found[:, method, :, summary])
                    lines.append([title, description, label, *described])
                    passed &= covers or (method, summary) != (0, 0)
    header = ["", "Method", "68%", "95%", "Each bin's rms pull"]
    return passed, [
        table(["Mean z", *header], rows[0]),
        table(["Width σ68", *header], rows[1]),
        table(["Bias of mean z", "", "By bin", "Largest error"], biases),
    ]
