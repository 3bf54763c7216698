"""How the estimate responds to each deep galaxy, and the covariances that follow from that.

A galaxy's influence is the derivative of the estimate with respect to the logarithm of its weight.
It acts on its cell's p(z), if it has a redshift, and on the transfer function. Shot noise moves
each galaxy's weight independently, and sample variance moves a whole shell of a field together.
The manual's page on the error model gives the equations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration import CalibratedPair, CalibrationSample, Estimator
from phenoz.calibration.estimator import Sharing, weight_by_bin
from phenoz.calibration.sample import neighbour_average
from phenoz.errors import InputError
from phenoz.uncertainty.factored import Factored, gram, scale_rows
from phenoz.uncertainty.sample_variance import Fields, in_shells

#: A cell whose redshifts' shares have a larger sum of squares shows no scatter of its own.
ALONE = 0.8
MAX_LEVERAGE = 0.5
GALAXY_BIAS = 1.5


@dataclass(frozen=True, eq=False)
class FixedBins:
    """The estimate of one pair of maps, with its wide map and bins held fixed.

    It is not cross-fitted, since its bins are not chosen again, and so differs a little from the
    estimate itself. The errors take only ratios and derivatives from it.

    Attributes
    ----------
    bin_weight
        Shape (wide cells, bins), from `weight_by_bin`.
    galaxies
        The sample's indices among all the deep galaxies, which lens bins share.
    """

    sample: CalibrationSample
    bin_weight: FloatArray
    cell_bin: IntArray
    estimator: Estimator
    fields: Fields
    galaxies: IntArray

    @property
    def n_bins(self) -> int:
        """The number of tomographic bins."""
        return self.bin_weight.shape[1]

    @cached_property
    def sharing(self) -> Sharing:
        """How a unit of weight in each bin reaches the galaxies."""
        unit = ratio(self.bin_weight, self.bin_weight.sum(axis=0))
        return self.estimator.share_out(self.sample, unit, self.cell_bin)

    @cached_property
    def weight(self) -> FloatArray:
        """Each galaxy's weight, of shape (galaxies, bins). Any dropped weight is missing."""
        return self.sharing.galaxy_weight(self.sample)

    @cached_property
    def mass(self) -> FloatArray:
        """The estimate, of shape (bins, n_z); zero for a bin without weight."""
        return (self.sample.redshifts.mass.T @ ratio(self.weight, self.weight.sum(axis=0))).T

    @cached_property
    def shells(self) -> sparse.csr_array:
        """Each galaxy's probability in each shell of the sample variance."""
        return self.sample.redshifts.mass @ in_shells(self.sample.redshifts.z_edges)

    @cached_property
    def log_covariances(self) -> FloatArray:
        """The covariance of the logarithm of density, of shape (fields, shells, shells)."""
        return np.log1p(self.fields.covariances(self.sample.redshifts.z_edges[-1]))

    def mean_response(self, index: int) -> "Response":
        """Return the response of one bin's mean redshift."""
        return Response(self, index, sparse.csr_array(self.sample.redshifts.moment(1)[:, None]))

    def mean_responses(self) -> list["Response"]:
        """Return that of every bin's. Each comes to hold as much memory as the sample."""
        return list(map(self.mean_response, range(self.n_bins)))


