"""A folder of CosmoSIS inputs: n(z) fixed, or sampled by shift and stretch, modes or Hyperrank.

Each of those four *treatments* has a FITS file of n(z), and ini files of the standard library's
modules, of values and of priors, which a user's own ini files include.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.conventions import factorable, mode_points, points_on, with_headroom
from phenoz.export.cosmosis import write_tables
from phenoz.modes.prior import G_CONVENTION, AmplitudePrior, Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints

#: Allowed range and prior of a standard normal parameter.
NORMAL_RANGE, NORMAL_PRIOR = "-5.0 0.0 5.0", "gaussian 0.0 1.0"
Sections = dict[str, dict[str, str]]
#: Where the standard library's examples keep each sample's shifts and stretches.
ERROR_SECTIONS = {"source": "wl_photoz_errors", "lens": "lens_photoz_errors"}
#: The most bins by whose mean redshifts Hyperrank orders the draws.
HYPERRANK_DIMENSIONS = 3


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
        The draws, for ``hyperrank``.
    modes
        For ``modes``, which starts from their own mean.
    shift_stretch
        The prior about `nz`, for ``shift_stretch``.
    warning
        A line of ASCII for every file: in its headers, as a comment, or as the array ``warning``.
    """
    folder.mkdir(exist_ok=True)
    fixed = _Treatment(folder, sample, "fixed", warning)
    _load_nz(fixed, nz)
    fixed.write()
    if shift_stretch is not None:
        treatment = _Treatment(folder, sample, "shift_stretch", warning)
        _load_nz(treatment, nz)
        _add_shift_stretch(treatment, shift_stretch)
        treatment.write()
    if modes is not None:
        treatment = _Treatment(folder, sample, "modes", warning)
        z_edges = _load_nz(treatment, RedshiftDistribution(modes.z_edges, modes.mean))
        _add_modes(treatment, modes, z_edges)
        treatment.write()
    if ensemble is not None:
        treatment = _Treatment(folder, sample, "hyperrank", warning)
        _add_hyperrank(treatment, ensemble)
        treatment.write()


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
        """Append one of the standard library's modules for number densities."""
        file = f"${{CSL_DIR}}/number_density/{module}/{module}.py"
        self.params[f"{self.sample}_{module}"] = {"file": file, **options}

    def load(self, file: str) -> None:
        """Append the module that loads a table of n(z)."""
        self.add_module("load_nz_fits", nz_file=self.path(file), data_sets=self.sample)

    def add_normals(self, section: str, names: Sequence[str]) -> None:
        """Sample independent standard normal parameters."""
        self.values.setdefault(section, {}).update(dict.fromkeys(names, NORMAL_RANGE))
        self.priors.setdefault(section, {}).update(dict.fromkeys(names, NORMAL_PRIOR))

    def add_correlated(
        self, section: str, names: Sequence[str], mean: FloatArray, covariance: FloatArray
    ) -> None:
        """Derive two or more jointly normal parameters from independent ones."""
        sampled = [f"{name}_uncorr" for name in names]
        self.add_normals(section, sampled)
        np.savetxt(self.folder / f"{self.name}_mean.txt", mean, header=self.comment)
        np.savetxt(
            self.folder / f"{self.name}_covariance.txt", factorable(covariance), header=self.comment
        )
        self.add_module(
            "correlated_priors",
            uncorrelated_parameters=" ".join(f"{section}/{name}" for name in sampled),
            output_parameters=" ".join(f"{section}/{name}" for name in names),
            mean=self.path(f"{self.name}_mean.txt"),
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
    z_edges, file = with_headroom(nz), f"{treatment.name}.fits"
    points = points_on(z_edges, nz.z_edges, nz.mass[None])
    write_tables(
        treatment.folder / file,
        z_edges,
        points,
        [f"nz_{treatment.sample}"],
        warning=treatment.warning,
    )
    treatment.load(file)
    return z_edges


def _add_shift_stretch(treatment: _Treatment, prior: ShiftStretch) -> None:
    section, numbers = ERROR_SECTIONS[treatment.sample], range(1, prior.mean.shape[1] + 1)
    names = [f"{kind}_{number}" for kind in ("bias", "width") for number in numbers]
    treatment.add_correlated(section, names, prior.mean.ravel(), prior.covariance)
    # Linear, because the default cubic rings, and goes negative, beside a narrow peak.
    shared = {
        "sample": f"nz_{treatment.sample}",
        "bias_section": section,
        "interpolation": "linear",
    }
    treatment.add_module("photoz_bias", mode="additive", **shared)
    treatment.add_module("photoz_width", mode="stretch", **shared)


def _add_modes(treatment: _Treatment, modes: Modes, z_edges: FloatArray) -> None:
    """Write ``modes.npz`` for a mean that is loaded on `z_edges`, and add its modules.

    The module wants as many modes in every bin, so those that a bin lacks are empty and fixed.
    """
    prior, section = AmplitudePrior.of(modes.amplitudes), f"{treatment.sample}_photoz_u"
    basis = mode_points(z_edges, modes)
    # The module skips the first point, which is one that the loader adds unless z starts at zero.
    if midpoints(z_edges)[0] <= 1e-8:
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
    if len(names) > 1:
        treatment.add_correlated(section, names, np.zeros(len(names)), prior.correlation)
    else:
        treatment.add_normals(section, names)
    treatment.add_module(
        "photoz_uz", sample=treatment.sample, basis_file=treatment.path("modes.npz")
    )


def _add_hyperrank(treatment: _Treatment, ensemble: Ensemble) -> None:
    """Write the draws, to be ranked by the mean redshifts of the least certain bins."""
    edges, draws, sample = ensemble.z_edges, ensemble.draws, treatment.sample
    z_edges = np.append(edges, 2 * edges[-1] - edges[-2])  # Trapezoids halve the last point.
    names = [f"nz_{sample}_realisation_{index}" for index in range(len(draws))]
    points = points_on(z_edges, edges, draws)
    write_tables(
        treatment.folder / "hyperrank.fits", z_edges, points, names, warning=treatment.warning
    )

    scatter = (draws @ midpoints(edges)).std(axis=0)
    ranked = sorted(np.argsort(-scatter)[:HYPERRANK_DIMENSIONS] + 1)
    ranked = ranked * 2 if len(ranked) == 1 else ranked  # The module needs two dimensions.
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
