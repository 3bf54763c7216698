"""The super-sample and connected terms of the covariance."""

from collections.abc import Collection, Mapping
from typing import Literal, get_args

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance.halo_model import HaloModel
from phenoz.cosmology.covariance.projection import Projection, steradians
from phenoz.cosmology.theory.tables import HUBBLE_DISTANCE
from phenoz.cosmology.twopoint import Layout, Survey
from phenoz.errors import InputError, did_you_mean
from phenoz.nz import RedshiftDistribution
from phenoz.nz.summaries import midpoints

Term = Literal["super_sample", "connected"]
COSMOLOGY = ("omega_m", "omega_b", "h", "n_s", "a_s", "m_nu", "w")
NODES_PER_DECADE = 25
SLICE = 0.01


def non_gaussian_covariance(
    layout: Layout,
    sources: RedshiftDistribution | None,
    lenses: RedshiftDistribution | None,
    parameters: Mapping[str, float],
    survey: Survey,
    terms: Collection[Term],
) -> FloatArray:
    """Return the sum of `terms`, to be added to the Gaussian covariance.

    Both use the Limber approximation and linear bias, for a round footprint of the survey's
    area. They leave out intrinsic alignments, magnification and terms with shot noise.

    Parameters
    ----------
    parameters
        Those of `COSMOLOGY`, where ``omega_m`` includes neutrinos, and ``bias_1``, ``bias_2``...
        for the lens bins that the points use.
    """
    for term in set(terms) - set(get_args(Term)):
        hint = did_you_mean(term, get_args(Term))
        raise InputError(f'the covariance has no term "{term}".{hint}')
    covariance = np.zeros((len(layout), len(layout)))
    if not terms:
        return covariance
    area, counts = steradians(survey), [0 if nz is None else nz.n_bins for nz in (sources, lenses)]
    projection = Projection.of(layout, sources=counts[0], lenses=counts[1], described_by="the n(z)")
    bias = _bias(parameters, projection, *counts)
    z_edges = _slices(max(nz.z_edges[-1] for nz in (sources, lenses) if nz is not None))
    model, z = HaloModel(parameters, z_edges[-1]), midpoints(z_edges)
    distance, thickness = model.distance(z), np.diff(model.distance(z_edges))

    windows = np.zeros((len(bias), len(z)))
    if sources is not None:
        strength = 1.5 * parameters["omega_m"] * (parameters["h"] / HUBBLE_DISTANCE) ** 2
        behind = sources.rebin(z_edges).mass @ np.maximum(1 - distance / distance[:, None], 0)
        windows[: counts[0]] = strength * (1 + z) * distance * behind
    if lenses is not None:
        windows[counts[0] :] = bias[counts[0] :, None] * lenses.rebin(z_edges).mass / thickness
    weight = windows[projection.pairs].prod(axis=1) / distance**2
    ell, transform = _transform(projection)
    k = (ell + 0.5) / distance[:, None]

    if "super_sample" in terms:
        power, response = (
            (transform @ table.T)[projection.kernel_of] for table in model.power_and_response(z, k)
        )
        # Lenses are counted against the survey's own mean, which the background also raises.
        response -= bias[projection.pairs].sum(axis=1)[projection.pair_of, None] * power
        spread = np.sqrt(thickness * model.background_variance(z, area / (4 * np.pi)))
        change = weight[projection.pair_of] * response * spread
        covariance += change @ change.T
    if "connected" in terms:
        per_volume = weight * thickness / (area * distance**2)
        angular = model.projected_trispectrum(z, k, transform)
        covariance += projection.combine(angular, lambda pair: weight[pair] * per_volume)
    return covariance


def _bias(
    parameters: Mapping[str, float], projection: Projection, sources: int, lenses: int
) -> FloatArray:
    """Return each tracer's bias, which is zero for sources, once all parameters are there."""
    used = np.unique(projection.pairs[projection.pairs >= sources])
    names = [f"bias_{tracer - sources + 1}" for tracer in used]
    if missing := [name for name in (*COSMOLOGY, *names) if name not in parameters]:
        raise InputError(f"the covariance needs values of {', '.join(missing)}")
    bias = np.zeros(sources + lenses)
    bias[used] = [parameters[name] for name in names]
    return bias


def _slices(z_max: float) -> FloatArray:
    """Return redshift edges, thin nearby: a few near haloes matter at large angles."""
    near = np.geomspace(1e-3, 0.1, round(0.4 / SLICE), endpoint=False)
    return np.append(near, np.arange(0.1, max(z_max, 0.1) + SLICE, SLICE))


def _transform(projection: Projection) -> tuple[FloatArray, FloatArray]:
    """Return multipoles, and the matrix that takes a smooth spectrum at them to each kernel's sum.

    The last half of the sum is tapered, so that its end does not ring.
    """
    last = projection.ell_max
    nodes = np.geomspace(1.5, last + 0.5, int(NODES_PER_DECADE * np.log10(last)))
    basis = CubicSpline(np.log(nodes), np.diag(nodes))
    transform = np.zeros((len(projection.kernels), len(nodes)))
    for ell in np.array_split(np.arange(1, last + 1), last // 10_000 + 1):
        taper = np.sin(np.pi * np.minimum(1 - ell / last, 0.5)) ** 2
        transform += (projection.kernels[:, ell] * taper / (ell + 0.5)) @ basis(np.log(ell + 0.5))
    return nodes - 0.5, transform
