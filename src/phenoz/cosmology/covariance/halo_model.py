"""Matter's trispectrum and its response to a background density, from pyccl's halo model."""

from collections.abc import Mapping

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray
from phenoz.errors import InputError, require_extra

K_RANGE = (3e-4, 300.0)  # Per Mpc.
# Wavenumbers per decade. The response has a derivative of the baryon wiggles, and is cheap.
RESPONSE_SAMPLING, TRISPECTRUM_SAMPLING = 40, 10
EPOCHS = 8
NEUTRINO_EV = 93.14  # The summed mass at which Omega_nu h^2 is 1.


class HaloModel:
    """NFW haloes of 200 times the mean density. Lengths are in Mpc.

    Concentrations are those of Duffy et al. (2008), and abundance and bias those of Tinker et al.
    (2010). Each quantity is tabulated up to `z_max`, and interpolated to the `k` asked for, of
    shape (redshifts, wavenumbers).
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
            matter_power_spectrum="linear",
        )
        self._halos = halos = pyccl.halos
        self._calculator = halos.HMCalculator(
            mass_function="Tinker10", halo_bias="Tinker10", mass_def="200m"
        )
        self._profile = halos.HaloProfileNFW(mass_def="200m", concentration="Duffy08")
        self._a = np.geomspace(1 / (1 + z_max), 1, EPOCHS)

    def distance(self, z: FloatArray) -> FloatArray:
        """Return the comoving distance."""
        return self.cosmology.comoving_radial_distance(1 / (1 + z))

    def background_variance(self, z: FloatArray, sky_fraction: float) -> FloatArray:
        """Return the variance of the mean density in a thin disc, times its thickness."""
        nodes = np.geomspace(z[0], z[-1], 24)
        variance = self.cosmology.sigma2_B_disc(a_arr=1 / (1 + nodes), fsky=sky_fraction)
        return np.exp(CubicSpline(np.log(nodes), np.log(variance))(np.log(z)))

    def power_and_response(self, z: FloatArray, k: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return P(k), and its derivative by the background density."""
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
        """Return ``transform @ T(k, k') @ transform.T`` at each redshift, on the last axis.

        T is the sum of the one-, two-, three- and four-halo terms, averaged over the angle
        between k and k'.
        """
        halos, nodes = self._halos, _wavenumbers(TRISPECTRUM_SAMPLING)
        arguments = (self.cosmology, self._calculator, nodes, self._a, self._profile)
        table = halos.halomod_trispectrum_1h(*arguments)
        table += halos.halomod_trispectrum_2h_13(*arguments)
        for term in ("2h_22", "3h", "4h"):
            table += getattr(halos, f"halomod_trispectrum_{term}")(
                *arguments, separable_growth=True
            )
        # T spans many decades and can be negative: interpolate its ratio to its diagonal.
        amplitude = np.sqrt(np.abs(np.einsum("aii->ai", table)))
        ratio = CubicSpline(np.log(self._a), table / amplitude[:, None] / amplitude[:, :, None])
        basis = CubicSpline(np.log(nodes), np.eye(len(nodes)))
        projected = np.empty((len(transform), len(transform), len(z)))
        for number, size in enumerate(self._interpolate(amplitude, z, k)):
            onto_table = (transform * size) @ basis(np.log(np.clip(k[number], *K_RANGE)))
            projected[:, :, number] = onto_table @ ratio(-np.log1p(z[number])) @ onto_table.T
        return projected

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
