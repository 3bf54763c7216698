from pathlib import Path

import numpy as np
import pytest
import sacc
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from phenoz import InputError, RedshiftDistribution, Results, export_into
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.cosmosis import nz_table
from phenoz.export.twopoint import read_nz_file, read_twopoint, write_twopoint

RUN = Results.open(Path(__file__).parents[1] / "stored/0.1.0/source")
BINS = RUN.nz.n_bins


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


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_other_bins_and_the_users_own_file_are_refused(tmp_path, name):
    data = write_data(tmp_path / name, BINS + 1)
    with pytest.raises(InputError, match=f"{name}: it has {BINS + 1} source bins"):
        export_into(RUN, data, tmp_path / "copy")
    with pytest.raises(InputError, match="exists"):
        export_into(RUN, data, data)
    assert list(tmp_path.iterdir()) == [data]
