"""A folder of CosmoSIS inputs: n(z) fixed, or sampled by shift and stretch, modes or Hyperrank.

Each of those four *treatments* has a FITS file of n(z), and ini files of modules, of values and of
priors, which a user's own ini files include. The modules are those of release 4.3 of the standard
library and, where it has none, our own. After a correction for blending, each samples m too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.conventions import as_points, factorable, mode_points, points_on
from phenoz.export.cosmosis import write_tables
from phenoz.export.matching import as_cosmosis, completed, matched
from phenoz.modes.prior import G_CONVENTION, AmplitudePrior, Modes, ShiftStretch, covariance_with_m
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints, representative, summaries

#: How many errors a normal parameter may stray from its centre.
REACH = 5.0
#: The loader puts n(0) = 0 before points that start above this.
FIRST_Z = 1e-8
OWN_MODULES = ("add_modes", "numpy_product", "theta_in_arcmin")
Sections = dict[str, dict[str, str]]
#: Where the standard library's examples keep each sample's shifts and stretches.
ERROR_SECTIONS = {"source": "wl_photoz_errors", "lens": "lens_photoz_errors"}
#: Where its module ``shear_m_bias`` reads m1, m2 and so on.
M_SECTION = "shear_calibration_parameters"
#: The most bins by whose mean redshifts Hyperrank orders the draws.
HYPERRANK_DIMENSIONS = 3


@dataclass(frozen=True, eq=False)
class CosmosisPrior:
    """A normal prior on the parameters `names`, each of which is a section and a key."""

    names: list[tuple[str, str]]
    mean: FloatArray
    covariance: FloatArray

    def with_m(self, ensemble: Ensemble | None, draws: FloatArray | None = None) -> Self:
        """Append any m of the `ensemble`, in whose draws these parameters go with `draws`."""
        if ensemble is None or (m := ensemble.m) is None:
            return self
        return type(self)(
            [*self.names, *((M_SECTION, f"m{index + 1}") for index in range(m.shape[1]))],
            np.append(self.mean, m.mean(axis=0)),
            covariance_with_m(self.covariance, np.empty(0) if draws is None else draws, m),
        )


NO_PARAMETERS = CosmosisPrior([], np.empty(0), np.eye(0))


def write_cosmosis_folder(
    folder: Path,
    sample: str,
    nz: RedshiftDistribution,
    *,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
    warning: str | None = None,
) -> None:
    """Write the tables and ini files of each treatment of n(z) that the arguments allow.

    Parameters
    ----------
    folder
        It is made if need be. The ini files look for it in the folder that the environment
        variable ``PHENOZ_SOURCE`` or ``PHENOZ_LENS`` names.
    sample
        "source" or "lens".
    nz
        The fiducial n(z), for the treatment ``fixed``.
    ensemble
        The draws, for ``hyperrank``. The other priors are made to give their means and widths.
        If it has `m`, every treatment samples that too.
    modes
        For ``modes``, which starts from their own mean.
    shift_stretch
        The prior about `nz`, for ``shift_stretch``.
    warning
        A line of ASCII for every file: in its headers, as a comment, or as the array ``warning``.

    Notes
    -----
    Every treatment begins with ``load_nz_fits``. Our own modules are written into the folder.

    - ``shift_stretch`` adds ``correlated_priors``, ``photoz_bias`` and ``photoz_width``. Its
      centres and errors allow for CosmoSIS's interpolation, and for what that drops below z = 0.
    - ``modes`` adds ``correlated_priors`` and our ``add_modes``. Bins are correlated by joint
      modes, or by a Gaussian copula over all their amplitudes. The run's modes come first. Up to
      two more for each bin follow, until they hold 98% of the error on each mean and 96% of that on
      each width.
    - ``hyperrank`` instead uses ``nz_multirank``, after our ``numpy_product``, which lets it run on
      NumPy 2. It orders the draws by the mean redshifts of the three least certain bins. Its
      parameters are all in the section ``ranks``, so only one sample can use it.

    For the last two, the stored draws are tilted slightly, so that their means have the centre and
    scatter of the whole ensemble's.

    The sampled parameters end in ``_uncorr``, and are independent normals of unit variance.
    ``correlated_priors`` turns them into ``bias_i`` and ``width_i``, with bins from 1, or into
    ``u_{mode}`` or ``u_{bin}_{mode}``, from 0. ``modes.npz`` holds the modes as densities, and each
    amplitude's quantiles, in the format of DES's module ``photoz_uz``. A bin with fewer modes than
    the others has empty ones, fixed at zero.

    CosmoSIS integrates points by trapezoids, which lose part of each end interval. So a grid that
    ends in probability is made a fifth longer, and is empty there. The first point is zero. Its
    probability moves to the next point, and a share of the rest moves down one interval, which
    keeps the area and the mean. Two-point files are treated in the same way.
    """
    folder.mkdir(exist_ok=True)
    for module in OWN_MODULES:
        code = (files("phenoz.export.cosmosis_modules") / f"{module}.py").read_bytes()
        (folder / f"{module}.py").write_bytes(code)
    fixed = _Treatment(folder, sample, "fixed", warning)
    _load_nz(fixed, nz)
    fixed.add_prior(NO_PARAMETERS.with_m(ensemble))
    fixed.write()
    if shift_stretch is not None:
        treatment = _Treatment(folder, sample, "shift_stretch", warning)
        _load_nz(treatment, nz)
        _add_shift_stretch(treatment, cosmosis_prior(sample, nz, shift_stretch, ensemble))
        treatment.write()
    if modes is not None:
        treatment = _Treatment(folder, sample, "modes", warning)
        z_edges = _load_nz(treatment, RedshiftDistribution(modes.z_edges, modes.mean))
        _add_modes(treatment, completed(modes, ensemble), z_edges, ensemble)
        treatment.write()
    if ensemble is not None:
        treatment = _Treatment(folder, sample, "hyperrank", warning)
        _add_hyperrank(treatment, ensemble)
        treatment.add_prior(NO_PARAMETERS.with_m(ensemble))
        treatment.write()


def cosmosis_prior(
    sample: str, nz: RedshiftDistribution, prior: ShiftStretch, ensemble: Ensemble | None
) -> CosmosisPrior:
    """Return `prior`, and any m, as CosmoSIS needs them for the exported points of `nz`."""
    points = as_points(nz)
    z, density = points.z_mid, points.density
    if z[0] > FIRST_Z:
        z, density = np.append(0, z), np.pad(density, ((0, 0), (1, 0)))
    prior, numbers = matched(prior, z, density, ensemble, as_cosmosis), range(1, nz.n_bins + 1)
    names = [(ERROR_SECTIONS[sample], f"{kind}_{n}") for kind in ("bias", "width") for n in numbers]
    draws = summaries(ensemble.z_edges, ensemble.draws) if ensemble else None
    return CosmosisPrior(names, prior.mean.ravel(), prior.covariance).with_m(ensemble, draws)


@dataclass
class _Treatment:
    """Modules and parameters of the treatment `name`, whose files go in `folder`.

    Paths start at environment variables, which CosmoSIS expands, so the folder can be moved.
    """

    folder: Path
    sample: str
    name: str
    warning: str | None
    params: Sections = field(default_factory=dict)
    values: Sections = field(default_factory=dict)
    priors: Sections = field(default_factory=dict)

    @property
    def comment(self) -> str:
        """The warning as a text file has it, or nothing."""
        return f"WARNING: {self.warning}" if self.warning else ""

    def path(self, file: str) -> str:
        """Return how an ini file refers to a file in the folder."""
        return f"${{PHENOZ_{self.sample.upper()}}}/{self.folder.name}/{file}"

    def add_module(self, module: str, **options: str) -> None:
        """Append one of our modules, or of the standard library's for number densities."""
        standard = f"${{CSL_DIR}}/number_density/{module}/{module}.py"
        file = self.path(f"{module}.py") if module in OWN_MODULES else standard
        self.params[f"{self.sample}_{module}"] = {"file": file, **options}

    def load(self, file: str) -> None:
        """Append the module that loads a table of n(z)."""
        self.add_module("load_nz_fits", nz_file=self.path(file), data_sets=self.sample)

    def add_normal(self, section: str, key: str, mean: float, sigma: float = 1.0) -> None:
        """Sample an independent normal parameter."""
        limits = f"{mean - REACH * sigma} {mean} {mean + REACH * sigma}"
        self.values.setdefault(section, {})[key] = limits
        self.priors.setdefault(section, {})[key] = f"gaussian {mean} {sigma}"

    def add_prior(self, prior: CosmosisPrior) -> None:
        """Sample one parameter, or derive several from independent ones of unit variance.

        The module only multiplies by the Cholesky factor, so the sampled ones carry the mean.
        """
        if len(prior.names) == 1:
            self.add_normal(*prior.names[0], prior.mean.item(), prior.covariance.item() ** 0.5)
        if len(prior.names) <= 1:
            return
        covariance = factorable(prior.covariance)
        centres = np.linalg.solve(np.linalg.cholesky(covariance), prior.mean)
        for (section, key), centre in zip(prior.names, centres.tolist(), strict=True):
            self.add_normal(section, f"{key}_uncorr", centre)
        np.savetxt(self.folder / f"{self.name}_mean.txt", prior.mean, header=self.comment)
        np.savetxt(self.folder / f"{self.name}_covariance.txt", covariance, header=self.comment)
        names = list(map("/".join, prior.names))
        self.add_module(
            "correlated_priors",
            uncorrelated_parameters=" ".join(f"{name}_uncorr" for name in names),
            output_parameters=" ".join(names),
            covariance=self.path(f"{self.name}_covariance.txt"),
        )

    def write(self) -> None:
        """Write ``NAME_params.ini``, ``NAME_values.ini`` and ``NAME_priors.ini``."""
        usage = (
            f"; Set PHENOZ_{self.sample.upper()} to the run's output folder, and CSL_DIR to the "
            "standard library.\n"
            f"; Put {self.sample}_nz_modules, from below, in the pipeline in place of its own n(z)."
            "\n\n"
        )
        modules = {"DEFAULT": {f"{self.sample}_nz_modules": " ".join(self.params)}}
        texts = {
            "params": usage + _ini(modules | self.params),
            "values": _ini(self.values),
            "priors": _ini(self.priors),
        }
        comment = self.comment and f"; {self.comment}\n"
        for kind, text in texts.items():
            (self.folder / f"{self.name}_{kind}.ini").write_text(comment + text, encoding="utf-8")


