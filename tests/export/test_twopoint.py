import gzip
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from phenoz.cosmology.twopoint import CL_GALAXY, CL_GALAXY_SHEAR, CL_SHEAR, GAMMAT, Layout, TwoPoint
from phenoz.errors import InputError
from phenoz.export.cosmosis import nz_table, write_nz
from phenoz.export.twopoint import read_covariance, read_nz_file, read_twopoint, write_twopoint
from phenoz.nz import RedshiftDistribution

sacc = pytest.importorskip("sacc")

Z_EDGES = np.linspace(0, 1, 5)
SOURCES = RedshiftDistribution(Z_EDGES, np.array([[1.0, 3, 0, 0], [0, 1, 2, 1]]))
LENSES = RedshiftDistribution(Z_EDGES, np.array([[0.0, 1, 0, 0]]))
DES = "cosmology/des_y3_maglim_3x2pt_gausscov.fits"


def example(edges=(2.5, 5, 10, 20, 40)):
    layout = Layout.of(np.array(edges, dtype=float), sources=2, lenses=1)
    values = np.arange(1.0, len(layout) + 1)
    return TwoPoint(layout, values, np.diag(values) + np.outer(values, values), SOURCES, LENSES)


DATA = example()


def columns(layout):
    return [(name, column) for name, column in vars(layout).items() if column is not None]


def assert_same(actual, expected):
    for name, column in columns(expected.layout):
        assert_allclose(getattr(actual.layout, name), column, rtol=1e-12)
    assert_array_equal(actual.values, expected.values)
    assert_array_equal(actual.covariance, expected.covariance)
    assert_allclose(actual.sources.mean, expected.sources.mean)
    assert_allclose(actual.lenses.mean, expected.lenses.mean)


def edited(folder, edit, data=DATA):
    write_twopoint(folder / "original.fits", data)
    with fits.open(folder / "original.fits", lazy_load_hdus=False) as extensions:
        edit(extensions)
        extensions.writeto(folder / "edited.fits")
    return folder / "edited.fits"


def test_des_file(data_dir):
    data = read_twopoint(data_dir / DES)
    # DES's angles are measured means of the logarithm, and the layout's are plain means.
    for name, column in columns(Layout.of(np.geomspace(2.5, 250, 21), sources=4, lenses=6)):
        assert_allclose(getattr(data.layout, name), column, rtol=4e-3 if name == "angle" else 1e-9)
    assert data.covariance.dtype == np.float64
    assert_allclose(data.sources.mean, [0.336, 0.521, 0.741, 0.936], atol=5e-4)
    assert_allclose(data.lenses.mean, [0.3007, 0.4569, 0.6206, 0.7689, 0.8853, 0.9670], atol=5e-5)


def test_written_headers_and_columns_are_those_of_des(data_dir, tmp_path):
    write_twopoint(tmp_path / "copy.fits", read_twopoint(data_dir / DES))
    with fits.open(data_dir / DES) as theirs, fits.open(tmp_path / "copy.fits") as ours:
        for name in ("COVMAT", "xip", "xim", "gammat", "wtheta"):
            assert dict(ours[name].header) | {"BITPIX": 0} == dict(theirs[name].header) | {
                "BITPIX": 0
            }
            assert np.all(ours[name].data == theirs[name].data)


def test_somf_nz_has_its_published_means(data_dir):
    nz = read_nz_file(data_dir / "des_y3_nz/somf_riz_pileup3.fits", "source")
    assert_allclose(nz.mean, [0.3260, 0.5087, 0.7343, 0.9273], atol=5e-5)


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_round_trip_under_any_name_and_compressed(name, tmp_path):
    write_twopoint(tmp_path / name, DATA)
    content = (tmp_path / name).read_bytes()
    (tmp_path / "misnamed.hdf5").write_bytes(content)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(content))
    for file in (name, "misnamed.hdf5", "packed.gz"):
        assert_same(read_twopoint(tmp_path / file), DATA)
    assert_allclose(read_nz_file(tmp_path / name, "lens").mean, [0.375])
    assert_array_equal(read_covariance(tmp_path / name, 36), DATA.covariance)


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_shuffled_points_and_missing_parts(name, tmp_path):
    write_twopoint(tmp_path / name, DATA.take(np.random.default_rng(1).permutation(36)))
    read = read_twopoint(tmp_path / name)
    assert_same(read.take(np.argsort(read.values)), DATA)
    write_twopoint(tmp_path / name, TwoPoint(DATA.layout, DATA.values, None, None, None))
    read = read_twopoint(tmp_path / name)
    assert (read.covariance, read.sources, read.lenses) == (None, None, None)
    assert_array_equal(read.layout.second, DATA.layout.second)


