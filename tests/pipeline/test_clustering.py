"""Whole runs with cross-correlations that are made from the toy survey's true n(z)."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from surveys import Survey, assignments, means

import phenoz
from phenoz.clustering import Clustered, CrossCorrelation, Fit
from phenoz.clustering.correlation_model import kernels
from phenoz.errors import InputError
from phenoz.pipeline.checks import clustering_checks
from phenoz.results.cross_correlations import write_measurement

EDGES, LOW = np.linspace(0, 4, 401), np.arange(0.1, 2.2, 0.1)
SYSTEMATICS = [1.0, 0.05]


class Case:
    def __init__(self, folder):
        self.folder, self.survey = folder, Survey(n_wide=20_000)
        self.survey.deep["z"][400:] = np.nan
        self.plain = phenoz.run(self.config(clustering=False))
        self.prior = self.plain.ensemble
        found = assignments(self.plain.folder)
        z = self.survey.wide["z_true"][found["row"]]
        self.z = [z[found["bin"] == number] for number in (1, 2)]
        self.truth = np.array([own.mean() for own in self.z])

    def config(self, **changes):
        return self.survey.write(self.folder, tomography={"count": 2}, report=False, **changes)

    def run(self, *, noise=0.002, shift=0.0, bias=1.9, realizations=300, report=False, **settings):
        mass = np.array([np.histogram(z + shift, EDGES)[0] / len(z) for z in self.z])
        ones, size = np.ones(len(LOW)), 2 * len(LOW)
        data = CrossCorrelation(
            "toy", LOW, LOW + 0.1, np.zeros((2, len(LOW))), noise**2 * np.eye(size), ones, 0 * ones
        )
        data.w[:] = bias * mass @ kernels(EDGES, data).clustering
        data.w[:] += noise * np.random.default_rng(5).standard_normal(data.w.shape)
        write_measurement(self.folder / "wz.npz", data)
        clustering = {"references": {"measurements": str(self.folder / "wz.npz")}}
        clustering |= {"systematics": SYSTEMATICS, "effective_samples": 300} | settings
        config = self.config(clustering=clustering, uncertainty={"realizations": realizations})
        return phenoz.run(config | {"report": report})


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("clustering"))


def column(results, key):
    return np.array([entry[key] for entry in results.summary["bins"]])


def failed(results):
    return {c["name"] for c in results.summary["checks"] if not c["passed"] and "clus" in c["name"]}


def test_clustering_shrinks_the_errors_and_every_output_is_the_posterior(case, monkeypatch):
    results = case.run(noise=0.0005, report=True)
    error, before = column(results, "mean_z_err"), results.summary["clustering"]["photometric"]
    assert np.all(error < 0.8 * case.prior.summary_err[0])
    assert np.all(np.abs(means(results) - case.truth) < 3 * error)
    assert np.all(column(results, "effective_samples") >= 300)
    assert not failed(results)
    assert_allclose(before["mean_z"], means(case.plain))
    assert_allclose(results.nz.mean, means(results))
    assert_allclose(results.ensemble.summary_mean[0], means(results), atol=1e-5)
    assert_array_equal(results.photometric_ensemble.draws, case.prior.draws)
    assert len(np.unique(results.ensemble.draws, axis=0)) == 1000
    assert "Cross-correlations with reference" in (results.folder / "report.html").read_text()


def test_data_that_say_nothing_leave_the_ensemble_as_it_was(case):
    results = case.run(noise=100.0, realizations=10_000)
    prior = results.photometric_ensemble
    assert_allclose(results.ensemble.summary_err[0], prior.summary_err[0], rtol=0.08)
    spans = [np.ptp(each.summary_quantiles[1:4], axis=0) for each in (results.ensemble, prior)]
    assert_allclose(*spans, rtol=0.08)
    assert np.all(
        np.abs(results.ensemble.summary_mean - prior.summary_mean) < prior.summary_err / 8
    )


def test_importance_sampling_agrees_with_tempering(case):
    # Two outliers give the first mean a kurtosis near 30, so its error takes many samples.
    shared = {"noise": 0.004, "effective_samples": 3000}
    tempered = case.run(**shared).ensemble
    weighed = case.run(**shared, method="importance", realizations=200_000)
    assert weighed.summary["clustering"]["likelihood_calls"] == 200_000
    assert_allclose(weighed.ensemble.summary_err[0], tempered.summary_err[0], rtol=0.12)
    difference = weighed.ensemble.summary_mean[0] - tempered.summary_mean[0]
    assert np.all(np.abs(difference) < 0.25 * tempered.summary_err[0])


def test_a_collapsed_ensemble_is_never_handed_on(case):
    with pytest.raises(InputError, match=r"importance sampling collapsed.*method: tempered"):
        case.run(noise=0.0003, method="importance", realizations=2000)


def test_measurements_of_another_sample_are_flagged(case):
    assert "clustering_fit" in failed(case.run(noise=0.004, shift=0.1))


def test_a_signal_of_the_wrong_sign_is_flagged(case):
    results = case.run(noise=0.01, bias=-1.5)
    assert "clustering_bias" in failed(results)
    assert_allclose(results.summary["clustering"]["bias"], -1.5, atol=0.6)


def test_a_mean_that_moves_further_than_expected_is_flagged(case):
    before, fit = case.prior, Fit([1, 2], 10, 12.0, 9.0, 0.5)
    for errors, agrees in ((2.0, True), (2.2, False)):  # The expected move is 0.6 errors.
        moved = before.summary_mean + errors * before.summary_err
        after = replace(
            before, summary_mean=moved, summary_covariance=0.64 * before.summary_covariance
        )
        checks = clustering_checks(
            before, Clustered(after, np.ones(2), 0, [fit], np.ones((2, 2)), [], [])
        )
        assert [check.passed for check in checks] == [True, agrees]


def test_refusals(case):
    with pytest.raises(InputError, match="each of the 2 bins"):
        case.run(magnification=[[0, 1]])
    with pytest.raises(InputError, match="realizations cannot be 0"):
        case.run(realizations=0)
    own = case.run(noise=100.0).folder / "clustering/reference.npz"
    with pytest.raises(InputError, match="is an input, and would be replaced"):
        case.run(references={"name": "other", "measurements": str(own)})


@pytest.mark.parametrize("basis", [True, "des"])
def test_sawtooth_applies_to_estimate_and_draws_alike(case, basis):
    results = phenoz.run(case.config(calibration={"sawtooth": basis}))
    assert_allclose(means(results), means(case.plain), atol=1e-3 if basis == "des" else 1e-6)
    assert_allclose(results.ensemble.summary_err[0], case.prior.summary_err[0], rtol=0.1)
    assert np.abs(results.ensemble.mean - results.nz.mass).sum(axis=1).max() < 0.05
    # Of each five intervals, three touch a knot and two lie on a straight line.
    assert np.sum(np.abs(np.diff(results.nz.mass[0, 20:72], 2)) < 1e-12) == 20
