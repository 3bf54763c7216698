"""Store a tiny run of the importable phenoz, to test that later versions still open it.

    PYTHONPATH=tests python tests/stored/write.py NAME

Add a run when a format's version changes. Never write an existing one again.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from surveys import Survey, configuration

import phenoz
from phenoz.config.schema import Config
from phenoz.cosmology.inference.space import Posterior
from phenoz.results.chains import write_chain

#: Large files, which phenoz writes for other codes and never reads.
LEFT_OUT = ("nz.qp.hdf5", "cosmosis/hyperrank.fits", ".phenoz/lock")


def write_catalogues():
    survey = Survey(n_wide=600, n_deep=300, repeats=2)
    for name in ("wide", "deep", "injections"):
        columns = {
            key: values.astype(np.float32) if values.dtype.kind == "f" else values
            for key, values in getattr(survey, name).items()
        }
        pq.write_table(pa.table(columns), f"{name}.parquet", use_dictionary=False)


def settings(name):
    config = configuration(
        Path(),
        output=name,
        report=False,
        som={"deep": {"shape": [5, 5]}, "wide": {"shape": [4, 5]}},
        tomography={"count": 2},
        calibration={"z_step": 0.1},
        uncertainty={"realizations": 50, "points": 4},
    )
    del config["modes"]
    if "modes" in Config.model_fields:
        from small_runs import later_stages

        z = np.sort(pq.read_table("wide.parquet")["z_true"].to_numpy())
        config |= later_stages(Path(), np.split(z, 2), noise=0.1)
        config["uncertainty"]["realizations"] = 150
    return Config.model_validate(config)  # Its paths stay relative.


def main(name):
    os.chdir(Path(__file__).parent)
    if not Path("wide.parquet").exists():
        write_catalogues()
    if not Path("chain").exists():
        Path("chain").mkdir()
        samples = {"omega_m": np.array([0.2, 0.3, 0.4]), "s8": np.array([0.9, 0.8, 0.6])}
        write_chain(Path("chain"), Posterior(samples, np.array([1, 2, 1]) / 4, -np.arange(3)), {})
    Path(name).mkdir()
    phenoz.run(settings(name))
    shutil.rmtree(Path(name, "store"))
    for file in LEFT_OUT:
        Path(name, file).unlink(missing_ok=True)


if __name__ == "__main__":
    main(sys.argv[1])
