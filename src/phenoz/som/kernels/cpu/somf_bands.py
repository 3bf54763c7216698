"""Each band's term in the SOMF distance (Campos et al. 2024, Eq 14-19), for a batch of galaxies.

With y the logarithm of a scaled cell's S/N, the term is ``weight * f(y)**2``, where

    f(y) = softness * asinh(exp(y)) + (1 - softness) * (y + ln 2) - target,

weight is 1 + nu**2, softness is 1 / (1 + W) and target is asinh(nu). The residual f rises, is
convex, and has f'' <= f'. Every bound in the search rests on these three facts.
"""

import math
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.simd.compiling import called, inlined
from phenoz.simd.elementary import LN2, clip, exp, log
from phenoz.simd.lanes import WIDTH, Lanes, absolute, load, maximum, minimum, sqrt, store, where
from phenoz.som.kernels.constants import ASYMPTOTE, ROOT_STEPS, ROOTED_SNR
from phenoz.som.kernels.cpu.boxes import Cells, aligned_zeros
from phenoz.som.metrics import BLEND_CAP, BLEND_PIVOT

BATCH = 64
"""Galaxies prepared together, so that their bands fill the lanes."""

# Bounds on weight * (f'**2 + f f''), a band's share of half the curvature in s, over all y.
# From FIRM_SNR up it exceeds FIRMNESS * weight. Below, it exceeds -min(MAX_SAG, SAG_PER_SNR * nu).
FIRM_SNR, FIRMNESS = 5.5, 0.8
MAX_SAG, SAG_PER_SNR, MIN_SAG = 2.5, 0.85, 0.01


class Bands(NamedTuple):
    """A batch of galaxies. Each array is indexed by ``galaxy * n_bands + band``.

    Attributes
    ----------
    snr, offset
        nu, and what turns a centred log flux into a log S/N; float64.
    rounded_snr
        nu in float32, as are the rest.
    weight, softness, target
        The constants of the term. The weight is zero in a band that is not observed.
    zero, rise
        A tangent of f is ``rise * (y - zero)``: from `ROOTED_SNR` up, the one at the zero of f.
    firmness
        A lower bound on the band's share of half the curvature in s.
    """

    snr: FloatArray
    offset: FloatArray
    rounded_snr: FloatArray
    weight: FloatArray
    softness: FloatArray
    target: FloatArray
    zero: FloatArray
    rise: FloatArray
    firmness: FloatArray


def make_bands(n_bands: int) -> Bands:
    """Allocate one batch."""
    size = BATCH * n_bands
    return Bands(*aligned_zeros(2, size, dtype=np.float64), *aligned_zeros(7, size))


@inlined
def residual(y: Lanes, softness: Lanes, target: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return f(y) and its first two derivatives."""
    snr = exp(clip(y, ASYMPTOTE))
    square = 1.0 + snr * snr
    root = sqrt(square)
    inverse = 1.0 / square
    hardness = 1.0 - softness
    asinh = log(snr + root) + maximum(y - ASYMPTOTE, 0.0)
    soft_rise = softness * snr * root * inverse
    value = softness * asinh + (hardness * (y + LN2) - target)
    return value, soft_rise + hardness, soft_rise * inverse


@inlined
def read_galaxy(
    bands: Bands, first: int, cells: Cells, flux: FloatArray, flux_err: FloatArray, snr_cap: float
) -> None:
    """Enter a galaxy's S/N (Eq 14-15) from index `first` on. Only this sees the unit of flux."""
    for band in range(len(flux)):
        snr, offset, weight = 0.0, 0.0, 0.0
        if math.isfinite(flux[band]) and 0 < flux_err[band] < math.inf:
            error = max(flux_err[band], abs(flux[band]) / snr_cap)
            snr, offset = flux[band] / error, cells.centre[band] - math.log(error)
            weight = 1 + snr * snr
        index = first + band
        bands.snr[index] = bands.rounded_snr[index] = snr
        bands.offset[index] = offset
        bands.weight[index] = weight


@called
def prepare(bands: Bands, count: int) -> None:
    """Work out the remaining constants of the first `count` entries."""
    for start in range(0, count, WIDTH):
        snr, weight = load(bands.rounded_snr, start), load(bands.weight, start)
        blend = minimum(exp(clip(2.0 * (snr - BLEND_PIVOT), 2 * ASYMPTOTE)), BLEND_CAP)
        size = log(absolute(snr) + sqrt(1.0 + snr * snr))
        sag = minimum(maximum(SAG_PER_SNR * snr, MIN_SAG), MAX_SAG)
        store(bands.softness, start, 1.0 / (1.0 + blend))
        store(bands.target, start, where(snr < 0.0, 0.0 - size, size))
        store(bands.zero, start, log(maximum(snr, ROOTED_SNR)))
        store(bands.firmness, start, where(snr >= FIRM_SNR, FIRMNESS * weight, 0.0 - sag))
    for _ in range(ROOT_STEPS):
        for start in range(0, count, WIDTH):
            y = where(load(bands.rounded_snr, start) >= ROOTED_SNR, load(bands.zero, start), 0.0)
            value, rise, _bend = residual(y, load(bands.softness, start), load(bands.target, start))
            store(bands.zero, start, y - value / rise)
            store(bands.rise, start, rise)
