"""What each difference between our models and KiDS-1000's or HSC Y3's own does to S8, by refits."""

from dataclasses import replace

import numpy as np
import pyccl
from harness import table
from published_chains import MAX_OFFSET, PUBLISHED
from scipy.interpolate import make_interp_spline

import phenoz
from phenoz.cosmology.inference import (
    GaussianCopula,
    Prior,
    PsfTerms,
    best_fit,
    build_analysis,
    emulator_source,
    fisher_covariance,
)
from phenoz.cosmology.theory import COSMOLOGICAL
from phenoz.cosmology.twopoint import XIM, XIP
from phenoz.export.twopoint import read_twopoint

BOX = {"omega_m": (0.15, 0.45), "s8": (0.65, 0.9)}
#: Both surveys' range of HMcode-2016's amplitude, and its middle.
BARYONS = (2.0, 2.565, 3.13)
#: KiDS's error on its mean shear, whose square adds to xi+.
MEAN_SHEAR = 2.3e-4
#: The PSF's terms, as moments, must give the S8 that fitting their amplitudes does, to this.
MAX_PSF_OFFSET = 0.002


def as_normal(prior):
    """Give a flat prior a peak, so that a fit stays near the posterior's mean and off the walls."""
    return prior if prior.sigma else replace(prior, mean=prior.centre, sigma=prior.std)


class Refits:
    """An analysis, with an emulator and a first fit."""

    def __init__(self, analysis):
        box = {n: p.reach for n, p in analysis.priors.items() if n in COSMOLOGICAL and n != "a_s"}
        box |= BOX
        self.analysis, self.emulator = analysis, emulator_source(analysis)(box, 30)
        self.priors = {n: as_normal(p) for n, p in analysis.priors.items() if n != "a_s"}
        self.priors |= {"omega_m": as_normal(Prior(*BOX["omega_m"])), "s8": Prior(*BOX["s8"])}
        self.best = {n: v for n, v in analysis.fiducial.items() if n != "a_s"} | {"s8": 0.78}
        self.layout = analysis.data.layout.take(analysis.kept)
        self.best = self.fit()[0]

    def fit(self, analysis=None, change=lambda theory, _: theory, **priors):
        """Return the best fit, S8's error and chi-square. A prior of None fixes a parameter."""
        analysis = analysis or self.analysis
        plain = analysis.likelihood(analysis.theory(self.best).with_spectra(self.emulator))
        likelihood = replace(plain, predict=lambda point: change(plain.predict(point), point))
        start = self.best | {name: prior.centre for name, prior in priors.items() if prior}
        varied = {name: prior for name, prior in (self.priors | priors).items() if prior}
        best = best_fit(likelihood.residuals, start, varied)
        # The box's limits on S8 are the emulator's, and no prior.
        covariance = fisher_covariance(likelihood, best, varied)
        variance = covariance.diagonal()[list(varied).index("s8")]
        error = (1 / variance - varied["s8"].std ** -2) ** -0.5
        return best, error, np.sum(likelihood.residuals(best) ** 2)

    def by_ccl(self, neutrinos="equal", **nonlinear):
        """Return CCL's lensing signal at the first fit, with these settings of CAMB."""
        at, nz, layout = self.best, self.analysis.data.sources, self.layout
        cosmology = pyccl.Cosmology(
            Omega_c=at["omega_m"] - at["omega_b"] - at["m_nu"] / 93.14 / at["h"] ** 2,
            Omega_b=at["omega_b"], h=at["h"], n_s=at["n_s"], m_nu=at["m_nu"], mass_split=neutrinos,
            A_s=self.emulator.amplitudes(at)["a_s"].item(), matter_power_spectrum="camb",
            extra_parameters={"camb": {"kmax": 20} | nonlinear},
        )  # fmt: skip
        tracers = [pyccl.WeakLensingTracer(cosmology, dndz=(nz.z_mid, n)) for n in nz.density]
        ell, values = np.geomspace(1, 6e4, 300), np.empty(len(layout))
        for first, second in set(zip(layout.first, layout.second, strict=True)):
            spectrum = pyccl.angular_cl(cosmology, tracers[first], tracers[second], ell)
            for statistic, kind in ((XIP, "GG+"), (XIM, "GG-")):
                rows = (layout.first == first) & (layout.second == second)
                rows &= layout.statistic == statistic
                values[rows] = pyccl.correlation(
                    cosmology, ell=ell, C_ell=spectrum, theta=layout.angle[rows] / 60, type=kind
                )
        return values

    def with_their_power(self):
        """Refit with the theory scaled by CCL's ratio of their model to ours, at the first fit."""
        ours = self.by_ccl(
            halofit_version="mead2020_feedback", HMCode_logT_AGN=self.best["log_t_agn"]
        )
        theirs = [
            self.by_ccl(
                "normal", halofit_version="mead2016",
                HMCode_A_baryon=amplitude, HMCode_eta_baryon=0.98 - 0.12 * amplitude,
            )
            for amplitude in BARYONS
        ]  # fmt: skip
        ratio = make_interp_spline(BARYONS, np.array(theirs) / ours, k=2)
        return self.fit(
            change=lambda theory, point: theory * ratio(point["baryons"]),
            baryons=as_normal(Prior(BARYONS[0], BARYONS[-1])),
            log_t_agn=None,
        )


