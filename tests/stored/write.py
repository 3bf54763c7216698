"""Store tiny results of the importable phenoz, to test that later releases still open them.

    PYTHONPATH=tests python tests/stored/write.py

They go in a folder named after the release, which must not exist yet. Store each release that
changes a format. All read the same files in ``inputs/``, which are made only if they are missing.

The files are as phenoz wrote them, with three exceptions. `LEFT_OUT` are deleted, the chain is
compressed, and the paths in the JSON files are made relative to this folder.
"""

import hashlib
import json
import lzma
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from surveys import Survey, configuration

import phenoz

HERE, INPUTS = Path(__file__).resolve().parent, Path("inputs")
#: The lock, and the large files that phenoz writes for other codes and never reads.
LEFT_OUT = (".phenoz/lock", "nz.qp.hdf5", "nz.txpipe.hdf5", "cosmosis/hyperrank.fits")
SMALL = {"som": {"deep": {"shape": [5, 5]}, "wide": {"shape": [4, 5]}}}
SMALL |= {"calibration": {"z_step": 0.1}, "report": False}
RUNS = {
    "source": {
        "tomography": {"count": 2},
        "uncertainty": {"realizations": 150, "points": 4},
        "clustering": {"references": {"measurements": "inputs/wz.npz"}}
        | {"method": "importance", "effective_samples": 100},
        "modes": {"jacobian": {"path": "inputs/means.npz"}},
    },
    "lens": {
        "wide": {"regions": ["half"], "area_deg2": 0.5},
        "tomography": {"column": "zp", "edges": [0.2, 0.7, 1.4]},
        "selection": {
            "cleaning": {"photo_z_err": "zp_err", "shape": [4, 4], "min_galaxies": 5}
            | {"threshold": 1, "max_fraction": 0.15}
        },
        "uncertainty": {"realizations": 40, "points": 4},
    },
}
DIRECT = {
    "spectra": {"path": "inputs/wide.parquet", "redshift": "z_true", "area_deg2": np.inf},
    "tomography": {"count": 2, "by": "galaxy"},
    "gold": True,
    "uncertainty": {"realizations": 40, "points": 4},
}
FORECAST = {
    "task": "forecast",
    "model": "des-y6-3x2pt",
    "statistics": "shear",
    "data": "inputs/shear.fits",
    "source_nz": {"marginalise": "fixed"},
    "report": False,
}
#: Two parameters vary, which keeps the chain small.
FIXED = ("omega_b", "h", "n_s", "m_nu", "m", "ia_a1", "ia_a2", "ia_eta1", "ia_eta2")
FORECAST["priors"] = dict.fromkeys(FIXED, "fixed")


def write_inputs():
    from small_runs import later_stages

    from phenoz.cosmology.twopoint import Layout, TwoPoint
    from phenoz.export.twopoint import write_twopoint

    INPUTS.mkdir()
    survey, rng = Survey(n_wide=600, n_deep=300, repeats=2), np.random.default_rng(1)
    for columns in (survey.wide, survey.injections):
        columns["half"] = rng.choice(["north", "south"], len(columns["zp"]))
        columns["zp_err"] = rng.uniform(0.02, 0.04, len(columns["zp"])) + 0.2 * (columns["zp"] > 1)
    for name in ("wide", "deep", "injections"):
        columns = {
            key: values.astype(np.float32) if values.dtype.kind == "f" else values
            for key, values in getattr(survey, name).items()
        }
        pq.write_table(pa.table(columns), INPUTS / f"{name}.parquet", use_dictionary=False)
    halves = np.split(np.sort(survey.wide["z_true"]), 2)
    later_stages(INPUTS, halves, noise=0.1)

    angle = np.full(6, 100.0)  # One point of xi+ and of xi-, for each pair of bins.
    first, second = np.tile([[0, 0, 1], [0, 1, 1]], 2)
    layout = Layout(np.repeat([0, 1], 3), first, second, angle, angle - 20, angle + 20)
    edges = np.linspace(0, 3, 31)
    mass = np.array([np.histogram(z, edges)[0] for z in halves]) / 300
    nz = phenoz.RedshiftDistribution(edges, mass)
    data = TwoPoint(layout, np.zeros(6), 1e-15 * np.eye(6), nz, None)
    write_twopoint(INPUTS / "shear.fits", data)


def digest(content):
    """Return what ``.phenoz/written.json`` holds for a file."""
    return f"{len(content)}-{hashlib.sha256(content).hexdigest()[:20]}"


def tidy(folder):
    shutil.rmtree(folder / "store", ignore_errors=True)
    for name in LEFT_OUT:
        (folder / name).unlink(missing_ok=True)
    if (origin := folder / ".phenoz/origin.json").exists():
        origin.write_text(json.dumps({"relative": json.loads(origin.read_text())["relative"]}))
    (summary,), ledger = folder.glob("*.json"), folder / ".phenoz/written.json"
    written = summary.read_bytes()
    relative = written.replace(os.fsencode(HERE) + b"/", b"")
    summary.write_bytes(relative)
    ledger.write_text(ledger.read_text().replace(digest(written), digest(relative)))
    if (chain := folder / "chain.txt").exists():
        (folder / "chain.txt.xz").write_bytes(lzma.compress(chain.read_bytes()))
        chain.unlink()


def main():
    os.chdir(HERE)
    if not INPUTS.exists():
        write_inputs()
    release = Path(phenoz.__version__)
    release.mkdir()
    for name, settings in RUNS.items():
        phenoz.run(configuration(INPUTS, output=str(release / name), **SMALL, **settings))
    direct = configuration(INPUTS, output=str(release / "direct"), **SMALL, **DIRECT)
    del direct["deep"], direct["injections"], direct["som"]["deep"]
    phenoz.run(direct)
    phenoz.assign(release / "lens", INPUTS / "wide.parquet", output=release / "assigned")
    phenoz.cosmo(FORECAST | {"sources": release / "source", "output": release / "forecast"})
    for folder in release.iterdir():
        tidy(folder)


if __name__ == "__main__":
    main()
