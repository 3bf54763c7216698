import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from phenoz.cosmology.inference.fitting import Likelihood, best_fit, fisher_covariance
from phenoz.cosmology.inference.priors import GaussianCopula, Prior
from phenoz.cosmology.inference.sampling import sample
from phenoz.cosmology.inference.space import Posterior, Space, box_around, pressed_edges

X = np.linspace(0, 1, 12)
SIGMA = 0.05
FIDUCIAL = {"omega_m": 0.3, "s8": 0.8, "m_1": 0.0}
PRIORS = {"omega_m": Prior(0.1, 0.9), "s8": Prior(0.3, 1.3), "m_1": Prior(sigma=0.05)}


def columns(p):
    return (np.atleast_1d(p[name])[:, None] for name in FIDUCIAL)


def straight(p):
    slope, level, m = columns(p)
    return slope * X + level + m


def scaled(p):
    slope, level, m = columns(p)
    return (slope * X + level) * (1 + m)


def likelihood(predict):
    return Likelihood(predict, predict(FIDUCIAL)[0], np.eye(len(X)) / SIGMA)


def space(priors=PRIORS):
    def amplitudes(p):
        sigma8 = p["s8"] / np.sqrt(p["omega_m"] / 0.3)
        return {"s8": p["s8"], "sigma8": sigma8, "a_s": 3e-9 * sigma8**2}

    box = {"omega_m": (0.1, 0.9), "s8": (0.3, 1.3)}
    return Space(FIDUCIAL, priors, box, amplitudes, lambda _: np.ones(1, bool))


def chain(like, sampled, folder, progress=lambda *_: None):
    sizes = {"live_points": 150, "effective_samples": 3000}
    return sample(like, sampled, **sizes, seed=1, checkpoint=folder / "c.hdf5", progress=progress)


DESIGN = np.column_stack([X, np.ones(12), np.ones(12)]) / SIGMA
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN + np.diag([0, 0, 1 / 0.05**2]))


@pytest.mark.parametrize("integrated", [{}, {"m_1": PRIORS["m_1"]}])
def test_a_linear_model_has_its_analytic_posterior_and_evidence(tmp_path, integrated):
    like = likelihood(straight).integrating(integrated, FIDUCIAL)
    found = chain(like, space().without(integrated), tmp_path)
    described = [found.posterior.describe(name) for name in FIDUCIAL]
    assert_allclose([d["mean"] for d in described], list(FIDUCIAL.values()), atol=0.004)
    assert_allclose([d["std"] for d in described], np.sqrt(np.diag(COVARIANCE)), rtol=0.06)
    volume = np.linalg.slogdet(2 * np.pi * COVARIANCE)[1] / 2
    assert found.log_evidence == pytest.approx(
        volume + stats.norm.logpdf(0, 0, 0.05) - np.log(0.8), abs=0.06
    )


def test_integration_is_corrected_where_the_model_is_not_linear(tmp_path):
    wide = {"m_1": Prior(sigma=0.07)}
    like = likelihood(scaled).integrating(wide, FIDUCIAL)
    found = chain(like, space().without(wide), tmp_path)
    # Data fix (1 + m) times each of two parameters, so m's prior is weighted by (1 + m)^-2.
    m = np.linspace(-0.38, 0.8, 1000)
    expected = np.average(m, weights=stats.norm.pdf(m, 0, 0.07) / (1 + m) ** 2)
    assert found.posterior.describe("m_1")["mean"] == pytest.approx(expected, abs=0.004)
    assert found.efficiency < 1


