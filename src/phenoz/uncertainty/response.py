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
balancing out, since a galaxy without a redshift is in no known shell. That overstates the error.

The zero points leave the balancing out too, since the learnt p(z) cannot follow such a galaxy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration import CalibratedPair, CalibrationSample, Estimator
from phenoz.calibration.estimator import Sharing, weight_by_bin
from phenoz.calibration.sample import neighbour_average
from phenoz.errors import InputError
from phenoz.parallel import cached_property
from phenoz.uncertainty.factored import Factored, gram, scale_rows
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
        mass = (self.sample.redshifts.mass.T @ self.weight).T
        return ratio(mass, mass.sum(axis=1, keepdims=True))

    @cached_property
    def shells(self) -> sparse.csr_array:
        """Each galaxy's probability in each redshift shell, of shape (galaxies, shells)."""
        return self.sample.redshifts.mass @ in_shells(self.sample.redshifts.z_edges)

    @cached_property
    def log_covariances(self) -> FloatArray:
        """The covariance of the logarithm of density, of shape (fields, shells, shells)."""
        return np.log1p(self.fields.covariances(self.sample.redshifts.z_edges[-1]))

    @cached_property
    def shell_deviation(self) -> FloatArray:
        """The scatter of the density in each galaxy's shell, up to 1, of shape (galaxies,)."""
        variance = np.diagonal(self.log_covariances, axis1=1, axis2=2)
        by_field = self.shells @ variance.T
        return np.sqrt(by_field[np.arange(len(by_field)), self.fields.index].clip(max=1))

    @cached_property
    def places(self) -> sparse.csr_array:
        """Where each galaxy is known to be: in its shell or, without a redshift, its deep cell.

        The shape is (fields × (shells + deep cells), galaxies).
        """
        sample = self.sample
        unknown = scale_rows(1.0 * ~sample.has_redshift, sample.in_cell)
        known = scale_rows(1.0 * sample.has_redshift, self.shells)
        each = sparse.hstack([known, unknown], format="csr")
        field = np.repeat(self.fields.index.astype(np.int32), np.diff(each.indptr))
        column = each.indices + each.shape[1] * field
        shape = len(self.galaxies), each.shape[1] * len(self.fields.area_deg2)
        return sparse.csr_array((each.data, column, each.indptr), shape=shape).T.tocsr()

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
    def _rows(self) -> IntArray:
        """The galaxies that have any part in the bin, which are often a third of them."""
        return np.flatnonzero((self.wide_weight_per_galaxy != 0) | (self.share != 0))

    @cached_property
    def _known(self) -> IntArray:
        """Those of them whose redshifts count."""
        return self._rows[self.share[self._rows] != 0]

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        """The matrix that averages each cell's redshifts, of shape (deep cells, `_known`)."""
        return scale_rows(self.share[self._known], self.sample.in_cell_of(self._known)).T.tocsr()

    @cached_property
    def concentration(self) -> FloatArray:
        """H, of shape (deep cells,): one over the effective number of redshifts, or 0 if none."""
        return self._averaging @ self.share[self._known]

    @cached_property
    def unborrowed_means(self) -> FloatArray:
        """p, the mean over each cell's redshifts, of shape (deep cells, features)."""
        return (self._averaging @ self.features[self._known]).toarray()

    @cached_property
    def cell_means(self) -> FloatArray:
        """P, the same with what each cell borrows, of shape (deep cells, features)."""
        return self.bins.sharing.neighbours[self.index] @ self.unborrowed_means

    def _balanced_on(self, rows: IntArray) -> FloatArray:
        """Return x, of shape (`rows`, 5), or with no columns if the bin is not balanced."""
        balances, proxies = self.bins.sharing.balances, self.sample.proxies
        if not balances or proxies is None:
            return np.zeros((len(rows), 0))
        return balances[self.index].features(proxies.take(rows, axis=0))

    @cached_property
    def _regression(self) -> tuple[FloatArray, FloatArray]:
        """B, of shape (columns of x, features), and p - B x_c, of shape (deep cells, features)."""
        x, weight = self._balanced_on(self._known), self.weight[self._known]
        slopes = np.zeros((0, self.features.shape[1]))
        if x.shape[1]:
            share = ratio(weight, weight.sum())
            weighted = share[:, None] * (x - share @ x)
            ridge = self.bins.sharing.balances[self.index].ridge * np.eye(x.shape[1])
            slopes = np.linalg.solve(
                weighted.T @ x + ridge, weighted.T @ self.features[self._known]
            )
        return slopes, self.unborrowed_means - (self._averaging @ x) @ slopes

    def _slopes_and_means(self, balanced: bool) -> tuple[FloatArray, FloatArray]:
        slopes, means = self._regression
        return (slopes, means) if balanced else (0 * slopes, self.unborrowed_means)

    def _right(self, *, balanced: bool = True) -> FloatArray:
        """Return the rows that `outcome` combines: the identity, p - B x_c, P - B X_c and B."""
        slopes, means = self._slopes_and_means(balanced)
        borrowed = self.bins.sharing.neighbours[self.index] @ means
        return np.vstack([np.eye(self.features.shape[1]), means, borrowed, slopes])

    def _left(self, received: FloatArray, weight: FloatArray) -> list[sparse.csr_array]:
        """Return the factors on `_right` that give v y, for this v and u of the `_rows`."""
        in_cell = self.sample.in_cell_of(self._rows)
        return [
            scale_rows(weight, self.features[self._rows]),
            scale_rows(-weight, in_cell),
            scale_rows(received, in_cell),
            _as_sparse((received - weight)[:, None] * self._balanced_on(self._rows)),
        ]

    @property
    def outcome(self) -> Factored:
        """y, what a unit of wide weight yields in each galaxy, of shape (galaxies, features).

        It is zero for a galaxy that receives none.
        """
        received, weight = self.wide_weight_per_galaxy[self._rows], self.weight[self._rows]
        left = sparse.hstack(self._left(1.0 * (received != 0), ratio(weight, received)), "csr")
        return Factored(left, self._right()).placed(self._rows, len(self.share))

    @cached_property
    def _influences(self) -> tuple[Factored, Factored]:
        """The `influence`, and the same with B = 0."""
        rows, wide_weight = self._rows, self.bins.sharing.wide_weight[:, self.index]
        received, shares = self.wide_weight_per_galaxy[rows], self.sample.wide_shares[rows]
        shares.data *= (wide_weight != 0)[shares.indices]
        shares.eliminate_zeros()
        # Each galaxy is compared with means that it is part of, which hides some of its scatter.
        leverage = ratio(shares.power(2) @ wide_weight, received)
        inflation = 1 / np.sqrt(1 - np.minimum(leverage, MAX_LEVERAGE))
        taken = scale_rows(-inflation, shares)
        taken.data *= wide_weight[taken.indices]
        blocks = self._left(received * inflation, self.weight[rows] * inflation)
        left = sparse.hstack([*blocks, taken], "csr")
        # Y is the mean of y, which is those blocks without their factor. Both cases share a sum.
        averaging = scale_rows(ratio(1 / inflation, received), shares).T.tocsr()
        right = np.hstack([self._right(), self._right(balanced=False)])
        right = np.vstack([right, np.zeros((len(wide_weight), right.shape[1]))])
        both = Factored(left, right)
        right[-len(wide_weight) :] = both.summed(averaging)
        left = both.placed(rows, len(self.share)).left
        balanced, unbalanced = map(np.ascontiguousarray, np.hsplit(right, 2))
        return Factored(left, balanced), Factored(left, unbalanced)

    @property
    def wide_means(self) -> FloatArray:
        """Y, the mean `outcome` in the bin's wide cells, of shape (wide cells, features)."""
        return self.influence.right[-self.sample.n_wide :]

    @property
    def influence(self) -> Factored:
        """I / sqrt(1 - h), of shape (galaxies, features)."""
        return self._influences[0]

    @property
    def unbalanced_influence(self) -> Factored:
        """The `influence` with B = 0, of shape (galaxies, features)."""
        return self._influences[1]

    @cached_property
    def _centres(self) -> tuple[sparse.csr_array, FloatArray]:
        """The cells that each cell's redshifts are compared with, and its visible share."""
        concentration = self.concentration
        alone = concentration > ALONE
        centres = neighbour_average(self.sample.deep_positions, concentration > 0, 1.0 * alone)
        return centres, np.where(alone, 1 + centres.power(2) @ concentration, 1 - concentration)

    def _residual(self, balanced: bool) -> Factored:
        """Return `residual` for the `_known` galaxies."""
        known, (slopes, means) = self._known, self._slopes_and_means(balanced)
        left = [self.features[known], self.sample.in_cell_of(known)]
        right = [np.eye(self.features.shape[1]), -(self._centres[0] @ means)]
        if balanced:
            left.append(_as_sparse(self._balanced_on(known)))
            right.append(-slopes)
        return Factored(sparse.hstack(left, "csr"), np.vstack(right))

    def residual(self) -> tuple[Factored, FloatArray]:
        """Return each galaxy's q - p - B (x - x_c), and the share of its cell's variance it shows.

        A redshift that is alone in its cell is compared with the nearest cells instead, and its
        residual then shows more than all of the variance.

        Returns
        -------
        residual : Factored
            Shape (galaxies, features), and zero for a galaxy without a `share`.
        visible_share : FloatArray
            Shape (galaxies,).
        """
        residual = self._residual(balanced=True).placed(self._known, len(self.share))
        return residual, self._centres[1][self.sample.deep_cell]

    @property
    def hidden_scatter(self) -> Factored:
        """The shot noise that cells with few redshifts do not show in their `influence`.

        The shape is (galaxies, features), and the covariance is the sum of the rows' outer
        products.
        """
        rows, known = self._rows, self._known
        squares = self.weight[rows] ** 2 - self.wide_weight_per_galaxy[rows] ** 2
        missing = self.concentration * np.maximum(self.sample.cell_sums(squares, rows), 0)
        variance = self.share[known] * (missing / self._centres[1])[self.sample.deep_cell[known]]
        return (
            self._residual(balanced=True).scaled(np.sqrt(variance)).placed(known, len(self.share))
        )

    def within_cells(self, cell_weight: FloatArray) -> FloatArray:
        """Return how weighted sums of the deep cells' means respond to each shell.

        Parameters
        ----------
        cell_weight
            Shape (..., deep cells): the weight of each mean in each sum.

        Returns
        -------
        FloatArray
            Shape (..., shells, features), per unit of overdensity.
        """
        known, residual = self._known, self._residual(balanced=False)
        cell = self.sample.deep_cell[known]
        factor = self.share[known] / np.minimum(self._centres[1], 1)[cell]
        pulls = scale_rows(factor, self.bins.shells[known]).T.tocsr()
        groups = [pulls * each[cell] for each in np.atleast_2d(cell_weight)]
        summed = residual.summed(sparse.vstack(groups, "csr"))
        return summed.reshape(*cell_weight.shape[:-1], len(pulls.indptr) - 1, -1)

    @cached_property
    def shell_response(self) -> FloatArray:
        """R, the response to each shell's overdensity, of shape (fields, shells, features)."""
        sample, bins, rows = self.sample, self.bins, self._rows
        n_fields, n_shells = bins.log_covariances.shape[:2]
        unborrowed = self._averaging @ bins.shells[self._known]
        cell_shells = (bins.sharing.neighbours[self.index] @ unborrowed).T
        summed = self.unbalanced_influence.summed(bins.places)
        summed = summed.reshape(n_fields, n_shells + sample.n_deep, -1)
        # As in `hidden_scatter`, a cell's own redshifts show only part of its response.
        place = bins.fields.index[rows].astype(np.int64) * sample.n_deep + sample.deep_cell[rows]
        gained = self.weight[rows] - self.wide_weight_per_galaxy[rows]
        excess = np.bincount(place, gained, n_fields * sample.n_deep).reshape(n_fields, -1)
        unknown = np.array([cell_shells @ each for each in summed[:, n_shells:]])
        return summed[:, :n_shells] + unknown + self.within_cells(self.concentration * excess)


def _as_sparse(values: FloatArray) -> sparse.csr_array:
    """Return a matrix that stores all its entries, which is quicker than looking for zeros."""
    count, size = values.shape
    columns = np.tile(np.arange(size, dtype=np.int32), count)
    starts = size * np.arange(count + 1, dtype=np.int32)
    return sparse.csr_array((values.ravel(), columns, starts), shape=values.shape)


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
    rows = np.concatenate([pair.deep.row for pair in pairs])
    rows = np.unique(rows, return_counts=True)[0]  # With counts it sorts, which beats hashing.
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
        responses, [r.unbalanced_influence.scaled(r.bins.shell_deviation) for r in responses]
    )
    return np.concatenate(joint).T @ np.concatenate(covariances @ joint) - noise


def _joint_gram(responses: Sequence[Response], rows: Sequence[Factored]) -> FloatArray:
    if all(response.bins is responses[0].bins for response in responses):
        return gram(rows)
    size = 1 + max(int(response.bins.galaxies.max()) for response in responses)
    return gram(
        [part.merged(r.bins.galaxies, size) for r, part in zip(responses, rows, strict=True)]
    )
