"""How many modes the DES presets need, and whether they hold for draws made afterwards."""

import numpy as np
from harness import LENS, SOURCE, merged, table, universe, written

import phenoz
from phenoz.cosmology.sensitivity import survey_sensitivity
from phenoz.mock import Effects
from phenoz.modes import compress
from phenoz.nz import RedshiftDistribution, sawtooth

STORED, FRESH, LIMIT = 1000, 4000, 0.15
SETTINGS = {"calibration": {"z_max": 3}, "som": {"training_rows": 50_000}}
PAPER = {SOURCE: "7", LENS: "4; 3 with clustering"}


def draws_of(name, *smoothings):
    """Return the grid, and one mock's draws under each of the `smoothings`."""
    with written(universe(name, 1, Effects(), galaxies=100_000)) as survey:
        z_edges, draws = survey.estimate(**SETTINGS).nz.z_edges, []
        for smoothing in smoothings:
            config = survey.config(**merged(SETTINGS, {"calibration": {"smoothing": smoothing}}))
            draws.append(phenoz.realizations(config, np.arange(STORED + FRESH)).astype(np.float64))
    return z_edges, *draws


def row(label, name, z_edges, draws):
    stored, fresh = draws[:STORED], draws[STORED:]
    nz = RedshiftDistribution(z_edges, stored.mean(axis=0))
    fisher = survey_sensitivity(nz, is_lens=name == LENS)
    options = {"joint": name == SOURCE, "predict": fisher.predict, "hold_means": True}
    found = compress(z_edges, stored, fisher.jacobian, **options)
    rebuilt = found.modes.decode(found.modes.encode(fresh))
    left = np.sum((fisher.predict(fresh) - fisher.predict(rebuilt)) ** 2, axis=1)
    error = left.std() / np.sqrt(FRESH)
    cells = [label, PAPER[name]]
    for count, curve in ((found.published_count, found.published), (found.count, found.discarded)):
        at = curve.counts.tolist().index(count)
        cells += [count, f"{curve.linear[at]:.2g}", f"{curve.true[at]:.3g}"]
    passed = found.reached and left.mean() < LIMIT + 2 * error
    return passed, [*cells, f"{left.mean():.3f} ± {error:.3f}"]


def main():
    sources, (z_edges, smooth, lenses) = draws_of(SOURCE, None), draws_of(LENS, None, False)
    whole = RedshiftDistribution(z_edges, lenses.reshape(-1, lenses.shape[2]))
    triangles = sawtooth(whole, keep_width=False).mass.reshape(lenses.shape)
    passed, rows = zip(
        row("Sources, joint", SOURCE, *sources),
        row("Lenses, each bin", LENS, z_edges, smooth),
        row("Lenses, with `smoothing: false`", LENS, z_edges, lenses),
        row("Lenses, on DES's triangles", LENS, z_edges, triangles),
        strict=True,
    )
    header = ["", "DES Y6", "Published recipe", "linear χ²", "true χ²"]
    header += ["Default", "linear χ²", "true χ²", "true χ², new draws"]
    return all(passed), [table(header, rows)]
