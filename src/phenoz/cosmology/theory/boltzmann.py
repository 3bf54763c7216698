"""Tables straight from CAMB: slow, and the reference for the emulator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline, PPoly
from scipy.special import spherical_jn

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.alignments import loop_spectra
from phenoz.cosmology.theory.parameters import (
    SLOW,
    Parameters,
    cosmology_of,
    early_w,
    omega_cold,
    s8_per_sigma8,
)
from phenoz.cosmology.theory.spectra import ELL, Tables, pack, redshift_nodes
from phenoz.errors import InputError, require_extra

# Where CAMB stops, in 1/Mpc.
K_MAX = {"halofit": 7.0, "hmcode": 10.0}
EARLY_DARK_ENERGY = "w + wa must be negative, or dark energy would dominate the early universe"

_PIVOT_K, _RUN_A_S = 0.05, 2e-9
_GROWTH_K = 0.03
_HELIUM = 0.2454
_STEP_IN_LOG_A = 0.09
# Looser steps in time save a fifth of a run, and move the power by about 1e-6.
_TOLERANCE_BOOST = 0.1
_COARSE_K_BOOST = 0.6
_RUNS_KEPT, _TABLES_KEPT = 24, 512


class CosmologyError(InputError):
    """A cosmology that is unphysical, or that CAMB cannot compute."""


@dataclass(frozen=True, eq=False)
class CambSpectra:
    """Computes tables with CAMB, for a flat universe with three neutrinos of equal mass.

    Dark energy has w(a) = w + wa (1 - a), and may cross -1 (PPF; Fang, Hu and Lewis 2008).
    It remembers recent work: a new `a_s`, `s8`, `n_s` or `log_t_agn` reuses the transfer
    functions, and a repeated cosmology costs nothing.

    CAMB stops at k = 7/Mpc, or 10/Mpc with HMcode. The power is extrapolated from there, which
    misses HMcode's rise from stars. Halofit was fitted to constant w; with `wa` it takes w(a) at
    each redshift, as in CAMB, CosmoSIS and LSST's requirements document. CCL's own halofit differs
    from that by over 1%.

    Parameters
    ----------
    nonlinear
        "halofit" (Takahashi et al. 2012) or "hmcode" (Mead et al. 2021), which has baryon
        feedback if the parameters include `log_t_agn`.
    z_max
        The highest redshift of the tables: see `z_max_for`.
    coarse
        Whether to solve at fewer wavenumbers, which takes a third less time and moves the power by
        about 0.1%.
    """

    nonlinear: str = "halofit"
    z_max: float = 3.1
    coarse: bool = False

    def __post_init__(self) -> None:
        if self.nonlinear not in K_MAX:
            raise InputError(
                f'the nonlinear model is "halofit" or "hmcode", not "{self.nonlinear}"'
            )
        require_extra("cosmo", "camb", "fastpt")

    def tables(self, parameters: Parameters) -> Tables:
        """Return the tables of distance, growth and power.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,).

        Returns
        -------
        Tables
            A batch, or one if the cosmological parameters are all scalars.
        """
        rows, _, sigma8 = zip(*(self.row(point) for point in self._points(parameters)), strict=True)
        omega_m = cosmology_of(parameters, self.nonlinear)["omega_m"]
        return Tables.unpack(np.array(rows), omega_m, np.array(sigma8))

    def amplitudes(self, parameters: Parameters) -> dict[str, FloatArray]:
        """Return all three measures of the amplitude of the power spectrum.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,). They have one of `a_s` and
            `s8`.

        Returns
        -------
        dict
            `a_s`, `sigma8` and `s8`, each of shape (batch or 1,).
        """
        pairs = [self._normalised(point)[1:] for point in self._points(parameters)]
        a_s, sigma8 = np.transpose(pairs)
        return {"a_s": a_s, "sigma8": sigma8, "s8": sigma8 * s8_per_sigma8(parameters)}

    def linear_power(self, parameters: Parameters, k: FloatArray) -> FloatArray:
        """Return the linear power spectrum of matter today.

        Parameters
        ----------
        parameters
            One value of each of the theory's parameters.
        k
            Wavenumbers, in h/Mpc.

        Returns
        -------
        ndarray
            P(k) in (Mpc/h)³, in the shape of `k`.
        """
        (point,) = self._points(parameters)
        run, a_s, _ = self._normalised(point)
        return run.linear_power(k, a_s, point["n_s"])

    def row(self, point: dict[str, float]) -> tuple[FloatArray, float, float]:
        """Return one cosmology in the form that an emulator is trained on.

        Parameters
        ----------
        point
            The cosmological parameters.

        Returns
        -------
        row : ndarray
            Shape (numbers,): the packed tables.
        a_s, sigma8 : float
            Its amplitudes.

        Raises
        ------
        CosmologyError
            If it is unphysical, or CAMB fails.
        """
        (whole,) = self._points(point)
        return self._row(tuple(sorted(whole.items())))

    @cached_property
    def _run(self) -> Callable[..., "_TransferRun"]:
        return lru_cache(_RUNS_KEPT)(self._new_run)

    @cached_property
    def _row(self) -> Callable[..., tuple[FloatArray, float, float]]:
        return lru_cache(_TABLES_KEPT)(self._new_row)

    def _points(self, parameters: Parameters) -> Iterator[dict[str, float]]:
        cosmology = cosmology_of(parameters, self.nonlinear)
        for values in zip(*cosmology.values(), strict=True):
            yield dict(zip(cosmology, map(float, values), strict=True))

    def _normalised(self, point: dict[str, float]) -> tuple["_TransferRun", float, float]:
        """Return a cosmology's transfer functions, a_s and sigma8."""
        positive = [point[name] for name in ("omega_b", "h", "a_s", "s8") if name in point]
        if not (min(positive) > 0 and point["m_nu"] >= 0 and omega_cold(point)[0] > 0):
            raise CosmologyError(
                f"the cosmology {point} is unphysical: omega_m must exceed the density of baryons "
                "and neutrinos, and no density or amplitude may be negative"
            )
        if early_w(point)[0] >= 0:
            raise CosmologyError(EARLY_DARK_ENERGY)
        run = self._run(tuple(point[name] for name in SLOW))
        variance_per_a_s = _variance(lambda k: run.linear_power(k, 1.0, point["n_s"]))
        if "a_s" in point:
            return run, point["a_s"], float(np.sqrt(point["a_s"] * variance_per_a_s))
        sigma8 = point["s8"] / float(s8_per_sigma8(point)[0])
        return run, sigma8**2 / variance_per_a_s, sigma8

    def _new_run(self, slow: tuple[float, ...]) -> "_TransferRun":
        point = dict(zip(SLOW, slow, strict=True))
        return _guarded(lambda: _TransferRun(point, self), point)

    def _new_row(self, items: tuple[tuple[str, float], ...]) -> tuple[FloatArray, float, float]:
        point = dict(items)
        run, a_s, sigma8 = self._normalised(point)
        row = _guarded(lambda: run.row(a_s, point["n_s"], point.get("log_t_agn")), point)
        return row, a_s, sigma8


