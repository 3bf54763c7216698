import configparser
import runpy
from dataclasses import replace

import h5py
import numpy as np
import pytest
import qp
import sacc
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_equal
from scipy.stats import norm

from phenoz.export.twopoint import read_nz_file
from phenoz.modes.prior import JOINT, Modes, ShiftStretch, shift_stretch
from phenoz.nz import Ensemble, RedshiftDistribution, sigma68
from phenoz.results.exports import EXPORTS, write_exports

MEAN_Z = 0.0005  # A quarter of what LSST's first year allows.
EDGES = np.linspace(0, 2, 201)
Z = (EDGES[1:] + EDGES[:-1]) / 2
CENTRES, WIDTH, OFFSET = np.array([0.6, 1.0]), 0.1, 0.02


def gaussians(centres):
    return np.diff(norm.cdf(EDGES, np.asarray(centres)[..., None], WIDTH))


def ensemble_of(edges, draws):
    summaries = np.hstack([draws @ (edges[1:] + edges[:-1]) / 2, sigma68(edges, draws)])
    mean, covariance = summaries.mean(axis=0).reshape(2, -1), np.cov(summaries, rowvar=False)
    unused = np.zeros(draws.shape[1])
    return Ensemble(
        edges, len(draws), draws.mean(axis=0), edges, unused, draws, mean, covariance, unused
    )


def export(folder, nz, sample="lens", **given):
    absent = dict.fromkeys(["ensemble", "modes", "shift_stretch", "per_bin"])
    usual = {"estimate": nz, "weight": np.arange(nz.n_bins) + 1.0}
    write_exports(folder, sample=sample, nz=nz, **usual | absent | given)
    return folder


def moments(z, density):
    """Return the area, mean and standard deviation, by trapezoids."""
    area = np.trapezoid(density, z)
    mean = np.trapezoid(z * density, z) / area
    return area, mean, np.sqrt(np.trapezoid((z - mean[..., None]) ** 2 * density, z) / area)


def points(path, extension=1):
    """Return a table as CosmoSIS takes it: at Z_MID, after n(0) = 0 if they start above zero."""
    table = fits.getdata(path, extension)
    z, rows = table["Z_MID"], np.array([table[n] for n in table.names if n.startswith("BIN")])
    return (np.append(0, z), np.pad(rows, ((0, 0), (1, 0)))) if z[0] > 1e-8 else (z, rows)


def read_sacc(folder):
    return sacc.Sacc.load_fits(str(folder / "nz.sacc"))


def ini(path):
    content = configparser.ConfigParser()
    content.read(path)
    return content


def txpipe_rows(folder):
    """Return the stack as TXPipe takes it, at 0, 0.01 ... 3."""
    with h5py.File(folder / "nz.txpipe.hdf5") as file:
        tables = {name: {k: v[:] for k, v in part.items()} for name, part in file["qp"].items()}
    z = np.linspace(0, 3, 301)
    return z, qp.from_tables(tables).pdf(z)


def read_back(folder):
    """Return the first bin's area and mean in each file."""
    tracer = read_sacc(folder).tracers["lens_0"]
    histogram = qp.read_dict(str(folder / "nz.qp.hdf5"))["lens_0"][0]
    z, density = np.loadtxt(folder / "nz.txt").T[:2]
    table = fits.getdata(folder / "nz.fits")
    mass = table["BIN1"] * (table["Z_HIGH"] - table["Z_LOW"])
    cosmosis = {
        name: np.ravel(moments(*points(folder / f"cosmosis/{name}.fits"))[:2])
        for name in ("fixed", "hyperrank")
    }
    return cosmosis | {
        "txpipe": np.array(moments(*txpipe_rows(folder)))[:2, 0],
        "sacc": moments(tracer.z, tracer.nz)[:2],
        "qp": (np.ravel(histogram.cdf(10.0))[0], np.ravel(histogram.mean())[0]),
        "text": (density.sum() * (z[1] - z[0]), np.average(z, weights=density)),
        "fits": (mass.sum(), mass @ table["Z_MID"]),
    }


def export_one(folder, nz):
    return export(folder, nz, ensemble=ensemble_of(nz.z_edges, np.array([nz.mass, nz.mass])))


