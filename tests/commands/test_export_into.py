from pathlib import Path

import numpy as np
import pytest
import sacc
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from phenoz import InputError, RedshiftDistribution, Results, export_into
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.cosmosis import nz_table
from phenoz.export.inserting import write_with_nz
from phenoz.export.twopoint import read_nz_file, read_twopoint, write_twopoint

RUN = Results.open(Path(__file__).parents[1] / "stored/0.1.0/source")
BINS = RUN.nz.n_bins
RISING = [0.3, 0.6, 0.9, 1.2]
UNCERTAINTIES = ("ensemble", "modes", "shift_stretch")


def flat(bins):
    return RedshiftDistribution(np.linspace(0, 1, 11), np.ones((bins, 10)))


def write_data(path, bins=BINS):
    layout = Layout.of(np.array([5.0, 10, 20]), sources=bins, lenses=1)
    values = np.arange(1.0, len(layout) + 1)
    write_twopoint(path, TwoPoint(layout, values, np.diag(values), flat(bins), flat(1)))
    return path


def test_twopoint_fits_keeps_all_but_the_old_n_of_z(tmp_path):
    data = write_data(tmp_path / "data.fits")
    fits.setval(data, "NGAL_1", value=1.5, extname="nz_source")
    with fits.open(data, mode="append") as tables:
        tables.append(nz_table(flat(BINS), name="nz_source_realisation_0"))
    before = data.read_bytes()
    export_into(RUN, data, tmp_path / "copy.fits")
    assert data.read_bytes() == before
    old, new = read_twopoint(data), read_twopoint(tmp_path / "copy.fits")
    assert_allclose(new.sources.mean, RUN.nz.mean)
    assert_array_equal(new.lenses.mass, old.lenses.mass)
    assert_array_equal(new.covariance, old.covariance)
    with fits.open(tmp_path / "copy.fits") as tables:
        assert tables["nz_source"].header["NGAL_1"] == 1.5
        assert "nz_source_realisation_0" not in tables
        prior = tables["nz_source_prior"].data
        assert list(prior["NAME"][[0, -1]]) == ["bias_1", f"width_{BINS}"]
        errors = np.sqrt(np.diag(prior["COVARIANCE"]))[:BINS]
        assert_allclose(errors, RUN.ensemble.summary_err[0], rtol=0.2)


def test_a_file_without_n_of_z_gains_one(tmp_path):
    layout = Layout.of(np.array([5.0, 10, 20]), sources=BINS)
    write_twopoint(tmp_path / "data.fits", TwoPoint(layout, layout.angle, None, None, None))
    export_into(RUN, tmp_path / "data.fits", tmp_path / "copy.fits")
    assert_allclose(read_twopoint(tmp_path / "copy.fits").sources.mean, RUN.nz.mean)


def test_sacc_keeps_its_format_its_names_and_its_spectra(tmp_path):
    content, names = sacc.Sacc(), [f"wl{number + 1}" for number in range(BINS)]
    for name in reversed(names):
        content.add_tracer("NZ", name, np.arange(3.0), np.ones(3), metadata={"n_eff": 2.0})
    content.add_ell_cl("galaxy_shear_cl_ee", "wl1", "wl1", [10, 20], [3.0, 4.0])
    old = sacc.NZShiftUncertainty("old", names, np.zeros(BINS), np.ones(BINS))
    content.add_tracer_uncertainty_object(old)
    content.save_hdf5(str(tmp_path / "data.hdf5"))
    export_into(RUN, tmp_path / "data.hdf5", tmp_path / "copy.hdf5")
    copy = sacc.Sacc.load_hdf5(str(tmp_path / "copy.hdf5"))
    assert_array_equal(copy.mean, [3, 4])
    assert copy.tracers["wl1"].metadata["n_eff"] == 2
    assert_allclose(read_nz_file(tmp_path / "copy.hdf5", "source").mean, RUN.nz.mean)
    assert "old" not in copy.tracer_uncertainties
    assert copy.tracer_uncertainties["source_shift"].tracer_names == names


def write_tracers(path, names, centres):
    content, z = sacc.Sacc(), np.linspace(0, 3, 60)
    for name, centre in zip(names, centres, strict=True):
        content.add_tracer("NZ", name, z, np.exp(-(((z - centre) / 0.2) ** 2)))
        content.add_ell_cl("galaxy_shear_cl_ee", name, name, [10], [3.0])
    content.save_fits(str(path))
    return path


def insert_four_bins(folder, names, centres):
    nz = RedshiftDistribution(np.linspace(0, 2, 5), np.eye(4))
    data, none = write_tracers(folder / "a", names, centres), dict.fromkeys(UNCERTAINTIES)
    return write_with_nz(folder / "b", data, "source", nz, **none)


@pytest.mark.parametrize(
    ("names", "centres"),
    [
        *[(names, RISING) for names in ("z0.25 z0.5 z0.75 z0.9", "z025 z05 z075 z1")],
        *[(names, RISING) for names in ("low mid high top", "0.3-0.6 0.6-0.9 0.9-1.2 1.2-1.5")],
        *[(names, [1] * 4) for names in ("z0p25 z0p5 z0p75 z1p0", "wl8 wl9 wl10 wl11")],
    ],
)
def test_tracers_get_their_own_bins(tmp_path, names, centres):
    assert insert_four_bins(tmp_path, names.split(), centres) == names.split()
    tracers = map(sacc.Sacc.load_fits(str(tmp_path / "b")).tracers.get, names.split())
    means = [np.average(tracer.z, weights=tracer.nz) for tracer in tracers]
    assert_allclose(means, [0.25, 0.75, 1.25, 1.75], atol=0.01)


@pytest.mark.parametrize(
    ("names", "centres", "message"),
    [
        ("low mid high top", [1] * 4, "which is which"),
        ("z025 z05 z075 z1", [1] * 4, "which is which"),
        ("src3 src2 src1 src0", RISING, r"src0 \(mean z 1.20"),
        ("des_0 des_1 kids_0 kids_1", RISING, "several n"),
    ],
)
def test_tracers_in_no_clear_order_are_refused(tmp_path, names, centres, message):
    with pytest.raises(InputError, match=message):
        insert_four_bins(tmp_path, names.split(), centres)


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_other_bins_and_the_users_own_file_are_refused(tmp_path, name):
    data = write_data(tmp_path / name, BINS + 1)
    with pytest.raises(InputError, match=f"{name}: it has {BINS + 1} source bins"):
        export_into(RUN, data, tmp_path / "copy")
    with pytest.raises(InputError, match="exists"):
        export_into(RUN, data, data)
    assert list(tmp_path.iterdir()) == [data]
