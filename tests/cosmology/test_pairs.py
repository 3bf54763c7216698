import numpy as np
import pytest
from numpy.testing import assert_allclose

from phenoz.cosmology.pairs import Points, Sources, correlate
from phenoz.cosmology.twopoint import GAMMAT, XIM, XIP, Layout
from phenoz.errors import InputError

EDGES = np.geomspace(30, 600, 5)


def points(rng, count):
    """Far south and across RA = 0, where the sphere matters."""
    ra, dec = rng.uniform(-20, 20, count) % 360, rng.uniform(-78, -68, count)
    return Points(ra, dec, rng.uniform(0.5, 2, count))


def samples(count):
    rng = np.random.default_rng(1)
    sources = [
        Sources(
            **vars(points(rng, count)), ellipticity=rng.normal(0.1, 0.3, (2, count)), response=r
        )
        for r in (0.6, 0.8)
    ]
    lenses = [points(rng, count) for _ in range(3)]
    return {"sources": sources, "lenses": lenses, "randoms": points(rng, 2 * count)}


def geometry(a, b):
    """Return each pair's angle in arcminutes, and the bearing east of north from a to b."""
    ra, dec, other = np.radians(b.ra - a.ra[:, None]), np.radians(a.dec)[:, None], np.radians(b.dec)
    east = np.cos(other) * np.sin(ra)
    north = np.cos(dec) * np.sin(other) - np.sin(dec) * np.cos(other) * np.cos(ra)
    along = np.sin(dec) * np.sin(other) + np.cos(dec) * np.cos(other) * np.cos(ra)
    return 60 * np.degrees(np.arctan2(np.hypot(east, north), along)), np.arctan2(east, north)


def summed(a, b, values=1.0):
    return np.histogram(geometry(a, b)[0], EDGES, weights=np.outer(a.weight, b.weight) * values)[0]


def tangential_and_cross(source, other):
    """A shape that is long east-west, e1 > 0, is tangential to a neighbour in the north."""
    e1, e2 = (e - np.sum(source.weight * e) / source.weight.sum() for e in source.ellipticity)
    twice = 2 * geometry(source, other)[1]
    e1, e2 = e1[:, None], e2[:, None]
    return e1 * np.cos(twice) + e2 * np.sin(twice), e2 * np.cos(twice) - e1 * np.sin(twice)


def direct(statistic, i, j, sources, lenses, randoms):
    if statistic in (XIP, XIM):
        a, b = sources[i], sources[j]
        (t_a, x_a), (t_b, x_b) = tangential_and_cross(a, b), tangential_and_cross(b, a)
        products = t_a * t_b.T + (1 if statistic == XIP else -1) * x_a * x_b.T
        return summed(a, b, products) / summed(a, b, a.response * b.response)
    if statistic == GAMMAT:
        b = sources[j]
        around = [
            summed(b, a, tangential_and_cross(b, a)[0]) / summed(b, a, b.response)
            for a in (lenses[i], randoms)
        ]
        return around[0] - around[1]

    def share(a, b):
        weights = np.outer(a.weight, b.weight)
        return summed(a, b) / (weights.sum() - (np.trace(weights) if a is b else 0))

    data, random = lenses[i], share(randoms, randoms)
    return (share(data, data) - 2 * share(data, randoms) + random) / random


def test_all_four_statistics_agree_with_a_sum_over_every_pair():
    given = samples(200)
    blocks = Layout.of(EDGES[:2], sources=2, lenses=3)
    keys = zip(blocks.statistic, blocks.first, blocks.second, strict=True)
    expected = np.concatenate([direct(*key, **given) for key in keys])
    # TreeCorr keeps shapes and weights in single precision.
    assert_allclose(correlate(EDGES, bin_slop=0, **given), expected, rtol=1e-5, atol=1e-7)


def test_threads_change_only_the_rounding():
    given = samples(600)
    try:
        many = correlate(EDGES, bin_slop=0.5, threads=17, **given)
    finally:
        one = correlate(EDGES, bin_slop=0.5, threads=1, **given)
    assert_allclose(many, one, rtol=0, atol=1e-12)


def test_shape_noise_and_effective_count():
    weight, shapes = np.array([1.0, 1, 2, 2]), np.array([[1, -1, 2, -2], [0, 0, 0, 0]]) / 10 + 0.3
    sources = Sources(np.zeros(4), np.zeros(4), weight, shapes, response=0.5)
    assert sources.effective_count == pytest.approx(36 / 10)
    assert_allclose(sources.mean_shear, 0.6)
    assert sources.shape_noise == pytest.approx(np.sqrt(0.34 / 20) / 0.5)


def test_bins_without_pairs_are_nan_and_bad_input_is_refused():
    given = samples(20)
    assert np.isnan(correlate(EDGES / 1e5, **given)).all()
    with pytest.raises(InputError, match="equal steps"):
        correlate(np.array([1.0, 2, 3]), **given)
    with pytest.raises(InputError, match="need random points"):
        correlate(EDGES, lenses=given["lenses"])
