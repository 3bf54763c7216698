import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from astropy.io import fits
from small_runs import SMALL, small_survey
from surveys import configuration
from typer.testing import CliRunner

import phenoz
from phenoz.cli.commands import app
from phenoz.config.loading import load_config
from phenoz.pipeline.verdict import judge

FIELDS = {"field": "field", "area_deg2": {"COSMOS": 1.3, "spread": np.inf}}
PHOTO_Z = [{"redshift": "zp", "kind": "photometric"}]


def assumed(**changes):
    return " ".join(judge(load_config(configuration(Path(), **changes)), [])["assumes"])


@pytest.mark.parametrize(
    ("failed", "usable"),
    [([], True), (["modes"], True), (["halves"], False), (["halves", "modes"], False)],
)
def test_any_failure_but_of_the_modes_is_against_the_nz(failed, usable):
    names = ("halves", "occupancy", "modes")
    checks = [{"name": name, "passed": name not in failed, "message": ""} for name in names]
    assert judge(load_config(configuration(Path())), checks)["usable"] is usable


@pytest.mark.parametrize(
    ("changes", "added", "dropped"),
    [
        ({"deep": {"area_deg2": 2, "galaxy_bias": 2}}, "linear bias of 2.", ".inf"),
        ({"deep": FIELDS}, "galaxies of spread have no sample variance", None),
        ({"injections": "synthesize"}, "plus normal noise", "as real galaxies"),
        ({"tomography": {"column": "zp", "edges": [0, 1]}}, "in zp, are not from a photo-z", None),
        ({"deep": {"redshift": PHOTO_Z}}, "Photometric redshifts", None),
        ({"uncertainty": {"realizations": 0}}, None, "sample variance"),
    ],
)
def test_only_the_assumptions_that_apply_are_listed(changes, added, dropped):
    before, after = assumed(), assumed(**changes)
    assert added is None or (added in after and added not in before)
    assert dropped is None or (dropped in before and dropped not in after)
    assert "Blending" in after


@pytest.mark.parametrize("usable", [True, False])
def test_a_failed_run_exits_with_3_and_marks_what_it_writes(tmp_path, usable):
    survey = small_survey()
    if not usable:  # A cut that the injections do not share.
        keep = survey.wide["flux_g"] > 0.4 * survey.wide["flux_i"]
        survey.wide = {name: values[keep] for name, values in survey.wide.items()}
    config = survey.write(tmp_path, **SMALL, injections={"check_photometry": False})
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    done = CliRunner().invoke(app, ["run", str(path)])
    assert done.exit_code == (0 if usable else 3)
    assert ("Do not use" not in done.stdout) is usable
    assert "\n- Blending does not" in done.stdout
    warning = fits.getheader(tmp_path / "out/nz.fits", 1).get("WARNING")
    assert warning is None if usable else "occupancy" in warning
    assert phenoz.run(path).summary["verdict"]["usable"] is usable


@pytest.mark.parametrize("realizations", [0, 100])
@pytest.mark.parametrize(("z_max", "passed"), [(0.8, False), (5, True)])
def test_a_z_max_that_moves_a_mean_is_against_the_run(tmp_path, realizations, z_max, passed):
    survey = small_survey()
    changes = {
        "calibration": {"z_step": 0.02, "z_max": z_max},
        "uncertainty": {"realizations": realizations},
    }
    results = phenoz.run(survey.write(tmp_path, **SMALL | changes))
    (check,) = (check for check in results.summary["checks"] if check["name"] == "z_max")
    assert check["passed"] is results.summary["verdict"]["usable"] is passed
    if not passed:
        z = survey.wide["z_true"][results.assignments()["bin"].to_numpy() == 2]
        stated = float(re.search(r"mean of bin 2 by ([\d.]+),", check["message"])[1])
        # 200 deep galaxies measure the bin's tail to about 0.015.
        assert stated == pytest.approx(np.maximum(z - 0.79, 0).mean(), abs=0.04)
