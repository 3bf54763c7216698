"""3sDir as published, for the slices of one pair of maps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.sample import ratio
from phenoz.uncertainty.dirichlet import ThreeStepDirichlet
from phenoz.uncertainty.factored import scale_rows
from phenoz.uncertainty.response import FixedBins
from phenoz.uncertainty.sample_variance import in_shells


@dataclass(frozen=True, eq=False)
class PublishedSampler:
    """The sampler, and the place of each slice among its bins and shells."""

    dirichlet: ThreeStepDirichlet
    place: IntArray

    @classmethod
    def of(cls, bins: FixedBins, per_weight: float, mass: FloatArray) -> Self:
        """Count each galaxy by its weighted chance of being selected, times `per_weight`.

        There is a slice for each shell in which `mass`, of shape (bins, n_z), has some.
        """
        sample, z_edges = bins.sample, bins.sample.redshifts.z_edges
        count = sample.galaxy_weight * per_weight
        known = count * sample.has_redshift
        shells = sample.redshifts.mass @ in_shells(z_edges)
        entries = (sample.members @ scale_rows(known, shells)).tocoo()
        entries.eliminate_zeros()
        target = [
            (sample.members @ scale_rows(weight, shells)).toarray()[entries.row, entries.col]
            for weight in bins.weight.T
        ]
        variances = (bins.fields.combined_variance(z_edges[-1], each) for each in (known, count))
        dirichlet = ThreeStepDirichlet.of(
            entries.col,
            entries.row,
            entries.data,
            sample.members @ count,
            next(variances),
            next(variances),
            np.transpose(target),
        )
        return cls(dirichlet, np.flatnonzero(mass @ in_shells(z_edges) > 0))

    def ratios(self, key: int, numbers: IntArray) -> FloatArray:
        """Return draws over the unperturbed estimate, of shape (draws, slices)."""
        drawn = self.dirichlet.draw(key, numbers).reshape(len(numbers), -1)[:, self.place]
        estimate = self.dirichlet.point_estimate.ravel()[self.place]
        return np.where(estimate > 0, ratio(drawn, estimate), 1)
