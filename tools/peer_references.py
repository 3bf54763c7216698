"""Write tests/references/: the DES codes' answers for synthetic galaxies.

The codes run as black boxes, in an environment of their own that does not hold phenoz:

    python -m venv PEER
    PEER/bin/pip install pz-rail-sompz==0.0.4 fitsio twopoint
    git clone https://github.com/AndresaCampos/sompz_y6 CHECKOUT
    PEER/bin/python tools/peer_references.py CHECKOUT

pz-rail-sompz trains the maps, assigns galaxies and makes the unweighted n(z). The DES scripts of
sompz_y6 add what it lacks: weights, conditioning on the bin, and the pile-up. Each file's `made_by`
holds the versions.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from rail.estimation.algos import som as rail_som
from rail.estimation.algos import sompz as rail_sompz

REFERENCES = Path(__file__).resolve().parents[1] / "tests/references"
#: Each map's side, its bands' wavelengths in microns, the median S/N of its galaxies, and how many
#: of them train it.
MAPS = {
    "wide": (16, [0.48, 0.64, 0.78, 0.92], 8, 3000),
    "deep": (12, [0.36, 0.48, 0.64, 0.78, 0.92, 1.25, 1.65, 2.15], 25, 2000),
}
ASSIGNED_ROWS = 1000
ERROR_FLOOR = 0.02  # As a fraction of the flux. The DES codes apply it in training alone.
N_DEEP, N_WIDE = 49, 36
DES_DEEP_CELLS = 4096  # The DES scripts take no other number.
Z_STEP, PILE_UP = 0.01, 3.0
TOMOGRAPHIC_EDGES = [0.0, 0.4, 0.7, 1.1, 2.0]


def rounded(values):
    """Keep three digits of an input, before any code sees it, so that the files compress well."""
    return values.astype(np.float16).astype(float)


def photometry(rng, count, wavelengths, median_snr):
    """Return redshifts, noisy fluxes and errors of power laws with a redshifted 4000 Å break."""
    z = rng.gamma(3, 0.27, (count, 1))
    slope, depth = rng.normal(0.8, 0.6, (count, 1)), rng.uniform(0, 1.5, (count, 1))
    blueward = 1 / (1 + (np.array(wavelengths) / (0.4 * (1 + z))) ** 12)
    level = median_snr * rng.lognormal(0, 1.4, (count, 1))
    flux = level * (np.array(wavelengths) / 0.8) ** slope * np.exp(-depth * blueward)
    flux_err = rng.lognormal(0, 0.25, flux.shape)
    return rounded(z[:, 0]), rounded(rng.normal(flux, flux_err)), rounded(flux_err)


def map_reference(seed, side, wavelengths, median_snr, training_rows):
    """Return a map that pz-rail-sompz trains, and its cells and distances for other galaxies."""
    rng = np.random.default_rng(seed)
    _, train_flux, train_err = photometry(rng, training_rows, wavelengths, median_snr)
    z, flux, err = photometry(rng, ASSIGNED_ROWS, wavelengths, median_snr)
    # The peer draws its first cells, and then its order, from NumPy's global state.
    same_draws = np.random.RandomState(seed)
    np.random.seed(seed)  # noqa: NPY002
    arrays = {
        "shape": [side, side],
        "train_flux": train_flux,
        "train_err": train_err,
        "train_init_index": same_draws.choice(training_rows, side**2, replace=False),
        "train_order": same_draws.permutation(training_rows),
        "z": z,
        "flux": flux,
        "err": err,
    }

    metric = rail_som.AsinhMetric(lnScaleSigma=0.4, lnScaleStep=0.03)
    som = rail_som.NoiseSOM(
        metric,
        train_flux,
        train_err,
        rail_som.hFunc(training_rows, sigma=(30, 1)),
        shape=(side, side),
        minError=ERROR_FLOOR,
        logF=True,
        initialize="sample",
    )
    arrays["weights"] = som.weights
    for prefix, errors in ("", err), ("capped_", np.maximum(err, ERROR_FLOOR * np.abs(flux))):
        arrays[f"{prefix}best_cell"], arrays[f"{prefix}best_d2"] = som.classify(flux, errors)
        arrays[f"{prefix}second_d2"] = np.sort(metric(som.weights, flux, errors), axis=0)[1]
    return arrays


def noisy_cells(rng, z, n_cells, scatter):
    """Return cells that follow redshift, with this scatter in cells."""
    position = n_cells * (1 - np.exp(-((z / 0.95) ** 1.6)))
    return np.clip(rng.normal(position, scatter), 0, n_cells - 1).astype(np.int16)


def calibration_inputs(rng):
    """Return deep galaxies, their injections and a wide sample, with the awkward cases.

    Galaxies are injected several times and some never detected. Some redshifts lie beyond the last
    bin, and beyond the pile-up. Two deep cells have no redshift. Of the last two wide cells, one
    has injections but no redshift, and the other no injection.
    """
    z = rng.gamma(3, 0.27, 2500)
    deep_cell = noisy_cells(rng, z, N_DEEP, 3)
    outlier = rng.random(len(z)) < 0.01
    z[outlier] = rng.uniform(2.5, 5, outlier.sum())
    known = (rng.random(len(z)) < 0.5) & ~np.isin(deep_cell, [11, 30])
    injected = rng.integers(1, 7, len(z))
    galaxy = np.repeat(np.arange(len(z), dtype=np.int16), rng.binomial(injected, 0.7))
    wide_cell = noisy_cells(rng, z[galaxy], N_WIDE - 2, 3)
    wide_cell[np.flatnonzero(~known[galaxy])[:20]] = N_WIDE - 2
    wide = np.append(noisy_cells(rng, rng.gamma(3, 0.27, 5000), N_WIDE - 2, 4), np.arange(N_WIDE))
    return {
        "n_deep": N_DEEP,
        "n_wide": N_WIDE,
        "z_edges": np.arange(-Z_STEP / 2, 6 + Z_STEP, Z_STEP),
        "tomo_edges": TOMOGRAPHIC_EDGES,
        "deep_cell": deep_cell,
        "deep_z": np.where(known, z, np.nan),
        "inj_deep_row": galaxy,
        "inj_wide_cell": wide_cell,
        "des_inj_weight": rng.integers(1, 9, len(galaxy)) / injected[galaxy],
        "wide_cell": wide,
        "wide_shear_weight": rng.integers(1, 9, len(wide)) / 8,
        "wide_snr": rounded(rng.lognormal(3.7, 1, len(wide))),
        "wide_size_ratio": rounded(rng.lognormal(0.4, 0.6, len(wide))),
        "response_grid": rounded(rng.uniform(0.5, 1.5, (20, 20))),
    }


def calibration_reference(seed, des, des_bins):
    """Return a sample, and both codes' transfer functions, bins and n(z) for it."""
    arrays = calibration_inputs(np.random.default_rng(seed))
    galaxy, z_edges, key = arrays["inj_deep_row"], arrays["z_edges"], "cell_wide_unsheared"
    injections = pd.DataFrame(
        {
            "Z": arrays["deep_z"][galaxy],
            "cell_deep": arrays["deep_cell"][galaxy],
            key: arrays["inj_wide_cell"],
            "overlap_weight": arrays["des_inj_weight"],
        }
    )
    redshifts = injections.dropna()
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, arrays["response_grid"])
        arrays["des_wide_weight"] = des.calculate_wide_overlap_weight(
            file.name, *(arrays[f"wide_{name}"] for name in ("snr", "size_ratio", "shear_weight"))
        )
    wide = pd.DataFrame({key: arrays["wide_cell"], "overlap_weight": arrays["des_wide_weight"]})

    # The DES scripts come last, so their transfer function and bins remain for what follows.
    for name, code, binning in ("rail", rail_sompz, rail_sompz), ("des", des, des_bins):
        weighted = name == "des"
        weight = injections["overlap_weight"] if weighted else np.ones(len(injections))
        transfer = code.calculate_pcchat(
            DES_DEEP_CELLS, N_WIDE, injections["cell_deep"], injections[key], weight
        )
        cells = binning.bin_assignment_spec(redshifts.copy(), N_DEEP, N_WIDE, TOMOGRAPHIC_EDGES)
        cell_bin = np.full(N_WIDE, -1)
        for number, members in cells.items():
            cell_bin[members] = number
        bins = binning.tomo_bins_wide_2d(cells)
        arrays[f"{name}_transfer"], arrays[f"{name}_cell_bin"] = transfer[:N_DEEP], cell_bin
        arrays[f"{name}_nz"] = code.redshift_distributions_wide(
            wide, redshifts, weighted, weighted, z_edges, transfer, tomo_bins=bins, cell_key=key
        )

    arrays["des_pz_c"] = des.get_deep_histograms(wide, redshifts, "Z", range(N_DEEP), True, z_edges)
    conditioned = np.array(
        [
            des.nz_bin_conditioned(wide, redshifts.copy(), True, True, each, z_edges, transfer, key)
            for each in bins.values()
        ]
    )
    z_mid = (z_edges[1:] + z_edges[:-1]) / 2
    edges, _, piled = des.pileup(conditioned, z_edges, z_mid, PILE_UP, Z_STEP, 1.0, len(bins))
    return arrays | {
        "des_nz_conditioned": conditioned,
        "des_piled_edges": edges,
        "des_nz_piled": piled,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a clone of AndresaCampos/sompz_y6")
    checkout = parser.parse_args().checkout
    if not (checkout / "sompz/functions_sompz.py").is_file():
        parser.error(f"{checkout} has no sompz/functions_sompz.py, so it is not sompz_y6")
    sys.path.insert(0, str(checkout))
    des, des_bins = (import_module(f"sompz.functions_{name}") for name in ("sompz", "WL"))
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True).strip()
    packages = [f"{name} {version(name)}" for name in ("pz-rail-sompz", "numpy", "pandas")]

    files = {"calibration": calibration_reference(0, des, des_bins)}
    for seed, (name, settings) in enumerate(MAPS.items(), 1):
        files[f"somf_{name}"] = map_reference(seed, *settings)
    REFERENCES.mkdir(exist_ok=True)
    for name, arrays in files.items():
        np.savez_compressed(REFERENCES / name, made_by=[f"sompz_y6 {commit}", *packages], **arrays)


if __name__ == "__main__":
    main()
