"""The random variates, against published vectors, analytic distributions and their twins."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from phenoz.errors import InputError
from phenoz.uncertainty.kernels import normals, reference
from phenoz.uncertainty.kernels.cascade import log_gammas

KEY = 0xFEDCBA9876543210
SCATTERED = np.array([0, 1, 2**32, 2**32 + 1, 10**12, 2**63 - 1, *range(1000, 1200)])
CONCENTRATIONS = np.array([1e-6, 1e-3, 0.05, 0.5, 0.999, 1, 1.5, 4, 30, 1e3, 1e7])
SIGMAS = 4.5  # Allowed to each of up to a few thousand statistics.
LEAST_P_VALUE = 1e-4


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        (0, (0, 0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        (
            2**64 - 1,
            (2**64 - 1, 2**32 - 1, 2**32 - 1),
            (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD),
        ),
        (
            0x299F31D0_A4093822,
            (0x85A308D3_243F6A88, 0x13198A2E, 0x03707344),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_philox_gives_the_known_answers_of_random123(key, counter, expected):
    assert_array_equal(reference.philox(key, *counter, rounds=10), expected)


@pytest.mark.parametrize("key", [0, KEY, 2**64 - 1])
def test_normals_match_their_twin(key):
    drawn = normals(key, SCATTERED, 41)
    assert drawn.dtype == np.float32
    assert_allclose(drawn, reference.normals(key, SCATTERED, 41), rtol=0, atol=3e-6)


def test_normals_are_standard_into_the_tails():
    drawn = normals(KEY, np.arange(100_000), 40).ravel()
    edges = np.array([-np.inf, *np.linspace(-4.25, 4.25, 69), np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * drawn.size
    assert stats.chisquare(np.histogram(drawn, edges)[0], expected).pvalue > LEAST_P_VALUE


def test_columns_numbers_keys_and_kinds_of_variate_are_independent():
    numbers = np.arange(40_000) * 2
    columns = np.hstack(
        [
            normals(KEY, numbers, 8),
            normals(KEY, numbers + 1, 4),
            normals(KEY, numbers + 2**32, 4),
            normals(KEY + 1, numbers, 4),
            normals(KEY + 2**32, numbers, 4),
            *(log_gammas(key, numbers, np.array([0.5, 0.5, 1, 9])) for key in (KEY, KEY + 1)),
        ]
    )
    for values in columns, np.abs(columns):
        excess = np.corrcoef(values.T) - np.eye(values.shape[1])
        assert np.abs(excess).max() < SIGMAS / np.sqrt(len(numbers))


def test_a_variate_is_the_same_in_any_batch():
    alpha = np.tile(CONCENTRATIONS, 13)
    all_normals, all_gammas = normals(KEY, SCATTERED, 41), log_gammas(KEY, SCATTERED, alpha)
    for rows, size in ([4], 1), ([9, 3, 9], 6), (slice(None, None, -3), 39), (slice(0), 5):
        assert_array_equal(normals(KEY, SCATTERED[rows], size), all_normals[rows, :size])
        assert_array_equal(log_gammas(KEY, SCATTERED[rows], alpha[:size]), all_gammas[rows, :size])


def test_gammas_match_their_twin():
    alpha = np.tile(CONCENTRATIONS, 13)
    difference = log_gammas(KEY, SCATTERED, alpha) - reference.log_gammas(KEY, SCATTERED, alpha)
    # Small concentrations magnify the rounding of ln U, and so do proposals near zero.
    error = np.abs(difference) * np.minimum(alpha, 1)
    assert np.quantile(error, 0.99) < 3e-6
    assert error.max() < 1e-4


@pytest.mark.parametrize("alpha", CONCENTRATIONS)
def test_gammas_follow_their_distribution(alpha):
    logs = log_gammas(KEY, np.arange(4000), np.full(50, alpha)).ravel()
    assert stats.kstest(logs, stats.loggamma(alpha).cdf).pvalue > LEAST_P_VALUE
    variance, fourth_cumulant = special.polygamma([1, 3], alpha)
    assert abs(logs.mean() - special.digamma(alpha)) < SIGMAS * np.sqrt(variance / logs.size)
    assert abs(logs.var() - variance) < SIGMAS * np.sqrt(
        (fourth_cumulant + 2 * variance**2) / logs.size
    )
    if alpha * logs.size > 100:  # Otherwise the mean rests on too few variates.
        assert abs(np.exp(logs).mean() - alpha) < SIGMAS * np.sqrt(alpha / logs.size)


def test_a_tiny_concentration_gives_its_rare_large_variates():
    alpha, threshold, batches, shape = 1e-6, -100.0, 20, (1000, 500)
    numbers = np.arange(batches * shape[0]).reshape(batches, -1)
    found = sum(
        (log_gammas(KEY, batch, np.full(shape[1], alpha)) > threshold).sum() for batch in numbers
    )
    expected = stats.loggamma(alpha).sf(threshold) * numbers.size * shape[1]
    assert abs(found - expected) < SIGMAS * np.sqrt(expected)


def test_extreme_concentrations_are_finite():
    assert np.isfinite(log_gammas(KEY, SCATTERED, np.array([0, 1e-300, 1e300]))).all()


@pytest.mark.parametrize(
    ("key", "numbers", "name"),
    [
        (-1, [0], "key"),
        (2**64, [0], "key"),
        (0, [-1], "numbers"),
        (0, [0.5], "numbers"),
        (0, [[0]], "numbers"),
    ],
)
def test_bad_keys_and_numbers_are_refused(key, numbers, name):
    with pytest.raises(InputError, match=name):
        normals(key, np.array(numbers), 3)


def test_a_nan_concentration_is_refused():
    with pytest.raises(InputError, match="concentration"):
        log_gammas(KEY, SCATTERED, np.array([1, np.nan]))


def test_kernels_load_without_scipy():
    code = "import sys; sys.modules['scipy'] = None; import phenoz.uncertainty.kernels.reference"
    subprocess.run([sys.executable, "-c", code], check=True)
