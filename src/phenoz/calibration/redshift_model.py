"""A learnt p(z | photometry), which is always out of fold for the galaxies that it was trained on.

It is a kernel ridge regression on a magnitude and the colours. One linear solve gives both the mean
of ln(1 + z) and the chance that z lies below each of a set of edges. Linear terms beside the kernel
let the mean extrapolate. Leaving one galaxy out has a closed form, so every training galaxy gets
the prediction of a model that never saw its redshift, at no further cost.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist

from phenoz.arrays import FloatArray, IntArray
from phenoz.seeds import Stream, stream_seed

#: The most galaxies that train it, and of those, that are centres of its Matérn 3/2 kernel.
TRAINING_GALAXIES, CENTRES = 20_000, 300
#: The kernel's length, over the median distance between galaxies.
LENGTH = 1.5
#: The amplitudes of the linear terms and of the constant, beside the kernel's of one.
LINEAR, CONSTANT = 0.3, 10.0
RIDGES = np.geomspace(3e-3, 30, 9)
#: p(z) has this many intervals, which hold equal numbers of training galaxies.
INTERVALS = 24
#: Standardised features are held within this, so that a wild flux cannot give a wild prediction.
CLIP = 5.0
BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Predictions:
    """What the photometry says of each galaxy's ln(1 + z). Arrays have shape (galaxies,).

    Attributes
    ----------
    mean, median
        Of its p(z).
    width
        Half the range of the central 68% of its p(z).
    """

    mean: FloatArray
    median: FloatArray
    width: FloatArray


@dataclass(frozen=True, eq=False)
class Features:
    """The scaling that turns fluxes into the model's features. `from_sample` makes one.

    Attributes
    ----------
    noise
        Shape (bands,): the typical flux errors, which soften the magnitudes.
    band
        The index of the band that stands for brightness.
    centre, scale
        Shape (features,): each feature's mean and deviation in the sample.
    """

    noise: FloatArray
    band: int
    centre: FloatArray
    scale: FloatArray

    @classmethod
    def from_sample(cls, flux: FloatArray, noise: FloatArray, band: int) -> Self:
        """Return the scaling for a fair sample of `flux`, with this `noise` and main `band`."""
        raw = np.ma.masked_invalid(_raw_features(flux, noise, band))
        return cls(noise, band, raw.mean(axis=0).filled(0), raw.std(axis=0).filled(1).clip(1e-3))

    def __call__(self, flux: FloatArray) -> FloatArray:
        """Return shape (galaxies, features), with the sample's mean for what was not observed."""
        scaled = (_raw_features(flux, self.noise, self.band) - self.centre) / self.scale
        return np.nan_to_num(scaled.clip(-CLIP, CLIP))

    def brightness(self, flux: FloatArray) -> FloatArray:
        """Return the first feature alone, of shape (galaxies,): minus a scaled magnitude."""
        level = np.arcsinh(flux[:, self.band] / (2 * self.noise[self.band]))
        return np.nan_to_num((level - self.centre[0]) / self.scale[0])


@dataclass(frozen=True, eq=False)
class RedshiftModel:
    """p(z | photometry), as arrays. `learn_redshifts` makes one.

    Attributes
    ----------
    features
        The scaling of its inputs.
    centres, length
        The kernel's centres, of shape (centres, features), and its length.
    coefficients
        Shape (centres + features + 1, intervals): for the mean, and then for each inner edge.
    edges
        Shape (intervals + 1,): those of p(z), in ln(1 + z).
    """

    features: Features
    centres: FloatArray
    length: float
    coefficients: FloatArray
    edges: FloatArray

    def cumulative(self, flux: FloatArray) -> FloatArray:
        """Return p(z) for galaxies that the model was not trained on.

        Parameters
        ----------
        flux
            Shape (galaxies, bands), in the training sample's unit; NaN where unobserved.

        Returns
        -------
        FloatArray
            Shape (galaxies, intervals + 1): the probability below each of `edges`, from 0 to 1.
        """
        return _cumulative(self._outputs(flux))

    def predict(self, flux: FloatArray) -> Predictions:
        """Return the summaries of p(z) for new galaxies, with `flux` as for `cumulative`."""
        blocks = (flux[start : start + BLOCK_ROWS] for start in range(0, len(flux), BLOCK_ROWS))
        return Predictions(*np.hstack([_summaries(self._outputs(b), self.edges) for b in blocks]))

    def _outputs(self, flux: FloatArray) -> FloatArray:
        return _basis(self.features(flux), self.centres, self.length) @ self.coefficients


