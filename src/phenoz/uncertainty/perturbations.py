"""Errors in the inputs: zero points, the biases of photo-z catalogues, and failed redshifts.

They are not linear, so the estimate is made again at each point of a Latin hypercube of them
(Giannini et al. 2025, Sections 4.2 and 4.3). Failed redshifts would add galaxies where the estimate
has none, which no factor on it can do. So they stretch each bin's redshifts instead, by a factor of
mean one that gives the bin's mean its error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import CalibratedPair, DeepGalaxies, DeepMap, MapPair
from phenoz.errors import InputError
from phenoz.photometry import flux_ratio, spelt_as
from phenoz.seeds import Stream, stream_seed
from phenoz.simd.devices import Device
from phenoz.som import SOMF
from phenoz.uncertainty.redshift_bias import ShiftGroups

#: The DES deep fields' zero-point errors, in magnitudes (Giannini et al. 2025, Section 4.2).
DES_SIGMA = {"u": 0.055, "j": 0.008, "h": 0.008, "k": 0.008, "ks": 0.008}
OTHER_SIGMA = 0.005
#: Galaxies times points. Fewer are assigned sooner than their table's kernel is compiled, and the
#: table of more, at about 0.7 bytes each, takes too much memory.
MIN_TABLE, MAX_TABLE = 10**6, 5 * 10**8
BLOCK_CELLS = 1 << 21
DECORRELATING_PASSES = 30


@dataclass(frozen=True)
class ZeroPoints:
    """How far the deep fields' zero points may lie from those of a reference field.

    Attributes
    ----------
    sigma
        The error in magnitudes, by band's name. Bands left out have DES's: 0.055 in u, 0.008 in J,
        H and K, and 0.005 in any other.
    reference
        The field that stays fixed, from 0. By default, that with most redshifts.
    """

    sigma: Mapping[str, float] = field(default_factory=dict)
    reference: int | None = None

    def by_band(self, bands: Sequence[str]) -> list[float]:
        """Return the error of each of these `bands`, in magnitudes."""
        sigma = {spelt_as(bands, name): value for name, value in self.sigma.items()}
        return [sigma.get(band, DES_SIGMA.get(band.lower(), OTHER_SIGMA)) for band in bands]


@dataclass(frozen=True, eq=False)
class _Moves:
    """The other cells to which some galaxies of one field move, at every point.

    Attributes
    ----------
    rows
        The galaxies' places in their sample.
    moved
        For each point, a bit for each galaxy.
    cells, starts
        The new cells, point after point, and where each point's start.
    """

    rows: IntArray
    moved: IntArray
    cells: IntArray
    starts: IntArray

    def apply(self, point: int, cell: IntArray) -> None:
        """Move the sample's galaxies in `cell`."""
        moved = np.unpackbits(self.moved[point], count=len(self.rows)).view(bool)
        cell[self.rows.compress(moved)] = self.cells[self.starts[point] : self.starts[point + 1]]


@dataclass(frozen=True, eq=False)
class Perturbations:
    """The hypercube, which has one point where there is nothing to perturb.

    Attributes
    ----------
    offsets
        Shape (points, fields, bands): the zero points' offsets, in magnitudes.
    normals
        Shape (points, errors): the deviations of the redshifts' errors.
    groups
        For each pair of maps, its `calibrators`, grouped by how those errors move them.
    stretches
        Shape (points, bins): the factors on each bin's redshifts.
    tables
        For each pair, its galaxies' cells at every point, or None if they are assigned anew.
    device
        Where they are assigned.
    """

    offsets: FloatArray
    normals: FloatArray
    groups: list[ShiftGroups]
    stretches: FloatArray
    tables: list[list[_Moves] | None]
    device: Device

    @property
    def points(self) -> int:
        """The number of points."""
        return len(self.offsets)

    def deep_cells(self, point: int, index: int, pair: MapPair) -> IntArray | None:
        """Put one pair's deep galaxies on their map, under the zero points of one point.

        Parameters
        ----------
        point
            Of the hypercube, from 0.
        index, pair
            The pair's place among those of `perturb`, and the pair itself.

        Returns
        -------
        IntArray or None
            Shape (galaxies,): each one's cell. None if no galaxy's zero point has changed.
        """
        deep, offsets, cell = pair.deep, self.offsets[point], pair.deep_map.cell.copy()
        if (table := self.tables[index]) is not None:
            for moves in table:
                moves.apply(point, cell)
            return cell
        moved = np.flatnonzero(offsets.any(axis=1)[deep.field])
        if not len(moved):
            return None
        scale, z = flux_ratio(-offsets)[deep.field[moved]], deep.redshifts.point[moved]
        flux, flux_err = deep.flux[moved] * scale, deep.flux_err[moved] * scale
        cell[moved] = pair.deep_map.assign(flux, flux_err, z, threads=1, device=self.device)
        return cell