def _ini(sections: Mapping[str, Mapping[str, str]]) -> str:
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in options.items())
        for name, options in sections.items()
    )


def _load_nz(treatment: _Treatment, nz: RedshiftDistribution) -> FloatArray:
    """Write and load the n(z) that a treatment starts from, and return its table's edges."""
    points, file = as_points(nz), f"{treatment.name}.fits"
    write_tables(
        treatment.folder / file,
        points.z_edges,
        points.density[None],
        [f"nz_{treatment.sample}"],
        warning=treatment.warning,
    )
    treatment.load(file)
    return points.z_edges


def _add_shift_stretch(treatment: _Treatment, prior: CosmosisPrior) -> None:
    treatment.add_prior(prior)
    # Linear, because the default cubic rings, and goes negative, beside a narrow peak.
    shared = {
        "sample": f"nz_{treatment.sample}",
        "bias_section": ERROR_SECTIONS[treatment.sample],
        "interpolation": "linear",
    }
    treatment.add_module("photoz_bias", mode="additive", **shared)
    treatment.add_module("photoz_width", mode="stretch", **shared)


def _add_modes(
    treatment: _Treatment, modes: Modes, z_edges: FloatArray, ensemble: Ensemble | None
) -> None:
    """Write ``modes.npz`` for a mean that is loaded on `z_edges`, and add its modules.

    The file is also that of DES's `photoz_uz`, which wants as many modes in every bin. So those
    that a bin lacks are empty and fixed.
    """
    prior, section = AmplitudePrior.of(modes.amplitudes), f"{treatment.sample}_photoz_u"
    basis = mode_points(z_edges, modes)
    # The module skips the first point, which is one that the loader adds unless z starts at zero.
    if midpoints(z_edges)[0] <= FIRST_Z:
        basis = basis[..., 1:]
    if modes.joint:
        names = [f"u_{rank}" for rank in modes.rank]
    else:
        names = [f"u_{index}_{rank}" for index, rank in zip(modes.bin, modes.rank, strict=True)]
        basis = np.array([basis[modes.rank == rank].sum(0) for rank in range(modes.rank.max() + 1)])
        slots = [f"u_{index}_{rank}" for index, rank in np.ndindex(basis.shape[1], len(basis))]
        treatment.values[section] = {name: "0.0" for name in slots if name not in names}
    mark: dict[str, Any] = {"warning": treatment.warning} if treatment.warning else {}
    np.savez(
        treatment.folder / "modes.npz",
        U=basis,
        perbin=not modes.joint,
        g_convention=G_CONVENTION,
        pctile=prior.pctile(modes),
        **mark,
    )
    scores = CosmosisPrior([(section, n) for n in names], np.zeros(len(names)), prior.correlation)
    treatment.add_prior(scores.with_m(ensemble, modes.amplitudes))
    treatment.add_module(
        "add_modes", sample=treatment.sample, basis_file=treatment.path("modes.npz")
    )


