"""The analysis that a run's modes are for, if the user names one.

It is a two-point file under a named model, or a file of derivatives with their covariance.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.config.loading import validate
from phenoz.config.models import CutsConfig, ParametersConfig, StatisticsConfig, load_model
from phenoz.config.options import ModesConfig, ModesDataConfig
from phenoz.config.schema import Config
from phenoz.cosmology.covariance import whitening
from phenoz.cosmology.inference import Model, build_analysis, kept_points
from phenoz.cosmology.inference.models import CutChanges
from phenoz.cosmology.sensitivity import Sensitivity, data_sensitivity
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.errors import InputError, blaming, require_extra
from phenoz.export.twopoint import read_twopoint
from phenoz.nz import RedshiftDistribution, rebinning, share_below
from phenoz.runtime.disk import read_arrays
from phenoz.settings import Settings

#: The arrays in a file of derivatives.
NAMES = ("z_edges", "jacobian", "covariance")
MAX_BYTES = 2_000_000_000
#: The share of a bin that may lie beyond the file's grid, and count as in its end intervals.
MAX_OUTSIDE = 0.02


@dataclass(frozen=True, eq=False)
class NamedAnalysis:
    """A two-point file under a named model.

    Attributes
    ----------
    settings
        The section ``modes.data``.
    model
        The name of its model.
    is_lens
        Whether the run's n(z) replaces the file's lenses, or else its sources.
    data
        The points within the scale cuts, with their covariance.
    fiducial
        The theory's parameters.
    """

    settings: ModesDataConfig
    model: str
    is_lens: bool
    data: TwoPoint
    fiducial: dict[str, float]

    @classmethod
    def read(cls, settings: ModesDataConfig, *, is_lens: bool) -> Self:
        """Read the file, and check that it can tell the run's modes apart."""
        try:
            model = load_model(settings.model)
            data, fiducial = _read_within_cuts(settings, model)
            if not data.layout.bins_in_use[is_lens].size:
                raise InputError(
                    f"no point that {model.name} keeps of {settings.path} has "
                    f"{'lenses' if is_lens else 'sources'}, which this run's are"
                )
        except InputError as error:
            raise InputError.listing(
                replace(problem, key=".".join(filter(None, ["modes.data", problem.key])))
                for problem in error.problems
            ) from error
        return cls(settings, model.name, is_lens, data, fiducial)

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the file is for a run of this many `bins`."""
        nz, path = self.data.lenses if self.is_lens else self.data.sources, self.settings.path
        assert nz is not None
        if nz.n_bins != bins:
            raise InputError(
                f"{path} has {nz.n_bins} {'lens' if self.is_lens else 'source'} "
                f"bins, and this run has {bins}. Name a file of the same bins.",
                key="modes.data",
            )

    def sensitivity(self, nz: RedshiftDistribution) -> Sensitivity:
        """Return the response of the file's points, with `nz` in place of its own."""
        self.require_bins(nz.n_bins)
        data = replace(self.data, lenses=nz) if self.is_lens else replace(self.data, sources=nz)
        description = f"{Path(self.settings.path).name}, under the model {self.model}"
        return data_sensitivity(description, data, self.fiducial, is_lens=self.is_lens)


