"""How the estimate responds to each deep galaxy, and the covariances that follow from that.

A galaxy's influence is the derivative of the estimate with respect to the logarithm of its weight.
It acts on its cell's p(z), if it has a redshift, and on the transfer function. Shot noise moves
each galaxy's weight independently, and sample variance moves a whole shell of a field together.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import CalibrationSample, Estimator
from phenoz.calibration.estimator import Sharing, share_out
from phenoz.calibration.neighbours import nearest_others
from phenoz.calibration.sample import ratio
from phenoz.uncertainty.sample_variance import Fields, in_shells

#: A cell whose redshifts' shares have a larger sum of squares shows no scatter of its own.
ALONE = 0.8
MAX_LEVERAGE = 0.5


@dataclass(frozen=True, eq=False)
class Factored:
    """A row for each galaxy and a column for each feature, held as sparse times small."""

    left: sparse.csr_array
    right: FloatArray

    def scaled(self, factor: FloatArray) -> "Factored":
        """Multiply each galaxy's row."""
        return Factored(sparse.csr_array(sparse.diags_array(factor) @ self.left), self.right)

    def summed(self, groups: sparse.sparray) -> FloatArray:
        """Return the sums over galaxies that `groups`, of shape (groups, galaxies), gives."""
        return (groups @ self.left) @ self.right

    def dense(self) -> FloatArray:
        """Return the matrix itself."""
        return self.left @ self.right


def gram(parts: list[Factored]) -> FloatArray:
    """Return the sum over galaxies of the outer products of their rows, joined over `parts`."""
    blocks: dict[tuple[int, int], FloatArray] = {}
    for row, first in enumerate(parts):
        transposed = sparse.csr_array(first.left.T)
        for column, second in enumerate(parts[: row + 1]):
            blocks[row, column] = first.right.T @ second.summed(transposed)
            blocks[column, row] = blocks[row, column].T
    return np.block([[blocks[i, j] for j in range(len(parts))] for i in range(len(parts))])