@pytest.fixture(scope="module")
def shifts():
    """Sixty draws of exactly zero mean, with errors 0.01 and 0.02 and a correlation of 0.8."""
    normal = np.random.default_rng(1).normal(size=(60, 2))
    white = np.linalg.qr(normal - normal.mean(axis=0))[0] * np.sqrt(59)
    return white @ np.array([[0.01, 0.016], [0, 0.012]])


@pytest.fixture(scope="module")
def parts(shifts):
    """An ensemble that lies OFFSET above its estimate, with a mode that shifts each bin."""
    ensemble = ensemble_of(EDGES, gaussians(CENTRES + OFFSET + shifts))
    slope = (gaussians(CENTRES + OFFSET + 1e-5) - gaussians(CENTRES + OFFSET - 1e-5)) / 2e-5
    decoder = np.diag([0.01, 0.02])[..., None] * slope
    amplitudes = shifts / [0.01, 0.02]
    encoder = np.diag([100, 50])[..., None] * Z
    return {
        "nz": RedshiftDistribution(EDGES, gaussians(CENTRES)),
        "ensemble": ensemble,
        "modes": Modes(EDGES, ensemble.mean, decoder, encoder, np.arange(2), amplitudes),
        "shift_stretch": shift_stretch(EDGES, ensemble.draws, gaussians(CENTRES)),
    }


@pytest.fixture(scope="module")
def full(tmp_path_factory, parts):
    return export(tmp_path_factory.mktemp("exports"), **parts)


def test_a_warning_is_in_every_file_and_changes_nothing_that_is_read(tmp_path, parts, full):
    warning = "Do not use this n(z), as " + ", ".join(f"check_{n}" for n in range(12)) + " failed."
    export(tmp_path, **parts, warning=warning)
    assert_equal(read_back(tmp_path), read_back(full))
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        plain = full / path.relative_to(tmp_path)
        assert b"Do not use" not in plain.read_bytes()
        if path.suffix == ".py":
            continue
        if path.suffix == ".fits":
            with fits.open(path) as extensions:
                extensions.verify("exception")
                assert {each.header.pop("WARNING") for each in extensions} == {warning}
                assert fits.FITSDiff(extensions, plain).identical
        elif path.suffix == ".txt":
            assert f"# WARNING: {warning}\n" in path.read_text()
            assert_equal(np.loadtxt(path), np.loadtxt(plain))
        elif path.suffix == ".ini":
            assert path.read_text() == f"; WARNING: {warning}\n{plain.read_text()}"
        elif path.suffix == ".npz":
            with np.load(path) as marked, np.load(plain) as arrays:
                assert_equal(dict(marked), {**arrays, "warning": warning})
        elif path.suffix == ".hdf5":
            with h5py.File(path) as file:
                assert file.attrs["warning"] == file.get("lens_1", file).attrs["warning"] == warning
        else:
            assert sacc.Sacc.load_fits(str(path)).metadata["lens_warning"] == warning
    assert Table.read(tmp_path / "nz.txt", format="ascii").colnames == ["z_mid", "bin_1", "bin_2"]


@pytest.mark.parametrize(("first_edge", "z"), [(0, 0.505), (-0.005, 0.5)])
def test_edges_are_not_read_as_centres(tmp_path, first_edge, z):
    edges = first_edge + 0.01 * np.arange(101)
    export_one(tmp_path, RedshiftDistribution(edges, np.histogram([z], edges)[0]))
    for name, found in read_back(tmp_path).items():
        assert_allclose(found, (1, z), atol=MEAN_Z, rtol=0, err_msg=name)


def test_a_spike_in_the_last_interval_survives(tmp_path):
    edges = 0.01 * np.arange(501)
    mass = np.histogram([1.001, 4.001], edges, weights=[0.9, 0.1])[0]
    export_one(tmp_path, RedshiftDistribution(edges, mass).pile_up(3))
    for name, found in read_back(tmp_path).items():
        assert_allclose(found, (1, 0.9 * 1.005 + 0.1 * 2.995), atol=MEAN_Z, rtol=0, err_msg=name)


