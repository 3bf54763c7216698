"""The data vector of an analysis: read or measured, with the configured n(z) and statistics."""

from dataclasses import replace

import numpy as np

from phenoz.cosmology.inference.models import DES_Y3_MEANS, MODELS
from phenoz.cosmology.twopoint import STATISTICS, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_covariance, read_nz_file
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.cosmo.config import CosmoConfig

SAME_MEAN = 0.005


def des_samples(data: TwoPoint) -> set[str]:
    """Return which of "source" and "lens" are DES Y3's own measurements, going by their n(z)."""
    found = set()
    for sample, nz in (("source", data.sources), ("lens", data.lenses)):
        means = DES_Y3_MEANS[sample][: nz.n_bins if nz else 0]
        if nz and len(means) == nz.n_bins and np.allclose(nz.mean, means, 0, SAME_MEAN):
            found.add(sample)
    return set() if data.from_phenoz else found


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

    sources, lenses = data.layout.bins_in_use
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
