"""The analysis of a two-point file and a model that the user names."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from phenoz.cosmology.theory import CambSpectra, Theory, z_max_for
from phenoz.cosmology.twopoint import TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_twopoint
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.config.modes import ModesDataConfig
from phenoz.pipeline.cosmo.analysis import Analysis
from phenoz.pipeline.cosmo.config import load_cosmo_config
from phenoz.pipeline.cosmo.cuts import kept_points
from phenoz.pipeline.modes.fisher import Fisher, theory_fisher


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
            raise InputError(f"modes.data: {error}") from error
        return cls(settings, is_lens, data, analysis.fiducial)

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the file is for a run of this many bins."""
        own, path = self.data.lenses if self.is_lens else self.data.sources, self.settings.path
        assert own is not None
        if own.n_bins != bins:
            raise InputError(
                f"modes.data: {path} has {own.n_bins} {'lens' if self.is_lens else 'source'} "
                f"bins, and this run has {bins}. Name a file of the same bins."
            )

    def fisher(self, nz: RedshiftDistribution) -> Fisher:
        """Return the response of the file's points, with `nz` in place of its own."""
        self.require_bins(nz.n_bins)
        data = replace(self.data, lenses=nz) if self.is_lens else replace(self.data, sources=nz)
        assert data.covariance is not None
        spectra = CambSpectra("halofit", z_max_for(data.sources, data.lenses))
        theory = Theory(data.layout, data.sources, data.lenses, spectra, reference=self.fiducial)
        description = f"{Path(self.settings.path).name}, under the model {self.settings.model}"
        return theory_fisher(
            description, theory, self.fiducial, data.covariance, is_lens=self.is_lens
        )
