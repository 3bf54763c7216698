"""A folder of CosmoSIS inputs: n(z) fixed, or sampled by shift and stretch, modes or Hyperrank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.cosmosis import factorable, mode_points, points_on, with_headroom, write_tables
from phenoz.modes.prior import G_CONVENTION, AmplitudePrior, Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints

#: Allowed range and prior of a standard normal parameter.
NORMAL_RANGE, NORMAL_PRIOR = "-5.0 0.0 5.0", "gaussian 0.0 1.0"

Sections = dict[str, dict[str, str]]


@dataclass
class Fragments:
    """Modules and parameters of the treatment `name`, whose files go in `folder`.

    Paths start at environment variables, which CosmoSIS expands, so the folder can be moved.
    """

    folder: Path
    sample: str
    name: str
    params: Sections = field(default_factory=dict)
    values: Sections = field(default_factory=dict)
    priors: Sections = field(default_factory=dict)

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
        np.savetxt(self.folder / f"{self.name}_mean.txt", mean)
        np.savetxt(self.folder / f"{self.name}_covariance.txt", factorable(covariance))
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
        for kind, text in texts.items():
            (self.folder / f"{self.name}_{kind}.ini").write_text(text, encoding="utf-8")


def _ini(sections: Mapping[str, Mapping[str, str]]) -> str:
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in options.items())
        for name, options in sections.items()
    )


def write_basis(fragments: Fragments, modes: Modes, z_edges: FloatArray) -> None:
    """Write ``modes.npz`` for a mean that is loaded on `z_edges`, and add its modules.

    The module wants as many modes in every bin, so those that a bin lacks are empty and fixed.
    """
    prior, section = AmplitudePrior.of(modes.amplitudes), f"{fragments.sample}_photoz_u"
    basis = mode_points(z_edges, modes)
    # The module skips the first point, which is one that the loader adds unless z starts at zero.
    if midpoints(z_edges)[0] <= 1e-8:
        basis = basis[..., 1:]
    if modes.joint:
        names = [f"u_{rank}" for rank in modes.rank]
    else:
        names = [f"u_{own}_{rank}" for own, rank in zip(modes.bin, modes.rank, strict=True)]
        basis = np.array([basis[modes.rank == rank].sum(0) for rank in range(modes.rank.max() + 1)])
        slots = [f"u_{own}_{rank}" for own, rank in np.ndindex(basis.shape[1], len(basis))]
        fragments.values[section] = {name: "0.0" for name in slots if name not in names}
    np.savez(
        fragments.folder / "modes.npz",
        U=basis,
        perbin=not modes.joint,
        g_convention=G_CONVENTION,
        pctile=prior.pctile(modes),
    )
    if len(names) > 1:
        fragments.add_correlated(section, names, np.zeros(len(names)), prior.correlation)
    else:
        fragments.add_normals(section, names)
    fragments.add_module(
        "photoz_uz", sample=fragments.sample, basis_file=fragments.path("modes.npz")
    )


#: Where the standard library's examples keep each sample's shifts and stretches.
ERROR_SECTIONS = {"source": "wl_photoz_errors", "lens": "lens_photoz_errors"}
HYPERRANK_DIMENSIONS = 3


def write_cosmosis_folder(
    folder: Path,
    sample: str,
    nz: RedshiftDistribution,
    *,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
) -> None:
    """Write the tables and ini files of each treatment that the arguments allow."""
    folder.mkdir(exist_ok=True)
    fixed = Fragments(folder, sample, "fixed")
    _load(fixed, nz)
    fixed.write()
    if shift_stretch is not None:
        fragments = Fragments(folder, sample, "shift_stretch")
        _load(fragments, nz)
        _shift_and_stretch(fragments, shift_stretch)
        fragments.write()
    if modes is not None:
        fragments = Fragments(folder, sample, "modes")
        z_edges = _load(fragments, RedshiftDistribution(modes.z_edges, modes.mean))
        write_basis(fragments, modes, z_edges)
        fragments.write()
    if ensemble is not None:
        fragments = Fragments(folder, sample, "hyperrank")
        _hyperrank(fragments, ensemble)
        fragments.write()


def _load(fragments: Fragments, nz: RedshiftDistribution) -> FloatArray:
    """Write and load the n(z) that a treatment starts from, and return its table's edges."""
    z_edges, file = with_headroom(nz), f"{fragments.name}.fits"
    points = points_on(z_edges, nz.z_edges, nz.mass[None])
    write_tables(fragments.folder / file, z_edges, points, [f"nz_{fragments.sample}"])
    fragments.load(file)
    return z_edges


def _shift_and_stretch(fragments: Fragments, prior: ShiftStretch) -> None:
    section, numbers = ERROR_SECTIONS[fragments.sample], range(1, prior.mean.shape[1] + 1)
    names = [f"{kind}_{number}" for kind in ("bias", "width") for number in numbers]
    fragments.add_correlated(section, names, prior.mean.ravel(), prior.covariance)
    # Linear, because the default cubic rings, and goes negative, beside a narrow peak.
    shared = {
        "sample": f"nz_{fragments.sample}",
        "bias_section": section,
        "interpolation": "linear",
    }
    fragments.add_module("photoz_bias", mode="additive", **shared)
    fragments.add_module("photoz_width", mode="stretch", **shared)


def _hyperrank(fragments: Fragments, ensemble: Ensemble) -> None:
    """Write the draws, to be ranked by the mean redshifts of the least certain bins."""
    own, draws, sample = ensemble.z_edges, ensemble.draws, fragments.sample
    z_edges = np.append(own, 2 * own[-1] - own[-2])  # Trapezoids halve the last point.
    names = [f"nz_{sample}_realisation_{index}" for index in range(len(draws))]
    points = points_on(z_edges, own, draws)
    write_tables(fragments.folder / "hyperrank.fits", z_edges, points, names)

    scatter = (draws @ midpoints(own)).std(axis=0)
    ranked = sorted(np.argsort(-scatter)[:HYPERRANK_DIMENSIONS] + 1)
    ranked = ranked * 2 if len(ranked) == 1 else ranked  # The module needs two dimensions.
    fragments.add_module(
        "nz_multirank",
        nz_file=fragments.path("hyperrank.fits"),
        data_set=sample,
        mode="mean",
        dimensions=str(len(ranked)),
        bin_ranks=" ".join(map(str, ranked)),
    )
    # A rank of exactly 1 lies outside the module's grid.
    fragments.values["ranks"] = {
        f"rank_hyperparm_{index + 1}": "0.0 0.5 0.999999" for index in range(len(ranked))
    }
