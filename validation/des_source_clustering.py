"""A smoke test: the real DES Y6 source measurements, with three references, in a whole run.

The prior is a mock's, of other galaxies than those measured, so there is no right answer to meet.
"""

from harness import DATA, SOURCE, bin_names, table, universe, written
from phenoz.pipeline.outputs.clustering_tables import clustering_checks

from phenoz.mock import Effects

SMOKE_TEST = True
PATH = str(DATA / "clustering/metadetect_wz_2024oct.npz")
SIZES = {"galaxies": 40_000, "deep_galaxies": 10_000, "injections": 3, "redshifts": 400}


def main():
    references = [
        {"name": n, "measurements": PATH, "prefix": f"{n}_"} for n in ("boss", "qso", "rm")
    ]
    with written(universe(SOURCE, 1, Effects(), **SIZES)) as survey:
        products = survey.estimate(
            clustering={"references": references, "effective_samples": 100},
            uncertainty={"realizations": 1000, "points": 10},
        )
        found = survey.findings(products)
    before, clustered = found.uncertainty.ensemble, found.clustered
    (fit,), checks = clustered.fits, clustering_checks(before, clustered)
    rows = [
        [label, *map("{:.3f} ± {:.3f}".format, each.summary_mean[0], each.summary_err[0])]
        for label, each in (("Mean z, the mock's", before), ("With clustering", found.ensemble))
    ]
    rows.append(["Effective samples", *(f"{n:,.0f}" for n in clustered.effective_samples)])
    flagged = [check.name for check in checks if not check.passed]
    outcome = (
        f"χ² of {fit.points} points falls from {fit.chi2_before:.0f} to {fit.chi2:.0f} "
        f"(p = {fit.p_value:.2g}), in {clustered.calls:,} likelihood calls. "
        f"Warnings: {', '.join(flagged) or 'none'}."
    )
    return fit.chi2 < fit.chi2_before, [table(["", *bin_names(4)], rows), outcome]
