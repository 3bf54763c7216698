import des_clustering as des
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from phenoz.clustering.importance import WeightedDraws
from phenoz.clustering.tempering import LEARNING_DRAWS, LearntPrior, temper

PRIORS = {"gauss": des.gaussian_prior, "dir": des.dirichlet_prior}


def learnt(check, name, index):
    return LearntPrior.from_draws(
        PRIORS[name](check, index)(np.arange(LEARNING_DRAWS)), np.array([0])
    )


@pytest.mark.parametrize("name", PRIORS)
def test_posterior_means_of_the_real_lens_bins(data_dir, name):
    check = des.answers(data_dir)
    for index, (mean, error, *_) in enumerate(check[f"{name}_post"]):
        prior, likelihood = learnt(check, name, index), des.likelihood(data_dir, [index])
        found = temper(prior, likelihood, check["z"][:, None], effective_samples=1000, seed=1)
        assert found.effective_samples >= 1000
        assert np.mean(found.draws @ check["z"]) == pytest.approx(mean, abs=0.001)
        assert np.std(found.draws @ check["z"]) == pytest.approx(error, rel=0.15)


def test_effective_size_gives_the_scatter_between_seeds(data_dir):
    check = des.answers(data_dir)
    prior, likelihood = learnt(check, "dir", 2), des.likelihood(data_dir, [2])
    runs = [
        temper(prior, likelihood, check["z"][:, None], effective_samples=100, seed=seed)
        for seed in range(12)
    ]
    means = [run.draws @ check["z"] for run in runs]
    claimed = [m.var() / run.effective_samples[0] for m, run in zip(means, runs, strict=True)]
    # 11 degrees of freedom: 99.8% of true ratios lie in this range.
    assert 0.17 < np.var(np.mean(means, axis=1), ddof=1) / np.mean(claimed) < 2.85


def test_learnt_prior_keeps_skewed_marginals_and_their_covariance():
    rng = np.random.default_rng(0)
    alpha = np.array([0.3, 2, 30, 60, 10, 0.5])
    draws = np.hstack([rng.dirichlet(alpha, LEARNING_DRAWS), np.ones((LEARNING_DRAWS, 1))])
    again = LearntPrior.from_draws(draws, np.array([0, 6])).draw(rng.standard_normal((50_000, 7)))
    mean = alpha / alpha.sum()
    covariance = (np.diag(mean) - np.outer(mean, mean)) / (alpha.sum() + 1)
    deviation = np.sqrt(np.diag(covariance))
    assert again.min() >= 0
    assert_allclose(again[:, 6], 1)
    assert_allclose(again[:, :6].mean(axis=0), mean, rtol=0.04)
    assert_allclose(
        (np.cov(again[:, :6].T) - covariance) / deviation / deviation[:, None], 0, atol=0.1
    )


def test_importance_sampling_in_batches_of_very_different_weight():
    rng = np.random.default_rng(3)
    x = np.sort(rng.standard_normal(200_000))[:, None]
    log_weight = -((x[:, 0] - 1) ** 2) / 2 / 0.5**2 - 5000  # The posterior is N(0.8, 0.2).
    total, *rest = (
        WeightedDraws.from_batch(w, part, part, 5000, rng)
        for w, part in zip(np.split(log_weight, 10), np.split(x, 10), strict=True)
    )
    for part in rest:
        total = total.merged(part, rng)
    assert total.sample.mean() == pytest.approx(0.8, abs=0.02)
    assert total.sample.var() == pytest.approx(0.2, rel=0.06)
    assert total.kish_size == pytest.approx(1 / np.sum(special.softmax(log_weight) ** 2))
    assert 4000 < total.effective_samples < 5000


def test_one_heavy_draw_counts_as_one():
    rng = np.random.default_rng(4)
    x = rng.standard_normal((1000, 1))
    assert (
        WeightedDraws.from_batch(-1e5 * np.abs(x[:, 0] - 9), x, x, 500, rng).effective_samples
        < 1.01
    )