@dataclass(frozen=True, eq=False)
class SuppliedJacobian:
    """The derivatives of any data vector by an n(z), from the user's own code.

    Attributes
    ----------
    path
        The file.
    z_edges
        Shape (n_z + 1,): its grid.
    whitened
        Shape (points, bins, n_z): the derivatives by the probability in each interval, in units of
        the data's errors.
    """

    path: Path
    z_edges: FloatArray
    whitened: FloatArray

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, and check it."""
        with blaming("modes.jacobian"):
            z_edges, jacobian, covariance = _read_jacobian_arrays(path)
            if z_edges.ndim != 1 or len(z_edges) < 2 or not np.all(np.diff(z_edges) > 0):
                raise InputError(f"{path}: z_edges must be a list that increases")
            white = whitening(covariance, what=f"{path}: its covariance")
            if jacobian.ndim != 3 or jacobian.shape[::2] != (len(white), len(z_edges) - 1):
                raise InputError(
                    f"{path}: jacobian has shape {jacobian.shape}, and covariance and z_edges "
                    f"call for ({len(white)} points, bins, {len(z_edges) - 1} intervals)"
                )
            if not jacobian.any():
                raise InputError(f"{path}: jacobian is zero everywhere")
        return cls(path, z_edges, np.tensordot(white, jacobian, 1))

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the file is for a run of this many `bins`."""
        if self.whitened.shape[1] != bins:
            raise InputError(
                f"{self.path} has {self.whitened.shape[1]} bins, and this run has "
                f"{bins}. Give the derivatives by this sample's bins alone.",
                key="modes.jacobian",
            )

    def sensitivity(self, nz: RedshiftDistribution) -> Sensitivity:
        """Return the response on the grid of `nz`."""
        edges = nz.z_edges
        self.require_bins(nz.n_bins)
        below = share_below(edges, self.z_edges[[0, -1]])
        outside = nz.mass @ (1 - below[:, -1] + below[:, 0])
        if outside.max() > MAX_OUTSIDE:
            raise InputError(
                f"{self.path}: z_edges run from {self.z_edges[0]:g} to {self.z_edges[-1]:g}, which "
                f"leaves out {outside.max():.1%} of bin {outside.argmax() + 1}. Extend them.",
                key="modes.jacobian",
            )
        description = f"the Jacobian and covariance in {self.path.name}"
        return Sensitivity(description, self.whitened @ rebinning(edges, self.z_edges).T, None)


def read_analysis(config: Config) -> SuppliedJacobian | NamedAnalysis | None:
    """Return the analysis that the configuration names, if any. A bad file raises `InputError`."""
    settings = config.modes
    if settings and settings.jacobian:
        return SuppliedJacobian.read(Path(settings.jacobian.path))
    if settings and settings.data and not lacking_extra(settings):
        return NamedAnalysis.read(settings.data, is_lens=config.sample_kind.is_lens)
    return None


def lacking_extra(settings: ModesConfig) -> str | None:
    """Say what to install, if the named data need it. The default survey needs no extra."""
    try:
        if settings.data:
            require_extra("cosmo", "camb", "fastpt")
    except InputError as error:
        return f"modes.data: {error}"
    return None


class _AnalysisChanges(Settings):
    """The keys of ``modes.data`` that change its model, checked as ``phenoz cosmo`` checks them."""

    statistics: StatisticsConfig | None
    cuts: CutsConfig
    parameters: ParametersConfig


def _read_within_cuts(settings: ModesDataConfig, model: Model) -> tuple[TwoPoint, dict[str, float]]:
    """Return the file's points within the model's scale cuts, and the fiducial parameters."""
    changes = validate(_AnalysisChanges, settings.model_dump(exclude={"path", "model"}), Path())
    cuts: CutChanges = dict(changes.cuts.items())
    analysis = build_analysis(
        read_twopoint(settings.path),
        model,
        task="predict",
        statistics=changes.statistics,
        cuts=cuts,
        parameters=changes.parameters,
    )
    data = analysis.data.take(kept_points(model, analysis.data.layout, cuts))
    if data.covariance is None:
        raise InputError(f"{settings.path} has no covariance")
    whitening(data.covariance, what=settings.path)
    return data, analysis.fiducial


def _read_jacobian_arrays(path: Path) -> list[FloatArray]:
    needs = "Save jacobian, covariance and z_edges with numpy.savez."
    with blaming(str(path)):
        stored = read_arrays(path, max_bytes=MAX_BYTES)
    for name in NAMES:
        if name not in stored:
            raise InputError(f"{path} has no {name}. {needs}")
        if np.asarray(stored[name]).dtype.kind not in "biuf":
            raise InputError(f"{path} is not an .npz file of real numbers. {needs}")
        if not np.isfinite(stored[name]).all():
            raise InputError(f"{path}: {name} is not finite")
    return [stored[name].astype(np.float64) for name in NAMES]
