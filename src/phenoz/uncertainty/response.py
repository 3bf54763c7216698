"""How the estimate responds to each deep galaxy, and the covariances that follow from that.

Take one tomographic bin, whose wide weight sums to one. Each wide cell shares its weight among its
injections, so deep galaxy g receives K_gw from wide cell w, and v_g = sum_w K_gw in all. A deep
cell then hands the v of all its galaxies to those that have redshifts, which leaves galaxy g with
the weight u_g. If q_g is its redshift, or any feature of it such as a histogram, the estimate is
sum_g u_g q_g.

A galaxy's *influence* is the derivative of that estimate with respect to the logarithm of the
galaxy's weight. Let p_c be the mean of q over the redshifts in its deep cell, and P_c that mean
once the cell has borrowed from its neighbours. Then::

    I_g = u_g (q_g - p_c) + v_g P_c - sum_w K_gw Y_w

The first term says that a heavier galaxy pulls its cell's mean towards its own redshift. The second
says that it brings more wide weight to its deep cell. The third takes that weight from the other
injections in the same wide cells, because the wide sample fixes each wide cell's total. There Y_w
is the mean, over the injections in w, of what a unit of wide weight yields::

    y_g = P_c + (u_g / v_g) (q_g - p_c)

A bin that is balanced on features x (`balance`) is, to first order, the same estimate of q - B x,
plus the mean of B x over all its galaxies, where B is the regression of q on x. So y_g gains
B [x_g - X_c - (u_g / v_g) (x_g - x_c)], where x_c and X_c are to x as p_c and P_c are to q.

*Shot noise* changes each galaxy's weight independently, with a relative variance of one, so its
covariance is the sum of I_g I_g^T. Two corrections allow for means that were measured from the same
galaxies. Each term is divided by 1 - h_g, where the leverage h_g is the galaxy's share of its wide
cells. And a deep cell whose redshifts' shares have squares that sum to H shows only 1 - H of its
scatter, so H (sum u^2 - sum v^2) times its covariance of q is added.

*Sample variance* changes the weights of all the galaxies in one redshift shell of one field
together. The response R_s to shell s is thus the sum of I_g over the shell. If C_st is the
covariance of the shells' overdensities, each field adds the sum of R_s ln(1 + C_st) R_t^T. The shot
noise in the measured R_s is subtracted, or it would count twice. The response to a shell leaves the
balancing out, since a galaxy without a redshift is in no known shell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration import CalibratedPair, CalibrationSample, Estimator
from phenoz.calibration.estimator import Sharing, weight_by_bin
from phenoz.calibration.sample import neighbour_average
from phenoz.errors import InputError
from phenoz.uncertainty.factored import Factored, gram, one_hot, scale_rows
from phenoz.uncertainty.sample_variance import Fields, in_shells

#: A cell whose redshifts' shares have a larger sum of squares shows no scatter of its own.
ALONE = 0.8
#: The cap on h_g, which keeps 1 / (1 - h_g) finite for a galaxy that is alone in its wide cells.
MAX_LEVERAGE = 0.5
#: The default linear bias of the deep galaxies.
GALAXY_BIAS = 1.5


@dataclass(frozen=True, eq=False)
class FixedBins:
    """The estimate of one pair of maps, with its wide map and bins held fixed.

    It is not cross-fitted, since its bins are not chosen again, and so differs a little from the
    estimate itself. The errors take only ratios and derivatives from it.

    Attributes
    ----------
    sample
        The deep galaxies on their maps.
    bin_weight
        Shape (wide cells, bins), from `weight_by_bin`, in any unit.
    cell_bin
        Shape (wide cells,): each cell's bin from 0, or `NO_BIN`.
    estimator
        What shares the wide weight among the deep galaxies.
    fields
        The deep fields, for sample variance.
    galaxies
        Shape (galaxies,): the sample's indices among all the deep galaxies, which lens bins share.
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
        """Each galaxy's probability in each redshift shell, of shape (galaxies, shells)."""
        return self.sample.redshifts.mass @ in_shells(self.sample.redshifts.z_edges)

    @cached_property
    def log_covariances(self) -> FloatArray:
        """The covariance of the logarithm of density, of shape (fields, shells, shells)."""
        return np.log1p(self.fields.covariances(self.sample.redshifts.z_edges[-1]))

    def unweighted(self) -> Self:
        """Return the estimate in which the redshifts of a cell count alike: no weights on them."""
        return replace(self, sample=replace(self.sample, reweighting=None, proxies=None))

    def mean_response(self, index: int) -> "Response":
        """Return the response of the mean redshift of bin `index`, counted from 0."""
        return Response(self, index, sparse.csr_array(self.sample.redshifts.moment(1)[:, None]))

    def mean_responses(self) -> list["Response"]:
        """Return each bin's `mean_response`. Once used, each takes as much memory as the sample."""
        return list(map(self.mean_response, range(self.n_bins)))


