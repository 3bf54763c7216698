"""A smoke test: the real DES Y6 source measurements, with three references, in a whole run.

The prior is a mock's, of other galaxies than those measured, so there is no right answer to meet.
"""

from harness import DATA, SOURCE, bin_names, table, universe, written

from phenoz.mock import Effects

SMOKE_TEST = True
PATH = str(DATA / "clustering/metadetect_wz_2024oct.npz")
SIZES = {"galaxies": 40_000, "deep_galaxies": 10_000, "injections": 3, "redshifts": 400}


def main():
    references = [
        {"name": n, "measurements": PATH, "prefix": f"{n}_"} for n in ("boss", "qso", "rm")
    ]
    with written(universe(SOURCE, 1, Effects(), **SIZES)) as survey:
        results = survey.run(
            clustering={"references": references, "effective_samples": 100},
            uncertainty={"realizations": 1000, "points": 10},
        )
    summary, before, after = results.summary, results.photometric_ensemble, results.ensemble
    (fit,), calls = summary["clustering"]["fits"], summary["clustering"]["likelihood_calls"]
    rows = [
        [label, *map("{:.3f} ± {:.3f}".format, each.summary_mean[0], each.summary_err[0])]
        for label, each in (("Mean z, the mock's", before), ("With clustering", after))
    ]
    rows.append(["Effective samples", *(f"{b['effective_samples']:,.0f}" for b in summary["bins"])])
    failed = [check["name"] for check in summary["checks"] if not check["passed"]]
    flagged = [name for name in failed if name.startswith("clustering")]
    outcome = (
        f"χ² of {fit['points']} points falls from {fit['chi2_before']:.0f} to {fit['chi2']:.0f} "
        f"(p = {fit['p_value']:.2g}), in {calls:,} likelihood calls. "
        f"Warnings: {', '.join(flagged) or 'none'}."
    )
    return fit["chi2"] < fit["chi2_before"], [table(["", *bin_names(4)], rows), outcome]
