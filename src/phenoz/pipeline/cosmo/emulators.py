"""Emulators, trained on first use and kept in the user's cache."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs

from phenoz.cosmology import theory
from phenoz.cosmology.inference.space import Box
from phenoz.cosmology.theory import COSMOLOGICAL, CambSpectra, Emulator
from phenoz.pipeline.storage.files import atomic
from phenoz.pipeline.workers import Progress

log = logging.getLogger(__name__)
#: An emulator that other code trained is never reused.
_CODE = b"".join(path.read_bytes() for path in sorted(Path(theory.__file__).parent.glob("*.py")))


def emulator_for(
    spectra: CambSpectra,
    box: Box,
    fiducial: Mapping[str, float],
    progress: Progress,
    *,
    runs: int | None = None,
) -> Emulator:
    """Return the emulator of a box, in which the other parameters have their `fiducial` values."""
    fixed = {n: v for n, v in fiducial.items() if n in COSMOLOGICAL and n not in (*box, "a_s")}
    settings = [
        box,
        fixed,
        runs,
        spectra.nonlinear,
        spectra.z_max,
        version("camb"),
        version("fast-pt"),
    ]
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode() + _CODE).hexdigest()[:24]
    folder = Path(os.environ.get("PHENOZ_CACHE") or platformdirs.user_cache_dir("phenoz"))
    path = folder / f"emulator-{key}.npz"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return Emulator.from_arrays(dict(arrays))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        log.info("%s is absent or damaged, so the emulator is trained", path)

    ordered = dict(sorted(box.items()))
    emulator = Emulator.train(
        spectra, ordered, fixed, runs=runs, progress=partial(progress, "Training the emulator")
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(path) as temporary, temporary.open("wb") as new:
            np.savez(new, allow_pickle=False, **emulator.to_arrays())
    except OSError as error:
        log.warning(
            "The emulator cannot be kept in %s: %s. Set PHENOZ_CACHE.", folder, error.strerror
        )
    return emulator
