"""The likelihoods' rows of the benchmark: clustering against NumPy, and the others against CCL."""

import sys
from pathlib import Path

import numpy as np
import pyccl as ccl
from numpy.testing import assert_allclose
from pyccl import nl_pt
from timing import Row, median_seconds, seconds

from phenoz import load_model
from phenoz.cosmology.inference import Likelihood, Space, build_analysis, emulator_source, first_box
from phenoz.cosmology.theory import CambSpectra, Emulator, Theory
from phenoz.cosmology.twopoint import XIP, Layout, TwoPoint
from phenoz.export.twopoint import read_twopoint

sys.path.append(str(Path(__file__).resolve().parents[1] / "validation"))
import angular_spectra as lsst
import des_clustering
from cosmology.ccl_vectors import ccl_cosmology, ccl_tracers, tracer_numbers

BATCH, DRAWS = 250, 1 << 15
#: The most chi-square that may lie between the two shear vectors.
MAX_DIFFERENCE = 0.2
ELL = np.unique(np.geomspace(2, 60_000, 300).astype(int))


def with_ccl(data, p):
    """Return the shear vector with TATT, as CCL's own examples compute it."""
    neutrinos = p["m_nu"] / 93.14 / p["h"] ** 2
    cosmo = ccl.Cosmology(
        Omega_c=p["omega_m"] - p["omega_b"] - neutrinos,
        Omega_b=p["omega_b"],
        h=p["h"],
        n_s=p["n_s"],
        A_s=p["a_s"],
        m_nu=p["m_nu"],
        mass_split="equal",
    )
    z, layout = data.sources.z_mid, data.layout
    pivot = (1 + z) / (1 + p["ia_z0"])
    first, second = p["ia_a1"] * pivot ** p["ia_eta1"], p["ia_a2"] * pivot ** p["ia_eta2"]
    c1, delta, c2 = nl_pt.translate_IA_norm(
        cosmo, z=z, a1=first, a1delta=p["ia_b_ta"] * first, a2=second, Om_m2_for_c2=False
    )
    aligned = nl_pt.PTIntrinsicAlignmentTracer(c1=(z, c1), c2=(z, c2), cdelta=(z, delta))
    loops = nl_pt.EulerianPTCalculator(
        with_IA=True, cosmo=cosmo, log10k_min=-4, log10k_max=2, nk_per_decade=20
    )
    gi = loops.get_biased_pk2d(aligned, tracer2=nl_pt.PTMatterTracer())
    ee, bb = (loops.get_biased_pk2d(aligned, return_ia_bb=b_mode) for b_mode in (False, True))
    shear = [ccl.WeakLensingTracer(cosmo, dndz=(z, row)) for row in data.sources.density]
    shapes = [
        ccl.WeakLensingTracer(
            cosmo, dndz=(z, row), has_shear=False, ia_bias=(z, np.ones(len(z))), use_A_ia=False
        )
        for row in data.sources.density
    ]
    values = np.empty(len(layout))
    for i, j in np.unique(np.column_stack([layout.first, layout.second]), axis=0):
        terms = [(shear[i], shapes[j], gi), (shapes[i], shear[j], gi), (shapes[i], shapes[j], ee)]
        e_mode = ccl.angular_cl(cosmo, shear[i], shear[j], ELL) + sum(
            ccl.angular_cl(cosmo, a, b, ELL, p_of_k_a=power) for a, b, power in terms
        )
        b_mode = ccl.angular_cl(cosmo, shapes[i], shapes[j], ELL, p_of_k_a=bb)
        for sign, kind, plus in ((1, "GG+", True), (-1, "GG-", False)):
            rows = (layout.first == i) & (layout.second == j) & ((layout.statistic == XIP) == plus)
            spectrum = e_mode + sign * b_mode
            spectrum[-2:] = np.abs(spectrum[-2:])  # CCL extends it by a power law.
            values[rows] = ccl.correlation(
                cosmo,
                ell=ELL,
                C_ell=spectrum,
                theta=layout.angle[rows] / 60,
                type=kind,
            )
    return values