@pytest.mark.parametrize("first_edge", [0, -0.025])
def test_a_spike_in_the_first_interval_survives(tmp_path, first_edge):
    edges = first_edge + 0.05 * np.arange(41)
    nz = RedshiftDistribution(edges, 0.2 * np.eye(40)[0] + 0.8 * np.eye(40)[20])
    for name, found in read_back(export_one(tmp_path, nz)).items():
        assert_allclose(found, (1, first_edge + 0.825), atol=MEAN_Z, rtol=0, err_msg=name)


def test_sacc_tracers_leave_no_slope_to_extrapolate(tmp_path):
    tracer = read_sacc(export(tmp_path, RedshiftDistribution(EDGES, np.ones(200)))).tracers[
        "lens_0"
    ]
    assert not tracer.nz[[0, 1, -2, -1]].any()
    assert_allclose(moments(tracer.z, tracer.nz), (1, 1, 1 / np.sqrt(3)), atol=MEAN_Z, rtol=0)


def test_a_sample_wholly_in_the_first_interval_is_not_moved(tmp_path):
    tracer = read_sacc(export(tmp_path, RedshiftDistribution(EDGES, np.eye(200)[0]))).tracers[
        "lens_0"
    ]
    assert np.average(tracer.z, weights=tracer.nz) == pytest.approx(0.005)


def test_estimate_and_ensemble_mean_are_both_stored_and_named(tmp_path, parts):
    coarse = RedshiftDistribution(EDGES, gaussians(CENTRES - 0.05)).rebin(EDGES[::2])
    export(tmp_path, **parts, estimate=coarse)
    tracer = read_sacc(tmp_path).tracers["lens_1"]
    rows = qp.read_dict(str(tmp_path / "nz.qp.hdf5"))["lens_1"]
    for kind, expected in {"fiducial": 1, "estimate": 0.95, "ensemble_mean": 1 + OFFSET}.items():
        suffix = "" if kind == "fiducial" else f"_{kind}"
        text = np.loadtxt(tmp_path / f"nz{suffix}.txt").T
        found = [
            moments(*points(tmp_path / "nz.fits", f"nz_lens{suffix}"))[1][1],
            moments(tracer.z, tracer.extra_columns[kind] if suffix else tracer.nz)[1],
            np.ravel(rows[list(rows.ancil["kind"]).index(kind)].mean())[0],
            moments(text[0], text[2])[1],
        ]
        assert_allclose(found, expected, atol=MEAN_Z, rtol=0, err_msg=kind)
    for name in ("nz.fits", "nz.sacc"):
        assert_allclose(read_nz_file(tmp_path / name, "lens").mean, CENTRES, atol=1e-6)


def test_each_treatment_loads_the_n_of_z_that_it_starts_from(full):
    for name, offset in {"fixed": 0, "modes": OFFSET, "shift_stretch": 0}.items():
        path = ini(full / f"cosmosis/{name}_params.ini")["lens_load_nz_fits"]["nz_file"]
        table = points(path.replace("${PHENOZ_LENS}", str(full)), "nz_lens")
        assert_allclose(moments(*table)[1], CENTRES + offset, atol=1e-6)


def test_shifts_measured_from_the_estimate_start_from_it(tmp_path, parts):
    prior = replace(parts["shift_stretch"], mean=np.array([[OFFSET, OFFSET], [1, 1]]))
    export(tmp_path, **parts | {"shift_stretch": prior})
    start = moments(*points(tmp_path / "cosmosis/shift_stretch.fits"))[1]
    assert_allclose(start, CENTRES, atol=1e-6)


def test_only_the_listed_names_are_written_and_none_holds_its_path(full):
    assert {path.name for path in full.iterdir()} == set(EXPORTS)
    assert not any(full.name in path.read_text() for path in full.glob("cosmosis/*.ini"))


def test_an_estimate_alone_is_exported(tmp_path, parts):
    export(tmp_path, parts["nz"], sample="source")
    content = read_sacc(tmp_path)
    assert list(content.tracers) == ["source_0", "source_1"]
    assert not content.tracer_uncertainties
    groups = qp.read_dict(str(tmp_path / "nz.qp.hdf5"))
    assert list(groups) == ["source_0", "source_1"]
    assert_allclose(np.ravel(groups["source_1"].mean()), 1, atol=MEAN_Z)


