"""n(z) as a sum of overlapping triangles (Giannini et al. 2025, Section 5.2)."""

import numpy as np
from scipy import optimize, special

from phenoz.arrays import FloatArray
from phenoz.nz.distribution import RedshiftDistribution
from phenoz.nz.summaries import midpoints

SPACING = 0.05


def triangles(knots: FloatArray, z_edges: FloatArray) -> FloatArray:
    """Return each triangle's probability in each interval, of shape (knots, intervals).

    A triangle peaks on its knot and ends on the next ones. The first rises from the grid's start,
    and whatever lies beyond the grid's end is in its last interval.
    """
    left = np.r_[z_edges[0], knots[:-1]][:, None]
    right = np.r_[knots[1:], knots[-1] + SPACING][:, None]
    peak = knots[:, None]
    rise, fall = np.clip(z_edges, left, peak) - left, right - np.clip(z_edges, peak, right)
    below = (rise**2 / (peak - left) + (right - peak) - fall**2 / (right - peak)) / (right - left)
    below[:, -1] = 1
    return np.diff(below, axis=1)


def sawtooth(nz: RedshiftDistribution, *, keep_width: bool = True) -> RedshiftDistribution:
    """Return `nz` as triangles `SPACING` apart, on its own grid.

    DES gives each triangle the probability within half a spacing of its peak, which adds
    `SPACING`² / 4 to the variance. `keep_width` tilts those amounts by exp(a z + b z²), until
    the mean and the variance are as before. A bin narrower than one triangle is then left as it is.
    """
    coarse = np.arange(nz.z_edges[0], nz.z_edges[-1] + SPACING - 1e-9, SPACING)
    basis, amounts = triangles(midpoints(coarse), nz.z_edges), nz.rebin(coarse).mass
    if not keep_width:
        return RedshiftDistribution(nz.z_edges, amounts @ basis)
    rows = [_matched(own, basis, row, nz.z_mid) for own, row in zip(amounts, nz.mass, strict=True)]
    return RedshiftDistribution(nz.z_edges, np.array(rows))


def _matched(amounts: FloatArray, basis: FloatArray, mass: FloatArray, z: FloatArray) -> FloatArray:
    offset = z - mass @ z
    variance = mass @ offset**2 + 1e-12
    used = amounts > 0
    moments = basis[used] @ np.column_stack([offset / np.sqrt(variance), offset**2 / variance - 1])

    def tilted(slopes: FloatArray) -> FloatArray:
        return special.softmax(np.log(amounts[used]) + moments @ slopes)

    solved = optimize.root(lambda slopes: tilted(slopes) @ moments, np.zeros(2), method="lm")
    return tilted(solved.x) @ basis[used] if np.abs(solved.fun).max() < 1e-6 else mass
