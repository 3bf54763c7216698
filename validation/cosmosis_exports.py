"""CosmoSIS samples our exports through our ini files, and its n(z) are compared with ours.

COSMOSIS_PREFIX names an environment that holds CosmoSIS, and CSL_DIR its standard library.
"""

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness import LENS, SOURCE, table, universe, written

from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export import write_cosmosis_folder, write_nz, write_sacc
from phenoz.export.twopoint import write_twopoint
from phenoz.mock import Effects
from phenoz.modes import AmplitudePrior, Modes, ShiftStretch, learn_modes, shift_stretch
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints, moved_mass, sigma68

MEAN_Z, SAMPLES = 0.0005, 300
#: Linear interpolation adds up to half the step squared to a variance: 0.7% of a width of 0.06.
WIDTH = 0.02

PIPELINE = """\
%include {params}
[runtime]
sampler = {sampler}
verbosity = quiet
[apriori]
nsample = {samples}
[output]
filename = chain.txt
[pipeline]
modules = %({sample}_nz_modules)s probe
values = {values}
priors = {priors}
likelihoods =
[probe]
file = probe.py
"""
PROBE = """\
import numpy as np
def setup(options):
    np.random.seed(1)
    return {{}}
def execute(block, config):
    rows = [block["nz_{sample}", f"bin_{{n + 1}}"] for n in range(block["nz_{sample}", "nbin"])]
    with open("nz.npy", "ab") as file:
        np.save(file, [block["nz_{sample}", "z"], *rows])
    with open("draw.txt", "a") as file:
        print(block.get_int("ranks", "realisation_id", -1), file=file)
    return 0
"""
TWOPOINT = """\
import sys, numpy as np, twopoint
kernel = twopoint.TwoPointFile.from_fits(sys.argv[1]).get_kernel(sys.argv[2])
print(*(np.average(kernel.z, weights=row) for row in kernel.nzs))
"""


class UnavailableError(Exception):
    """A program or module that a row needs is missing."""


@dataclass
class Case:
    """A mock's results, and the folder that they are exported to."""

    sample: str
    folder: Path
    nz: RedshiftDistribution
    ensemble: Ensemble
    modes: Modes
    prior: ShiftStretch

    def program(self, name, *arguments):
        path = Path(os.environ["COSMOSIS_PREFIX"], "bin", name)
        names = os.environ | {f"PHENOZ_{self.sample.upper()}": str(self.folder), "PYTHONPATH": ""}
        done = subprocess.run(
            [path, *arguments], cwd=self.folder, env=names, capture_output=True, text=True
        )
        if "No module named" in done.stderr:
            raise UnavailableError(done.stderr.splitlines()[-1].partition(": ")[2])
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def sample_prior(self, stem):
        """Return the parameters by name, and the edges and mass, of each sample of a prior."""
        files = {
            kind: self.folder / f"{stem}_{kind}.ini" for kind in ("params", "values", "priors")
        }
        for line in files["params"].read_text().splitlines():
            if line.startswith("file") and not Path(os.path.expandvars(line[7:])).exists():
                raise UnavailableError(f"no {Path(line).stem}")
        count = SAMPLES if files["values"].read_text() else 1
        settings = {"sample": self.sample, "sampler": "apriori" if count > 1 else "test"}
        (self.folder / "run.ini").write_text(PIPELINE.format(samples=count, **settings, **files))
        (self.folder / "probe.py").write_text(PROBE.format(**settings))
        for name in ("nz.npy", "draw.txt"):
            (self.folder / name).unlink(missing_ok=True)
        self.program("cosmosis", "run.ini")
        with (self.folder / "nz.npy").open("rb") as file:
            curves = np.array([np.load(file) for _ in range(count)])
        return self._parameters() if count > 1 else {}, *as_histograms(curves[0, 0], curves[:, 1:])

    def _parameters(self):
        path = self.folder / "chain.txt"
        titles = path.read_text().splitlines()[0].split()
        return {t.partition("--")[2]: v for t, v in zip(titles, np.loadtxt(path).T, strict=True)}

    def own_fragments(self, module, options, normals=0):
        """Write ini files for a loader that the exports have none for, and return their stem."""
        names = [f"alpha_{index}" for index in range(normals)]
        (self.folder / "own_params.ini").write_text(
            f"[DEFAULT]\n{self.sample}_nz_modules = load\n[load]\n"
            f"file = ${{CSL_DIR}}/number_density/{module}/{module}.py\n"
            f"data_sets = {self.sample}\n{options}\n"
        )
        for kind, text in {"values": "-5.0 0.0 5.0", "priors": "gaussian 0.0 1.0"}.items():
            lines = ["[nz_uncertainty]", *(f"{name} = {text}" for name in names)]
            (self.folder / f"own_{kind}.ini").write_text("\n".join(lines) if names else "")
        return "own"


