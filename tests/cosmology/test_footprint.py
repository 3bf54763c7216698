from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from phenoz.commands.cosmo import footprint as named
from phenoz.config.cosmo import CovarianceConfig
from phenoz.config.loading import validate
from phenoz.cosmology.footprint import compact_pairs_kept, with_counted_pairs
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_twopoint, write_twopoint

SKY = 41252.96
LAYOUT = Layout.of(np.geomspace(2, 64, 11), sources=2, lenses=1)
SIDES = LAYOUT.angle / 240
#: What a square of 4 degrees keeps.
SQUARE = 1 - (4 * SIDES - SIDES**2) / np.pi
ANNULUS = LAYOUT.angle_max**2 - LAYOUT.angle_min**2


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8, 1.0])
def test_a_cap_keeps_the_pairs_that_are_counted_on_one(share):
    rng, edges = np.random.default_rng(0), np.radians([5, 20, 45, 70, 120, 180])
    z, phi = 1 - 2 * share * (np.arange(1500) + 0.5) / 1500, rng.uniform(0, 2 * np.pi, 1500)
    chords = pdist(np.column_stack([np.sqrt(1 - z**2) * f(phi) for f in (np.cos, np.sin)] + [z]))
    counted = np.histogram(chords, 2 * np.sin(edges / 2))[0] / len(chords)
    layout = Layout.of(np.degrees(edges) * 60, lenses=1)
    expected = counted * share / (-np.diff(np.cos(edges)) / 2)
    assert_allclose(compact_pairs_kept(layout, share * SKY), expected, atol=0.015)


def test_counts_in_any_unit_give_the_share_kept():
    counts = SQUARE * ANNULUS * 10.0 ** (LAYOUT.first + LAYOUT.second)
    counts[LAYOUT.is_lens[:, 0]] *= 1 + 3 / LAYOUT.angle[LAYOUT.is_lens[:, 0]]  # Clustering.
    assert_allclose(with_counted_pairs(LAYOUT, counts).pairs_kept, SQUARE, rtol=1e-3)


@pytest.mark.parametrize("placeholder", [0.0, 1.0, np.nan])
def test_placeholders_are_not_counts(placeholder):
    assert with_counted_pairs(LAYOUT, np.full(len(LAYOUT), placeholder)).pairs_kept is None


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_files_keep_the_footprint(name, tmp_path):
    layout = replace(LAYOUT, pairs_kept=SQUARE)
    write_twopoint(tmp_path / name, TwoPoint(layout, SQUARE, None, None, None))
    assert_allclose(read_twopoint(tmp_path / name).layout.pairs_kept, SQUARE)


def test_other_codes_counts_are_read(tmp_path):
    import sacc

    for name in ("data.fits", "data.sacc"):
        write_twopoint(tmp_path / name, TwoPoint(LAYOUT, SQUARE, None, None, None))
    content = sacc.Sacc.load_fits(str(tmp_path / "data.sacc"))
    for point, count in zip(content.data, SQUARE * ANNULUS, strict=True):
        point.tags["npair"] = count
    content.save_fits(str(tmp_path / "counted.sacc"))
    with fits.open(tmp_path / "data.fits") as tables:
        counts = fits.Column("NPAIRS", "D", array=(SQUARE * ANNULUS)[:30])
        tables[1] = fits.BinTableHDU.from_columns(tables[1].columns + counts, tables[1].header)
        tables.writeto(tmp_path / "counted.fits")
    for name in ("counted.fits", "counted.sacc"):
        assert_allclose(read_twopoint(tmp_path / name).layout.pairs_kept, SQUARE, rtol=1e-3)


def configured(folder, layout=LAYOUT, **keys):
    return named.with_footprint(layout, validate(CovarianceConfig, keys, folder))


def test_named_randoms_replace_the_datas_counts(tmp_path):
    ra, dec = np.random.default_rng(0).uniform(-2, 2, (2, 10_000))
    fits.writeto(tmp_path / "randoms.fits", np.rec.fromarrays([ra, dec], names="ra,dec"))
    randoms, counted = {"path": "randoms.fits"}, replace(LAYOUT, pairs_kept=SQUARE / 2)
    layout, _ = configured(tmp_path, counted, randoms=randoms, area_deg2=16)
    assert_allclose(layout.pairs_kept, SQUARE, rtol=0.025)
    assert configured(tmp_path, counted, area_deg2=16)[0] is counted
    assert configured(tmp_path, counted, pair_counts=False)[0].pairs_kept is None
    for keys, message in [
        ({"randoms": randoms}, "need the survey's area"),
        ({"randoms": randoms, "area_deg2": 160}, "times the close pairs of an area of 160"),
        ({"randoms": randoms | {"select": "ra > 0"}, "area_deg2": 8}, "too few"),
        ({"randoms": randoms, "mask": randoms}, "not both"),
    ]:
        with pytest.raises(InputError, match=message):
            configured(tmp_path, LAYOUT.take([0]), **keys)


def write_mask(folder, columns, **header):
    table = fits.BinTableHDU(np.rec.fromarrays(list(columns.values()), names=list(columns)))
    table.header.update({"NSIDE": 32, "ORDERING": "RING"} | header)
    table.writeto(folder / "mask.fits")
    return {"path": "mask.fits"}


@pytest.mark.parametrize("listed", [False, True])
def test_a_mask_gives_the_area_and_the_pairs(listed, tmp_path, monkeypatch):
    """The first 20 rings of pixels are nearly a cap. A fifth of each pixel is masked."""
    pytest.importorskip("astropy_healpix")
    monkeypatch.setattr(named, "MOST_RANDOMS", 10_000)
    pixel = np.arange(12 * 32**2)
    share = np.where(pixel < 840, 0.8, -1.6375e30)
    columns = {"PIXEL": pixel[:900], "SIGNAL": share[:900]} if listed else {"T": share}
    wide = Layout.of(np.array([100.0, 400, 900]), lenses=1)
    layout, area = configured(tmp_path, wide, mask=write_mask(tmp_path, columns))
    assert area == pytest.approx(0.8 * SKY * 840 / len(pixel))
    assert_allclose(layout.pairs_kept, 0.8 * compact_pairs_kept(wide, area / 0.8), rtol=0.015)


@pytest.mark.parametrize(
    ("values", "header", "message"),
    [
        (np.arange(12.0), {"NSIDE": 1}, "run from 0 to 11"),
        (np.zeros(12), {"NSIDE": 1}, "not all zero"),
        (np.ones(12), {}, "does not have the pixels of its NSIDE, 32"),
        (np.ones(12), {"NSIDE": 1, "ORDERING": "SPIRAL"}, "is not a HEALPix map"),
    ],
)
def test_bad_masks_are_refused(values, header, message, tmp_path):
    pytest.importorskip("astropy_healpix")
    with pytest.raises(InputError, match=message):
        configured(tmp_path, mask=write_mask(tmp_path, {"T": values}, **header))
