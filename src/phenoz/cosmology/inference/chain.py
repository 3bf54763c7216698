"""A chain on an emulator that is checked against CAMB, and refined until it passes.

A first fit chooses the box of cosmological parameters to emulate. The posterior is then sampled
there. If it presses on an edge, the box is widened; if the emulator differs from CAMB on the
posterior's own draws, it is trained again on a tighter box with more runs.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from phenoz.cosmology.inference.analysis import Analysis
from phenoz.cosmology.inference.fitting import Likelihood, best_fit, fisher_covariance
from phenoz.cosmology.inference.priors import CALIBRATIONS, family
from phenoz.cosmology.inference.sampling import Chain, sample
from phenoz.cosmology.inference.space import (
    Box,
    Posterior,
    Space,
    box_around,
    first_box,
    pressed_edges,
)
from phenoz.cosmology.theory import COSMOLOGICAL, CambSpectra, Emulator
from phenoz.cosmology.theory.parameters import SLOW
from phenoz.parallel import Progress, no_progress

#: Gives the emulator of a box, trained on so many runs of CAMB, or on the usual number for None.
Emulators = Callable[[Box, int | None], Emulator]

#: The emulator is checked at this many posterior draws, and judged by this percentile.
CHECKED_DRAWS, CHECKED_LEVEL = 20, 95
#: The chi-square of the emulator's error that is allowed: for shear alone, and with lenses.
SHEAR_LIMIT, LENS_LIMIT = 0.1, 0.5
ATTEMPTS = 4
#: A narrower box reaches this many of the best fit's errors, and is worth it below this share.
NARROW_ERRORS, NARROW_SHARE = 6.0, 0.4
#: The parameters whose ranges follow the data. The others keep their priors' ranges.
NARROWED = ("omega_m", "s8")
REFINED_RUNS = 60
#: Shear alone starts with fewer runs of CAMB, if these are the slow parameters that vary.
FIRST_SHEAR_RUNS, LAMBDA_CDM = 30, {"omega_m", "omega_b", "h", "m_nu"}


@dataclass(frozen=True, eq=False)
class FirstFit:
    """Where a chain starts.

    Attributes
    ----------
    box
        The range of each cosmological parameter that the emulator varies.
    best
        The decorrelated parameters at the best fit there.
    runs
        The runs of CAMB that its emulator was trained on, or None for the usual number.
    """

    box: Box
    best: dict[str, float]
    runs: int | None = None


@dataclass(frozen=True, eq=False)
class ChainResult:
    """A chain, its best fit, and how its emulator did.

    Attributes
    ----------
    chain
        The posterior of the parameters themselves, its evidence, and its cost.
    best
        The decorrelated parameters at the best fit.
    integrated
        The parameters that were integrated out, and then drawn for each sample.
    emulator_error, emulator_limit
        The 95th percentile, over posterior draws, of the chi-square of emulator less CAMB; and
        what is allowed.
    attempts
        The number of chains that were run, each on its own emulator.
    truncated
        The parameters whose posterior still presses on an edge of the emulator's box.
    """

    chain: Chain
    best: dict[str, float]
    integrated: list[str]
    emulator_error: float
    emulator_limit: float
    attempts: int
    truncated: list[str]


def emulator_source(
    analysis: Analysis,
    *,
    train: Callable[..., Emulator] = Emulator.train,
    progress: Progress = no_progress,
) -> Emulators:
    """Return a function that gives an analysis's emulators, and trains each only once.

    Parameters
    ----------
    analysis
        Gives CAMB's settings, and the fiducial values of the parameters outside a box.
    train
        Called as `Emulator.train` is. It may keep emulators on disk.
    progress
        Told of each run of CAMB.

    Returns
    -------
    callable
        From a box, and the number of CAMB's runs or None for the usual one, to an `Emulator`.
    """
    cosmology = {n: v for n, v in analysis.fiducial.items() if n in COSMOLOGICAL and n != "a_s"}
    report = partial(progress, "Training the emulator")
    trained: dict[object, Emulator] = {}

    def emulator(box: Box, runs: int | None) -> Emulator:
        ranges = tuple(sorted(box.items()))
        if (ranges, runs) not in trained:
            fixed = {name: value for name, value in cosmology.items() if name not in box}
            # With few runs, the fit's own error hides that of CAMB's coarse wavenumbers.
            spectra = replace(analysis.spectra, coarse=runs is not None and runs < REFINED_RUNS)
            trained[ranges, runs] = train(spectra, dict(ranges), fixed, runs=runs, progress=report)
        return trained[ranges, runs]

    return emulator


def first_fit(analysis: Analysis, emulators: Emulators) -> FirstFit:
    """Fit in a wide box, and again in a narrower one if the data need little of it.

    Parameters
    ----------
    analysis
        One built with ``task="chain"``, whose data have a covariance.
    emulators
        From `emulator_source`.

    Returns
    -------
    FirstFit
        The box to sample in, and the best fit there.
    """
    amplitudes = {n: v.item() for n, v in analysis.spectra.amplitudes(analysis.fiducial).items()}
    theory, box = analysis.theory(analysis.fiducial), first_box(analysis.priors, amplitudes)
    fit = analysis.fiducial | {"s8": amplitudes["s8"]}
    lenient = analysis.data.lenses is None and box.keys() & SLOW == LAMBDA_CDM
    runs = FIRST_SHEAR_RUNS if lenient else None
    for last in (False, True):
        spectra, space = _emulated_space(analysis, box, emulators, runs)
        likelihood = analysis.likelihood(theory.with_spectra(spectra))
        fit = best_fit(
            space.misfit(likelihood),
            space.fixed | {name: fit[name] for name in space.sampled},
            space.sampled,
        )
        if last or not set(NARROWED) <= set(space.sampled):
            break
        errors = np.sqrt(np.diag(fisher_covariance(likelihood, fit, space.sampled)))
        reach = dict(zip(space.sampled, NARROW_ERRORS * errors, strict=True))
        narrow = box_around(
            {n: (fit[n] - reach[n], fit[n] + reach[n]) for n in NARROWED}, analysis.priors
        )
        if np.prod([np.ptp(narrow[name]) / np.ptp(box[name]) for name in NARROWED]) > NARROW_SHARE:
            break
        box, runs = narrow, None
    return FirstFit(box, fit, runs)


def run_chain(
    analysis: Analysis,
    *,
    live_points: int = 600,
    effective_samples: int = 2000,
    marginalise: bool = True,
    seed: int = 1,
    start: FirstFit | None = None,
    emulators: Emulators | None = None,
    checkpoints: Path | None = None,
    progress: Progress = no_progress,
) -> ChainResult:
    """Sample the posterior with nautilus, on emulators of CAMB.

    The first emulator spans the priors, with S8 from 0.55 to 1. For shear alone in ΛCDM with a free
    neutrino mass, it has 30 coarse runs of CAMB in place of 70. Data that need only a small part of
    its range get a second, narrow emulator.

    S8 is sampled in place of A_s, with a weight that keeps the prior on A_s. Priors on Ωb h² and Ωc
    h² are kept by weights too. The calibrations are integrated out as linear, with the mean and
    scatter of what that leaves out. Each sample then draws them, up to 32 times, and is weighted by
    the exact likelihood over the linear one.

    Twenty posterior draws are computed again with CAMB, never coarsely, keeping the non-Limber
    terms of the best fit. A new emulator is trained around the posterior if the 95th percentile of
    the difference's chi-square passes 0.1, or 0.5 with lenses, or if the posterior presses on the
    emulator's edge. There are at most four tries.

    Parameters
    ----------
    analysis
        One built with ``task="chain"``, whose data have a covariance.
    live_points
        nautilus's live points.
    effective_samples
        The effective number of samples to reach.
    marginalise
        Whether to integrate out the calibrations that have normal priors, or else sample them.
    seed
        Fixes the chain.
    start
        The result of `first_fit`, which by default is called.
    emulators
        From `emulator_source`. By default they are trained here, and not kept.
    checkpoints
        A folder in which the sampler saves its state, and finds it again after an interruption.
        It must serve this one chain. By default nothing is written.
    progress
        Told of the training, the sampling and the checks.

    Returns
    -------
    ChainResult
        The last chain. Trust it only if `emulator_error` is below `emulator_limit`, and
        `truncated` is empty.
    """
    emulators = emulators or emulator_source(analysis, progress=progress)
    start = start or first_fit(analysis, emulators)
    box, runs, direct = start.box, start.runs, analysis.theory(analysis.copula.point(start.best))
    limit = SHEAR_LIMIT if analysis.data.lenses is None else LENS_LIMIT
    for attempt in range(1, ATTEMPTS + 1):
        spectra, space = _emulated_space(analysis, box, emulators, runs)
        likelihood = analysis.likelihood(direct.with_spectra(spectra))
        fit = best_fit(space.misfit(likelihood), start.best, space.sampled)
        integrated = _integrable(space) if marginalise else []
        reduced = likelihood.integrating({name: space.priors[name] for name in integrated}, fit)
        chain = sample(
            reduced,
            space.without(integrated),
            live_points=live_points,
            effective_samples=effective_samples,
            seed=seed,
            checkpoint=checkpoints and checkpoints / f"{attempt}.hdf5",
            progress=_sampling_progress(reduced, space.without(integrated), fit, progress),
        )
        posterior, wider = chain.posterior, pressed_edges(chain.posterior, box, analysis.priors)
        if wider and attempt < ATTEMPTS:
            box = box_around(box | wider, analysis.priors)
            continue
        error = 0.0
        if box:
            exact = analysis.likelihood(direct)
            error = _emulator_error(likelihood, exact, space, posterior, progress)
        if error < limit:
            break
        box = box_around(_ranges_around(posterior), analysis.priors)
        runs = REFINED_RUNS * (attempt + 1)

    peak = int(posterior.log_likelihood.argmax())
    fit |= {name: float(posterior.samples[name][peak]) for name in space.sampled}
    fit = best_fit(space.misfit(likelihood), fit, space.sampled)
    samples = posterior.samples | analysis.copula.values(posterior.samples)
    chain = replace(chain, posterior=replace(posterior, samples=samples))
    return ChainResult(chain, fit, integrated, error, limit, attempt, list(wider))


def _emulated_space(
    analysis: Analysis, box: Box, emulators: Emulators, runs: int | None
) -> tuple[Emulator | CambSpectra, Space]:
    if not box:  # One cosmology, which CAMB computes once.
        spectra = analysis.spectra
        return spectra, Space(
            analysis.fiducial, analysis.priors, box, spectra.amplitudes, lambda _: np.ones(1, bool)
        )
    emulator = emulators(box, runs)
    return emulator, Space(
        analysis.fiducial, analysis.priors, box, emulator.amplitudes, emulator.covers,
        analysis.physical,
    )  # fmt: skip


def _integrable(space: Space) -> list[str]:
    """Return the calibrations of normal prior, unless that would leave nothing to sample."""
    names = [n for n, p in space.priors.items() if family(n) in CALIBRATIONS and p.is_normal]
    return [] if len(names) == len(space.priors) else names


def _sampling_progress(
    likelihood: Likelihood, space: Space, fit: Mapping[str, float], progress: Progress
) -> Callable[[float, float], None]:
    """Return what turns the sampler's state into a percentage, by the Fisher matrix's volume."""
    std = np.array([prior.std for prior in space.sampled.values()])
    relative = fisher_covariance(likelihood, fit, space.sampled) / np.outer(std, std)
    log_volume = np.linalg.slogdet(relative)[1] / 2 - len(std) / 2 - 3  # Roughly, where it ends.

    def report(live_volume: float, effective_share: float) -> None:
        done = 75 * min(live_volume / log_volume, 1) + 25 * min(effective_share, 1)
        progress("Sampling", int(done), 100)

    return report


def _emulator_error(
    emulated: Likelihood, exact: Likelihood, space: Space, posterior: Posterior, progress: Progress
) -> float:
    draws, errors = posterior.draw(CHECKED_DRAWS, np.random.default_rng(0)), []
    for index in range(CHECKED_DRAWS):
        point = space.fixed | {name: draws[name][index] for name in space.sampled}
        difference = emulated.whitening @ (emulated.predict(point) - exact.predict(point))[0]
        errors.append(difference @ difference)
        progress("Checking the emulator", index + 1, CHECKED_DRAWS)
    return float(np.percentile(errors, CHECKED_LEVEL))


def _ranges_around(posterior: Posterior) -> Box:
    """Return the ranges of the samples, with a tenth more on each side."""
    ranges = {}
    for name in NARROWED:
        ends = np.quantile(posterior.samples[name], [0, 1])
        low, high = ends + 0.1 * np.ptp(ends) * np.array([-1, 1])
        ranges[name] = low, high
    return ranges