def learn_redshifts(
    flux: FloatArray, z: FloatArray, noise: FloatArray, band: int, *, seed: int = 1
) -> tuple[RedshiftModel, Predictions]:
    """Learn p(z | photometry) from the galaxies that have redshifts.

    Parameters
    ----------
    flux
        Shape (galaxies, bands), from blue to red. Fluxes may be negative, or NaN if unobserved.
    z
        Shape (galaxies,): redshifts, NaN where unknown. At least two must be known.
    noise
        Shape (bands,): the typical flux errors.
    band
        The index of the band that stands for brightness.
    seed
        Fixes which galaxies train it, and which are the kernel's centres.

    Returns
    -------
    model
        For other galaxies.
    predictions
        For these galaxies. None of them depends on that galaxy's own redshift.
    """
    rng = np.random.default_rng(stream_seed(seed, Stream.REDSHIFT_MODEL))
    order: IntArray = rng.permutation(len(z))
    rows = order[np.isfinite(z[order])][:TRAINING_GALAXIES]
    features = Features.from_sample(flux[order[:TRAINING_GALAXIES]], noise, band)
    inputs, log_z = features(flux[rows]), np.log1p(z[rows])
    centres = inputs[:CENTRES]
    length = LENGTH * float(np.median(pdist(features(flux[order[:CENTRES]])))) or 1.0
    edges = np.quantile(log_z, np.linspace(0, 1, INTERVALS + 1))
    targets = np.column_stack([log_z, log_z[:, None] <= edges[1:-1]])
    coefficients, left_out = _ridge(
        _basis(inputs, centres, length), _whitening(centres, length), targets
    )
    model = RedshiftModel(features, centres, length, coefficients, edges)
    predictions = model.predict(flux)
    for column, values in zip(vars(predictions).values(), _summaries(left_out, edges), strict=True):
        column[rows] = values
    return model, predictions


def _raw_features(flux: FloatArray, noise: FloatArray, band: int) -> FloatArray:
    """Return a magnitude, neighbouring colours and their sums in pairs, all softened by asinh."""
    level = np.arcsinh(flux / (2 * noise))
    colours = np.diff(level, axis=1)
    return np.column_stack([level[:, band], colours, colours[:, 1:] + colours[:, :-1]])


def _basis(inputs: FloatArray, centres: FloatArray, length: float) -> FloatArray:
    """Return each galaxy's kernel with every centre, its linear terms, and the constant."""
    scale = np.sqrt(3) / length
    inputs, points = inputs.astype(np.float64), centres * scale
    squared = np.sum((scale * inputs) ** 2, axis=1)[:, None] + np.sum(points**2, axis=1)
    distance = np.sqrt(np.abs(squared - (2 * scale * inputs) @ points.T))
    return np.column_stack(
        [(1 + distance) * np.exp(-distance), LINEAR * inputs, np.full(len(inputs), CONSTANT)]
    )


def _whitening(centres: FloatArray, length: float) -> FloatArray:
    """Return the matrix after which a plain ridge on the basis is the kernel's own prior."""
    count, n_features = centres.shape
    variance, axes = np.linalg.eigh(_basis(centres, centres, length)[:, :count])
    whitening = np.eye(count + n_features + 1)
    whitening[:count, :count] = axes / np.sqrt(np.maximum(variance, 1e-6))
    return whitening


def _ridge(
    basis: FloatArray, whitening: FloatArray, targets: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients, and each row's prediction with that row left out.

    The mean takes the ridge that predicts it best, and the edges share the best for them all.
    """
    power, axes = np.linalg.eigh(whitening.T @ (basis.T @ basis) @ whitening)
    rotated = basis @ (whitening @ axes)
    projection, inverse = rotated.T @ targets, 1 / (power.clip(min=0)[:, None] + RIDGES)
    residuals = np.array(
        [
            (targets - rotated @ (projection * each[:, None])) / (1 - leverage)[:, None]
            for each, leverage in zip(inverse.T, (rotated**2 @ inverse).T, strict=True)
        ]
    )
    loss = np.mean(residuals**2, axis=1)
    best = np.append(loss[:, 0].argmin(), np.full(INTERVALS - 1, loss[:, 1:].sum(axis=1).argmin()))
    left_out = targets - residuals[best, :, np.arange(INTERVALS)].T
    return whitening @ axes @ (projection * inverse[:, best]), left_out


def _cumulative(outputs: FloatArray) -> FloatArray:
    """Regressions of the chances need not rise or stay within 0 and 1, and sorting mends that."""
    return np.pad(
        np.sort(outputs[:, 1:].clip(0, 1)), ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))
    )


def _summaries(outputs: FloatArray, edges: FloatArray) -> FloatArray:
    """Return the fields of `Predictions`, of shape (3, galaxies)."""
    below, rows = _cumulative(outputs), np.arange(len(outputs))

    def quantile(level: float) -> FloatArray:
        upper = np.sum(below < level, axis=1)
        low, high = below[rows, upper - 1], below[rows, upper]
        return edges[upper - 1] + np.diff(edges)[upper - 1] * (level - low) / (high - low)

    return np.array([outputs[:, 0], quantile(0.5), (quantile(0.841) - quantile(0.159)) / 2])