def test_the_sacc_library_reads_ours_and_we_read_its_hdf5(tmp_path):
    write_twopoint(tmp_path / "data.sacc", DATA)
    content = sacc.Sacc.load_fits(str(tmp_path / "data.sacc"))
    angle, values = content.get_theta_xi("galaxy_shearDensity_xi_t", "source_1", "lens_0")
    assert_array_equal(values, [29, 30, 31, 32])
    assert_array_equal(angle, DATA.layout.angle[:4])
    assert_array_equal(content.covariance.dense, DATA.covariance)
    assert content.data[0].tags.keys() == {"theta", "theta_min", "theta_max", "theta_unit"}
    content.save_hdf5(str(tmp_path / "data.hdf5"))
    assert_same(read_twopoint(tmp_path / "data.hdf5"), DATA)


def test_sacc_angles_follow_their_unit_and_points_are_grouped(tmp_path):
    write_twopoint(tmp_path / "data.sacc", DATA.take(np.argsort(DATA.layout.angle, kind="stable")))
    content = sacc.Sacc.load_fits(str(tmp_path / "data.sacc"))
    for point in content.data:
        point.tags |= {name: point[name] / 60 for name in ("theta", "theta_min", "theta_max")}
        point.tags["theta_unit"] = "deg"
    content.save_fits(str(tmp_path / "degrees.sacc"))
    assert_same(read_twopoint(tmp_path / "degrees.sacc"), DATA)


def test_written_n_of_z_keep_their_means_under_trapezoids(tmp_path):
    nz = RedshiftDistribution(np.linspace(0, 1, 11), np.array([[2.0, *[1] * 9]] * 2))
    for name in ("data.fits", "data.sacc"):
        write_twopoint(tmp_path / name, replace(DATA, sources=nz))
    table = fits.getdata(tmp_path / "data.fits", "nz_source")
    tracer = sacc.Sacc.load_fits(str(tmp_path / "data.sacc")).tracers["source_0"]
    for z, density in ((table["Z_MID"], table["BIN1"]), (tracer.z, tracer.nz)):
        assert np.trapezoid(z * density, z) == pytest.approx(5.05 / 11)


def test_other_names_units_order_and_orientation(tmp_path):
    def edit(extensions):
        table = extensions["gammat"]
        table.data["BIN1"], table.data["BIN2"] = np.array([table.data["BIN2"], table.data["BIN1"]])
        table.header.update(QUANT1="G+R", QUANT2="GPR", KERNEL_1="nz_source", KERNEL_2="redmagic")
        for name in ("ANG", "ANGLEMIN", "ANGLEMAX"):
            table.data[name] /= 60
            table.columns[name].unit = "deg"
        table.name = extensions["COVMAT"].header["NAME_2"] = "galaxy_shear_xi"
        extensions["wtheta"].header.update(KERNEL_1="redmagic", KERNEL_2="redmagic")
        extensions["nz_lens"].name = "redmagic"
        extensions.insert(2, extensions.pop(5))
        extensions.insert(1, nz_table(LENSES, name="nz_source_realisation_0"))

    path = edited(tmp_path, edit)
    assert_same(read_twopoint(path), DATA.take(np.roll(np.arange(36), 4)))
    assert_allclose(read_nz_file(path, "source").mean, SOURCES.mean)


def without_edges(extensions):
    for name in ("xip", "xim", "gammat", "wtheta"):
        for column in ("ANGLEMIN", "ANGLEMAX"):
            extensions[name].columns.del_col(column)


@pytest.mark.parametrize(
    ("edges", "centre"),
    [
        (np.geomspace(2.5, 250, 8), lambda low, high: np.sqrt(low * high)),
        (np.geomspace(2.37, 217.3, 8), lambda low, high: np.sqrt(low * high)),
        (np.geomspace(2.5, 250, 8), lambda a, b: 2 / 3 * (b**3 - a**3) / (b**2 - a**2)),
        (np.linspace(10, 70, 7), lambda low, high: (low + high) / 2),
    ],
)
def test_edges_come_back_from_centres(edges, centre, tmp_path, caplog):
    data = example(edges)
    layout = replace(data.layout, angle=centre(data.layout.angle_min, data.layout.angle_max))
    data = replace(data, layout=layout).take((layout.statistic != 1) | (layout.angle > edges[-2]))
    assert_same(read_twopoint(edited(tmp_path, without_edges, data)), data)
    assert "no bin edges" in caplog.text