def as_histograms(z, density):
    """Return edges, and the probability that trapezoids give each point, with the points."""
    edges = np.concatenate([z[:1], (z[1:] + z[:-1]) / 2, z[-1:]])
    mass = density * np.diff(edges)
    return z, edges, mass / mass.sum(axis=-1, keepdims=True)


def columns(parameters, names):
    return np.transpose([parameters[name] for name in names])


def fixed(case):
    _, z, _, mass = case.sample_prior("cosmosis/fixed")
    return {"mean": mass @ z - case.nz.mean}


def plain_table(case):
    _, z, _, mass = case.sample_prior(case.own_fragments("load_nz_fits", "nz_file = nz.fits"))
    return {"mean": mass @ z - case.nz.mean}


def hyperrank(case):
    _, z, _, mass = case.sample_prior("cosmosis/hyperrank")
    chosen = np.loadtxt(case.folder / "draw.txt", dtype=int)
    return {"mean": mass @ z - case.ensemble.draws[chosen] @ case.nz.z_mid}


def by_modes(case):
    parameters, z, _, mass = case.sample_prior("cosmosis/modes")
    modes = case.modes
    prefixes = ["u" if modes.joint else f"u_{own}" for own in modes.bin]
    names = [f"{prefix}_{rank}_uncorr" for prefix, rank in zip(prefixes, modes.rank, strict=True)]
    ours = modes.decode(
        AmplitudePrior.of(modes.amplitudes).to_amplitudes(columns(parameters, names))
    )
    return {"mean": mass @ z - ours @ case.nz.z_mid}


def moved(case, start, shift, stretch, found):
    """Compare with the same shift and stretch as `phenoz cosmo` applies them."""
    z, edges, mass = found
    onto = np.arange(0, edges[-1], np.diff(case.nz.z_edges[:2])[0])
    ours = moved_mass(case.nz.z_edges, start[None], shift, stretch, onto)
    return {
        "mean": mass @ z - ours @ midpoints(onto),
        "width": sigma68(edges, mass) / sigma68(onto, ours) - 1,
    }


def by_shifts(case):
    parameters, *found = case.sample_prior("cosmosis/shift_stretch")
    numbers = range(1, case.nz.n_bins + 1)
    normal = columns(parameters, [f"{k}_{n}_uncorr" for k in ("bias", "width") for n in numbers])
    values = case.prior.mean.ravel() + normal @ np.linalg.cholesky(case.prior.covariance).T
    return moved(case, case.nz.mass, *np.split(values, 2, axis=1), found)


def sample_sacc(case, kind, count):
    chosen = f"uncertainty_names = {case.sample}_{kind}" if count else ""
    stem = case.own_fragments("load_nz_sacc", f"nz_file = nz.sacc\n{chosen}", count)
    parameters, *found = case.sample_prior(stem)
    return columns(parameters, [f"alpha_{index}" for index in range(count)]), found


def sacc_tracers(case):
    _, (z, _, mass) = sample_sacc(case, None, 0)
    return {"mean": mass @ z - case.nz.mean}


def sacc_modes(case):
    count, modes = len(case.modes.bin), case.modes
    normal, (z, _, mass) = sample_sacc(case, "modes", count + -count % case.nz.n_bins)
    amplitudes = normal[:, :count] @ np.linalg.cholesky(np.cov(modes.amplitudes.T)).T
    return {"mean": mass @ z - case.nz.mean - amplitudes @ (modes.decoder @ case.nz.z_mid)}


def sacc_shifts(case):
    """The loader reverses sacc's documented signs, so its parameters are minus ours."""
    bins = case.nz.n_bins
    normal, found = sample_sacc(case, "shift_stretch", 2 * bins)
    order, sign = np.arange(2 * bins).reshape(2, bins).T.ravel(), np.tile([1, -1], bins)
    factor = np.linalg.cholesky(case.prior.covariance[np.ix_(order, order)])
    values = -(normal * sign) @ factor.T
    return moved(
        case, case.nz.mass, values[:, 0::2], 1 + values[:, 1::2] / case.prior.mean[1], found
    )


