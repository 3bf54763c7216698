"""A learnt p(z | photometry), which is always out of fold for the galaxies that it was trained on.

It is a kernel ridge regression on a magnitude and the colours. One linear solve gives both the mean
of ln(1 + z) and the chance that z lies below each of a set of edges. Every training galaxy gets the
prediction of a fit that never saw its redshift. A regression blurs the chances, so they are mapped
until the left-out redshifts fall evenly among their quantiles.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.kernel_ridge import OUTPUTS, Kernel, fit_ridge, learn_stretch
from phenoz.seeds import Stream, stream_seed

#: The most galaxies that train it, and that train the first fit, which only finds the metric.
TRAINING_GALAXIES, METRIC_GALAXIES = 20_000, 5000
#: The kernel's centres are this many times the square root of the galaxies, up to a limit.
CENTRES_PER_ROOT, MOST_CENTRES = 7, 640
#: p(z) has this many intervals, which hold equal numbers of training galaxies.
INTERVALS = OUTPUTS
#: This share of a raw p(z) is spread evenly over the intervals, so that no redshift is impossible.
FLOOR = 0.01
LEVELS = np.linspace(0, 1, 201)
ONE_SIGMA = (0.158655, 0.841345)
#: Standardised features are held within this, so that a wild flux cannot give a wild prediction.
CLIP = 5.0
BLOCK_ROWS = 2048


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
        return np.where(np.isnan(scaled), 0, scaled.clip(-CLIP, CLIP))

    def brightness(self, flux: FloatArray) -> FloatArray:
        """Return the first feature alone, of shape (galaxies,): minus a scaled magnitude."""
        level = np.arcsinh(flux[:, self.band] / (2 * self.noise[self.band]))
        return np.nan_to_num((level - self.centre[0]) / self.scale[0])


@dataclass(frozen=True, eq=False)
class RedshiftPDFs:
    """The p(z) of some galaxies, from `RedshiftModel.photo_z`.

    Attributes
    ----------
    log_mean
        Shape (galaxies,): the expected ln(1 + z), which may lie beyond the training redshifts.
    below
        Shape (galaxies, intervals + 1): the raw chances of lying below each of the `edges`.
    edges, levels
        Those of the `RedshiftModel`.
    """

    log_mean: FloatArray
    below: FloatArray
    edges: FloatArray
    levels: FloatArray

    def quantile(self, level: float) -> FloatArray:
        """Return each p(z)'s quantile at a `level` between 0 and 1, of shape (galaxies,)."""
        raw, rows = np.float32(np.interp(level, LEVELS, self.levels)), np.arange(len(self.below))
        upper = np.argmax(self.below >= raw, axis=1).clip(min=1)
        low, high = self.below[rows, upper - 1], self.below[rows, upper]
        step = np.diff(self.edges)[upper - 1] * (raw - low) / (high - low)
        return np.expm1(self.edges[upper - 1] + step)

    def cumulative(self, z: FloatArray) -> FloatArray:
        """Return the chances of lying below each of `z`, of shape (points,): (galaxies, points)."""
        index, part = _places(np.log1p(z), self.edges)
        raw = self.below[:, index] * (1 - part) + self.below[:, index + 1] * part
        return np.interp(raw, self.levels, LEVELS)

    def level_of(self, z: FloatArray) -> FloatArray:
        """Return each galaxy's chance of lying below its own entry in `z`: (galaxies,)."""
        (index, part), rows = _places(np.log1p(z), self.edges), np.arange(len(z))
        raw = self.below[rows, index] * (1 - part) + self.below[rows, index + 1] * part
        return np.interp(raw, self.levels, LEVELS)


