"""The data vector of an analysis: read or measured, with the configured n(z) and statistics."""

from dataclasses import replace

import numpy as np

from phenoz.cosmology.inference.models import MODELS
from phenoz.cosmology.twopoint import GAMMAT, STATISTICS, WTHETA, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_covariance, read_nz_file
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.cosmo.config import CosmoConfig


def prepared(config: CosmoConfig, data: TwoPoint) -> TwoPoint:
    """Swap in the configured covariance and n(z), and keep the wanted statistics."""
    if isinstance(config.covariance, str):
        data = replace(data, covariance=read_covariance(config.covariance, len(data.layout)))
    wanted = config.statistics or MODELS[config.model].statistics
    present = [STATISTICS[index] for index in np.unique(data.layout.statistic)]
    lacking = [name for name in wanted if name not in present]
    if len(lacking) == len(wanted) or (config.statistics and lacking):
        raise InputError(f"statistics: the data have {', '.join(present)}, and no {lacking[0]}")
    data = data.take(np.isin(data.layout.statistic, [STATISTICS.index(name) for name in wanted]))

    layout = data.layout
    sources = np.append(
        layout.first[layout.statistic < GAMMAT], layout.second[layout.statistic < WTHETA]
    )
    lenses = np.append(
        layout.first[layout.statistic >= GAMMAT], layout.second[layout.statistic == WTHETA]
    )
    return replace(
        data,
        sources=_distribution(
            "sources", config.sources, data.sources, int(sources.max(initial=-1)) + 1
        ),
        lenses=_distribution("lenses", config.lenses, data.lenses, int(lenses.max(initial=-1)) + 1),
    )


def _distribution(
    key: str, path: str | None, own: RedshiftDistribution | None, n_bins: int
) -> RedshiftDistribution | None:
    if path is None:
        return own if n_bins else None
    if not n_bins:
        raise InputError(f"{key}: none of the statistics in use has {key}")
    nz = read_nz_file(path, "source" if key == "sources" else "lens")
    if nz.n_bins not in (n_bins, own and own.n_bins):
        raise InputError(
            f"{key}: the n(z) in {path} has {nz.n_bins} bins, and the data have {n_bins}. "
            "Give an n(z) of the same bins."
        )
    return nz