def _add_hyperrank(treatment: _Treatment, ensemble: Ensemble) -> None:
    """Write the draws, to be ranked by the mean redshifts of the least certain bins."""
    edges, draws, sample = ensemble.z_edges, representative(ensemble), treatment.sample
    z_edges = np.append(edges, 2 * edges[-1] - edges[-2])  # Trapezoids halve the last point.
    names = [f"nz_{sample}_realisation_{index}" for index in range(len(draws))]
    points = points_on(z_edges, edges, draws)
    write_tables(
        treatment.folder / "hyperrank.fits", z_edges, points, names, warning=treatment.warning
    )

    scatter = (draws @ midpoints(edges)).std(axis=0)
    ranked = sorted(np.argsort(-scatter)[:HYPERRANK_DIMENSIONS] + 1)
    ranked = ranked * 2 if len(ranked) == 1 else ranked  # The module needs two dimensions.
    treatment.add_module("numpy_product")
    treatment.add_module(
        "nz_multirank",
        nz_file=treatment.path("hyperrank.fits"),
        data_set=sample,
        mode="mean",
        dimensions=str(len(ranked)),
        bin_ranks=" ".join(map(str, ranked)),
    )
    # A rank of exactly 1 lies outside the module's grid.
    treatment.values["ranks"] = {
        f"rank_hyperparm_{index + 1}": "0.0 0.5 0.999999" for index in range(len(ranked))
    }