def kids():
    refits = Refits(
        build_analysis(read_twopoint(PUBLISHED["kids-1000"][0]), phenoz.load_model("kids-1000"))
    )
    is_xip = refits.layout.statistic == XIP
    return {
        "`kids-1000`": refits.fit(),
        "HMcode-2016, and neutrinos of unequal mass": refits.with_their_power(),
        "An uncertain mean shear": refits.fit(
            change=lambda theory, point: theory + is_xip * np.c_[point["squared"]],
            squared=Prior(mean=MEAN_SHEAR**2, sigma=np.sqrt(2) * MEAN_SHEAR**2),  # Its moments.
        ),
    }


def hsc_inputs():
    path = PUBLISHED["hsc-y3"][0]
    nz, templates, prior = (
        np.load(path.with_name(f"{name}.npz"))
        for name in ("desi_clustering_nz", "psf_systematics", "psf_prior")
    )
    density = np.array([nz[f"{number}/nz_mean_mu"] for number in range(1, 5)])
    sources = phenoz.RedshiftDistribution(nz["z"], density[:, 1:] + density[:, :-1])
    correlations, root = (templates["sys1"] + templates["sys2"])[:4, :4].T, prior["jacobian"]
    psf = PsfTerms(templates["r"], correlations, prior["center"], root @ root.T)
    return replace(read_twopoint(path), sources=sources), psf


def hsc():
    data, psf = hsc_inputs()
    refits = Refits(build_analysis(data, phenoz.load_model("hsc-y3"), psf=psf))
    layout, angle = refits.layout, data.layout.angle
    narrow = replace(data.layout, angle_min=0.99 * angle, angle_max=1.01 * angle)
    without = build_analysis(data, phenoz.load_model({"base": "hsc-y3", "psf_files": None}))
    amplitudes = GaussianCopula.normal([f"psf_{n}" for n in range(4)], psf.mean, psf.covariance)
    forms = make_interp_spline(np.log(psf.angle), psf.correlations, k=1)(np.log(layout.angle))

    def with_psf(theory, point):
        a = np.transpose(list(amplitudes.values(point).values()))
        return theory + (layout.statistic == XIP) * np.einsum("bi,pij,bj->bp", a, forms, a)

    return {
        "`hsc-y3`": refits.fit(),
        "HMcode-2016, and neutrinos of unequal mass": refits.with_their_power(),
        "The theory at each bin's centre, and not its mean": refits.fit(
            build_analysis(replace(data, layout=narrow), phenoz.load_model("hsc-y3"), psf=psf)
        ),
        "The PSF's four amplitudes fitted": refits.fit(without, with_psf, **amplitudes.priors),
        "No PSF terms, which is neither's model": refits.fit(without),
    }


def main():
    rows, offsets = [], {}
    for fits in (kids(), hsc()):
        first = next(iter(fits.values()))[0]["s8"]
        for name, (best, error, chi2) in fits.items():
            offsets[name] = max(offsets.get(name, 0), abs(best["s8"] - first))
            change = "" if name.startswith("`") else f"{best['s8'] - first:+.4f}"
            rows.append([name, f"{best['s8']:.4f} ± {error:.4f}", change, f"{chi2:.1f}"])
    passed = offsets["The PSF's four amplitudes fitted"] < MAX_PSF_OFFSET
    passed &= max(offsets.values()) < MAX_OFFSET
    return passed, [table(["Model, or what is changed to theirs", "S8", "Change", "χ²"], rows)]
