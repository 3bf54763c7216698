"""The Core Cosmology Library's angular spectra and two-point vectors, to set beside ours."""

import numpy as np
import pyccl as ccl
from scipy.interpolate import CubicSpline

from phenoz.cosmology.legendre import bin_averaged_kernels
from phenoz.cosmology.theory import CambSpectra, Theory

ELL = np.geomspace(1, 100_000, 140)
# What CCL is given: linear alignments, and no shifts, stretches or shear calibration.
NLA = {"ia_a2": 0.0, "ia_b_ta": 0.0}


def ccl_cosmology(p, nonlinear):
    # With "halofit", CCL takes only the linear spectrum from CAMB, and with "takahashi" all.
    options = {"kmax": 20.0, "dark_energy_model": "ppf", "halofit_version": "takahashi"}
    if nonlinear == "hmcode":
        options["halofit_version"] = "mead2020_feedback" if "log_t_agn" in p else "mead2020"
        options["HMCode_logT_AGN"] = p.get("log_t_agn", 7.8)
    return ccl.Cosmology(
        Omega_c=p["omega_m"] - p["omega_b"] - p["m_nu"] / (93.14 * p["h"] ** 2),
        Omega_b=p["omega_b"],
        h=p["h"],
        n_s=p["n_s"],
        A_s=p["a_s"],
        w0=p["w"],
        wa=p.get("wa", 0.0),
        m_nu=p["m_nu"],
        mass_split="equal",
        matter_power_spectrum="halofit" if nonlinear == "halofit" else "camb",
        extra_parameters={"camb": options},
    )


def ccl_tracers(cosmology, data, p):
    def with_ends(distribution, index):
        z, density = distribution.z_mid, distribution.density[index]
        return np.append(z, 2 * z[-1] - z[-2]), np.append(density, 0)

    z = np.linspace(0, 4, 200)
    amplitude = p["ia_a1"] * ((1 + z) / (1 + p["ia_z0"])) ** p["ia_eta1"]
    sources = [
        ccl.WeakLensingTracer(cosmology, dndz=with_ends(data.sources, i), ia_bias=(z, amplitude))
        for i in range(data.sources.n_bins)
    ]
    return sources + [
        ccl.NumberCountsTracer(
            cosmology,
            has_rsd=False,
            dndz=with_ends(data.lenses, i),
            bias=(z, np.full_like(z, p[f"bias_{i + 1}"])),
            mag_bias=(z, np.full_like(z, (p[f"magnification_{i + 1}"] + 2) / 5)),
        )
        for i in range(data.lenses.n_bins)
    ]


def ccl_spectra(data, parameters, nonlinear):
    """Return CCL's Limber spectra at `ELL`, with the sources' as those of the convergence."""
    cosmology = ccl_cosmology(parameters, nonlinear)
    tracers = ccl_tracers(cosmology, data, parameters)
    spectra = np.zeros((len(tracers), len(tracers), len(ELL)))
    for i, j in zip(*np.triu_indices(len(tracers)), strict=True):
        spectra[i, j] = spectra[j, i] = ccl.angular_cl(
            cosmology, tracers[i], tracers[j], ELL, limber_integration_method="spline"
        )
    spin = np.sqrt(np.maximum((ELL + 2) * (ELL - 1) / (ELL * (ELL + 1)), 1e-3))
    spectra[: data.sources.n_bins] /= spin
    spectra[:, : data.sources.n_bins] /= spin
    return spectra


def tracer_numbers(layout, sources):
    """Return each point's two places among `ccl_tracers`, given the number of source bins."""
    return (np.column_stack([layout.first, layout.second]) + sources * layout.is_lens).T


def projected(data, spectra):
    """Sum the spectra over every multipole to 60,000."""
    layout, ell = data.layout, np.arange(1, 60_001)
    first, second = tracer_numbers(layout, data.sources.n_bins)
    taper = np.cos(np.pi / 2 * np.clip(ell / 30_000 - 1, 0, 1)) ** 2
    keys, vector = np.array([layout.statistic, first, second]).T, np.empty(len(layout))
    edges, angle = np.unique([layout.angle_min, layout.angle_max], axis=1, return_inverse=True)
    kernels = {s: bin_averaged_kernels(s, *edges, ell[-1])[:, 1:] for s in set(layout.statistic)}
    for key in np.unique(keys, axis=0):
        points = (keys == key).all(axis=1)
        spectrum = CubicSpline(np.log(ELL), ELL * spectra[key[1], key[2]])(np.log(ell)) / ell
        vector[points] = (kernels[key[0]] @ (spectrum * taper))[angle[points]]
    return vector


def compare(vectors, changes, nonlinear):
    """Return our spectra and CCL's, and the distances between the shear and the 3x2pt vectors."""
    data, parameters = vectors.data, vectors.parameters("maglim_fid") | NLA | changes
    theory = Theory(
        data.layout,
        data.sources,
        data.lenses,
        CambSpectra(nonlinear),
        reference=parameters,
        non_limber=False,
        rsd=False,
    )
    expected = ccl_spectra(data, parameters, nonlinear)
    difference = theory.predict(parameters)[0] - projected(data, expected)
    shear = ~data.layout.is_lens.any(axis=1)
    solved = np.linalg.solve(data.take(shear).covariance, difference[shear])
    distances = difference[shear] @ solved, vectors.distance(difference, 0)
    return theory.angular_spectra(parameters, ELL), expected, *distances
