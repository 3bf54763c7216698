"""CosmoSIS, Firecrown and TXPipe read a run's exports, and their n(z) are compared with ours.

The variables in `NEEDED` name their checkouts, and a Python that can run them.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import in_consumers
import numpy as np
import sacc
from harness import LENS, NAMES, SOURCE, table, universe, written
from in_consumers import power_law

import phenoz
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import write_twopoint
from phenoz.mock import Effects
from phenoz.nz import RedshiftDistribution, midpoints, sigma68

NEEDED = ("CONSUMER_PYTHON", "CSL_DIR", "CSL_MAIN_DIR", "FIRECROWN_DIR", "TXPIPE_DIR")
#: A mean must be within either of the first two. The others limit the scatters of means and widths.
MEAN_Z, MEAN_ERRORS, SCATTERS = 0.0005, 0.05, (0.05, 0.10)
#: Of data that equal the theory, with errors of 0.1%.
CHI2 = 0.01
SACC_OPTIONS = "sacc_like = twopoint\nflip = galaxy_shearDensity_xi_t"
PIPELINE = """\
{head}
[runtime]
verbosity = quiet
[pipeline]
modules = {modules}
values = {stem}_values.ini
priors = {stem}_priors.ini
likelihoods =
"""


@dataclass
class Case:
    """A run, whose output is ``out`` in `folder`."""

    folder: Path
    results: phenoz.Results

    @property
    def sample(self):
        return self.results.summary["sample"]

    def call(self, function, *arguments):
        """Return what a function of `in_consumers` finds."""
        names = {f"PHENOZ_{self.sample.upper()}": "out", "PYTHONPATH": os.environ["FIRECROWN_DIR"]}
        command = [os.environ["CONSUMER_PYTHON"], in_consumers.__file__, function, self.sample]
        done = subprocess.run(
            [*command, *arguments], cwd=self.folder, env=os.environ | names, capture_output=True
        )
        if done.returncode:
            raise RuntimeError((done.stdout + done.stderr).decode())
        return dict(np.load(self.folder / "found.npz"))

    def cosmosis(self, head, modules, treatment="fixed"):
        text = PIPELINE.format(head=head, modules=modules, stem=f"out/cosmosis/{treatment}")
        (self.folder / "run.ini").write_text(text)
        return self.call("cosmosis")

    def treatment(self, name):
        head = f"%include out/cosmosis/{name}_params.ini"
        return self.cosmosis(head, f"%({self.sample}_nz_modules)s", name)

    def load(self, file, options="", **later):
        """Load `file`'s n(z), then run the `later` modules, each a path and any options."""
        loader = "load_nz_sacc" if file.endswith(".sacc") else "load_nz_fits"
        first = f"${{CSL_DIR}}/number_density/{loader}/{loader}.py\nnz_file = {file}\n"
        modules = {"load": f"{first}data_sets = {self.sample}\n{options}", **later}
        head = "\n".join(f"[{name}]\nfile = {text}" for name, text in modules.items())
        return self.cosmosis(head, " ".join(modules))

    def fit(self, file, likelihood, **before):
        like = f"{likelihood}\ndata_file = {file}\n{SACC_OPTIONS}"
        return self.load(file, theory=in_consumers.__file__, **before, like=like)


def write_data(case):
    """Write two-point files with the run's n(z), and put it into others that have a wrong one."""
    nz, folder = case.results.nz, case.folder
    layout = Layout.of(np.array([2.5, 10, 50, 250]), sources=nz.n_bins, lenses=nz.n_bins)
    values = power_law(layout.statistic, layout.first, layout.second, layout.angle)
    wrong = RedshiftDistribution(nz.z_edges, nz.mass + nz.mass.mean(axis=0))
    for name, each in {"ours": nz, "theirs": wrong}.items():
        data = TwoPoint(layout, values, np.diag((values / 1000) ** 2), each, each)
        for ending in ("fits", "sacc"):
            write_twopoint(folder / f"{name}.{ending}", data)
    spectra, ell = sacc.Sacc.load_fits(str(folder / "theirs.sacc")), np.array([50, 200, 800])
    spectra.data, spectra.covariance = [], None
    spectra.add_ell_cl("galaxy_shear_cl_ee", "source_0", "source_1", ell, power_law(4, 0, 1, ell))
    spectra.add_covariance(np.diag((spectra.mean / 1000) ** 2))
    spectra.save_fits(str(folder / "spectra.sacc"))
    for name in ("theirs.fits", "spectra.sacc"):
        phenoz.export_into(case.results, folder / name, folder / f"into_{name}")