@dataclass(frozen=True, eq=False)
class Response:
    """The response of one bin's mean of `features`, which has a row for each deep galaxy."""

    bins: FixedBins
    index: int
    features: sparse.csr_array

    @property
    def sample(self) -> CalibrationSample:
        """The deep galaxies and their injections."""
        return self.bins.sample

    @property
    def share(self) -> FloatArray:
        """Each redshift's share of its own cell."""
        return self.bins.sharing.share[:, self.index]

    @property
    def wide_weight_per_galaxy(self) -> FloatArray:
        """The wide weight that each galaxy's injections carry."""
        return self.bins.sharing.wide_weight_per_galaxy[:, self.index]

    @property
    def weight(self) -> FloatArray:
        """Each galaxy's weight in the estimate."""
        return self.bins.weight[:, self.index]

    @cached_property
    def concentration(self) -> FloatArray:
        """For each deep cell, one over the effective number of its redshifts."""
        return self.sample.members @ self.share**2

    @cached_property
    def own_means(self) -> FloatArray:
        """Each deep cell's mean of the features, from its own redshifts."""
        return (self.sample.members @ scale_rows(self.share, self.features)).toarray()

    @cached_property
    def cell_means(self) -> FloatArray:
        """The same as the estimate takes it, with what the cell borrows from others."""
        return self.bins.sharing.neighbours[self.index] @ self.own_means

    @property
    def _right(self) -> FloatArray:
        return np.vstack([np.eye(self.features.shape[1]), self.own_means, self.cell_means])

    @property
    def outcome(self) -> Factored:
        """What a unit more of each galaxy's injections would add, before wide cells rescale."""
        pull, in_cell = ratio(self.weight, self.wide_weight_per_galaxy), self.sample.in_cell
        left = [scale_rows(pull, self.features), scale_rows(-pull, in_cell), in_cell]
        return Factored(sparse.hstack(left, format="csr"), self._right)

    @cached_property
    def wide_means(self) -> FloatArray:
        """Each wide cell's mean `outcome`."""
        return self.outcome.summed(self.sample.wide_shares.T)

    @cached_property
    def influence(self) -> Factored:
        """Each galaxy's influence."""
        in_cell, shares = self.sample.in_cell, self.sample.wide_shares
        routes = shares @ sparse.diags_array(self.bins.sharing.wide_weight[:, self.index])
        left = [
            scale_rows(self.weight, self.features),
            scale_rows(-self.weight, in_cell),
            scale_rows(self.wide_weight_per_galaxy, in_cell),
            -routes,
        ]
        right = np.vstack([self._right, self.wide_means])
        # Each galaxy is compared with means that it is part of, which hides some of its scatter.
        leverage = ratio(routes.multiply(shares).sum(axis=1), self.wide_weight_per_galaxy)
        inflation = 1 / np.sqrt(1 - np.minimum(leverage, MAX_LEVERAGE))
        return Factored(sparse.hstack(left, format="csr"), right).scaled(inflation)

    @cached_property
    def residual(self) -> tuple[Factored, FloatArray]:
        """Each redshift less its cell's mean, and that residual's variance over the cell's own.

        A redshift that is alone in its cell is compared with the nearest cells instead.
        """
        sample, concentration = self.sample, self.concentration
        alone = concentration > ALONE
        centres = neighbour_average(sample.deep_positions, concentration > 0, 1.0 * alone)
        shown = np.where(alone, 1 + centres.power(2) @ concentration, 1 - concentration)
        own_cell = scale_rows(-1.0 * sample.redshifts.known, sample.in_cell)
        left = sparse.hstack([self.features, own_cell], format="csr")
        right = np.vstack([np.eye(self.features.shape[1]), centres @ self.own_means])
        return Factored(left, right), shown[sample.deep_cell]

    @property
    def hidden_scatter(self) -> Factored:
        """Rows for the shot noise that cells with few redshifts do not show in their influence."""
        excess = np.maximum(
            self.sample.members @ (self.weight**2 - self.wide_weight_per_galaxy**2), 0
        )
        missing = (self.concentration * excess)[self.sample.deep_cell]
        residual, shown = self.residual
        return residual.scaled(np.sqrt(self.share * missing / shown))

    @property
    def shell_deviation(self) -> FloatArray:
        """For each galaxy with a redshift, the scatter of its shell's density, up to 1."""
        variance = np.diagonal(self.bins.log_covariances, axis1=1, axis2=2)
        by_field = self.bins.shells @ variance.T
        return np.sqrt(by_field[np.arange(len(by_field)), self.bins.fields.index].clip(max=1))

    def within_cells(self, cell_weight: FloatArray) -> FloatArray:
        """Return how the cells' means, so weighted, respond to each shell of their own field."""
        residual, shown = self.residual
        factor = self.share * cell_weight[self.sample.deep_cell] / np.minimum(shown, 1)
        return residual.summed(scale_rows(factor, self.bins.shells).T)

    @cached_property
    def shell_response(self) -> FloatArray:
        """The response to each shell's overdensity, of shape (fields, shells, features)."""
        sample, fields = self.sample, self.bins.fields
        own_shells = sample.members @ scale_rows(self.share, self.bins.shells)
        cell_shells = self.bins.sharing.neighbours[self.index] @ own_shells
        responses = []
        for field in range(len(fields.area_deg2)):
            inside = fields.index == field
            known = scale_rows(1.0 * (inside & sample.has_redshift), self.bins.shells).T
            unknown = scale_rows(1.0 * (inside & ~sample.has_redshift), sample.in_cell).T
            # As in `hidden_scatter`, a cell's own redshifts show only part of its response.
            excess = sample.members @ (inside * (self.weight - self.wide_weight_per_galaxy))
            responses.append(
                self.influence.summed(known)
                + cell_shells.T @ self.influence.summed(unknown)
                + self.within_cells(self.concentration * excess)
            )
        return np.array(responses)