def test_qp_holds_the_draws_in_one_order_for_all_bins(full, shifts):
    groups = qp.read_dict(str(full / "nz.qp.hdf5"))
    for index, rows in enumerate(groups.values()):
        first = np.flatnonzero(rows.ancil["is_draw"])[:4]
        expected = CENTRES[index] + OFFSET + shifts[:4, index]
        assert_allclose(np.ravel(rows[first].mean()), expected, atol=MEAN_Z, rtol=0)
        assert rows.ancil["is_draw"].sum() == len(shifts)


def test_hyperrank_file_is_valid_fits_with_lower_case_names(full, shifts):
    with fits.open(full / "cosmosis/hyperrank.fits") as tables:
        tables.verify("exception")
        names = [table.header["EXTNAME"] for table in tables[1:]]
        last = [np.average(tables[-1].data["Z_MID"], weights=tables[-1].data["BIN2"])]
    assert names == [f"nz_lens_realisation_{index}" for index in range(60)]
    assert_allclose(last, 1 + OFFSET + shifts[-1, 1], atol=1e-6)


def test_sacc_shifts_and_modes_carry_the_correlation_between_bins(full):
    content = read_sacc(full)
    objects = content.tracer_uncertainties
    matrix = objects["lens_modes"].linear_transformation.reshape(2, len(Z), -1)
    for response in (objects["lens_shift"].linear_transformation, 0.01 * Z @ matrix):
        assert_allclose(response @ response.T, [[1e-4, 1.6e-4], [1.6e-4, 4e-4]], rtol=1e-3)


#: Two shifts, then two stretches. The first shift goes with the second, and with its own stretch.
SIGMA = np.array([0.01, 0.02, 0.001, 0.002])
CORRELATION = np.array([[1, 0.8, 0.5, 0], [0.8, 1, 0, 0], [0.5, 0, 1, 0], [0, 0, 0, 1]])
PRIOR = ShiftStretch(np.array([[0.03, -0.01], [1.25, 0.8]]), CORRELATION * np.outer(SIGMA, SIGMA))


def test_sacc_has_firecrowns_signs(tmp_path, parts):
    """Apply Firecrown's model, and measure what it does to the mean and the width."""
    content = read_sacc(export(tmp_path, parts["nz"], shift_stretch=PRIOR))
    prior = content.tracer_uncertainties["lens_shift_stretch"]
    assert content.metadata["shift_stretch_order"].startswith("delta_0, w_0, delta_1")

    def effect(normal):
        delta, w = (prior.mean + prior.linear_transformation @ normal).reshape(2, 2).T[..., None]
        centre, z = CENTRES[:, None], np.linspace(-1, 3, 2001)
        _, mean, width = moments(z, norm.pdf((z - centre + delta) / w + centre, centre, WIDTH))
        return np.append(mean - CENTRES, width / WIDTH)

    assert_allclose(effect(np.zeros(4)), PRIOR.mean.ravel(), atol=1e-8)
    response = np.array([effect(0.01 * u) - effect(-0.01 * u) for u in np.eye(4)]) / 0.02
    assert_allclose(response.T @ response, PRIOR.covariance, atol=1e-10)


def test_shifts_alone_are_centred_on_the_ensemble(full):
    assert_allclose(read_sacc(full).tracer_uncertainties["lens_shift"].mean, -OFFSET, atol=1e-5)


def test_cosmosis_gets_the_priors_centre_from_the_cholesky_factor_alone(tmp_path, parts):
    """Release 4.3's correlated_priors has no option for a mean, and ignores one in silence."""
    folder = export(tmp_path, parts["nz"], shift_stretch=PRIOR) / "cosmosis"
    params = ini(folder / "shift_stretch_params.ini")
    assert params["DEFAULT"]["lens_nz_modules"].endswith("lens_photoz_bias lens_photoz_width")
    assert "mean" not in params["lens_correlated_priors"]
    outputs = params["lens_correlated_priors"]["output_parameters"].split()
    assert [name.split("/")[1] for name in outputs] == ["bias_1", "bias_2", "width_1", "width_2"]
    covariance = np.loadtxt(folder / "shift_stretch_covariance.txt")
    assert_allclose(covariance, PRIOR.covariance, rtol=1e-6)
    for kind in ("priors", "values"):
        lines = ini(folder / f"shift_stretch_{kind}.ini")["lens_photoz_errors"].values()
        centres = [float(line.split()[1]) for line in lines]
        assert_allclose(np.linalg.cholesky(covariance) @ centres, PRIOR.mean.ravel())


