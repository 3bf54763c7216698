"""Sampling a posterior with nautilus, in batches and with checkpoints."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.inference.fitting import Likelihood
from phenoz.cosmology.inference.space import DERIVED, Posterior, Space
from phenoz.cosmology.theory import Parameters
from phenoz.errors import InputError

BATCH, TRIAL_POINTS = 250, 10_000
CALLS_PER_CHECKPOINT = 10 * BATCH
#: A small network bounds these smooth posteriors well, and training it is most of the cost.
NETWORK = {"hidden_layer_sizes": (48, 24), "max_iter": 60}
#: A bound costs as much as thousands of calls, so the next waits for this many sets of live points.
REPLACED_PER_BOUND = 2
#: The samples kept, as a multiple of the effective number.
KEPT_PER_EFFECTIVE = 4
#: Each sample draws the integrated parameters until the weights keep this share, or this often.
GOOD_EFFICIENCY, MOST_DRAWS = 0.7, 32


@dataclass(frozen=True, eq=False)
class Chain:
    """A posterior, its evidence, and what it cost.

    Attributes
    ----------
    posterior
        The weighted samples.
    log_evidence
        The natural logarithm, without the normalisation of the data's covariance.
    effective_samples
        The number of equally weighted samples that the sampler's are worth.
    calls
        How often the likelihood was evaluated.
    efficiency
        The share of effective samples left by the weights that make the integration of near-linear
        parameters exact.
    """

    posterior: Posterior
    log_evidence: float
    effective_samples: float
    calls: int
    efficiency: float


def sample(
    likelihood: Likelihood,
    space: Space,
    *,
    live_points: int,
    effective_samples: int,
    seed: int,
    checkpoint: Path | None,
    progress: Callable[[float, float], None],
) -> Chain:
    """Sample a posterior.

    Parameters
    ----------
    likelihood
        It may have parameters integrated out, which are then drawn for each sample.
    space
        The sampled parameters and their priors.
    live_points
        nautilus's live points.
    effective_samples
        The effective number of samples to reach.
    seed
        Fixes the result, whether or not the sampling is interrupted.
    checkpoint
        An HDF5 file to save the sampler in, and to go on from if it is there.
    progress
        Gets the logarithm of the prior volume still to explore, and the share of the effective
        samples that there are.

    Returns
    -------
    Chain
        Its posterior has the derived, the sampled and the integrated parameters.
    """
    from nautilus import Sampler
    from sklearn.exceptions import ConvergenceWarning

    def log_posterior(unit: FloatArray) -> FloatArray:
        sampled = space.from_unit(unit)
        value = space.log_weight(sampled)
        if (inside := np.isfinite(value)).any():
            value[inside] += likelihood.log_value(
                space.fixed | {n: v[inside] for n, v in sampled.items()}
            )
        return value

    trial = np.random.default_rng(0).random((TRIAL_POINTS, len(space.sampled)))
    if not np.isfinite(space.log_weight(space.from_unit(trial))).any():
        raise InputError(
            "they leave next to no cosmology that is possible. Widen that on a_s.", key="priors"
        )
    sampler = Sampler(
        lambda unit: unit,
        log_posterior,
        n_dim=max(len(space.sampled), 2),  # nautilus needs two, and ignores an unused one.
        n_live=live_points,
        n_update=REPLACED_PER_BOUND * live_points,
        n_networks=1,
        neural_network_kwargs=NETWORK,
        n_batch=BATCH,
        vectorized=True,
        seed=seed,
        filepath=checkpoint,
    )
    sampler.filepath = None  # It writes in place, where a kill would ruin the file.
    finished = False
    while not finished:
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            limit = sampler.n_like + CALLS_PER_CHECKPOINT
            finished = sampler.run(
                n_eff=effective_samples, n_like_max=limit, discard_exploration=True
            )
        if checkpoint is not None:
            _save(sampler, checkpoint)
        progress(
            sampler.log_v_live if not sampler.explored else -np.inf,
            sampler.explored * sampler.n_eff / effective_samples,
        )

    unit, log_weight, _ = sampler.posterior()
    rng = np.random.default_rng([seed, 1])
    rows, repeats = _resample(log_weight, KEPT_PER_EFFECTIVE * effective_samples, rng)
    posterior, correction = _completed(space.from_unit(unit[rows]), repeats, likelihood, space, rng)
    efficiency = _efficiency(correction, repeats)
    evidence = float(sampler.log_z + np.log(np.average(correction, weights=repeats)))
    return Chain(
        posterior, evidence, float(sampler.n_eff * efficiency), int(sampler.n_like), efficiency
    )


def _save(sampler: Any, checkpoint: Path) -> None:
    """Have nautilus write to memory, since HDF5 crashes the process when its own writes fail."""
    from nautilus import sampler as module

    content, partial = io.BytesIO(), checkpoint.with_suffix(".partial.hdf5")
    with module.h5py.File(content, "w") as file, patch.object(module, "h5py") as h5py:
        h5py.File.return_value = file
        sampler.write(partial, overwrite=True)
    try:
        partial.write_bytes(content.getbuffer())
        partial.replace(checkpoint)
    finally:
        partial.unlink(missing_ok=True)


def _resample(
    log_weight: FloatArray, count: int, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Return the rows that systematic resampling keeps, and how often it keeps each."""
    cumulative = np.cumsum(np.exp(log_weight - log_weight.max()))
    chosen = np.searchsorted(cumulative, (np.arange(count) + rng.random()) * cumulative[-1] / count)
    rows, repeats = np.unique(chosen, return_counts=True)
    return rows, repeats


def _completed(
    sampled: dict[str, FloatArray],
    repeats: IntArray,
    likelihood: Likelihood,
    space: Space,
    rng: np.random.Generator,
) -> tuple[Posterior, FloatArray]:
    """Add the derived and the integrated parameters. Return the weights' corrections too."""
    parameters: Parameters = {**space.fixed, **sampled}
    derived = {**space.amplitudes(parameters), "omega_m": parameters["omega_m"]}
    samples = {name: np.broadcast_to(derived[name], len(repeats)).astype(float) for name in DERIVED}
    linear, correction = _integrated(likelihood, parameters, repeats, rng)
    posterior = Posterior(
        samples | sampled | linear, repeats * correction, likelihood.log_value(parameters)
    )
    return posterior, correction


def _integrated(
    likelihood: Likelihood, parameters: Parameters, repeats: IntArray, rng: np.random.Generator
) -> tuple[dict[str, FloatArray], FloatArray]:
    """Keep one of each sample's draws, chosen by weight, and give it the mean of their weights."""
    if likelihood.linear is None:
        return {}, np.ones(len(repeats))
    draws = likelihood.draw_linear(parameters, rng)
    (kept, total), count = next(draws), 1
    while count < MOST_DRAWS and _efficiency(total, repeats) < GOOD_EFFICIENCY:
        drawn, weight = next(draws)
        total, count = total + weight, count + 1
        taken = rng.random(len(total)) * total < weight
        kept = {name: np.where(taken, drawn[name], values) for name, values in kept.items()}
    return kept, total / count


def _efficiency(weight: FloatArray, repeats: IntArray) -> float:
    return float(np.average(weight, weights=repeats) ** 2 / np.average(weight**2, weights=repeats))
