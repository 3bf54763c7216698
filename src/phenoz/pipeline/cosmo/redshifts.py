"""A sample's n(z) in an analysis, and how its errors enter: by modes, shift and stretch, or not."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.inference.coupling import Coupling
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.theory import ModeBasis
from phenoz.errors import InputError
from phenoz.export.twopoint import read_nz_file
from phenoz.modes.prior import SCORES, AmplitudePrior
from phenoz.modes.values import JOINT, Modes, ShiftStretch
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.cosmo.config import CosmoConfig, Marginalisation, NzConfig
from phenoz.pipeline.cosmo.names import POSSIBLE, family
from phenoz.pipeline.outputs.results import Results

Kind = Literal["source", "lens"]
KINDS: tuple[Kind, Kind] = ("source", "lens")
PLURAL = {"source": "sources", "lens": "lenses"}
#: Added to the variance of each shift and stretch, so that one which no draw moves has a prior.
LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Redshifts:
    """The treatment of the sources or of the lenses.

    Attributes
    ----------
    nz
        What replaces the data's n(z). With modes, it is the ensemble's mean, not the estimate.
    prior
        That of a run's modes, or of its shifts and stretches.
    truth
        The n(z) that synthetic values are made from, if it is another.
    """

    kind: Kind
    method: Marginalisation
    nz: RedshiftDistribution | None = None
    prior: Coupling = field(default_factory=Coupling)
    run: Results | None = None
    basis: ModeBasis | None = None
    truth: RedshiftDistribution | None = None

    @property
    def moves(self) -> tuple[str, str]:
        """The families of its shifts and of its stretches."""
        return f"{self.kind}_shift", f"{self.kind}_stretch"

    @property
    def modes(self) -> Modes | None:
        """The run's modes, if they are in use."""
        return self.run.modes if self.run and self.basis else None

    def modes_moving(self, bins: IntArray) -> list[str]:
        """Return the parameters of the modes that move any of these bins."""
        if self.basis is None:
            return []
        modes = zip(self.basis.names, self.basis.decoder, strict=True)
        return [name for name, mode in modes if mode[bins].any()]


def redshifts_of(config: CosmoConfig, kind: Kind, named: Collection[str]) -> Redshifts:
    """Read what the configuration names for a sample. `named` are the keys that set parameters."""
    path = config.sources if kind == "source" else config.lenses
    settings = config.source_nz if kind == "source" else config.lens_nz
    run, families = _run_at(path), {family(name) for name in named}
    method = settings.marginalise or _default(config.task, kind, run, families)
    found = Redshifts(kind, method, read_nz_file(path, kind) if path else None, run=run)
    if method == "modes":
        found = _with_modes(found, settings, path)
    elif settings.clip:
        raise InputError(
            f"{kind}_nz.clip: only modes make an n(z) negative, and none are in use. "
            f"Set {kind}_nz.marginalise to modes, or remove the key."
        )
    elif method == "shift_stretch" and run is not None and run.shift_stretch is not None:
        found = replace(found, prior=_shift_stretch_prior(found, run.shift_stretch))
    if settings.truth is None:
        return found
    other = _run_at(settings.truth)
    if method == "modes" and other is not None and other.modes is not None:
        return replace(found, truth=RedshiftDistribution(other.modes.z_edges, other.modes.mean))
    return replace(found, truth=read_nz_file(settings.truth, kind))


def _run_at(named: str | None) -> Results | None:
    if named is None:
        return None
    path = Path(named)
    run = path if path.is_dir() else path.parent if path.name == "nz.fits" else None
    return Results.open(run) if run and (run / "summary.json").exists() else None


def _default(task: str, kind: Kind, run: Results | None, families: set[str]) -> Marginalisation:
    """Modes if there are any, unless the configuration speaks of shifts and stretches instead."""
    if f"{kind}_mode" in families:
        return "modes"
    if task not in ("chain", "forecast"):
        return "fixed"
    if run is None or families & {f"{kind}_shift", f"{kind}_stretch"} or run.modes is None:
        return "shift_stretch"
    return "modes"


def _with_modes(sample: Redshifts, settings: NzConfig, path: str | None) -> Redshifts:
    kind, modes = sample.kind, sample.run.modes if sample.run else None
    if modes is None:
        fault = f"{path} is not a run with modes" if path else "the data's own n(z) has no modes"
        raise InputError(
            f"{kind}_nz: {fault}. Under {PLURAL[kind]}:, name a finished run that has them, or "
            "marginalise by shift_stretch."
        )
    names = tuple(
        f"{kind}_mode_{rank + 1}" if own == JOINT else f"{kind}_mode_{own + 1}_{rank + 1}"
        for own, rank in zip(modes.bin, modes.rank, strict=True)
    )
    return replace(
        sample,
        nz=RedshiftDistribution(modes.z_edges, modes.mean),
        prior=_learnt_prior(names, modes.amplitudes),
        basis=ModeBasis(names, modes.decoder, settings.clip),
    )


def _learnt_prior(names: tuple[str, ...], amplitudes: FloatArray) -> Coupling:
    if not names:
        return Coupling()
    learnt = AmplitudePrior.of(amplitudes)
    shapes = {n: np.array([SCORES, row]) for n, row in zip(names, learnt.quantiles, strict=True)}
    return Coupling(dict.fromkeys(names, Prior(sigma=1.0)), learnt.correlation, shapes)


def _shift_stretch_prior(sample: Redshifts, stored: ShiftStretch) -> Coupling:
    mean, covariance = stored.mean, stored.covariance
    names = [f"{move}_{index + 1}" for move in sample.moves for index in range(mean.shape[1])]
    prior = Coupling.normal(names, mean.ravel(), covariance + LEAST_VARIANCE * np.eye(len(names)))
    return prior.among(
        {n: Prior(*POSSIBLE[family(n)], p.mean, p.sigma) for n, p in prior.priors.items()}
    )
