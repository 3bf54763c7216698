"""The stages of a chain, and the cache of emulators that all a user's analyses share.

A stage's key covers all that its module imports, so these are kept apart from the other tasks.
"""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs

from phenoz.code_digest import code_digest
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
from phenoz.runtime.disk import atomic

log = logging.getLogger(__name__)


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
    code = [code_digest(Emulator.__module__), version("camb"), version("fast-pt")]
    settings = [box, fixed, runs, spectra.nonlinear, spectra.z_max, code]
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:24]
    folder = Path(os.environ.get("PHENOZ_CACHE") or platformdirs.user_cache_dir("phenoz"))
    path = folder / f"emulator-{key}.npz"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return Emulator.from_arrays(dict(arrays))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        log.info("%s is absent or damaged, so the emulator is trained", path)

    emulator = Emulator.train(spectra, box, fixed, runs=runs, progress=progress)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(path) as temporary, temporary.open("wb") as new:
            np.savez(new, allow_pickle=False, **emulator.to_arrays())
    except OSError as error:
        log.warning(
            "The emulator cannot be kept in %s: %s. Set PHENOZ_CACHE.", folder, error.strerror
        )
    return emulator
