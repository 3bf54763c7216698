"""Models from the package, from a user's YAML, and left out."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from phenoz import InputError, RedshiftDistribution, load_model
from phenoz.commands.cosmo.tasks import plan
from phenoz.config.cosmo import load_cosmo_config
from phenoz.config.models import PACKAGED
from phenoz.cosmology.inference import Prior, PsfTerms, Space, build_analysis, kept_points
from phenoz.cosmology.twopoint import STATISTIC_NAMES, XIP, Layout, TwoPoint
from phenoz.export.twopoint import read_twopoint, write_twopoint

pytest.importorskip("camb")

ANGLES = np.geomspace(1, 200, 4)


def made_up(sources, lenses=0, layout=Layout.of, edges=ANGLES):
    points = layout(edges, sources=sources, lenses=lenses)
    nz = (
        RedshiftDistribution(np.linspace(0, 2, 13), np.eye(12)[:n]) if n else None
        for n in (sources, lenses)
    )
    return TwoPoint(points, np.zeros(len(points)), np.eye(len(points)), *nz)


def planned(data, **keys):
    return plan(load_cosmo_config({"task": "chain", "data": data} | keys)).analysis


def test_no_model_means_no_cuts_nla_and_any_number_of_bins():
    analysis = build_analysis(made_up(9, 11), load_model())
    assert analysis.kept.all()
    assert {"m_9", "source_shift_9", "bias_11", "lens_shift_11", "ia_a1"} <= set(analysis.priors)
    assert not {"ia_a2", "ia_b_ta"} & set(analysis.priors)
    assert analysis.fiducial["ia_a2"] == analysis.fiducial["ia_b_ta"] == 0


@pytest.mark.parametrize(
    ("layout", "probe", "names"),
    [
        (Layout.of, "shear", ["xip", "xim"]),
        (Layout.of_bands, "shear", ["cl_shear"]),
        (Layout.of_bands, "2x2pt", ["cl_galaxy_shear", "cl_galaxy"]),
    ],
)
def test_a_probe_is_in_the_space_of_the_data(layout, probe, names):
    analysis = build_analysis(made_up(2, 2, layout, 10 * ANGLES), load_model(), statistics=probe)
    assert analysis.data.layout.statistic_names == names


def test_cuts_in_arcminutes_do_not_leave_spectra_uncut():
    with pytest.raises(InputError, match=r"cuts\.cl_shear: des-y3-shear has no scale cut"):
        build_analysis(made_up(4, 0, Layout.of_bands, 10 * ANGLES), load_model("des-y3-shear"))


def test_a_file_is_found_from_the_configuration_and_a_bin_overrules_its_family(tmp_path):
    priors = {"m_2": {"mean": 0.03, "sigma": 0.002}, "m": [-0.1, 0.1], "m_3": "fixed"}
    model = {"base": "des-y3-shear", "priors": priors, "cuts": {"xip": 50, "xim": 0}}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(model, sort_keys=False))
    (tmp_path / "c.yaml").write_text("task: chain\ndata: d.fits\nmodel: mine.yaml")
    write_twopoint(tmp_path / "d.fits", replace(made_up(4), from_phenoz=True))
    analysis = plan(load_cosmo_config(tmp_path / "c.yaml")).analysis
    found = [str(analysis.priors.get(f"m_{number}")) for number in range(1, 5)]
    assert found == ["[-0.1, 0.1]", "N(0.03, 0.002)", "None", "[-0.1, 0.1]"]
    assert analysis.kept.sum() == 10 * (1 + 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  h: 0.6898\n", "", "parameters.h: give its value"),
        ("h: 0.6898", "h: 68.98", "parameters.h: 68.98 is not from"),
        ("ia_a1: 1", "iaa1: 1", 'Did you mean "ia_a1"'),
        ("hmcode\n", "halofit\n", "priors.log_t_agn: it needs nonlinear: hmcode"),
        ("[0.019, 0.026]", "fixed", "priors.omega_b_h2: it cannot be fixed"),
        ("ia_a1: [-6, 6]", "ia_mag_limit: [24, 25]", "parameters.ia_mag_limit: give its value"),
        ("[0.84, 1.1]", "[1.1, 0.84]", "priors.n_s: it allows no value"),
        ("[0.84, 1.1]", "{mean: 1}", "priors.n_s.sigma: this key is required"),
        ("  s8: [", "  a_s: [1e-9, 2e-9]\n  s8: [", "priors: give one of a_s and s8"),
        ("1.1201e-4", "1.1201e-7", "joint_prior: the covariance has a negative eigenvalue"),
        ("[4, 300]", "-4", "cuts.xim: Input should be greater"),
        ("statistics: shear", "base: kids-100", 'base: .*Did you mean "kids-1000"'),
    ],
)
def test_a_fault_in_a_file_is_named(tmp_path, old, new, message):
    (tmp_path / "bad.yaml").write_text((PACKAGED / "kids-1000.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"model: bad\.yaml: .*{message}"):
        load_model(tmp_path / "bad.yaml")


def covariance_of(analysis):
    sigma = np.array([analysis.priors[name].sigma for name in analysis.copula.priors])
    return analysis.copula.correlation * np.outer(sigma, sigma)


def test_des_y6_has_the_released_cuts_and_prior_and_six_lens_bins(data_dir):
    data, folder = made_up(4, 6, edges=np.geomspace(2.5, 995, 27)), data_dir / "surveys/des_y6"
    layout, expected = data.layout, np.zeros(len(data.layout), bool)
    for name, first, second, low, high, _ in list(
        csv.reader((folder / "scale_cuts.csv").read_text().splitlines())
    )[1:]:
        curve = (layout.first == int(first) - 1) & (layout.second == int(second) - 1)
        curve &= layout.statistic == STATISTIC_NAMES.index(name)
        expected |= curve & (layout.angle > float(low)) & (layout.angle < float(high))
    assert np.array_equal(kept_points(load_model("des-y6-3x2pt"), layout), expected)
    analysis = build_analysis(data, load_model("des-y6-3x2pt"))
    assert {f"bias_{number}" for number in range(1, 7)} <= set(analysis.priors)
    assert_allclose(covariance_of(analysis), np.loadtxt(folder / "m_shift_covariance.txt"), 1e-4)
    assert analysis.priors["m_3"].mean == pytest.approx(0.0159, abs=1e-4)


def test_kids_has_its_points_and_correlated_shifts_and_no_m(data_dir):
    folder = data_dir / "surveys/kids1000"
    analysis = planned(folder / "xipm.fits", model="kids-1000")
    assert (analysis.kept.sum(), analysis.spectra.nonlinear) == (225, "hmcode")
    assert "m_1" not in analysis.priors
    assert_allclose(covariance_of(analysis), np.loadtxt(folder / "SOM_cov_multiplied.asc"))
    means = [analysis.priors[name].mean for name in analysis.copula.priors]
    assert_allclose(means, np.loadtxt(folder / "deltaz.asc"))


def test_hsc_finds_its_files_and_has_hartlaps_factor(data_dir, tmp_path):
    path = data_dir / "surveys/hsc_y3/hsc_y3_real.fits"
    analysis, raw = planned(path, model="hsc-y3"), read_twopoint(path)
    assert analysis.kept.sum() == 140
    assert_allclose(analysis.data.sources.mean, [0.423, 0.769, 1.120, 1.378], atol=0.001)
    assert analysis.data.covariance[-1, -1] * 1262 / 1403 == pytest.approx(raw.covariance[-1, -1])
    assert np.array_equal(raw.values > analysis.data.values, raw.layout.statistic == XIP)

    write_twopoint(tmp_path / "ours.fits", replace(analysis.data, from_phenoz=True))
    again = planned(tmp_path / "ours.fits", model="hsc-y3").data
    assert_allclose(again.covariance, analysis.data.covariance)
    write_twopoint(tmp_path / "alone.fits", raw)
    with pytest.raises(InputError, match=r"needs .*psf_systematics\.npz"):
        planned(tmp_path / "alone.fits", model="hsc-y3", sources=tmp_path / "ours.fits")


def test_the_psfs_moments_are_those_of_draws():
    rng, layout = np.random.default_rng(0), made_up(1).layout
    mean, covariance = np.array([1.0, -0.5]), np.array([[0.5, 0.2], [0.2, 0.3]])
    forms = rng.uniform(size=(3, 2, 2))
    moments = PsfTerms(layout.angle[:3], forms, mean, covariance).moments(layout)
    amplitudes = rng.multivariate_normal(mean, covariance, 200_000)
    xip = np.einsum("bi,pij,bj->pb", amplitudes, forms, amplitudes)
    draws = np.vstack([xip, 0 * xip])
    assert_allclose(moments[0], draws.mean(axis=1), rtol=0.02)  # About four standard errors.
    assert_allclose(moments[1], np.cov(draws), rtol=0.03)


def test_weights_make_the_priors_on_physical_densities_flat_and_leave_that_on_h():
    priors = {"omega_b_h2": Prior(0.019, 0.026), "omega_c_h2": Prior(0.05, 0.25), "a_s": "fixed"}
    analysis = build_analysis(made_up(1), load_model(), priors=priors | {"m_nu": "fixed"})
    sampled = {name: analysis.priors[name] for name in ("omega_m", "omega_b", "h")}
    space = Space(analysis.fiducial, sampled, {}, dict, lambda _: True, analysis.physical)
    point = space.from_unit(np.random.default_rng(0).random((200_000, 3)))
    weight, h = np.exp(space.log_weight(point)), point["h"]
    cold = (point["omega_m"] - point["omega_b"]) * h**2 - 0.0773 / 93.04
    means = np.average([h, point["omega_b"] * h**2, cold], axis=1, weights=weight)
    assert_allclose([weight.mean(), *means], [1, 0.73, 0.0225, 0.15], rtol=0.02)
