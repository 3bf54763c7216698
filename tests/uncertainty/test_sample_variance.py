import numpy as np

from phenoz.uncertainty.sample_variance import matter_variance, shell_covariance


def test_variances_and_correlations_match_an_independent_table(data_dir):
    path = data_dir / "clustering/matter_sample_variance_1.27deg2.txt"
    z, variance, correlation = np.loadtxt(path, unpack=True)
    np.testing.assert_allclose(matter_variance(z - 0.025, z + 0.025, 1.27), variance, rtol=0.1)
    covariance = shell_covariance(3.0, 1.27)
    sigma = np.sqrt(np.diag(covariance))
    found = np.diag(covariance, 1) / (sigma[1:] * sigma[:-1])
    np.testing.assert_allclose(found[4:50], correlation[4:50], atol=0.02)


def test_the_whole_sky_has_no_sample_variance():
    assert not shell_covariance(1.0, np.inf).any()
