"""What bins are for is set by `sample`, however they are made."""

import numpy as np
import pytest
import sacc
from astropy.io import fits
from surveys import Survey

import phenoz
from phenoz import InputError
from phenoz.commands.cosmo.tasks import plan
from phenoz.config.cosmo import load_cosmo_config
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import write_twopoint
from phenoz.modes.prior import JOINT

BY_COLUMN = {"column": "zp", "edges": [0.2, 0.6, 1.2]}
#: The LSST DESC Science Requirements Document's limits on a mean redshift in year 1, over 1 + z.
LSST_YEAR_1 = {"source": 0.002, "lens": 0.005}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "tomography"),
    [("source", BY_COLUMN), ("source", {"count": 2, "by": "galaxy"}), ("lens", {"count": 2})],
)
def test_everything_follows_the_sample(tmp_path, sample, tomography):
    survey = Survey(n_wide=2000, n_deep=1000, repeats=2)
    config = survey.write(tmp_path, sample=sample, tomography=tomography, modes=True)
    results = phenoz.run(config)
    folder, nz = results.folder, results.nz
    assert results.summary["sample"] == sample
    assert fits.getheader(folder / "nz.fits", 1)["EXTNAME"].lower() == f"nz_{sample}"
    tracers = sacc.Sacc.load_fits(str(folder / "nz.sacc")).tracers
    assert list(tracers) == [f"{sample}_0", f"{sample}_1"]
    assert f"data_sets = {sample}" in (folder / "cosmosis/modes_params.ini").read_text()
    required = results.summary["uncertainty"]["requirements"]["LSST year 1"]
    assert required == pytest.approx(LSST_YEAR_1[sample] * (1 + nz.mean))
    assert set(results.modes.bin) == ({JOINT} if sample == "source" else {0, 1})

    layout = Layout.of(np.geomspace(70, 250, 3), sources=2, lenses=2)
    data = TwoPoint(layout, np.zeros(len(layout)), np.eye(len(layout)), nz, nz)
    write_twopoint(tmp_path / "data.fits", data)
    fit = {"task": "forecast", "model": "des-y6-3x2pt", "data": tmp_path / "data.fits"}
    right, wrong = ("sources", "lenses") if sample == "source" else ("lenses", "sources")
    varied = plan(load_cosmo_config(fit | {right: folder})).analysis.priors
    assert sum(name.startswith(f"{sample}_mode_") for name in varied) == len(results.modes.bin)
    with pytest.raises(InputError, match=f"is a run of {right}, .* set sample: "):
        plan(load_cosmo_config(fit | {wrong: folder}))