def test_edges_come_back_from_the_measured_angles_of_des(data_dir, tmp_path):
    data = read_twopoint(data_dir / DES)
    read = read_twopoint(edited(tmp_path, without_edges, replace(data, covariance=None)))
    # The mask lowers the largest measured angles by 0.1%.
    assert_allclose(read.layout.angle_min, data.layout.angle_min, rtol=1e-3)


@pytest.mark.parametrize("edges", [(1, 2, 10, 12, 50), (1, 2, 4)])
def test_ambiguous_centres_are_refused(edges, tmp_path):
    with pytest.raises(InputError, match="xip has no bin edges"):
        read_twopoint(edited(tmp_path, without_edges, example(edges)))


def test_z_mid_sets_the_mean_when_the_edges_disagree(tmp_path):
    def edit(extensions):
        extensions["nz_source"].data["Z_LOW"] += 0.125
        extensions["nz_source"].data["BIN1"][3] = -0.001

    mean = np.average([0.125, 0.375, 0.875], weights=[1, 3, -0.001])
    assert read_twopoint(edited(tmp_path, edit)).sources.mean[0] == pytest.approx(mean)


def test_several_lens_samples_need_a_name(tmp_path, caplog):
    def edit(extensions):
        extensions["wtheta"].header.update(KERNEL_1="nz_maglim", KERNEL_2="nz_maglim")
        extensions.append(nz_table(SOURCES, name="nz_maglim"))

    path = edited(tmp_path, edit)
    with pytest.raises(InputError, match=r"several lens samples \(nz_lens, nz_maglim\)"):
        read_twopoint(path)
    expected = replace(DATA.take(DATA.layout.statistic != GAMMAT), lenses=SOURCES)
    assert_same(read_twopoint(path, lens_name="maglim"), expected)
    assert "only the points of nz_maglim" in caplog.text


def put(name, column, value):
    return lambda extensions: extensions[name].data[column].__setitem__(1, value)


def header(name, **cards):
    return lambda extensions: extensions[name].header.update(cards)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (put("xim", "VALUE", np.nan), "NaN or infinite. The first is xim of bins 1 and 1 at 7.778"),
        (put("xip", "BIN2", 3), r"the data use 3 source bins, and the n\(z\) has 2"),
        (put("xip", "BIN1", 0), "a bin below 1"),
        (put("xip", "ANG", 99), "outside its bin"),
        (put("xip", "ANG", DATA.layout.angle[0]), "of an earlier point"),
        (put("nz_source", "BIN2", np.nan), "bin 2 is empty or not finite"),
        (put("COVMAT", 0, 0.5), "not symmetric: row 1, column 2"),
        (put("COVMAT", 0, np.inf), "not finite at row 1, column 2"),
        (header("COVMAT", STRT_1=11), "block for xim starts at row 11"),
        (lambda file: setattr(file["COVMAT"], "data", np.eye(35)), "35 × 35, and the data have 36"),
        (lambda file: file.pop("wtheta"), "covers wtheta, and the file has no such table"),
        (lambda file: file["xip"].columns.del_col("VALUE"), "xip has no column VALUE"),
        (lambda file: setattr(file["xip"].columns["ANG"], "unit", "Mpc"), 'is in "mpc"'),
    ],
)
def test_faulty_fits_is_refused(edit, message, tmp_path):
    with pytest.raises(InputError, match=f"edited.fits: .*{message}"):
        read_twopoint(edited(tmp_path, edit))