@dataclass(frozen=True, eq=False)
class RedshiftModel:
    """p(z | photometry), as arrays. `learn_redshifts` makes one.

    Attributes
    ----------
    features, kernel
        What turns fluxes into the functions that are regressed on.
    coefficients
        Shape (centres + features + 1, intervals): for the mean, and then for each inner edge.
    edges
        Shape (intervals + 1,): those of p(z), in ln(1 + z).
    levels
        The raw chance that stands for each true one, from 0 to 1 in even steps.
    """

    features: Features
    kernel: Kernel
    coefficients: FloatArray
    edges: FloatArray
    levels: FloatArray

    def photo_z(self, flux: FloatArray) -> RedshiftPDFs:
        """Return p(z) for galaxies that the model was not trained on.

        Parameters
        ----------
        flux
            Shape (galaxies, bands), in the training sample's unit; NaN where unobserved.

        Returns
        -------
        RedshiftPDFs
            It takes 200 bytes a galaxy.
        """
        return self.from_outputs(self.outputs(flux))

    def outputs(self, flux: FloatArray) -> FloatArray:
        """Return the regressions at `flux`, of shape (galaxies, intervals), in single precision."""
        return self.kernel.evaluate(self.features(flux), self.coefficients)

    def from_outputs(self, outputs: FloatArray) -> RedshiftPDFs:
        """Return the p(z) of `outputs`, whose chances are sorted so that they rise."""
        below = np.ones((len(outputs), INTERVALS + 1), dtype=np.float32)
        below[:, 0], below[:, 1:-1] = 0, np.sort(outputs[:, 1:].clip(0, 1))
        below += np.float32(FLOOR) * (np.linspace(0, 1, INTERVALS + 1, dtype=np.float32) - below)
        return RedshiftPDFs(outputs[:, 0], below, self.edges, self.levels)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A `model`, with what takes each of its training galaxies out again.

    Attributes
    ----------
    galaxy
        Shape (trained on,): their numbers, in increasing order.
    inputs
        Shape (trained on, features): their features.
    inverse, residual
        From `fit_ridge`.
    left_out
        Shape (trained on, intervals): the regressions at each one's `inputs`, fitted without it.
    """

    model: RedshiftModel
    galaxy: IntArray
    inputs: FloatArray
    inverse: FloatArray
    residual: FloatArray
    left_out: FloatArray

    def photo_z(self, flux: FloatArray, galaxy: IntArray) -> RedshiftPDFs:
        """Return p(z) out of fold.

        Parameters
        ----------
        flux
            Shape (rows, bands): any observations, such as injections.
        galaxy
            Shape (rows,): the galaxy of each, numbered as for `learn_redshifts`.

        Returns
        -------
        RedshiftPDFs
            Each row's comes from the fit without its galaxy.
        """
        model, inputs = self.model, self.model.features(flux)
        place = np.searchsorted(self.galaxy, galaxy).clip(max=len(self.galaxy) - 1)
        outputs, seen = self.left_out[place], self.galaxy[place] == galaxy
        outputs[~seen] = model.kernel.evaluate(inputs[~seen], model.coefficients)
        rows = np.flatnonzero(seen & np.any(inputs != self.inputs[place], axis=1))
        for block in np.array_split(rows, 1 + len(rows) // BLOCK_ROWS):
            index, basis = place[block], model.kernel.basis(inputs[block])
            trained, which = np.unique(index, return_inverse=True)
            influence = model.kernel.basis(self.inputs[trained]) @ self.inverse
            own = np.einsum("ij,ij->i", basis, influence[which])
            outputs[block] = basis @ model.coefficients - own[:, None] * self.residual[index]
        return model.from_outputs(outputs)


def learn_redshifts(
    flux: FloatArray,
    z: FloatArray,
    noise: FloatArray,
    band: int,
    *,
    galaxy: IntArray | None = None,
    seed: int = 1,
) -> TrainedModel:
    """Learn p(z | photometry) from the galaxies that have redshifts.

    Parameters
    ----------
    flux
        Shape (rows, bands), from blue to red. Fluxes may be negative, or NaN if unobserved.
    z
        Shape (rows,): redshifts, NaN where unknown. At least two galaxies' must be known.
    noise
        Shape (bands,): the typical flux errors.
    band
        The index of the band that stands for brightness.
    galaxy
        Shape (rows,): a number that the rows of one galaxy share, of which one trains the model.
        By default the rows are galaxies 0, 1, 2 and so on.
    seed
        Fixes which rows train it, and which are the kernel's centres.

    Returns
    -------
    TrainedModel
        Its `photo_z` is for these galaxies, and its `model` for others.

    Notes
    -----
    The model is a kernel ridge regression on one magnitude and the colours. These are softened at
    the typical error, so that fluxes may be negative. A band that was not observed takes the
    sample's mean colour.

    1. Up to 20,000 galaxies train it, and up to 640 of them are the centres of a Cauchy kernel.
    2. A first fit finds the directions in colour along which redshift changes, and the kernel's
       distance is stretched along those.
    3. One linear solve gives the mean of ln(1 + z), and the chance of lying below each of 47
       redshifts that split the training sample equally. The fit without any one galaxy follows in
       closed form.
    4. Those chances are too blurred, so they are mapped until the left-out redshifts fall evenly
       among their quantiles.

    The p(z) is zero beyond the range of the training redshifts. It does not know a galaxy's own
    errors, so where the depth varies it is calibrated only on average. A neural network of two
    layers is as accurate, but is slower to train and needs a fit for each fold.
    """
    order = np.random.default_rng(stream_seed(seed, Stream.REDSHIFT_MODEL)).permutation(len(z))
    galaxy, rows = np.arange(len(z)) if galaxy is None else galaxy, order[np.isfinite(z[order])]
    rows = rows[np.sort(np.unique(galaxy[rows], return_index=True)[1])][:TRAINING_GALAXIES]
    features = Features.from_sample(flux[order[:TRAINING_GALAXIES]], noise, band)
    inputs, log_z = features(flux[rows]), np.log1p(z[rows].astype(np.float64))
    edges = np.quantile(log_z, np.linspace(0, 1, INTERVALS + 1))
    targets = np.column_stack([log_z, log_z[:, None] <= edges[1:-1]])
    stretch = learn_stretch(inputs[:METRIC_GALAXIES], targets[:METRIC_GALAXIES, 2::3])
    centres = min(MOST_CENTRES, round(CENTRES_PER_ROOT * np.sqrt(len(rows))))
    kernel = Kernel.from_centres(inputs[:centres], stretch)
    coefficients, inverse, residual = fit_ridge(kernel, inputs, targets)

    raw = RedshiftModel(features, kernel, coefficients, edges, LEVELS)
    left_out = (targets - residual).astype(np.float32)
    found = raw.from_outputs(left_out).level_of(z[rows])
    levels = np.quantile(np.append(found, np.linspace(0, 1, 11)), LEVELS)  # A few even ones too.
    rank = np.argsort(galaxy[rows])
    model, galaxy = replace(raw, levels=levels), galaxy[rows[rank]]
    return TrainedModel(model, galaxy, inputs[rank], inverse, residual[rank], left_out[rank])


def _raw_features(flux: FloatArray, noise: FloatArray, band: int) -> FloatArray:
    """Return a magnitude, and the colours of bands one and two apart, all softened by asinh."""
    level = np.arcsinh(flux / (2 * noise), dtype=np.float64)
    return np.column_stack([level[:, band], np.diff(level, axis=1), level[:, 2:] - level[:, :-2]])


def _places(log_z: FloatArray, edges: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the interval of each of `log_z`, and how far through it each is, from 0 to 1."""
    place = np.interp(log_z, edges, np.arange(len(edges)))
    index = np.minimum(place.astype(np.int64), len(edges) - 2)
    return index, place - index