def fix_bins(
    pairs: Sequence[CalibratedPair], area_deg2: ArrayLike, galaxy_bias: float = GALAXY_BIAS
) -> list[FixedBins]:
    """Hold the bins of calibrated pairs fixed, ready to be perturbed.

    Parameters
    ----------
    pairs
        One for the source bins, or one for each lens bin.
    area_deg2
        Shape (fields,), or one number: each deep field's area in square degrees. It is infinite
        for galaxies drawn from the whole sky.
    galaxy_bias
        The galaxies' linear bias, for sample variance.

    Returns
    -------
    list of FixedBins
        One for each pair.
    """
    areas = np.atleast_1d(np.asarray(area_deg2, dtype=np.float64))
    n_fields = 1 + max(int(pair.deep.field.max()) for pair in pairs)
    if areas.ndim != 1 or len(areas) < n_fields or not np.all(areas > 0):
        raise InputError(f"give a positive area for each of {n_fields} fields", key="area_deg2")
    rows = reduce(np.union1d, (pair.deep.row for pair in pairs))
    return [
        FixedBins(
            pair.sample,
            weight_by_bin(pair.wide.weight, pair.calibration.cell_bin, pair.nz.n_bins),
            pair.calibration.cell_bin,
            pair.estimator,
            Fields(pair.deep.field, areas, galaxy_bias),
            np.searchsorted(rows, pair.deep.row),
        )
        for pair in pairs
    ]


def shot_noise(responses: Sequence[Response]) -> FloatArray:
    """Return the covariance from the finite numbers of deep galaxies and injections.

    Like every covariance here, it runs over the responses, then their features.
    """
    seen = _joint_gram(responses, [response.influence for response in responses])
    return seen + _joint_gram(responses, [response.hidden_scatter for response in responses])


def sample_variance(responses: Sequence[Response]) -> FloatArray:
    """Return the covariance from large-scale structure in the deep fields."""
    covariances = responses[0].bins.log_covariances
    if not covariances.any():
        return np.zeros((sum(response.features.shape[1] for response in responses),) * 2)
    joint = np.concatenate([response.shell_response for response in responses], axis=2)
    # The responses are measured with shot noise, which their squares would count again.
    noise = _joint_gram(responses, [r.influence.scaled(r.shell_deviation) for r in responses])
    return np.concatenate(joint).T @ np.concatenate(covariances @ joint) - noise


def _joint_gram(responses: Sequence[Response], rows: Sequence[Factored]) -> FloatArray:
    if all(response.bins is responses[0].bins for response in responses):
        return gram(rows)
    size = 1 + max(int(response.bins.galaxies.max()) for response in responses)
    return gram([own.merged(r.bins.galaxies, size) for r, own in zip(responses, rows, strict=True)])
