"""The stage that compresses a run's ensemble."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.catalog.files import file_fingerprint
from phenoz.config.stages import ModesConfig
from phenoz.cosmology.sensitivity import Sensitivity, survey_sensitivity
from phenoz.errors import InputError
from phenoz.modes import Compression, Modes, compress
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.pipeline.outputs.survey_tables import survey_columns
from phenoz.pipeline.products import Products
from phenoz.pipeline.sensitivities import (
    lacking_extra,
    read_analysis,
)
from phenoz.runtime.store import Stage, Store
from phenoz.runtime.workers import Workers

PROGRESS = "Finding the modes"


@dataclass(frozen=True, eq=False)
class ModesResult:
    """The modes and the analysis that they are for or, without them, why they were skipped."""

    compression: Compression | None
    description: str

    @property
    def modes(self) -> Modes | None:
        """The modes, if any were made."""
        return self.compression.modes if self.compression else None


def modes_stage(
    products: Products, ensemble: Ensemble, upstream: Stage[Any], store: Store, workers: Workers
) -> ModesResult:
    """Compress the final ensemble, for which `upstream` stands."""
    config, settings = products.config, products.config.modes
    if settings is None:
        return ModesResult(None, "the configuration has modes: false")
    if reason := lacking_extra(settings):
        return ModesResult(None, reason)
    files = [Path(given.path) for given in (settings.jacobian, settings.data) if given]
    analysis, columns = read_analysis(config), survey_columns(products)
    area = settings.area_deg2 or config.wide.area_deg2

    def compute(_: Path) -> ModesResult:
        workers.progress(PROGRESS, 0, 1)
        nz = RedshiftDistribution(ensemble.z_edges, ensemble.mean)
        named = analysis.fisher(nz) if analysis else None
        try:
            fisher = named or survey_sensitivity(
                nz,
                is_lens=config.is_lens,
                area_deg2=area,
                density=columns.get("n_eff_arcmin2"),
                shape_noise=columns.get("shape_noise"),
            )
            found = compress_ensemble(ensemble, fisher, settings, is_lens=config.is_lens)
            result = ModesResult(found, fisher.description)
        except InputError as error:  # An n(z) that suits no analysis is still a result.
            result = ModesResult(None, str(error))
        workers.progress(PROGRESS, 1, 1)
        return result

    survey = [area, {key: values.tolist() for key, values in columns.items()}]
    depends_on = [upstream, settings, config.is_lens, survey, list(map(file_fingerprint, files))]
    return store.stage("modes", ModesResult, depends_on, compute).value


def compress_ensemble(
    ensemble: Ensemble, fisher: Sensitivity, settings: ModesConfig, *, is_lens: bool
) -> Compression:
    """Compress the stored draws, centred on the mean of all that were made."""
    draws, mean = (
        mass / mass.sum(axis=-1, keepdims=True, dtype=np.float64)
        for mass in (ensemble.draws, ensemble.mean)
    )
    return compress(
        ensemble.z_edges,
        draws - draws.mean(axis=0) + mean,
        fisher.jacobian,
        joint=not is_lens if settings.joint is None else settings.joint,
        predict=fisher.predict,
        max_chi2=settings.max_chi2,
        by_linear=settings.criterion == "linear",
        count=settings.count,
    )
