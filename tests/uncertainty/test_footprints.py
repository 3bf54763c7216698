import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from phenoz import InputError
from phenoz.uncertainty import measure_footprints

#: Sample variance's error goes about as the area to the power -0.3, so this is 8% of it.
RTOL = 0.25


def cap(rng, count, area, ra=150.0, dec=2.0):
    """Return shape (2, count): RA and Dec, uniform in a round field of `area` square degrees."""
    height = 1 - rng.random(count) * area * np.radians(1) ** 2 / (2 * np.pi)
    angle, radius = rng.uniform(0, 2 * np.pi, count), np.sqrt(1 - height**2)
    points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
    x, y, z = Rotation.from_euler("yz", [90 - dec, ra], degrees=True).apply(points).T
    return np.degrees([np.arctan2(y, x) % (2 * np.pi), np.arcsin(z)])


def joined(*parts):
    return np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])


def fields_of(found, part):
    """Return the field of each part, which must have nearly all its spectra."""
    counts = [np.bincount(found.index[part == number]) for number in np.unique(part)]
    assert all(count.max() > 0.95 * count.sum() for count in counts)
    return [count.argmax() for count in counts]


@pytest.mark.parametrize("centre", [(150, 2), (0, 0), (10, 90), (200, -89.9)])
@pytest.mark.parametrize(("count", "area"), [(50, 0.05), (500, 2), (20_000, 5000), (3000, 41_252)])
def test_a_round_field_has_its_area_anywhere_on_the_sky(centre, count, area):
    rng = np.random.default_rng(count)
    found = measure_footprints(*cap(rng, count, area, *centre), magnitude=rng.normal(22, 1, count))
    assert_allclose(found.area_deg2, [area], rtol=RTOL)


def test_a_strip_with_gaps_between_its_pointings_is_one_field():
    ra, dec = np.random.default_rng(0).random((2, 50_000)) * [[8], [2]]
    seen = (ra % 0.3 > 0.03) & (dec % 0.3 > 0.03)
    assert_allclose(measure_footprints(ra[seen] - 4, dec[seen]).area_deg2, [16], rtol=RTOL)


@pytest.mark.parametrize("known", ["catalog", "magnitude", "both", "neither"])
def test_pencil_beams_inside_and_beside_a_wide_catalogue_are_fields(known):
    rng = np.random.default_rng(1)
    sky, part = joined(cap(rng, 20_000, 300), cap(rng, 2000, 1), cap(rng, 1500, 0.2, 53, -28))
    catalog, magnitude = np.minimum(part, 1), rng.normal(np.where(part, 23.5, 19), 0.7)
    given = {"catalog": catalog, "magnitude": magnitude}
    found = measure_footprints(*sky, **{k: v for k, v in given.items() if known in (k, "both")})
    assert_allclose(found.area_deg2[fields_of(found, part)], [300, 1, 0.2], rtol=RTOL)


def test_magnitude_shows_a_beam_that_is_too_few_of_a_million_spectra_to_stand_out():
    rng = np.random.default_rng(2)
    sky, part = joined(cap(rng, 1_000_000, 8000), cap(rng, 300, 0.5))
    found = measure_footprints(*sky, magnitude=rng.uniform(0, 3, len(part)) + 17 + 5 * part)
    assert_allclose(found.area_deg2[fields_of(found, part)], [8000, 0.5], rtol=RTOL)


def test_catalogues_that_share_a_patch_are_one_field():
    rng = np.random.default_rng(3)
    sky, part = joined(
        cap(rng, 5000, 2), cap(rng, 700, 1.5, dec=2.1), cap(rng, 30, 2), cap(rng, 3, 1)
    )
    found = measure_footprints(*sky, catalog=np.array(list("abcd"))[part])
    assert_allclose(found.area_deg2, [2], rtol=RTOL)


def test_a_wide_catalogues_spectra_in_a_beam_share_its_structure():
    rng = np.random.default_rng(4)
    sky, part = joined(cap(rng, 5000, 50), cap(rng, 2000, 2))
    found = measure_footprints(*sky, catalog=part)
    radius = np.hypot(sky[0] - 150, sky[1] - 2) / np.sqrt(2 / np.pi)
    assert np.mean(found.index[radius < 1] == 1) > 0.99
    assert np.all(found.index[radius > 1.2] == 0)


def test_many_pointings_are_pooled_and_keep_their_total_area():
    rng = np.random.default_rng(5)
    sky, part = joined(*(cap(rng, 100, 0.1, 4.0 * number) for number in range(80)))
    found = measure_footprints(*sky, catalog=part // 8)
    assert len(found.area_deg2) == found.index.max() + 1 == 32
    assert found.area_deg2.sum() == pytest.approx(8, rel=RTOL)
    assert len(fields_of(found, part)) == 80


def test_missing_repeated_and_stray_positions_change_nothing():
    rng = np.random.default_rng(6)
    sky, part = joined(cap(rng, 300, 10), cap(rng, 200, 0.3, 30))
    sky, part = np.tile(sky, 8), np.tile(part, 8)
    sky[:, ::37], sky[1, ::41], sky[0, ::43], sky[:, 5] = np.nan, -99, np.inf, 0
    found = measure_footprints(*sky, catalog=part, magnitude=np.full(len(part), np.nan))
    assert_allclose(found.area_deg2, [10, 0.3], rtol=RTOL)
    assert_array_equal(found.index, part)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_positions_that_show_no_area_are_refused(value):
    with pytest.raises(InputError, match="distinct positions"):
        measure_footprints(np.full(100, value), np.full(100, value))
