"""Real galaxies, and other groups' simulations as their files stand."""

import shutil
from pathlib import Path

import h5py
import pytest
from numpy.testing import assert_allclose
from real_surveys import ZCOSMOS_SETTINGS, zcosmos
from surveys import means

import phenoz
from phenoz.commands.examples import true_means

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("changes", [{}, {"injections": "synthesize"}], ids=["injected", "made"])
def test_zcosmos_means(tmp_path, data_dir, changes):
    survey = zcosmos(data_dir, seed=1)
    results = phenoz.run(survey.write(tmp_path, **ZCOSMOS_SETTINGS, **changes))
    assert_allclose(means(results), true_means(results, survey.wide["z_true"]), atol=0.012)


@pytest.mark.parametrize(
    ("name", "truth", "tolerance"),
    [
        # About three sigma of shot noise in each sample's widest bin.
        ("dc2", ("test_dc2_training_9816.hdf5", "photometry/redshift"), 0.04),
        ("cardinal", ("deep_0.hdf5_5000.hdf5", "z"), 0.14),
    ],
)
def test_simulations_run_from_a_configuration_alone(tmp_path, data_dir, name, truth, tolerance):
    shutil.copytree(data_dir / name, tmp_path / name, copy_function=shutil.copyfile)
    results = phenoz.run(shutil.copy(EXAMPLES / f"{name}.yaml", tmp_path))
    with h5py.File(tmp_path / name / truth[0]) as file:
        z_true = file[truth[1]][:]
    assert_allclose(means(results), true_means(results, z_true), atol=tolerance)