@pytest.mark.slow
def test_an_interrupted_chain_resumes_to_the_same_result(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "whole").mkdir()
    whole = chain(likelihood(straight), space(), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        chain(likelihood(straight), space(), tmp_path, interrupt)
    resumed = chain(likelihood(straight), space(), tmp_path)
    assert resumed.calls == whole.calls
    assert np.array_equal(resumed.posterior.samples["s8"], whole.posterior.samples["s8"])


def test_sampling_s8_keeps_a_flat_prior_on_a_s():
    prior = space({"omega_m": Prior(0.25, 0.35), "a_s": Prior(1e-9, 3e-9)})
    sampled = prior.from_unit(np.random.default_rng(0).random((200_000, 2)))
    weight = np.exp(prior.log_weight(sampled))
    counts, _ = np.histogram(prior.amplitudes(sampled)["a_s"], 4, (1e-9, 3e-9), weights=weight)
    assert_allclose(counts / len(weight), 0.25, atol=0.005)


def test_best_fit_and_fisher_matrix_of_a_linear_model():
    like = likelihood(straight)
    fit = best_fit(like.residuals, {"omega_m": 0.9, "s8": 0.3, "m_1": 0.1}, PRIORS)
    assert_allclose(list(fit.values()), list(FIDUCIAL.values()), atol=1e-3)
    flat = np.diag([12 / 0.8**2, 12, 0])
    assert_allclose(
        fisher_covariance(like, fit, PRIORS), np.linalg.inv(np.linalg.inv(COVARIANCE) + flat)
    )


def test_the_best_fit_keeps_to_the_prior_on_a_s():
    bounded = space({"omega_m": Prior(0.1, 0.9), "a_s": Prior(3e-9, 3.1e-9)})
    fit = best_fit(bounded.misfit(likelihood(straight)), FIDUCIAL, bounded.sampled)
    assert bounded.amplitudes(fit)["a_s"] == pytest.approx(
        3e-9, rel=0.003
    )  # The data's is 1.92e-9.


def test_projected_templates_do_not_count():
    like = likelihood(straight).without(np.array([X, 0 * X]))
    assert_allclose(like.log_value(FIDUCIAL | {"omega_m": np.array([0.1, 0.9])}), 0, atol=1e-12)
    assert like.log_value(FIDUCIAL | {"s8": 0.9}) < -1


def test_only_an_emulators_own_edge_is_widened():
    samples = {"omega_m": np.linspace(0.1, 0.2, 100), "s8": np.linspace(0.9, 1.0, 100)}
    priors = {"omega_m": Prior(0.1, 0.9), "a_s": Prior(1e-9, 5e-9)}
    box = {"omega_m": (0.1, 0.9), "s8": (0.6, 1.0)}
    wider = pressed_edges(Posterior(samples, np.ones(100), np.zeros(100)), box, priors)
    assert box_around(box | wider, priors) == {"omega_m": (0.1, 0.9), "s8": (0.6, 1.2)}


def test_a_coupling_keeps_the_marginal_of_what_a_later_part_leaves():
    covariance = np.array([[1.0, 0.3, 1.2], [0.3, 1.0, 0.0], [1.2, 0.0, 4.0]])
    later = GaussianCopula.normal("bd", np.array([5.0, 6.0]), np.ones((2, 2)))  # It is singular.
    both = GaussianCopula.joined([GaussianCopula.normal("abc", np.zeros(3), covariance), later])
    steps = {
        n: p.mean + p.sigma * row
        for (n, p), row in zip(both.priors.items(), np.eye(4), strict=True)
    }
    values = both.values(steps)
    root = np.array([values[name] for name in "acbd"]) - [[0], [0], [5], [6]]
    expected = [[1, 1.2, 0, 0], [1.2, 4, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]]
    assert_allclose(root @ root.T, expected, atol=1e-12)


def test_many_quadratic_terms_are_integrated_with_even_weights():
    """Their sum is a chi-square variable, so the exact integral is one over a single number."""
    priors = {f"u_{index}": Prior(sigma=1.0) for index in range(20)}

    def predict(p):
        return (np.atleast_1d(p["s8"]) + sum(p[name] ** 2 for name in priors) / 4)[:, None]

    like = Likelihood(predict, np.array([5.0]), np.eye(1)).integrating(priors, {"s8": 0.0})
    _, weight = next(like.draw_linear({"s8": np.zeros(20_000)}, np.random.default_rng(0)))
    exact = stats.chi2(20).expect(lambda total: np.exp(-((5 - total / 4) ** 2) / 2))
    assert np.exp(like.log_value({"s8": 0.0})) * weight.mean() == pytest.approx(exact, rel=0.02)
    assert np.exp(like.log_value({"s8": 0.0})) == pytest.approx(exact, rel=0.1)