def two_point(case):
    layout = Layout.of(np.array([2.5, 25, 250]), sources=case.nz.n_bins, lenses=case.nz.n_bins)
    values = np.ones(len(layout))
    write_twopoint(
        case.folder / "2pt.fits", TwoPoint(layout, values, np.diag(values), case.nz, case.nz)
    )
    printed = case.program("python", "-c", TWOPOINT, "2pt.fits", f"nz_{case.sample}")
    return {"mean": np.array(printed.splitlines()[-1].split(), float) - case.nz.mean}


#: Each row's check, and whether it takes the mock with its tails tapered away.
AGREEING = {
    "`fixed`": (fixed, False),
    "`hyperrank`": (hyperrank, False),
    "`modes`": (by_modes, False),
    "`shift_stretch`, tails tapered": (by_shifts, True),
    "`nz.sacc`, tracers": (sacc_tracers, False),
    "`nz.sacc`, modes": (sacc_modes, False),
    "`nz.sacc`, shift and stretch, tails tapered": (sacc_shifts, True),
    "A two-point file, by `twopoint`": (two_point, False),
}
#: CosmoSIS loses probability near z = 0 in these. They are measured, and do not decide.
LOSSY = {
    "`nz.fits`, by `load_nz_fits`": (plain_table, False),
    "`shift_stretch`": (by_shifts, False),
    "`nz.sacc`, shift and stretch": (sacc_shifts, False),
}


def tapered(nz, ensemble):
    """Return both with nothing that a shift or stretch could carry below z = 0."""
    window = np.exp(-(((nz.z_mid / nz.mean[:, None] - 1) / 0.5) ** 4))
    draws = ensemble.draws * window
    draws /= draws.sum(axis=-1, keepdims=True)
    return RedshiftDistribution(nz.z_edges, nz.mass * window), replace(
        ensemble, draws=draws, mean=draws.mean(axis=0)
    )


def exported(folder, sample, nz, ensemble):
    """Export a run, then move it. Its modes answer to smooth averages over z, not to a theory."""
    draws = ensemble.draws.astype(float)
    kernels = np.exp(-0.5 * ((nz.z_mid - np.arange(0.1, 2, 0.1)[:, None]) / 0.2) ** 2)
    jacobian = np.kron(np.eye(nz.n_bins), kernels).reshape(-1, *nz.mass.shape)
    joint = sample == "source"
    modes = learn_modes(nz.z_edges, draws, jacobian, joint=joint, count=7 if joint else 3)
    prior = shift_stretch(nz.z_edges, draws, nz.mass)
    (staging := folder.with_name("staging")).mkdir()
    errors = {"ensemble": ensemble, "modes": modes, "shift_stretch": prior}
    mean = RedshiftDistribution(ensemble.z_edges, ensemble.mean)
    others = {"estimate": nz, "ensemble_mean": mean}
    write_nz(staging / "nz.fits", nz, name=f"nz_{sample}", others=others)
    write_sacc(staging / "nz.sacc", sample, nz, others, **errors)
    write_cosmosis_folder(staging / "cosmosis", sample, nz, **errors)
    return Case(sample, staging.rename(folder), nz, ensemble, modes, prior)


def cell(case, check):
    """Return whether a row disagrees, and its text."""
    try:
        worst = {name: np.abs(values).max() for name, values in check(case).items()}
    except UnavailableError as error:
        return False, f"Not run: {error}"
    text = f"{worst['mean']:.5f}" + (f"; σ68 {worst['width']:.1%}" if "width" in worst else "")
    return not (worst["mean"] < MEAN_Z and worst.get("width", 0) < WIDTH), text


def column(name, sample):
    with written(universe(name, 1, Effects())) as survey:
        results = survey.run(uncertainty={"realizations": 1000}, clustering=False)
        run = results.nz, results.ensemble
        whole = exported(survey.folder / "whole", sample, *run)
        cores = exported(survey.folder / "cores", sample, *tapered(*run))
        rows = (AGREEING | LOSSY).items()
        return {title: cell(cores if taper else whole, check) for title, (check, taper) in rows}


def main():
    if not {"COSMOSIS_PREFIX", "CSL_DIR"} <= set(os.environ):
        return None, ["Not run: set `COSMOSIS_PREFIX` and `CSL_DIR`."]
    results = [column(SOURCE, "source"), column(LENS, "lens")]
    blocks = [
        table([heading, "Sources", "Lenses"], [[t, *(r[t][1] for r in results)] for t in titles])
        for heading, titles in {
            "Must agree": AGREEING,
            "Lose probability near z = 0": LOSSY,
        }.items()
    ]
    return not any(result[title][0] for result in results for title in AGREEING), blocks
