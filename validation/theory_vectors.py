"""The two-point theory against CosmoSIS and CCL, and the emulator against CAMB."""

from time import process_time

import numpy as np
from cosmology import ccl_vectors as ccl
from cosmology import des_vectors as des
from harness import DATA, table

from phenoz.cosmology.theory import COSMOLOGICAL, CambSpectra, Emulator, Theory

SHEAR_LIMIT, WHOLE_LIMIT = 0.1, 1.0
SHEAR_NAMES = [f"shear_{name}" for name in ("fid", "noIA", "campos_t5", "offset", "bestfit")]
MAGLIM_NAMES = [f"maglim_{name}" for name in ("fid", "near_a", "near_b", "offset")]
VARIANTS = {
    "maglim_fid_nonlimber_norsd": {"rsd": False},
    "maglim_fid_limber": {"rsd": False, "non_limber": False},
}
AGAINST_CCL = {
    "Halofit, w = -0.7": ("halofit", {"w": -0.7}),
    "Halofit, w = -1.4, no neutrino mass": ("halofit", {"w": -1.4, "m_nu": 0.0}),
    "HMcode, no feedback": ("hmcode", {}),
    "HMcode, log T_AGN = 8, w = -0.8": ("hmcode", {"log_t_agn": 8.0, "w": -0.8}),
}
# The priors of Campos et al. (2024), Table 5, with a range of S8 in place of A_s.
WIDE_BOX = {
    "omega_m": (0.1, 0.9),
    "omega_b": (0.03, 0.07),
    "h": (0.55, 0.91),
    "n_s": (0.87, 1.07),
    "m_nu": (0.049, 0.6),
    "s8": (0.55, 1.0),
}
DRAWS = 24


def theory_of(vectors, spectra, name, **options):
    data, reference = vectors.data, vectors.parameters(name)
    return Theory(data.layout, data.sources, data.lenses, spectra, reference=reference, **options)


def against_cosmosis(shear, maglim, spectra, emulator):
    """Return whether CAMB passes, and a table. Non-Limber terms are those of `maglim_fid`."""
    cases = [(shear, name, name, {}) for name in SHEAR_NAMES]
    cases += [(maglim, name, name, {}) for name in MAGLIM_NAMES]
    cases += [(maglim, name, "maglim_fid", options) for name, options in VARIANTS.items()]
    passed, rows = True, []
    for vectors, name, point, options in cases:
        theory = theory_of(vectors, spectra, "maglim_fid", **options)
        direct, emulated = (
            vectors.distance(each.predict(vectors.parameters(point)), vectors.cosmosis(name))
            for each in (theory, theory.with_spectra(emulator))
        )
        limit = SHEAR_LIMIT if vectors is shear else WHOLE_LIMIT
        passed &= bool(direct < limit)
        rows.append([f"`{name}`", len(theory.layout), f"{direct:.3f}", f"{emulated:.3f}", limit])
    header = ["CosmoSIS vector", "Points", "D, CAMB", "D, emulator", "Limit for CAMB"]
    return passed, table(header, rows)


def against_ccl(maglim):
    passed, rows = True, []
    for name, (nonlinear, changes) in AGAINST_CCL.items():
        *_, shear, whole = ccl.compare(maglim, changes, nonlinear)
        passed &= bool(shear < SHEAR_LIMIT and whole < WHOLE_LIMIT)
        rows.append([name, f"{shear:.3f}", f"{whole:.3f}"])
    return passed, table(["Against CCL (Limber, NLA)", "D, shear", "D, 3x2pt"], rows)


def posterior_like(maglim, size):
    """Return draws spread like DES Y3's shear posterior, with every nuisance parameter varying."""
    rng = np.random.default_rng(7)
    draws = {name: rng.uniform(*ends, size) for name, ends in WIDE_BOX.items()}
    draws["omega_m"] = 0.293 * np.exp(0.2 * rng.normal(size=size))
    draws["s8"] = rng.normal(0.764, 0.033, size)
    return draws | {
        name: value + 0.01 * rng.normal(size=size)
        for name, value in maglim.parameters("maglim_fid").items()
        if name not in COSMOLOGICAL
    }


def milliseconds(theory, parameters, size):
    start, repeats = process_time(), 1000 // size
    for _ in range(repeats):
        theory.predict(parameters)
    return 1000 * (process_time() - start) / (repeats * size)


def against_camb(shear, maglim, spectra, emulator):
    passed, rows, draws = True, [], posterior_like(maglim, DRAWS)
    for name, vectors, limit in (("Shear", shear, 0.1), ("3x2pt", maglim, 0.5)):
        direct = theory_of(vectors, spectra, "maglim_fid")
        emulated = direct.with_spectra(emulator)
        distances = vectors.distance(emulated.predict(draws), direct.predict(draws))
        median, high = np.percentile(distances, [50, 95])
        passed &= bool(high < limit)
        times = [milliseconds(emulated, posterior_like(maglim, n), n) for n in (25, 250)]
        rows.append([name, f"{median:.2g}", f"{high:.2g}", limit, *(f"{t:.2f}" for t in times)])
    header = ["Emulator against CAMB", "Median D", "95th percentile", "Limit"]
    return passed, table([*header, "CPU ms a vector, batches of 25", "Batches of 250"], rows)


def main():
    shear, maglim = (des.Vectors.read(DATA, name) for name in (des.SHEAR, des.MAGLIM))
    spectra, start = CambSpectra(), process_time()
    emulator = Emulator.train(spectra, WIDE_BOX, {})
    note = (
        f"The emulator spans the priors of Campos et al., and trained in "
        f"{process_time() - start:.0f} CPU seconds. It is compared with CAMB at {DRAWS} new "
        "cosmologies, spread like the DES Y3 shear posterior."
    )
    passed, tables = zip(
        against_cosmosis(shear, maglim, spectra, emulator),
        against_ccl(maglim),
        against_camb(shear, maglim, spectra, emulator),
        strict=True,
    )
    return all(passed), [*tables[:2], note, tables[2]]
