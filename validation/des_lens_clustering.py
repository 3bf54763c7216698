"""The real MagLim × BOSS measurements against an independent code, by both samplers."""

from functools import partial

import des_clustering as des
import numpy as np
from harness import DATA, bin_names, in_parallel, table

from phenoz.clustering import LEARNING_DRAWS, LearntPrior, WeightedDraws, temper

PRIORS = {"gauss": ("Normal", des.gaussian_prior), "dir": ("3sDir", des.dirichlet_prior)}
WANTED, BATCH, BATCHES = 1000, 50_000, 40


def weighed(draw, likelihood, z):
    rng, total = np.random.default_rng(1), None
    for start in range(0, BATCH * BATCHES, BATCH):
        mass = draw(np.arange(start, start + BATCH))
        means = mass @ z[:, None]
        part = WeightedDraws.from_batch(
            likelihood.evaluate(mass)[1][:, 0], means, means, 20_000, rng
        )
        total = part if total is None else total.merged(part, rng)
    return total


def one_bin(check, name, index):
    draw, z = PRIORS[name][1](check, index), check["z"]
    likelihood = des.likelihood(DATA, [index])
    prior = LearntPrior.from_draws(draw(np.arange(LEARNING_DRAWS)), np.array([0]))
    found = temper(prior, likelihood, z[:, None], effective_samples=WANTED, seed=1)
    means, plain = found.draws @ z, weighed(draw, likelihood, z)
    mean, error = check[f"{name}_post"][index, :2]
    column = {
        "mean z, independent code": f"{mean:.4f} ± {error:.4f}",
        "mean z, tempered": f"{means.mean():.4f} ± {means.std():.4f}",
        "effective samples": f"{found.effective_samples[0]:,.0f}",
        "likelihood calls": f"{found.calls:,}",
        f"importance sampling: effective draws of {BATCH * BATCHES:,}": f"{plain.kish_size:,.0f}",
        "calls that it would need for as many": (
            f"{BATCH * BATCHES * found.effective_samples[0] / plain.kish_size:.1e}"
        ),
    }
    return column, abs(means.mean() - mean) < 0.001 and found.effective_samples[0] >= WANTED


def main():
    check = des.answers(DATA)
    chi2 = des.likelihood(DATA, list(range(6))).evaluate(check["mean"].ravel())[0][0]
    passed = np.abs(chi2 - check["chi2_mean"]).max() < 0.1
    rows = [
        ["χ² of 35 points, independent code", *(f"{value:.2f}" for value in check["chi2_mean"])],
        ["χ², phenoz", *(f"{value:.2f}" for value in chi2)],
    ]
    for name, (title, _) in PRIORS.items():
        columns, matched = zip(*in_parallel(partial(one_bin, check, name), range(6)), strict=True)
        rows.append([f"**{title} prior**"])
        rows += [[label, *(column[label] for column in columns)] for label in columns[0]]
        passed &= all(matched)
    return passed, [table(["", *bin_names(6)], rows)]