def test_our_cosmosis_module_moves_each_bin_by_its_mode(full, shifts):
    """The score 1 is the 84th percentile of a bin's shifts, and -1 the 16th."""
    folder = full / "cosmosis"
    options = dict(ini(folder / "modes_params.ini")["lens_add_modes"])
    options = {key: value.replace("${PHENOZ_LENS}", str(full)) for key, value in options.items()}
    module, (z, rows) = runpy.run_path(options["file"]), points(folder / "modes.fits")
    block = {("nz_lens", f"bin_{index + 1}"): row for index, row in enumerate(rows)}
    block |= {("lens_photoz_u", "u_0_0"): 1.0, ("lens_photoz_u", "u_1_0"): -1.0}
    module["execute"](block, module["setup"]({("module_options", k): options[k] for k in options}))
    means = [moments(z, block["nz_lens", f"bin_{number}"])[1] for number in (1, 2)]
    moves = np.diag(np.quantile(shifts, norm.cdf([1, -1]), axis=0, method="hazen"))
    assert_allclose(means, CENTRES + OFFSET + moves, atol=MEAN_Z)


def test_txpipes_last_row_is_all_bins_by_their_weights(full):
    assert_allclose(moments(*txpipe_rows(full))[1], [0.6, 1.0, (0.6 + 2 * 1.0) / 3], atol=1e-6)


def test_txpipe_keeps_the_mean_of_a_tail_beyond_its_grid(tmp_path):
    edges = np.linspace(0, 4, 401)
    nz = RedshiftDistribution(edges, np.histogram([1.001, 3.501], edges, weights=[99, 1])[0])
    assert_allclose(moments(*txpipe_rows(export(tmp_path, nz)))[1], 1.03, atol=1e-6)


def with_third_mode(modes, own):
    extra = np.random.default_rng(2).normal(size=(60, 1))
    return replace(
        modes,
        decoder=np.concatenate([modes.decoder, -0.5 * modes.decoder[1:]]),
        bin=np.array(own),
        amplitudes=np.hstack([modes.amplitudes, extra]),
    )


def test_bins_with_fewer_modes_get_empty_fixed_ones(tmp_path, parts):
    export(tmp_path, parts["nz"], modes=with_third_mode(parts["modes"], [0, 1, 1]))
    with np.load(tmp_path / "cosmosis/modes.npz") as arrays:
        assert arrays["perbin"]
        assert_allclose(0.01 * arrays["U"] @ Z, [[0.01, 0.02], [0, -0.01]], atol=1e-7)
        assert arrays["pctile"].shape[:2] == (2, 2)
        assert np.all(np.diff(arrays["pctile"]) > 0)
    values = ini(tmp_path / "cosmosis/modes_values.ini")["lens_photoz_u"]
    assert set(values) == {"u_0_1", "u_0_0_uncorr", "u_1_0_uncorr", "u_1_1_uncorr"}
    assert values["u_0_1"] == "0.0"
    correlation = np.loadtxt(tmp_path / "cosmosis/modes_covariance.txt")
    assert correlation[0, 1] == pytest.approx(0.8, abs=0.05)  # Of ranks, which differs a little.


def test_joint_modes_all_count_in_sacc_and_have_their_quantiles(tmp_path, parts):
    modes = with_third_mode(parts["modes"], [JOINT] * 3)
    export(tmp_path, parts["nz"], sample="source", modes=modes)
    linear = read_sacc(tmp_path).tracer_uncertainties["source_modes"]
    assert linear.linear_transformation.shape == (2 * len(Z), 2 * linear.nparams)
    assert linear.linear_transformation[:, 2].any()
    with np.load(tmp_path / "cosmosis/modes.npz") as arrays:
        assert not arrays["perbin"]
        end, step = arrays["g_convention"]
        normal = np.arange(-end, end + step / 2, step)
        above = [np.interp(1, normal, row) for row in arrays["pctile"]]
    assert_allclose(np.mean(modes.amplitudes < above, axis=0), norm.cdf(1), atol=2 / 60)
