"""The analysis of a two-point file and a model that the user names."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.commands.cosmo.analysis import Analysis
from phenoz.commands.cosmo.data import kept_points
from phenoz.config.cosmo import load_cosmo_config
from phenoz.config.schema import Config
from phenoz.config.stages import ModesConfig, ModesDataConfig
from phenoz.cosmology.covariance import whitening
from phenoz.cosmology.sensitivity import Sensitivity, theory_sensitivity
from phenoz.cosmology.theory import CambSpectra, Theory, z_max_for
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.errors import InputError, require_extra
from phenoz.export.twopoint import read_twopoint
from phenoz.nz import RedshiftDistribution, rebinning, share_below
from phenoz.runtime.disk import read_arrays


@dataclass(frozen=True, eq=False)
class NamedAnalysis:
    """`data` holds the points within the scale cuts."""

    settings: ModesDataConfig
    is_lens: bool
    data: TwoPoint
    fiducial: dict[str, float]

    @classmethod
    def read(cls, settings: ModesDataConfig, *, is_lens: bool) -> Self:
        """Read the file, and check that it can tell the run's modes apart."""
        keys = settings.model_dump(exclude={"path"}) | {"task": "predict", "data": settings.path}
        try:
            config = load_cosmo_config(keys)
            analysis = Analysis.of(config, read_twopoint(settings.path))
            data = analysis.data.take(kept_points(config, analysis.data.layout, strict=True))
            if data.covariance is None:
                raise InputError(f"{settings.path} has no covariance")
            if not data.layout.bins_in_use[is_lens].size:
                raise InputError(
                    f"no point that {settings.model} keeps of {settings.path} has "
                    f"{'lenses' if is_lens else 'sources'}, which this run's are"
                )
        except InputError as error:
            raise InputError(f"{error}", key="modes.data") from error
        return cls(settings, is_lens, data, analysis.fiducial)

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the file is for a run of this many bins."""
        own, path = self.data.lenses if self.is_lens else self.data.sources, self.settings.path
        assert own is not None
        if own.n_bins != bins:
            raise InputError(
                f"{path} has {own.n_bins} {'lens' if self.is_lens else 'source'} "
                f"bins, and this run has {bins}. Name a file of the same bins.",
                key="modes.data",
            )

    def fisher(self, nz: RedshiftDistribution) -> Sensitivity:
        """Return the response of the file's points, with `nz` in place of its own."""
        self.require_bins(nz.n_bins)
        data = replace(self.data, lenses=nz) if self.is_lens else replace(self.data, sources=nz)
        assert data.covariance is not None
        spectra = CambSpectra("halofit", z_max_for(data.sources, data.lenses))
        theory = Theory(data.layout, data.sources, data.lenses, spectra, reference=self.fiducial)
        description = f"{Path(self.settings.path).name}, under the model {self.settings.model}"
        return theory_sensitivity(
            description, theory, self.fiducial, data.covariance, is_lens=self.is_lens
        )


NAMES = ("z_edges", "jacobian", "covariance")
MAX_BYTES = 2_000_000_000
#: The share of a bin that may lie beyond the file's grid, and count as in its end intervals.
MAX_OUTSIDE = 0.02


@dataclass(frozen=True, eq=False)
class SuppliedJacobian:
    """`whitened` has shape (points, bins, intervals of `z_edges`)."""

    path: Path
    z_edges: FloatArray
    whitened: FloatArray

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, and check it."""
        where = f"modes.jacobian: {path}"
        z_edges, jacobian, covariance = _arrays(path, where)
        if z_edges.ndim != 1 or len(z_edges) < 2 or not np.all(np.diff(z_edges) > 0):
            raise InputError(f"{where}: z_edges must be a list that increases")
        white = whitening(covariance, what=f"{where}: its covariance")
        if jacobian.ndim != 3 or jacobian.shape[::2] != (len(white), len(z_edges) - 1):
            raise InputError(
                f"{where}: jacobian has shape {jacobian.shape}, and covariance and z_edges call "
                f"for ({len(white)} points, bins, {len(z_edges) - 1} intervals)"
            )
        if not jacobian.any():
            raise InputError(f"{where}: jacobian is zero everywhere")
        return cls(path, z_edges, np.tensordot(white, jacobian, 1))

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the file is for a run of this many bins."""
        if self.whitened.shape[1] != bins:
            raise InputError(
                f"{self.path} has {self.whitened.shape[1]} bins, and this run has "
                f"{bins}. Give the derivatives by this sample's bins alone.",
                key="modes.jacobian",
            )

    def fisher(self, nz: RedshiftDistribution) -> Sensitivity:
        """Return the response on the grid of `nz`."""
        where, edges = f"modes.jacobian: {self.path}", nz.z_edges
        self.require_bins(nz.n_bins)
        below = share_below(edges, self.z_edges[[0, -1]])
        outside = nz.mass @ (1 - below[:, -1] + below[:, 0])
        if outside.max() > MAX_OUTSIDE:
            raise InputError(
                f"{where}: z_edges run from {self.z_edges[0]:g} to {self.z_edges[-1]:g}, which "
                f"leaves out {outside.max():.1%} of bin {outside.argmax() + 1}. Extend them."
            )
        description = f"the Jacobian and covariance in {self.path.name}"
        return Sensitivity(description, self.whitened @ rebinning(edges, self.z_edges).T, None)


def _arrays(path: Path, where: str) -> list[FloatArray]:
    needs = "Save jacobian, covariance and z_edges with numpy.savez."
    try:
        stored = read_arrays(path, max_bytes=MAX_BYTES)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for name in NAMES:
        if name not in stored:
            raise InputError(f"{where} has no {name}. {needs}")
        if np.asarray(stored[name]).dtype.kind not in "biuf":
            raise InputError(f"{where} is not an .npz file of real numbers. {needs}")
        if not np.isfinite(stored[name]).all():
            raise InputError(f"{where}: {name} is not finite")
    return [stored[name].astype(np.float64) for name in NAMES]


def read_analysis(config: Config) -> SuppliedJacobian | NamedAnalysis | None:
    """Return the analysis that the configuration names, if any. A bad file raises `InputError`."""
    settings = config.modes
    if settings and settings.jacobian:
        return SuppliedJacobian.read(Path(settings.jacobian.path))
    if settings and settings.data and not lacking_extra(settings):
        return NamedAnalysis.read(settings.data, is_lens=config.is_lens)
    return None


def lacking_extra(settings: ModesConfig) -> str | None:
    """Say what to install, if the named data need it. The default survey needs no extra."""
    try:
        if settings.data:
            require_extra("cosmo", "camb", "fastpt")
    except InputError as error:
        return f"modes.data: {error}"
    return None
