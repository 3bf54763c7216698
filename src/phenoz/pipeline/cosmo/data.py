"""The data vector of an analysis: read or measured, with the configured n(z) and statistics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phenoz.cosmology.inference.models import DES_Y3_MEANS, MODELS
from phenoz.cosmology.twopoint import STATISTICS, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_covariance
from phenoz.nz import RedshiftDistribution
from phenoz.pipeline.cosmo.config import CosmoConfig
from phenoz.pipeline.cosmo.redshifts import PLURAL, Redshifts

SAME_MEAN = 0.005


def des_samples(data: TwoPoint) -> set[str]:
    """Return which of "source" and "lens" are DES Y3's own measurements, going by their n(z)."""
    found = set()
    for sample, nz in (("source", data.sources), ("lens", data.lenses)):
        means = DES_Y3_MEANS[sample][: nz.n_bins if nz else 0]
        if nz and len(means) == nz.n_bins and np.allclose(nz.mean, means, 0, SAME_MEAN):
            found.add(sample)
    return set() if data.from_phenoz else found


def prepared(config: CosmoConfig, data: TwoPoint, samples: Sequence[Redshifts]) -> TwoPoint:
    """Swap in the configured covariance and n(z), and keep the wanted statistics."""
    if isinstance(config.covariance, str):
        data = replace(data, covariance=read_covariance(config.covariance, len(data.layout)))
    wanted = config.statistics or MODELS[config.model].statistics
    present = [STATISTICS[index] for index in np.unique(data.layout.statistic)]
    lacking = [name for name in wanted if name not in present]
    if len(lacking) == len(wanted) or (config.statistics and lacking):
        raise InputError(f"statistics: the data have {', '.join(present)}, and no {lacking[0]}")
    data = data.take(np.isin(data.layout.statistic, [STATISTICS.index(name) for name in wanted]))

    sources, lenses = (
        _distribution(config, sample, own, int(bins.max(initial=-1)) + 1)
        for sample, own, bins in zip(
            samples, (data.sources, data.lenses), data.layout.bins_in_use, strict=True
        )
    )
    return replace(data, sources=sources, lenses=lenses)


def _distribution(
    config: CosmoConfig, sample: Redshifts, own: RedshiftDistribution | None, n_bins: int
) -> RedshiftDistribution | None:
    key = PLURAL[sample.kind]
    others = {
        key: (getattr(config, key), sample.nz),
        f"{sample.kind}_nz.truth": (getattr(config, f"{sample.kind}_nz").truth, sample.truth),
    }
    for name, (path, nz) in others.items():
        if nz is not None and not n_bins:
            raise InputError(f"{name}: none of the statistics in use has {key}")
        if nz is not None and nz.n_bins not in (n_bins, own and own.n_bins):
            raise InputError(
                f"{name}: the n(z) in {path} has {nz.n_bins} bins, and the data have {n_bins}. "
                "Give an n(z) of the same bins."
            )
    return (sample.nz or own) if n_bins else None
