"""Does the measurement recover the n(z) of half of the real 2dFLenS galaxies from the rest?"""

from harness import DATA, table
from scipy import stats
from two_df_lens_split import BINS, recover

SPLITS = (1, 2, 3)


def main():
    found = [
        (seed, name, fit)
        for seed in SPLITS
        for name, fit in zip(BINS, recover(DATA, seed), strict=True)
    ]
    passed = all(
        stats.chi2.sf(fit["chi2"], fit["points"]) > 0.001
        and abs(fit["mean"] - fit["true"]) < 3 * fit["error"]
        for _, _, fit in found
    )
    rows = [
        [
            seed,
            name,
            f"{fit['galaxies']:,}",
            f"{fit['chi2'] / fit['points']:.2f}",
            f"{fit['true']:.3f}",
            f"{fit['mean']:.3f} ± {fit['error']:.3f}",
            f"{(fit['mean'] - fit['true']) / fit['error']:+.1f}",
        ]
        for seed, name, fit in found
    ]
    header = ["Split", "Bin", "Galaxies", "χ² / 10", "True mean z", "Recovered", "Offset in σ"]
    return passed, [table(header, rows)]