class _TransferRun:
    """CAMB's transfer functions, and all that does not depend on the primordial spectrum."""

    def __init__(self, point: dict[str, float], spectra: CambSpectra) -> None:
        import camb

        self.h, self.nonlinear, z_max = point["h"], spectra.nonlinear, spectra.z_max
        self.z_nodes = redshift_nodes(z_max)
        count = max(8, int(np.log1p(z_max) / _STEP_IN_LOG_A) + 2)
        self.log_expansion = np.linspace(0, np.log1p(z_max), count)
        settings = _settings(point, np.expm1(self.log_expansion), spectra)
        self.results = camb.get_transfer_functions(settings)
        k, _, power = self.results.get_linear_matter_power_spectrum()
        self.log_k = np.log(k)
        self.linear = CubicSpline(self.log_k, np.log(power[0]))
        log_growth = CubicSpline(self.log_k, np.log(power / power[0]), axis=1)(np.log(_GROWTH_K))
        self.background = np.array(
            [
                self.results.comoving_radial_distance(self.z_nodes) * self.h,
                self.results.hubble_parameter(self.z_nodes) / (100 * self.h),
                np.exp(self._at_nodes(log_growth) / 2),
            ]
        )

    def linear_power(self, k: FloatArray, a_s: float, n_s: float) -> FloatArray:
        primordial = a_s / _RUN_A_S * (k * self.h / _PIVOT_K) ** (n_s - 1)
        return primordial * np.exp(_continued(self.linear, np.log(k)))

    def row(self, a_s: float, n_s: float, log_t_agn: float | None) -> FloatArray:
        settings = self.results.Params
        settings.InitPower.set_params(As=a_s, ns=n_s, pivot_scalar=_PIVOT_K)
        settings.NonLinear = "NonLinear_pk"
        if self.nonlinear == "halofit":
            settings.NonLinearModel.set_params("takahashi")
        elif log_t_agn is None:
            settings.NonLinearModel.set_params("mead2020")
        else:
            settings.NonLinearModel.set_params("mead2020_feedback", HMCode_logT_AGN=log_t_agn)
        power = self.results.get_nonlinear_matter_power_spectrum(have_power_spectra=False)[2]
        pieces = CubicSpline(self.log_k, self._at_nodes(np.log(power)).T).c
        log_power = [
            _continued(PPoly(pieces[..., node], self.log_k), np.log((ELL + 0.5) / distance))
            for node, distance in enumerate(self.background[0])
        ]
        loops = loop_spectra(lambda k: self.linear_power(k, a_s, n_s))
        return pack(self.background, np.array(log_power), loops)

    def _at_nodes(self, values: FloatArray) -> FloatArray:
        return CubicSpline(self.log_expansion, values)(np.log1p(self.z_nodes))


