"""3sDir as published, for the slices of one pair of maps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.uncertainty.dirichlet import ThreeStepDirichlet
from phenoz.uncertainty.factored import scale_rows
from phenoz.uncertainty.response import FixedBins
from phenoz.uncertainty.sample_variance import nearest_shell


@dataclass(frozen=True, eq=False)
class PublishedSampler:
    """The sampler, and the place of each slice among its bins and shells."""

    dirichlet: ThreeStepDirichlet
    place: IntArray

    @classmethod
    def of(cls, bins: FixedBins, times: FloatArray, mass: FloatArray) -> Self:
        """Count each galaxy by its weighted chance of being selected.

        There is a slice for each shell in which `mass`, of shape (bins, n_z), has some.
        `times` says how often each injection's galaxy was injected.
        """
        sample, z_edges = bins.sample, bins.sample.redshifts.z_edges
        # The weights' unit is arbitrary: a selected injection counts as one galaxy on average.
        count = sample.galaxy_weight / np.mean(sample.injections.weight * times)
        known = count * sample.has_redshift
        shells = sample.redshifts.mass @ nearest_shell(z_edges)
        entries = (sample.members @ scale_rows(known, shells)).tocoo()
        entries.eliminate_zeros()
        target = [
            (sample.members @ scale_rows(weight, shells)).toarray()[entries.row, entries.col]
            for weight in bins.weight.T
        ]
        of_redshifts, of_deep = (
            bins.fields.combined_variance(z_edges[-1], w) for w in (known, count)
        )
        dirichlet = ThreeStepDirichlet.of(
            entries.col,
            entries.row,
            entries.data,
            sample.members @ count,
            of_redshifts,
            of_deep,
            np.transpose(target),
        )
        return cls(dirichlet, np.flatnonzero(mass @ nearest_shell(z_edges) > 0))

    def ratios(self, key: int, numbers: IntArray) -> FloatArray:
        """Return draws over the unperturbed estimate, of shape (draws, slices)."""
        drawn = self.dirichlet.draw(key, numbers).reshape(len(numbers), -1)[:, self.place]
        estimate = self.dirichlet.point_estimate.ravel()[self.place]
        return np.where(estimate > 0, ratio(drawn, estimate), 1)
