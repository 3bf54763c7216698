"""The super-sample and connected terms of the covariance, on pyccl's halo model."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance.gaussian import steradians
from phenoz.cosmology.covariance.projection import Projection
from phenoz.cosmology.theory.spectra import HUBBLE_DISTANCE
from phenoz.cosmology.twopoint import Layout, Survey
from phenoz.errors import InputError, did_you_mean, require_extra
from phenoz.nz import RedshiftDistribution, midpoints

K_RANGE = (3e-4, 300.0)  # Per Mpc.
# Wavenumbers per decade. The response has a derivative of the baryon wiggles, and is cheap.
RESPONSE_SAMPLING, TRISPECTRUM_SAMPLING = 40, 10
EPOCHS = 8
NEUTRINO_EV = 93.14  # The summed mass at which Omega_nu h^2 is 1.

Term = Literal["super_sample", "connected"]
COSMOLOGY = ("omega_m", "omega_b", "h", "n_s", "a_s", "m_nu", "w")
NODES_PER_DECADE = 25
SLICE = 0.01
# Numbers in the projected trispectrum. It is large if every point has its own window.
AT_ONCE = 20_000_000


def non_gaussian_covariance(
    layout: Layout,
    sources: RedshiftDistribution | None,
    lenses: RedshiftDistribution | None,
    parameters: Mapping[str, float],
    survey: Survey,
    terms: Collection[Term],
) -> FloatArray:
    """Return the terms that are added to the Gaussian covariance.

    Both use the Limber approximation and linear bias, for a round footprint of the survey's
    area. They leave out intrinsic alignments, magnification and terms with shot noise.

    "super_sample" is the response of P(k) to the mean density in a disc of that area, with lenses
    counted against the survey's own mean. "connected" is the matter trispectrum's one-halo,
    two-halo (2+2 and 1+3), three-halo and four-halo terms, whose angular averages are scaled from z
    = 0 by the growth factor. The halo model is pyccl's, with NFW profiles, the concentrations of
    Duffy et al. (2008), and the abundance and bias of Tinker et al. (2010).

    Parameters
    ----------
    layout
        The points.
    sources, lenses
        Each sample's n(z), or None.
    parameters
        `omega_m`, which includes neutrinos, `omega_b`, `h`, `n_s`, `a_s`, `m_nu`, `w` and any
        `wa`; and `bias_1`, `bias_2`... for the lens bins that the points use.
    survey
        Gives the area.
    terms
        Any of "super_sample" and "connected".

    Returns
    -------
    ndarray
        Shape (points, points): their sum, in the layout's order.
    """
    for term in set(terms) - set(get_args(Term)):
        hint = did_you_mean(term, get_args(Term))
        raise InputError(f'the covariance has no term "{term}".{hint}')
    covariance = np.zeros((len(layout), len(layout)))
    if not terms:
        return covariance
    area, counts = steradians(survey), [0 if nz is None else nz.n_bins for nz in (sources, lenses)]
    projection = Projection.from_layout(
        layout, sources=counts[0], lenses=counts[1], described_by="the n(z)"
    )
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
        for part in np.array_split(np.arange(len(z)), len(z) * len(transform) ** 2 // AT_ONCE + 1):
            angular = model.projected_trispectrum(z[part], k[part], transform)
            coupling = weight[:, None, part] * per_volume[:, part]
            covariance += projection.combine(angular, coupling.__getitem__)
    return covariance


class HaloModel:
    """NFW haloes of 200 times the mean density. Lengths are in Mpc.

    Concentrations are those of Duffy et al. (2008), and abundance and bias those of Tinker et al.
    (2010). Each quantity is tabulated, and then interpolated to where it is asked for.

    Parameters
    ----------
    parameters
        Those of `COSMOLOGY`, and any `wa`.
    z_max
        The highest redshift of the tables.
    """

    def __init__(self, parameters: Mapping[str, float], z_max: float) -> None:
        require_extra("cosmo", "pyccl", "camb")
        import pyccl

        neutrinos = parameters["m_nu"] / NEUTRINO_EV / parameters["h"] ** 2
        cold = parameters["omega_m"] - parameters["omega_b"] - neutrinos
        if cold <= 0:
            raise InputError("omega_m must exceed the density of baryons and neutrinos together")
        self.cosmology = pyccl.Cosmology(
            Omega_c=cold,
            Omega_b=parameters["omega_b"],
            h=parameters["h"],
            n_s=parameters["n_s"],
            A_s=parameters["a_s"],
            m_nu=float(parameters["m_nu"]),
            mass_split="equal",
            w0=parameters["w"],
            wa=parameters.get("wa", 0.0),
            matter_power_spectrum="linear",
            extra_parameters={"camb": {"dark_energy_model": "ppf"}},
        )
        self._halos = halos = pyccl.halos
        self._calculator = halos.HMCalculator(
            mass_function="Tinker10", halo_bias="Tinker10", mass_def="200m"
        )
        self._profile = halos.HaloProfileNFW(mass_def="200m", concentration="Duffy08")
        self._a = np.geomspace(1 / (1 + z_max), 1, EPOCHS)

    def distance(self, z: FloatArray) -> FloatArray:
        """Return the comoving distance to each redshift `z`, in Mpc."""
        return self.cosmology.comoving_radial_distance(1 / (1 + z))

    def background_variance(self, z: FloatArray, sky_fraction: float) -> FloatArray:
        """Return the variance of the mean density in a thin disc, times its thickness.

        Parameters
        ----------
        z
            Shape (redshifts,), increasing.
        sky_fraction
            The share of the sky that the disc covers.

        Returns
        -------
        ndarray
            Shape (redshifts,), in Mpc.
        """
        nodes = np.geomspace(z[0], z[-1], 24)
        variance = self.cosmology.sigma2_B_disc(a_arr=1 / (1 + nodes), fsky=sky_fraction)
        return np.exp(CubicSpline(np.log(nodes), np.log(variance))(np.log(z)))

    def power_and_response(self, z: FloatArray, k: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return P(k), and its derivative by the background's overdensity.

        Parameters
        ----------
        z
            Shape (redshifts,), increasing.
        k
            Shape (redshifts, wavenumbers), per Mpc.

        Returns
        -------
        power, response : ndarray
            Shape (redshifts, wavenumbers), in Mpc³.
        """
        cosmology, profile = self.cosmology, self._profile
        linear, moments = cosmology.get_linear_power(), {"prof_2pt": self._halos.Profile2pt()}
        nodes, power, response = _wavenumbers(RESPONSE_SAMPLING), [], []
        for a in self._a:
            norm = profile.get_normalization(cosmology, a, hmc=self._calculator) ** 2
            arguments = (cosmology, nodes, a, profile)
            two_halo, slope = linear(nodes, a), linear(nodes, a, derivative=True)
            power.append(two_halo + self._calculator.I_0_2(*arguments, **moments) / norm)
            one_halo = self._calculator.I_1_2(*arguments, **moments) / norm
            response.append((47 / 21 - slope / 3) * two_halo + one_halo)
        return self._interpolate(np.array(power), z, k), self._interpolate(np.array(response), z, k)

    def projected_trispectrum(
        self, z: FloatArray, k: FloatArray, transform: FloatArray
    ) -> FloatArray:
        """Return ``transform @ T(k, k') @ transform.T`` at each redshift.

        T is the sum of the one-, two-, three- and four-halo terms, in Mpc⁹, averaged over the angle
        between k and k'.

        Parameters
        ----------
        z
            Shape (redshifts,), increasing.
        k
            Shape (redshifts, wavenumbers), per Mpc.
        transform
            Shape (kernels, wavenumbers).

        Returns
        -------
        ndarray
            Shape (kernels, kernels, redshifts).
        """
        table, nodes = self._trispectrum, _wavenumbers(TRISPECTRUM_SAMPLING)
        # T spans many decades and can be negative: interpolate its ratio to its diagonal.
        amplitude = np.sqrt(np.abs(np.einsum("aii->ai", table)))
        ratio = CubicSpline(np.log(self._a), table / amplitude[:, None] / amplitude[:, :, None])
        basis = CubicSpline(np.log(nodes), np.eye(len(nodes)))
        projected = np.empty((len(transform), len(transform), len(z)))
        for number, size in enumerate(self._interpolate(amplitude, z, k)):
            onto_table = (transform * size) @ basis(np.log(np.clip(k[number], *K_RANGE)))
            projected[:, :, number] = onto_table @ ratio(-np.log1p(z[number])) @ onto_table.T
        return projected

    @cached_property
    def _trispectrum(self) -> FloatArray:
        """T, with shape (epochs, wavenumbers, wavenumbers)."""
        halos, nodes = self._halos, _wavenumbers(TRISPECTRUM_SAMPLING)
        arguments = (self.cosmology, self._calculator, nodes, self._a, self._profile)
        table = halos.halomod_trispectrum_1h(*arguments)
        table += halos.halomod_trispectrum_2h_13(*arguments)
        for term in ("2h_22", "3h", "4h"):
            table += getattr(halos, f"halomod_trispectrum_{term}")(
                *arguments, separable_growth=True
            )
        return table

    def _interpolate(self, table: FloatArray, z: FloatArray, k: FloatArray) -> FloatArray:
        """Spline a positive table in its logarithm, and continue it as power laws in k."""
        values, nodes = np.empty_like(k), np.geomspace(*K_RANGE, table.shape[1])
        for number, row in enumerate(CubicSpline(np.log(self._a), np.log(table))(-np.log1p(z))):
            spline, inside = CubicSpline(np.log(nodes), row), np.clip(k[number], *K_RANGE)
            beyond = spline(np.log(inside), 1) * np.log(k[number] / inside)
            values[number] = np.exp(spline(np.log(inside)) + beyond)
        return values


def _wavenumbers(per_decade: int) -> FloatArray:
    return np.geomspace(*K_RANGE, round(per_decade * np.log10(K_RANGE[1] / K_RANGE[0])) + 1)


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

    In real space the last half of the sum is tapered, so that its end does not ring.
    """
    last = projection.ell_max
    nodes = np.geomspace(1.5, last + 0.5, int(NODES_PER_DECADE * np.log10(last)))
    basis = CubicSpline(np.log(nodes), np.diag(nodes))
    transform = np.zeros((len(projection.kernels), len(nodes)))
    for ell in np.array_split(np.arange(1, last + 1), last // 10_000 + 1):
        taper = 1 if projection.harmonic else np.sin(np.pi * np.minimum(1 - ell / last, 0.5)) ** 2
        transform += (projection.kernels[:, ell] * taper / (ell + 0.5)) @ basis(np.log(ell + 0.5))
    return nodes - 0.5, transform