def perturb(
    pairs: Sequence[CalibratedPair],
    zero_points: ZeroPoints | None,
    redshift_shifts: Sequence[sparse.csr_array] | None,
    *,
    points: int,
    seed: int,
    device: Device = "auto",
) -> Perturbations:
    """Lay out the hypercube, and find the deep galaxies' cells at all its points.

    Parameters
    ----------
    pairs, zero_points, redshift_shifts, points, seed, device
        As for `error_model`.

    Returns
    -------
    Perturbations
        The hypercube, with a dimension for each uncertain zero point and bias.
    """
    sigma = _zero_point_sigma([pair.deep for pair in pairs], zero_points)
    shifts = redshift_shifts or [sparse.csr_array((len(pair.deep.row), 1)) for pair in pairs]
    used = np.unique(np.concatenate([each.indices for each in shifts]))
    free = int(np.count_nonzero(sigma))
    stretch = np.concatenate([failure_error(pair) / pair.nz.mean.clip(0.01) for pair in pairs])
    linear, dimensions = free + len(used), free + len(used) + 2 * bool(stretch.any())
    points = points if dimensions else 1
    rng = np.random.default_rng(stream_seed(seed, Stream.HYPERCUBE))
    # The stretches come first, since the first columns are the least correlated.
    normals, cube = np.hsplit(latin_hypercube(points, dimensions, rng), [dimensions - linear])
    offsets = np.zeros((points, *sigma.shape))
    offsets[:, sigma > 0] = cube[:, :free] * sigma[sigma > 0]
    tables = _tables(pairs, offsets)
    stretches = _stretches(stretch, normals) if stretch.any() else np.ones((points, len(stretch)))
    groups = [
        ShiftGroups.of(sample.redshifts.mass[sample.calibrators], each[sample.calibrators][:, used])
        for sample, each in zip((pair.sample for pair in pairs), shifts, strict=True)
    ]
    return Perturbations(offsets, cube[:, free:], groups, stretches, tables, device)


def failure_error(pair: CalibratedPair) -> FloatArray:
    """Return the error that failed redshifts leave on a `pair`'s means, of shape (bins,)."""
    return np.linalg.norm(pair.calibration.galaxy_weight.T @ pair.assessment.shifts, axis=1)


def _stretches(deviation: FloatArray, normals: FloatArray) -> FloatArray:
    """Return lognormal factors. Near bins err together, and the first and last independently."""
    angle = np.linspace(0, np.pi / 2, len(deviation))
    factors = np.exp(normals @ [np.cos(angle), np.sin(angle)] * np.sqrt(np.log1p(deviation**2)))
    return factors / factors.mean(axis=0)


def latin_hypercube(points: int, dimensions: int, rng: np.random.Generator) -> FloatArray:
    """Return normal values of shape (`points`, `dimensions`), in an order that `rng` draws.

    Each column holds every equally likely stratum once, and has exactly unit variance. The first
    columns are reordered to be nearly uncorrelated (Iman and Conover's method), so that few points
    give the variance of a linear effect.
    """
    strata = ndtri((np.arange(points) + 0.5) / points)
    strata /= strata.std() or 1
    cube = rng.permuted(np.tile(strata[:, None], dimensions), axis=0)
    leading = cube[:, : points // 2]
    for _ in range(DECORRELATING_PASSES if leading.size else 0):
        left, _, right = np.linalg.svd(leading, full_matrices=False)
        leading[...] = strata[np.argsort(np.argsort(left @ right, axis=0), axis=0)]
    return cube


def _zero_point_sigma(samples: list[DeepGalaxies], zero_points: ZeroPoints | None) -> FloatArray:
    """Return shape (fields, bands), which is zero for the reference field and for empty ones."""
    fields = np.unique(np.concatenate([deep.field for deep in samples]))
    bands = samples[0].bands or [""] * len(samples[0].noise)
    sigma = np.zeros((fields[-1] + 1, len(bands)))
    if zero_points is None:
        return sigma
    if unknown := {spelt_as(bands, name) for name in zero_points.sigma} - set(bands):
        raise InputError(
            f'the deep galaxies have no band "{min(unknown)}"', key="zero_points.sigma"
        )
    reference = zero_points.reference
    if reference is None:
        known = [np.stack([deep.row, deep.field])[:, deep.redshifts.known] for deep in samples]
        row, field_index = np.hstack(known)
        reference = int(np.bincount(field_index[np.unique(row, return_index=True)[1]]).argmax())
    elif reference not in fields:
        raise InputError(f"no galaxy is in field {reference}", key="zero_points.reference")
    sigma[fields[fields != reference]] = zero_points.by_band(bands)
    return sigma


def _tables(pairs: Sequence[MapPair], offsets: FloatArray) -> list[list[_Moves] | None]:
    """Find the cells at all points at once, which under SOMF is much the cheaper way."""
    tables: list[list[_Moves] | None] = []
    room, step = MAX_TABLE, max(BLOCK_CELLS // len(offsets), 1)
    for pair in pairs:
        fields = np.flatnonzero(offsets.any(axis=(0, 2)))
        members = [np.flatnonzero(pair.deep.field == index) for index in fields]
        size = len(offsets) * sum(len(rows) for rows in members)
        if not (isinstance(pair.deep_map.som.metric, SOMF) and MIN_TABLE <= size <= room):
            tables.append(None)
            continue
        blocks = [rows[at : at + step] for rows in members for at in range(0, len(rows), step)]
        tables.append([_moves(pair.deep, pair.deep_map, offsets, rows) for rows in blocks])
        room -= size
    return tables


def _moves(deep: DeepGalaxies, deep_map: DeepMap, offsets: FloatArray, rows: IntArray) -> _Moves:
    """The `rows` are all in one field."""
    ratios, z = flux_ratio(-offsets[:, deep.field[rows[0]]]), deep.redshifts.point[rows]
    cells = deep_map.assign_rescaled(deep.flux[rows], deep.flux_err[rows], z, ratios)
    moved = cells != deep_map.cell[rows]
    return _Moves(
        rows,
        np.packbits(moved, axis=1),
        cells[moved].astype(np.min_scalar_type(-deep_map.som.n_cells)),
        np.append(0, np.cumsum(moved.sum(axis=1))),
    )