@dataclass(frozen=True, eq=False)
class BinResponse:
    """The response of one bin's mean of `features`, which has a row for each deep galaxy."""

    sample: CalibrationSample
    sharing: Sharing
    index: int
    features: sparse.csr_array

    @cached_property
    def share(self) -> FloatArray:
        """Each redshift's share of its own cell."""
        return self.sharing.share[:, self.index]

    @cached_property
    def carried(self) -> FloatArray:
        """The wide weight that each galaxy's injections carry."""
        return self.sharing.carried[:, self.index]

    @cached_property
    def weight(self) -> FloatArray:
        """Each galaxy's weight in the estimate."""
        return self.share * self.sharing.cell_weight[self.sample.deep_cell, self.index]

    @cached_property
    def concentration(self) -> FloatArray:
        """For each deep cell, one over the effective number of its redshifts."""
        return self.sample.members @ self.share**2

    def cell_means(self, values: sparse.csr_array) -> FloatArray:
        """Return the mean of `values` that the estimate gives each deep cell."""
        own = self.sample.members @ sparse.diags_array(self.share) @ values
        return (self.sharing.stand_ins @ own).toarray()

    @cached_property
    def influence(self) -> Factored:
        """Each galaxy's influence."""
        sample, carried, weight = self.sample, self.carried, self.weight
        in_cell, cell_means = sample.members.T, self.cell_means(self.features)
        of_wide_cell = sample.links @ sparse.diags_array(ratio(np.ones(1), sample.injected_weight))
        # A galaxy's injections bring their wide cells its cell's mean, and its own pull on that.
        pull = ratio(weight, carried)
        wide_means = (of_wide_cell.T @ (sparse.diags_array(pull) @ self.features)).toarray()
        wide_means += (of_wide_cell.T @ (sparse.diags_array(1 - pull) @ in_cell)) @ cell_means
        routes = of_wide_cell @ sparse.diags_array(self.sharing.wide_weight[:, self.index])
        left = [
            sparse.diags_array(weight) @ self.features,
            sparse.diags_array(carried - weight) @ in_cell,
            -routes,
        ]
        right = np.vstack([np.eye(self.features.shape[1]), cell_means, wide_means])
        # Each galaxy is compared with means that it is part of, which hides some of its scatter.
        leverage = ratio(routes.multiply(of_wide_cell).sum(axis=1), carried)
        inflation = 1 / np.sqrt(1 - np.minimum(leverage, MAX_LEVERAGE))
        return Factored(sparse.hstack(left, format="csr"), right).scaled(inflation)

    @cached_property
    def residual(self) -> tuple[Factored, FloatArray]:
        """Each redshift less its cell's mean, and that residual's variance over the cell's own.

        A redshift that is alone in its cell is compared with the nearest cells instead.
        """
        sample, concentration = self.sample, self.concentration
        others = nearest_others(sample.deep_positions, concentration > 0)
        cell_means, alone = self.cell_means(self.features), concentration > ALONE
        centre = np.where(
            alone[:, None] & (others.sum(axis=1) > 0)[:, None], others @ cell_means, cell_means
        )
        shown = np.where(alone, 1 + others.power(2) @ concentration, 1 - concentration)
        left = sparse.hstack([self.features, -sample.members.T], format="csr")
        right = np.vstack([np.eye(self.features.shape[1]), centre])
        return Factored(left, right), shown[sample.deep_cell]

    @cached_property
    def hidden_scatter(self) -> Factored:
        """Rows for the shot noise that cells with few redshifts do not show in their influence."""
        members, concentration = self.sample.members, self.concentration
        missing = concentration * np.maximum(members @ (self.weight**2 - self.carried**2), 0)
        residual, shown = self.residual
        return residual.scaled(np.sqrt(self.share * missing[self.sample.deep_cell] / shown))

    def shell_response(self, fields: Fields) -> FloatArray:
        """Return the response to each shell's overdensity, of shape (fields, shells, features)."""
        sample, cell = self.sample, self.sample.deep_cell
        shells = sample.redshifts.mass @ in_shells(sample.redshifts.z_edges)
        cell_shells = self.cell_means(shells)
        residual, shown = self.residual
        responses = []
        for field in range(len(fields.area_deg2)):
            inside = fields.index == field
            known = shells.T @ sparse.diags_array(1.0 * (inside & sample.has_redshift))
            unknown = sample.members @ sparse.diags_array(1.0 * (inside & ~sample.has_redshift))
            # As in `hidden_scatter`, a cell's own redshifts show only part of its response.
            missing = self.concentration * (
                sample.members @ (inside * (self.weight - self.carried))
            )
            restored = shells.T @ sparse.diags_array(
                self.share * missing[cell] / np.minimum(shown, 1)
            )
            responses.append(
                self.influence.summed(known)
                + cell_shells.T @ self.influence.summed(unknown)
                + residual.summed(restored)
            )
        return np.array(responses)


@dataclass(frozen=True, eq=False)
class Response:
    """The response of every bin of one pair of maps. Covariances run over bins, then features."""

    bins: list[BinResponse]

    @classmethod
    def of(
        cls,
        sample: CalibrationSample,
        bin_weight: FloatArray,
        cell_bin: IntArray,
        estimator: Estimator,
        features: sparse.csr_array,
    ) -> "Response":
        """Take the response at the estimate for fixed bins, as `galaxy_weights` makes it."""
        sharing = share_out(sample, ratio(bin_weight, bin_weight.sum(axis=0)), cell_bin, estimator)
        return cls([BinResponse(sample, sharing, n, features) for n in range(bin_weight.shape[1])])

    def estimate(self) -> FloatArray:
        """Return the mean of the features, of shape (bins, features), NaN for an empty bin."""
        with np.errstate(invalid="ignore"):
            return np.array([part.weight @ part.features / part.weight.sum() for part in self.bins])

    def shot_noise(self) -> FloatArray:
        """Return the covariance from the finite number of deep galaxies and their injections."""
        seen, hidden = zip(*((b.influence, b.hidden_scatter) for b in self.bins), strict=True)
        return gram(list(seen)) + gram(list(hidden))

    def sample_variance(self, fields: Fields) -> FloatArray:
        """Return the covariance from large-scale structure in the deep fields."""
        covariances = fields.covariances(self.bins[0].sample.redshifts.z_edges[-1])
        if not covariances.any():
            return np.zeros((len(self.bins) * self.bins[0].features.shape[1],) * 2)
        response = np.concatenate([part.shell_response(fields) for part in self.bins], axis=2)
        return np.concatenate(response).T @ np.concatenate(covariances @ response)