def test_too_many_points_are_refused(tmp_path):
    layout = Layout.of(np.linspace(1, 200, 20_002), lenses=1)
    write_twopoint(tmp_path / "long.fits", TwoPoint(layout, layout.angle, None, None, None))
    with pytest.raises(InputError, match="20,001 points"):
        read_twopoint(tmp_path / "long.fits")


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_missing_empty_and_truncated_files(name, tmp_path):
    path = tmp_path / name
    with pytest.raises(InputError, match=f"{name}: no such file"):
        read_twopoint(path)
    with pytest.raises(InputError, match="cannot be written"):
        write_twopoint(tmp_path / "absent" / name, DATA)
    write_twopoint(path, DATA)
    whole = path.read_bytes()
    cuts = [(whole[:size], "truncated") for size in (100, 4000, 9000, -4000, -2870)]
    for content, message in [*cuts, (b"", "is empty"), (b"1 2 3", "neither twopoint FITS nor")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_twopoint(path)


def foreign_sacc(folder, edit=lambda content: None):
    """Return a file with triangular n(z) on three uneven grids, and gamma_t both ways round."""
    content = sacc.Sacc()
    corners = {"src1": [0.3, 0.41, 1.9], "src0": [0.0, 0.333, 0.9], "lens0": [0.2, 0.25, 0.27]}
    for name, z in corners.items():
        content.add_tracer("NZ", name, np.array(z), np.array([0.0, 7, 0]))
    windows = [sacc.LogTopHatWindow(3, 8), sacc.Window(np.arange(1.0, 7), [0, 0, 1, 1, 1, 1])]
    for tracers, window in zip([("src1", "lens0"), ("lens0", "src0")], windows, strict=True):
        content.add_data_point("galaxy_shearDensity_xi_t", tracers, 1.0, theta=5, window=window)
    edit(content)
    content.save_fits(str(folder / "foreign.fits"))
    return folder / "foreign.fits"


def test_foreign_sacc(tmp_path):
    data = read_twopoint(foreign_sacc(tmp_path))
    layout = data.layout
    assert_array_equal([layout.first, layout.second], [[0, 0], [1, 0]])
    assert_array_equal([layout.angle_min, layout.angle_max], [[3, 3], [8, 6]])
    # A triangle's mean is the mean of its corners.
    assert_allclose(data.sources.mean, [1.233 / 3, 2.61 / 3], atol=1e-4)
    assert_allclose(data.lenses.mean, [0.72 / 3], atol=1e-4)


def test_faulty_sacc_is_refused(tmp_path):
    def edit(content):
        content.add_data_point(
            "galaxy_shear_xi_plus", ("src2", "src2"), 1.0, tracers_later=True, theta=5
        )

    with pytest.raises(InputError, match=r"foreign.fits: .*3 source bins, and the n\(z\) has 2"):
        read_twopoint(foreign_sacc(tmp_path, edit))


def test_other_statistics_are_passed_over_with_their_covariance(tmp_path, caplog):
    expected, cosebis = DATA.take(DATA.layout.statistic != 1), {"QUANT1": "En", "QUANT2": "En"}
    assert_same(read_twopoint(edited(tmp_path, header("xim", **cosebis))), expected)
    assert "Passing over xim (QUANT1, QUANT2 = EN, EN)" in caplog.text

    write_twopoint(tmp_path / "data.sacc", DATA)
    content = sacc.Sacc.load_fits(str(tmp_path / "data.sacc"))
    for point in content.get_data_points("galaxy_shear_xi_minus"):
        point.data_type, point.tags["ell"] = "galaxy_shear_cl_bb", 50
    content.save_fits(str(tmp_path / "mixed.sacc"))
    assert_same(read_twopoint(tmp_path / "mixed.sacc"), expected)
    assert "Passing over galaxy_shear_cl_bb." in caplog.text

    content.keep_selection("galaxy_shear_cl_bb")
    content.save_fits(str(tmp_path / "b_modes.sacc"))
    with pytest.raises(InputError, match="holds only galaxy_shear_cl_bb"):
        read_twopoint(tmp_path / "b_modes.sacc")


@pytest.mark.parametrize("name", ["data.fits", "data.sacc"])
def test_bands_round_trip(name, tmp_path):
    bands = replace(
        DATA.take(np.arange(24)),
        layout=Layout.of_bands([20, 40.5, 80, 160, 300], sources=2, lenses=1),
    )
    write_twopoint(tmp_path / name, bands)
    read = read_twopoint(tmp_path / name)
    assert_same(read, bands)
    window = read.layout.window(5)
    assert_array_equal(window.ell, np.arange(41, 80))
    assert_allclose(window.weight, (2 * window.ell + 1) / (80**2 - 41**2))


def foreign_spectra(folder, window):
    """Return a file of one E-mode spectrum of each kind, among some that are not modelled."""
    content, z = sacc.Sacc(), np.linspace(0, 1, 5)
    for name, quantity in (("wl0", "galaxy_shear"), ("gc0", "galaxy_density")):
        content.add_tracer("NZ", name, z, z, quantity=quantity)
    content.add_tracer("Misc", "kappa", quantity="cmb_convergence")
    for kind, *tracers in [
        ("galaxy_density_cl", "gc0", "gc0"),
        ("cl_00", "gc0", "kappa"),
        ("cl_e0", "wl0", "gc0"),
        ("galaxy_shear_cl_bb", "wl0", "wl0"),
        ("galaxy_shear_cl_ee", "wl0", "wl0"),
    ]:
        content.add_ell_cl(kind, *tracers, [11.0, 14.0], [1.0, 2.0], window=window)
    content.add_covariance(np.diag(np.arange(1.0, 11)))
    content.save_fits(str(folder / "spectra.sacc"))
    return folder / "spectra.sacc"


BANDPOWERS = np.array([[0, 0, 1, 2, 1, 0, 0], [0, 0, 0, 0, -1, 5, 6.0]]).T


@pytest.mark.parametrize(
    ("window", "ell", "weight"),
    [
        (None, [14], [1]),
        ([sacc.TopHatWindow(10, 12), sacc.TopHatWindow(13, 15)], [13, 14, 15], [0.25, 0.5, 0.25]),
        (sacc.BandpowerWindow(np.arange(8, 15), BANDPOWERS), [12, 13, 14], [-0.1, 0.5, 0.6]),
    ],
    ids=["none", "top hat", "bandpower"],
)
def test_spectra_keep_their_order_and_windows(tmp_path, caplog, window, ell, weight):
    data = read_twopoint(foreign_spectra(tmp_path, window))
    assert "Passing over cl_00, galaxy_shear_cl_bb." in caplog.text
    write_twopoint(tmp_path / "copy.sacc", data)
    for each in (data, read_twopoint(tmp_path / "copy.sacc")):
        assert_array_equal(each.layout.statistic[::2], [CL_GALAXY, CL_GALAXY_SHEAR, CL_SHEAR])
        assert_array_equal(each.covariance.diagonal(), [1, 2, 5, 6, 9, 10])
        assert_allclose([each.layout.window(3).ell, each.layout.window(3).weight], [ell, weight])
    if window:
        with pytest.raises(InputError, match="cannot hold the bands' windows"):
            write_twopoint(tmp_path / "copy.fits", data)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ([sacc.TopHatWindow(10, 12)] * 2, "outside its band. .* at multipole 14"),
        ([sacc.TopHatWindow(12, 10)] * 2, "window of galaxy_density_cl at multipole 11"),
        (sacc.BandpowerWindow(np.arange(7), np.zeros((7, 2))), "no positive, finite sum"),
    ],
)
def test_faulty_windows_are_refused(tmp_path, window, message):
    with pytest.raises(InputError, match=message):
        read_twopoint(foreign_spectra(tmp_path, window))