def rows(case):
    """Yield each row's title, what was found, and how many of the two scatters it should have."""
    yield "CosmoSIS, `fixed`", case.treatment("fixed"), 0
    for name in ("shift_stretch", "modes", "hyperrank"):
        yield f"CosmoSIS, `{name}`", case.treatment(name), 2
    yield "`nz.fits`, with `upsampling = 10`", case.load("out/nz.fits", "upsampling = 10"), 0
    yield "`nz.sacc`, by `load_nz_sacc`", case.load("out/nz.sacc"), 0
    write_data(case)
    two_point, sacc_like = "likelihood/2pt/2pt_like.py", "likelihood/sacc/sacc_like.py"
    yield "Our twopoint FITS, `2pt_like`", case.fit("ours.fits", f"${{CSL_DIR}}/{two_point}"), 0
    angles = "out/cosmosis/theta_in_arcmin.py"
    found = case.fit("ours.sacc", f"${{CSL_MAIN_DIR}}/{sacc_like}", angles=angles)
    yield "Our two-point sacc, main's `sacc_like`", found, 0
    yield "`--into` FITS, `2pt_like`", case.fit("into_theirs.fits", f"${{CSL_DIR}}/{two_point}"), 0
    found = case.fit("into_spectra.sacc", f"${{CSL_DIR}}/{sacc_like}")
    yield "`--into` sacc of spectra, `sacc_like`", found, 0
    yield "Firecrown, shifts", case.call("firecrown", "into_spectra.sacc", "shift"), 1
    found = case.call("firecrown", "into_spectra.sacc", "shift_stretch")
    yield "Firecrown, shifts and stretches", found, 2
    yield "TXPipe", case.call("txpipe"), 0


def judged(case, found, scatters):
    """Return whether a row passes, and its cells. A prior answers to the ensemble's mean."""
    z, ensemble = found["z"], case.results.ensemble
    edges = np.concatenate([z[:1], midpoints(z), z[-1:]])  # The weights of trapezoids.
    mass = found["density"] * np.diff(edges)
    mass /= mass.sum(axis=-1, keepdims=True)
    summaries = np.array([mass @ z, sigma68(edges, mass)])
    wanted = ensemble.summary_mean[0] if scatters else case.results.nz.mean
    miss = np.abs(summaries[0].mean(axis=0) - wanted)
    errors = miss / ensemble.summary_err[0]
    ratios = (summaries.std(axis=1)[:scatters] / ensemble.summary_err[:scatters]).tolist()
    chi2 = float(found.get("chi2", 0))
    passed = np.all((miss < MEAN_Z) | (errors < MEAN_ERRORS)) and chi2 < CHI2
    passed &= all(np.allclose(r, 1, 0, limit) for r, limit in zip(ratios, SCATTERS, strict=False))
    cells = [f"{miss.max():.5f}", f"{errors.max():.3f}"]
    cells += [f"{min(r):.2f} to {max(r):.2f}" for r in ratios] + [""] * (2 - scatters)
    return passed, [*cells, f"{chi2:.0e}" if chi2 else "", "Yes" if passed else "**No**"]


def judge_run(folder, name):
    case = Case(folder, phenoz.Results.open(folder / "out"))
    outcomes = {title: judged(case, *found) for title, *found in rows(case)}
    header = [name, "Mean", "In errors", "Scatter of means", "Of widths", "χ²", "Passes"]
    block = table(header, [[title, *cells] for title, (_, cells) in outcomes.items()])
    return all(passed for passed, _ in outcomes.values()), block


def main():
    if lacking := [name for name in NEEDED if name not in os.environ]:
        return None, [f"Not run: it needs the other programs. Set {', '.join(lacking)}."]
    outcomes = []
    for name in (SOURCE, LENS):
        with written(universe(name, 1, Effects())) as survey:
            survey.run(clustering=False, modes=True, exports=True)
            outcomes.append(judge_run(survey.folder, NAMES[name]))
    return all(passed for passed, _ in outcomes), [block for _, block in outcomes]