def clustering_row(data):
    prior = des_clustering.gaussian_prior(des_clustering.answers(data), 0)
    (group,), masses = des_clustering.likelihood(data, [0]).groups, [prior(np.arange(DRAWS))]
    assert_allclose(group.evaluate(masses), group.evaluate_in_numpy(masses), rtol=1e-10)
    return Row(
        f"Clustering likelihood of a DES lens bin, {masses[0].shape[1]} shells",
        median_seconds(lambda: group.evaluate(masses)) / DRAWS,
        "The twin",
        median_seconds(lambda: group.evaluate_in_numpy(masses)) / DRAWS,
        checked=DRAWS,
    )


def shear_row(path):
    analysis = build_analysis(read_twopoint(path), load_model("des-y3-shear"))
    box, fiducial = first_box(analysis.priors, {"a_s": 2.19e-9, "s8": 0.83}), analysis.fiducial
    emulator = emulator_source(analysis)(box, None)
    space = Space(fiducial, analysis.priors, box, emulator.amplitudes, emulator.covers)
    likelihood = analysis.likelihood(analysis.theory(fiducial).with_spectra(emulator))
    batch = space.fixed | space.from_unit(
        np.random.default_rng(0).uniform(0.2, 0.8, (BATCH, len(space.sampled)))
    )

    kept, theirs = analysis.data.take(analysis.kept), []
    peer = seconds(lambda: theirs.extend(with_ccl(kept, fiducial)))
    difference = likelihood.whitening @ (theirs - likelihood.predict(fiducial)[0])
    assert difference @ difference < MAX_DIFFERENCE, "The shear vector differs from CCL's."
    ours = median_seconds(lambda: likelihood.log_value(batch)) / BATCH
    return Row(f"Likelihood of DES Y3's {len(theirs)} shear points", ours, "CCL with CAMB", peer)


def spectra_row(folder):
    sources = lsst.binned("Y1_source", 0.05, folder=folder)
    lenses = lsst.binned("Y1_lens", 0.03, np.linspace(0.2, 1.2, 6), folder=folder)
    layout = Layout.of_bands(lsst.EDGES[: lsst.KEPT + 1], sources=5, lenses=5)
    point, camb = lsst.POINT | {"w": -0.9, "wa": -0.4}, CambSpectra(z_max=4.1)
    box = {"omega_m": (0.28, 0.35), "s8": (0.75, 0.9), "w": (-1.1, -0.8), "wa": (-0.6, 0.2)}
    theory = Theory(layout, sources, lenses, Emulator.train(camb, box, point), reference=point)

    def with_ccl():
        cosmology = ccl_cosmology(point, "takahashi")
        tracers = ccl_tracers(cosmology, TwoPoint(layout, None, None, sources, lenses), point)
        for i, j in tracer_numbers(layout, 5).T[:: lsst.KEPT]:
            ccl.angular_cl(cosmology, tracers[i], tracers[j], layout.angle[: lsst.KEPT])

    values, rng = theory.predict(point)[0], np.random.default_rng(0)
    likelihood = Likelihood(theory.predict, values, np.diag(1 / np.abs(values)))
    batch = {name: value for name, value in point.items() if name != "a_s"} | lsst.FIXED
    batch |= {name: rng.uniform(*ends, BATCH) for name, ends in box.items()}
    nuisances = [f"{name}_{i}" for name in ("m", "source_shift", "lens_shift") for i in range(1, 6)]
    batch |= {name: rng.normal(0, 0.005, BATCH) for name in (*nuisances, "ia_beta", "ia_eta_high")}
    ours = median_seconds(lambda: likelihood.log_value(batch)) / BATCH
    work = f"Likelihood of LSST Y1's {len(layout)} bands of C_l, with wa"
    return Row(work, ours, "CCL with CAMB", seconds(with_ccl))


def rows(data):
    yield clustering_row(data)
    yield shear_row(str(data / "cosmology/des_y3_shear_2pt.fits"))
    yield spectra_row(data / "surveys/lsst_srd")
