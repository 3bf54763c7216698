import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from surveys import Survey, configuration

import phenoz
from phenoz.config.options import ModesDataConfig
from phenoz.cosmology.covariance import whitening
from phenoz.cosmology.sensitivity import survey_sensitivity
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.sensitivities import NamedAnalysis, SuppliedJacobian
from phenoz.report.modes_section import modes_section
from phenoz.results.ensembles import read_modes

Z_EDGES = np.linspace(0, 4, 401)


def normal_bins(means, width, z_max=2.0):
    edges = np.linspace(0, z_max, 41)
    return RedshiftDistribution(edges, np.diff(ndtr((edges - np.array(means)[:, None]) / width)))


def mean_z_file(path, error=0.002, **changes):
    """Save a data vector that is the four bins' mean redshifts."""
    jacobian = np.eye(4)[..., None] * (Z_EDGES[1:] + Z_EDGES[:-1]) / 2
    arrays = {"z_edges": Z_EDGES, "jacobian": jacobian, "covariance": error**2 * np.eye(4)}
    np.savez(path, **{name: a for name, a in (arrays | changes).items() if a is not None})
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    Survey(n_wide=3000, n_deep=1500).write(folder)
    return folder


def test_a_run_has_modes_for_shear_by_default(folder):
    results = phenoz.run(configuration(folder) | {"modes": {}})
    summary, modes, ensemble = results.summary, results.modes, results.ensemble
    assert modes.joint
    assert [entry["n_modes"] for entry in summary["bins"]] == [len(modes.bin)] * 4
    assert summary["discarded_chi2"] == summary["modes"]["true_chi2"] < 0.15
    assert_allclose(modes.mean, ensemble.mean, atol=1e-6)
    errors = [entry["mean_z_err"] for entry in summary["bins"]]
    assert_allclose(results.shift_stretch.std[0], errors, rtol=0.01)
    assert_allclose(summary["modes"]["mean_z_err"], errors, rtol=0.01)
    section = modes_section(summary, modes, ensemble)
    assert sum(bool(block.render()) for block in section.blocks if hasattr(block, "draw")) == 3


def test_default_modes_hold_the_means_that_a_small_survey_cannot_see(folder):
    results = phenoz.run(configuration(folder) | {"modes": {"area_deg2": 1}})
    shifts = results.modes.decoder @ results.nz.z_mid
    assert_allclose(np.linalg.norm(shifts, axis=0), results.ensemble.summary_err[0], rtol=0.01)


def test_modes_for_the_mean_redshifts_hold_all_their_variance(folder):
    path = mean_z_file(folder / "means.npz")
    results = phenoz.run(configuration(folder) | {"modes": {"jacobian": {"path": path}}})
    content, errors = results.summary["modes"], [b["mean_z_err"] for b in results.summary["bins"]]
    assert (content["count"], content["criterion"]) == (4, "linear")
    assert "discarded_chi2" not in results.summary
    shifts = results.modes.decoder @ results.nz.z_mid
    assert_allclose(np.linalg.norm(shifts, axis=0), errors, rtol=0.01)