def test_slight_asymmetry_is_averaged_and_a_triangle_is_refused(tmp_path, caplog):
    np.save(tmp_path / "slight.npy", [[4.0, 0.52], [0.48, 1.0]])
    assert_allclose(read_covariance(tmp_path / "slight.npy", 2), [[4, 0.5], [0.5, 1]])
    assert "0.02 apart in correlation" in caplog.text
    np.save(tmp_path / "triangle.npy", [[4.0, 0.0], [0.04, 1.0]])
    with pytest.raises(InputError, match="not symmetric"):
        read_covariance(tmp_path / "triangle.npy", 2)


def test_nz_of_a_run(tmp_path):
    with pytest.raises(InputError, match=r"has no nz\.fits"):
        read_nz_file(tmp_path, "lens")
    write_nz(tmp_path / "nz.fits", SOURCES, name="nz_lens")
    assert_allclose(read_nz_file(tmp_path, "lens").mass, SOURCES.mass)
    with pytest.raises(InputError, match=r"no n\(z\) of a source sample. Its tables are nz_lens"):
        read_nz_file(tmp_path, "source")


def test_covariance_files(tmp_path):
    matrix = np.array([[2.0, 0.5], [0.5, 1.0]])
    np.save(tmp_path / "a.npy", matrix.astype(np.float32))
    np.savetxt(tmp_path / "a.txt", matrix, header="a comment")
    np.savetxt(tmp_path / "a.csv", matrix, delimiter=",")
    fits.writeto(tmp_path / "a.fits", matrix)
    for name in ("a.npy", "a.txt", "a.csv", "a.fits"):
        assert_array_equal(read_covariance(tmp_path / name, 2), matrix)
        with pytest.raises(InputError, match=f"{name}: the covariance is 2 × 2, and the data have"):
            read_covariance(tmp_path / name, 3)
    np.save(tmp_path / "objects.npy", matrix.astype(object))
    (tmp_path / "words.txt").write_text("a b\nc d\n")
    write_twopoint(tmp_path / "bare.fits", replace(DATA, covariance=None))
    refusals = {"objects.npy": "pickled", "words.txt": "of numbers", "bare.fits": "no covariance"}
    for name, message in refusals.items():
        with pytest.raises(InputError, match=message):
            read_covariance(tmp_path / name, 2)
