"""The stages of a chain, and the cache of emulators that all a user's analyses share.

A stage's key covers all that its module imports, so these are kept apart from the other tasks.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from phenoz.cosmology.inference import (
    Analysis,
    ChainResult,
    FirstFit,
    emulator_source,
    first_fit,
    run_chain,
)
from phenoz.cosmology.inference.space import Box
from phenoz.cosmology.theory import CambSpectra, Emulator
from phenoz.parallel import Progress
from phenoz.runtime.user_cache import cached


def first_fit_stage(analysis: Analysis, *, progress: Progress) -> FirstFit:
    """Find where the chain of `analysis` starts, on cached emulators."""
    return first_fit(analysis, emulator_source(analysis, train=cached_emulator, progress=progress))


def chain_stage(
    folder: Path,
    analysis: Analysis,
    start: FirstFit,
    *,
    live_points: int,
    effective_samples: int,
    marginalise: bool,
    seed: int,
    progress: Progress,
) -> ChainResult:
    """Do as `run_chain`, on cached emulators and with its checkpoints in `folder`."""
    return run_chain(
        analysis,
        live_points=live_points,
        effective_samples=effective_samples,
        marginalise=marginalise,
        seed=seed,
        start=start,
        emulators=emulator_source(analysis, train=cached_emulator, progress=progress),
        checkpoints=folder,
        progress=progress,
    )


def cached_emulator(
    spectra: CambSpectra,
    box: Box,
    fixed: Mapping[str, float],
    *,
    runs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Emulator:
    """Do as `Emulator.train`, unless the user's cache has what the same code trained."""
    return cached(
        "emulator",
        Emulator.__module__,
        [box, fixed, runs, spectra.nonlinear, spectra.z_max, spectra.coarse],
        lambda: Emulator.train(spectra, box, fixed, runs=runs, progress=progress).to_arrays(),
        Emulator.from_arrays,
    )