def test_a_run_says_when_it_has_no_modes_or_too_few(folder, monkeypatch):
    def run(modes):
        results = phenoz.run(configuration(folder) | {"modes": modes})
        checks = [check for check in results.summary["checks"] if check["name"] == "modes"]
        return results, [check["message"] for check in checks if not check["passed"]]

    _, warnings = run({"jacobian": {"path": mean_z_file(folder / "means.npz")}, "count": 1})
    assert "over 0.15" in warnings[0]
    results, warnings = run(False)
    assert (results.modes, warnings) == (None, [])
    assert results.shift_stretch is not None
    assert not (results.folder / "modes.npz").exists()

    monkeypatch.setattr("phenoz.cosmology.sensitivity.MAX_POINTS", 10)
    assert "Give modes.data" in run({"area_deg2": 100})[1][0]
    monkeypatch.setattr("phenoz.errors.find_spec", lambda name: name != "camb" or None)
    assert 'pip install ".[cosmo]"' in run({"data": {"path": "any.fits"}})[1][0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariance": None}, "has no covariance"),
        ({"covariance": np.ones((4, 4))}, "not positive definite"),
        ({"covariance": np.array([{}])}, "plain arrays"),
        ({"z_edges": Z_EDGES[1:]}, "399 intervals"),
        ({"z_edges": Z_EDGES / 4}, "leaves out 50.0% of bin 4"),
        ({"jacobian": np.full((4, 4, 400), np.nan)}, "jacobian is not finite"),
        ({"jacobian": np.ones((4, 3, 400))}, "has 3 bins, and this run has 4"),
    ],
)
def test_a_bad_jacobian_is_refused(tmp_path, changes, message):
    path = mean_z_file(tmp_path / "bad.npz", **changes)
    with pytest.raises(InputError, match=message):
        SuppliedJacobian.read(path).sensitivity(normal_bins([0.3, 0.5, 0.7, 1.0], 0.1))


def test_a_supplied_jacobian_moves_to_the_run_s_grid(tmp_path):
    nz = normal_bins([0.3, 0.5, 0.7, 1.0], 0.1)
    fisher = SuppliedJacobian.read(mean_z_file(tmp_path / "means.npz", error=1)).sensitivity(nz)
    assert_allclose(fisher.jacobian, np.eye(4)[..., None] * nz.z_mid, atol=1e-12)


@pytest.mark.parametrize("is_lens", [False, True])
@pytest.mark.parametrize("nz", [normal_bins([0.1], 0.03, 0.2), normal_bins([4.5], 0.5, 6)])
def test_the_default_survey_takes_any_redshifts_and_its_chi2_grows_with_area(nz, is_lens):
    small, large = (survey_sensitivity(nz, is_lens=is_lens, area_deg2=area) for area in (100, 400))
    assert np.sum(small.jacobian**2) > 0
    assert np.sum(large.jacobian**2) == pytest.approx(4 * np.sum(small.jacobian**2), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "points"),
    [("default", 400), ({"base": "default", "cuts": {"xip": 0, "xim": 999}}, 200)],
)
def test_named_data_take_any_model(data_dir, model, points):
    settings = ModesDataConfig(path=data_dir / "cosmology/des_y3_shear_fiducial.fits", model=model)
    assert len(NamedAnalysis.read(settings, is_lens=False).data.layout) == points


def test_named_data_are_whitened_by_their_own_covariance(data_dir):
    settings = ModesDataConfig(
        path=data_dir / "cosmology/des_y3_shear_fiducial.fits", model="des-y3-shear"
    )
    analysis = NamedAnalysis.read(settings, is_lens=False)
    data = analysis.data
    fisher = analysis.sensitivity(data.sources)
    assert fisher.jacobian.shape == (227, *data.sources.mass.shape)  # As DES Y3 keeps.
    ours = fisher.predict(data.sources.mass[None])[0]
    chi2 = np.sum((ours - whitening(data.covariance, what="") @ data.values) ** 2)
    assert chi2 == pytest.approx(716.87 * 1.08, rel=0.01)  # CosmoSIS's, and the file's rescaling.
    with pytest.raises(InputError, match="has 4 source bins, and this run has 1"):
        analysis.sensitivity(normal_bins([0.5], 0.1))
    with pytest.raises(InputError, match="has lenses"):
        NamedAnalysis.read(settings, is_lens=True)


def test_a_damaged_or_newer_file_of_modes_is_refused(tmp_path):
    np.savez(tmp_path / "modes.npz", format_version=2)
    with pytest.raises(InputError, match="Upgrade"):
        read_modes(tmp_path / "modes.npz")
    (tmp_path / "modes.npz").write_text("not an archive")
    with pytest.raises(InputError, match="damaged"):
        read_modes(tmp_path / "modes.npz")