@dataclass(frozen=True, eq=False)
class Response:
    """How one bin's mean of some features responds to each deep galaxy.

    The symbols are those of the module's docstring.

    Attributes
    ----------
    bins
        The estimate, with its bins held fixed.
    index
        The bin, from 0.
    features
        q, of shape (galaxies, features), with an empty row where there is no redshift.
    """

    bins: FixedBins
    index: int
    features: sparse.csr_array

    @property
    def sample(self) -> CalibrationSample:
        """The deep galaxies and their injections."""
        return self.bins.sample

    @property
    def share(self) -> FloatArray:
        """Each galaxy's share of its deep cell's weight, of shape (galaxies,)."""
        return self.bins.sharing.share[:, self.index]

    @property
    def wide_weight_per_galaxy(self) -> FloatArray:
        """v, the wide weight that each galaxy receives, of shape (galaxies,)."""
        return self.bins.sharing.wide_weight_per_galaxy[:, self.index]

    @property
    def weight(self) -> FloatArray:
        """u, each galaxy's weight in the estimate, of shape (galaxies,)."""
        return self.bins.weight[:, self.index]

    @cached_property
    def concentration(self) -> FloatArray:
        """H, of shape (deep cells,): one over the effective number of redshifts, or 0 if none."""
        return self.sample.members @ self.share**2

    @cached_property
    def unborrowed_means(self) -> FloatArray:
        """p, the mean over each cell's redshifts, of shape (deep cells, features)."""
        return (self.sample.members @ scale_rows(self.share, self.features)).toarray()

    @cached_property
    def cell_means(self) -> FloatArray:
        """P, the same with what each cell borrows, of shape (deep cells, features)."""
        return self.bins.sharing.neighbours[self.index] @ self.unborrowed_means

    @cached_property
    def _rows(self) -> IntArray:
        """The galaxies that have any part in the bin, which are often a third of them."""
        return np.flatnonzero(self.wide_weight_per_galaxy + self.share)

    @cached_property
    def _balanced_on(self) -> FloatArray:
        """x, of shape (those rows, 5), or with no columns if the bin is not balanced."""
        balances, proxies = self.bins.sharing.balances, self.sample.proxies
        if not balances or proxies is None:
            return np.zeros((len(self._rows), 0))
        return balances[self.index].features(proxies[self._rows]).astype(np.float32, order="C")

    def _on_rows(self, values: FloatArray) -> sparse.csr_array:
        """Return `values`, of shape (`_rows`, columns), with an empty row for other galaxies."""
        counts = np.zeros(len(self.weight) + 1, dtype=np.int32)
        counts[self._rows + 1] = size = values.shape[1]
        columns = np.tile(np.arange(size, dtype=np.int32), len(values))
        starts, shape = np.cumsum(counts, dtype=np.int32), (len(self.weight), size)
        return sparse.csr_array((values.ravel(), columns, starts), shape=shape)

    @cached_property
    def _slopes(self) -> FloatArray:
        """B, of shape (columns of x, features)."""
        x, share = self._balanced_on, ratio(self.weight[self._rows], self.weight.sum())
        if not x.shape[1]:
            return np.zeros((0, self.features.shape[1]))
        weighted = share[:, None] * (x - share @ x)
        ridge = self.bins.sharing.balances[self.index].ridge * np.eye(x.shape[1])
        return np.linalg.solve(weighted.T @ x + ridge, weighted.T @ self.features[self._rows])

    @cached_property
    def _cell_x(self) -> FloatArray:
        """x_c, of shape (deep cells, columns of x)."""
        in_cell = one_hot(self.sample.deep_cell[self._rows], self.sample.n_deep)
        return in_cell.T @ (self.share[self._rows, None] * self._balanced_on)

    def _imbalance(self, received: FloatArray, weight: FloatArray) -> sparse.csr_array:
        """Return `received` (x - X) less `weight` (x - x_c), of shape (galaxies, columns of x)."""
        x, rows = self._balanced_on, self._rows
        borrowed = self.bins.sharing.neighbours[self.index] @ self._cell_x
        cell = self.sample.deep_cell[rows]
        from_own, from_borrowed = (
            x - means.take(cell, axis=0) for means in (self._cell_x, borrowed)
        )
        return self._on_rows(received[rows, None] * from_borrowed - weight[rows, None] * from_own)

    def _right(self, *, balanced: bool = True) -> FloatArray:
        """Return the rows that `outcome` and `influence` combine: the identity, p, P and B."""
        identity = np.eye(self.features.shape[1])
        return np.vstack(
            [identity, self.unborrowed_means, self.cell_means, self._slopes * balanced]
        )

    @property
    def outcome(self) -> Factored:
        """y, what a unit of wide weight yields in each galaxy, of shape (galaxies, features)."""
        pull, in_cell = ratio(self.weight, self.wide_weight_per_galaxy), self.sample.in_cell
        left = [scale_rows(pull, self.features), scale_rows(-pull, in_cell), in_cell]
        left.append(self._imbalance(1.0 * (self.wide_weight_per_galaxy > 0), pull))
        return Factored(sparse.hstack(left, format="csr"), self._right())

    @cached_property
    def _by_wide_cell(self) -> sparse.csr_array:
        return self.sample.wide_shares.T @ self.outcome.left

    @cached_property
    def wide_means(self) -> FloatArray:
        """Y, the mean `outcome` in each wide cell, of shape (wide cells, features)."""
        return self._by_wide_cell @ self._right()

    @cached_property
    def influence(self) -> Factored:
        """I / sqrt(1 - h), of shape (galaxies, features)."""
        in_cell, shares = self.sample.in_cell, self.sample.wide_shares
        received = shares @ sparse.diags_array(self.bins.sharing.wide_weight[:, self.index])
        left = [
            scale_rows(self.weight, self.features),
            scale_rows(-self.weight, in_cell),
            scale_rows(self.wide_weight_per_galaxy, in_cell),
            self._imbalance(self.wide_weight_per_galaxy, self.weight),
            -received,
        ]
        right = np.vstack([self._right(), self.wide_means])
        # Each galaxy is compared with means that it is part of, which hides some of its scatter.
        leverage = ratio(received.multiply(shares).sum(axis=1), self.wide_weight_per_galaxy)
        inflation = 1 / np.sqrt(1 - np.minimum(leverage, MAX_LEVERAGE))
        return Factored(sparse.hstack(left, format="csr"), right).scaled(inflation)

    @cached_property
    def unbalanced_influence(self) -> Factored:
        """The `influence` with B = 0, of shape (galaxies, features)."""
        right = self._right(balanced=False)
        return Factored(self.influence.left, np.vstack([right, self._by_wide_cell @ right]))

    def residual(self, *, balanced: bool = True) -> tuple[Factored, FloatArray]:
        """Return each galaxy's q - p, and the share of its cell's variance that this shows.

        A redshift that is alone in its cell is compared with the nearest cells instead, and its
        residual then shows more than all of the variance.

        Parameters
        ----------
        balanced
            Whether to take out B (x - x_c), the part that balancing removes.

        Returns
        -------
        residual : Factored
            Shape (galaxies, features).
        visible_share : FloatArray
            Shape (galaxies,).
        """
        sample, concentration = self.sample, self.concentration
        alone = concentration > ALONE
        centres = neighbour_average(sample.deep_positions, concentration > 0, 1.0 * alone)
        visible_share = np.where(alone, 1 + centres.power(2) @ concentration, 1 - concentration)
        minus_cell = scale_rows(-1.0 * sample.redshifts.known, sample.in_cell)
        minus_x = scale_rows(-1.0 * (self.share > 0), self._on_rows(self._balanced_on))
        left = sparse.hstack([self.features, minus_cell, minus_x], format="csr")
        slopes = self._slopes * balanced
        means = centres @ (self.unborrowed_means - self._cell_x @ slopes)
        right = np.vstack([np.eye(self.features.shape[1]), means, slopes])
        return Factored(left, right), visible_share[sample.deep_cell]

    @property
    def hidden_scatter(self) -> Factored:
        """The shot noise that cells with few redshifts do not show in their `influence`.

        The shape is (galaxies, features), and the covariance is the sum of the rows' outer
        products.
        """
        excess = np.maximum(
            self.sample.members @ (self.weight**2 - self.wide_weight_per_galaxy**2), 0
        )
        missing = (self.concentration * excess)[self.sample.deep_cell]
        residual, visible_share = self.residual()
        return residual.scaled(np.sqrt(self.share * missing / visible_share))

    @property
    def shell_deviation(self) -> FloatArray:
        """The scatter of the density in each galaxy's shell, up to 1, of shape (galaxies,)."""
        variance = np.diagonal(self.bins.log_covariances, axis1=1, axis2=2)
        by_field = self.bins.shells @ variance.T
        return np.sqrt(by_field[np.arange(len(by_field)), self.bins.fields.index].clip(max=1))

    def within_cells(self, cell_weight: FloatArray) -> FloatArray:
        """Return how a weighted sum of the deep cells' means responds to each shell.

        Parameters
        ----------
        cell_weight
            Shape (deep cells,): the weight of each mean in the sum.

        Returns
        -------
        FloatArray
            Shape (shells, features), per unit of overdensity.
        """
        residual, visible_share = self.residual(balanced=False)
        factor = self.share * cell_weight[self.sample.deep_cell] / np.minimum(visible_share, 1)
        return residual.summed(scale_rows(factor, self.bins.shells).T)

    @cached_property
    def shell_response(self) -> FloatArray:
        """R, the response to each shell's overdensity, of shape (fields, shells, features)."""
        sample, fields = self.sample, self.bins.fields
        unborrowed = sample.members @ scale_rows(self.share, self.bins.shells)
        cell_shells = self.bins.sharing.neighbours[self.index] @ unborrowed
        responses = []
        for field in range(len(fields.area_deg2)):
            inside = fields.index == field
            known = scale_rows(1.0 * (inside & sample.has_redshift), self.bins.shells).T
            unknown = scale_rows(1.0 * (inside & ~sample.has_redshift), sample.in_cell).T
            # As in `hidden_scatter`, a cell's own redshifts show only part of its response.
            excess = sample.members @ (inside * (self.weight - self.wide_weight_per_galaxy))
            responses.append(
                self.unbalanced_influence.summed(known)
                + cell_shells.T @ self.unbalanced_influence.summed(unknown)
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
        Shape (fields,), or a number for one field: the area in square degrees. It is infinite
        for galaxies drawn from the whole sky.
    galaxy_bias
        The galaxies' linear bias, for sample variance.

    Returns
    -------
    list of FixedBins
        One for each pair.

    Raises
    ------
    InputError
        If a field has no positive area.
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

    Parameters
    ----------
    responses
        One for each bin.

    Returns
    -------
    FloatArray
        Square, over the first response's features, then the second's, and so on.
    """
    visible = _joint_gram(responses, [response.influence for response in responses])
    return visible + _joint_gram(responses, [response.hidden_scatter for response in responses])


def sample_variance(responses: Sequence[Response]) -> FloatArray:
    """Return the covariance from large-scale structure in the deep fields.

    Parameters
    ----------
    responses
        One for each bin.

    Returns
    -------
    FloatArray
        Square, over the first response's features, then the second's, and so on.
    """
    covariances = responses[0].bins.log_covariances
    if not covariances.any():
        return np.zeros((sum(response.features.shape[1] for response in responses),) * 2)
    joint = np.concatenate([response.shell_response for response in responses], axis=2)
    # The responses are measured with shot noise, which their squares would count again.
    noise = _joint_gram(
        responses, [r.unbalanced_influence.scaled(r.shell_deviation) for r in responses]
    )
    return np.concatenate(joint).T @ np.concatenate(covariances @ joint) - noise


def _joint_gram(responses: Sequence[Response], rows: Sequence[Factored]) -> FloatArray:
    if all(response.bins is responses[0].bins for response in responses):
        return gram(rows)
    size = 1 + max(int(response.bins.galaxies.max()) for response in responses)
    return gram(
        [part.merged(r.bins.galaxies, size) for r, part in zip(responses, rows, strict=True)]
    )