def _settings(point: dict[str, float], redshifts: FloatArray, spectra: CambSpectra) -> Any:
    import camb

    settings = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
    h_squared = point["h"] ** 2
    settings.set_cosmology(
        H0=100 * point["h"],
        ombh2=point["omega_b"] * h_squared,
        omch2=float(omega_cold(point)[0]) * h_squared,
        mnu=point["m_nu"],
        num_massive_neutrinos=3 if point["m_nu"] > 0 else 0,
        nnu=3.046,
        YHe=_HELIUM,
    )
    settings.set_dark_energy(w=point["w"], wa=point["wa"], dark_energy_model="ppf")
    settings.InitPower.set_params(As=_RUN_A_S, ns=1.0, pivot_scalar=_PIVOT_K)
    k_max = K_MAX[spectra.nonlinear]
    settings.set_matter_power(redshifts[::-1], kmax=k_max, nonlinear=False, silent=True)
    settings.Accuracy.IntTolBoost = _TOLERANCE_BOOST
    if spectra.coarse:
        settings.Accuracy.TransferkBoost = _COARSE_K_BOOST
    return settings


def _guarded(compute: Callable[[], Any], point: dict[str, float]) -> Any:
    """Turn CAMB's failures, and spectra that are not positive, into `CosmologyError`."""
    from camb.baseconfig import CAMBError, CAMBFortranError

    try:
        with np.errstate(invalid="raise", divide="raise"):
            return compute()
    except (CAMBError, CAMBFortranError, ValueError, FloatingPointError) as error:
        raise CosmologyError(f"CAMB cannot compute the cosmology {point}: {error}") from error


def _continued(spline: PPoly, x: FloatArray) -> FloatArray:
    """Evaluate ln P at x = ln k, continuing it beyond the spline's ends.

    Below, it is a power law. Above, its curvature dies away, which follows halofit to a few
    percent up to 100 h/Mpc; a power law would be 60% high there.
    """
    # Differences over a fixed span do not jump when CAMB's sampling of k changes.
    span, decay = 0.3, 0.4
    low, high = spline.x[[0, -1]]
    first, second, *top = spline([low, low + span, high - 2 * span, high - span, high])
    curvature = (top[0] - 2 * top[1] + top[2]) / span**2
    final_slope = (top[2] - top[1]) / span + curvature * (span / 2 + decay)
    below, above = np.minimum(x - low, 0), np.maximum(x - high, 0)
    tails = (second - first) / span * below + final_slope * above
    return spline(np.clip(x, low, high)) + tails + curvature * decay**2 * np.expm1(-above / decay)


def _variance(power: Callable[[FloatArray], FloatArray], radius: float = 8.0) -> float:
    """Return the variance of the density in spheres."""
    k = np.geomspace(1e-4, 30, 1500)
    window = 3 * spherical_jn(1, k * radius) / (k * radius)
    return float(np.trapezoid(k**3 * power(k) * window**2, np.log(k)) / (2 * np.pi**2))
