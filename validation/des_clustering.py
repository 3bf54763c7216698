"""The DES Y6 MagLim × BOSS measurements, and the priors of the reference answers."""

import numpy as np
from scipy.linalg import block_diag

from phenoz.clustering import ClusteringLikelihood, CrossCorrelation, triangles
from phenoz.uncertainty import ThreeStepDirichlet

FINE = np.arange(0, 4.051, 0.002)


def answers(data_dir):
    with np.load(data_dir / "clustering/lens_wz_check.npz") as arrays:
        return dict(arrays)


def measurement(data_dir, bins):
    with np.load(data_dir / "clustering/maglim_boss_wz_2024oct.npz") as des:
        z = des["z_ref"]
        return CrossCorrelation(
            "boss",
            z - 0.015,
            z + 0.015,
            des["w"][bins],
            block_diag(*des["cov"][bins]),
            des["b_ref"],
            des["b_ref_err"],
            reference_magnification=np.tile(des["alpha_ref_prior"], (len(z), 1)),
            magnification=des["alpha_lens_prior"][bins],
            systematics=des["sys_sigma"][bins],
        )


def likelihood(data_dir, bins, shells=slice(None)):
    basis = triangles(answers(data_dir)["z"], FINE)[shells]
    return ClusteringLikelihood.from_measurements(
        [measurement(data_dir, bins)], FINE, [basis] * len(bins), joint=False
    )


def gaussian_prior(check, index):
    """Return a function of the draws' numbers."""
    variance, axes = np.linalg.eigh(check["cov"][index])
    root = (axes * np.sqrt(variance.clip(min=0))).T

    def draw(numbers):
        rng = np.random.default_rng([index, numbers[0]])
        return check["mean"][index] + rng.standard_normal((len(numbers), len(root))) @ root

    return draw


def dirichlet_prior(check, index):
    counts, deep = check["N_R"][index], check["N_D"][index]
    shell, cell = np.nonzero(counts)
    target = (counts[shell, cell] / counts.sum(axis=0)[cell] * deep[cell])[:, None]
    sampler = ThreeStepDirichlet.from_counts(
        shell, cell, counts[shell, cell], deep, check["V_R"], check["V_D"], target
    )
    return lambda numbers: sampler.draw(index, numbers)[:, 0]
